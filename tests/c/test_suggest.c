#include "base/error.h"
#include "moonfuse/support.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static mf_suggestion nearest(const char *typed) {
  static const char *const known[] = {"Add",           "And",     "MatMul",
                                      "MatMulInteger", "Softmax", "LayerNormalization"};
  mf_suggestion suggestion = {.typed = typed};
  for (int i = 0; i < MF_COUNT(known); i++) mf_suggestion_offer(&suggestion, known[i]);
  return suggestion;
}

static void finds_slips_of_the_hand(void **state) {
  (void)state;
  assert_string_equal(nearest("Sofmax").best, "Softmax");
  assert_string_equal(nearest("matmul").best, "MatMul");
  assert_string_equal(nearest("Adn").best, "Add");
  assert_string_equal(nearest("Nad").best, "And");
  assert_string_equal(nearest("LayerNorm").best, "LayerNormalization");
  mf_suggestion found = nearest("Softmaxx");
  assert_string_equal(mf_suggestion_text(&found).text, "; did you mean \"Softmax\"?");
}

static void keeps_quiet_when_nothing_is_near(void **state) {
  (void)state;
  char long_name[1000] = "";
  memset(long_name, 'A', sizeof long_name - 1);
  assert_null(nearest(long_name).best);
  assert_null(nearest("").best);
  mf_suggestion found = nearest("Convolve");
  assert_string_equal(mf_suggestion_text(&found).text, "");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(finds_slips_of_the_hand),
                                     cmocka_unit_test(keeps_quiet_when_nothing_is_near)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
