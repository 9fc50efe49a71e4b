/* What the tools that run models share: their settings, threads and inputs. */
#pragma once

#include "engine/result.h"
#include "moonfuse/workbench.h"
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
} mf_model_trial;

/* Sets a trial up, calls `tool`, and ends the public call. `other` and `settings` may be NULL. */
mf_status mf_try_models(mf_model *model, mf_model *other, const mf_trial_settings *settings,
                        mf_status (*tool)(mf_model_trial *trial, mf_error *err), mf_result **out,
                        mf_error *err);
/* Tells the host how far the tool is. MF_ECANCELLED if it is to stop. */
mf_status mf_trial_progress(const mf_model_trial *trial, const char *task, uint64_t done, uint64_t total,
                            mf_error *err);
