/* Attention with seeded random score, keep and weights functions, against its definition in float64. */
#include "ops/fast/variant.h"
#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SCORE, BATCH, HEAD, QUERY, KEY, PLACES, MOST_STEPS = 200, LONGEST = 400 };

typedef struct {
  mf_expr_step steps[MOST_STEPS];
  int count; /* 0 if there is no such function */
} function;

typedef struct {
  function score, keep, weights;
  mf_tensor labels, gains; /* tables by batch and position, and by distance */
} variant;

/* ---- Random functions ---- */

static int add(function *f, mf_expr_step step) {
  assert_true(f->count < MOST_STEPS);
  f->steps[f->count] = step;
  return f->count++;
}
#define OP(name, ...)                                                                                        \
  add(f, (mf_expr_step){name, MF_COUNT(((int[]){__VA_ARGS__})), .operands = {__VA_ARGS__}})

static int number(function *f, double x) { return add(f, (mf_expr_step){"number", .number = x}); }

static void start(function *f) {
  static const char *const places[] = {"score", "batch", "head", "query", "key"};
  for (int i = 0; i < PLACES; i++) add(f, (mf_expr_step){places[i], .count = 0});
}

static int label(function *f, const variant *v, int position) {
  const int wrapped = OP("%", position, number(f, LONGEST));
  return add(f, (mf_expr_step){"element", 2, {BATCH, wrapped}, .table = v->labels});
}

static int random_integer(dice *d, function *f, const variant *v) {
  const int side = DICE_PICK(d, int, QUERY, KEY), size = number(f, (double)(1 + dice_below(d, 70)));
  switch (dice_below(d, 8)) {
  case 0: return side;
  case 1: return OP("-", QUERY, KEY);
  case 2: return OP("abs", OP("-", KEY, QUERY));
  case 3: return OP("//", side, size);
  case 4: return OP("%", OP("-", QUERY, KEY), size);
  case 5: return label(f, v, side);
  case 6: return OP("*", DICE_PICK(d, int, BATCH, HEAD), size);
  default: return size;
  }
}

static int random_condition(dice *d, function *f, const variant *v, int depth) {
  if (depth > 0 && dice_below(d, 3)) {
    const int a = random_condition(d, f, v, depth - 1), b = random_condition(d, f, v, depth - 1);
    return OP(DICE_PICK(d, const char *, "and", "or"), a, b);
  }
  if (dice_below(d, 6) == 0) return OP("==", label(f, v, QUERY), label(f, v, KEY));
  const int a = random_integer(d, f, v), b = random_integer(d, f, v);
  return OP(DICE_PICK(d, const char *, "<", "<=", ">", ">=", "==", "!="), a, b);
}

static int random_change(dice *d, function *f, const variant *v, int x) {
  switch (dice_below(d, 6)) {
  case 0: return OP(DICE_PICK(d, const char *, "tanh", "sin", "sigmoid", "erf", "abs"), x);
  case 1: return OP("-", x, OP("*", random_integer(d, f, v), number(f, 1.0 / 128)));
  case 2: return OP("where", random_condition(d, f, v, 1), x, number(f, DICE_PICK(d, double, 0, -2)));
  case 3: return OP(DICE_PICK(d, const char *, "max", "min", "*"), x, number(f, 0.5));
  default: {
    const int distance = OP("min", OP("abs", OP("-", QUERY, KEY)), number(f, 19));
    return OP(DICE_PICK(d, const char *, "+", "*"), x,
              add(f, (mf_expr_step){"element", 2, {HEAD, distance}, .table = v->gains}));
  }
  }
}

static void random_changes(dice *d, function *f, const variant *v) {
  start(f);
  for (int x = SCORE, left = 1 + (int)dice_below(d, 3); left > 0; left--) x = random_change(d, f, v, x);
}

/* ---- The definition ---- */

static double apply(const mf_expr_step *step, const double *x) {
  const char *name = step->operation;
  const double a = x[step->operands[0]], b = x[step->operands[1]];
#define IS(operation, value)                                                                                 \
  if (name[0] == (operation)[0] && strcmp(name, operation) == 0) return value
  IS("number", step->number);
  IS("+", a + b);
  IS("-", a - b);
  IS("*", a * b);
  IS("//", floor(a / b));
  IS("%", a - floor(a / b) * b);
  IS("<", a < b);
  IS("<=", a <= b);
  IS(">", a > b);
  IS(">=", a >= b);
  IS("==", a == b);
  IS("!=", a != b);
  IS("and", a && b);
  IS("or", a || b);
  IS("abs", fabs(a));
  IS("max", fmax(a, b));
  IS("min", fmin(a, b));
  IS("tanh", tanh(a));
  IS("sin", sin(a));
  IS("erf", erf(a));
  IS("sigmoid", 1 / (1 + exp(-a)));
  IS("where", a ? b : x[step->operands[2]]);
  return value_at(&step->table, (int64_t)a * step->table.shape[1] + (int64_t)b);
}

/* `x` starts with the places. */
static double call(const function *f, double *x) {
  for (int i = PLACES; i < f->count; i++) x[i] = apply(&f->steps[i], x);
  return x[f->count - 1];
}

/* The score at the places in `x`, or its weight if there is no softmax. */
static double changed(const mf_sdpa_args *args, const variant *v, double *x) {
  if (args->causal && x[KEY] > x[QUERY]) return v->weights.count ? 0 : -INFINITY;
  if (v->score.count) x[SCORE] = call(&v->score, x);
  if (v->keep.count && !call(&v->keep, x)) return v->weights.count ? 0 : args->mask_fill;
  return v->weights.count ? call(&v->weights, x) : x[SCORE];
}

static void softmax(double *scores, int64_t count, double sink, mf_dead_row dead_row) {
  double top = sink;
  for (int64_t j = 0; j < count; j++) top = fmax(top, scores[j]);
  double total = sink == -INFINITY ? 0 : exp(sink - top);
  for (int64_t j = 0; j < count; j++) total += scores[j] = exp(scores[j] - top);
  for (int64_t j = 0; j < count; j++)
    scores[j] = top == -INFINITY && dead_row == MF_DEAD_ROW_ZERO ? 0 : scores[j] / total;
}

static const double *dense(mf_arena *arena, const mf_tensor *tensor) {
  mf_tensor wide;
  assert_int_equal(mf_tensor_as(arena, tensor, MF_FLOAT64, &wide, &(mf_error){0}), MF_OK);
  return wide.data;
}

static mf_tensor by_definition(mf_arena *arena, const mf_sdpa_args *args, const variant *v,
                               const mf_tensor *sinks) {
  const int64_t heads = args->q.shape[1], queries = args->q.shape[2], size = args->q.shape[3],
                keys = args->k.shape[2];
  const double *q = dense(arena, &args->q), *k = dense(arena, &args->k), *values = dense(arena, &args->v);
  double *y = MF_NEW(arena, double, mf_tensor_count(&args->q)), weights[LONGEST], x[MOST_STEPS] = {0};
  for (int64_t row = 0; row < mf_tensor_count(&args->q) / size; row++) {
    const int64_t head = row / queries, first = head / (heads / args->k.shape[1]) * keys * size;
    x[BATCH] = floor((double)head / (double)heads);
    x[HEAD] = (double)(head % heads);
    x[QUERY] = (double)(row % queries + args->offset);
    for (int64_t j = 0; j < keys; j++) {
      x[KEY] = (double)j;
      x[SCORE] = 0;
      for (int64_t i = 0; i < size; i++)
        x[SCORE] += args->scale * q[row * size + i] * k[first + j * size + i];
      weights[j] = changed(args, v, x);
    }
    if (!v->weights.count)
      softmax(weights, keys, sinks->type ? value_at(sinks, head % heads) : -INFINITY, args->dead_row);
    for (int64_t i = 0; i < keys * size; i++)
      y[row * size + i % size] += weights[i / size] * values[first + i];
  }
  return mf_tensor_over(y, MF_FLOAT64, 4, args->q.shape);
}

/* ---- The kernel ---- */

static mf_sdpa_args random_arguments(dice *d) {
  const mf_type type = DICE_PICK(d, mf_type, MF_FLOAT32, MF_FLOAT32, MF_FLOAT16, MF_BFLOAT16);
  const int64_t batch = 1 + dice_below(d, 2), kv_heads = 1 + dice_below(d, 2), group = 1 + dice_below(d, 3);
  const int64_t queries = 1 + dice_below(d, dice_below(d, 3) ? 400 / (batch * kv_heads * group) : 3),
                keys = 1 + dice_below(d, LONGEST), size = DICE_PICK(d, int64_t, 3, 8, 16);
  mf_sdpa_args args = mf_sdpa_defaults();
  args.q = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads * group, queries, size});
  args.k = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads, keys, size});
  args.v = random_tensor(d, type, 4, args.k.shape);
  args.scale = mf_sdpa_usual_scale(&args);
  args.causal = dice_below(d, 4) == 0;
  args.offset = dice_below(d, 2) ? mf_sdpa_end_offset(&args) : 0;
  args.mask_fill = DICE_PICK(d, double, -INFINITY, -INFINITY, -1e30, -3);
  args.dead_row = DICE_PICK(d, mf_dead_row, MF_DEAD_ROW_NAN, MF_DEAD_ROW_ZERO);
  return args;
}

static void check_random_variant(uint64_t seed, const mf_parallel *parallel) {
  static variant v;
  dice d = {.state = seed};
  mf_sdpa_args args = random_arguments(&d);
  const int64_t heads = args.q.shape[1];
  v.labels = random_tensor(&d, MF_INT64, 2, (int64_t[]){args.q.shape[0], LONGEST});
  v.gains = random_tensor(&d, MF_FLOAT32, 2, (int64_t[]){heads, 20});
  for (int64_t i = 0, run = 0; i < mf_tensor_count(&v.labels); i++)
    mf_tensor_set_float(&v.labels, offset_at(&v.labels, i), (double)(run += dice_below(&d, 60) == 0));
  v.score.count = v.keep.count = v.weights.count = 0;
  if (dice_below(&d, 2)) random_changes(&d, &v.score, &v);
  if (dice_below(&d, 5) == 0) random_changes(&d, &v.weights, &v);
  if (dice_below(&d, 4)) {
    start(&v.keep);
    random_condition(&d, &v.keep, &v, 2);
  }
  const mf_sdpa_steps steps = {
      {v.score.steps, v.score.count}, {v.keep.steps, v.keep.count}, {v.weights.steps, v.weights.count}};
  mf_sdpa_variant given = mf_sdpa_variant_of(&steps);
  if (!v.weights.count && dice_below(&d, 4) == 0)
    given.sinks = random_tensor(&d, MF_FLOAT32, 3, (int64_t[]){heads, 1, 1});

  mf_arena arena = {0};
  const mf_tensor wanted = by_definition(&arena, &args, &v, &given.sinks);
  const double tolerance =
      (v.weights.count ? 1e-3 : 3e-5) + (args.q.type == MF_FLOAT32 ? 0 : mf_type_epsilon(args.q.type));
  for (mf_isa isa = 0; isa <= mf_isa_best(); isa++) {
    mf_error err;
    char what[64];
    (void)snprintf(what, sizeof what, "seed %lu on %s", (unsigned long)seed, mf_isa_name(isa));
    args.y = random_tensor(&d, args.q.type, 4, args.q.shape);
    if (mf_attend_variant(&(mf_trace){.exprs.arena = &arena, .err = &err}, isa, &args, &given,
                          dice_below(&d, 2) ? parallel : NULL) != MF_OK)
      fail_msg("%s: %s", what, err.message);
    assert_close(what, &args.y, &wanted, tolerance);
  }
  mf_arena_free(&arena);
  dice_free(&d);
}

/* Set MOONFUSE_TEST_SEEDS for a longer search. */
static void test_random_variants(void **state) {
  (void)state;
  const char *seeds = getenv("MOONFUSE_TEST_SEEDS");
  mf_pool *pool;
  assert_int_equal(mf_pool_new(3, &pool, &(mf_error){0}), MF_OK);
  for (uint64_t seed = 0, count = seeds ? strtoull(seeds, NULL, 10) : 150; seed < count; seed++)
    check_random_variant(seed, mf_pool_parallel(pool));
  mf_pool_free(pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_variants)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
