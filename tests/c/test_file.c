/* Reading whole files, and replacing them. */
#include "base/file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static char folder[] = "/tmp/moonfuse-XXXXXX";
static mf_error err;

static int enter_folder(void **state) {
  (void)state;
  return mkdtemp(folder) ? chdir(folder) : -1;
}

static void write_text(const char *text) {
  assert_int_equal(mf_file_write("file", text, strlen(text), &err), MF_OK);
}

static void assert_holds(const char *wanted) {
  mf_bytes text;
  assert_int_equal(mf_file_read_text("file", 100, &text, &err), MF_OK);
  assert_string_equal(text.data, wanted);
  assert_int_equal(text.size, strlen(wanted));
  free(text.data);
}

static void text_loses_its_byte_order_mark(void **state) {
  (void)state;
  write_text("\xef\xbb\xbftext");
  assert_holds("text");
  write_text("\xff\xfet");
  assert_int_equal(mf_file_read_text("file", 100, &(mf_bytes){0}, &err), MF_EINVAL);
  assert_non_null(strstr(err.message, "UTF-16"));
}

static void reading_stops_at_the_limit(void **state) {
  (void)state;
  write_text("four");
  assert_int_equal(mf_file_read("file", 3, &(mf_bytes){0}, &err), MF_ELIMIT);
  assert_int_equal(mf_file_read("/dev/zero", 100000, &(mf_bytes){0}, &err), MF_ELIMIT);
}

static void only_a_commit_replaces_a_file(void **state) {
  (void)state;
  write_text("old");
  mf_output output;
  assert_int_equal(mf_output_open(&output, "file", &err), MF_OK);
  assert_true(fputs("new", output.stream) >= 0 && fflush(output.stream) == 0);
  assert_holds("old");
  mf_output_abandon(&output);
  assert_holds("old");
  write_text("new");
  assert_holds("new");
  assert_int_equal(mf_file_write("no/file", "", 0, &err), MF_EIO);
  assert_string_equal(err.message, "cannot write no/file: No such file or directory");
}

static void nothing_else_is_left_behind(void **state) {
  (void)state;
  assert_true(unlink("file") == 0 && chdir("/") == 0 && rmdir(folder) == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(text_loses_its_byte_order_mark),
      cmocka_unit_test(reading_stops_at_the_limit),
      cmocka_unit_test(only_a_commit_replaces_a_file),
      cmocka_unit_test(nothing_else_is_left_behind),
  };
  return cmocka_run_group_tests(tests, enter_folder, NULL);
}
