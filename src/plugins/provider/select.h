/* Which nodes the provider takes: those that it runs as onnxruntime would, and at least as fast. */
#pragma once

#include "provider.h"

/* Sets each node's `left_because`, and gives the values the sizes that moonfuse infers. */
OrtStatus *select_nodes(provider *self, graph *g);

typedef struct {
  graph_node **items;
  int count;
} node_list;

/* Why a part is not worth claiming, or NULL. `may_get_rules`: rules that are saved later may apply to it. */
const char *why_part_is_left(node_list part, bool is_whole_graph, bool may_get_rules);
