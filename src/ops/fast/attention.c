#include "ops/fast/attention.h"

enum { SCORES = 3 };

mf_status mf_attend_wide(mf_task *task, const mf_sdpa_args *wide) {
  mf_sdpa_args args = *wide;
  mf_tensor *inputs[] = {&args.q, &args.k, &args.v, &args.mask, &args.past_key, &args.past_value};
  for (int i = 0; i < MF_COUNT(inputs); i++)
    MF_TRY(
        mf_task_dense(task, inputs[i], mf_type_is_float(inputs[i]->type) ? MF_FLOAT32 : MF_BOOL, inputs[i]));
  const mf_tensor *wanted[] = {&wide->y, &wide->logsumexp, &wide->present_key, &wide->present_value};
  mf_tensor *outputs[] = {&args.y, &args.logsumexp, &args.present_key, &args.present_value};
  for (int i = 0; i < MF_COUNT(outputs); i++) {
    if (!wanted[i]->type) continue;
    *outputs[i] = mf_tensor_over(NULL, MF_FLOAT32, wanted[i]->rank, wanted[i]->shape);
    MF_TRY(mf_task_allocate(task, outputs[i]));
  }
  MF_TRY(mf_sdpa(&args, task->parallel, task->err));
  for (int i = 0; i < MF_COUNT(outputs); i++)
    if (wanted[i]->type) mf_tensor_copy(wanted[i], outputs[i]);
  return MF_OK;
}

bool mf_sdpa_has_one_type(const mf_sdpa_args *args) {
  const mf_tensor *tensors[] = {&args->q, &args->k, &args->v, &args->past_key, &args->past_value};
  for (int i = 0; i < MF_COUNT(tensors); i++)
    if (tensors[i]->type && tensors[i]->type != args->y.type) return false;
  return true;
}

mf_status mf_run_attention(mf_task *task, mf_attention_views *views) {
  mf_sdpa_args args;
  MF_TRY(mf_task_outputs(task));
  mf_task_order_result(task);
  if (views(&(mf_ports){task->node, task->in, task->out}, &args) && mf_sdpa_has_one_type(&args))
    return mf_sdpa(&args, task->parallel, task->err);
  return mf_task_evaluate(task);
}

const char *mf_attention_declines(const mf_node *node) {
  return mf_node_output(node, SCORES) ? "its scores are wanted" : NULL;
}
