/* Programs, in every instruction set, against plain loops in float64. */
#include "kernels/program/program.h"
#include "random_tensor.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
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

static void assert_near(double got, double wanted, double bound) {
  if (got == wanted || (isnan(got) && isnan(wanted)) || (isfinite(wanted) && fabs(got - wanted) <= bound))
    return;
  fail_msg("%.9g, not %.9g", got, wanted);
}

/* Compiles and runs. Returns the program, or NULL if its run failed. */
static const mf_program *compute(const mf_exprs *exprs, const mf_tensor *in, int input_count,
                                 const mf_program_output *outputs, int output_count, mf_isa isa) {
  const mf_program *program =
      mf_program_new(&arena, exprs, input_count, outputs, output_count, UINT32_MAX, isa);
  assert_non_null(program);
  void *buffers[64], *scratch = NULL;
  for (int i = 0; i < input_count; i++) buffers[i] = in[i].data;
  for (int i = 0; i < output_count; i++) buffers[input_count + i] = outputs[i].tensor->data;
  assert_int_equal(posix_memalign(&scratch, 64, mf_program_scratch(program, 3)), 0);
  memset(scratch, 0xff, mf_program_scratch(program, 3));
  bool done = mf_program_run(&(mf_program_call){program, buffers, scratch}, mf_pool_parallel(pool));
  free(scratch);
  return done ? program : NULL;
}

/* ---- Instructions ---- */

static double plain(mf_opcode opcode, double a, double b, double c) {
  switch (opcode) {
  case MF_DO_NEG: return -a;
  case MF_DO_ABS: return fabs(a);
  case MF_DO_SQRT: return sqrt(a);
  case MF_DO_FLOOR: return floor(a);
  case MF_DO_CEIL: return ceil(a);
  case MF_DO_ROUND: return rint(a);
  case MF_DO_TRUNCATE: return trunc(a);
  case MF_DO_EXP: return exp(a);
  case MF_DO_EXPM1: return expm1(a);
  case MF_DO_LOG: return log(a);
  case MF_DO_LOG1P: return log1p(a);
  case MF_DO_SIN: return sin(a);
  case MF_DO_COS: return cos(a);
  case MF_DO_TANH: return tanh(a);
  case MF_DO_ERF: return erf(a);
  case MF_DO_SIGMOID: return 1 / (1 + exp(-a));
  case MF_DO_GELU: return 0.5 * a * erfc(-a * M_SQRT1_2);
  case MF_DO_TANH_GELU: return a * (1 / (1 + exp(-2 * sqrt(M_2_PI) * (a + 0.044715 * a * a * a))));
  case MF_DO_TO_FLOAT16: return mf_round_to(MF_FLOAT16, a);
  case MF_DO_TO_BFLOAT16: return mf_round_to(MF_BFLOAT16, a);
  case MF_DO_ADD: return a + b;
  case MF_DO_SUB: return a - b;
  case MF_DO_MUL: return a * b;
  case MF_DO_DIV: return a / b;
  case MF_DO_POW: return pow(a, b);
  case MF_DO_FMOD: return fmod(a, b);
  case MF_DO_MAX: return isnan(a) || isnan(b) ? NAN : fmax(a, b);
  case MF_DO_MIN: return isnan(a) || isnan(b) ? NAN : fmin(a, b);
  case MF_DO_EQUAL: return a == b;
  case MF_DO_UNEQUAL: return a != b;
  case MF_DO_LESS: return a < b;
  case MF_DO_AT_MOST: return a <= b;
  case MF_DO_GREATER: return a > b;
  case MF_DO_AT_LEAST: return a >= b;
  case MF_DO_SELECT: return a != 0 ? b : c;
  default: return a;
  }
}

static void test_each_opcode_on_all_magnitudes(void **state) {
  (void)state;
  static const float special[] = {0,   -0.0F,   1,        -1,    2,    3,      INFINITY, -INFINITY,
                                  NAN, FLT_MAX, -FLT_MAX, 88.5F, -100, 1e-40F, 2.5F,     38999};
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
    if (opcode >= MF_DO_WITHIN && opcode <= MF_DO_GATHER) continue;
    mf_exprs exprs = {.arena = &arena};
    mf_expr *x[] = {mf_expr_input(&exprs, 0, &in[0]), mf_expr_input(&exprs, 1, &in[1]),
                    mf_expr_input(&exprs, 2, &in[2])};
    mf_expr *result = opcode == MF_DO_SELECT ? mf_expr_select(x[0], x[1], x[2])
                      : opcode >= MF_DO_ADD  ? mf_expr_binary(opcode, x[0], x[1])
                                             : mf_expr_unary(opcode, x[0]);
    assert_non_null(compute(&exprs, in, 3, &(mf_program_output){result, &y}, 1, isa));
    for (int i = 0; i < COUNT; i++) {
      double a = value_at(&in[0], i),
             wanted = (float)plain(opcode, a, value_at(&in[1], i), value_at(&in[2], i));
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
      mf_exprs exprs = {.arena = &arena};
      assert_non_null(compute(&exprs, &x, 1, &(mf_program_output){mf_expr_input(&exprs, 0, &x), &y}, 1, isa));
      for (int64_t i = 0; i < mf_tensor_count(&x); i++)
        assert_near(mf_tensor_float(&y, i), mf_round_to(type, mf_tensor_float(&x, i)), 0);
    }
  }
}

static void test_what_a_float_cannot_hold_fails_the_run(void **state) {
  (void)state;
  const struct {
    int64_t value, index;
    bool runs;
  } cases[] = {{4095, -3, true},
               {4096, 0, false},
               {1 + (INT64_C(1) << 32), 0, false},
               {-7, 3, false},
               {-7, -4, false}};
  EACH_ISA(isa)
  for (int n = 0; n < MF_COUNT(cases); n++) {
    int64_t values[] = {cases[n].value, 1, 2}, indices[] = {2, cases[n].index}, results[2];
    const mf_tensor in[] = {TENSOR(values, MF_INT64, 3), TENSOR(indices, MF_INT64, 2)},
                    y = TENSOR(results, MF_INT64, 2);
    mf_exprs exprs = {.arena = &arena};
    mf_expr *x = mf_expr_gather(mf_expr_input(&exprs, 0, &in[0]), mf_expr_input(&exprs, 1, &in[1]), 0);
    mf_program_output square = {mf_expr_as(mf_expr_binary(MF_DO_MUL, x, x), MF_INT64), &y};
    assert_int_equal(compute(&exprs, in, 2, &square, 1, isa) != NULL, cases[n].runs);
    if (cases[n].runs) assert_int_equal(results[1], 4095 * 4095);
  }
}

static void test_a_norm_is_one_pass(void **state) {
  (void)state;
  const mf_tensor in[] = {dense(MF_FLOAT32, 3, (int64_t[]){2, 300, 512}),
                          dense(MF_FLOAT32, 3, (int64_t[]){2, 1, 512})};
  const mf_tensor y = dense(MF_FLOAT32, 3, in[0].shape);
  mf_exprs exprs = {.arena = &arena};
  mf_expr *x = mf_expr_binary(MF_DO_ADD, mf_expr_input(&exprs, 0, &in[0]), mf_expr_input(&exprs, 1, &in[1]));
  mf_expr *size =
      mf_expr_unary(MF_DO_SQRT, mf_expr_reduce(MF_DO_ADD, mf_expr_binary(MF_DO_MUL, x, x), 1U << 2));
  const mf_program *program =
      compute(&exprs, in, 2, &(mf_program_output){mf_expr_binary(MF_DO_DIV, x, size), &y}, 1, mf_isa_best());
  assert_int_equal(mf_program_passes(program), 1);
  assert_true(mf_program_scratch(program, 1) < mf_tensor_bytes(&y) / 16);
}

/* Tensors this large are fetched ahead, and written past the caches where their rows are aligned. */
static void test_large_results_at_any_alignment(void **state) {
  (void)state;
  enum { ROWS = 1100 };
  static const struct { int64_t columns, shift; } cases[] = {{272, 0}, {272, 4}, {264, 0}, {259, 0}};
  for (int n = 0; n < MF_COUNT(cases); n++) {
    const int64_t columns = cases[n].columns, count = ROWS * columns;
    const mf_tensor in[] = {dense(MF_FLOAT32, 2, (int64_t[]){ROWS, columns})};
    const mf_tensor room = dense(MF_FLOAT32, 1, (int64_t[]){count + MF_CACHE_LINE});
    const mf_tensor y =
        mf_tensor_over((float *)mf_first_cache_line(room.data) + cases[n].shift, MF_FLOAT32, 2, in->shape);
    for (int64_t i = 0; i < count; i++) mf_tensor_set_int(in, i, i);
    EACH_ISA(isa) {
      memset(y.data, 0xff, mf_tensor_bytes(&y));
      mf_exprs exprs = {.arena = &arena};
      mf_expr *x = mf_expr_input(&exprs, 0, in),
              *sum = mf_expr_binary(MF_DO_ADD, x, mf_expr_reduce(MF_DO_MIN, x, 1U << 1));
      assert_non_null(compute(&exprs, in, 1, &(mf_program_output){sum, &y}, 1, isa));
      for (int64_t i = 0; i < count; i++) assert_int_equal(mf_tensor_int(&y, i), 2 * i - i % columns);
    }
  }
}

/* ---- Random programs. Each step makes an expression, and beside it a tensor of what that must give. ---- */

typedef struct {
  mf_expr *expr;
  mf_tensor values; /* float64 and row-major */
} sample;

typedef struct {
  dice dice;
  mf_exprs exprs;
  mf_tensor inputs[40];
  int input_count;
} generator;

static sample sample_of(mf_expr *expr) {
  assert_non_null(expr);
  return (sample){expr, dense(MF_FLOAT64, expr->layout.rank, expr->layout.shape)};
}

/* `expr` must hold the elements of the strided tensor. */
static sample sample_with(mf_expr *expr, const mf_tensor *values) {
  sample made = sample_of(expr);
  assert_int_equal(mf_tensor_count(&made.values), mf_tensor_count(values));
  mf_tensor to = mf_tensor_over(made.values.data, MF_FLOAT64, values->rank, values->shape);
  mf_tensor_copy(&to, values);
  return made;
}

/* Small whole numbers, so that sums are exact in any order. */
static sample new_input(generator *g, int rank, const int64_t *shape, int64_t low, int64_t high) {
  mf_type type = DICE_PICK(&g->dice, mf_type, MF_FLOAT32, MF_FLOAT32, MF_FLOAT32, MF_FLOAT16, MF_BFLOAT16,
                           MF_INT64, MF_INT32, MF_INT8);
  mf_tensor *input = &g->inputs[g->input_count];
  *input = random_tensor(&g->dice, high > 100 ? MF_INT64 : type, rank, shape);
  for (int64_t i = 0; i < mf_tensor_count(input); i++)
    mf_tensor_set_int(input, offset_at(input, i), low + dice_below(&g->dice, high - low + 1));
  return sample_with(mf_expr_input(&g->exprs, g->input_count++, input), input);
}

static sample combine(generator *g, sample a, sample b) {
  mf_opcode opcode = DICE_PICK(&g->dice, mf_opcode, MF_DO_ADD, MF_DO_SUB, MF_DO_MUL, MF_DO_MAX, MF_DO_LESS);
  sample y = sample_of(mf_expr_binary(opcode, a.expr, b.expr));
  assert_true(mf_tensor_broadcast(&a.values, y.values.rank, y.values.shape, &a.values));
  assert_true(mf_tensor_broadcast(&b.values, y.values.rank, y.values.shape, &b.values));
  for (int64_t i = 0; i < mf_tensor_count(&y.values); i++)
    ((double *)y.values.data)[i] = plain(opcode, value_at(&a.values, i), value_at(&b.values, i), 0);
  return y;
}

static sample with_new_operand(generator *g, sample x) {
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < x.values.rank; axis++)
    shape[axis] = dice_below(&g->dice, 3) ? x.values.shape[axis] : 1;
  if (dice_below(&g->dice, 5)) return combine(g, x, new_input(g, x.values.rank, shape, -2, 2));
  sample positions = sample_of(mf_expr_positions(&g->exprs, x.values.shape[x.values.rank - 1]));
  for (int64_t i = 0; i < positions.values.shape[0]; i++) ((double *)positions.values.data)[i] = (double)i;
  return combine(g, positions, x);
}

static sample reduced(generator *g, sample x, unsigned axes) {
  mf_opcode opcode = DICE_PICK(&g->dice, mf_opcode, MF_DO_ADD, MF_DO_ADD, MF_DO_MAX, MF_DO_MIN);
  sample y = sample_of(mf_expr_reduce(opcode, x.expr, axes));
  double *totals = y.values.data;
  for (int64_t i = 0; i < mf_tensor_count(&y.values); i++)
    totals[i] = opcode == MF_DO_ADD ? 0 : opcode == MF_DO_MAX ? -INFINITY : INFINITY;
  mf_tensor places;
  assert_true(mf_tensor_broadcast(&y.values, x.values.rank, x.values.shape, &places));
  for (int64_t i = 0; i < mf_tensor_count(&places); i++) {
    double *total = &totals[offset_at(&places, i)];
    *total = plain(opcode, *total, ((double *)x.values.data)[i], 0);
  }
  return y;
}

static sample sliced(generator *g, sample x, int axis) {
  const int64_t size = x.values.shape[axis], step = DICE_PICK(&g->dice, int64_t, 1, 1, 2, 3, -1);
  const int64_t skipped = dice_below(&g->dice, size / 2 + 1),
                count = mf_ceil_div(size - skipped, llabs(step));
  const int64_t start = step < 0 ? count - 1 : skipped;
  mf_tensor view = mf_tensor_slice(&x.values, axis, start, count);
  view.strides[axis] *= step;
  return sample_with(mf_expr_slice(x.expr, axis, start, count, step), &view);
}

static sample transposed(sample x, int a, int b) {
  mf_tensor view = x.values;
  view.shape[a] = x.values.shape[b], view.strides[a] = x.values.strides[b];
  view.shape[b] = x.values.shape[a], view.strides[b] = x.values.strides[a];
  const mf_layout layout = mf_layout_of(&view);
  return sample_with(mf_expr_view(x.expr, &layout), &view);
}

static sample reshaped(generator *g, sample x) {
  int64_t shape[4], left = mf_tensor_count(&x.values);
  int rank = 0;
  for (int n = 0; n < 3; n++) {
    int64_t size = DICE_PICK(&g->dice, int64_t, 2, 3, 4, 6, 16, 48);
    if (left % size == 0) left /= shape[rank++] = size;
  }
  shape[rank++] = left;
  return sample_with(mf_expr_reshape(x.expr, rank, shape), &x.values);
}

static sample joined(sample a, sample b, int axis) {
  sample y = sample_of(mf_expr_join((mf_expr *[]){a.expr, b.expr}, 2, axis));
  const mf_tensor first = mf_tensor_slice(&y.values, axis, 0, a.values.shape[axis]);
  const mf_tensor second = mf_tensor_slice(&y.values, axis, a.values.shape[axis], b.values.shape[axis]);
  mf_tensor_copy(&first, &a.values);
  mf_tensor_copy(&second, &b.values);
  return y;
}

static sample gathered(generator *g, sample x, int axis) {
  const int64_t size = x.values.shape[axis], count = 1 + dice_below(&g->dice, size);
  sample indices = new_input(g, 1, &count, -size, size - 1),
         y = sample_of(mf_expr_gather(x.expr, indices.expr, axis));
  for (int64_t i = 0; i < count; i++) {
    const mf_tensor to = mf_tensor_slice(&y.values, axis, i, 1);
    const mf_tensor from =
        mf_tensor_slice(&x.values, axis, (mf_tensor_int(&indices.values, i) + size) % size, 1);
    mf_tensor_copy(&to, &from);
  }
  return y;
}

/* Keeps numbers so small that every sum and product of them is exact. */
static sample tamed(sample x) {
  double largest = 0;
  for (int64_t i = 0; i < mf_tensor_count(&x.values); i++)
    largest = fmax(largest, fabs(((double *)x.values.data)[i]));
  if (largest < 16) return x;
  sample y = sample_of(mf_expr_with(MF_DO_FMOD, x.expr, 5));
  for (int64_t i = 0; i < mf_tensor_count(&x.values); i++)
    ((double *)y.values.data)[i] = fmod(((double *)x.values.data)[i], 5);
  return y;
}

static sample next_step(generator *g, sample x) {
  const int rank = x.values.rank, axis = dice_below(&g->dice, 2) ? rank - 1 : (int)dice_below(&g->dice, rank);
  const unsigned axes = dice_below(&g->dice, 3) ? 1U << axis : (unsigned)dice_below(&g->dice, 1 << rank);
  switch (dice_below(&g->dice, 11)) {
  case 0: return sliced(g, x, axis);
  case 1: return transposed(x, axis, (int)dice_below(&g->dice, rank));
  case 2: return reshaped(g, x);
  case 3:
    return mf_tensor_count(&x.values) > 200000
               ? x
               : joined(tamed(with_new_operand(g, x)), sliced(g, x, axis), axis);
  case 4: return gathered(g, x, axis);
  case 5: return reduced(g, dice_below(&g->dice, 2) ? x : tamed(combine(g, x, x)), axes);
  case 6:
  case 7: return combine(g, x, tamed(reduced(g, x, axes)));
  case 8: return combine(g, tamed(with_new_operand(g, x)), x);
  default: return with_new_operand(g, x);
  }
}

static void assert_computes(generator *g, sample wanted, int passes) {
  EACH_ISA(isa) {
    const mf_tensor got = dense(MF_FLOAT32, wanted.values.rank, wanted.values.shape);
    const mf_program *program =
        compute(&g->exprs, g->inputs, g->input_count, &(mf_program_output){wanted.expr, &got}, 1, isa);
    assert_non_null(program);
    assert_close("result", &got, &wanted.values, 0);
    assert_int_equal(mf_program_passes(program), passes);
  }
  dice_free(&g->dice);
  mf_arena_reset(&arena);
}

static sample dense_input(generator *g, int rank, const int64_t *shape) {
  mf_tensor *input = &g->inputs[g->input_count];
  *input = dense(MF_FLOAT32, rank, shape);
  for (int64_t i = 0; i < mf_tensor_count(input); i++)
    mf_tensor_set_int(input, i, dice_below(&g->dice, 7) - 3);
  return sample_with(mf_expr_input(&g->exprs, g->input_count++, input), input);
}

static void test_reducing_channels_twice_is_one_pass(void **state) {
  (void)state;
  generator g = {.dice = {.state = 1}, .exprs.arena = &arena};
  sample x = dense_input(&g, 4, (int64_t[]){2, 21, 80, 96});
  for (int n = 0; n < 2; n++) x = tamed(combine(&g, x, reduced(&g, x, 1U << 1)));
  assert_computes(&g, x, 1);
}

static void test_short_reductions_along_any_axes(void **state) {
  (void)state;
  for (unsigned axes = 1; axes < 1U << 5; axes++) {
    generator g = {.dice = {.state = axes}, .exprs.arena = &arena};
    const sample x = dense_input(&g, 5, (int64_t[]){3, 20, 2, 19, 2 + axes % 3});
    assert_computes(&g, reduced(&g, combine(&g, x, x), axes), 1);
  }
}

/* The sum's loop also computes and saves its terms, unless it needs them as indices. */
static void test_a_reduction_of_what_is_stored(void **state) {
  (void)state;
  static const int64_t widths[] = {128, 133, 1000, 1031};
  for (int n = 0; n < 2 * MF_COUNT(widths); n++) {
    generator g = {.dice = {.state = (uint64_t)n}, .exprs.arena = &arena};
    const int64_t shape[] = {70, widths[n / 2]};
    const sample x = combine(&g, dense_input(&g, 2, shape), dense_input(&g, 1, shape + 1));
    sample terms = x;
    if (n % 2) {
      const sample table = dense_input(&g, 1, (int64_t[]){10});
      terms = sample_of(mf_expr_look_up(table.expr, x.expr));
      for (int64_t i = 0; i < mf_tensor_count(&x.values); i++)
        ((double *)terms.values.data)[i] =
            value_at(&table.values, ((int64_t)value_at(&x.values, i) + 10) % 10);
    }
    assert_computes(&g, combine(&g, reduced(&g, terms, 1U << 1), x), 1);
  }
}

static void test_random_programs(void **state) {
  (void)state;
  const char *asked = getenv("MOONFUSE_ROUNDS");
  for (long seed = 0, rounds = asked ? strtol(asked, NULL, 10) : 400; seed < rounds; seed++) {
    generator g = {.dice = {.state = (uint64_t)seed}, .exprs.arena = &arena};
    int64_t shape[4], room = seed % 40 == 0 ? 300000 : seed % 4 == 0 ? 30000 : 1500;
    const int rank = 1 + (int)dice_below(&g.dice, 4);
    for (int axis = rank - 1; axis >= 0; room /= shape[axis--])
      shape[axis] = axis ? mf_min(DICE_PICK(&g.dice, int64_t, 1, 2, 3, 6, 16, 37, 48, 64, 1000), room) : room;
    sample steps[9] = {new_input(&g, rank, shape, -3, 3)};
    const int last = 1 + (int)dice_below(&g.dice, MF_COUNT(steps) - 1);
    for (int i = 1; i <= last; i++) steps[i] = tamed(next_step(&g, steps[i - 1]));

    const sample wanted[] = {steps[last], steps[dice_below(&g.dice, last + 1)]};
    const int count = 1 + (int)dice_below(&g.dice, 2);
    EACH_ISA(isa) {
      mf_tensor got[2];
      mf_program_output outputs[2];
      for (int i = 0; i < count; i++) {
        mf_type type = DICE_PICK(&g.dice, mf_type, MF_FLOAT32, MF_FLOAT32, MF_FLOAT16, MF_BFLOAT16, MF_INT64,
                                 MF_INT32, MF_INT8);
        got[i] = random_tensor(&g.dice, type, wanted[i].values.rank, wanted[i].values.shape);
        outputs[i] = (mf_program_output){wanted[i].expr, &got[i]};
      }
      assert_non_null(compute(&g.exprs, g.inputs, g.input_count, outputs, count, isa));
      for (int i = 0; i < count; i++)
        assert_close(mf_arena_printf(&arena, "seed %ld", seed), &got[i], &wanted[i].values, 0);
    }
    dice_free(&g.dice);
    mf_arena_reset(&arena);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_opcode_on_all_magnitudes),
                                     cmocka_unit_test(test_narrowing_is_exact),
                                     cmocka_unit_test(test_what_a_float_cannot_hold_fails_the_run),
                                     cmocka_unit_test(test_a_norm_is_one_pass),
                                     cmocka_unit_test(test_large_results_at_any_alignment),
                                     cmocka_unit_test(test_reducing_channels_twice_is_one_pass),
                                     cmocka_unit_test(test_short_reductions_along_any_axes),
                                     cmocka_unit_test(test_a_reduction_of_what_is_stored),
                                     cmocka_unit_test(test_random_programs)};
  int failed = mf_pool_new(3, &pool, &err) != MF_OK || cmocka_run_group_tests(tests, NULL, NULL);
  mf_pool_free(pool);
  mf_arena_free(&arena);
  return failed;
}
