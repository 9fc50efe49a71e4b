#include "check/precision.h"

#include <math.h>

enum { LONG_SUM = 1024 }; /* the length of an open axis that is summed along */

/* The most work for a trial whose sums have their real length. */
static const double LONG_SUM_WORK = 4e5;
/* The outliers of real models. Sums of their products overflow float16. */
static const double LARGE_ACTIVATIONS[] = {30, 64};

/* One op computes in float64 and rounds once, so it loses nothing. A call counts as several. */
static bool rounds_on_the_way(const mf_region *region) {
  int roundings = 0;
  for (int i = region->original_steps; i < region->steps.count; i++) {
    const mf_region_step *step = &region->steps.items[i];
    if (step->writes[0] == MF_NO_SLOT || !mf_type_is_float(mf_slot_facts(region, step->writes[0])->type))
      continue;
    roundings += step->node->function ? 2 : !mf_node_has_flag(step->node, MF_OP_MOVES);
  }
  return roundings > 1;
}

static mf_recipe around(double offset) {
  return (mf_recipe){.style = {.magnitude = 1, .offset = offset}, .own_precision = true};
}

static mf_status try_large(mf_runner *r, mf_shrinking shrinking, mf_size_pattern sizes, mf_error *err) {
  mf_sizing_shrink(r->sizing, shrinking);
  for (int i = 0; i < MF_COUNT(LARGE_ACTIVATIONS); i++)
    MF_TRY(mf_runner_try(r, sizes, around(LARGE_ACTIVATIONS[i]), LONG_SUM_WORK, err));
  return MF_OK;
}

/* In 16 bits, a sum of three terms neither overflows nor evens out its rounding, so the summed axes get their
 * real length: all together if that is cheap, or else each alone. */
static mf_status try_long_sums(mf_runner *r, mf_shrinking base, mf_error *err) {
  mf_sizing *sizing = r->sizing;
  mf_size_pattern ones = {.first = 1};
  mf_shrinking all = base;
  all.summed = true;
  MF_TRY(try_large(r, all, ones, err));
  bool ran_together = r->ran;
  for (int i = 1; !ran_together && i < sizing->extents.all.count; i++) {
    mf_shrinking one = base;
    one.extent = i;
    const mf_extent *extent = &sizing->extents.all.items[i];
    if (extent->same_as == i && extent->is_summed && mf_dim_is_fixed(extent->dim))
      MF_TRY(try_large(r, one, ones, err));
  }
  for (int i = 0; i < sizing->free_count && i < MF_MOST_CHOSEN; i++)
    if (sizing->variables.items[i].is_summed)
      MF_TRY(try_large(r, base, (mf_size_pattern){.first = 1, .chosen = (uint64_t)1 << i, .size = LONG_SUM},
                       err));
  mf_sizing_shrink(sizing, base);
  return MF_OK;
}

mf_status mf_try_own_precision(mf_runner *r, mf_error *err) {
  const mf_region *region = mf_runner_region(r);
  mf_type type = mf_region_coarsest_type(region);
  if (mf_runner_is_decided(r) || type == MF_FLOAT64 || !rounds_on_the_way(region)) return MF_OK;
  /* At this offset the values still differ in half of their digits, and their squares in none. */
  MF_TRY(mf_runner_try(r, r->usual, around(rint(2 / sqrt(mf_type_epsilon(type)))), MF_LARGEST_TRIAL, err));
  if (mf_type_bits(type) <= 16 && !mf_runner_is_decided(r))
    MF_TRY(try_long_sums(r, r->sizing->shrinking, err));
  r->final |= r->verdict == MF_REJECTED;
  return MF_OK;
}
