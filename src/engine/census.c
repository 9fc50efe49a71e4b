#include "engine/census.h"

#include <stdlib.h>
#include <string.h>

static void count_op(mf_census *census, mf_arena *arena, const mf_node *node, int when) {
  char buffer[256];
  if (*node->domain) snprintf(buffer, sizeof buffer, "%s.%s", node->domain, node->op_type);
  const char *name = *node->domain ? buffer : node->op_type;
  void **slot = mf_map_slot(&census->op_named, arena, name, strlen(name));
  if (slot && !*slot) {
    mf_op_count *made = MF_NEW(arena, mf_op_count, 1);
    if (made && (made->name = mf_arena_string(arena, name)) && MF_PUSH(arena, &census->ops, made))
      *slot = made;
  }
  if (slot && *slot) ((mf_op_count *)*slot)->counts[when]++;
}

static void count_graph(mf_census *census, mf_arena *arena, const mf_graph *graph, int when) {
  MF_EACH (value, &graph->initializers)
    if (!(*value)->removed) census->weight_bytes[when] += mf_constant_bytes((*value)->initializer);
  MF_EACH_NODE (node, graph) {
    count_op(census, arena, node, when);
    MF_EACH (attr, &node->attrs)
      if (attr->kind == MF_ATTR_TENSOR && !attr->ref)
        census->weight_bytes[when] += mf_constant_bytes(attr->tensor);
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) count_graph(census, arena, inner, when);
  }
}

static int most_changed_first(const void *first, const void *second) {
  const mf_op_count *a = *(mf_op_count *const *)first, *b = *(mf_op_count *const *)second;
  int lead =
      abs(a->counts[MF_BEFORE] - a->counts[MF_AFTER]) - abs(b->counts[MF_BEFORE] - b->counts[MF_AFTER]);
  return lead ? -lead : strcmp(a->name, b->name);
}

void mf_census_take(mf_census *census, mf_arena *arena, const mf_model *model, int when) {
  count_graph(census, arena, model->graph, when);
  MF_EACH (function, &model->functions)
    if (!(*function)->removed && !mf_is_definition_body((*function)->body))
      count_graph(census, arena, (*function)->body, when);
  if (when == MF_AFTER && census->ops.count)
    qsort((void *)census->ops.items, (size_t)census->ops.count, sizeof(mf_op_count *), most_changed_first);
}
