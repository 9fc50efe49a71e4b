/* The product of a few rows with a matrix of weights, as in decoding. Unlike sgemm it can keep the weights in
 * the order in which it reads them, so that the product is one sequential pass over memory. */
#pragma once

#include "kernels/isa.h"
#include "kernels/pool.h"

/* With more rows than this, arithmetic takes longer than reading the weights, and sgemm is as fast. */
enum { MF_LINEAR_FEW_ROWS = 12 };

/* y = x weights, or y += that. The result does not depend on the threads, nor on whether `packed` is given.
 */
typedef struct {
  const float *x; /* [rows,K], dense */
  int64_t rows;
  mf_tensor weights;   /* [K,N] and not empty; float32, float16 or bfloat16, with any strides */
  const float *packed; /* those weights after mf_linear_pack with the same `isa`; or NULL */
  float *y;            /* [rows,N], dense */
  bool accumulate;
} mf_linear_args;

void mf_linear(const mf_linear_args *args, mf_isa isa, const mf_parallel *parallel);
size_t mf_linear_packed_bytes(const mf_tensor *weights, mf_isa isa);
void mf_linear_pack(float *packed, const mf_tensor *weights, mf_isa isa, const mf_parallel *parallel);

/* Weights are packed in panels [K,width], whose columns past N are 0. */
typedef struct {
  int64_t width;
  /* Packs `depth` rows of the panel that starts at `column`, from row `first` on. */
  void (*pack)(float *to, const mf_tensor *weights, int64_t column, int64_t first, int64_t depth);
  /* Computes that panel's columns of y. */
  void (*multiply)(const mf_linear_args *args, int64_t column);
} mf_linear_kernel;
MF_SIMD_DECLARE(const mf_linear_kernel, mf_linear_panels);
