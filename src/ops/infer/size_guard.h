/* The size guard: a few nodes that make a run fail where the inputs' sizes break a hint that rewrites relied
 * on. rewrite/driver/guard_hints.c builds it, and inference learns from it when the model is read again.
 *
 * It looks the squares of the differences up in a list of one 0, and reshapes one input to those zeros. That
 * copies nothing and keeps the shape if the sizes are equal, and is an error in every runtime if not. */
#pragma once

#include "ops/core/define.h"

/* The author of its nodes, with which their names begin. */
#define MF_SIZE_GUARD "size_guard"

/* Whether the node is part of a guard, perhaps from an earlier run. Rules must leave it alone. */
bool mf_is_size_guard(const mf_node *node);
/* If the call is a guard's lookup, learns that the sizes which it compares are equal. */
void mf_learn_from_size_guard(const mf_shape_call *call);
