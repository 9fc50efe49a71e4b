/* The inside of a plan, for the files that make it and run it. */
#pragma once

#include "exec/buffers.h"
#include "exec/scheduler.h"

/* Where a value is during a run. Functions do not recurse, so one slot for each value is enough. */
typedef struct {
  mf_tensor tensor;      /* zeroed while it has none */
  mf_buffer *buffer;     /* held; NULL for the caller's memory or the model's */
  mf_constant *constant; /* whose memory it is, or NULL */
} mf_slot;

/* The steps of one graph. */
typedef struct {
  const mf_graph *graph;
  MF_VEC(mf_step *) steps;
  bool planned;
  mf_arena scratch;
} mf_schedule;

struct mf_plan {
  const mf_model *model;
  unsigned flags;
  mf_arena arena;
  MF_VEC(mf_step *) steps;         /* of all graphs */
  MF_VEC(mf_schedule *) schedules; /* the main graph's comes first */
  mf_map schedule_of_graph;
  mf_map input_named;

  mf_slot *slots; /* by value id */
  mf_buffers buffers;
  mf_weights *weights;
  MF_VEC(mf_buffer *) taken; /* by the tasks under way, innermost last */
  mf_named_tensor *outputs;
  mf_buffer **output_buffers;
  mf_tensor *placed; /* by output: the memory that the caller gave it in this run; zeroed until it is asked */
  const mf_step *step; /* the innermost that is under way, and its task */
  const mf_task *task;
  bool has_packed;
  mf_run_options options; /* of the run under way */
  const mf_node *call;    /* of the function whose body is running, or NULL */
  double seconds;         /* that the run's finished steps took */
};

typedef struct mf_part mf_part;

/* What planning, which walks a graph backwards, has learnt of a value from the nodes after it. */
typedef struct {
  bool needed;           /* an output of the graph depends on it */
  bool shared;           /* read by several segments, or as a graph's output */
  bool gives_sizes;      /* a shape rule reads its contents */
  mf_part *first_reader; /* in running order; NULL if only the graph's outputs read it */
  bool dies_later;       /* for lifetimes.c: a later step needs it */
} mf_value_marks;

/* Cuts a graph into steps that have no scheduler yet. `marks` is by value id, starts zeroed and serves all
 * the model's graphs. False without memory. */
bool mf_segment_graph(mf_plan *plan, mf_schedule *schedule, mf_value_marks *marks);

/* These follow the segmenter, in this order. False without memory. */
bool mf_take_weights(mf_plan *plan, mf_step *step);
bool mf_join_products(mf_plan *plan, mf_schedule *schedule);
bool mf_list_lifetimes(mf_plan *plan, mf_schedule *schedule, mf_value_marks *marks);

/* False without memory. */
bool mf_segment_append(mf_arena *arena, mf_segment *segment, const mf_node *node);
/* Whether the region scheduler will get the step. */
bool mf_is_region(const mf_plan *plan, const mf_step *step);

bool mf_is_worth_packing(mf_weight_matrix matrix);
/* The input that packed weights were taken from, without data. */
mf_tensor mf_step_weights_stand_in(const mf_step_weights *weights);
/* Gives each step its packed weights. After a failure it may be called again. */
mf_status mf_pack_weights(mf_plan *plan, mf_error *err);

mf_status mf_check_cancel(const mf_plan *plan, mf_error *err);
/* Validates the inputs, and puts them in the slots of the main graph's. */
mf_status mf_bind_inputs(mf_plan *plan, mf_named_tensors inputs, mf_error *err);
/* A value's tensor, which is read from the model if it is a constant. */
mf_status mf_plan_read(mf_plan *plan, const mf_value *value, const mf_slot **out, mf_error *err);
/* Runs a subgraph or a function's body. The outputs are copies, in the arena. */
mf_status mf_run_body(mf_plan *plan, const mf_graph *graph, const mf_tensor *inputs, mf_arena *arena,
                      mf_tensor *outputs, mf_error *err);
/* Asks the caller for the memory of an output of this type and shape, unless it has been asked. */
mf_status mf_plan_place(mf_plan *plan, int output, const mf_tensor *described, mf_error *err);
/* Runs one step, and puts its outputs in their slots. */
mf_status mf_run_step(mf_plan *plan, const mf_step *step, mf_arena *scratch, mf_error *err);
