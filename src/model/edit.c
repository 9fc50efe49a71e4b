/* The public edits: they check a host's arguments, copy them into the model, and make one change. */
#include "base/isolate.h"
#include "model/change.h"
#include "model/model.h"
#include "ops/core/bind.h"
#include "ops/infer/infer.h"

#include <string.h>

/* Ends an edit whose scratch arena is its own. */
static mf_status finish(mf_edit *edit, mf_status status, mf_error *err) {
  if (status == MF_OK) {
    mf_model_touch(edit->graph->model);
    status = mf_change_finish(edit, err);
  }
  mf_arena_free(edit->scratch);
  return status;
}

#define NEW_EDIT(of_graph) ((mf_edit){.graph = (of_graph), .scratch = &(mf_arena){0}})

static const char *own_domain(const char *domain) {
  return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* In the model's arena; NULL without memory. */
static const char *new_name(mf_model *model, const char *name, const char *otherwise) {
  if (!name || !*name) return mf_model_fresh_name(model, otherwise);
  return model->is_being_made ? mf_arena_string(&model->arena, name) : mf_model_fresh_name(model, name);
}

/* A NULL value passes. */
static mf_status check_readable(const mf_graph *graph, const mf_value *value, mf_error *err) {
  if (!value) return MF_OK;
  if (value->graph->model != graph->model)
    return mf_fail(err, MF_EINVAL, "value \"%s\" belongs to another model", value->name);
  return mf_graph_check_readable(graph, value, err);
}

static mf_status check_linked(const mf_node *node, mf_error *err) {
  return node->linked ? MF_OK
                      : mf_fail(err, MF_EINVAL, "%s \"%s\" was removed", node->op_type, mf_node_label(node));
}

mf_status mf_model_set_opset(mf_model *model, const char *domain, int version, mf_error *err) {
  if (version < 1) return mf_fail(err, MF_EINVAL, "there is no opset %d", version);
  mf_edit edit = NEW_EDIT(model->graph);
  return finish(&edit, mf_change_opset(model, own_domain(domain), version, err), err);
}

/* ---- Inputs, outputs and annotations ---- */

static mf_status make_facts(mf_model *model, const mf_tensor_type *type, const mf_facts **out,
                            mf_error *err) {
  int rank = type->rank < 0 || type->rank > MF_MAX_RANK ? -1 : type->rank;
  if (type->type && type->type != MF_STRING && !mf_type_bits(type->type))
    return mf_fail(err, MF_EINVAL, "%d is no element type", (int)type->type);
  mf_facts *facts = MF_NEW(&model->arena, mf_facts, 1);
  mf_dim *dims = MF_NEW(&model->arena, mf_dim, rank > 0 ? rank : 0);
  if (!facts || !dims) return mf_fail_memory(err);
  for (int axis = 0; axis < rank; axis++) {
    const char *name = type->names ? type->names[axis] : NULL;
    if (type->shape[axis] >= 0)
      dims[axis] = mf_dim_of(type->shape[axis]);
    else if (name && !(name = mf_arena_string(&model->arena, name)))
      return mf_fail_memory(err);
    else
      dims[axis] = mf_dim_as_declared(model->sizes, name);
  }
  *facts = (mf_facts){.type = type->type, .rank = rank, .dims = dims};
  *out = facts;
  return MF_OK;
}

mf_status mf_value_declare(mf_value *value, const mf_tensor_type *type, mf_error *err) {
  MF_TRY(make_facts(value->graph->model, type, &value->declared, err));
  value->is_redeclared = true;
  if (value->is_input) value->facts = *value->declared;
  mf_model_touch(value->graph->model);
  return MF_OK;
}

/* The subgraph of a node that was not inferred yet has no interface to keep. */
static mf_status check_open_interface(const mf_graph *graph, mf_error *err) {
  if (graph == graph->model->graph || (graph->owner && !graph->owner->op && !graph->origin)) return MF_OK;
  return mf_fail(err, MF_EINVAL, "only the main graph and a new subgraph can gain inputs and outputs");
}

mf_status mf_graph_new_input(mf_graph *graph, const char *name, const mf_tensor_type *type, mf_value **out,
                             mf_error *err) {
  *out = NULL;
  const mf_facts *declared = NULL;
  MF_TRY(check_open_interface(graph, err));
  if (type) MF_TRY(make_facts(graph->model, type, &declared, err));
  mf_value *value = mf_value_new(graph, new_name(graph->model, name, "input"));
  if (!value || !mf_graph_add_input(graph, value)) return mf_fail_memory(err);
  value->declared = declared;
  value->is_redeclared = declared != NULL;
  if (declared) value->facts = *declared;
  mf_model_touch(graph->model);
  *out = value;
  return MF_OK;
}

mf_status mf_graph_new_output(mf_graph *graph, mf_value *value, mf_error *err) {
  MF_TRY(check_open_interface(graph, err));
  MF_TRY(check_readable(graph, value, err));
  if (!graph->model->is_being_made && !graph->owner && mf_value_is_output(value))
    return mf_fail(err, MF_EINVAL, "\"%s\" is an output already", value->name);
  if (!mf_graph_add_output(graph, value)) return mf_fail_memory(err);
  mf_model_touch(graph->model);
  return MF_OK;
}

/* ---- Constants ---- */

static mf_status make_constant(mf_arena *arena, const mf_tensor *tensor, bool borrow, mf_constant **out,
                               mf_error *err) {
  MF_TRY(mf_shape_check(tensor->rank, tensor->shape, err));
  if (!mf_type_bits(tensor->type))
    return mf_fail(err, MF_EUNSUPPORTED, "cannot make a constant of type %s", mf_type_name(tensor->type));
  bool is_empty = mf_tensor_count(tensor) == 0;
  if (!borrow || is_empty) {
    if (!tensor->data && !is_empty) return mf_fail(err, MF_EINVAL, "a constant needs data");
    return (*out = mf_constant_new(arena, tensor->type, tensor)) ? MF_OK : mf_fail_memory(err);
  }
  if (!mf_tensor_is_contiguous(tensor)) return mf_fail(err, MF_EINVAL, "a borrowed tensor must be row-major");
  mf_constant constant = {
      .type = tensor->type,
      .rank = tensor->rank,
      .shape = mf_arena_copy(arena, tensor->shape, (size_t)tensor->rank, sizeof *tensor->shape),
      .data = tensor->data};
  *out = mf_arena_copy(arena, &constant, 1, sizeof constant);
  return *out && constant.shape ? MF_OK : mf_fail_memory(err);
}

mf_status mf_graph_new_constant(mf_graph *graph, const char *name, const mf_tensor *tensor, bool borrow,
                                mf_value **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  *out = NULL;
  mf_constant *constant;
  MF_TRY(make_constant(&graph->model->arena, tensor, borrow, &constant, err));
  mf_value *value = mf_value_new(graph, new_name(graph->model, name, "constant"));
  if (!value) return mf_fail_memory(err);
  value->initializer = constant;
  if (!graph->model->is_being_made) MF_TRY(mf_infer_constant(value, err));
  if (!mf_graph_add_initializer(graph, value, constant)) return mf_fail_memory(err);
  mf_model_touch(graph->model);
  *out = value;
  return MF_OK;
}

/* ---- Nodes ---- */

static const char *const *copy_strings(mf_arena *arena, const char *const *strings, int count) {
  const char **copy = MF_NEW(arena, const char *, count);
  for (int i = 0; copy && i < count; i++) copy[i] = mf_arena_string(arena, strings[i]);
  return copy;
}

/* `op` may be NULL. */
static mf_status make_attr(mf_node *node, const mf_op *op, const mf_attribute *from, mf_attr *attr,
                           mf_error *err) {
  mf_arena *arena = &node->graph->model->arena;
  if (!from->name) return mf_fail(err, MF_EINVAL, "an attribute needs a name");
  bool is_list = from->kind > MF_ATTR_GRAPH;
  bool needs_values = is_list ? from->count != 0 : from->kind && from->kind < MF_ATTR_TENSOR;
  if (from->count < 0 || (needs_values && !from->values))
    return mf_fail(err, MF_EINVAL, "attribute \"%s\" has no value", from->name);
  const mf_attr_spec *spec;
  if (from->kind) MF_TRY(mf_change_find_attr(op, from->name, &spec, err));
  size_t count = is_list ? (size_t)from->count : 0;
  *attr = (mf_attr){.name = mf_arena_string(arena, from->name), .kind = from->kind, .count = (int)count};
  switch ((int)from->kind) {
  case 0: break;
  case MF_ATTR_FLOAT: attr->f = *(const float *)from->values; break;
  case MF_ATTR_INT: attr->i = *(const int64_t *)from->values; break;
  case MF_ATTR_STRING: attr->s = mf_arena_string(arena, *(const char *const *)from->values); break;
  case MF_ATTR_TENSOR: MF_TRY(make_constant(arena, &from->tensor, false, &attr->tensor, err)); break;
  case MF_ATTR_GRAPH: attr->graph = mf_subgraph_new(node); break;
  case MF_ATTR_FLOATS: attr->floats = mf_arena_copy(arena, from->values, count, sizeof(float)); break;
  case MF_ATTR_INTS: attr->ints = mf_arena_copy(arena, from->values, count, sizeof(int64_t)); break;
  case MF_ATTR_STRINGS:
    attr->strings = copy_strings(arena, (const char *const *)from->values, from->count);
    break;
  default:
    return mf_fail(err, MF_EUNSUPPORTED, "attribute \"%s\" is of a kind that cannot be made", from->name);
  }
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}

static mf_status check_spec(const mf_graph *graph, const mf_node_spec *spec, mf_error *err) {
  if (!spec->op || !*spec->op) return mf_fail(err, MF_EINVAL, "a node needs an op");
  if (spec->input_count < 0 || (spec->input_count && !spec->inputs) || spec->output_count < 0 ||
      (spec->outputs && !spec->output_count) || spec->attribute_count < 0 ||
      (spec->attribute_count && !spec->attributes))
    return mf_fail(err, MF_EINVAL, "a count of the new %s does not fit its list", spec->op);
  for (int i = 0; i < spec->input_count; i++) MF_TRY(check_readable(graph, spec->inputs[i], err));
  for (int i = 0; i < spec->attribute_count; i++)
    if (spec->attributes[i].kind == MF_ATTR_GRAPH && mf_graph_depth(graph) >= MF_MAX_RECURSION)
      return mf_fail(err, MF_ELIMIT, "subgraphs are nested deeper than the limit of %d", MF_MAX_RECURSION);
  return MF_OK;
}

static mf_status add_node(mf_edit *edit, const mf_node_spec *spec, mf_node **out, mf_error *err) {
  mf_model *model = edit->graph->model;
  const char *domain = own_domain(spec->domain);
  const mf_op *op;
  int version;
  MF_TRY(check_spec(edit->graph, spec, err));
  MF_TRY(mf_change_find_op(edit->graph, domain, spec->op, &op, &version, err));
  int outputs = spec->output_count ? spec->output_count : op && op->min_outputs > 1 ? op->min_outputs : 1;
  mf_node *node = mf_node_new(edit->graph, mf_arena_string(&model->arena, domain),
                              mf_arena_string(&model->arena, spec->op), spec->input_count, outputs);
  if (!node || !mf_node_set_name(node, new_name(model, spec->name, spec->op))) return mf_fail_memory(err);
  for (int i = 0; i < spec->input_count; i++) node->inputs[i].value = spec->inputs[i];
  for (int i = 0; i < outputs; i++) {
    const char *name = spec->outputs ? spec->outputs[i] : NULL;
    if (name && !*name) continue;
    mf_value *value = mf_value_new(edit->graph, new_name(model, name, node->name));
    if (!value) return mf_fail_memory(err);
    mf_node_set_output(node, i, value);
  }
  for (int i = 0; i < spec->attribute_count; i++) {
    mf_attr attr;
    MF_TRY(make_attr(node, model->is_being_made ? NULL : op, &spec->attributes[i], &attr, err));
    if (!mf_node_set_attr(node, attr)) return mf_fail_memory(err);
  }

  if (model->is_being_made || mf_node_subgraph(node, 0)) { /* nothing can be inferred yet */
    if (!mf_graph_set_opset(edit->graph, domain, version)) return mf_fail_memory(err);
    mf_node_link(node, NULL);
  } else {
    if (!MF_PUSH(edit->scratch, &edit->nodes, node)) return mf_fail_memory(err);
    MF_TRY(mf_change_commit_node(edit, node, version, op != NULL, err));
  }
  *out = node;
  return MF_OK;
}

mf_status mf_graph_new_node(mf_graph *graph, const mf_node_spec *spec, mf_node **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  *out = NULL;
  mf_edit edit = NEW_EDIT(graph);
  return finish(&edit, add_node(&edit, spec, out, err), err);
}

mf_status mf_node_set_input(mf_node *node, int index, mf_value *value, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  MF_TRY(check_linked(node, err));
  MF_TRY(check_readable(node->graph, value, err));
  mf_edit edit = NEW_EDIT(node->graph);
  return finish(&edit, mf_change_input(&edit, node, index, value, err), err);
}

mf_status mf_node_set_attribute(mf_node *node, const mf_attribute *attribute, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  MF_TRY(check_linked(node, err));
  if (attribute->kind == MF_ATTR_GRAPH)
    return mf_fail(err, MF_EINVAL, "only a new node can be given a subgraph");
  mf_attr attr;
  MF_TRY(make_attr(node, node->op, attribute, &attr, err));
  mf_edit edit = NEW_EDIT(node->graph);
  return finish(&edit, mf_change_attr(&edit, node, attr, err), err);
}

mf_status mf_node_remove(mf_node *node, mf_error *err) {
  MF_TRY(check_linked(node, err));
  mf_edit edit = NEW_EDIT(node->graph);
  return finish(&edit, mf_edit_remove(&edit, node, err), err);
}

mf_status mf_value_replace(mf_value *value, mf_value *with, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  MF_TRY(check_readable(value->graph, with, err));
  mf_edit edit = NEW_EDIT(value->graph);
  mf_status status = mf_edit_replace(&edit, value, with) ? MF_OK : mf_fail_memory(err);
  if (status == MF_OK && !mf_edit_is_empty(&edit)) status = mf_edit_commit(&edit, err);
  return finish(&edit, status, err);
}
