/* Matching a rule's pattern at a node, with backtracking. */
#pragma once

#include "analysis/axes/repeat.h"
#include "rewrite/rule.h"
#include "sample/assumption.h"

typedef enum {
  MF_UNBOUND,
  MF_BOUND_VALUE,   /* `value`, or NULL for an absent input; `node` too for an op */
  MF_BOUND_INPUTS,  /* `count` inputs of `node`, from `first` */
  MF_BOUND_ATTR,    /* attrs[0], or none if that is NULL */
  MF_BOUND_ATTRS,   /* `count` attrs of `node` */
  MF_BOUND_REPEATED /* a value that the graph may only have with a repeat: `repeated` */
} mf_binding_kind;

typedef struct {
  mf_value *value;
  mf_repeat repeat;
} mf_repeated;

typedef struct {
  mf_binding_kind kind;
  bool is_scalar;
  mf_value *value;
  mf_node *node;
  int first, count; /* for a view, `count` is the length of its chain */
  const mf_attr *attrs;
  const mf_repeated *repeated;
} mf_binding;

/* Where a match failed. */
typedef struct {
  int progress; /* 0: nothing is recorded */
  const char *file;
  int line;
  const mf_node *node;
  const char *text;
} mf_miss;

/* A shape, view or join, and the values that it is held against. A shape's source is its value. */
typedef struct {
  const mf_term *term;
  mf_value *source, *value;
  mf_value *root; /* where the chain to `value` starts, if not at `source`: a join's Concat, or before both */
  const mf_facts *as; /* the shape that a view's value, or each part of a join, is taken to have; or NULL */
} mf_open_fit;

/* Start from a zeroed one with the first group of fields set. It can be used again and again. */
struct mf_match {
  mf_arena *arena;   /* for the lists below */
  mf_arena *scratch; /* the caller resets it between searches */
  mf_error *err;
  /* Called for each full match, until it returns true. */
  bool (*found)(mf_match *match, void *context);
  /* If set, misses are described. Called with each that is nearer than `nearest`, which it may keep. */
  void (*missed)(mf_match *match, const mf_miss *miss, void *context);
  void *context;

  const mf_rule *rule;
  mf_node *root;
  mf_status status; /* a failure ends the search */
  int nearest;
  mf_binding *bound; /* by term id */
  mf_named_sizes sizes;
  mf_nodes nodes;      /* the matched ones, some more than once */
  mf_values results;   /* NULL for an output that the matched node does not have */
  mf_values relied_on; /* values whose contents a condition has used */
  mf_assumptions assumed;

  int passed_chains; /* views that matched no nodes where the graph does have a chain */
  bool is_idle;      /* the miss in hand is a whole match whose replacement changes nothing */

  int bound_capacity, steps;
  long effort;
  MF_VEC(int) trail;
  MF_VEC(mf_open_fit) open; /* those whose names were still open when they were met */
  mf_repeat_prover prover;
};

/* Looks for the rule's pattern with its first result at an output of `root`. */
mf_status mf_match_search(mf_match *match, const mf_rule *rule, mf_node *root);

/* False if that search is sure to find nothing. It is much quicker, but describes no misses. */
bool mf_match_is_possible(const mf_rule *rule, const mf_node *root);

/* Records why the match as it stands went no further, and returns false. `nearness` ranks misses that got
 * equally far. Its arguments are evaluated only if someone is listening. */
#define MF_MISS(match, term, node, nearness, ...)                                                            \
  ((match)->missed && mf_match_miss(match, (term)->file, (term)->line, node, nearness, __VA_ARGS__))
bool mf_match_miss(mf_match *match, const char *file, int line, const mf_node *node, int nearness,
                   const char *format, ...) MF_PRINTF(6, 7);
enum { MF_FAR, MF_NEAR, MF_NEARNESS_LEVELS };

/* ---- For the parts of the matcher ---- */

static inline mf_sizes *mf_match_sizes(const mf_match *match) { return match->root->graph->model->sizes; }
void mf_match_bind(mf_match *match, const mf_term *term, mf_binding binding);
/* The pattern's binding of a term, or NULL. */
static inline const mf_binding *mf_match_binding(const mf_match *match, const mf_term *term) {
  bool is_bound =
      match && term->id < match->rule->pattern.id_limit && match->bound[term->id].kind != MF_UNBOUND;
  return is_bound ? &match->bound[term->id] : NULL;
}

/* The same, but for `y[2]` it is that of `y`. If there is one, *out is the value that the term matched. */
const mf_binding *mf_match_value_of(const mf_match *match, const mf_term *term, mf_value **out);

bool mf_match_has_node(const mf_match *match, const mf_node *node);

/* The place of an op term's `many`, or its count if it has none. */
int mf_term_many_at(const mf_term *term);
/* Holds a node's attributes against an op term's. Sets a bit for each input that this has dealt with. */
bool mf_match_attrs(mf_match *match, const mf_term *term, mf_node *node, unsigned *settled_inputs);
/* Holds a notation against its values: now or, if names are open, when the fits are settled. */
bool mf_match_fit(mf_match *match, const mf_open_fit *at);
bool mf_match_settle_fits(mf_match *match);
/* The MF_VIEW_ kinds of node that a view term's chain may have. */
unsigned mf_term_view_steps(const mf_term *view);
/* The values that a term could match, given what is bound. False if nothing in it is bound. */
bool mf_match_candidates(mf_match *match, const mf_term *term, mf_values *out);
