/* Symbolic sizes: their normal forms, and that what is proved of them holds at every small value. */
#include "ir/dim_learn.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

typedef struct {
  mf_arena arena;
  mf_sizes *sizes;
  mf_dim a, b, c;
} table;

#define N mf_dim_of
#define ADD(x, y) mf_dim_add(t->sizes, x, y)
#define SUB(x, y) mf_dim_sub(t->sizes, x, y)
#define MUL(x, y) mf_dim_mul(t->sizes, x, y)
#define DIV(x, y) mf_dim_floor_divide(t->sizes, x, y)
#define LEAST(x, y) mf_dim_min(t->sizes, x, y)
#define MOST(x, y) mf_dim_max(t->sizes, x, y)
#define assert_size(d, text) assert_string_equal(mf_dim_text(&t->arena, mf_dim_resolve(t->sizes, d)), text)

static int set_up(void **state) {
  table *t = *state = calloc(1, sizeof *t);
  if (!t) return 1;
  t->sizes = mf_sizes_new(&t->arena);
  t->a = mf_dim_named(t->sizes, "a");
  t->b = mf_dim_named(t->sizes, "b");
  t->c = mf_dim_named(t->sizes, "c");
  mf_sizes_restart(t->sizes);
  return 0;
}

static int tear_down(void **state) {
  mf_arena_free(&((table *)*state)->arena);
  free(*state);
  return 0;
}

static void spellings_of_one_size_are_equal(void **state) {
  table *t = *state;
  assert_true(mf_dim_equal(MUL(ADD(t->a, t->b), SUB(t->a, t->b)), SUB(MUL(t->a, t->a), MUL(t->b, t->b))));
  assert_true(mf_dim_equal(MOST(SUB(t->a, N(1)), N(0)), SUB(t->a, LEAST(N(1), t->a))));
  assert_true(mf_dim_equal(DIV(DIV(t->a, N(2)), N(3)), DIV(MUL(t->a, N(2)), N(12))));
  assert_size(SUB(MUL(N(4), MUL(t->b, t->a)), ADD(t->c, N(1))), "4*a*b - c - 1");
  assert_size(DIV(SUB(MUL(N(3), t->a), N(3)), N(2)), "a + div(a + 1, 2) - 2");
}

static void division_is_exact_or_declines(void **state) {
  table *t = *state;
  mf_dim total = ADD(t->a, t->b), quotient;
  assert_true(mf_dim_divide(t->sizes, MUL(MUL(N(6), t->c), total), MUL(N(2), total), &quotient));
  assert_size(quotient, "3*c");
  assert_false(mf_dim_divide(t->sizes, total, t->a, &quotient));
  assert_false(mf_dim_divide(t->sizes, t->a, N(2), &quotient));
  assert_false(mf_dim_divide(t->sizes, N(0), N(0), &quotient));
}

static void overflow_and_growth_give_the_unknown_size(void **state) {
  table *t = *state;
  assert_size(ADD(N(INT64_MAX), N(1)), "?");
  assert_size(MUL(MUL(t->a, N(INT64_MAX)), N(2)), "?");
  assert_size(DIV(N(INT64_MIN), N(-1)), "?");
  mf_dim power = t->a;
  for (int i = 0; i < 20; i++) power = MUL(power, ADD(t->b, t->c));
  assert_false(mf_dim_equal(power, power));
  assert_int_equal(mf_dim_at_most(t->sizes, N(0), power), MF_UNKNOWN);
}

static void an_input_gives_way_only_to_inputs(void **state) {
  table *t = *state;
  mf_dim fresh = mf_dim_fresh(t->sizes);
  mf_sizes_learn_equal(t->sizes, t->a, ADD(fresh, N(1)));
  assert_size(fresh, "a - 1");
  mf_sizes_learn_equal(t->sizes, ADD(t->b, t->c), t->a);
  assert_size(fresh, "b + c - 1");
  mf_sizes_learn_equal(t->sizes, t->b, MUL(N(2), DIV(t->b, N(2))));
  assert_size(t->b, "b");
}

static void a_factor_that_may_be_zero_is_not_cancelled(void **state) {
  table *t = *state;
  mf_sizes_learn_equal(t->sizes, MUL(t->a, t->b), MUL(t->a, t->c));
  assert_size(t->c, "c");
  mf_sizes_learn_at_most(t->sizes, N(1), t->a);
  mf_sizes_learn_equal(t->sizes, MUL(t->a, t->b), MUL(t->a, t->c));
  assert_size(t->c, "b");
}

static void suppositions_are_forgotten(void **state) {
  table *t = *state;
  mf_dim least = LEAST(t->a, N(8));
  mf_sizes_mark mark = mf_sizes_suppose(t->sizes);
  mf_sizes_learn_equal(t->sizes, least, t->a);
  assert_size(least, "a");
  assert_int_equal(mf_dim_at_most(t->sizes, t->a, N(9)), MF_YES);
  mf_sizes_forget(t->sizes, mark);
  assert_size(least, "min(a, 8)");
  assert_int_equal(mf_dim_at_most(t->sizes, t->a, N(9)), MF_UNKNOWN);
}

/* ---- Random sizes, each with its true value at every point of a grid ---- */

enum { SIDE = 5, POINTS = SIDE * SIDE * SIDE };

typedef struct {
  mf_dim dim;
  int64_t values[POINTS];
} sample;

static int64_t value_at(void *point, const mf_symbol *symbol) {
  static const int places[] = {1, SIDE, SIDE * SIDE};
  return *(int *)point / places[symbol->id] % SIDE;
}

static sample random_leaf(table *t, unsigned *seed) {
  mf_dim leaves[] = {t->a, t->b, t->c, N(rand_r(seed) % 7 - 2)};
  sample leaf = {.dim = leaves[rand_r(seed) % 4]};
  for (int point = 0; point < POINTS; point++)
    mf_dim_evaluate(leaf.dim, value_at, &point, &leaf.values[point]);
  return leaf;
}

static sample random_sample(table *t, unsigned *seed, int depth) {
  if (depth == 0 || rand_r(seed) % 4 == 0) return random_leaf(t, seed);
  sample x = random_sample(t, seed, depth - 1), y = random_sample(t, seed, depth - 1);
  int64_t n = 2 + rand_r(seed) % 3, op = rand_r(seed) % 6;
  x.dim = (mf_dim[]){ADD(x.dim, y.dim),   SUB(x.dim, y.dim),  MUL(x.dim, y.dim),
                     LEAST(x.dim, y.dim), MOST(x.dim, y.dim), DIV(x.dim, N(n))}[op];
  for (int point = 0; point < POINTS; point++) {
    int64_t p = x.values[point], q = y.values[point];
    x.values[point] =
        (int64_t[]){p + q, p - q, p * q, p < q ? p : q, p > q ? p : q, (p - (p % n + n) % n) / n}[op];
  }
  return x;
}

static void assert_answer(mf_answer answer, bool truth) {
  assert_int_not_equal(answer, truth ? MF_NO : MF_YES);
}

/* After a random lesson, and at the points where that lesson is true. */
static void every_proof_holds(void **state) {
  table *t = *state;
  unsigned seed = 1;
  int proofs = 0;
  for (int round = 0; round < 6000; round++) {
    sample x = random_sample(t, &seed, 3), y = random_sample(t, &seed, 2), z = random_sample(t, &seed, 1);
    int lesson = round % 4;
    if (lesson == 1) mf_sizes_learn_at_most(t->sizes, y.dim, z.dim);
    if (lesson == 2) mf_sizes_learn_equal(t->sizes, y.dim, z.dim);
    if (lesson == 3) mf_sizes_learn_multiple(t->sizes, y.dim, 2);
    x.dim = mf_dim_resolve(t->sizes, x.dim);
    y.dim = mf_dim_resolve(t->sizes, y.dim);
    mf_answer at_most = mf_dim_at_most(t->sizes, x.dim, y.dim), same = mf_dim_same(t->sizes, x.dim, y.dim);
    bool forces = mf_dim_one_forces_one(t->sizes, x.dim, y.dim);
    proofs += at_most != MF_UNKNOWN;
    for (int point = 0; point < POINTS; point++) {
      int64_t p = x.values[point], q = y.values[point], r = z.values[point], value;
      if (!(bool[]){true, q <= r, q == r, q % 2 == 0}[lesson]) continue;
      if (mf_dim_evaluate(x.dim, value_at, &point, &value)) assert_int_equal(value, p);
      assert_answer(at_most, p <= q);
      assert_answer(same, p == q);
      assert_false(forces && p == 1 && q != 1);
    }
    mf_sizes_forget(t->sizes, (mf_sizes_mark){0});
  }
  assert_true(proofs > 1500);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
  const struct CMUnitTest tests[] = {TEST(spellings_of_one_size_are_equal),
                                     TEST(division_is_exact_or_declines),
                                     TEST(overflow_and_growth_give_the_unknown_size),
                                     TEST(an_input_gives_way_only_to_inputs),
                                     TEST(a_factor_that_may_be_zero_is_not_cancelled),
                                     TEST(suppositions_are_forgotten),
                                     TEST(every_proof_holds)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
