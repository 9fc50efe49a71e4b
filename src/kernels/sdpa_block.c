/* One block of rows: how it is laid over the vectors, which keys it reads, and in what steps.
 *
 * Keys that the mask seems to kill are skipped. The block then proves that they would have had no weight and
 * held no NaN or infinity, and if it cannot (a dead row, say), it runs again without skipping. */
#include "kernels/sdpa.h"

#include "kernels/stream.h"

#include <math.h>

/* e^x is 0 in float32 below this. */
#define UNDERFLOW (-104.0F)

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
    float passes = strips == 1 ? 1.15F : (float)strips; /* a lone strip waits for its loads */
    float cycles =
        (products * passes + 4 * (float)strips) / (float)spread + (spread > 1 ? 2 * (float)strips : 0);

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

void mf_sdpa_block_load(mf_sdpa_block *block, const mf_sdpa_task *task, const mf_tensor *out) {
  const mf_sdpa_call *call = block->call;
  block->out = out;
  block->batch = task->batch;
  block->kv_head = task->kv_head;
  block->row_count = task->row_count;
  choose_layout(block);
  int64_t query = task->first_row / call->group, member = task->first_row % call->group;
  for (int r = 0, filled = block->strip_count * rows_per_strip(block); r < filled; r++) {
    int64_t head = task->kv_head * call->group + member;
    block->rows[r] =
        (mf_sdpa_row){.head = head,
                      .query = query,
                      .at[MF_SDPA_IN_Q] = mf_row_offset(call->args->q.strides, task->batch, head, query),
                      .at[MF_SDPA_IN_MASK] = mf_row_offset(call->mask.strides, task->batch, head, query),
                      .at[MF_SDPA_IN_OUT] = mf_row_offset(out->strides, task->batch, head, query),
                      .visible = overlap(mf_sdpa_visible(call->args, call->n.keys, query), task->keys)};
    if (r + 1 < task->row_count && ++member == call->group) member = 0, query++;
  }
}

void mf_sdpa_block_foresee(mf_sdpa_block *block, const mf_sdpa_task *next) {
  const mf_sdpa_call *call = block->call;
  const mf_tensor *q = &call->args->q;
  uintptr_t *to = block->upcoming.rows;
  int64_t query = next->first_row / call->group, member = next->first_row % call->group;
  for (int r = 0; r < next->row_count; r++) {
    *to++ = mf_sdpa_address(
        q, mf_row_offset(q->strides, next->batch, next->kv_head * call->group + member, query));
    if (++member == call->group) member = 0, query++;
  }
  for (int r = 0; r < block->row_count; r++)
    *to++ = mf_sdpa_address(block->out, block->rows[r].at[MF_SDPA_IN_OUT]);
  block->upcoming.count = next->row_count + block->row_count;
  block->upcoming.row_bytes = mf_max(call->n.head_size, call->n.value_size) * mf_type_bits(q->type) / 8;
}

/* Finds the keys that each strip must read. Returns those of the others that a row could see. */
static mf_range plan_strips(mf_sdpa_block *block, bool skip) {
  const mf_sdpa_call *call = block->call;
  mf_range skipped = no_keys, all = {0, call->n.keys};
  mf_sdpa_row *row = block->rows;
  for (int s = 0; s < block->strip_count; s++) {
    mf_sdpa_strip strip = {.live = no_keys, .clear = all, .open = all};
    for (const mf_sdpa_row *last = row + rows_per_strip(block); row < last; row++) {
      mf_range live = row->visible;
      if (call->summaries) {
        const mf_mask_summary *summary =
            &call->summaries[mf_row_offset(call->summary_strides, block->batch, row->head, row->query)];
        if (skip) live = overlap(live, summary->live);
        skipped = hull(skipped, overlap(row->visible, (mf_range){0, live.begin}));
        skipped = hull(skipped, overlap(row->visible, (mf_range){live.end, all.end}));
        strip.clear = overlap(strip.clear, summary->clear);
        row->ceiling = summary->ceiling;
      }
      strip.live = hull(strip.live, live);
      strip.open = overlap(strip.open, row->visible);
    }
    block->strips[s] = strip;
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

/* The first step over those keys. It ends early where a strip starts or stops, so that the corner beyond a
 * diagonal is not computed. */
static mf_sdpa_step first_step(const mf_sdpa_block *block, mf_range keys) {
  int64_t left = keys.end - keys.begin;
  int64_t length = mf_min(left, block->step_keys);
  if (length < left && left < length + LEAST_STEP_KEYS && length > LEAST_STEP_KEYS)
    length /= 2; /* no crumb at the end */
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
  if (is_empty(strips)) strips = (mf_range){0, 0};
  return (mf_sdpa_step){.first_key = keys.begin,
                        .keys = mf_sdpa_span_of(block, false, keys),
                        .values = mf_sdpa_span_of(block, true, keys),
                        .first_strip = (int)strips.begin,
                        .strip_count = (int)(strips.end - strips.begin)};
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

/* Also appends keys from the start of `unappended`, each just after it was read and while it is cached. */
static void run_steps(mf_sdpa_block *block, mf_range unappended) {
  const mf_sdpa_kernel *kernel = block->call->kernel;
  mf_range keys = no_keys;
  for (int s = 0; s < block->strip_count; s++) keys = hull(keys, block->strips[s].live);
  kernel->begin(block);
  while (!is_empty(keys)) {
    mf_sdpa_step step = first_step(block, keys);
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
    block->scanned.key_square += block->call->kernel->sum_squares(span);
    block->scanned.value_square += block->call->kernel->sum_squares(mf_sdpa_span_of(block, true, keys));
    keys.begin += span.count;
  }
}

/* At least the length of any of those keys; NaN if they or their values may not be finite. */
static float longest_key(mf_sdpa_block *block, mf_range keys) {
  if (is_empty(block->scanned.keys) || block->scanned.batch != block->batch ||
      block->scanned.kv_head != block->kv_head)
    block->scanned =
        (mf_sdpa_scan){.batch = block->batch, .kv_head = block->kv_head, .keys = {keys.begin, keys.begin}};
  mf_range known = block->scanned.keys;
  scan(block, (mf_range){keys.begin, known.begin});
  scan(block, (mf_range){known.end, keys.end});
  block->scanned.keys = hull(known, keys);
  return isfinite(block->scanned.key_square + block->scanned.value_square) ? sqrtf(block->scanned.key_square)
                                                                           : NAN;
}

static bool skipped_weigh_nothing(mf_sdpa_block *block, mf_range skipped) {
  float key = longest_key(block, skipped) * 1.125F; /* with room for rounding */
  for (int r = 0; r < block->row_count; r++) {
    int lane = r * block->spread;
    float highest =
        sqrtf(block->query_square[lane]) * key + block->rows[r].ceiling; /* by Cauchy and Schwarz */
    if (!(highest - block->top[lane] < UNDERFLOW)) return false;
  }
  return true;
}

void mf_sdpa_block_attend(mf_sdpa_block *block, const mf_sdpa_task *task) {
  mf_range skipped = plan_strips(block, true);
  run_steps(block, task->appends ? task->keys : no_keys);
  if (task->appends) mf_stream_end();
  if (!is_empty(skipped) && !skipped_weigh_nothing(block, skipped)) {
    plan_strips(block, false);
    run_steps(block, no_keys);
  }
  block->call->kernel->end(block);
}
