/* The kernel of MatMul, Gemm and FusedMatMul. */
#include "kernels/linear/linear.h"
#include "kernels/linear/matmul.h"
#include "ops/fast/task.h"
#include "ops/standard/product.h"

/* y = alpha a b + beta c. */
typedef struct {
  mf_tensor a, b;
  float alpha, beta;
} product;

static product product_of(const mf_task *task) {
  const mf_node *node = task->node;
  return (product){mf_product_operand(node, &task->in[0], 0), mf_product_operand(node, &task->in[1], 1),
                   mf_node_attr(node, "alpha") ? (float)mf_node_float(node, "alpha") : 1,
                   task->in[2].type ? (float)mf_node_float(node, "beta") : 0};
}

/* Whether a few rows meet one matrix, so that reading the matrix is all the cost. */
static bool streams_weights(const product *p) {
  return mf_span(&p->a, 0, p->a.rank - 1) <= MF_LINEAR_FEW_ROWS && p->b.rank == 2 &&
         mf_tensor_count(&p->b) > 0 && mf_has_kernels(p->b.type) && p->alpha == 1 &&
         (p->beta == 0 || p->beta == 1);
}

static mf_status multiply_by_weights(mf_task *task, const mf_tensor *a, const mf_tensor *b, bool accumulate) {
  mf_tensor x;
  MF_TRY(mf_task_dense(task, a, MF_FLOAT32, &x));
  mf_linear_args args = {x.data, mf_span(a, 0, a->rank - 1), *b, task->packed, task->out->data, accumulate};
  mf_linear(&args, mf_isa_best(), task->parallel);
  return MF_OK;
}

static mf_status multiply_matrices(mf_task *task, mf_tensor a, mf_tensor b, float alpha, float beta) {
  if (a.type != MF_FLOAT32) MF_TRY(mf_task_dense(task, &a, MF_FLOAT32, &a));
  if (b.type != MF_FLOAT32) MF_TRY(mf_task_dense(task, &b, MF_FLOAT32, &b));
  mf_tensor y = task->out[0];
  mf_product_matrices(&y, &a, &b);
  return mf_matmul(&a, &b, &y, alpha, beta, task->parallel, task->err);
}

static mf_status run(mf_task *task) {
  MF_TRY(mf_task_shapes(task));
  MF_TRY(mf_task_widen_outputs(task));
  product p = product_of(task);
  mf_tensor addend;
  if (p.beta != 0 && mf_tensor_broadcast(&task->in[2], task->out->rank, task->out->shape, &addend))
    mf_task_copy(task, task->out, &addend);
  MF_TRY(streams_weights(&p) ? multiply_by_weights(task, &p.a, &p.b, p.beta == 1)
                             : multiply_matrices(task, p.a, p.b, p.alpha, p.beta));
  return mf_task_narrow_outputs(task);
}

static size_t packed_size(const mf_task *task) {
  product p = product_of(task);
  return streams_weights(&p) ? mf_linear_packed_bytes(&p.b, mf_isa_best()) : 0;
}

static void pack(const mf_task *task, void *packed) {
  product p = product_of(task);
  mf_linear_pack(packed, &p.b, mf_isa_best(), task->parallel);
}

const mf_kernel mf_product_kernel = {.run = run, .weights = 1, .packed_size = packed_size, .pack = pack};
