#include "check/constants.h"

/* How much is read ahead for the tiles that follow. Columns cost a read for each row, so they need wide
 * strips. */
enum { READ_AHEAD_BYTES = 32 << 20 };

/* The positions from `start` on along one axis of a constant, with all of its other axes. */
typedef struct mf_window_of_weights {
  mf_arena arena;
  mf_tensor tensor;
  int axis;
  int64_t start;
} window;

/* For each axis, the position in the constant of each of the trial's positions. */
typedef struct {
  int64_t *positions[MF_MAX_RANK];
  int64_t least[MF_MAX_RANK], end[MF_MAX_RANK];
  bool is_block; /* they are consecutive along every axis */
} selection;

static bool select_positions(mf_arena *arena, const mf_sizing *sizing, int slot, const mf_tensor *to,
                             selection *out) {
  const mf_constant *constant = mf_slot_facts(sizing->extents.region, slot)->constant;
  *out = (selection){.is_block = true};
  for (int axis = 0; axis < to->rank; axis++) {
    int64_t *positions = out->positions[axis] = MF_NEW(arena, int64_t, to->shape[axis]);
    if (!positions) return false;
    out->least[axis] = INT64_MAX;
    for (int64_t i = 0; i < to->shape[axis]; i++) {
      positions[i] =
          mf_sizing_origin(sizing, mf_extent_at(&sizing->extents, slot, axis), i) % constant->shape[axis];
      out->least[axis] = mf_min(out->least[axis], positions[i]);
      out->end[axis] = mf_max(out->end[axis], positions[i] + 1);
      out->is_block &= positions[i] == positions[0] + i;
    }
  }
  return true;
}

static bool covers(const window *w, const selection *wanted) {
  return w->tensor.type && wanted->least[w->axis] >= w->start &&
         wanted->end[w->axis] <= w->start + w->tensor.shape[w->axis];
}

/* Reads along the axis of which the smallest share is wanted. */
static mf_status read_window(window *w, const mf_constant *constant, const selection *wanted, bool ahead,
                             mf_error *err) {
  mf_tensor whole = mf_tensor_over(NULL, constant->type, constant->rank, constant->shape);
  mf_arena_free(&w->arena);
  *w = (window){0};
  if (!mf_constant_is_seekable(constant) || mf_type_bits(whole.type) < 8)
    return mf_constant_load(constant, &w->arena, &w->tensor, err);
  for (int axis = 1; axis < whole.rank; axis++)
    if ((wanted->end[axis] - wanted->least[axis]) * whole.shape[w->axis] <
        (wanted->end[w->axis] - wanted->least[w->axis]) * whole.shape[axis])
      w->axis = axis;
  int64_t length = whole.shape[w->axis], outer = mf_span(&whole, 0, w->axis);
  int64_t step = mf_span(&whole, w->axis + 1, whole.rank) * (mf_type_bits(whole.type) / 8);
  w->start = wanted->least[w->axis];
  int64_t count = mf_max(wanted->end[w->axis] - w->start, ahead ? READ_AHEAD_BYTES / (outer * step) : 0);
  whole.shape[w->axis] = count = mf_min(count, length - w->start);
  void *data = mf_arena_take(&w->arena, (size_t)(outer * count), (size_t)step);
  if (!data) return mf_fail_memory(err);
  MF_TRY(mf_constant_gather(constant, (size_t)(w->start * step), (size_t)(count * step),
                            (size_t)(length * step), (size_t)outer, data, err));
  w->tensor = mf_tensor_over(data, whole.type, whole.rank, whole.shape);
  return MF_OK;
}

static void copy_selection(const mf_tensor *to, const window *from, const selection *wanted) {
  if (wanted->is_block && mf_type_bits(from->tensor.type) >= 8) {
    mf_tensor block = from->tensor;
    for (int axis = 0; axis < to->rank; axis++)
      block = mf_tensor_slice(&block, axis, wanted->least[axis] - (axis == from->axis ? from->start : 0),
                              to->shape[axis]);
    mf_tensor_copy(to, &block);
    return;
  }
  int64_t index[MF_MAX_RANK] = {0};
  for (int64_t i = 0, count = mf_tensor_count(to); i < count; i++) {
    int64_t offset = -from->start * from->tensor.strides[from->axis];
    for (int axis = 0; axis < to->rank; axis++)
      offset += wanted->positions[axis][index[axis]] * from->tensor.strides[axis];
    if (to->type == MF_FLOAT64)
      mf_tensor_set_float(to, i, mf_tensor_float(&from->tensor, offset));
    else
      mf_tensor_set_int(to, i, mf_tensor_int(&from->tensor, offset));
    mf_index_next(index, to->shape, to->rank);
  }
}

mf_status mf_constant_reader_copy(mf_constant_reader *reader, const mf_sizing *sizing, int slot,
                                  const mf_tensor *to, mf_arena *scratch, mf_error *err) {
  const mf_region *region = sizing->extents.region;
  mf_constant *constant = mf_slot_facts(region, slot)->constant;
  if (!mf_tensor_count(to) || !mf_constant_count(constant)) return MF_OK;
  selection wanted;
  if (!select_positions(scratch, sizing, slot, to, &wanted)) return mf_fail_memory(err);
  if (constant->data || region->slots.items[slot].source == MF_SLOT_LITERAL) {
    window whole = {0};
    MF_TRY(mf_constant_read(constant, &whole.tensor, err));
    copy_selection(to, &whole, &wanted);
    return MF_OK;
  }
  if (!reader->windows && !(reader->windows = MF_NEW(reader->arena, window, region->slots.count)))
    return mf_fail_memory(err);
  window *w = &reader->windows[slot];
  if (!covers(w, &wanted)) MF_TRY(read_window(w, constant, &wanted, sizing->shrinking.tile.extent, err));
  copy_selection(to, w, &wanted);
  return MF_OK;
}

void mf_constant_reader_free(mf_constant_reader *reader, const mf_region *region) {
  for (int slot = 0; reader->windows && slot < region->slots.count; slot++)
    mf_arena_free(&reader->windows[slot].arena);
}
