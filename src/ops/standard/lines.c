/* Ops that work on each line along one axis: Softmax and its kin, ArgMax, TopK and cumulative sums. */
#include "ops/standard/reduce.h"

#include <stdlib.h>

/* The lines of a row-major tensor, whose elements lie `stride` apart. */
typedef struct {
  int64_t count, length, stride;
} lines;

/* The axes from `first` up to `end` make a line. */
static lines lines_of(const mf_tensor *tensor, int first, int end) {
  int64_t stride = mf_span(tensor, end, tensor->rank);
  return (lines){mf_span(tensor, 0, first) * stride, mf_span(tensor, first, end), stride};
}

static lines lines_along_axis(const mf_eval_call *call, const mf_tensor *tensor) {
  int axis = mf_node_axis(call->node, tensor->rank);
  return lines_of(tensor, axis, axis + 1);
}

static int64_t line_start(lines all, int64_t line) {
  return line / all.stride * all.length * all.stride + line % all.stride;
}

static mf_status require_axis_attr(const mf_shape_call *call, int *axis) {
  return mf_require_axis(call, mf_node_int(call->node, "axis"), call->in[0]->rank, axis);
}

static mf_status float_lines_shape(mf_shape_call *call) {
  int axis;
  MF_TRY(mf_require_float(call, 0));
  if (call->in[0]->rank >= 0) MF_TRY(require_axis_attr(call, &axis));
  return mf_shape_like_input(call);
}

typedef void line_function(double *y, const double *x, int64_t length, int64_t stride);

static mf_status map_lines(const mf_eval_call *call, lines all, line_function *function) {
  for (int64_t line = 0; line < all.count; line++) {
    int64_t start = line_start(all, line);
    function((double *)call->out->data + start, (const double *)call->in->data + start, all.length,
             all.stride);
  }
  return MF_OK;
}

/* ---- Softmax, LogSoftmax and Hardmax ---- */

enum { ONE_AXIS_SINCE = 13 }; /* before this opset, `axis` and all that follow it make one line */

static lines softmax_lines(const mf_eval_call *call) {
  int rank = call->in->rank, axis = mf_node_axis(call->node, rank);
  return lines_of(call->in, axis, call->node->op->since < ONE_AXIS_SINCE ? rank : axis + 1);
}

static bool flattens_nothing(const mf_node *node) {
  int64_t axis = mf_node_int(node, "axis");
  int rank = mf_node_input(node, 0)->facts.rank;
  return axis == -1 || (rank > 0 && axis == rank - 1);
}

/* Where the line's first NaN is, or else its first maximum. */
static int64_t find_top(const double *x, int64_t length, int64_t stride) {
  int64_t top = 0;
  for (int64_t at = 0; at < length * stride; at += stride) {
    if (isnan(x[at])) return at;
    if (x[at] > x[top]) top = at;
  }
  return top;
}

/* Subtracts the maximum, so that exp cannot overflow. */
static void softmax(double *y, const double *x, int64_t length, int64_t stride) {
  double top = x[find_top(x, length, stride)], sum = 0;
  for (int64_t at = 0; at < length * stride; at += stride) sum += y[at] = exp(x[at] - top);
  for (int64_t at = 0; at < length * stride; at += stride) y[at] /= sum;
}

/* The maximum's own term of 1 stays out of the sum, where it would swamp small ones. */
static void log_softmax(double *y, const double *x, int64_t length, int64_t stride) {
  int64_t peak = find_top(x, length, stride);
  double top = x[peak], others = 0;
  for (int64_t at = 0; at < length * stride; at += stride) others += at == peak ? 0 : exp(x[at] - top);
  double shift = isfinite(top) ? log1p(others) : NAN;
  for (int64_t at = 0; at < length * stride; at += stride) y[at] = x[at] - top - shift;
}

static void hardmax(double *y, const double *x, int64_t length, int64_t stride) {
  y[find_top(x, length, stride)] = 1;
}

static mf_status softmax_eval(mf_eval_call *call) { return map_lines(call, softmax_lines(call), softmax); }
static mf_status hardmax_eval(mf_eval_call *call) { return map_lines(call, softmax_lines(call), hardmax); }
static mf_status log_softmax_eval(mf_eval_call *call) {
  return map_lines(call, softmax_lines(call), log_softmax);
}

static unsigned softmax_axes(const mf_formula_call *call) {
  const int rank = call->in[0]->layout.rank, axis = mf_node_axis(call->node, rank);
  return call->node->op->since < ONE_AXIS_SINCE ? mf_axes_from(axis, rank) : 1U << axis;
}

static mf_expr *below_top(const mf_formula_call *call) {
  /* Exponentials of capped numbers can neither overflow nor vanish, so they need no pass to find the top. */
  enum { SAFE = 32 };
  if (call->in[0]->bounds.low >= -SAFE && call->in[0]->bounds.high <= SAFE) return call->in[0];
  mf_expr *x = MF_APPLY(SUB, call->in[0], mf_expr_reduce(MF_DO_MAX, call->in[0], softmax_axes(call)));
  if (x) x->bounds.high = 0; /* which allows a cheaper exp */
  return x;
}

static void softmax_formula(const mf_formula_call *call) {
  mf_expr *weights = MF_OF(EXP, below_top(call));
  call->out[0] =
      MF_APPLY(MUL, weights, mf_reciprocal(call, mf_expr_reduce(MF_DO_ADD, weights, softmax_axes(call))));
}

static void log_softmax_formula(const mf_formula_call *call) {
  mf_expr *x = below_top(call);
  call->out[0] = MF_APPLY(SUB, x, MF_OF(LOG, mf_expr_reduce(MF_DO_ADD, MF_OF(EXP, x), softmax_axes(call))));
  if (call->out[0]) call->out[0]->bounds.high = 0;
}

/* ---- ArgMax, ArgMin and TopK ---- */

/* A number that sorts as element `at` of input 0 does, with NaN above all else. */
static uint64_t sort_key(const mf_eval_call *call, int64_t at) {
  const uint64_t sign = UINT64_C(1) << 63;
  if (call->in->type == MF_INT64)
    return ((const uint64_t *)call->in->data)[at] ^ (call->shape->in[0]->type == MF_UINT64 ? 0 : sign);
  double value = ((const double *)call->in->data)[at];
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? UINT64_MAX : value < 0 ? ~bits : bits | sign;
}

static mf_status arg_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  int axis;
  call->out[0].type = MF_INT64;
  if (x->rank < 0) return MF_OK;
  MF_TRY(require_axis_attr(call, &axis));
  if (mf_dim_is(x->dims[axis], 0)) return mf_refuse(call, "axis %d is empty", axis);
  mf_shape_reduced(call->out, x, 1U << axis, mf_node_int(call->node, "keepdims"));
  return MF_OK;
}

static bool arg_axes(const mf_shape_call *call, mf_axis_map *map) {
  int axis;
  if (require_axis_attr(call, &axis) != MF_OK || !mf_axes_like_input(call, map)) return false;
  mf_axes_reduced(map, 0, call->in[0]->rank, 1U << axis, mf_node_int(call->node, "keepdims"));
  return true;
}

static mf_status find_extreme(const mf_eval_call *call, bool largest) {
  lines all = lines_along_axis(call, call->in);
  bool last = mf_node_int(call->node, "select_last_index");
  int64_t *y = call->out->data;
  for (int64_t line = 0; line < all.count; line++) {
    uint64_t best = 0;
    for (int64_t i = 0, start = line_start(all, line); i < all.length; i++) {
      uint64_t key = sort_key(call, start + i * all.stride);
      /* A NaN is the minimum too. */
      if (!largest && !(key == UINT64_MAX && call->in->type == MF_FLOAT64)) key = ~key;
      if (key < best || (key == best && !last)) continue;
      best = key;
      y[line] = i;
    }
  }
  return MF_OK;
}

static mf_status arg_max_eval(mf_eval_call *call) { return find_extreme(call, true); }
static mf_status arg_min_eval(mf_eval_call *call) { return find_extreme(call, false); }

static mf_status top_k_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  int axis;
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_one_element(call, 1, "K"));
  if (x->rank >= 0) {
    MF_TRY(require_axis_attr(call, &axis));
    mf_dim k;
    if (mf_input_dims(call, 1, &k, 1) != 1) k = mf_dim_unknown();
    if (mf_dim_at_most(call->sizes, mf_dim_of(0), k) == MF_NO ||
        mf_dim_at_most(call->sizes, k, x->dims[axis]) == MF_NO)
      return mf_refuse(call, "K is %s, but the axis has %s elements", mf_dim_text(call->scratch, k),
                       mf_dim_text(call->scratch, x->dims[axis]));
    mf_shape_set(call->out, x->rank, x->dims);
    call->out[0].dims[axis] = mf_dim_is_unknown(k) ? mf_dim_fresh(call->sizes) : k;
  }
  call->out[1] = call->out[0];
  call->out[1].type = MF_INT64;
  return MF_OK;
}

/* The axis that is searched must stay as long as K, so it has no label. */
static bool top_k_axes(const mf_shape_call *call, mf_axis_map *map) {
  int axis;
  if (require_axis_attr(call, &axis) != MF_OK || !mf_axes_like_input(call, map)) return false;
  map->inputs[0][axis].label = MF_AXIS_NONE;
  for (int output = 0; output < 2; output++)
    mf_axes_reduced(map, output, call->in[0]->rank, 1U << axis, true);
  return true;
}

typedef struct {
  uint64_t key;
  int64_t index;
} candidate;

static int compare_candidates(const void *first, const void *second) {
  const candidate *a = first, *b = second;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return a->index < b->index ? -1 : a->index > b->index;
}

static mf_status top_k_eval(mf_eval_call *call) {
  const mf_tensor *values = &call->out[0], *indices = &call->out[1];
  lines from = lines_along_axis(call, call->in), to = lines_along_axis(call, values);
  uint64_t flip = mf_node_int(call->node, "largest") ? UINT64_MAX : 0;
  candidate *order = MF_NEW(call->arena, candidate, from.length);
  if (!order) return mf_fail_memory(call->err);
  for (int64_t line = 0; line < from.count; line++) {
    int64_t start = line_start(from, line);
    for (int64_t i = 0; i < from.length; i++)
      order[i] = (candidate){sort_key(call, start + i * from.stride) ^ flip, i};
    qsort(order, (size_t)from.length, sizeof *order, compare_candidates);
    for (int64_t i = 0, at = line_start(to, line); i < to.length; i++, at += to.stride) {
      const int64_t *element = (const int64_t *)call->in->data + start + order[i].index * from.stride;
      memcpy((int64_t *)values->data + at, element, sizeof *element);
      if (indices->type) ((int64_t *)indices->data)[at] = order[i].index;
    }
  }
  return MF_OK;
}

/* ---- Cumulative sums and products ---- */

static mf_status cumulative_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_one_element(call, 1, "axis"));
  int64_t given;
  int axis;
  if (call->in[0]->rank >= 0 && mf_input_ints(call, 1, &given, 1) == 1)
    MF_TRY(mf_require_axis(call, given, call->in[0]->rank, &axis));
  return mf_shape_like_input(call);
}

#define ACCUMULATE(type)                                                                                     \
  do {                                                                                                       \
    const type *x = call->in->data;                                                                          \
    type *y = call->out->data, total = multiply;                                                             \
    for (int64_t i = 0; i < all.length; i++, at += step) {                                                   \
      type next = multiply ? total * x[at] : total + x[at];                                                  \
      y[at] = exclusive ? total : next;                                                                      \
      total = next;                                                                                          \
    }                                                                                                        \
  } while (0)

static mf_status accumulate(const mf_eval_call *call, bool multiply) {
  int axis;
  MF_TRY(mf_require_axis(call->shape, mf_tensor_int(&call->in[1], 0), call->in->rank, &axis));
  lines all = lines_of(call->in, axis, axis + 1);
  bool exclusive = mf_node_int(call->node, "exclusive"), reverse = mf_node_int(call->node, "reverse");
  for (int64_t line = 0; line < all.count; line++) {
    int64_t at = line_start(all, line) + (reverse ? (all.length - 1) * all.stride : 0);
    int64_t step = reverse ? -all.stride : all.stride;
    if (call->in->type == MF_FLOAT64)
      ACCUMULATE(double);
    else
      ACCUMULATE(uint64_t);
  }
  return MF_OK;
}

static mf_status cum_sum_eval(mf_eval_call *call) { return accumulate(call, false); }
static mf_status cum_prod_eval(mf_eval_call *call) { return accumulate(call, true); }

static void log_cum_sum_exp(double *y, const double *x, int64_t length, int64_t stride) {
  double total = -INFINITY;
  for (int64_t at = 0; at < length * stride; at += stride) y[at] = total = mf_log_add_exp(total, x[at]);
}

static mf_status log_cum_sum_exp_eval(mf_eval_call *call) {
  return map_lines(call, lines_along_axis(call, call->in), log_cum_sum_exp);
}

/* ---- LpNormalization ---- */

static mf_status lp_normalization_shape(mf_shape_call *call) {
  MF_TRY(mf_require_within(call, "p", 1, 2));
  return float_lines_shape(call);
}

/* A line of zeros stays zero. */
static void divide_line(double *y, const double *x, int64_t length, int64_t stride, double norm) {
  for (int64_t at = 0; at < length * stride; at += stride) y[at] = norm == 0 ? 0 : x[at] / norm;
}

static void normalize_l1(double *y, const double *x, int64_t length, int64_t stride) {
  double sum = 0;
  for (int64_t at = 0; at < length * stride; at += stride) sum += fabs(x[at]);
  divide_line(y, x, length, stride, sum);
}

static void normalize_l2(double *y, const double *x, int64_t length, int64_t stride) {
  double sum = 0;
  for (int64_t at = 0; at < length * stride; at += stride) sum += x[at] * x[at];
  divide_line(y, x, length, stride, sqrt(sum));
}

static mf_status lp_normalization_eval(mf_eval_call *call) {
  line_function *normalize = mf_node_int(call->node, "p") == 1 ? normalize_l1 : normalize_l2;
  return map_lines(call, lines_along_axis(call, call->in), normalize);
}

#define AXIS(default_) MF_INT_ATTR("axis", default_, .axis_of = 1)
#define ALONG_AXIS(name, since, shape_, eval_)                                                               \
  MF_OP(name, since, 1, 1, 1, 1), .shape = (shape_), .axes = mf_axes_like_input, .eval = (eval_)
#define SOFTMAX(name, since, axis, eval)                                                                     \
  ALONG_AXIS(name, since, float_lines_shape, eval), MF_ATTRS(AXIS(axis)), .flags = MF_OP_HEAVY
#define ARG(name, since, eval_, ...)                                                                         \
  MF_OP(name, since, 1, 1, 1, 1), MF_ATTRS(AXIS(0), __VA_ARGS__), .shape = arg_shape, .axes = arg_axes,      \
                                                                  .eval = (eval_)
#define KEEPDIMS MF_INT_ATTR("keepdims", 1)
#define CUMULATIVE(name, since, eval_)                                                                       \
  MF_OP(name, since, 2, 2, 1, 1), MF_ATTRS(MF_INT_ATTR("exclusive", 0), MF_INT_ATTR("reverse", 0)),          \
      MF_ROLES(MF_OPERAND(1, INTEGER, AXES)), .shape = cumulative_shape, .axes = mf_axes_like_input,         \
                                              .eval = (eval_)

const mf_op mf_line_ops[] = {
    {SOFTMAX("Softmax", 1, 1, softmax_eval), .means_newest = flattens_nothing, .kind = MF_KIND_SOFTMAX,
     .formula = softmax_formula},
    {SOFTMAX("Softmax", ONE_AXIS_SINCE, -1, softmax_eval), .kind = MF_KIND_SOFTMAX,
     .formula = softmax_formula},
    {SOFTMAX("LogSoftmax", 1, 1, log_softmax_eval), .means_newest = flattens_nothing,
     .formula = log_softmax_formula},
    {SOFTMAX("LogSoftmax", ONE_AXIS_SINCE, -1, log_softmax_eval), .formula = log_softmax_formula},
    {SOFTMAX("Hardmax", 1, 1, hardmax_eval), .means_newest = flattens_nothing},
    {SOFTMAX("Hardmax", ONE_AXIS_SINCE, -1, hardmax_eval)},
    {ARG("ArgMax", 1, arg_max_eval, KEEPDIMS)},
    {ARG("ArgMax", 12, arg_max_eval, KEEPDIMS, MF_INT_ATTR("select_last_index", 0))},
    {ARG("ArgMin", 1, arg_min_eval, KEEPDIMS)},
    {ARG("ArgMin", 12, arg_min_eval, KEEPDIMS, MF_INT_ATTR("select_last_index", 0))},
    {MF_OP("TopK", 11, 2, 2, 2, 2), MF_ATTRS(AXIS(-1), MF_INT_ATTR("largest", 1), MF_INT_ATTR("sorted", 1)),
     MF_ROLES(MF_OPERAND(1, INTEGERS, HOW_MANY)), .shape = top_k_shape, .axes = top_k_axes,
     .eval = top_k_eval},
    {CUMULATIVE("CumSum", 11, cum_sum_eval)},
    {CUMULATIVE("CumProd", 26, cum_prod_eval)},
    {ALONG_AXIS("LogCumSumExp", 29, float_lines_shape, log_cum_sum_exp_eval), MF_ATTRS(AXIS(0))},
    {ALONG_AXIS("LpNormalization", 1, lp_normalization_shape, lp_normalization_eval),
     MF_ATTRS(AXIS(-1), MF_INT_ATTR("p", 2))},
    MF_END_OF_OPS};
