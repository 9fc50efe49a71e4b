/* The expression scheduler: a node whose op has a kernel, such as a matrix product or attention, goes to that
 * kernel. */
#include "exec/plan.h"

#include <string.h>

static const char *declines(const mf_segment *segment) {
  const mf_node *node = segment->nodes[0];
  const mf_kernel *kernel = node->op ? node->op->kernel : NULL;
  if (segment->node_count > 1) return "not a single node";
  if (!kernel) return "not a matrix product or attention";
  const char *reason = kernel->declines ? kernel->declines(node) : NULL;
  if (reason) return reason;
  if (!node->outputs[0]) return "its result is not wanted";
  return mf_has_kernels(node->outputs[0]->facts.type) ? NULL : MF_NO_KERNEL_FOR_TYPE;
}

/* Some weights are known to be constants only in a run: a function's arguments, and an input's default. */
static mf_status pack_given_weights(const mf_step *step, mf_task *task) {
  mf_plan *plan = step->plan;
  mf_weight_use use;
  if (plan->flags & MF_PLAN_FEW_RUNS || !mf_node_uses_weights(task->node, &use) ||
      use.kind == MF_WEIGHTS_LOOKED_UP)
    return MF_OK;
  const mf_tensor *given = &task->in[use.input];
  mf_weight_matrix matrix = {plan->slots[step->inputs.items[use.input]->id].constant, use.transposed};
  if (!matrix.constant || !mf_is_worth_packing(matrix) || given->rank != 2 ||
      !mf_tensor_is_contiguous(given) ||
      memcmp(given->shape, matrix.constant->shape, 2 * sizeof *given->shape) != 0)
    return MF_OK;
  return mf_weights_pack(plan->weights, matrix, task->parallel, &task->packed, task->err);
}

static mf_status run(const mf_step *step, mf_task *task) {
  if (step->weights.count > 0)
    task->packed = step->weights.items[0].packed;
  else
    MF_TRY(pack_given_weights(step, task));
  return task->node->op->kernel->run(task);
}

const mf_scheduler mf_expression_scheduler = {
    .name = "expression", .declines = declines, .run = run, .has_kernels = true};
