/* Where a value's repeats come from.
 *
 * Key heads that are shared, a mask that is the same for all queries and a rotary table that holds each angle
 * twice are all one thing: a value that does not change along one factor of an axis. The factor is followed
 * back through views and through ops that treat its indices alike, to the node that made the repeat or to a
 * constant that stores it. The same path then says how to compute the value without it. */
#pragma once

#include "analysis/view/view.h"
#include "ops/core/axes.h"

/* A factor whose index does not matter. A count of 1 is no repeat. */
typedef mf_axis_factor mf_repeat;

/* The last step on the way to a value with a repeat. */
typedef struct {
  enum { MF_REPEAT_STORED, MF_REPEAT_BY_VIEW, MF_REPEAT_BY_NODE } how;
  /* By a view: without the repeat, the value is `view` of `source` less inputs[0]. */
  mf_value *source;
  mf_view view;
  mf_view_plan plan;
  mf_repeat inputs[MF_MAP_PORTS]; /* by a node: the repeat that each of its inputs must have */
} mf_repeat_step;

/* False if the repeat cannot be followed further. A stored one is not looked at. */
bool mf_repeat_step_back(mf_value *value, mf_repeat repeat, mf_repeat_step *step);

/* What proofs in one model share. A shortage of memory shows in the arena. */
typedef struct {
  mf_arena *arena;
  mf_map stored; /* verdicts on constants */
} mf_repeat_prover;

/* Whether the value is proved to have the repeat. Adds the nodes that show it to `nodes`, in the arena. */
bool mf_repeat_prove(mf_repeat_prover *prover, mf_value *value, mf_repeat repeat, mf_nodes *nodes);
/* The counts of the repeats that nodes just before the value have made. Returns how many. */
int mf_repeat_counts(const mf_value *value, mf_dim *counts, int capacity);
