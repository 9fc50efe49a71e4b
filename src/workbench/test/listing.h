/* A model as lines that are the same for all the ways to write one graph, and the difference of two such. */
#pragma once

#include "workbench/text.h"

/* Names, the order of nodes and of commutative inputs, how a constant is stored, attributes at their defaults
 * and the sign of an axis leave no trace. Inputs are called as in `like`: by name, or else by position. */
mf_texts mf_listing(mf_arena *arena, const mf_model *model, const mf_model *like);
/* All the lines, each after "- ", "+ " or two spaces; none if the listings are equal. */
mf_texts mf_listing_diff(mf_arena *arena, const mf_texts *expected, const mf_texts *found);
