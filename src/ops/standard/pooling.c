/* AveragePool, LpPool and MaxPool: each tap of the window is folded into the output in turn. */
#include "ops/standard/window.h"

static mf_status pool_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  MF_TRY(mf_require_rank(call, 0, 3, MF_MAX_RANK));
  MF_TRY(mf_require_numbers(call));
  if (x->rank < 0) return MF_OK;
  mf_window window;
  mf_shape_set(call->out, x->rank, x->dims);
  return mf_window_read(call, NULL, false, &window, call->out->dims + 2);
}

static mf_status float_pool_shape(mf_shape_call *call) {
  MF_TRY(mf_require_float(call, 0));
  return pool_shape(call);
}

static mf_status max_pool_shape(mf_shape_call *call) {
  MF_TRY(pool_shape(call));
  call->out[1] = call->out[0];
  call->out[1].type = MF_INT64;
  return MF_OK;
}

static bool pool_axes(const mf_shape_call *call, mf_axis_map *map) {
  mf_axes_run(map->inputs[0], 2, mf_axes_labels(map, 2), MF_AXIS_SAME);
  for (int output = 0; output < call->output_count; output++) {
    mf_axes_run(map->outputs[output], 2, 0, MF_AXIS_SAME);
    map->output_ranks[output] = call->in[0]->rank;
  }
  return call->in[0]->rank >= 3;
}

static mf_status read_window(const mf_eval_call *call, mf_window *window) {
  mf_dim sizes[MF_MAX_RANK];
  MF_TRY(mf_window_read(call->shape, NULL, false, window, sizes));
  int64_t limit = call->evaluator->max_elements;
  if (!limit || window->taps <= limit) return MF_OK;
  return mf_fail(call->err, MF_ELIMIT, "the window is past the limit of %" PRId64 " elements", limit);
}

/* Adds to each point of the grid its window's elements, or if p is not 0 their magnitudes to that power. */
static void sum_windows(const mf_window *window, const mf_tensor *image, const mf_tensor *grid, double p) {
  for (int64_t tap = 0; tap < window->taps; tap++) {
    mf_tensor from = *image, to = *grid;
    if (mf_window_tap(window, tap, &from, &to))
      MF_ZIP(double, &to, double, &to, &from, a + (p == 0 ? b : pow(fabs(b), p)));
  }
}

/* The divisors are the sums over an image of ones, which takes in the padding if that counts. */
static mf_status average_pool_eval(mf_eval_call *call) {
  mf_window window;
  mf_tensor ones = {&(double){1}, MF_FLOAT64, .rank = call->in->rank - 2}, counts;
  MF_TRY(read_window(call, &window));
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, window.rank, call->out->shape + 2, &counts));
  sum_windows(&window, call->in, call->out, 0);
  for (int i = 0; i < window.rank; i++) {
    ones.shape[i] = call->in->shape[2 + i];
    if (!mf_node_int(call->node, "count_include_pad")) continue;
    ones.shape[i] += window.axes[i].before + window.axes[i].after;
    window.axes[i].before = 0;
  }
  sum_windows(&window, &ones, &counts, 0);
  MF_ZIP(double, call->out, double, call->out, &counts, a / b);
  return MF_OK;
}

static mf_status lp_pool_shape(mf_shape_call *call) {
  MF_TRY(mf_require_within(call, "p", 1, INT32_MAX));
  return float_pool_shape(call);
}

static mf_status lp_pool_eval(mf_eval_call *call) {
  mf_window window;
  double p = (double)mf_node_int(call->node, "p"), *y = call->out->data;
  MF_TRY(read_window(call, &window));
  sum_windows(&window, call->in, call->out, p);
  for (int64_t i = 0, count = mf_tensor_count(call->out); i < count; i++) y[i] = pow(y[i], 1 / p);
  return MF_OK;
}

/* Updates `winners`, the index in x of each window's first maximum so far, or -1. */
static void compete(const mf_tensor *x, const mf_tensor *tapped, const mf_tensor *winners) {
  const double *elements = x->data;
  mf_walk walk;
  MF_EACH_RUN (walk, winners, tapped) {
    for (int64_t i = 0; i < walk.length; i++) {
      const double *element = &MF_RUN_ITEM(double, tapped, walk, 1, i);
      int64_t *winner = &MF_RUN_ITEM(int64_t, winners, walk, 0, i);
      if (*winner < 0 || *element > elements[*winner] || isnan(*element)) *winner = element - elements;
    }
  }
}

/* The same element's index when the spatial axes are counted first axis fastest. */
static int64_t column_major(const mf_tensor *x, int64_t index) {
  int64_t within = 0;
  for (int axis = x->rank - 1; axis >= 2; axis--) {
    within = within * x->shape[axis] + index % x->shape[axis];
    index /= x->shape[axis];
  }
  return index * mf_span(x, 2, x->rank) + within;
}

static mf_status max_pool_eval(mf_eval_call *call) {
  const mf_tensor *y = &call->out[0], *indices = &call->out[1];
  mf_window window;
  mf_tensor x, winners;
  MF_TRY(read_window(call, &window));
  MF_TRY(mf_eval_floats(call, 0, &x));
  MF_TRY(mf_eval_scratch(call, MF_INT64, y->rank, y->shape, &winners));
  mf_fill(&winners, -1);
  for (int64_t tap = 0; tap < window.taps; tap++) {
    mf_tensor from = x, to = winners;
    if (mf_window_tap(&window, tap, &from, &to)) compete(&x, &from, &to);
  }
  bool by_column = mf_node_int(call->node, "storage_order");
  for (int64_t i = 0, count = mf_tensor_count(&winners); i < count; i++) {
    int64_t winner = mf_tensor_int(&winners, i);
    mf_tensor_set_float(y, i, winner < 0 ? -INFINITY : mf_tensor_float(&x, winner));
    if (indices->type)
      mf_tensor_set_int(indices, i, by_column && winner >= 0 ? column_major(&x, winner) : winner);
  }
  return MF_OK;
}

#define POOL(name, since, outputs, shape_, eval_, ...)                                                       \
  MF_OP(name, since, 1, 1, 1, outputs),                                                                      \
      MF_ATTRS(MF_WINDOW_ATTRS, MF_ATTR("kernel_shape", INTS, .required = true), __VA_ARGS__),               \
      .shape = (shape_), .axes = pool_axes, .eval = (eval_)
#define CEIL_MODE MF_INT_ATTR("ceil_mode", 0)
#define DILATIONS MF_ATTR("dilations", INTS)
#define COUNT_PAD MF_INT_ATTR("count_include_pad", 0)

const mf_op mf_pooling_ops[] = {
    {POOL("AveragePool", 10, 1, float_pool_shape, average_pool_eval, CEIL_MODE, COUNT_PAD)},
    {POOL("AveragePool", 19, 1, float_pool_shape, average_pool_eval, CEIL_MODE, COUNT_PAD, DILATIONS)},
    {POOL("LpPool", 11, 1, lp_pool_shape, lp_pool_eval, MF_INT_ATTR("p", 2))},
    {POOL("LpPool", 18, 1, lp_pool_shape, lp_pool_eval, MF_INT_ATTR("p", 2), CEIL_MODE, DILATIONS)},
    {POOL("MaxPool", 10, 2, max_pool_shape, max_pool_eval, CEIL_MODE, DILATIONS,
          MF_INT_ATTR("storage_order", 0))},
    MF_END_OF_OPS};
