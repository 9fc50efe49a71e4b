/* Each matched node is first marked as dying. One that the replacement builds on is reused, and costs nothing
 * more. One that the rest of the graph reads stays, and so do the matched nodes that it reads. */
#include "rewrite/driver/doubled_work.h"

#include "ops/core/op.h"

typedef struct {
  int64_t dies, stays, reused;
} fates;

bool mf_node_reads_only_sizes(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_READS_SHAPE) && node->outputs[0]->facts.elements;
}

static bool holds_heavy_node(const mf_node *node) {
  const mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++)
    MF_EACH_NODE (member, inner)
      if (holds_heavy_node(member)) return true;
  return mf_node_is_heavy(node);
}

static bool adds_heavy_node(const mf_edit *edit, mf_node *const *twins) {
  for (int at = 0; at < edit->nodes.count; at++)
    if (!twins[at] && holds_heavy_node(edit->nodes.items[at])) return true;
  return false;
}

static void reuse_node(mf_node *node, const fates *marks) {
  if (node && node->mark == marks->dies) node->mark = marks->reused;
}

static void reuse_value(const mf_value *value, const fates *marks) {
  if (value) reuse_node(value->producer, marks);
}

static void reuse_read(void *marks, mf_value *value) { reuse_value(value, marks); }

static void reuse_inputs(const mf_node *node, const fates *marks) {
  mf_node_each_read(node, reuse_read, (void *)marks);
}

static void mark_reused(const mf_edit *edit, mf_node *const *twins, const mf_values *results,
                        const fates *marks) {
  MF_EACH (result, results)
    if (!mf_edit_replaces(edit, *result)) reuse_value(*result, marks);
  MF_EACH (replacement, &edit->replacements) reuse_value(replacement->with, marks);
  for (int at = 0; at < edit->nodes.count; at++) reuse_node(twins[at], marks);
  MF_EACH (node, &edit->nodes)
    if (!mf_node_reads_only_sizes(*node)) reuse_inputs(*node, marks);
}

static bool is_read_outside(const mf_edit *edit, const mf_node *node, const fates *marks) {
  for (int i = 0; i < node->output_count; i++) {
    if (!node->outputs[i] || mf_edit_replaces(edit, node->outputs[i])) continue;
    MF_EACH_USE (use, node->outputs[i])
      if (!use->node || (use->node->mark != marks->dies && !mf_node_reads_only_sizes(use->node))) return true;
  }
  return false;
}

const mf_node *mf_doubled_work(const mf_edit *edit, mf_node *const *twins, const mf_nodes *matched,
                               const mf_values *results) {
  if (!adds_heavy_node(edit, twins)) return NULL;
  mf_model *model = edit->graph->model;
  fates marks = {mf_model_new_mark(model), mf_model_new_mark(model), mf_model_new_mark(model)};
  MF_EACH (node, matched) (*node)->mark = marks.dies;
  mark_reused(edit, twins, results, &marks);
  /* Last first, so that the fates of a node's readers are settled before its own. */
  for (int at = matched->count - 1; at >= 0; at--) {
    mf_node *node = matched->items[at];
    if (node->mark == marks.reused) {
      reuse_inputs(node, &marks);
    } else if (is_read_outside(edit, node, &marks)) {
      if (mf_node_is_heavy(node)) return node;
      node->mark = marks.stays;
    }
  }
  return NULL;
}
