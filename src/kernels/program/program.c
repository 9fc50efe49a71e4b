/* Compiling a program, and running its groups of loops tile by tile. */
#include "kernels/program/loop.h"

#include <stdatomic.h>

/* With less work than this, waking another thread costs more than it saves. */
enum { WORK_FOR_A_THREAD = 100000 };

mf_program *mf_program_new(mf_arena *arena, const mf_exprs *exprs, int input_count,
                           const mf_program_output *outputs, int output_count, mf_isa isa) {
  mf_program *program = MF_NEW(arena, mf_program, 1);
  if (!program) return NULL;
  *program =
      (mf_program){.port_count = input_count + output_count, .kernel = MF_SIMD_PICK(mf_loop_kernel, isa)};
  bool made = mf_lower(program, arena, exprs, outputs, output_count) &&
              mf_schedule_loops(program, arena, exprs->arena);
  return made ? program : NULL;
}

size_t mf_program_scratch(const mf_program *program, int threads) {
  return program->shared_bytes + (size_t)threads * program->thread_bytes;
}

int mf_program_loops(const mf_program *program) { return program->loops.count; }
int mf_program_passes(const mf_program *program) { return program->groups.count; }

/* One group's turn in one run. */
typedef struct {
  const mf_program *program;
  const mf_loop_group *group;
  void *const *buffers;
  char *scratch;
  int64_t batch; /* the tiles that a thread takes at once: neighbours, so that it reads memory in order */
  atomic_int_fast64_t next_tile;
  atomic_bool failed;
} job;

/* `index` is where the tile starts along the loop's first axes, and `own` is the thread's memory. */
static mf_cursor cursor_at(const job *work, const mf_access *access, const int64_t *index, char *own) {
  const mf_program *program = work->program;
  mf_cursor cursor = {NULL, access->layout.offset};
  if (access->buffer >= program->port_count) {
    const mf_temporary *temporary = &program->temporaries.items[access->buffer - program->port_count];
    cursor.data = (temporary->per_tile ? own : work->scratch) + temporary->place;
    if (temporary->per_tile) return cursor;
  } else if (access->buffer != MF_NO_BUFFER) {
    cursor.data = work->buffers[access->buffer];
  }
  for (int axis = 0; axis < work->group->rank; axis++)
    cursor.offset += index[axis] * access->layout.strides[axis];
  return cursor;
}

static bool run_tile(const job *work, int64_t number, char *own) {
  const mf_program *program = work->program;
  const mf_loop_group *group = work->group;
  const int last = group->rank - 1;
  const int64_t chunks = mf_ceil_div(group->shape[last], group->chunk),
                first = number % chunks * group->chunk;
  int64_t index[MF_LAYOUT_AXES];
  number /= chunks;
  for (int axis = last - 1; axis >= 0; number /= group->shape[axis--])
    index[axis] = number % group->shape[axis];

  mf_tile tile = {.axis = last,
                  .cursors = (mf_cursor *)(own + program->thread_bytes) - program->most_accesses,
                  .scratch = own + program->tile_bytes};
  for (tile.loop = group->loops; tile.loop < group->loops + group->loop_count; tile.loop++) {
    index[last] = first * tile.loop->steps_per_index;
    tile.count = mf_min(group->chunk, group->shape[last] - first) * tile.loop->steps_per_index;
    for (int i = 0; i < tile.loop->accesses.count; i++)
      tile.cursors[i] = cursor_at(work, &tile.loop->accesses.items[i], index, own);
    if (!program->kernel->run(&tile)) return false;
  }
  return true;
}

static void run_tiles(void *data, size_t thread) {
  job *work = data;
  char *own = work->scratch + mf_program_scratch(work->program, (int)thread);
  const int64_t count = work->group->tile_count;
  for (int64_t first; !work->failed && (first = atomic_fetch_add(&work->next_tile, work->batch)) < count;)
    for (int64_t tile = first; tile < mf_min(first + work->batch, count); tile++)
      if (!run_tile(work, tile, own)) work->failed = true;
}

bool mf_program_run(const mf_program *program, void *const *buffers, void *scratch,
                    const mf_parallel *parallel) {
  MF_EACH (group, &program->groups) {
    int64_t threads =
        mf_min(mf_parallel_threads(parallel), mf_min(group->tile_count, 1 + group->work / WORK_FOR_A_THREAD));
    job work = {
        program, group, buffers, scratch, mf_ceil_div(group->tile_count, threads > 1 ? 8 * threads : 1),
        0,       false};
    mf_parallel_for(parallel, (size_t)threads, run_tiles, &work);
    if (work.failed) return false;
  }
  return true;
}

bool mf_compute(const mf_exprs *exprs, void *const *inputs, int input_count, const mf_program_output *outputs,
                int output_count, mf_isa isa, const mf_parallel *parallel) {
  if (output_count == 0) return true;
  const mf_program *program = mf_program_new(exprs->arena, exprs, input_count, outputs, output_count, isa);
  void **buffers = MF_NEW(exprs->arena, void *, input_count + output_count);
  char *scratch = program ? mf_arena_take(exprs->arena,
                                          mf_program_scratch(program, mf_parallel_threads(parallel)) + 64, 1)
                          : NULL;
  if (!buffers || !scratch) return false;
  for (int i = 0; i < input_count + output_count; i++)
    buffers[i] = i < input_count ? inputs[i] : outputs[i - input_count].tensor->data;
  return mf_program_run(program, buffers, scratch + -(uintptr_t)scratch % 64, parallel);
}

void mf_convert(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel) {
  if (mf_tensor_count(to) == 0) return;
  mf_arena arena = {0};
  mf_exprs exprs = {.arena = &arena};
  mf_program_output output = {mf_expr_input(&exprs, 0, from), to}; /* storing rounds it */
  if (!mf_compute(&exprs, &from->data, 1, &output, 1, mf_isa_best(), parallel)) mf_tensor_copy(to, from);
  mf_arena_free(&arena);
}
