/* Ops that cut and join along axes: Concat, Split, Slice, Pad and Trilu. */
#include "ir/dim_learn.h"
#include "ops/core/arithmetic.h"
#include "ops/core/formula.h"

#include <inttypes.h>
#include <string.h>

static mf_status find_axis(const mf_shape_call *call, int rank, int *axis) {
  return mf_require_axis(call, mf_node_int(call->node, "axis"), rank, axis);
}

/* Output 0 has input 0's axes, but for those whose bits are set. */
static bool axes_except(const mf_shape_call *call, mf_axis_map *map, unsigned changed) {
  map->output_ranks[0] = call->in[0]->rank;
  for (int axis = 0; axis < call->in[0]->rank; axis++)
    if (!(changed >> axis & 1))
      map->inputs[0][axis] = map->outputs[0][axis] = (mf_axis){mf_axes_labels(map, 1), MF_AXIS_SAME};
  return true;
}

/* ---- Concat ---- */

static bool has_elements(const mf_shape_call *call, const mf_facts *part) {
  for (int axis = 0; axis < part->rank; axis++)
    if (!mf_dim_at_least(call->sizes, part->dims[axis], 1)) return false;
  return part->rank >= 0;
}

/* The size that the parts have on an axis beside the joined one. onnxruntime does not look at an empty
 * part's, so only a part that has elements is sure to have the result's. `full` is the first such part, or
 * NULL. */
static mf_status agree_beside(const mf_shape_call *call, const mf_facts *full, int axis, mf_dim *size) {
  if (full) *size = full->dims[axis];
  bool all_agree = mf_ranks_known(call);
  for (int i = 0; i < call->input_count; i++) {
    const mf_facts *part = call->in[i];
    if (part->rank < 0 || mf_dim_equal(*size, part->dims[axis])) continue;
    /* Sizes that differ for certain do not get past loading. */
    if (has_elements(call, part) ||
        (!call->tensors && mf_dim_same(call->sizes, *size, part->dims[axis]) == MF_NO))
      MF_TRY(mf_require_equal(call, *size, part->dims[axis], "the sizes beside the axis"));
    else
      mf_hint_equal(call, *size, part->dims[axis]);
    all_agree &=
        mf_dim_equal(mf_dim_resolve(call->sizes, *size), mf_dim_resolve(call->sizes, part->dims[axis]));
  }
  if (!full && !all_agree && !call->tensors) *size = mf_dim_unknown();
  return MF_OK;
}

static mf_status concat_shape(mf_shape_call *call) {
  MF_TRY(mf_require_same_type(call, MF_ALL_INPUTS));
  mf_shape *out = call->out;
  const mf_facts *full = NULL;
  mf_dim length = mf_ranks_known(call) ? mf_dim_of(0) : mf_dim_unknown();
  int axis = 0;
  for (int i = 0; i < call->input_count; i++) {
    const mf_facts *part = call->in[i];
    if (part->rank < 0) continue;
    if (out->rank < 0) {
      MF_TRY(find_axis(call, part->rank, &axis));
      mf_shape_set(out, part->rank, part->dims);
    }
    MF_TRY(mf_require_rank(call, i, out->rank, out->rank));
    if (!full && has_elements(call, part)) full = part;
    length = mf_dim_add(call->sizes, length, part->dims[axis]);
  }
  for (int at = 0; at < out->rank; at++)
    if (at != axis) MF_TRY(agree_beside(call, full, at, &out->dims[at]));
  if (out->rank >= 0) out->dims[axis] = length;
  return MF_OK;
}

static bool concat_axes(const mf_shape_call *call, mf_axis_map *map) {
  int axis;
  if (find_axis(call, call->in[0]->rank, &axis) != MF_OK) return false;
  mf_axes_like_input(call, map);
  map->inputs[0][axis].role = MF_AXIS_PART;
  for (int i = 1; i < call->input_count; i++) memcpy(map->inputs[i], map->inputs[0], sizeof map->inputs[0]);
  return true;
}

static mf_status concat_eval(mf_eval_call *call) {
  int axis;
  MF_TRY(find_axis(call->shape, call->out->rank, &axis));
  MF_TRY(mf_eval_allocate(call, 0));
  int64_t start = 0;
  for (const mf_tensor *part = call->in; part < call->in + call->input_count; start += part++->shape[axis]) {
    mf_tensor place = mf_tensor_slice(call->out, axis, start, part->shape[axis]);
    if (mf_tensor_count(part) != mf_tensor_count(&place))
      return mf_refuse(call, "an empty part leaves a gap in the result");
    if (mf_tensor_count(part)) mf_tensor_copy(&place, part);
  }
  return MF_OK;
}

static void concat_formula(const mf_formula_call *call) {
  mf_expr **parts = MF_NEW(call->exprs->arena, mf_expr *, call->shape->input_count);
  int axis, count = 0;
  if (!parts || find_axis(call->shape, call->shape->out->rank, &axis) != MF_OK) return;
  for (int i = 0; i < call->shape->input_count; i++)
    if (call->in[i]) parts[count++] = call->in[i];
  if (count) call->out[0] = mf_expr_join(parts, count, axis);
}

/* ---- Split ---- */

static bool has_split_list(const mf_shape_call *call) {
  return mf_node_find_attr(call->node, "split") || (call->input_count > 1 && call->in[1]);
}

static mf_status split_by_list(mf_shape_call *call, int axis) {
  int count = call->output_count;
  mf_dim *parts = MF_NEW(call->scratch, mf_dim, count), total = mf_dim_of(0);
  if (!parts) return mf_fail_memory(call->err);
  const mf_attr *list = mf_node_find_attr(call->node, "split");
  int64_t given = list ? list->count : mf_facts_count(call->in[1]);
  if (given >= 0 && given != count)
    return mf_refuse(call, "has %" PRId64 " sizes for %d outputs", given, count);
  bool read = !list && mf_input_dims(call, 1, parts, count) == count;
  for (int i = 0; i < count; i++) {
    mf_dim part = list ? mf_dim_of(list->ints[i]) : read ? parts[i] : mf_dim_unknown();
    MF_TRY(mf_require_size(call, part));
    total = mf_dim_add(call->sizes, total, call->out[i].dims[axis] = part);
  }
  if (call->tensors && mf_dim_is_unknown(total)) return mf_refuse(call, "its sizes overflow");
  return mf_require_equal(call, total, call->in[0]->dims[axis], "the sum of the parts and the whole");
}

/* With num_outputs the parts are rounded up, and the last takes what is left. */
static mf_status split_evenly(mf_shape_call *call, int axis) {
  mf_sizes *sizes = call->sizes;
  mf_dim whole = call->in[0]->dims[axis], count = mf_dim_of(call->output_count), part;
  mf_dim others = mf_dim_of(call->output_count - 1);
  if (mf_node_find_attr(call->node, "num_outputs"))
    part = mf_dim_floor_divide(sizes, mf_dim_add(sizes, whole, others), count);
  else
    MF_TRY(mf_require_quotient(call, whole, count, "equal parts", &part));
  for (int i = 0; i < call->output_count; i++) call->out[i].dims[axis] = part;
  if (mf_node_find_attr(call->node, "num_outputs"))
    call->out[others.constant].dims[axis] = mf_dim_sub(sizes, whole, mf_dim_mul(sizes, part, others));
  return MF_OK;
}

static mf_status split_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  MF_TRY(mf_require_integer(call, 1));
  const mf_attr *count = mf_node_find_attr(call->node, "num_outputs");
  if (count && count->i != call->output_count)
    return mf_refuse(call, "num_outputs is not its number of outputs");
  if (mf_op_attr(call->node->op, "num_outputs") && !count == !has_split_list(call))
    return mf_refuse(call, "needs either sizes or num_outputs");
  if (x->rank < 0) return MF_OK;
  int axis;
  MF_TRY(find_axis(call, x->rank, &axis));
  for (int i = 0; i < call->output_count; i++) mf_shape_set(&call->out[i], x->rank, x->dims);
  return has_split_list(call) ? split_by_list(call, axis) : split_evenly(call, axis);
}

static bool split_axes(const mf_shape_call *call, mf_axis_map *map) {
  int axis;
  if (find_axis(call, call->in[0]->rank, &axis) != MF_OK) return false;
  axes_except(call, map, 1U << axis);
  for (int i = 1; i < call->output_count; i++) {
    map->output_ranks[i] = map->output_ranks[0];
    memcpy(map->outputs[i], map->outputs[0], sizeof map->outputs[0]);
  }
  return true;
}

static mf_status split_eval(mf_eval_call *call) {
  int axis;
  MF_TRY(find_axis(call->shape, call->in->rank, &axis));
  int64_t start = 0;
  for (mf_tensor *part = call->out; part < call->out + call->output_count; start += part++->shape[axis])
    *part = mf_tensor_slice(call->in, axis, start, part->shape[axis]);
  return MF_OK;
}

static void split_formula(const mf_formula_call *call) {
  int axis;
  if (find_axis(call->shape, call->shape->out->rank, &axis) != MF_OK) return;
  int64_t start = 0;
  for (int i = 0; i < call->shape->output_count; i++) {
    const int64_t count = call->shape->out[i].dims[axis].constant;
    if (count) call->out[i] = mf_expr_slice(call->in[0], axis, start, count, 1);
    start += count;
  }
}

/* ---- Slice ---- */

/* The axes that a list of `count` entries is about: those named, or else the first ones. */
typedef struct {
  int count; /* MF_NOT_KNOWN where they are not */
  int axes[MF_MAX_RANK];
  unsigned bits;
} axis_list;

static mf_status list_axes(const mf_shape_call *call, const int64_t *named, int named_count, int count,
                           axis_list *list) {
  int rank = call->in[0]->rank;
  *list = (axis_list){.count = MF_NOT_KNOWN, .bits = ~0U};
  if (named_count == MF_NOT_KNOWN || (named_count < 0 && count < 0)) return MF_OK;
  if (named_count >= 0 && count >= 0 && count != named_count)
    return mf_refuse(call, "its lists differ in length");
  list->count = named_count < 0 ? count : named_count;
  int64_t axes[MF_MAX_RANK];
  for (int i = 0; i < list->count; i++) axes[i] = named_count < 0 ? i : named[i];
  MF_TRY(mf_require_axes(call, axes, list->count, rank, &list->bits));
  for (int i = 0; i < list->count; i++) list->axes[i] = (int)(axes[i] < 0 ? axes[i] + rank : axes[i]);
  return MF_OK;
}

/* A list of integers in either of its forms, as sizes. */
static int read_list(const mf_shape_call *call, const char *name, int input, mf_dim *out, int capacity) {
  const mf_attr *attr = mf_node_find_attr(call->node, name);
  if (!attr) return mf_input_dims(call, input, out, capacity);
  for (int i = 0; i < attr->count && i < capacity; i++) out[i] = mf_dim_of(attr->ints[i]);
  return attr->count > capacity ? MF_NOT_KNOWN : attr->count;
}

typedef struct {
  axis_list list;
  mf_dim starts[MF_MAX_RANK], counts[MF_MAX_RANK]; /* by place in the list */
  int64_t steps[MF_MAX_RANK];
} slice_plan;

/* An index counted from the front, and brought within low to size + beyond. Exporters write "to the end" as a
 * number from INT32_MAX on, which no symbolic size is taken to reach. */
static mf_dim clamp_index(mf_sizes *sizes, mf_dim index, mf_dim size, int low, int beyond) {
  mf_dim first = mf_dim_of(low), last = mf_dim_add(sizes, size, mf_dim_of(beyond));
  bool far = mf_dim_is_fixed(index) && !mf_dim_is_fixed(size);
  if (far && index.constant >= INT32_MAX) return last;
  if (mf_dim_at_least(sizes, index, 0)) return mf_dim_min(sizes, index, last);
  if (mf_dim_at_most(sizes, index, mf_dim_of(-1)) != MF_YES) return mf_dim_unknown();
  index =
      far && index.constant <= -INT32_MAX ? first : mf_dim_max(sizes, mf_dim_add(sizes, index, size), first);
  return beyond < low ? mf_dim_min(sizes, index, last) : index; /* an empty axis has no index 0 */
}

static mf_status plan_axis(const mf_shape_call *call, slice_plan *plan, int i, mf_dim end) {
  mf_dim size = call->in[0]->dims[plan->list.axes[i]];
  int64_t step = plan->steps[i];
  if (step == 0) return mf_refuse(call, "a step is 0");
  if (step < 0 && (mf_dim_is(end, INT32_MAX) || mf_dim_is(end, INT64_MAX)))
    return mf_fail(call->err, MF_EUNSUPPORTED,
                   "runtimes disagree on a backward slice to the largest integer");
  plan->starts[i] = clamp_index(call->sizes, plan->starts[i], size, 0, step < 0 ? -1 : 0);
  end = clamp_index(call->sizes, end, size, step < 0 ? -1 : 0, step < 0 ? -1 : 0);
  plan->counts[i] = mf_steps_between(call->sizes, plan->starts[i], end, step);
  return MF_OK;
}

static mf_status plan_slice(const mf_shape_call *call, slice_plan *plan) {
  for (int i = 1; i < call->input_count; i++) {
    MF_TRY(mf_require_integer(call, i));
    MF_TRY(mf_require_rank(call, i, 1, 1));
  }
  mf_dim ends[MF_MAX_RANK];
  int64_t axes[MF_MAX_RANK];
  int count = read_list(call, "starts", 1, plan->starts, MF_MAX_RANK);
  int end_count = read_list(call, "ends", 2, ends, MF_MAX_RANK);
  int step_count = mf_input_ints(call, 4, plan->steps, MF_MAX_RANK);
  MF_TRY(list_axes(call, axes, mf_call_ints(call, "axes", axes, MF_MAX_RANK), count, &plan->list));
  if (count >= 0 && ((end_count >= 0 && end_count != count) || (step_count >= 0 && step_count != count)))
    return mf_refuse(call, "its lists differ in length");
  for (int i = 0; i < plan->list.count; i++) {
    plan->counts[i] = mf_dim_unknown();
    if (step_count == MF_ABSENT) plan->steps[i] = 1;
    if (count >= 0 && end_count >= 0 && step_count != MF_NOT_KNOWN) MF_TRY(plan_axis(call, plan, i, ends[i]));
  }
  return MF_OK;
}

static mf_status slice_shape(mf_shape_call *call) {
  if (call->in[0]->rank < 0) return MF_OK;
  slice_plan plan;
  MF_TRY(plan_slice(call, &plan));
  MF_TRY(mf_shape_like_input(call));
  if (plan.list.count < 0) mf_shape_set_rank(call->out, call->out->rank);
  for (int i = 0; i < plan.list.count; i++) call->out->dims[plan.list.axes[i]] = plan.counts[i];
  return MF_OK;
}

static bool slice_axes(const mf_shape_call *call, mf_axis_map *map) {
  slice_plan plan;
  return plan_slice(call, &plan) == MF_OK && axes_except(call, map, plan.list.bits);
}

static mf_status slice_eval(mf_eval_call *call) {
  slice_plan plan;
  MF_TRY(plan_slice(call->shape, &plan));
  mf_tensor view = *call->in;
  bool backward = false;
  for (int i = 0; i < plan.list.count; i++) {
    int axis = plan.list.axes[i];
    view = mf_tensor_slice(&view, axis, plan.starts[i].constant, call->out->shape[axis]);
    if (view.shape[axis] > 1) view.strides[axis] *= plan.steps[i];
    backward |= view.strides[axis] < 0;
  }
  if (!backward) {
    *call->out = view;
    return MF_OK;
  }
  MF_TRY(mf_eval_allocate(call, 0)); /* so that no kernel meets a negative stride */
  mf_tensor_copy(call->out, &view);
  return MF_OK;
}

static void slice_formula(const mf_formula_call *call) {
  slice_plan plan;
  if (plan_slice(call->shape, &plan) != MF_OK) return;
  mf_expr *x = call->in[0];
  for (int i = 0; i < plan.list.count; i++) {
    const int64_t count = plan.counts[i].constant;
    x = mf_expr_slice(x, plan.list.axes[i], plan.starts[i].constant, count, count > 1 ? plan.steps[i] : 1);
  }
  call->out[0] = x;
}

/* ---- Pad ---- */

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } pad_mode;

typedef struct {
  axis_list list;
  pad_mode mode;
  mf_dim before[MF_MAX_RANK], after[MF_MAX_RANK]; /* by axis; negative ones cut */
} pad_plan;

static mf_status plan_pad(const mf_shape_call *call, pad_plan *plan) {
  static const char *const modes[] = {"constant", "edge", "reflect", "wrap", NULL};
  MF_TRY(mf_require_choice(call, "mode", modes));
  plan->mode = mf_node_choice(call->node, "mode", modes);
  int rank = call->in[0]->rank;
  mf_dim pads[2 * MF_MAX_RANK];
  int64_t axes[MF_MAX_RANK];
  int count = read_list(call, "pads", 1, pads, MF_COUNT(pads)),
      named = mf_input_ints(call, 3, axes, MF_MAX_RANK);
  MF_TRY(list_axes(call, axes, named, named == MF_ABSENT ? rank : MF_NOT_KNOWN, &plan->list));
  if (count >= 0 && plan->list.count >= 0 && count != 2 * plan->list.count)
    return mf_refuse(call, "has %d pads for %d axes", count, plan->list.count);
  for (int axis = 0; axis < rank; axis++)
    plan->before[axis] = plan->after[axis] = plan->list.bits >> axis & 1 ? mf_dim_unknown() : mf_dim_of(0);
  for (int i = 0; count >= 0 && i < plan->list.count; i++) {
    plan->before[plan->list.axes[i]] = pads[i];
    plan->after[plan->list.axes[i]] = pads[plan->list.count + i];
  }
  return MF_OK;
}

static mf_status pad_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_integer(call, 3));
  MF_TRY(mf_require_same_type(call, 1U << 0 | 1U << 2));
  if (call->input_count > 2) MF_TRY(mf_require_one_element(call, 2, "the value"));
  const mf_facts *x = call->in[0];
  if (x->rank < 0) return MF_OK;
  pad_plan plan;
  MF_TRY(plan_pad(call, &plan));
  call->out->rank = x->rank;
  for (int axis = 0; axis < x->rank; axis++) {
    mf_dim padding = mf_dim_add(call->sizes, plan.before[axis], plan.after[axis]);
    call->out->dims[axis] = mf_dim_add(call->sizes, x->dims[axis], padding);
    MF_TRY(mf_require_size(call, call->out->dims[axis]));
  }
  return MF_OK;
}

static bool pad_axes(const mf_shape_call *call, mf_axis_map *map) {
  pad_plan plan;
  if (plan_pad(call, &plan) != MF_OK) return false;
  unsigned padded = 0;
  for (int axis = 0; axis < call->in[0]->rank; axis++)
    if (!mf_dim_is(plan.before[axis], 0) || !mf_dim_is(plan.after[axis], 0)) padded |= 1U << axis;
  return axes_except(call, map, padded);
}

/* Which of `size` elements a place outside them repeats. */
static int64_t padded_from(pad_mode mode, int64_t at, int64_t size) {
  if (mode == PAD_EDGE || size == 1) return at < 0 ? 0 : size - 1;
  int64_t period = mode == PAD_WRAP ? size : 2 * (size - 1);
  at = (at % period + period) % period;
  return at < size ? at : period - at;
}

/* Widens `filled`, a window on the output, to the whole of one axis. */
static void pad_axis(pad_mode mode, mf_tensor *filled, int axis, int64_t before, int64_t total) {
  int64_t size = filled->shape[axis];
  for (int64_t at = -before; at < total - before; at++) {
    if (at >= 0 && at < size) continue;
    mf_tensor to = mf_tensor_slice(filled, axis, at, 1);
    mf_tensor from = mf_tensor_slice(filled, axis, padded_from(mode, at, size), 1);
    mf_tensor_copy(&to, &from);
  }
  *filled = mf_tensor_slice(filled, axis, -before, total);
}

static int64_t added(mf_dim pad) { return pad.constant > 0 ? pad.constant : 0; }

static mf_status pad_eval(mf_eval_call *call) {
  pad_plan plan;
  MF_TRY(plan_pad(call->shape, &plan));
  mf_tensor kept = *call->in, filled = *call->out, fill;
  double old_value = mf_node_float(call->node, "value");
  fill = call->input_count > 2 && call->in[2].type ? mf_tensor_over(call->in[2].data, kept.type, 0, NULL)
                                                   : mf_tensor_over(&old_value, MF_FLOAT64, 0, NULL);
  mf_tensor_broadcast(&fill, filled.rank, filled.shape, &fill);
  mf_tensor_copy(&filled, &fill);
  for (int axis = 0; axis < kept.rank; axis++) {
    int64_t before = added(plan.before[axis]), after = added(plan.after[axis]);
    if (filled.shape[axis] - before <= after) /* nothing of the input is left */
      return plan.mode == PAD_CONSTANT ? MF_OK : mf_refuse(call, "there is nothing to repeat");
    int64_t size = filled.shape[axis] - before - after;
    kept = mf_tensor_slice(&kept, axis, before - plan.before[axis].constant, size);
    filled = mf_tensor_slice(&filled, axis, before, size);
  }
  mf_tensor_copy(&filled, &kept);
  for (int axis = 0; plan.mode != PAD_CONSTANT && axis < kept.rank; axis++)
    pad_axis(plan.mode, &filled, axis, added(plan.before[axis]), call->out->shape[axis]);
  return MF_OK;
}

/* The `count` places before x along an axis, or those after it. NULL if they would go round x more than once.
 */
static mf_expr *margin(pad_mode mode, mf_expr *x, mf_expr *fill, int axis, int64_t count, bool after) {
  mf_layout shape = x->layout;
  const int64_t size = shape.shape[axis];
  shape.shape[axis] = count;
  if (mode == PAD_CONSTANT) return mf_expr_broadcast(fill, shape.rank, shape.shape);
  if (mode != PAD_EDGE && count > size - (mode == PAD_REFLECT)) return NULL;
  const int64_t step = mode == PAD_EDGE ? 0 : mode == PAD_WRAP ? 1 : -1;
  return mf_expr_slice(x, axis, padded_from(mode, after ? size : -count, size), count, step);
}

static void pad_formula(const mf_formula_call *call) {
  pad_plan plan;
  if (plan_pad(call->shape, &plan) != MF_OK) return;
  mf_expr *x = call->in[0];
  mf_expr *fill = call->shape->input_count > 2 && call->in[2]
                      ? mf_expr_reshape(call->in[2], 0, NULL)
                      : mf_number(call, mf_node_float(call->node, "value"));
  for (int axis = call->shape->out->rank - 1; x && axis >= 0; axis--) {
    const int64_t before = added(plan.before[axis]), after = added(plan.after[axis]);
    const int64_t kept = call->shape->out->dims[axis].constant - before - after;
    if (kept <= 0 || !(x = mf_expr_slice(x, axis, before - plan.before[axis].constant, kept, 1))) return;
    mf_expr *parts[] = {before ? margin(plan.mode, x, fill, axis, before, false) : NULL, x,
                        after ? margin(plan.mode, x, fill, axis, after, true) : NULL};
    x = mf_expr_join(parts + !before, 1 + (before > 0) + (after > 0), axis);
  }
  call->out[0] = x;
}

/* ---- Trilu ---- */

static mf_status trilu_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 2, MF_MAX_RANK));
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_one_element(call, 1, "k"));
  return mf_shape_like_input(call);
}

static mf_status trilu_eval(mf_eval_call *call) {
  const mf_tensor *x = call->in;
  int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1], count = mf_tensor_count(x);
  int64_t diagonal = call->in[1].type ? *(const int64_t *)call->in[1].data : 0;
  bool upper = mf_node_int(call->node, "upper");
  for (int64_t at = 0; at < count; at++) {
    int64_t offset = at % columns - at / columns % rows;
    if (upper ? offset >= diagonal : offset <= diagonal)
      memcpy((int64_t *)call->out->data + at, (const int64_t *)x->data + at, sizeof(int64_t));
  }
  return MF_OK;
}

static void trilu_formula(const mf_formula_call *call) {
  const mf_layout *shape = &call->in[0]->layout;
  const int64_t rows = shape->shape[shape->rank - 2], columns = shape->shape[shape->rank - 1];
  mf_expr *on_diagonal = MF_EXPR_RESHAPE(mf_expr_positions(call->exprs, rows), rows, 1);
  if (call->in[1]) on_diagonal = MF_APPLY(ADD, on_diagonal, mf_expr_reshape(call->in[1], 0, NULL));
  mf_expr *kept = mf_expr_binary(mf_node_int(call->node, "upper") ? MF_DO_AT_LEAST : MF_DO_AT_MOST,
                                 mf_expr_positions(call->exprs, columns), on_diagonal);
  call->out[0] = mf_expr_select(kept, call->in[0], mf_number(call, 0));
}

#define SPLIT_ATTRS MF_INT_ATTR("axis", 0, .axis_of = 1), MF_ATTR("split", INTS, MF_AS_INPUT(1, 13))
#define SPLIT                                                                                                \
  .flags = MF_OP_MOVES, .kind = MF_KIND_SPLIT, MF_ROLES(MF_OPERAND(1, SHAPE, PARTS)), .shape = split_shape,  \
  .axes = split_axes, .eval = split_eval, .formula = split_formula
#define SLICE                                                                                                \
  MF_ATTRS(MF_ATTR("starts", INTS, .required = true, MF_AS_INPUT(1, 10)),                                    \
           MF_ATTR("ends", INTS, .required = true, MF_AS_INPUT(2, 10)),                                      \
           MF_ATTR("axes", INTS, .axis_of = 1, MF_AS_INPUT(3, 10))),                                         \
      .flags = MF_OP_MOVES, .kind = MF_KIND_SLICE,                                                           \
      MF_ROLES(MF_OPERAND(1, INTEGERS, STARTS), MF_OPERAND(2, INTEGERS, ENDS),                               \
               MF_OPERAND(3, INTEGERS, AXES), MF_ROLE(4, INTEGERS)),                                         \
      .shape = slice_shape, .axes = slice_axes, .eval = slice_eval, .formula = slice_formula
#define PAD                                                                                                  \
  MF_ATTRS(MF_STRING_ATTR("mode", "constant"), MF_ATTR("pads", INTS, .required = true, MF_AS_INPUT(1, 11)),  \
           MF_FLOAT_ATTR("value", 0, MF_AS_INPUT(2, 11))),                                                   \
      MF_ROLES(MF_OPERAND(1, INTEGERS, PADS), MF_OPERAND(3, INTEGERS, AXES)),                                \
      .shape = pad_shape, .axes = pad_axes, .eval = pad_eval, .formula = pad_formula

const mf_op mf_slice_ops[] = {
    {MF_OP("Concat", 4, 1, MF_VARIADIC, 1, 1), MF_ATTRS(MF_ATTR("axis", INT, .required = true, .axis_of = 1)),
     .flags = MF_OP_MOVES, .shape = concat_shape, .axes = concat_axes, .eval = concat_eval,
     .formula = concat_formula, .kind = MF_KIND_CONCAT},
    {MF_OP("Split", 2, 1, 1, 1, MF_VARIADIC), MF_ATTRS(SPLIT_ATTRS), SPLIT},
    {MF_OP("Split", 13, 1, 2, 1, MF_VARIADIC), MF_ATTRS(SPLIT_ATTRS), SPLIT},
    {MF_OP("Split", 18, 1, 2, 1, MF_VARIADIC), MF_ATTRS(SPLIT_ATTRS, MF_ATTR("num_outputs", INT)), SPLIT},
    {MF_OP("Slice", 1, 1, 1, 1, 1), SLICE},
    {MF_OP("Slice", 10, 3, 5, 1, 1), SLICE},
    {MF_OP("Pad", 2, 1, 1, 1, 1), PAD},
    {MF_OP("Pad", 11, 2, 3, 1, 1), PAD},
    {MF_OP("Pad", 18, 2, 4, 1, 1), PAD},
    {MF_OP("Trilu", 14, 1, 2, 1, 1), MF_ATTRS(MF_INT_ATTR("upper", 1)), .kind = MF_KIND_TRIANGLE,
     MF_ROLES(MF_ROLE(1, INTEGER)), .shape = trilu_shape, .axes = mf_axes_like_input, .eval = trilu_eval,
     .formula = trilu_formula},
    MF_END_OF_OPS};
