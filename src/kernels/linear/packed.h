/* A matrix of weights in the order in which the product reads it, and in the narrowest type that holds it
 * exactly. Decoding reads every weight once for each token, so half the bytes are half the time. */
#pragma once

#include "kernels/isa.h"
#include "kernels/pool.h"
#include "kernels/types.h"

typedef struct {
  char *data; /* the panels that panels.h describes */
  mf_type type;
  int64_t depth, columns;
  mf_isa isa;
} mf_packed;

/* The memory of many packed matrices. It comes in large blocks, since faults on small pages would take most
 * of the time of packing. A zeroed struct is empty. */
typedef struct {
  mf_arena blocks;
  char *next;
  size_t left, used; /* bytes */
} mf_packed_memory;

/* `weights` is [K,N] and not empty; float32, float16 or bfloat16, with any strides. *out does not refer to
 * it, and lasts as long as `memory`. */
mf_status mf_pack(const mf_tensor *weights, mf_isa isa, const mf_parallel *parallel, mf_packed_memory *memory,
                  mf_packed *out, mf_error *err);
void mf_packed_memory_free(mf_packed_memory *memory);

/* Copies the rectangle that starts at `row` and `column` to the matrix `to`, which may have any strides. */
void mf_unpack(const mf_packed *packed, int64_t row, int64_t column, const mf_tensor *to);
/* Whether `weights` has the same sizes and elements. */
bool mf_packed_equals(const mf_packed *packed, const mf_tensor *weights);
