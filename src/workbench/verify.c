/* mf_verify_models: runs two models on the same inputs, and says where they part. */
#include "engine/json.h"
#include "exec/compare.h"
#include "workbench/trial.h"

#include <math.h>
#include <string.h>

typedef struct {
  mf_model_trial *trial;
  mf_comparison *comparison;
  json_t *runs;
} verification;

static void say_outcome(FILE *out, const char *inputs, const mf_parting *parting) {
  if (!parting->output) {
    mf_say(out, MF_STYLE_GOOD, "agree ");
    mf_say(out, MF_STYLE_PLAIN, "  %s (largest relative error %.2g", inputs, parting->largest_error);
    if (parting->rounding_error > 0)
      mf_say(out, MF_STYLE_WARNING, " in float64, but %.2g with rounding", parting->rounding_error);
    fputs(")\n", out);
    return;
  }
  mf_say(out, MF_STYLE_BAD, "differ");
  mf_say(out, MF_STYLE_PLAIN, "  %s\n  output \"%s\": %s\n", inputs, parting->output, parting->output_text);
  if (strcmp(parting->value, parting->output) != 0)
    mf_say(out, MF_STYLE_PLAIN, "  they part at \"%s\": %s\n", parting->value, parting->value_text);
}

static json_t *outcome_json(const char *inputs, const mf_parting *parting) {
  json_t *json =
      json_pack("{so sb so}", "inputs", mf_json_string(inputs), "agree", !parting->output, "error",
                isfinite(parting->largest_error) ? json_real(parting->largest_error) : json_null());
  if (!parting->output) return json;
  json = mf_json_set(json, "output", mf_json_string(parting->output));
  json = mf_json_set(json, "difference", mf_json_string(parting->output_text));
  return mf_json_set(json, "parts_at", mf_json_string(parting->value));
}

static mf_status compare_on(verification *work, mf_named_tensors inputs, const char *label, mf_error *err) {
  mf_model_trial *trial = work->trial;
  mf_parting parting;
  if (mf_comparison_run(work->comparison, inputs, &trial->running, &parting, err) != MF_OK)
    return mf_error_prefix(err, "%s, on %s", trial->models[0]->title, label);
  trial->result->shown.failed |= parting.output != NULL;
  say_outcome(trial->result->text, label, &parting);
  work->runs = mf_json_append(work->runs, outcome_json(label, &parting));
  return MF_OK;
}

/* A graph does not tell all that its inputs must be, so the first model may refuse some settings. */
static mf_status compare_on_samples(verification *work, mf_error *err) {
  mf_model_trial *trial = work->trial;
  mf_sample_options options = trial->sampling;
  mf_arena arena = {0};
  mf_error refusal = {0};
  mf_status status = MF_OK;
  bool compared = false;
  for (; options.setting < MF_SAMPLE_SETTINGS && status == MF_OK && !trial->result->shown.failed;
       options.setting++) {
    mf_sample sample;
    mf_arena_reset(&arena);
    status = mf_trial_progress(trial, "Comparing", options.setting, MF_SAMPLE_SETTINGS, err);
    if (status == MF_OK) status = mf_sample_inputs(&arena, trial->models[0], &options, &sample, err);
    if (status != MF_OK) break;
    status = compare_on(work, sample.inputs, *sample.sizes ? sample.sizes : "made-up inputs", err);
    compared |= status == MF_OK;
    if (status != MF_EINVAL) continue;
    mf_say(trial->result->text, MF_STYLE_WARNING, "skipped");
    mf_say(trial->result->text, MF_STYLE_PLAIN, " %s\n", err->message);
    if (!refusal.status) refusal = *err;
    status = MF_OK;
  }
  mf_arena_free(&arena);
  if (status != MF_OK || compared) return status;
  return mf_fail(err, MF_EINVAL, "no made-up inputs suit the model, so give --size or --feed: %s",
                 refusal.message);
}

static mf_status verify(mf_model_trial *trial, mf_error *err) {
  const mf_trial_settings *settings = &trial->settings;
  mf_tolerance tolerance = mf_model_tolerance(trial->models[0]);
  if (settings->absolute) tolerance.absolute = *settings->absolute;
  if (settings->relative) tolerance.relative = *settings->relative;
  if (!(tolerance.absolute >= 0 && tolerance.relative >= 0))
    return mf_fail(err, MF_EINVAL, "a tolerance cannot be negative");
  verification work = {.trial = trial};
  MF_TRY(mf_comparison_new(trial->models[0], trial->models[1],
                           settings->absolute || settings->relative ? &tolerance : NULL, &work.comparison,
                           err));
  work.runs = json_array();
  mf_status status = settings->feed ? compare_on(&work, *settings->feed, settings->feed_name, err)
                                    : compare_on_samples(&work, err);
  mf_comparison_free(work.comparison);
  if (status == MF_OK)
    return mf_result_set_json(
        trial->result, json_pack("{sb so}", "agree", !trial->result->shown.failed, "runs", work.runs), err);
  json_decref(work.runs);
  return status;
}

mf_status mf_verify_models(mf_model *a, mf_model *b, const mf_trial_settings *settings, mf_result **out,
                           mf_error *err) {
  return mf_try_models(a, b, settings, verify, out, err);
}
