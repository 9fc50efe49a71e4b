/* Modifiers: what a variant of attention does to its scores, compiled to run on each step's scores while they
 * are cached. So no tensor of queries by keys is ever made.
 *
 *   modifier.c             makes one from an expression, and computes its sources
 *   modifier_diagonals.c   computes once for each diagonal what depends only on j - i
 *   modifier_tiles.simd.c  proves, by intervals, which tiles of keys need no work, or less
 *   modifier.simd.c        runs it on the scores
 *
 * Its instructions are only those that read the scores, or that vary along both queries and keys. The rest,
 * such as `slopes[h]` or `j / 48`, is computed beforehand by an ordinary program, and becomes a *source*. */
#pragma once

#include "kernels/attention/sdpa_args.h"
#include "kernels/program/loop.h"

enum { MF_BATCH_AXIS, MF_HEAD_AXIS, MF_QUERY_AXIS, MF_KEY_AXIS, MF_SCORE_AXES };
enum {
  MF_TILE_KEYS = 8,
  MF_SCORES_SOURCE = 0 /* stands for the scores, and has no data */
};

/* A float32 tensor that broadcasts to the scores. */
typedef struct {
  const float *data;
  int64_t count;                          /* of floats in `data` */
  int64_t offset, strides[MF_SCORE_AXES]; /* 0 along an axis of size 1 */
  /* Bounds on each MF_TILE_KEYS floats of `data`, with a vector to spare at the end; NULL if not worth
   * finding. */
  const float *low, *high;
} mf_source;

/* Where this instruction gives this value, the mask that reads it leaves the scores alone. */
typedef struct {
  int instruction;
  float value;
} mf_assumption;

typedef struct {
  int64_t shape[MF_SCORE_AXES];
  MF_VEC(mf_source) sources;
  mf_loop whole; /* a load's access is the number of a source */
  mf_loop clear; /* does the same with fewer instructions, where all the assumptions hold */
  MF_VEC(mf_assumption) assumptions;
  bool has_bounds; /* tiles are worth bounding, so the sources have their bounds */
  const mf_loop_kernel *kernel;
} mf_modifier;

/* What a modifier is compiled with. All memory comes from the expressions' arena. */
typedef struct {
  mf_exprs *exprs;
  void *const *buffers; /* of the expressions' inputs */
  int buffer_count;
  int64_t rows; /* of queries for each key head */
  mf_isa isa;
  const mf_parallel *parallel;
} mf_modifier_setting;

/* The scores, [B,H,S,T], as an expression from which a modifier's result is then built. */
mf_expr *mf_modifier_scores(mf_exprs *exprs, const int64_t shape[MF_SCORE_AXES]);

/* `result` has the scores' shape. NULL without memory, if an element of it depends on other scores than its
 * own, or if a source cannot be computed (see mf_program_run). */
mf_modifier *mf_modifier_new(const mf_modifier_setting *setting, mf_expr *result);

#define MF_MODIFIER_FAILED "a function of the variant has an index out of range, or an integer beyond 2^24"

/* ---- For the parts above ---- */

/* Turns costly instructions that depend only on j - i into loads. False as for mf_modifier_new. */
bool mf_tabulate_diagonals(mf_modifier *modifier, const mf_modifier_setting *setting);

static inline bool mf_loads_scores(const mf_instruction *x) {
  return x->opcode == MF_DO_LOAD && x->access == MF_SCORES_SOURCE;
}

/* Whether it loads any source but the scores. */
static inline bool mf_loads_source(const mf_instruction *x) {
  return x->opcode == MF_DO_LOAD && x->access != MF_SCORES_SOURCE;
}
