#include "check/series.h"

#include "check/lengths.h"
#include "check/precision.h"

#include <math.h>

enum {
  BRIEF_TRIALS = 2,      /* in a brief series */
  ESSENTIAL_TRIALS = 8,  /* that run even past the budget */
  SUSPECT_TRIALS = 2,    /* repeats of the trial that failed in the last series */
  ENOUGH_ELEMENTS = 200, /* with fewer compared, as for scalars, the trials are repeated */
  MOST_ROUNDS = 6
};

/* In the units of mf_sizing_work. */
static const double SERIES_BUDGET = 3e5;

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

double mf_series_work(mf_sizing *sizing, mf_shrinking shrinking) {
  mf_sizing_shrink(sizing, shrinking);
  for (int i = 0; i < MF_COUNT(starts); i++)
    if (mf_sizing_choose(sizing, starts[i])) return mf_sizing_work(sizing);
  return INFINITY;
}

static mf_status try_style(mf_runner *r, mf_size_pattern sizes, mf_draw_style style, mf_error *err) {
  return mf_runner_try(r, sizes, (mf_recipe){.style = style}, MF_LARGEST_TRIAL, err);
}

static mf_status try_listed(mf_runner *r, int index, mf_error *err) {
  mf_size_pattern sizes = trials[index].sizes == ONES ? (mf_size_pattern){.first = 1} : r->usual;
  sizes.other = trials[index].sizes == REVERSED;
  return try_style(r, sizes, trials[index].style, err);
}

/* ---- Trials that only some regions call for ---- */

/* Each size alone is 1, as in decoding or broadcasting, and each part of a concatenation empty. */
static mf_status try_corners(mf_runner *r, mf_error *err) {
  const mf_sizing *sizing = r->sizing;
  for (int i = 0; i < sizing->free_count && i < MF_MOST_CHOSEN && r->spent < 2 * SERIES_BUDGET; i++) {
    mf_size_pattern sizes = r->usual;
    sizes.chosen = (uint64_t)1 << i;
    sizes.size = 1;
    if (sizing->free_count > 1) MF_TRY(try_style(r, sizes, trials[0].style, err));
    sizes.size = 0;
    if (sizing->variables.items[i].can_be_empty) MF_TRY(try_style(r, sizes, trials[0].style, err));
  }
  return MF_OK;
}

/* Values past the bounds that the region compares with or casts within, where those are past the usual
 * magnitudes. */
static mf_status try_past_thresholds(mf_runner *r, mf_error *err) {
  bool only_copies = mf_region_only_copies(mf_runner_region(r));
  double largest = 0;
  MF_EACH (slot, &mf_runner_region(r)->slots) {
    mf_type type = slot->value->facts.type;
    double bound =
        only_copies && slot->source == MF_SLOT_COMPUTED && mf_type_is_float(type) ? mf_type_max(type) : 0;
    if (slot->role.feeds & MF_FEEDS_THRESHOLD) mf_slot_number(slot, &bound);
    if (fabs(bound) < 1e30) largest = fmax(largest, fabs(bound));
  }
  return largest > 1e4 ? try_style(r, r->usual, (mf_draw_style){.magnitude = 2 * largest}, err) : MF_OK;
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
  return casts && mf_region_has_integer_inputs(region);
}

/* ---- The series ---- */

static mf_status find_usual_sizes(mf_runner *r, mf_error *err) {
  mf_sizing *sizing = r->sizing;
  r->ran = false;
  for (int may_be_empty = 0; may_be_empty < 2; may_be_empty++)
    for (int i = 0; i < (sizing->free_count ? MF_COUNT(starts) : 1) && !r->ran; i++) {
      r->usual = starts[i];
      if (mf_sizing_choose(sizing, r->usual) && mf_sizing_has_empty(sizing) == may_be_empty)
        MF_TRY(try_listed(r, 0, err));
    }
  return MF_OK;
}

static mf_status run_trials(mf_runner *r, double most_work, bool brief, mf_error *err) {
  for (int i = 0; i < SUSPECT_TRIALS && r->has_suspect; i++) {
    double work = mf_runner_work(r, r->suspect_sizes);
    if (isfinite(work) && work > 2 * most_work) return MF_OK;
    MF_TRY(mf_runner_try(r, r->suspect_sizes, r->suspect, MF_LARGEST_TRIAL, err));
  }
  MF_TRY(find_usual_sizes(r, err));
  if (!r->ran) return MF_OK;
  if (!mf_runner_is_decided(r)) r->why = NULL;
  for (int i = 1; i < MF_COUNT(trials); i++) {
    if (r->compared && i >= BRIEF_TRIALS && brief) return MF_OK;
    if (r->compared && i >= ESSENTIAL_TRIALS && r->spent > SERIES_BUDGET) break;
    MF_TRY(try_listed(r, i, err));
  }
  MF_TRY(try_corners(r, err));
  MF_TRY(try_past_thresholds(r, err));
  if (only_casts_integers(mf_runner_region(r)))
    MF_TRY(try_style(r, r->usual, (mf_draw_style){.magnitude = 1, .any_integer = true}, err));
  for (int round = 1; round < MOST_ROUNDS && r->compared < ENOUGH_ELEMENTS && r->spent < SERIES_BUDGET / 10;
       round++)
    for (int i = 0; i < MF_COUNT(trials); i++) MF_TRY(try_listed(r, i, err));
  MF_TRY(mf_try_long_axes(r, err));
  return mf_try_own_precision(r, err);
}

mf_status mf_series_run(mf_runner *r, double most_work, bool brief, mf_error *err) {
  r->usual = (mf_size_pattern){0};
  r->usual_limit = 0;
  r->seed = 0;
  r->spent = 0;
  r->compared = 0;
  r->verdict = MF_UNCHECKED;
  r->why = r->unreached = NULL;
  MF_TRY(run_trials(r, most_work, brief, err));
  if (mf_runner_is_decided(r)) return MF_OK;
  if (r->compared) {
    r->verdict = MF_PASSED;
    r->why = NULL;
  } else if (!r->why) {
    r->why = "nothing was left to compare: on every sample the original overflowed, left a function's domain "
             "or was ill-conditioned";
  }
  return MF_OK;
}
