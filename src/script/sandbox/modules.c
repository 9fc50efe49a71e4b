/* Finding the modules of lua/, which are compiled into the library, and "moonfuse.core", which is in C. */
#include "script/bind/binding.h"
#include "script/sandbox/budget.h"

#include <string.h>

static const char MODULE_GLOBALS = 0; /* registry key */

static const mf_embedded_file *find_module(lua_State *L, const char *name) {
  const char *stem = luaL_gsub(L, name, ".", "/");
  const char *file = lua_pushfstring(L, "lua/%s.lua", stem);
  const char *folder = lua_pushfstring(L, "lua/%s/init.lua", stem);
  const mf_embedded_file *found = mf_embedded_files;
  while (found->path && strcmp(found->path, file) != 0 && strcmp(found->path, folder) != 0) found++;
  if (!found->path) luaL_error(L, "there is no module \"%s\" in moonfuse", name);
  lua_pop(L, 3);
  return found;
}

static void push_loader(lua_State *L, const char *name) {
  const mf_embedded_file *file = find_module(L, name);
  if (luaL_loadbufferx(L, file->code, file->size, file->path, "b") != LUA_OK) lua_error(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &MODULE_GLOBALS);
  lua_setupvalue(L, -2, 1);
}

void mf_lua_run_module(lua_State *L, const char *name) {
  push_loader(L, name);
  lua_pushstring(L, name);
  lua_call(L, 1, 1);
}

void mf_lua_require(lua_State *L, const char *name) {
  luaL_checkstack(L, 8, NULL);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, name) == LUA_TNIL) {
    lua_pop(L, 1);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    if (lua_getfield(L, -1, name) == LUA_TNIL) {
      lua_pop(L, 1);
      push_loader(L, name);
    }
    lua_remove(L, -2);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
    if (lua_isnil(L, -1)) {
      lua_pop(L, 1);
      lua_pushboolean(L, true);
    }
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, name);
  }
  lua_remove(L, -2);
}

void mf_lua_preload(lua_State *L, const char *name, lua_CFunction open) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, open);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
}

static int require_module(lua_State *L) {
  mf_lua_require(L, luaL_checkstring(L, 1));
  return 1;
}

/* The state's globals as they are now, but with our `require`. */
static void make_module_globals(lua_State *L) {
  lua_createtable(L, 0, 64);
  lua_pushglobaltable(L);
  for (lua_pushnil(L); lua_next(L, -2);) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, -5);
  }
  lua_pop(L, 1);
  lua_pushcfunction(L, require_module);
  lua_setfield(L, -2, "require");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &MODULE_GLOBALS);
}

static int type_of(lua_State *L) {
  const mf_lua_class *class = mf_lua_class_of(L, 1);
  lua_pushstring(L, class ? class->name : NULL);
  return 1;
}

static int open_core(lua_State *L) {
  make_module_globals(L);
  mf_lua_open_handles(L);
  lua_newtable(L);

  lua_newtable(L);
  luaL_setfuncs(L, mf_lua_tensor_functions, 0);
  lua_pushcfunction(L, type_of);
  lua_setfield(L, -2, "type");
  lua_pushliteral(L, MF_VERSION);
  lua_setfield(L, -2, "version");
  lua_setfield(L, -2, "functions");

  mf_lua_push_metatable(L, &mf_lua_value_class);
  lua_setfield(L, -2, "value_metatable");
  mf_lua_push_metatable(L, &mf_lua_graph_class);
  lua_setfield(L, -2, "graph_metatable");
  mf_lua_push_metatable(L, &mf_lua_tensor_class);
  lua_setfield(L, -2, "tensor_metatable");
  return 1;
}

void mf_lua_open_core(lua_State *L) { luaL_requiref(L, "moonfuse.core", open_core, false); }
