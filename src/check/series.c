#include "check/series.h"

#include <math.h>
#include <string.h>

enum {
  BRIEF_TRIALS = 2,
  ESSENTIAL_TRIALS = 8,
  SUSPECT_TRIALS = 2,
  ENOUGH_ELEMENTS = 200, /* with fewer compared, as for scalars, the trials are repeated */
  MOST_ROUNDS = 6,
  LONGEST_STRETCH = 1 << 16
};

/* In the units of mf_sizing_work. */
static const double SERIES_BUDGET = 3e5, STRETCH_BUDGET = 1e5, LARGEST_TRIAL = 4e7;

typedef enum { USUAL, REVERSED, ONES } size_choice;

/* Those that catch the most come first. A wrong attention scale shows only near 1, a wrong epsilon only far
 * below it, and a soft cap only far above. */
static const struct {
  size_choice sizes;
  mf_draw_style style;
} trials[] = {
    {USUAL, {.magnitude = 1}},
    {REVERSED, {.magnitude = 1, .kind = MF_DRAW_POSITIVE, .mask = MF_MASK_INFINITY}},
    {USUAL, {.magnitude = 1e-6}},
    {USUAL, {.magnitude = 3, .mask = MF_MASK_INFINITY, .lone_row = MF_ROW_HIDDEN}},
    {USUAL, {.magnitude = 1e4, .lone_row = MF_ROW_KEPT}},
    {ONES, {.magnitude = 1}},
    {USUAL, {.magnitude = 0.5, .mask = MF_MASK_LOWEST, .lone_row = MF_ROW_HIDDEN}},
    {USUAL, {.magnitude = 15}},
    {USUAL, {.magnitude = 1, .kind = MF_DRAW_TIES}},
    {USUAL, {.magnitude = 2e-3}},
    {USUAL, {.magnitude = 100, .mask = MF_MASK_LOWEST}},
    {USUAL, {.magnitude = 1, .kind = MF_DRAW_MIXED}},
    {USUAL, {.magnitude = 1e-6, .kind = MF_DRAW_ZEROS}},
};

/* Where the original will not run at the first sizes, it may need equal ones, multiples or larger ones. */
static const mf_size_pattern starts[] = {{.first = 2, .step = 1}, {.first = 4},  {.first = 4, .step = 4},
                                         {.first = 12},           {.first = 32}, {.first = 1}};

/* Tried in turn while the original refuses its integers, which then are indices. */
static const int64_t integer_limits[] = {0, 8, 4, 3, 2, 1};

typedef struct {
  mf_series *series;
  const mf_region *region;
  mf_size_pattern usual;
  int usual_limit; /* the first of integer_limits that the original took at the usual sizes */
  bool has_integers;
  uint64_t seed;
  double spent;
  int64_t compared;
  bool ran; /* the original accepted the last trial */
} runner;

static bool is_decided(const runner *r) { return r->series->verdict == MF_REJECTED || r->series->final; }

double mf_series_work(mf_sizing *sizing) {
  for (int i = 0; i < MF_COUNT(starts); i++)
    if (mf_sizing_choose(sizing, starts[i])) return mf_sizing_work(sizing);
  return INFINITY;
}

static mf_status record(runner *r, const mf_trial_outcome *outcome, mf_error *err) {
  mf_series *series = r->series;
  if (outcome->result == MF_TRIAL_AGREED || (outcome->result == MF_TRIAL_VOID && series->why)) return MF_OK;
  if (outcome->result == MF_TRIAL_DIFFERED) series->verdict = MF_REJECTED;
  series->final = outcome->result == MF_TRIAL_UNSUPPORTED;
  series->why = mf_arena_printf(series->arena, "%s%s",
                                outcome->result == MF_TRIAL_VOID ? "the original ran on no sample: " : "",
                                outcome->why);
  return series->why ? MF_OK : mf_fail_memory(err);
}

static mf_status try_trial(runner *r, mf_size_pattern sizes, mf_draw_style style, double most_work,
                           mf_error *err) {
  mf_series *series = r->series;
  r->ran = false;
  if (is_decided(r) || !mf_sizing_choose(series->sizing, sizes)) return MF_OK;
  double work = mf_sizing_work(series->sizing);
  if (work > most_work) return MF_OK;
  r->spent += work;
  mf_recipe recipe = {style, series->real_weights, ++r->seed};
  mf_trial_outcome outcome;
  int limit = r->usual_limit;
  for (;; limit++) {
    mf_arena_reset(series->trial);
    recipe.style.integer_limit = integer_limits[limit];
    mf_trial trial = {
        .region = r->region, .sizing = series->sizing, .recipe = recipe, .arena = series->trial};
    MF_TRY(mf_trial_run(&trial, series->rerun, &outcome, err));
    if (outcome.result != MF_TRIAL_VOID || !r->has_integers || limit + 1 == MF_COUNT(integer_limits)) break;
  }
  if (outcome.result == MF_TRIAL_DIFFERED && !mf_sizing_is_possible(series->sizing)) {
    series->by_model = true;
    return MF_OK;
  }
  r->ran = outcome.result != MF_TRIAL_VOID;
  if (r->ran && !r->compared) r->usual_limit = limit;
  /* Many ops cannot take an empty tensor; but attention must take an empty cache. */
  bool empty = sizes.has_knob && !sizes.size;
  if (empty && outcome.refusing && mf_node_kind(outcome.refusing) != MF_KIND_ATTENTION) return MF_OK;
  if (recipe.style.kind != MF_DRAW_ZEROS && !sizes.has_knob && sizes.first == r->usual.first)
    r->compared += outcome.compared;
  if (outcome.result == MF_TRIAL_DIFFERED) {
    series->has_suspect = true;
    series->suspect_sizes = sizes;
    series->suspect = style;
  }
  return record(r, &outcome, err);
}

static mf_status try_listed(runner *r, int index, mf_error *err) {
  mf_size_pattern sizes = trials[index].sizes == ONES ? (mf_size_pattern){.first = 1} : r->usual;
  sizes.other = trials[index].sizes == REVERSED;
  return try_trial(r, sizes, trials[index].style, LARGEST_TRIAL, err);
}

static mf_status try_knob(runner *r, int knob, int64_t size, double most_work, mf_error *err) {
  mf_size_pattern sizes = r->usual;
  sizes.has_knob = true;
  sizes.knob = knob;
  sizes.size = size;
  return try_trial(r, sizes, trials[0].style, most_work, err);
}

/* ---- Trials that only some regions call for ---- */

/* Each size alone is 1, as in decoding or broadcasting, and each part of a concatenation empty. */
static mf_status try_corners(runner *r, mf_error *err) {
  const mf_sizing *sizing = r->series->sizing;
  for (int i = 0; i < sizing->free_knobs && r->spent < 2 * SERIES_BUDGET; i++) {
    if (sizing->free_knobs > 1) MF_TRY(try_knob(r, i, 1, LARGEST_TRIAL, err));
    if (sizing->knobs.items[i].can_be_empty) MF_TRY(try_knob(r, i, 0, LARGEST_TRIAL, err));
  }
  return MF_OK;
}

static void note_length(int64_t *longest, int64_t number) {
  if (number < 0 && number > -LONGEST_STRETCH) number = -number;
  if (number > *longest && number < LONGEST_STRETCH) *longest = number;
}

/* The largest length at which the region may start to behave otherwise: a window, a bound, a diagonal. */
static int64_t longest_mentioned(const mf_sizing *sizing) {
  const mf_region *region = sizing->extents.region;
  int64_t longest = 0;
  MF_EACH (symbol, &sizing->derived) {
    if ((*symbol)->kind != MF_SYMBOL_MIN) continue;
    note_length(&longest, (*symbol)->left.constant);
    note_length(&longest, (*symbol)->right.constant);
  }
  MF_EACH (step, &region->steps) {
    MF_EACH (attr, &step->node->attrs)
      if (attr->kind == MF_ATTR_INT && strstr(attr->name, "window")) note_length(&longest, attr->i);
    mf_op_kind kind = mf_node_kind(step->node);
    if (kind != MF_KIND_TRIANGLE && kind != MF_KIND_ORDER && kind != MF_KIND_ADD && kind != MF_KIND_SUB)
      continue;
    for (int i = 0; i < step->read_count; i++) {
      const mf_facts *facts = step->reads[i] == MF_NO_SLOT ? NULL : mf_slot_facts(region, step->reads[i]);
      if (facts && facts->elements && mf_facts_count(facts) == 1)
        note_length(&longest, facts->elements[0].constant);
    }
  }
  return longest;
}

static mf_status try_stretched(runner *r, mf_error *err) {
  const mf_sizing *sizing = r->series->sizing;
  int64_t length = longest_mentioned(sizing) + 2;
  if (length <= 3) return MF_OK;
  MF_TRY(try_trial(r, (mf_size_pattern){.first = length}, trials[0].style, STRETCH_BUDGET / 4, err));
  for (int i = r->ran ? sizing->free_knobs : 0; i < sizing->knobs.count; i++)
    if (i < sizing->free_knobs || (sizing->knobs.items[i].fixed >= length && mf_sizing_is_shrunk(sizing)))
      MF_TRY(try_knob(r, i, length, STRETCH_BUDGET, err));
  return MF_OK;
}

/* Values past the bounds that the region compares with or casts within, where those are past the usual
 * magnitudes. */
static mf_status try_past_thresholds(runner *r, mf_error *err) {
  bool only_copies = mf_region_only_copies(r->region);
  double largest = 0;
  MF_EACH (slot, &r->region->slots) {
    mf_type type = slot->value->facts.type;
    double bound =
        only_copies && slot->source == MF_SLOT_COMPUTED && mf_type_is_float(type) ? mf_type_max(type) : 0;
    if (slot->role.feeds & MF_FEEDS_THRESHOLD) mf_slot_number(slot, &bound);
    if (fabs(bound) < 1e30) largest = fmax(largest, fabs(bound));
  }
  return largest > 1e4 ? try_trial(r, r->usual, (mf_draw_style){.magnitude = 2 * largest}, LARGEST_TRIAL, err)
                       : MF_OK;
}

/* A Cast may lose an integer's high bits. Arithmetic on such integers would overflow, and prove nothing. */
static bool only_casts_integers(const mf_region *region) {
  bool casts = false;
  MF_EACH (step, &region->steps) {
    if (!step->read_count || step->reads[0] == MF_NO_SLOT ||
        !mf_type_is_integer(mf_slot_facts(region, step->reads[0])->type))
      continue;
    if (mf_node_kind(step->node) == MF_KIND_CAST)
      casts = true;
    else if (step - region->steps.items < region->original_steps &&
             !mf_node_has_flag(step->node, MF_OP_MOVES))
      return false;
  }
  return casts;
}

/* ---- The series ---- */

static mf_status find_usual_sizes(runner *r, mf_error *err) {
  mf_sizing *sizing = r->series->sizing;
  r->ran = false;
  for (int may_be_empty = 0; may_be_empty < 2; may_be_empty++)
    for (int i = 0; i < (sizing->free_knobs ? MF_COUNT(starts) : 1) && !r->ran; i++) {
      r->usual = starts[i];
      if (mf_sizing_choose(sizing, r->usual) && mf_sizing_has_empty(sizing) == may_be_empty)
        MF_TRY(try_listed(r, 0, err));
    }
  return MF_OK;
}

static mf_status run_trials(runner *r, mf_error *err) {
  mf_series *series = r->series;
  for (int i = 0; i < SUSPECT_TRIALS && series->has_suspect; i++) {
    if (mf_sizing_choose(series->sizing, series->suspect_sizes) &&
        mf_sizing_work(series->sizing) > 2 * series->most_work)
      return MF_OK;
    MF_TRY(try_trial(r, series->suspect_sizes, series->suspect, LARGEST_TRIAL, err));
  }
  MF_TRY(find_usual_sizes(r, err));
  if (!r->ran) return MF_OK;
  series->why = is_decided(r) ? series->why : NULL;
  for (int i = 1; i < MF_COUNT(trials); i++) {
    if (r->compared && i >= BRIEF_TRIALS && series->brief) return MF_OK;
    if (r->compared && i >= ESSENTIAL_TRIALS && r->spent > SERIES_BUDGET) break;
    MF_TRY(try_listed(r, i, err));
  }
  MF_TRY(try_corners(r, err));
  MF_TRY(try_stretched(r, err));
  MF_TRY(try_past_thresholds(r, err));
  if (r->has_integers && only_casts_integers(r->region))
    MF_TRY(try_trial(r, r->usual, (mf_draw_style){.magnitude = 1, .any_integer = true}, LARGEST_TRIAL, err));
  for (int round = 1; round < MOST_ROUNDS && r->compared < ENOUGH_ELEMENTS && r->spent < SERIES_BUDGET / 10;
       round++)
    for (int i = 0; i < MF_COUNT(trials); i++) MF_TRY(try_listed(r, i, err));
  return MF_OK;
}

mf_status mf_series_run(mf_series *series, mf_error *err) {
  runner r = {.series = series, .region = series->sizing->extents.region};
  MF_EACH (slot, &r.region->slots)
    r.has_integers |= mf_type_is_integer(slot->value->facts.type) &&
                      (slot->source == MF_SLOT_INPUT || slot->source == MF_SLOT_WEIGHTS);
  series->verdict = MF_UNCHECKED;
  series->final = false;
  series->why = NULL;
  MF_TRY(run_trials(&r, err));
  if (is_decided(&r)) return MF_OK;
  if (r.compared) series->verdict = MF_PASSED;
  if (r.compared || !series->why)
    series->why = r.compared ? NULL
                             : "nothing was left to compare: on every sample the original overflowed, "
                               "left a function's domain or was ill-conditioned";
  return MF_OK;
}
