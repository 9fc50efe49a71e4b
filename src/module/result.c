/* Results in Lua: the JSON of each, as a table. */
#include "module/module.h"

#include <jansson.h>

static void free_result(void *result) { mf_result_free(result); }

mf_result **mf_lua_push_result_box(lua_State *L) {
  mf_lua_box *box = mf_lua_push_box(L);
  box->release = free_result;
  return (mf_result **)&box->resource;
}

static void push_json(lua_State *L, json_t *json) {
  luaL_checkstack(L, 3, NULL);
  const char *key;
  size_t index;
  json_t *item;
  switch (json_typeof(json)) {
  case JSON_OBJECT:
    lua_createtable(L, 0, (int)json_object_size(json));
    json_object_foreach(json, key, item) {
      push_json(L, item);
      lua_setfield(L, -2, key);
    }
    break;
  case JSON_ARRAY:
    lua_createtable(L, (int)json_array_size(json), 0);
    json_array_foreach(json, index, item) {
      push_json(L, item);
      lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    break;
  case JSON_STRING: lua_pushstring(L, json_string_value(json)); break;
  case JSON_INTEGER: lua_pushinteger(L, json_integer_value(json)); break;
  case JSON_REAL: lua_pushnumber(L, json_real_value(json)); break;
  case JSON_NULL: lua_pushnil(L); break;
  default: lua_pushboolean(L, json_is_true(json));
  }
}

static void release_json(void *json) { json_decref(json); }

static int text_of_result(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  return 1;
}

void mf_lua_push_result(lua_State *L, const mf_result *result) {
  mf_lua_box *box = mf_lua_push_box(L);
  box->release = release_json;
  mf_lua_check_memory(L, (box->resource = json_loads(result->json, 0, NULL)));
  push_json(L, box->resource);
  lua_createtable(L, 0, 1);
  lua_pushstring(L, result->text);
  lua_pushcclosure(L, text_of_result, 1);
  lua_setfield(L, -2, "__tostring");
  lua_setmetatable(L, -2);
}
