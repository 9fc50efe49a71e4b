/* A row of a panel as vectors, for files named NAME.simd.c. */
#pragma once

#include "kernels/floats.h"
#include "kernels/linear/panels.h"

/* With this many vectors across a panel, the sums of a strip fill three quarters of the registers. */
#define PANEL_VECTORS (VEC_REGISTERS / 8)
#define PANEL_WIDTH ((int64_t)PANEL_VECTORS * VEC_LANES)

/* Vectors `index` and `index + 1` of a panel's row. */
VEC_INLINE void load_pair(vec *pair, const char *row, int64_t index, mf_type type) {
  if (type == MF_FLOAT32) {
    pair[0] = vec_load(row + index * sizeof(vec));
    pair[1] = vec_load(row + (index + 1) * sizeof(vec));
  } else if (type == MF_FLOAT16) {
    pair[0] = vec_load_float16(row + index * sizeof(vec) / 2);
    pair[1] = vec_load_float16(row + (index + 1) * sizeof(vec) / 2);
  } else {
    uvec both = (uvec)vec_held(vec_load(row + index * sizeof(vec) / 2));
    pair[0] = (vec)(both << 16);
    pair[1] = (vec)(both & 0xffff0000U);
  }
}
