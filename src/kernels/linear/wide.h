/* Matrix products in float64 and in 64-bit integers, on which the reference evaluators spend most of their
 * time.
 *
 * Every instruction set adds an element's terms in the same order. Some fuse each product with its sum, which
 * changes nothing where the factors come from float32 or less, since their products are exact. */
#pragma once

#include "kernels/isa.h"

#include <stdint.h>

/* y [m,n] += a [m,k] b [k,n]. All are row-major, and y overlaps neither of the others. Integers wrap. */
typedef struct {
  void (*floats)(double *y, const double *a, const double *b, int64_t m, int64_t k, int64_t n);
  void (*integers)(uint64_t *y, const uint64_t *a, const uint64_t *b, int64_t m, int64_t k, int64_t n);
} mf_wide_product;

MF_SIMD_DECLARE(const mf_wide_product, mf_wide_products);

static inline const mf_wide_product *mf_wide_product_best(void) {
  return MF_SIMD_PICK(mf_wide_products, mf_isa_best());
}
