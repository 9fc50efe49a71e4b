/* Attributes to and from Lua values. */
#include "script/bind/binding.h"

/* ONNX numbers each kind of list this far after the kind of its items. */
enum { LIST_OF = MF_ATTR_FLOATS - MF_ATTR_FLOAT };

static mf_attr item_of(const mf_attr *list, int index) {
  mf_attr item = {.kind = list->kind - LIST_OF};
  switch (list->kind) {
  case MF_ATTR_FLOATS: item.f = list->floats[index]; break;
  case MF_ATTR_INTS: item.i = list->ints[index]; break;
  case MF_ATTR_STRINGS: item.s = list->strings[index]; break;
  case MF_ATTR_TENSORS: item.tensor = list->tensors[index]; break;
  default: item.graph = list->graphs[index]; break;
  }
  return item;
}

static void push_single(lua_State *L, mf_model *model, const mf_attr *attr) {
  if (attr->kind == MF_ATTR_FLOAT)
    lua_pushnumber(L, attr->f);
  else if (attr->kind == MF_ATTR_INT)
    lua_pushinteger(L, attr->i);
  else if (attr->kind == MF_ATTR_STRING)
    lua_pushstring(L, attr->s);
  else if (attr->kind == MF_ATTR_TENSOR && attr->tensor)
    mf_lua_push_constant(L, model, attr->tensor);
  else if (attr->kind == MF_ATTR_GRAPH && attr->graph)
    mf_lua_push_graph(L, attr->graph);
  else
    lua_pushnil(L);
}

void mf_lua_push_attr(lua_State *L, mf_model *model, const mf_attr *attr) {
  if (!attr) {
    lua_pushnil(L);
  } else if (attr->ref) {
    lua_createtable(L, 0, 1);
    lua_pushstring(L, attr->ref);
    lua_setfield(L, -2, "ref");
  } else if (attr->kind >= MF_ATTR_FLOATS && attr->kind <= MF_ATTR_GRAPHS) {
    lua_createtable(L, attr->count, 0);
    for (int i = 0; i < attr->count; i++) {
      mf_attr item = item_of(attr, i);
      push_single(L, model, &item);
      lua_rawseti(L, -2, i + 1);
    }
  } else {
    push_single(L, model, attr);
  }
}

static mf_attr_kind single_kind(lua_State *L, int index) {
  if (lua_type(L, index) == LUA_TSTRING) return MF_ATTR_STRING;
  if (lua_type(L, index) == LUA_TNUMBER && !lua_isinteger(L, index)) return MF_ATTR_FLOAT;
  return mf_lua_test_object(L, index, &mf_lua_tensor_class) ? MF_ATTR_TENSOR : MF_ATTR_INT;
}

static mf_attr_kind suggested_kind(lua_State *L, int index) {
  if (!lua_istable(L, index)) return single_kind(L, index);
  mf_attr_kind kind = MF_ATTR_INT;
  for (int i = 1, count = mf_lua_check_list(L, index); i <= count && kind == MF_ATTR_INT; i++) {
    lua_rawgeti(L, index, i);
    kind = single_kind(L, -1);
    lua_pop(L, 1);
  }
  return kind + LIST_OF;
}

static void refuse(lua_State *L, int index, const mf_attr *attr, const char *expected) {
  luaL_error(L, "attribute \"%s\" takes %s, not %s", attr->name ? attr->name : "?", expected,
             lua_istable(L, index) ? "a table" : luaL_tolstring(L, index, NULL));
}

static void check_single(lua_State *L, int index, mf_arena *arena, mf_attr *attr) {
  int type = lua_type(L, index), is_integer = type == LUA_TBOOLEAN;
  switch (attr->kind) {
  case MF_ATTR_FLOAT:
    if (type != LUA_TNUMBER) refuse(L, index, attr, "a number");
    attr->f = (float)lua_tonumber(L, index);
    break;
  case MF_ATTR_INT:
    attr->i = type == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : lua_toboolean(L, index);
    if (type == LUA_TSTRING) /* as for Cast's `to` */
      is_integer = (attr->i = mf_type_named(lua_tostring(L, index))) != MF_UNDEFINED;
    if (!is_integer) refuse(L, index, attr, "an integer");
    break;
  case MF_ATTR_STRING:
    if (type != LUA_TSTRING) refuse(L, index, attr, "a string");
    attr->s = mf_lua_check_text(L, index, arena);
    break;
  case MF_ATTR_TENSOR: attr->tensor = mf_lua_check_constant(L, index, MF_UNDEFINED, arena); break;
  default: luaL_error(L, "attribute \"%s\" is of a kind that Lua cannot set", attr->name ? attr->name : "?");
  }
}

static void check_items(lua_State *L, int index, mf_arena *arena, mf_attr *attr) {
  if (!lua_istable(L, index)) refuse(L, index, attr, "a list");
  attr->count = mf_lua_check_list(L, index);
  void *items = MF_NEW(arena, int64_t, attr->count); /* no item is larger */
  mf_lua_check_memory(L, items);
  for (int i = 0; i < attr->count; i++) {
    mf_attr item = {.name = attr->name, .kind = attr->kind - LIST_OF};
    lua_rawgeti(L, index, i + 1);
    check_single(L, lua_gettop(L), arena, &item);
    lua_pop(L, 1);
    switch (attr->kind) {
    case MF_ATTR_FLOATS: ((float *)items)[i] = item.f; break;
    case MF_ATTR_INTS: ((int64_t *)items)[i] = item.i; break;
    case MF_ATTR_STRINGS: ((const char **)items)[i] = item.s; break;
    default: ((mf_constant **)items)[i] = item.tensor; break;
    }
  }
  attr->ints = items; /* the lists share this member's place */
}

void mf_lua_check_attr(lua_State *L, int index, mf_arena *arena, mf_attr *attr) {
  index = lua_absindex(L, index);
  luaL_checkstack(L, 8, NULL);
  if (!attr->kind) attr->kind = suggested_kind(L, index);
  if (attr->kind >= MF_ATTR_FLOATS && attr->kind <= MF_ATTR_TENSORS)
    check_items(L, index, arena, attr);
  else
    check_single(L, index, arena, attr);
}
