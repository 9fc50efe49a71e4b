/* Removing what an edit has left unread. */
#include "ir/links.h"
#include "ir/verify.h"

/* Queues the node in edit->removed. Without memory it merely stays in the graph. */
static void doom(mf_edit *edit, mf_node *node) {
  if (node->removed || !MF_PUSH(edit->scratch, &edit->removed, node)) return;
  node->removed = true;
  node->taken_by = edit->author;
  if (node->function) node->function->lost_call = true;
}

static void doom_source(mf_edit *edit, mf_value *value) {
  if (!value || value->use_count || value->is_input) return;
  if (!value->producer)
    value->removed = true;
  else if (value->producer->linked && mf_node_is_unread(value->producer))
    doom(edit, value->producer);
}

static void release(mf_edit *edit, mf_use *use) {
  mf_use_unlink(use);
  doom_source(edit, use->value);
}

static void remove_doomed(mf_edit *edit, int from) {
  for (int at = from; at < edit->removed.count; at++) {
    mf_node *node = edit->removed.items[at];
    mf_node_list_remove(node);
    node->linked = false;
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i]) node->outputs[i]->removed = true;
    for (int i = 0; i < node->input_count; i++) release(edit, &node->inputs[i]);
    mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) {
      MF_EACH_NODE (member, inner) doom(edit, member);
      MF_EACH (output, &inner->outputs) release(edit, *output);
      MF_EACH (input, &inner->inputs) (*input)->removed = true;
    }
  }
}

void mf_edit_sweep(mf_edit *edit, mf_value *value) {
  int from = edit->removed.count;
  doom_source(edit, value);
  remove_doomed(edit, from);
}

mf_status mf_edit_remove(mf_edit *edit, mf_node *node, mf_error *err) {
  if (!mf_node_is_unread(node))
    return mf_fail(err, MF_EINVAL, "cannot remove %s \"%s\": its output is still read", node->op_type,
                   mf_node_label(node));
  int from = edit->removed.count;
  doom(edit, node);
  remove_doomed(edit, from);
  return node->removed ? mf_verify_edit(node->graph->model, err) : mf_fail_memory(err);
}

mf_status mf_node_to_initializer(mf_node *node, mf_error *err) {
  mf_value *value = node->outputs[0];
  if (!mf_graph_add_initializer(node->graph, value, value->facts.constant)) {
    value->initializer = NULL;
    return mf_fail_memory(err);
  }
  mf_node_list_remove(node);
  node->linked = false;
  node->removed = true;
  value->producer = NULL;
  return mf_verify_edit(node->graph->model, err);
}

/* Recurses on the nesting of subgraphs and calls, which the loader limits. */
static void keep_callees(const mf_graph *graph) {
  MF_EACH_NODE (node, graph) {
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) keep_callees(inner);
    if (!node->function || !node->function->removed) continue;
    node->function->removed = false;
    keep_callees(node->function->body);
  }
}

static void mark_callees_idle(const mf_graph *graph) {
  MF_EACH_NODE (node, graph) {
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) mark_callees_idle(inner);
    if (!node->function || node->function->lost_call) continue;
    node->function->lost_call = true;
    mark_callees_idle(node->function->body);
  }
}

void mf_model_drop_idle_functions(mf_model *model) {
  if (!model->functions.count) return;
  MF_EACH (function, &model->functions)
    if ((*function)->lost_call) mark_callees_idle((*function)->body);
  MF_EACH (function, &model->functions)
    (*function)->removed = (*function)->lost_call || (*function)->definition;
  keep_callees(model->graph);
  /* A function that the model never called is the user's to keep, and so is what it calls. */
  MF_EACH (function, &model->functions)
    if (!(*function)->lost_call && !(*function)->definition) keep_callees((*function)->body);
}
