/* Compiling a program, and running its groups of loops tile by tile. */
#include "kernels/program/loop.h"

#include "kernels/stream.h"
#include "kernels/types.h"

#include <stdatomic.h>

/* With less work than this, waking another thread costs more than it saves. */
enum { WORK_FOR_A_THREAD = 100000 };

mf_program *mf_program_new(mf_arena *arena, const mf_exprs *exprs, int input_count,
                           const mf_program_output *outputs, int output_count, uint32_t final_outputs,
                           mf_isa isa) {
  mf_program *program = MF_NEW(arena, mf_program, 1);
  if (!program) return NULL;
  *program =
      (mf_program){.port_count = input_count + output_count, .kernel = MF_SIMD_PICK(mf_loop_kernel, isa)};
  bool made = mf_lower(program, arena, exprs, outputs, output_count) &&
              mf_schedule_loops(program, arena, exprs->arena) &&
              mf_plan_traffic(program, arena, outputs, output_count, final_outputs);
  return made ? program : NULL;
}

size_t mf_program_scratch(const mf_program *program, int threads) {
  return program->shared_bytes + (size_t)threads * program->thread_bytes;
}

int mf_program_passes(const mf_program *program) { return program->groups.count; }

static char *memory_of(const mf_program_call *call, int worker) {
  return (char *)call->scratch + mf_program_scratch(call->program, worker);
}

static const mf_temporary *temporary_of(const mf_program *program, int buffer) {
  return buffer >= program->port_count ? &program->temporaries.items[buffer - program->port_count] : NULL;
}

mf_tile mf_worker_tile(const mf_program_call *call, int worker) {
  const mf_program *program = call->program;
  char *own = memory_of(call, worker);
  return (mf_tile){.cursors = (mf_cursor *)(own + program->thread_bytes) - program->most_accesses,
                   .scratch = own + program->tile_bytes};
}

char *mf_buffer_start(const mf_program_call *call, int worker, int buffer) {
  const mf_temporary *temporary = temporary_of(call->program, buffer);
  if (temporary) return (temporary->per_tile ? memory_of(call, worker) : call->scratch) + temporary->place;
  return buffer == MF_NO_BUFFER ? NULL : call->buffers[buffer];
}

static void find_index(const mf_loop_group *group, int64_t flat, int64_t *index) {
  for (int axis = group->rank - 1; axis > 0; flat /= group->shape[axis--])
    index[axis] = flat % group->shape[axis];
  index[0] = flat;
}

bool mf_run_span(const mf_program_call *call, int worker, const mf_loop_group *group, int64_t first,
                 int64_t count, mf_prefetch *ahead) {
  const int last = group->rank - 1;
  int64_t index[MF_LAYOUT_AXES];
  find_index(group, first, index);

  mf_tile tile = mf_worker_tile(call, worker);
  tile.axis = last;
  tile.ahead = ahead;
  for (tile.loop = group->loops; tile.loop < group->loops + group->loop_count; tile.loop++) {
    tile.count = count * tile.loop->steps_per_index;
    for (int i = 0; i < tile.loop->accesses.count; i++) {
      const mf_access *access = &tile.loop->accesses.items[i];
      const mf_temporary *temporary = temporary_of(call->program, access->buffer);
      tile.cursors[i] = (mf_cursor){mf_buffer_start(call, worker, access->buffer), access->layout.offset};
      for (int axis = 0; axis <= last && !(temporary && temporary->per_tile); axis++)
        tile.cursors[i].offset +=
            index[axis] * (axis == last ? tile.loop->steps_per_index : 1) * access->layout.strides[axis];
    }
    if (!call->program->kernel->run(&tile)) return false;
  }
  return true;
}

/* One group's turn in one run. */
typedef struct {
  const mf_program_call *call;
  const mf_loop_group *group;
  int64_t threads;
  int64_t batch; /* the tiles that a thread takes at once: neighbours, so that it reads memory in order */
  atomic_int_fast64_t next_tile;
  atomic_bool failed;
} job;

typedef struct {
  int64_t first, end;
} tile_range;

static tile_range take_batch(job *work) {
  const int64_t first = atomic_fetch_add(&work->next_tile, work->batch);
  return (tile_range){first, mf_min(first + work->batch, work->group->tile_count)};
}

/* The index, of all the group's axes, at which a tile starts. One past the last tile is allowed. */
static int64_t tile_start(const mf_loop_group *group, int64_t tile) {
  const int64_t length = group->shape[group->rank - 1], chunks = mf_ceil_div(length, group->chunk);
  return tile / chunks * length + tile % chunks * group->chunk;
}

static void queue_tile(const job *work, int worker, int64_t tile, mf_prefetch *queue) {
  const mf_loop_group *group = work->group;
  int64_t index[MF_LAYOUT_AXES];
  find_index(group, tile_start(group, tile), index);
  queue->count = group->footprints.count;
  mf_runs *runs = queue->runs + queue->count;
  MF_EACH (footprint, &group->footprints) {
    *--runs = footprint->runs;
    runs->start += (uintptr_t)mf_buffer_start(work->call, worker, footprint->buffer);
    for (int axis = 0; axis < group->rank; axis++)
      runs->start += (uintptr_t)(index[axis] * footprint->strides[axis]);
  }
}

/* Runs a tile, and fetches the first of those that follow. */
static bool run_tile(const job *work, int worker, int64_t tile, tile_range following) {
  mf_prefetch ahead;
  ahead.at = ahead.end = ahead.count = 0;
  if (following.first < following.end && work->group->footprints.count)
    queue_tile(work, worker, following.first, &ahead);
  const int64_t start = tile_start(work->group, tile);
  return mf_run_span(work->call, worker, work->group, start, tile_start(work->group, tile + 1) - start,
                     &ahead);
}

static void run_tiles(void *data, size_t worker) {
  job *work = data;
  for (tile_range own = take_batch(work); own.first < own.end && !work->failed;) {
    const int64_t tile = own.first++;
    /* To fetch ahead, it takes its next batch early, as long as that leaves one for each other thread. */
    if (own.first == own.end && work->next_tile + work->threads * work->batch <= work->group->tile_count)
      own = take_batch(work);
    if (!run_tile(work, (int)worker, tile, own)) work->failed = true;
    if (own.first == own.end) own = take_batch(work);
  }
  mf_stream_end();
}

static bool run_groups(const mf_program_call *call, int count, const mf_parallel *parallel) {
  for (int i = 0; i < count; i++) {
    const mf_loop_group *group = &call->program->groups.items[i];
    int64_t threads =
        mf_min(mf_parallel_threads(parallel), mf_min(group->tile_count, 1 + group->work / WORK_FOR_A_THREAD));
    job work = {call, group, threads, mf_ceil_div(group->tile_count, threads > 1 ? 8 * threads : 1),
                0,    false};
    mf_parallel_for(parallel, (size_t)threads, run_tiles, &work);
    if (work.failed) return false;
  }
  return true;
}

bool mf_program_run(const mf_program_call *call, const mf_parallel *parallel) {
  return run_groups(call, call->program->groups.count, parallel);
}

bool mf_program_begin(const mf_program_call *call, const mf_parallel *parallel) {
  return run_groups(call, call->program->groups.count - 1, parallel);
}

bool mf_compute(const mf_exprs *exprs, void *const *inputs, int input_count, const mf_program_output *outputs,
                int output_count, mf_isa isa, const mf_parallel *parallel) {
  if (output_count == 0) return true;
  const mf_program *program = mf_program_new(exprs->arena, exprs, input_count, outputs, output_count, 0, isa);
  if (!program) return false;
  void **buffers = MF_NEW(exprs->arena, void *, input_count + output_count);
  const size_t scratch_bytes = mf_program_scratch(program, mf_parallel_threads(parallel));
  char *scratch = mf_arena_take(exprs->arena, scratch_bytes + MF_CACHE_LINE, 1);
  if (!buffers || !scratch) return false;
  for (int i = 0; i < input_count + output_count; i++)
    buffers[i] = i < input_count ? inputs[i] : outputs[i - input_count].tensor->data;
  return mf_program_run(&(mf_program_call){program, buffers, mf_first_cache_line(scratch)}, parallel);
}

static bool convert_by_program(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel) {
  mf_arena arena = {0};
  mf_exprs exprs = {.arena = &arena};
  mf_program_output output = {mf_expr_input(&exprs, 0, from), to}; /* storing rounds it */
  bool done = mf_compute(&exprs, &from->data, 1, &output, 1, mf_isa_best(), parallel);
  mf_arena_free(&arena);
  return done;
}

void mf_convert(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel) {
  /* A program would widen 16 bits only to narrow them again. */
  bool pays = mf_has_kernels(to->type) && mf_has_kernels(from->type) && mf_tensor_count(to) > 0 &&
              (to->type != from->type || to->type == MF_FLOAT32);
  if (!pays || !convert_by_program(to, from, parallel)) mf_tensor_copy(to, from);
}
