/* Packing tries the narrow types first, and checks each element as it stores it. Weights that a type does not
 * hold show that in their first piece, as a rule, so they are read once whichever type they end in. */
#include "kernels/linear/panels.h"

#include <stdatomic.h>
#include <string.h>

enum {
  LARGEST_BLOCK = 128 << 20,
  PIECE_COLUMNS = 256,
  PIECE_ROWS = 1024,
  TRIAL_ROWS = 4,
  COMPARED_BYTES = 1 << 15
};

static int64_t panel_width(mf_isa isa) { return MF_SIMD_PICK(mf_multiply_kernels, isa)->width; }

mf_panels mf_packed_panels(const mf_packed *packed, int64_t row, int64_t column) {
  int64_t size = mf_float_bytes(packed->type), row_bytes = panel_width(packed->isa) * size;
  return (mf_panels){packed->data + column * packed->depth * size + row * row_bytes, packed->type, row_bytes,
                     packed->depth * row_bytes};
}

typedef struct {
  mf_matrix weights;
  mf_packed packed;
  atomic_bool inexact;
} packing;

static void pack_rows(packing *job, int64_t row, int64_t rows, int64_t column) {
  if (job->inexact) return;
  mf_matrix piece = mf_matrix_part(job->weights, row, mf_min(rows, job->weights.rows - row), column,
                                   mf_min(PIECE_COLUMNS, job->weights.columns - column));
  mf_panels panels = mf_packed_panels(&job->packed, row, column);
  if (!MF_SIMD_PICK(mf_layout_kernels, job->packed.isa)->pack(&panels, &piece)) job->inexact = true;
}

static void pack_piece(void *data, size_t index) {
  packing *job = data;
  int64_t down = mf_ceil_div(job->weights.rows, PIECE_ROWS);
  pack_rows(job, (int64_t)index % down * PIECE_ROWS, PIECE_ROWS, (int64_t)index / down * PIECE_COLUMNS);
}

/* Makes room at memory->next. Blocks grow with the model; pages that stay unused cost nothing. */
static bool reserve(mf_packed_memory *memory, size_t bytes) {
  if (bytes <= memory->left) return true;
  size_t size = (size_t)mf_max((int64_t)bytes, mf_min(8 * (int64_t)(memory->used + bytes), LARGEST_BLOCK));
  char *block = mf_arena_take(&memory->blocks, size + MF_CACHE_LINE, 1);
  if (!block) return false;
  memory->next = mf_first_cache_line(block);
  memory->left = size;
  return true;
}

static bool pack_exactly(const mf_tensor *weights, const mf_packed *packed, const mf_parallel *parallel) {
  packing job = {.weights = mf_matrix_at(weights, 0), .packed = *packed};
  int64_t pieces = mf_ceil_div(packed->depth, PIECE_ROWS) * mf_ceil_div(packed->columns, PIECE_COLUMNS);
  if (packed->type != weights->type) pack_rows(&job, 0, TRIAL_ROWS, 0);
  if (!job.inexact) mf_parallel_for(parallel, (size_t)pieces, pack_piece, &job);
  return !job.inexact;
}

mf_status mf_pack(const mf_tensor *weights, mf_isa isa, const mf_parallel *parallel, mf_packed_memory *memory,
                  mf_packed *out, mf_error *err) {
  static const mf_type narrowest_first[] = {MF_BFLOAT16, MF_FLOAT16, MF_FLOAT32};
  int64_t depth = weights->shape[0], columns = weights->shape[1], width = panel_width(isa);
  for (int i = 0; i < MF_COUNT(narrowest_first); i++) {
    mf_type type = narrowest_first[i];
    if (weights->type != MF_FLOAT32 && weights->type != type) continue;
    size_t bytes = (size_t)(mf_round_up(columns, width) * depth * mf_float_bytes(type));
    if (!reserve(memory, bytes)) return mf_fail_memory(err);
    *out = (mf_packed){memory->next, type, depth, columns, isa};
    if (!pack_exactly(weights, out, parallel)) continue;
    memory->next += bytes;
    memory->left -= bytes;
    memory->used += bytes;
    return MF_OK;
  }
  return mf_fail(err, MF_EINVAL, "weights of %s cannot be packed", mf_type_name(weights->type));
}

void mf_packed_memory_free(mf_packed_memory *memory) {
  mf_arena_free(&memory->blocks);
  *memory = (mf_packed_memory){0};
}

void mf_unpack(const mf_packed *packed, int64_t row, int64_t column, const mf_tensor *to) {
  int64_t skipped = column % panel_width(packed->isa);
  mf_panels panels = mf_packed_panels(packed, row, column - skipped);
  mf_matrix matrix = mf_matrix_at(to, 0);
  MF_SIMD_PICK(mf_layout_kernels, packed->isa)->unpack(&matrix, &panels, skipped);
}

bool mf_packed_equals(const mf_packed *packed, const mf_tensor *weights) {
  if (weights->shape[0] != packed->depth || weights->shape[1] != packed->columns) return false;
  char again[COMPARED_BYTES];
  const int64_t width = panel_width(packed->isa), row_bytes = width * mf_float_bytes(packed->type);
  const int64_t rows = COMPARED_BYTES / row_bytes;
  for (int64_t column = 0; column < packed->columns; column += width)
    for (int64_t row = 0; row < packed->depth; row += rows) {
      mf_matrix piece = mf_matrix_part(mf_matrix_at(weights, 0), row, mf_min(rows, packed->depth - row),
                                       column, mf_min(width, packed->columns - column));
      if (!MF_SIMD_PICK(mf_layout_kernels, packed->isa)
               ->pack(&(mf_panels){again, packed->type, row_bytes, 0}, &piece) ||
          memcmp(again, mf_packed_panels(packed, row, column).data, (size_t)(piece.rows * row_bytes)) != 0)
        return false;
    }
  return true;
}
