/* Questions about the IR. */
#include "base/names.h"
#include "ir/graph.h"

#include <string.h>

bool mf_node_is(const mf_node *node, const char *op_type) {
  return node && !*node->domain && mf_same_name(node->op_type, op_type);
}

const mf_attr *mf_node_find_attr(const mf_node *node, const char *name) {
  MF_EACH (attr, &node->attrs)
    if (mf_same_name(attr->name, name)) return attr;
  return NULL;
}

const mf_attr *mf_call_argument(const mf_node *call, const char *name) {
  const mf_attr *given = mf_node_find_attr(call, name);
  if (given) return given;
  MF_EACH (parameter, &call->function->attrs)
    if (parameter->kind && mf_same_name(parameter->name, name)) return parameter;
  return NULL;
}

const char *mf_node_label(const mf_node *node) {
  const mf_value *first = mf_node_output(node, 0);
  return *node->name || !first ? node->name : first->name;
}

mf_graph *mf_node_subgraph(const mf_node *node, int index) {
  MF_EACH (attr, &node->attrs) {
    if (attr->ref) continue;
    if (attr->kind == MF_ATTR_GRAPH && attr->graph && index-- == 0) return attr->graph;
    if (attr->kind == MF_ATTR_GRAPHS && index < attr->count) return attr->graphs[index];
    if (attr->kind == MF_ATTR_GRAPHS) index -= attr->count;
  }
  return NULL;
}

static void each_read(const mf_node *node, const mf_graph *scope, void (*visit)(void *, mf_value *),
                      void *context) {
  for (int i = 0; i < node->input_count; i++) {
    mf_value *value = node->inputs[i].value;
    if (value && mf_graph_sees(scope, value)) visit(context, value);
  }
  const mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) {
    MF_EACH_NODE (member, inner) each_read(member, scope, visit, context);
    MF_EACH (output, &inner->outputs)
      if (mf_graph_sees(scope, (*output)->value)) visit(context, (*output)->value);
  }
}

void mf_node_each_read(const mf_node *node, void (*visit)(void *context, mf_value *value), void *context) {
  each_read(node, node->graph, visit, context);
}

mf_node *mf_node_within(mf_node *node, const mf_graph *graph) {
  while (node && node->graph != graph) node = node->graph->owner;
  return node;
}

mf_node *mf_use_reader(const mf_use *use) {
  return mf_node_within(use->node ? use->node : use->graph->owner, use->value->graph);
}

bool mf_node_is_unread(const mf_node *node) {
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i] && node->outputs[i]->use_count) return false;
  return true;
}

bool mf_node_is_constant(const mf_node *node) {
  return mf_node_is(node, "Constant") && node->outputs[0] && node->outputs[0]->facts.constant;
}

int mf_graph_depth(const mf_graph *graph) {
  int depth = 0;
  for (; graph->owner; graph = graph->owner->graph) depth++;
  return depth;
}

bool mf_value_is_output(const mf_value *value) { return value->output_use_count; }

bool mf_graph_sees(const mf_graph *graph, const mf_value *value) {
  while (graph != value->graph && graph->owner) graph = graph->owner->graph;
  return graph == value->graph;
}

int mf_graph_opset(const mf_graph *graph, const char *domain) {
  MF_EACH (opset, graph->function ? &graph->function->opsets : &graph->model->opsets)
    if (mf_same_name(opset->domain, domain)) return opset->version;
  return 0;
}

mf_import_count mf_graph_count_imports(const mf_graph *graph) {
  return (mf_import_count){graph->model->opsets.count, graph->function ? graph->function->opsets.count : 0};
}

void mf_graph_drop_imports_after(mf_graph *graph, mf_import_count kept) {
  graph->model->opsets.count = kept.of_model;
  if (graph->function) graph->function->opsets.count = kept.of_function;
}

bool mf_is_definition_body(const mf_graph *graph) {
  return graph->function && strcmp(graph->function->domain, MF_DOMAIN_FUSED) == 0;
}

int mf_model_node_count(const mf_model *model) {
  int count = 0;
  MF_EACH (node, &model->nodes) {
    const mf_function *function = (*node)->graph->function;
    count += (*node)->linked && !(function && (function->removed || mf_is_definition_body((*node)->graph)));
  }
  return count;
}

static bool same_bytes(const void *a, const void *b, int count, size_t size) {
  return count == 0 || memcmp(a, b, (size_t)count * size) == 0;
}

mf_tensor mf_attr_numbers(const mf_attr *attr) {
  int64_t count = attr->count;
  switch (attr->kind) {
  case MF_ATTR_INT: return mf_tensor_over((void *)&attr->i, MF_INT64, 0, &count);
  case MF_ATTR_FLOAT: return mf_tensor_over((void *)&attr->f, MF_FLOAT32, 0, &count);
  case MF_ATTR_INTS: return mf_tensor_over((void *)attr->ints, MF_INT64, 1, &count);
  default: return mf_tensor_over((void *)attr->floats, MF_FLOAT32, 1, &count);
  }
}

bool mf_attr_equal(const mf_attr *a, const mf_attr *b) {
  enum { SMALL_TENSOR = 1024 };
  if (a == b) return true;
  if (a->kind != b->kind || a->ref || b->ref) return false;
  if (a->kind >= MF_ATTR_FLOATS && a->count != b->count) return false;
  switch (a->kind) {
  case MF_ATTR_FLOAT: return same_bytes(&a->f, &b->f, 1, sizeof a->f);
  case MF_ATTR_INT: return a->i == b->i;
  case MF_ATTR_STRING: return strcmp(a->s, b->s) == 0;
  case MF_ATTR_TENSOR: return mf_constant_equal(a->tensor, b->tensor, SMALL_TENSOR);
  case MF_ATTR_FLOATS: return same_bytes(a->floats, b->floats, a->count, sizeof *a->floats);
  case MF_ATTR_INTS: return same_bytes(a->ints, b->ints, a->count, sizeof *a->ints);
  case MF_ATTR_STRINGS:
    for (int i = 0; i < a->count; i++)
      if (strcmp(a->strings[i], b->strings[i]) != 0) return false;
    return true;
  default: return false;
  }
}

int64_t mf_facts_count(const mf_facts *facts) {
  int64_t count = facts->rank < 0 ? -1 : 1;
  for (int axis = 0; axis < facts->rank; axis++)
    if (!mf_dim_is_fixed(facts->dims[axis]) ||
        __builtin_mul_overflow(count, facts->dims[axis].constant, &count))
      return -1;
  return count;
}

bool mf_facts_conflict(const mf_facts *a, const mf_facts *b) {
  if (a->type && b->type && a->type != b->type) return true;
  if (a->rank < 0 || b->rank < 0) return false;
  bool conflict = a->rank != b->rank;
  for (int axis = 0; !conflict && axis < a->rank; axis++)
    conflict = a->dims[axis].poly == b->dims[axis].poly && a->dims[axis].constant != b->dims[axis].constant;
  return conflict;
}

const char *mf_facts_text(mf_arena *arena, const mf_facts *facts) {
  const char *text = mf_arena_printf(arena, "%s[", mf_type_name(facts->type));
  for (int axis = 0; text && axis < facts->rank; axis++)
    text = mf_arena_printf(arena, "%s%s%s", text, axis ? ", " : "", mf_dim_text(arena, facts->dims[axis]));
  if (text) text = mf_arena_printf(arena, "%s%s]", text, facts->rank < 0 ? "..." : "");
  return text ? text : "?";
}
