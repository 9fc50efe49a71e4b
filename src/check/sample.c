/* The inputs of a trial: constants, numbers that follow from the sizes, and samples that suit their uses. */
#include "check/trial.h"

enum { GUESSED_SIZE = 3, MOST_THRESHOLDS = 14 };

bool mf_trial_draws(const mf_trial *trial, const mf_slot *slot) {
  return slot->source == MF_SLOT_INPUT ||
         (slot->source == MF_SLOT_WEIGHTS && !trial->recipe.real_weights && !mf_slot_needs_contents(slot));
}

/* ---- Samples ---- */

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

static int64_t rows_of(const void *context, const mf_lookup *lookup) {
  const mf_trial *trial = context;
  int slot = mf_region_slot_of(trial->region, lookup->table);
  return slot == MF_NO_SLOT ? -1 : mf_sizing_axis(trial->sizing, slot, lookup->axis);
}

static mf_sampler sampler_for(const mf_trial *trial) {
  mf_sampler sampler = {
      .style = trial->recipe.style, .random = trial->recipe.seed, .rows_of = rows_of, .context = trial};
  double number;
  MF_EACH (slot, &trial->region->slots)
    if (sampler.style.kind == MF_DRAW_TIES && sampler.thresholds.count < MOST_THRESHOLDS &&
        slot->role.feeds & MF_FEEDS_THRESHOLD && mf_scalar_of(slot->value, &number))
      (void)MF_PUSH(trial->arena, &sampler.thresholds, number);
  return sampler;
}

static void draw(const mf_trial *trial, mf_sampler *sampler, int index, const mf_tensor *tensor) {
  const mf_slot *slot = &trial->region->slots.items[index];
  if (tensor->type == MF_INT64 && fill_as_shape(trial, index, tensor)) return;
  sampler->style.offset = slot->source == MF_SLOT_INPUT ? trial->recipe.style.offset : 0;
  mf_draw(sampler, slot->value, slot->role, tensor);
  MF_EACH (assumption, &trial->region->assumed)
    if (assumption->value == slot->value) mf_assumption_impose(assumption, tensor, &sampler->random);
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
    if (other->source == MF_SLOT_COMPUTED || (other->role.feeds & MF_FEEDS_SHAPE)) continue;
    if (other->value->facts.rank > rank) rank = mf_slot_facts(region, widest = slot)->rank;
  }
  int added = (rank ? 0 : 1) + (int)(trial->recipe.seed % 3);
  while (count < added && count + rank < MF_MAX_RANK) shape[count++] = GUESSED_SIZE;
  for (int axis = 0; axis < rank; axis++) shape[count++] = mf_sizing_axis(trial->sizing, widest, axis);
  return count;
}

mf_status mf_trial_sample(mf_trial *trial, mf_error *err) {
  const mf_region *region = trial->region;
  mf_sampler sampler = sampler_for(trial);
  trial->random = ~trial->recipe.seed;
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
      draw(trial, &sampler, index, tensor);
    else if (facts->elements && slot->source != MF_SLOT_WEIGHTS)
      MF_TRY(fill_elements(trial, facts, tensor, err));
    else
      MF_TRY(copy_constant(trial, index, tensor, err));
  }
  return MF_OK;
}
