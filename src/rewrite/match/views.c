/* Matching views, slices, joins and repeats: the terms that stand for any nodes that move elements so. */
#include "rewrite/match/describe.h"
#include "rewrite/match/literal.h"
#include "rewrite/match/search.h"

#include <string.h>

enum { LONGEST_CHAIN = 32 };

/* values[0] is the end of a chain of views, and values[length] its source. */
typedef struct {
  int length;
  mf_value *values[LONGEST_CHAIN + 1];
} chain;

unsigned mf_term_view_steps(const mf_term *view) {
  if (!view->notation) return 0;
  return (view->index || view->notation->slices ? MF_VIEW_SLICES : 0) |
         (view->notation->repeats ? MF_VIEW_REPEATS : 0);
}

static void follow_back(chain *c, mf_value *end, unsigned also) {
  c->values[0] = end;
  c->length = 0;
  for (mf_value *source; c->length < LONGEST_CHAIN && (source = mf_view_source(c->values[c->length], also));)
    c->values[++c->length] = source;
}

static void take_nodes(mf_match *m, const chain *c, int length) {
  for (int i = 0; i < length; i++) (void)MF_PUSH(m->arena, &m->nodes, c->values[i]->producer);
}

static void bind_chain(mf_match *m, const mf_goal *g, const chain *c, int length) {
  if (!g->as) mf_match_bind(m, g->term, (mf_binding){MF_BOUND_VALUE, .value = g->value, .count = length});
  take_nodes(m, c, length);
}

/* A slice of a value that is bound already need not read that value: once two Slices in a row have been
 * merged, both are cut from an earlier one. */
static bool match_slice_beside(mf_match *m, const mf_goal *g, const chain *c) {
  const mf_binding *bound = mf_match_binding(m, g->term->args[0]);
  if (!bound || !bound->value) return false;
  chain other;
  follow_back(&other, bound->value, MF_VIEW_SLICES);
  for (int depth = 0; depth <= other.length; depth++)
    for (int length = 1; length <= c->length; length++) {
      if (c->values[length] != other.values[depth]) continue;
      if (!depth) return false;
      bind_chain(m, g, c, length);
      take_nodes(m, &other, depth);
      mf_open_fit at = {g->term, bound->value, g->value, c->values[length], g->as};
      return mf_match_fit(m, &at) && mf_match_advance(m, g->next);
    }
  return false;
}

/* Tries each length of the chain that ends in the value: the longest first, and none last. */
bool mf_match_view(mf_match *m, const mf_goal *g) {
  unsigned steps = mf_term_view_steps(g->term);
  chain c;
  follow_back(&c, g->value, steps);
  mf_checkpoint before = mf_match_save(m);
  /* A match needs a node, which a pattern that is only a view of a variable cannot get from elsewhere. */
  bool needs_node = !m->missed && !m->nodes.count && !g->next && m->rule->pattern.count == 1 &&
                    g->term->args[0]->kind == MF_TERM_VARIABLE;
  for (int length = c.length; length >= needs_node; length--) {
    bind_chain(m, g, &c, length);
    if (mf_match_fit(m, &(mf_open_fit){g->term, c.values[length], g->value, .as = g->as})) {
      mf_goal source = {g->term->args[0], c.values[length], g->next, .choice = length ? NULL : g->choice};
      m->steps += length > 0;
      m->passed_chains += c.length && !length;
      if (mf_match_solve(m, &source)) return true;
    }
    mf_match_restore(m, before);
  }
  return (steps & MF_VIEW_SLICES) && match_slice_beside(m, g, &c);
}

/* ---- Joins ---- */

/* The value of that shape which the chain's end is only a reshape of; -1 if there is none. */
static int find_reshaped(const chain *c, const mf_facts *like) {
  for (int at = 0; at <= c->length; at++) {
    const mf_facts *facts = &c->values[at]->facts;
    mf_view view;
    if (facts->rank == like->rank && mf_dims_equal(like->rank, facts->dims, like->dims) &&
        mf_view_between(&view, c->values[0]->graph->model->sizes, c->values[at], c->values[0]) &&
        mf_view_is_reshape(&view))
      return at;
  }
  return -1;
}

/* Matches each part against what the Concat reads, taken back to the shape `like`. A part that is a view
 * needs no value of that shape: its Squeeze may have cancelled against the join's Unsqueeze. */
static bool match_parts(mf_match *m, const mf_goal *g, mf_value *joined, const mf_facts *like) {
  const mf_term *term = g->term;
  mf_goal goals[term->count];
  const mf_goal *next = g->next;
  for (int i = term->count - 1; i >= 0; i--) {
    chain part;
    follow_back(&part, joined->producer->inputs[i].value, 0);
    int length = find_reshaped(&part, like);
    if (length < 0 && (term->args[i]->kind != MF_TERM_VIEW || !term->args[i]->notation)) return false;
    take_nodes(m, &part, length);
    goals[i] =
        (mf_goal){term->args[i], part.values[length < 0 ? 0 : length], next, .as = length < 0 ? like : NULL};
    next = &goals[i];
  }
  return mf_match_fit(m, &(mf_open_fit){term, joined, g->value, joined, like}) && mf_match_advance(m, next);
}

/* Far quicker than proving the views: a part that is an op must be on the way to the Concat. */
static bool may_have_parts(const mf_term *join, const mf_node *concat) {
  for (int i = 0; i < join->count; i++) {
    if (join->args[i]->kind != MF_TERM_OP) continue;
    chain part;
    follow_back(&part, concat->inputs[i].value, 0);
    bool is_found = false;
    for (int at = 0; at <= part.length; at++) {
      const mf_node *node = part.values[at]->producer;
      is_found |= node && strcmp(node->op_type, join->args[i]->name) == 0;
    }
    if (!is_found) return false;
  }
  return true;
}

bool mf_match_join(mf_match *m, const mf_goal *g) {
  chain c, part;
  follow_back(&c, g->value, 0);
  mf_value *joined = c.values[c.length];
  if (mf_node_kind(joined->producer) != MF_KIND_CONCAT || joined->producer->input_count != g->term->count)
    return mf_match_mismatch(m, g, MF_FAR);
  if (!m->missed && !may_have_parts(g->term, joined->producer)) return false;
  bind_chain(m, g, &c, c.length);
  (void)MF_PUSH(m->arena, &m->nodes, joined->producer);
  mf_checkpoint before = mf_match_save(m);
  for (int i = 0; i < g->term->count; i++) {
    follow_back(&part, joined->producer->inputs[i].value, 0);
    for (int at = part.length; at >= (i > 0); at--) { /* the inputs themselves have one shape */
      if (find_reshaped(&part, &part.values[at]->facts) == at &&
          match_parts(m, g, joined, &part.values[at]->facts))
        return true;
      mf_match_restore(m, before);
    }
  }
  return false;
}

/* ---- Repeats ---- */

static bool prove_repeat(mf_match *m, const mf_goal *g, mf_fit fit, int name) {
  if (mf_fit_solve(&fit, NULL, &g->value->facts, true) != MF_YES || mf_dim_is(fit.size[name], 1))
    return false;
  mf_checkpoint before = mf_match_save(m);
  mf_repeat repeat = mf_fit_factor(&fit, &fit.notation->to, name);
  m->prover.arena = m->arena;
  if (mf_repeat_prove(&m->prover, g->value, repeat, &m->nodes) && mf_fit_export(&fit, m->arena, &m->sizes)) {
    const mf_repeated *kept = mf_arena_copy(m->scratch, &(mf_repeated){g->value, repeat}, 1, sizeof *kept);
    mf_match_bind(m, g->term, (mf_binding){MF_BOUND_VALUE, .value = g->value});
    mf_match_bind(m, g->term->args[0], (mf_binding){MF_BOUND_REPEATED, .repeated = kept});
    if (mf_match_advance(m, g->next)) return true;
  }
  mf_match_restore(m, before);
  return false;
}

static bool no_such_repeat(mf_match *m, const mf_goal *g, const mf_fit *like, int nearness) {
  if (!m->missed) return false;
  chain c;
  follow_back(&c, g->value, MF_VIEW_REPEATS);
  /* The chain from the nearest value of the same rank reads most like the rule. */
  int length = c.length;
  for (int at = c.length; at > 0; at--)
    if (c.values[at]->facts.rank == g->value->facts.rank) length = at;
  return MF_MISS(m, g->term, g->value->producer, nearness, "expected the repeat \"%s\", found %s",
                 g->term->name, mf_describe_chain(m->scratch, c.values[length], g->value, like));
}

bool mf_match_repeated(mf_match *m, const mf_goal *g) {
  enum { MOST_COUNTS = 8 };
  const mf_notation *notation = g->term->notation;
  int name = mf_notation_lone_repeat(notation);
  mf_fit fit;
  if (mf_match_binding(m, g->term->args[0])) return mf_match_mismatch(m, g, MF_NEAR);
  mf_answer answer = mf_fit_start(&fit, notation, mf_match_sizes(m), &m->sizes, g->value->facts.rank)
                         ? mf_fit_solve(&fit, NULL, &g->value->facts, true)
                         : MF_NO;
  if (answer == MF_NO) return no_such_repeat(m, g, NULL, MF_FAR);
  if (answer == MF_YES) return prove_repeat(m, g, fit, name) || no_such_repeat(m, g, &fit, MF_NEAR);
  /* The shape leaves the count open, so try those that nodes nearby repeat by. */
  mf_dim counts[MOST_COUNTS];
  int count = mf_repeat_counts(g->value, counts, MOST_COUNTS);
  for (int i = count; i--;) {
    mf_fit guess = fit;
    guess.known[name] = true;
    guess.size[name] = counts[i];
    if (prove_repeat(m, g, guess, name)) return true;
    if (!i && m->missed && mf_fit_solve(&guess, NULL, &g->value->facts, true) == MF_YES) fit = guess;
  }
  return no_such_repeat(m, g, &fit, count ? MF_NEAR : MF_FAR);
}
