/* Rewriting a model: the one way in which rules are driven, whoever asks. */
#include "base/cancel.h"
#include "base/isolate.h"
#include "engine/engine.h"
#include "engine/json.h"
#include "engine/summary.h"
#include "model/model.h"

typedef struct {
  mf_model *model;
  const mf_rewrite_settings *settings;
  const char *target;
  mf_whole_result *result;
} rewriting;

static mf_status apply_rules(void *context, mf_ruleset *rules, mf_checker *checker, mf_error *err) {
  const rewriting *work = context;
  const mf_rewrite_settings *settings = work->settings;
  mf_driver_options driver = {.target = work->target,
                              .checker = settings->no_check ? NULL : checker,
                              .explain = settings->explain,
                              .cancel = mf_cancel_flag(settings->monitor.cancel),
                              .assume = settings->assume,
                              .runtime = settings->runtime,
                              .skip = settings->skip,
                              .last_stage = settings->last_stage,
                              .opset = settings->opset,
                              .monitor = &settings->monitor};
  work->model->revision++;
  return mf_ruleset_apply(rules, work->model, &driver, &work->result->report, err);
}

static mf_status count_rules(mf_whole_result *result, mf_error *err) {
  const mf_rewrite_report *report = &result->report;
  mf_rule_counts *rules = MF_NEW(&result->arena, mf_rule_counts, report->rules.count);
  if (!rules) return mf_fail_memory(err);
  for (int i = 0; i < report->rules.count; i++) {
    const mf_rule_outcome *rule = &report->rules.items[i];
    rules[i] =
        (mf_rule_counts){rule->name, rule->file, rule->line, rule->applied, rule->rejected, rule->unchecked};
    result->shown.failed |= rule->rejected > 0;
  }
  result->shown.nodes_before = report->nodes_before;
  result->shown.nodes_after = report->nodes_after;
  result->shown.rules = rules;
  result->shown.rule_count = report->rules.count;
  return MF_OK;
}

static mf_status write_report(const rewriting *work, mf_error *err) {
  mf_whole_result *result = work->result;
  const char *explained = work->settings->explain;
  MF_TRY(count_rules(result, err));
  if (explained && !(result->explained = mf_arena_string(&result->arena, explained)))
    return mf_fail_memory(err);
  if (explained)
    mf_say_explanation(result->text, mf_outcome_of(&result->report, explained), work->settings->explain_all);
  else
    mf_say_summary(result->text, result);
  MF_TRY(mf_result_set_json(result, mf_json_report(result), err));
  return mf_result_set_text(result, err);
}

/* The file has been replaced, so the call must not fail now: without memory, the report merely does not
 * mention the save. `data_file` was allocated beforehand for that reason. */
static void report_save(const rewriting *work, char *data_file) {
  mf_whole_result *result = work->result;
  const char *data = mf_model_data_file(work->model);
  mf_error ignored;
  if (data) {
    snprintf(data_file, PATH_MAX, "%s", data);
    result->shown.data_file = data_file;
    mf_result_set_json(result, mf_json_set(mf_json_report(result), "data_file", mf_json_string(data)),
                       &ignored);
  }
  if (result->explained) return;
  mf_say(result->text, MF_STYLE_PLAIN, "Saved %s%s%s for target %s%s\n", work->settings->output,
         data ? " and " : "", data ? data : "", work->target,
         work->settings->no_check ? ", with no checks" : "");
  mf_result_set_text(result, &ignored);
}

static mf_status rewrite(rewriting *work, mf_engine *engine, mf_error *err) {
  const mf_rewrite_settings *settings = work->settings;
  MF_TRY(mf_model_prepare(work->model, &engine->host_ops, err));
  mf_whole_result *result = work->result;
  int nodes_before = mf_model_node_count(work->model);
  mf_census_take(&result->census, &result->arena, work->model, MF_BEFORE);
  bool resizes = settings->sizes.count || settings->shapes.count;
  if (settings->inputs.count || settings->outputs.count)
    MF_TRY(mf_model_cut(work->model, settings->inputs, settings->outputs, err));
  if (resizes) MF_TRY(mf_model_resize(work->model, settings->sizes, settings->shapes, err));
  MF_TRY(mf_engine_use_rules(engine, settings->monitor.cancel, apply_rules, work, err));
  if (settings->opset && !settings->last_stage && mf_graph_opset(work->model->graph, "") != settings->opset)
    return mf_fail(err, MF_EINVAL, "--opset needs the built-in pass upgrade_opset, which did not run");
  if (resizes) MF_TRY(mf_model_declare_fixed(work->model, err));
  result->report.nodes_before = nodes_before;
  mf_census_take(&result->census, &result->arena, work->model, MF_AFTER);
  if (result->arena.failed) return mf_fail_memory(err);
  MF_TRY(write_report(work, err));
  const atomic_bool *cancel = mf_cancel_flag(settings->monitor.cancel);
  if (cancel && *cancel) return mf_fail(err, MF_ECANCELLED, "cancelled");
  if (!settings->output) return MF_OK;
  char *data_file = MF_NEW(&work->result->arena, char, PATH_MAX);
  if (!data_file) return mf_fail_memory(err);
  MF_TRY(mf_model_save(work->model, settings->output, &settings->monitor, err));
  report_save(work, data_file);
  return MF_OK;
}

mf_status mf_model_rewrite(mf_model *model, mf_engine *engine, const mf_rewrite_settings *settings,
                           mf_result **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  static const mf_rewrite_settings usual;
  if (!settings) settings = &usual;
  rewriting work = {model, settings, settings->target ? settings->target : "ort", mf_result_new()};
  return mf_result_finish(work.result, work.result ? rewrite(&work, engine, err) : MF_ENOMEM, out, err);
}

mf_status mf_engine_rewrite(mf_engine *engine, const mf_model_source *source,
                            const mf_rewrite_options *options, mf_result **out, mf_error *err) {
  *out = NULL;
  mf_rewrite_options given = options ? *options : (mf_rewrite_options){0};
  mf_rewrite_settings settings = {.target = given.target,
                                  .output = given.output,
                                  .no_check = given.no_check,
                                  .monitor.cancel = given.cancel};
  mf_model *model;
  MF_TRY(mf_model_load(source, &model, err));
  mf_status status = mf_model_rewrite(model, engine, &settings, out, err);
  if (status == MF_OK && !given.output) {
    mf_whole_result *whole = (mf_whole_result *)*out;
    status = mf_model_encode(model, &whole->bytes, &whole->shown.size, err);
    whole->shown.bytes = whole->bytes;
    status = mf_result_finish(whole, status, out, err);
  }
  mf_model_free(model);
  return status;
}
