/* What the fuzz targets share. Each fuzz_NAME.c defines the function below. */
#pragma once

#include "moonfuse.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken promise is a finding, like a crash. */
static inline void fuzz_require(bool holds, const char *promise, const mf_error *err) {
  if (holds) return;
  fprintf(stderr, "broken promise: %s (%s)\n", promise, err->message);
  abort();
}
