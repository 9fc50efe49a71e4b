/* The size guard: a few nodes that make a run fail where the inputs' sizes break a hint that rewrites relied
 * on.
 *
 * It takes the sum of the differences, and reshapes one input to [-2 * sum, 0, ...]. That copies nothing and
 * keeps the shape if the sum is 0, and is an error in every runtime if it is not. */
#pragma once

#include "ir/graph.h"

/* The author of its nodes, with which their names begin. */
#define MF_SIZE_GUARD "size_guard"

/* For a model that assumes its hints. Goes back to the proved facts, and guards the hints that the graph's
 * own ops do not enforce. *count is how many those are. */
mf_status mf_guard_hints(mf_model *model, int *count, mf_error *err);
/* Whether the node is part of a guard, perhaps from an earlier run. Rules must leave it alone. */
bool mf_is_size_guard(const mf_node *node);
