/* Functions of a vector that only programs need; a part of loop.simd.c. The polynomials are minimax fits. */
#pragma once

#include "base/error.h"
#include "kernels/simd.h"

#include <float.h>

VEC_INLINE vec truth(ivec where) { return (vec)(where & (ivec)vec_splat(1)); }
VEC_INLINE vec with_sign(vec size, vec of) { return (vec)((ivec)size | ((ivec)of & INT32_MIN)); }
VEC_INLINE ivec is_nan(vec x) { return x != vec_held(x); }
/* vec_max and vec_min give b if either is NaN. These keep a NaN in a too. */
#ifdef MF_SIMD_AVX512
VEC_INLINE vec larger(vec a, vec b) {
  return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
}
VEC_INLINE vec smaller(vec a, vec b) {
  return _mm512_mask_min_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
}
#else /* all bits set are a NaN */
VEC_INLINE vec larger(vec a, vec b) { return (vec)((ivec)vec_max(a, b) | is_nan(a)); }
VEC_INLINE vec smaller(vec a, vec b) { return (vec)((ivec)vec_min(a, b) | is_nan(a)); }
#endif

/* Coefficients come highest first. */
#define POLYNOMIAL(x, ...)                                                                                   \
  polynomial(x, (const float[]){__VA_ARGS__}, MF_COUNT(((const float[]){__VA_ARGS__})))
VEC_INLINE vec polynomial(vec x, const float *coefficients, int count) {
  vec sum = vec_splat(coefficients[0]);
  VEC_UNROLL for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
  return sum;
}

static inline vec each_lane(float (*function)(float), vec x) {
  for (int lane = 0; lane < VEC_LANES; lane++) x[lane] = function(x[lane]);
  return x;
}

static inline vec each_pair(float (*function)(float, float), vec a, vec b) {
  for (int lane = 0; lane < VEC_LANES; lane++) a[lane] = function(a[lane], b[lane]);
  return a;
}

/* ---- Rounding ---- */

VEC_INLINE vec floor_of(vec x) {
  vec nearest = vec_round(x);
  return nearest - truth(nearest > x);
}

VEC_INLINE vec truncated(vec x) { return with_sign(floor_of(vec_abs(x)), x); }

VEC_INLINE vec round_to_float16(vec x) {
  uint16_t halves[VEC_LANES];
  vec_store_float16(halves, x);
  return vec_load_float16(halves);
}

VEC_INLINE vec round_to_bfloat16(vec x) {
  uvec bits = (uvec)x;
  return vec_select(is_nan(x), vec_splat(NAN), (vec)((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U));
}

/* ---- Exponentials and logarithms ---- */

/* From 89 on, e^x is infinite here as it is in float32. */
VEC_INLINE vec sigmoid(vec x) { return 1 / (1 + vec_exp_bounded(vec_min(vec_splat(89), -x))); }

/* e^x - 1 cancels near 0, where its series takes over. */
VEC_INLINE vec expm1_of(vec x) {
  vec series =
      x + x * x * POLYNOMIAL(x, 1 / 40320.0F, 1 / 5040.0F, 1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 0.5F);
  return vec_select(vec_abs(x) < 0.6F, series, vec_exp(x) - 1);
}

/* x is m 2^n, with m between the square roots of 1/2 and of 2. */
VEC_INLINE vec log_of(vec x) {
  ivec tiny = x < FLT_MIN;
  uvec bits = (uvec)vec_select(tiny, x * 0x1p24F, x);
  ivec n = (ivec)(bits - (uvec)vec_splat((float)M_SQRT1_2)) >> 23;
  vec f = (vec)(bits - ((uvec)n << 23)) - 1;
  vec of_m = f + f * f *
                     POLYNOMIAL(f, 0.0890190754F, -0.142127021F, 0.148202969F, -0.165812447F, 0.199725539F,
                                -0.250013962F, 0.333336661F, -0.499999959F);
  vec usual = __builtin_convertvector(n - (tiny & 24), vec) * (float)M_LN2 + of_m;
  vec special = vec_select(x == 0, vec_splat(-INFINITY), (vec)((ivec)x | (x < 0)));
  return vec_select((x > 0) & (x < INFINITY), usual, special);
}

/* The second term puts back what rounding 1 + x has lost. */
VEC_INLINE vec log1p_of(vec x) {
  vec sum = 1 + x;
  return log_of(sum) + vec_select((sum > 0) & (sum < 2), (x - (sum - 1)) / sum, vec_splat(0));
}

/* e^(b log a) loses as many digits as its exponent has, so large ones go to the C library too. */
VEC_INLINE vec power(vec a, vec b) {
  vec exponent = b * log_of(a);
  ivec usual = (vec_abs(exponent) < 8) | ((a == 0) & (b > 0));
  return vec_all(usual & ((ivec)a >= 0)) ? vec_exp_bounded(exponent) : each_pair(powf, a, b);
}

/* ---- Sine and cosine ---- */

/* sin(x - turns pi), negated where the low bit of `odd` is set. The first three parts of pi have so few bits
 * that their products with `turns` are exact. */
VEC_INLINE vec reduced_sine(vec x, vec turns, vec odd) {
  vec r = x - turns * 0x1.92p+1F - turns * 0x1.fbp-11F - turns * 0x1.51p-21F - turns * 0x1.0b4612p-33F;
  vec square = r * r;
  vec sine =
      r + r * square * POLYNOMIAL(square, 2.63088084e-06F, -0.000198214696F, 0.00833323193F, -0.166666658F);
  return (vec)((uvec)sine ^ (uvec)odd << 31);
}

#define ROUNDER 0x1.8p23F /* adding this leaves the nearest integer in the low bits */

/* Whether the next two functions serve these angles. */
VEC_INLINE bool is_usual_angle(vec x) { return vec_all(vec_abs(x) < 39000); }

VEC_INLINE vec sine(vec x) {
  vec shifted = x * (float)M_1_PI + ROUNDER;
  return reduced_sine(x, shifted - ROUNDER, shifted);
}

VEC_INLINE vec cosine(vec x) {
  vec shifted = (x * (float)M_1_PI + 0.5F) + ROUNDER;
  return reduced_sine(x, shifted - ROUNDER - 0.5F, shifted);
}

/* ---- The error function and GELU ---- */

/* For x >= 0. The polynomial is a least-squares fit of erfc(x) e^(x^2) / t. */
VEC_INLINE vec erfc_of_size(vec x) {
  vec t = 1 / (1 + 0.5F * x);
  return t * vec_exp_bounded(-x * x) *
         POLYNOMIAL(t, -0.0620217466F, 0.297776529F, -0.512066372F, 0.303742144F, -0.0424554046F,
                    0.208630374F, 0.241781612F, 0.282534141F, 0.282078543F);
}

/* 1 - erfc cancels near 0, where a fit of erf(x) / x takes over. */
VEC_INLINE vec erf_of(vec x) {
  vec size = vec_abs(x), near_zero = size * POLYNOMIAL(x * x, 0.0042146833F, -0.0264176484F, 0.112755541F,
                                                       -0.376121108F, 1.12837911F);
  return with_sign(vec_select(size < 0.75F, near_zero, 1 - erfc_of_size(size)), x);
}

VEC_INLINE vec gelu(vec x) {
  vec tail = 0.5F * erfc_of_size(vec_abs(x) * (float)M_SQRT1_2);
  return x * vec_select(x < 0, tail, 1 - tail);
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. */
VEC_INLINE vec tanh_gelu(vec x) {
  const float factor = (float)(2 * M_2_SQRTPI * M_SQRT1_2);
  return x * sigmoid(x * (factor + 0.044715F * factor * x * x));
}
