#include "engine/engine.h"

#include "engine/host_op.h"

#include <stdlib.h>

static mf_status start(mf_engine *engine, const mf_engine_options *options, mf_error *err) {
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
                                                     .log = options->log,
                                                     .log_context = options->log_context}};
  engine->core = mf_engine_core_new();
  if (!engine->core) return mf_fail_memory(err);
  return mf_engine_reload(engine, options->rules, options->rule_count, err);
}

mf_status mf_engine_new(const mf_engine_options *options, mf_engine **out, mf_error *err) {
  *out = NULL;
  mf_engine *engine = calloc(1, sizeof *engine);
  if (!engine) return mf_fail_memory(err);
  mf_status status = start(engine, options ? options : &(mf_engine_options){0}, err);
  if (status == MF_OK)
    *out = engine;
  else
    mf_engine_free(engine);
  return status;
}

mf_status mf_engine_reload(mf_engine *engine, const mf_rule_source *rules, int rule_count, mf_error *err) {
  if (rule_count < 0 || (rule_count && !rules))
    return mf_fail(err, MF_EINVAL, "rule_count is %d, but there is no such list of rules", rule_count);
  for (int i = 0; i < rule_count; i++)
    if (!rules[i].path)
      return mf_fail(err, MF_EINVAL, "rules[%d] needs a path, if only as a name for its text", i);
  mf_ruleset_options options = engine->rule_options;
  options.sources = rules;
  options.source_count = rule_count;
  return mf_engine_core_load(engine->core, &options, err);
}

void mf_engine_free(mf_engine *engine) {
  if (!engine) return;
  mf_engine_core_free(engine->core);
  mf_arena_free(&engine->arena);
  free(engine);
}
