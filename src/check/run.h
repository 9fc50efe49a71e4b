/* Runs one side of a trial on the ops' reference evaluators, in float64 unless the mode says otherwise. */
#pragma once

#include "check/trial.h"

typedef enum {
  MF_RUN_PLAIN,
  MF_RUN_JITTER, /* moves each result by about the rounding error of float64 */
  MF_RUN_MEND,   /* puts other numbers where a step overflows or leaves its domain */
  MF_RUN_ROUNDED /* rounds each result to its own type, as the model does */
} mf_run_mode;

typedef struct {
  mf_run_mode mode;
  mf_arena *arena;
  mf_tensor *tensors; /* by slot */
  double stand_in;    /* what a mended element becomes; 0 for a random number */
  bool mended;
  const mf_node *failed;
} mf_side_run;

/* Runs the steps of the original or, after them, those of the replacement. */
mf_status mf_trial_run_side(mf_trial *trial, mf_side_run *run, bool replacement, mf_error *err);
/* A row-major copy of a floating-point tensor, each element moved by up to `relative` of itself. With `alike`
 * all move outwards by half of that. */
mf_status mf_trial_jitter(mf_trial *trial, mf_arena *arena, mf_tensor *tensor, mf_type type, double relative,
                          bool alike, mf_error *err);
