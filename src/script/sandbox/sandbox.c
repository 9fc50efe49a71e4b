/* The libraries that rule files get: which parts of Lua, and how each way around the hook is closed. */
#include "script/sandbox/sandbox.h"

#include "base/isolate.h"
#include "script/bind/binding.h"
#include "script/sandbox/budget.h"

#include <lualib.h>
#include <string.h>

static const char SAFE_GLOBALS = 0; /* registry key of the table that each sandbox is copied from */

static const char *const SAFE_NAMES[] = {
    "_VERSION", "assert",       "error",  "getmetatable", "ipairs", "next",     "pairs",    "pcall",
    "print",    "rawequal",     "rawget", "rawlen",       "rawset", "select",   "xpcall",   "type",
    "math",     "setmetatable", "string", "coroutine",    "table",  "tonumber", "tostring", "utf8"};

void mf_sandbox_guard(lua_State *L, const char *name, lua_CFunction guard) {
  lua_getfield(L, -1, name);
  lua_pushcclosure(L, guard, 1);
  lua_setfield(L, -2, name);
}

int mf_sandbox_proceed(lua_State *L) {
  /* Called in the guard's own frame, so that it may yield and its errors still name it. */
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

int mf_sandbox_proceed_hooked(lua_State *L) {
  bool were_hooked = lua_gethookmask(L) & LUA_MASKCALL;
  mf_budget_hook(L, true);
  int results = mf_sandbox_proceed(L);
  mf_budget_check(L);
  mf_budget_hook(L, were_hooked);
  return results;
}

static void log_top_of_stack(void *L) {
  const mf_vm_options *options = &mf_budget_of(L)->options;
  if (options->log) options->log(options->log_context, lua_tostring(L, -1));
}

static int print_to_log(lua_State *L) {
  int count = lua_gettop(L);
  luaL_Buffer line;
  luaL_buffinit(L, &line);
  for (int i = 1; i <= count; i++) {
    if (i > 1) luaL_addchar(&line, '\t');
    luaL_tolstring(L, i, NULL);
    luaL_addvalue(&line);
  }
  luaL_pushresult(&line);
  mf_call_host(log_top_of_stack, L);
  return 0;
}

/* Lua runs finalizers with hooks off. It looks for __gc only when the metatable is set. */
static int guard_setmetatable(lua_State *L) {
  if (lua_istable(L, 2)) {
    lua_pushliteral(L, "__gc");
    luaL_argcheck(L, lua_rawget(L, 2) == LUA_TNIL, 2, "a rule cannot have a __gc metamethod");
    lua_pop(L, 1);
  }
  return mf_sandbox_proceed(L);
}

/* Hooks are also off in a message handler that runs for the hook's own error. */
static int handle_unless_stopped(lua_State *L) {
  if (mf_budget_of(L)->stop.status) return 1;
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_call(L, 1, 1);
  return 1;
}

/* Replaces the function at `index` by `wrapper`, which has it as upvalue. */
static void wrap_argument(lua_State *L, int index, lua_CFunction wrapper) {
  luaL_checktype(L, index, LUA_TFUNCTION);
  lua_pushvalue(L, index);
  lua_pushcclosure(L, wrapper, 1);
  lua_replace(L, index);
}

static int guard_xpcall(lua_State *L) {
  wrap_argument(L, 2, handle_unless_stopped);
  return mf_sandbox_proceed(L);
}

static int finish_body(lua_State *L, int status, lua_KContext context) {
  (void)context;
  return status == LUA_OK || status == LUA_YIELD ? lua_gettop(L) : lua_error(L);
}

/* And they stay off in a coroutine that the hook's error killed, when its variables are closed. A protected
 * call closes them sooner, with hooks on. */
static int run_body(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  return finish_body(L, lua_pcallk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, 0, finish_body), 0);
}

static int guard_coroutine(lua_State *L) {
  wrap_argument(L, 1, run_body);
  return mf_sandbox_proceed(L);
}

/* Replaces the table on top of the stack by a copy, with copies of the tables in it down to `depth`. */
static void copy_table(lua_State *L, int depth) {
  lua_createtable(L, 0, 32);
  for (lua_pushnil(L); lua_next(L, -3);) {
    if (depth > 0 && lua_istable(L, -1)) copy_table(L, depth - 1);
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, -4);
  }
  lua_remove(L, -2);
}

static int require_moonfuse(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  if (strcmp(name, "moonfuse") != 0) return luaL_error(L, "a rule cannot require \"%s\"", name);
  mf_lua_require(L, name);
  copy_table(L, 0);
  return 1;
}

void mf_vm_push_sandbox(lua_State *L) {
  luaL_checkstack(L, 12, NULL);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &SAFE_GLOBALS);
  copy_table(L, 1);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "_G");
}

static int new_sandbox(lua_State *L) {
  mf_vm_push_sandbox(L);
  return 1;
}

/* With the globals on top of the stack. */
static void guard_libraries(lua_State *L) {
  lua_register(L, "print", print_to_log);
  mf_sandbox_guard(L, "xpcall", guard_xpcall);
  mf_sandbox_guard(L, "setmetatable", guard_setmetatable);

  lua_getglobal(L, "coroutine");
  mf_sandbox_guard(L, "create", guard_coroutine);
  mf_sandbox_guard(L, "wrap", guard_coroutine);
  lua_getglobal(L, "string");
  lua_pushnil(L);
  lua_setfield(L, -2, "dump");
  mf_sandbox_guard_strings(L);
  lua_getglobal(L, "table");
  mf_sandbox_guard_tables(L);

  /* All code shares the metatable of strings. */
  lua_pushliteral(L, "");
  lua_getmetatable(L, -1);
  lua_pushliteral(L, "string");
  lua_setfield(L, -2, "__metatable");

  /* The same rules give the same model each time. */
  lua_getglobal(L, "math");
  lua_getfield(L, -1, "randomseed");
  lua_pushinteger(L, 0);
  lua_call(L, 1, 0);
  lua_pop(L, 6);
}

int mf_sandbox_open(lua_State *L) {
  luaL_openlibs(L);
  lua_pushglobaltable(L);
  guard_libraries(L);

  lua_createtable(L, 0, MF_COUNT(SAFE_NAMES) + 1);
  for (int i = 0; i < MF_COUNT(SAFE_NAMES); i++) {
    lua_getglobal(L, SAFE_NAMES[i]);
    lua_setfield(L, -2, SAFE_NAMES[i]);
  }
  lua_pushcfunction(L, require_moonfuse);
  lua_setfield(L, -2, "require");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &SAFE_GLOBALS);

  mf_lua_open_core(L);
  lua_pushcfunction(L, new_sandbox);
  lua_setfield(L, -2, "sandbox");

  /* The modules of lua/ keep the full globals, and a chunk that is given none gets a sandbox. */
  mf_vm_push_sandbox(L);
  lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
  return 0;
}
