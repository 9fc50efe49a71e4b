#include "attention_probe.h"
#include "kernels/simd.h"

enum { CHAINS = 12 }; /* enough independent sums to fill every FMA unit */

VEC_INLINE float total(const vec *sums) {
  vec sum = {0};
  VEC_UNROLL for (int i = 0; i < CHAINS; i++) sum += sums[i];
  return vec_sum(sum);
}

static float multiply(float seed) {
  vec sums[CHAINS], factor = vec_splat(1 / (seed + 3));
  VEC_UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
  for (int round = 0; round < PROBE_OPERATIONS / (2 * VEC_LANES * CHAINS); round++)
    VEC_UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
  return total(sums);
}

static float read_all(const char *memory, size_t bytes) {
  vec sums[CHAINS] = {0};
  for (size_t at = -(uintptr_t)memory % sizeof(vec); at + sizeof sums <= bytes; at += sizeof sums)
    VEC_UNROLL for (int i = 0; i < CHAINS; i++) sums[i] =
        vec_max(sums[i], vec_load(memory + at + i * sizeof(vec)));
  return total(sums);
}

const probe MF_SIMD_NAME(attention_probe) = {multiply, read_all};
