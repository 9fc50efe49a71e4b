/* mf_bench: times one model or two, as a whole and by segment. Every figure is the least of many runs, since
 * noise only ever adds. */
#include "base/clock.h"
#include "engine/json.h"
#include "workbench/text.h"
#include "workbench/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MODELS = 2, USUAL_SIZE = 128, LEAST_RUNS = 3, ROWS_SHOWN = 20 };

typedef struct {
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
  mf_model_trial *trial;
  subject subjects[MOST_MODELS];
  int count, runs;
  mf_sample sample;
  MF_VEC(row *) rows;
} benchmark;

/* ---- Measuring ---- */

static mf_status plan_subject(mf_arena *arena, const mf_model *model, subject *out, mf_error *err) {
  if (mf_plan_new(model, 0, &out->plan, err) != MF_OK) return mf_error_prefix(err, "%s", model->title);
  while (mf_plan_segment(out->plan, out->segment_count)) out->segment_count++;
  out->segment_seconds = MF_NEW(arena, double, out->segment_count);
  if (!out->segment_seconds) return mf_fail_memory(err);
  out->seconds = INFINITY;
  for (int i = 0; i < out->segment_count; i++) out->segment_seconds[i] = INFINITY;
  return MF_OK;
}

static mf_status time_subject(benchmark *work, int which, mf_error *err) {
  subject *timed = &work->subjects[which];
  mf_run_options options = work->trial->running;
  options.timed = true;
  double start = mf_seconds();
  if (mf_plan_run(timed->plan, work->sample.inputs, &options, &(mf_named_tensors){0}, err) != MF_OK)
    return mf_error_prefix(err, "%s, on %s", work->trial->models[which]->title, work->sample.sizes);
  timed->seconds = fmin(timed->seconds, mf_seconds() - start);
  for (int i = 0; i < timed->segment_count; i++)
    timed->segment_seconds[i] = fmin(timed->segment_seconds[i], mf_plan_segment(timed->plan, i)->seconds);
  return MF_OK;
}

/* The sizes that are not given halve until the model takes them, as a short table of positions may demand. */
static mf_status choose_inputs(benchmark *work, mf_error *err) {
  const mf_trial_settings *settings = &work->trial->settings;
  if (settings->feed) {
    work->sample = (mf_sample){.inputs = *settings->feed, .sizes = settings->feed_name};
    return MF_OK;
  }
  mf_sample_options options = work->trial->sampling;
  mf_status status = MF_EINVAL;
  for (options.usual_size = USUAL_SIZE; status == MF_EINVAL && options.usual_size > 0;
       options.usual_size /= 2) {
    MF_TRY(mf_sample_inputs(work->trial->arena, work->trial->models[0], &options, &work->sample, err));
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
  mf_arena *arena = work->trial->arena;
  const char *label = segment->nodes[0]->op_type;
  for (int i = 1; i < segment->node_count; i++)
    label = mf_format(arena, "%s %s", label, segment->nodes[i]->op_type);
  if (work->trial->settings.every_segment)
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
  if (work->rows.count && !work->trial->settings.every_segment)
    qsort(work->rows.items, (size_t)work->rows.count, sizeof(row *), slowest_first);
  return MF_OK;
}

/* ---- Showing ---- */

static void print_row(const benchmark *work, const row *shown, mf_style style) {
  for (int which = 0; which < work->count; which++) {
    if (shown->counts[which])
      mf_say(work->trial->result->text, style, "%11.3f %6d", 1e3 * shown->seconds[which],
             shown->counts[which]);
    else
      mf_say(work->trial->result->text, style, "%11s %6s", "-", "-");
  }
  mf_say(work->trial->result->text, style, "  %-10s  %s\n", shown->scheduler, shown->label);
}

static void print_table(const benchmark *work) {
  mf_say(work->trial->result->text, MF_STYLE_PLAIN, "%s; threads: %d; least of %d runs\n\n",
         work->sample.sizes, work->trial->running.parallel->threads, work->runs);
  row rest = {.scheduler = "", .label = "all others"}, whole = {.scheduler = "", .label = "a whole run"};
  for (int which = 0; which < work->count; which++) {
    mf_say(work->trial->result->text, MF_STYLE_BOLD, "%11s %6s",
           work->count == 1 ? "ms"
           : which          ? "OTHER ms"
                            : "IN ms",
           "count");
    whole.counts[which] = work->subjects[which].segment_count;
    whole.seconds[which] = work->subjects[which].seconds;
  }
  mf_say(work->trial->result->text, MF_STYLE_BOLD, "  %-10s  %s\n", "scheduler", "ops");
  int shown = work->trial->settings.every_segment || work->rows.count <= ROWS_SHOWN + 1 ? work->rows.count
                                                                                        : ROWS_SHOWN;
  for (int i = 0; i < work->rows.count; i++) {
    if (i < shown) print_row(work, work->rows.items[i], MF_STYLE_PLAIN);
    for (int which = 0; i >= shown && which < work->count; which++) {
      rest.counts[which] += work->rows.items[i]->counts[which];
      rest.seconds[which] += work->rows.items[i]->seconds[which];
    }
  }
  if (shown < work->rows.count) print_row(work, &rest, MF_STYLE_DIM);
  print_row(work, &whole, MF_STYLE_BOLD);
  if (work->count == 2)
    mf_say(work->trial->result->text, MF_STYLE_PLAIN, "\n%s is %.2f times as fast as %s\n",
           work->trial->models[1]->title, whole.seconds[0] / whole.seconds[1], work->trial->models[0]->title);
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
  return json_pack("{so sf so}", "path", mf_json_string(work->trial->models[which]->title), "seconds",
                   work->subjects[which].seconds, "segments", segments);
}

static json_t *benchmark_json(const benchmark *work) {
  json_t *models = work->count == 1 ? json_pack("[o]", subject_json(work, 0))
                                    : json_pack("[oo]", subject_json(work, 0), subject_json(work, 1));
  return json_pack("{so si si so}", "inputs", mf_json_string(work->sample.sizes), "threads",
                   work->trial->running.parallel->threads, "runs", work->runs, "models", models);
}

static mf_status measure_and_show(benchmark *work, mf_error *err) {
  mf_model_trial *trial = work->trial;
  for (int i = 0; i < work->count; i++)
    MF_TRY(plan_subject(trial->arena, trial->models[i], &work->subjects[i], err));
  MF_TRY(choose_inputs(work, err));
  MF_TRY(measure(work, trial->settings.seconds ? *trial->settings.seconds : 1, err));
  MF_TRY(fold(work, err));
  print_table(work);
  return mf_result_set_json(trial->result, benchmark_json(work), err);
}

static mf_status bench(mf_model_trial *trial, mf_error *err) {
  benchmark work = {.trial = trial, .count = trial->count};
  mf_status status = measure_and_show(&work, err);
  for (int i = 0; i < work.count; i++) mf_plan_free(work.subjects[i].plan);
  return status;
}

mf_status mf_bench(mf_model *model, mf_model *other, const mf_trial_settings *settings, mf_result **out,
                   mf_error *err) {
  return mf_try_models(model, other, settings, bench, out, err);
}
