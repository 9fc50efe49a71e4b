/* Interval arithmetic. Rounding never changes the order of two results, so computing the ends in float32
 * bounds what a program computes. */
#include "kernels/program/expr.h"

#include <math.h>

static const mf_interval anything = {-INFINITY, INFINITY};

/* An end is NaN where infinities or zeros met, and then nothing is known. */
static mf_interval between(float a, float b) {
  return isnan(a) || isnan(b) ? anything : (mf_interval){fminf(a, b), fmaxf(a, b)};
}

static mf_interval either(mf_interval a, mf_interval b) {
  return (mf_interval){fminf(a.low, b.low), fmaxf(a.high, b.high)};
}

static mf_interval quotient(mf_interval a, mf_interval b) {
  if (b.low <= 0 && b.high >= 0) return anything;
  return either(between(a.low / b.low, a.low / b.high), between(a.high / b.low, a.high / b.high));
}

static mf_interval magnitude(mf_interval a) {
  return (mf_interval){fmaxf(fmaxf(a.low, -a.high), 0), fmaxf(-a.low, a.high)};
}

mf_interval mf_interval_of(mf_opcode opcode, const mf_interval *operands) {
  const mf_interval a = operands[0], b = operands[1];
  switch (opcode) {
  case MF_DO_COPY: return a;
  case MF_DO_NEG: return (mf_interval){-a.high, -a.low};
  case MF_DO_ABS: return magnitude(a);
  case MF_DO_FLOOR: return (mf_interval){floorf(a.low), floorf(a.high)};
  case MF_DO_CEIL: return (mf_interval){ceilf(a.low), ceilf(a.high)};
  case MF_DO_TRUNCATE: return (mf_interval){truncf(a.low), truncf(a.high)};
  case MF_DO_EXP: return (mf_interval){0, a.high <= 0 ? 1 : INFINITY};
  case MF_DO_ADD: return between(a.low + b.low, a.high + b.high);
  case MF_DO_SUB: return between(a.low - b.high, a.high - b.low);
  case MF_DO_MUL:
    return either(between(a.low * b.low, a.low * b.high), between(a.high * b.low, a.high * b.high));
  case MF_DO_DIV: return quotient(a, b);
  case MF_DO_MAX: return (mf_interval){fmaxf(a.low, b.low), fmaxf(a.high, b.high)};
  case MF_DO_MIN: return (mf_interval){fminf(a.low, b.low), fminf(a.high, b.high)};
  case MF_DO_SELECT: return either(b, operands[2]);
  case MF_DO_EQUAL:
  case MF_DO_UNEQUAL:
  case MF_DO_LESS:
  case MF_DO_AT_MOST:
  case MF_DO_GREATER:
  case MF_DO_AT_LEAST: return (mf_interval){0, 1};
  default: return anything;
  }
}
