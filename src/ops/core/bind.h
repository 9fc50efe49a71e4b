/* Finding what a node runs, and checking it against that op's signature. For the drivers that run nodes. */
#pragma once

#include "ops/core/define.h"

/* Subgraphs and function calls, one inside the other. */
enum { MF_MAX_RECURSION = 100 };

/* The entry for the node at its graph's opset; NULL if there is none, or the opset is past the table. */
const mf_op *mf_node_find_op(const mf_node *node);
/* Checks the node's arity and attributes against node->op. */
mf_status mf_check_signature(const mf_node *node, mf_error *err);

bool mf_node_has_references(const mf_node *node);
/* Gives `copy`, a copy of a node in a function, the attributes that it has when `call` runs the function.
 * A reference stays where `call` is NULL or has a reference itself. False without memory. */
bool mf_resolve_references(mf_arena *arena, mf_node *copy, const mf_node *call);

/* How many places a shape call has for the node's inputs, and for its outputs. */
static inline int mf_input_room(const mf_node *node) {
  return !node->op || node->op->max_inputs == MF_VARIADIC ? node->input_count : node->op->max_inputs;
}
static inline int mf_output_room(const mf_node *node) {
  return !node->op || node->op->max_outputs == MF_VARIADIC ? node->output_count : node->op->max_outputs;
}

static inline bool mf_op_has_shape_rule(const mf_op *op) {
  return op->shape || op->axes || (op->flags & MF_OP_POINTWISE);
}
/* Refuses a call that lacks an input which its op needs. */
mf_status mf_require_inputs(const mf_shape_call *call);
/* Starts the call's outputs, runs its op's shape rule, and checks that no size came out negative. */
mf_status mf_run_shape_rule(mf_shape_call *call);
/* Puts the node's op and name before the message. */
mf_status mf_blame_node(const mf_node *node, mf_error *err);
