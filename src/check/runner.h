/* Runs trials one after another at one degree of shrinking, and keeps the verdict that they add up to. */
#pragma once

#include "check/trial.h"

/* Work is counted in the units of mf_sizing_work. No single trial takes more than this. */
#define MF_LARGEST_TRIAL 6e7

typedef struct {
  mf_sizing *sizing;
  mf_constant_reader constants;
  bool real_weights;
  mf_arena *arena;         /* for the verdict's text */
  mf_arena *trial, *rerun; /* scratch */

  /* What the original was found to accept. */
  mf_size_pattern usual;
  int usual_limit; /* an index into the limits on integers */

  uint64_t seed;
  double spent;
  int64_t compared; /* elements, at the usual sizes */
  bool ran;         /* the original accepted the last trial */
  mf_trial_outcome last;

  mf_verdict verdict;
  const char *why;
  const char *unreached; /* what was too much work to try, or NULL */
  bool final;            /* other sizes or weights would not change the verdict */
  bool is_misfit;        /* the last failure was a refusal, and no difference in numbers */
  bool by_model;         /* a failure was excused, as the model cannot run at its sizes */

  /* The trial that failed last. The next series starts with it. */
  bool has_suspect;
  mf_size_pattern suspect_sizes;
  mf_recipe suspect;
} mf_runner;

static inline bool mf_runner_is_decided(const mf_runner *r) { return r->verdict == MF_REJECTED || r->final; }
static inline const mf_region *mf_runner_region(const mf_runner *r) { return r->sizing->extents.region; }

/* The work of a trial at these sizes; infinite if the region cannot have them. */
double mf_runner_work(mf_runner *r, mf_size_pattern sizes);
/* Runs one trial, unless the verdict is decided or it is too much work. The outcome is in r->last and r->ran,
 * and leaves the verdict alone. Only a lack of memory is a failure. */
mf_status mf_runner_probe(mf_runner *r, mf_size_pattern sizes, mf_recipe recipe, double most_work,
                          mf_error *err);
/* The same, and the outcome counts. */
mf_status mf_runner_try(mf_runner *r, mf_size_pattern sizes, mf_recipe recipe, double most_work,
                        mf_error *err);
/* Adds to what the check could not reach. */
void mf_runner_note_unreached(mf_runner *r, const char *what);
