/* The .npy reader on what numpy would not write. tests/python/test_run_command.py holds it to numpy itself.
 */
#include "moonfuse/support.h"
#include "tensor/tensor.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static mf_arena arena;
static mf_error err;

static mf_status parse(const char *dict, const void *data, size_t size, mf_tensor *out) {
  size_t length = strlen(dict);
  char *bytes = mf_arena_alloc(&arena, 10 + length + size, 1);
  memcpy(bytes, (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)length, 0}, 10);
  memcpy(mempcpy(bytes + 10, dict, length), data, size);
  return mf_npy_parse(bytes, 10 + length + size, out, &err);
}

static void test_reads_a_header_written_by_hand(void **state) {
  (void)state;
  mf_tensor tensor;
  const char *dict = "{\"shape\":(2L, 1L),\"fortran_order\":True,\"descr\":\">i2\"}";
  assert_int_equal(parse(dict, "\1\2\xff\xfe", 4, &tensor), MF_OK);
  assert_true(tensor.type == MF_INT16 && tensor.rank == 2 && mf_tensor_is_aligned(&tensor));
  assert_int_equal(mf_tensor_int(&tensor, 0), 0x102);
  assert_int_equal(mf_tensor_int(&tensor, 1), -2);
  assert_int_equal(parse("{'descr':'|b1','fortran_order':False,'shape':()}", "\7", 1, &tensor), MF_OK);
  assert_int_equal(*(char *)tensor.data, 1);
}

static void test_names_each_fault(void **state) {
  (void)state;
  static const char *const faults[][2] = {
      {"{'descr':'<f4','fortran_order':False,'shape':(2,)}", "takes 8 bytes, and 4 are there"},
      {"{'descr':'|O','fortran_order':False,'shape':()}", "'|O' is not a number"},
      {"{'descr':[('a','<f4')],'fortran_order':False,'shape':()}", "records"},
      {"{'descr':'<f4','shape':()}", "malformed"},
      {"{'descr':'<f4','fortran_order':False,'shape':(-1,)}", "malformed"},
      {"{'descr':'<f4','fortran_order':False,'shape':(99999999999999999999,)}", "malformed"},
      {"{'descr':'<f4','fortran_order':False,'shape':(4294967296,4294967296)}", "too large"},
      {"{'descr':'<f4','fortran_order':False,'shape':(1,1,1,1,1,1,1,1,1,1,1,1,1)}", "rank 13"},
      {"{'descr':'<f4", "malformed"}};
  for (int i = 0; i < MF_COUNT(faults); i++) {
    assert_int_not_equal(parse(faults[i][0], "abcd", 4, &(mf_tensor){0}), MF_OK);
    if (!strstr(err.message, faults[i][1])) fail_msg("%s: %s", faults[i][0], err.message);
  }
}

static void test_reads_its_own_header_and_no_part_of_it(void **state) {
  (void)state;
  mf_tensor wanted = mf_tensor_over(NULL, MF_FLOAT16, 3, (int64_t[]){1000000, 0, 3}), found;
  mf_npy_header header = mf_npy_header_for(&wanted);
  assert_int_equal(header.size % 64, 0);
  for (size_t size = 0; size <= header.size; size++) {
    mf_status status = mf_npy_parse(mf_arena_copy(&arena, header.bytes, size, 1), size, &found, &err);
    assert_int_equal(status, size == header.size ? MF_OK : MF_EINVAL);
  }
  assert_int_equal(found.type, MF_FLOAT16);
  assert_memory_equal(found.shape, wanted.shape, sizeof found.shape);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_reads_a_header_written_by_hand),
                                     cmocka_unit_test(test_names_each_fault),
                                     cmocka_unit_test(test_reads_its_own_header_and_no_part_of_it)};
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  mf_arena_free(&arena);
  return failed;
}
