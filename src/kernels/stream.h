/* Copies that write past the caches. The destination is not read first, which saves a third of the traffic.
 * Files of vector code have vec_stream for this. */
#pragma once

#include "tensor/tensor.h"

#ifdef __SSE2__
#include <emmintrin.h>

/* Copies between matrices of one type and shape. False, with nothing done, unless both are row-major and `to`
 * is whole aligned vectors. */
static inline bool mf_stream_matrix(const mf_tensor *to, const mf_tensor *from) {
  int64_t columns = to->shape[1];
  size_t bytes = (size_t)(to->shape[0] * columns * mf_type_bits(to->type) / 8);
  if (to->strides[0] != columns || to->strides[1] != 1 || from->strides[0] != columns ||
      from->strides[1] != 1 || ((uintptr_t)to->data | bytes) % sizeof(__m128i))
    return false;
  for (size_t i = 0; i < bytes / sizeof(__m128i); i++)
    _mm_stream_si128((__m128i *)to->data + i, _mm_loadu_si128((const __m128i_u *)from->data + i));
  return true;
}

/* A thread calls this before another may read what it has streamed. */
static inline void mf_stream_end(void) { _mm_sfence(); }

#else
static inline bool mf_stream_matrix(const mf_tensor *to, const mf_tensor *from) {
  (void)to, (void)from;
  return false;
}
static inline void mf_stream_end(void) {}
#endif
