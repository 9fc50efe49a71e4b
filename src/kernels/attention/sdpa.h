/* The parts of the attention kernel.
 *
 * The queries that share a key head are its *rows*, ordered by position and then by head, so that keys are
 * read once for a whole group. A *block* of rows walks over the keys in *steps*, with an online softmax.
 * sdpa.c deals blocks to threads, sdpa_block.c decides which keys a block must read, and sdpa.simd.c does the
 * arithmetic. */
#pragma once

#include "kernels/attention/modifier.h"
#include "kernels/isa.h"

/* How a variant departs from plain attention. A zeroed one does not. */
typedef struct {
  const mf_modifier *modifier; /* works on the capped scores; the call then has no mask */
  bool is_pointwise;           /* the modifier gives the weights, and there is no softmax */
  mf_tensor sinks;             /* optional; [B,H,S], one more score for each row, which has no value */
} mf_sdpa_changes;

/* mf_sdpa on a given instruction set, which the processor must have. `changes` may be NULL. MF_ELIMIT if the
 * modifier has met an integer that is too large or an index out of range. */
mf_status mf_sdpa_on(mf_isa isa, const mf_sdpa_args *args, const mf_sdpa_changes *changes,
                     const mf_parallel *parallel, mf_error *err);
/* Validates a call as that does. */
mf_status mf_sdpa_check_for_kernel(const mf_sdpa_args *args, mf_sdpa_sizes *sizes, mf_error *err);

/* e^x is 0 in float32 below this. */
#define MF_SDPA_UNDERFLOW (-104.0F)
/* Only a guess at which scores are worth skipping: each block proves that its skips changed nothing. */
#define MF_SDPA_NEGLIGIBLE (-1000.0F)

/* In a file NAME.simd.c: calls function(arguments..., spread) with a block's spread as a constant, so that
 * each gets code of its own. */
#define WITH_SPREAD(spread, function, ...)                                                                   \
  ((spread) == 1                    ? function(__VA_ARGS__, 1)                                               \
   : (spread) == 2                  ? function(__VA_ARGS__, 2)                                               \
   : (spread) == 4 && VEC_LANES > 4 ? function(__VA_ARGS__, 4)                                               \
   : (spread) == 8 && VEC_LANES > 8 ? function(__VA_ARGS__, VEC_LANES / 2)                                   \
                                    : function(__VA_ARGS__, VEC_LANES))

enum { MF_SDPA_MAX_STRIPS = 4, MF_SDPA_MAX_LANES = 64, MF_SDPA_STEP_KEYS = 96 };

/* ---- Masks (sdpa_mask.simd.c) ---- */

/* What one row of a mask does, found once for all the heads that share it. */
typedef struct {
  mf_range live;  /* outside this, the penalties are so low that the keys almost surely get no weight */
  float ceiling;  /* the highest of those penalties */
  mf_range clear; /* inside this, the scores are left as they are */
} mf_mask_summary;

typedef struct {
  /* `row` is the offset of a row in a mask that is [B,H,S,T]. */
  mf_mask_summary (*summarize)(const mf_tensor *mask, double fill, int64_t row);
  /* Whether the penalty of each of those keys is -inf. */
  bool (*kills)(const mf_tensor *mask, double fill, int64_t row, mf_range keys);
} mf_mask_reader;
MF_SIMD_DECLARE(const mf_mask_reader, mf_mask_reader);

/* ---- Blocks (sdpa_block.c) ---- */

typedef struct mf_sdpa_kernel mf_sdpa_kernel;
typedef struct mf_modifier_kernel mf_modifier_kernel;
typedef struct mf_tile_marker mf_tile_marker;

/* One call; no thread changes it. */
typedef struct {
  const mf_sdpa_args *args;
  const mf_sdpa_kernel *kernel;
  const mf_mask_reader *mask_reader;
  mf_sdpa_changes variant;
  const mf_modifier_kernel *modifier_kernel;
  const mf_tile_marker *marker;
  mf_sdpa_sizes n;
  int64_t group;                    /* query heads for each key head */
  mf_tensor mask;                   /* broadcast to [B,H,S,T] */
  const mf_mask_summary *summaries; /* that of [b,h,i] is found with summary_strides */
  int64_t summary_strides[3];
} mf_sdpa_call;

typedef struct {
  int64_t head, query;
  float ceiling; /* of its mask's summary */
} mf_sdpa_row;

/* The rows that share a vector. */
typedef struct {
  mf_range live;  /* keys that matter to any of them */
  mf_range clear; /* keys that the mask leaves alone for all of them */
  mf_range open;  /* keys that are visible to all of them */
  float ceiling;  /* the highest score in the tiles that are left out */
} mf_sdpa_strip;

/* Bounds on the squared lengths of some keys of one head, and of their values. */
typedef struct {
  int64_t batch, kv_head;
  mf_range keys;
  float key_square, value_square;
} mf_sdpa_scan;

/* Rows of q and y that will soon be needed, to be prefetched a few at a time while the block computes. */
typedef struct {
  uintptr_t rows[2 * MF_SDPA_MAX_LANES];
  int count;
  int64_t row_bytes;
} mf_sdpa_upcoming;

/* A row takes `spread` neighbouring lanes, which hold as many neighbouring elements of it. That is 1 in a
 * full block, and more where there are too few rows to fill the vectors, as in decoding. */
typedef struct {
  /* For each lane: the highest score so far, the sum of e^(score - top), the squared length of the scaled
   * query, and NaN if the row's result is not finite. */
  _Alignas(64) float top[MF_SDPA_MAX_LANES];
  float sum[MF_SDPA_MAX_LANES], query_square[MF_SDPA_MAX_LANES], poison[MF_SDPA_MAX_LANES];

  const mf_sdpa_call *call;
  void *scratch;                           /* of the kernel's scratch_bytes, aligned for any vector */
  void *modifier_scratch, *marker_scratch; /* likewise */
  const mf_tensor *out;
  int64_t batch, kv_head;
  int row_count, strip_count, spread;
  int64_t step_keys;
  bool is_paired;                      /* its products take bfloat16s two at a time */
  bool has_results;                    /* in the scratch; until then that holds anything */
  mf_sdpa_row rows[MF_SDPA_MAX_LANES]; /* the last is repeated to fill its strip */
  /* Where each row starts in q, in the mask and in `out`. */
  int64_t in_q[MF_SDPA_MAX_LANES], in_mask[MF_SDPA_MAX_LANES], in_out[MF_SDPA_MAX_LANES];
  mf_sdpa_strip strips[MF_SDPA_MAX_STRIPS];

  const int32_t *marks; /* for each MF_TILE_KEYS keys, or NULL; see MF_LIVE_MARK */
  bool failed;          /* the modifier met an integer that is too large, or an index out of range */

  mf_sdpa_upcoming upcoming;
  mf_sdpa_scan scanned; /* kept for the next block of the same head */
} mf_sdpa_block;

/* Rows from `first_row` on, of one key head, against some of its keys. */
typedef struct {
  int64_t batch, kv_head, first_row;
  int row_count;
  mf_range keys;
  bool appends; /* also copy those keys and their values to the present outputs */
} mf_sdpa_task;

/* Sets the block up for a task. Its rows are then to be written to their places in `out`, [B,H,S,Dv]. */
void mf_sdpa_block_load(mf_sdpa_block *block, const mf_sdpa_task *task, const mf_tensor *out);
/* Tells a loaded block to prefetch its own results' places, and the queries of the task that comes next. */
void mf_sdpa_block_prefetch(mf_sdpa_block *block, const mf_sdpa_task *next);
/* Writes each row's result, and leaves its top, sum and poison in the block. */
void mf_sdpa_block_attend(mf_sdpa_block *block, const mf_sdpa_task *task);

/* Consecutive rows of k, v or a past. */
typedef struct {
  const mf_tensor *tensor;
  int64_t at, count;
} mf_sdpa_span;

/* For prefetching; a number, since it may lie past the tensor's end. */
static inline uintptr_t mf_sdpa_address(const mf_tensor *tensor, int64_t at) {
  return (uintptr_t)tensor->data + (uintptr_t)at * (uintptr_t)mf_float_bytes(tensor->type);
}

static inline mf_tensor mf_sdpa_span_matrix(mf_sdpa_span span) {
  const mf_tensor *t = span.tensor;
  return (mf_tensor){(char *)t->data + span.at * (mf_type_bits(t->type) / 8),
                     t->type,
                     2,
                     {span.count, t->shape[3]},
                     {t->strides[2], t->strides[3]}};
}

/* The longest span of those keys, or of their values, that lies in one tensor. */
mf_sdpa_span mf_sdpa_span_of(const mf_sdpa_block *block, bool values, mf_range keys);

/* ---- Arithmetic (sdpa.simd.c) ---- */

typedef struct {
  int64_t first_key;
  mf_sdpa_span keys, values; /* at most MF_SDPA_STEP_KEYS */
  int first_strip, strip_count;
} mf_sdpa_step;

struct mf_sdpa_kernel {
  int lanes, max_strips;
  size_t (*scratch_bytes)(const mf_sdpa_sizes *n);
  void (*begin)(mf_sdpa_block *block);
  void (*step)(mf_sdpa_block *block, const mf_sdpa_step *step);
  void (*end)(mf_sdpa_block *block);
  /* At least the squared length of each row; not finite if one of them is not. */
  float (*longest_square)(const mf_sdpa_block *block, mf_sdpa_span span);
};
MF_SIMD_DECLARE(const mf_sdpa_kernel, mf_sdpa_kernel);

/* ---- Modifiers (modifier.simd.c and modifier_tiles.simd.c) ---- */

/* Shifted by a strip's number, these say that it must compute a tile, and that a mask may change that tile.
 */
enum { MF_LIVE_MARK = 1, MF_MASKED_MARK = 1 << MF_SDPA_MAX_STRIPS };

static inline int64_t mf_source_row(const mf_source *source, const mf_sdpa_block *block, int row) {
  return source->offset +
         mf_row_offset(source->strides, block->batch, block->rows[row].head, block->rows[row].query);
}

/* Whether all of a block's rows read the same row of the source. */
static inline bool mf_source_has_one_row(const mf_source *source, const mf_sdpa_block *block) {
  return !source->strides[MF_QUERY_AXIS] && (!source->strides[MF_HEAD_AXIS] || block->call->group == 1);
}

struct mf_modifier_kernel {
  size_t (*scratch_bytes)(const mf_modifier *modifier);
  void (*begin)(const mf_sdpa_block *block);
  /* Takes a step's strips in turn. `scores` has room for MF_SDPA_STEP_KEYS vectors. */
  void (*modify)(mf_sdpa_block *block, const mf_sdpa_step *step, int strip, void *scores);
};
MF_SIMD_DECLARE(const mf_modifier_kernel, mf_modifier_kernel);

struct mf_tile_marker {
  mf_interval (*bound_floats)(const float *data, int64_t count);
  void (*bound_tiles)(const float *data, int64_t count, float *low, float *high);
  size_t (*scratch_bytes)(const mf_modifier *modifier);
  /* Sets the block's marks for those keys, and its strips' ceilings. No score's magnitude is above `score`.
   */
  void (*mark)(mf_sdpa_block *block, mf_range keys, float score);
};
MF_SIMD_DECLARE(const mf_tile_marker, mf_tile_marker);
