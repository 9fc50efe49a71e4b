/* The vector header's mathematics, which all instruction sets share, against libm. */
#include "kernels/simd.h"
#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_exp_and_tanh(void **state) {
  (void)state;
  for (int i = -87000; i <= 88720; i++) {
    float x = (float)i / 1000, small = x * x * x / 50000;
    assert_true(fabs(vec_exp(vec_splat(x))[0] / exp((double)x) - 1) < (fabsf(x) < 1 ? 3e-7 : 5e-6));
    assert_true(fabs(vec_tanh(vec_splat(small))[0] - tanh((double)small)) <=
                4e-7 * fabs(tanh((double)small)));
  }
  vec ends = {-INFINITY, 88.8F, INFINITY, NAN}, e = vec_exp(ends), t = vec_tanh(ends);
  assert_true(e[0] == 0 && e[1] == INFINITY && e[2] == INFINITY && isnan(e[3]));
  assert_true(t[0] == -1 && t[1] == 1 && t[2] == 1 && isnan(t[3]));
}

static void assert_same(double a, double b) {
  assert_true(isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b));
}

/* Each value, the tie between it and the next, and the two sides of that tie. */
static void test_16_bit_floats(void **state) {
  (void)state;
  uint16_t codes[VEC_LANES] = {0}, stored[VEC_LANES];
  for (int bfloat = 0; bfloat < 2; bfloat++) {
    mf_type type = bfloat ? MF_BFLOAT16 : MF_FLOAT16;
    mf_tensor in = TENSOR(codes, type, VEC_LANES), out = TENSOR(stored, type, VEC_LANES);
    for (int code = 0; code < 1 << 16; code++) {
      codes[0] = (uint16_t)code;
      codes[1] = (uint16_t)(code + 1);
      vec loaded = bfloat ? vec_load_bfloat16(codes) : vec_load_float16(codes);
      assert_same(loaded[0], mf_tensor_float(&in, 0));
      float tie = loaded[0] / 2 + loaded[1] / 2;
      vec x = {loaded[0], tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie)};
      if (bfloat)
        vec_store_bfloat16(stored, x);
      else
        vec_store_float16(stored, x);
      for (int lane = 0; lane < 4; lane++)
        assert_same(mf_tensor_float(&out, lane), mf_round_to(type, x[lane]));
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_exp_and_tanh),
      cmocka_unit_test(test_16_bit_floats),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
