/* Finding a pattern's further results, by going down from the values that are bound. */
#include "rewrite/match/match.h"

#include <string.h>

/* Bounds the search below a value with very many readers. */
enum { MOST_CANDIDATES = 4096 };

static void add(mf_match *m, mf_values *out, mf_value *value) {
  if (value && out->count < MOST_CANDIDATES) (void)MF_PUSH(m->scratch, out, value);
}

static bool readers_of_op(mf_match *m, const mf_term *op, int output, mf_values *out) {
  for (int i = 0; i < op->count; i++) {
    mf_values inputs = {0};
    if (!mf_match_candidates(m, op->args[i], &inputs)) continue;
    MF_EACH (input, &inputs)
      MF_EACH_USE (use, *input)
        if (use->node && strcmp(use->node->op_type, op->name) == 0)
          add(m, out, mf_node_output(use->node, output));
    return true;
  }
  return false;
}

/* Adds the views of the candidates from `at` on, and the views of those. */
static void add_views(mf_match *m, int at, unsigned also, mf_values *out) {
  for (; at < out->count; at++)
    MF_EACH_USE (use, out->items[at])
      for (int i = 0; use->node && use == use->node->inputs && i < use->node->output_count; i++)
        if (use->node->outputs[i] && mf_view_source(use->node->outputs[i], also))
          add(m, out, use->node->outputs[i]);
}

static bool views_of(mf_match *m, const mf_term *view, mf_values *out) {
  int at = out->count;
  if (!mf_match_candidates(m, view->args[0], out)) return false;
  add_views(m, at, mf_term_view_steps(view), out);
  return true;
}

static bool joins_of(mf_match *m, const mf_term *join, mf_values *out) {
  mf_values parts = {0};
  int at = out->count, part = 0;
  while (part < join->count && !mf_match_candidates(m, join->args[part], &parts)) part++;
  add_views(m, 0, 0, &parts);
  MF_EACH (value, &parts)
    MF_EACH_USE (use, *value)
      if (mf_node_kind(use->node) == MF_KIND_CONCAT) add(m, out, use->node->outputs[0]);
  add_views(m, at, 0, out);
  return part < join->count;
}

bool mf_match_candidates(mf_match *m, const mf_term *term, mf_values *out) {
  mf_value *value;
  const mf_binding *bound = mf_match_value_of(m, term, &value);
  if (bound) {
    if (bound->kind == MF_BOUND_INPUTS && bound->count) value = mf_node_input(bound->node, bound->first);
    /* An equal constant would match as well, so a small one does not say where to look. */
    if (!value || (value->facts.constant && mf_facts_count(&value->facts) == 1)) return false;
    add(m, out, value);
    return true;
  }
  switch (term->kind) {
  case MF_TERM_OP: return readers_of_op(m, term, 0, out);
  case MF_TERM_OUTPUT: return readers_of_op(m, term->args[0], term->index, out);
  case MF_TERM_VIEW: return views_of(m, term, out);
  case MF_TERM_JOIN: return joins_of(m, term, out);
  case MF_TERM_EITHER: {
    bool left = mf_match_candidates(m, term->args[0], out);
    return mf_match_candidates(m, term->args[1], out) || left;
  }
  case MF_TERM_MANY:
  case MF_TERM_GUARD:
  case MF_TERM_SHAPED: return mf_match_candidates(m, term->args[0], out);
  default: return false;
  }
}
