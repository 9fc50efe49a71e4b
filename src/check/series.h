/* The series of trials by which a region is judged at one degree of shrinking. */
#pragma once

#include "check/trial.h"

typedef struct {
  mf_sizing *sizing;
  bool real_weights;
  bool brief;              /* this structure has passed before, with other weights */
  mf_arena *arena;         /* for the verdict's text */
  mf_arena *trial, *rerun; /* scratch */
  /* The trial that failed last. The next series starts with it, and passes nothing if that is too much work.
   */
  double most_work;
  bool has_suspect;
  mf_size_pattern suspect_sizes;
  mf_draw_style suspect;
  mf_verdict verdict;
  bool final;    /* other sizes or weights would not change the verdict */
  bool by_model; /* a failure was excused, as the model cannot run at its sizes */
  const char *why;
} mf_series;

/* The work of one trial at the sizes that a series starts with; infinite if there are none. */
double mf_series_work(mf_sizing *sizing);
mf_status mf_series_run(mf_series *series, mf_error *err);
