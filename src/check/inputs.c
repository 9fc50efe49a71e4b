#include "check/inputs.h"

enum { GUESSED_SIZE = 3, MOST_THRESHOLDS = 14, MOST_INPUTS_NAMED = 8 };

/* In a trial with an offset, only the activations get it, and weights are drawn at this magnitude. */
static const double USUAL_WEIGHT = 0.02;

static bool is_drawn(const mf_trial *trial, const mf_slot *slot) {
  return slot->source == MF_SLOT_INPUT ||
         (slot->source == MF_SLOT_WEIGHTS && !trial->real_weights && !mf_slot_needs_contents(slot));
}

/* ---- Samples ---- */

static int64_t rows_of(const void *context, const mf_lookup *lookup) {
  const mf_trial *trial = context;
  int slot = mf_region_slot_of(trial->region, lookup->table);
  return slot == MF_NO_SLOT ? -1 : mf_sizing_axis(trial->sizing, slot, lookup->axis);
}

static mf_sampler sampler_for(const mf_trial *trial) {
  mf_sampler sampler = {
      .style = trial->recipe.style, .random = trial->seed, .rows_of = rows_of, .context = trial};
  double number;
  MF_EACH (slot, &trial->region->slots)
    if (sampler.style.kind == MF_DRAW_TIES && sampler.thresholds.count < MOST_THRESHOLDS &&
        slot->role.feeds & MF_FEEDS_THRESHOLD && mf_scalar_of(slot->value, &number))
      (void)MF_PUSH(trial->arena, &sampler.thresholds, number);
  return sampler;
}

static void draw(const mf_trial *trial, mf_sampler *sampler, int index, const mf_tensor *tensor) {
  const mf_slot *slot = &trial->region->slots.items[index];
  sampler->style = trial->recipe.style;
  if (sampler->style.offset && slot->source == MF_SLOT_WEIGHTS)
    sampler->style = (mf_draw_style){.magnitude = USUAL_WEIGHT};
  mf_draw(sampler, slot->value, slot->role, tensor);
  MF_EACH (assumption, &trial->region->assumed)
    if (assumption->value == slot->value) mf_assumption_impose(assumption, tensor, &sampler->random);
}

static mf_status fill_elements(const mf_trial *trial, const mf_facts *facts, const mf_tensor *to,
                               mf_error *err) {
  int64_t *items = to->data;
  for (int64_t i = 0; i < mf_tensor_count(to) && i < mf_facts_count(facts); i++)
    if (!mf_sizing_element(trial->sizing, facts->elements[i], &items[i]))
      return mf_fail(err, MF_EINVAL, "a size cannot be computed");
  return MF_OK;
}

/* ---- All slots ---- */

/* A value of unknown rank gets the shape of the region's widest input, at times behind one more axis. */
static int guess_shape(const mf_trial *trial, int64_t *shape) {
  const mf_region *region = trial->region;
  int widest = MF_NO_SLOT, rank = 0, count = 0;
  for (int slot = 0; slot < region->slots.count; slot++) {
    const mf_slot *other = &region->slots.items[slot];
    if (other->source == MF_SLOT_COMPUTED || (other->role.feeds & MF_FEEDS_SHAPE)) continue;
    if (other->value->facts.rank > rank) rank = mf_slot_facts(region, widest = slot)->rank;
  }
  int added = (rank ? 0 : 1) + (int)(trial->seed % 3);
  while (count < added && count + rank < MF_MAX_RANK) shape[count++] = GUESSED_SIZE;
  for (int axis = 0; axis < rank; axis++) shape[count++] = mf_sizing_axis(trial->sizing, widest, axis);
  return count;
}

mf_status mf_trial_sample(mf_trial *trial, mf_error *err) {
  const mf_region *region = trial->region;
  mf_sampler sampler = sampler_for(trial);
  trial->random = ~trial->seed;
  if (!(trial->tensors = MF_NEW(trial->arena, mf_tensor, region->slots.count))) return mf_fail_memory(err);
  for (int index = 0; index < region->slots.count; index++) {
    const mf_slot *slot = &region->slots.items[index];
    const mf_facts *facts = &slot->value->facts;
    mf_tensor *tensor = &trial->tensors[index];
    if (slot->source == MF_SLOT_COMPUTED) continue;
    int64_t shape[MF_MAX_RANK];
    int rank = facts->rank < 0 ? guess_shape(trial, shape) : facts->rank;
    for (int axis = 0; axis < facts->rank; axis++) shape[axis] = mf_sizing_axis(trial->sizing, index, axis);
    MF_TRY(mf_tensor_new(trial->arena, mf_type_wide(facts->type), rank, shape, tensor, err));
    if (is_drawn(trial, slot))
      draw(trial, &sampler, index, tensor);
    else if (facts->elements && slot->source != MF_SLOT_WEIGHTS)
      MF_TRY(fill_elements(trial, facts, tensor, err));
    else
      MF_TRY(mf_constant_reader_copy(trial->constants, trial->sizing, index, tensor, trial->arena, err));
  }
  return MF_OK;
}

/* ---- Saying what they were ---- */

static const char *joined(mf_arena *arena, const char *list, const char *item) {
  return list && item ? mf_arena_printf(arena, "%s%s%s", list, *list ? ", " : "", item) : NULL;
}

static const char *describe_values(const mf_trial *trial) {
  static const char *const draws[] = {[MF_DRAW_SIGNED] = "values of magnitude",
                                      [MF_DRAW_POSITIVE] = "positive values of magnitude",
                                      [MF_DRAW_MIXED] = "values of several magnitudes around"};
  const mf_draw_style *style = &trial->recipe.style;
  unsigned feeds = 0;
  MF_EACH (slot, &trial->region->slots)
    if (is_drawn(trial, slot) && mf_type_is_float(slot->value->facts.type)) feeds |= slot->role.feeds;
  const char *text = style->kind == MF_DRAW_ZEROS  ? "zeros"
                     : style->kind == MF_DRAW_TIES ? "round values, some of them equal"
                     : style->any_integer
                         ? "integers of any size"
                         : mf_arena_printf(trial->arena, "%s %g", draws[style->kind], style->magnitude);
  if (text && style->offset) text = mf_arena_printf(trial->arena, "%s around %g", text, style->offset);
  if (trial->real_weights) text = joined(trial->arena, text, "the model's own weights");
  if (trial->recipe.scaled) {
    const mf_cutoffs *cutoffs = trial->recipe.scaled;
    int64_t longest = cutoffs->scalable.items[cutoffs->scalable.count - 1];
    text = joined(trial->arena, text,
                  mf_arena_printf(trial->arena, "%lld scaled down to %lld", (long long)longest,
                                  (long long)mf_cutoffs_scale(cutoffs, longest)));
  }
  if (style->mask != MF_MASK_BIAS && (feeds & MF_FEEDS_NAN_TEST))
    text = joined(trial->arena, text, "some not finite");
  if (style->mask == MF_MASK_BIAS || !(feeds & MF_FEEDS_MASK)) return text;
  return joined(trial->arena, text,
                style->mask == MF_MASK_LOWEST ? "a mask of 0 and the lowest number" : "a mask of 0 and -inf");
}

const char *mf_trial_describe_inputs(const mf_trial *trial) {
  mf_arena *arena = trial->arena;
  const char *symbols = "", *shapes = "", *values = describe_values(trial);
  MF_EACH (variable, &trial->sizing->variables)
    if (variable->symbol && variable->symbol->name)
      symbols = joined(arena, symbols,
                       mf_arena_printf(arena, "%s=%lld", variable->symbol->name, (long long)variable->size));
  for (int i = 0, named = 0; i < trial->region->slots.count && named < MOST_INPUTS_NAMED; i++) {
    const mf_slot *slot = &trial->region->slots.items[i];
    const mf_tensor *tensor = &trial->tensors[i];
    if ((slot->source != MF_SLOT_INPUT && slot->source != MF_SLOT_WEIGHTS) || !(slot->sides & MF_ORIGINAL))
      continue;
    shapes = joined(
        arena, shapes,
        mf_arena_printf(arena, "%s %s", slot->value->name, mf_shape_text(tensor->rank, tensor->shape).text));
    named++;
  }
  if (!symbols || !shapes || !values) return NULL;
  return mf_arena_printf(arena, "%s%s%s%s%s%s", symbols, *symbols ? "; " : "", shapes,
                         mf_sizing_is_shrunk(trial->sizing) ? " (shrunk)" : "", *shapes ? "; " : "", values);
}
