/* Copying between strided tensors: axes are merged into the longest runs, and each run is one tight loop. */
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

/* Elements of a run that a transpose copies before it moves on, so that the lines it reads stay cached. */
enum { STRIP = 32 };

/* A size, and its stride in each tensor. */
typedef struct {
  int64_t size, to, from;
} copy_axis;

/* Leaves the axes innermost first, without those of size 1, and at least two of them. */
static int merge_axes(const mf_tensor *to, const mf_tensor *from, copy_axis *axes) {
  int rank = 0;
  for (int i = to->rank - 1; i >= 0; i--) {
    copy_axis axis = {to->shape[i], to->strides[i], from->strides[i]};
    if (axis.size == 1) continue;
    copy_axis *inner = &axes[rank ? rank - 1 : 0];
    if (rank && axis.to == inner->to * inner->size && axis.from == inner->from * inner->size)
      inner->size *= axis.size;
    else
      axes[rank++] = axis;
  }
  while (rank < 2) axes[rank++] = (copy_axis){1, 1, 1};
  return rank;
}

static inline void move_run(char *to, const char *from, copy_axis run, int64_t bytes) {
  for (int64_t i = 0; i < run.size; i++)
    memcpy(to + i * run.to * bytes, from + i * run.from * bytes, (size_t)bytes);
}

/* Through memcpy, since a model's weights need not be aligned. */
#define CONVERT_RUN(to_type, from_type)                                                                      \
  for (int64_t i = 0; i < run.size; i++) {                                                                   \
    from_type value;                                                                                         \
    memcpy(&value, source + i * run.from * from_bytes, sizeof value);                                        \
    memcpy(target + i * run.to * to_bytes, &(to_type){(to_type)value}, sizeof(to_type));                     \
  }

static void copy_run(const mf_tensor *to, const mf_tensor *from, int64_t to_at, int64_t from_at,
                     copy_axis run) {
  int64_t to_bytes = mf_type_bits(to->type) / 8, from_bytes = mf_type_bits(from->type) / 8;
  char *target = (char *)to->data + to_at * to_bytes;
  const char *source = (const char *)from->data + from_at * from_bytes;
  if (to->type == from->type && to_bytes) {
    /* Each constant size makes memcpy a single move. */
    if (run.to == 1 && run.from == 1)
      memmove(target, source, (size_t)(run.size * to_bytes));
    else if (to_bytes == 1)
      move_run(target, source, run, 1);
    else if (to_bytes == 2)
      move_run(target, source, run, 2);
    else if (to_bytes == 4)
      move_run(target, source, run, 4);
    else if (to_bytes == 8)
      move_run(target, source, run, 8);
    else
      move_run(target, source, run, to_bytes);
  } else if (to->type == MF_FLOAT64 && from->type == MF_FLOAT32) {
    CONVERT_RUN(double, float)
  } else if (to->type == MF_FLOAT32 && from->type == MF_FLOAT64) {
    CONVERT_RUN(float, double)
  } else if (to->type == MF_BOOL && from->type == MF_INT64) { /* masks, which grow as a length's square */
    CONVERT_RUN(bool, int64_t)
  } else if (to->type == MF_INT64 && from->type == MF_INT8) { /* quantized weights, which checks widen */
    CONVERT_RUN(int64_t, int8_t)
  } else if (to->type == MF_INT64 && from->type == MF_UINT8) {
    CONVERT_RUN(int64_t, uint8_t)
  } else if ((to->type == MF_INT8 || to->type == MF_UINT8) && from->type == MF_INT64) {
    CONVERT_RUN(uint8_t, int64_t)
  } else if (mf_type_is_float(from->type) || (from->type == MF_UINT64 && mf_type_is_float(to->type))) {
    for (int64_t i = 0; i < run.size; i++)
      mf_tensor_set_float(to, to_at + i * run.to, mf_tensor_float(from, from_at + i * run.from));
  } else {
    for (int64_t i = 0; i < run.size; i++)
      mf_tensor_set_int(to, to_at + i * run.to, mf_tensor_int(from, from_at + i * run.from));
  }
}

/* If the source is dense along an outer axis, makes that the second one and returns true. */
static bool pair_transposed_axes(copy_axis *axes, int rank) {
  if (llabs(axes[0].from) <= 1) return false;
  for (int i = 1; i < rank; i++) {
    if (axes[i].from != 1 || axes[i].size == 1) continue;
    copy_axis dense = axes[i];
    axes[i] = axes[1];
    axes[1] = dense;
    return true;
  }
  return false;
}

void mf_tensor_copy(const mf_tensor *to, const mf_tensor *from) {
  if (mf_tensor_count(to) == 0) return;
  copy_axis axes[MF_MAX_RANK];
  int rank = merge_axes(to, from, axes);
  int64_t strip = pair_transposed_axes(axes, rank) ? STRIP : axes[0].size;
  int64_t index[MF_MAX_RANK] = {0}, to_at = 0, from_at = 0;
  for (;;) {
    for (int64_t start = 0; start < axes[0].size; start += strip) {
      copy_axis run = axes[0];
      run.size = run.size - start < strip ? run.size - start : strip;
      for (int64_t row = 0; row < axes[1].size; row++)
        copy_run(to, from, to_at + row * axes[1].to + start * run.to,
                 from_at + row * axes[1].from + start * run.from, run);
    }
    int axis = 2;
    for (; axis < rank && ++index[axis] == axes[axis].size; axis++) {
      index[axis] = 0;
      to_at -= (axes[axis].size - 1) * axes[axis].to;
      from_at -= (axes[axis].size - 1) * axes[axis].from;
    }
    if (axis == rank) return;
    to_at += axes[axis].to;
    from_at += axes[axis].from;
  }
}
