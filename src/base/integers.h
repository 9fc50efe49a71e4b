/* Small functions of integers. */
#pragma once

#include <stdint.h>

static inline int64_t mf_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t mf_max(int64_t a, int64_t b) { return a > b ? a : b; }
/* a / b, rounded up, for a >= 0 and b > 0. */
static inline int64_t mf_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t mf_round_up(int64_t a, int64_t unit) { return mf_ceil_div(a, unit) * unit; }

/* The greatest common divisor, which is never negative. */
static inline int64_t mf_gcd(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? -a : a;
}
