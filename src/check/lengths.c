#include "check/lengths.h"

#include <math.h>

enum { PAST_CUTOFF = 2 }; /* enough to tell a window from its neighbours */

/* The most work for one trial: where a scaled one has been run too, and where it is the only one. */
static const double SPARE_WORK = 1e5, NEEDED_WORK = 2e6;
static const double CONFIRMING_WORK = 5e6; /* where a scaled one has failed */

static const mf_recipe PLAIN = {.style.magnitude = 1};

/* The variables that may be longer than `length`, in the model. */
static uint64_t can_pass(const mf_sizing *sizing, int64_t length) {
  uint64_t variables = 0;
  for (int i = 0; i < sizing->variables.count && i < MF_MOST_CHOSEN; i++)
    if (i < sizing->free_count || sizing->variables.items[i].fixed > length) variables |= (uint64_t)1 << i;
  return variables;
}

/* These variables are past the cutoff, and the other free ones are 1. */
static mf_size_pattern past(uint64_t variables, int64_t cutoff) {
  return (mf_size_pattern){.first = 1, .chosen = variables, .size = cutoff + PAST_CUTOFF};
}

static void note_untried(mf_runner *r, int64_t cutoff) {
  mf_runner_note_unreached(
      r, mf_arena_printf(r->arena, "lengths past %lld were too much work to try", (long long)cutoff));
}

/* Makes each variable alone pass the cutoff. Sets *missed if that is too much work for one that the model
 * allows. A length that the model forbids is tried too, since the verdict is reused where it is allowed. */
static mf_status try_each_alone(mf_runner *r, int64_t cutoff, mf_recipe recipe, double most_work,
                                bool *missed, mf_error *err) {
  for (uint64_t left = can_pass(r->sizing, cutoff); left && !mf_runner_is_decided(r); left &= left - 1) {
    mf_size_pattern sizes = past(left & -left, cutoff);
    double work = mf_runner_work(r, sizes);
    if (isinf(work)) continue;
    *missed |= work > most_work && mf_sizing_is_possible(r->sizing);
    MF_TRY(mf_runner_try(r, sizes, recipe, most_work, err));
  }
  return MF_OK;
}

static mf_status try_real(mf_runner *r, const mf_lengths *cutoffs, mf_recipe recipe, double most_work,
                          mf_error *err) {
  MF_EACH (cutoff, cutoffs) {
    bool missed = false;
    MF_TRY(try_each_alone(r, *cutoff, recipe, most_work, &missed, err));
    if (missed) note_untried(r, *cutoff);
  }
  return MF_OK;
}

/* ---- Scaled cutoffs ---- */

/* Whether a fixed axis that is short of the cutoff in the model would be past its scaled form. */
static bool scaling_misleads(const mf_sizing *sizing, int64_t cutoff, int64_t scaled) {
  for (int i = 0; i < sizing->extents.all.count; i++) {
    mf_dim dim = sizing->extents.all.items[i].dim;
    if (mf_dim_is_fixed(dim) && dim.constant <= cutoff && sizing->sizes[i] > scaled &&
        !sizing->extents.all.items[i].is_summed)
      return true;
  }
  return false;
}

/* A scaled trial has failed with these variables long. The scaling itself may be to blame, so the fewest of
 * them that show the failure are tried at the real length, if that can be afforded. */
static mf_status confirm(mf_runner *r, const mf_cutoffs *cutoffs, int64_t cutoff, uint64_t variables,
                         mf_error *err) {
  mf_recipe recipe = {PLAIN.style, .scaled = cutoffs};
  int64_t scaled = mf_cutoffs_scale(cutoffs, cutoff);
  const char *why = mf_arena_string(r->arena, r->last.why);
  for (uint64_t left = variables; left; left &= left - 1) {
    uint64_t fewer = variables & ~(left & -left);
    MF_TRY(mf_runner_probe(r, past(fewer, scaled), recipe, MF_LARGEST_TRIAL, err));
    if (r->last.result == MF_TRIAL_DIFFERED) variables = fewer;
  }
  /* With none long, the sides differ as soon as their constants change, which says nothing of long axes. */
  if (!variables) return try_real(r, &cutoffs->scalable, PLAIN, NEEDED_WORK, err);
  double work = mf_runner_work(r, past(variables, cutoff));
  if (isinf(work) || !mf_sizing_is_possible(r->sizing)) {
    r->by_model = true;
    return MF_OK;
  }
  if (work <= CONFIRMING_WORK) {
    MF_TRY(mf_runner_try(r, past(variables, cutoff), PLAIN, work, err));
    /* One key among thousands can hide in the rounding, so agreement clears the rule only where that is fine.
     */
    if (mf_runner_is_decided(r) ||
        (r->ran && mf_type_bits(mf_region_coarsest_type(mf_runner_region(r))) > 16))
      return MF_OK;
  }
  mf_runner_work(r, past(variables, scaled));
  r->verdict = scaling_misleads(r->sizing, cutoff, scaled) ? MF_UNCHECKED : MF_REJECTED;
  r->why = why;
  r->final = true;
  return MF_OK;
}

/* All variables that can pass the cutoff do so together, and then each alone. */
static mf_status try_scaled(mf_runner *r, const mf_cutoffs *cutoffs, int64_t cutoff, bool *ran,
                            mf_error *err) {
  uint64_t all = can_pass(r->sizing, cutoff), left = all;
  int64_t scaled = mf_cutoffs_scale(cutoffs, cutoff);
  for (uint64_t variables = all; variables; variables = left & -left, left &= left - 1) {
    MF_TRY(mf_runner_probe(r, past(variables, scaled), (mf_recipe){PLAIN.style, .scaled = cutoffs},
                           NEEDED_WORK, err));
    *ran |= r->ran;
    if (r->last.result == MF_TRIAL_DIFFERED) return confirm(r, cutoffs, cutoff, variables, err);
    if (!(all & (all - 1))) break;
  }
  return MF_OK;
}

mf_status mf_try_long_axes(mf_runner *r, mf_error *err) {
  if (mf_runner_is_decided(r)) return MF_OK;
  mf_cutoffs cutoffs = mf_cutoffs_find(r->arena, r->sizing);
  MF_EACH (cutoff, &cutoffs.scalable) {
    bool ran = false, missed = false;
    int64_t length = *cutoff; /* where fixed sizes shrink in proportion, the cutoffs have shrunk with them */
    mf_sizing_element(r->sizing, mf_dim_of(*cutoff), &length);
    if (!r->sizing->unit) MF_TRY(try_scaled(r, &cutoffs, length, &ran, err));
    MF_TRY(try_each_alone(r, length, PLAIN, ran ? SPARE_WORK : NEEDED_WORK, &missed, err));
    if (missed && !ran) note_untried(r, *cutoff);
  }
  MF_TRY(try_real(r, &cutoffs.bounds, PLAIN, NEEDED_WORK, err));
  MF_TRY(
      try_real(r, &cutoffs.limits, (mf_recipe){PLAIN.style, .own_precision = true}, MF_LARGEST_TRIAL, err));
  r->final |= r->verdict == MF_REJECTED;
  r->has_suspect &= !r->final;
  return MF_OK;
}
