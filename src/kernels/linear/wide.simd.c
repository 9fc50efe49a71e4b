/* A tile of y stays in registers while a few rows of b are added to it. Nothing is packed, since most
 * operands are small and are used once. */
#include "kernels/linear/wide.h"

#include "base/integers.h"
#include "kernels/simd.h"

/* A tile has ROWS rows, or one, and up to a vector of columns. It takes DEPTH rows of b at a time. */
enum { ROWS = 8, WIDTH = VEC_LANES / 2, DEPTH = 16 };

/* Does the columns from j on, `width` at a time, and leaves j at the first that is left. */
#define ADD_TILES(type, width)                                                                               \
  for (; (width) <= WIDTH && j + (width) <= n; j += (width)) {                                               \
    typedef type lanes __attribute__((vector_size(8 * (width)), aligned(8), may_alias));                     \
    lanes sums[ROWS];                                                                                        \
    VEC_UNROLL for (int i = 0; i < rows; i++) sums[i] = *(const lanes *)(y + i * n + j);                     \
    for (int64_t term = 0; term < depth; term++) {                                                           \
      const lanes right = *(const lanes *)(b + term * n + j);                                                \
      VEC_UNROLL for (int i = 0; i < rows; i++) sums[i] += a[i * k + term] * right;                          \
    }                                                                                                        \
    VEC_UNROLL for (int i = 0; i < rows; i++) * (lanes *)(y + i * n + j) = sums[i];                          \
  }

#define DEFINE_PRODUCT(name, type)                                                                           \
  VEC_INLINE void name##_rows(type *y, const type *a, const type *b, int rows, int64_t k, int64_t n) {       \
    for (int64_t left = k; left > 0;) {                                                                      \
      const int64_t depth = mf_min(left, DEPTH);                                                             \
      int64_t j = 0;                                                                                         \
      ADD_TILES(type, 8)                                                                                     \
      ADD_TILES(type, 4)                                                                                     \
      ADD_TILES(type, 2)                                                                                     \
      ADD_TILES(type, 1)                                                                                     \
      a += depth;                                                                                            \
      b += depth * n;                                                                                        \
      left -= depth;                                                                                         \
    }                                                                                                        \
  }                                                                                                          \
  static void name(type *y, const type *a, const type *b, int64_t m, int64_t k, int64_t n) {                 \
    int64_t row = 0;                                                                                         \
    for (; row + ROWS <= m; row += ROWS) name##_rows(y + row * n, a + row * k, b, ROWS, k, n);               \
    for (; row < m; row++) name##_rows(y + row * n, a + row * k, b, 1, k, n);                                \
  }

DEFINE_PRODUCT(multiply_floats, double)
DEFINE_PRODUCT(multiply_integers, uint64_t)

const mf_wide_product MF_SIMD_NAME(mf_wide_products) = {multiply_floats, multiply_integers};
