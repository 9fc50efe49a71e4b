/* One block of rows: how it is laid over the vectors, which keys it reads, and in what steps.
 *
 * Keys that the mask seems to kill are skipped. The block then proves that they would have had no weight and
 * held no NaN or infinity, and if it cannot (a dead row, say), it runs again without skipping. */
#include "kernels/attention/sdpa.h"

#include "kernels/stream.h"

#include <float.h>
#include <math.h>

enum { LEAST_STEP_KEYS = 16, STREAMING_ROWS = 8, STREAMED_FLOATS = 8500 };
/* Elements of a present that is too large to be still cached when the next call reads it. */
enum { LARGE_PRESENT = 1 << 18 };

static const mf_range no_keys = {INT64_MAX, 0}; /* the neutral element of hull() */

static bool is_empty(mf_range r) { return r.begin >= r.end; }
static mf_range overlap(mf_range a, mf_range b) {
  return (mf_range){mf_max(a.begin, b.begin), mf_min(a.end, b.end)};
}
static mf_range hull(mf_range a, mf_range b) {
  return is_empty(b) ? a : (mf_range){mf_min(a.begin, b.begin), mf_max(a.end, b.end)};
}

/* ---- Layout ---- */

/* Picks the spread with the fewest cycles for each key, by a rough count. */
static void choose_layout(mf_sdpa_block *block) {
  const mf_sdpa_call *call = block->call;
  int lanes = call->kernel->lanes;
  float least = INFINITY, products = (float)(call->n.head_size + call->n.value_size) / 2;
  for (int spread = 1; spread <= lanes && !((call->n.head_size | call->n.value_size) & (spread - 1));
       spread *= 2) {
    int strips = (block->row_count * spread + lanes - 1) / lanes;
    if (strips > call->kernel->max_strips) break;
    float passes = strips == 1 ? 1.3F : (float)strips; /* a lone strip waits for its loads */
    float shuffles = 1.5F * (float)(strips * __builtin_ctz((unsigned)spread));
    float cycles = (products * passes + 4 * (float)strips) / (float)spread + shuffles;
    if (cycles >= least) continue;
    least = cycles;
    block->spread = spread;
    block->strip_count = strips;
  }
  /* Few rows wait for memory. Their steps are short, so that the keys being read and the values being
   * prefetched fit in the first cache together. */
  int64_t fitting = STREAMED_FLOATS / (call->n.head_size + call->n.value_size + 1) / LEAST_STEP_KEYS;
  block->step_keys = block->row_count > STREAMING_ROWS
                         ? MF_SDPA_STEP_KEYS
                         : mf_min(mf_max(fitting, 1) * LEAST_STEP_KEYS, MF_SDPA_STEP_KEYS);
}

static int rows_per_strip(const mf_sdpa_block *block) { return block->call->kernel->lanes / block->spread; }

static void locate_rows(const mf_sdpa_block *block, int count, const int64_t *strides,
                        int64_t *restrict offsets) {
  for (int r = 0; r < count; r++)
    offsets[r] = mf_row_offset(strides, block->batch, block->rows[r].head, block->rows[r].query);
}

void mf_sdpa_block_load(mf_sdpa_block *block, const mf_sdpa_task *task, const mf_tensor *out) {
  const mf_sdpa_call *call = block->call;
  block->out = out;
  block->batch = task->batch;
  block->kv_head = task->kv_head;
  block->row_count = task->row_count;
  choose_layout(block);
  const int filled = block->strip_count * rows_per_strip(block);
  int64_t query = task->first_row / call->group, member = task->first_row % call->group;
  for (int r = 0; r < filled; r++) {
    block->rows[r] = (mf_sdpa_row){.head = task->kv_head * call->group + member, .query = query};
    if (r + 1 < task->row_count && ++member == call->group) member = 0, query++;
  }
  locate_rows(block, filled, call->args->q.strides, block->in_q);
  locate_rows(block, filled, out->strides, block->in_out);
  if (call->mask.type) locate_rows(block, filled, call->mask.strides, block->in_mask);
}

void mf_sdpa_block_prefetch(mf_sdpa_block *block, const mf_sdpa_task *next) {
  const mf_sdpa_call *call = block->call;
  const mf_tensor *q = &call->args->q;
  uintptr_t *to = block->upcoming.rows;
  int64_t query = next->first_row / call->group, member = next->first_row % call->group;
  for (int r = 0; r < next->row_count; r++) {
    *to++ = mf_sdpa_address(
        q, mf_row_offset(q->strides, next->batch, next->kv_head * call->group + member, query));
    if (++member == call->group) member = 0, query++;
  }
  for (int r = 0; r < block->row_count; r++) *to++ = mf_sdpa_address(block->out, block->in_out[r]);
  block->upcoming.count = next->row_count + block->row_count;
  block->upcoming.row_bytes = mf_max(call->n.head_size, call->n.value_size) * mf_type_bits(q->type) / 8;
}

/* Finds what the mask does to a strip's rows. */
static void read_summaries(mf_sdpa_block *block, mf_sdpa_row *rows, mf_sdpa_strip *strip) {
  const mf_sdpa_call *call = block->call;
  mf_range live = no_keys, clear = {0, call->n.keys};
  for (mf_sdpa_row *row = rows, *end = rows + rows_per_strip(block); row < end; row++) {
    const mf_mask_summary *summary =
        &call->summaries[mf_row_offset(call->summary_strides, block->batch, row->head, row->query)];
    live = hull(live, summary->live);
    clear = overlap(clear, summary->clear);
    row->ceiling = summary->ceiling;
  }
  strip->live = overlap(strip->live, live);
  strip->clear = clear;
}

/* Finds which of those keys each strip must read. Returns those of the others that a row could see. */
static mf_range plan_strips(mf_sdpa_block *block, mf_range keys, bool skip) {
  const mf_sdpa_call *call = block->call;
  const int64_t height = rows_per_strip(block);
  mf_range skipped = no_keys;
  for (int s = 0; s < block->strip_count; s++) {
    mf_sdpa_row *rows = block->rows + s * height;
    mf_range first = mf_sdpa_visible(call->args, call->n.keys, rows[0].query),
             last = mf_sdpa_visible(call->args, call->n.keys, rows[height - 1].query),
             seen = overlap(keys, (mf_range){first.begin, last.end});
    mf_sdpa_strip *strip = &block->strips[s];
    *strip = (mf_sdpa_strip){.live = seen, .open = overlap(first, last), .ceiling = -INFINITY};
    if (call->summaries) read_summaries(block, rows, strip);
    if (!skip) strip->live = seen;
    skipped = hull(skipped, overlap(seen, (mf_range){0, strip->live.begin}));
    skipped = hull(skipped, overlap(seen, (mf_range){strip->live.end, seen.end}));
  }
  return skipped;
}

/* ---- Steps ---- */

mf_sdpa_span mf_sdpa_span_of(const mf_sdpa_block *block, bool values, mf_range keys) {
  const mf_sdpa_args *args = block->call->args;
  int64_t past = block->call->n.past;
  const mf_tensor *tensor = values ? &args->past_value : &args->past_key;
  if (keys.begin < past) {
    keys.end = mf_min(keys.end, past);
  } else {
    tensor = values ? &args->v : &args->k;
    keys = (mf_range){keys.begin - past, keys.end - past};
  }
  return (mf_sdpa_span){tensor, mf_row_offset(tensor->strides, block->batch, block->kv_head, keys.begin),
                        keys.end - keys.begin};
}

static mf_sdpa_step step_over(const mf_sdpa_block *block, mf_range keys, mf_range strips) {
  return (mf_sdpa_step){.first_key = keys.begin,
                        .keys = mf_sdpa_span_of(block, false, keys),
                        .values = mf_sdpa_span_of(block, true, keys),
                        .first_strip = (int)strips.begin,
                        .strip_count = (int)(strips.end - strips.begin)};
}

/* The strips from the first to the last that have to compute a tile. */
static unsigned live_strips(const mf_sdpa_block *block, int64_t key) {
  const unsigned live = (unsigned)block->marks[key / MF_TILE_KEYS] % MF_MASKED_MARK;
  return live ? (2U << (31 - __builtin_clz(live))) - (live & -live) : 0;
}

/* The first step over those keys, where tiles are marked. It ends where other strips become live, unless it
 * would then be very short. One without strips passes over a gap. */
static mf_sdpa_step first_marked_step(const mf_sdpa_block *block, mf_range keys) {
  unsigned strips = live_strips(block, keys.begin);
  const int64_t limit = strips ? mf_min(keys.end, keys.begin + block->step_keys) : keys.end;
  int64_t end = keys.begin / MF_TILE_KEYS * MF_TILE_KEYS + MF_TILE_KEYS;
  for (; end < limit; end += MF_TILE_KEYS) {
    const unsigned next = live_strips(block, end);
    if (next != strips && (!next || !strips || end - keys.begin >= LEAST_STEP_KEYS)) break;
    strips |= next;
  }
  keys.end = mf_min(end, limit);
  return step_over(block, keys,
                   strips ? (mf_range){__builtin_ctz(strips), 32 - __builtin_clz(strips)} : (mf_range){0, 0});
}

/* The first step over those keys. It ends early where a strip starts or stops, so that the corner beyond a
 * diagonal is not computed. */
static mf_sdpa_step first_step(const mf_sdpa_block *block, mf_range keys) {
  int64_t left = keys.end - keys.begin;
  int64_t length = mf_min(left, block->step_keys);
  if (length < left && left < length + LEAST_STEP_KEYS && length > LEAST_STEP_KEYS)
    length /= 2; /* so that the last step is not a very short one */
  for (int s = 0; s < block->strip_count; s++) {
    const int64_t edges[] = {block->strips[s].live.begin - keys.begin,
                             block->strips[s].live.end - keys.begin};
    for (int e = 0; e < 2; e++)
      if (edges[e] >= LEAST_STEP_KEYS && edges[e] <= left - LEAST_STEP_KEYS)
        length = mf_min(length, edges[e]);
  }
  keys.end = keys.begin + length;
  mf_range strips = no_keys;
  for (int s = 0; s < block->strip_count; s++)
    if (!is_empty(overlap(block->strips[s].live, keys))) strips = hull(strips, (mf_range){s, s + 1});
  return step_over(block, keys, is_empty(strips) ? (mf_range){0, 0} : strips);
}

static void append(const mf_sdpa_block *block, bool values, mf_range keys) {
  const mf_sdpa_args *args = block->call->args;
  const mf_tensor *present = values ? &args->present_value : &args->present_key;
  if (!present->type || present->shape[3] == 0) return;
  if (mf_sdpa_is_cache(present, values ? &args->past_value : &args->past_key))
    keys.begin = mf_max(keys.begin, block->call->n.past);
  while (!is_empty(keys)) {
    mf_sdpa_span span = mf_sdpa_span_of(block, values, keys);
    mf_tensor from = mf_sdpa_span_matrix(span);
    mf_tensor to = mf_sdpa_span_matrix((mf_sdpa_span){
        present, mf_row_offset(present->strides, block->batch, block->kv_head, keys.begin), span.count});
    if (mf_tensor_count(present) < LARGE_PRESENT || !mf_stream_matrix(&to, &from)) mf_tensor_copy(&to, &from);
    keys.begin += span.count;
  }
}

static mf_range live_keys(const mf_sdpa_block *block) {
  mf_range keys = no_keys;
  for (int s = 0; s < block->strip_count; s++) keys = hull(keys, block->strips[s].live);
  return keys;
}

/* A sink is a score that the softmax starts with. Pointwise weights are divided by a sum of 1. */
static void begin(mf_sdpa_block *block, const mf_sdpa_task *task) {
  const mf_sdpa_changes *variant = &block->call->variant;
  block->marks = NULL;
  block->call->kernel->begin(block);
  if (variant->modifier) block->call->modifier_kernel->begin(block);
  if (!variant->is_pointwise && !(variant->sinks.type && task->keys.begin == 0)) return;
  for (int lane = 0; lane < block->strip_count * block->call->kernel->lanes; lane++) {
    const mf_sdpa_row *row = &block->rows[lane >> __builtin_ctz((unsigned)block->spread)];
    const float sink =
        variant->is_pointwise
            ? 0
            : (float)mf_tensor_float(&variant->sinks, mf_row_offset(variant->sinks.strides, block->batch,
                                                                    row->head, row->query));
    block->top[lane] = sink > -FLT_MAX ? sink : -FLT_MAX;
    block->sum[lane] = sink == -INFINITY ? 0 : (1 + 0 * sink) / (float)block->spread;
  }
}

/* Also appends keys from the start of `unappended`, each just after it was read and while it is cached. */
static void run_steps(mf_sdpa_block *block, mf_range unappended) {
  const mf_sdpa_kernel *kernel = block->call->kernel;
  mf_range keys = live_keys(block);
  while (!is_empty(keys)) {
    mf_sdpa_step step = (block->marks ? first_marked_step : first_step)(block, keys);
    if (step.strip_count) kernel->step(block, &step);
    keys.begin += step.keys.count;
    if (is_empty(unappended)) continue;
    append(block, false, (mf_range){unappended.begin, keys.begin});
    append(block, true, (mf_range){unappended.begin, keys.begin});
    unappended.begin = keys.begin;
  }
  append(block, false, unappended);
  append(block, true, unappended);
}

/* ---- The proof that skipping changed nothing ---- */

static void scan(mf_sdpa_block *block, mf_range keys) {
  while (!is_empty(keys)) {
    mf_sdpa_span span = mf_sdpa_span_of(block, false, keys);
    const float key = block->call->kernel->longest_square(block, span);
    if (!(key <= block->scanned.key_square) && !isnan(block->scanned.key_square))
      block->scanned.key_square = key;
    block->scanned.value_square +=
        block->call->kernel->longest_square(block, mf_sdpa_span_of(block, true, keys));
    keys.begin += span.count;
  }
}

/* At least the length of any of those keys, with room for rounding; NaN if they or their values may not be
 * finite. */
static float longest_key(mf_sdpa_block *block, mf_range keys) {
  if (is_empty(block->scanned.keys) || block->scanned.batch != block->batch ||
      block->scanned.kv_head != block->kv_head)
    block->scanned =
        (mf_sdpa_scan){.batch = block->batch, .kv_head = block->kv_head, .keys = {keys.begin, keys.begin}};
  mf_range known = block->scanned.keys;
  scan(block, (mf_range){keys.begin, known.begin});
  scan(block, (mf_range){known.end, keys.end});
  block->scanned.keys = hull(known, keys);
  return isfinite(block->scanned.key_square + block->scanned.value_square)
             ? sqrtf(block->scanned.key_square) * 1.125F
             : NAN;
}

static bool skipped_weigh_nothing(mf_sdpa_block *block, mf_range skipped) {
  float key = longest_key(block, skipped);
  for (int r = 0; r < block->row_count; r++) {
    int lane = r * block->spread;
    float highest =
        sqrtf(block->query_square[lane]) * key + block->rows[r].ceiling; /* by Cauchy and Schwarz */
    if (!(highest - block->top[lane] < MF_SDPA_UNDERFLOW)) return false;
  }
  return true;
}

static void mark_tiles(mf_sdpa_block *block) {
  const mf_modifier *modifier = block->call->variant.modifier;
  const mf_range keys = live_keys(block);
  if (!modifier || !modifier->has_bounds || is_empty(keys)) return;
  const float key = longest_key(block, keys);
  const mf_interval squares =
      block->call->marker->bound_floats(block->query_square, (int64_t)block->row_count * block->spread);
  if (!isnan(key)) block->call->marker->mark(block, keys, sqrtf(squares.high) * key);
}

static bool unmarked_weigh_nothing(const mf_sdpa_block *block) {
  const int lanes = block->call->kernel->lanes;
  for (int s = 0; block->marks && s < block->strip_count; s++)
    for (int lane = s * lanes; lane < (s + 1) * lanes; lane++)
      if (!(block->strips[s].ceiling - block->top[lane] < MF_SDPA_UNDERFLOW)) return false;
  return true;
}

void mf_sdpa_block_attend(mf_sdpa_block *block, const mf_sdpa_task *task) {
  mf_range skipped = plan_strips(block, task->keys, true);
  begin(block, task);
  mark_tiles(block);
  run_steps(block, task->appends ? task->keys : no_keys);
  if (task->appends) mf_stream_end();
  if (!unmarked_weigh_nothing(block) || (!is_empty(skipped) && !skipped_weigh_nothing(block, skipped))) {
    plan_strips(block, task->keys, false);
    begin(block, task);
    run_steps(block, no_keys);
  }
  block->call->kernel->end(block);
}
