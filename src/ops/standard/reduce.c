/* The Reduce family, and global pooling, which reduces the spatial axes. */
#include "ops/standard/reduce.h"

#include <float.h>

void mf_shape_reduced(mf_shape *shape, const mf_facts *x, unsigned axes, bool keep) {
  shape->rank = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    bool reduced = axes >> axis & 1;
    if (!reduced || keep) shape->dims[shape->rank++] = reduced ? mf_dim_of(1) : x->dims[axis];
  }
}

void mf_axes_reduced(mf_axis_map *map, int output, int rank, unsigned axes, bool keep) {
  int kept = 0;
  for (int axis = 0; axis < rank; axis++) {
    bool reduced = axes >> axis & 1;
    if (!reduced || keep)
      map->outputs[output][kept++] = (mf_axis){reduced ? MF_AXIS_NONE : axis, MF_AXIS_SAME};
  }
  map->output_ranks[output] = kept;
}

typedef struct {
  bool known, keep;
  unsigned axes;
} reduction;

/* Input 0's rank must be known. Global pooling is told apart by having no `keepdims`. */
static mf_status read_reduction(const mf_shape_call *call, reduction *out) {
  int rank = call->in[0]->rank;
  if (!mf_op_attr(call->node->op, "keepdims")) {
    *out = (reduction){.known = true, .keep = true, .axes = mf_axes_from(2, rank)};
    return mf_require_rank(call, 0, 2, MF_MAX_RANK);
  }
  int64_t axes[MF_MAX_RANK];
  int count = mf_call_ints(call, "axes", axes, MF_MAX_RANK);
  *out = (reduction){.known = count != MF_NOT_KNOWN, .keep = mf_node_int(call->node, "keepdims")};
  if (!out->known) return call->tensors ? mf_refuse(call, "axes is no list of the input's axes") : MF_OK;
  if (count <= 0 && !mf_node_int(call->node, "noop_with_empty_axes")) out->axes = mf_axes_from(0, rank);
  /* An axis may come twice. */
  for (int i = 0, axis; i < count; i++) {
    MF_TRY(mf_require_axis(call, axes[i], rank, &axis));
    out->axes |= 1U << axis;
  }
  return MF_OK;
}

static mf_status reduce_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  if (x->rank < 0) return MF_OK;
  reduction r;
  MF_TRY(read_reduction(call, &r));
  if (r.known)
    mf_shape_reduced(call->out, x, r.axes, r.keep);
  else if (r.keep)
    mf_shape_set_rank(call->out, x->rank);
  return MF_OK;
}

static bool reduce_axes(const mf_shape_call *call, mf_axis_map *map) {
  reduction r;
  if (read_reduction(call, &r) != MF_OK || !r.known || !mf_axes_like_input(call, map)) return false;
  mf_axes_reduced(map, 0, call->in[0]->rank, r.axes, r.keep);
  return true;
}

/* The output with the input's rank, so that it broadcasts back to the input. */
static mf_status view_totals(const mf_eval_call *call, mf_tensor *totals) {
  reduction r;
  MF_TRY(read_reduction(call->shape, &r));
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < call->in->rank; axis++)
    shape[axis] = r.axes >> axis & 1 ? 1 : call->in->shape[axis];
  *totals = mf_tensor_over(call->out->data, call->out->type, call->in->rank, shape);
  return MF_OK;
}

/* ---- Exact on integers, which wrap ---- */

#define EXACT(name, start, of_floats, of_integers)                                                           \
  static mf_status name(mf_eval_call *call) {                                                                \
    mf_tensor totals;                                                                                        \
    MF_TRY(view_totals(call, &totals));                                                                      \
    mf_fill(&totals, start);                                                                                 \
    if (totals.type == MF_FLOAT64)                                                                           \
      MF_FOLD(double, &totals, call->in, of_floats);                                                         \
    else                                                                                                     \
      MF_FOLD(uint64_t, &totals, call->in, of_integers);                                                     \
    return MF_OK;                                                                                            \
  }

EXACT(sum_eval, 0, total + x, total + x)
EXACT(prod_eval, 1, (total * x), (total * x))
EXACT(sum_square_eval, 0, total + x * x, total + x * x)
EXACT(l1_eval, 0, total + fabs(x),
      (int64_t)x < 0 && call->shape->in[0]->type != MF_UINT64 ? total - x : total + x)

static mf_status find_extreme(mf_eval_call *call, bool largest) {
  mf_tensor totals;
  MF_TRY(view_totals(call, &totals));
  if (totals.type == MF_FLOAT64) {
    mf_fill(&totals, largest ? -INFINITY : INFINITY);
  } else {
    int64_t least, most, *y = totals.data;
    mf_integer_range(call->shape->in[0]->type, &least, &most);
    for (int64_t i = 0, count = mf_tensor_count(&totals); i < count; i++) y[i] = largest ? least : most;
  }
  MF_BY_TYPE(call, MF_FOLD, &totals, call->in, largest ? MF_LARGER(total, x) : MF_SMALLER(total, x));
  return MF_OK;
}

static mf_status max_eval(mf_eval_call *call) { return find_extreme(call, true); }
static mf_status min_eval(mf_eval_call *call) { return find_extreme(call, false); }

/* ---- Computed on floats; an integer result is truncated ---- */

typedef mf_status float_reducer(const mf_eval_call *call, const mf_tensor *totals, const mf_tensor *data);

static mf_status reduce_floats(const mf_eval_call *call, float_reducer *reduce) {
  mf_tensor data, result, totals;
  MF_TRY(mf_eval_floats(call, 0, &data));
  MF_TRY(view_totals(call, &result));
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, result.rank, result.shape, &totals));
  MF_TRY(reduce(call, &totals, &data));
  mf_tensor_copy(&result, &totals);
  return MF_OK;
}

/* Sets each total to an expression of `total`. */
#define FINISH(expression)                                                                                   \
  for (double *at = totals->data, *end = at + mf_tensor_count(totals); at < end; at++) {                     \
    double total = *at;                                                                                      \
    *at = (expression);                                                                                      \
  }

static mf_status mean(const mf_eval_call *call, const mf_tensor *totals, const mf_tensor *data) {
  int64_t count = mf_tensor_count(data) / mf_tensor_count(call->out);
  MF_FOLD(double, totals, data, total + x);
  FINISH(total / (double)count)
  return MF_OK;
}

/* ReduceL2 has no attribute `p`. */
static mf_status norm(const mf_eval_call *call, const mf_tensor *totals, const mf_tensor *data) {
  double p = mf_node_attr(call->node, "p") ? (double)mf_node_int(call->node, "p") : 2;
  MF_FOLD(double, totals, data, total + (p == 2 ? x * x : pow(fabs(x), p)));
  FINISH(p == 2 ? sqrt(total) : pow(total, 1 / p))
  return MF_OK;
}

static mf_status log_sum(const mf_eval_call *call, const mf_tensor *totals, const mf_tensor *data) {
  (void)call;
  MF_FOLD(double, totals, data, total + x);
  FINISH(log(total))
  return MF_OK;
}

static mf_status log_sum_exp(const mf_eval_call *call, const mf_tensor *totals, const mf_tensor *data) {
  (void)call;
  mf_fill(totals, -INFINITY);
  MF_FOLD(double, totals, data, mf_log_add_exp(total, x));
  return MF_OK;
}

static mf_status mean_eval(mf_eval_call *call) { return reduce_floats(call, mean); }
static mf_status norm_eval(mf_eval_call *call) { return reduce_floats(call, norm); }
static mf_status log_sum_eval(mf_eval_call *call) { return reduce_floats(call, log_sum); }
static mf_status log_sum_exp_eval(mf_eval_call *call) { return reduce_floats(call, log_sum_exp); }

/* ---- Formulas ---- */

static unsigned reduced_axes(const mf_formula_call *call) {
  reduction r;
  return read_reduction(call->shape, &r) == MF_OK ? r.axes : 0;
}

static mf_expr *folded(const mf_formula_call *call, mf_opcode opcode, mf_expr *x) {
  return mf_expr_reduce(opcode, x, reduced_axes(call));
}

/* Integers must be so small that no partial sum can be too large to be exact. */
static mf_expr *summed(const mf_formula_call *call, mf_expr *x) {
  if (x && mf_gives_integers(call)) {
    const int64_t terms = mf_layout_count(&x->layout) / mf_shape_count(call->shape->out);
    const double largest = floor((double)MF_LARGEST_EXACT / (double)terms);
    x = mf_expr_within(x, -largest, largest);
  }
  return folded(call, MF_DO_ADD, x);
}

static mf_expr *for_floats(const mf_formula_call *call, mf_expr *x) {
  return mf_gives_integers(call) ? NULL : x;
}

/* The largest element is taken out, so that exp cannot overflow; an infinite one would make NaN. */
static void log_sum_exp_formula(const mf_formula_call *call) {
  mf_expr *x = for_floats(call, call->in[0]),
          *top = mf_clamped(folded(call, MF_DO_MAX, x), -FLT_MAX, FLT_MAX);
  call->out[0] = MF_APPLY(ADD, MF_OF(LOG, summed(call, MF_OF(EXP, MF_APPLY(SUB, x, top)))), top);
}

MF_FORMULA(l1_formula, summed(call, MF_OF(ABS, x)))
MF_FORMULA(l2_formula, for_floats(call, MF_OF(SQRT, summed(call, MF_APPLY(MUL, x, x)))))
MF_FORMULA(log_sum_formula, for_floats(call, MF_OF(LOG, summed(call, x))))
MF_FORMULA(max_formula, folded(call, MF_DO_MAX, x))
MF_FORMULA(mean_formula, for_floats(call, mf_mean(x, reduced_axes(call))))
MF_FORMULA(min_formula, folded(call, MF_DO_MIN, x))
MF_FORMULA(prod_formula, for_floats(call, folded(call, MF_DO_MUL, x)))
MF_FORMULA(sum_formula, summed(call, x))
MF_FORMULA(sum_square_formula, summed(call, MF_APPLY(MUL, x, x)))

#define RULES(eval_, formula_)                                                                               \
  .flags = MF_OP_SEPARABLE, .shape = reduce_shape, .axes = reduce_axes, .eval = (eval_), .formula = (formula_)
#define AXES_AND_KEEPDIMS(opset)                                                                             \
  MF_ATTR("axes", INTS, .axis_of = 1, MF_AS_INPUT(1, opset)), MF_INT_ATTR("keepdims", 1)
/* Two entries: `axes` is an attribute before `opset`, and an input from then on. */
#define REDUCE(name, opset, ...)                                                                             \
  {MF_OP(name, 1, 1, 1, 1, 1), MF_ATTRS(AXES_AND_KEEPDIMS(opset)), RULES(__VA_ARGS__)}, {                    \
    MF_OP(name, opset, 1, 2, 1, 1),                                                                          \
        MF_ATTRS(AXES_AND_KEEPDIMS(opset), MF_INT_ATTR("noop_with_empty_axes", 0, .only_without = 1)),       \
        MF_ROLES(MF_OPERAND(1, INTEGERS, AXES)), RULES(__VA_ARGS__)                                          \
  }

const mf_op mf_reduce_ops[] = {
    REDUCE("ReduceL1", 18, l1_eval, l1_formula),
    REDUCE("ReduceL2", 18, norm_eval, l2_formula),
    REDUCE("ReduceLogSum", 18, log_sum_eval, log_sum_formula),
    REDUCE("ReduceLogSumExp", 18, log_sum_exp_eval, log_sum_exp_formula),
    REDUCE("ReduceMax", 18, max_eval, max_formula),
    REDUCE("ReduceMean", 18, mean_eval, mean_formula),
    REDUCE("ReduceMin", 18, min_eval, min_formula),
    REDUCE("ReduceProd", 18, prod_eval, prod_formula),
    REDUCE("ReduceSum", 13, sum_eval, sum_formula),
    REDUCE("ReduceSumSquare", 18, sum_square_eval, sum_square_formula),
    {MF_OP("GlobalAveragePool", 1, 1, 1, 1, 1), RULES(mean_eval, mean_formula)},
    {MF_OP("GlobalLpPool", 2, 1, 1, 1, 1), MF_ATTRS(MF_INT_ATTR("p", 2)), RULES(norm_eval, NULL)},
    {MF_OP("GlobalMaxPool", 1, 1, 1, 1, 1), RULES(max_eval, max_formula)},
    MF_END_OF_OPS};
