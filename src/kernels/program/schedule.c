/* The order in which loops run. Neighbours that can run tile by tile are grouped, so that one goes on with
 * what the other has just left in the cache: the passes of a norm over its rows are one pass over memory. */
#include "kernels/program/loop.h"

#include <stdlib.h>

enum {
  TILE_ELEMENTS = 16 << 10, /* for the second cache: smaller tiles lose more in starting their loops */
  /* A group whose tiles cannot be made smaller than this gains nothing, and would keep threads idle. */
  LARGEST_TILE = 128 << 10,
  /* A loop by itself starts only once for a tile, and nothing is fetched ahead for the first. */
  LONE_TILE_ELEMENTS = 8 << 10,
  LEAST_COLUMNS = 128, /* that a tile takes of an axis along which elements are neighbours */
  LEAST_BAND = 192,    /* shorter runs of memory are slow to fetch */
  TRANSPOSED_WIDTH = 32
};

static int64_t loop_count(const mf_loop *loop) { return mf_layout_count(mf_loop_shape(loop)); }
static int written_by(const mf_loop *loop) { return loop->accesses.items[0].buffer; }

/* ---- Axes ---- */

static void split_axis(mf_loop *loop, int axis, int64_t inner) {
  MF_EACH (access, &loop->accesses) mf_layout_split(&access->layout, axis, inner);
}

static void swap_axes(mf_loop *loop, int a, int b) {
  MF_EACH (access, &loop->accesses) {
    mf_layout *layout = &access->layout;
    int64_t size = layout->shape[a], stride = layout->strides[a];
    layout->shape[a] = layout->shape[b];
    layout->strides[a] = layout->strides[b];
    layout->shape[b] = size;
    layout->strides[b] = stride;
  }
}

static void append_unit_axis(mf_loop *loop) {
  MF_EACH (access, &loop->accesses) {
    access->layout.shape[access->layout.rank] = 1;
    access->layout.strides[access->layout.rank++] = 0;
  }
}

void mf_loop_simplify(mf_loop *loop) {
  const mf_layout *shape = mf_loop_shape(loop);
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (shape->shape[axis] == 1) {
      MF_EACH (access, &loop->accesses) mf_layout_drop(&access->layout, axis);
      continue;
    }
    bool merges = axis + 1 < shape->rank;
    MF_EACH (access, &loop->accesses) merges = merges && mf_layout_can_merge(&access->layout, axis);
    if (merges)
      MF_EACH (access, &loop->accesses) mf_layout_merge(&access->layout, axis);
  }
}

/* ---- Order ---- */

/* Small loops that need no large one, such as `1 + gain`, go first. There they do not come between
 * large loops that could share their tiles, and are not cut into crumbs by those. Returns their number. */
static int hoist_small_loops(mf_program *program) {
  mf_loop *loops = program->loops.items;
  int64_t largest = 0;
  MF_EACH (loop, &program->loops) largest = mf_max(largest, loop_count(loop));
  int hoisted = 0;
  for (int i = 0; i < program->loops.count; i++) {
    const mf_loop loop = loops[i];
    bool moves = loop_count(&loop) * 8 <= largest;
    for (int k = hoisted; moves && k < i; k++) moves = !mf_loop_reads(&loop, written_by(&loops[k]));
    for (int k = 0; moves && k < program->loops.count; k++) /* the parts of a join stay together */
      moves = k == i || written_by(&loops[k]) != written_by(&loop);
    if (!moves) continue;
    for (int k = i; k > hoisted; k--) loops[k] = loops[k - 1];
    loops[hoisted++] = loop;
  }
  return hoisted;
}

/* ---- Bands ----
 *
 * A softmax over the channels of an image reduces a middle axis, so no slice of the outer axes is small
 * enough for a tile. Its loops go through the image in *bands* instead: some pixels of every channel. */

typedef struct {
  int64_t count;         /* of the elements in all */
  int64_t depth, length; /* the size of the reduced axis, and the elements after it */
  int64_t width;         /* of a band: a divisor of the length; 0 if there are none */
} bands;

static bands bands_for(const mf_loop *loop) {
  const mf_layout *result = mf_loop_shape(loop);
  const int last = result->rank - 1;
  if (!loop->fold || last < 1 || result->strides[last] != 1 || result->strides[last - 1] != 0)
    return (bands){0};
  bands made = {loop_count(loop), result->shape[last - 1], result->shape[last], 0};
  if (made.depth * made.length <= LARGEST_TILE) return made;
  const int64_t widest = mf_min(made.length / 2, LARGEST_TILE / 2 / made.depth);
  for (int64_t width = LEAST_BAND; width <= widest && (!made.width || width * made.depth <= TILE_ELEMENTS);
       width += MF_CACHE_LINE / sizeof(float))
    if (made.length % width == 0) made.width = width;
  return made;
}

/* Whether the loop's last axes are the depth and the length, or can be split into those. */
static bool fits_bands(const mf_loop *loop, bands b) {
  const mf_layout *shape = mf_loop_shape(loop);
  const int last = shape->rank - 1;
  if (loop_count(loop) != b.count || shape->rank + 4 > MF_LAYOUT_AXES) return false;
  return shape->shape[last] == b.length ? last > 0 && shape->shape[last - 1] % b.depth == 0
                                        : shape->shape[last] % (b.depth * b.length) == 0;
}

static void order_by_bands(mf_loop *loop, bands b) {
  const mf_layout *shape = mf_loop_shape(loop);
  if (shape->shape[shape->rank - 1] > b.length) split_axis(loop, shape->rank - 1, b.length);
  if (shape->shape[shape->rank - 2] > b.depth) split_axis(loop, shape->rank - 2, b.depth);
  split_axis(loop, shape->rank - 1, b.width);
  swap_axes(loop, shape->rank - 3, shape->rank - 2);
}

/* Whether all loops that touch the buffer go through it in its own order, and will go by bands. */
static bool can_lie_in_bands(const mf_program *program, int buffer, bands b) {
  if (buffer < program->port_count ||
      program->temporaries.items[buffer - program->port_count].count != b.count)
    return false;
  MF_EACH (loop, &program->loops)
    MF_EACH (access, &loop->accesses)
      if (access->buffer == buffer &&
          !(fits_bands(loop, b) && !access->table_size && mf_layout_is_dense(&access->layout)))
        return false;
  return true;
}

/* `moved` has room for each buffer. */
static void go_by_bands(mf_program *program, bool *moved) {
  bands b = {0};
  int fitting = 0;
  MF_EACH (loop, &program->loops)
    if (!b.width) b = bands_for(loop);
  MF_EACH (loop, &program->loops) fitting += b.width && fits_bands(loop, b);
  if (fitting < 2) return;
  for (int i = 0; i < program->port_count + program->temporaries.count; i++)
    moved[i] = can_lie_in_bands(program, i, b);
  MF_EACH (loop, &program->loops) {
    if (!fits_bands(loop, b)) continue;
    order_by_bands(loop, b);
    MF_EACH (access, &loop->accesses)
      if (access->buffer != MF_NO_BUFFER && moved[access->buffer])
        access->layout = mf_layout_dense(access->layout.rank, access->layout.shape);
  }
}

/* ---- Groups ---- */

/* What is left of a loop's axes once the group's have been split off: `left` of `axis`, and all later ones.
 */
typedef struct {
  int axis;
  int64_t left;
} remainder;

typedef struct {
  mf_program *program;
  remainder *rests; /* for each loop of the group in hand */
  int64_t *sizes;   /* of each buffer that loops write */
  bool *passed;     /* for each buffer, whether the group both writes and reads it */
} scheduler;

/* Whether cutting the rest into `parts` makes each touch only its own `block` of the buffer. */
static bool keeps_to_block(const mf_access *access, remainder rest, int64_t parts, int64_t block) {
  const mf_layout *layout = &access->layout;
  int64_t lowest = layout->offset, highest = lowest, inner = rest.left / parts;
  int64_t table_reach = access->table_stride * (access->table_size - 1);
  *(table_reach < 0 ? &lowest : &highest) += table_reach;
  for (int axis = rest.axis; axis < layout->rank; axis++) {
    int64_t reach = layout->strides[axis] * ((axis == rest.axis ? inner : layout->shape[axis]) - 1);
    *(reach < 0 ? &lowest : &highest) += reach;
  }
  return layout->strides[rest.axis] * inner == block && lowest >= 0 && highest < block;
}

/* The size of one more axis that all loops of the group share, or 1. They share `outer` indices so far. */
static int64_t next_shared_axis(const scheduler *s, const mf_loop_group *group, int64_t outer) {
  int64_t parts = 0;
  for (int i = 0; i < group->loop_count; i++) parts = mf_gcd(s->rests[i].left, parts);
  for (int i = 0; parts > 1 && i < group->loop_count; i++) {
    const mf_layout *result = mf_loop_shape(&group->loops[i]);
    if (result->strides[s->rests[i].axis] == 0 || result->rank + group->rank >= MF_LAYOUT_AXES - 1) return 1;
    MF_EACH (access, &group->loops[i].accesses) {
      if (access->buffer == MF_NO_BUFFER || !s->passed[access->buffer]) continue;
      int64_t size = s->sizes[access->buffer] / outer;
      if (size % parts || !keeps_to_block(access, s->rests[i], parts, size / parts)) return 1;
    }
  }
  return parts;
}

static remainder from_axis(const mf_loop *loop, int axis) {
  return (remainder){axis, axis < mf_loop_shape(loop)->rank ? mf_loop_shape(loop)->shape[axis] : 1};
}

static void mark_passed_buffers(scheduler *s, const mf_loop_group *group) {
  for (int i = 0; i < s->program->port_count + s->program->temporaries.count; i++) s->passed[i] = false;
  for (int i = 0; i < group->loop_count; i++)
    for (int later = i + 1; later < group->loop_count; later++)
      s->passed[written_by(&group->loops[i])] |=
          mf_loop_reads(&group->loops[later], written_by(&group->loops[i]));
}

/* Gives the group as many shared axes as small tiles need. Returns the elements in a tile. */
static int64_t find_tiles(scheduler *s, mf_loop_group *group) {
  const int64_t wanted = group->loop_count > 1 ? TILE_ELEMENTS : LONE_TILE_ELEMENTS;
  int64_t elements = 0, outer = 1;
  mark_passed_buffers(s, group);
  for (int i = 0; i < group->loop_count; i++) {
    s->rests[i] = from_axis(&group->loops[i], 0);
    elements = mf_max(elements, loop_count(&group->loops[i]));
  }
  group->rank = 0;
  for (int64_t parts; elements > wanted && (parts = next_shared_axis(s, group, outer)) > 1; outer *= parts) {
    group->shape[group->rank++] = parts;
    elements /= parts;
    for (int i = 0; i < group->loop_count; i++)
      if ((s->rests[i].left /= parts) == 1) s->rests[i] = from_axis(&group->loops[i], s->rests[i].axis + 1);
  }
  group->chunk = mf_max(wanted / elements, 1);
  return elements;
}

/* A reduction along its first axis has no tiles, until a kept axis comes first. */
static void put_kept_axis_first(mf_loop *loop) {
  const mf_layout *result = mf_loop_shape(loop);
  for (int axis = 1; axis < result->rank && result->strides[0] == 0; axis++)
    if (result->strides[axis]) swap_axes(loop, 0, axis);
}

/* ---- Strips ---- */

/* Roughly, the cost of an element if vectors lie along this axis, of which a tile has `size`. */
static double column_cost(const mf_loop *loop, int axis, int64_t size, int lanes) {
  double cost = loop->code.count;
  MF_EACH (access, &loop->accesses) {
    int64_t stride = access->layout.strides[axis];
    if (stride == 0 || stride == 1 || access->buffer == MF_NO_BUFFER) continue;
    cost += access == loop->accesses.items ? 12 : stride >= 2 && stride <= 4 ? (double)stride : 8;
  }
  return cost * (double)(size + 2 * lanes) / (double)size;
}

/* Chooses among the axes from `first` on; a tile has `count` of that one. */
static void shape_strips(mf_loop *loop, int first, int64_t count, int lanes) {
  const mf_layout *shape = mf_loop_shape(loop);
  while (shape->rank < first + 2) append_unit_axis(loop);
  double least = 0;
  for (int axis = first; axis < shape->rank; axis++) {
    double cost = column_cost(loop, axis, axis == first ? count : shape->shape[axis], lanes);
    if (axis > first && cost > least) continue;
    least = cost;
    loop->column_axis = axis;
  }
  loop->row_axis = shape->rank - 1 - (loop->column_axis == shape->rank - 1);
  /* Starting a strip costs as much as several hands, so the last axis gives way if it is too short. */
  int64_t rows = loop->row_axis == first ? count : shape->shape[loop->row_axis];
  const int64_t columns = loop->column_axis == first ? count : shape->shape[loop->column_axis];
  for (int axis = shape->rank - 1; axis >= first && rows * columns < MF_STRIP_FLOATS / 2; axis--) {
    const int64_t size = axis == first ? count : shape->shape[axis];
    if (axis == loop->column_axis || size <= rows) continue;
    loop->row_axis = axis;
    rows = size;
  }
  loop->strip_width = MF_STRIP_FLOATS;
  MF_EACH (access, &loop->accesses) {
    if (llabs(access->layout.strides[loop->column_axis]) <= 2 || access->buffer == MF_NO_BUFFER) continue;
    for (int axis = first; axis < shape->rank; axis++) {
      if (access->layout.strides[axis] != 1 || shape->shape[axis] < lanes) continue;
      loop->row_axis = axis; /* a transpose, which goes best in squares */
      loop->strip_width = TRANSPOSED_WIDTH;
    }
  }
}

/* Sources may be copied to rooms of a strip's size. */
static void assign_rooms(mf_loop *loop) {
  const mf_access *result = loop->accesses.items;
  const int64_t stride = result->layout.strides[loop->column_axis];
  loop->is_staged = !(loop->fold && stride == 0) && (result->type != MF_FLOAT32 || stride != 1);
  loop->room_count = 1; /* the result's */
  MF_EACH (instruction, &loop->code) {
    const mf_access *access = &loop->accesses.items[instruction->access];
    instruction->is_uniform = instruction->opcode == MF_DO_NUMBER;
    if (instruction->is_uniform || !mf_is_source(instruction->opcode)) continue;
    instruction->is_uniform =
        instruction->opcode != MF_DO_LOOK_UP && access->layout.strides[loop->column_axis] == 0;
    instruction->room = loop->room_count++;
    loop->is_staged |= instruction->opcode != MF_DO_LOAD || access->type != MF_FLOAT32 ||
                       (uint64_t)access->layout.strides[loop->column_axis] > 1;
  }
}

/* Makes the group's axes the first of each loop's. The last is not split off: tiles take whole steps of it.
 */
static void adopt_axes(mf_loop_group *group, int lanes) {
  if (group->rank == 0) group->shape[group->rank++] = 1;
  const int last = group->rank - 1;
  for (mf_loop *loop = group->loops; loop < group->loops + group->loop_count; loop++) {
    const mf_layout *shape = mf_loop_shape(loop);
    if (shape->rank == 0) append_unit_axis(loop);
    for (int axis = 0; axis < last; axis++)
      if (shape->shape[axis] > group->shape[axis])
        split_axis(loop, axis, shape->shape[axis] / group->shape[axis]);
    loop->steps_per_index = shape->shape[last] / group->shape[last];
    /* Tiles that cut the contiguous axis take long runs of it. That can make them too large for the cache,
     * which matters only if several loops share them. */
    MF_EACH (access, &loop->accesses)
      if (access->layout.strides[last] == 1 && !mf_layout_repeats(&access->layout) && group->loop_count == 1)
        group->chunk = mf_round_up(group->chunk, LEAST_COLUMNS);
  }
  if (group->chunk > lanes) group->chunk -= group->chunk % lanes;
  group->chunk = mf_min(group->chunk, group->shape[last]);
  group->tile_count = mf_ceil_div(group->shape[last], group->chunk);
  for (int axis = 0; axis < last; axis++) group->tile_count *= group->shape[axis];
  for (mf_loop *loop = group->loops; loop < group->loops + group->loop_count; loop++) {
    shape_strips(loop, last, group->chunk * loop->steps_per_index, lanes);
    group->work += loop_count(loop) * loop->code.count;
  }
}

/* ---- Memory ---- */

static size_t whole_lines(size_t bytes) { return (size_t)mf_round_up((int64_t)bytes, MF_CACHE_LINE); }

/* The first and the last loop that touch a temporary, and then the bytes that it takes. */
typedef struct {
  int first, last;
  size_t bytes;
} lifetime;

static const mf_loop_group *group_of(const mf_program *program, int loop) {
  const mf_loop_group *group = program->groups.items;
  while (group->loops + group->loop_count <= program->loops.items + loop) group++;
  return group;
}

static lifetime find_lifetime(mf_program *program, int index) {
  mf_temporary *temporary = &program->temporaries.items[index];
  const mf_loop *loops = program->loops.items;
  const int buffer = program->port_count + index;
  lifetime life = {0, program->loops.count - 1, 0};
  /* A loop that saves a result seems to read it. */
  while (written_by(&loops[life.first]) != buffer && !mf_loop_reads(&loops[life.first], buffer)) life.first++;
  while (life.last > life.first && !mf_loop_reads(&loops[life.last], buffer)) life.last--;
  const mf_loop_group *first = group_of(program, life.first), *last = group_of(program, life.last);
  int64_t count = temporary->count;
  temporary->per_tile = first == last && life.first < life.last;
  if (temporary->per_tile) {
    for (int axis = 0; axis < first->rank; axis++) count /= first->shape[axis];
    count *= first->chunk;
  } else { /* the loops of a group take turns, so it must last for all of them */
    life = (lifetime){(int)(first->loops - loops), (int)(last->loops - loops) + last->loop_count - 1, 0};
  }
  life.bytes = whole_lines((size_t)count * sizeof(float));
  return life;
}

/* Each temporary gets the lowest place that no other has while it lives. */
static bool place_temporaries(mf_program *program, mf_arena *scratch) {
  mf_temporary *all = program->temporaries.items;
  lifetime *lives = MF_NEW(scratch, lifetime, program->temporaries.count);
  for (int i = 0; lives && i < program->temporaries.count; i++) {
    const lifetime life = lives[i] = find_lifetime(program, i);
    for (int k = 0; k < i; k++) {
      bool meet =
          all[k].per_tile == all[i].per_tile && lives[k].first <= life.last && life.first <= lives[k].last;
      size_t end = all[k].place + lives[k].bytes;
      if (!meet || end <= all[i].place || all[i].place + life.bytes <= all[k].place) continue;
      all[i].place = end;
      k = -1; /* and try all again */
    }
    size_t *total = all[i].per_tile ? &program->tile_bytes : &program->shared_bytes;
    if (all[i].place + life.bytes > *total) *total = all[i].place + life.bytes;
  }
  return lives;
}

static void size_thread_memory(mf_program *program) {
  int64_t most = 0;
  MF_EACH (loop, &program->loops) {
    most = mf_max(most, (int64_t)program->kernel->scratch_bytes(loop));
    program->most_accesses = (int)mf_max(program->most_accesses, loop->accesses.count);
  }
  program->thread_bytes = program->tile_bytes + whole_lines((size_t)most) +
                          whole_lines((size_t)program->most_accesses * sizeof(mf_cursor));
}

/* Each group takes as many of the loops from `first` to `last`, which is not among them, as it can. */
static bool add_groups(scheduler *s, mf_arena *arena, int first, int last) {
  mf_program *program = s->program;
  for (mf_loop *next = program->loops.items + first, *end = program->loops.items + last; next < end;) {
    mf_loop_group group = {.loops = next, .loop_count = 1};
    while (next + group.loop_count < end &&
           find_tiles(s, &(mf_loop_group){.loops = next, .loop_count = group.loop_count + 1}) <= LARGEST_TILE)
      group.loop_count++;
    if (group.loop_count == 1 && loop_count(next) > LARGEST_TILE) put_kept_axis_first(next);
    find_tiles(s, &group);
    adopt_axes(&group, program->kernel->lanes);
    if (!MF_PUSH(arena, &program->groups, group)) return false;
    next += group.loop_count;
  }
  return true;
}

/* The loops that remain move up in their array. */
static void merge_loops(mf_program *program, mf_arena *arena) {
  mf_loop *kept = program->loops.items;
  MF_EACH (group, &program->groups) {
    mf_loop *loop = group->loops, *end = loop + group->loop_count;
    for (group->loops = kept; loop < end; loop++)
      if (loop + 1 == end || !mf_merge_loops(program, loop, loop + 1, arena)) *kept++ = *loop;
    group->loop_count = (int)(kept - group->loops);
  }
  program->loops.count = (int)(kept - program->loops.items);
}

bool mf_schedule_loops(mf_program *program, mf_arena *arena, mf_arena *scratch) {
  const int buffers = program->port_count + program->temporaries.count;
  scheduler s = {program, MF_NEW(scratch, remainder, program->loops.count), MF_NEW(scratch, int64_t, buffers),
                 MF_NEW(scratch, bool, buffers)};
  if (!s.rests || !s.sizes || !s.passed) return false;
  MF_EACH (loop, &program->loops) {
    mf_loop_simplify(loop);
    int buffer = written_by(loop), temporary = buffer - program->port_count;
    s.sizes[buffer] =
        temporary >= 0 ? program->temporaries.items[temporary].count : s.sizes[buffer] + loop_count(loop);
  }
  go_by_bands(program, s.passed);
  const int small = hoist_small_loops(program);
  if (!add_groups(&s, arena, 0, small) || !add_groups(&s, arena, small, program->loops.count)) return false;
  merge_loops(program, arena);
  MF_EACH (loop, &program->loops) {
    assign_rooms(loop);
    if (!mf_chain_loop(loop, arena, scratch)) return false;
  }
  if (!place_temporaries(program, scratch)) return false;
  size_thread_memory(program);
  return true;
}
