/* The inside of a program: loops, and the groups in which they run.
 *
 * A loop computes one expression at each of its indices, and stores or folds it. It goes through them in
 * *strips* of rows and columns. Its sources are read where they lie if they are rows of float32, and
 * otherwise *staged*: copied to a room of the scratch memory first. Its other instructions run as a chain
 * (chain.h). */
#pragma once

#include "kernels/program/prefetch.h"
#include "kernels/program/program.h"

enum {
  MF_STRIP_FLOATS = 1024,
  MF_FETCH_VECTORS = 256,
  MF_NO_BUFFER = -1 /* of the access that gives a position */
};

/* The element of a buffer that a loop touches at each of its indices. */
typedef struct {
  int buffer;
  mf_type type;
  mf_layout layout;
  int64_t table_size, table_stride; /* of the axis that a lookup's index runs along */
} mf_access;

typedef struct {
  mf_opcode opcode;
  int operands[3]; /* earlier instructions; 0 where the opcode has no such operand */
  int operand_count;
  int access;         /* of a load, a lookup or a position */
  int room;           /* in which a source is staged */
  mf_interval bounds; /* a number is both ends */
  bool is_uniform;    /* a source that has one number for all columns of a row */
  int table_size;
  const float *table;
  float (*function)(float);
} mf_instruction;

/* The operand to compute n-th. A selection's condition comes last, since that is what its link needs in hand.
 */
static inline int mf_operand_in_turn(mf_opcode opcode, int n) { return opcode == MF_DO_SELECT ? 2 - n : n; }

static inline bool mf_is_source(mf_opcode opcode) { return opcode >= MF_DO_NUMBER; }
static inline bool mf_has_access(mf_opcode opcode) { return opcode > MF_DO_NUMBER; }

/* A uniform operand has one number for all columns. */
#define MF_LINK_CODE(opcode, is_uniform) (2 * (opcode) + (is_uniform))
#define MF_LINK_OPCODE(code) ((code) / 2)

typedef struct {
  int code;
  int operand; /* an instruction; the number after the last stands for the loop's result */
  const mf_instruction *instruction; /* that it does, or NULL */
  int factor;                        /* a source that is not uniform, of the two links that have one */
} mf_link;

typedef struct {
  MF_VEC(mf_access) accesses;  /* the first is the result's; all have the loop's shape */
  MF_VEC(mf_instruction) code; /* the last gives the result */
  mf_opcode fold; /* how the results for one place are folded; MF_DO_NONE where each is written once */
  /* Set by the schedule: */
  int row_axis, column_axis; /* vectors lie along the columns */
  int64_t strip_width;
  int64_t steps_per_index; /* along the axis that is cut into tiles, for each index of the group's */
  int saved;               /* the load that only names the place for an MF_DO_SAVE, or 0 */
  MF_VEC(mf_link) chain;
  int room_count;
  bool is_staged; /* not only in the last columns, which fill no vector */
  /* Set by traffic.c: */
  bool streams;       /* its results may be written past the caches */
  int64_t fetch_rate; /* the fetches that it makes for MF_FETCH_VECTORS of its own */
} mf_loop;

/* Consecutive loops whose first `rank` axes correspond. Tiles have one index of each, and `chunk` of the
 * last. A tile of one loop needs only the same tile of the others. */
typedef struct {
  mf_loop *loops;
  int loop_count;
  int rank;
  int64_t shape[MF_LAYOUT_AXES], chunk;
  int64_t tile_count, work;        /* work is in instructions on single elements */
  MF_VEC(mf_footprint) footprints; /* to fetch ahead */
} mf_loop_group;

/* Stored float32 results that are no output. They are the buffers after the outputs. */
typedef struct {
  int64_t count;
  bool per_tile; /* one group writes and reads it, so each thread holds only its tile */
  size_t place;  /* in a thread's scratch memory, or else in the part that all share */
} mf_temporary;

typedef struct mf_loop_kernel mf_loop_kernel;

struct mf_program {
  int port_count; /* inputs and outputs */
  MF_VEC(mf_loop) loops;
  MF_VEC(mf_temporary) temporaries;
  MF_VEC(mf_loop_group) groups;
  const mf_loop_kernel *kernel;
  int most_accesses;
  size_t shared_bytes, thread_bytes, tile_bytes; /* a thread's memory starts with its tiles of temporaries */
};

static inline const mf_layout *mf_loop_shape(const mf_loop *loop) { return &loop->accesses.items[0].layout; }

static inline bool mf_loop_reads(const mf_loop *loop, int buffer) {
  for (int i = 1; i < loop->accesses.count; i++)
    if (loop->accesses.items[i].buffer == buffer) return true;
  return false;
}

/* Fills the program's loops and temporaries, in `arena`. All four are false for the reasons of
 * mf_program_new. */
bool mf_lower(mf_program *program, mf_arena *arena, const mf_exprs *exprs, const mf_program_output *outputs,
              int output_count);
bool mf_schedule_loops(mf_program *program, mf_arena *arena, mf_arena *scratch);
bool mf_plan_traffic(mf_program *program, mf_arena *arena, const mf_program_output *outputs, int output_count,
                     uint32_t final_outputs);
bool mf_chain_loop(mf_loop *loop, mf_arena *arena, mf_arena *scratch);
/* Makes the reducer do the work of the loop before it too. False if that cannot be done, or would not pay. */
bool mf_merge_loops(const mf_program *program, const mf_loop *maker, mf_loop *reducer, mf_arena *arena);
/* Merges the axes that every access could take as one. */
void mf_loop_simplify(mf_loop *loop);

/* ---- Running one tile (loop.simd.c) ---- */

/* Where an access stands. Positions have no memory, so it is an offset and not a pointer. */
typedef struct {
  char *data;
  int64_t offset;
} mf_cursor;

/* The part of a loop whose axes before `axis` are fixed, and which has `count` indices of that one. */
typedef struct {
  const mf_loop *loop;
  int axis;
  int64_t count;
  mf_cursor *cursors; /* for each access, at the tile's first element; the kernel moves them */
  void *scratch;      /* of the kernel's scratch_bytes */
  /* Of the next tile, which may be nothing. NULL in a piece (pieces.c), which neither fetches nor streams. */
  mf_prefetch *ahead;
} mf_tile;

/* An empty tile in the memory of a run's thread, and where a buffer starts for that thread (program.c). */
mf_tile mf_worker_tile(const mf_program_call *call, int worker);
char *mf_buffer_start(const mf_program_call *call, int worker, int buffer);
/* Runs `count` indices of a group's last axis, which a tile can hold, from index `first` of all its axes. */
bool mf_run_span(const mf_program_call *call, int worker, const mf_loop_group *group, int64_t first,
                 int64_t count, mf_prefetch *ahead);

/* Floats that lie as a loop's results do. One that repeats holds only MF_LINE_REPEATS vectors, all the same.
 */
typedef struct {
  const void *at;
  bool repeats;
} mf_line;
enum { MF_LINE_REPEATS = 16 };

struct mf_loop_kernel {
  int lanes;
  size_t (*scratch_bytes)(const mf_loop *loop);
  bool (*run)(const mf_tile *tile); /* false as for mf_program_run */
  /* For a loop that has only its code and chain: runs it on `count` floats, which fill whole vectors. A
   * load's access is the number of a line. */
  bool (*run_line)(const mf_loop *loop, const mf_line *lines, void *result, int64_t count, void *scratch);
};
MF_SIMD_DECLARE(const mf_loop_kernel, mf_loop_kernel);
