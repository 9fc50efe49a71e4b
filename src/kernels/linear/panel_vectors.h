/* A row of a panel as vectors, for files named NAME.simd.c. */
#pragma once

#include "kernels/floats.h"
#include "kernels/linear/panels.h"

/* With this many vectors across a panel, the sums of a strip fill three quarters of the registers. */
#define PANEL_VECTORS (VEC_REGISTERS / 8)
#define PANEL_WIDTH ((int64_t)PANEL_VECTORS * VEC_LANES)

/* Vectors `index` and `index + 1` of a panel's row. */
VEC_INLINE void load_pair(vec *pair, const char *row, int64_t index, mf_type type) {
  if (type == MF_FLOAT32) {
    pair[0] = vec_load(row + index * sizeof(vec));
    pair[1] = vec_load(row + (index + 1) * sizeof(vec));
  } else if (type == MF_FLOAT16) {
    pair[0] = vec_load_float16(row + index * sizeof(vec) / 2);
    pair[1] = vec_load_float16(row + (index + 1) * sizeof(vec) / 2);
  } else {
    uvec both = (uvec)vec_held(vec_load(row + index * sizeof(vec) / 2));
    pair[0] = (vec)(both << 16);
    pair[1] = (vec)(both & 0xffff0000U);
  }
}

/* ---- Integers ----
 *
 * vec_dot_bytes(a, b)   each 16 bits get the sum of two products of unsigned bytes of a and signed bytes of
 * b, which must fit vec_dot_shorts(a, b)  each 32 bits get the sum of two products of signed 16-bit numbers
 */

/* Sums of these wrap. */
typedef uint16_t svec __attribute__((vector_size(4 * VEC_LANES)));

#if defined(MF_SIMD_AVX512)
VEC_INLINE svec vec_dot_bytes(uvec a, uvec b) { return (svec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b); }
VEC_INLINE ivec vec_dot_shorts(svec a, svec b) { return (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
#elif defined(MF_SIMD_AVX2)
VEC_INLINE svec vec_dot_bytes(uvec a, uvec b) { return (svec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b); }
VEC_INLINE ivec vec_dot_shorts(svec a, svec b) { return (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
#else
VEC_INLINE svec vec_dot_bytes(uvec a, uvec b) {
  typedef int16_t shorts __attribute__((vector_size(4 * VEC_LANES)));
  return ((svec)a & 255) * (svec)((shorts)((svec)b << 8) >> 8) + ((svec)a >> 8) * (svec)((shorts)b >> 8);
}
VEC_INLINE ivec vec_dot_shorts(svec a, svec b) {
  return ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16) + ((ivec)a >> 16) * ((ivec)b >> 16);
}
#endif
