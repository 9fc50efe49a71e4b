#include "engine/engine.h"

#include "base/cancel.h"
#include "base/isolate.h"
#include "engine/host_op.h"

#include <stdlib.h>

/* ---- Rule sets ---- */

/* Held by the engine while it is in force, and by each call that uses it. */
typedef struct mf_shared_rules {
  atomic_int holders;
  mf_lock turn;
  mf_arena arena;
  mf_ruleset_options options; /* with a copy of the sources, to load them again after fork() */
  mf_ruleset *set;
  mf_checker *checker;
} shared_rules;

static void release(shared_rules *rules) {
  if (!rules || atomic_fetch_sub(&rules->holders, 1) > 1) return;
  if (rules->checker) mf_checker_free(rules->checker);
  mf_ruleset_free(rules->set);
  mf_arena_free(&rules->arena);
  free(rules);
}

/* Returns the set that was in force. If nobody is using that one, the new set takes over its checker, so that
 * a reload does not repeat the checks of unchanged rules. */
static shared_rules *put_in_force(mf_engine *engine, shared_rules *rules) {
  mf_lock_take(&engine->lock, NULL);
  shared_rules *retired = engine->rules;
  if (retired && retired->holders == 1) {
    mf_checker *fresh = rules->checker;
    rules->checker = retired->checker;
    retired->checker = fresh;
  }
  engine->rules = rules;
  mf_lock_release(&engine->lock);
  return retired;
}

static bool keep_sources(shared_rules *rules, const mf_rule_source *sources, int count) {
  mf_rule_source *kept = MF_NEW(&rules->arena, mf_rule_source, count);
  for (int i = 0; kept && i < count; i++) {
    kept[i].path = mf_arena_string(&rules->arena, sources[i].path);
    kept[i].text = sources[i].text ? mf_arena_string(&rules->arena, sources[i].text) : NULL;
  }
  rules->options.sources = kept;
  rules->options.source_count = count;
  return !rules->arena.failed;
}

static mf_status load(void *context, mf_error *err) {
  shared_rules *rules = context;
  if (!rules->checker) rules->checker = mf_checker_new();
  return rules->checker ? mf_ruleset_load(&rules->options, &rules->set, err) : mf_fail_memory(err);
}

mf_status mf_engine_reload(mf_engine *engine, const mf_rule_source *rules, int rule_count, mf_error *err) {
  if (rule_count < 0 || (rule_count && !rules))
    return mf_fail(err, MF_EINVAL, "rule_count is %d, but there is no such list of rules", rule_count);
  for (int i = 0; i < rule_count; i++)
    if (!rules[i].path)
      return mf_fail(err, MF_EINVAL, "rules[%d] needs a path, if only as a name for its text", i);

  shared_rules *loaded = malloc(sizeof *loaded);
  if (!loaded) return mf_fail_memory(err);
  *loaded = (shared_rules){.holders = 1, .options = engine->rule_options};
  mf_status status =
      keep_sources(loaded, rules, rule_count) ? mf_isolate(load, loaded, err) : mf_fail_memory(err);
  release(status == MF_OK ? put_in_force(engine, loaded) : loaded);
  return status;
}

static mf_status use_in_turn(shared_rules *rules, const mf_cancel *cancel, mf_rules_user *use, void *context,
                             mf_error *err) {
  mf_lock_outcome outcome =
      mf_lock_take(&rules->turn, cancel ? mf_cancel_flag(cancel) : rules->options.vm.cancel);
  if (outcome == MF_LOCK_CANCELLED) return mf_fail(err, MF_ECANCELLED, "cancelled");
  /* This is a child of fork(), and a thread of the parent was using the rules. It may have left them half
   * changed, so they are loaded anew, and the old ones cannot even be freed. */
  if (outcome == MF_LOCK_INHERITED) rules->set = NULL, rules->checker = NULL;
  mf_status status = rules->set ? MF_OK : load(rules, err);
  if (status == MF_OK) status = use(context, rules->set, rules->checker, err);
  mf_lock_release(&rules->turn);
  return status;
}

MF_ISOLATABLE(mf_engine_use_rules, mf_engine *, const mf_cancel *, mf_rules_user *, void *)
mf_status mf_engine_use_rules(mf_engine *engine, const mf_cancel *cancel, mf_rules_user *use, void *context,
                              mf_error *err) {
  MF_ISOLATE(mf_engine_use_rules, engine, cancel, use, context);
  mf_lock_take(&engine->lock, NULL);
  shared_rules *rules = engine->rules;
  atomic_fetch_add(&rules->holders, 1);
  mf_lock_release(&engine->lock);

  mf_status status = use_in_turn(rules, cancel, use, context, err);
  release(rules);
  return status;
}

/* ---- Engines ---- */

static mf_status keep_functions(mf_engine *engine, const mf_engine_hooks *hooks, mf_error *err) {
  int count = hooks->function_count;
  if (count < 0 || (count && !hooks->functions))
    return mf_fail(err, MF_EINVAL, "function_count is %d, but there is no such list of functions", count);
  mf_host_function *kept = MF_NEW(&engine->arena, mf_host_function, count);
  for (int i = 0; kept && i < count; i++) {
    kept[i] = hooks->functions[i];
    if (!kept[i].name || !kept[i].call)
      return mf_fail(err, MF_EINVAL, "functions[%d] needs a name and a call", i);
    kept[i].name = mf_arena_string(&engine->arena, kept[i].name);
  }
  engine->rule_options.functions = kept;
  engine->rule_options.function_count = count;
  return engine->arena.failed ? mf_fail_memory(err) : MF_OK;
}

static mf_status start(mf_engine *engine, const mf_engine_options *options, const mf_engine_hooks *hooks,
                       mf_error *err) {
  if (options->threads < 0)
    return mf_fail(err, MF_EINVAL, "threads is %d, but must not be negative", options->threads);
  if (!(options->lua_seconds >= 0))
    return mf_fail(err, MF_EINVAL, "lua_seconds is %g, but must not be negative", options->lua_seconds);
  MF_TRY(mf_host_ops_define(&engine->arena, options->ops, options->op_count, &engine->host_ops, err));
  engine->threads = options->threads;
  engine->rule_options = (mf_ruleset_options){.no_builtin = options->no_builtin,
                                              .host_ops = &engine->host_ops,
                                              .vm = {.memory = options->lua_memory,
                                                     .seconds = options->lua_seconds,
                                                     .cancel = mf_cancel_flag(hooks->cancel),
                                                     .log = options->log,
                                                     .log_context = options->log_context},
                                              .depends_on = hooks->depends_on,
                                              .context = hooks->context};
  MF_TRY(keep_functions(engine, hooks, err));
  return mf_engine_reload(engine, options->rules, options->rule_count, err);
}

mf_status mf_engine_open(const mf_engine_options *options, const mf_engine_hooks *hooks, mf_engine **out,
                         mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  *out = NULL;
  mf_engine *engine = calloc(1, sizeof *engine);
  if (!engine) return mf_fail_memory(err);
  mf_status status =
      start(engine, options ? options : &(mf_engine_options){0}, hooks ? hooks : &(mf_engine_hooks){0}, err);
  if (status == MF_OK)
    *out = engine;
  else
    mf_engine_free(engine);
  return status;
}

mf_status mf_engine_new(const mf_engine_options *options, mf_engine **out, mf_error *err) {
  return mf_engine_open(options, NULL, out, err);
}

void mf_engine_free(mf_engine *engine) {
  if (!engine) return;
  release(engine->rules);
  mf_arena_free(&engine->arena);
  free(engine);
}
