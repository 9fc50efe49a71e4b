/* Engines in Lua. Their rules run in a sandboxed VM of their own, never in the caller's state. */
#include "script/bind/binding.h"
#include "script/module.h"
#include "script/rules/engine.h"

#include <string.h>

enum { LOG_FUNCTION = 1, LONGEST_LOG = 1 << 20 };

typedef struct {
  const mf_lua_class *class;
  mf_engine_core *core; /* NULL once it is closed */
  mf_arena arena;       /* holds the sources */
  mf_ruleset_options options;
  /* What the rules print is passed on only when the call has ended, since the caller's function could do
   * anything, such as close the model. */
  mf_arena log_arena;
  MF_VEC(const char *) log;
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

/* ---- Reports ---- */

static void set_place(lua_State *L, const char *file, int line) {
  if (!file) return;
  lua_pushstring(L, file);
  lua_setfield(L, -2, "file");
  mf_lua_set_integer(L, "line", line);
}

static void set_findings(lua_State *L, const char *name, const mf_findings *findings) {
  lua_createtable(L, findings->count, 0);
  for (int i = 0; i < findings->count; i++) {
    const mf_finding *finding = &findings->items[i];
    lua_createtable(L, 0, 4);
    set_place(L, finding->file, finding->line);
    lua_pushstring(L, finding->text ? finding->text : "");
    lua_setfield(L, -2, "text");
    lua_createtable(L, finding->nodes.count, 0);
    for (int k = 0; k < finding->nodes.count; k++) {
      lua_pushstring(L, finding->nodes.items[k]);
      lua_rawseti(L, -2, k + 1);
    }
    lua_setfield(L, -2, "nodes");
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, name);
}

static void push_report(lua_State *L, const mf_rewrite_report *report) {
  lua_createtable(L, 0, 3);
  lua_createtable(L, 0, 2);
  mf_lua_set_integer(L, "before", report->nodes_before);
  mf_lua_set_integer(L, "after", report->nodes_after);
  lua_setfield(L, -2, "nodes");
  set_findings(L, "notes", &report->notes);
  lua_createtable(L, 0, report->rules.count);
  MF_EACH (rule, &report->rules) {
    lua_createtable(L, 0, 9);
    set_place(L, rule->file, rule->line);
    mf_lua_set_integer(L, "applied", rule->applied);
    mf_lua_set_integer(L, "rejected", rule->rejected);
    mf_lua_set_integer(L, "unchecked", rule->unchecked);
    set_findings(L, "rejections", &rule->rejections);
    set_findings(L, "doubts", &rule->doubts);
    set_findings(L, "matches", &rule->matches);
    set_findings(L, "misses", &rule->misses);
    lua_setfield(L, -2, rule->name);
  }
  lua_setfield(L, -2, "rules");
}

/* ---- Methods ---- */

static int engine_rewrite(lua_State *L) {
  enum { MODEL = 2, OPTIONS };
  lua_settop(L, OPTIONS);
  engine *e = check_engine(L);
  mf_lua_check_options(L, OPTIONS, (const char *const[]){"target", "check", "explain", NULL});
  mf_driver_options options = {.target = mf_lua_string_option(L, OPTIONS, "target", "ort"),
                               .explain = mf_lua_string_option(L, OPTIONS, "explain", NULL)};
  bool check = mf_lua_flag_option(L, OPTIONS, "check", true);
  mf_lua_box *box = mf_lua_push_box(L);
  mf_lua_model *owner = mf_lua_check_inferred(L, MODEL);
  mf_lua_drop_plan(owner);
  mf_rewrite_report report = {0};
  mf_error err;
  mf_status status = mf_engine_core_rewrite(e->core, owner->model, &options, check, &report, &err);
  box->arena = report.arena;
  pass_on_log(L, 1, e);
  mf_lua_check_status(L, status, &err);
  push_report(L, &report);
  return 1;
}

static int engine_reload(lua_State *L) {
  engine *e = check_engine(L);
  mf_error err;
  mf_status status = mf_engine_core_load(e->core, &e->options, &err);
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
  mf_engine_core_free(e->core);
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

/* A path, or {text = ..., name = ...}. */
static mf_rule_source check_source(lua_State *L, int index, mf_arena *arena) {
  if (!lua_istable(L, index)) return (mf_rule_source){.path = mf_lua_check_text(L, index, arena)};
  mf_lua_check_options(L, index, (const char *const[]){"text", "name", NULL});
  if (!mf_lua_get_option(L, index, "text", LUA_TSTRING))
    luaL_error(L, "rules given as a table need a `text`");
  if (!mf_lua_get_option(L, index, "name", LUA_TSTRING)) lua_pushliteral(L, "rules");
  mf_rule_source source = {.path = mf_lua_check_text(L, -1, arena), .text = mf_lua_check_text(L, -2, arena)};
  lua_pop(L, 2);
  return source;
}

/* One source or a list of them, on top of the stack. */
static void check_sources(lua_State *L, engine *e) {
  int given = lua_gettop(L);
  bool is_list = lua_istable(L, given) && !mf_lua_get_option(L, given, "text", LUA_TNONE);
  int count = is_list ? mf_lua_check_list(L, given) : 1;
  mf_rule_source *sources = MF_NEW(&e->arena, mf_rule_source, count);
  mf_lua_check_memory(L, sources);
  for (int i = 0; i < count; i++) {
    if (is_list) lua_rawgeti(L, given, i + 1);
    sources[i] = check_source(L, is_list ? lua_gettop(L) : given, &e->arena);
    lua_settop(L, given);
  }
  e->options.sources = sources;
  e->options.source_count = count;
}

int mf_lua_new_engine(lua_State *L) {
  enum { OPTIONS = 1, ENGINE, USUAL_SIZE = 1 << 20 };
  lua_settop(L, OPTIONS);
  mf_lua_check_options(L, OPTIONS,
                       (const char *const[]){"rules", "builtin", "memory", "seconds", "log", NULL});
  int64_t memory = mf_lua_integer_option(L, OPTIONS, "memory", 0);
  double seconds = mf_lua_number_option(L, OPTIONS, "seconds", 0);
  if (memory < 0 || !(seconds >= 0)) return luaL_error(L, "a limit on memory or time cannot be negative");

  engine *e = mf_lua_new_object(L, &engine_class, sizeof *e, 1);
  e->options.no_builtin = !mf_lua_flag_option(L, OPTIONS, "builtin", true);
  e->options.vm =
      (mf_vm_options){.memory = (size_t)memory, .seconds = seconds, .log = keep_line, .log_context = e};
  if (!mf_lua_get_option(L, OPTIONS, "log", LUA_TFUNCTION)) lua_getglobal(L, "print");
  lua_setiuservalue(L, ENGINE, LOG_FUNCTION);
  if (mf_lua_get_option(L, OPTIONS, "rules", LUA_TNONE)) check_sources(L, e);

  e->core = mf_engine_core_new();
  mf_lua_check_memory(L, e->core);
  mf_error err;
  mf_status status = mf_engine_core_load(e->core, &e->options, &err);
  pass_on_log(L, ENGINE, e);
  mf_lua_check_status(L, status, &err);
  mf_lua_count_memory(L, USUAL_SIZE);
  lua_pushvalue(L, ENGINE);
  return 1;
}
