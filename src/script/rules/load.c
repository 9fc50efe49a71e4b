/* Loading a rule set: Lua runs the files and traces the rules, and this copies what it found. */
#include "script/rules/bridge.h"
#include "script/sandbox/budget.h"

#include <stdlib.h>
#include <string.h>

static void read_definition(lua_State *L, mf_ruleset *set) {
  mf_definition *definition = MF_NEW(&set->arena, mf_definition, 1);
  mf_lua_check_memory(L, definition && MF_PUSH(&set->arena, &set->definitions, definition));
  *definition =
      (mf_definition){.op = {.domain = MF_DOMAIN_FUSED, .name = mf_field_text(L, -1, "name", &set->arena)},
                      .expand = mf_lua_expand,
                      .context = set,
                      .index = set->definitions.count};
  mf_field_push(L, -1, "defaults"); /* names and values in turn */
  int count = (int)lua_rawlen(L, -1) / 2;
  mf_attr_spec *specs = MF_NEW(&set->arena, mf_attr_spec, count + 1);
  mf_lua_check_memory(L, specs);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, -1, 2 * i + 1);
    lua_rawgeti(L, -2, 2 * i + 2);
    specs[i] = (mf_attr_spec){.value.name = mf_lua_check_text(L, lua_gettop(L) - 1, &set->arena),
                              .has_default = true};
    mf_lua_check_attr(L, -1, &set->arena, &specs[i].value);
    lua_pop(L, 2);
  }
  definition->op.attrs = specs;
  lua_pop(L, 1);
}

static mf_terms read_list(lua_State *L, int index, const char *name, mf_term_reader *reader) {
  mf_terms terms = mf_field_push(L, index, name) == LUA_TTABLE ? mf_read_terms(L, -1, reader) : (mf_terms){0};
  lua_pop(L, 1);
  return terms;
}

static void read_rule_terms(lua_State *L, mf_ruleset *set, mf_rule *rule) {
  int record = lua_gettop(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &mf_copied_terms_key);
  lua_newtable(L);
  mf_term_reader reader = {set, &set->arena, .known = lua_gettop(L),
                           .place = &(mf_term){.file = rule->file, .line = rule->line}};
  mf_terms variables = read_list(L, record, "variables", &reader);
  rule->variables = variables.items;
  rule->variable_count = variables.count;
  rule->pattern = read_list(L, record, "pattern", &reader);
  rule->replacement = read_list(L, record, "replacement", &reader);
  if (!rule->replacement.count)
    lua_rawseti(L, -2, rule->index); /* one built per match may hold pieces of the pattern */
  lua_settop(L, record);
}

static void read_names(lua_State *L, int list, mf_arena *arena, mf_texts *names) {
  for (int i = 1; lua_rawgeti(L, list, i) == LUA_TSTRING; i++) {
    mf_lua_check_memory(L, MF_PUSH(arena, names, mf_lua_check_text(L, lua_gettop(L), arena)));
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

static void read_rule(lua_State *L, mf_ruleset *set) {
  mf_arena *arena = &set->arena;
  mf_loaded_rule loaded = {0};
  mf_rule *rule = &loaded.rule;
  *rule = (mf_rule){.name = mf_field_text(L, -1, "name", arena),
                    .file = mf_field_text(L, -1, "file", arena),
                    .line = (int)mf_field_number(L, -1, "line"),
                    .stage = (mf_stage)mf_field_number(L, -1, "stage"),
                    .is_users = mf_field_flag(L, -1, "is_users"),
                    .is_quiet = mf_field_flag(L, -1, "is_quiet"),
                    .tolerance = mf_field_number(L, -1, "tolerance"),
                    .is_trusted = mf_field_flag(L, -1, "is_trusted"),
                    .is_trusted_if_unchecked = mf_field_flag(L, -1, "is_trusted_if_unchecked"),
                    .expects = mf_field_text(L, -1, "expects", arena),
                    .expects_heading = mf_field_text(L, -1, "expects_heading", arena),
                    .expects_otherwise = mf_field_text(L, -1, "expects_otherwise", arena),
                    .is_expected = mf_lua_is_expected,
                    .consult = mf_field_flag(L, -1, "consults") ? mf_lua_consult : NULL,
                    .pass = mf_field_flag(L, -1, "is_pass") ? mf_lua_run_pass : NULL,
                    .context = set,
                    .index = set->rules.count + 1};
  if (!rule->pass) read_rule_terms(L, set, rule);
  if (mf_field_push(L, -1, "assumes") == LUA_TTABLE) read_names(L, lua_gettop(L), arena, &rule->assumes);
  lua_pop(L, 1);
  loaded.is_for_all = mf_field_push(L, -1, "targets") != LUA_TTABLE;
  if (!loaded.is_for_all) read_names(L, lua_gettop(L), arena, &loaded.targets);
  lua_pop(L, 1);
  mf_lua_check_memory(L, MF_PUSH(arena, &set->rules, loaded));
}

static void read_example(lua_State *L, mf_ruleset *set) {
  mf_arena *arena = &set->arena;
  mf_example example = {mf_field_text(L, -1, "rule", arena),   mf_field_text(L, -1, "name", arena),
                        mf_field_text(L, -1, "file", arena),   (int)mf_field_number(L, -1, "line"),
                        mf_field_text(L, -1, "target", arena), mf_field_text(L, -1, "before", arena),
                        mf_field_text(L, -1, "after", arena),  mf_field_number(L, -1, "tolerance")};
  mf_lua_check_memory(L, MF_PUSH(arena, &set->examples, example));
}

static void read_each(lua_State *L, int list, mf_ruleset *set, void (*read)(lua_State *, mf_ruleset *)) {
  for (int i = 1; lua_rawgeti(L, list, i) == LUA_TTABLE; i++) {
    read(L, set);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

static int load(lua_State *L) {
  enum { DEFINITIONS = 2, RULES, EXAMPLES, TARGETS };
  enum { GROWTH_BETWEEN_COLLECTIONS = 400 }; /* in percent: most of the heap is rules, which never die */
  mf_ruleset *set = lua_touserdata(L, 1);
  const mf_ruleset_options *options = set->loading;
  mf_rule_native_register(L, set);
  mf_lua_open_host_functions(L, options->functions, options->function_count);
  /* Little of what the built-in rules allocate is garbage, so collecting would only slow every start. */
  mf_budget_expect_own_code(L, true);
  lua_gc(L, LUA_GCSTOP);
  mf_push_language_function(L, "load_own");
  lua_pushboolean(L, !options->no_builtin);
  lua_call(L, 1, 0);
  lua_gc(L, LUA_GCRESTART);
  lua_gc(L, LUA_GCINC, GROWTH_BETWEEN_COLLECTIONS, 0, 0);
  mf_budget_expect_own_code(L, !options->source_count);

  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &mf_copied_terms_key);
  mf_push_language_function(L, "load");
  lua_createtable(L, options->source_count, 0);
  for (int i = 0; i < options->source_count; i++) {
    lua_createtable(L, 0, 2);
    lua_pushstring(L, options->sources[i].path);
    lua_setfield(L, -2, "path");
    lua_pushstring(L, options->sources[i].text);
    lua_setfield(L, -2, "text");
    lua_rawseti(L, -2, i + 1);
  }
  lua_call(L, 1, 4);
  read_each(L, DEFINITIONS, set, read_definition);
  read_each(L, RULES, set, read_rule);
  read_each(L, EXAMPLES, set, read_example);
  read_names(L, TARGETS, &set->arena, &set->targets);
  return 0;
}

mf_status mf_ruleset_load(const mf_ruleset_options *options, mf_ruleset **out, mf_error *err) {
  mf_ruleset *set = calloc(1, sizeof *set);
  *out = NULL;
  if (!set) return mf_fail_memory(err);
  set->host_ops = options->host_ops;
  set->loading = options;
  mf_status status = mf_vm_new(&options->vm, &set->L, err);
  if (status == MF_OK) status = mf_vm_call(set->L, load, set, err);
  set->loading = NULL;
  if (status == MF_OK)
    *out = set;
  else
    mf_ruleset_free(set);
  return status;
}

void mf_ruleset_free(mf_ruleset *set) {
  if (!set) return;
  mf_vm_free(set->L);
  mf_arena_free(&set->arena);
  free(set);
}
