/* Building a replacement: terms become the nodes and constants of an edit, in the spelling of the model's
 * opset.
 *
 * MF_EUNSUPPORTED means that the replacement cannot be written for this match, which is a miss. MF_EINVAL
 * means that it is no valid graph, which is the rule's fault. */
#pragma once

#include "ir/edit.h"
#include "rewrite/match/match.h"

/* What the builds of one run share, so that each shape, small constant and function is made once. */
typedef struct {
  mf_arena *arena;
  mf_map values, functions;
} mf_build_cache;

typedef struct {
  mf_value *value;
  mf_node *node;
  uint64_t outputs; /* of an op: those that something reads, as bits */
  bool is_seen;
} mf_built;

/* Set the first group of fields, and zero the rest. */
typedef struct mf_builder {
  mf_edit edit;
  const mf_match *match; /* NULL in the body of an `op.` definition */
  mf_build_cache *cache;
  mf_error *err;
  int nesting; /* of definitions */

  const mf_term *blamed;    /* after a failure */
  mf_type result_type;      /* for a literal with no neighbour */
  mf_built *built;          /* by term id */
  int first_value;          /* values from this id on are this build's */
  struct mf_builder *outer; /* while a subgraph is built: the builder of the graph around it */
  int depth;                /* terms of a lower depth belong to `outer` */
} mf_builder;

/* Builds the value of each term. Where `olds` is given, a term whose old value is NULL is left out. */
mf_status mf_build(mf_builder *b, const mf_terms *terms, mf_value *const *olds, mf_value **out);
/* Sizes as an int64 scalar or vector, computed from the graph's inputs or else from the match's. */
mf_status mf_build_sizes(mf_builder *b, const mf_dim *sizes, int count, int rank, mf_value **out);

/* ---- For the parts of the builder ---- */

/* How to write a term that is only numbers. */
typedef struct {
  mf_type type;
  bool is_vector; /* even if it is one number */
} mf_literal_form;

mf_status mf_build_term(mf_builder *b, const mf_term *term, mf_literal_form form, mf_value **out);
mf_status mf_build_op(mf_builder *b, const mf_term *term, mf_node **out);
mf_status mf_build_view(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_reshape(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_shortest(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_join(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_aligned(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_unrepeated(mf_builder *b, mf_value *value, mf_repeat repeat, mf_value **out);
/* Fits the notation of a view or a join to its source, and gives the view that it describes. */
mf_status mf_build_fit(mf_builder *b, const mf_term *term, const mf_facts *source, mf_fit *fit,
                       mf_view *view);
/* These three put a new value in place of *x. The first makes the slices of a view term, and leaves in `fit`
 * the sizes for the rest of its work. */
mf_status mf_build_slices(mf_builder *b, const mf_term *view, mf_fit *fit, mf_value **x);
mf_status mf_build_viewed(mf_builder *b, const mf_view *view, mf_value **x);
mf_status mf_build_reshaped(mf_builder *b, int rank, const mf_dim *dims, mf_value **x);
/* Gives a new value the sizes that the builder has proved. */
mf_status mf_build_state_shape(mf_builder *b, mf_value *value, int rank, const mf_dim *dims);
mf_status mf_build_replay(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_again(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_call(mf_builder *b, const mf_term *term, mf_value **out);
mf_status mf_build_folded(mf_builder *b, const mf_term *term, mf_value **out);
/* Copies what a subgraph computes from `inputs` into the builder's own graph. */
mf_status mf_build_body(mf_builder *b, const mf_graph *body, mf_value *const *inputs, mf_value **results);
/* A node like `node` that reads `inputs`, or its own input where one is NULL. */
mf_status mf_build_copy(mf_builder *b, const mf_node *node, mf_value *const *inputs, mf_node **out);
/* Makes each result the output of its own node in the builder's graph, as the outputs of a body must be. */
mf_status mf_build_own_results(mf_builder *b, mf_value **results, int count);
/* Gives a node of an `op.`-defined op the function that computes it. */
mf_status mf_build_function(mf_builder *b, const mf_definition *definition, mf_node *call);

/* An attribute that holds a graph: a function of the rule, or else a copy of a subgraph of the model. */
typedef struct {
  const char *name;
  const mf_term *term;
  const mf_graph *graph;
} mf_graph_draft;
typedef MF_VEC(mf_graph_draft) mf_graph_drafts;
/* Gives them to `owner`, the newest node of the builder. */
mf_status mf_build_subgraphs(mf_builder *b, const mf_graph_drafts *drafts, mf_node *owner);

/* A node as the newest opset would have it. Attributes may be anywhere in memory. */
typedef struct {
  const char *domain, *name;
  mf_values inputs;
  MF_VEC(mf_attr) attrs;
  uint64_t outputs;    /* as bits; 0: the first alone */
  const mf_term *term; /* or NULL for a standard op */
  mf_graph_drafts graphs;
} mf_node_draft;
mf_status mf_build_node(mf_builder *b, mf_node_draft *draft, mf_node **out);
/* A standard op of one output on one or two inputs, with the attributes up to the first that has no name. */
mf_status mf_build_simple(mf_builder *b, const char *name, mf_value *x, mf_value *y, const mf_attr *attrs,
                          mf_value **out);
mf_status mf_build_concat(mf_builder *b, mf_values parts, int axis, mf_value **out);
/* The op that may be built under that name at the graph's opset, or NULL. */
const mf_op *mf_build_find_op(const mf_graph *graph, const char *domain, const char *name);
/* The constant may be anywhere in memory. */
mf_status mf_build_constant(mf_builder *b, const mf_tensor *values, mf_value **out);

typedef enum { MF_SHARED_CONSTANT, MF_SHARED_SIZE, MF_SHARED_SHAPE } mf_shared_kind;
/* The slot that remembers this graph's value for `key`. It holds NULL, or a value that is still usable. */
mf_value **mf_build_remembered(mf_builder *b, mf_shared_kind kind, const void *key, size_t size);
