/* Building the IR. */
#include "ir/links.h"

#include <stdlib.h>
#include <string.h>

static mf_graph *graph_new(mf_model *model, mf_function *function, mf_node *owner) {
  mf_graph *graph = MF_NEW(&model->arena, mf_graph, 1);
  if (graph) *graph = (mf_graph){.model = model, .function = function, .owner = owner, .name = ""};
  return graph;
}

mf_model *mf_model_new(void) {
  mf_model *model = calloc(1, sizeof *model);
  if (!model) return NULL;
  model->verifies_edits = secure_getenv("MOONFUSE_VERIFY_EDITS") != NULL;
  model->title = "the model";
  model->sizes = mf_sizes_new(&model->arena);
  model->graph = graph_new(model, NULL, NULL);
  if (model->sizes && model->graph) return model;
  mf_model_free(model);
  return NULL;
}

void mf_model_free(mf_model *model) {
  if (!model || model->copies-- > 0) return;
  if (model->weights) model->free_weights(model->weights);
  if (model->release) model->release(model);
  mf_arena_free(&model->arena);
  free(model);
}

mf_function *mf_function_new(mf_model *model, const char *domain, const char *name) {
  mf_function *function = MF_NEW(&model->arena, mf_function, 1);
  if (!function) return NULL;
  *function = (mf_function){.name = name, .domain = domain, .overload = ""};
  function->body = graph_new(model, function, NULL);
  return function->body && MF_PUSH(&model->arena, &model->functions, function) ? function : NULL;
}

mf_graph *mf_subgraph_new(mf_node *owner) {
  return graph_new(owner->graph->model, owner->graph->function, owner);
}

/* A name's slot points at the last suffix tried for it, so that many names from one stem cost no more each.
 */
static int *claim_name(mf_model *model, const char *name) {
  void **slot = mf_map_slot(&model->names, &model->arena, name, strlen(name));
  if (slot && !*slot) *slot = MF_NEW(&model->arena, int, 1);
  return slot ? *slot : NULL;
}

const char *mf_model_fresh_name(mf_model *model, const char *stem) {
  int *suffix = mf_map_get(&model->names, stem, strlen(stem));
  const char *name = suffix ? NULL : mf_arena_string(&model->arena, stem);
  while (suffix) {
    name = mf_arena_printf(&model->arena, "%s_%d", stem, ++*suffix + 1);
    if (!name || !mf_map_get(&model->names, name, strlen(name))) break;
  }
  return name && claim_name(model, name) ? name : NULL;
}

mf_value *mf_value_new(mf_graph *graph, const char *name) {
  mf_model *model = graph->model;
  mf_value *value = MF_NEW(&model->arena, mf_value, 1);
  if (!value || !name || (*name && !claim_name(model, name))) return NULL;
  *value = (mf_value){.id = model->values.count, .name = name, .graph = graph, .facts.rank = -1};
  return MF_PUSH(&model->arena, &model->values, value) ? value : NULL;
}

bool mf_graph_add_input(mf_graph *graph, mf_value *value) {
  value->is_input = true;
  return MF_PUSH(&graph->model->arena, &graph->inputs, value);
}

bool mf_graph_add_initializer(mf_graph *graph, mf_value *value, mf_constant *constant) {
  value->initializer = constant;
  return MF_PUSH(&graph->model->arena, &graph->initializers, value);
}

bool mf_graph_add_output(mf_graph *graph, mf_value *value) {
  mf_use *use = MF_NEW(&graph->model->arena, mf_use, 1);
  if (!use || !MF_PUSH(&graph->model->arena, &graph->outputs, use)) return false;
  *use = (mf_use){.value = value, .graph = graph};
  mf_use_link(use);
  return true;
}

mf_node *mf_node_new(mf_graph *graph, const char *domain, const char *op_type, int inputs, int outputs) {
  mf_model *model = graph->model;
  mf_node *node = MF_NEW(&model->arena, mf_node, 1);
  if (!node || !domain || !op_type) return NULL;
  *node = (mf_node){.id = model->nodes.count,
                    .name = "",
                    .domain = domain,
                    .op_type = op_type,
                    .overload = "",
                    .graph = graph,
                    .input_count = inputs,
                    .output_count = outputs,
                    .inputs = MF_NEW(&model->arena, mf_use, inputs),
                    .outputs = MF_NEW(&model->arena, mf_value *, outputs)};
  if (!node->inputs || !node->outputs || !MF_PUSH(&model->arena, &model->nodes, node)) return NULL;
  for (int i = 0; i < inputs; i++) node->inputs[i] = (mf_use){.node = node, .graph = graph};
  return node;
}

bool mf_node_set_name(mf_node *node, const char *name) {
  if (!name || (*name && !claim_name(node->graph->model, name))) return false;
  node->name = name;
  return true;
}

void mf_node_set_output(mf_node *node, int index, mf_value *value) {
  node->outputs[index] = value;
  value->producer = node;
  value->index = index;
}

static void link_uses(mf_node *node) {
  for (int i = 0; i < node->input_count; i++) mf_use_link(&node->inputs[i]);
  node->linked = true;
  const mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++)
    MF_EACH_NODE (member, inner)
      if (!member->linked) link_uses(member);
}

void mf_node_link(mf_node *node, mf_node *next) {
  mf_node_list_insert(node, next);
  link_uses(node);
}

static bool set_opset(mf_arena *arena, mf_opsets *opsets, const char *domain, int version) {
  MF_EACH (opset, opsets)
    if (strcmp(opset->domain, domain) == 0) {
      opset->version = version;
      return true;
    }
  const char *kept = mf_arena_string(arena, domain);
  return kept && MF_PUSH(arena, opsets, (mf_opset){kept, version});
}

bool mf_graph_set_opset(mf_graph *graph, const char *domain, int version) {
  mf_model *model = graph->model;
  if (graph->function && !set_opset(&model->arena, &graph->function->opsets, domain, version)) return false;
  /* Runtimes inline functions, and then look for the domain among the model's imports. */
  if (graph->function && mf_graph_opset(model->graph, domain)) return true;
  return set_opset(&model->arena, &model->opsets, domain, version);
}
