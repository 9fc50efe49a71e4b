/* Telling a part what the whole graph says of its inputs' sizes.
 *
 * A part cannot see how its inputs were made. Alone, it would not know that the shape which it gets for a
 * Reshape is [batch, seq, 9, 64], nor that `seq` is the length of another input; and without that no
 * attention is fused. */
#pragma once

#include "graph.h"
#include "runner.h"

/* Gives each value's `type` the sizes and elements that the model of the whole graph has for it. */
OrtStatus *adopt_inferred_sizes(graph *g, mf_model *model);

/* Fills in layout->expected, for each input all of whose elements are numbers or sizes of other inputs. */
OrtStatus *list_expected_sizes(memory *from, const value_type *inputs, ports *layout);

/* Declares the inputs' shapes, and has the model compute the expected elements rather than read them. */
mf_status declare_sizes(mf_model *model, const ports *layout, const value_type *inputs, mf_error *err);
