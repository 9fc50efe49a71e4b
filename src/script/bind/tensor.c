/* Tensors in Lua: their memory, and making them. The elements lie in a userdata of their own, which each view
 * keeps alive and which counts against Lua's memory; or they are a model's constant, and then read-only. */
#include "base/random.h"
#include "exec/compare.h"
#include "script/bind/binding.h"
#include "script/sandbox/budget.h"

#include <math.h>
#include <string.h>

enum { CACHE_LINE = 64 };

/* Replaces what keeps the memory alive, on top of the stack, by a tensor that holds it. */
static const mf_tensor *wrap(lua_State *L, const mf_tensor *tensor, const mf_lua_model *owner) {
  mf_lua_tensor *object = mf_lua_new_object(L, &mf_lua_tensor_class, sizeof *object, 1);
  object->owner = owner;
  object->tensor = *tensor;
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, 1);
  return &object->tensor;
}

const mf_tensor *mf_lua_new_tensor(lua_State *L, mf_type type, int rank, const int64_t *shape) {
  mf_error err;
  mf_lua_check_status(L, mf_shape_check(rank, shape, &err), &err);
  if (mf_type_wide(type) == MF_UNDEFINED) luaL_error(L, "a tensor cannot hold %s", mf_type_name(type));
  luaL_checkstack(L, 4, NULL);
  mf_tensor tensor = mf_tensor_over(NULL, type, rank, shape);
  size_t bytes = mf_tensor_bytes(&tensor);
  char *memory = lua_newuserdatauv(L, bytes + CACHE_LINE, 0);
  tensor.data = memset(memory + CACHE_LINE - (uintptr_t)memory % CACHE_LINE, 0, bytes);
  return wrap(L, &tensor, NULL);
}

const mf_tensor *mf_lua_push_copy(lua_State *L, const mf_tensor *from, mf_type type) {
  const mf_tensor *copy = mf_lua_new_tensor(L, type, from->rank, from->shape);
  mf_tensor_copy(copy, from);
  return copy;
}

void mf_lua_push_view(lua_State *L, int index, const mf_tensor *view) {
  const mf_lua_tensor *whole = lua_touserdata(L, index);
  lua_getiuservalue(L, index, 1);
  wrap(L, view, whole->owner);
}

bool mf_lua_read_constant(lua_State *L, mf_constant *constant, mf_tensor *out) {
  mf_error err;
  mf_status status = mf_constant_read(constant, out, &err);
  if (status != MF_EUNSUPPORTED) mf_lua_check_status(L, status, &err);
  return status == MF_OK;
}

void mf_lua_push_constant(lua_State *L, mf_model *model, mf_constant *constant) {
  mf_tensor tensor;
  if (mf_lua_read_constant(L, constant, &tensor))
    wrap(L, &tensor, mf_lua_push_owner(L, model));
  else
    lua_pushnil(L);
}

const mf_tensor *mf_lua_check_tensor(lua_State *L, int index) {
  const mf_lua_tensor *object = mf_lua_check_object(L, index, &mf_lua_tensor_class);
  if (object->owner) mf_lua_live_model(L, object->owner);
  return &object->tensor;
}

bool mf_lua_to_tensor(lua_State *L, int index, mf_tensor *tensor) {
  if (!mf_lua_test_object(L, index, &mf_lua_tensor_class)) return false;
  *tensor = *mf_lua_check_tensor(L, index);
  return true;
}

/* ---- Elements ---- */

void mf_lua_push_element(lua_State *L, const mf_tensor *tensor, int64_t offset) {
  if (mf_type_is_float(tensor->type))
    lua_pushnumber(L, mf_tensor_float(tensor, offset));
  else
    lua_pushinteger(L, mf_tensor_int(tensor, offset));
}

void mf_lua_store_element(lua_State *L, int index, const mf_tensor *tensor, int64_t offset) {
  int is_integer = lua_isboolean(L, index);
  if (!is_integer && lua_type(L, index) != LUA_TNUMBER)
    luaL_error(L, "a tensor's element is a number, not a %s", luaL_typename(L, index));
  if (!is_integer && mf_type_is_float(tensor->type)) {
    mf_tensor_set_float(tensor, offset, lua_tonumber(L, index));
    return;
  }
  int64_t integer = is_integer ? lua_toboolean(L, index) : lua_tointegerx(L, index, &is_integer);
  if (!is_integer || (!mf_type_is_float(tensor->type) && mf_wrap_to(tensor->type, integer) != integer))
    luaL_error(L, "%s cannot hold %s", mf_type_name(tensor->type), luaL_tolstring(L, index, NULL));
  mf_tensor_set_int(tensor, offset, integer);
}

/* ---- From nested lists ---- */

typedef struct {
  mf_tensor tensor; /* without data while its type is being found */
  int64_t next;
} nesting;

static void measure(lua_State *L, int index, mf_tensor *tensor) {
  lua_pushvalue(L, index);
  while (lua_istable(L, -1)) {
    if (tensor->rank == MF_MAX_RANK) luaL_error(L, "a tensor has at most %d axes", MF_MAX_RANK);
    tensor->shape[tensor->rank++] = mf_lua_check_list(L, -1);
    lua_rawgeti(L, -1, 1);
    lua_remove(L, -2);
  }
  lua_pop(L, 1);
}

static void widen_type(lua_State *L, mf_type *type) {
  if (lua_isboolean(L, -1) && *type == MF_UNDEFINED) *type = MF_BOOL;
  if (lua_isinteger(L, -1) && *type != MF_FLOAT32) *type = MF_INT64;
  if (lua_type(L, -1) == LUA_TNUMBER && !lua_isinteger(L, -1)) *type = MF_FLOAT32;
}

/* Visits the elements of the list on top of the stack, and pops it. */
static void walk(lua_State *L, nesting *n, int axis) {
  if (axis == n->tensor.rank && n->tensor.data) {
    mf_lua_store_element(L, -1, &n->tensor, n->next++);
  } else if (axis == n->tensor.rank) {
    widen_type(L, &n->tensor.type);
  } else {
    mf_budget_check(L); /* lists that share their rows can stand for any number of elements */
    if (!lua_istable(L, -1) || lua_rawlen(L, -1) != (lua_Unsigned)n->tensor.shape[axis])
      luaL_error(L, "the lists along axis %d of a tensor must all have %I items", axis,
                 (lua_Integer)n->tensor.shape[axis]);
    for (int64_t i = 1; i <= n->tensor.shape[axis]; i++) {
      lua_rawgeti(L, -1, i);
      walk(L, n, axis + 1);
    }
  }
  lua_pop(L, 1);
}

/* Pushes a tensor made of the number or nested list at `index`; see mf_lua_check_constant for `type`. */
static const mf_tensor *push_parsed(lua_State *L, int index, mf_type type) {
  index = lua_absindex(L, index);
  luaL_checkstack(L, MF_MAX_RANK + 8, NULL);
  nesting n = {.tensor.type = type};
  measure(L, index, &n.tensor);
  if (type == MF_UNDEFINED) {
    lua_pushvalue(L, index);
    walk(L, &n, 0);
  }
  const mf_tensor *tensor =
      mf_lua_new_tensor(L, n.tensor.type ? n.tensor.type : MF_INT64, n.tensor.rank, n.tensor.shape);
  n.tensor = *tensor;
  lua_pushvalue(L, index);
  walk(L, &n, 0);
  return tensor;
}

mf_constant *mf_lua_check_constant(lua_State *L, int index, mf_type type, mf_arena *arena) {
  int top = lua_gettop(L);
  mf_tensor values;
  if (!mf_lua_to_tensor(L, index, &values)) values = *push_parsed(L, index, type);
  if (type && mf_type_wide(type) == MF_UNDEFINED)
    luaL_error(L, "a tensor cannot hold %s", mf_type_name(type));
  mf_constant *constant = mf_constant_new(arena, type ? type : values.type, &values);
  mf_lua_check_memory(L, constant);
  lua_settop(L, top);
  return constant;
}

/* ---- The module's functions ---- */

/* Fills a row-major tensor with copies of one element. */
static void fill(const mf_tensor *tensor, const mf_tensor *element) {
  mf_tensor repeated;
  mf_tensor_broadcast(element, tensor->rank, tensor->shape, &repeated);
  mf_tensor_copy(tensor, &repeated);
}

static const mf_tensor *new_shaped(lua_State *L, int shape_index, mf_type type) {
  int64_t shape[MF_MAX_RANK];
  int rank = mf_lua_check_integers(L, shape_index, shape);
  return mf_lua_new_tensor(L, type, rank, shape);
}

static int new_tensor(lua_State *L) {
  luaL_checkany(L, 1);
  lua_settop(L, 3);
  const mf_tensor *tensor = push_parsed(L, 1, mf_lua_opt_type(L, 2, MF_UNDEFINED));
  if (lua_isnil(L, 3)) return 1;
  if (tensor->rank == 0)
    fill(new_shaped(L, 3, tensor->type), tensor);
  else
    mf_lua_push_reshaped(L, 4, 3);
  return 1;
}

static int new_zeros(lua_State *L) {
  new_shaped(L, 1, mf_lua_opt_type(L, 2, MF_FLOAT32));
  return 1;
}

static int new_random(lua_State *L) {
  mf_type type = mf_lua_opt_type(L, 2, MF_FLOAT32);
  luaL_argcheck(L, mf_type_is_float(type), 2, "must be a floating-point type");
  uint64_t state = (uint64_t)luaL_optinteger(L, 3, 0);
  const mf_tensor *tensor = new_shaped(L, 1, type);
  for (int64_t i = 0, count = mf_tensor_count(tensor); i < count; i++) {
    if (i % 4096 == 0) mf_budget_check(L);
    mf_tensor_set_float(tensor, i, mf_random_normal(&state));
  }
  return 1;
}

static int new_from_bytes(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  luaL_checkstring(L, 2);
  const mf_tensor *tensor = new_shaped(L, 3, mf_lua_opt_type(L, 2, MF_UNDEFINED));
  if (size != mf_tensor_bytes(tensor))
    return luaL_error(L, "%s%s takes %I bytes, not %I", mf_type_name(tensor->type),
                      mf_shape_text(tensor->rank, tensor->shape).text, (lua_Integer)mf_tensor_bytes(tensor),
                      (lua_Integer)size);
  memcpy(tensor->data, bytes, size);
  return 1;
}

static int compare(lua_State *L) {
  enum { OPTIONS = 3 };
  const mf_tensor *expected = mf_lua_check_tensor(L, 1), *found = mf_lua_check_tensor(L, 2);
  mf_lua_check_options(L, OPTIONS, (const char *const[]){"absolute", "relative", NULL});
  mf_tolerance tolerance = lua_istable(L, OPTIONS) ? (mf_tolerance){0} : mf_tolerance_for(expected->type);
  tolerance.absolute = mf_lua_number_option(L, OPTIONS, "absolute", tolerance.absolute);
  tolerance.relative = mf_lua_number_option(L, OPTIONS, "relative", tolerance.relative);
  mf_budget_check(L);
  mf_difference difference;
  if (mf_compare(expected, found, tolerance, &difference)) {
    lua_pushboolean(L, true);
    return 1;
  }
  const char *text = mf_difference_text(&mf_lua_push_box(L)->arena, expected, found, &difference);
  mf_lua_check_memory(L, text);
  lua_pushboolean(L, false);
  lua_pushstring(L, text);
  return 2;
}

const luaL_Reg mf_lua_tensor_functions[] = {{"tensor", new_tensor},
                                            {"zeros", new_zeros},
                                            {"random", new_random},
                                            {"from_bytes", new_from_bytes},
                                            {"concat", mf_lua_concat},
                                            {"compare", compare},
                                            {NULL, NULL}};
