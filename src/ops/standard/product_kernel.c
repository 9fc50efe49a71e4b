/* The kernel of MatMul, Gemm and FusedMatMul. */
#include "ops/fast/task.h"
#include "ops/standard/product.h"

static bool uses_weights(const mf_node *node, mf_weight_use *use) {
  bool reorders_left =
      mf_node_int(node, "transA") || mf_node_int(node, "transBatchA") || mf_node_int(node, "transBatchB");
  *use = (mf_weight_use){.kind = reorders_left ? MF_WEIGHTS_MULTIPLIED : MF_WEIGHTS_LINEAR,
                         .input = 1,
                         .transposed = mf_node_int(node, "transB"),
                         .alpha = mf_node_attr(node, "alpha") ? (float)mf_node_float(node, "alpha") : 1,
                         .beta = mf_node_input(node, 2) ? (float)mf_node_float(node, "beta") : 0,
                         .needs_matrix = mf_node_attr(node, "beta")};
  return true;
}

static mf_status run(mf_task *task) {
  const mf_node *node = task->node;
  mf_weight_use use;
  uses_weights(node, &use);
  MF_TRY(mf_task_outputs(task));
  mf_matmul_part part = {.b = mf_product_operand(node, &task->in[1], 1),
                         .packed = task->packed,
                         .alpha = use.alpha,
                         .beta = use.beta,
                         .y = task->out[0]};
  if (part.beta != 0) part.addend = task->in[2];
  mf_matmul_args args = {.a = mf_product_operand(node, &task->in[0], 0), .parts = &part, .part_count = 1};
  mf_product_matrices(&part.y, &args.a, &part.b);
  return mf_task_multiply(task, &args);
}

const mf_kernel mf_product_kernel = {.run = run, .uses_weights = uses_weights};
