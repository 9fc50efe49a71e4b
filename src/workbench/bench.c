/* mf_bench: times one model or two, and adds up the parts that hold the same ops. */
#include "engine/json.h"
#include "workbench/text.h"
#include "workbench/timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MODELS = 2, ROWS_SHOWN = 20 };

/* Parts of one scheduler and the same ops, in each model. */
typedef struct {
  const char *scheduler, *label;
  int position; /* among the rows as they were made */
  int counts[MOST_MODELS];
  double seconds[MOST_MODELS];
} row;

typedef struct {
  mf_model_trial *trial;
  mf_timing timing;
  int count;
  const char *titles[MOST_MODELS];
  double reference_shares[MOST_MODELS];
  MF_VEC(row *) rows;
} benchmark;

/* ---- Folding ---- */

static row *row_for(benchmark *work, mf_map *known, const mf_timed_part *part) {
  mf_arena *arena = work->trial->arena;
  const char *label =
      work->trial->settings.every_segment ? mf_format(arena, "%s \"%s\"", part->ops, part->name) : part->ops;
  const char *key = mf_format(arena, "%s %s", part->scheduler, label);
  void **slot = mf_map_slot(known, arena, key, strlen(key));
  if (!slot || *slot) return slot ? *slot : NULL;
  row *made =
      mf_arena_copy(arena, &(row){.scheduler = part->scheduler, .label = label, .position = work->rows.count},
                    1, sizeof(row));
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
    MF_EACH (part, &work->timing.models[which].parts) {
      row *folded = row_for(work, &known, part);
      if (!folded) return mf_fail_memory(err);
      folded->counts[which]++;
      folded->seconds[which] += part->seconds;
    }
  if (work->rows.count && !work->trial->settings.every_segment)
    qsort((void *)work->rows.items, (size_t)work->rows.count, sizeof(row *), slowest_first);
  return MF_OK;
}

/* ---- Showing ---- */

static void print_row(const benchmark *work, const row *shown, mf_style style) {
  FILE *out = work->trial->result->text;
  for (int which = 0; which < work->count; which++) {
    if (shown->counts[which])
      mf_say(out, style, "%11.3f %6d", 1e3 * shown->seconds[which], shown->counts[which]);
    else
      mf_say(out, style, "%11s %6s", "-", "-");
  }
  mf_say(out, style, "  %-10s  %s\n", shown->scheduler, shown->label);
}

static void print_table(const benchmark *work) {
  const mf_model_trial *trial = work->trial;
  FILE *out = trial->result->text;
  mf_say(out, MF_STYLE_PLAIN, "%s; threads: %d; least of %d runs%s%s\n\n", work->timing.sample.sizes,
         trial->running.parallel->threads, work->timing.runs, trial->settings.runtime ? " on " : "",
         trial->settings.runtime ? mf_trial_runtime_name(trial) : "");
  row rest = {.scheduler = "", .label = "all others"}, whole = {.scheduler = "", .label = "a whole run"};
  for (int which = 0; which < work->count; which++) {
    mf_say(out, MF_STYLE_BOLD, "%11s %6s", work->count == 1 ? "ms" : which ? "OTHER ms" : "IN ms", "count");
    whole.counts[which] = work->timing.models[which].parts.count;
    whole.seconds[which] = work->timing.models[which].seconds;
  }
  mf_say(out, MF_STYLE_BOLD, "  %-10s  %s\n", "scheduler", "ops");
  int shown =
      trial->settings.every_segment || work->rows.count <= ROWS_SHOWN + 1 ? work->rows.count : ROWS_SHOWN;
  for (int i = 0; i < work->rows.count; i++) {
    if (i < shown) print_row(work, work->rows.items[i], MF_STYLE_PLAIN);
    for (int which = 0; i >= shown && which < work->count; which++) {
      rest.counts[which] += work->rows.items[i]->counts[which];
      rest.seconds[which] += work->rows.items[i]->seconds[which];
    }
  }
  if (shown < work->rows.count) print_row(work, &rest, MF_STYLE_DIM);
  print_row(work, &whole, MF_STYLE_BOLD);
}

static double speed_up(const benchmark *work) {
  return work->timing.models[0].seconds / fmax(work->timing.models[1].seconds, 1e-9);
}

static void print_verdict(benchmark *work) {
  bool misleads = false;
  for (int which = 0; which < work->count; which++) {
    work->reference_shares[which] =
        mf_warn_of_reference(work->trial, &work->timing.models[which], work->titles[which]);
    misleads |= work->reference_shares[which] >= MF_MISLEADING_SHARE;
  }
  if (work->count == 2)
    mf_say(work->trial->result->text, MF_STYLE_PLAIN, "\n%s is %.*f times as fast as %s%s\n", work->titles[1],
           speed_up(work) < 0.1 ? 4 : 2, speed_up(work), work->titles[0],
           misleads ? ", but only on this executor" : "");
}

static json_t *model_json(const benchmark *work, int which) {
  json_t *segments = json_array();
  MF_EACH (item, &work->rows) {
    const row *folded = *item;
    if (!folded->counts[which]) continue;
    segments = mf_json_append(segments, json_pack("{ss so si sf}", "scheduler", folded->scheduler, "ops",
                                                  mf_json_string(folded->label), "count",
                                                  folded->counts[which], "seconds", folded->seconds[which]));
  }
  return json_pack("{so sf sf so}", "path", mf_json_string(work->trial->models[which]->title), "seconds",
                   work->timing.models[which].seconds, "reference_share", work->reference_shares[which],
                   "segments", segments);
}

static json_t *benchmark_json(const benchmark *work) {
  json_t *models = json_array();
  for (int which = 0; which < work->count; which++) models = mf_json_append(models, model_json(work, which));
  json_t *json =
      json_pack("{so ss si si so}", "inputs", mf_json_string(work->timing.sample.sizes), "runtime",
                mf_trial_runtime_name(work->trial), "threads", work->trial->running.parallel->threads, "runs",
                work->timing.runs, "models", models);
  return work->count == 2 ? mf_json_set(json, "speedup", json_real(speed_up(work))) : json;
}

static mf_status bench(mf_model_trial *trial, mf_error *err) {
  benchmark work = {.trial = trial, .count = trial->count};
  for (int which = 0; which < work.count; which++) work.titles[which] = trial->models[which]->title;
  if (trial->settings.provider)
    work.titles[1] = mf_format(trial->arena, "%s with the provider", work.titles[1]);
  else if (work.count == 2 && strcmp(work.titles[0], work.titles[1]) == 0)
    memcpy((void *)work.titles, (const char *[]){"the first", "the second"}, sizeof work.titles);
  MF_TRY(mf_time_models(trial, &work.timing, err));
  MF_TRY(fold(&work, err));
  print_table(&work);
  print_verdict(&work);
  return mf_result_set_json(trial->result, benchmark_json(&work), err);
}

mf_status mf_bench(mf_model *model, mf_model *other, const mf_trial_settings *settings, mf_result **out,
                   mf_error *err) {
  return mf_try_models(model, !other && settings && settings->provider ? model : other, settings, bench, NULL,
                       out, err);
}
