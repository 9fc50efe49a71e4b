/* Each kernel passes over its row several times, while that is in the cache. */
#include "kernels/program/rows.h"

#include "kernels/floats.h"

/* These use the `length` of the function that they are in. */
#define LOAD(row, i) vec_load_some((row) + (i), length - (i))
#define STORE(row, i, x) vec_store_some((row) + (i), x, length - (i))

/* x, but `fill` in the lanes past the `left` that remain. */
VEC_INLINE vec within(vec x, int64_t left, float fill) {
  if (left >= VEC_LANES) return x;
  return vec_select(vec_lane_numbers() < (int)left, x, vec_splat(fill));
}

static float mean_of(const float *x, int64_t length) {
  vec sum = {0};
  for (int64_t i = 0; i < length; i += VEC_LANES) sum += LOAD(x, i);
  return vec_sum(sum) / (float)length;
}

static void normalize(const mf_rows_args *args, int64_t row) {
  const mf_norm_args norm = args->norm;
  const int64_t length = args->length;
  const float *x = args->x + row * length;
  float *y = args->y + row * length;
  if (norm.skip) {
    const float *skip = norm.skip + row % norm.skip_rows * length;
    float *sum = norm.sum ? norm.sum + row * length : y;
    for (int64_t i = 0; i < length; i += VEC_LANES)
      STORE(sum, i, LOAD(x, i) + LOAD(skip, i) + (norm.bias ? LOAD(norm.bias, i) : vec_splat(0)));
    x = sum;
  }
  /* The variance is summed around the mean, since the mean of squares would cancel against a large one. */
  float mean = args->kind == MF_ROWS_LAYER_NORM ? mean_of(x, length) : 0;
  vec squares = {0};
  for (int64_t i = 0; i < length; i += VEC_LANES) {
    vec centred = within(LOAD(x, i) - mean, length - i, 0);
    squares += centred * centred;
  }
  float inverse = 1 / sqrtf(vec_sum(squares) / (float)length + norm.epsilon);
  for (int64_t i = 0; i < length; i += VEC_LANES) {
    vec scaled = (LOAD(x, i) - mean) * inverse * LOAD(norm.scale, i);
    if (norm.shift) scaled += LOAD(norm.shift, i);
    STORE(y, i, scaled);
  }
}

/* Subtracts the maximum, so that exp cannot overflow. A NaN reaches the whole row through the sum. */
static void softmax(float *y, const float *x, int64_t length) {
  vec tops = vec_splat(-INFINITY), sum = {0};
  for (int64_t i = 0; i < length; i += VEC_LANES)
    tops = vec_max(within(LOAD(x, i), length - i, -INFINITY), tops);
  float top = vec_largest(tops);
  for (int64_t i = 0; i < length; i += VEC_LANES) {
    vec weight = within(vec_exp_bounded(LOAD(x, i) - top), length - i, 0);
    STORE(y, i, weight);
    sum += weight;
  }
  float inverse = 1 / vec_sum(sum);
  for (int64_t i = 0; i < length; i += VEC_LANES) STORE(y, i, LOAD(y, i) * inverse);
}

static void rotate_halves(float *y, const float *x, const float *cos, const float *sin, int64_t length) {
  for (int64_t i = 0; i < length; i += VEC_LANES) {
    vec real = LOAD(x, i), imaginary = LOAD(x + length, i);
    STORE(y, i, real * LOAD(cos, i) - imaginary * LOAD(sin, i));
    STORE(y + length, i, real * LOAD(sin, i) + imaginary * LOAD(cos, i));
  }
}

static void rotate_neighbours(float *y, const float *x, const float *cos, const float *sin, int64_t pairs) {
  for (int64_t i = 0; i < pairs; i++) {
    float real = x[2 * i], imaginary = x[2 * i + 1];
    y[2 * i] = real * cos[i] - imaginary * sin[i];
    y[2 * i + 1] = real * sin[i] + imaginary * cos[i];
  }
}

static void rotate(const mf_rows_args *args, int64_t row) {
  const mf_rotary_args *how = &args->rotary;
  int64_t batch = row / how->queries, query = row % how->queries, rotated = 2 * how->pairs;
  const float *cos = how->cos + how->positions[row] * how->pairs,
              *sin = how->sin + how->positions[row] * how->pairs;
  for (int64_t head = 0; head < how->heads; head++) {
    const float *x =
        args->x + batch * how->x_strides[0] + head * how->x_strides[1] + query * how->x_strides[2];
    float *y = args->y + batch * how->y_strides[0] + head * how->y_strides[1] + query * how->y_strides[2];
    (how->interleaved ? rotate_neighbours : rotate_halves)(y, x, cos, sin, how->pairs);
    if (rotated < args->length)
      memcpy(y + rotated, x + rotated, (size_t)(args->length - rotated) * sizeof(float));
  }
}

void MF_SIMD_NAME(mf_rows_range)(const mf_rows_args *args, int64_t begin, int64_t end) {
  for (int64_t row = begin, length = args->length; row < end; row++) switch (args->kind) {
    case MF_ROWS_LAYER_NORM:
    case MF_ROWS_RMS_NORM: normalize(args, row); break;
    case MF_ROWS_SOFTMAX: softmax(args->y + row * length, args->x + row * length, length); break;
    case MF_ROWS_MEAN: args->y[row] = mean_of(args->x + row * length, length); break;
    case MF_ROWS_ROTATE: rotate(args, row); break;
    }
}
