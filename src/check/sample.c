/* The inputs of a trial: constants, numbers that follow from the sizes, and samples that suit their uses. */
#include "check/trial.h"

#include <math.h>

enum { LARGEST_SAMPLED_SIZE = 3, GUESSED_SIZE = 3, MOST_TIES = 24 };

static int64_t below(mf_trial *trial, int64_t count) { return mf_random_below(&trial->random, count); }

bool mf_trial_draws(const mf_trial *trial, const mf_slot *slot) {
  return slot->source == MF_SLOT_INPUT ||
         (slot->source == MF_SLOT_WEIGHTS && !trial->recipe.real_weights && !mf_slot_needs_contents(slot));
}

/* ---- Samples ---- */

/* Sets 1 where a key is kept. Whole rows are hidden or kept often enough that either sense of a boolean mask
 * meets dead rows. */
static void draw_flags(mf_trial *trial, const mf_tensor *tensor) {
  int64_t count = mf_tensor_count(tensor), row = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
  int64_t dead = count > row ? below(trial, count / row) * row : 0;
  for (int64_t start = 0; start < count; start += row) {
    int64_t kind = count == row ? trial->recipe.lone_row : start == dead ? MF_ROW_HIDDEN : below(trial, 6);
    for (int64_t i = start; i < start + row; i++)
      mf_tensor_set_int(tensor, i, kind == MF_ROW_KEPT || (kind != MF_ROW_HIDDEN && below(trial, 2)));
  }
}

static void draw_mask(mf_trial *trial, mf_type type, const mf_tensor *tensor) {
  double *items = tensor->data, fill = trial->recipe.mask == MF_MASK_LOWEST ? -mf_type_max(type) : -INFINITY;
  draw_flags(trial, tensor);
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--)
    items[i] = items[i] != 0 ? 0 : mf_round_to(type, fill);
}

static void draw_ties(mf_trial *trial, mf_type type, const mf_tensor *tensor) {
  double choices[MOST_TIES] = {0, 0, 1, -1, 2, -2, 0.5, -0.5, 1.5, 2.5}, number;
  int count = 10;
  MF_EACH (slot, &trial->region->slots)
    if (count < MOST_TIES && (slot->feeds & MF_FEEDS_THRESHOLD) && mf_slot_number(slot, &number) &&
        fabs(number) <= 1e4)
      choices[count++] = number;
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--)
    ((double *)tensor->data)[i] = mf_round_to(type, choices[below(trial, count)]);
}

static void draw_numbers(mf_trial *trial, mf_type type, const mf_tensor *tensor) {
  const mf_recipe *recipe = &trial->recipe;
  double *items = tensor->data;
  double reach =
      2 * recipe->magnitude * (recipe->draw == MF_DRAW_MIXED ? pow(100, mf_trial_uniform(trial)) : 1);
  reach = fmin(reach, mf_type_max(type));
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--) {
    double number = reach * mf_trial_uniform(trial);
    items[i] = mf_round_to(type, recipe->draw == MF_DRAW_POSITIVE ? fabs(number) : number);
  }
}

static void draw_floats(mf_trial *trial, const mf_slot *slot, const mf_tensor *tensor) {
  const mf_recipe *recipe = &trial->recipe;
  mf_type type = slot->value->facts.type;
  if ((slot->feeds & MF_FEEDS_MASK) && recipe->mask != MF_MASK_BIAS)
    draw_mask(trial, type, tensor);
  else if (recipe->draw == MF_DRAW_TIES)
    draw_ties(trial, type, tensor);
  else if (recipe->draw != MF_DRAW_ZEROS)
    draw_numbers(trial, type, tensor);
  if (!(slot->feeds & MF_FEEDS_NAN_TEST) || recipe->mask == MF_MASK_BIAS) return;
  const double specials[] = {NAN, INFINITY, -INFINITY};
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--)
    if (below(trial, 2)) ((double *)tensor->data)[i] = mf_round_to(type, specials[below(trial, 3)]);
}

/* The largest size of a sampled integer. Sums and products of a few stay within its type. */
static int64_t integer_reach(const mf_recipe *recipe, const mf_slot *slot) {
  double reach = recipe->draw == MF_DRAW_TIES ? 2 : fmax(8 * recipe->magnitude, 3);
  reach = fmin(reach, ldexp(1, (mf_type_bits(slot->value->facts.type) - 1) / 2));
  if (slot->feeds & (MF_FEEDS_SHAPE | MF_FEEDS_DIVISOR)) reach = fmin(reach, LARGEST_SAMPLED_SIZE);
  return (int64_t)(recipe->integer_limit ? fmin(reach, (double)recipe->integer_limit - 1) : reach);
}

static void draw_integers(mf_trial *trial, const mf_slot *slot, const mf_tensor *tensor) {
  const mf_recipe *recipe = &trial->recipe;
  mf_type type = slot->value->facts.type;
  bool natural = (slot->feeds & (MF_FEEDS_POSITION | MF_FEEDS_SHAPE)) || recipe->draw == MF_DRAW_POSITIVE ||
                 mf_wrap_to(type, -1) > 0 || type == MF_UINT64;
  bool any = recipe->any_integer && !recipe->integer_limit && !(slot->feeds & ~(unsigned)MF_FEEDS_BOTH);
  int64_t *items = tensor->data, reach = recipe->draw == MF_DRAW_ZEROS ? 0 : integer_reach(recipe, slot);
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--) {
    int64_t number = natural ? below(trial, reach + 1) : below(trial, 2 * reach + 1) - reach;
    if (any) number = (int64_t)mf_random_bits(&trial->random) >> (below(trial, 2) ? 0 : below(trial, 64));
    items[i] = mf_wrap_to(type, !number && (slot->feeds & MF_FEEDS_DIVISOR) ? 1 : number);
  }
}

/* A shape that the graph computes in ways unknown is the one that the original's output is to have. */
static bool fill_as_shape(const mf_trial *trial, int slot, const mf_tensor *tensor) {
  const mf_region *region = trial->region;
  int64_t *items = tensor->data, count = mf_tensor_count(tensor);
  MF_EACH (step, &region->steps) {
    int input = mf_sizing_input(step->node);
    mf_op_kind kind = mf_node_kind(step->node);
    if (input < 0 || step->reads[input] != slot || kind == MF_KIND_TILE || kind == MF_KIND_SPLIT) continue;
    int rank = mf_slot_facts(region, step->writes[0])->rank;
    if (rank < count) continue;
    for (int i = 0; i < count; i++)
      items[i] = mf_sizing_axis(trial->sizing, step->writes[0], rank - (int)count + i);
    return true;
  }
  return false;
}

static void draw(mf_trial *trial, int index, const mf_tensor *tensor) {
  const mf_slot *slot = &trial->region->slots.items[index];
  mf_type type = slot->value->facts.type;
  if (mf_type_is_float(type))
    draw_floats(trial, slot, tensor);
  else if (type == MF_BOOL || (slot->feeds & MF_FEEDS_MASK))
    draw_flags(trial, tensor);
  else if (!fill_as_shape(trial, index, tensor))
    draw_integers(trial, slot, tensor);
}

/* ---- Constants ---- */

/* Copies the elements that the shrunk axes stand for, and touches no others. */
static mf_status copy_constant(mf_trial *trial, int slot, const mf_tensor *to, mf_error *err) {
  mf_tensor from;
  MF_TRY(mf_constant_read(mf_slot_facts(trial->region, slot)->constant, &from, err));
  int64_t count = mf_tensor_count(to), *offsets[MF_MAX_RANK], index[MF_MAX_RANK] = {0};
  if (count == mf_tensor_count(&from)) {
    mf_tensor_copy(to, &from);
    return MF_OK;
  }
  for (int axis = 0; axis < to->rank && count; axis++) {
    int extent = mf_extent_at(&trial->sizing->extents, slot, axis);
    if (!(offsets[axis] = MF_NEW(trial->arena, int64_t, to->shape[axis]))) return mf_fail_memory(err);
    for (int64_t i = 0; i < to->shape[axis]; i++)
      offsets[axis][i] = mf_sizing_origin(trial->sizing, extent, i) % from.shape[axis] * from.strides[axis];
  }
  for (int64_t i = 0; i < count; i++) {
    int64_t offset = 0;
    for (int axis = 0; axis < to->rank; axis++) offset += offsets[axis][index[axis]];
    if (to->type == MF_FLOAT64)
      mf_tensor_set_float(to, i, mf_tensor_float(&from, offset));
    else
      mf_tensor_set_int(to, i, mf_tensor_int(&from, offset));
    mf_index_next(index, to->shape, to->rank);
  }
  return MF_OK;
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
    if (other->source == MF_SLOT_COMPUTED || (other->feeds & MF_FEEDS_SHAPE)) continue;
    if (other->value->facts.rank > rank) rank = mf_slot_facts(region, widest = slot)->rank;
  }
  int added = (rank ? 0 : 1) + (int)(trial->recipe.seed % 3);
  while (count < added && count + rank < MF_MAX_RANK) shape[count++] = GUESSED_SIZE;
  for (int axis = 0; axis < rank; axis++) shape[count++] = mf_sizing_axis(trial->sizing, widest, axis);
  return count;
}

mf_status mf_trial_sample(mf_trial *trial, mf_error *err) {
  const mf_region *region = trial->region;
  trial->random = trial->recipe.seed;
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
    if (mf_trial_draws(trial, slot))
      draw(trial, index, tensor);
    else if (facts->elements && slot->source != MF_SLOT_WEIGHTS)
      MF_TRY(fill_elements(trial, facts, tensor, err));
    else
      MF_TRY(copy_constant(trial, index, tensor, err));
  }
  return MF_OK;
}
