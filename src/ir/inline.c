/* Replacing a call by a copy of its function's body. */
#include "ir/links.h"

typedef struct {
  mf_edit *edit;
  const mf_node *call;
  mf_map copies; /* from a value of the body to its copy, or to NULL for an absent argument */
  mf_error *err;
} inliner;

static mf_status copy_nodes(inliner *in, const mf_graph *from, mf_graph *to);

static mf_value *copy_of(const inliner *in, const mf_value *value) {
  return mf_map_get(&in->copies, &value, sizeof(mf_value *));
}

static bool set_copy(inliner *in, const mf_value *value, mf_value *copy) {
  void **slot = mf_map_slot(&in->copies, in->edit->scratch, &value, sizeof(mf_value *));
  if (slot) *slot = copy;
  return slot != NULL;
}

static const char *name_inside(inliner *in, const char *name) {
  if (!*name) return "";
  const char *stem = mf_arena_printf(in->edit->scratch, "%s/%s", mf_node_label(in->call), name);
  return stem ? mf_model_fresh_name(in->edit->graph->model, stem) : NULL;
}

static mf_value *copy_value(inliner *in, const mf_value *value, mf_graph *to) {
  mf_value *copy = mf_value_new(to, name_inside(in, value->name));
  if (!copy || !set_copy(in, value, copy)) return NULL;
  if (value->graph->owner) copy->declared = value->declared, copy->origin = value->origin;
  return copy;
}

static mf_status copy_subgraph(inliner *in, const mf_graph *from, mf_node *owner, mf_graph **out) {
  mf_graph *to = *out = mf_subgraph_new(owner);
  if (!to) return mf_fail_memory(in->err);
  to->name = from->name;
  MF_EACH (input, &from->inputs) {
    mf_value *copy = copy_value(in, *input, to);
    if (!copy || !mf_graph_add_input(to, copy)) return mf_fail_memory(in->err);
  }
  MF_TRY(copy_nodes(in, from, to));
  MF_EACH (output, &from->outputs) {
    mf_value *copy = copy_of(in, (*output)->value);
    if (!copy) return mf_fail(in->err, MF_EUNSUPPORTED, "a subgraph's output is an absent argument");
    if (!mf_graph_add_output(to, copy)) return mf_fail_memory(in->err);
  }
  return MF_OK;
}

static mf_status copy_attr(inliner *in, const mf_attr *attr, mf_node *node) {
  const mf_attr *source = attr->ref ? mf_call_argument(in->call, attr->ref) : attr;
  if (!source) return MF_OK;
  if (source->kind == MF_ATTR_GRAPHS ||
      (attr->ref && (source->kind == MF_ATTR_GRAPH || source->kind > MF_ATTR_GRAPHS)))
    return mf_fail(in->err, MF_EUNSUPPORTED, "attribute %s is of a kind that cannot be copied", attr->name);
  mf_attr copy = *source;
  copy.name = attr->name;
  if (attr->ref || copy.kind == MF_ATTR_GRAPH) copy.origin = NULL;
  if (copy.kind == MF_ATTR_GRAPH) MF_TRY(copy_subgraph(in, attr->graph, node, &copy.graph));
  return mf_node_set_attr(node, copy) ? MF_OK : mf_fail_memory(in->err);
}

static mf_status copy_node(inliner *in, const mf_node *node, mf_graph *to) {
  mf_arena *arena = &to->model->arena;
  mf_node *copy = mf_node_new(to, node->domain, node->op_type, node->input_count, node->output_count);
  if (!copy || !mf_node_set_name(copy, name_inside(in, node->name))) return mf_fail_memory(in->err);
  copy->overload = node->overload;
  copy->function = node->function;
  copy->doc = node->doc;
  MF_EACH (property, &node->metadata)
    if (!MF_PUSH(arena, &copy->metadata, *property)) return mf_fail_memory(in->err);
  for (int i = 0; i < node->input_count; i++) copy->inputs[i].value = copy_of(in, node->inputs[i].value);
  MF_EACH (attr, &node->attrs) MF_TRY(copy_attr(in, attr, copy));
  for (int i = 0; i < node->output_count; i++) {
    if (!node->outputs[i]) continue;
    mf_value *output = copy_value(in, node->outputs[i], to);
    if (!output) return mf_fail_memory(in->err);
    mf_node_set_output(copy, i, output);
  }
  if (to == in->edit->graph)
    return MF_PUSH(in->edit->scratch, &in->edit->nodes, copy) ? MF_OK : mf_fail_memory(in->err);
  mf_node_link(copy, NULL);
  return MF_OK;
}

static mf_status copy_nodes(inliner *in, const mf_graph *from, mf_graph *to) {
  MF_EACH (it, &from->initializers) {
    const mf_value *value = *it;
    if (value->removed) continue;
    mf_value *copy = value->is_input ? copy_of(in, value) : copy_value(in, value, to);
    if (!copy) return mf_fail_memory(in->err);
    copy->initializer = value->initializer;
    bool listed = to == in->edit->graph ? MF_PUSH(in->edit->scratch, &in->edit->constants, copy)
                                        : mf_graph_add_initializer(to, copy, value->initializer);
    if (!listed) return mf_fail_memory(in->err);
  }
  MF_EACH_NODE (node, from) MF_TRY(copy_node(in, node, to));
  return MF_OK;
}

static mf_status import_opsets(mf_graph *graph, const mf_function *function, mf_error *err) {
  MF_EACH (opset, &function->opsets) {
    int version = mf_graph_opset(graph, opset->domain);
    if (version && version != opset->version)
      return mf_fail(err, MF_EUNSUPPORTED, "it imports opset %d of \"%s\", and its caller %d", opset->version,
                     opset->domain, version);
  }
  MF_EACH (opset, &function->opsets)
    if (!mf_graph_set_opset(graph, opset->domain, opset->version)) return mf_fail_memory(err);
  return MF_OK;
}

static mf_status copy_body(inliner *in) {
  const mf_graph *body = in->call->function->body;
  MF_TRY(import_opsets(in->edit->graph, in->call->function, in->err));
  for (int i = 0; i < body->inputs.count; i++)
    if (!set_copy(in, body->inputs.items[i], mf_node_input(in->call, i))) return mf_fail_memory(in->err);
  MF_TRY(copy_nodes(in, body, in->edit->graph));
  for (int i = 0; i < in->call->output_count; i++) {
    mf_value *old = in->call->outputs[i];
    mf_value *with = i < body->outputs.count ? copy_of(in, body->outputs.items[i]->value) : NULL;
    if (!old) continue;
    if (!with) return mf_fail(in->err, MF_EUNSUPPORTED, "it does not compute output %d", i + 1);
    if (!mf_edit_replace(in->edit, old, with)) return mf_fail_memory(in->err);
  }
  return mf_edit_commit(in->edit, in->err);
}

mf_status mf_edit_inline(mf_edit *edit, mf_node *call, mf_error *err) {
  if (!call->function)
    return mf_fail(err, MF_EINVAL, "%s \"%s\" is no call of a local function", call->op_type,
                   mf_node_label(call));
  inliner in = {.edit = edit, .call = call, .err = err};
  if (copy_body(&in) == MF_OK) return MF_OK;
  return mf_error_prefix(err, "cannot inline %s", call->function->name);
}
