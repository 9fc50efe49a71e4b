/* Folding vectors into sums, products and extremes; a part of loop.simd.c. */
#pragma once

#include "kernels/program/strip.h"

VEC_INLINE vec fold_in(vec total, vec x, mf_opcode fold) {
  if (fold == MF_DO_MAX) return larger(total, x);
  if (fold == MF_DO_MIN) return smaller(total, x);
  return fold == MF_DO_MUL ? total * x : total + x;
}

VEC_INLINE float neutral(mf_opcode fold) {
  return fold == MF_DO_MUL ? 1 : fold == MF_DO_MAX ? -INFINITY : fold == MF_DO_MIN ? INFINITY : 0;
}

/* Calls function(arguments..., fold) with the fold as a constant. */
#define WITH_FOLD(fold, function, ...)                                                                       \
  ((fold) == MF_DO_ADD   ? function(__VA_ARGS__, MF_DO_ADD)                                                  \
   : (fold) == MF_DO_MAX ? function(__VA_ARGS__, MF_DO_MAX)                                                  \
   : (fold) == MF_DO_MIN ? function(__VA_ARGS__, MF_DO_MIN)                                                  \
                         : function(__VA_ARGS__, MF_DO_MUL))

/* `count` vectors into one, in pairs, so that few folds wait for another. It overwrites them. */
VEC_INLINE vec fold_vectors(vec *x, int count, mf_opcode fold) {
  VEC_UNROLL for (int stage = 1; stage <= __builtin_ctz(count); stage++) {
    VEC_UNROLL for (int i = 0; i < count >> stage; i++) x[i] = fold_in(x[i], x[i + (count >> stage)], fold);
  }
  return x[0];
}

VEC_INLINE float fold_lanes(vec total, mf_opcode fold) {
  VEC_UNROLL for (int half = 1; half < VEC_LANES; half *= 2) {
    vec other = total;
    vec_exchange(&total, &other, half);
    total = fold_in(total, other, fold);
  }
  return total[0];
}

/* The same for VEC_LANES vectors at once, in a third of the steps: lane i is the total of vector i. */
VEC_INLINE vec fold_square(const vec *rows, mf_opcode fold) {
  vec x[VEC_LANES];
  VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) x[i] = rows[i];
  VEC_UNROLL for (int stage = 1; stage <= __builtin_ctz(VEC_LANES); stage++) {
    const int half = VEC_LANES >> stage;
    VEC_UNROLL for (int i = 0; i < half; i++) {
      vec_exchange(&x[i], &x[i + half], half);
      x[i] = fold_in(x[i], x[i + half], fold);
    }
  }
  return x[0];
}

/* Folds the lanes of each row's vector into that row's result. `fresh`: the results hold nothing yet. */
VEC_INLINE void finish_rows(patch to, const vec *totals, int64_t rows, bool fresh, mf_opcode fold) {
  int64_t row = 0;
  for (; to.row_bytes == sizeof(float) && row + VEC_LANES <= rows; row += VEC_LANES) {
    const vec total = fold_square(totals + row, fold);
    char *at = to.at + row * to.row_bytes;
    vec_store(at, fresh ? total : fold_in(total, vec_load(at), fold));
  }
  for (; row < rows; row++, fresh &= to.row_bytes != 0) {
    const float total = fold_lanes(totals[row], fold);
    float *at = (float *)(to.at + row * to.row_bytes);
    *at = fresh ? total : fold_in(vec_splat(total), vec_splat(*at), fold)[0];
  }
}
