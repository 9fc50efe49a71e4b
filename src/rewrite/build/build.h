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
typedef struct {
  mf_edit edit;
  const mf_match *match; /* NULL in the body of an `op.` definition */
  mf_build_cache *cache;
  mf_error *err;
  int nesting; /* of definitions */

  const mf_term *blamed; /* after a failure */
  mf_type result_type;   /* for a literal with no neighbour */
  mf_built *built;       /* by term id */
  int first_value;       /* values from this id on are this build's */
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
/* Gives a node of an `op.`-defined op the function that computes it. */
mf_status mf_build_function(mf_builder *b, const mf_definition *definition, mf_node *call);

/* A node as the newest opset would have it. Attributes may be anywhere in memory. */
typedef struct {
  const char *domain, *name;
  mf_values inputs;
  MF_VEC(mf_attr) attrs;
  uint64_t outputs;    /* as bits; 0: the first alone */
  const mf_term *term; /* or NULL for a standard op */
} mf_node_draft;
mf_status mf_build_node(mf_builder *b, mf_node_draft *draft, mf_node **out);
/* A standard op of one output on one or two inputs, with the attributes up to the first that has no name. */
mf_status mf_build_simple(mf_builder *b, const char *name, mf_value *x, mf_value *y, const mf_attr *attrs,
                          mf_value **out);
/* The constant may be anywhere in memory. */
mf_status mf_build_constant(mf_builder *b, const mf_tensor *values, mf_value **out);

typedef enum { MF_SHARED_CONSTANT, MF_SHARED_SIZE, MF_SHARED_SHAPE } mf_shared_kind;
/* The slot that remembers this graph's value for `key`. It holds NULL, or a value that is still usable. */
mf_value **mf_build_remembered(mf_builder *b, mf_shared_kind kind, const void *key, size_t size);
