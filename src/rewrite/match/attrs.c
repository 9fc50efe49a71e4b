/* Matching attributes by what they mean: an absent one is its default, -1 is the last axis, and one that
 * newer opsets pass as an input is the same attribute. */
#include "rewrite/match/describe.h"
#include "rewrite/match/literal.h"
#include "rewrite/match/match.h"

#include <string.h>

typedef struct {
  mf_match *m;
  const mf_term *term;
  mf_node *node;
  unsigned *settled;
  MF_VEC(mf_attr) others;
} attr_matcher;

static bool same_axis(int64_t a, int64_t b, int rank) {
  return (a < 0 ? a + rank : a) == (b < 0 ? b + rank : b);
}

static bool same_attr(const mf_attr *a, const mf_attr *b, int rank) {
  if (!a || !b || a->kind != b->kind) return a == b;
  if (a->kind == MF_ATTR_INT) return same_axis(a->i, b->i, rank);
  if (a->kind != MF_ATTR_INTS) return mf_attr_equal(a, b);
  for (int i = 0; a->count == b->count && i < a->count; i++)
    if (!same_axis(a->ints[i], b->ints[i], rank)) return false;
  return a->count == b->count;
}

static const mf_attr *keep(mf_match *m, mf_attr attr) {
  return mf_arena_copy(m->scratch, &attr, 1, sizeof attr);
}

/* A default that follows from the node rather than from the table. */
static const mf_attr *implied(mf_match *m, const mf_node *node, const char *name) {
  if (strcmp(name, "num_outputs") == 0 && !mf_node_input(node, 1) && !mf_node_find_attr(node, "split"))
    return keep(m, (mf_attr){.name = name, .kind = MF_ATTR_INT, .i = node->output_count});
  int rank = mf_node_kind(node) == MF_KIND_TRANSPOSE ? node->inputs[0].value->facts.rank : -1;
  int64_t *reversed = rank < 0 ? NULL : MF_NEW(m->scratch, int64_t, rank);
  if (!reversed) return NULL;
  for (int axis = 0; axis < rank; axis++) reversed[axis] = rank - 1 - axis;
  return keep(m, (mf_attr){.name = name, .kind = MF_ATTR_INTS, .count = rank, .ints = reversed});
}

static const mf_attr *default_of(const mf_attr_spec *spec) {
  return spec && spec->has_default ? &spec->value : NULL;
}

static bool match_given(attr_matcher *a, const mf_term *given, const char *name, const mf_attr *found,
                        int rank) {
  mf_match *m = a->m;
  if (given->kind == MF_TERM_OPTIONAL || given->kind == MF_TERM_SCALAR) given = given->args[0];
  if (given->kind == MF_TERM_VARIABLE && !mf_match_binding(m, given)) {
    mf_match_bind(m, given, (mf_binding){MF_BOUND_ATTR, .attrs = found});
    return true;
  }
  if (found && found->kind == MF_ATTR_TENSOR && given->kind == MF_TERM_NUMBER &&
      mf_value_is_literal(&(mf_value){.facts.constant = found->tensor}, given))
    return true;
  mf_attr wanted = {.name = name, .kind = found ? found->kind : 0};
  mf_error ignored;
  bool is_attr = mf_term_to_attr(m, given, m->scratch, &wanted, &ignored) == MF_OK;
  if (is_attr && same_attr(wanted.kind ? &wanted : NULL, found, rank)) return true;
  return MF_MISS(m, a->term, a->node, MF_NEAR, "expected %s with %s = %s, found %s", a->term->name, name,
                 is_attr && wanted.kind ? mf_describe_attr(m->scratch, &wanted)
                                        : mf_describe_term(m->scratch, given),
                 mf_describe_attr(m->scratch, found));
}

/* The node's attribute as it is written, or as a constant input, or else its default, or else NULL.
 * `own` is from the node's entry, and `newest` from the pattern's; either may be NULL. */
static bool read_attr(attr_matcher *a, const char *name, const mf_attr_spec *own, const mf_attr_spec *newest,
                      const mf_attr **out) {
  mf_match *m = a->m;
  const mf_node *node = a->node;
  const mf_attr *found = mf_node_find_attr(node, name);
  mf_value *input = own && mf_attr_is_input(node->op, own) ? mf_node_input(node, own->input) : NULL;
  if (input) {
    mf_attr read = {.name = name, .kind = own->value.kind};
    mf_error ignored;
    if (mf_value_to_attr(input, m->scratch, &read, &ignored) != MF_OK)
      return MF_MISS(m, a->term, node, MF_NEAR, "the %s of %s is not constant", name, a->term->name);
    found = keep(m, read);
  }
  if (!found) found = default_of(own) ? default_of(own) : default_of(newest);
  if (found && found->ref)
    return MF_MISS(m, a->term, node, MF_NEAR, "%s comes from the function's caller", name);
  *out = found;
  return true;
}

/* An attribute that the pattern does not name goes to its `attrs`, or else must be at its default. */
static bool match_unnamed(attr_matcher *a, const char *name, const mf_attr *found, const mf_attr *usual,
                          int rank) {
  mf_match *m = a->m;
  if (a->term->other_attrs) return !found || MF_PUSH(m->scratch, &a->others, *found);
  if (same_attr(found, usual, rank) || (!usual && same_attr(found, implied(m, a->node, name), rank)))
    return true;
  return MF_MISS(m, a->term, a->node, MF_NEAR,
                 "%s has %s = %s, and the pattern, which does not name it, means %s", a->term->name, name,
                 mf_describe_attr(m->scratch, found), mf_describe_attr(m->scratch, usual));
}

/* `spec` is the newest entry's, and NULL for an attribute that it does not list. */
static bool match_attr(attr_matcher *a, const char *name, const mf_attr_spec *spec) {
  const mf_term *term = a->term, *given = mf_term_attr_named(term, name);
  const mf_node *node = a->node;
  const mf_attr_spec *own = node->op ? mf_op_attr(node->op, name) : NULL;
  bool is_input = own && mf_attr_is_input(node->op, own);

  /* The pattern may give the attribute as an input, or leave it to its `many`. */
  int many = mf_term_many_at(term);
  bool is_in_many = spec && many < term->count && spec->input >= many;
  if (is_input && is_in_many && !given) return true;
  if (spec && spec->input_since && !given && !is_in_many && spec->input < term->count) {
    given = term->args[spec->input];
    bool is_axes = spec->axis_of && (given->kind == MF_TERM_LIST || given->kind == MF_TERM_NUMBER);
    if (is_input && !is_axes) return true; /* an input like any other */
    if (given->kind == MF_TERM_ABSENT) given = NULL;
  }
  if (spec && spec->input_since) *a->settled |= 1U << spec->input;

  const mf_attr *found = NULL;
  if (!read_attr(a, name, own, spec, &found)) return false;
  int rank = mf_attr_axis_rank(node, own ? own : spec);
  if (given) return match_given(a, given, name, found ? found : implied(a->m, node, name), rank);
  const mf_value *list = own && own->only_without ? mf_node_input(node, own->only_without) : NULL;
  if (list && mf_facts_count(&list->facts) > 0) found = default_of(own);
  return match_unnamed(a, name, found, default_of(spec ? spec : own), rank);
}

static bool bind_others(attr_matcher *a) {
  const mf_term *variable = a->term->other_attrs;
  const mf_binding *bound = mf_match_binding(a->m, variable);
  if (!bound) {
    mf_match_bind(
        a->m, variable,
        (mf_binding){MF_BOUND_ATTRS, .node = a->node, .count = a->others.count, .attrs = a->others.items});
    return true;
  }
  bool same = bound->kind == MF_BOUND_ATTRS && bound->count == a->others.count;
  for (int i = 0; same && i < bound->count; i++) {
    same = false;
    MF_EACH (other, &a->others)
      same |= strcmp(other->name, bound->attrs[i].name) == 0 && mf_attr_equal(other, &bound->attrs[i]);
  }
  return same || MF_MISS(a->m, a->term, a->node, MF_NEAR, "expected the same %s again", variable->name);
}

/* Each name once: those of the op, then the others that the node has, then the others that the pattern has.
 */
bool mf_match_attrs(mf_match *m, const mf_term *term, mf_node *node, unsigned *settled_inputs) {
  attr_matcher a = {.m = m, .term = term, .node = node, .settled = settled_inputs};
  for (const mf_attr_spec *spec = term->op ? term->op->attrs : NULL; spec && spec->value.name; spec++)
    if (!match_attr(&a, spec->value.name, spec)) return false;
  MF_EACH (attr, &node->attrs)
    if (!(term->op && mf_op_attr(term->op, attr->name)) && !match_attr(&a, attr->name, NULL)) return false;
  for (int i = 0; i < term->attr_count; i++) {
    const char *name = term->attrs[i].name;
    bool is_done = (term->op && mf_op_attr(term->op, name)) || mf_node_find_attr(node, name);
    if (!is_done && !match_attr(&a, name, NULL)) return false;
  }
  return !term->other_attrs || bind_others(&a);
}
