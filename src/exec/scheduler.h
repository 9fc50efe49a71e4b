/* What a scheduler is, and what it gets. To add one, define it in a file of its own and list it in plan.c.
 *
 * A scheduler never frees or counts memory: it takes what it needs with mf_task_allocate, and afterwards the
 * executor sees from each output's address whose memory that is. */
#pragma once

#include "exec/run.h"
#include "exec/weights.h"
#include "ops/fast/task.h"

typedef struct mf_step mf_step;

typedef struct {
  const char *name;
  /* Why it will not take the segment, or NULL if it will. */
  const char *(*declines)(const mf_segment *segment);
  /* Optional: sets step->state, in the arena. False without memory. */
  bool (*prepare)(mf_arena *arena, mf_step *step);
  /* The task's node is the segment's last, and its inputs and outputs are the step's. */
  mf_status (*run)(const mf_step *step, mf_task *task);
  bool has_kernels;               /* so MF_PLAN_REFERENCE passes it over */
  void (*release)(mf_step *step); /* optional: frees what the state holds outside the arena */
} mf_scheduler;

extern const mf_scheduler mf_expression_scheduler, mf_view_scheduler, mf_region_scheduler,
    mf_control_scheduler, mf_random_scheduler, mf_reference_scheduler;

/* Whether the node is arithmetic on sizes, whose few integers inference follows. */
static inline bool mf_computes_sizes(const mf_node *node) {
  return node->output_count && node->outputs[0] && node->outputs[0]->facts.elements;
}

/* Weights that a step has in packed form, and so does not read as an input. */
typedef struct {
  const mf_node *node;
  mf_weight_use use;
  mf_weight_matrix matrix;
  const mf_packed *packed; /* from the first run on */
} mf_step_weights;

/* A segment, ready to run. */
struct mf_step {
  mf_plan *plan;
  mf_segment segment;
  const mf_scheduler *scheduler;
  mf_values inputs;  /* a lone node's own, NULL where absent; of a region, all that it reads from outside */
  mf_values outputs; /* likewise; of a region, those that are read outside it */
  mf_values dying;   /* the values that nothing needs after it */
  const char *cut;   /* why it is no part of the region that reads it, or NULL */
  MF_VEC(mf_step_weights) weights;
  const int64_t *result_order; /* as in mf_task */
  void *state;
};
