/* Running one step: gathers its inputs, lends its scheduler memory, and finds out who owns each output. */
#include "exec/plan.h"

#include <string.h>

/* Gains and biases are read for every row, and a vector that straddles two cache lines takes twice as long.
 */
static void align_small_constant(mf_plan *plan, mf_tensor *tensor) {
  enum { MOST_BYTES = 64 << 10 };
  const size_t bytes = mf_has_kernels(tensor->type) ? mf_tensor_bytes(tensor) : 0;
  if (bytes < MF_CACHE_LINE || bytes > MOST_BYTES || (uintptr_t)tensor->data % MF_CACHE_LINE == 0) return;
  char *room = mf_arena_take(&plan->arena, bytes + MF_CACHE_LINE, 1);
  if (room) tensor->data = memcpy(mf_first_cache_line(room), tensor->data, bytes);
}

mf_status mf_plan_read(mf_plan *plan, const mf_value *value, const mf_slot **out, mf_error *err) {
  mf_slot *slot = &plan->slots[value->id];
  *out = slot;
  mf_constant *constant = value->initializer ? value->initializer : value->facts.constant;
  if (slot->tensor.type || !constant) return MF_OK;
  if (mf_weights_read(plan->weights, constant, &slot->tensor, err) != MF_OK)
    return mf_error_prefix(err, "\"%s\"", value->name);
  slot->constant = constant;
  if (value->facts.constant && !value->is_input) align_small_constant(plan, &slot->tensor);
  return MF_OK;
}

/* ---- What the executor lends to kernels and evaluators ---- */

mf_status mf_plan_place(mf_plan *plan, int output, const mf_tensor *described, mf_error *err) {
  mf_tensor *placed = &plan->placed[output];
  if (placed->type || !plan->options.place_output) return MF_OK;
  mf_tensor asked = *placed = mf_tensor_over(NULL, described->type, described->rank, described->shape);
  MF_TRY(plan->options.place_output(plan->options.context, output, &asked, err));
  placed->data = asked.data;
  return MF_OK;
}

/* Which output of the main graph a tensor of the running task is, in its final type; otherwise -1. */
static int output_index(const mf_plan *plan, const mf_tensor *tensor) {
  const mf_values *outputs = &plan->step->outputs;
  for (int i = 0; plan->options.place_output && i < outputs->count; i++) {
    const mf_value *value = outputs->items[i];
    if (tensor != &plan->task->out[i] || !value || !mf_value_is_output(value) ||
        tensor->type != value->facts.type)
      continue;
    for (int index = 0; index < plan->model->graph->outputs.count; index++)
      if (mf_graph_output(plan->model->graph, index) == value) return index;
  }
  return -1;
}

static mf_status allocate(void *context, mf_tensor *tensor, mf_error *err) {
  mf_plan *plan = context;
  MF_TRY(mf_shape_check(tensor->rank, tensor->shape, err));
  int output = output_index(plan, tensor);
  if (output >= 0 && !plan->placed[output].type) {
    MF_TRY(mf_plan_place(plan, output, tensor, err));
    if ((tensor->data = plan->placed[output].data)) return MF_OK;
  }
  mf_buffer *buffer = mf_buffers_take(&plan->buffers, mf_tensor_bytes(tensor));
  if (!buffer || !MF_PUSH(&plan->arena, &plan->taken, buffer)) {
    mf_buffers_release(&plan->buffers, buffer);
    return mf_fail(err, MF_ENOMEM, "out of memory for a tensor of %s%s", mf_type_name(tensor->type),
                   mf_shape_text(tensor->rank, tensor->shape).text);
  }
  tensor->data = buffer->data;
  return MF_OK;
}

static const mf_tensor *find_outer(void *context, const mf_value *value) {
  const mf_slot *slot;
  mf_error unreadable; /* the evaluator then reads the constant itself, and reports that */
  return mf_plan_read(context, value, &slot, &unreadable) == MF_OK && slot->tensor.type ? &slot->tensor
                                                                                        : NULL;
}

static mf_status run_graph(void *context, const mf_evaluator *evaluator, const mf_graph *graph,
                           const mf_tensor *inputs, mf_tensor *outputs, mf_error *err) {
  return mf_run_body(context, graph, inputs, evaluator->arena, outputs, err);
}

/* ---- Outputs ---- */

/* Whether `view` begins among the bytes that `tensor` spans. Neither is empty. */
static bool lies_in(const mf_tensor *view, const mf_tensor *tensor) {
  int64_t lowest = 0, highest = 0, bits = mf_type_bits(tensor->type);
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis];
    *(reach < 0 ? &lowest : &highest) += reach;
  }
  int64_t offset = (int64_t)((uintptr_t)view->data - (uintptr_t)tensor->data);
  return offset >= lowest * bits / 8 && offset <= highest * bits / 8;
}

/* The slot for a tensor that lies in the caller's memory, in an input, or in a buffer that the task took;
 * false for any other. */
static bool find_owner(const mf_step *step, const mf_task *task, int first_taken, const mf_tensor *tensor,
                       mf_slot *slot) {
  const mf_plan *plan = step->plan;
  int output = output_index(plan, tensor);
  if (output >= 0 && tensor->data && tensor->data == plan->placed[output].data) {
    *slot = (mf_slot){.tensor = *tensor};
    return true;
  }
  for (int i = plan->taken.count - 1; i >= first_taken; i--) {
    mf_buffer *buffer = plan->taken.items[i];
    if ((uintptr_t)tensor->data - (uintptr_t)buffer->data >= buffer->size) continue;
    *slot = (mf_slot){*tensor, buffer, NULL};
    return true;
  }
  for (int i = 0; mf_tensor_count(tensor) > 0 && i < step->inputs.count; i++) {
    if (!step->inputs.items[i] || !task->in[i].type || mf_tensor_count(&task->in[i]) == 0 ||
        !lies_in(tensor, &task->in[i]))
      continue;
    const mf_slot *owner = &plan->slots[step->inputs.items[i]->id];
    *slot = (mf_slot){*tensor, owner->buffer, owner->constant};
    return true;
  }
  return false;
}

static mf_status store_outputs(const mf_step *step, mf_task *task, int first_taken) {
  for (int i = 0; i < step->outputs.count; i++) {
    const mf_value *value = step->outputs.items[i];
    mf_tensor *tensor = &task->out[i];
    if (!value || !tensor->type) continue;
    mf_slot *slot = &step->plan->slots[value->id];
    /* An output in the scratch arena would not outlast the step, so it is copied to a buffer. */
    while (!find_owner(step, task, first_taken, tensor, slot))
      MF_TRY(mf_task_duplicate(task, tensor, tensor->type, tensor));
    mf_buffer_hold(slot->buffer);
  }
  return MF_OK;
}

mf_status mf_run_step(mf_plan *plan, const mf_step *step, mf_arena *scratch, mf_error *err) {
  const mf_node *node = step->segment.nodes[step->segment.node_count - 1];
  mf_arena_reset(scratch);
  mf_tensor *in = MF_NEW(scratch, mf_tensor, mf_max(step->inputs.count, MF_TASK_PORTS));
  mf_tensor *out = MF_NEW(scratch, mf_tensor, mf_max(step->outputs.count, MF_TASK_PORTS));
  if (!in || !out) return mf_fail_memory(err);
  for (int i = 0; i < step->inputs.count; i++) {
    const mf_slot *slot;
    if (!step->inputs.items[i]) continue;
    MF_TRY(mf_plan_read(plan, step->inputs.items[i], &slot, err));
    in[i] = slot->tensor;
  }

  if (step->scheduler == &mf_expression_scheduler)
    MF_EACH (weights, &step->weights) in[weights->use.input] = mf_step_weights_stand_in(weights);

  mf_evaluator evaluator = {.arena = scratch,
                            .rounding =
                                plan->flags & MF_PLAN_UNROUNDED ? MF_KEEP_PRECISION : MF_ROUND_TO_TYPE,
                            .outer = find_outer,
                            .run_graph = run_graph,
                            .allocate = allocate,
                            .context = plan};
  mf_task task = {.node = node,
                  .in = in,
                  .out = out,
                  .result_order = step->result_order,
                  .parallel = plan->options.parallel,
                  .evaluator = &evaluator,
                  .scratch = scratch,
                  .err = err};
  int first_taken = plan->taken.count;
  const mf_step *outer_step = plan->step;
  const mf_task *outer = plan->task;
  plan->step = step;
  plan->task = &task;
  mf_status status = step->scheduler->run(step, &task);
  if (status == MF_OK) status = store_outputs(step, &task, first_taken);
  plan->task = outer;
  plan->step = outer_step;
  while (plan->taken.count > first_taken)
    mf_buffers_release(&plan->buffers, plan->taken.items[--plan->taken.count]);
  return status;
}
