/* The evaluators' matrix product, in every instruction set, against plain sums. */
#include "base/arena.h"
#include "base/random.h"
#include "kernels/linear/wide.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The factors are float32, so their products are exact and every set must give the very same sums. */
static void compare_floats(const mf_wide_product *multiply, mf_arena *arena, int m, int k, int n) {
  uint64_t random = 1;
  const int count = m * k + k * n + m * n + 1;
  double *a = MF_NEW(arena, double, count);
  for (int i = 0; i < count; i++) a[i] = (float)mf_random_normal(&random);
  double *b = &a[(size_t)m * k], *y = &b[(size_t)k * n];
  double *expected = mf_arena_copy(arena, y, (size_t)m * n + 1, sizeof *y);
  for (int at = 0; at < m * n; at++)
    for (int term = 0; term < k; term++) expected[at] += a[at / n * k + term] * b[term * n + at % n];
  multiply->floats(y, a, b, m, k, n);
  assert_memory_equal(y, expected, ((size_t)m * n + 1) * sizeof *y);
}

static void compare_integers(const mf_wide_product *multiply, mf_arena *arena, int m, int k, int n) {
  uint64_t random = 1;
  const int count = m * k + k * n + m * n + 1;
  uint64_t *a = MF_NEW(arena, uint64_t, count);
  for (int i = 0; i < count; i++) a[i] = mf_random_bits(&random);
  uint64_t *b = &a[(size_t)m * k], *y = &b[(size_t)k * n];
  uint64_t *expected = mf_arena_copy(arena, y, (size_t)m * n + 1, sizeof *y);
  for (int at = 0; at < m * n; at++)
    for (int term = 0; term < k; term++) expected[at] += a[at / n * k + term] * b[term * n + at % n];
  multiply->integers(y, a, b, m, k, n);
  assert_memory_equal(y, expected, ((size_t)m * n + 1) * sizeof *y);
}

static void every_tile_and_tail_adds_its_terms_in_order(void **state) {
  (void)state;
  static const int sizes[] = {0, 1, 2, 7, 8, 15, 16, 17, 35};
  mf_arena arena = {0};
  for (mf_isa isa = MF_ISA_PORTABLE; isa <= mf_isa_best(); isa++)
    for (int m = 0; m < MF_COUNT(sizes); m++)
      for (int k = 0; k < MF_COUNT(sizes); k++)
        for (int n = 0; n < MF_COUNT(sizes); n++) {
          compare_floats(MF_SIMD_PICK(mf_wide_products, isa), &arena, sizes[m], sizes[k], sizes[n]);
          compare_integers(MF_SIMD_PICK(mf_wide_products, isa), &arena, sizes[m], sizes[k], sizes[n]);
          mf_arena_reset(&arena);
        }
  mf_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_tile_and_tail_adds_its_terms_in_order)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
