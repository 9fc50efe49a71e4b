/* Edits as transactions: the one door through which a loaded graph changes.
 *
 * Nodes and constants added to an edit can be inspected, inferred and evaluated, but the graph does not know
 * of them until the commit. An edit that is dropped, or whose commit fails, leaves the graph as it was. */
#pragma once

#include "ir/graph.h"

/* The metadata key under which a new node records its author. */
#define MF_MADE_BY_KEY "moonfuse.rule"

typedef struct {
  mf_value *old, *with;
} mf_replacement;

/* Start one as `mf_edit edit = {.graph = ..., .scratch = ...}`. */
typedef struct {
  mf_graph *graph;
  mf_arena *scratch;  /* holds the lists below */
  const char *author; /* the rule, recorded on the nodes that come and go; or NULL */
  mf_nodes nodes;     /* in an order in which they can run */
  mf_values constants;
  MF_VEC(mf_replacement) replacements;
  mf_nodes removed; /* filled by the commit */
} mf_edit;

/* A new node with `output_count` new outputs. NULL inputs are absent. NULL without memory. */
mf_node *mf_edit_add_node(mf_edit *edit, const char *domain, const char *op_type, mf_value *const *inputs,
                          int input_count, int output_count);
/* A new initializer. NULL without memory, or if `constant` is NULL. */
mf_value *mf_edit_add_constant(mf_edit *edit, mf_constant *constant);
/* At the commit, all that reads `old`, a value of this graph, will read `with`. The edit's own nodes still
 * read `old`, so a node can be put after a value. Graph outputs keep their names. */
bool mf_edit_replace(mf_edit *edit, mf_value *old, mf_value *with);

/* Whether `value` is the output of a node that is not committed yet. */
static inline bool mf_value_is_pending(const mf_value *value) {
  return value->producer && !value->producer->linked;
}

/* Refuses a value that is removed, or not in scope in this graph. NULL passes. */
mf_status mf_graph_check_readable(const mf_graph *graph, const mf_value *value, mf_error *err);

/* Whether the commit would change nothing, or make the graph depend on itself. */
bool mf_edit_is_empty(const mf_edit *edit);
bool mf_edit_makes_cycle(const mf_edit *edit);

/* Names, orders and links the new nodes, moves the readers over, and removes the nodes and initializers that
 * this leaves unread. If anything is replaced, new nodes that nothing reads are dropped, and the others
 * inherit the metadata of the nodes that they replace. */
mf_status mf_edit_commit(mf_edit *edit, mf_error *err);

/* In place of a commit, for an edit whose graph is a new subgraph of another edit's node: makes its nodes the
 * body, with these outputs. They stay pending, and read nothing yet, until that node is committed. */
mf_status mf_edit_fill_subgraph(mf_edit *edit, mf_value *const *outputs, int count, mf_error *err);

/* Removes a node whose outputs nothing reads, and what that leaves unread. Lists them in edit->removed. */
mf_status mf_edit_remove(mf_edit *edit, mf_node *node, mf_error *err);
/* Makes the output of a Constant node an initializer, under its own name, and removes the node. */
mf_status mf_node_to_initializer(mf_node *node, mf_error *err);
/* Makes one input of a node, or one output of a graph, read another value (inputs: or none). */
mf_status mf_edit_rewire(mf_edit *edit, mf_use *use, mf_value *with, mf_error *err);
/* Gives a linked node absent inputs until it has `count`. False without memory. */
bool mf_node_widen(mf_node *node, int count);
/* Sets an attribute in place, or with kind 0 removes it. False without memory. */
bool mf_node_set_attr(mf_node *node, mf_attr attr);
/* Replaces a call by a copy of its function's body, and commits. The copies are in edit->nodes, and still
 * need inferring. */
mf_status mf_edit_inline(mf_edit *edit, mf_node *call, mf_error *err);
/* Marks as removed each function that edits have left without a call. It walks the whole model. */
void mf_model_drop_idle_functions(mf_model *model);

/* Whether the edit replaces that value. */
bool mf_edit_replaces(const mf_edit *edit, const mf_value *value);
