/* A model as lines that are the same for all the ways to write one graph, and the difference of two such. */
#pragma once

#include "cli/text.h"

/* Names, the order of nodes and of commutative inputs, how a constant is stored, attributes at their defaults
 * and the sign of an axis leave no trace. Inputs are called as in `like`: by name, or else by position. */
cli_strings cli_listing(mf_arena *arena, const mf_model *model, const mf_model *like);
/* All the lines, each after "- ", "+ " or two spaces; none if the listings are equal. */
cli_strings cli_listing_diff(mf_arena *arena, const cli_strings *expected, const cli_strings *found);
