/* Running a model: plan it once, then run the plan as often as you like.
 *
 * A plan cuts each graph into segments and gives each to the first scheduler that accepts it. It keeps its
 * buffers between runs, so one plan serves one run at a time. Its first run packs the weights, which the
 * model keeps for all its plans. The model must outlive it and must not be edited meanwhile. */
#pragma once

#include "ir/graph.h"
#include "moonfuse/session.h"

#include <stdatomic.h>

typedef struct mf_plan mf_plan;

/* ---- Planning ---- */

enum {
  MF_PLAN_EVERY_VALUE = 1 << 0, /* one node in each segment, so that an observer sees all values */
  MF_PLAN_REFERENCE = 1 << 1,   /* no kernels: what the other schedulers are tested against */
  MF_PLAN_FEW_RUNS = 1 << 2,    /* too few to pay for packing the weights */
  MF_PLAN_UNROUNDED = 1 << 3    /* no kernels, and results stay wide, as with MF_KEEP_PRECISION */
};

/* For a model that has been inferred. Nodes that no output needs are left out; MF_EUNSUPPORTED names a needed
 * op that has no evaluator. No weight is read before the first run. The caller frees *out. */
mf_status mf_plan_new(const mf_model *model, unsigned flags, mf_plan **out, mf_error *err);
void mf_plan_free(mf_plan *plan); /* accepts NULL */

/* ---- Running ---- */

typedef struct {
  const mf_parallel *parallel; /* NULL: this thread */
  const atomic_bool *cancel;   /* read between segments; once true, the run ends with MF_ECANCELLED */
  bool timed;                  /* sets the `seconds` of each segment */
  /* Sees each value of the main graph that a segment stores, in running order. The tensor may have any
   * strides and lasts for the call. A failure ends the run. */
  mf_status (*observe)(void *context, const mf_value *value, const mf_tensor *tensor, mf_error *err);
  /* As in mf_run_settings: gives an output the caller's memory. */
  mf_status (*place_output)(void *context, int index, mf_tensor *tensor, mf_error *err);
  void *context;
} mf_run_options;

/* Inputs may come in any order and have any strides; they are only read. MF_EINVAL names one that is missing,
 * unknown, given twice, or not of its declared type and sizes. One with a default may be left out.
 *
 * *outputs lists the graph's outputs in order. They are row-major and read-only, never share memory with an
 * input, and last until the plan is freed or its next run ends, so they can be that run's inputs. `options`
 * may be NULL. */
mf_status mf_plan_run(mf_plan *plan, mf_named_tensors inputs, const mf_run_options *options,
                      mf_named_tensors *outputs, mf_error *err);

/* Refuses an input that no model could take: one with a malformed shape, or without numbers. */
mf_status mf_check_input(const mf_named_tensor *input, mf_error *err);

/* ---- Reading a plan ---- */

typedef struct {
  const char *scheduler, *reason;
} mf_refusal;

typedef struct {
  const mf_node *const *nodes; /* in running order; all of one graph */
  int node_count;
  int depth; /* 0 in the main graph, 1 in the body of one of its nodes, and so on */
  /* "linear", "expression", "view", "region", "control", "reference" or "random". */
  const char *scheduler;
  const mf_refusal *refusals; /* of the schedulers that were asked before it */
  int refusal_count;
  double seconds; /* in the last timed run, without the segments of its bodies */
} mf_segment;

/* The segments in turn, from 0; NULL past the last. A body's follow the segment that first runs it. */
const mf_segment *mf_plan_segment(const mf_plan *plan, int index);
