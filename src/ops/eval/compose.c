#include "ops/eval/compose.h"

#include "ops/eval/frame.h"

static bool add_attr(mf_arena *arena, mf_node *node, const mf_attr *attr) {
  const mf_attr_spec *spec = mf_op_attr(node->op, attr->name);
  bool is_known = spec && spec->value.kind == attr->kind && !mf_node_find_attr(node, attr->name);
  return !is_known || MF_PUSH(arena, &node->attrs, *attr);
}

mf_status mf_eval_part(const mf_eval_call *call, mf_part part, int input_count, const mf_tensor *inputs,
                       mf_tensor *outputs) {
  const mf_op *op = mf_op_find(NULL, "", part.name, part.opset ? part.opset : MF_NEWEST_OPSET);
  if (!op || !op->eval) return mf_decline(call, "%s has no evaluator", part.name);
  mf_node node = {.name = "",
                  .domain = "",
                  .op_type = op->name,
                  .overload = "",
                  .graph = call->node->graph,
                  .op = op,
                  .input_count = input_count,
                  .output_count = part.output_count ? part.output_count : 1};
  mf_value *value = MF_NEW(call->arena, mf_value, 1); /* stands for any that is present */
  node.inputs = MF_NEW(call->arena, mf_use, input_count);
  node.outputs = MF_NEW(call->arena, mf_value *, node.output_count);
  if (!value || !node.inputs || !node.outputs) return mf_fail_memory(call->err);
  *value = (mf_value){.name = "", .facts.rank = -1};
  for (int i = 0; i < input_count; i++) node.inputs[i].value = inputs[i].type ? value : NULL;
  for (int i = 0; i < node.output_count; i++) node.outputs[i] = value;
  for (const mf_attr *attr = part.attrs; attr && attr->name; attr++)
    if (!add_attr(call->arena, &node, attr)) return mf_fail_memory(call->err);
  MF_EACH (attr, &call->node->attrs)
    if (!add_attr(call->arena, &node, attr)) return mf_fail_memory(call->err);
  if (mf_check_signature(&node, call->err) != MF_OK) return mf_blame_node(&node, call->err);
  mf_evaluator plain = {
      .arena = call->arena, .rounding = MF_KEEP_PRECISION, .max_elements = call->evaluator->max_elements};
  return mf_eval_node(&plain, &node, inputs, outputs, call->err);
}

mf_status mf_part_floats(const mf_eval_call *call, int input, mf_tensor *out) {
  *out = (mf_tensor){0};
  if (input >= call->input_count || !call->in[input].type) return MF_OK;
  mf_tensor wide;
  MF_TRY(mf_tensor_widen(call->arena, &call->in[input], &wide, call->err));
  return mf_tensor_as(call->arena, &wide, MF_FLOAT64, out, call->err);
}
