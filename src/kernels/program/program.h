/* Programs: expressions, compiled to run with as few passes over memory as they allow.
 *
 *   expr.c      describes the results as expressions of the inputs
 *   lower.c     decides which expressions are stored, and makes a loop for each
 *   schedule.c  groups the loops that can run tile by tile, so that what they store stays in the cache
 *   merge.c     makes one loop of two, where the second reduces what the first stores
 *   chain.c     orders a loop's instructions so that their results stay in registers
 *   traffic.c   plans what to fetch ahead of a tile, and what to write past the caches
 *   program.c   deals the tiles to threads
 *   pieces.c    lets a matrix product run the last pass, on the rows or the tile that it has in hand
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
 * the expressions no longer. NULL without memory, or if a loop would have too many axes. The bits of
 * `final_outputs` are those outputs that nothing will read soon, so that they need not stay in the cache. */
mf_program *mf_program_new(mf_arena *arena, const mf_exprs *exprs, int input_count,
                           const mf_program_output *outputs, int output_count, uint32_t final_outputs,
                           mf_isa isa);

/* The bytes of scratch memory that a run on that many threads needs. It must be aligned to a cache line. */
size_t mf_program_scratch(const mf_program *program, int threads);

/* One run. Any number of them may share a program, each with its own scratch. An output overlaps no other
 * buffer, but in a program of one loop it may be an input that has the same strides. */
typedef struct {
  const mf_program *program;
  void **buffers, *scratch;
} mf_program_call;

/* False if an integer was too large or an index out of range; the outputs then hold anything. */
bool mf_program_run(const mf_program_call *call, const mf_parallel *parallel);

/* How often it goes through memory: loops that run tile by tile together count as one pass. */
int mf_program_passes(const mf_program *program);

/* ---- In pieces ----
 *
 * mf_program_begin runs all passes but the last. The caller then asks for each piece of that pass once, on
 * any threads, each with a `worker` number of its own. All are false as mf_program_run is. */

bool mf_program_begin(const mf_program_call *call, const mf_parallel *parallel);

/* Whether the last pass can make an output's `rows` equal parts one by one. */
bool mf_program_has_rows(const mf_program *program, int output, int64_t rows);
bool mf_program_run_rows(const mf_program_call *call, int worker, int64_t first, int64_t count, int64_t rows);

enum { MF_MOST_TILE_INPUTS = 32 };

/* A rectangle of the one output, seen as a matrix, and the same of the inputs that come in tiles. */
typedef struct {
  int64_t row, rows, column, columns;
  int64_t pitch;                          /* floats from one row of those inputs to the next */
  const float *data[MF_MOST_TILE_INPUTS]; /* by input; NULL for the others */
} mf_program_tile;

/* Makes the program take the float32 inputs whose bits are set in tiles, of matrices with that many columns.
 * False unless each element of the result needs only the same element of those. Either way,
 * mf_program_run cannot run it any more. */
bool mf_program_take_tiles(mf_program *program, uint32_t inputs, int64_t rows, int64_t columns);
bool mf_program_run_tile(const mf_program_call *call, int worker, const mf_program_tile *tile);

/* ---- At once ---- */

/* Compiles a program and runs it once, on the outputs' own data and in the expressions' arena. False for the
 * reasons of both. */
bool mf_compute(const mf_exprs *exprs, void *const *inputs, int input_count, const mf_program_output *outputs,
                int output_count, mf_isa isa, const mf_parallel *parallel);

/* As mf_tensor_copy. Where it can, it runs a program, which is vectorized and uses all threads. */
void mf_convert(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel);
