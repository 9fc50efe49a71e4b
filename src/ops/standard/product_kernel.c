/* The kernel of MatMul, Gemm and FusedMatMul. */
#include "kernels/program/program.h"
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

/* With one column, panels would be all padding. Sums along the rows of `a` fill the vectors instead. False if
 * that does not apply. */
static bool multiply_by_vector(mf_task *task, const mf_tensor *a, const mf_matmul_part *part) {
  if (part->packed || part->addend.type || part->y.shape[part->y.rank - 1] != 1 || mf_tensor_count(a) == 0 ||
      mf_tensor_count(&part->y) == 0)
    return false;
  mf_tensor row = part->b;
  row.shape[row.rank - 1] = row.shape[row.rank - 2];
  row.strides[row.rank - 1] = row.strides[row.rank - 2];
  row.shape[row.rank - 2] = 1;
  mf_exprs exprs = {.arena = task->scratch};
  mf_expr *terms = mf_expr_binary(MF_DO_MUL, mf_expr_input(&exprs, 0, a), mf_expr_input(&exprs, 1, &row));
  mf_expr *sums = terms ? mf_expr_reduce(MF_DO_ADD, terms, 1U << (terms->layout.rank - 1)) : NULL;
  const mf_program_output output = {
      mf_expr_reshape(mf_expr_with(MF_DO_MUL, sums, part->alpha), part->y.rank, part->y.shape), &part->y};
  return mf_compute(&exprs, (void *[]){a->data, row.data}, 2, &output, 1, mf_isa_best(), task->parallel);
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
  return multiply_by_vector(task, &args.a, &part) ? MF_OK : mf_task_multiply(task, &args);
}

const mf_kernel mf_product_kernel = {.run = run, .uses_weights = uses_weights};
