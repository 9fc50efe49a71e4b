/* Symbolic sizes in Lua. A fixed size is a plain integer, and a comparison is true only where it is proved.
 */
#include "script/bind/binding.h"

typedef struct {
  mf_model *model;
  mf_dim left, right;
} operands;

static operands check_operands(lua_State *L) {
  const mf_lua_handle *first = mf_lua_test_object(L, 1, &mf_lua_dim_class);
  const mf_lua_handle *second = mf_lua_test_object(L, 2, &mf_lua_dim_class);
  const mf_lua_handle *size = first ? first : mf_lua_check_object(L, 2, &mf_lua_dim_class);
  if (second && second->owner != size->owner) luaL_error(L, "these sizes belong to different models");
  operands pair = {.model = mf_lua_live_model(L, size->owner)};
  if (!mf_lua_to_dim(L, 1, &pair.left) || !mf_lua_to_dim(L, 2, &pair.right))
    luaL_error(L, "the size %s is not fixed, so it combines only with integers and sizes, not with %s",
               luaL_tolstring(L, first ? 1 : 2, NULL), luaL_tolstring(L, first ? 2 : 1, NULL));
  return pair;
}

/* In `size * x` Lua asks the size first, but an expression or a value knows better. */
static bool defer(lua_State *L, const char *event) {
  lua_settop(L, 2);
  if (!lua_istable(L, 2) && !mf_lua_test_object(L, 2, &mf_lua_value_class)) return false;
  if (luaL_getmetafield(L, 2, event) == LUA_TNIL) return false;
  lua_insert(L, 1);
  lua_call(L, 2, 1);
  return true;
}

static int combine(lua_State *L, const char *event, mf_dim (*operation)(mf_sizes *, mf_dim, mf_dim)) {
  if (defer(L, event)) return 1;
  operands pair = check_operands(L);
  mf_lua_push_dim(L, pair.model, operation(pair.model->sizes, pair.left, pair.right));
  return 1;
}

static int dim_add(lua_State *L) { return combine(L, "__add", mf_dim_add); }
static int dim_sub(lua_State *L) { return combine(L, "__sub", mf_dim_sub); }
static int dim_mul(lua_State *L) { return combine(L, "__mul", mf_dim_mul); }

static int dim_negate(lua_State *L) {
  lua_settop(L, 1);
  lua_pushinteger(L, -1);
  return dim_mul(L);
}

static int dim_divide(lua_State *L) {
  if (defer(L, "__idiv")) return 1;
  operands pair = check_operands(L);
  mf_dim quotient;
  if (!mf_dim_divide(pair.model->sizes, pair.left, pair.right, &quotient))
    return luaL_error(L, "%s is not proved to be a multiple of %s; test that with `a %% b == 0`",
                      luaL_tolstring(L, 1, NULL), luaL_tolstring(L, 2, NULL));
  mf_lua_push_dim(L, pair.model, quotient);
  return 1;
}

static mf_dim remainder_of(mf_sizes *sizes, mf_dim left, mf_dim right) {
  mf_dim quotient;
  return mf_dim_divide(sizes, left, right, &quotient) ? mf_dim_of(0) : mf_dim_unknown();
}

static int dim_remainder(lua_State *L) { return combine(L, "__mod", remainder_of); }

static int only_deferred(lua_State *L, const char *event, const char *symbol) {
  if (defer(L, event)) return 1;
  int size = mf_lua_test_object(L, 1, &mf_lua_dim_class) ? 1 : 2;
  return luaL_error(L, "the size %s is not fixed, so `%s` has no number to work on",
                    luaL_tolstring(L, size, NULL), symbol);
}

static int dim_float_divide(lua_State *L) { return only_deferred(L, "__div", "/"); }
static int dim_power(lua_State *L) { return only_deferred(L, "__pow", "^"); }

static int compare(lua_State *L, int64_t gap) {
  operands pair = check_operands(L);
  mf_sizes *sizes = pair.model->sizes;
  lua_pushboolean(L,
                  mf_dim_at_most(sizes, mf_dim_add(sizes, pair.left, mf_dim_of(gap)), pair.right) == MF_YES);
  return 1;
}

static int dim_less(lua_State *L) { return compare(L, 1); }
static int dim_at_most(lua_State *L) { return compare(L, 0); }

static int dim_tostring(lua_State *L) {
  const mf_lua_handle *handle = mf_lua_check_object(L, 1, &mf_lua_dim_class);
  mf_lua_live_model(L, handle->owner);
  lua_pushstring(L, mf_dim_text(&mf_lua_push_box(L)->arena, handle->dim));
  return 1;
}

static int dim_concat(lua_State *L) {
  luaL_tolstring(L, 1, NULL);
  luaL_tolstring(L, 2, NULL);
  lua_concat(L, 2);
  return 1;
}

static const luaL_Reg metamethods[] = {
    {"__add", dim_add},    {"__sub", dim_sub},           {"__mul", dim_mul},
    {"__unm", dim_negate}, {"__idiv", dim_divide},       {"__mod", dim_remainder},
    {"__pow", dim_power},  {"__div", dim_float_divide},  {"__lt", dim_less},
    {"__le", dim_at_most}, {"__tostring", dim_tostring}, {"__concat", dim_concat},
    {NULL, NULL}};

const mf_lua_class mf_lua_dim_class = {.name = "dim", .metamethods = metamethods};
