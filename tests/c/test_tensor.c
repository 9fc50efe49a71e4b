/* Element types, views and copies. */
#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_names_and_ranges(void **state) {
  (void)state;
  for (mf_type type = MF_FLOAT32; type <= MF_INT2; type++)
    assert_int_equal(mf_type_named(mf_type_name(type)), type);
  assert_string_equal(mf_type_name((mf_type)99), "undefined");
  assert_int_equal(mf_type_wide(MF_BOOL), MF_INT64);
  assert_int_equal(mf_type_wide(MF_COMPLEX64), MF_UNDEFINED);
  const struct {
    mf_type type;
    double largest, epsilon;
  } ranges[] = {{MF_FLOAT16, 65504, 0x1p-10},  {MF_BFLOAT16, 0x1.fep127, 0x1p-7},
                {MF_FLOAT8E4M3FN, 448, 0.125}, {MF_FLOAT8E4M3FNUZ, 240, 0.125},
                {MF_FLOAT8E5M2, 57344, 0.25},  {MF_FLOAT8E5M2FNUZ, 57344, 0.25},
                {MF_FLOAT8E8M0, 0x1p127, 1},   {MF_FLOAT4E2M1, 6, 0.5}};
  for (int i = 0; i < MF_COUNT(ranges); i++) {
    assert_true(mf_type_max(ranges[i].type) == ranges[i].largest);
    assert_true(mf_type_epsilon(ranges[i].type) == ranges[i].epsilon);
  }
}

static void test_every_small_float_survives_a_round_trip(void **state) {
  (void)state;
  for (mf_type type = MF_FLOAT32; type <= MF_INT2; type++) {
    if (!mf_type_is_float(type) || mf_type_bits(type) > 16) continue;
    for (int code = 0; code < 1 << mf_type_bits(type); code++) {
      uint16_t before = (uint16_t)code, after = 0;
      mf_tensor from = TENSOR(&before, type, 1), to = TENSOR(&after, type, 1);
      double value = mf_tensor_float(&from, 0);
      mf_tensor_set_float(&to, 0, value);
      assert_true(isnan(value) ? isnan(mf_tensor_float(&to, 0)) : after == before);
    }
  }
}

static void test_rounding(void **state) {
  (void)state;
  const struct {
    mf_type type;
    double value, rounded;
  } cases[] = {{MF_FLOAT16, 2049, 2048},         {MF_FLOAT16, 2051, 2052},
               {MF_FLOAT16, 2049.000001, 2050},  {MF_FLOAT16, 65519, 65504},
               {MF_FLOAT16, -65520, -INFINITY},  {MF_FLOAT16, 0x1p-25, 0},
               {MF_FLOAT16, 0x1.1p-25, 0x1p-24}, {MF_BFLOAT16, 257, 256},
               {MF_BFLOAT16, 1e300, INFINITY},   {MF_FLOAT32, 1e39, INFINITY},
               {MF_FLOAT8E4M3FN, INFINITY, 448}, {MF_FLOAT8E5M2, 1e6, INFINITY},
               {MF_FLOAT8E4M3FNUZ, -1e-9, 0},    {MF_FLOAT4E2M1, 2.5, 2},
               {MF_FLOAT4E2M1, -9, -6},          {MF_FLOAT8E8M0, 5, 4}};
  for (int i = 0; i < MF_COUNT(cases); i++)
    assert_true(mf_round_to(cases[i].type, cases[i].value) == cases[i].rounded);
  assert_int_equal(mf_wrap_to(MF_INT8, 200), -56);
  assert_int_equal(mf_wrap_to(MF_UINT4, -1), 15);
  assert_int_equal(mf_wrap_to(MF_BOOL, 256), 1);
}

static void test_packed_types_fill_low_bits_first(void **state) {
  (void)state;
  uint8_t packed[2] = {0};
  mf_tensor from = TENSOR(((int64_t[]){1, -2, 7}), MF_INT64, 3), to = TENSOR(packed, MF_INT4, 3);
  mf_tensor_copy(&to, &from);
  assert_int_equal(mf_tensor_bytes(&to), 2);
  assert_memory_equal(packed, ((uint8_t[]){0xe1, 0x07}), 2);
  assert_int_equal(mf_tensor_int(&to, 1), -2);
  to.type = MF_UINT2;
  assert_int_equal(mf_tensor_int(&to, 2), 2);
}

static void test_conversions_keep_all_64_bits(void **state) {
  (void)state;
  uint64_t large = UINT64_MAX - 1;
  int64_t wide;
  double real;
  mf_tensor from = TENSOR(&large, MF_UINT64, 1), to_int = TENSOR(&wide, MF_INT64, 1),
            to_real = TENSOR(&real, MF_FLOAT64, 1);
  mf_tensor_copy(&to_int, &from);
  mf_tensor_copy(&to_real, &from);
  assert_int_equal(wide, -2);
  assert_true(real == 0x1p64);
}

static void test_copies_between_any_layouts(void **state) {
  (void)state;
  dice d = {0};
  for (int trial = 0; trial < 1500; trial++, dice_free(&d)) {
    int rank = (int)dice_below(&d, 5);
    int64_t shape[4], source_shape[4];
    for (int axis = 0; axis < rank; axis++) {
      shape[axis] = dice_below(&d, axis < rank - 2 ? 4 : 45);
      source_shape[axis] = dice_below(&d, 5) ? shape[axis] : 1;
    }
    mf_type type = DICE_PICK(&d, mf_type, MF_FLOAT32, MF_FLOAT64, MF_FLOAT16, MF_INT8, MF_INT64);
    mf_tensor from = random_tensor(&d, type, rank, source_shape);
    mf_tensor to = random_tensor(&d, DICE_PICK(&d, mf_type, type, type, MF_FLOAT32, MF_FLOAT64), rank, shape);
    assert_true(mf_tensor_broadcast(&from, rank, shape, &from));
    mf_tensor_copy(&to, &from);
    assert_close("copy", &to, &from, to.type == MF_FLOAT32 && type == MF_FLOAT64 ? 6e-8 : 0);
  }
}

static void test_refusals(void **state) {
  (void)state;
  mf_arena arena = {0};
  mf_error err;
  mf_tensor out, row = TENSOR(((float[]){1, 2}), MF_FLOAT32, 2);
  assert_int_equal(mf_tensor_new(&arena, MF_FLOAT32, 2, (int64_t[]){0, -1}, &out, &err), MF_EINVAL);
  assert_int_equal(mf_tensor_new(&arena, MF_FLOAT32, 2, (int64_t[]){INT32_MAX, INT32_MAX}, &out, &err),
                   MF_ELIMIT);
  assert_int_equal(mf_tensor_as(&arena, &row, MF_COMPLEX64, &out, &err), MF_EUNSUPPORTED);
  assert_false(mf_tensor_broadcast(&row, 2, (int64_t[]){2, 3}, &out));
  mf_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_names_and_ranges),
      cmocka_unit_test(test_every_small_float_survives_a_round_trip),
      cmocka_unit_test(test_rounding),
      cmocka_unit_test(test_packed_types_fill_low_bits_first),
      cmocka_unit_test(test_conversions_keep_all_64_bits),
      cmocka_unit_test(test_copies_between_any_layouts),
      cmocka_unit_test(test_refusals),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
