/* For ops that are other ops in a row, such as a convolution with an activation. Their evaluators run the
 * parts. */
#pragma once

#include "ops/core/arithmetic.h"

typedef struct {
  const char *name; /* of a standard op, at its newest opset unless `opset` is set */
  int opset;
  /* The part takes those of the node's attributes that it knows. These come before them; the list ends at a
   * NULL name, and may be NULL. */
  const mf_attr *attrs;
  int output_count; /* 0 stands for 1 */
} mf_part;

/* Runs the part on tensors of any strides, absent where zeroed. The outputs are wide and unrounded. */
mf_status mf_eval_part(const mf_eval_call *call, mf_part part, int input_count, const mf_tensor *inputs,
                       mf_tensor *outputs);
/* For one output, and a list of inputs. */
#define MF_EVAL_PART(call, name, attrs, out, ...)                                                            \
  mf_eval_part(call, (mf_part){name, 0, attrs, 1}, MF_COUNT(((mf_tensor[]){__VA_ARGS__})),                   \
               (mf_tensor[]){__VA_ARGS__}, out)
/* An input as float64; zeroed if it is absent. */
mf_status mf_part_floats(const mf_eval_call *call, int input, mf_tensor *out);
