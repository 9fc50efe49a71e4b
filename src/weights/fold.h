/* Constants that are computed from other constants, at any size.
 *
 * Folding a node only records how its result is made. The work is done when someone reads the constant, which
 * is usually the save, and then a slab at a time: a chain of folds becomes one small graph for the executor,
 * so no tensor in between is ever whole. */
#pragma once

#include "ir/graph.h"

/* The constant that `value` always is, in the model's arena. Its node must read only constants.
 * MF_EUNSUPPORTED says why it cannot be folded. */
mf_status mf_fold(const mf_value *value, mf_constant **out, mf_error *err);
