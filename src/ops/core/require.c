/* What shape rules are built from: requirements on types, ranks and sizes, and broadcasting. */
#include "ir/dim_learn.h"
#include "ops/core/define.h"

#include <inttypes.h>

#define TEXT(d) mf_dim_text(call->scratch, d)

static mf_type type_of(const mf_shape_call *call, int input) {
  return mf_input_facts(call, input) ? call->in[input]->type : MF_UNDEFINED;
}

bool mf_ranks_known(const mf_shape_call *call) {
  for (int i = 0; i < call->input_count; i++)
    if (call->in[i] && call->in[i]->rank < 0) return false;
  return true;
}

mf_status mf_require_rank(const mf_shape_call *call, int input, int least, int most) {
  int rank = mf_input_facts(call, input) ? call->in[input]->rank : -1;
  if (rank < 0 || (rank >= least && rank <= most)) return MF_OK;
  return mf_refuse(call, "input %d has %d axes, and must have %s%d", input + 1, rank,
                   least == most  ? ""
                   : rank < least ? "at least "
                                  : "at most ",
                   rank < least ? least : most);
}

mf_status mf_require_float(const mf_shape_call *call, int input) {
  mf_type type = type_of(call, input);
  if (!type || mf_type_is_float(type)) return MF_OK;
  return mf_refuse(call, "input %d is %s, and must be floating-point", input + 1, mf_type_name(type));
}

mf_status mf_require_integer(const mf_shape_call *call, int input) {
  mf_type type = type_of(call, input);
  if (!type || mf_type_is_integer(type)) return MF_OK;
  return mf_refuse(call, "input %d is %s, and must be an integer", input + 1, mf_type_name(type));
}

mf_status mf_require_same_type(const mf_shape_call *call, unsigned inputs) {
  int first = -1;
  for (int i = 0; i < call->input_count; i++) {
    if (!(inputs >> (i < 31 ? i : 31) & 1) || !type_of(call, i)) continue;
    if (first < 0) first = i;
    if (call->in[i]->type != call->in[first]->type)
      return mf_refuse(call, "input %d is %s, but input %d is %s", first + 1,
                       mf_type_name(call->in[first]->type), i + 1, mf_type_name(call->in[i]->type));
  }
  if (inputs == ~0U && first > 0 && !call->out->type) call->out->type = call->in[first]->type;
  return MF_OK;
}

/* ---- Sizes ---- */

mf_status mf_require_equal(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what) {
  if (mf_dim_equal(a, b)) return MF_OK;
  /* The same rule may just have learnt something of them. */
  if (mf_dim_same(call->sizes, mf_dim_resolve(call->sizes, a), mf_dim_resolve(call->sizes, b)) == MF_NO)
    return mf_refuse(call, "%s differ: %s and %s", what, TEXT(a), TEXT(b));
  mf_hint_if_named_alike(call, a, b); /* equal sums or products say nothing of their terms, but names may */
  if (call->assume) mf_sizes_learn_equal(call->sizes, a, b);
  return MF_OK;
}

mf_status mf_require_at_most(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what) {
  mf_answer answer = mf_dim_at_most(call->sizes, a, b);
  if (answer == MF_NO) return mf_refuse(call, "%s is %s, which is more than %s", what, TEXT(a), TEXT(b));
  if (answer == MF_UNKNOWN && call->assume) mf_sizes_learn_at_most(call->sizes, a, b);
  return MF_OK;
}

mf_status mf_require_size(const mf_shape_call *call, mf_dim size) {
  if (mf_require_at_most(call, mf_dim_of(0), size, "") == MF_OK) return MF_OK;
  return mf_refuse(call, "size %s is negative", TEXT(size));
}

mf_status mf_require_broadcasts_to(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what) {
  if (mf_dim_is(a, 1) || mf_dim_equal(a, b)) return MF_OK;
  if (mf_dim_one_forces_one(call->sizes, a, b)) return mf_require_equal(call, a, b, what);
  return call->assume ? mf_require_equal(call, mf_dim_broadcast(call->sizes, a, b), b, what) : MF_OK;
}

mf_status mf_require_quotient(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what, mf_dim *out) {
  if (mf_dim_divide(call->sizes, a, b, out)) return MF_OK;
  if (mf_dim_is(b, 0) || (mf_dim_is_fixed(a) && mf_dim_is_fixed(b)))
    return mf_refuse(call, "%s: %s is not a multiple of %s", what, TEXT(a), TEXT(b));
  if (call->assume && mf_dim_is_fixed(b)) mf_sizes_learn_multiple(call->sizes, a, b.constant);
  *out = mf_dim_floor_divide(call->sizes, a, b);
  return MF_OK;
}

mf_status mf_require_axis(const mf_shape_call *call, int64_t axis, int rank, int *out) {
  if (axis < -rank || axis >= rank)
    return mf_refuse(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
  *out = (int)(axis < 0 ? axis + rank : axis);
  return MF_OK;
}

mf_status mf_require_axes(const mf_shape_call *call, const int64_t *axes, int count, int rank,
                          unsigned *out) {
  *out = 0;
  for (int i = 0; i < count; i++) {
    int axis;
    MF_TRY(mf_require_axis(call, axes[i], rank, &axis));
    if (*out >> axis & 1) return mf_refuse(call, "axis %d is named twice", axis);
    *out |= 1U << axis;
  }
  return MF_OK;
}

mf_dim mf_steps_between(mf_sizes *sizes, mf_dim start, mf_dim limit, int64_t step) {
  mf_dim span = step > 0 ? mf_dim_sub(sizes, limit, start) : mf_dim_sub(sizes, start, limit);
  span = mf_dim_max(sizes, span, mf_dim_of(0));
  if (step == 1 || step == -1) return span;
  mf_dim stride = mf_dim_of(step > 0 ? step : step == INT64_MIN ? INT64_MAX : -step), one = mf_dim_of(1);
  return mf_dim_add(sizes, mf_dim_floor_divide(sizes, mf_dim_sub(sizes, span, one), stride), one);
}

/* ---- Shapes ---- */

void mf_shape_set(mf_shape *shape, int rank, const mf_dim *dims) {
  shape->rank = rank < 0 || rank > MF_MAX_RANK ? -1 : rank;
  for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = dims[axis];
}

void mf_shape_set_rank(mf_shape *shape, int64_t rank) {
  shape->rank = rank < 0 || rank > MF_MAX_RANK ? -1 : (int)rank;
  for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = mf_dim_unknown();
}

int64_t mf_shape_count(const mf_shape *shape) {
  return mf_facts_count(&(mf_facts){.rank = shape->rank, .dims = shape->dims});
}

mf_status mf_broadcast_dim(const mf_shape_call *call, mf_dim a, mf_dim b, mf_dim *out) {
  if (a.poly && b.poly && !mf_dim_equal(a, b)) {
    mf_hint_if_named_alike(call, a, b);
    a = mf_dim_resolve(call->sizes, a);
    b = mf_dim_resolve(call->sizes, b);
  }
  if (!mf_dim_equal(a, b) && !mf_dim_is(a, 1) && !mf_dim_is(b, 1) &&
      mf_dim_one_forces_one(call->sizes, a, b) && mf_dim_one_forces_one(call->sizes, b, a))
    MF_TRY(mf_require_equal(call, a, b, "broadcast sizes"));
  *out = mf_dim_broadcast(call->sizes, a, b);
  return MF_OK;
}

mf_status mf_broadcast_into(const mf_shape_call *call, mf_shape *shape, int rank, const mf_dim *dims) {
  if (rank < 0 || rank > MF_MAX_RANK) shape->rank = -1;
  if (shape->rank < 0) return MF_OK;
  int wider = rank > shape->rank ? rank : shape->rank;
  for (int back = 1; back <= wider; back++) {
    mf_dim own = back <= shape->rank ? shape->dims[shape->rank - back] : mf_dim_of(1);
    if (back <= rank) MF_TRY(mf_broadcast_dim(call, own, dims[rank - back], &own));
    shape->dims[wider - back] = own;
  }
  shape->rank = wider;
  return MF_OK;
}

mf_status mf_shape_like_input(mf_shape_call *call) {
  mf_shape_set(call->out, call->in[0]->rank, call->in[0]->dims);
  return MF_OK;
}

mf_status mf_shape_broadcast(mf_shape_call *call) {
  call->out->rank = 0;
  for (int i = 0; i < call->input_count; i++)
    if (call->in[i]) MF_TRY(mf_broadcast_into(call, call->out, call->in[i]->rank, call->in[i]->dims));
  return MF_OK;
}
