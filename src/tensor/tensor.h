/* Element types and strided tensors (mf_tensor itself is public). A tensor never owns its memory.
 *
 * Reference code computes on *wide* tensors, whose elements are float64 or int64 whatever type they
 * stand for, so that nothing is written once per element type. */
#pragma once

#include "base/arena.h"

/* "float32", "int64", "bool" ...; "undefined" for a number that names no type. */
const char *mf_type_name(mf_type type);
/* MF_UNDEFINED if there is none of that name. */
mf_type mf_type_named(const char *name);
/* Bits per element; 0 for strings and unknown types. */
int mf_type_bits(mf_type type);
bool mf_type_is_float(mf_type type);
bool mf_type_is_integer(mf_type type); /* not bool */
/* MF_FLOAT64 or MF_INT64 (for bool too; uint64 keeps its bits); MF_UNDEFINED for strings and complex. */
mf_type mf_type_wide(mf_type type);
/* The nearest value of a floating-point type, ties to even; infinite past its range where it has one. */
double mf_round_to(mf_type type, double value);
/* An integer as that type holds it: wrapped, or 0 and 1 for bool. */
int64_t mf_wrap_to(mf_type type, int64_t value);
/* The largest finite value of a floating-point type, and the gap between 1 and the next value. */
double mf_type_max(mf_type type);
double mf_type_epsilon(mf_type type);

/* A row-major tensor over `data`. */
mf_tensor mf_tensor_over(void *data, mf_type type, int rank, const int64_t *shape);
/* A zeroed row-major tensor. Refuses negative sizes and sizes that overflow. */
mf_status mf_tensor_new(mf_arena *arena, mf_type type, int rank, const int64_t *shape, mf_tensor *out,
                        mf_error *err);
int64_t mf_tensor_count(const mf_tensor *tensor);
/* Bytes of a row-major tensor of this type and shape; types under 8 bits are packed, low bits first. */
size_t mf_tensor_bytes(const mf_tensor *tensor);
bool mf_tensor_is_contiguous(const mf_tensor *tensor);
/* The same elements repeated to `shape` by numpy's rule, without a copy; false if they do not fit. */
bool mf_tensor_broadcast(const mf_tensor *tensor, int rank, const int64_t *shape, mf_tensor *out);

/* The element `offset` elements from `data`, of any type that has a wide form. */
double mf_tensor_float(const mf_tensor *tensor, int64_t offset);
int64_t mf_tensor_int(const mf_tensor *tensor, int64_t offset);
/* Copies between tensors of one shape and any strides, converting as ONNX's Cast does. */
void mf_tensor_copy(const mf_tensor *to, const mf_tensor *from);
/* A row-major tensor of `type` with the same elements: `from` itself if it is one, or else a copy. */
mf_status mf_tensor_as(mf_arena *arena, const mf_tensor *from, mf_type type, mf_tensor *out, mf_error *err);
