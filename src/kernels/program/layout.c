/* Splitting, merging and composing layouts. */
#include "kernels/program/layout.h"

#include <stdlib.h>
#include <string.h>

mf_layout mf_layout_dense(int rank, const int64_t *shape) {
  mf_layout layout = {.rank = rank};
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; stride *= shape[axis--]) {
    layout.shape[axis] = shape[axis];
    layout.strides[axis] = stride;
  }
  return layout;
}

mf_layout mf_layout_of(const mf_tensor *tensor) {
  mf_layout layout = {.rank = tensor->rank};
  memcpy(layout.shape, tensor->shape, sizeof tensor->shape);
  memcpy(layout.strides, tensor->strides, sizeof tensor->strides);
  return layout;
}

int64_t mf_layout_count(const mf_layout *layout) {
  int64_t count = 1;
  for (int axis = 0; axis < layout->rank; axis++) count *= layout->shape[axis];
  return count;
}

bool mf_layout_is_dense(const mf_layout *layout) {
  int64_t stride = 1;
  for (int axis = layout->rank - 1; axis >= 0; stride *= layout->shape[axis--])
    if (layout->shape[axis] > 1 && layout->strides[axis] != stride) return false;
  return layout->offset == 0;
}

bool mf_layout_same_places(const mf_layout *a, const mf_layout *b) {
  for (int axis = 0; axis < a->rank; axis++)
    if (a->strides[axis] != b->strides[axis]) return false;
  return a->offset == b->offset;
}

bool mf_layout_repeats(const mf_layout *layout) {
  for (int axis = 0; axis < layout->rank; axis++)
    if (layout->shape[axis] > 1 && layout->strides[axis] == 0) return true;
  return false;
}

void mf_layout_split(mf_layout *layout, int axis, int64_t inner) {
  for (int later = layout->rank++; later > axis; later--) {
    layout->shape[later] = layout->shape[later - 1];
    layout->strides[later] = layout->strides[later - 1];
  }
  layout->shape[axis] /= inner;
  layout->strides[axis] *= inner;
  layout->shape[axis + 1] = inner;
}

void mf_layout_drop(mf_layout *layout, int axis) {
  for (layout->rank--; axis < layout->rank; axis++) {
    layout->shape[axis] = layout->shape[axis + 1];
    layout->strides[axis] = layout->strides[axis + 1];
  }
}

void mf_layout_merge(mf_layout *layout, int axis) {
  layout->shape[axis + 1] *= layout->shape[axis];
  mf_layout_drop(layout, axis);
}

/* The same elements in the same order, on as few axes as the strides allow. */
static mf_layout simplified(const mf_layout *layout) {
  mf_layout simple = {.offset = layout->offset};
  for (int axis = 0; axis < layout->rank; axis++) {
    if (layout->shape[axis] == 1) continue;
    simple.shape[simple.rank] = layout->shape[axis];
    simple.strides[simple.rank++] = layout->strides[axis];
    if (simple.rank > 1 && mf_layout_can_merge(&simple, simple.rank - 2))
      mf_layout_merge(&simple, simple.rank - 2);
  }
  return simple;
}

/* The view's offset and each of its strides is written as an index of the base, as digits of a mixed radix.
 * Strides compose if adding those up never carries from one digit to the next. */
bool mf_layout_compose(const mf_layout *view, const mf_layout *base, mf_layout *out, mf_split *split) {
  const mf_layout simple = simplified(base), radix = mf_layout_dense(simple.rank, simple.shape);
  mf_layout composed = {.rank = view->rank, .offset = simple.offset};
  memcpy(composed.shape, view->shape, sizeof view->shape);
  *split = (mf_split){0};
  bool fits = true;
  for (int digit = 0; digit < simple.rank; digit++) {
    const int64_t size = simple.shape[digit], unit = radix.strides[digit];
    int64_t lowest = view->offset / unit % size, highest = lowest;
    composed.offset += lowest * simple.strides[digit];
    for (int axis = 0; axis < view->rank; axis++) {
      const int64_t length = view->shape[axis], step = length > 1 ? view->strides[axis] / unit % size : 0;
      composed.strides[axis] += step * simple.strides[digit];
      *(step < 0 ? &lowest : &highest) += step * (length - 1);
      int64_t period = step && size % step == 0 ? size / llabs(step) : 0;
      if (period && length > period && length % period == 0) *split = (mf_split){axis, period};
    }
    fits &= lowest >= 0 && highest < size;
  }
  if (fits) *out = composed;
  return fits;
}
