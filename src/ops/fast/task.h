/* Kernels: the fast way to run an op, on tensors in their own types and strides and on several threads.
 *
 * The executor makes a task for each run of a node. A kernel takes its memory from the task, and never frees
 * any. */
#pragma once

#include "kernels/linear/matmul.h"
#include "ops/eval/eval.h"

enum { MF_TASK_PORTS = 16 };

typedef struct mf_task {
  const mf_node *node;
  /* With room for at least MF_TASK_PORTS each. An absent one is zeroed; an input may have any strides. */
  const mf_tensor *in;
  mf_tensor *out;
  const mf_packed *packed; /* the kernel's weight matrix, or NULL. With it, that input may have no data */
  /* The order, outermost first, in which the next node would like the axes of output 0 in memory; or NULL. */
  const int64_t *result_order;
  const mf_parallel *parallel;
  const mf_evaluator *evaluator; /* lends the executor's memory, and runs subgraphs */
  mf_arena *scratch;             /* lasts for the task */
  mf_error *err;
} mf_task;

/* What a node does with an input that may be a constant matrix. */
typedef struct {
  enum {
    MF_WEIGHTS_MULTIPLIED,
    MF_WEIGHTS_LINEAR,   /* the node is alpha * input 0 * weights + beta * input 2, and nothing else */
    MF_WEIGHTS_LOOKED_UP /* it takes columns; they are packed only where a product has them packed anyway */
  } kind;
  int input;
  bool transposed; /* the input is [N,K] */
  /* Of a linear node. */
  float alpha, beta;
  bool needs_matrix; /* input 0 must have two axes */
} mf_weight_use;

/* A kernel gets only nodes whose first output is wanted and has a type for which mf_has_kernels. */
struct mf_kernel {
  /* Optional: why it will not run the node, or NULL if it will. */
  const char *(*declines)(const mf_node *node);
  /* May leave inputs of a rare form to mf_task_evaluate. */
  mf_status (*run)(mf_task *task);
  /* Optional: whether the node has a use for packed weights. `run` then finds them in the task. */
  bool (*uses_weights)(const mf_node *node, mf_weight_use *use);
};

bool mf_node_uses_weights(const mf_node *node, mf_weight_use *use);

/* Validates the node's inputs, and describes its outputs as row-major tensors without data. */
mf_status mf_task_shapes(mf_task *task);
/* Gives data, not zeroed, to a row-major tensor. It lasts for the task, or as long as an output lies in it.
 */
mf_status mf_task_allocate(mf_task *task, mf_tensor *tensor);
/* Both of those, for all outputs. */
mf_status mf_task_outputs(mf_task *task);
/* For a kernel that writes with any strides: gives output 0 those that `result_order` asks for. */
void mf_task_order_result(mf_task *task);
/* For a float32 kernel: the first gives the described outputs data of that type, and the second then rounds
 * them to their own. */
mf_status mf_task_widen_outputs(mf_task *task);
mf_status mf_task_narrow_outputs(mf_task *task);
/* A row-major copy in the given type. */
mf_status mf_task_duplicate(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out);
/* As mf_tensor_as, and aligned for its type. An absent tensor stays absent. */
mf_status mf_task_dense(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out);

/* mf_matmul, on the task's threads and memory. */
mf_status mf_task_multiply(mf_task *task, const mf_matmul_args *args);

/* Runs the node's reference evaluator, which may hand its heavy part to a kernel. */
mf_status mf_task_evaluate(mf_task *task);

#define MF_NO_KERNEL_FOR_TYPE "not proved float32, float16 or bfloat16"
