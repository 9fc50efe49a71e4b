/* Which rule made each node, and which nodes of the model before it replaced.
 *
 * A saved node records its rule, and a replacement takes over the name of the value that it replaces. So a
 * region is what lies, in each model, between names that both have. */
#include "ir/edit.h"
#include "model/model.h"
#include "workbench/show/picture.h"

#include <string.h>

/* One model, as seen from the other. */
typedef struct {
  mf_arena *arena;
  mf_rule_mark *marks;
  mf_map others; /* the other model's values, by name */
  mf_nodes found;
  int region;
} side;

static const char *rule_of(const mf_node *node) {
  MF_EACH (entry, &node->metadata)
    if (strcmp(entry->key, MF_MADE_BY_KEY) == 0) return entry->value;
  return NULL;
}

/* A model that was rewritten in memory still lists the values and nodes that the rules removed. */
static mf_map values_by_name(mf_arena *arena, const mf_model *model) {
  mf_map map = {0};
  MF_EACH (it, &model->values) {
    mf_value *value = *it;
    if (!mf_value_is_live(value) || value->graph->function) continue;
    void **slot = mf_map_slot(&map, arena, value->name, strlen(value->name));
    if (slot) *slot = value;
  }
  return map;
}

static mf_value *counterpart(const side *s, const mf_value *value) {
  return value ? mf_map_get(&s->others, value->name, strlen(value->name)) : NULL;
}

static void claim(side *s, mf_node *node) {
  if (!node || s->marks[node->id].region || !s->marks[node->id].rule) return;
  s->marks[node->id].region = s->region;
  (void)MF_PUSH(s->arena, &s->found, node);
}

static void claim_producer(void *context, mf_value *value) {
  if (!counterpart(context, value)) claim(context, value->producer);
}

static void spread(side *s) {
  for (int at = 0; at < s->found.count; at++) mf_node_each_read(s->found.items[at], claim_producer, s);
}

/* A region is named after the rule of its most important node, since the views around a fused op often come
 * from later rules. */
static int importance(const mf_node *node) {
  return *node->domain ? 3 : !node->op || node->op->flags & MF_OP_HEAVY ? 2 : !(node->op->flags & MF_OP_VIEW);
}

static void mark_region(side *before, side *after, mf_node *last) {
  before->found.count = after->found.count = 0;
  before->region = after->region = last->id + 1;
  claim(after, last);
  spread(after);
  const mf_node *main_node = last;
  MF_EACH (node, &after->found) {
    if (importance(*node) > importance(main_node)) main_node = *node;
    for (int i = 0; i < (*node)->output_count; i++) {
      const mf_value *old = counterpart(after, (*node)->outputs[i]);
      if (old) claim(before, old->producer);
    }
  }
  spread(before);
  MF_EACH (node, &before->found) before->marks[(*node)->id].rule = rule_of(main_node);
}

/* Whether a node of the first model is still in the second, and was not replaced by a rule's. */
static bool is_kept(const side *before, const mf_node *node) {
  for (int i = 0; i < node->output_count; i++) {
    const mf_value *now = counterpart(before, node->outputs[i]);
    const char *was = rule_of(node), *is = now && now->producer ? rule_of(now->producer) : NULL;
    if (now && now->producer && (!is || (was && strcmp(was, is) == 0))) return true;
  }
  return node->graph->function;
}

/* From the last node back, so that a region is met at its end. */
static void mark_regions(side *before, side *after, const mf_graph *graph) {
  for (mf_node *node = graph->last; node; node = node->prev) {
    bool takes_over = false;
    for (int i = 0; i < node->output_count; i++) takes_over |= counterpart(after, node->outputs[i]) != NULL;
    if (takes_over && rule_of(node)) mark_region(before, after, node);
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) mark_regions(before, after, inner);
  }
}

static void mark_replaced(mf_arena *arena, const mf_picture *old, const mf_picture *new) {
  side before = {arena, old->marks, .others = values_by_name(arena, new->model)};
  side after = {arena, new->marks, .others = values_by_name(arena, old->model)};
  MF_EACH (node, &old->model->nodes) old->marks[(*node)->id].rule = is_kept(&before, *node) ? NULL : "";
  mark_regions(&before, &after, new->model->graph);
}

void mf_mark_rules(mf_arena *arena, mf_pictures *pictures) {
  MF_EACH (picture, pictures) {
    picture->marks = MF_NEW(arena, mf_rule_mark, picture->model->nodes.count);
    if (!picture->marks) return;
    MF_EACH (node, &picture->model->nodes) picture->marks[(*node)->id].rule = rule_of(*node);
  }
  if (pictures->count == 2) mark_replaced(arena, &pictures->items[0], &pictures->items[1]);
}
