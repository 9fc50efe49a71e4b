/* The kernel of MatMul, Gemm and FusedMatMul. */
#include "ops/fast/task.h"
#include "ops/standard/product.h"

static mf_status run(mf_task *task) {
  const mf_node *node = task->node;
  MF_TRY(mf_task_outputs(task));
  mf_matmul_part part = {.b = mf_product_operand(node, &task->in[1], 1),
                         .packed = task->packed,
                         .alpha = mf_node_attr(node, "alpha") ? (float)mf_node_float(node, "alpha") : 1,
                         .beta = task->in[2].type ? (float)mf_node_float(node, "beta") : 0,
                         .y = task->out[0]};
  if (part.beta != 0) part.addend = task->in[2];
  mf_matmul_args args = {.a = mf_product_operand(node, &task->in[0], 0), .parts = &part, .part_count = 1};
  mf_product_matrices(&part.y, &args.a, &part.b);
  return mf_task_multiply(task, &args);
}

static mf_tensor weight_matrix(const mf_node *node, const mf_tensor *weights) {
  return mf_product_operand(node, weights, 1);
}

const mf_kernel mf_product_kernel = {.run = run, .weights = 1, .weight_matrix = weight_matrix};
