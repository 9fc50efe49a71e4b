/* The pointwise and row kernels, in every instruction set, against plain loops in float64. */
#include "kernels/program/pointwise.h"
#include "kernels/program/rows.h"
#include "random_tensor.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define EACH_ISA(isa) for (mf_isa isa = MF_ISA_PORTABLE; isa <= mf_isa_best(); isa++)

static mf_arena arena;
static mf_pool *pool;
static mf_error err;

static mf_tensor dense(mf_type type, int rank, const int64_t *shape) {
  mf_tensor tensor;
  assert_int_equal(mf_tensor_new(&arena, type, rank, shape, &tensor, &err), MF_OK);
  return tensor;
}

static float *random_floats(dice *d, int64_t count, double centre) {
  float *floats = dense(MF_FLOAT32, 1, &count).data;
  for (int64_t i = 0; i < count; i++) floats[i] = (float)(centre + 2 * dice_real(d));
  return floats;
}

static void assert_near(double got, double wanted, double bound) {
  if (got == wanted || (isnan(got) && isnan(wanted)) || (isfinite(wanted) && fabs(got - wanted) <= bound))
    return;
  fail_msg("%.9g, not %.9g", got, wanted);
}

/* ---- Pointwise ---- */

static double plain(mf_opcode opcode, double a, double b, double c, double alpha) {
  switch (opcode) {
  case MF_DO_COPY: return a;
  case MF_DO_ADD: return a + b;
  case MF_DO_SUB: return a - b;
  case MF_DO_MUL: return a * b;
  case MF_DO_DIV: return a / b;
  case MF_DO_POW: return pow(a, b);
  case MF_DO_MAX: return isnan(a) || isnan(b) ? NAN : fmax(a, b);
  case MF_DO_MIN: return isnan(a) || isnan(b) ? NAN : fmin(a, b);
  case MF_DO_NEG: return -a;
  case MF_DO_ABS: return fabs(a);
  case MF_DO_RECIPROCAL: return 1 / a;
  case MF_DO_SQRT: return sqrt(a);
  case MF_DO_EXP: return exp(a);
  case MF_DO_LOG: return log(a);
  case MF_DO_SIN: return sin(a);
  case MF_DO_COS: return cos(a);
  case MF_DO_TANH: return tanh(a);
  case MF_DO_ERF: return erf(a);
  case MF_DO_SIGMOID: return 1 / (1 + exp(-a));
  case MF_DO_RELU: return a < 0 ? 0 : a;
  case MF_DO_LEAKY_RELU: return a < 0 ? alpha * a : a;
  case MF_DO_THRESHOLD: return a > alpha ? a : 0;
  case MF_DO_SWISH: return a * (1 / (1 + exp(-alpha * a)));
  case MF_DO_GELU: return 0.5 * a * erfc(-a * M_SQRT1_2);
  case MF_DO_TANH_GELU: return a * (1 / (1 + exp(-2 * sqrt(M_2_PI) * (a + 0.044715 * a * a * a))));
  case MF_DO_EQUAL: return a == b;
  case MF_DO_UNEQUAL: return a != b;
  case MF_DO_LESS: return a < b;
  case MF_DO_AT_MOST: return a <= b;
  case MF_DO_GREATER: return a > b;
  case MF_DO_AT_LEAST: return a >= b;
  case MF_DO_NOT: return 1 - a;
  case MF_DO_IS_NAN: return isnan(a) != 0;
  default: return a != 0 ? b : c;
  }
}

static void test_each_opcode_on_all_magnitudes(void **state) {
  (void)state;
  static const float special[] = {0,         -0.0F, 1,       -1,       2,     3,   INFINITY,
                                  -INFINITY, NAN,   FLT_MAX, -FLT_MAX, 88.5F, -100};
  enum { SPECIALS = MF_COUNT(special), COUNT = 3001 };
  dice d = {.state = 1};
  mf_tensor in[3], y = dense(MF_FLOAT32, 1, (int64_t[]){COUNT});
  for (int n = 0; n < 3; n++) {
    in[n] = dense(MF_FLOAT32, 1, y.shape);
    for (int i = 0; i < COUNT; i++)
      mf_tensor_set_float(&in[n], i,
                          i < SPECIALS * SPECIALS
                              ? special[n ? i / SPECIALS : i % SPECIALS]
                              : dice_real(&d) * DICE_PICK(&d, double, 1e-6, 0.1, 1, 4, 4, 30));
  }
  EACH_ISA(isa)
  for (mf_opcode opcode = MF_DO_COPY; opcode <= MF_DO_SELECT; opcode++) {
    mf_instruction one = {opcode, {0, 1, 2}, 0.5F, MF_FLOAT32};
    mf_pointwise(&(mf_pointwise_args){in, 3, &one, 1, y}, isa, NULL);
    for (int i = 0; i < COUNT; i++) {
      double a = value_at(&in[0], i),
             wanted = (float)plain(opcode, a, value_at(&in[1], i), value_at(&in[2], i), 0.5);
      /* A large exponent magnifies its own rounding. */
      double relative = (opcode == MF_DO_GELU || opcode == MF_DO_TANH_GELU) && a < -2 ? 3e-5
                        : fabs(a) > 16                                                ? 6e-6
                                                                                      : 1.5e-6;
      assert_near(value_at(&y, i), wanted, relative * fabs(wanted) + 1e-35);
    }
  }
}

/* Every 16-bit value, the ties between neighbours, and the floats on both sides of those. */
static void test_narrowing_is_exact(void **state) {
  (void)state;
  enum { CODES = 1 << 16 };
  for (int n = 0; n < 2; n++) {
    mf_type type = n ? MF_BFLOAT16 : MF_FLOAT16;
    mf_tensor codes = dense(type, 1, (int64_t[]){CODES}), x = dense(MF_FLOAT32, 2, (int64_t[]){CODES, 4});
    mf_tensor y = dense(type, 2, x.shape);
    for (int i = 0; i < CODES; i++) ((uint16_t *)codes.data)[i] = (uint16_t)i;
    for (int64_t i = 0; i < CODES; i++) {
      double value = value_at(&codes, i), next = value_at(&codes, (i + 1) % CODES);
      float tie = (float)(isinf(next) ? 1.5 * value - value_at(&codes, i - 1) / 2 : (value + next) / 2);
      memcpy((float *)x.data + 4 * i,
             (float[]){(float)value, tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie)}, 4 * sizeof(float));
    }
    EACH_ISA(isa) {
      mf_pointwise(&(mf_pointwise_args){&x, 1, &(mf_instruction){.type = type}, 1, y}, isa, NULL);
      for (int64_t i = 0; i < mf_tensor_count(&x); i++)
        assert_near(mf_tensor_float(&y, i), mf_round_to(type, mf_tensor_float(&x, i)), 0);
    }
  }
}

static void test_chains_on_any_layout(void **state) {
  (void)state;
  for (int trial = 0; trial < 150; trial++) {
    dice d = {.state = (uint64_t)trial};
    int rank = (int)dice_below(&d, 4);
    int64_t shape[3];
    for (int axis = 0; axis < rank; axis++) shape[axis] = DICE_PICK(&d, int64_t, 0, 1, 2, 7, 16, 32, 37, 37);
    mf_type type = DICE_PICK(&d, mf_type, MF_FLOAT32, MF_FLOAT16, MF_BFLOAT16);
    mf_tensor in[3], y = dense(trial % 5 ? type : MF_BOOL, rank, shape);
    for (int n = 0; n < 3; n++) {
      int64_t own[3];
      for (int axis = 0; axis < rank; axis++) own[axis] = dice_below(&d, 4) ? shape[axis] : 1;
      in[n] = random_tensor(&d, n == 2 ? MF_BOOL : type, rank, own);
      assert_true(mf_tensor_broadcast(&in[n], rank, shape, &in[n]));
    }
    mf_instruction chain[] = {{MF_DO_MUL, {0, 1}, 0, type},
                              {MF_DO_ADD, {3, 0}, 0, type},
                              {MF_DO_RELU, {1}, 0, type},
                              {MF_DO_SELECT, {2, 4, 5}, 0, type},
                              {MF_DO_COPY, {6}, 0, y.type}};
    EACH_ISA(isa) {
      mf_pointwise(&(mf_pointwise_args){in, 3, chain, MF_COUNT(chain), y}, isa, mf_pool_parallel(pool));
      for (int64_t i = 0; i < mf_tensor_count(&y); i++) {
        double a = value_at(&in[0], i), b = value_at(&in[1], i);
        double wanted = value_at(&in[2], i) ? mf_round_to(type, mf_round_to(type, a * b) + a) : fmax(b, 0);
        assert_near(value_at(&y, i), y.type == MF_BOOL ? wanted != 0 : wanted, 0);
      }
    }
    dice_free(&d);
  }
}

/* ---- Rows ---- */

static const int64_t lengths[] = {1, 3, 8, 16, 21, 64, 1000};

static void check_norm(const mf_rows_args *args, int64_t row, double bound) {
  const mf_norm_args *norm = &args->norm;
  double x[1000], mean = 0, variance = 0;
  int64_t length = args->length, at = row * length;
  for (int64_t i = 0; i < length; i++) {
    x[i] =
        args->x[at + i] + (norm->skip ? norm->skip[row % norm->skip_rows * length + i] + norm->bias[i] : 0);
    if (norm->sum) assert_near(norm->sum[at + i], x[i], bound);
    if (args->kind == MF_ROWS_LAYER_NORM) mean += x[i] / (double)length;
  }
  for (int64_t i = 0; i < length; i++) variance += (x[i] - mean) * (x[i] - mean) / (double)length;
  for (int64_t i = 0; i < length; i++)
    assert_near(args->y[at + i],
                (x[i] - mean) / sqrt(variance + norm->epsilon) * norm->scale[i] +
                    (norm->shift ? norm->shift[i] : 0),
                bound);
}

static void test_norms(void **state) {
  (void)state;
  dice d = {.state = 2};
  EACH_ISA(isa)
  for (int trial = 0; trial < 8 * MF_COUNT(lengths); trial++) {
    int64_t length = lengths[trial / 8], rows = 20;
    bool centres = trial & 1, skips = trial & 2,
         far = trial & 4; /* far from 0, where a mean of squares cancels */
    mf_rows_args args = {centres ? MF_ROWS_LAYER_NORM : MF_ROWS_RMS_NORM,
                         rows,
                         length,
                         random_floats(&d, rows * length, far ? 300 : 0),
                         random_floats(&d, rows * length, 0),
                         .norm = {.scale = random_floats(&d, length, 0), .epsilon = 0.1F}};
    if (centres) args.norm.shift = random_floats(&d, length, 0);
    if (skips) {
      args.norm.skip = random_floats(&d, (args.norm.skip_rows = 5) * length, 0);
      args.norm.bias = random_floats(&d, length, 0);
      args.norm.sum = far ? NULL : random_floats(&d, rows * length, 0);
    }
    mf_rows(&args, isa, mf_pool_parallel(pool));
    for (int64_t row = 0; row < rows; row++) check_norm(&args, row, far ? 1e-3 : 5e-6);
  }
}

static void test_softmax_and_mean(void **state) {
  (void)state;
  dice d = {.state = 3};
  EACH_ISA(isa)
  for (int n = 0; n < MF_COUNT(lengths); n++) {
    enum { PLAIN, DEAD, LOWEST, WITH_NAN, WITH_INFINITY, ROWS };
    int64_t length = lengths[n];
    float *x = random_floats(&d, ROWS * length, -200), *y = random_floats(&d, ROWS * length, 0), mean;
    for (int64_t i = 0; i < length; i++) x[DEAD * length + i] = -INFINITY, x[LOWEST * length + i] = -FLT_MAX;
    x[WITH_NAN * length + length / 2] = NAN;
    x[WITH_INFINITY * length] = INFINITY;
    mf_rows(&(mf_rows_args){.kind = MF_ROWS_SOFTMAX, ROWS, length, x, y}, isa, NULL);
    mf_rows(&(mf_rows_args){.kind = MF_ROWS_MEAN, 1, length, x, &mean}, isa, NULL);
    double weights = 0, sum = 0;
    for (int64_t i = 0; i < length; i++) weights += exp((double)x[i]), sum += x[i];
    assert_near(mean, sum / (double)length, 2e-4);
    for (int64_t i = 0; i < length; i++) {
      assert_near(y[i], exp((double)x[i]) / weights, 2e-6 * y[i]);
      assert_near(y[LOWEST * length + i], 1 / (double)length, 1e-7);
      assert_true(isnan(y[DEAD * length + i]) && isnan(y[WITH_NAN * length + i]) &&
                  isnan(y[WITH_INFINITY * length + i]));
    }
  }
}

static void test_rotation(void **state) {
  (void)state;
  dice d = {.state = 4};
  EACH_ISA(isa)
  for (int trial = 0; trial < 2 * MF_COUNT(lengths); trial++) {
    int64_t pairs = lengths[trial / 2], size = 2 * pairs + trial % 3, positions[] = {2, 0};
    /* Two queries of three heads, from [S,H,D] to [H,S,D]. */
    mf_rows_args args = {MF_ROWS_ROTATE,
                         2,
                         size,
                         random_floats(&d, 6 * size, 0),
                         random_floats(&d, 6 * size, 0),
                         .rotary = {2,
                                    3,
                                    {0, size, 3 * size},
                                    {0, 2 * size, size},
                                    random_floats(&d, 3 * pairs, 0),
                                    random_floats(&d, 3 * pairs, 0),
                                    positions,
                                    pairs,
                                    trial % 2}};
    mf_rows(&args, isa, NULL);
    for (int64_t n = 0; n < 6; n++) {
      const float *x = args.x + n * size, *y = args.y + (n % 3 * 2 + n / 3) * size;
      for (int64_t i = 0; i < pairs; i++) {
        int64_t real = trial % 2 ? 2 * i : i, imaginary = real + (trial % 2 ? 1 : pairs),
                at = positions[n / 3] * pairs + i;
        assert_near(y[real], x[real] * args.rotary.cos[at] - x[imaginary] * args.rotary.sin[at], 2e-6);
        assert_near(y[imaginary], x[real] * args.rotary.sin[at] + x[imaginary] * args.rotary.cos[at], 2e-6);
      }
      for (int64_t i = 2 * pairs; i < size; i++) assert_near(y[i], x[i], 0);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_opcode_on_all_magnitudes),
                                     cmocka_unit_test(test_narrowing_is_exact),
                                     cmocka_unit_test(test_chains_on_any_layout),
                                     cmocka_unit_test(test_norms),
                                     cmocka_unit_test(test_softmax_and_mean),
                                     cmocka_unit_test(test_rotation)};
  int failed = mf_pool_new(3, &pool, &err) != MF_OK || cmocka_run_group_tests(tests, NULL, NULL);
  mf_pool_free(pool);
  mf_arena_free(&arena);
  return failed;
}
