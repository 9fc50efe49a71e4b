#include "check/search.h"

#include "check/series.h"
#include "check/weights.h"

#include <math.h>
#include <string.h>

/* In the units of mf_sizing_work, for one trial. */
static const double TRIVIAL_WORK = 1500; /* not worth shrinking */
static const double FAIR_WORK = 4e4;     /* worth it for a safer start */
static const double RETRY_WORK = 4e5;    /* worth it to confirm a failure */
static const double LEAD_WORK = 3e6;     /* the same, where something points to the size that is restored */
static const double MOST_WORK = 1e7;     /* worth it to reach a verdict at all */

static const mf_shrinking WHOLE = {.held = MF_HOLD_NONE};

/* The safest shrinking that is cheap, or else the cheapest. */
static mf_shrinking first_shrinking(mf_sizing *sizing) {
  static const mf_shrinking choices[] = {{.held = MF_HOLD_MENTIONED},
                                         {.held = MF_HOLD_OPAQUE},
                                         {.held = MF_HOLD_RIGID, .opaque_upto = 256},
                                         {.held = MF_HOLD_RIGID, .opaque_upto = 32},
                                         {.held = MF_HOLD_RIGID, .opaque_upto = 32, .scaled = true}};
  if (mf_series_work(sizing, WHOLE) <= TRIVIAL_WORK) return WHOLE;
  int cheapest = 0;
  double least = INFINITY;
  for (int i = 0; i < MF_COUNT(choices) && least > FAIR_WORK; i++) {
    double work = mf_series_work(sizing, choices[i]);
    if (work >= least) continue;
    cheapest = i;
    least = work;
  }
  return choices[cheapest];
}

/* Runs a series, unless it is too much work or has been run. */
static mf_status run_series(mf_search *s, mf_shrinking shrinking, double most_work, bool brief,
                            mf_error *err) {
  mf_runner *r = &s->runner;
  if (mf_search_is_settled(s)) return MF_OK;
  if (mf_series_work(r->sizing, shrinking) > (s->verdict == MF_REJECTED ? most_work : MOST_WORK))
    return MF_OK;
  size_t bytes = (size_t)r->sizing->extents.all.count * sizeof(int64_t);
  MF_EACH (sizes, &s->tried)
    if (memcmp(*sizes, r->sizing->sizes, bytes) == 0) return MF_OK;
  const int64_t *sizes = mf_arena_copy(r->arena, r->sizing->sizes, bytes, 1);
  if (!sizes || !MF_PUSH(r->arena, &s->tried, sizes)) return mf_fail_memory(err);
  MF_TRY(mf_series_run(r, most_work, brief, err));
  if (r->verdict == MF_UNCHECKED && s->verdict == MF_REJECTED) return MF_OK;
  s->verdict = r->verdict;
  s->why = r->why;
  s->shrinking = shrinking;
  return MF_OK;
}

static mf_status attempt(mf_search *s, mf_shrinking shrinking, double most_work, mf_error *err) {
  return run_series(s, shrinking, most_work, false, err);
}

mf_status mf_search_again(mf_search *s, mf_shrinking shrinking, bool brief, mf_error *err) {
  return run_series(s, shrinking, MOST_WORK, brief, err);
}

/* Gives the fixed sizes back one at a time, either those that a constant points to or the others: all axes
 * of a size together, or where that is too much, each alone. */
static mf_status restore_each(mf_search *s, mf_shrinking base, bool pointed_to, mf_error *err) {
  mf_sizing *sizing = s->runner.sizing;
  double most_work = pointed_to ? LEAD_WORK : RETRY_WORK;
  for (int i = 1; i < sizing->extents.all.count && !mf_search_is_settled(s); i++) {
    const mf_extent *extent = &sizing->extents.all.items[i];
    if (extent->same_as != i || !mf_dim_is_fixed(extent->dim)) continue;
    if (pointed_to != (extent->hold == MF_HOLD_HINTED || extent->hold == MF_HOLD_MENTIONED)) continue;
    mf_shrinking shrinking = base;
    shrinking.size = extent->dim.constant;
    if (mf_series_work(sizing, shrinking) > RETRY_WORK) {
      shrinking.size = 0;
      shrinking.extent = i;
    }
    if (mf_series_work(sizing, shrinking) <= most_work) MF_TRY(attempt(s, shrinking, most_work, err));
  }
  return MF_OK;
}

mf_status mf_search_sizes(mf_search *s, mf_error *err) {
  mf_sizing *sizing = s->runner.sizing;
  if (mf_search_is_settled(s)) return MF_OK;
  mf_shrinking base = first_shrinking(sizing);
  MF_TRY(attempt(s, base, MOST_WORK, err));
  if (mf_search_is_settled(s)) return MF_OK;
  if (mf_series_work(sizing, WHOLE) <= FAIR_WORK) return attempt(s, WHOLE, MOST_WORK, err);
  base.scaled = false;
  mf_shrinking aligned = base, small = base;
  aligned.aligned = true;
  small.all_upto = 256;
  MF_TRY(attempt(s, base, LEAD_WORK, err));
  MF_TRY(restore_each(s, base, true, err));
  MF_TRY(attempt(s, aligned, RETRY_WORK, err));
  MF_TRY(attempt(s, (mf_shrinking){.held = MF_HOLD_HINTED}, RETRY_WORK, err));
  MF_TRY(restore_each(s, base, false, err));
  MF_TRY(attempt(s, small, RETRY_WORK, err));
  return attempt(s, WHOLE, RETRY_WORK, err);
}

mf_status mf_search_tiles(mf_search *s, mf_error *err) {
  const double widths[] = {RETRY_WORK, LEAD_WORK / 2, MOST_WORK * 0.9};
  for (int i = 0; i < MF_COUNT(widths) && !mf_search_is_settled(s); i++)
    MF_TRY(
        attempt(s, mf_first_tile(&s->runner, first_shrinking(s->runner.sizing), widths[i]), MOST_WORK, err));
  return MF_OK;
}
