/* Reference evaluation, for constant folding, the checker and the executor. */
#pragma once

#include "moonfuse/attention.h"
#include "ops/core/op.h"

/* What happens to an op's float64 results. Integers always wrap as their type does. */
typedef enum {
  MF_ROUND_TO_TYPE, /* outputs are stored in their own types */
  MF_KEEP_PRECISION /* outputs stay wide and unrounded, but become infinite past their type's range */
} mf_rounding;

typedef struct mf_evaluator mf_evaluator;
struct mf_evaluator {
  mf_arena *arena; /* for outputs and scratch */
  mf_rounding rounding;
  int64_t max_elements; /* a larger output is MF_ELIMIT; 0: no limit */
  /* Finds a value that a subgraph reads from outside the node; NULL if it has none. */
  const mf_tensor *(*outer)(void *context, const mf_value *value);
  /* If set, runs subgraphs and function bodies in place of the reference. Outputs go in `arena`. */
  mf_status (*run_graph)(void *context, const mf_evaluator *evaluator, const mf_graph *graph,
                         const mf_tensor *inputs, mf_tensor *outputs, mf_error *err);
  /* If set, gives a row-major tensor its data in place of the arena, for the ops that only move elements. */
  mf_status (*allocate)(void *context, mf_tensor *tensor, mf_error *err);
  /* If set, an evaluator may hand its heavy part, such as the attention between a rotation and a cache, to a
   * kernel. */
  struct mf_task *task;
  /* If both are set, they see each node that has an evaluator, in subgraphs and functions too. The first gets
   * a copy of the node and of its inputs to change, and the second may change its outputs. */
  mf_status (*before)(void *context, mf_node *node, mf_tensor *inputs, mf_error *err);
  mf_status (*after)(void *context, const mf_node *node, mf_tensor *outputs, mf_error *err);
  void *context;
};

/* Whether the node, with all that its subgraphs or function hold, has an evaluator. */
bool mf_can_eval(const mf_node *node);

/* Computes one node, linked or not. There is one input for each of the node's (zeroed where absent), with any
 * strides, stored in its value's type or wide; sizes may differ from the value's facts. There is one output
 * for each of the node's; it may alias an input. MF_EUNSUPPORTED names an op that has no evaluator, and
 * MF_EINVAL says why the op refuses these inputs. */
mf_status mf_eval_node(const mf_evaluator *evaluator, const mf_node *node, const mf_tensor *inputs,
                       mf_tensor *outputs, mf_error *err);
/* For a caller with a kernel of its own: refuses what the shape rule of the node's op does, and describes
 * each output as a row-major tensor of its own type, without data. Only inputs that give sizes need data. */
mf_status mf_eval_shapes(mf_arena *scratch, const mf_node *node, const mf_tensor *inputs, mf_tensor *outputs,
                         mf_error *err);
/* The same, and then calls `then` with the shape rule's call and those outputs. */
typedef mf_status mf_after_shapes(void *context, const mf_shape_call *shape, const mf_tensor *outputs);
mf_status mf_eval_shapes_then(mf_arena *scratch, const mf_node *node, const mf_tensor *inputs,
                              mf_tensor *outputs, mf_after_shapes *then, void *context, mf_error *err);
