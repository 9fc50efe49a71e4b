/* The linear scheduler: the products of one input with packed weights, as one call of the kernel.
 *
 * A step's inputs are that one, and then each product's addend or NULL. */
#include "exec/plan.h"

#include "ops/core/bind.h"

/* The shapes are so simple that the shape rule runs only to say what is wrong with them. */
static mf_status refuse(const mf_step_weights *weights, const mf_tensor *x, const mf_tensor *addend,
                        mf_task *task) {
  const mf_tensor in[] = {*x, mf_step_weights_stand_in(weights), *addend};
  MF_TRY(mf_eval_shapes(task->scratch, weights->node, in, task->out, task->err));
  mf_error_set(task->err, MF_EINVAL, "its inputs do not fit its weights");
  return mf_blame_node(weights->node, task->err);
}

/* A vector is a matrix of one row. */
static mf_tensor as_rows(const mf_tensor *tensor) {
  if (tensor->rank > 1) return *tensor;
  return (mf_tensor){tensor->data, tensor->type, 2, {1, tensor->shape[0]}, {0, tensor->strides[0]}};
}

static mf_status describe_part(const mf_step *step, mf_task *task, int index, mf_matmul_part *part) {
  const mf_step_weights *weights = &step->weights.items[index];
  const mf_tensor *x = &task->in[0], *addend = &task->in[1 + index];
  const mf_facts *wanted = &weights->node->outputs[0]->facts;
  if (x->type != wanted->type || x->rank < 1 || (weights->use.needs_matrix && x->rank != 2) ||
      x->shape[x->rank - 1] != weights->packed->depth)
    return refuse(weights, x, addend, task);
  mf_tensor *y = &task->out[index];
  *y = *x;
  y->shape[y->rank - 1] = weights->packed->columns;
  *y = mf_tensor_over(NULL, x->type, y->rank, y->shape);
  *part = (mf_matmul_part){.packed = weights->packed, .alpha = weights->use.alpha, .beta = weights->use.beta};
  if (addend->type && !mf_tensor_broadcast(addend, y->rank, y->shape, &part->addend))
    return refuse(weights, x, addend, task);
  if (part->beta == 0) part->addend.type = MF_UNDEFINED;
  MF_TRY(mf_task_allocate(task, y));
  part->y = as_rows(y);
  return MF_OK;
}

static mf_status run(const mf_step *step, mf_task *task) {
  mf_matmul_part parts[MF_MATMUL_MOST_PARTS];
  for (int i = 0; i < step->weights.count; i++) MF_TRY(describe_part(step, task, i, &parts[i]));
  return mf_task_multiply(
      task, &(mf_matmul_args){.a = as_rows(task->in), .parts = parts, .part_count = step->weights.count});
}

/* It is not asked: mf_join_products makes its steps. */
static const mf_scheduler linear_scheduler = {.name = "linear", .run = run, .has_kernels = true};

/* ---- Joining ---- */

enum { ADDEND = 2 };

static bool is_linear(const mf_step *step) {
  return step->weights.count > 0 && step->weights.items[0].use.kind == MF_WEIGHTS_LINEAR;
}

static bool can_join(const mf_step *joined, const mf_step *step) {
  const mf_value *addend = mf_node_input(step->segment.nodes[0], ADDEND);
  return joined->inputs.items[0] == step->inputs.items[0] && joined->weights.count < MF_MATMUL_MOST_PARTS &&
         (!addend || !addend->producer || addend->facts.constant);
}

static bool add_product(mf_arena *arena, mf_step *joined, const mf_step_weights *weights) {
  const mf_node *node = weights->node;
  return mf_segment_append(arena, &joined->segment, node) && MF_PUSH(arena, &joined->weights, *weights) &&
         MF_PUSH(arena, &joined->inputs, mf_node_input(node, ADDEND)) &&
         MF_PUSH(arena, &joined->outputs, node->outputs[0]);
}

static bool is_heavy(const mf_step *step) {
  for (int i = 0; i < step->segment.node_count; i++)
    if (mf_node_is_heavy(step->segment.nodes[i])) return true;
  return false;
}

/* A product moves up to an earlier one only past light steps, so that its result does not wait long in
 * memory. */
bool mf_join_products(mf_plan *plan, mf_schedule *schedule) {
  mf_arena *arena = &plan->arena;
  mf_step *open = NULL;
  int kept = 0;
  MF_EACH (item, &schedule->steps) {
    mf_step *step = *item;
    if (!is_linear(step)) {
      if (is_heavy(step)) open = NULL;
      schedule->steps.items[kept++] = step;
      continue;
    }
    if (!open || plan->flags & MF_PLAN_EVERY_VALUE || !can_join(open, step)) {
      if (!(open = MF_NEW(arena, mf_step, 1)) || !MF_PUSH(arena, &open->inputs, step->inputs.items[0]))
        return false;
      open->scheduler = &linear_scheduler;
      schedule->steps.items[kept++] = open;
    }
    if (!add_product(arena, open, step->weights.items)) return false;
  }
  schedule->steps.count = kept;
  return true;
}
