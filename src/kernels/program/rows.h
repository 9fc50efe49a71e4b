/* Float32 kernels that work on each row by itself: norms, softmax, means and rotary embeddings. */
#pragma once

#include "kernels/isa.h"
#include "kernels/pool.h"

typedef enum {
  MF_ROWS_LAYER_NORM,
  MF_ROWS_RMS_NORM,
  MF_ROWS_SOFTMAX,
  MF_ROWS_MEAN,
  MF_ROWS_ROTATE
} mf_rows_kind;

/* y = normalized(x + skip + bias) * scale + shift. All but `scale` may be NULL. */
typedef struct {
  const float *skip; /* `skip_rows` rows, repeated */
  int64_t skip_rows;
  const float *bias, *scale, *shift; /* one row each */
  float *sum;                        /* receives what is normalized */
  float epsilon;
} mf_norm_args;

/* A row is one position of one batch, and holds `heads` heads of `length` floats. */
typedef struct {
  int64_t queries, heads;
  int64_t x_strides[3], y_strides[3]; /* of batch, head and query */
  const float *cos, *sin;             /* rows of `pairs` floats */
  const int64_t *positions;           /* for each row, its row of those */
  int64_t pairs;                      /* the floats past them are copied */
  bool interleaved;
} mf_rotary_args;

typedef struct {
  mf_rows_kind kind;
  int64_t rows, length; /* neither is 0 */
  const float *x;       /* dense, unless it is rotated */
  float *y;             /* as x; for a mean, one float for each row */
  union {
    mf_norm_args norm;
    mf_rotary_args rotary;
  };
} mf_rows_args;

void mf_rows(const mf_rows_args *args, mf_isa isa, const mf_parallel *parallel);

typedef void mf_rows_kernel(const mf_rows_args *args, int64_t begin, int64_t end);
MF_SIMD_DECLARE(mf_rows_kernel, mf_rows_range);
