#include "hosting.h"

#include "base/file.h"

#include <libgen.h>
#include <unistd.h>

mf_rule_counts counts_of(const mf_result *result, const char *rule) {
  for (int i = 0; i < result->rule_count; i++)
    if (strcmp(result->rules[i].name, rule) == 0) return result->rules[i];
  return (mf_rule_counts){0};
}

long setting(const char *name, long otherwise) {
  const char *text = getenv(name);
  return text ? strtol(text, NULL, 10) : otherwise;
}

int make_scratch_path(void **state) {
  char folder[] = P_tmpdir "/moonfuse test XXXXXX";
  return mkdtemp(folder) && asprintf((char **)state, "%s/file.lua", folder) > 0 ? 0 : -1;
}

int remove_scratch_path(void **state) {
  unlink(*state);
  int failed = rmdir(dirname(*state));
  free(*state);
  return failed;
}

void put_text(const char *path, const char *text) {
  mf_error err;
  SUCCEEDS(mf_file_write(path, text, strlen(text), &err));
}
