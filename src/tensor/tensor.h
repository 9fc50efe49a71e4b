/* Element types and strided tensors (mf_tensor itself is public). A tensor never owns its memory.
 *
 * Reference code computes on *wide* tensors, whose elements are float64 or int64 whatever type they
 * stand for, so that nothing is written once per element type. */
#pragma once

#include "base/arena.h"
#include "base/integers.h"

/* Bits per element; 0 for strings and unknown types. */
int mf_type_bits(mf_type type);
bool mf_type_is_float(mf_type type);
bool mf_type_is_integer(mf_type type); /* not bool */
/* MF_FLOAT64 or MF_INT64 (for bool too; uint64 keeps its bits); MF_UNDEFINED for strings and complex. */
mf_type mf_type_wide(mf_type type);
/* The nearest value of a floating-point type, ties to even; past its range, infinite where it has an
 * infinity and otherwise its largest value. */
double mf_round_to(mf_type type, double value);
/* An integer as that type holds it: wrapped, or 0 and 1 for bool. */
int64_t mf_wrap_to(mf_type type, int64_t value);
/* The largest finite value of a floating-point type, and the gap between 1 and the next value. */
double mf_type_max(mf_type type);
double mf_type_epsilon(mf_type type);

/* Refuses a rank past MF_MAX_RANK, negative sizes and sizes that overflow. */
mf_status mf_shape_check(int rank, const int64_t *shape, mf_error *err);
/* A zeroed row-major tensor. Refuses what mf_shape_check does. */
mf_status mf_tensor_new(mf_arena *arena, mf_type type, int rank, const int64_t *shape, mf_tensor *out,
                        mf_error *err);
/* The number of elements that the axes from `begin` up to `end` span. */
int64_t mf_span(const mf_tensor *tensor, int begin, int end);
bool mf_tensor_same_shape(const mf_tensor *a, const mf_tensor *b);
bool mf_tensor_is_contiguous(const mf_tensor *tensor);
/* Whether its elements may be read through a pointer to their type. */
bool mf_tensor_is_aligned(const mf_tensor *tensor);
/* The same elements repeated to `shape` by numpy's rule, without a copy; false if they do not fit. */
bool mf_tensor_broadcast(const mf_tensor *tensor, int rank, const int64_t *shape, mf_tensor *out);
/* `count` positions of one axis from `start` on, without a copy; for types of 8 bits or more. */
mf_tensor mf_tensor_slice(const mf_tensor *tensor, int axis, int64_t start, int64_t count);

/* Steps an index to the next in row-major order; after the last it is all zeros again. */
static inline void mf_index_next(int64_t *index, const int64_t *shape, int rank) {
  for (int axis = rank - 1; axis >= 0 && ++index[axis] == shape[axis]; axis--) index[axis] = 0;
}

/* "[2,3]", for messages: mf_shape_text(rank, shape).text lives to the end of the statement. */
typedef struct {
  char text[MF_MAX_RANK * 21 + 3];
} mf_shape_string;
mf_shape_string mf_shape_text(int rank, const int64_t *shape);

/* The element `offset` elements from `data`, of any type that has a wide form. */
double mf_tensor_float(const mf_tensor *tensor, int64_t offset);
int64_t mf_tensor_int(const mf_tensor *tensor, int64_t offset);
/* Stores an element, converted as by mf_tensor_copy. */
void mf_tensor_set_float(const mf_tensor *tensor, int64_t offset, double value);
void mf_tensor_set_int(const mf_tensor *tensor, int64_t offset, int64_t value);
/* A row-major tensor of `type` with the same elements: `from` itself if it is one, or else a copy. */
mf_status mf_tensor_as(mf_arena *arena, const mf_tensor *from, mf_type type, mf_tensor *out, mf_error *err);
