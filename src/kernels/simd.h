/* Vectors of floats, for files named NAME.simd.c (see kernels/isa.h).
 *
 * `vec` is a GNU vector: + - * / work, with scalars too, a * b + c is fused where the set can, x[i] is a
 * lane, and a comparison gives an `ivec` of 0 and -1. Loads and stores need no alignment. */
#pragma once

#include "kernels/isa.h"

#include <math.h>
#include <stdbool.h>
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
#elif defined(__aarch64__) /* every such processor has NEON, so it is what the portable build uses */
#include <arm_neon.h>
#define MF_SIMD_NEON
#define MF_SIMD_NAME(name) name##_portable
#define VEC_LANES 4
#define VEC_REGISTERS 32
#else
#define MF_SIMD_NAME(name) name##_portable
#define VEC_LANES 4
#define VEC_REGISTERS 16
#endif

/* Inlined and unrolled, so that constant arguments fold and arrays of vectors stay in registers. A build with
 * sanitizers or without optimization would take minutes over all the copies. */
#if defined(__OPTIMIZE__) && !defined(MF_SIMD_COMPACT)
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("GCC unroll 16")
#define VEC_UNROLL_4 _Pragma("GCC unroll 4")
#else
#define VEC_INLINE static inline
#define VEC_UNROLL
#define VEC_UNROLL_4
#endif

typedef float vec __attribute__((vector_size(4 * VEC_LANES), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * VEC_LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * VEC_LANES)));

typedef float loose_float __attribute__((aligned(1), may_alias));
typedef double loose_double __attribute__((aligned(1), may_alias));

VEC_INLINE vec vec_splat(float value) { return value - (vec){0}; }
VEC_INLINE void vec_store(void *to, vec x) { memcpy(to, &x, sizeof x); }
VEC_INLINE vec vec_load(const void *from) {
  vec x;
  memcpy(&x, from, sizeof x);
  return x;
}

/* Keeps x in a register. GCC would rather load it again for each use, and loads are what a product lacks. */
VEC_INLINE vec vec_held(vec x) {
#ifdef __x86_64__
  __asm__("" : "+v"(x));
#elif defined(MF_SIMD_NEON)
  __asm__("" : "+w"(x));
#endif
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
 * vec_sqrt(x), vec_round(x)     the latter to the nearest integer, ties to even
 * vec_same_bits(a, b)           whether all their bits are equal
 * vec_load_first(from, count)   the first lanes, and zeros; touches nothing past them, nor does
 * vec_store_first(to, x, count)
 * vec_load_repeated(from, n)    n floats, a power of two, repeated to fill the vector
 * vec_permute(x, lanes)         lane i gets x[lanes[i]]
 * vec_exchange(&a, &b, n)       in each group of 2n lanes, swaps the upper n of a with the lower n of b
 * vec_load_bytes(from), vec_load_bfloat16(from), vec_load_float16(from)   VEC_LANES elements, widened */

#define TO_NEAREST (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)

#if defined(MF_SIMD_AVX512)

VEC_INLINE vec vec_select(ivec where, vec a, vec b) { return (vec)((where & (ivec)a) | (~where & (ivec)b)); }
VEC_INLINE bool vec_same_bits(vec a, vec b) { return !_mm512_cmpneq_epi32_mask((__m512i)a, (__m512i)b); }
VEC_INLINE vec vec_permute(vec x, ivec lanes) { return _mm512_permutexvar_ps((__m512i)lanes, x); }
VEC_INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
VEC_INLINE vec vec_sqrt(vec x) { return _mm512_sqrt_ps(x); }
VEC_INLINE vec vec_round(vec x) { return _mm512_roundscale_ps(x, TO_NEAREST); }
VEC_INLINE vec vec_load_first(const void *from, int count) {
  return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}
VEC_INLINE void vec_store_first(void *to, vec x, int count) {
  _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
}

VEC_INLINE vec vec_load_repeated(const void *from, int n) {
  switch (n) {
  case 1: return _mm512_set1_ps(*(const loose_float *)from);
  case 2: return (vec)_mm512_set1_pd(*(const loose_double *)from);
  case 4: return _mm512_broadcast_f32x4(_mm_loadu_ps(from));
  case 8: return _mm512_broadcast_f32x8(_mm256_loadu_ps(from));
  default: return vec_load(from);
  }
}

VEC_INLINE void vec_exchange(vec *a, vec *b, int n) {
  vec x = *a, y = *b;
  if (n == 1) {
    *a = _mm512_mask_moveldup_ps(x, 0xaaaa, y);
    *b = _mm512_mask_movehdup_ps(y, 0x5555, x);
  } else if (n == 2) {
    *a = _mm512_shuffle_ps(x, y, 0x44);
    *b = _mm512_shuffle_ps(x, y, 0xee);
  } else if (n == 4) {
    *a = _mm512_mask_shuffle_f32x4(x, 0xf0f0, y, y, 0xa0);
    *b = _mm512_mask_shuffle_f32x4(y, 0x0f0f, x, x, 0xf5);
  } else {
    *a = _mm512_shuffle_f32x4(x, y, 0x44);
    *b = _mm512_shuffle_f32x4(x, y, 0xee);
  }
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
VEC_INLINE bool vec_same_bits(vec a, vec b) { return _mm256_movemask_ps((__m256)((ivec)a != (ivec)b)) == 0; }
VEC_INLINE vec vec_permute(vec x, ivec lanes) { return _mm256_permutevar8x32_ps(x, (__m256i)lanes); }
VEC_INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
VEC_INLINE vec vec_sqrt(vec x) { return _mm256_sqrt_ps(x); }
VEC_INLINE vec vec_round(vec x) { return _mm256_round_ps(x, TO_NEAREST); }
VEC_INLINE vec vec_load_first(const void *from, int count) {
  return _mm256_maskload_ps(from, (__m256i)(vec_lane_numbers() < count));
}
VEC_INLINE void vec_store_first(void *to, vec x, int count) {
  _mm256_maskstore_ps(to, (__m256i)(vec_lane_numbers() < count), x);
}

VEC_INLINE vec vec_load_repeated(const void *from, int n) {
  switch (n) {
  case 1: return _mm256_set1_ps(*(const loose_float *)from);
  case 2: return (vec)_mm256_set1_pd(*(const loose_double *)from);
  case 4: return _mm256_broadcast_ps(from);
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

#elif defined(MF_SIMD_NEON)

VEC_INLINE vec vec_select(ivec where, vec a, vec b) { return vbslq_f32((uint32x4_t)where, a, b); }
VEC_INLINE bool vec_same_bits(vec a, vec b) { return vmaxvq_u32((uint32x4_t)((ivec)a ^ (ivec)b)) == 0; }
VEC_INLINE vec vec_permute(vec x, ivec lanes) {
  return (vec)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(lanes * 0x04040404 + 0x03020100)); /* it picks bytes */
}
VEC_INLINE vec vec_sqrt(vec x) { return vsqrtq_f32(x); }
VEC_INLINE vec vec_round(vec x) { return vrndnq_f32(x); }
/* NEON's own maximum and minimum treat NaN in other ways. */
VEC_INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
VEC_INLINE vec vec_load_first(const void *from, int count) {
  const loose_float *x = from;
  return (vec){count > 0 ? x[0] : 0, count > 1 ? x[1] : 0, count > 2 ? x[2] : 0, count > 3 ? x[3] : 0};
}
VEC_INLINE void vec_store_first(void *to, vec x, int count) {
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) {
    if (i < count) ((loose_float *)to)[i] = x[i];
  }
}

VEC_INLINE vec vec_load_repeated(const void *from, int n) {
  switch (n) {
  case 1: return vdupq_n_f32(*(const loose_float *)from);
  case 2: return (vec)vdupq_n_f64(*(const loose_double *)from);
  default: return vec_load(from);
  }
}

VEC_INLINE void vec_exchange(vec *a, vec *b, int n) {
  vec x = *a, y = *b;
  *a = n == 1 ? (vec)vtrn1q_f32(x, y) : (vec)vtrn1q_f64((float64x2_t)x, (float64x2_t)y);
  *b = n == 1 ? (vec)vtrn2q_f32(x, y) : (vec)vtrn2q_f64((float64x2_t)x, (float64x2_t)y);
}

VEC_INLINE vec vec_load_bytes(const void *from) {
  uint32_t four;
  memcpy(&four, from, sizeof four);
  return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four)))));
}
VEC_INLINE vec vec_load_bfloat16(const void *from) { return (vec)vshll_n_u16((uint16x4_t)vld1_u8(from), 16); }
VEC_INLINE vec vec_load_float16(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u8(from)); }

#else

VEC_INLINE vec vec_select(ivec where, vec a, vec b) { return (vec)((where & (ivec)a) | (~where & (ivec)b)); }
VEC_INLINE bool vec_same_bits(vec a, vec b) {
  ivec different = (ivec)a ^ (ivec)b;
  return !(different[0] | different[1] | different[2] | different[3]);
}
VEC_INLINE vec vec_permute(vec x, ivec lanes) {
  return (vec){x[lanes[0]], x[lanes[1]], x[lanes[2]], x[lanes[3]]};
}
VEC_INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
VEC_INLINE vec vec_sqrt(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
VEC_INLINE vec vec_round(vec x) { return (vec){rintf(x[0]), rintf(x[1]), rintf(x[2]), rintf(x[3])}; }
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
/* Whether a comparison holds in every lane. */
VEC_INLINE bool vec_all(ivec where) {
#ifdef MF_SIMD_AVX2
  return _mm256_movemask_ps((__m256)where) == 0xff;
#else
  return vec_same_bits((vec)where, (vec) ~(ivec){0});
#endif
}

/* Writes past the caches, to an aligned place (kernels/stream.h). */
VEC_INLINE void vec_stream(void *to, vec x) {
#if defined(MF_SIMD_AVX512)
  _mm512_stream_ps(to, x);
#elif defined(MF_SIMD_AVX2)
  _mm256_stream_ps(to, x);
#else
  vec_store(to, x);
#endif
}

/* Lane i is table[places[i]]. */
VEC_INLINE vec vec_gather(const float *table, ivec places) {
  vec x = {0};
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) x[i] = table[places[i]];
  return x;
}

/* Writes to[0], to[2] and so on, and nothing between them. */
VEC_INLINE void vec_store_every_other(loose_float *to, vec x) {
#ifdef MF_SIMD_AVX512
  const ivec halves = vec_lane_numbers() / 2;
  _mm512_mask_storeu_ps(to, 0x5555, vec_permute(x, halves));
  _mm512_mask_storeu_ps(to + VEC_LANES, 0x5555, vec_permute(x, halves + VEC_LANES / 2));
#else
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) to[2 * (int64_t)i] = x[i];
#endif
}

/* Whether vec_add_pairs exists and beats two multiply-adds. Intel's takes twice as long as those. */
VEC_INLINE bool vec_has_fast_pairs(void) {
#ifdef MF_SIMD_AVX512
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

/* Each lane of a and b holds two bfloat16s, and the sum gets both their products. */
VEC_INLINE vec vec_add_pairs(vec sum, vec a, vec b) {
#ifdef MF_SIMD_AVX512
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b)); /* the rest of the file must not need it */
#else
  (void)a, (void)b;
#endif
  return sum;
}

/* Such pairs, from the upper halves of floats. */
VEC_INLINE vec vec_pair(vec first, vec second) {
  return (vec)((uvec)first >> 16 | ((uvec)second & 0xffff0000U));
}

/* Transposes the square that VEC_LANES / spread vectors make, in cells of `spread` lanes. */
VEC_INLINE void vec_transpose(vec *x, int spread) {
  VEC_UNROLL for (int stage = 0; stage < __builtin_ctz(VEC_LANES / spread); stage++)
      VEC_UNROLL for (int i = 0; i < VEC_LANES / spread; i++) if (!(i >> stage & 1))
          vec_exchange(&x[i], &x[i + (1 << stage)], spread << stage);
}

VEC_INLINE void vec_store_halves(void *to, uvec x) {
  typedef uint16_t halves __attribute__((vector_size(2 * VEC_LANES)));
  halves narrow = __builtin_convertvector(x, halves);
  memcpy(to, &narrow, sizeof narrow);
}

/* Both round to nearest, ties to even. */
VEC_INLINE void vec_store_bfloat16(void *to, vec x) {
  uvec bits = (uvec)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
  vec_store_halves(to, (uvec)vec_select(vec_abs(x) <= INFINITY, (vec)rounded, vec_splat(NAN)) >> 16);
}

VEC_INLINE void vec_store_float16(void *to, vec x) {
#if defined(MF_SIMD_AVX512)
  _mm256_storeu_si256(to, _mm512_cvtps_ph(x, TO_NEAREST));
#elif defined(MF_SIMD_AVX2)
  _mm_storeu_si128(to, _mm256_cvtps_ph(x, TO_NEAREST));
#elif defined(MF_SIMD_NEON)
  vst1_u8(to, (uint8x8_t)vcvt_f16_f32(x));
#else
  /* Adding a number 2^13 times as large drops the bits that float16 lacks. 65536 becomes infinity's code. */
  vec size = vec_min(vec_splat(65536), vec_abs(x));
  vec rounder = vec_max((vec)((uvec)size & 0x7f800000U), vec_splat(0x1p-14F)) * 0x1p13F;
  vec rebiased =
      vec_select(size <= 65536, (size + rounder - rounder) * 0x1p-112F, (vec)((uvec){0} + (0x7e00U << 13)));
  vec_store_halves(to, (uvec)rebiased >> 13 | ((uvec)x >> 16 & 0x8000));
#endif
}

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

enum { VEC_BATCH = 4 };

/* Replaces each of up to VEC_BATCH vectors by e^x, for x up to 88 as in softmax: 0 below -87.7, NaN for NaN,
 * and within 4e-7 (without FMA, plus what rounding x itself does). One exp is a long chain, so a batch, taken
 * stage by stage, keeps more units busy. */
VEC_INLINE void vec_exp_batch(vec *x, int count) {
  /* Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits. */
  const float rounder = 0x1.8p23F + 127;
  const float terms[] = {0.0418979861F, 0.166676372F, 0.499991477F, 0.999999702F, 1};
  vec shifted[VEC_BATCH], series[VEC_BATCH];
  VEC_UNROLL for (int i = 0; i < count; i++) x[i] = vec_max(vec_splat(-88), x[i]);
  VEC_UNROLL for (int i = 0; i < count; i++) shifted[i] = x[i] * (float)M_LOG2E + rounder;
  VEC_UNROLL for (int i = 0; i < count; i++) x[i] -= (shifted[i] - rounder) * (float)M_LN2;
  VEC_UNROLL for (int i = 0; i < count; i++) series[i] = vec_splat(0.00829031784F);
  VEC_UNROLL for (int t = 0; t < 5; t++) VEC_UNROLL for (int i = 0; i < count; i++) series[i] =
      series[i] * x[i] + terms[t];
  VEC_UNROLL for (int i = 0; i < count; i++) x[i] = series[i] * (vec)((uvec)shifted[i] << 23);
}

VEC_INLINE vec vec_exp_bounded(vec x) {
  vec_exp_batch(&x, 1);
  return x;
}

/* e^x for any x. */
VEC_INLINE vec vec_exp(vec x) {
  ivec large = x > 64; /* there x - 1 is exact, and the product overflows where e^x does */
  vec lowered = vec_select(large, vec_min(vec_splat(88), x - 1), x);
  return vec_exp_bounded(lowered) * vec_select(large, vec_splat((float)M_E), vec_splat(1));
}

/* A ratio of polynomials, fitted up to 9, past which it exceeds 1. Within 4e-7. */
VEC_INLINE vec vec_tanh(vec x) {
  const vec one = vec_splat(1), limit = vec_splat(9.5F);
  x = vec_max(-limit, vec_min(limit, x));
  vec square = x * x;
  vec above =
      (((1.33546199e-08F * square + 2.06090508e-05F) * square + 0.00349558616F) * square + 0.13381024F) *
          square +
      1;
  vec below =
      (((7.77654084e-07F * square + 0.000328563164F) * square + 0.0258769747F) * square + 0.467143396F) *
          square +
      1;
  return vec_max(-one, vec_min(one, x * above / below));
}
