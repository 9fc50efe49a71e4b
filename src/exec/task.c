/* Running one step: gathers its inputs, lends its scheduler memory, and finds out who owns each output. */
#include "exec/plan.h"

#include "kernels/program/pointwise.h"

mf_status mf_plan_read(mf_plan *plan, const mf_value *value, const mf_slot **out, mf_error *err) {
  mf_slot *slot = &plan->slots[value->id];
  *out = slot;
  mf_constant *constant = value->initializer ? value->initializer : value->facts.constant;
  if (slot->tensor.type || !constant) return MF_OK;
  if (mf_constant_read(constant, &slot->tensor, err) != MF_OK)
    return mf_error_prefix(err, "\"%s\"", value->name);
  slot->constant = true;
  return MF_OK;
}

/* ---- What a scheduler may ask for ---- */

mf_status mf_task_shapes(mf_task *task) {
  return mf_eval_shapes(task->scratch, task->node, task->in, task->out, task->err);
}

mf_status mf_task_allocate(mf_task *task, mf_tensor *tensor) {
  mf_plan *plan = task->plan;
  MF_TRY(mf_shape_check(tensor->rank, tensor->shape, task->err));
  mf_buffer *buffer = mf_buffers_take(&plan->buffers, mf_tensor_bytes(tensor));
  if (!buffer || !MF_PUSH(&plan->arena, &plan->taken, buffer)) {
    mf_buffers_release(&plan->buffers, buffer);
    return mf_fail(task->err, MF_ENOMEM, "out of memory for a tensor of %s%s", mf_type_name(tensor->type),
                   mf_shape_text(tensor->rank, tensor->shape).text);
  }
  tensor->data = buffer->data;
  return MF_OK;
}

mf_status mf_task_outputs(mf_task *task) {
  MF_TRY(mf_task_shapes(task));
  for (int i = 0; i < task->node->output_count; i++)
    if (task->node->outputs[i]) MF_TRY(mf_task_allocate(task, &task->out[i]));
  return MF_OK;
}

void mf_task_copy(const mf_task *task, const mf_tensor *to, const mf_tensor *from) {
  bool converts = to->type != from->type || to->type == MF_FLOAT32;
  if (converts && mf_has_kernels(to->type) && mf_has_kernels(from->type))
    mf_convert(to, from, task->parallel);
  else
    mf_tensor_copy(to, from);
}

static mf_status copy_dense(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out) {
  mf_tensor copy = mf_tensor_over(NULL, type, from->rank, from->shape);
  MF_TRY(mf_task_allocate(task, &copy));
  mf_task_copy(task, &copy, from);
  *out = copy;
  return MF_OK;
}

mf_status mf_task_dense(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out) {
  if (from->type && (from->type != type || !mf_tensor_is_contiguous(from) || !mf_tensor_is_aligned(from)))
    return copy_dense(task, from, type, out);
  *out = mf_tensor_over(from->data, from->type, from->rank, from->shape);
  return MF_OK;
}

mf_status mf_task_widen_outputs(mf_task *task) {
  for (int i = 0; i < task->node->output_count; i++) {
    if (!task->node->outputs[i]) continue;
    task->out[i].type = MF_FLOAT32;
    MF_TRY(mf_task_allocate(task, &task->out[i]));
  }
  return MF_OK;
}

mf_status mf_task_narrow_outputs(mf_task *task) {
  for (int i = 0; i < task->node->output_count; i++) {
    const mf_value *value = task->node->outputs[i];
    if (value) MF_TRY(mf_task_dense(task, &task->out[i], value->facts.type, &task->out[i]));
  }
  return MF_OK;
}

bool mf_task_is_weight(const mf_task *task, int input) {
  return task->plan->keeps_weights && task->plan->slots[task->step->inputs.items[input]->id].constant;
}

void *mf_task_keep(mf_task *task, size_t size) {
  mf_buffer *buffer = mf_buffers_take(&task->plan->buffers, size);
  return buffer ? buffer->data : NULL;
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

/* The slot for a tensor that lies in an input, or in a buffer that the task took; false for any other. */
static bool find_owner(const mf_task *task, int first_taken, const mf_tensor *tensor, mf_slot *slot) {
  const mf_plan *plan = task->plan;
  for (int i = plan->taken.count - 1; i >= first_taken; i--) {
    mf_buffer *buffer = plan->taken.items[i];
    if ((uintptr_t)tensor->data - (uintptr_t)buffer->data >= buffer->size) continue;
    *slot = (mf_slot){*tensor, buffer, false};
    return true;
  }
  for (int i = 0; mf_tensor_count(tensor) > 0 && i < task->step->inputs.count; i++) {
    if (!task->in[i].type || mf_tensor_count(&task->in[i]) == 0 || !lies_in(tensor, &task->in[i])) continue;
    const mf_slot *owner = &plan->slots[task->step->inputs.items[i]->id];
    *slot = (mf_slot){*tensor, owner->buffer, owner->constant};
    return true;
  }
  return false;
}

static mf_status store_outputs(mf_task *task, int first_taken) {
  for (int i = 0; i < task->node->output_count; i++) {
    const mf_value *value = task->node->outputs[i];
    mf_tensor *tensor = &task->out[i];
    if (!value || !tensor->type) continue;
    mf_slot *slot = &task->plan->slots[value->id];
    while (!find_owner(task, first_taken, tensor, slot))
      MF_TRY(copy_dense(task, tensor, tensor->type, tensor));
    mf_buffer_hold(slot->buffer);
  }
  return MF_OK;
}

static mf_tensor *new_ports(mf_arena *scratch, int count, int room) {
  return MF_NEW(scratch, mf_tensor, count > room ? count : room);
}

mf_status mf_run_step(mf_plan *plan, const mf_step *step, mf_arena *scratch, mf_error *err) {
  const mf_node *node = step->segment.nodes[step->segment.node_count - 1];
  mf_arena_reset(scratch);
  mf_tensor *in = new_ports(scratch, step->inputs.count, MF_TASK_PORTS);
  mf_tensor *out = new_ports(scratch, node->output_count, MF_TASK_PORTS);
  if (!in || !out) return mf_fail_memory(err);
  for (int i = 0; i < step->inputs.count; i++) {
    const mf_slot *slot;
    if (!step->inputs.items[i]) continue;
    MF_TRY(mf_plan_read(plan, step->inputs.items[i], &slot, err));
    in[i] = slot->tensor;
  }

  mf_task task = {plan, step, node, in, out, plan->options.parallel, scratch, err};
  int first_taken = plan->taken.count;
  mf_status status = step->scheduler->run(&task);
  if (status == MF_OK) status = store_outputs(&task, first_taken);
  while (plan->taken.count > first_taken)
    mf_buffers_release(&plan->buffers, plan->taken.items[--plan->taken.count]);
  return status;
}
