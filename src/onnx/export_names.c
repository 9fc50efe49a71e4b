/* Names for values in the file. The IR refers by pointer and a file by name, so a subgraph's value that has
 * the name of an outer one is harmless in the first and may be refused or misread in the second: runtimes
 * allow it only while the outer value comes later, and edits move nodes. Such values are renamed once a model
 * has been edited, and never before. */
#include "onnx/export.h"

typedef struct scope {
  mf_map values; /* by name */
  const struct scope *outer;
} scope;

static bool is_visible(const scope *around, const char *name) {
  for (; around; around = around->outer)
    if (mf_map_get(&around->values, name, strlen(name))) return true;
  return false;
}

static const char *unused_name(mf_exporter *ex, const char *stem) {
  void **tried = mf_map_slot(&ex->given_names, ex->arena, stem, strlen(stem));
  if (!tried || (!*tried && !(*tried = MF_NEW(ex->arena, int, 1)))) return NULL;
  for (int *suffix = *tried;;) {
    const char *name = mf_arena_printf(ex->arena, "%s_%d", stem, ++*suffix + 1);
    if (!name || !mf_map_get(&ex->model->names, name, strlen(name))) return name;
  }
}

static void declare(mf_exporter *ex, scope *here, bool has_subgraphs, const mf_value *value) {
  if (!value || value->removed || ex->names[value->id]) return;
  if (is_visible(here->outer, value->name)) {
    ex->names[value->id] = unused_name(ex, value->name);
  } else if (has_subgraphs) {
    void **slot = mf_map_slot(&here->values, ex->arena, value->name, strlen(value->name));
    if (slot) *slot = (void *)value;
  }
}

static void choose_names(mf_exporter *ex, const mf_graph *graph, const scope *outer) {
  bool has_subgraphs = false;
  MF_EACH_NODE (node, graph) has_subgraphs |= mf_node_subgraph(node, 0) != NULL;
  if (!has_subgraphs && !outer) return;
  scope here = {.outer = outer};
  MF_EACH (input, &graph->inputs) declare(ex, &here, has_subgraphs, *input);
  MF_EACH (initializer, &graph->initializers) declare(ex, &here, has_subgraphs, *initializer);
  MF_EACH_NODE (node, graph)
    for (int i = 0; i < node->output_count; i++) declare(ex, &here, has_subgraphs, node->outputs[i]);
  const mf_graph *inner;
  MF_EACH_NODE (node, graph)
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) choose_names(ex, inner, &here);
}

static bool is_as_loaded(const mf_node *node) {
  const Mf__Node *was = node->origin;
  if (!was || !node->linked || (size_t)node->input_count != was->n_inputs) return false;
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *meant = mf_origin_lookup(node->graph->origin, was->inputs[i]);
    if (node->inputs[i].value != meant || (meant && strcmp(meant->name, was->inputs[i]) != 0)) return false;
  }
  return true;
}

static bool is_edited(const mf_exporter *ex) {
  MF_EACH (node, &ex->model->nodes)
    if ((*node)->id < ex->source->node_count ? !is_as_loaded(*node) : (*node)->linked) return true;
  return false;
}

void mf_export_choose_names(mf_exporter *ex) {
  bool has_subgraphs = false;
  MF_EACH (node, &ex->model->nodes) has_subgraphs |= (*node)->graph->owner || mf_node_subgraph(*node, 0);
  if (!has_subgraphs || !is_edited(ex)) return;
  choose_names(ex, ex->model->graph, NULL);
  MF_EACH (function, &ex->model->functions) choose_names(ex, (*function)->body, NULL);
}

char *mf_export_name(mf_exporter *ex, const mf_value *value) {
  if (!value) return "";
  if (!ex->anonymous) return (char *)(ex->names && ex->names[value->id] ? ex->names[value->id] : value->name);
  void **number = mf_map_slot(&ex->given_names, ex->arena, &value->id, sizeof value->id);
  if (number && !*number) *number = mf_arena_printf(ex->arena, "%d", ex->numbered++);
  return number && *number ? *number : "";
}
