/* Binding nodes to ops. */
#include "ops/core/bind.h"

#include <string.h>

const mf_op *mf_node_find_op(const mf_node *node) {
  int opset = mf_graph_opset(node->graph, node->domain);
  if (*node->domain && opset == 0) opset = 1; /* a new node's domain is imported when it is committed */
  int newest = !*node->domain ? MF_TABLE_OPSET : strcmp(node->domain, MF_DOMAIN_MS) == 0 ? 1 : INT_MAX;
  return opset > newest ? NULL : mf_op_find(node->graph->model->host_ops, node->domain, node->op_type, opset);
}

/* ---- Signatures ---- */

static mf_status check_count(const char *what, int count, int least, int most, mf_error *err) {
  if (count < least) return mf_fail(err, MF_EINVAL, "has %d %s, and needs at least %d", count, what, least);
  if (count > most) return mf_fail(err, MF_EINVAL, "has %d %s, and takes at most %d", count, what, most);
  return MF_OK;
}

static const char *kind_name(mf_attr_kind kind) {
  static const char *const names[] = {
      "of another kind",   "a float",           "an integer",       "a string",
      "a tensor",          "a graph",           "a list of floats", "a list of integers",
      "a list of strings", "a list of tensors", "a list of graphs"};
  return names[(unsigned)kind <= MF_ATTR_GRAPHS ? kind : 0];
}

static mf_status check_attr(const mf_node *node, const mf_attr *attr, mf_error *err) {
  const mf_attr_spec *spec = mf_op_attr(node->op, attr->name);
  if (!spec || mf_attr_is_input(node->op, spec))
    return mf_fail(err, MF_EINVAL, "has no attribute \"%s\" at this opset", attr->name);
  if (attr->ref) return mf_fail(err, MF_EINVAL, "attribute \"%s\" depends on the caller", attr->name);
  if (attr->kind != spec->value.kind)
    return mf_fail(err, MF_EINVAL, "attribute \"%s\" is %s, and must be %s", attr->name,
                   kind_name(attr->kind), kind_name(spec->value.kind));
  if ((attr->kind == MF_ATTR_TENSOR && !attr->tensor) || (attr->kind == MF_ATTR_GRAPH && !attr->graph))
    return mf_fail(err, MF_EINVAL, "attribute \"%s\" is empty", attr->name);
  if (mf_node_find_attr(node, attr->name) != attr)
    return mf_fail(err, MF_EINVAL, "has attribute \"%s\" twice", attr->name);
  return MF_OK;
}

mf_status mf_check_signature(const mf_node *node, mf_error *err) {
  const mf_op *op = node->op;
  MF_TRY(check_count("inputs", node->input_count, op->min_inputs, op->max_inputs, err));
  MF_TRY(check_count("outputs", node->output_count, op->min_outputs, op->max_outputs, err));
  MF_EACH (attr, &node->attrs) MF_TRY(check_attr(node, attr, err));
  for (const mf_attr_spec *spec = op->attrs; spec && spec->value.name; spec++)
    if (spec->required && !mf_attr_is_input(op, spec) && !mf_node_find_attr(node, spec->value.name))
      return mf_fail(err, MF_EINVAL, "needs attribute \"%s\"", spec->value.name);
  return MF_OK;
}

/* ---- Attributes that refer to a caller's ---- */

bool mf_node_has_references(const mf_node *node) {
  MF_EACH (attr, &node->attrs)
    if (attr->ref) return true;
  return false;
}

bool mf_resolve_references(mf_arena *arena, mf_node *copy, const mf_node *call) {
  mf_attr *resolved = MF_NEW(arena, mf_attr, copy->attrs.count);
  if (!resolved) return false;
  int count = 0;
  MF_EACH (attr, &copy->attrs) {
    const mf_attr *value = attr->ref && call ? mf_call_argument(call, attr->ref) : attr;
    if (!value) continue;
    /* A caller's graph reads values that the function cannot see. */
    bool usable = !value->ref && value->kind != MF_ATTR_GRAPH && value->kind != MF_ATTR_GRAPHS;
    resolved[count] = usable ? *value : *attr;
    resolved[count++].name = attr->name;
  }
  copy->attrs.items = resolved;
  copy->attrs.count = copy->attrs.capacity = count;
  return true;
}

/* ---- Shape rules ---- */

mf_status mf_require_inputs(const mf_shape_call *call) {
  const mf_op *op = call->node->op;
  int needed = op->max_inputs == MF_VARIADIC && op->min_inputs ? call->input_count : op->min_inputs;
  for (int i = 0; i < needed; i++)
    if (!call->in[i]) return mf_refuse(call, "input %d is absent", i + 1);
  return MF_OK;
}

mf_status mf_run_shape_rule(mf_shape_call *call) {
  const mf_op *op = call->node->op;
  MF_TRY(mf_require_inputs(call));
  mf_type type = call->input_count && call->in[0] ? call->in[0]->type : MF_UNDEFINED;
  for (int i = mf_output_room(call->node) - 1; i >= 0; i--) {
    mf_shape *out = &call->out[i];
    out->type = type;
    out->rank = -1;
    out->elements = NULL;
    out->constant = NULL;
  }
  MF_TRY(op->shape                     ? op->shape(call)
         : op->flags & MF_OP_POINTWISE ? mf_shape_broadcast(call)
                                       : mf_shape_from_axes(call));
  for (const mf_shape *out = call->out; out < call->out + call->output_count; out++)
    for (const mf_dim *size = out->dims; size < out->dims + (out->rank > 0 ? out->rank : 0); size++)
      if (size->constant < 0) MF_TRY(mf_require_size(call, *size));
  return MF_OK;
}

mf_status mf_blame_node(const mf_node *node, mf_error *err) {
  const char *label = mf_node_label(node);
  return *label ? mf_error_prefix(err, "%s \"%s\"", node->op_type, label)
                : mf_error_prefix(err, "%s", node->op_type);
}
