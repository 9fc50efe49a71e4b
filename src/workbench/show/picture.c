/* From a graph, or a neighbourhood in it, to boxes and edges. */
#include "workbench/show/picture.h"

#include "rewrite/match/describe.h"

#include <string.h>

typedef struct {
  mf_arena *arena;
  mf_picture *picture;
  mf_box **by_value, *reader;
  int *steps;     /* by node id: 1 + how far it is from the focus, or 0 */
  mf_nodes queue; /* of the search */
  int distance;   /* of the nodes that the search reaches now */
} maker;

static void reach(maker *m, mf_node *node) {
  if (!node || m->steps[node->id] || node->graph != m->picture->focus->graph) return;
  m->steps[node->id] = m->distance;
  (void)MF_PUSH(m->arena, &m->queue, node);
}

static void reach_producer(void *context, mf_value *value) { reach(context, value->producer); }

static void reach_readers(maker *m, const mf_value *value) {
  if (value)
    MF_EACH_USE (use, value) reach(m, mf_use_reader(use));
}

static void search(maker *m, bool forward, int radius) {
  m->queue.count = 0;
  m->distance = 1;
  forward ? reach_readers(m, m->picture->focus) : reach(m, m->picture->focus->producer);
  for (int at = 0; at < m->queue.count; at++) {
    const mf_node *node = m->queue.items[at];
    m->distance = m->steps[node->id] + 1;
    if (m->distance > radius) return;
    for (int i = 0; forward && i < node->output_count; i++) reach_readers(m, node->outputs[i]);
    if (!forward) mf_node_each_read(node, reach_producer, m);
  }
}

static mf_box *add_box(maker *m, mf_box box) {
  mf_box *kept = mf_arena_copy(m->arena, &box, 1, sizeof box);
  if (!kept || !MF_PUSH(m->arena, &m->picture->boxes, kept)) return NULL;
  kept->index = m->picture->boxes.count - 1;
  return kept->shown_as = kept;
}

static void add_edge(void *context, mf_value *value) {
  maker *m = context;
  mf_box **from = &m->by_value[value->id];
  if (value->facts.constant) return;
  if (!*from) *from = add_box(m, (mf_box){.value = value});
  if (*from) (void)MF_PUSH(m->arena, &m->reader->edges, (mf_edge){*from, value});
}

void mf_make_boxes(mf_arena *arena, mf_picture *picture, int radius) {
  const mf_model *model = picture->model;
  const mf_graph *graph = picture->focus ? picture->focus->graph : model->graph;
  maker m = {arena, picture, MF_NEW(arena, mf_box *, model->values.count),
             .steps = MF_NEW(arena, int, model->nodes.count)};
  if (arena->failed) return;
  for (int forward = 0; picture->focus && forward < 2; forward++) search(&m, forward, radius);
  MF_EACH (input, &graph->inputs)
    if (!picture->focus || *input == picture->focus)
      m.by_value[(*input)->id] = add_box(&m, (mf_box){.value = *input});
  MF_EACH_NODE (node, graph) {
    if (mf_node_is_constant(node) || (picture->focus && !m.steps[node->id])) continue;
    m.reader = &(mf_box){.node = node};
    mf_node_each_read(node, add_edge, &m);
    mf_box *box = add_box(&m, *m.reader);
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i]) m.by_value[node->outputs[i]->id] = box;
  }
  MF_EACH (output, &graph->outputs) {
    mf_value *value = (*output)->value;
    if (picture->focus && !m.by_value[value->id]) continue;
    m.reader = &(mf_box){.value = value};
    add_edge(&m, value);
    add_box(&m, *m.reader);
  }
}

bool mf_is_size_arithmetic(const mf_node *node) {
  const mf_value *output = mf_node_output(node, 0);
  return output && output->facts.elements && !mf_value_is_output(output);
}

const char *mf_constant_label(mf_arena *arena, const mf_value *value) {
  enum { FEW = 8 };
  mf_constant *constant = value->facts.constant;
  bool is_listed = mf_type_wide(constant->type) && mf_constant_count(constant) <= FEW;
  return is_listed ? mf_describe_attr(arena, &(mf_attr){.kind = MF_ATTR_TENSOR, .tensor = constant})
                   : mf_facts_text(arena, &value->facts);
}

int mf_rule_number(mf_arena *arena, mf_texts *rules, const char *rule) {
  for (int i = 0; i < rules->count; i++)
    if (strcmp(rules->items[i], rule) == 0) return i;
  return MF_PUSH(arena, rules, rule) ? rules->count - 1 : 0;
}
