#include "check/weights.h"

#include "check/series.h"

#include <math.h>
#include <string.h>

enum { SMALL_WEIGHTS = 1 << 14, NARROWEST_TILE = 16 };

static const double TILE_WORK = 4e5;
/* Worth it to keep whole an axis along which the new weights take a maximum or a sum. */
static const double UNCUT_WORK = 2e7;
/* Trials with sampled weights reach this magnitude. */
static const float ORDINARY_WEIGHT = 1e4F;

bool mf_region_computes_weights(const mf_region *region) {
  MF_EACH (step, &region->steps)
    if (mf_step_computes_weights(region, step)) return true;
  return false;
}

/* ---- Choosing the tiles ---- */

/* The extent whose tiles are the cheapest, among those that no op needs whole. One that is summed along is a
 * last resort, since a part of a sum rounds and saturates otherwise than the whole. */
static int extent_to_cut(mf_runner *r, mf_shrinking whole) {
  const mf_extents *extents = &r->sizing->extents;
  int best = 0;
  double least = mf_series_work(r->sizing, whole) / 2;
  for (int i = 1; i < extents->all.count; i++) {
    const mf_extent *extent = &extents->all.items[i];
    if (!mf_extent_is_leaf(extents, i) || !mf_dim_is_fixed(extent->dim) ||
        extent->dim.constant <= NARROWEST_TILE)
      continue;
    mf_sizing_shrink(r->sizing, (mf_shrinking){.held = MF_HOLD_OPAQUE});
    if (r->sizing->kept[i]) continue;
    whole.tile = (mf_tile){i, 0, 1};
    double work = mf_series_work(r->sizing, whole) * (extent->is_summed_in_weights ? 16
                                                      : extent->is_summed          ? 4
                                                                                   : 1);
    if (work >= least) continue;
    best = i;
    least = work;
  }
  return best;
}

mf_shrinking mf_first_tile(mf_runner *r, mf_shrinking base, double work) {
  base.weights_upto = INT64_MAX;
  base.scaled = false;
  base.tile = (mf_tile){0};
  double whole = mf_series_work(r->sizing, base);
  int index = whole > work ? extent_to_cut(r, base) : 0;
  const mf_extent *extent = &r->sizing->extents.all.items[index];
  if (!index) return base;
  int64_t length = extent->dim.constant;
  base.tile =
      (mf_tile){index, 0, mf_min(length, mf_max(NARROWEST_TILE, (int64_t)((double)length * work / whole)))};
  return base;
}

/* ---- Weights that need no trials ---- */

static bool has_wide_range(mf_type type) { return type == MF_FLOAT32 || type == MF_BFLOAT16; }

static bool is_large(const mf_region *region, int slot) {
  return slot != MF_NO_SLOT && mf_facts_count(mf_slot_facts(region, slot)) > SMALL_WEIGHTS;
}

/* Whether large weights are only added and multiplied, in types whose range that cannot exhaust. */
static bool stays_in_range(const mf_region *region) {
  MF_EACH (step, &region->steps) {
    if (!mf_step_computes_weights(region, step)) continue;
    mf_op_kind kind = mf_node_kind(step->node);
    bool adds_or_multiplies = kind == MF_KIND_ADD || kind == MF_KIND_SUB || kind == MF_KIND_NEG ||
                              kind == MF_KIND_MUL || kind == MF_KIND_PRODUCT;
    for (int i = 0; i < step->read_count; i++)
      if (is_large(region, step->reads[i]) && !adds_or_multiplies && !(kind == MF_KIND_DIV && i == 0))
        return false;
    if (is_large(region, step->writes[0]) && !has_wide_range(mf_slot_facts(region, step->writes[0])->type))
      return false;
  }
  MF_EACH (slot, &region->slots)
    if (slot->source == MF_SLOT_WEIGHTS && is_large(region, (int)(slot - region->slots.items)) &&
        !has_wide_range(slot->value->facts.type))
      return false;
  return true;
}

typedef struct {
  size_t element_size;
  uint16_t largest; /* the upper half of a float32, without its sign */
} magnitude_search;

/* The upper 16 bits of a float32 are a bfloat16, and order like its magnitude. */
static mf_status find_largest(void *context, const void *bytes, size_t size, mf_error *err) {
  (void)err;
  enum { LANES = 32 };
  magnitude_search *search = context;
  int16_t largest[LANES] = {0};
  for (size_t at = 0; at < size; at += sizeof largest) {
    int16_t halves[LANES] = {0};
    if (size - at >= sizeof halves)
      memcpy(halves, (const char *)bytes + at, sizeof halves);
    else
      memcpy(halves, (const char *)bytes + at, size - at);
    for (int i = 0; i < LANES; i++) {
      int16_t magnitude = (int16_t)(halves[i] & INT16_MAX);
      largest[i] = (int16_t)(magnitude > largest[i] ? magnitude : largest[i]);
    }
  }
  size_t step = search->element_size / sizeof *largest;
  for (size_t i = step - 1; i < LANES; i += step)
    search->largest = (uint16_t)mf_max(search->largest, largest[i]);
  return MF_OK;
}

/* Reads the large weights once, in their own types. */
static mf_status are_ordinary(const mf_region *region, bool *out, mf_error *err) {
  *out = true;
  for (int slot = 0; slot < region->slots.count && *out; slot++) {
    if (region->slots.items[slot].source != MF_SLOT_WEIGHTS || !is_large(region, slot)) continue;
    const mf_constant *weights = mf_slot_facts(region, slot)->constant;
    magnitude_search search = {.element_size = (size_t)mf_type_bits(weights->type) / 8};
    MF_TRY(mf_constant_stream(weights, (mf_sink){find_largest, &search}, err));
    mf_tensor largest = mf_tensor_over(&search.largest, MF_BFLOAT16, 0, NULL);
    *out = mf_tensor_float(&largest, 0) <= ORDINARY_WEIGHT;
  }
  return MF_OK;
}

/* ---- Trials ---- */

/* Where the original overflows on inputs of magnitude 1, smaller ones still show new weights that overflow.
 * Unless the trial `counts`, a failure at magnitude 1 leaves the verdict alone. */
static mf_status try_tile(mf_runner *r, double magnitude, bool counts, mf_error *err) {
  mf_recipe recipe = {.style.magnitude = 1, .rounds_weights = true, .least_magnitude = magnitude};
  MF_TRY((counts ? mf_runner_try : mf_runner_probe)(r, r->usual, recipe, MF_LARGEST_TRIAL, err));
  if (r->last.result != MF_TRIAL_AGREED || !r->last.excused) return MF_OK;
  mf_trial_outcome first = r->last;
  recipe.style.magnitude = 0x1p-8;
  MF_TRY(mf_runner_try(r, r->usual, recipe, MF_LARGEST_TRIAL, err));
  r->last = first;
  return MF_OK;
}

/* A tolerance is relative to the largest of all results, so a tile that fails is judged again at the end. */
static mf_status try_tiles(mf_runner *r, mf_shrinking shrinking, mf_error *err) {
  mf_tile *tile = &shrinking.tile;
  int64_t length = r->sizing->extents.all.items[tile->extent].dim.constant;
  mf_lengths doubtful = {0};
  double magnitude = 0;
  bool is_lossy = mf_runner_region(r)->tolerance > 0;
  for (int64_t start = 0; start < length && !mf_runner_is_decided(r); start += tile->size) {
    tile->start = mf_min(start, length - tile->size);
    mf_sizing_shrink(r->sizing, shrinking);
    MF_TRY(try_tile(r, magnitude, !is_lossy, err));
    magnitude = fmax(magnitude, r->last.magnitude);
    if (!r->ran) mf_runner_note_unreached(r, "the original did not run on all parts of the weights");
    if (is_lossy && r->ran && r->last.result != MF_TRIAL_AGREED)
      (void)MF_PUSH(r->arena, &doubtful, tile->start);
  }
  for (int i = 0; i < doubtful.count && !mf_runner_is_decided(r); i++) {
    tile->start = doubtful.items[i];
    mf_sizing_shrink(r->sizing, shrinking);
    MF_TRY(try_tile(r, magnitude, true, err));
  }
  if (r->verdict == MF_REJECTED)
    r->why =
        mf_arena_printf(r->arena, "%s; in positions %lld to %lld of the weights' axis of %lld", r->why,
                        (long long)tile->start, (long long)(tile->start + tile->size - 1), (long long)length);
  if (r->sizing->extents.all.items[tile->extent].is_summed_in_weights)
    mf_runner_note_unreached(
        r, "the new weights were computed from parts of an axis that they reduce, not from all of it");
  return MF_OK;
}

mf_status mf_try_all_weights(mf_runner *r, mf_shrinking base, bool is_generic, double most_work,
                             mf_error *err) {
  const mf_region *region = mf_runner_region(r);
  bool is_ordinary = false;
  if (is_generic && !region->tolerance && stays_in_range(region))
    MF_TRY(are_ordinary(region, &is_ordinary, err));
  mf_shrinking shrinking = base;
  shrinking.weights_upto = SMALL_WEIGHTS;
  if (!is_ordinary) shrinking = mf_first_tile(r, base, TILE_WORK);
  mf_shrinking uncut = shrinking;
  uncut.tile = (mf_tile){0};
  if (r->sizing->extents.all.items[shrinking.tile.extent].is_summed_in_weights &&
      mf_series_work(r->sizing, uncut) <= UNCUT_WORK)
    shrinking = uncut;
  if (shrinking.tile.extent) return try_tiles(r, shrinking, err);
  mf_sizing_shrink(r->sizing, shrinking);
  if (mf_runner_work(r, r->usual) <= most_work) return try_tile(r, 0, true, err);
  /* The large weights need no trial, so their axes may shrink. That frees the sizes that constants mention
   * too, so only agreement counts. */
  shrinking.held = MF_HOLD_OPAQUE;
  mf_sizing_shrink(r->sizing, shrinking);
  if (is_ordinary && mf_runner_work(r, r->usual) <= most_work) {
    MF_TRY(try_tile(r, 0, false, err));
    if (r->last.result == MF_TRIAL_AGREED) return MF_OK;
  }
  mf_runner_note_unreached(
      r, "the weights are too large to try whole and have no axis to cut, so only a corner was tried");
  return MF_OK;
}
