/* The expression evaluator: a segment of exactly one matrix product or attention goes to that op's kernel. */
#include "exec/scheduler.h"

#include "kernels/linear/linear.h"
#include "kernels/linear/matmul.h"
#include "ops/fused/attention.h"
#include "ops/standard/product.h"

/* ---- Matrix products ---- */

typedef struct {
  float *data;
  mf_tensor source; /* a function's body may get other weights at each call */
} packed_weights;

static bool is_same_matrix(const mf_tensor *a, const mf_tensor *b) {
  return a->data == b->data && a->type == b->type && memcmp(a->shape, b->shape, 2 * sizeof *a->shape) == 0 &&
         memcmp(a->strides, b->strides, 2 * sizeof *a->strides) == 0;
}

/* A first run does not pack, since a second copy of the weights pays only if the plan runs again. Without
 * memory for that copy, no run does. */
static const float *packed_form(mf_task *task, const mf_tensor *weights) {
  packed_weights *packed = task->step->state;
  if (!packed->data && mf_task_is_weight(task, 1)) {
    packed->data = mf_task_keep(task, mf_linear_packed_bytes(weights, mf_isa_best()));
    packed->source = *weights;
    if (packed->data) mf_linear_pack(packed->data, weights, mf_isa_best(), task->parallel);
  }
  return packed->data && is_same_matrix(&packed->source, weights) ? packed->data : NULL;
}

static mf_status multiply_by_weights(mf_task *task, const mf_tensor *a, const mf_tensor *b, bool accumulate) {
  mf_tensor x;
  MF_TRY(mf_task_dense(task, a, MF_FLOAT32, &x));
  mf_linear_args args = {x.data,    mf_span(a, 0, a->rank - 1), *b, packed_form(task, b), task->out->data,
                         accumulate};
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

static mf_status run_product(mf_task *task) {
  const mf_node *node = task->node;
  MF_TRY(mf_task_shapes(task));
  MF_TRY(mf_task_widen_outputs(task));
  mf_tensor a = mf_product_operand(node, &task->in[0], 0), b = mf_product_operand(node, &task->in[1], 1),
            addend;
  float alpha = mf_node_attr(node, "alpha") ? (float)mf_node_float(node, "alpha") : 1;
  float beta = task->in[2].type ? (float)mf_node_float(node, "beta") : 0;
  if (beta != 0 && mf_tensor_broadcast(&task->in[2], task->out->rank, task->out->shape, &addend))
    mf_task_copy(task, task->out, &addend);

  bool few_rows = mf_span(&a, 0, a.rank - 1) <= MF_LINEAR_FEW_ROWS;
  bool by_weights = few_rows && b.rank == 2 && mf_tensor_count(&b) > 0 && mf_has_kernels(b.type) &&
                    alpha == 1 && (beta == 0 || beta == 1);
  MF_TRY(by_weights ? multiply_by_weights(task, &a, &b, beta == 1)
                    : multiply_matrices(task, a, b, alpha, beta));
  return mf_task_narrow_outputs(task);
}

/* ---- Attention ---- */

/* The kernel, for the wide tensors of an op's evaluator. */
static mf_status attend_wide(void *context, const mf_sdpa_args *wide, mf_error *err) {
  mf_task *task = context;
  mf_sdpa_args args = *wide;
  mf_tensor *inputs[] = {&args.q, &args.k, &args.v, &args.mask, &args.past_key, &args.past_value};
  for (int i = 0; i < MF_COUNT(inputs); i++)
    MF_TRY(
        mf_task_dense(task, inputs[i], mf_type_is_float(inputs[i]->type) ? MF_FLOAT32 : MF_BOOL, inputs[i]));
  const mf_tensor *wanted[] = {&wide->y, &wide->logsumexp, &wide->present_key, &wide->present_value};
  mf_tensor *outputs[] = {&args.y, &args.logsumexp, &args.present_key, &args.present_value};
  for (int i = 0; i < MF_COUNT(outputs); i++) {
    if (!wanted[i]->type) continue;
    *outputs[i] = mf_tensor_over(NULL, MF_FLOAT32, wanted[i]->rank, wanted[i]->shape);
    MF_TRY(mf_task_allocate(task, outputs[i]));
  }
  MF_TRY(mf_sdpa(&args, task->parallel, err));
  for (int i = 0; i < MF_COUNT(outputs); i++)
    if (wanted[i]->type) mf_tensor_copy(wanted[i], outputs[i]);
  return MF_OK;
}

static bool has_one_type(const mf_sdpa_args *args) {
  const mf_tensor *tensors[] = {&args->q, &args->k, &args->v, &args->past_key, &args->past_value};
  for (int i = 0; i < MF_COUNT(tensors); i++)
    if (tensors[i]->type && tensors[i]->type != args->y.type) return false;
  return true;
}

/* Where views of its tensors are all that a node needs, the kernel reads and writes them in place. Otherwise
 * the op's evaluator does what comes before and after: biases, masks, rotations. */
static mf_status run_attention(mf_task *task) {
  mf_sdpa_args args;
  MF_TRY(mf_task_outputs(task));
  if (mf_attention_args(task->node, task->in, task->out, &args) && has_one_type(&args))
    return mf_sdpa(&args, task->parallel, task->err);
  return mf_task_evaluate(task, attend_wide);
}

/* com.microsoft Attention: a matrix product with a bias, and attention on views of its result. */
static mf_status run_projected(mf_task *task) {
  const mf_tensor *x = &task->in[0], *weights = &task->in[1];
  MF_TRY(mf_task_outputs(task));
  int64_t shape[] = {x->shape[0], x->shape[1], weights->shape[1]};
  mf_tensor all = mf_tensor_over(NULL, MF_FLOAT32, 3, shape), bias;
  MF_TRY(mf_task_allocate(task, &all));
  mf_sdpa_args args;
  if (!mf_projected_attention_args(task->node, task->in, &all, task->out, &args) || !has_one_type(&args) ||
      !mf_tensor_broadcast(&task->in[2], 3, shape, &bias))
    return mf_task_evaluate(task, attend_wide);
  mf_task_copy(task, &all, &bias);
  MF_TRY(mf_matmul(x, weights, &all, 1, 1, task->parallel, task->err));
  return mf_sdpa(&args, task->parallel, task->err);
}

static mf_status run_multihead(mf_task *task) {
  MF_TRY(mf_task_outputs(task));
  mf_mha_args args = mf_multihead_args(task->node, task->in, task->out);
  return mf_mha(&args, task->parallel, task->err);
}

/* ---- The scheduler ---- */

typedef struct {
  const char *domain, *name;
  mf_status (*run)(mf_task *task);
  int scores; /* the output that holds all scores, which the kernel never does; or 0 */
} expression;

static const expression expressions[] = {
    {"", "MatMul", run_product, 0},
    {"", "Gemm", run_product, 0},
    {MF_DOMAIN_MS, "FusedMatMul", run_product, 0},
    {MF_DOMAIN_FUSED, "SDPA", run_attention, 0},
    {"", "Attention", run_attention, 3},
    {MF_DOMAIN_MS, "MultiHeadAttention", run_attention, 3},
    {MF_DOMAIN_FUSED, "MultiheadAttention", run_multihead, 0},
    {MF_DOMAIN_MS, "GroupQueryAttention", run_attention, 3},
    {MF_DOMAIN_MS, "Attention", run_projected, 0},
};

static const expression *expression_for(const mf_node *node) {
  for (int i = 0; i < MF_COUNT(expressions); i++)
    if (mf_node_runs(node, expressions[i].domain, expressions[i].name)) return &expressions[i];
  return NULL;
}

static const char *declines(const mf_segment *segment) {
  const mf_node *node = segment->nodes[0];
  if (segment->node_count > 1) return "not a single node";
  const expression *kind = expression_for(node);
  if (!kind) return "not a matrix product or attention";
  if (kind->scores && mf_node_output(node, kind->scores)) return "its scores are wanted";
  if (!node->outputs[0]) return "its result is not wanted";
  return mf_has_kernels(node->outputs[0]->facts.type) ? NULL : MF_NO_KERNEL_FOR_TYPE;
}

static bool prepare(mf_arena *arena, mf_step *step) {
  return (step->state = MF_NEW(arena, packed_weights, 1));
}
static mf_status run(mf_task *task) { return expression_for(task->node)->run(task); }

const mf_scheduler mf_expression_scheduler = {"expression", declines, prepare, run, true};
