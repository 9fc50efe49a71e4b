/* The series of trials by which a region is judged at one degree of shrinking. */
#pragma once

#include "rewrite/check_trial.h"

typedef struct {
  mf_sizing *sizing;
  bool real_weights;
  bool brief;              /* this structure has passed before, with other weights */
  mf_arena *arena;         /* for the verdict's text */
  mf_arena *trial, *rerun; /* scratch */
  int suspect;             /* the trial that failed last, counted from 1, which runs first next time; or 0 */
  mf_verdict verdict;
  bool final; /* other sizes or weights would not change the verdict */
  const char *why;
} mf_series;

/* The work of one trial at the sizes that a series starts with; infinite if there are none. */
double mf_series_work(mf_sizing *sizing);
mf_status mf_series_run(mf_series *series, mf_error *err);
