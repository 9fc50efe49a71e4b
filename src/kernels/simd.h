/* Vectors of floats, for files named NAME.simd.c (see kernels/isa.h).
 *
 * `vec` is a GNU vector: + - * / work, with scalars too, a * b + c is fused where the set can, x[i] is a
 * lane, and a comparison gives an `ivec` of 0 and -1. Loads and stores need no alignment. */
#pragma once

#include "kernels/isa.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(MF_SIMD_AVX512)
#include <immintrin.h>
#define MF_SIMD_NAME(name) name##_avx512
#define VEC_LANES 16
#define VEC_REGISTERS 32
#elif defined(MF_SIMD_AVX2)
#include <immintrin.h>
#define MF_SIMD_NAME(name) name##_avx2
#define VEC_LANES 8
#define VEC_REGISTERS 16
#else
#define MF_SIMD_NAME(name) name##_portable
#define VEC_LANES 4
#define VEC_REGISTERS 16
#endif

/* Inlined always, so that constant arguments fold and arrays of vectors stay in registers. */
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("GCC unroll 16")

typedef float vec __attribute__((vector_size(4 * VEC_LANES), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * VEC_LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * VEC_LANES)));

VEC_INLINE vec vec_splat(float value) { return value - (vec){0}; }
VEC_INLINE void vec_store(void *to, vec x) { memcpy(to, &x, sizeof x); }
VEC_INLINE vec vec_load(const void *from) {
  vec x;
  memcpy(&x, from, sizeof x);
  return x;
}

/* 0, 1, 2 ... */
VEC_INLINE ivec vec_lane_numbers(void) {
  ivec numbers = {0};
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) numbers[i] = i;
  return numbers;
}

/* ---- What each set spells in its own way ----
 *
 * vec_select(where, a, b)       a in the lanes of a true comparison, b elsewhere
 * vec_max(a, b), vec_min(a, b)  b where either is NaN
 * vec_load_first(from, count)   the first lanes, and zeros; touches nothing past them, nor does
 * vec_store_first(to, x, count)
 * vec_load_repeated(from, n)    n floats, a power of two, repeated to fill the vector
 * vec_exchange(&a, &b, n)       in each group of 2n lanes, swaps the upper n of a with the lower n of b
 * vec_load_bytes(from), vec_load_bfloat16(from), vec_load_float16(from)   VEC_LANES elements, widened */

#if defined(MF_SIMD_AVX512)

VEC_INLINE vec vec_select(ivec where, vec a, vec b) { return (vec)((where & (ivec)a) | (~where & (ivec)b)); }
VEC_INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
VEC_INLINE vec vec_load_first(const void *from, int count) {
  return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}
VEC_INLINE void vec_store_first(void *to, vec x, int count) {
  _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
}

VEC_INLINE vec vec_load_repeated(const void *from, int n) {
  switch (n) {
  case 1: return _mm512_broadcastss_ps((__m128)_mm_loadu_si32(from));
  case 2: return (vec)_mm512_broadcastsd_pd((__m128d)_mm_loadu_si64(from));
  case 4: return _mm512_broadcast_f32x4(_mm_loadu_ps(from));
  case 8: return _mm512_broadcast_f32x8(_mm256_loadu_ps(from));
  default: return vec_load(from);
  }
}

VEC_INLINE void vec_exchange(vec *a, vec *b, int n) {
  ivec lane = vec_lane_numbers(), lower = lane + (((lane & n) != 0) & (VEC_LANES - n));
  vec first = _mm512_permutex2var_ps(*a, (__m512i)lower, *b);
  *b = _mm512_permutex2var_ps(*a, (__m512i)(lower + n), *b);
  *a = first;
}

VEC_INLINE vec vec_load_bytes(const void *from) {
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from)));
}
VEC_INLINE vec vec_load_bfloat16(const void *from) {
  return (vec)((uvec)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}
VEC_INLINE vec vec_load_float16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }

#elif defined(MF_SIMD_AVX2)

VEC_INLINE vec vec_select(ivec where, vec a, vec b) { return _mm256_blendv_ps(b, a, (__m256)where); }
VEC_INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
VEC_INLINE vec vec_load_first(const void *from, int count) {
  return _mm256_maskload_ps(from, (__m256i)(vec_lane_numbers() < count));
}
VEC_INLINE void vec_store_first(void *to, vec x, int count) {
  _mm256_maskstore_ps(to, (__m256i)(vec_lane_numbers() < count), x);
}

VEC_INLINE vec vec_load_repeated(const void *from, int n) {
  switch (n) {
  case 1: return _mm256_broadcastss_ps((__m128)_mm_loadu_si32(from));
  case 2: return (vec)_mm256_broadcastsd_pd((__m128d)_mm_loadu_si64(from));
  case 4: return _mm256_set_m128(_mm_loadu_ps(from), _mm_loadu_ps(from));
  default: return vec_load(from);
  }
}

VEC_INLINE void vec_exchange(vec *a, vec *b, int n) {
  vec x = *a, y = *b;
  if (n == 1) {
    *a = _mm256_blend_ps(x, _mm256_moveldup_ps(y), 0xaa);
    *b = _mm256_blend_ps(_mm256_movehdup_ps(x), y, 0xaa);
  } else if (n == 2) {
    *a = _mm256_shuffle_ps(x, y, 0x44);
    *b = _mm256_shuffle_ps(x, y, 0xee);
  } else {
    *a = _mm256_permute2f128_ps(x, y, 0x20);
    *b = _mm256_permute2f128_ps(x, y, 0x31);
  }
}

VEC_INLINE vec vec_load_bytes(const void *from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}
VEC_INLINE vec vec_load_bfloat16(const void *from) {
  return (vec)((uvec)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
}
VEC_INLINE vec vec_load_float16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

#else

VEC_INLINE vec vec_select(ivec where, vec a, vec b) { return (vec)((where & (ivec)a) | (~where & (ivec)b)); }
VEC_INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
VEC_INLINE void vec_store_first(void *to, vec x, int count) { memcpy(to, &x, (size_t)count * sizeof(float)); }
VEC_INLINE vec vec_load_first(const void *from, int count) {
  vec x = {0};
  memcpy(&x, from, (size_t)count * sizeof(float));
  return x;
}

VEC_INLINE vec vec_load_repeated(const void *from, int n) {
  float x[VEC_LANES];
  memcpy(x, from, (size_t)n * sizeof(float));
  return (vec){x[0], x[1 % n], x[2 % n], x[3 % n]};
}

VEC_INLINE void vec_exchange(vec *a, vec *b, int n) {
  vec x = *a, y = *b;
  *a = n == 1 ? (vec){x[0], y[0], x[2], y[2]} : (vec){x[0], x[1], y[0], y[1]};
  *b = n == 1 ? (vec){x[1], y[1], x[3], y[3]} : (vec){x[2], x[3], y[2], y[3]};
}

VEC_INLINE vec vec_load_bytes(const void *from) {
  const uint8_t *x = from;
  return (vec){x[0], x[1], x[2], x[3]};
}

VEC_INLINE vec vec_load_bfloat16(const void *from) {
  uint16_t x[VEC_LANES];
  memcpy(x, from, sizeof x);
  return (vec)((uvec){x[0], x[1], x[2], x[3]} << 16);
}

VEC_INLINE vec vec_load_float16(const void *from) {
  uvec bits = (uvec)vec_load_bfloat16(from), magnitude = (bits & 0x7fff0000U) >> 3;
  uvec rebiased = (uvec)((vec)magnitude * 0x1p112F), special = (uvec)(magnitude >= 0x0f800000U) & 0x7f800000U;
  return (vec)(rebiased | special | (bits & 0x80000000U));
}

#endif

/* ---- Built on those ---- */

VEC_INLINE vec vec_abs(vec x) { return (vec)((ivec)x & INT32_MAX); }

/* Each lane gets the sum, or the largest, of its group of n lanes; n is a power of two. */
VEC_INLINE vec vec_group_sum(vec x, int n) {
  VEC_UNROLL for (int half = 1; half < VEC_LANES; half *= 2) {
    if (half >= n) break;
    vec other = x;
    vec_exchange(&x, &other, half);
    x += other;
  }
  return x;
}

VEC_INLINE vec vec_group_max(vec x, int n) {
  VEC_UNROLL for (int half = 1; half < VEC_LANES; half *= 2) {
    if (half >= n) break;
    vec other = x;
    vec_exchange(&x, &other, half);
    x = vec_max(x, other);
  }
  return x;
}

VEC_INLINE float vec_sum(vec x) { return vec_group_sum(x, VEC_LANES)[0]; }
VEC_INLINE float vec_largest(vec x) { return vec_group_max(x, VEC_LANES)[0]; }

/* e^x for x up to 88, as softmax needs it: within 4e-7, 0 below -87.7, and NaN for NaN. */
VEC_INLINE vec vec_exp_bounded(vec x) {
  /* Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits. */
  const float rounder = 0x1.8p23F + 127;
  x = vec_max(vec_splat(-88), x);
  vec shifted = x * (float)M_LOG2E + rounder;
  vec r = x - (shifted - rounder) * (float)M_LN2;
  vec series =
      ((((0.00829031784F * r + 0.0418979861F) * r + 0.166676372F) * r + 0.499991477F) * r + 0.999999702F) *
          r +
      1;
  return series * (vec)((uvec)shifted << 23);
}

/* e^x for any x. */
VEC_INLINE vec vec_exp(vec x) {
  ivec large = x > 64; /* there x - 1 is exact, and the product overflows where e^x does */
  vec lowered = vec_select(large, vec_min(vec_splat(88), x - 1), x);
  return vec_exp_bounded(lowered) * vec_select(large, vec_splat((float)M_E), vec_splat(1));
}

VEC_INLINE vec vec_tanh(vec x) {
  /* The formula on e^x cancels near 0, where a series takes over. */
  vec size = vec_abs(x), square = x * x, decay = vec_exp_bounded(-2 * size);
  vec series =
      (((-0.00570493331F * square + 0.0206390414F) * square - 0.0537397005F) * square + 0.133314416F) *
          square -
      0.333332807F;
  vec result = vec_select(size < 0.625F, series * square * size + size, (1 - decay) / (1 + decay));
  return (vec)((ivec)result | ((ivec)x & INT32_MIN));
}
