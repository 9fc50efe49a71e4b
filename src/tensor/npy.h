/* numpy's .npy format, in memory. */
#pragma once

#include "tensor/tensor.h"

/* The type itself if numpy has it; otherwise the one of numpy's that holds all its values (float32 for
 * bfloat16, int8 for int4), or MF_UNDEFINED. */
mf_type mf_npy_type(mf_type type);

/* Reads versions 1 to 3, in either byte order, row-major or column-major. The tensor lies over `bytes`, which
 * must be aligned as malloc's are and are changed in place. Raw 2-byte items, which is how numpy saves
 * bfloat16, are read as that. */
mf_status mf_npy_parse(void *bytes, size_t size, mf_tensor *out, mf_error *err);

typedef struct {
  char bytes[384];
  size_t size;
} mf_npy_header;

/* What precedes the row-major elements of a tensor whose type numpy has. */
mf_npy_header mf_npy_header_for(const mf_tensor *tensor);
