#include "ops/core/verify.h"

#include "ops/core/bind.h"

#include <string.h>

static mf_status check_internal(const mf_node *node, mf_error *err) {
  const mf_model *model = node->graph->model;
  bool is_hosts = mf_op_find(model->host_ops, node->domain, node->op_type, 1) !=
                  mf_op_find(NULL, node->domain, node->op_type, 1);
  if (!node->made_by || model->keeps_internal_ops || is_hosts) return MF_OK;
  return mf_fail(err, MF_EINVAL, "it is an internal op, which the target cannot run");
}

static mf_status check_node(const mf_node *node, mf_error *err) {
  if (node->function) return MF_OK;
  if (strcmp(node->domain, MF_DOMAIN_FUSED) == 0) MF_TRY(check_internal(node, err));
  int opset = mf_graph_opset(node->graph, node->domain);
  mf_node bound = *node;
  if (!bound.op) bound.op = mf_node_find_op(node);
  bool is_in_table = !*node->domain && opset <= MF_TABLE_OPSET;
  if (bound.op ? bound.op->since > opset || bound.op->flags & MF_OP_NONSTANDARD : is_in_table || !opset)
    return mf_fail(err, MF_EINVAL, "opset %d of \"%s\" has no such op", opset, node->domain);
  if (!bound.op || mf_node_has_references(node)) return MF_OK;
  MF_TRY(mf_check_signature(&bound, err));
  for (int i = 0; i < bound.op->min_inputs; i++)
    if (!node->inputs[i].value) return mf_fail(err, MF_EINVAL, "input %d is required", i + 1);
  for (int i = 0; i < bound.op->min_outputs; i++)
    if (!node->outputs[i]) return mf_fail(err, MF_EINVAL, "output %d is required", i + 1);
  return MF_OK;
}

static mf_status verify_ops(const mf_model *model, mf_error *err) {
  MF_EACH (it, &model->nodes) {
    const mf_node *node = *it;
    if (!node->linked || (node->graph->function && node->graph->function->removed)) continue;
    if (check_node(node, err) == MF_OK ||
        mf_map_get(&model->faulty_ops, node->op_type, strlen(node->op_type)))
      continue;
    mf_blame_node(node, err);
    if (node->made_by) mf_error_prefix(err, "rule %s", node->made_by);
    return mf_error_prefix(err, "the model would not be valid");
  }
  return MF_OK;
}

mf_status mf_start_verifying_ops(mf_model *model, mf_error *err) {
  mf_error fault;
  MF_EACH (node, &model->nodes) {
    if (!(*node)->linked || check_node(*node, &fault) == MF_OK) continue;
    void **slot = mf_map_slot(&model->faulty_ops, &model->arena, (*node)->op_type, strlen((*node)->op_type));
    if (!slot) return mf_fail_memory(err);
    *slot = *node;
  }
  model->verify_ops = verify_ops;
  return MF_OK;
}
