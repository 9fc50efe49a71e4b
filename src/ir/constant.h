/* Constant tensors. Their bytes stay where the model has them until someone asks for the values. */
#pragma once

#include "tensor/tensor.h"

typedef struct mf_constant mf_constant;
struct mf_constant {
  mf_type type;
  int rank;
  const int64_t *shape;
  const void *data; /* row-major, as ONNX's raw_data; NULL until `fetch` has run */
  /* Sets `data`. NULL where the data is there already, or has no such form (strings). */
  mf_status (*fetch)(mf_constant *constant, mf_error *err);
  void *origin; /* the loader's record of a constant that came from a file */
};

/* A row-major copy of `values`, converted to `type`. NULL without memory. */
mf_constant *mf_constant_new(mf_arena *arena, mf_type type, const mf_tensor *values);
int64_t mf_constant_count(const mf_constant *constant);
/* The values, read from their file if need be. The tensor lives as long as the model and is read-only. */
mf_status mf_constant_read(mf_constant *constant, mf_tensor *out, mf_error *err);
/* Equal type, shape and bytes. Constants of more than `most` elements are equal only to themselves. */
bool mf_constant_equal(mf_constant *a, mf_constant *b, int64_t most);
