#include "ops/fast/task.h"

#include "kernels/program/program.h"
#include "ops/core/bind.h"

bool mf_node_uses_weights(const mf_node *node, mf_weight_use *use) {
  const mf_kernel *kernel = node->op ? node->op->kernel : NULL;
  return kernel && kernel->uses_weights && !mf_node_has_references(node) && kernel->uses_weights(node, use) &&
         mf_node_input(node, use->input);
}

mf_status mf_task_shapes(mf_task *task) {
  return mf_eval_shapes(task->scratch, task->node, task->in, task->out, task->err);
}

mf_status mf_task_allocate(mf_task *task, mf_tensor *tensor) {
  return task->evaluator->allocate(task->evaluator->context, tensor, task->err);
}

mf_status mf_task_outputs(mf_task *task) {
  MF_TRY(mf_task_shapes(task));
  for (int i = 0; i < task->node->output_count; i++)
    if (task->node->outputs[i]) MF_TRY(mf_task_allocate(task, &task->out[i]));
  return MF_OK;
}

void mf_task_order_result(mf_task *task) {
  mf_tensor *result = task->out;
  int64_t stride = 1;
  for (int i = result->rank - 1; task->result_order && i >= 0; i--) {
    result->strides[task->result_order[i]] = stride;
    stride *= result->shape[task->result_order[i]];
  }
}

mf_status mf_task_duplicate(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out) {
  mf_tensor copy = mf_tensor_over(NULL, type, from->rank, from->shape);
  MF_TRY(mf_task_allocate(task, &copy));
  mf_convert(&copy, from, task->parallel);
  *out = copy;
  return MF_OK;
}

mf_status mf_task_dense(mf_task *task, const mf_tensor *from, mf_type type, mf_tensor *out) {
  if (from->type && (from->type != type || !mf_tensor_is_contiguous(from) || !mf_tensor_is_aligned(from)))
    return mf_task_duplicate(task, from, type, out);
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

mf_status mf_task_multiply(mf_task *task, const mf_matmul_args *args) {
  mf_matmul_memory memory = {task->evaluator->allocate, task->evaluator->context};
  return mf_matmul(args, mf_isa_best(), task->parallel, memory, task->err);
}

mf_status mf_task_evaluate(mf_task *task) {
  mf_evaluator with_kernels = *task->evaluator;
  with_kernels.task = task;
  return mf_eval_node(&with_kernels, task->node, task->in, task->out, task->err);
}
