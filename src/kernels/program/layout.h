/* Layouts: where the element at each index lies. A view of a tensor is a layout over its row-major order. */
#pragma once

#include "tensor/tensor.h"

/* More than a tensor has, since an axis may be split to follow a Reshape. */
enum { MF_LAYOUT_AXES = MF_MAX_RANK + 4 };

typedef struct {
  int rank;
  int64_t offset, shape[MF_LAYOUT_AXES], strides[MF_LAYOUT_AXES];
} mf_layout;

mf_layout mf_layout_dense(int rank, const int64_t *shape);
mf_layout mf_layout_of(const mf_tensor *tensor);
int64_t mf_layout_count(const mf_layout *layout);
/* Whether it visits the offsets 0, 1, 2 ... in turn. */
bool mf_layout_is_dense(const mf_layout *layout);
/* Whether two layouts of one shape put each element in the same place. */
bool mf_layout_same_places(const mf_layout *a, const mf_layout *b);
/* Whether some axis repeats its elements, by a stride of 0. */
bool mf_layout_repeats(const mf_layout *layout);
/* Makes two axes of one, of which the second has the size `inner`. There must be room for it. */
void mf_layout_split(mf_layout *layout, int axis, int64_t inner);
void mf_layout_drop(mf_layout *layout, int axis);
/* Whether stepping past the end of the next axis is a step along this one. */
static inline bool mf_layout_can_merge(const mf_layout *layout, int axis) {
  return layout->strides[axis] == layout->strides[axis + 1] * layout->shape[axis + 1];
}
void mf_layout_merge(mf_layout *layout, int axis);

/* How an axis must be split before two layouts compose; `inner` is 0 if no split helps. */
typedef struct {
  int axis;
  int64_t inner;
} mf_split;

/* Where the elements of `view` lie, given that it is a view of a tensor which has the layout `base`. False if
 * strides cannot say that: a row of 6 cannot stride through a transposed [2,3], though [3,2] can. */
bool mf_layout_compose(const mf_layout *view, const mf_layout *base, mf_layout *out, mf_split *split);
