/* Changing what a model takes and gives. */
#include "model/model.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

mf_status mf_parse_size(mf_arena *arena, const char *text, const char **name, int64_t *size, mf_error *err) {
  const char *equals = strrchr(text, '=');
  char *end = NULL;
  errno = 0;
  *size = equals ? strtoll(equals + 1, &end, 10) : -1;
  if (*size < 0 || errno || end == equals + 1 || *end)
    return mf_fail(err, MF_EINVAL, "--size needs a name and a whole number, as in batch=2, not \"%s\"", text);
  *name = mf_arena_printf(arena, "%.*s", (int)(equals - text), text);
  return *name ? MF_OK : mf_fail_memory(err);
}
