/* Evaluating inside subgraphs and functions. For the evaluation driver and the ops that have subgraphs. */
#pragma once

#include "ops/core/bind.h"

/* One run of one graph. NULL stands for the graph of whoever called mf_eval_node. */
typedef struct mf_frame mf_frame;

/* Tensors, and the types that they stand for. */
typedef struct {
  int count;
  mf_tensor *tensors;
  mf_type *types;
} mf_operands;

bool mf_operands_new(mf_arena *arena, int count, mf_operands *out);
/* The value's own type if the tensor can stand for it, or else the tensor's. */
mf_type mf_type_meant(const mf_value *value, const mf_tensor *tensor);

/* mf_eval_node for a bound node whose attributes are resolved. With NULL `types`, the inputs' come from their
 * values, and the outputs' are not wanted. */
mf_status mf_eval_in_frame(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *node,
                           mf_operands in, mf_operands out, mf_error *err);
/* Runs a subgraph of a node in `frame`; or, with `call`, the body of its function. `out` has room for all the
 * graph's outputs, which go in the evaluator's arena. */
mf_status mf_eval_graph(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *call,
                        const mf_graph *graph, mf_operands in, mf_operands out, mf_error *err);
