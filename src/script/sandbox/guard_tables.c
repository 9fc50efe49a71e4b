/* Lua's table functions loop in C over whatever range they are given, and a nearly empty table can claim any
 * length. The guards refuse a range that no table within the memory limit could fill. */
#include "script/sandbox/budget.h"
#include "script/sandbox/sandbox.h"

#include <lauxlib.h>

enum { BYTES_PER_ELEMENT = 16 };

static void check_range(lua_State *L, lua_Integer first, lua_Integer last) {
  lua_Unsigned most = mf_budget_of(L)->memory_limit / BYTES_PER_ELEMENT;
  if (last >= first && (lua_Unsigned)last - (lua_Unsigned)first >= most)
    luaL_error(L, "a range of more than %I elements is past a rule's limit", (lua_Integer)most);
  mf_budget_check(L);
}

static bool has_metatable(lua_State *L, int index) {
  if (!lua_getmetatable(L, index)) return false;
  lua_pop(L, 1);
  return true;
}

static int proceed(lua_State *L) {
  return has_metatable(L, 1) ? mf_sandbox_proceed_hooked(L) : mf_sandbox_proceed(L);
}

static int get_through(lua_State *L) {
  lua_gettable(L, lua_upvalueindex(1));
  return 1;
}

static int set_through(lua_State *L) {
  lua_settable(L, lua_upvalueindex(1));
  return 0;
}

static int length_through(lua_State *L) {
  lua_len(L, lua_upvalueindex(1));
  return 1;
}

/* Checks the length of the list at index 1. A __len may answer otherwise when it is asked again, so such a
 * list is replaced by a proxy, each access to which is a call that the hook sees. */
static void check_length(lua_State *L) {
  static const luaL_Reg through[] = {
      {"__index", get_through}, {"__newindex", set_through}, {"__len", length_through}, {NULL, NULL}};
  if (luaL_getmetafield(L, 1, "__len") == LUA_TNIL) {
    if (lua_istable(L, 1)) check_range(L, 1, (lua_Integer)lua_rawlen(L, 1));
    return;
  }
  lua_pop(L, 1);
  lua_newtable(L);
  lua_newtable(L);
  lua_pushvalue(L, 1);
  luaL_setfuncs(L, through, 1);
  lua_setmetatable(L, -2);
  lua_replace(L, 1);
}

static int guard_insert(lua_State *L) {
  if (lua_gettop(L) == 2) return mf_sandbox_proceed(L); /* appending moves nothing */
  check_length(L);
  return proceed(L);
}

static int guard_remove(lua_State *L) {
  if (lua_gettop(L) == 1) return mf_sandbox_proceed(L);
  check_length(L);
  return proceed(L);
}

static int guard_move(lua_State *L) {
  check_range(L, luaL_checkinteger(L, 2), luaL_checkinteger(L, 3));
  return has_metatable(L, 5) ? mf_sandbox_proceed_hooked(L) : proceed(L);
}

static int less_than(lua_State *L) {
  lua_pushboolean(L, lua_compare(L, 1, 2, LUA_OPLT));
  return 1;
}

static int guard_sort(lua_State *L) {
  luaL_checkany(L, 1);
  if (lua_isnoneornil(L, 2)) {
    lua_settop(L, 1);
    lua_pushcfunction(L, less_than);
  }
  return mf_sandbox_proceed_hooked(L);
}

void mf_sandbox_guard_tables(lua_State *L) {
  mf_sandbox_guard(L, "insert", guard_insert);
  mf_sandbox_guard(L, "remove", guard_remove);
  mf_sandbox_guard(L, "move", guard_move);
  mf_sandbox_guard(L, "sort", guard_sort);
  /* Without metamethods, concat ends at the first gap and unpack at the size of the stack. */
  mf_sandbox_guard(L, "concat", proceed);
  mf_sandbox_guard(L, "unpack", proceed);
}
