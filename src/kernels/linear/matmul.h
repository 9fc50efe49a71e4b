/* The matrix product, for any number of rows.
 *
 * Operands and results are float32, float16 or bfloat16 in any mix, with any strides, so a transposed operand
 * is a view. Sums are float32, and each is added up in order. A result therefore does not depend on the
 * threads, or on whether the weights are packed. */
#pragma once

#include "kernels/linear/nibbles.h"
#include "kernels/linear/packed.h"

/* One right operand and its result: y = alpha * a b + beta * addend. */
typedef struct {
  mf_tensor b;               /* [...,K,N]; its leading axes broadcast to those of y */
  const mf_packed *packed;   /* if not NULL, it stands for b */
  const mf_nibbles *nibbles; /* and so does this; all parts must then round the left operand alike */
  mf_tensor addend;          /* absent, or it broadcasts to y; it does not overlap y */
  float alpha, beta;
  mf_tensor y; /* [...,M,N]; without data if only the `finish` hook wants the result */
} mf_matmul_part;

enum { MF_MATMUL_MOST_PARTS = 8 };

/* A rectangle of float32 in the cache. Rows are numbered through all of y's matrices, in row-major order. */
typedef struct {
  int64_t row, rows, column, columns;
  int64_t pitch; /* floats from one row to the next */
  /* By part; NULL for the parts that this tile is not of. */
  float *data[MF_MATMUL_MOST_PARTS];
  int worker; /* below mf_parallel_threads; calls that run at the same time have different workers */
} mf_matmul_tile;

/* The products of one left operand with each of `parts`, whose results differ in their last axis at most. */
typedef struct {
  mf_tensor a; /* [...,M,K]; its leading axes broadcast to those of y */
  const mf_matmul_part *parts;
  int part_count;

  /* Optional: writes whole rows of `a`, just before they are read. Each is asked for once. */
  void (*prepare)(void *context, const mf_matmul_tile *rows);
  /* Optional: gets each element of the results once, unrounded. What it leaves in the tile is stored in y. */
  void (*finish)(void *context, const mf_matmul_tile *tile);
  void *context;
  bool together; /* the parts are equally wide, and each tile has the same columns of all, as a gate needs */
} mf_matmul_args;

/* Gives data, aligned to a cache line, to a row-major tensor. The caller frees it after the product. */
typedef struct {
  mf_status (*allocate)(void *context, mf_tensor *tensor, mf_error *err);
  void *context;
} mf_matmul_memory;

/* Packed weights must have been packed for `isa`. */
mf_status mf_matmul(const mf_matmul_args *args, mf_isa isa, const mf_parallel *parallel,
                    mf_matmul_memory memory, mf_error *err);
