/* The floating-point types that the kernels read and write. They compute in float32. */
#pragma once

#include "tensor/tensor.h"

static inline bool mf_has_kernels(mf_type type) {
  return type == MF_FLOAT32 || type == MF_FLOAT16 || type == MF_BFLOAT16;
}

/* The size of an element of one of those types. */
static inline int64_t mf_float_bytes(mf_type type) { return type == MF_FLOAT32 ? 4 : 2; }
