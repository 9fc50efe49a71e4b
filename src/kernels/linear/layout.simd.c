/* Moving matrices into and out of the layouts that the product's inner loops work on. */
#include "kernels/linear/panel_vectors.h"

enum { STAGE_FLOATS = 4096, STAGE_COLUMNS = 256, ROWS_AHEAD = 8 };

/* A square of VEC_LANES columns that are each contiguous, and `column_bytes` apart. Those that lie `ahead`
 * bytes on are prefetched, since the processor cannot follow so many short runs. */
VEC_INLINE void read_square(float *to, int64_t pitch, const char *from, int64_t column_bytes, int64_t ahead,
                            mf_type type) {
  vec x[VEC_LANES];
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++)
      __builtin_prefetch((const void *)((uintptr_t)from + i * column_bytes + ahead), 0, 2);
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) x[i] = vec_load_as(from + i * column_bytes, type);
  vec_transpose(x, 1);
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) vec_store(to + i * pitch, x[i]);
}

static void read_by_rows(float *to, int64_t pitch, const mf_matrix *from) {
  const mf_tensor elements = {.data = from->data, .type = from->type};
  /* The processor does not foresee the jump from one short row to the next. */
  const int64_t size = mf_float_bytes(from->type);
  const int64_t prefetched = from->column_stride == 1 ? mf_min(from->columns, STAGE_COLUMNS) * size : 0;
  for (int64_t i = 0; i < from->rows && from->columns > 0; i++) {
    uintptr_t later = (uintptr_t)from->data + (uintptr_t)((i + ROWS_AHEAD) * from->row_stride * size);
    for (int64_t at = 0; at < prefetched; at += MF_CACHE_LINE)
      __builtin_prefetch((const void *)(later + at), 0, 2);
    read_floats(to + i * pitch, &elements, i * from->row_stride, from->column_stride, from->columns);
  }
}

/* The last square in each direction overlaps the one before. */
VEC_INLINE void read_squares(float *to, int64_t pitch, mf_matrix from, mf_type type) {
  const int64_t size = mf_float_bytes(type), column_bytes = from.column_stride * size;
  for (int64_t column = 0; column < from.columns; column += VEC_LANES)
    for (int64_t row = 0; row < from.rows; row += VEC_LANES) {
      int64_t i = mf_min(row, from.rows - VEC_LANES), j = mf_min(column, from.columns - VEC_LANES);
      read_square(to + i * pitch + j, pitch, from.data + j * column_bytes + i * size, column_bytes,
                  from.columns * column_bytes, type);
    }
}

static void read_transposed(float *to, int64_t pitch, const mf_matrix *from) {
  if (from->rows < VEC_LANES || from->columns < VEC_LANES)
    read_by_rows(to, pitch, from);
  else if (from->type == MF_FLOAT32)
    read_squares(to, pitch, *from, MF_FLOAT32);
  else
    read_squares(to, pitch, *from, from->type);
}

static bool is_transposed(const mf_matrix *matrix) {
  return matrix->row_stride == 1 && matrix->column_stride != 1;
}

static void read_matrix(float *to, int64_t pitch, const mf_matrix *from) {
  (is_transposed(from) ? read_transposed : read_by_rows)(to, pitch, from);
}

static void write_matrix(const mf_matrix *to, const float *from, int64_t pitch) {
  const mf_tensor elements = {.data = to->data, .type = to->type};
  for (int64_t i = 0; i < to->rows; i++)
    write_floats(&elements, i * to->row_stride, to->column_stride, from + i * pitch, to->columns);
}

/* ---- Panels ---- */

/* Stores one row of a panel. The result has a bit set wherever the type lost one. */
VEC_INLINE uvec pack_row(char *to, const float *from, mf_type type) {
  uvec lost = {0};
  VEC_UNROLL for (int64_t v = 0; v < PANEL_VECTORS; v++) {
    vec x = vec_load(from + v * VEC_LANES);
    char *narrow = to + v * sizeof(vec) / 2;
    if (type == MF_FLOAT32) {
      vec_store(to + v * sizeof(vec), x);
    } else if (type == MF_FLOAT16) {
      vec_store_float16(narrow, x);
      lost |= (uvec)x ^ (uvec)vec_load_float16(narrow);
    } else {
      lost |= (uvec)x << 16;
      if (v % 2 == 0) vec_store(narrow, (vec)((uvec)x >> 16 | (uvec)vec_load(from + (v + 1) * VEC_LANES)));
    }
  }
  return lost;
}

/* A piece at a time is staged as float32 in the first cache. It is long in the direction that is contiguous.
 */
VEC_INLINE bool pack_as(const mf_panels *to, const mf_matrix *from, mf_type type) {
  _Alignas(vec) float stage[STAGE_FLOATS];
  const int64_t pitch = is_transposed(from) ? PANEL_WIDTH : STAGE_COLUMNS, height = STAGE_FLOATS / pitch;
  const int64_t row_bytes = to->row_bytes;
  uvec lost = {0};
  for (int64_t column = 0; column < from->columns; column += pitch)
    for (int64_t row = 0; row < from->rows; row += height) {
      const mf_matrix piece = mf_matrix_part(*from, row, mf_min(height, from->rows - row), column,
                                             mf_min(pitch, from->columns - column));
      const int64_t rows = piece.rows, last = piece.columns / PANEL_WIDTH * PANEL_WIDTH;
      for (int64_t i = 0; last < piece.columns && i < rows; i++)
        memset(stage + i * pitch + last, 0, PANEL_WIDTH * sizeof(float));
      read_matrix(stage, pitch, &piece);
      for (int64_t j = 0; j < piece.columns; j += PANEL_WIDTH) {
        char *panel = to->data + (column + j) / PANEL_WIDTH * to->panel_bytes + row * row_bytes;
        for (int64_t i = 0; i < rows; i++)
          lost |= pack_row(panel + i * row_bytes, stage + i * pitch + j, type);
      }
    }
  return vec_same_bits((vec)lost, vec_splat(0));
}

static bool pack(const mf_panels *to, const mf_matrix *from) {
  switch (to->type) {
  case MF_FLOAT16: /* a float16 NaN may come back with other bits, which is no loss */
    return pack_as(to, from, MF_FLOAT16) || from->type == MF_FLOAT16;
  case MF_BFLOAT16: return pack_as(to, from, MF_BFLOAT16);
  default: return pack_as(to, from, MF_FLOAT32);
  }
}

static void unpack(const mf_matrix *to, const mf_panels *from, int64_t skipped) {
  enum { HEIGHT = STAGE_FLOATS / PANEL_WIDTH };
  vec stage[HEIGHT][PANEL_VECTORS];
  const char *panel = from->data;
  for (int64_t column = 0; column < to->columns;
       column += PANEL_WIDTH - skipped, skipped = 0, panel += from->panel_bytes)
    for (int64_t row = 0; row < to->rows; row += HEIGHT) {
      mf_matrix piece = mf_matrix_part(*to, row, mf_min(HEIGHT, to->rows - row), column,
                                       mf_min(PANEL_WIDTH - skipped, to->columns - column));
      for (int64_t i = 0; i < piece.rows; i++)
        for (int v = 0; v < PANEL_VECTORS; v += 2)
          load_pair(stage[i] + v, panel + (row + i) * from->row_bytes, v, from->type);
      write_matrix(&piece, (const float *)stage + skipped, PANEL_WIDTH);
    }
}

/* ---- Sums ---- */

static void scale_and_add(float *sums, int64_t pitch, float alpha, float beta, const mf_matrix *addend) {
  _Alignas(vec) float stage[STAGE_COLUMNS] = {0};
  const mf_tensor elements = {.data = addend->data, .type = addend->type};
  for (int64_t column = 0; column < addend->columns; column += STAGE_COLUMNS) {
    const int64_t columns = mf_min(STAGE_COLUMNS, addend->columns - column);
    for (int64_t i = 0; i < addend->rows; i++) {
      if (addend->data && (i == 0 || addend->row_stride != 0))
        read_floats(stage, &elements, i * addend->row_stride + column * addend->column_stride,
                    addend->column_stride, columns);
      float *row = sums + i * pitch + column;
      for (int64_t j = 0; j < columns; j += VEC_LANES)
        vec_store_some(row + j, alpha * vec_load_some(row + j, columns - j) + beta * vec_load(stage + j),
                       columns - j);
    }
  }
}

const mf_layout_kernel MF_SIMD_NAME(mf_layout_kernels) = {pack, unpack, read_matrix, write_matrix,
                                                          scale_and_add};
