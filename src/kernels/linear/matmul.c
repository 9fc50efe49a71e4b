/* Cuts a matrix product into tiles of the result, and shares them among threads.
 *
 * A tile is summed a block of the depth at a time. That block of the right operand stays in the second cache,
 * while strips of the left operand pass through the first. */
#include "kernels/linear/matmul.h"

#include "kernels/linear/panels.h"

#include <stdatomic.h>
#include <string.h>

enum {
  TILE_ROWS = 192,
  UNPACKED_TILE_ROWS = 516, /* taller, since each tile packs its columns again */
  TILE_COLUMNS = 128,
  BLOCK_ELEMENTS = 384 * TILE_COLUMNS, /* of the right operand, in the second cache */
  /* A product of one strip reads each weight once, so it is cut into long sequential reads instead. */
  STREAMED_COLUMNS = 1024,
  STREAMED_DEPTH = 16, /* rows of a row-major right operand that are read side by side */
  STREAMED_TRANSPOSED_COLUMNS = 32,
  LEAST_OWN_ROWS = 48,       /* that pay for a thread's reading all of the right operand */
  LEAST_TASK_WORK = 1 << 17, /* multiply-adds that pay for handing a task to another thread */
  LINE_FLOATS = MF_CACHE_LINE / sizeof(float)
};

/* A part with all tensors broadcast to the rank of y. */
typedef struct {
  mf_tensor b, addend, y;
  int64_t columns, tiles;
} part;

typedef struct {
  const mf_matmul_args *args;
  const mf_multiply_kernel *kernel;
  const mf_layout_kernel *layout;
  const mf_nibble_kernel *nibbles;
  const mf_nibbles *rounding; /* of the left operand, or NULL */
  mf_tensor a;
  part parts[MF_MATMUL_MOST_PARTS];
  int64_t matrices, rows, depth;
  bool packs; /* a right operand is not packed yet */

  int threads;
  int64_t tile_rows, tile_columns; /* at most */
  int64_t bands;                   /* in each matrix; a band is one row of tiles */
  int64_t tiles_across;            /* through all parts */
  bool by_bands;                   /* a task is a whole band, and else one tile */
  int64_t tasks, tasks_at_once;
  atomic_int_fast64_t next_task;

  /* Working memory. Each thread has its share of the panels and sums, and by bands of the left operand. */
  bool copies_left;
  float *left, *panels, *sums;
  int64_t left_pitch, panel_floats, sum_floats;
} product;

/* The rectangle of a result, or of a left operand, that a tile stands for. */
static mf_matrix under_tile(const product *p, const mf_tensor *tensor, const mf_matmul_tile *tile) {
  return mf_matrix_part(mf_matrix_at(tensor, tile->row / p->rows), tile->row % p->rows, tile->rows,
                        tile->column, tile->columns);
}

static bool has_float_rows(const mf_tensor *tensor) {
  int last = tensor->rank - 1;
  return tensor->data && tensor->type == MF_FLOAT32 && (uintptr_t)tensor->data % sizeof(float) == 0 &&
         (tensor->strides[last] == 1 || tensor->shape[last] == 1);
}

static bool sums_in_place(const product *p, const part *of) {
  return !p->args->finish && has_float_rows(&of->y);
}

/* ---- One tile ---- */

/* Packing pays only if the panels are read again. */
static bool reads_in_place(const product *p, const mf_matrix *b) {
  return p->rows <= MF_STRIP_ROWS && b->column_stride == 1 && b->type != MF_BFLOAT16 &&
         b->columns % p->kernel->width == 0;
}

/* Completes `block` with each block of the right operand in turn, and multiplies. */
static void sum_tile(const product *p, int index, const mf_matmul_tile *tile, mf_block block) {
  const mf_packed *packed = p->args->parts[index].packed;
  const int64_t width = p->kernel->width;
  mf_matrix b = {0};
  if (!packed)
    b = mf_matrix_part(mf_matrix_at(&p->parts[index].b, tile->row / p->rows), 0, p->depth, tile->column,
                       tile->columns);
  bool in_place = !packed && reads_in_place(p, &b), streamed = p->rows <= MF_STRIP_ROWS;
  int64_t deepest = packed && streamed ? p->depth
                    : in_place         ? STREAMED_DEPTH
                               : BLOCK_ELEMENTS / mf_max(p->tile_columns, streamed ? 1 : TILE_COLUMNS);
  int64_t step = p->depth <= deepest
                     ? p->depth
                     : mf_ceil_div(p->depth, mf_ceil_div(p->depth, deepest) * LINE_FLOATS) * LINE_FLOATS;
  for (int64_t first = 0; first < p->depth; first += step) {
    block.depth = mf_min(step, p->depth - first);
    if (packed) {
      block.b = mf_packed_panels(packed, first, tile->column);
      block.ahead = first + step < p->depth
                        ? step * block.b.row_bytes
                        : mf_ceil_div(tile->columns, width) * block.b.panel_bytes - first * block.b.row_bytes;
    } else {
      mf_matrix rows = mf_matrix_part(b, first, block.depth, 0, b.columns);
      int64_t size = mf_float_bytes(in_place ? b.type : MF_FLOAT32);
      block.b = in_place ? (mf_panels){rows.data, b.type, b.row_stride * size, width * size}
                         : (mf_panels){(char *)(p->panels + tile->worker * p->panel_floats), MF_FLOAT32,
                                       width * size, block.depth * width * size};
      if (!in_place) p->layout->pack(&block.b, &rows);
    }
    p->kernel->multiply(&block);
    block.a += block.depth;
    block.accumulate = true;
  }
}

static void compute_part(const product *p, int index, mf_matmul_tile *tile, const mf_matrix *left) {
  const part *of = &p->parts[index];
  const mf_matmul_part *given = &p->args->parts[index];
  mf_block block = {.a = (const float *)left->data,
                    .a_pitch = left->row_stride,
                    .rows = tile->rows,
                    .columns = tile->columns};
  if (sums_in_place(p, of)) {
    mf_matrix y = under_tile(p, &of->y, tile);
    block.sums = (float *)y.data;
    block.sums_pitch = y.row_stride;
  } else {
    block.sums =
        p->sums + tile->worker * p->sum_floats + (p->args->together ? index : 0) * p->tile_rows * tile->pitch;
    block.sums_pitch = tile->pitch;
    tile->data[index] = block.sums;
  }
  for (int64_t i = 0; p->depth == 0 && i < tile->rows; i++)
    memset(block.sums + i * block.sums_pitch, 0, (size_t)tile->columns * sizeof(float));
  if (given->nibbles)
    p->nibbles->multiply(&block, given->nibbles, tile->column, p->panels + tile->worker * p->panel_floats);
  else
    sum_tile(p, index, tile, block);
  if (given->alpha == 1 && !of->addend.type) return;
  mf_matrix addend = of->addend.type ? under_tile(p, &of->addend, tile)
                                     : (mf_matrix){.rows = tile->rows, .columns = tile->columns};
  p->layout->scale_and_add(block.sums, block.sums_pitch, given->alpha, addend.data ? given->beta : 0,
                           &addend);
}

/* `tile` has its rows already, and `across` says which tile of that band it is. */
static void compute_tile(const product *p, mf_matmul_tile tile, int64_t across, const mf_matrix *left) {
  int first = 0;
  while (across >= p->parts[first].tiles) across -= p->parts[first++].tiles;
  int end = p->args->together ? p->args->part_count : first + 1;
  const part *of = &p->parts[first];
  int64_t unit = p->kernel->width, panels = mf_ceil_div(of->columns, unit);
  tile.column = across * panels / of->tiles * unit;
  tile.columns = mf_min((across + 1) * panels / of->tiles * unit, of->columns) - tile.column;
  tile.pitch = p->tile_columns;
  for (int i = first; i < end; i++) compute_part(p, i, &tile, left);
  if (p->args->finish) p->args->finish(p->args->context, &tile);
  for (int i = first; i < end; i++) {
    if (!tile.data[i] || !p->parts[i].y.data) continue;
    mf_matrix y = under_tile(p, &p->parts[i].y, &tile);
    p->layout->write(&y, tile.data[i], tile.pitch);
  }
}

/* ---- Tasks ---- */

/* Bands are numbered through all matrices. Their heights differ by a strip at most. */
static mf_matmul_tile band_at(const product *p, int64_t band, int worker) {
  int64_t strips = mf_ceil_div(p->rows, MF_STRIP_ROWS), down = band % p->bands;
  int64_t row = down * strips / p->bands * MF_STRIP_ROWS;
  int64_t end = mf_min((down + 1) * strips / p->bands * MF_STRIP_ROWS, p->rows);
  return (mf_matmul_tile){
      .row = band / p->bands * p->rows + row, .rows = end - row, .columns = p->depth, .worker = worker};
}

/* Lets the `prepare` hook write a band of the left operand, and then copies that band if need be. */
static void make_left(const product *p, const mf_matmul_tile *band, float *copy) {
  if (p->depth == 0) return;
  if (p->args->prepare) p->args->prepare(p->args->context, band);
  if (!p->copies_left) return;
  mf_matrix rows = under_tile(p, &p->a, band);
  p->layout->read(copy, p->left_pitch, &rows);
  if (p->rounding) p->nibbles->round_rows(copy, p->left_pitch, band->rows, p->rounding);
}

static float *copy_of(const product *p, const mf_matmul_tile *band) {
  return p->copies_left ? p->left + (p->by_bands ? band->worker * p->tile_rows : band->row) * p->left_pitch
                        : NULL;
}

static mf_matrix left_of(const product *p, const mf_matmul_tile *band) {
  float *copy = copy_of(p, band);
  if (p->by_bands) make_left(p, band, copy);
  if (!p->copies_left) return under_tile(p, &p->a, band);
  return (mf_matrix){(char *)copy, MF_FLOAT32, band->rows, p->depth, p->left_pitch, 1};
}

static void run_task(const product *p, int64_t task, int worker) {
  mf_matmul_tile band = band_at(p, p->by_bands ? task : task / p->tiles_across, worker);
  mf_matrix left = left_of(p, &band);
  int64_t first = p->by_bands ? 0 : task % p->tiles_across, end = p->by_bands ? p->tiles_across : first + 1;
  for (int64_t across = first; across < end; across++) compute_tile(p, band, across, &left);
}

static void work(void *data, size_t worker) {
  product *p = data;
  for (int64_t task; (task = atomic_fetch_add(&p->next_task, p->tasks_at_once)) < p->tasks;)
    for (int64_t end = mf_min(task + p->tasks_at_once, p->tasks); task < end; task++)
      run_task(p, task, (int)worker);
}

/* ---- Cutting ---- */

/* How many parts have tiles of their own. Parts that go together share those of the first. */
static int tiled_parts(const product *p) { return p->args->together ? 1 : p->args->part_count; }

static int64_t widest_tile(const product *p, const part *of) {
  if (p->rows > MF_STRIP_ROWS) return TILE_COLUMNS;
  return of->b.type && of->b.strides[of->b.rank - 1] != 1 ? STREAMED_TRANSPOSED_COLUMNS : STREAMED_COLUMNS;
}

static void cut_into_tiles(product *p, int threads) {
  int64_t columns = 0, width = p->kernel->width;
  for (int i = 0; i < p->args->part_count; i++) columns += p->parts[i].columns;
  /* Reading a weight takes about as long as multiplying a strip by it. */
  double work =
      (double)p->matrices * (double)mf_max(p->rows, MF_STRIP_ROWS) * (double)columns * (double)p->depth;
  p->threads =
      work < (double)threads * LEAST_TASK_WORK ? (int)mf_max((int64_t)(work / LEAST_TASK_WORK), 1) : threads;

  p->bands = mf_ceil_div(p->rows, p->packs ? UNPACKED_TILE_ROWS : TILE_ROWS);
  p->by_bands = p->threads == 1 || p->matrices >= 4 * (int64_t)p->threads ||
                p->matrices * p->rows >= (int64_t)p->threads * (p->packs ? TILE_ROWS : LEAST_OWN_ROWS);
  if (p->by_bands && p->matrices < 4 * (int64_t)p->threads) p->bands = mf_round_up(p->bands, p->threads);
  /* Too few columns to share leave only the rows. */
  if (!p->by_bands && columns < p->threads * width) p->bands = mf_round_up(p->bands, p->threads);
  int64_t strips = mf_ceil_div(p->rows, MF_STRIP_ROWS);
  p->bands = mf_min(p->bands, strips);
  p->tile_rows = mf_min(mf_ceil_div(strips, p->bands) * MF_STRIP_ROWS, p->rows);

  for (part *of = p->parts; of < p->parts + tiled_parts(p); of++) {
    int64_t panels = mf_ceil_div(of->columns, width);
    if (panels == 0) continue;
    of->tiles = mf_min(
        mf_round_up(mf_ceil_div(of->columns, widest_tile(p, of)), p->by_bands ? 1 : p->threads), panels);
    p->tile_columns = mf_max(p->tile_columns, mf_ceil_div(panels, of->tiles) * width);
    p->tiles_across += of->tiles;
  }
  p->tasks = p->matrices * p->bands * (p->by_bands ? 1 : p->tiles_across);
  p->tasks_at_once = mf_max(p->tasks / (32 * (int64_t)p->threads), 1);
}

static mf_status take_memory(product *p, mf_matmul_memory memory, mf_error *err) {
  const mf_matmul_args *args = p->args;
  bool stages = false;
  for (int i = 0; i < args->part_count; i++) stages |= !sums_in_place(p, &p->parts[i]);
  p->copies_left = p->rounding || !has_float_rows(&p->a);
  /* An odd number of lines spreads the rows over the cache. */
  if (p->copies_left)
    p->left_pitch = mf_round_up(p->depth, p->rounding ? p->rounding->block : LINE_FLOATS) | LINE_FLOATS;
  int64_t left = (p->by_bands ? p->threads * p->tile_rows : p->matrices * p->rows) * p->left_pitch;
  if (p->packs)
    p->panel_floats = mf_min(BLOCK_ELEMENTS + LINE_FLOATS * p->tile_columns, p->depth * p->tile_columns);
  if (args->parts->nibbles) p->panel_floats = MF_NIBBLE_STAGE_DEPTH * p->kernel->width;
  if (stages) p->sum_floats = (args->together ? args->part_count : 1) * p->tile_rows * p->tile_columns;
  int64_t count = left + p->threads * (p->panel_floats + p->sum_floats);
  if (count == 0) return MF_OK;
  mf_tensor all = mf_tensor_over(NULL, MF_FLOAT32, 1, &count);
  MF_TRY(memory.allocate(memory.context, &all, err));
  p->left = all.data;
  p->panels = p->left + left;
  p->sums = p->panels + p->threads * p->panel_floats;
  return MF_OK;
}

/* ---- Operands ---- */

static bool is_float_matrix(const mf_tensor *tensor) {
  return tensor->rank >= 2 && mf_has_kernels(tensor->type);
}

/* The operand as [rows,columns] behind the leading axes of y. False if it has other sizes. */
static bool spread(const mf_tensor *operand, const mf_tensor *y, int64_t rows, int64_t columns,
                   mf_tensor *out) {
  if (!is_float_matrix(operand) || operand->shape[operand->rank - 2] != rows ||
      operand->shape[operand->rank - 1] != columns)
    return false;
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < y->rank - 2; axis++) shape[axis] = y->shape[axis];
  shape[y->rank - 2] = rows;
  shape[y->rank - 1] = columns;
  return mf_tensor_broadcast(operand, y->rank, shape, out);
}

static bool take_part(const product *p, const mf_matmul_part *given, mf_isa isa, part *out) {
  const mf_tensor *y = &given->y, *first = &p->args->parts[0].y;
  if (!is_float_matrix(y) || y->rank != first->rank) return false;
  for (int axis = 0; axis < y->rank - (p->args->together ? 0 : 1); axis++)
    if (y->shape[axis] != first->shape[axis]) return false;
  out->y = *y;
  out->columns = y->shape[y->rank - 1];
  out->tiles = 0;
  out->b.type = out->addend.type = MF_UNDEFINED;
  if (given->addend.type && !(mf_tensor_broadcast(&given->addend, y->rank, y->shape, &out->addend) &&
                              is_float_matrix(&out->addend)))
    return false;
  const mf_nibbles *nibbles = given->nibbles, *alike = p->args->parts->nibbles;
  if (nibbles || alike)
    return nibbles && alike && nibbles->block == alike->block && nibbles->rounds_left == alike->rounds_left &&
           nibbles->depth == p->depth && nibbles->columns == out->columns;
  const mf_packed *packed = given->packed;
  return packed ? packed->isa == isa && packed->depth == p->depth && packed->columns == out->columns
                : spread(&given->b, y, p->depth, out->columns, &out->b);
}

static bool take_operands(product *p, mf_isa isa) {
  const mf_matmul_args *args = p->args;
  if (args->part_count < 1 || args->part_count > MF_MATMUL_MOST_PARTS || args->a.rank < 2) return false;
  p->depth = args->a.shape[args->a.rank - 1];
  for (int i = 0; i < args->part_count; i++) {
    if (!take_part(p, &args->parts[i], isa, &p->parts[i])) return false;
    p->packs |= !args->parts[i].packed && !args->parts[i].nibbles;
  }
  if (args->parts->nibbles && args->parts->nibbles->rounds_left) p->rounding = args->parts->nibbles;
  const mf_tensor *y = &args->parts[0].y;
  return spread(&args->a, y, y->shape[y->rank - 2], p->depth, &p->a);
}

/* Matrices that share their right operands and follow each other evenly are one taller matrix. */
static void stack_rows(product *p) {
  mf_tensor *stacked[1 + 2 * MF_MATMUL_MOST_PARTS] = {&p->a};
  int count = 1, row = p->a.rank - 2;
  for (part *of = p->parts; of < p->parts + p->args->part_count; of++) {
    stacked[count++] = &of->y;
    if (of->addend.type) stacked[count++] = &of->addend;
  }
  for (int axis = row - 1; axis >= 0; axis--) {
    if (p->a.shape[axis] == 1) continue;
    for (int i = 0; i < p->args->part_count; i++)
      if (p->parts[i].b.type && p->parts[i].b.strides[axis] != 0) return;
    for (mf_tensor **t = stacked; t < stacked + count; t++)
      if ((*t)->data && (*t)->shape[row] > 1 && (*t)->strides[axis] != (*t)->strides[row] * (*t)->shape[row])
        return;
    for (mf_tensor **t = stacked; t < stacked + count; t++) {
      if ((*t)->shape[row] == 1) (*t)->strides[row] = (*t)->strides[axis];
      (*t)->shape[row] *= (*t)->shape[axis];
      (*t)->shape[axis] = 1;
    }
    for (int i = 0; i < p->args->part_count; i++) p->parts[i].b.shape[axis] = 1;
  }
}

mf_status mf_matmul(const mf_matmul_args *args, mf_isa isa, const mf_parallel *parallel,
                    mf_matmul_memory memory, mf_error *err) {
  product p = {.args = args,
               .kernel = MF_SIMD_PICK(mf_multiply_kernels, isa),
               .layout = MF_SIMD_PICK(mf_layout_kernels, isa),
               .nibbles = MF_SIMD_PICK(mf_nibble_kernels, isa)};
  if (!take_operands(&p, isa))
    return mf_fail(err, MF_EINVAL, "the operands of a matrix product with %s%s do not fit it or its result",
                   mf_type_name(args->a.type), mf_shape_text(args->a.rank, args->a.shape).text);
  if (mf_span(&p.a, 0, p.a.rank - 1) == 0) return MF_OK;
  stack_rows(&p);
  p.rows = p.a.shape[p.a.rank - 2];
  p.matrices = mf_span(&p.a, 0, p.a.rank - 2);
  cut_into_tiles(&p, mf_parallel_threads(parallel));
  MF_TRY(take_memory(&p, memory, err));
  for (int64_t i = 0; !p.by_bands && i < p.matrices * p.bands; i++) {
    mf_matmul_tile band = band_at(&p, i, 0);
    make_left(&p, &band, copy_of(&p, &band));
  }
  mf_parallel_for(parallel, (size_t)p.threads, work, &p);
  return MF_OK;
}
