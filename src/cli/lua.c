/* moonfuse lua: runs a script, or a prompt, with all of Lua and the module `moonfuse`. */
#include "cli/command.h"
#include "cli/output.h"

#include <editline/readline.h>
#include <lauxlib.h>
#include <limits.h>
#include <locale.h>
#include <lualib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int luaopen_moonfuse(lua_State *L);

/* ---- The terminal, for lua/moonfuse/prompt.lua ---- */

enum { HISTORY_LINES = 1000 };

/* The upvalue is the path of the history file, or nil. */
static int read_line(lua_State *L) {
  const char *prompt = luaL_checkstring(L, 1), *history = lua_tostring(L, lua_upvalueindex(1));
  static char *line; /* kept until the next, since pushing it may raise */
  free(line);
  fflush(stdout);
  line = readline(prompt);
  if (!line) putchar('\n');
  if (line && *line) {
    add_history(line);
    if (history) write_history(history); /* now, since Ctrl-C or os.exit may end the session */
  }
  lua_pushstring(L, line);
  return 1;
}

static int show(lua_State *L) {
  cli_print(stdout, CLI_PLAIN, "%s\n", luaL_checkstring(L, 1));
  return 0;
}

static int complain(lua_State *L) {
  fflush(stdout);
  cli_print(stderr, CLI_BAD, "%s\n", luaL_checkstring(L, 1));
  return 0;
}

static lua_State *interruptible; /* a signal handler has no other way to know */

static void raise_interruption(lua_State *L, lua_Debug *event) {
  (void)event;
  lua_sethook(L, NULL, 0, 0);
  luaL_error(L, "interrupted");
}

static void interrupt(int signal_number) {
  (void)signal_number;
  lua_sethook(interruptible, raise_interruption, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

/* A second Ctrl-C ends the process, for a loop in a coroutine or a long call into C. */
static int call_interruptibly(lua_State *L) {
  struct sigaction once = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND}, before;
  interruptible = L;
  sigaction(SIGINT, &once, &before);
  int result = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  sigaction(SIGINT, &before, NULL);
  lua_sethook(L, NULL, 0, 0);
  lua_pushboolean(L, result == LUA_OK);
  lua_insert(L, -2);
  return 2;
}

static void run_prompt(lua_State *L) {
  static const luaL_Reg terminal[] = {{"read", read_line},
                                      {"show", show},
                                      {"complain", complain},
                                      {"call", call_interruptibly},
                                      {NULL, NULL}};
  setlocale(LC_CTYPE, ""); /* without it, libedit drops all but ASCII */
  luaL_requiref(L, "moonfuse", luaopen_moonfuse, false);
  lua_getfield(L, -1, "prompt");
  lua_insert(L, -2);
  lua_setglobal(L, "mf");
  puts("moonfuse " MF_VERSION " with " LUA_RELEASE ". The module is in `mf`; Ctrl-D leaves.");

  lua_newtable(L);
  const char *home = getenv("HOME");
  using_history();
  stifle_history(HISTORY_LINES);
  if (home)
    read_history(lua_pushfstring(L, "%s/.moonfuse_history", home));
  else
    lua_pushnil(L);
  luaL_setfuncs(L, terminal, 1);
  lua_pushglobaltable(L);
  lua_call(L, 2, 0);
}

/* ---- Scripts ---- */

static void run_script(lua_State *L, mf_strings words) {
  lua_createtable(L, words.count, 1);
  for (int i = 0; i < words.count; i++) {
    lua_pushstring(L, words.items[i]);
    lua_rawseti(L, -2, i);
  }
  lua_setglobal(L, "arg");
  bool is_file = words.count && strcmp(words.items[0], "-") != 0;
  if (luaL_loadfile(L, is_file ? words.items[0] : NULL) != LUA_OK) lua_error(L);
  luaL_checkstack(L, words.count, "too many arguments");
  for (int i = 1; i < words.count; i++) lua_pushstring(L, words.items[i]);
  lua_call(L, words.count ? words.count - 1 : 0, 0);
}

static int run_protected(lua_State *L) {
  const cli_call *call = lua_touserdata(L, 1);
  luaL_openlibs(L);
  luaL_requiref(L, "moonfuse", luaopen_moonfuse, false);
  if (call->operands.count == 0 && isatty(STDIN_FILENO))
    run_prompt(L);
  else
    run_script(L, call->operands);
  return 0;
}

static int error_as_text(lua_State *L) {
  luaL_tolstring(L, 1, NULL);
  return 1;
}

static mf_status run(cli_call *call, mf_error *err) {
  lua_State *L = luaL_newstate();
  if (!L) return mf_fail_memory(err);
  lua_pushcfunction(L, error_as_text);
  lua_pushcfunction(L, run_protected);
  lua_pushlightuserdata(L, call);
  mf_status status = MF_OK;
  if (lua_pcall(L, 1, 0, 1) != LUA_OK) status = mf_fail(err, MF_EINVAL, "%s", lua_tostring(L, -1));
  lua_close(L);
  return status;
}

const cli_command cli_lua = {
    .name = "lua",
    .summary = "run a Lua script, or open a prompt",
    .operands = "[SCRIPT [ARG...]]",
    .max_operands = INT_MAX,
    .operand_ends_flags = true,
    .description =
        "The script has all of Lua, and `require \"moonfuse\"` gives it models, engines and kernels.\n"
        "With no SCRIPT a terminal gets a prompt, and other input is run as the script.",
    .example = "moonfuse lua count_ops.lua model.onnx",
    .run = run};
