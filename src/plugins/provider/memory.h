/* Allocations that are freed together. A provider is a client of moonfuse.h, so it has no arena. */
#pragma once

#include "plugins/onnxruntime/kernel_context.h"

typedef struct {
  const OrtApi *api;
  struct block *blocks;
} memory;

/* Sets the pointer at `out` to `count` zeroed items. */
OrtStatus *allocate(memory *from, size_t count, size_t size, void *out);
#define ALLOCATE(from, count, pointer) allocate(from, count, sizeof *(pointer), &(pointer))
OrtStatus *copy_text(memory *from, const char *text, const char **out);
void memory_free(memory *all);

OrtStatus *out_of_memory(const OrtApi *api);
