/* Stepping through several strided tensors together. */
#include "ops/core/walk.h"

static int64_t broadcast_stride(const mf_tensor *tensor, int from_end) {
  int axis = tensor->rank - from_end;
  return axis < 0 || tensor->shape[axis] == 1 ? 0 : tensor->strides[axis];
}

void mf_walk_start(mf_walk *walk, int count, const mf_tensor *const *tensors) {
  const mf_tensor *whole = tensors[0];
  walk->tensors = count;
  walk->rank = 0;
  walk->done = mf_tensor_count(whole) == 0;
  for (int from_end = 1; !walk->done && from_end <= whole->rank; from_end++) {
    int64_t size = whole->shape[whole->rank - from_end];
    if (size == 1) continue;
    int axis = walk->rank;
    bool merges = axis > 0;
    for (int t = 0; t < count; t++) {
      walk->strides[axis][t] = broadcast_stride(tensors[t], from_end);
      merges = merges && walk->strides[axis][t] == walk->strides[axis - 1][t] * walk->sizes[axis - 1];
    }
    if (merges) {
      walk->sizes[axis - 1] *= size;
    } else {
      walk->sizes[axis] = size;
      walk->index[axis] = 0;
      walk->rank++;
    }
  }
  walk->length = walk->rank ? walk->sizes[0] : 1;
  for (int t = 0; t < count; t++) {
    walk->at[t] = 0;
    walk->step[t] = walk->rank ? walk->strides[0][t] : 0;
  }
}

void mf_walk_next(mf_walk *walk) {
  for (int axis = 1; axis < walk->rank; axis++) {
    bool wraps = ++walk->index[axis] == walk->sizes[axis];
    int64_t move = wraps ? 1 - walk->sizes[axis] : 1;
    for (int t = 0; t < walk->tensors; t++) walk->at[t] += move * walk->strides[axis][t];
    if (!wraps) return;
    walk->index[axis] = 0;
  }
  walk->done = true;
}
