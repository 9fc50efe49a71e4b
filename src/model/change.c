#include "model/change.h"

#include "moonfuse/support.h"
#include "ops/core/bind.h"
#include "ops/infer/infer.h"

#include <string.h>

/* ---- Keeping the facts true ---- */

/* A copy of the facts of each output; NULL without memory. */
static mf_facts *keep_facts(mf_arena *scratch, const mf_node *node) {
  mf_facts *facts = MF_NEW(scratch, mf_facts, node->output_count);
  for (int i = 0; facts && i < node->output_count; i++)
    if (node->outputs[i]) facts[i] = node->outputs[i]->facts;
  return facts;
}

/* Ends an edit that has failed, once the node has its old inputs and attributes again. Trying the edit has
 * also changed the facts inside the node's subgraphs, so those are inferred again. */
static void restore_facts(mf_node *node, const mf_facts *facts) {
  if (mf_node_subgraph(node, 0)) {
    const mf_node kept = *node;
    (void)mf_infer_node(node, &(mf_error){0});
    *node = kept;
  }
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) node->outputs[i]->facts = facts[i];
}

/* Whether what was concluded from the old facts is now wrong. Sizes that are merely no longer proved equal do
 * not count: inferring a node alone proves less than the whole model did, and that loss must not spread. */
static bool is_outdated(const mf_facts *old, const mf_facts *now) {
  if (mf_facts_conflict(old, now) || (old->constant && old->constant != now->constant)) return true;
  for (int64_t i = 0; old->elements && i < mf_facts_count(old); i++)
    if (!now->elements || !mf_dim_equal(old->elements[i], now->elements[i])) return true;
  return false;
}

/* Lists the readers of a value, and returns how many were not listed yet. */
static int list_readers(mf_arena *scratch, const mf_value *value, mf_map *stale) {
  int count = 0;
  MF_EACH_USE (use, value) {
    mf_node *reader = mf_use_reader(use);
    void **slot = reader ? mf_map_slot(stale, scratch, &reader->id, sizeof reader->id) : NULL;
    if (!slot) continue;
    count += !*slot;
    *slot = reader;
  }
  return count;
}

/* Infers again each later node that reads a value whose facts have changed, starting from `node`, whose facts
 * were `old`. `waiting` counts the listed nodes that are still ahead. One that is no longer valid loses its
 * op. */
static mf_status spread_facts(mf_arena *scratch, mf_node *node, const mf_facts *old, mf_error *err) {
  mf_map stale = {0};
  for (int waiting = 0;; waiting--) {
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i] && is_outdated(&old[i], &node->outputs[i]->facts))
        waiting += list_readers(scratch, node->outputs[i], &stale);
    if (scratch->failed) return mf_fail_memory(err);
    if (!waiting) return MF_OK;
    do node = node->next;
    while (!mf_map_get(&stale, &node->id, sizeof node->id));
    old = keep_facts(scratch, node);
    if (!old || mf_infer_node(node, err) == MF_ENOMEM) return mf_fail_memory(err);
  }
}

mf_status mf_change_finish(const mf_edit *edit, mf_error *err) {
  MF_EACH (node, &edit->nodes)
    if ((*node)->linked && !(*node)->op && mf_node_is_identity(*node) &&
        mf_infer_node(*node, err) == MF_ENOMEM)
      return MF_ENOMEM;
  return MF_OK;
}

/* ---- New nodes ---- */

mf_status mf_change_find_op(const mf_graph *graph, const char *domain, const char *name, const mf_op **op,
                            int *version, mf_error *err) {
  const mf_model *model = graph->model;
  *op = NULL;
  *version = mf_graph_opset(graph, domain);
  if (!*version) *version = mf_graph_opset(model->graph, domain);
  if (!*version) *version = 1;
  MF_EACH (function, &model->functions) {
    if (strcmp((*function)->name, name) != 0 || strcmp((*function)->domain, domain) != 0) continue;
    /* It could make calls recursive, or nest them past the loader's limit. */
    return graph->function
               ? mf_fail(err, MF_EINVAL, "a call of function \"%s\" cannot be added inside a function", name)
               : MF_OK;
  }
  *op = mf_op_find(model->host_ops, domain, name, *version);
  if (*op || model->is_being_made || (*domain && strcmp(domain, MF_DOMAIN_MS) != 0)) return MF_OK;
  if (mf_op_find(model->host_ops, domain, name, MF_NEWEST_OPSET))
    return mf_fail(err, MF_EINVAL, "%s is newer than this model's opset %d", name, *version);
  mf_suggestion nearest = {.typed = name};
  const mf_op *other;
  for (int i = 0; (other = mf_op_at(i)); i++)
    if (strcmp(other->domain, domain) == 0) mf_suggestion_offer(&nearest, other->name);
  return mf_fail(err, MF_EINVAL, "there is no op \"%s\"%s", name, mf_suggestion_text(&nearest).text);
}

mf_status mf_change_find_attr(const mf_op *op, const char *name, const mf_attr_spec **out, mf_error *err) {
  const mf_attr_spec *spec = *out = op ? mf_op_attr(op, name) : NULL;
  if (spec && mf_attr_is_input(op, spec))
    return mf_fail(err, MF_EINVAL, "from opset %d on, %s takes \"%s\" as input %d", spec->input_since,
                   op->name, name, spec->input + 1);
  if (spec || !op) return MF_OK;
  mf_suggestion nearest = {.typed = name};
  for (spec = op->attrs; spec && spec->value.name; spec++) mf_suggestion_offer(&nearest, spec->value.name);
  return mf_fail(err, MF_EINVAL, "%s has no attribute \"%s\"%s", op->name, name,
                 mf_suggestion_text(&nearest).text);
}

mf_status mf_change_commit_node(mf_edit *edit, mf_node *node, int version, bool is_known, mf_error *err) {
  mf_graph *graph = node->graph;
  mf_import_count imports = mf_graph_count_imports(graph);
  mf_status status =
      mf_graph_set_opset(graph, node->domain, version) ? mf_infer_node(node, err) : mf_fail_memory(err);
  if (status != MF_ENOMEM && !is_known && !node->function) status = MF_OK;
  if (status == MF_OK) status = mf_edit_commit(edit, err);
  if (status != MF_OK) mf_graph_drop_imports_after(graph, imports);
  return status;
}

/* ---- Changing a node in place ---- */

/* Infers `node` as `trial`, a copy of it with other inputs or attributes, would be. After a failure its facts
 * are `old` again. A node that was not known need not become so. */
static mf_status infer_as(mf_node *node, const mf_node *trial, const mf_facts *old, mf_error *err) {
  mf_node before = *node;
  *node = *trial;
  mf_status status = mf_infer_node(node, err);
  if (status != MF_ENOMEM && !before.op && !before.function) status = MF_OK;
  if (status == MF_OK) {
    before.op = node->op;
    before.function = node->function;
  }
  *node = before;
  if (status != MF_OK) restore_facts(node, old);
  return status;
}

mf_status mf_change_attr(mf_edit *edit, mf_node *node, mf_attr attr, mf_error *err) {
  const mf_attr *was = mf_node_find_attr(node, attr.name);
  if (was && (was->kind == MF_ATTR_GRAPH || was->kind == MF_ATTR_GRAPHS))
    return mf_fail(err, MF_EINVAL, "attribute \"%s\" is a graph; edit its nodes instead", attr.name);
  mf_node trial = *node;
  trial.attrs.items =
      mf_arena_copy(&node->graph->model->arena, node->attrs.items, (size_t)node->attrs.count, sizeof attr);
  trial.attrs.capacity = node->attrs.count;
  const mf_facts *old = keep_facts(edit->scratch, node);
  if (!old || !trial.attrs.items || !mf_node_set_attr(&trial, attr)) return mf_fail_memory(err);
  MF_TRY(infer_as(node, &trial, old, err));
  node->attrs = trial.attrs;
  return spread_facts(edit->scratch, node, old, err);
}

mf_status mf_change_input(mf_edit *edit, mf_node *node, int index, mf_value *value, mf_error *err) {
  enum { MOST_GAINED = 64 };
  if (index < 0 || index >= node->input_count + MOST_GAINED)
    return mf_fail(err, MF_EINVAL, "%s \"%s\" has no such input", node->op_type, mf_node_label(node));
  const mf_node before = *node;
  mf_node trial = *node;
  if (index >= node->input_count) trial.input_count = index + 1;
  trial.inputs = MF_NEW(edit->scratch, mf_use, trial.input_count);
  const mf_facts *old = keep_facts(edit->scratch, node);
  if (!trial.inputs || !old) return mf_fail_memory(err);
  for (int i = 0; i < trial.input_count; i++)
    trial.inputs[i] =
        (mf_use){.value = i == index ? value : mf_node_input(node, i), .node = node, .graph = node->graph};
  MF_TRY(infer_as(node, &trial, old, err));

  mf_status status = mf_node_widen(node, trial.input_count)
                         ? mf_edit_rewire(edit, &node->inputs[index], value, err)
                         : mf_fail_memory(err);
  if (status == MF_OK) return spread_facts(edit->scratch, node, old, err);
  node->input_count = before.input_count;
  node->op = before.op;
  restore_facts(node, old);
  return status;
}

mf_status mf_change_opset(mf_model *model, const char *domain, int version, mf_error *err) {
  if (!mf_graph_set_opset(model->graph, domain, version)) return mf_fail_memory(err);
  MF_EACH (function, &model->functions)
    MF_EACH (opset, &(*function)->opsets)
      if (strcmp(opset->domain, domain) == 0) opset->version = version;
  MF_EACH (it, &model->nodes) {
    mf_node *node = *it;
    if (!node->linked || !node->op || strcmp(node->domain, domain) != 0) continue;
    node->op = mf_op_find(model->host_ops, domain, node->op_type, version);
    if (node->op && mf_check_signature(node, err) != MF_OK) node->op = NULL;
  }
  return MF_OK;
}
