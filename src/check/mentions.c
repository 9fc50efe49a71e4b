#include "check/mentions.h"

#include "ops/core/axes.h"

#include <math.h>

static void hold_slot(mf_extents *x, int slot, mf_hold reason) {
  for (int axis = 0; axis < mf_slot_facts(x->region, slot)->rank; axis++)
    mf_extent_hold(x, mf_extent_at(x, slot, axis), reason);
}

static void hold_weights(mf_extents *x, int slot) {
  hold_slot(x, slot, MF_HOLD_MENTIONED);
  const mf_facts *facts = mf_slot_facts(x->region, slot);
  for (int axis = 0; axis < facts->rank; axis++) {
    int64_t *smallest = &x->all.items[mf_extent_at(x, slot, axis)].weights;
    if (!*smallest || mf_facts_count(facts) < *smallest) *smallest = mf_facts_count(facts);
  }
}

static void hold_equal(mf_extents *x, mf_dim dim, mf_hold reason) {
  for (int i = 0; i < x->all.count; i++)
    if (mf_dim_equal(x->all.items[i].dim, dim)) mf_extent_hold(x, i, reason);
}

/* Holds the extents whose size is about the number or its reciprocal, as 768 is for a factor of 0.0013. */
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

/* ---- Inside functions ---- */

bool mf_op_spells_positions(const mf_op *op) {
  for (const mf_attr_spec *spec = op->attrs; spec && spec->value.name; spec++)
    if (spec->input_since) return true;
  for (int i = 0; i < MF_INPUTS_WITH_ROLES; i++)
    if (mf_op_takes_sizes(op, i)) return true;
  return false;
}

/* Whether the value has an axis of that size which the axis map, if there is one, does not label. */
static bool leaves_out(const mf_value *value, const mf_axis *map, mf_dim dim) {
  for (int axis = 0; value && axis < value->facts.rank; axis++)
    if (mf_dim_equal(value->facts.dims[axis], dim) && (!map || map[axis].label == MF_AXIS_NONE)) return true;
  return false;
}

mf_hold mf_hold_in_body(const mf_graph *body, const mf_value *port, int axis) {
  mf_dim dim = port->facts.dims[axis];
  mf_hold hold = mf_dim_is_fixed(dim) ? MF_HOLD_NONE : MF_HOLD_OPAQUE;
  MF_EACH_NODE (node, body) {
    if (mf_node_has_flag(node, MF_OP_POINTWISE | MF_OP_READS_SHAPE)) continue;
    mf_axis_map map;
    bool mapped = node->op && mf_node_axes(node, &map);
    if (!leaves_out(mf_node_input(node, 0), mapped ? map.inputs[0] : NULL, dim) &&
        !leaves_out(mf_node_output(node, 0), mapped && map.output_ranks[0] >= 0 ? map.outputs[0] : NULL, dim))
      continue;
    if (node->op && !(node->op->flags & MF_OP_VIEW) && mf_op_spells_positions(node->op)) return MF_HOLD_FIXED;
    hold = MF_HOLD_OPAQUE;
  }
  return hold;
}
