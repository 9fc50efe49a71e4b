/* Choosing a set's rules for a target, and running them. */
#include "moonfuse/support.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"
#include "rewrite/build/build.h"
#include "script/rules/bridge.h"
#include "script/sandbox/budget.h"

#include <string.h>

static bool is_among(const mf_texts *names, const char *target) {
  MF_EACH (name, names)
    if (strcmp(*name, target) == 0) return true;
  return false;
}

static mf_status check_target(const mf_ruleset *set, const char *target, mf_error *err) {
  if (is_among(&set->targets, target)) return MF_OK;
  mf_suggestion suggestion = {.typed = target};
  MF_EACH (name, &set->targets) mf_suggestion_offer(&suggestion, *name);
  return mf_fail(
      err, MF_EINVAL,
      "there is no target \"%s\" (ort, cpu, cuda, onnx, moonfuse, executor, or one that a rule names)%s",
      target, mf_suggestion_text(&suggestion).text);
}

static bool runs_for(const mf_loaded_rule *rule, const char *target) {
  return rule->is_for_all || is_among(&rule->targets, target);
}

static bool is_skipped(const mf_driver_options *options, const char *rule) {
  for (int i = 0; i < options->skip.count; i++)
    if (strcmp(options->skip.items[i], rule) == 0) return true;
  return false;
}

static mf_status check_skipped(const mf_ruleset *set, const char *name, mf_error *err) {
  mf_suggestion suggestion = {.typed = name};
  MF_EACH (rule, &set->rules) {
    if (strcmp(rule->rule.name, name) == 0) return MF_OK;
    mf_suggestion_offer(&suggestion, rule->rule.name);
  }
  return mf_fail(err, MF_EINVAL, "--skip: there is no rule \"%s\"%s", name,
                 mf_suggestion_text(&suggestion).text);
}

/* MF_STAGE_NONE if the options name a stage that does not exist. */
static mf_stage last_stage(const mf_driver_options *options) {
  static const char *const names[MF_STAGE_COUNT] = {[MF_STAGE_CLEANUP] = "cleanup",
                                                    [MF_STAGE_RAISE] = "raise",
                                                    [MF_STAGE_ABSORB] = "absorb",
                                                    [MF_STAGE_LOWER] = "lower",
                                                    [MF_STAGE_FINISH] = "finish"};
  mf_stage stage = MF_STAGE_FINISH;
  while (options->last_stage && stage > MF_STAGE_NONE && strcmp(names[stage], options->last_stage) != 0)
    stage--;
  return stage;
}

static bool is_chosen(const mf_loaded_rule *rule, const mf_driver_options *options) {
  return runs_for(rule, options->target) && rule->rule.stage <= last_stage(options) &&
         !is_skipped(options, rule->rule.name);
}

static mf_status check_explained(const mf_ruleset *set, const mf_driver_options *options, mf_error *err) {
  mf_suggestion suggestion = {.typed = options->explain};
  MF_EACH (rule, &set->rules) {
    mf_suggestion_offer(&suggestion, rule->rule.name);
    if (strcmp(rule->rule.name, options->explain) != 0) continue;
    if (is_chosen(rule, options)) return MF_OK;
    if (runs_for(rule, options->target))
      return mf_fail(err, MF_EINVAL,
                     "rule %s is skipped or comes after the last stage, so there is nothing to explain",
                     options->explain);
    return mf_fail(err, MF_EINVAL, "rule %s does not run for target %s; try --target %s", options->explain,
                   options->target, rule->targets.count ? rule->targets.items[0] : "ort");
  }
  return mf_fail(err, MF_EINVAL, "there is no rule \"%s\"%s", options->explain,
                 suggestion.best ? mf_suggestion_text(&suggestion).text
                                 : "; a rule file defines one as \"function rule.NAME(...)\"");
}

static int lend(lua_State *L) {
  mf_lua_lend(L, lua_touserdata(L, 1));
  return 0;
}

typedef struct {
  const mf_driver_options *options;
  mf_model *model;
} selection;

static int select_target(lua_State *L) {
  const selection *chosen = lua_touserdata(L, 1);
  mf_push_language_function(L, "select_target");
  lua_pushstring(L, chosen->options->target);
  lua_pushinteger(L, chosen->options->opset);
  lua_newtable(L);
  for (int i = 0; i < chosen->options->assume.count; i++) {
    lua_pushboolean(L, true);
    lua_setfield(L, -2, chosen->options->assume.items[i]);
  }
  lua_pushboolean(L, chosen->options->assumes_all);
  lua_call(L, 4, 1);
  chosen->model->keeps_internal_ops = lua_toboolean(L, -1);
  return 0;
}

/* `only`, if given, names the one rule to run. */
static mf_status drive(mf_ruleset *set, const char *only, mf_model *model, const mf_driver_options *options,
                       mf_rewrite_report *report, mf_error *err) {
  mf_arena arena = {0};
  mf_rules chosen = {0};
  MF_EACH (rule, &set->rules)
    if (only ? strcmp(rule->rule.name, only) == 0 : is_chosen(rule, options))
      (void)MF_PUSH(&arena, &chosen, &rule->rule);
  /* A rule's own Lua heeds this call's flag too. */
  const atomic_bool **cancel = &mf_budget_of(set->L)->options.cancel, *usual_cancel = *cancel;
  if (options->cancel) *cancel = options->cancel;
  mf_status status = arena.failed ? mf_fail_memory(err) : mf_vm_call(set->L, lend, model, err);
  if (status == MF_OK) status = mf_vm_call(set->L, select_target, &(selection){options, model}, err);
  if (status == MF_OK) status = mf_drive(model, &chosen, options, report, err);
  *cancel = usual_cancel;
  mf_lua_withdraw(set->L, model);
  mf_arena_free(&arena);
  return status;
}

mf_status mf_ruleset_apply(mf_ruleset *set, mf_model *model, const mf_driver_options *options,
                           mf_rewrite_report *report, mf_error *err) {
  MF_TRY(check_target(set, options->target, err));
  for (int i = 0; i < options->skip.count; i++) MF_TRY(check_skipped(set, options->skip.items[i], err));
  if (last_stage(options) == MF_STAGE_NONE)
    return mf_fail(err, MF_EINVAL, "a stage is cleanup, raise, absorb, lower or finish, not \"%s\"",
                   options->last_stage);
  if (options->explain) MF_TRY(check_explained(set, options, err));
  mf_status status = drive(set, NULL, model, options, report, err);
  model->keeps_internal_ops |= last_stage(options) < MF_STAGE_FINISH;
  MF_EACH (function, &model->functions) /* the model may outlive the rules */
    if ((*function)->definition) (*function)->definition = *function;
  return status;
}

const mf_example *mf_ruleset_examples(const mf_ruleset *set, int *count) {
  *count = set->examples.count;
  return set->examples.items;
}

mf_status mf_ruleset_apply_example(mf_ruleset *set, const mf_example *example, mf_model *model,
                                   mf_checker *checker, mf_rewrite_report *report, mf_error *err) {
  mf_driver_options options = {example->target, checker, .explain = example->rule, .assumes_all = true};
  MF_TRY(check_target(set, example->target, err));
  return drive(set, example->rule, model, &options, report, err);
}

mf_users_rules mf_ruleset_users_rules(const mf_ruleset *set, mf_arena *arena) {
  mf_users_rules rules = {0};
  MF_EACH (loaded, &set->rules) {
    mf_users_rule rule = {&loaded->rule, .target = loaded->targets.count ? loaded->targets.items[0] : "ort"};
    MF_EACH (example, &set->examples) rule.has_example |= strcmp(example->rule, loaded->rule.name) == 0;
    if (loaded->rule.is_users) (void)MF_PUSH(arena, &rules, rule);
  }
  return rules;
}

mf_status mf_ruleset_build_graph(mf_ruleset *set, mf_model *model,
                                 mf_status (*build)(void *context, mf_model *model, mf_error *err),
                                 void *context, mf_error *err) {
  model->host_ops = set->host_ops;
  model->takes_names_as_true = true;
  mf_status status = mf_infer_model(model, err);
  if (status == MF_OK) status = mf_vm_call(set->L, lend, model, err);
  if (status == MF_OK) status = build(context, model, err);
  mf_lua_withdraw(set->L, model);
  return status;
}

/* Makes a node that names a defined op what a replacement would have built. */
static mf_status bind_definition(const mf_ruleset *set, mf_builder *builder, mf_node *node) {
  const mf_definition *definition = NULL;
  MF_EACH (known, &set->definitions) /* users' come last, and hide the others */
    if (strcmp((*known)->op.name, node->op_type) == 0) definition = *known;
  if (!definition) return MF_OK;
  for (const mf_attr_spec *spec = definition->op.attrs; spec->value.name; spec++) {
    mf_attr usual = spec->value;
    const mf_attr *given = mf_node_find_attr(node, usual.name);
    if (given && given->kind == MF_ATTR_INT && usual.kind == MF_ATTR_FLOAT)
      usual.f = (float)given->i;
    else if (given)
      continue;
    if (!mf_node_set_attr(node, usual)) return mf_fail_memory(builder->err);
  }
  builder->edit.graph = node->graph;
  if (mf_build_function(builder, definition, node) != MF_OK)
    return mf_error_prefix(builder->err, "fused.%s", node->op_type);
  return mf_infer_model(node->graph->model, builder->err);
}

static mf_status bind_definitions(void *set, mf_model *model, mf_error *err) {
  mf_arena scratch = {0};
  mf_builder builder = {.edit.scratch = &scratch, .cache = &(mf_build_cache){.arena = &scratch}, .err = err};
  mf_status status = MF_OK;
  for (int id = 0, parsed = model->nodes.count; id < parsed && status == MF_OK; id++) {
    mf_node *node = model->nodes.items[id];
    if (!node->op && !node->function && strcmp(node->domain, MF_DOMAIN_FUSED) == 0)
      status = bind_definition(set, &builder, node);
  }
  mf_arena_free(&scratch);
  return status;
}

mf_status mf_ruleset_read_graph(mf_ruleset *set, const char *text, const char *source, mf_model **out,
                                mf_error *err) {
  MF_TRY(mf_text_parse(text, strlen(text), source, out, err));
  return mf_ruleset_build_graph(set, *out, bind_definitions, set, err);
}
