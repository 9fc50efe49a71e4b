#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void mf_error_set(mf_error *err, mf_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(err->message, sizeof err->message, format, args);
  va_end(args);
  err->status = status;
}

mf_status mf_error_prefix(mf_error *err, const char *format, ...) {
  char where[sizeof err->message];
  va_list args;
  va_start(args, format);
  vsnprintf(where, sizeof where, format, args);
  va_end(args);
  mf_error cause = *err;
  return mf_fail(err, cause.status, "%s: %s", where, cause.message);
}
