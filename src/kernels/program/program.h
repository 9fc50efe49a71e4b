/* Programs: expressions, compiled to run with as few passes over memory as they allow.
 *
 *   expr.c      describes the results as expressions of the inputs
 *   lower.c     decides which expressions are stored, and makes a loop for each
 *   schedule.c  groups the loops that can run tile by tile, so that what they store stays in the cache
 *   chain.c     orders a loop's instructions so that their results stay in registers
 *   program.c   deals the tiles to threads
 *   loop.simd.c runs one loop on one tile, a strip at a time
 *
 * A program serves one set of sizes and strides, and compiling it takes microseconds. */
#pragma once

#include "kernels/isa.h"
#include "kernels/pool.h"
#include "kernels/program/expr.h"

typedef struct mf_program mf_program;

typedef struct {
  mf_expr *value;          /* already rounded to the tensor's type, by mf_expr_as */
  const mf_tensor *tensor; /* its type and strides; the data is not used. NULL: nothing is written */
} mf_program_output;

/* A run's buffers are the `input_count` inputs and then the outputs. The program lives in `arena`, and needs
 * the expressions no longer. NULL without memory, or if a loop would have too many axes. */
mf_program *mf_program_new(mf_arena *arena, const mf_exprs *exprs, int input_count,
                           const mf_program_output *outputs, int output_count, mf_isa isa);

/* The bytes of scratch memory that a run on that many threads needs. It must be aligned to 64 bytes. */
size_t mf_program_scratch(const mf_program *program, int threads);

/* Any number of runs may share a program, each with its own scratch. An output overlaps no other buffer, but
 * in a program of one loop it may be an input that has the same strides. False if an integer was too large or
 * an index out of range; the outputs then hold anything. */
bool mf_program_run(const mf_program *program, void *const *buffers, void *scratch,
                    const mf_parallel *parallel);

int mf_program_loops(const mf_program *program);
/* How often it goes through memory: loops that run tile by tile together count as one pass. */
int mf_program_passes(const mf_program *program);

/* Compiles a program and runs it once, on the outputs' own data and in the expressions' arena. False for the
 * reasons of both. */
bool mf_compute(const mf_exprs *exprs, void *const *inputs, int input_count, const mf_program_output *outputs,
                int output_count, mf_isa isa, const mf_parallel *parallel);

/* As mf_tensor_copy, between floats of 16 or 32 bits, but vectorized and on all threads. */
void mf_convert(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel);
