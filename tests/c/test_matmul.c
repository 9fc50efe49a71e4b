/* The matrix product against plain sums. */
#include "kernels/linear/matmul.h"
#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static mf_tensor random_operand(dice *d, const mf_tensor *c, int64_t rows, int64_t columns) {
  int rank = 2 + (int)dice_below(d, c->rank - 1);
  int64_t shape[4];
  for (int axis = 0; axis < rank - 2; axis++)
    shape[axis] = dice_below(d, 3) ? c->shape[axis + c->rank - rank] : 1;
  shape[rank - 2] = rows;
  shape[rank - 1] = columns;
  return random_tensor(d, MF_FLOAT32, rank, shape);
}

/* The operand with c's leading axes, in row-major float64. */
static const double *widened(mf_arena *arena, const mf_tensor *operand, const mf_tensor *c) {
  mf_tensor view = *c, wide;
  for (int back = 1; back <= 2; back++) view.shape[c->rank - back] = operand->shape[operand->rank - back];
  assert_true(mf_tensor_broadcast(operand, c->rank, view.shape, &view));
  assert_int_equal(mf_tensor_as(arena, &view, MF_FLOAT64, &wide, &(mf_error){0}), MF_OK);
  return wide.data;
}

static void check_random_product(dice *d, const mf_parallel *parallel) {
  int64_t m = dice_below(d, dice_below(d, 2) ? 3 : 100), n = dice_below(d, dice_below(d, 4) ? 100 : 3),
          k = dice_below(d, dice_below(d, 4) ? 100 : 3);
  int rank = 2 + (int)dice_below(d, 3);
  const int64_t shape[] = {1 + dice_below(d, 2), 1 + dice_below(d, 3), m, n};
  mf_tensor c = random_tensor(d, MF_FLOAT32, rank, shape + 4 - rank), a = random_operand(d, &c, m, k),
            b = random_operand(d, &c, k, n), wanted;
  float alpha = DICE_PICK(d, float, 1, -0.5F), beta = DICE_PICK(d, float, 0, 0, 1, 2);
  mf_arena arena = {0};
  mf_error err;
  assert_int_equal(mf_tensor_as(&arena, &c, MF_FLOAT64, &wanted, &err), MF_OK);
  const double *left = widened(&arena, &a, &c), *right = widened(&arena, &b, &c);
  for (int64_t i = 0, count = mf_tensor_count(&c); i < count; i++) {
    double sum = 0, *result = (double *)wanted.data + i;
    for (int64_t j = 0; j < k; j++) sum += left[i / n * k + j] * right[(i / n / m * k + j) * n + i % n];
    *result = alpha * sum + beta * *result;
    if (beta == 0) mf_tensor_set_float(&c, offset_at(&c, i), NAN);
  }
  assert_int_equal(mf_matmul(&a, &b, &c, alpha, beta, parallel, &err), MF_OK);
  assert_close("product", &c, &wanted, 2e-5);
  mf_arena_free(&arena);
}

static void test_random_products(void **state) {
  (void)state;
  mf_pool *pool;
  assert_int_equal(mf_pool_new(3, &pool, &(mf_error){0}), MF_OK);
  dice d = {0};
  for (int trial = 0; trial < 600; trial++, dice_free(&d))
    check_random_product(&d, trial % 4 ? mf_pool_parallel(pool) : NULL);
  mf_pool_free(pool);
}

static void test_misfits_are_refused(void **state) {
  (void)state;
  float data[12] = {0};
  mf_error err;
  mf_tensor square = TENSOR(data, MF_FLOAT32, 2, 2), tall = TENSOR(data, MF_FLOAT32, 3, 2),
            stack = TENSOR(data, MF_FLOAT32, 3, 2, 2);
  assert_int_equal(mf_matmul(&square, &tall, &square, 1, 0, NULL, &err), MF_EINVAL);
  assert_int_equal(mf_matmul(&stack, &square, &square, 1, 0, NULL, &err), MF_EINVAL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_random_products),
      cmocka_unit_test(test_misfits_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
