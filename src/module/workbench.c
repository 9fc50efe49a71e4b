/* The workbench in Lua. Each function gives the command's JSON as a table, or else the command's text. */
#include "module/module.h"

#define TRIAL_OPTIONS "feed", "sizes", "seed", "threads", "runtime"

static mf_model *check_model(lua_State *L, int index) { return mf_lua_check_model(L, index)->model; }

/* For tool(a, [b], [options]): puts the options third, and returns b or NULL. */
static mf_model *optional_second(lua_State *L) {
  lua_settop(L, 3);
  if (lua_istable(L, 2) && lua_isnil(L, 3)) lua_rotate(L, 2, 1);
  return lua_isnil(L, 2) ? NULL : check_model(L, 2);
}

static const double *optional_number(lua_State *L, int options, const char *name, mf_arena *arena) {
  if (!mf_lua_get_option(L, options, name, LUA_TNUMBER)) return NULL;
  const double *number = mf_arena_copy(arena, &(double){lua_tonumber(L, -1)}, 1, sizeof *number);
  mf_lua_check_memory(L, number);
  lua_pop(L, 1);
  return number;
}

static mf_trial_settings trial_settings(lua_State *L, int options, mf_arena *arena) {
  mf_trial_settings settings = {.sizes = mf_lua_strings_option(L, options, "sizes", arena),
                                .seed = (uint64_t)mf_lua_integer_option(L, options, "seed", 0),
                                .threads = mf_lua_count_option(L, options, "threads"),
                                .runtime = mf_lua_runtime_option(L, options),
                                .absolute = optional_number(L, options, "atol", arena),
                                .relative = optional_number(L, options, "rtol", arena),
                                .seconds = optional_number(L, options, "seconds", arena),
                                .every_segment = mf_lua_flag_option(L, options, "segments", false)};
  if (mf_lua_get_option(L, options, "provider", LUA_TNONE)) {
    settings.provider = lua_toboolean(L, -1);
    if (!lua_isboolean(L, -1)) settings.provider_rules = mf_lua_check_strings(L, -1, arena);
  }
  if (mf_lua_get_option(L, options, "feed", LUA_TTABLE)) {
    mf_named_tensors feed = mf_lua_check_feed(L, lua_gettop(L), arena);
    mf_lua_check_memory(L, (settings.feed = mf_arena_copy(arena, &feed, 1, sizeof feed)));
  }
  return settings;
}

/* Calls a tool of the library, whose last parameters are its result and its error, and pushes the result. */
#define PUSH_RESULT(L, push, tool, ...)                                                                      \
  do {                                                                                                       \
    mf_result **result = mf_lua_push_result_box(L);                                                          \
    mf_error err;                                                                                            \
    mf_lua_check_status(L, tool(__VA_ARGS__, result, &err), &err);                                           \
    push(L, *result);                                                                                        \
  } while (0)

static void push_text(lua_State *L, const mf_result *result) {
  lua_pushstring(L, result->text);
  lua_pushstring(L, result->remarks);
}

static int verify(lua_State *L) {
  lua_settop(L, 3);
  mf_lua_check_options(L, 3, (const char *const[]){TRIAL_OPTIONS, "provider", "atol", "rtol", NULL});
  mf_trial_settings settings = trial_settings(L, 3, &mf_lua_push_box(L)->arena);
  PUSH_RESULT(L, mf_lua_push_result, mf_verify_models, check_model(L, 1), check_model(L, 2), &settings);
  lua_getfield(L, -1, "agree");
  lua_insert(L, -2);
  return 2;
}

static int bench(lua_State *L) {
  bool has_other = optional_second(L);
  mf_lua_check_options(L, 3, (const char *const[]){TRIAL_OPTIONS, "provider", "seconds", "segments", NULL});
  mf_trial_settings settings = trial_settings(L, 3, &mf_lua_push_box(L)->arena);
  PUSH_RESULT(L, mf_lua_push_result, mf_bench, check_model(L, 1), has_other ? check_model(L, 2) : NULL,
              &settings);
  return 1;
}

static int suggest(lua_State *L) {
  lua_settop(L, 2);
  mf_lua_check_options(L, 2,
                       (const char *const[]){TRIAL_OPTIONS, "seconds", "target", "rules", "builtin", NULL});
  mf_arena *arena = &mf_lua_push_box(L)->arena;
  mf_trial_settings settings = trial_settings(L, 2, arena);
  mf_engine_options options = mf_lua_rule_options(L, 2, arena);
  const char *target = mf_lua_string_option(L, 2, "target", NULL);
  PUSH_RESULT(L, mf_lua_push_result, mf_suggest, check_model(L, 1), &options, target, &settings);
  return 1;
}

static int show(lua_State *L) {
  bool has_after = optional_second(L);
  mf_lua_check_options(L, 3, (const char *const[]){"format", "around", "radius", "fold", NULL});
  mf_show_settings settings = {.format = mf_lua_string_option(L, 3, "format", NULL),
                               .around = mf_lua_string_option(L, 3, "around", NULL),
                               .radius = mf_lua_count_option(L, 3, "radius"),
                               .no_fold = !mf_lua_flag_option(L, 3, "fold", true)};
  PUSH_RESULT(L, push_text, mf_show, check_model(L, 1), has_after ? check_model(L, 2) : NULL, &settings);
  lua_pop(L, 1);
  return 1;
}

static int draft(lua_State *L) {
  lua_settop(L, 3);
  mf_arena *arena = &mf_lua_push_box(L)->arena;
  mf_strings from = mf_lua_check_strings(L, 2, arena), to = mf_lua_check_strings(L, 3, arena);
  PUSH_RESULT(L, push_text, mf_draft, check_model(L, 1), from, to);
  return 2;
}

static int test(lua_State *L) {
  lua_settop(L, 1);
  luaL_argcheck(L, !lua_isnil(L, 1), 1, "expected rule files");
  lua_createtable(L, 0, 1);
  lua_pushvalue(L, 1);
  lua_setfield(L, 2, "rules");
  mf_engine_options options = mf_lua_rule_options(L, 2, &mf_lua_push_box(L)->arena);
  PUSH_RESULT(L, mf_lua_push_result, mf_test_rules, &options, NULL, NULL);
  return 1;
}

const luaL_Reg mf_lua_workbench_functions[] = {{"verify", verify}, {"bench", bench}, {"suggest", suggest},
                                               {"show", show},     {"draft", draft}, {"test", test},
                                               {NULL, NULL}};
