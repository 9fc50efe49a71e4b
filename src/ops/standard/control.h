/* What the shape rules and the evaluators of If, Loop and Scan share. */
#pragma once

#include "ops/core/define.h"

/* Loop's inputs and its body's begin with the trip count and the condition; its body's outputs with the
 * latter. */
enum { MF_LOOP_EXTRA_INPUTS = 2, MF_LOOP_EXTRA_OUTPUTS = 1 };

/* A Loop or Scan: first come the values that are carried from one turn to the next. */
typedef struct {
  mf_graph *body;
  int carried, scanned_inputs, scanned_outputs;
} mf_loop_layout;

/* These check that the node and its subgraphs have as many inputs and outputs as each other. */
mf_status mf_if_branch(const mf_shape_call *call, bool condition, mf_graph **out);
mf_status mf_loop_layout_of(const mf_shape_call *call, mf_loop_layout *out);
mf_status mf_scan_layout_of(const mf_shape_call *call, mf_loop_layout *out);
/* The trip count and the condition reach a Loop's body as scalars, unless it declares them of rank 1. */
static inline int mf_loop_counter_rank(const mf_graph *body, int input) {
  const mf_facts *declared = body->inputs.items[input]->declared;
  return declared && declared->rank == 1;
}
/* An entry of one of Scan's lists; 0 where the list is absent. */
int64_t mf_scan_option(const mf_node *node, const char *name, int index);

mf_status mf_if_eval(mf_eval_call *call);
mf_status mf_loop_eval(mf_eval_call *call);
mf_status mf_scan_eval(mf_eval_call *call);
