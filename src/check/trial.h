/* One trial: both sides of a region, run on one choice of sizes and sampled values, and compared. */
#pragma once

#include "check/constants.h"
#include "check/cutoffs.h"
#include "sample/draw.h"

typedef struct {
  mf_draw_style style;
  const mf_cutoffs *scaled; /* or NULL: these cutoffs are scaled down */
  bool own_precision;       /* the sides also run as the model would, rounding after each op */
  bool rounds_weights;      /* new weights are rounded to their type, as they are when they are folded */
  double least_magnitude;   /* that a rule's tolerance is relative to; other tiles' results were this large */
} mf_recipe;

typedef struct {
  const mf_region *region;
  const mf_sizing *sizing;
  mf_constant_reader *constants;
  mf_recipe recipe;
  bool real_weights; /* no weights are sampled */
  uint64_t seed, random;
  mf_arena *arena;    /* for this trial's tensors */
  mf_tensor *tensors; /* by slot, wide */
} mf_trial;

typedef enum {
  MF_TRIAL_AGREED,
  MF_TRIAL_VOID, /* the original does not run on these inputs */
  MF_TRIAL_DIFFERED,
  MF_TRIAL_UNSUPPORTED
} mf_trial_result;

typedef struct {
  mf_trial_result result;
  int64_t compared; /* elements that agreed and could have differed */
  bool excused;     /* some were left out, since the original overflowed or left a domain there */
  bool changes_shape;
  double magnitude;        /* of the original's results */
  const mf_node *refusing; /* the node that would not run, if any */
  const char *why;         /* unless they agreed; in the trial's arena */
} mf_trial_outcome;
