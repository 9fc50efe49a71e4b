/* Composing and comparing views. */
#include "analysis/view/view.h"

#include "ops/core/op.h"

#include <string.h>

bool mf_dims_equal(int rank, const mf_dim *a, const mf_dim *b) {
  for (int i = 0; i < rank; i++)
    if (!mf_dim_equal(a[i], b[i])) return false;
  return true;
}

/* Adds a factor at the fast end, keeping the list canonical. */
static bool append(mf_view *view, mf_sizes *sizes, mf_factor factor) {
  if (mf_dim_is(factor.size, 1)) return true;
  if (mf_dim_is(factor.size, 0) || mf_dim_is_unknown(factor.size) || mf_dim_is_unknown(factor.stride))
    return false;
  if (view->count) {
    mf_factor *last = &view->factors[view->count - 1];
    if (mf_dim_equal(last->stride, mf_dim_mul(sizes, factor.size, factor.stride))) {
      *last = (mf_factor){mf_dim_mul(sizes, last->size, factor.size), factor.stride};
      return !mf_dim_is_unknown(last->size);
    }
  }
  if (view->count == MF_VIEW_FACTORS) return false;
  view->factors[view->count++] = factor;
  return true;
}

static bool set_shape(mf_view *view, const mf_facts *facts) {
  if (facts->rank < 0) return false;
  view->rank = facts->rank;
  for (int axis = 0; axis < facts->rank; axis++) view->dims[axis] = facts->dims[axis];
  return true;
}

bool mf_view_start(mf_view *view, mf_sizes *sizes, const mf_facts *source) {
  view->count = 0;
  if (!set_shape(view, source)) return false;
  mf_dim total = mf_dims_product(sizes, view->dims, view->rank);
  return append(view, sizes, (mf_factor){total, mf_dim_of(1)});
}

/* Makes factor `at` two, the faster of size `inner`, if that is a proper divisor. */
static bool split(mf_view *view, mf_sizes *sizes, int at, mf_dim inner) {
  mf_factor *factor = &view->factors[at];
  mf_dim outer;
  if (view->count == MF_VIEW_FACTORS || mf_dim_is(inner, 1) ||
      !mf_dim_divide(sizes, factor->size, inner, &outer) || mf_dim_is(outer, 1))
    return false;
  memmove(factor + 1, factor, (size_t)(view->count++ - at) * sizeof *factor);
  factor[1].size = inner;
  factor[0] = (mf_factor){outer, mf_dim_mul(sizes, inner, factor->stride)};
  return true;
}

bool mf_view_cut_at_outputs(mf_view *view, mf_sizes *sizes, int starts[MF_MAX_RANK + 1]) {
  int taken = 0; /* from the fast end, which splitting does not disturb */
  for (int axis = view->rank; axis--;) {
    for (mf_dim left = view->dims[axis]; !mf_dim_is(left, 1); taken++) {
      int at = view->count - 1 - taken;
      mf_dim rest;
      if (at < 0) return false;
      if (mf_dim_divide(sizes, left, view->factors[at].size, &rest))
        left = rest;
      else if (split(view, sizes, at, left))
        left = mf_dim_of(1);
      else
        return false;
    }
    starts[axis] = taken;
  }
  for (int axis = 0; axis < view->rank; axis++) starts[axis] = view->count - starts[axis];
  starts[view->rank] = view->count;
  return taken == view->count;
}

void mf_view_cut_at_source(mf_view *view, mf_sizes *sizes, const mf_facts *source) {
  mf_dim boundary = mf_dim_of(1), inner;
  for (int axis = source->rank - 1; axis > 0; axis--) {
    boundary = mf_dim_mul(sizes, boundary, source->dims[axis]);
    for (int at = 0; at < view->count; at++) {
      mf_dim stride = view->factors[at].stride;
      if (!mf_dim_is(stride, 0) && mf_dim_divide(sizes, boundary, stride, &inner) &&
          split(view, sizes, at, inner))
        break;
    }
  }
}

/* Output axis i is `repeats[i]` copies of axis `sources[i]`, or of nothing where that is negative. */
static bool rearrange(mf_view *view, mf_sizes *sizes, int rank, const int64_t *sources,
                      const mf_dim *repeats) {
  mf_view old = *view;
  int starts[MF_MAX_RANK + 1];
  if (!mf_view_cut_at_outputs(&old, sizes, starts)) return false;
  view->count = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (repeats && !append(view, sizes, (mf_factor){repeats[axis], mf_dim_of(0)})) return false;
    if (sources[axis] < 0) continue;
    for (int at = starts[sources[axis]]; at < starts[sources[axis] + 1]; at++)
      if (!append(view, sizes, old.factors[at])) return false;
  }
  return true;
}

static bool transpose(mf_view *view, mf_sizes *sizes, const mf_node *node) {
  int64_t perm[MF_MAX_RANK];
  bool is_given = mf_node_ints(node, "perm", perm, MF_MAX_RANK) == view->rank;
  for (int axis = 0; axis < view->rank; axis++)
    perm[axis] = is_given ? (perm[axis] + view->rank) % view->rank : view->rank - 1 - axis;
  return rearrange(view, sizes, view->rank, perm, NULL);
}

static bool repeat(mf_view *view, mf_sizes *sizes, const mf_facts *out, bool is_tile) {
  int64_t sources[MF_MAX_RANK];
  mf_dim repeats[MF_MAX_RANK];
  for (int axis = 0; axis < out->rank; axis++) {
    sources[axis] = axis - (out->rank - view->rank);
    mf_dim size = sources[axis] < 0 ? mf_dim_of(1) : view->dims[sources[axis]];
    if (!mf_dim_divide(sizes, out->dims[axis], size, &repeats[axis])) return false;
    /* An Expand from a size that only may be 1 is two different views. */
    if (!is_tile && !mf_dim_is(size, 1) && !mf_dim_is(repeats[axis], 1)) return false;
  }
  return rearrange(view, sizes, out->rank, sources, repeats);
}

/* Follows the view with an MF_OP_VIEW node. */
static bool extend(mf_view *view, mf_sizes *sizes, const mf_node *node) {
  const mf_facts *out = &node->outputs[0]->facts;
  bool is_tile = mf_node_kind(node) == MF_KIND_TILE;
  if (out->rank < 0) return false;
  if (mf_node_kind(node) == MF_KIND_TRANSPOSE && !transpose(view, sizes, node)) return false;
  if ((is_tile || mf_node_kind(node) == MF_KIND_EXPAND) && !repeat(view, sizes, out, is_tile)) return false;
  return set_shape(view, out);
}

bool mf_view_between(mf_view *view, mf_sizes *sizes, const mf_value *source, const mf_value *value) {
  if (value == source) return mf_view_start(view, sizes, &source->facts);
  return mf_view_between(view, sizes, source, value->producer->inputs[0].value) &&
         extend(view, sizes, value->producer);
}

bool mf_view_of_fit(mf_view *view, const mf_fit *fit) {
  const mf_notation *notation = fit->notation;
  mf_dim strides[MF_COUNT(fit->size)] = {0}, stride = mf_dim_of(1);
  for (int axis = mf_fit_rank(fit, &notation->from); axis--;) {
    mf_group group = mf_fit_axis(fit, &notation->from, axis);
    while (group.count--) {
      int name = group.names[group.count];
      if (!fit->known[name]) return false;
      strides[name] = stride;
      stride = mf_dim_mul(fit->sizes, stride, fit->size[name]);
    }
  }
  view->count = 0;
  view->rank = mf_fit_rank(fit, &notation->to);
  if (view->rank > MF_MAX_RANK) return false;
  for (int axis = 0; axis < view->rank; axis++) {
    mf_group group = mf_fit_axis(fit, &notation->to, axis);
    view->dims[axis] = mf_dim_of(1);
    for (int i = 0; i < group.count; i++) {
      int name = group.names[i];
      if (!fit->known[name] || !append(view, fit->sizes, (mf_factor){fit->size[name], strides[name]}))
        return false;
      view->dims[axis] = mf_dim_mul(fit->sizes, view->dims[axis], fit->size[name]);
    }
  }
  return true;
}

bool mf_view_equal(const mf_view *a, const mf_view *b) {
  if (a->rank != b->rank || a->count != b->count || !mf_dims_equal(a->rank, a->dims, b->dims)) return false;
  for (int i = 0; i < a->count; i++)
    if (!mf_dim_equal(a->factors[i].size, b->factors[i].size) ||
        !mf_dim_equal(a->factors[i].stride, b->factors[i].stride))
      return false;
  return true;
}
