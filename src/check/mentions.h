/* The extents that a rule may rest on, since a constant or a function's body mentions their size. */
#pragma once

#include "check/extents.h"

void mf_extents_hold_mentioned(mf_extents *x);
/* How firmly the body of a called function holds an axis of its input or output. */
mf_hold mf_hold_in_body(const mf_graph *body, const mf_value *port, int axis);
/* Whether the op takes positions or sizes, as an input or as an attribute. */
bool mf_op_spells_positions(const mf_op *op);
/* Holds the axes of all weights, of which shrunk axes would show only a corner. */
void mf_extents_hold_weights(mf_extents *extents);
