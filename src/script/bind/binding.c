/* Classes of userdata, boxes and argument checks. */
#include "script/bind/binding.h"

#include <stdlib.h>
#include <string.h>

/* ---- Classes ---- */

static const char CLASS = 0, MEMBERS = 0; /* keys in a metatable */

/* __index. The members map a method's name to its function, and a field's name to its luaL_Reg. */
static int index_object(lua_State *L) {
  lua_settop(L, 2);
  lua_pushvalue(L, 2);
  int kind = lua_rawget(L, lua_upvalueindex(1));
  if (kind == LUA_TLIGHTUSERDATA) return ((const luaL_Reg *)lua_touserdata(L, -1))->func(L);
  if (kind != LUA_TNIL) return 1;
  const mf_lua_class *class = lua_touserdata(L, lua_upvalueindex(2));
  if (class->at_number && lua_type(L, 2) == LUA_TNUMBER) return class->at_number(L);
  return luaL_error(L, "a %s has no field \"%s\"", class->name, luaL_tolstring(L, 2, NULL));
}

static int refuse_assignment(lua_State *L) {
  const mf_lua_class *class = mf_lua_class_of(L, 1);
  return luaL_error(L, "the fields of a %s cannot be assigned to", class ? class->name : "handle");
}

static void make_metatable(lua_State *L, const mf_lua_class *class) {
  luaL_checkstack(L, 6, NULL);
  lua_createtable(L, 0, 16);
  lua_pushstring(L, class->name);
  lua_setfield(L, -2, "__name");
  lua_pushstring(L, class->name); /* what getmetatable gives, so that rules cannot reach the real one */
  lua_setfield(L, -2, "__metatable");
  lua_pushcfunction(L, refuse_assignment);
  lua_setfield(L, -2, "__newindex");
  lua_pushlightuserdata(L, (void *)class);
  lua_rawsetp(L, -2, &CLASS);
  if (class->metamethods) luaL_setfuncs(L, class->metamethods, 0);

  lua_createtable(L, 0, 32);
  for (const luaL_Reg *field = class->fields; field && field->name; field++) {
    lua_pushlightuserdata(L, (void *)field);
    lua_setfield(L, -2, field->name);
  }
  if (class->methods) luaL_setfuncs(L, class->methods, 0);
  if (class->edits) luaL_setfuncs(L, class->edits, 0);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, -3, &MEMBERS);
  lua_pushlightuserdata(L, (void *)class);
  lua_pushcclosure(L, index_object, 2);
  lua_setfield(L, -2, "__index");
}

void mf_lua_push_metatable(lua_State *L, const mf_lua_class *class) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, class) != LUA_TNIL) return;
  lua_pop(L, 1);
  make_metatable(L, class);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, class);
}

void mf_lua_add_methods(lua_State *L, const mf_lua_class *class, const luaL_Reg *methods) {
  mf_lua_push_metatable(L, class);
  lua_rawgetp(L, -1, &MEMBERS);
  luaL_setfuncs(L, methods, 0);
  lua_pop(L, 2);
}

void *mf_lua_new_object(lua_State *L, const mf_lua_class *class, size_t size, int slots) {
  const mf_lua_class **object = memset(lua_newuserdatauv(L, size, slots), 0, size);
  *object = class;
  mf_lua_push_metatable(L, class);
  lua_setmetatable(L, -2);
  return (void *)object;
}

const mf_lua_class *mf_lua_class_of(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
  lua_rawgetp(L, -1, &CLASS);
  const mf_lua_class *class = lua_touserdata(L, -1);
  lua_pop(L, 2);
  return class;
}

/* Quicker than comparing metatables, and as safe: Lua code cannot choose the bytes of a userdata. */
void *mf_lua_test_object(lua_State *L, int index, const mf_lua_class *class) {
  const mf_lua_class **object = (const mf_lua_class **)lua_touserdata(L, index);
  return object && lua_rawlen(L, index) >= sizeof(void *) && *object == class ? (void *)object : NULL;
}

void *mf_lua_check_object(lua_State *L, int index, const mf_lua_class *class) {
  void *object = mf_lua_test_object(L, index, class);
  if (!object) luaL_typeerror(L, index, class->name);
  return object;
}

/* ---- Boxes ---- */

static int empty_box(lua_State *L);

/* With memory exhausted, the call to __close can itself fail; __gc then empties the box. */
static const mf_lua_class box_class = {
    .name = "box", .metamethods = (const luaL_Reg[]){{"__close", empty_box}, {"__gc", empty_box}, {0}}};

static int empty_box(lua_State *L) {
  mf_lua_box *box = mf_lua_check_object(L, 1, &box_class);
  if (box->resource) box->release(box->resource);
  mf_arena_free(&box->arena);
  *box = (mf_lua_box){.class = &box_class};
  return 0;
}

mf_lua_box *mf_lua_push_lasting_box(lua_State *L) {
  return mf_lua_new_object(L, &box_class, sizeof(mf_lua_box), 0);
}

mf_lua_box *mf_lua_push_box(lua_State *L) {
  mf_lua_box *box = mf_lua_push_lasting_box(L);
  lua_toclose(L, -1);
  return box;
}

void mf_lua_push_printed(lua_State *L, mf_status (*print)(const void *subject, FILE *out, mf_error *err),
                         const void *subject) {
  mf_lua_box *box = mf_lua_push_box(L);
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  mf_lua_check_memory(L, out);
  mf_error err;
  mf_status status = print(subject, out, &err);
  bool is_whole = !ferror(out);
  is_whole &= fclose(out) == 0;
  box->resource = text;
  box->release = free;
  mf_lua_check_status(L, status, &err);
  mf_lua_check_memory(L, is_whole && text);
  lua_pushlstring(L, text, size);
}

/* ---- Errors and arguments ---- */

void mf_lua_check_status(lua_State *L, mf_status status, const mf_error *err) {
  if (status == MF_OK) return;
  /* These are no fault of the calling rule, so they keep their status. */
  if (status == MF_ENOMEM || status == MF_ECANCELLED) mf_vm_raise(L, err);
  luaL_error(L, "%s", err->message);
}

void mf_lua_check_memory(lua_State *L, bool succeeded) {
  mf_error err;
  if (!succeeded) mf_lua_check_status(L, mf_fail_memory(&err), &err);
}

const char *mf_lua_check_text(lua_State *L, int index, mf_arena *arena) {
  if (lua_type(L, index) != LUA_TSTRING) luaL_error(L, "expected a string, got %s", luaL_typename(L, index));
  size_t length;
  const char *text = lua_tolstring(L, index, &length);
  if (strlen(text) != length) luaL_error(L, "\"%s\" is followed by a NUL character", text);
  const char *copy = mf_arena_string(arena, text);
  mf_lua_check_memory(L, copy);
  return copy;
}

mf_type mf_lua_opt_type(lua_State *L, int index, mf_type fallback) {
  if (lua_isnoneornil(L, index)) return fallback;
  const char *name = luaL_checkstring(L, index);
  mf_type type = mf_type_named(name);
  if (type == MF_UNDEFINED)
    luaL_error(L, "\"%s\" is no element type, as \"float32\" and \"int64\" are", name);
  return type;
}

int mf_lua_check_integers(lua_State *L, int index, int64_t *out) {
  int count = mf_lua_check_list(L, index);
  if (count > MF_MAX_RANK) luaL_error(L, "a tensor has at most %d axes, not %d", MF_MAX_RANK, count);
  for (int i = 0; i < count; i++) {
    int is_integer;
    lua_rawgeti(L, index, i + 1);
    out[i] = lua_tointegerx(L, -1, &is_integer);
    if (!is_integer) luaL_error(L, "expected a list of integers, got %s in it", luaL_tolstring(L, -1, NULL));
    lua_pop(L, 1);
  }
  return count;
}

int mf_lua_check_list(lua_State *L, int index) {
  enum { MOST_GAPS = 64 };
  index = lua_absindex(L, index);
  if (!lua_istable(L, index)) luaL_error(L, "expected a list, got %s", luaL_typename(L, index));
  lua_Integer length = 0, count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), count++) {
    lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (key < 1) luaL_error(L, "expected a list, got a table with the key %s", luaL_tolstring(L, -2, NULL));
    if (key > length) length = key;
  }
  if (length - count > MOST_GAPS || length > INT32_MAX) luaL_error(L, "expected a list, got a sparse table");
  return (int)length;
}

void mf_lua_set_integer(lua_State *L, const char *name, lua_Integer number) {
  lua_pushinteger(L, number);
  lua_setfield(L, -2, name);
}

const char *mf_lua_push_names(lua_State *L, const char *const *names) {
  luaL_Buffer list;
  luaL_buffinit(L, &list);
  for (const char *const *name = names; *name; name++) {
    luaL_addstring(&list, name == names ? "" : ", ");
    luaL_addstring(&list, *name);
  }
  luaL_pushresult(&list);
  return lua_tostring(L, -1);
}

void mf_lua_check_options(lua_State *L, int index, const char *const *names) {
  if (lua_isnoneornil(L, index)) return;
  luaL_checktype(L, index, LUA_TTABLE);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    const char *const *name = names;
    while (*name && (lua_type(L, -2) != LUA_TSTRING || strcmp(*name, lua_tostring(L, -2)) != 0)) name++;
    if (*name) continue;
    const char *given = luaL_tolstring(L, -2, NULL);
    luaL_error(L, "there is no option \"%s\"; the options are %s", given, mf_lua_push_names(L, names));
  }
}

bool mf_lua_get_option(lua_State *L, int index, const char *name, int type) {
  if (!lua_istable(L, index)) return false;
  lua_pushstring(L, name);
  int found = lua_rawget(L, index);
  if (found == LUA_TNIL) {
    lua_pop(L, 1);
    return false;
  }
  if (type != LUA_TNONE && found != type)
    luaL_error(L, "option \"%s\" must be a %s, not a %s", name, lua_typename(L, type), luaL_typename(L, -1));
  return true;
}

bool mf_lua_flag_option(lua_State *L, int index, const char *name, bool fallback) {
  if (!mf_lua_get_option(L, index, name, LUA_TBOOLEAN)) return fallback;
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

double mf_lua_number_option(lua_State *L, int index, const char *name, double fallback) {
  if (!mf_lua_get_option(L, index, name, LUA_TNUMBER)) return fallback;
  double number = lua_tonumber(L, -1);
  lua_pop(L, 1);
  return number;
}

int64_t mf_lua_integer_option(lua_State *L, int index, const char *name, int64_t fallback) {
  if (!mf_lua_get_option(L, index, name, LUA_TNUMBER)) return fallback;
  int is_integer;
  int64_t integer = lua_tointegerx(L, -1, &is_integer);
  if (!is_integer) luaL_error(L, "option \"%s\" must be an integer", name);
  lua_pop(L, 1);
  return integer;
}

const char *mf_lua_string_option(lua_State *L, int index, const char *name, const char *fallback) {
  if (!mf_lua_get_option(L, index, name, LUA_TSTRING)) return fallback;
  const char *text = lua_tostring(L, -1);
  lua_pop(L, 1);
  return text;
}
