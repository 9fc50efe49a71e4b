/* Holds the extents that a region's constants mention, since a rule may rest on those sizes. */
#include "rewrite/check_extents.h"

#include <math.h>

static void hold_slot(mf_extents *x, int slot, mf_hold reason) {
  for (int axis = 0; axis < mf_slot_facts(x->region, slot)->rank; axis++)
    mf_extent_hold(x, mf_extent_at(x, slot, axis), reason);
}

static void hold_weights(mf_extents *x, int slot) {
  hold_slot(x, slot, MF_HOLD_MENTIONED);
  for (int axis = 0; axis < mf_slot_facts(x->region, slot)->rank; axis++)
    x->all.items[mf_extent_at(x, slot, axis)].spans_weights = true;
}

static void hold_equal(mf_extents *x, mf_dim dim, mf_hold reason) {
  for (int i = 0; i < x->all.count; i++)
    if (mf_dim_equal(x->all.items[i].dim, dim)) mf_extent_hold(x, i, reason);
}

static void hold_near(mf_extents *x, double number, mf_hold reason) {
  double sizes[] = {fabs(number), fabs(1 / number)};
  for (int i = 0; i < MF_COUNT(sizes); i++)
    if (sizes[i] < INT32_MAX && fabs(sizes[i] - rint(sizes[i])) < 2e-3 * sizes[i])
      hold_equal(x, mf_dim_of((int64_t)rint(sizes[i])), reason);
}

static void hold_mentioned_by(mf_extents *x, int index) {
  const mf_slot *slot = &x->region->slots.items[index];
  const mf_facts *facts = &slot->value->facts;
  double number;
  if (mf_slot_number(slot, &number)) {
    hold_near(x, number, MF_HOLD_MENTIONED);
    hold_near(x, number * number, MF_HOLD_HINTED);
  } else if (facts->elements && slot->source != MF_SLOT_COMPUTED) {
    for (int64_t i = mf_facts_count(facts) - 1; i >= 0; i--)
      hold_equal(x, facts->elements[i], MF_HOLD_MENTIONED);
  }
}

void mf_extents_hold_mentioned(mf_extents *x) {
  const mf_region *region = x->region;
  MF_EACH (step, &region->steps) {
    int sizing = mf_sizing_input(step->node);
    for (int i = 0; i < step->read_count; i++)
      if (step->reads[i] != MF_NO_SLOT && i != sizing) hold_mentioned_by(x, step->reads[i]);
    MF_EACH (attr, &step->node->attrs) {
      if (attr->kind == MF_ATTR_FLOAT) hold_near(x, (double)attr->f * attr->f, MF_HOLD_HINTED);
      if (attr->kind == MF_ATTR_INT) hold_equal(x, mf_dim_of(attr->i), MF_HOLD_HINTED);
    }
  }
  for (int i = 0; i < region->slots.count; i++) {
    const mf_slot *slot = &region->slots.items[i];
    if (slot->source == MF_SLOT_LITERAL || slot->source == MF_SLOT_SIZES) hold_slot(x, i, MF_HOLD_RIGID);
    if (mf_slot_needs_contents(slot)) hold_weights(x, i);
  }
}

void mf_extents_hold_weights(mf_extents *extents) {
  for (int i = 0; i < extents->region->slots.count; i++)
    if (extents->region->slots.items[i].source == MF_SLOT_WEIGHTS) hold_weights(extents, i);
}
