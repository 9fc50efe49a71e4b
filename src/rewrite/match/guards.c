/* The questions that patterns can ask about a value of any op. They are asked of every node, so they are in
 * C. */
#include "ops/eval/eval.h"
#include "rewrite/match/twin.h"
#include "rewrite/rule.h"

#include <string.h>

static mf_value *is_any(mf_value *value) { return value; }

static mf_value *is_constant(mf_value *value) { return value->facts.constant ? value : NULL; }

static bool is_computed(const mf_value *value) {
  return value->producer && value->use_count && !value->facts.constant;
}

static mf_value *is_foldable(mf_value *value) {
  const mf_node *node = value->producer;
  if (!is_computed(value) || !node->op) return NULL;
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value && !node->inputs[i].value->facts.constant) return NULL;
  return !(node->op->flags & MF_OP_RANDOM) && !mf_node_subgraph(node, 0) && mf_can_eval(node) ? value : NULL;
}

static mf_value *has_known_sizes(mf_value *value) {
  if (!value->facts.elements || !is_computed(value)) return NULL;
  for (int64_t i = mf_facts_count(&value->facts); i--;)
    if (mf_dim_is_unknown(value->facts.elements[i])) return NULL;
  return value;
}

static mf_value *earlier_twin(mf_value *value) {
  if (mf_node_is_identity(value->producer)) return NULL; /* each output needs its own copy */
  /* It may be a sequence or an optional, which Identity cannot copy in older opsets. */
  if (!value->facts.type && mf_value_is_output(value)) return NULL;
  const mf_node *twin =
      is_computed(value) ? mf_node_twin(value->producer, NULL, value->producer->order) : NULL;
  return twin ? twin->outputs[value->index] : NULL;
}

static mf_value *is_unread(mf_value *value) {
  const mf_node *node = value->producer;
  return node && (node->op || node->function) && mf_node_is_unread(node) ? value : NULL;
}

static const mf_guard guards[] = {
    {"any", NULL, false, is_any},
    {"constant", "a constant", false, is_constant},
    {"foldable", "an op on constants alone", true, is_foldable},
    {"sizes", "a value whose elements are known sizes", true, has_known_sizes},
    {"duplicate", "a value that an earlier node computes too", true, earlier_twin},
    {"unread", "a node that nothing reads", true, is_unread},
};

const mf_guard *mf_guard_find(const char *name) {
  for (int i = 0; i < MF_COUNT(guards); i++)
    if (strcmp(guards[i].name, name) == 0) return &guards[i];
  return NULL;
}
