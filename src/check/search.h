/* The search for sizes at which a region can be judged.
 *
 * Trials start at the smallest sizes that seem safe. A rule may rest on a fixed size in ways that nothing
 * shows, so a failure is tried again at sizes nearer the model's before it counts. */
#pragma once

#include "check/runner.h"

typedef struct {
  mf_runner runner;
  /* The outcome so far. A later series overrules an earlier one, but a rejection outweighs "unchecked". */
  mf_verdict verdict;
  const char *why;
  mf_shrinking shrinking;
  MF_VEC(const int64_t *) tried; /* the sizes of each series */
} mf_search;

static inline bool mf_search_is_settled(const mf_search *s) {
  return s->verdict == MF_PASSED || s->runner.final;
}

/* Each of these does nothing once the search is settled. */

mf_status mf_search_sizes(mf_search *s, mf_error *err);
/* A series under one shrinking, at which the same structure has passed before. */
mf_status mf_search_again(mf_search *s, mf_shrinking shrinking, bool brief, mf_error *err);
/* For a rule that approximates weights. Its error evens out only over many of them, so it is judged on a tile
 * of the real ones, and after a failure on wider tiles. */
mf_status mf_search_tiles(mf_search *s, mf_error *err);
