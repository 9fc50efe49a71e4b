#include "check/runner.h"

#include "check/compare.h"
#include "check/inputs.h"
#include "check/run.h"

#include <math.h>
#include <string.h>

/* Tried in turn while the original refuses its integers, which then are indices. */
static const int64_t integer_limits[] = {0, 8, 4, 3, 2, 1};

static mf_status run_trial(mf_trial *trial, mf_arena *scratch, mf_trial_outcome *out, mf_error *err) {
  *out = (mf_trial_outcome){.result = MF_TRIAL_VOID};
  mf_status status = mf_trial_sample(trial, err);
  mf_side_run run = {.arena = trial->arena, .tensors = trial->tensors};
  if (status == MF_OK) status = mf_trial_run_side(trial, &run, false, err);
  bool original_ran = status == MF_OK;
  if (original_ran) status = mf_trial_run_side(trial, &run, true, err);
  out->refusing = run.failed;

  if (status == MF_OK) {
    MF_TRY(mf_trial_compare(trial, scratch, out, err));
  } else if (status == MF_ENOMEM) {
    return status;
  } else if (status == MF_EINVAL && original_ran) {
    out->result = MF_TRIAL_DIFFERED;
    out->why =
        mf_arena_printf(trial->arena, "the replacement refuses what the original accepts (%s)", err->message);
  } else {
    if (status != MF_EINVAL && status != MF_ELIMIT) out->result = MF_TRIAL_UNSUPPORTED;
    out->why = mf_arena_string(trial->arena, err->message);
  }
  const char *inputs = out->result == MF_TRIAL_DIFFERED && out->why ? mf_trial_describe_inputs(trial) : NULL;
  if (inputs) out->why = mf_arena_printf(trial->arena, "%s, with %s", out->why, inputs);
  return trial->arena->failed ? mf_fail_memory(err) : MF_OK;
}

double mf_runner_work(mf_runner *r, mf_size_pattern sizes) {
  return mf_sizing_choose(r->sizing, sizes) ? mf_sizing_work(r->sizing) : INFINITY;
}

mf_status mf_runner_probe(mf_runner *r, mf_size_pattern sizes, mf_recipe recipe, double most_work,
                          mf_error *err) {
  r->ran = false;
  r->last = (mf_trial_outcome){.result = MF_TRIAL_VOID};
  double work = mf_runner_is_decided(r) ? INFINITY : mf_runner_work(r, sizes);
  if (work > most_work) return MF_OK;
  r->spent += work;
  r->seed++;
  int limit = r->usual_limit;
  for (;; limit++) {
    mf_arena_reset(r->trial);
    recipe.style.integer_limit = integer_limits[limit];
    mf_trial trial = {mf_runner_region(r), r->sizing, &r->constants,    recipe,
                      r->real_weights,     r->seed,   .arena = r->trial};
    MF_TRY(run_trial(&trial, r->rerun, &r->last, err));
    if (r->last.result != MF_TRIAL_VOID || !mf_region_has_integer_inputs(trial.region) ||
        limit + 1 == MF_COUNT(integer_limits))
      break;
  }
  if (r->last.result == MF_TRIAL_DIFFERED && !recipe.scaled && !mf_sizing_is_possible(r->sizing)) {
    r->by_model = true;
    r->last = (mf_trial_outcome){.result = MF_TRIAL_VOID};
  }
  r->ran = r->last.result != MF_TRIAL_VOID;
  if (r->ran && !r->compared) r->usual_limit = limit;
  return MF_OK;
}

mf_status mf_runner_try(mf_runner *r, mf_size_pattern sizes, mf_recipe recipe, double most_work,
                        mf_error *err) {
  MF_TRY(mf_runner_probe(r, sizes, recipe, most_work, err));
  const mf_trial_outcome *outcome = &r->last;
  /* Many ops cannot take an empty tensor; but attention must take an empty cache. */
  bool is_empty = sizes.chosen && !sizes.size;
  if (is_empty && outcome->refusing && mf_node_kind(outcome->refusing) != MF_KIND_ATTENTION) return MF_OK;
  if (recipe.style.kind != MF_DRAW_ZEROS && !sizes.chosen && sizes.first == r->usual.first)
    r->compared += outcome->compared;
  if (!outcome->why || (outcome->result == MF_TRIAL_VOID && r->why)) return MF_OK;
  if (outcome->result == MF_TRIAL_DIFFERED) {
    r->verdict = MF_REJECTED;
    r->is_misfit = outcome->refusing || outcome->changes_shape;
    r->has_suspect = true;
    r->suspect_sizes = sizes;
    r->suspect = recipe;
  }
  r->final = outcome->result == MF_TRIAL_UNSUPPORTED;
  r->why = mf_arena_printf(r->arena, "%s%s", r->ran ? "" : "the original ran on no sample: ", outcome->why);
  return r->why ? MF_OK : mf_fail_memory(err);
}

void mf_runner_note_unreached(mf_runner *r, const char *what) {
  if (!what || (r->unreached && strstr(r->unreached, what))) return;
  r->unreached = r->unreached ? mf_arena_printf(r->arena, "%s; %s", r->unreached, what) : what;
}
