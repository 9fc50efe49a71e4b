/* The register tile of mf_linear: HEIGHT rows of x, read where they lie, against one panel of the weights. */
#include "kernels/linear/linear.h"

#include "kernels/floats.h"

enum {
  HEIGHT = 6,
  STRIPS = VEC_REGISTERS / 8, /* vectors across a panel; the sums fill three quarters of the registers */
  WIDTH = STRIPS * VEC_LANES,
  /* Rows of a panel that are used at a time: from the second cache if packed, and else from the stack. */
  PACKED_DEPTH = 1024,
  LOOSE_DEPTH = 256
};

typedef struct {
  const float *x, *panel;
  float *y;
  int64_t x_pitch, y_pitch, depth, columns;
  bool accumulate;
} block;

static void pack(float *to, const mf_tensor *weights, int64_t column, int64_t first, int64_t depth) {
  int64_t columns = mf_min(WIDTH, weights->shape[1] - column);
  if (columns < WIDTH) memset(to, 0, (size_t)depth * WIDTH * sizeof(float));
  for (int64_t k = 0; k < depth; k++)
    read_floats(to + k * WIDTH, weights, (first + k) * weights->strides[0] + column * weights->strides[1],
                weights->strides[1], columns);
}

VEC_INLINE void multiply_tile(const block *b, int64_t row, int height) {
  const int64_t x_pitch = b->x_pitch, y_pitch = b->y_pitch, columns = b->columns;
  const float *x = b->x + row * x_pitch;
  float *y = b->y + row * y_pitch;
  vec sums[HEIGHT][STRIPS];
  VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int s = 0; s < STRIPS; s++) {
    int64_t at = (int64_t)s * VEC_LANES;
    sums[i][s] =
        b->accumulate && at < columns ? vec_load_some(y + i * y_pitch + at, columns - at) : vec_splat(0);
  }
  for (const float *panel = b->panel, *end = panel + b->depth * WIDTH; panel < end; panel += WIDTH, x++) {
    vec weights[STRIPS];
    VEC_UNROLL for (int s = 0; s < STRIPS; s++) weights[s] = vec_load(panel + (int64_t)s * VEC_LANES);
    VEC_UNROLL for (int i = 0; i < height; i++) {
      vec factor = vec_splat(x[i * x_pitch]);
      VEC_UNROLL for (int s = 0; s < STRIPS; s++) sums[i][s] += factor * weights[s];
    }
  }
  VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int s = 0; s < STRIPS; s++) {
    int64_t at = (int64_t)s * VEC_LANES;
    if (at < columns) vec_store_some(y + i * y_pitch + at, sums[i][s], columns - at);
  }
}

static void multiply_block(const block *b, int64_t end) {
  int64_t row = 0;
  for (; end - row >= HEIGHT; row += HEIGHT) multiply_tile(b, row, HEIGHT);
  switch (end - row) {
  case 5: multiply_tile(b, row, 5); break;
  case 4: multiply_tile(b, row, 4); break;
  case 3: multiply_tile(b, row, 3); break;
  case 2: multiply_tile(b, row, 2); break;
  case 1: multiply_tile(b, row, 1); break;
  default: break;
  }
}

/* Sums go on from where the last block left them, so the blocks' depth does not change the result. */
static void multiply(const mf_linear_args *args, int64_t column) {
  _Alignas(vec) float loose[LOOSE_DEPTH * WIDTH];
  int64_t depth = args->weights.shape[0], width = args->weights.shape[1];
  int64_t step = mf_ceil_div(depth, mf_ceil_div(depth, args->packed ? PACKED_DEPTH : LOOSE_DEPTH));
  for (int64_t first = 0; first < depth; first += step) {
    block b = {.x = args->x + first,
               .panel = args->packed ? args->packed + column * depth + first * WIDTH : loose,
               .y = args->y + column,
               .x_pitch = depth,
               .y_pitch = width,
               .depth = mf_min(step, depth - first),
               .columns = width - column,
               .accumulate = args->accumulate || first > 0};
    if (!args->packed) pack(loose, &args->weights, column, first, b.depth);
    multiply_block(&b, args->rows);
  }
}

const mf_linear_kernel MF_SIMD_NAME(mf_linear_panels) = {WIDTH, pack, multiply};
