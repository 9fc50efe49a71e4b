#include "rewrite/match/twin.h"

#include "ops/core/op.h"

/* A value with very many readers would make the search quadratic. */
enum { SMALL_CONSTANT = 64, MOST_READERS = 512 };

bool mf_values_agree(const mf_value *a, const mf_value *b) {
  if (a == b || !a || !b) return a == b;
  return a->facts.constant && b->facts.constant &&
         mf_constant_equal(a->facts.constant, b->facts.constant, SMALL_CONSTANT);
}

static bool has_attrs_of(const mf_node *node, const mf_node *other) {
  MF_EACH (attr, &other->attrs) {
    const mf_attr *own = node->op ? mf_node_attr(node, attr->name) : mf_node_find_attr(node, attr->name);
    if (!own || !mf_attr_equal(own, attr)) return false;
  }
  return true;
}

static mf_value *input_of(const mf_node *node, mf_value *const *inputs, int index) {
  return inputs ? inputs[index] : node->inputs[index].value;
}

static bool is_twin(const mf_node *twin, const mf_node *node, mf_value *const *inputs) {
  if (twin->op != node->op || twin->function != node->function || twin->graph != node->graph ||
      twin->input_count != node->input_count || twin->output_count != node->output_count)
    return false;
  bool straight = true, swapped = node->input_count == 2 && mf_node_has_flag(node, MF_OP_COMMUTATIVE);
  for (int i = 0; i < node->input_count; i++) {
    straight = straight && mf_values_agree(twin->inputs[i].value, input_of(node, inputs, i));
    swapped = swapped && mf_values_agree(twin->inputs[1 - i].value, input_of(node, inputs, i));
  }
  if (!straight && !swapped) return false;
  /* Which outputs a node has can change what it computes. */
  for (int i = 0; i < node->output_count; i++)
    if (!node->outputs[i] != !twin->outputs[i]) return false;
  return has_attrs_of(twin, node) && has_attrs_of(node, twin);
}

static bool is_repeatable(const mf_graph *graph) {
  MF_EACH_NODE (node, graph)
    if (node->function ? !is_repeatable(node->function->body) : !node->op || node->op->flags & MF_OP_RANDOM)
      return false;
  return true;
}

mf_node *mf_node_twin(const mf_node *node, mf_value *const *inputs, int64_t before) {
  bool is_pure = node->op
                     ? !(node->op->flags & MF_OP_RANDOM)
                     : node->function && node->function->definition && is_repeatable(node->function->body);
  if (!is_pure) return NULL;
  /* A twin reads every input that is no constant, so look among the fewest readers. */
  const mf_value *anchor = NULL;
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *input = input_of(node, inputs, i);
    if (!input || (anchor && input->facts.constant)) continue;
    if (!anchor || anchor->facts.constant || input->use_count < anchor->use_count) anchor = input;
  }
  int readers = 0;
  for (const mf_use *use = anchor ? anchor->uses : NULL; use && readers++ < MOST_READERS; use = use->next)
    if (use->node && use->node != node && use->node->order < before && is_twin(use->node, node, inputs))
      return use->node;
  return NULL;
}

static mf_value *given_way(const mf_edit *edit, mf_node *const *twins, int count, mf_value *value) {
  if (!value || !mf_value_is_pending(value)) return value;
  for (int i = count; i--;)
    if (edit->nodes.items[i] == value->producer) return twins[i] ? twins[i]->outputs[value->index] : value;
  return value;
}

/* Such a node will read the replacement after the commit, so it cannot be part of it. */
static bool reads_replaced(const mf_edit *edit, const mf_node *node) {
  for (int i = 0; i < node->input_count; i++)
    MF_EACH (replacement, &edit->replacements)
      if (node->inputs[i].value == replacement->old) return true;
  return false;
}

mf_node **mf_edit_find_twins(const mf_edit *edit) {
  mf_node **twins = MF_NEW(edit->scratch, mf_node *, edit->nodes.count);
  for (int at = 0; twins && at < edit->nodes.count; at++) {
    const mf_node *node = edit->nodes.items[at];
    mf_value **inputs = MF_NEW(edit->scratch, mf_value *, node->input_count);
    if (!inputs) return NULL;
    for (int i = 0; i < node->input_count; i++) inputs[i] = given_way(edit, twins, at, node->inputs[i].value);
    mf_node *twin = mf_node_twin(node, inputs, INT64_MAX);
    if (twin && !reads_replaced(edit, twin)) twins[at] = twin;
  }
  return twins;
}

/* Makes the edit's node number `at`, or a node in its subgraphs, read the twins of the nodes before it. */
static void read_twins(const mf_edit *edit, mf_node *const *twins, int at, mf_node *node) {
  for (int i = 0; i < node->input_count; i++)
    node->inputs[i].value = given_way(edit, twins, at, node->inputs[i].value);
  const mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++)
    MF_EACH_NODE (member, inner) read_twins(edit, twins, at, member);
}

mf_edit mf_edit_with_twins(const mf_edit *edit, mf_node *const *twins, bool only_asking) {
  mf_edit shared = {.graph = edit->graph, .scratch = edit->scratch, .author = edit->author};
  MF_EACH (replacement, &edit->replacements) {
    mf_value *with = given_way(edit, twins, edit->nodes.count, replacement->with);
    /* An output that is constant stays a copy of one, so an equal constant would change nothing. */
    const mf_node *producer = replacement->old->producer;
    if (only_asking && mf_node_is_identity(producer) && mf_values_agree(mf_node_input(producer, 0), with))
      with = mf_node_input(producer, 0);
    mf_edit_replace(&shared, replacement->old, with);
  }
  if (only_asking || !shared.replacements.count) return shared;
  shared.constants = edit->constants;
  for (int at = 0; at < edit->nodes.count; at++) {
    mf_node *node = edit->nodes.items[at];
    if (!twins[at] && MF_PUSH(edit->scratch, &shared.nodes, node)) read_twins(edit, twins, at, node);
  }
  return shared;
}
