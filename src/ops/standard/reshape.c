/* Reshape. In its target, -1 is what the other sizes leave, and without `allowzero` a 0 copies the input's.
 */
#include "ops/standard/reshape.h"

#include "ir/dim_learn.h"

/* ---- Sizes ---- */

/* Whether each term of `size` has `symbol` as a factor, or a broadcast of it. */
static bool has_factor(mf_dim size, const mf_symbol *symbol) {
  if (size.constant || mf_dim_is_unknown(size)) return false;
  for (int i = 0; size.poly && i < size.poly->count; i++) {
    const mf_monomial *term = &size.poly->terms[i];
    int at = 0;
    while (at < term->degree && !mf_symbol_is_broadcast_of(term->symbols[at], symbol)) at++;
    if (at == term->degree) return false;
  }
  return true;
}

/* Whether `b` is 0 whenever `a` is. */
static bool vanishes_with(const mf_shape_call *call, mf_dim a, mf_dim b) {
  if (a.constant || a.poly->count > 1) return mf_dim_divide(call->sizes, b, a, &(mf_dim){0});
  const mf_monomial *term = a.poly->terms;
  for (int i = 0; i < term->degree; i++) {
    mf_dim factor = mf_dim_of_symbol(call->sizes, term->symbols[i]);
    if (!mf_dim_at_least(call->sizes, factor, 1) && !has_factor(b, term->symbols[i])) return false;
  }
  return true;
}

/* The size that a symbolic target gives an axis; unknown if it may turn out to be 0 or -1 and mean another.
 */
static mf_dim computed_size(const mf_shape_call *call, int axis, mf_dim target, bool zero_copies,
                            bool has_rest) {
  const mf_facts *x = call->in[0];
  if (mf_dim_is_unknown(target) || !(has_rest || mf_dim_at_least(call->sizes, target, 0)))
    return mf_dim_unknown();
  if (!zero_copies || (axis < x->rank && mf_dim_equal(target, x->dims[axis]))) return target;
  if (mf_dim_at_least(call->sizes, target, 1)) return target;
  if (x->rank < 0) return mf_dim_unknown();
  if (axis >= x->rank) { /* there is nothing to copy */
    if (call->assume) mf_sizes_learn_at_most(call->sizes, mf_dim_of(1), target);
    return target;
  }
  /* If it is 0 the tensor is empty, and the size that the exporter meant stands: see docs/shapes.md. */
  return vanishes_with(call, target, mf_dims_product(call->sizes, x->dims, x->rank)) ? target
                                                                                     : mf_dim_unknown();
}

/* The products of the input's sizes and of the output's but the one at `skip`, less the sizes that both have.
 */
static void uncancelled(const mf_shape_call *call, int skip, mf_dim *in_count, mf_dim *out_count,
                        mf_dim *common) {
  const mf_facts *x = call->in[0];
  const mf_shape *out = call->out;
  unsigned cancelled = 0;
  *in_count = *out_count = mf_dim_of(1);
  for (int axis = 0; axis < out->rank; axis++) {
    common[axis] = mf_dim_of(1);
    if (axis == skip) continue;
    int own = 0;
    while (own < x->rank && (cancelled >> own & 1 || !mf_dim_equal(x->dims[own], out->dims[axis]))) own++;
    if (own == x->rank) {
      *out_count = mf_dim_mul(call->sizes, *out_count, out->dims[axis]);
    } else {
      cancelled |= 1U << own;
      common[axis] = out->dims[axis];
    }
  }
  for (int own = 0; own < x->rank; own++)
    if (!(cancelled >> own & 1)) *in_count = mf_dim_mul(call->sizes, *in_count, x->dims[own]);
}

static mf_status require_same_count(const mf_shape_call *call) {
  mf_dim in_count, out_count, common[MF_MAX_RANK];
  uncancelled(call, -1, &in_count, &out_count, common);
  if (mf_dim_equal(in_count, out_count)) return MF_OK;
  mf_dim shared = mf_dims_product(call->sizes, common, call->out->rank); /* which may be 0 */
  return mf_require_equal(call, mf_dim_mul(call->sizes, in_count, shared),
                          mf_dim_mul(call->sizes, out_count, shared), "the numbers of elements");
}

/* Finds the size at `open` from the number of elements. With `needs_elements`, no other size may be 0. */
static mf_status solve_size(const mf_shape_call *call, int open, bool needs_elements) {
  mf_shape *out = call->out;
  for (int axis = 0; needs_elements && axis < out->rank; axis++)
    if (axis != open && mf_require_at_most(call, mf_dim_of(1), out->dims[axis], "") != MF_OK)
      return mf_refuse(call, "-1 is ambiguous beside a size of 0");
  mf_dim in_count, out_count, common[MF_MAX_RANK];
  uncancelled(call, open, &in_count, &out_count, common);
  for (int axis = 0; !mf_dim_is_fixed(out_count) && axis < out->rank; axis++)
    for (int own = 0; axis != open && mf_dim_is(common[axis], 1) && own < call->in[0]->rank; own++)
      mf_hint_if_named_alike(call, call->in[0]->dims[own], out->dims[axis]);
  MF_TRY(mf_require_quotient(call, in_count, out_count, "the number of elements", &out->dims[open]));
  /* The quotient is exact, which says something of the other sizes once a later op has fixed it. */
  return mf_dim_is_fixed(out->dims[open]) ? require_same_count(call) : MF_OK;
}

static bool others_have_elements(const mf_shape_call *call, int open) {
  for (int axis = 0; axis < call->out->rank; axis++)
    if (axis != open && !mf_dim_at_least(call->sizes, call->out->dims[axis], 1)) return false;
  return true;
}

/* A computed target that is neither positive nor -1 is 0, or else the run fails. */
static bool can_only_be_zero(const mf_shape_call *call, mf_dim target) {
  return !mf_dim_is_fixed(target) && mf_dim_at_most(call->sizes, target, mf_dim_of(0)) == MF_YES &&
         mf_dim_same(call->sizes, target, mf_dim_of(-1)) == MF_NO;
}

/* Turns the target in call->out into sizes, and leaves the one at `rest` unknown. */
static mf_status read_target(const mf_shape_call *call, bool zero_copies, int rest) {
  const mf_facts *x = call->in[0];
  for (int axis = 0; axis < call->out->rank; axis++) {
    mf_dim *size = &call->out->dims[axis];
    if (can_only_be_zero(call, *size)) *size = mf_dim_of(0);
    if (axis == rest) {
      *size = mf_dim_unknown();
    } else if (!mf_dim_is_fixed(*size)) {
      *size = computed_size(call, axis, *size, zero_copies, rest >= 0);
    } else if (size->constant < 0) {
      return mf_refuse(call, "its target may have one -1, and no other negative size");
    } else if (size->constant == 0 && zero_copies) {
      if (x->rank >= 0 && axis >= x->rank)
        return mf_refuse(call, "the input has no axis %d for a 0 to copy", axis);
      *size = x->rank < 0 ? mf_dim_unknown() : x->dims[axis];
    }
  }
  return MF_OK;
}

mf_status mf_reshape_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_rank(call, 1, 1, 1));
  mf_shape *out = call->out;
  int rank = mf_input_dims(call, 1, out->dims, MF_MAX_RANK), rest = -1;
  if (rank < 0) return MF_OK;
  out->rank = rank;
  for (int axis = 0; axis < rank; axis++)
    if (mf_dim_is(out->dims[axis], -1)) rest = axis;
  bool zero_copies = !mf_node_int(call->node, "allowzero");
  MF_TRY(read_target(call, zero_copies, rest));
  int open = -1, open_count = 0;
  for (int axis = 0; axis < rank; axis++)
    if (mf_dim_is_unknown(out->dims[axis])) open = axis, open_count++;
  if (call->in[0]->rank < 0 || open_count > 1) return MF_OK;
  if (open_count == 0)
    MF_TRY(require_same_count(call));
  else if (open == rest || others_have_elements(call, open))
    MF_TRY(solve_size(call, open, zero_copies && open == rest));
  if (mf_shape_count(out) == mf_facts_count(call->in[0])) out->elements = call->in[0]->elements;
  return MF_OK;
}

/* ---- Tensors ---- */

/* Gives `out` strides, by cutting each run of axes that is dense in itself into the new axes. */
static bool restride(const mf_tensor *tensor, mf_tensor *out) {
  int next = out->rank - 1;
  for (int axis = tensor->rank - 1; axis >= 0;) {
    int64_t stride = tensor->strides[axis], run = tensor->shape[axis--];
    if (run == 1) continue;
    for (; axis >= 0 && (tensor->shape[axis] == 1 || tensor->strides[axis] == stride * run); axis--)
      run *= tensor->shape[axis];
    int64_t covered = 1;
    for (; covered < run && next >= 0; covered *= out->shape[next--]) out->strides[next] = stride * covered;
    if (covered != run) return false;
  }
  return true;
}

mf_status mf_reshape_eval(mf_eval_call *call) {
  mf_tensor view = mf_tensor_over(call->in->data, call->in->type, call->out->rank, call->out->shape);
  if (mf_tensor_is_contiguous(call->in) || restride(call->in, &view)) {
    *call->out = view;
    return MF_OK;
  }
  MF_TRY(mf_eval_allocate(call, 0));
  view = mf_tensor_over(call->out->data, call->out->type, call->in->rank, call->in->shape);
  mf_tensor_copy(&view, call->in);
  return MF_OK;
}

mf_status mf_tensor_reshape(mf_arena *arena, const mf_tensor *tensor, int rank, const int64_t *shape,
                            mf_tensor *out, mf_error *err) {
  mf_tensor view = mf_tensor_over(tensor->data, tensor->type, rank, shape);
  if (!mf_tensor_is_contiguous(tensor) && !restride(tensor, &view)) {
    mf_tensor copy;
    MF_TRY(mf_tensor_as(arena, tensor, tensor->type, &copy, err));
    view = mf_tensor_over(copy.data, tensor->type, rank, shape);
  }
  *out = view;
  return MF_OK;
}
