/* The contents of a tensor message, which may be in raw bytes, in one of six typed fields, or in a file. */
#pragma once

#include "ir/constant.h"
#include "onnx/external.h"

/* An exported tensor may stand for a constant that is not computed yet, and then its empty raw data points at
 * that. NULL for any other tensor: one from a file cannot have raw data without `has_raw`. */
static inline const mf_constant *mf_computed_by(const Mf__Tensor *tensor) {
  return tensor->has_raw ? NULL : (const mf_constant *)tensor->raw.data;
}

/* Refuses negative sizes, and sizes whose product overflows. */
mf_status mf_dims_check(const int64_t *dims, size_t rank, mf_error *err);
/* Refuses a tensor whose data does not match its sizes, and admits its data file. */
mf_status mf_stored_check(const Mf__Tensor *tensor, mf_externals *externals, mf_arena *arena, mf_error *err);

/* These take tensors that have passed the check. */
uint64_t mf_stored_count(const Mf__Tensor *tensor);
/* Of its raw form; 0 for strings and unknown types. */
uint64_t mf_stored_bytes(const Mf__Tensor *tensor);
/* The raw form if the message holds it as it is; else NULL. */
const void *mf_stored_view(const Mf__Tensor *tensor);
/* The raw form, read or converted into the arena if need be. */
mf_status mf_stored_read(const Mf__Tensor *tensor, const mf_externals *externals, mf_arena *arena,
                         ProtobufCBinaryData *out, mf_error *err);
/* A copy with no data of any form. NULL without memory. */
Mf__Tensor *mf_stored_emptied(mf_arena *arena, const Mf__Tensor *tensor);

/* The field that holds a type's numbers when they are not raw. */
typedef enum {
  MF_IN_INT32S,
  MF_IN_INT64S,
  MF_IN_UINT64S,
  MF_IN_FLOATS,
  MF_IN_DOUBLES,
  MF_IN_STRINGS
} mf_field;
mf_field mf_field_of(mf_type type);
/* The raw bytes that one number of that field stands for: several elements of a type under 8 bits, or half of
 * a complex number. */
size_t mf_field_step(mf_type type);
