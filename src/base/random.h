/* Repeatable random numbers, from SplitMix64. Any number will do as the first state. */
#pragma once

#include <math.h>
#include <stdint.h>

static inline uint64_t mf_random_bits(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

/* Between 0 and 1, and never either. */
static inline double mf_random_uniform(uint64_t *state) {
  return ((double)(mf_random_bits(state) >> 12) + 0.5) * 0x1p-52;
}

/* Between -1 and 1. */
static inline double mf_random_signed(uint64_t *state) {
  return (double)(int64_t)mf_random_bits(state) * 0x1p-63;
}

/* From 0 up to, but not including, a positive bound. */
static inline int64_t mf_random_below(uint64_t *state, int64_t bound) {
  return (int64_t)((mf_random_bits(state) >> 1) % (uint64_t)bound);
}

static inline double mf_random_normal(uint64_t *state) {
  double radius = sqrt(-2 * log(mf_random_uniform(state)));
  return radius * cos(2 * M_PI * mf_random_uniform(state));
}
