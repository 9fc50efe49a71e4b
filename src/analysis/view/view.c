/* Composing and comparing views. */
#include "analysis/view/view.h"

#include <string.h>

bool mf_view_append(mf_view *view, mf_sizes *sizes, mf_factor factor) {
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

void mf_view_set_shape(mf_view *view, int rank, const mf_dim *dims) {
  view->rank = rank;
  for (int axis = 0; axis < rank; axis++) view->dims[axis] = dims[axis];
}

bool mf_view_start(mf_view *view, mf_sizes *sizes, const mf_facts *source) {
  view->count = 0;
  view->offset = mf_dim_of(0);
  if (source->rank < 0) return false;
  mf_view_set_shape(view, source->rank, source->dims);
  mf_dim total = mf_dims_product(sizes, view->dims, view->rank);
  return mf_view_append(view, sizes, (mf_factor){total, mf_dim_of(1)});
}

bool mf_view_is_reshape(const mf_view *view) {
  return view->count == 0 || (view->count == 1 && mf_dim_is(view->factors[0].stride, 1));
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

int mf_factors_in_source_order(const mf_factor *factors, int count, mf_sizes *sizes, int *order) {
  int held = 0;
  for (int i = 0; i < count; i++) held += !mf_dim_is(factors[i].stride, 0);
  mf_dim stride = mf_dim_of(1);
  for (int place = held; place--;) {
    int i = 0;
    while (i < count && !mf_dim_equal(factors[i].stride, stride)) i++;
    if (i == count) return -1;
    order[place] = i;
    stride = mf_dim_mul(sizes, stride, factors[i].size);
  }
  return held;
}

bool mf_view_rearrange(mf_view *view, mf_sizes *sizes, int rank, const int64_t *sources,
                       const mf_dim *repeats) {
  mf_view old = *view;
  int starts[MF_MAX_RANK + 1];
  if (!mf_view_cut_at_outputs(&old, sizes, starts)) return false;
  view->count = 0;
  view->rank = rank;
  for (int axis = 0; axis < rank; axis++) {
    view->dims[axis] = sources[axis] < 0 ? mf_dim_of(1) : old.dims[sources[axis]];
    if (repeats && !mf_dim_is(repeats[axis], 1)) {
      view->dims[axis] = mf_dim_mul(sizes, view->dims[axis], repeats[axis]);
      if (!mf_view_append(view, sizes, (mf_factor){repeats[axis], mf_dim_of(0)})) return false;
    }
    if (sources[axis] < 0) continue;
    for (int at = starts[sources[axis]]; at < starts[sources[axis] + 1]; at++)
      if (!mf_view_append(view, sizes, old.factors[at])) return false;
  }
  return true;
}

/* ---- Slices ---- */

static void skip(mf_view *view, mf_sizes *sizes, mf_dim index, mf_dim stride) {
  view->offset = mf_dim_add(sizes, view->offset, mf_dim_mul(sizes, index, stride));
}

/* Narrows the `n` factors of an axis to a run of `count` indices from `start`. */
static bool keep_run(mf_view *view, mf_sizes *sizes, mf_factor *factors, int n, mf_dim start, mf_dim count) {
  if (!n) return true;
  mf_dim block = mf_dim_of(1), blocks, first;
  for (int i = 1; i < n; i++) block = mf_dim_mul(sizes, block, factors[i].size);
  if (mf_dim_divide(sizes, count, block, &blocks) && mf_dim_divide(sizes, start, block, &first)) {
    skip(view, sizes, first, factors->stride);
    factors->size = blocks;
    return true;
  }
  /* Otherwise the run has to lie within one index of the slowest factor. */
  if (!mf_dim_is_fixed(start) || !mf_dim_is_fixed(count) || !mf_dim_is_fixed(block) ||
      start.constant % block.constant + count.constant > block.constant)
    return false;
  skip(view, sizes, mf_dim_of(start.constant / block.constant), factors->stride);
  factors->size = mf_dim_of(1);
  return keep_run(view, sizes, factors + 1, n - 1, mf_dim_of(start.constant % block.constant), count);
}

bool mf_view_slice(mf_view *view, mf_sizes *sizes, int axis, mf_dim start, mf_dim count, int64_t step) {
  mf_view old = *view;
  int starts[MF_MAX_RANK + 1];
  if (!mf_view_cut_at_outputs(&old, sizes, starts)) return false;
  int n = starts[axis + 1] - starts[axis];
  if (step > 1 && n) {
    mf_factor *fastest = &old.factors[starts[axis + 1] - 1];
    if (!mf_dim_is_fixed(start) ||
        (n > 1 && !mf_dim_divide(sizes, fastest->size, mf_dim_of(step), &fastest->size)))
      return false;
    skip(view, sizes, mf_dim_of(start.constant % step), fastest->stride);
    fastest->stride = mf_dim_mul(sizes, fastest->stride, mf_dim_of(step));
    start.constant /= step;
  }
  if (mf_dim_is(count, 0) || !keep_run(view, sizes, old.factors + starts[axis], n, start, count))
    return false;
  view->count = 0;
  view->dims[axis] = count;
  for (int at = 0; at < old.count; at++)
    if (!mf_view_append(view, sizes, old.factors[at])) return false;
  return !mf_dim_is_unknown(view->offset);
}

/* ---- Notations ---- */

/* Takes `size` indices off the fast end of a view, and gives the stride at which they lie in its source. */
static bool take(mf_view *rest, mf_sizes *sizes, mf_dim size, mf_dim *stride) {
  *stride = mf_dim_of(0);
  if (mf_dim_is(size, 1)) return true;
  if (!rest->count) return false;
  mf_factor *fastest = &rest->factors[rest->count - 1];
  *stride = fastest->stride;
  if (mf_dim_equal(fastest->size, size)) {
    rest->count--;
    return true;
  }
  fastest->stride = mf_dim_mul(sizes, fastest->stride, size);
  return mf_dim_divide(sizes, fastest->size, size, &fastest->size);
}

/* Gives each name on the left its stride, and each part of a sum its start. `first` is used up; without it
 * the source is row-major. */
static bool place_names(const mf_fit *fit, mf_view *first, mf_dim *strides, mf_dim *starts) {
  mf_dim next = mf_dim_of(1);
  for (int axis = mf_fit_rank(fit, &fit->notation->from); axis--;) {
    mf_group group = mf_fit_axis(fit, &fit->notation->from, axis);
    mf_dim total = mf_dim_of(0);
    for (int i = 0; i < group.count; i++) {
      if (!fit->known[group.names[i]]) return false;
      if (!group.is_sum) continue;
      starts[group.names[i]] = total;
      total = mf_dim_add(fit->sizes, total, fit->size[group.names[i]]);
    }
    for (int i = group.is_sum ? 1 : group.count; i--;) {
      mf_dim size = group.is_sum ? total : fit->size[group.names[i]], *stride = &strides[group.names[i]];
      if (first && !take(first, fit->sizes, size, stride)) return false;
      if (first) continue;
      *stride = next;
      next = mf_dim_mul(fit->sizes, next, size);
    }
    for (int i = 1; group.is_sum && i < group.count; i++) strides[group.names[i]] = strides[group.names[0]];
  }
  return true;
}

static bool write_view(mf_view *view, const mf_fit *fit, mf_view *first) {
  const mf_notation *notation = fit->notation;
  mf_dim strides[MF_COUNT(fit->size)] = {0}, starts[MF_NOTATION_NAMES] = {0};
  if (!place_names(fit, first, strides, starts)) return false;
  view->count = 0;
  view->offset = first ? first->offset : mf_dim_of(0);
  view->rank = mf_fit_rank(fit, &notation->to);
  if (view->rank > MF_MAX_RANK) return false;
  for (int axis = 0; axis < view->rank; axis++) {
    mf_group group = mf_fit_axis(fit, &notation->to, axis);
    view->dims[axis] = mf_dim_of(1);
    for (int i = 0; i < group.count; i++) {
      int name = group.names[i];
      if (!fit->known[name] || !mf_view_append(view, fit->sizes, (mf_factor){fit->size[name], strides[name]}))
        return false;
      view->dims[axis] = mf_dim_mul(fit->sizes, view->dims[axis], fit->size[name]);
      if (notation->slices && name < MF_NOTATION_NAMES) skip(view, fit->sizes, starts[name], strides[name]);
    }
  }
  return true;
}

bool mf_view_of_fit(mf_view *view, const mf_fit *fit) { return write_view(view, fit, NULL); }

bool mf_view_of_fit_after(mf_view *view, const mf_fit *fit, const mf_view *first) {
  mf_view rest = *first;
  return write_view(view, fit, &rest);
}

bool mf_view_equal(const mf_view *a, const mf_view *b) {
  if (a->rank != b->rank || a->count != b->count || !mf_dims_equal(a->rank, a->dims, b->dims) ||
      !mf_dim_equal(a->offset, b->offset))
    return false;
  for (int i = 0; i < a->count; i++)
    if (!mf_dim_equal(a->factors[i].size, b->factors[i].size) ||
        !mf_dim_equal(a->factors[i].stride, b->factors[i].stride))
      return false;
  return true;
}
