/* Matching `elementwise(x)`: any value that pointwise ops and reshapes compute from x, and from anything
 * else. */
#include "rewrite/match/search.h"

enum { MOST_VALUES = 96, DEEPEST_CALL = 4 };

static bool keeps_order(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_VIEW) && node->op->opcode == MF_DO_COPY &&
         node->op->kind != MF_KIND_EXPAND;
}

static bool is_elementwise(const mf_node *node, int depth) {
  if (!node->function)
    return mf_node_has_flag(node, MF_OP_POINTWISE) && !mf_node_has_flag(node, MF_OP_RANDOM);
  bool all = depth < DEEPEST_CALL;
  MF_EACH_NODE (inner, node->function->body)
    all = all && (mf_node_is_constant(inner) || is_elementwise(inner, depth + 1));
  return all;
}

/* How many of the first inputs of the value's node the search follows. */
static int followed_inputs(const mf_value *value) {
  const mf_node *node = value->facts.constant ? NULL : value->producer;
  if (!node) return 0;
  return keeps_order(node) ? 1 : is_elementwise(node, 0) ? node->input_count : 0;
}

/* That one of the values is computed from another, by their places. */
typedef struct {
  int result, input;
} edge;
typedef MF_VEC(edge) edges;

/* Takes the nodes of those values that are computed from `source`. */
static void take_nodes(mf_match *m, const mf_values *values, const edges *all, int source) {
  bool is_after[MOST_VALUES] = {false};
  is_after[source] = true;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (int i = all->count - 1; i >= 0; i--) {
      const edge at = all->items[i];
      if (is_after[at.result] || !is_after[at.input]) continue;
      has_grown = is_after[at.result] = true;
      (void)MF_PUSH(m->arena, &m->nodes, values->items[at.result]->producer);
    }
  }
}

/* Tries the values that the goal's is computed from, itself first and then the nearest. */
bool mf_match_elementwise(mf_match *m, const mf_goal *g) {
  mf_values values = {0};
  edges all = {0};
  const mf_checkpoint before = mf_match_save(m);
  (void)MF_PUSH(m->scratch, &values, g->value);
  for (int at = 0; at < values.count; at++)
    for (int i = 0, count = followed_inputs(values.items[at]); i < count; i++) {
      mf_value *input = values.items[at]->producer->inputs[i].value;
      if (!input || input->facts.constant) continue;
      int place = mf_values_find(&values, input);
      if (place < 0 && values.count < MOST_VALUES && MF_PUSH(m->scratch, &values, input))
        place = values.count - 1;
      if (place >= 0) (void)MF_PUSH(m->scratch, &all, (edge){at, place});
    }
  for (int at = 0; at < values.count; at++) {
    mf_match_bind(m, g->term, (mf_binding){MF_BOUND_VALUE, .value = g->value});
    take_nodes(m, &values, &all, at);
    if (mf_match_solve(m, &(mf_goal){g->term->args[0], values.items[at], .next = g->next})) return true;
    mf_match_restore(m, before);
  }
  return false;
}
