/* Reading a model through the public handles, which are the IR's own pointers. */
#include "base/isolate.h"
#include "model/model.h"
#include "moonfuse/support.h"

#include <string.h>

mf_graph *mf_model_graph(const mf_model *model) { return model->graph; }

mf_status mf_model_find(const mf_model *model, const char *name, mf_value **out, mf_error *err) {
  *out = NULL;
  mf_suggestion nearest = {.typed = name};
  MF_EACH (it, &model->values) {
    mf_value *value = *it;
    if (!mf_value_is_live(value) || !*value->name) continue;
    if (strcmp(value->name, name) == 0 && (!*out || value->graph == model->graph)) *out = value;
  }
  MF_EACH (node, &model->nodes)
    if (!*out && *name && (*node)->linked && strcmp((*node)->name, name) == 0)
      *out = mf_node_output(*node, 0);
  if (*out) return MF_OK;
  MF_EACH (value, &model->values)
    if (mf_value_is_live(*value)) mf_suggestion_offer(&nearest, (*value)->name);
  return mf_fail(err, MF_EINVAL, "the model has no value \"%s\"%s", name,
                 nearest.best ? mf_suggestion_text(&nearest).text : "; \"moonfuse show\" lists them");
}

/* A name may itself hold commas, so the longest run of parts that names something wins. */
mf_status mf_model_find_all(mf_arena *arena, const mf_model *model, mf_strings names, mf_values *out,
                            mf_error *err) {
  for (int i = 0; i < names.count; i++)
    for (const char *rest = names.items[i]; *rest;) {
      char *name = mf_arena_string(arena, rest), *comma;
      if (!name) return mf_fail_memory(err);
      mf_value *value;
      while (mf_model_find(model, name, &value, err) != MF_OK) {
        if (!(comma = strrchr(name, ','))) return err->status;
        *comma = '\0';
      }
      if (mf_values_find(out, value) < 0 && !MF_PUSH(arena, out, value)) return mf_fail_memory(err);
      rest += strlen(name);
      if (*rest) rest += 1 + strspn(rest + 1, " ");
    }
  return MF_OK;
}

/* ---- Graphs ---- */

mf_value *mf_graph_input(const mf_graph *graph, int index) {
  return index >= 0 && index < graph->inputs.count ? graph->inputs.items[index] : NULL;
}

mf_value *mf_graph_output(const mf_graph *graph, int index) {
  return index >= 0 && index < graph->outputs.count ? graph->outputs.items[index]->value : NULL;
}

mf_node *mf_graph_next_node(const mf_graph *graph, const mf_node *node) {
  return node ? node->next : graph->first;
}

/* ---- Nodes ---- */

mf_node_info mf_node_describe(const mf_node *node) {
  return (mf_node_info){.name = node->name,
                        .domain = node->domain,
                        .op = node->op_type,
                        .made_by = node->made_by,
                        .graph = node->graph,
                        .input_count = node->input_count,
                        .output_count = node->output_count,
                        .attribute_count = node->attrs.count,
                        .is_known = node->op || node->function,
                        .is_removed = node->removed,
                        .can_run = node->function || (node->op && node->op->eval),
                        .taken_by = node->taken_by};
}

mf_value *mf_node_input_at(const mf_node *node, int index) {
  return index < 0 ? NULL : mf_node_input(node, index);
}

mf_value *mf_node_output_at(const mf_node *node, int index) {
  return index < 0 ? NULL : mf_node_output(node, index);
}

mf_status mf_node_attribute(const mf_node *node, int index, mf_attribute *out, mf_error *err) {
  if (index < 0 || index >= node->attrs.count)
    return mf_fail(err, MF_EINVAL, "%s \"%s\" has no attribute number %d", node->op_type, mf_node_label(node),
                   index);
  const mf_attr *attr = &node->attrs.items[index];
  *out = (mf_attribute){
      .name = attr->name, .kind = attr->kind, .count = attr->kind > MF_ATTR_GRAPH ? attr->count : 1};
  switch (attr->ref ? 0 : attr->kind) {
  case MF_ATTR_FLOAT: out->values = &attr->f; break;
  case MF_ATTR_INT: out->values = &attr->i; break;
  case MF_ATTR_STRING: out->values = (const void *)&attr->s; break;
  case MF_ATTR_GRAPH: out->values = (const void *)&attr->graph; break;
  case MF_ATTR_FLOATS: out->values = attr->floats; break;
  case MF_ATTR_INTS: out->values = attr->ints; break;
  case MF_ATTR_STRINGS: out->values = (const void *)attr->strings; break;
  case MF_ATTR_GRAPHS: out->values = (const void *)attr->graphs; break;
  case MF_ATTR_TENSOR: return mf_constant_read(attr->tensor, &out->tensor, err);
  default: break;
  }
  return MF_OK;
}

/* ---- Values ---- */

mf_value_info mf_value_describe(const mf_value *value) {
  const mf_facts *facts = &value->facts;
  mf_value_info info = {.name = value->name,
                        .graph = value->graph,
                        .producer = value->producer,
                        .type = facts->type,
                        .rank = facts->rank < 0 ? -1 : facts->rank,
                        .is_input = value->is_input,
                        .is_output = mf_value_is_output(value),
                        .is_constant = facts->constant != NULL,
                        .is_removed = value->removed,
                        .has_default = value->is_input && value->initializer};
  for (int axis = 0; axis < facts->rank; axis++)
    info.shape[axis] = mf_dim_is_fixed(facts->dims[axis]) ? facts->dims[axis].constant : -1;
  return info;
}

static mf_status write_size(mf_dim dim, char *text, size_t size, mf_error *err) {
  mf_arena scratch = {0};
  snprintf(text, size, "%s", mf_dim_text(&scratch, dim));
  mf_status status = scratch.failed ? mf_fail_memory(err) : MF_OK;
  mf_arena_free(&scratch);
  return status;
}

mf_status mf_value_size_text(const mf_value *value, int axis, char *text, size_t size, mf_error *err) {
  if (axis < 0 || axis >= value->facts.rank)
    return mf_fail(err, MF_EINVAL, "\"%s\" has no axis %d", value->name, axis);
  return write_size(value->facts.dims[axis], text, size, err);
}

mf_status mf_value_element_text(const mf_value *value, int index, char *text, size_t size, mf_error *err) {
  if (!value->facts.elements || index < 0 || index >= mf_facts_count(&value->facts))
    return mf_fail(err, MF_EINVAL, "element %d of \"%s\" is not known", index, value->name);
  return write_size(value->facts.elements[index], text, size, err);
}

mf_node *mf_value_reader(const mf_value *value, int index) {
  MF_EACH_USE (use, value)
    if (use->node && index-- == 0) return use->node;
  return NULL;
}

mf_status mf_value_tensor(const mf_value *value, mf_tensor *out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  mf_constant *constant = value->initializer ? value->initializer : value->facts.constant;
  if (!constant) return mf_fail(err, MF_EINVAL, "\"%s\" is no constant", value->name);
  return mf_constant_read(constant, out, err);
}
