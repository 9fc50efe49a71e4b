/* What the tools that run models share: their settings, threads and inputs. */
#pragma once

#include "engine/result.h"
#include "moonfuse/workbench.h"
#include "runtime/runtime.h"
#include "sample/sample.h"

typedef struct {
  mf_trial_settings settings;
  mf_model *models[2];
  int count; /* of the models */
  mf_whole_result *result;
  mf_arena *arena; /* the result's */
  mf_sample_options sampling;
  mf_pool *pool;
  mf_run_options running;
  const void *context; /* the tool's own */
} mf_model_trial;

/* Sets a trial up, calls `tool`, and ends the public call. `other` and `settings` may be NULL. */
mf_status mf_try_models(mf_model *model, mf_model *other, const mf_trial_settings *settings,
                        mf_status (*tool)(mf_model_trial *trial, mf_error *err), const void *context,
                        mf_result **out, mf_error *err);
/* Tells the host how far a tool is. MF_ECANCELLED if it is to stop. `monitor` may be NULL. */
mf_status mf_tell_progress(const mf_monitor *monitor, const char *task, int done, int total, mf_error *err);
/* Loads a model into the trial's runtime, as the one at `which` among its own. */
mf_status mf_trial_session(const mf_model_trial *trial, mf_model *model, int which, bool profiles,
                           mf_ort_session **out, mf_error *err);
/* "onnxruntime 1.26.0", or "moonfuse". */
const char *mf_trial_runtime_name(const mf_model_trial *trial);

/* Rewrites a copy of the model, with an engine made for this call. `copy` and `out` may be NULL. */
mf_status mf_rewrite_copy(mf_model *model, const mf_engine_options *options,
                          const mf_rewrite_settings *settings, mf_model **copy, mf_result **out,
                          mf_error *err);
