/* One trial: both sides of a region, run on one choice of sizes and sampled values, and compared. */
#pragma once

#include "check/sizes.h"
#include "sample/draw.h"

typedef struct {
  mf_draw_style style;
  bool real_weights; /* no weights are sampled */
  uint64_t seed;
} mf_recipe;

typedef struct {
  const mf_region *region;
  const mf_sizing *sizing;
  mf_recipe recipe;
  uint64_t random;
  mf_arena *arena;    /* for this trial's tensors */
  mf_tensor *tensors; /* by slot, wide */
} mf_trial;

/* Gives a tensor to each slot that no step computes. */
mf_status mf_trial_sample(mf_trial *trial, mf_error *err);
/* Whether the slot's tensor is drawn at random. */
bool mf_trial_draws(const mf_trial *trial, const mf_slot *slot);

/* What a run does besides computing. */
typedef enum {
  MF_RUN_PLAIN,
  MF_RUN_JITTER, /* moves results by the rounding errors that a plain run itself makes */
  MF_RUN_MEND    /* puts other numbers where a step overflows or leaves its domain */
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

typedef enum {
  MF_TRIAL_AGREED,
  MF_TRIAL_VOID, /* the original does not run on these inputs */
  MF_TRIAL_DIFFERED,
  MF_TRIAL_UNSUPPORTED
} mf_trial_result;

typedef struct {
  mf_trial_result result;
  int64_t compared;        /* elements that agreed and could have differed */
  const mf_node *refusing; /* the node that would not run, if any */
  const char *why;         /* unless they agreed; in the trial's arena */
} mf_trial_outcome;

/* Samples, runs and compares. Only a lack of memory is a failure. */
mf_status mf_trial_run(mf_trial *trial, mf_arena *scratch, mf_trial_outcome *out, mf_error *err);
/* Compares the two sides, which have run. */
mf_status mf_trial_compare(mf_trial *trial, mf_arena *scratch, mf_trial_outcome *out, mf_error *err);
