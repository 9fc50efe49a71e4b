/* Interval arithmetic, on vectors. Rounding never changes the order of two results, so
 * computing the ends in float32 bounds what a program computes. */
#pragma once

#include "kernels/program/functions.h"
#include "kernels/program/opcode.h"

/* Each lane bounds some numbers. The ends are never NaN. */
typedef struct {
  vec low, high;
  ivec may_be_nan;
} bounds;

/* An end is NaN where infinities or zeros met, and then nothing is known. */
VEC_INLINE bounds between(vec low, vec high, ivec may_be_nan) {
  return (bounds){vec_max(low, vec_splat(-INFINITY)), vec_min(high, vec_splat(INFINITY)),
                  may_be_nan | is_nan(low) | is_nan(high)};
}

VEC_INLINE bounds bounds_of(mf_interval x) { return between(vec_splat(x.low), vec_splat(x.high), (ivec){0}); }

VEC_INLINE ivec holds_zero(bounds x) { return (x.low <= 0) & (x.high >= 0); }
VEC_INLINE ivec holds_infinity(bounds x) { return (x.low == -INFINITY) | (x.high == INFINITY); }
VEC_INLINE ivec is_exactly(bounds x, float number) {
  return (x.low == number) & (x.high == number) & ~x.may_be_nan;
}

/* The hull of four numbers, or no bounds at all where `is_wild`. */
VEC_INLINE bounds corners(vec a, vec b, vec c, vec d, ivec is_wild, ivec may_be_nan) {
  return between((vec)((ivec)vec_min(vec_min(a, b), vec_min(c, d)) | is_wild),
                 (vec)((ivec)vec_max(vec_max(a, b), vec_max(c, d)) | is_wild), may_be_nan);
}

VEC_INLINE bounds comparison(ivec surely, ivec possibly, ivec may_be_nan) {
  return (bounds){truth(surely & ~may_be_nan), truth(possibly), {0}};
}

VEC_INLINE bounds equality(bounds a, bounds b) {
  return comparison((a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high),
                    a.may_be_nan | b.may_be_nan);
}

VEC_INLINE bounds selection(bounds condition, bounds yes, bounds no) {
  const ivec never = is_exactly(condition, 0), always = ~holds_zero(condition);
  const vec infinity = vec_splat(INFINITY);
  return (bounds){vec_min(vec_select(never, infinity, yes.low), vec_select(always, infinity, no.low)),
                  vec_max(vec_select(never, -infinity, yes.high), vec_select(always, -infinity, no.high)),
                  (yes.may_be_nan & ~never) | (no.may_be_nan & ~always)};
}

/* The functions that are approximated get loose bounds, which hold however they round. e^x is 0 from here
 * down. */
#define VANISHES (-104.0F)

/* Bounds on an instruction's result, from those of its operands. */
VEC_INLINE bounds bound(mf_opcode opcode, bounds a, bounds b, bounds c) {
  const vec zero = {0}, one = vec_splat(1), infinity = vec_splat(INFINITY);
  const ivec nan = a.may_be_nan, either_nan = nan | b.may_be_nan;
  switch (opcode) {
  case MF_DO_WITHIN: return a;
  case MF_DO_NEG: return (bounds){-a.high, -a.low, nan};
  case MF_DO_ABS: return (bounds){vec_max(vec_max(a.low, -a.high), zero), vec_max(-a.low, a.high), nan};
  case MF_DO_SQRT: return between(vec_sqrt(a.low), vec_sqrt(a.high), nan);
  case MF_DO_FLOOR: return (bounds){floor_of(a.low), floor_of(a.high), nan};
  case MF_DO_CEIL: return (bounds){-floor_of(-a.low), -floor_of(-a.high), nan};
  case MF_DO_ROUND: return (bounds){vec_round(a.low), vec_round(a.high), nan};
  case MF_DO_TRUNCATE: return (bounds){truncated(a.low), truncated(a.high), nan};
  case MF_DO_TO_FLOAT16: return (bounds){round_to_float16(a.low), round_to_float16(a.high), nan};
  case MF_DO_TO_BFLOAT16: return (bounds){round_to_bfloat16(a.low), round_to_bfloat16(a.high), nan};
  case MF_DO_EXP: return (bounds){zero, vec_select(a.high <= 0, truth(a.high > VANISHES), infinity), nan};
  case MF_DO_SIGMOID: return (bounds){zero, truth(a.high > VANISHES), nan};
  case MF_DO_TANH:
  case MF_DO_ERF: return (bounds){-one, one, nan};
  case MF_DO_SIN:
  case MF_DO_COS: return (bounds){-2 * one, 2 * one, nan | holds_infinity(a)};
  case MF_DO_LOG:
    return (bounds){vec_select(a.low > 0, VANISHES * one, -infinity), vec_max(a.high, one),
                    nan | (a.low < 0)};
  case MF_DO_ADD:
    return between(a.low + b.low, a.high + b.high,
                   either_nan | is_nan(a.low + b.high) | is_nan(a.high + b.low));
  case MF_DO_SUB:
    return between(a.low - b.high, a.high - b.low,
                   either_nan | is_nan(a.low - b.low) | is_nan(a.high - b.high));
  case MF_DO_MUL:
    return corners(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high,
                   (holds_zero(a) & holds_infinity(b)) | (holds_zero(b) & holds_infinity(a)), either_nan);
  case MF_DO_DIV:
    return corners(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high,
                   holds_zero(b) | (holds_infinity(a) & holds_infinity(b)), either_nan);
  case MF_DO_FMOD:
    return (bounds){vec_min(a.low, zero), vec_max(a.high, zero),
                    either_nan | holds_zero(b) | holds_infinity(a)};
  case MF_DO_MAX: return (bounds){vec_max(a.low, b.low), vec_max(a.high, b.high), either_nan};
  case MF_DO_MIN: return (bounds){vec_min(a.low, b.low), vec_min(a.high, b.high), either_nan};
  case MF_DO_EQUAL: return equality(a, b);
  case MF_DO_UNEQUAL: return (bounds){1 - equality(a, b).high, 1 - equality(a, b).low, {0}};
  case MF_DO_LESS: return comparison(a.high < b.low, a.low < b.high, either_nan);
  case MF_DO_AT_MOST: return comparison(a.high <= b.low, a.low <= b.high, either_nan);
  case MF_DO_GREATER: return comparison(a.low > b.high, a.high > b.low, either_nan);
  case MF_DO_AT_LEAST: return comparison(a.low >= b.high, a.high >= b.low, either_nan);
  case MF_DO_SELECT: return selection(a, b, c);
  default: return (bounds){-infinity, infinity, ~(ivec){0}};
  }
}
