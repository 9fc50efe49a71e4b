/* The search for ops, variables and alternatives. Its depth follows the pattern's size, never the graph's. */
#include "base/names.h"
#include "rewrite/match/describe.h"
#include "rewrite/match/literal.h"
#include "rewrite/match/search.h"
#include "rewrite/match/twin.h"

#include <stdarg.h>

enum {
  MOST_EFFORT = 2000000, /* goals tried in one search */
  MOST_STEPS = 2000,     /* goals met on the way to one match, which bounds the stack */
  MOST_PERMUTED = 4      /* inputs of a commutative op that are tried in every order */
};

void mf_match_bind(mf_match *m, const mf_term *term, mf_binding binding) {
  if (MF_PUSH(m->arena, &m->trail, term->id)) m->bound[term->id] = binding;
}

const mf_binding *mf_match_value_of(const mf_match *m, const mf_term *term, mf_value **out) {
  bool is_output = term->kind == MF_TERM_OUTPUT;
  const mf_binding *bound = mf_match_binding(m, is_output ? term->args[0] : term);
  if (bound) *out = is_output ? mf_node_output(bound->node, term->index) : bound->value;
  return bound;
}

bool mf_match_has_node(const mf_match *m, const mf_node *node) {
  MF_EACH (matched, &m->nodes)
    if (*matched == node) return true;
  return false;
}

bool mf_match_miss(mf_match *m, const char *file, int line, const mf_node *node, int nearness,
                   const char *format, ...) {
  int progress = 1 + m->steps * MF_NEARNESS_LEVELS + nearness;
  if (progress <= m->nearest) return false;
  char text[sizeof m->err->message];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  m->missed(m, &(mf_miss){progress, file, line, node ? node : m->root, text}, m->context);
  return false;
}

/* The same goal, one wrapper further in. It keeps the outermost alternatives that it came through. */
static mf_goal unwrapped(const mf_goal *g, int arg) {
  bool opens_choice = !g->choice && g->term->kind == MF_TERM_EITHER;
  return (mf_goal){g->term->args[arg], g->value, g->next, .choice = opens_choice ? g->term : g->choice};
}

bool mf_match_mismatch(mf_match *m, const mf_goal *g, int nearness) {
  const mf_node *reader = m->nodes.count ? m->nodes.items[m->nodes.count - 1] : NULL;
  const mf_node *place = g->value && g->value->producer ? g->value->producer : reader;
  const mf_term *expected = g->choice && nearness == MF_FAR ? g->choice : g->term;
  return MF_MISS(m, g->term, place, nearness, "expected %s, found %s", mf_describe_term(m->scratch, expected),
                 mf_describe_value(m->scratch, g->value));
}

static bool match_variable(mf_match *m, const mf_goal *g, bool is_scalar) {
  const mf_binding *bound = mf_match_binding(m, g->term);
  if (!bound) {
    mf_match_bind(m, g->term, (mf_binding){MF_BOUND_VALUE, .is_scalar = is_scalar, .value = g->value});
  } else if (bound->kind != MF_BOUND_VALUE || !mf_values_agree(bound->value, g->value)) {
    return MF_MISS(m, g->term, NULL, MF_NEAR, "expected %s again, which is %s, found a different value: %s",
                   g->term->name, mf_describe_value(m->scratch, bound->value),
                   mf_describe_value(m->scratch, g->value));
  } else {
    m->bound[g->term->id].is_scalar |= is_scalar;
  }
  return mf_match_advance(m, g->next);
}

/* ---- Ops ---- */

/* Whether a node of the term's name is also of its domain, and is valid or made from its definition. */
static bool runs_op_of(const mf_term *term, const mf_node *node) {
  if (!mf_same_name(node->domain, term->domain)) return false;
  if (!term->definition) return !term->op || node->op;
  if (!node->function) return false;
  const void *origin = node->function->definition;
  return !origin || origin == node->function || origin == term->definition;
}

static bool is_literal_term(const mf_term *term) {
  return term->kind == MF_TERM_NUMBER || term->kind == MF_TERM_SCALAR;
}

/* A one-element constant of more axes than its neighbours changes the result's shape, so it is no number. */
static bool raises_rank(const mf_node *node, const mf_value *constant) {
  if (!constant || constant->facts.rank <= 0 || !node->op || !(node->op->flags & MF_OP_POINTWISE))
    return false;
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *other = node->inputs[i].value;
    if (other && other != constant && other->facts.rank >= constant->facts.rank) return false;
  }
  return node->input_count > 1;
}

int mf_term_many_at(const mf_term *term) {
  int at = 0;
  while (at < term->count && term->args[at]->kind != MF_TERM_MANY) at++;
  return at;
}

static bool bind_many(mf_match *m, const mf_term *variable, mf_node *node, int first, int count) {
  const mf_binding *bound = mf_match_binding(m, variable);
  if (!bound) {
    mf_match_bind(m, variable, (mf_binding){MF_BOUND_INPUTS, .node = node, .first = first, .count = count});
    return true;
  }
  bool same = bound->kind == MF_BOUND_INPUTS && bound->count == count;
  for (int i = 0; same && i < count; i++)
    same = mf_values_agree(mf_node_input(bound->node, bound->first + i), mf_node_input(node, first + i));
  return same || MF_MISS(m, variable, node, MF_NEAR, "expected the inputs %s again", variable->name);
}

/* Whether the input has been matched already, as an attribute. */
static bool is_settled(unsigned settled, int input) { return input < 32 && (settled >> input & 1); }

/* `order`, if given, says which of the node's inputs each argument meets. */
static bool match_inputs(mf_match *m, const mf_term *term, mf_node *node, unsigned settled, const int *order,
                         const mf_goal *next) {
  int many = mf_term_many_at(term);
  bool has_many = many < term->count;
  /* How far `many` pushes the later inputs along: -1 where it stands for none. */
  int shift = has_many ? node->input_count - term->count : 0;
  if (shift < -1)
    return MF_MISS(m, term, node, MF_NEAR, "%s has only %d inputs", term->name, node->input_count);
  for (int i = term->count + shift; i < node->input_count; i++)
    if (node->inputs[i].value && !is_settled(settled, i))
      return MF_MISS(m, term, node, MF_NEAR, "expected %s with no input %d, found %s there", term->name,
                     i + 1, mf_describe_value(m->scratch, node->inputs[i].value));
  if (has_many && !bind_many(m, term->args[many]->args[0], node, many, shift + 1)) return false;

  mf_goal goals[term->count + 1];
  for (int i = term->count - 1; i >= 0; i--) {
    if (i == many || is_settled(settled, i)) continue;
    int place = i > many ? i + shift : i;
    mf_value *input = mf_node_input(node, order ? order[i] : place);
    if (is_literal_term(term->args[i]) && input && mf_facts_count(&input->facts) == 1 &&
        raises_rank(node, input))
      return MF_MISS(m, term, node, MF_NEAR, "the constant of %s adds axes to the result", term->name);
    goals[i] = (mf_goal){term->args[i], input, .next = next};
    next = &goals[i];
  }
  return mf_match_advance(m, next);
}

static void swap(int *a, int *b) {
  int was = *a;
  *a = *b;
  *b = was;
}

/* Tries each order of the inputs from place `from` on. */
static bool match_permuted(mf_match *m, const mf_term *term, mf_node *node, int *order, int from,
                           const mf_goal *next) {
  if (from >= term->count - 1) return match_inputs(m, term, node, 0, order, next);
  for (int i = from; i < term->count; i++) {
    if (i > from && mf_node_input(node, order[i]) == mf_node_input(node, order[from])) continue;
    mf_checkpoint before = mf_match_save(m);
    swap(&order[from], &order[i]);
    if (match_permuted(m, term, node, order, from + 1, next)) return true;
    swap(&order[from], &order[i]);
    mf_match_restore(m, before);
  }
  return false;
}

static bool match_op(mf_match *m, const mf_goal *g, const mf_term *term, int output) {
  mf_node *node = g->value->producer;
  if (!node || !mf_same_name(node->op_type, term->name)) return mf_match_mismatch(m, g, MF_FAR);
  if (!runs_op_of(term, node)) return mf_match_mismatch(m, g, MF_NEAR);
  if (g->value->index != output)
    return MF_MISS(m, term, node, MF_NEAR, "expected output %d of %s, found output %d", output + 1,
                   term->name, g->value->index + 1);
  const mf_binding *bound = mf_match_binding(m, term);
  if (bound && bound->node == node) return mf_match_solve(m, g->next);
  if (bound) return MF_MISS(m, term, node, MF_NEAR, "expected the same %s again, found another", term->name);
  if (node->graph != m->root->graph)
    return MF_MISS(m, term, node, MF_NEAR, "%s is outside this subgraph", term->name);

  mf_match_bind(m, term, (mf_binding){MF_BOUND_VALUE, .value = mf_node_output(node, 0), .node = node});
  (void)MF_PUSH(m->arena, &m->nodes, node);
  if (node->op && node->op->means_newest && !node->op->means_newest(node))
    return MF_MISS(m, term, node, MF_NEAR, "at opset %d this %s means something other than it does today",
                   mf_graph_opset(node->graph, node->domain), term->name);
  unsigned settled = 0;
  if (!mf_match_attrs(m, term, node, &settled)) return false;
  bool commutes = mf_node_has_flag(node, MF_OP_COMMUTATIVE) && term->count == node->input_count &&
                  term->count <= MOST_PERMUTED && mf_term_many_at(term) == term->count;
  int order[MOST_PERMUTED] = {0, 1, 2, 3};
  return commutes ? match_permuted(m, term, node, order, 0, g->next)
                  : match_inputs(m, term, node, settled, NULL, g->next);
}

/* ---- The rest ---- */

static bool match_guard(mf_match *m, const mf_goal *g) {
  const mf_term *term = g->term;
  mf_value *finding = term->guard->ask(g->value);
  if (!finding) return mf_match_mismatch(m, g, MF_FAR);
  if (term->guard->takes_producer) (void)MF_PUSH(m->arena, &m->nodes, g->value->producer);
  mf_goal inner = unwrapped(g, 0), found = {term->args[term->count - 1], finding, .next = g->next};
  if (term->count > 1) inner.next = &found;
  return mf_match_solve(m, &inner);
}

static bool match_absent(mf_match *m, const mf_goal *g) {
  if (g->term->kind == MF_TERM_ABSENT) return mf_match_solve(m, g->next);
  if (g->term->kind != MF_TERM_OPTIONAL) return mf_match_mismatch(m, g, MF_FAR);
  const mf_term *inner = g->term->args[0];
  return inner->kind == MF_TERM_VARIABLE ? match_variable(m, &(mf_goal){inner, NULL, .next = g->next}, false)
                                         : mf_match_solve(m, g->next);
}

/* A term that wraps others and is met twice has to be one value both times. */
static bool match_wrapper(mf_match *m, const mf_goal *g) {
  const mf_term *term = g->term;
  const mf_binding *bound = mf_match_binding(m, term);
  if (bound)
    return mf_values_agree(bound->value, g->value) ? mf_match_solve(m, g->next)
                                                   : mf_match_mismatch(m, g, MF_NEAR);
  if (term->kind == MF_TERM_VIEW) return mf_match_view(m, g);
  if (term->kind == MF_TERM_JOIN) return mf_match_join(m, g);
  if (term->kind == MF_TERM_ELEMENTWISE) return mf_match_elementwise(m, g);
  if (term->kind == MF_TERM_REPEATED) return mf_match_repeated(m, g);
  mf_match_bind(m, term, (mf_binding){MF_BOUND_VALUE, .value = g->value});
  if (term->kind == MF_TERM_GUARD) return match_guard(m, g);
  mf_goal first = unwrapped(g, 0);
  if (term->kind == MF_TERM_SHAPED)
    return mf_match_fit(m, &(mf_open_fit){term, g->value, .value = g->value}) && mf_match_advance(m, &first);
  mf_goal second = unwrapped(g, 1);
  return mf_match_solve(m, &first) || mf_match_solve(m, &second);
}

static bool step(mf_match *m, const mf_goal *g) {
  const mf_term *term = g->term;
  if (!g->value && term->kind != MF_TERM_EITHER) return match_absent(m, g);
  switch (term->kind) {
  case MF_TERM_VARIABLE: return match_variable(m, g, false);
  case MF_TERM_OP: return match_op(m, g, term, 0);
  case MF_TERM_OUTPUT: return match_op(m, g, term->args[0], term->index);
  case MF_TERM_OPTIONAL: return mf_match_solve(m, &(mf_goal){term->args[0], g->value, .next = g->next});
  case MF_TERM_NUMBER:
  case MF_TERM_LIST:
    if (mf_value_is_literal(g->value, term)) return mf_match_advance(m, g->next);
    return mf_match_mismatch(m, g, g->value->facts.constant ? MF_NEAR : MF_FAR);
  case MF_TERM_SCALAR:
    if (!mf_value_number(g->value, &(mf_quantity){0})) return mf_match_mismatch(m, g, MF_FAR);
    return match_variable(m, &(mf_goal){term->args[0], g->value, .next = g->next}, true);
  case MF_TERM_EITHER:
  case MF_TERM_GUARD:
  case MF_TERM_SHAPED:
  case MF_TERM_JOIN:
  case MF_TERM_ELEMENTWISE:
  case MF_TERM_REPEATED:
  case MF_TERM_VIEW: return match_wrapper(m, g);
  default: return mf_match_mismatch(m, g, MF_FAR);
  }
}

/* Takes the value as the next result. `term` is what it has yet to match, or NULL. */
static bool try_result(mf_match *m, mf_value *value, const mf_term *term) {
  mf_checkpoint before = mf_match_save(m);
  (void)MF_PUSH(m->arena, &m->results, value);
  if (mf_match_solve(m, term ? &(mf_goal){term, value, .next = NULL} : NULL)) return true;
  mf_match_restore(m, before);
  return false;
}

/* A result after the first has matched already as a piece, or is found among the readers of such pieces. */
static bool next_result(mf_match *m) {
  const mf_term *term = m->rule->pattern.items[m->results.count];
  mf_value *matched;
  if (mf_match_value_of(m, term, &matched)) return try_result(m, matched, NULL);
  mf_values candidates = {0};
  mf_match_candidates(m, term, &candidates);
  MF_EACH (candidate, &candidates) {
    bool is_new = (*candidate)->graph == m->root->graph;
    MF_EACH (result, &m->results) is_new &= *result != *candidate;
    if (is_new && try_result(m, *candidate, term)) return true;
  }
  return MF_MISS(m, term, NULL, MF_FAR, "found no %s for result %d", mf_describe_term(m->scratch, term),
                 m->results.count + 1);
}

static bool must_stop(mf_match *m) {
  if (m->arena->failed || m->scratch->failed) m->status = mf_fail_memory(m->err);
  if (++m->effort > MOST_EFFORT || m->steps > MOST_STEPS)
    m->status = mf_fail(m->err, MF_ELIMIT, "%s:%d: rule %s has too many ways to match at node \"%s\"",
                        m->rule->file, m->rule->line, m->rule->name, mf_node_label(m->root));
  return m->status != MF_OK;
}

bool mf_match_solve(mf_match *m, const mf_goal *g) {
  if (must_stop(m)) return true;
  mf_checkpoint before = mf_match_save(m);
  bool is_over;
  if (g)
    is_over = step(m, g);
  else if (m->results.count < m->rule->pattern.count)
    is_over = next_result(m);
  else
    is_over = m->nodes.count && mf_match_settle_fits(m) && (must_stop(m) || m->found(m, m->context));
  if (!is_over) mf_match_restore(m, before);
  return is_over || m->status != MF_OK;
}

mf_status mf_match_search(mf_match *m, const mf_rule *rule, mf_node *root) {
  if (rule->pattern.id_limit > m->bound_capacity) {
    m->bound = MF_NEW(m->arena, mf_binding, 2 * rule->pattern.id_limit);
    m->bound_capacity = m->bound ? 2 * rule->pattern.id_limit : 0;
    if (!m->bound) return mf_fail_memory(m->err);
  }
  m->rule = rule;
  m->root = root;
  m->status = MF_OK;
  m->effort = m->nearest = 0;
  for (int i = 0; i < root->output_count; i++)
    if (root->outputs[i] && try_result(m, root->outputs[i], rule->pattern.items[0])) break;
  mf_match_restore(m, (mf_checkpoint){0});
  /* A last step that ran out of memory looks like a miss, and no later step was there to notice. */
  if (m->arena->failed || m->scratch->failed) m->status = mf_fail_memory(m->err);
  return m->status;
}
