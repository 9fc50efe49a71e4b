/* A glance at a node before the search. Nearly every search fails on an op's name or a missing constant,
 * which takes no bindings to see. A glance may let a hopeless node through, but never turns a match away. */
#include "base/names.h"
#include "rewrite/match/match.h"

/* Patterns share their parts, so a walk without a limit could take exponential time. */
enum { MOST_OPS = 48 };

static bool may_match(const mf_term *term, mf_value *value, int *ops_left);

static bool may_match_an_input(const mf_term *term, const mf_node *node, int *ops_left) {
  for (int i = 0; i < node->input_count; i++)
    if (may_match(term, node->inputs[i].value, ops_left)) return true;
  return false;
}

static bool may_match_op(const mf_term *term, const mf_node *node, int *ops_left) {
  if (!node || !mf_same_name(node->op_type, term->name)) return false;
  if (--*ops_left < 0) return true;
  bool commutes = mf_node_has_flag(node, MF_OP_COMMUTATIVE);
  for (int i = 0; i < term->count && i < node->input_count && term->args[i]->kind != MF_TERM_MANY; i++)
    if (commutes ? !may_match_an_input(term->args[i], node, ops_left)
                 : !may_match(term->args[i], node->inputs[i].value, ops_left))
      return false;
  return true;
}

static bool may_match_view(const mf_term *term, mf_value *value, int *ops_left) {
  unsigned steps = mf_term_view_steps(term);
  if (steps & MF_VIEW_SLICES) return true; /* a slice need not read its source */
  for (; value; value = mf_view_source(value, steps))
    if (--*ops_left < 0 || may_match(term->args[0], value, ops_left)) return true;
  return false;
}

static bool may_match_join(const mf_term *term, mf_value *value, int *ops_left) {
  for (mf_value *source; (source = mf_view_source(value, 0)); value = source)
    if (--*ops_left < 0) return true;
  return mf_node_kind(value->producer) == MF_KIND_CONCAT && value->producer->input_count == term->count;
}

static bool may_match(const mf_term *term, mf_value *value, int *ops_left) {
  if (!value) return true;
  /* A wrapper that has matched one constant also matches an equal one, however that was made. */
  bool is_constant = value->facts.constant;
  switch (term->kind) {
  case MF_TERM_OP: return may_match_op(term, value->producer, ops_left);
  case MF_TERM_OUTPUT: return may_match_op(term->args[0], value->producer, ops_left);
  case MF_TERM_NUMBER:
  case MF_TERM_LIST:
  case MF_TERM_SCALAR: return is_constant;
  case MF_TERM_OPTIONAL: return may_match(term->args[0], value, ops_left);
  case MF_TERM_SHAPED: return is_constant || may_match(term->args[0], value, ops_left);
  case MF_TERM_GUARD:
    return is_constant || (term->guard->ask(value) && may_match(term->args[0], value, ops_left));
  case MF_TERM_VIEW: return is_constant || may_match_view(term, value, ops_left);
  case MF_TERM_JOIN: return is_constant || may_match_join(term, value, ops_left);
  case MF_TERM_EITHER:
    return is_constant || may_match(term->args[0], value, ops_left) ||
           may_match(term->args[1], value, ops_left);
  default: return true;
  }
}

bool mf_match_is_possible(const mf_rule *rule, const mf_node *root) {
  for (int i = 0; i < root->output_count; i++)
    if (root->outputs[i] && may_match(rule->pattern.items[0], root->outputs[i], &(int){MOST_OPS}))
      return true;
  return false;
}
