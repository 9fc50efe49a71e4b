/* moonfuse bench: times one model or two, as a whole and by segment. Every figure is the least of many runs,
 * since noise only ever adds. */
#include "base/clock.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/running.h"
#include "engine/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MODELS = 2, USUAL_SIZE = 128, LEAST_RUNS = 3, LONGEST_SECONDS = 3600, ROWS_SHOWN = 20 };

typedef struct {
  mf_model *model;
  mf_plan *plan;
  int segment_count;
  double seconds, *segment_seconds;
} subject;

/* Segments of one scheduler and the same ops, in each model. */
typedef struct {
  const char *scheduler, *label;
  int position; /* among the rows as they were made */
  int counts[MOST_MODELS];
  double seconds[MOST_MODELS];
} row;

typedef struct {
  cli_call *call;
  subject subjects[MOST_MODELS];
  int count, runs;
  mf_pool *pool;
  mf_sample sample;
  MF_VEC(row *) rows;
} benchmark;

/* ---- Measuring ---- */

static mf_status load_subject(cli_call *call, const char *path, subject *out, mf_error *err) {
  MF_TRY(cli_load_model(path, &out->model, err));
  if (mf_plan_new(out->model, 0, &out->plan, err) != MF_OK) return mf_error_prefix(err, "%s", path);
  while (mf_plan_segment(out->plan, out->segment_count)) out->segment_count++;
  out->segment_seconds = MF_NEW(&call->arena, double, out->segment_count);
  if (!out->segment_seconds) return mf_fail_memory(err);
  out->seconds = INFINITY;
  for (int i = 0; i < out->segment_count; i++) out->segment_seconds[i] = INFINITY;
  return MF_OK;
}

static mf_status time_subject(benchmark *work, int which, mf_error *err) {
  subject *timed = &work->subjects[which];
  mf_run_options options = {.parallel = mf_pool_parallel(work->pool), .timed = true};
  double start = mf_seconds();
  if (mf_plan_run(timed->plan, work->sample.inputs, &options, &(mf_named_tensors){0}, err) != MF_OK)
    return mf_error_prefix(err, "%s, on %s", work->call->operands.items[which], work->sample.sizes);
  timed->seconds = fmin(timed->seconds, mf_seconds() - start);
  for (int i = 0; i < timed->segment_count; i++)
    timed->segment_seconds[i] = fmin(timed->segment_seconds[i], mf_plan_segment(timed->plan, i)->seconds);
  return MF_OK;
}

/* The sizes that are not given halve until the model takes them, as a short table of positions may demand. */
static mf_status choose_inputs(benchmark *work, mf_sample_options options, mf_error *err) {
  if (cli_has(work->call, "feed")) {
    work->sample.sizes = cli_value(work->call, "feed", NULL);
    return cli_feed(work->call, work->subjects->model, &work->sample.inputs, err);
  }
  mf_status status = MF_EINVAL;
  for (options.usual_size = USUAL_SIZE; status == MF_EINVAL && options.usual_size > 0;
       options.usual_size /= 2) {
    MF_TRY(mf_sample_inputs(&work->call->arena, work->subjects->model, &options, &work->sample, err));
    if (!*work->sample.sizes) work->sample.sizes = "made-up inputs";
    status = time_subject(work, 0, err);
  }
  return status;
}

/* The models take turns, so that a busy moment costs both alike. */
static mf_status measure(benchmark *work, double seconds, mf_error *err) {
  for (double end = mf_seconds() + seconds; work->runs < LEAST_RUNS || mf_seconds() < end; work->runs++)
    for (int which = 0; which < work->count; which++) MF_TRY(time_subject(work, which, err));
  return MF_OK;
}

/* ---- Folding ---- */

static row *row_for(benchmark *work, mf_map *known, const mf_segment *segment) {
  mf_arena *arena = &work->call->arena;
  const char *label = cli_segment_ops(arena, segment);
  if (label && cli_has(work->call, "segments"))
    label =
        mf_arena_printf(arena, "%s \"%s\"", label, mf_node_label(segment->nodes[segment->node_count - 1]));
  const char *key = label ? mf_arena_printf(arena, "%s %s", segment->scheduler, label) : NULL;
  void **slot = key ? mf_map_slot(known, arena, key, strlen(key)) : NULL;
  if (!slot || *slot) return slot ? *slot : NULL;
  row *made = mf_arena_copy(
      arena, &(row){.scheduler = segment->scheduler, .label = label, .position = work->rows.count}, 1,
      sizeof(row));
  return made && MF_PUSH(arena, &work->rows, made) ? (*slot = made) : NULL;
}

static int slowest_first(const void *first, const void *second) {
  const row *a = *(row *const *)first, *b = *(row *const *)second;
  double lead = fmax(a->seconds[0], a->seconds[1]) - fmax(b->seconds[0], b->seconds[1]);
  return lead > 0 ? -1 : lead < 0 ? 1 : a->position - b->position;
}

static mf_status fold(benchmark *work, mf_error *err) {
  mf_map known = {0};
  for (int which = 0; which < work->count; which++)
    for (int i = 0; i < work->subjects[which].segment_count; i++) {
      row *folded = row_for(work, &known, mf_plan_segment(work->subjects[which].plan, i));
      if (!folded) return mf_fail_memory(err);
      folded->counts[which]++;
      folded->seconds[which] += work->subjects[which].segment_seconds[i];
    }
  if (work->rows.count && !cli_has(work->call, "segments"))
    qsort(work->rows.items, (size_t)work->rows.count, sizeof(row *), slowest_first);
  return MF_OK;
}

/* ---- Showing ---- */

static void print_row(const benchmark *work, const row *shown, cli_style style) {
  for (int which = 0; which < work->count; which++) {
    if (shown->counts[which])
      cli_print(stdout, style, "%11.3f %6d", 1e3 * shown->seconds[which], shown->counts[which]);
    else
      cli_print(stdout, style, "%11s %6s", "-", "-");
  }
  cli_print(stdout, style, "  %-10s  %s\n", shown->scheduler, shown->label);
}

static void print_table(const benchmark *work) {
  cli_print(stdout, CLI_PLAIN, "%s; threads: %d; least of %d runs\n\n", work->sample.sizes,
            mf_pool_parallel(work->pool)->threads, work->runs);
  row rest = {.scheduler = "", .label = "all others"}, whole = {.scheduler = "", .label = "a whole run"};
  for (int which = 0; which < work->count; which++) {
    cli_print(stdout, CLI_BOLD, "%11s %6s", work->count == 1 ? "ms" : which ? "OTHER ms" : "IN ms", "count");
    whole.counts[which] = work->subjects[which].segment_count;
    whole.seconds[which] = work->subjects[which].seconds;
  }
  cli_print(stdout, CLI_BOLD, "  %-10s  %s\n", "scheduler", "ops");
  int shown =
      cli_has(work->call, "segments") || work->rows.count <= ROWS_SHOWN + 1 ? work->rows.count : ROWS_SHOWN;
  for (int i = 0; i < work->rows.count; i++) {
    if (i < shown) print_row(work, work->rows.items[i], CLI_PLAIN);
    for (int which = 0; i >= shown && which < work->count; which++) {
      rest.counts[which] += work->rows.items[i]->counts[which];
      rest.seconds[which] += work->rows.items[i]->seconds[which];
    }
  }
  if (shown < work->rows.count) print_row(work, &rest, CLI_DIM);
  print_row(work, &whole, CLI_BOLD);
  if (work->count == 2)
    cli_print(stdout, CLI_PLAIN, "\n%s is %.2f times as fast as %s\n", work->call->operands.items[1],
              whole.seconds[0] / whole.seconds[1], work->call->operands.items[0]);
}

static json_t *subject_json(const benchmark *work, int which) {
  json_t *segments = json_array();
  MF_EACH (item, &work->rows) {
    const row *folded = *item;
    if (!folded->counts[which]) continue;
    json_t *entry =
        json_pack("{ss so si sf}", "scheduler", folded->scheduler, "ops", mf_json_string(folded->label),
                  "count", folded->counts[which], "seconds", folded->seconds[which]);
    if (json_array_append_new(segments, entry) == 0) continue;
    json_decref(segments);
    return NULL;
  }
  return json_pack("{so sf so}", "path", mf_json_string(work->call->operands.items[which]), "seconds",
                   work->subjects[which].seconds, "segments", segments);
}

static json_t *benchmark_json(const benchmark *work) {
  json_t *models = work->count == 1 ? json_pack("[o]", subject_json(work, 0))
                                    : json_pack("[oo]", subject_json(work, 0), subject_json(work, 1));
  return json_pack("{so si si so}", "inputs", mf_json_string(work->sample.sizes), "threads",
                   mf_pool_parallel(work->pool)->threads, "runs", work->runs, "models", models);
}

static mf_status bench(benchmark *work, mf_error *err) {
  cli_call *call = work->call;
  double seconds = 1;
  mf_sample_options options;
  MF_TRY(cli_number(call, "seconds", 0, LONGEST_SECONDS, &seconds, err));
  MF_TRY(cli_sample_options(call, &options, err));
  MF_TRY(cli_pool(call, &work->pool, err));
  for (int i = 0; i < work->count; i++)
    MF_TRY(load_subject(call, call->operands.items[i], &work->subjects[i], err));
  MF_TRY(choose_inputs(work, options, err));
  MF_TRY(measure(work, seconds, err));
  MF_TRY(fold(work, err));
  if (cli_has(call, "json")) return cli_print_json(benchmark_json(work), err);
  print_table(work);
  return MF_OK;
}

static mf_status run(cli_call *call, mf_error *err) {
  benchmark work = {.call = call, .count = call->operands.count};
  mf_status status = bench(&work, err);
  for (int i = 0; i < work.count; i++) {
    mf_plan_free(work.subjects[i].plan);
    mf_model_free(work.subjects[i].model);
  }
  mf_pool_free(work.pool);
  return status;
}

const cli_command cli_bench = {
    .name = "bench",
    .summary = "time one model or two, by segment",
    .operands = "IN [OTHER]",
    .min_operands = 1,
    .max_operands = MOST_MODELS,
    .description =
        "Times each model on moonfuse's executor, and adds up the segments that hold the same ops. In\n"
        "the inputs that it makes up, a batch is 1 and other named sizes are 128, or less if need be.",
    .example = "moonfuse bench model.onnx fused.onnx --size sequence=1 --size past=2048",
    .flags =
        (const cli_flag[]){CLI_FLAGS_INPUTS,
                           {.name = "seconds", .argument = "S", .help = "how long to measure; 1 by default"},
                           {.name = "segments", .help = "list every segment, in running order"},
                           CLI_FLAG_THREADS,
                           CLI_FLAG_JSON,
                           {0}},
    .run = run};
