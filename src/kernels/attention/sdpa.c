/* Attention: cuts a call into tasks, deals them to threads, and settles the rows that softmax cannot. */
#include "kernels/attention/sdpa.h"
#include "base/isolate.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
  LEAST_THREAD_WORK = 1 << 18, /* multiply-adds that pay for another thread */
  LEAST_PART_KEYS = 128,
  MAX_SIZE = 1 << 20,       /* of a key or a value; keeps the size of the scratch from overflowing */
  SUMMARY_ENTRIES = 1 << 15 /* of the mask, for each task that summarizes it */
};

/* A row's softmax over some of its keys. */
typedef struct {
  float top, sum;
  bool finite;
} row_total;

/* A task is one block of one key head against one part of the keys. There are several parts only where the
 * blocks alone would leave threads idle; each part then has results of its own, which are merged at the end.
 */
typedef struct {
  mf_sdpa_call call;
  int64_t threads, block_rows, blocks, parts, tasks;
  int64_t last_block_row; /* where the last block starts */
  mf_range keys;          /* those that any query sees */
  atomic_int_least64_t next_task;
  atomic_bool failed;

  mf_mask_summary *summaries;
  int64_t summary_count, summaries_per_task;

  mf_tensor partial; /* [parts * B,H,S,Dv] */
  row_total *totals; /* [parts * B,H,S] */

  char *workspaces;                                     /* for each thread, a block and its scratch */
  size_t workspace_bytes, modifier_place, marker_place; /* the latter in a workspace */
} job;

static mf_status check_types(const mf_sdpa_args *args, mf_error *err) {
  mf_type type = args->q.type;
  if (!mf_has_kernels(type))
    return mf_fail(err, MF_EUNSUPPORTED, "q is %s, but must be float32, float16 or bfloat16",
                   mf_type_name(type));
  const struct {
    const char *name;
    const mf_tensor *tensor;
  } alike[] = {{"k", &args->k},
               {"v", &args->v},
               {"past_key", &args->past_key},
               {"past_value", &args->past_value},
               {"y", &args->y},
               {"present_key", &args->present_key},
               {"present_value", &args->present_value}};
  for (int i = 0; i < MF_COUNT(alike); i++) MF_TRY(mf_check_type(alike[i].name, alike[i].tensor, type, err));
  mf_type mask = args->mask.type;
  if (mask && mask != MF_BOOL && !(mf_type_is_float(mask) && mf_type_bits(mask) >= 16))
    return mf_fail(err, MF_EINVAL, "mask is %s, but must be bool, or of floats of 16 bits or more",
                   mf_type_name(mask));
  return mf_check_type("logsumexp", &args->logsumexp, MF_FLOAT32, err);
}

/* ---- Rows whose result is not finite ---- */

static bool has_zero_weights(const mf_sdpa_block *block, int r) {
  const mf_sdpa_call *call = block->call;
  const mf_sdpa_args *args = call->args;
  if (args->dead_row != MF_DEAD_ROW_RUNTIME) return args->dead_row == MF_DEAD_ROW_ZERO;
  mf_range visible = mf_sdpa_visible(args, call->n.keys, block->rows[r].query);
  return call->mask.type ? call->mask_reader->kills(&call->mask, args->mask_fill, block->in_mask[r], visible)
                         : visible.begin == visible.end;
}

static void fill_row(const mf_tensor *y, int64_t at, double value) {
  for (int64_t d = 0; d < y->shape[3]; d++) mf_tensor_set_float(y, at + d * y->strides[3], value);
}

/* Zero times each visible value: 0, but NaN where one is not finite. */
static void weigh_by_zero(const mf_sdpa_block *block, const mf_sdpa_row *row, int64_t at) {
  const mf_sdpa_call *call = block->call;
  const mf_tensor *y = &call->args->y;
  fill_row(y, at, 0);
  for (mf_range keys = mf_sdpa_visible(call->args, call->n.keys, row->query); keys.begin < keys.end;) {
    mf_sdpa_span span = mf_sdpa_span_of(block, true, keys);
    keys.begin += span.count;
    if (isfinite(call->kernel->longest_square(block, span))) continue;
    for (int64_t d = 0; d < call->n.value_size; d++) {
      const int64_t *strides = span.tensor->strides;
      int64_t j = 0;
      while (j < span.count &&
             isfinite(mf_tensor_float(span.tensor, span.at + j * strides[2] + d * strides[3])))
        j++;
      if (j < span.count) mf_tensor_set_float(y, at + d * y->strides[3], NAN);
    }
  }
}

/* A block gives a hidden key zero weight, and zero times an infinite value is NaN. A row alone reads only the
 * keys that it sees. */
static void attend_alone(const mf_sdpa_block *block, const mf_sdpa_row *row) {
  const mf_sdpa_call *call = block->call;
  mf_sdpa_block alone = {.call = call,
                         .scratch = block->scratch,
                         .modifier_scratch = block->modifier_scratch,
                         .marker_scratch = block->marker_scratch};
  mf_sdpa_task task = {.batch = block->batch,
                       .kv_head = block->kv_head,
                       .first_row = row->query * call->group + row->head % call->group,
                       .row_count = 1,
                       .keys = {0, call->n.keys}};
  mf_sdpa_block_load(&alone, &task, &call->args->y);
  mf_sdpa_block_attend(&alone, &task);
}

/* Finishes a row that has been written to y. */
static inline void settle(const mf_sdpa_block *block, int r, row_total total) {
  const mf_sdpa_row *row = &block->rows[r];
  const mf_sdpa_args *args = block->call->args;
  if (args->logsumexp.type)
    mf_tensor_set_float(&args->logsumexp,
                        mf_row_offset(args->logsumexp.strides, block->batch, row->head, row->query),
                        total.top + logf(total.sum));
  if (total.sum > 0) {
    if (!total.finite && args->causal) attend_alone(block, row);
  } else if (block->call->n.keys > 0 && !has_zero_weights(block, r)) {
    fill_row(&args->y, block->in_out[r], NAN);
  } else if (!total.finite) {
    weigh_by_zero(block, row, block->in_out[r]);
  }
}

/* ---- Tasks ---- */

static mf_sdpa_task task_at(const job *j, int64_t index) {
  const mf_sdpa_sizes *n = &j->call.n;
  /* Later blocks come first: under a causal mask they are the long ones. */
  int64_t block = j->blocks - 1 - index % j->blocks, part = index / j->blocks % j->parts,
          head = index / j->blocks / j->parts;
  int64_t first_row = mf_min(block * j->block_rows, j->last_block_row);
  int64_t end_row = first_row == j->last_block_row ? n->queries * j->call.group
                                                   : mf_min(first_row + j->block_rows, j->last_block_row);
  int64_t share = mf_ceil_div(j->keys.end - j->keys.begin, j->parts);
  return (mf_sdpa_task){
      .batch = head / n->kv_heads,
      .kv_head = head % n->kv_heads,
      .first_row = first_row,
      .row_count = (int)(end_row - first_row),
      .keys = {part == 0 ? 0 : mf_min(j->keys.begin + part * share, n->keys),
               part == j->parts - 1 ? n->keys : mf_min(j->keys.begin + (part + 1) * share, n->keys)},
      .appends =
          block == j->blocks - 1 && (j->call.args->present_key.type || j->call.args->present_value.type)};
}

static row_total total_of(const mf_sdpa_block *block, int row) {
  int lane = row * block->spread;
  return (row_total){block->top[lane], block->sum[lane], !isnan(block->poison[lane])};
}

/* The index of a row's results for one part, in `totals` and in the rows of `partial`. */
static int64_t partial_row(const job *j, int64_t part, int64_t batch, const mf_sdpa_row *row) {
  const mf_sdpa_sizes *n = &j->call.n;
  return ((part * n->batch + batch) * n->heads + row->head) * n->queries + row->query;
}

static void run_task(const job *j, mf_sdpa_block *block, int64_t index) {
  mf_sdpa_task task = task_at(j, index);
  int64_t part = index / j->blocks % j->parts, batches = j->call.n.batch;
  mf_tensor out = j->parts > 1 ? mf_tensor_slice(&j->partial, 0, part * batches, batches) : j->call.args->y;
  mf_sdpa_block_load(block, &task, &out);
  mf_sdpa_task next = index + 1 < j->tasks ? task_at(j, index + 1) : (mf_sdpa_task){0};
  mf_sdpa_block_prefetch(block, &next);
  mf_sdpa_block_attend(block, &task);
  for (int r = 0; r < task.row_count; r++)
    if (j->parts > 1)
      j->totals[partial_row(j, part, task.batch, &block->rows[r])] = total_of(block, r);
    else
      settle(block, r, total_of(block, r));
}

static mf_sdpa_block *open_workspace(const job *j, size_t thread) {
  mf_sdpa_block *block = (mf_sdpa_block *)(j->workspaces + thread * j->workspace_bytes);
  block->call = &j->call;
  block->scratch = block + 1;
  block->modifier_scratch = (char *)block + j->modifier_place;
  block->marker_scratch = (char *)block + j->marker_place;
  block->failed = false;
  block->scanned = (mf_sdpa_scan){0};
  return block;
}

/* A thread takes whole heads while there are plenty, so that their keys enter only its own cache. */
static void work(void *data, size_t thread) {
  job *j = data;
  mf_sdpa_block *block = open_workspace(j, thread);
  int64_t first = j->next_task;
  while (first < j->tasks) {
    int64_t count = mf_max(mf_min((j->tasks - first) / (3 * j->threads), j->blocks - first % j->blocks), 1);
    if (!atomic_compare_exchange_weak(&j->next_task, &first, first + count)) continue;
    for (int64_t index = first; index < first + count; index++) run_task(j, block, index);
    first = j->next_task;
  }
  if (block->failed) j->failed = true;
}

/* Weighs each part's result by its share of the row's softmax, and writes the sum to y. */
static row_total merge_row(const job *j, int64_t batch, const mf_sdpa_row *row, int64_t at) {
  int64_t size = j->call.n.value_size, first = partial_row(j, 0, batch, row),
          apart = partial_row(j, 1, batch, row) - first;
  const row_total *parts = j->totals + first;
  row_total total = {.top = -INFINITY, .finite = true};
  for (int64_t p = 0; p < j->parts; p++) total.top = fmaxf(total.top, parts[p * apart].top);
  for (int64_t p = 0; p < j->parts; p++)
    total.sum += parts[p * apart].sum * expf(parts[p * apart].top - total.top);
  float *merged = (float *)j->partial.data + first * size;
  for (int64_t p = 0; p < j->parts; p++) {
    float share =
        total.sum == 0 ? 0 : parts[p * apart].sum * expf(parts[p * apart].top - total.top) / total.sum;
    for (int64_t d = 0; d < size; d++) merged[d] = (p ? merged[d] : 0) + share * merged[p * apart * size + d];
    total.finite = total.finite && parts[p * apart].finite;
  }
  mf_tensor to = mf_sdpa_span_matrix((mf_sdpa_span){&j->call.args->y, at, 1});
  mf_tensor from = mf_tensor_over(merged, MF_FLOAT32, 2, to.shape);
  mf_tensor_copy(&to, &from);
  return total;
}

static void merge_parts(const job *j) {
  mf_sdpa_block *block = open_workspace(j, 0);
  for (int64_t index = 0; index < j->tasks; index++) {
    if (index / j->blocks % j->parts) continue;
    mf_sdpa_task task = task_at(j, index);
    mf_sdpa_block_load(block, &task, &j->call.args->y);
    for (int r = 0; r < task.row_count; r++)
      settle(block, r, merge_row(j, task.batch, &block->rows[r], block->in_out[r]));
  }
}

/* How many distinct rows the mask has along one of its first three axes. */
static int64_t mask_extent(const job *j, int axis) {
  return j->call.mask.strides[axis] ? j->call.mask.shape[axis] : 1;
}

static void summarize(void *data, size_t index) {
  const job *j = data;
  int64_t first = (int64_t)index * j->summaries_per_task, heads = mask_extent(j, 1),
          queries = mask_extent(j, 2);
  for (int64_t i = first; i < mf_min(first + j->summaries_per_task, j->summary_count); i++) {
    int64_t row = mf_row_offset(j->call.mask.strides, i / queries / heads, i / queries % heads, i % queries);
    j->summaries[i] = j->call.mask_reader->summarize(&j->call.mask, j->call.args->mask_fill, row);
  }
}

/* ---- Planning ---- */

static void plan_tasks(job *j, const mf_parallel *parallel) {
  const mf_sdpa_call *call = &j->call;
  const mf_sdpa_sizes *n = &call->n;
  int64_t rows = n->queries * call->group;
  j->keys = (mf_range){mf_sdpa_visible(call->args, n->keys, 0).begin,
                       mf_sdpa_visible(call->args, n->keys, n->queries - 1).end};
  j->block_rows = (int64_t)call->kernel->lanes * call->kernel->max_strips;
  /* A few rows beyond a whole strip cost less as a block of their own, unless their block can spread. */
  int64_t last = (rows - 1) % j->block_rows + 1, beyond = last % call->kernel->lanes;
  if (last > j->block_rows / 2 && beyond > 0 && beyond <= call->kernel->lanes / 4) last = beyond;
  j->last_block_row = rows - last;
  j->blocks = mf_ceil_div(j->last_block_row, j->block_rows) + 1;

  /* Few rows wait for memory, and take as long as several. */
  int64_t keys = j->keys.end - j->keys.begin, heads = n->batch * n->kv_heads;
  double worthwhile = (double)heads * (double)mf_max(rows, 8) * (double)keys *
                      (double)(n->head_size + n->value_size) / LEAST_THREAD_WORK;
  j->threads = mf_parallel_threads(parallel);
  if (worthwhile < (double)j->threads) j->threads = mf_max((int64_t)worthwhile, 1);

  /* Threads get equal shares of heads, or of blocks if those are all of one size. */
  int64_t whole = heads * j->blocks, alike = rows % j->block_rows ? heads : whole;
  j->parts = 1;
  while (n->value_size > 0 && !call->variant.is_pointwise && alike * j->parts % j->threads &&
         whole * j->parts < 4 * j->threads && (j->parts + 1) * LEAST_PART_KEYS <= keys)
    j->parts++;
  j->tasks = whole * j->parts;
  j->threads = mf_min(j->threads, j->tasks);
}

static void plan_summaries(job *j) {
  mf_sdpa_call *call = &j->call;
  if (!call->args->mask.type) return;
  const mf_sdpa_sizes *n = &call->n;
  mf_tensor_broadcast(&call->args->mask, 4, (int64_t[]){n->batch, n->heads, n->queries, n->keys},
                      &call->mask);
  j->summary_count = 1;
  for (int axis = 2; axis >= 0; axis--) {
    call->summary_strides[axis] = mask_extent(j, axis) > 1 ? j->summary_count : 0;
    j->summary_count *= mask_extent(j, axis);
  }
  j->summaries_per_task = SUMMARY_ENTRIES / (n->keys + 1) + 1;
}

/* Adds room for `count` items to a total that sticks at SIZE_MAX, and returns where they start. */
static size_t reserve(size_t *total, int64_t count, size_t size) {
  size_t start = *total, bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || __builtin_add_overflow(start, bytes, total) ||
      *total > SIZE_MAX / 2)
    *total = SIZE_MAX;
  else
    *total = (*total + MF_CACHE_LINE - 1) / MF_CACHE_LINE * MF_CACHE_LINE;
  return start;
}

/* All the call's memory is one allocation, which the caller frees; none of it needs clearing. */
static void *allocate(job *j) {
  const mf_sdpa_sizes *n = &j->call.n;
  const int64_t shape[] = {j->parts > 1 ? j->parts * n->batch : 0, n->heads, n->queries, n->value_size};
  int64_t rows = shape[0] * shape[1] * shape[2];
  j->workspace_bytes = sizeof(mf_sdpa_block) + j->call.kernel->scratch_bytes(n);
  const mf_modifier *modifier = j->call.variant.modifier;
  if (modifier) {
    j->modifier_place = reserve(&j->workspace_bytes, 1, j->call.modifier_kernel->scratch_bytes(modifier));
    j->marker_place =
        reserve(&j->workspace_bytes, modifier->has_bounds, j->call.marker->scratch_bytes(modifier));
  }
  size_t total = 0;
  reserve(&total, j->threads, j->workspace_bytes);
  size_t summaries = reserve(&total, j->summary_count, sizeof *j->summaries);
  size_t totals = reserve(&total, rows, sizeof *j->totals);
  size_t partial = reserve(&total, rows, (size_t)n->value_size * sizeof(float));
  char *memory = total == SIZE_MAX ? NULL : malloc(total + MF_CACHE_LINE);
  if (!memory) return NULL;
  j->workspaces = mf_first_cache_line(memory);
  if (j->summary_count) j->call.summaries = j->summaries = (mf_mask_summary *)(j->workspaces + summaries);
  j->totals = (row_total *)(j->workspaces + totals);
  j->partial = mf_tensor_over(j->workspaces + partial, MF_FLOAT32, 4, shape);
  return memory;
}

mf_status mf_sdpa_check_for_kernel(const mf_sdpa_args *args, mf_sdpa_sizes *sizes, mf_error *err) {
  MF_TRY(mf_sdpa_check(args, sizes, err));
  MF_TRY(check_types(args, err));
  if (mf_max(sizes->head_size, sizes->value_size) > MAX_SIZE)
    return mf_fail(err, MF_ELIMIT, "the last axes of q and v may be at most %d long", MAX_SIZE);
  return MF_OK;
}

mf_status mf_sdpa_on(mf_isa isa, const mf_sdpa_args *args, const mf_sdpa_changes *changes,
                     const mf_parallel *parallel, mf_error *err) {
  job j = {.call = {.args = args,
                    .kernel = MF_SIMD_PICK(mf_sdpa_kernel, isa),
                    .mask_reader = MF_SIMD_PICK(mf_mask_reader, isa),
                    .modifier_kernel = MF_SIMD_PICK(mf_modifier_kernel, isa),
                    .marker = MF_SIMD_PICK(mf_tile_marker, isa)}};
  if (changes) j.call.variant = *changes;
  const mf_sdpa_sizes *n = &j.call.n;
  MF_TRY(mf_sdpa_check_for_kernel(args, &j.call.n, err));
  if (n->batch == 0 || n->heads == 0 || n->queries == 0) {
    mf_sdpa_append(&args->present_key, &args->past_key, &args->k);
    mf_sdpa_append(&args->present_value, &args->past_value, &args->v);
    return MF_OK;
  }
  j.call.group = n->heads / n->kv_heads;
  plan_tasks(&j, parallel);
  plan_summaries(&j);
  void *memory = allocate(&j);
  if (!memory) return mf_fail_memory(err);
  if (j.summary_count)
    mf_parallel_for(parallel, (size_t)mf_ceil_div(j.summary_count, j.summaries_per_task), summarize, &j);
  mf_parallel_for(parallel, (size_t)j.threads, work, &j);
  if (j.parts > 1) merge_parts(&j);
  free(memory);
  return j.failed ? mf_fail(err, MF_ELIMIT, MF_MODIFIER_FAILED) : MF_OK;
}

mf_status mf_sdpa(const mf_sdpa_args *args, const mf_parallel *parallel, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  return mf_sdpa_on(mf_isa_best(), args, NULL, parallel, err);
}
