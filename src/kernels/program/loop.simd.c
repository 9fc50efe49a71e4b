/* Runs a loop on one tile: cuts the tile into strips, finds or makes each source's, and runs the chain on
 * them. */
#include "kernels/program/chain.h"

/* A strip that needs no copies may be this wide. Wider ones would sum too many numbers in a row. */
enum { WIDEST_STRIP = 1 << 16, MOST_ROWS = 64 };
/* A room has one vector to spare, or the same place in all rooms would compete for one set of the cache. */
enum { ROOM_FLOATS = MF_STRIP_FLOATS + VEC_LANES };

/* A strip's first row and column, and whether no earlier one has touched its results. */
typedef struct {
  int64_t row, column;
  bool fresh;
} corner;

VEC_INLINE int64_t offset_at(const mf_tile *tile, int access, corner at) {
  const int64_t *strides = tile->loop->accesses.items[access].layout.strides;
  return tile->cursors[access].offset + at.row * strides[tile->loop->row_axis] +
         at.column * strides[tile->loop->column_axis];
}

VEC_INLINE patch patch_at(const mf_tile *tile, int number, corner at) {
  const mf_access *access = &tile->loop->accesses.items[number];
  const int64_t bytes = bytes_of(access->type);
  return (patch){tile->cursors[number].data + offset_at(tile, number, at) * bytes, access->type,
                 access->layout.strides[tile->loop->row_axis] * bytes,
                 access->layout.strides[tile->loop->column_axis]};
}

/* ---- Scratch memory: rooms, then a slot for each instruction, then the strips ---- */

static float *room_at(const mf_tile *tile, int room) {
  return (float *)tile->scratch + (int64_t)room * ROOM_FLOATS;
}
static vec *slot_at(const mf_tile *tile, int instruction) {
  return (vec *)room_at(tile, tile->loop->room_count) + (int64_t)instruction * MOST_IN_HAND;
}

static size_t scratch_bytes(const mf_loop *loop) {
  return (size_t)loop->room_count * ROOM_FLOATS * sizeof(float) +
         (size_t)(loop->code.count + 1) * (MOST_IN_HAND * sizeof(vec) + sizeof(strip));
}

/* ---- Strips ---- */

VEC_INLINE void make_positions(strip *out, const mf_tile *tile, const mf_instruction *instruction, corner at,
                               extent size) {
  const int64_t *strides = tile->loop->accesses.items[instruction->access].layout.strides;
  const int64_t first = offset_at(tile, instruction->access, at), down = strides[tile->loop->row_axis],
                across = strides[tile->loop->column_axis];
  const int64_t rows = down ? size.rows : 1, width = across ? size.width : VEC_LANES;
  const vec lanes = __builtin_convertvector(vec_lane_numbers(), vec) * (float)across;
  float *room = room_at(tile, instruction->room);
  for (int64_t row = 0; row < rows; row++)
    for (int64_t c = 0; c < width; c += VEC_LANES)
      vec_store(room + row * width + c, lanes + (float)(first + row * down + c * across));
  set_strip(out, room, down ? 4 * width : 0, !across);
}

static strip *strips_of(const mf_tile *tile) { return (strip *)slot_at(tile, tile->loop->code.count); }

/* Those of numbers, and of results that may be kept, serve the whole tile. */
static void set_own_strips(const mf_tile *tile) {
  strip *strips = strips_of(tile);
  for (int i = 0; i < tile->loop->code.count; i++) {
    const mf_instruction *x = &tile->loop->code.items[i];
    const bool is_number = x->opcode == MF_DO_NUMBER;
    set_strip(&strips[i], is_number ? (const void *)&x->bounds.low : slot_at(tile, i), 0, is_number);
    strips[i].column_mask = 0;
  }
}

VEC_INLINE bool find_sources(const mf_tile *tile, corner at, extent size, strip *strips) {
  const mf_instruction *code = tile->loop->code.items;
  for (int i = 0, count = tile->loop->code.count; i < count; i++) {
    const mf_instruction *instruction = &code[i];
    if (!mf_has_access(instruction->opcode)) continue;
    float *room = room_at(tile, instruction->room);
    if (instruction->opcode == MF_DO_LOAD) {
      if (!load(&strips[i], patch_at(tile, instruction->access, at), size, room)) return false;
    } else if (instruction->opcode == MF_DO_POSITION) {
      make_positions(&strips[i], tile, instruction, at, size);
    } else {
      const patch from = patch_at(tile, instruction->access, at);
      set_strip(&strips[i], room, 4 * size.width, false);
      if (!look_up(room, COPY_OF(from), &tile->loop->accesses.items[instruction->access],
                   &strips[instruction->operands[0]], size.rows, size.columns))
        return false;
    }
  }
  return true;
}

/* Gives the strip that the chain folds its results into its first contents. */
VEC_INLINE void start_totals(strip *totals, patch result, extent size, float *room, mf_opcode fold,
                             bool fresh) {
  if (!result.row_bytes) size.rows = 1;
  if (!fresh) (void)load(totals, result, size, room);
  for (int64_t row = 0; fresh && row < size.rows; row++)
    for (int64_t c = 0; c < size.width; c += VEC_LANES)
      vec_store(totals->at + row * totals->pitch + 4 * c, vec_splat(neutral(fold)));
}

/* Runs the chain. What it saves of the last columns, which fill no vector, still has to leave its room. */
VEC_INLINE bool compute(const mf_tile *tile, corner at, chain_run *run) {
  const int saved = tile->loop->saved;
  if (!run_chain(run)) return false;
  if (saved && run->size.columns < run->size.width) {
    const patch to = patch_at(tile, tile->loop->code.items[saved].access, at);
    store(&to, &run->strips[saved], run->size.rows, run->size.columns);
  }
  return true;
}

VEC_INLINE bool run_strip(const mf_tile *tile, corner at, extent size) {
  const mf_loop *loop = tile->loop;
  strip *strips = strips_of(tile), *written = &strips[loop->code.count];
  chain_run run = {loop, strips, .size = size, .ahead = tile->ahead};
  if (!find_sources(tile, at, size, strips)) return false;
  const patch result = patch_at(tile, 0, at);
  if (loop->fold && result.stride == 0) {
    vec totals[MOST_ROWS];
    run.totals = totals;
    if (!compute(tile, at, &run)) return false;
    WITH_FOLD(loop->fold, finish_rows, result, totals, size.rows, at.fresh);
    return true;
  }
  const bool is_direct = lies_as_strip(result, size);
  run.streams = loop->streams && tile->ahead && is_direct && (uintptr_t)result.at % MF_CACHE_LINE == 0;
  if (is_direct)
    set_strip(written, result.at, result.row_bytes, false);
  else
    set_strip(written, room_at(tile, 0), result.row_bytes ? 4 * size.width : 0, false);
  if (loop->fold) start_totals(written, result, size, room_at(tile, 0), loop->fold, at.fresh);
  /* A copy needs no chain between its load and its store. */
  const bool is_copy = !is_direct && !loop->fold && loop->code.count == 1;
  if (!is_copy && !compute(tile, at, &run)) return false;
  if (!result.row_bytes) size.rows = 1;
  if (!is_direct) store(COPY_OF(result), is_copy ? strips : written, size.rows, size.columns);
  return true;
}

/* Whole vectors, and last a part of one. */
static int64_t next_columns(int64_t left, int64_t most) {
  return left >= VEC_LANES ? mf_min(left, most) & -VEC_LANES : left;
}

VEC_INLINE bool run_columns(const mf_tile *tile, corner at, int64_t rows, int64_t columns, int64_t most) {
  const mf_loop *loop = tile->loop;
  const int64_t *result_strides = mf_loop_shape(loop)->strides;
  for (int64_t count; at.column < columns;
       at.column += count, at.fresh &= result_strides[loop->column_axis] != 0) {
    count = next_columns(columns - at.column, most);
    if (!run_strip(tile, at, extent_of(rows, count))) return false;
  }
  return true;
}

static __attribute__((noinline)) bool run_rows(const mf_tile *tile, int64_t rows, int64_t columns,
                                               bool fresh) {
  const mf_loop *loop = tile->loop;
  const int64_t most = loop->is_staged ? loop->strip_width : WIDEST_STRIP;
  int64_t height = MOST_ROWS;
  if (loop->is_staged) { /* a power of two, since hands take such numbers of rows */
    const int64_t width = mf_max(next_columns(columns, most), VEC_LANES);
    while (height * width > MF_STRIP_FLOATS) height /= 2;
  }
  for (int64_t row = 0; row < rows; row += height, fresh &= mf_loop_shape(loop)->strides[loop->row_axis] != 0)
    if (!run_columns(tile, (corner){row, 0, fresh}, mf_min(height, rows - row), columns, most)) return false;
  return true;
}

/* ---- Tiles ---- */

static int64_t size_in_tile(const mf_tile *tile, int axis) {
  return axis == tile->axis ? tile->count : mf_loop_shape(tile->loop)->shape[axis];
}

static void move_cursors(const mf_tile *tile, int axis, int64_t steps) {
  for (int i = 0; i < tile->loop->accesses.count; i++)
    tile->cursors[i].offset += steps * tile->loop->accesses.items[i].layout.strides[axis];
}

/* Goes through the axes from `axis` on that are neither rows nor columns. */
static bool run_axes(const mf_tile *tile, int axis, bool fresh) {
  const mf_loop *loop = tile->loop;
  while (axis == loop->row_axis || axis == loop->column_axis) axis++;
  if (axis == mf_loop_shape(loop)->rank)
    return run_rows(tile, size_in_tile(tile, loop->row_axis), size_in_tile(tile, loop->column_axis), fresh);
  const int64_t size = size_in_tile(tile, axis);
  for (int64_t i = 0; i < size; i++, move_cursors(tile, axis, 1))
    if (!run_axes(tile, axis + 1, fresh && (i == 0 || mf_loop_shape(loop)->strides[axis]))) return false;
  move_cursors(tile, axis, -size);
  return true;
}

static bool run(const mf_tile *tile) {
  set_own_strips(tile);
  return run_axes(tile, tile->axis, true);
}

static bool run_line(const mf_loop *loop, const mf_line *lines, void *result, int64_t count, void *scratch) {
  const mf_tile tile = {loop, .scratch = scratch};
  strip *strips = strips_of(&tile);
  set_own_strips(&tile);
  for (int i = 0; i < loop->code.count; i++) {
    const mf_instruction *x = &loop->code.items[i];
    if (x->opcode != MF_DO_LOAD) continue;
    set_strip(&strips[i], lines[x->access].at, 0, false);
    if (lines[x->access].repeats) strips[i].column_mask = 0;
  }
  set_strip(&strips[loop->code.count], result, 0, false);
  return run_chain(&(chain_run){loop, strips, .size = {1, count, count}});
}

const mf_loop_kernel MF_SIMD_NAME(mf_loop_kernel) = {VEC_LANES, scratch_bytes, run, run_line};
