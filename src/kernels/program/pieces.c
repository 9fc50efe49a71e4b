/* Running a program's last pass in pieces that the caller chooses: whole rows, or tiles of a matrix. */
#include "kernels/program/loop.h"

enum { MOST_TILE_ACCESSES = 16 };

static mf_loop_group *last_group(const mf_program *program) {
  return program->groups.count ? &program->groups.items[program->groups.count - 1] : NULL;
}

/* ---- Rows ---- */

static int64_t indices_of(const mf_loop_group *group) {
  int64_t count = 1;
  for (int axis = 0; axis < group->rank; axis++) count *= group->shape[axis];
  return count;
}

/* Whether index n of the group writes only the n-th `block` of elements. */
static bool writes_in_order(const mf_loop_group *group, const mf_loop *loop, int64_t block) {
  const mf_layout *result = mf_loop_shape(loop);
  const int last = group->rank - 1;
  int64_t highest = result->offset + (loop->steps_per_index - 1) * result->strides[last], stride = block;
  for (int axis = group->rank; axis < result->rank; axis++)
    highest += (result->shape[axis] - 1) * result->strides[axis];
  for (int axis = last; axis >= 0; stride *= group->shape[axis--])
    if (group->shape[axis] > 1 &&
        result->strides[axis] * (axis == last ? loop->steps_per_index : 1) != stride)
      return false;
  return highest < block;
}

bool mf_program_has_rows(const mf_program *program, int output, int64_t rows) {
  const mf_loop_group *group = last_group(program);
  if (!group || rows < 1 || indices_of(group) % rows) return false;
  int64_t count = 0;
  MF_EACH (loop, &program->loops)
    if (loop->accesses.items[0].buffer == output) count += mf_layout_count(mf_loop_shape(loop));
  for (const mf_loop *loop = group->loops; loop < group->loops + group->loop_count; loop++)
    if (loop->accesses.items[0].buffer == output && !writes_in_order(group, loop, count / indices_of(group)))
      return false;
  return count % indices_of(group) == 0;
}

bool mf_program_run_rows(const mf_program_call *call, int worker, int64_t first, int64_t count,
                         int64_t rows) {
  const mf_loop_group *group = last_group(call->program);
  const int64_t per_row = indices_of(group) / rows, length = group->shape[group->rank - 1];
  for (int64_t at = first * per_row, end = at + count * per_row, span; at < end; at += span) {
    span = mf_min(mf_min(group->chunk, end - at), length - at % length);
    if (!mf_run_span(call, worker, group, at, span, NULL)) return false;
  }
  return true;
}

/* ---- Tiles ---- */

static bool is_among(uint32_t inputs, int buffer) {
  return buffer >= 0 && buffer < MF_MOST_TILE_INPUTS && inputs >> buffer & 1;
}

bool mf_program_take_tiles(mf_program *program, uint32_t inputs, int64_t rows, int64_t columns) {
  const mf_loop_group *group = last_group(program);
  if (!group || group->loop_count > 1) return false;
  mf_loop *last = group->loops;
  const mf_layout *result = mf_loop_shape(last);
  if (last->fold || last->accesses.count > MOST_TILE_ACCESSES || !mf_layout_is_dense(result) ||
      mf_layout_count(result) != rows * columns || result->strides[last->column_axis] != 1)
    return false;
  MF_EACH (loop, &program->loops)
    MF_EACH (access, &loop->accesses)
      if (is_among(inputs, access->buffer) &&
          (loop != last || access->table_size || !mf_layout_same_places(&access->layout, result)))
        return false;

  mf_loop_simplify(last);
  const int axis = result->rank - 1;
  if (axis < 0 || result->shape[axis] % columns || result->rank == MF_LAYOUT_AXES) return false;
  if (axis == 0 || result->shape[axis] > columns)
    MF_EACH (access, &last->accesses) mf_layout_split(&access->layout, axis, columns);
  last->row_axis = result->rank - 2;
  last->column_axis = result->rank - 1;
  return true;
}

/* The offset of an access at the start of a row, counted through all axes but the last. */
static int64_t offset_of_row(const mf_layout *layout, int64_t row) {
  int64_t offset = layout->offset;
  for (int axis = layout->rank - 2; axis >= 0; row /= layout->shape[axis--])
    offset += row % layout->shape[axis] * layout->strides[axis];
  return offset;
}

bool mf_program_run_tile(const mf_program_call *call, int worker, const mf_program_tile *piece) {
  /* A copy of the loop gets the tile's width, and its pitch. */
  mf_loop loop = *last_group(call->program)->loops;
  mf_access accesses[MOST_TILE_ACCESSES] = {loop.accesses.items[0]};
  for (int i = 1; i < loop.accesses.count; i++) accesses[i] = loop.accesses.items[i];
  loop.accesses.items = accesses;
  accesses[0].layout.shape[loop.column_axis] = piece->columns;

  mf_tile tile = mf_worker_tile(call, worker);
  tile.loop = &loop;
  tile.axis = loop.row_axis;
  const int64_t height = accesses[0].layout.shape[loop.row_axis];
  for (int64_t done = 0; done < piece->rows; done += tile.count) {
    const int64_t row = piece->row + done;
    tile.count = mf_min(piece->rows - done, height - row % height);
    for (int i = 0; i < loop.accesses.count; i++) {
      mf_layout *layout = &accesses[i].layout;
      const int buffer = accesses[i].buffer;
      if (is_among(UINT32_MAX, buffer) && piece->data[buffer]) {
        layout->strides[loop.row_axis] = piece->pitch;
        tile.cursors[i] = (mf_cursor){(char *)piece->data[buffer], done * piece->pitch};
      } else {
        tile.cursors[i] =
            (mf_cursor){mf_buffer_start(call, worker, buffer),
                        offset_of_row(layout, row) + piece->column * layout->strides[loop.column_axis]};
      }
    }
    if (!call->program->kernel->run(&tile)) return false;
  }
  return true;
}
