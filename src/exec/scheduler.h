/* What a scheduler is, and what it gets. To add one, define it in a file of its own and list it in plan.c.
 *
 * A scheduler never frees or counts memory: it takes what it needs with mf_task_allocate, and afterwards the
 * executor sees from each output's address whose memory that is. */
#pragma once

#include "exec/run.h"
#include "ops/eval/eval.h"

typedef struct mf_step mf_step;
typedef struct mf_task mf_task;

typedef struct {
  const char *name;
  /* Why it will not take the segment, or NULL if it will. */
  const char *(*declines)(const mf_segment *segment);
  /* Optional: sets step->state, in the arena. False without memory. */
  bool (*prepare)(mf_arena *arena, mf_step *step);
  /* May hand a lone node whose inputs have a rare form to the reference scheduler. */
  mf_status (*run)(mf_task *task);
  bool has_kernels; /* so MF_PLAN_REFERENCE passes it over */
} mf_scheduler;

extern const mf_scheduler mf_expression_scheduler, mf_view_scheduler, mf_pointwise_scheduler,
    mf_rows_scheduler, mf_control_scheduler, mf_random_scheduler, mf_reference_scheduler;

/* The most nodes in a segment. Only the pointwise scheduler takes more than one. */
enum { MF_LONGEST_CHAIN = 16 };

/* A segment, ready to run. Its outputs are those of its last node. */
struct mf_step {
  mf_segment segment;
  const mf_scheduler *scheduler;
  mf_values inputs; /* a lone node's own, NULL where absent; of a chain, all that it reads from outside */
  mf_values dying;  /* the values that nothing needs after it */
  void *state;
};

/* One run of a step. */
struct mf_task {
  mf_plan *plan;
  const mf_step *step;
  const mf_node *node; /* the last */
  /* With room for at least MF_TASK_PORTS each. An absent one is zeroed; an input may have any strides. */
  const mf_tensor *in;
  mf_tensor *out;
  const mf_parallel *parallel;
  mf_arena *scratch; /* lasts for the task */
  mf_error *err;
};

enum { MF_TASK_PORTS = 16 };

/* Validates a lone node's inputs, and describes its outputs as row-major tensors without data. */
mf_status mf_task_shapes(mf_task *task);
/* Gives data, not zeroed, to a row-major tensor. It lasts for the task, or as long as an output lies in it.
 */
mf_status mf_task_allocate(mf_task *task, mf_tensor *tensor);
/* Both of those, for all outputs. */
mf_status mf_task_outputs(mf_task *task);
/* For a float32 kernel: the first gives the described outputs data of that type, and the second then rounds
 * them to their own. */
mf_status mf_task_widen_outputs(mf_task *task);
mf_status mf_task_narrow_outputs(mf_task *task);
/* As mf_tensor_copy to a row-major tensor of the task's, but on all threads. */
void mf_task_copy(const mf_task *task, const mf_tensor *to, const mf_tensor *from);
/* As mf_tensor_as, and aligned for its type. An absent tensor stays absent. */
mf_status mf_task_dense(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out);

/* Runs a lone node's own evaluator. `attend` is as in mf_evaluator, with the task for its context, or NULL.
 */
mf_status mf_task_evaluate(mf_task *task, mf_status (*attend)(void *, const mf_sdpa_args *, mf_error *));

/* Whether an input is a constant of the model or a view of one, in a plan that runs repeatedly. What is
 * derived from it is then worth keeping. */
bool mf_task_is_weight(const mf_task *task, int input);
/* Memory that lasts as long as the plan; NULL if there is none. */
void *mf_task_keep(mf_task *task, size_t size);

/* Whether the kernels, which compute in float32, serve this type. */
static inline bool mf_has_kernels(mf_type type) {
  return type == MF_FLOAT32 || type == MF_FLOAT16 || type == MF_BFLOAT16;
}

#define MF_NO_KERNEL_FOR_TYPE "not proved float32, float16 or bfloat16"
