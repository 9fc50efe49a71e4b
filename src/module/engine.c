/* Engines in Lua. Their rules run in a sandboxed VM of their own, never in the caller's state. */
#include "module/module.h"

#include <string.h>

enum { LOG_FUNCTION = 1, LONGEST_LOG = 1 << 20 };

typedef struct {
  const mf_lua_class *class;
  mf_engine *core; /* NULL once it is closed */
  mf_arena arena;  /* holds the sources */
  mf_engine_options options;
  /* What the rules print is passed on only when the call has ended, since the caller's function could do
   * anything, such as close the model. */
  mf_arena log_arena;
  mf_texts log;
} engine;

static const mf_lua_class engine_class;

static engine *check_engine(lua_State *L) {
  engine *e = mf_lua_check_object(L, 1, &engine_class);
  if (!e->core) luaL_error(L, "the engine is closed");
  return e;
}

/* ---- The log ---- */

static void keep_line(void *context, const char *line) {
  engine *e = context;
  if (e->log_arena.size > LONGEST_LOG) return;
  const char *copy = mf_arena_string(&e->log_arena, line);
  if (copy) (void)MF_PUSH(&e->log_arena, &e->log, copy);
}

/* The engine is at `index`. */
static void pass_on_log(lua_State *L, int index, engine *e) {
  if (!e->log.count) return;
  mf_lua_box *box = mf_lua_push_box(L);
  const char *const *lines = e->log.items;
  int count = e->log.count;
  box->arena = e->log_arena;
  e->log_arena = (mf_arena){0};
  memset(&e->log, 0, sizeof e->log);
  bool is_cut = box->arena.size > LONGEST_LOG;
  for (int i = 0; i < count + is_cut && lua_getiuservalue(L, index, LOG_FUNCTION) != LUA_TNIL; i++) {
    lua_pushstring(L, i < count ? lines[i] : "(the rest of what the rules printed is left out)");
    lua_call(L, 1, 0);
  }
}

/* In Lua, each rule of a report has all its lists of findings, if only empty ones. */
static void complete_report(lua_State *L) {
  static const char *const lists[] = {"rejections", "doubts", "unreached", "unbuilt", "matches", "misses"};
  lua_getfield(L, -1, "rules");
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
    for (int i = 0; i < MF_COUNT(lists); i++) {
      luaL_getsubtable(L, -1, lists[i]);
      lua_pop(L, 1);
    }
  lua_pop(L, 1);
}

/* ---- Methods ---- */

static int engine_rewrite(lua_State *L) {
  enum { MODEL = 2, OPTIONS };
  lua_settop(L, OPTIONS);
  engine *e = check_engine(L);
  mf_lua_check_options(L, OPTIONS,
                       (const char *const[]){"target", "check", "explain", "skip", "assume", "sizes",
                                             "shapes", "inputs", "outputs", "opset", "stage", "runtime",
                                             NULL});
  mf_arena *arena = &mf_lua_push_box(L)->arena;
  mf_rewrite_settings settings = {.target = mf_lua_string_option(L, OPTIONS, "target", NULL),
                                  .no_check = !mf_lua_flag_option(L, OPTIONS, "check", true),
                                  .skip = mf_lua_strings_option(L, OPTIONS, "skip", arena),
                                  .assume = mf_lua_strings_option(L, OPTIONS, "assume", arena),
                                  .sizes = mf_lua_strings_option(L, OPTIONS, "sizes", arena),
                                  .shapes = mf_lua_strings_option(L, OPTIONS, "shapes", arena),
                                  .inputs = mf_lua_strings_option(L, OPTIONS, "inputs", arena),
                                  .outputs = mf_lua_strings_option(L, OPTIONS, "outputs", arena),
                                  .opset = mf_lua_count_option(L, OPTIONS, "opset"),
                                  .last_stage = mf_lua_string_option(L, OPTIONS, "stage", NULL),
                                  .runtime = mf_lua_runtime_option(L, OPTIONS),
                                  .explain = mf_lua_string_option(L, OPTIONS, "explain", NULL)};
  mf_result **result = mf_lua_push_result_box(L);
  mf_error err;
  mf_status status = mf_model_rewrite(mf_lua_check_model(L, MODEL)->model, e->core, &settings, result, &err);
  pass_on_log(L, 1, e);
  mf_lua_check_status(L, status, &err);
  mf_lua_push_result(L, *result);
  complete_report(L);
  return 1;
}

static int engine_reload(lua_State *L) {
  engine *e = check_engine(L);
  mf_error err;
  mf_status status = mf_engine_reload(e->core, e->options.rules, e->options.rule_count, &err);
  pass_on_log(L, 1, e);
  if (status == MF_OK) {
    lua_pushboolean(L, true);
    return 1;
  }
  luaL_pushfail(L);
  lua_pushstring(L, err.message);
  return 2;
}

static int engine_close(lua_State *L) {
  engine *e = mf_lua_check_object(L, 1, &engine_class);
  mf_engine_free(e->core);
  mf_arena_free(&e->arena);
  mf_arena_free(&e->log_arena);
  *e = (engine){.class = &engine_class};
  return 0;
}

static const mf_lua_class engine_class = {
    .name = "engine",
    .methods =
        (const luaL_Reg[]){
            {"rewrite", engine_rewrite}, {"reload", engine_reload}, {"close", engine_close}, {0}},
    .metamethods = (const luaL_Reg[]){{"__gc", engine_close}, {"__close", engine_close}, {0}}};

/* ---- Making one ---- */

int mf_lua_new_engine(lua_State *L) {
  enum { OPTIONS = 1, ENGINE, USUAL_SIZE = 1 << 20 };
  lua_settop(L, OPTIONS);
  mf_lua_check_options(L, OPTIONS,
                       (const char *const[]){"rules", "builtin", "memory", "seconds", "log", NULL});
  int64_t memory = mf_lua_integer_option(L, OPTIONS, "memory", 0);
  double seconds = mf_lua_number_option(L, OPTIONS, "seconds", 0);
  if (memory < 0 || !(seconds >= 0)) return luaL_error(L, "a limit on memory or time cannot be negative");

  engine *e = mf_lua_new_object(L, &engine_class, sizeof *e, 1);
  e->options = mf_lua_rule_options(L, OPTIONS, &e->arena);
  e->options.lua_memory = (size_t)memory;
  e->options.lua_seconds = seconds;
  e->options.log = keep_line;
  e->options.log_context = e;
  if (!mf_lua_get_option(L, OPTIONS, "log", LUA_TFUNCTION)) lua_getglobal(L, "print");
  lua_setiuservalue(L, ENGINE, LOG_FUNCTION);

  mf_error err;
  mf_status status = mf_engine_new(&e->options, &e->core, &err);
  pass_on_log(L, ENGINE, e);
  mf_lua_check_status(L, status, &err);
  mf_lua_count_memory(L, USUAL_SIZE);
  lua_pushvalue(L, ENGINE);
  return 1;
}
