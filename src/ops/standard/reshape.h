/* Reshape's sizes, and reshaping tensors without a copy. */
#pragma once

#include "ops/core/define.h"

mf_status mf_reshape_shape(mf_shape_call *call);
/* The evaluator of any op that keeps the order of its input's elements. */
mf_status mf_reshape_eval(mf_eval_call *call);
/* The same elements in the same order under another shape: an alias if the strides allow, or else a copy. */
mf_status mf_tensor_reshape(mf_arena *arena, const mf_tensor *tensor, int rank, const int64_t *shape,
                            mf_tensor *out, mf_error *err);
