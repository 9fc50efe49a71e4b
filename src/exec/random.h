/* Repeatable random numbers, on the C library's 48-bit generator. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
  unsigned short state[3];
} mf_random;

/* The multiplication spreads seeds that are close, whose first draws would be close too. */
static inline mf_random mf_random_from(uint64_t seed) {
  seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
  return (mf_random){
      {(unsigned short)(seed >> 16), (unsigned short)(seed >> 32), (unsigned short)(seed >> 48)}};
}

/* From 0 up to 1. */
static inline double mf_random_uniform(mf_random *random) { return erand48(random->state); }
static inline int64_t mf_random_below(mf_random *random, int64_t bound) {
  return (int64_t)(mf_random_uniform(random) * (double)bound);
}

static inline double mf_random_normal(mf_random *random) {
  double radius = sqrt(-2 * log(1 - mf_random_uniform(random)));
  return radius * cos(2 * M_PI * mf_random_uniform(random));
}
