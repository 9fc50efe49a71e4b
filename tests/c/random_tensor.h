/* Seeded random tensors in awkward layouts, for the tests of the kernels. */
#pragma once

#include "tensor/tensor.h"

/* A row-major tensor over `data`, with the sizes that follow. */
#define TENSOR(data, type, ...)                                                                              \
  mf_tensor_over(data, type, MF_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* Owns the tensors that it makes. Each is an allocation of its exact size, so a sanitizer sees any overrun.
 */
typedef struct {
  uint64_t state;
  void *owned[64];
  int owned_count;
} dice;

void dice_free(dice *d);
/* From 0 to bound - 1. */
int64_t dice_below(dice *d, int64_t bound);
/* From -1 to 1. */
double dice_real(dice *d);
#define DICE_PICK(d, type, ...) ((type[]){__VA_ARGS__}[dice_below(d, MF_COUNT(((type[]){__VA_ARGS__})))])

/* Filled from -2 to 2. Often row-major; otherwise with axes swapped, padded or reversed. */
mf_tensor random_tensor(dice *d, mf_type type, int rank, const int64_t *shape);
/* The offset of the element that comes at `index` in row-major order. */
int64_t offset_at(const mf_tensor *tensor, int64_t index);
double value_at(const mf_tensor *tensor, int64_t index);
/* Fails the test unless each element is within tolerance * (1 + |wanted|), or neither is finite. */
void assert_close(const char *what, const mf_tensor *got, const mf_tensor *wanted, double tolerance);
