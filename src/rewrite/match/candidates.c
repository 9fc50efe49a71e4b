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

static bool views_of(mf_match *m, const mf_term *source, mf_values *out) {
  int at = out->count;
  if (!mf_match_candidates(m, source, out)) return false;
  for (; at < out->count; at++)
    MF_EACH_USE (use, out->items[at]) {
      mf_value *next = use->node && use == use->node->inputs ? mf_node_output(use->node, 0) : NULL;
      if (next && mf_view_producer(next)) add(m, out, next);
    }
  return true;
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
  case MF_TERM_VIEW: return views_of(m, term->args[0], out);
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
