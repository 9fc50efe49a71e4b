/* Tracing: following nodes on real sizes, with expressions in place of their data. The outcome is what a
 * program is compiled from. Calls of functions are followed into their bodies.
 *
 * A value is computed while tracing only where an op needs its contents, as Reshape does its target. The
 * trace then holds only while the inputs that went into it keep their contents: those are marked as pinned.
 */
#pragma once

#include "ops/core/formula.h"

typedef struct mf_traced mf_traced;
struct mf_traced {
  mf_tensor tensor; /* its type and sizes; the data too once `is_known` */
  mf_expr *expr;    /* NULL if it is empty, or a program cannot compute it */
  bool is_known;
  int buffer; /* of an input; otherwise -1 */
  /* What makes it, for when its contents are needed: */
  const mf_node *node;
  mf_traced **inputs, *outputs;
};

typedef struct {
  mf_tensor tensor;
  bool is_pinned;
  mf_tensor contents; /* for a caller that keeps the trace: its copy of a pinned input */
} mf_trace_input;

/* Set exprs.arena and err, and leave the rest zeroed. Everything lives in that arena. */
typedef struct {
  mf_exprs exprs;
  mf_error *err;
  /* The program's inputs: the caller's, and the constants that the trace has met. */
  MF_VEC(mf_trace_input) inputs;
  mf_map traced; /* by value */
} mf_trace;

/* Why the node cannot be part of a program, or NULL if it can. */
const char *mf_trace_declines(const mf_node *node);

/* Adds an input of the program. A small constant's data must outlive the program, and is not passed to it.
 * NULL without memory. */
mf_traced *mf_trace_add_input(mf_trace *trace, const mf_tensor *tensor, bool is_constant);
/* Says what a value stands for. NULL stands for an absent input of a function. */
mf_status mf_trace_bind(mf_trace *trace, const mf_value *value, mf_traced *traced);
/* What a value that was bound or traced stands for, or a constant; NULL for one that is absent. */
mf_status mf_trace_find(mf_trace *trace, const mf_value *value, mf_traced **out);

/* Binds the node's outputs. Fails where its evaluation would, and with MF_EUNSUPPORTED if a size depends on
 * data that is too large to compute here. */
mf_status mf_trace_node(mf_trace *trace, const mf_node *node);
/* The same for all nodes of a subgraph or a function's body, whose inputs are bound. `call` gives a
 * function's attributes, or is NULL. */
mf_status mf_trace_graph(mf_trace *trace, const mf_graph *graph, const mf_node *call);
