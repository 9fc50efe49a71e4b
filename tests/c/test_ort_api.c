/* The places at which runtime/ort_api.h looks for onnxruntime's functions, held against onnxruntime's header.
 */
#include "hosting.h"
#include "runtime/ort_api.h"

#if __has_include(<onnxruntime/onnxruntime_c_api.h>)
#include <onnxruntime/onnxruntime_c_api.h>

static void each_function_is_in_its_place(void **state) {
  (void)state;
#define CHECK(place, name, result, parameters)                                                               \
  assert_int_equal(offsetof(OrtApi, name), (place) * sizeof(void *));
  MF_ORT_FUNCTIONS(CHECK)
  MF_ORT_PROVIDER_FUNCTIONS(CHECK)
  assert_int_equal(MF_ORT_LOG_FATAL, ORT_LOGGING_LEVEL_FATAL);
  assert_int_equal(offsetof(mf_ort_base, GetVersionString), offsetof(OrtApiBase, GetVersionString));
}
#else
static void each_function_is_in_its_place(void **state) {
  (void)state;
  skip();
}
#endif

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_function_is_in_its_place)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
