#include "workbench/trial.h"

#include "base/cancel.h"
#include "base/isolate.h"
#include "model/model.h"
#include "workbench/text.h"

static mf_status begin(mf_model_trial *trial, mf_error *err) {
  mf_trial_settings *settings = &trial->settings;
  trial->arena = &trial->result->arena;
  if (settings->feed && (settings->sizes.count || settings->seed))
    return mf_fail(err, MF_EINVAL, "--size and --seed are for made-up inputs, so they cannot go with --feed");
  if (settings->provider && !settings->runtime) return mf_fail(err, MF_EINVAL, "--provider needs --runtime");
  if (settings->provider_rules.count && !settings->provider)
    return mf_fail(err, MF_EINVAL, "--rules needs --provider here");
  if (!settings->feed_name) settings->feed_name = "the given inputs";
  mf_given_size *sizes = MF_NEW(trial->arena, mf_given_size, settings->sizes.count);
  if (!sizes) return mf_fail_memory(err);
  for (int i = 0; i < settings->sizes.count; i++)
    MF_TRY(mf_parse_size(trial->arena, settings->sizes.items[i], &sizes[i].name, &sizes[i].size, err));
  trial->sampling = (mf_sample_options){.seed = settings->seed,
                                        .sizes = sizes,
                                        .size_count = settings->sizes.count,
                                        .rewritten = trial->models[1]};
  for (int i = 0; i < trial->count; i++) MF_TRY(mf_model_prepare(trial->models[i], NULL, err));
  MF_TRY(mf_pool_new(settings->threads, &trial->pool, err));
  trial->running = (mf_run_options){.parallel = mf_pool_parallel(trial->pool),
                                    .cancel = mf_cancel_flag(settings->monitor.cancel)};
  return MF_OK;
}

typedef struct {
  mf_model_trial *trial;
  mf_status (*tool)(mf_model_trial *trial, mf_error *err);
} tool_call;

static mf_status call_tool(void *data, mf_error *err) {
  const tool_call *call = data;
  return call->tool(call->trial, err);
}

mf_status mf_try_models(mf_model *model, mf_model *other, const mf_trial_settings *settings,
                        mf_status (*tool)(mf_model_trial *trial, mf_error *err), const void *context,
                        mf_result **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  mf_model_trial trial = {
      .models = {model, other}, .count = other ? 2 : 1, .result = mf_result_new(), .context = context};
  if (settings) trial.settings = *settings;
  mf_status status = trial.result ? begin(&trial, err) : MF_ENOMEM;
  if (status == MF_OK) status = mf_isolate(call_tool, &(tool_call){&trial, tool}, err);
  mf_pool_free(trial.pool);
  return mf_result_finish(trial.result, status, out, err);
}

mf_status mf_tell_progress(const mf_monitor *monitor, const char *task, int done, int total, mf_error *err) {
  bool goes_on = mf_monitor_report(monitor, task, (uint64_t)done, (uint64_t)total);
  return goes_on ? MF_OK : mf_fail(err, MF_ECANCELLED, "cancelled");
}

mf_status mf_trial_session(const mf_model_trial *trial, mf_model *model, int which, bool profiles,
                           mf_ort_session **out, mf_error *err) {
  const mf_trial_settings *settings = &trial->settings;
  mf_ort_options options = {trial->running.parallel->threads, settings->provider && which == trial->count - 1,
                            settings->provider_rules, profiles};
  return mf_ort_session_new(settings->runtime, model, &options, out, err) == MF_OK
             ? MF_OK
             : mf_error_prefix(err, "%s", model->title);
}

const char *mf_trial_runtime_name(const mf_model_trial *trial) {
  const mf_runtime *runtime = trial->settings.runtime;
  return runtime ? mf_format(trial->arena, "onnxruntime %s", runtime->version) : "moonfuse";
}

mf_status mf_rewrite_copy(mf_model *model, const mf_engine_options *options,
                          const mf_rewrite_settings *settings, mf_model **copy, mf_result **out,
                          mf_error *err) {
  mf_engine *engine;
  mf_model *rewritten;
  if (copy) *copy = NULL;
  MF_TRY(mf_engine_new(options, &engine, err));
  mf_status status = mf_model_copy(model, &rewritten, err);
  if (status == MF_OK) status = mf_model_rewrite(rewritten, engine, settings, out, err);
  if (status == MF_OK && copy)
    *copy = rewritten;
  else
    mf_model_free(rewritten);
  mf_engine_free(engine);
  return status;
}
