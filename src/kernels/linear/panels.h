/* The vector code under the matrix product, for the files of this folder.
 *
 * The right operand is read in panels: [K,width] each, with zeros past the last column. A row of a panel is a
 * few vectors. In bfloat16 each two vectors are interleaved, so that a shift gives the first and a mask the
 * second. */
#pragma once

#include "kernels/linear/nibbles.h"
#include "kernels/linear/packed.h"

enum { MF_STRIP_ROWS = 6 }; /* of the left operand, that meet a panel in the registers */

/* A strided view of rank 2. An mf_tensor is too large to make for each tile. */
typedef struct {
  char *data;
  mf_type type;
  int64_t rows, columns, row_stride, column_stride;
} mf_matrix;

/* One of the matrices that a tensor's last two axes make. They are numbered in row-major order. */
static inline mf_matrix mf_matrix_at(const mf_tensor *tensor, int64_t index) {
  int row = tensor->rank - 2;
  int64_t offset = 0;
  for (int axis = row - 1; axis >= 0 && index > 0; axis--) {
    offset += index % tensor->shape[axis] * tensor->strides[axis];
    index /= tensor->shape[axis];
  }
  return (mf_matrix){(char *)tensor->data + offset * mf_float_bytes(tensor->type),
                     tensor->type,
                     tensor->shape[row],
                     tensor->shape[row + 1],
                     tensor->strides[row],
                     tensor->strides[row + 1]};
}

static inline mf_matrix mf_matrix_part(mf_matrix whole, int64_t row, int64_t rows, int64_t column,
                                       int64_t columns) {
  whole.data += (row * whole.row_stride + column * whole.column_stride) * mf_float_bytes(whole.type);
  whole.rows = rows;
  whole.columns = columns;
  return whole;
}

typedef struct {
  char *data;
  mf_type type;
  int64_t row_bytes, panel_bytes; /* from one to the next */
} mf_panels;

/* The panels from that row and column on. The column is the first of a panel. */
mf_panels mf_packed_panels(const mf_packed *packed, int64_t row, int64_t column);

/* sums = a b, or sums += a b. */
typedef struct {
  const float *a;
  mf_panels b;
  float *sums;
  int64_t a_pitch, sums_pitch;
  int64_t rows, columns, depth;
  bool accumulate;
  int64_t ahead; /* bytes from each panel to what the next block reads, which is prefetched; or 0 */
} mf_block;

typedef struct {
  int64_t width;
  void (*multiply)(const mf_block *block);
} mf_multiply_kernel;
MF_SIMD_DECLARE(const mf_multiply_kernel, mf_multiply_kernels);

typedef struct {
  /* False if the panels' type does not hold every element exactly. */
  bool (*pack)(const mf_panels *to, const mf_matrix *from);
  /* The reverse, past the first `skipped` columns. */
  void (*unpack)(const mf_matrix *to, const mf_panels *from, int64_t skipped);
  /* Between a matrix and rows of float32 that are `pitch` apart. */
  void (*read)(float *to, int64_t pitch, const mf_matrix *from);
  void (*write)(const mf_matrix *to, const float *from, int64_t pitch);
  /* sums = alpha * sums + beta * addend. An addend without data only gives the sizes. */
  void (*scale_and_add)(float *sums, int64_t pitch, float alpha, float beta, const mf_matrix *addend);
} mf_layout_kernel;
MF_SIMD_DECLARE(const mf_layout_kernel, mf_layout_kernels);

enum { MF_NIBBLE_STAGE_DEPTH = 768 };

typedef struct {
  /* Rounds rows of float32 in place, for weights that ask for it. They have room for whole blocks. */
  void (*round_rows)(float *rows, int64_t pitch, int64_t count, const mf_nibbles *weights);
  /* Sums a tile over the whole depth, with the weights from `column` on in place of tile->b. The scratch is
   * as large as a float32 panel of MF_NIBBLE_STAGE_DEPTH rows, and aligned to a cache line. */
  void (*multiply)(const mf_block *tile, const mf_nibbles *weights, int64_t column, void *scratch);
} mf_nibble_kernel;
MF_SIMD_DECLARE(const mf_nibble_kernel, mf_nibble_kernels);
