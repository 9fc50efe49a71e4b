/* The inner loops of the matrix product: a strip of the left operand's rows, read where they lie, against
 * panels of the right operand, which are widened to float32 in the registers. */
#include "kernels/linear/panel_vectors.h"

enum {
  NEAR_BYTES = 1024,
  /* Two units with a latency of four cycles need eight sums under way. */
  LEAST_SUMS = 8,
  MOST_VECTORS = LEAST_SUMS
};

/* A short strip takes several panels at once. */
#define PANELS_AT_ONCE(height) (LEAST_SUMS / ((height)*PANEL_VECTORS))

/* The first row of a strip, and what it prefetches: from `ahead` bytes past each panel on, `step` further
 * each time. */
typedef struct {
  int64_t row, ahead, step;
} strip;

/* The cache lines that a row of a panel spans. */
VEC_INLINE int64_t lines_in_row(mf_type type) {
  return mf_ceil_div(PANEL_WIDTH * mf_float_bytes(type), MF_CACHE_LINE);
}

/* It takes the first `across` vectors of each panel. */
VEC_INLINE void multiply_registers(const mf_block *block, const strip *rows, const char *b, float *out,
                                   int64_t out_pitch, mf_type type, int height, int panels, int across) {
  const int64_t a_pitch = block->a_pitch, row_bytes = block->b.row_bytes, panel_bytes = block->b.panel_bytes;
  const int vectors = panels * across;
  const float *a = block->a + rows->row * a_pitch;
  /* Several panels at once are as many streams, which the processor follows better by itself. */
  const int64_t step = rows->step, lines = panels > 1 ? 0 : lines_in_row(type);
  uintptr_t next = (uintptr_t)b + (uintptr_t)rows->ahead;
  vec sums[MF_STRIP_ROWS][MOST_VECTORS];
  if (block->accumulate) {
    VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int64_t v = 0; v < vectors; v++) {
      sums[i][v] = vec_load(out + i * out_pitch + v * VEC_LANES);
    }
  } else {
    VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int64_t v = 0; v < vectors; v++) {
      sums[i][v] = vec_splat(0);
      if (v * sizeof(vec) % MF_CACHE_LINE == 0) __builtin_prefetch(out + i * out_pitch + v * VEC_LANES, 1);
    }
  }
  _Pragma("GCC unroll 2") for (const float *end = a + block->depth; a < end; a++, b += row_bytes) {
    VEC_UNROLL for (int line = 0; line < lines; line++, next += step)
        __builtin_prefetch((const void *)next, 0, 2);
    VEC_UNROLL for (int p = 0; p < panels; p++) {
      vec weights[PANEL_VECTORS];
      VEC_UNROLL for (int v = 0; v < across; v += 2) load_pair(weights + v, b + p * panel_bytes, v, type);
      VEC_UNROLL for (int i = 0; i < height; i++) {
        vec factor = vec_splat(a[i * a_pitch]);
        VEC_UNROLL for (int v = 0; v < across; v++) sums[i][p * across + v] += factor * weights[v];
      }
    }
  }
  VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int64_t v = 0; v < vectors; v++) {
    vec_store(out + i * out_pitch + v * VEC_LANES, sums[i][v]);
  }
}

static void copy_sums(float *to, int64_t to_pitch, const float *from, int64_t from_pitch, int height,
                      int64_t columns) {
  for (int i = 0; i < height; i++, to += to_pitch, from += from_pitch)
    for (int64_t j = 0; j < columns; j += VEC_LANES)
      vec_store_some(to + j, vec_load_some(from + j, columns - j), columns - j);
}

/* `left` columns remain, which may be fewer than the vectors hold. */
VEC_INLINE void multiply_panel(const mf_block *block, const strip *rows, const char *b, float *sums,
                               int64_t left, mf_type type, int height, int across) {
  float edge[MF_STRIP_ROWS * PANEL_WIDTH]; /* stands in for the sums then */
  const bool whole = left >= across * (int64_t)VEC_LANES;
  if (!whole && block->accumulate) {
    memset(edge, 0, sizeof edge);
    copy_sums(edge, PANEL_WIDTH, sums, block->sums_pitch, height, left);
  }
  multiply_registers(block, rows, b, whole ? sums : edge, whole ? block->sums_pitch : PANEL_WIDTH, type,
                     height, 1, across);
  if (!whole) copy_sums(sums, block->sums_pitch, edge, PANEL_WIDTH, height, left);
}

VEC_INLINE void multiply_strip(const mf_block *block, const strip *rows, mf_type type, int height) {
  const int together = PANELS_AT_ONCE(height);
  const char *b = block->b.data;
  float *sums = block->sums + rows->row * block->sums_pitch;
  int64_t left = block->columns;
  for (; together > 1 && left >= together * PANEL_WIDTH; left -= together * PANEL_WIDTH) {
    multiply_registers(block, rows, b, sums, block->sums_pitch, type, height, together, PANEL_VECTORS);
    b += together * block->b.panel_bytes;
    sums += together * PANEL_WIDTH;
  }
  for (; left > 0; left -= PANEL_WIDTH, b += block->b.panel_bytes, sums += PANEL_WIDTH) {
    /* Full strips do nearly all the work, so only they have code for a part of a panel. */
    const bool has_parts = height == MF_STRIP_ROWS;
    if (has_parts && left <= VEC_LANES)
      multiply_panel(block, rows, b, sums, left, type, height, 1);
    else if (has_parts && PANEL_VECTORS > 2 && left <= 2 * (int64_t)VEC_LANES)
      multiply_panel(block, rows, b, sums, left, type, height, 2);
    else
      multiply_panel(block, rows, b, sums, left, type, height, PANEL_VECTORS);
  }
}

/* One function for each type and height, so that each has the registers to itself. */
typedef void strip_function(const mf_block *block, const strip *rows);
#define EACH_HEIGHT(X, type) X(type, 1) X(type, 2) X(type, 3) X(type, 4) X(type, 5) X(type, 6)
#define DEFINE_STRIP(type, height)                                                                           \
  static void strip_##type##_##height(const mf_block *block, const strip *rows) {                            \
    multiply_strip(block, rows, MF_##type, height);                                                          \
  }
#define LIST_STRIP(type, height) strip_##type##_##height,
EACH_HEIGHT(DEFINE_STRIP, FLOAT32)
EACH_HEIGHT(DEFINE_STRIP, FLOAT16)
EACH_HEIGHT(DEFINE_STRIP, BFLOAT16)

static void multiply(const mf_block *block) {
  static strip_function *const strips[][MF_STRIP_ROWS] = {{EACH_HEIGHT(LIST_STRIP, FLOAT32)},
                                                          {EACH_HEIGHT(LIST_STRIP, FLOAT16)},
                                                          {EACH_HEIGHT(LIST_STRIP, BFLOAT16)}};
  strip_function *const *of_height = strips[block->b.type == MF_FLOAT32   ? 0
                                            : block->b.type == MF_FLOAT16 ? 1
                                                                          : 2];
  /* The strips share the prefetching of the next block, so that memory is read evenly while this one is
   * multiplied. A lone strip reads each weight once, and only looks a little further down its panel. */
  int64_t count = mf_max(block->rows / MF_STRIP_ROWS, 1), lines = lines_in_row(block->b.type);
  strip rows = {.ahead = block->rows > MF_STRIP_ROWS && block->ahead ? block->ahead : NEAR_BYTES,
                .step = mf_ceil_div(block->b.row_bytes, count * lines)};
  for (; rows.row < block->rows; rows.row += MF_STRIP_ROWS, rows.ahead += rows.step * lines * block->depth)
    of_height[mf_min(MF_STRIP_ROWS, block->rows - rows.row) - 1](block, &rows);
}

const mf_multiply_kernel MF_SIMD_NAME(mf_multiply_kernels) = {PANEL_WIDTH, multiply};
