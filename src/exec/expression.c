/* The expression scheduler: a node whose op has a kernel, such as a matrix product or attention, goes to that
 * kernel, with its weights packed if the kernel asks for that. */
#include "exec/plan.h"

#include <string.h>

typedef struct {
  mf_packed matrix;
  mf_tensor source; /* a function's body may get other weights at each call */
} packed_weights;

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

static bool prepare(mf_arena *arena, mf_step *step) {
  return (step->state = MF_NEW(arena, packed_weights, 1));
}

static bool is_same_tensor(const mf_tensor *a, const mf_tensor *b) {
  size_t bytes = (size_t)a->rank * sizeof *a->shape;
  return a->data == b->data && a->type == b->type && a->rank == b->rank &&
         memcmp(a->shape, b->shape, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
}

/* A first run does not pack, since a second copy of the weights pays only if the plan runs again. Without
 * memory for that copy, no run does. */
static const mf_packed *packed_form(const mf_step *step, const mf_task *task) {
  const mf_kernel *kernel = task->node->op->kernel;
  mf_plan *plan = step->plan;
  packed_weights *packed = step->state;
  const mf_tensor *weights = &task->in[kernel->weights];
  if (!packed->source.type && plan->keeps_weights &&
      plan->slots[step->inputs.items[kernel->weights]->id].constant && weights->rank == 2 &&
      mf_tensor_count(weights) > 0) {
    mf_tensor matrix = kernel->weight_matrix(task->node, weights);
    if (mf_pack(&matrix, mf_isa_best(), task->parallel, &plan->packed, &packed->matrix, task->err) == MF_OK)
      packed->source = *weights;
  }
  return is_same_tensor(&packed->source, weights) ? &packed->matrix : NULL;
}

static mf_status run(const mf_step *step, mf_task *task) {
  const mf_kernel *kernel = task->node->op->kernel;
  if (kernel->weight_matrix) task->packed = packed_form(step, task);
  return kernel->run(task);
}

const mf_scheduler mf_expression_scheduler = {"expression", declines, prepare, run, true, NULL};
