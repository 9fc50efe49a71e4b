/* Building the size guard, which ops/infer/size_guard.h describes. */
#pragma once

#include "ir/graph.h"

/* For a model that assumes its hints. Goes back to the proved facts, and guards the hints that the graph's
 * own ops do not enforce. *count is how many those are. Nothing may be rewritten afterwards: that could
 * take away an op which enforces a hint. */
mf_status mf_guard_hints(mf_model *model, int *count, mf_error *err);
