/* How a program's tensors get from and to memory: what to fetch ahead (prefetch.h), and which results to
 * write past the caches (kernels/stream.h). */
#include "kernels/program/loop.h"

#include <string.h>

enum {
  SECOND_CACHE = 1 << 20, /* bytes; a group that touches less probably finds it all there */
  LAST_CACHE = 16 << 20
};

/* ---- Streaming ---- */

/* A streamed result saves reading its old contents, but its reader then has to go to memory. */
static bool is_worth_streaming(const mf_program *program, int buffer, const mf_tensor *tensor,
                               bool is_final) {
  if (mf_tensor_bytes(tensor) <= (is_final ? SECOND_CACHE : LAST_CACHE)) return false;
  MF_EACH (loop, &program->loops)
    if (mf_loop_reads(loop, buffer)) return false;
  return true;
}

/* Parts of lines would each go to memory by themselves. */
static bool writes_whole_lines(const mf_loop *loop) {
  const mf_layout *result = mf_loop_shape(loop);
  int64_t starts = result->offset;
  for (int axis = 0; axis < result->rank; axis++)
    if (axis != loop->column_axis) starts |= result->strides[axis];
  return !loop->fold && loop->accesses.items[0].type == MF_FLOAT32 &&
         result->strides[loop->column_axis] == 1 && starts % (MF_CACHE_LINE / (int64_t)sizeof(float)) == 0;
}

static void choose_streams(mf_program *program, const mf_program_output *outputs, int output_count,
                           uint32_t final_outputs) {
  MF_EACH (loop, &program->loops) {
    const int buffer = loop->accesses.items[0].buffer, output = buffer - (program->port_count - output_count);
    loop->streams = output < output_count &&
                    is_worth_streaming(program, buffer, outputs[output].tensor,
                                       output < 32 && final_outputs >> output & 1) &&
                    writes_whole_lines(loop);
  }
}

/* ---- Footprints ---- */

static int64_t size_in_tile(const mf_loop_group *group, const mf_loop *loop, int axis) {
  return axis == group->rank - 1 ? group->chunk * loop->steps_per_index : mf_loop_shape(loop)->shape[axis];
}

/* Runs with less than a line between them are one. */
static void close_gaps(mf_runs *runs) {
  if (runs->pitch >= runs->bytes + MF_CACHE_LINE) return;
  *runs = (mf_runs){runs->start, runs->bytes + (runs->count - 1) * runs->pitch, 1, 0};
}

/* Repeats the runs `count` times, `pitch` apart. False if they are then not evenly spaced. */
static bool repeat_runs(mf_runs *runs, int64_t count, int64_t pitch) {
  if (runs->count > 1 && pitch != runs->count * runs->pitch) return false;
  if (runs->count == 1) runs->pitch = pitch;
  runs->count *= count;
  close_gaps(runs);
  return true;
}

static bool find_footprint(const mf_loop_group *group, const mf_loop *loop, const mf_access *access,
                           mf_footprint *out) {
  const int last = group->rank - 1;
  const int64_t bytes = mf_type_bits(access->type) / 8;
  mf_layout left = access->layout;
  *out = (mf_footprint){access->buffer, {(uintptr_t)(left.offset * bytes), bytes, 1, 0}, {0}};
  for (int axis = 0; axis <= last; axis++)
    out->strides[axis] = left.strides[axis] * bytes * (axis == last ? loop->steps_per_index : 1);
  if (out->strides[last] == 0) return false; /* the next tile has the same */
  for (left.shape[last] = size_in_tile(group, loop, last); left.rank > last;) {
    int finest = last;
    for (int axis = last; axis < left.rank; axis++)
      if (left.strides[axis] < left.strides[finest]) finest = axis;
    if (left.strides[finest] < 0) return false;
    if (left.shape[finest] > 1 && !repeat_runs(&out->runs, left.shape[finest], left.strides[finest] * bytes))
      return false;
    mf_layout_drop(&left, finest);
  }
  return true;
}

/* Widens `to` so that it covers `other` too, if the two meet in every tile. */
static bool absorb(mf_footprint *to, const mf_footprint *other) {
  mf_runs *a = &to->runs;
  const mf_runs *b = &other->runs;
  if (to->buffer != other->buffer || memcmp(to->strides, other->strides, sizeof to->strides) != 0)
    return false;
  const int64_t shift = (int64_t)(b->start - a->start);
  if (a->count == 1 && shift >= 0 && shift + (b->count - 1) * b->pitch + b->bytes <= a->bytes + MF_CACHE_LINE)
    return true;
  if (a->count != b->count || a->pitch != b->pitch || shift > a->bytes || -shift > b->bytes) return false;
  a->bytes = mf_max(a->bytes, shift + b->bytes) - mf_min(shift, 0);
  a->start += (uintptr_t)mf_min(shift, 0);
  close_gaps(a);
  return true;
}

static bool is_in_memory(const mf_program *program, const mf_access *access) {
  const int temporary = access->buffer - program->port_count;
  return access->buffer != MF_NO_BUFFER && !access->table_size &&
         (temporary < 0 || !program->temporaries.items[temporary].per_tile);
}

/* Those that are too many or too scattered are left to the processor. */
static bool list_footprints(const mf_program *program, mf_loop_group *group, mf_arena *arena) {
  for (const mf_loop *loop = group->loops; loop < group->loops + group->loop_count; loop++)
    for (int i = loop->streams; i < loop->accesses.count; i++) {
      const mf_access *access = &loop->accesses.items[i];
      mf_footprint found;
      if (!is_in_memory(program, access) || !find_footprint(group, loop, access, &found)) continue;
      bool is_new = true;
      MF_EACH (earlier, &group->footprints) is_new = is_new && !absorb(earlier, &found);
      if (is_new && group->footprints.count < MF_MOST_FOOTPRINTS &&
          !MF_PUSH(arena, &group->footprints, found))
        return false;
    }
  return true;
}

/* ---- The pace of fetching ---- */

/* Roughly, the time that a loop takes for a vector, counted in simple links. */
static int64_t vector_cost(const mf_loop *loop) {
  int64_t cost = 0;
  MF_EACH (link, &loop->chain) {
    const mf_opcode opcode = MF_LINK_OPCODE(link->code);
    cost += (opcode >= MF_DO_EXP && opcode <= MF_DO_TANH_GELU) || opcode == MF_DO_SMALL_EXP ? 10 : 1;
  }
  return cost;
}

static int64_t vectors_in_tile(const mf_loop_group *group, const mf_loop *loop, int lanes) {
  int64_t elements = 1;
  for (int axis = group->rank - 1; axis < mf_loop_shape(loop)->rank; axis++)
    elements *= size_in_tile(group, loop, axis);
  return mf_ceil_div(elements, lanes);
}

static void set_pace(mf_loop_group *group, int lanes) {
  int64_t fetches = 0, cost = 0;
  MF_EACH (footprint, &group->footprints)
    fetches += footprint->runs.count * mf_ceil_div(footprint->runs.bytes, MF_FETCH_BYTES);
  /* The next tile must fit in the cache beside this one. */
  const int64_t bytes = fetches * MF_FETCH_BYTES;
  if (2 * bytes > SECOND_CACHE || bytes * group->tile_count <= SECOND_CACHE) {
    group->footprints.count = 0;
    return;
  }
  for (const mf_loop *loop = group->loops; loop < group->loops + group->loop_count; loop++)
    cost += vectors_in_tile(group, loop, lanes) * vector_cost(loop);
  for (mf_loop *loop = group->loops; loop < group->loops + group->loop_count; loop++)
    loop->fetch_rate = mf_ceil_div(fetches * vector_cost(loop) * MF_FETCH_VECTORS, mf_max(cost, 1));
}

bool mf_plan_traffic(mf_program *program, mf_arena *arena, const mf_program_output *outputs, int output_count,
                     uint32_t final_outputs) {
  choose_streams(program, outputs, output_count, final_outputs);
  MF_EACH (group, &program->groups) {
    if (group->tile_count > 1 && !list_footprints(program, group, arena)) return false;
    set_pace(group, program->kernel->lanes);
  }
  return true;
}
