/* The size guard: a few nodes that make a run fail where the inputs' sizes break a hint that rewrites relied
 * on.
 *
 * It looks the squares of the differences up in a list of one 0, and reshapes one input to those zeros. That
 * copies nothing and keeps the shape if the sizes are equal, and is an error in every runtime if not. */
#pragma once

#include "ir/graph.h"

/* The author of its nodes, with which their names begin. */
#define MF_SIZE_GUARD "size_guard"

/* For a model that assumes its hints. Goes back to the proved facts, and guards the hints that the graph's
 * own ops do not enforce. *count is how many those are. */
mf_status mf_guard_hints(mf_model *model, int *count, mf_error *err);
/* Whether the node is part of a guard, perhaps from an earlier run. Rules must leave it alone. */
bool mf_is_size_guard(const mf_node *node);
