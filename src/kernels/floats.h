/* Runs of float32, float16 or bfloat16 elements as float32, for files named NAME.simd.c. */
#pragma once

#include "kernels/simd.h"
#include "kernels/types.h"

/* A whole vector, or the `left` floats that remain. */
VEC_INLINE vec vec_load_some(const void *from, int64_t left) {
  return left >= VEC_LANES ? vec_load(from) : vec_load_first(from, (int)left);
}

VEC_INLINE void vec_store_some(void *to, vec x, int64_t left) {
  if (left >= VEC_LANES)
    vec_store(to, x);
  else
    vec_store_first(to, x, (int)left);
}

/* A vector's worth of neighbouring elements, of a type for which mf_has_kernels. */
VEC_INLINE vec vec_load_as(const void *from, mf_type type) {
  if (type == MF_FLOAT32) return vec_load(from);
  return type == MF_FLOAT16 ? vec_load_float16(from) : vec_load_bfloat16(from);
}

VEC_INLINE void vec_store_as(void *to, vec x, mf_type type) {
  if (type == MF_FLOAT32)
    vec_store(to, x);
  else if (type == MF_FLOAT16)
    vec_store_float16(to, x);
  else
    vec_store_bfloat16(to, x);
}

/* Reads `count` elements that lie `stride` apart, from element `offset` on. */
static inline void read_floats(float *to, const mf_tensor *tensor, int64_t offset, int64_t stride,
                               int64_t count) {
  int64_t i = 0;
  if (stride == 0) {
    vec repeated = vec_splat((float)mf_tensor_float(tensor, offset));
    for (; i < count; i += VEC_LANES) vec_store_some(to + i, repeated, count - i);
  } else if (tensor->type == MF_FLOAT32) {
    const char *from = (const char *)tensor->data + 4 * offset;
    for (; stride == 1 && i < count; i += VEC_LANES)
      vec_store_some(to + i, vec_load_some(from + 4 * i, count - i), count - i);
    for (; i < count; i++) memcpy(to + i, from + 4 * i * stride, sizeof(float));
  } else {
    const char *from = (const char *)tensor->data + 2 * offset;
    for (; stride == 1 && i + VEC_LANES <= count; i += VEC_LANES)
      vec_store(to + i, vec_load_as(from + 2 * i, tensor->type));
    for (; i < count; i++) to[i] = (float)mf_tensor_float(tensor, offset + i * stride);
  }
}

/* The reverse. */
static inline void write_floats(const mf_tensor *tensor, int64_t offset, int64_t stride, const float *from,
                                int64_t count) {
  int64_t i = 0;
  if (tensor->type == MF_FLOAT32) {
    char *to = (char *)tensor->data + 4 * offset;
    for (; stride == 1 && i < count; i += VEC_LANES)
      vec_store_some(to + 4 * i, vec_load_some(from + i, count - i), count - i);
    for (; i < count; i++) memcpy(to + 4 * i * stride, from + i, sizeof(float));
    return;
  }
  char *to = (char *)tensor->data + 2 * offset;
  for (; i < count; i += VEC_LANES) {
    uint16_t halves[VEC_LANES];
    bool whole = stride == 1 && i + VEC_LANES <= count;
    vec_store_as(whole ? (void *)(to + 2 * i) : halves, vec_load_some(from + i, count - i), tensor->type);
    for (int64_t j = 0; !whole && j < VEC_LANES && i + j < count; j++)
      memcpy(to + 2 * (i + j) * stride, halves + j, 2);
  }
}
