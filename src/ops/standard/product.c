/* Matrix products: MatMul, Gemm and FusedMatMul. */
#include "ops/standard/product.h"

#include "kernels/linear/wide.h"

/* ---- Multiplying ---- */

mf_status mf_multiply(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *a, const mf_tensor *b) {
  int64_t m = y->shape[y->rank - 2], k = a->shape[a->rank - 1], n = y->shape[y->rank - 1];
  if (m == 0 || k == 0 || n == 0) return MF_OK;
  /* Without their last two axes, these have one element for each matrix. */
  mf_tensor results = *y, lefts, rights;
  MF_TRY(mf_tensor_as(call->arena, a, a->type, &lefts, call->err));
  MF_TRY(mf_tensor_as(call->arena, b, b->type, &rights, call->err));
  results.rank -= 2;
  lefts.rank -= 2;
  rights.rank -= 2;
  const mf_wide_product *multiply = mf_wide_product_best();
  mf_walk walk;
  MF_EACH_RUN (walk, &results, &lefts, &rights) {
    for (int64_t i = 0; i < walk.length; i++) {
      void *result = &MF_RUN_ITEM(int64_t, &results, walk, 0, i);
      void *left = &MF_RUN_ITEM(int64_t, &lefts, walk, 1, i);
      void *right = &MF_RUN_ITEM(int64_t, &rights, walk, 2, i);
      if (y->type == MF_FLOAT64)
        multiply->floats(result, left, right, m, k, n);
      else
        multiply->integers(result, left, right, m, k, n);
    }
  }
  return MF_OK;
}

static mf_tensor with_unit_axis(const mf_tensor *tensor, int at) {
  mf_tensor view = *tensor;
  for (int axis = view.rank++; axis > at; axis--) {
    view.shape[axis] = view.shape[axis - 1];
    view.strides[axis] = view.strides[axis - 1];
  }
  view.shape[at] = 1;
  return view;
}

void mf_product_matrices(mf_tensor *y, mf_tensor *a, mf_tensor *b) {
  if (b->rank == 1) {
    *b = with_unit_axis(b, 1);
    *y = with_unit_axis(y, y->rank);
  }
  if (a->rank == 1) {
    *a = with_unit_axis(a, 0);
    *y = with_unit_axis(y, y->rank - 1);
  }
}

mf_status mf_product(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *a, const mf_tensor *b) {
  mf_tensor result = *y, left = *a, right = *b;
  mf_product_matrices(&result, &left, &right);
  return mf_multiply(call, &result, &left, &right);
}

/* ---- MatMul ---- */

bool mf_product_axes(const mf_shape_call *call, mf_axis_map *map, int a, int b) {
  int a_rank = call->in[a]->rank, b_rank = call->in[b]->rank;
  if (a_rank < 1 || b_rank < 1) return false;
  int a_batch = a_rank > 2 ? a_rank - 2 : 0, b_batch = b_rank > 2 ? b_rank - 2 : 0;
  int batch = a_batch > b_batch ? a_batch : b_batch, rank = batch + (a_rank > 1) + (b_rank > 1);
  int inner = mf_axes_labels(map, rank + 1) + rank;
  mf_axes_run(map->inputs[a], a_batch, batch - a_batch, MF_AXIS_BROADCAST);
  mf_axes_run(map->inputs[b], b_batch, batch - b_batch, MF_AXIS_BROADCAST);
  if (a_rank > 1) MF_AXES_SET(map->inputs[a] + a_batch, batch);
  MF_AXES_SET(map->inputs[a] + a_rank - 1, inner);
  MF_AXES_SET(map->inputs[b] + b_batch, inner);
  if (b_rank > 1) MF_AXES_SET(map->inputs[b] + b_rank - 1, rank - 1);
  mf_axes_run(map->outputs[0], rank, 0, MF_AXIS_SAME);
  map->output_ranks[0] = rank;
  return true;
}

mf_status mf_product_shape(mf_shape_call *call, int a, int b) {
  MF_TRY(mf_require_rank(call, a, 1, MF_MAX_RANK));
  MF_TRY(mf_require_rank(call, b, 1, MF_MAX_RANK));
  return mf_shape_from_axes(call);
}

static bool mat_mul_axes(const mf_shape_call *call, mf_axis_map *map) {
  return mf_product_axes(call, map, 0, 1);
}

static mf_status mat_mul_shape(mf_shape_call *call) {
  MF_TRY(mf_require_numbers(call));
  return mf_product_shape(call, 0, 1);
}

static mf_status mat_mul_eval(mf_eval_call *call) {
  return mf_product(call, call->out, &call->in[0], &call->in[1]);
}

/* ---- Gemm and FusedMatMul, which transpose their operands first ---- */

/* The operand's axes in the order in which it is multiplied. transBatch takes the rows from the front. */
static void order_axes(const mf_node *node, int input, int rank, int *order) {
  for (int axis = 0; axis < rank; axis++) order[axis] = axis;
  if (rank < 2) return;
  if (mf_node_int(node, input ? "transBatchB" : "transBatchA"))
    for (int axis = 0; axis < rank - 1; axis++) order[axis] = (axis + 1) % (rank - 1);
  if (mf_node_int(node, input ? "transB" : "transA")) {
    order[rank - 1] = order[rank - 2];
    order[rank - 2] = rank - 1;
  }
}

static bool transposed_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (!mf_product_axes(call, map, 0, 1)) return false;
  for (int input = 0; input < 2; input++) {
    int order[MF_MAX_RANK];
    mf_axis plain[MF_MAX_RANK];
    order_axes(call->node, input, call->in[input]->rank, order);
    memcpy(plain, map->inputs[input], sizeof plain);
    for (int axis = 0; axis < call->in[input]->rank; axis++) map->inputs[input][order[axis]] = plain[axis];
  }
  return call->input_count < 3 || mf_axes_fit(call, map, 2, 0, map->output_ranks[0]);
}

mf_tensor mf_product_operand(const mf_node *node, const mf_tensor *operand, int input) {
  mf_tensor view = *operand;
  int order[MF_MAX_RANK];
  order_axes(node, input, view.rank, order);
  for (int axis = 0; axis < view.rank; axis++) {
    view.shape[axis] = operand->shape[order[axis]];
    view.strides[axis] = operand->strides[order[axis]];
  }
  return view;
}

/* y = alpha y + beta c. Integers stay exact where the factors are 1. */
static void scale_and_add(const mf_tensor *y, double alpha, const mf_tensor *c, double beta) {
  mf_walk walk;
  if (y->type == MF_INT64 && alpha == 1 && (beta == 0 || beta == 1)) {
    if (beta == 1) MF_ZIP(uint64_t, y, uint64_t, y, c, a + b);
    return;
  }
  MF_EACH_RUN (walk, y, c) {
    for (int64_t i = 0; i < walk.length; i++) {
      int64_t at = walk.at[0] + i * walk.step[0];
      double addend = beta == 0 ? 0 : beta * mf_tensor_float(c, walk.at[1] + i * walk.step[1]);
      mf_tensor_set_float(y, at, alpha * mf_tensor_float(y, at) + addend);
    }
  }
}

static mf_status gemm_eval(mf_eval_call *call) {
  mf_tensor a = mf_product_operand(call->node, &call->in[0], 0);
  mf_tensor b = mf_product_operand(call->node, &call->in[1], 1);
  MF_TRY(mf_product(call, call->out, &a, &b));
  bool adds = call->input_count > 2 && call->in[2].type;
  scale_and_add(call->out, mf_node_float(call->node, "alpha"), adds ? &call->in[2] : call->out,
                adds ? mf_node_float(call->node, "beta") : 0);
  return MF_OK;
}

enum { GEMM_ANY_RANK_SINCE = 29 };

static mf_status gemm_shape(mf_shape_call *call) {
  bool any_rank = call->node->op->since >= GEMM_ANY_RANK_SINCE;
  MF_TRY(mf_require_rank(call, 0, any_rank ? 1 : 2, any_rank ? MF_MAX_RANK : 2));
  MF_TRY(mf_require_rank(call, 1, 2, 2));
  int rank = any_rank ? call->in[0]->rank : 2;
  if (rank > 0) MF_TRY(mf_require_rank(call, 2, 0, rank));
  mf_shape_set_rank(call->out, rank);
  return mat_mul_shape(call);
}

static mf_status fused_mat_mul_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_ORT_FLOATS | MF_TYPE_BIT(MF_FLOAT64)));
  int a = call->in[0]->rank, b = call->in[1]->rank;
  bool moves_batch = mf_node_int(call->node, "transBatchA") || mf_node_int(call->node, "transBatchB");
  if (moves_batch && mf_ranks_known(call) && (a != b || a < 3))
    return mf_refuse(call, "transBatchA and transBatchB need inputs of one rank, at least 3");
  return mat_mul_shape(call);
}

#define PRODUCT .flags = MF_OP_HEAVY, .kind = MF_KIND_PRODUCT, .kernel = &mf_product_kernel
#define TRANSPOSING MF_FLOAT_ATTR("alpha", 1), MF_INT_ATTR("transA", 0), MF_INT_ATTR("transB", 0)
#define GEMM(since)                                                                                          \
  MF_OP("Gemm", since, 2, 3, 1, 1), MF_ATTRS(TRANSPOSING, MF_FLOAT_ATTR("beta", 1)), PRODUCT,                \
      .shape = gemm_shape, .axes = transposed_axes, .eval = gemm_eval

const mf_op mf_product_ops[] = {
    {MF_OP("MatMul", 1, 2, 2, 1, 1), PRODUCT, .shape = mat_mul_shape, .axes = mat_mul_axes,
     .eval = mat_mul_eval},
    {GEMM(7)},
    {GEMM(GEMM_ANY_RANK_SINCE)},
    {MF_MS_OP("FusedMatMul", 2, 2, 1, 1),
     MF_ATTRS(TRANSPOSING, MF_INT_ATTR("transBatchA", 0), MF_INT_ATTR("transBatchB", 0)), PRODUCT,
     .shape = fused_mat_mul_shape, .axes = transposed_axes, .eval = gemm_eval},
    MF_END_OF_OPS};
