/* Cutting the nodes that the provider takes into parts, and claiming those that are worth it.
 *
 * A part must have no path that leaves it and comes back. So each node gets a height: the most nodes that
 * stay with onnxruntime on any path from it to an output. A path that leaves a part loses height, and cannot
 * return to nodes of the same height. Counting from the outputs also keeps the arithmetic on shapes next to
 * the node that needs it. */
#include "select.h"

static graph_node *leader_of(graph_node *node) {
  while (node->leader != node) node = node->leader = node->leader->leader;
  return node;
}

static void measure_heights(graph *g) {
  for (graph_node *node = g->nodes + g->node_count; node-- > g->nodes;) {
    int above = node->height + (node->left_because != NULL);
    for (int i = 0; i < node->input_count; i++) {
      graph_node *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
      if (producer && producer->height < above) producer->height = above;
    }
  }
}

/* A graph that is taken whole is one part, connected or not. */
static void join_parts(graph *g, bool is_whole) {
  measure_heights(g);
  EACH_NODE (node, g) node->leader = is_whole ? g->nodes : node;
  EACH_NODE (node, g)
    for (int i = 0; i < node->input_count && !node->left_because; i++) {
      graph_node *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
      if (producer && !producer->left_because && producer->height == node->height)
        leader_of(producer)->leader = leader_of(node);
    }
  EACH_NODE (node, g) node->leader = leader_of(node);
}

static OrtStatus *remember_edge(provider *self, const graph_value *value) {
  edge *added = NULL;
  TRY(ALLOCATE(&self->memory, 1, added));
  TRY(copy_text(&self->memory, value->name, &added->name));
  TRY(copy_type(&self->memory, &value->type, &added->type));
  added->next = self->edges;
  self->edges = added;
  return NULL;
}

static OrtStatus *claim_part(provider *self, node_list part, const OrtNode **handles,
                             OrtEpGraphSupportInfo *claims) {
  for (int n = 0; n < part.count; n++) {
    const graph_node *node = part.items[n];
    handles[n] = node->handle;
    for (int i = 0; i < node->input_count; i++) {
      const graph_value *input = node->inputs[i];
      bool enters =
          input && !input->is_constant && (!input->producer || input->producer->leader != node->leader);
      if (enters) TRY(remember_edge(self, input));
    }
  }
  /* The part takes over its weights, so onnxruntime need not keep them. */
  OrtNodeFusionOptions options = {.ort_version_supported = API_VERSION, .drop_constant_initializers = true};
  return self->api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, handles, (size_t)part.count,
                                                                  &options);
}

static int compare_leaders(const void *a, const void *b) {
  const graph_node *first = *(graph_node *const *)a, *second = *(graph_node *const *)b;
  ptrdiff_t order = first->leader != second->leader ? first->leader - second->leader : first - second;
  return order < 0 ? -1 : order > 0;
}

static OrtStatus *claim_parts(provider *self, graph *g, OrtEpGraphSupportInfo *claims, int *part_count) {
  node_list taken = {0};
  const OrtNode **handles = NULL;
  TRY(ALLOCATE(&g->memory, (size_t)g->node_count, taken.items));
  TRY(ALLOCATE(&g->memory, (size_t)g->node_count, handles));
  EACH_NODE (node, g)
    if (!node->left_because) taken.items[taken.count++] = node;
  bool is_whole = taken.count == g->node_count;
  join_parts(g, is_whole);
  qsort(taken.items, (size_t)taken.count, sizeof *taken.items, compare_leaders);

  for (int first = 0, end = 0; first < taken.count; first = end) {
    while (end < taken.count && taken.items[end]->leader == taken.items[first]->leader) end++;
    node_list part = {taken.items + first, end - first};
    const char *reason = why_part_is_left(part, is_whole, self->watches);
    for (int n = 0; n < part.count; n++) part.items[n]->left_because = reason;
    if (!reason) TRY(claim_part(self, part, handles, claims));
    *part_count += !reason;
  }
  return NULL;
}

/* One line for each op and reason, with the first such node for an example. */
static void log_what_is_left(const provider *self, graph *g, int part_count) {
  int claimed = 0;
  EACH_NODE (node, g) claimed += !node->left_because;
  provider_log(self, ORT_LOGGING_LEVEL_INFO, "took %d of %d nodes, in %d part%s", claimed, g->node_count,
               part_count, part_count == 1 ? "" : "s");
  EACH_NODE (node, g) {
    const char *reason = node->left_because;
    if (!reason) continue;
    int count = 0;
    for (graph_node *same = node; same < g->nodes + g->node_count; same++) {
      if (same->left_because != reason || strcmp(same->op, node->op) != 0) continue;
      same->left_because = NULL;
      count++;
    }
    provider_log(self, ORT_LOGGING_LEVEL_INFO, "left %d %s (such as \"%s\"): %s", count, node->op, node->name,
                 reason);
  }
}

OrtStatus *claim_nodes(provider *self, const OrtGraph *handle, OrtEpGraphSupportInfo *claims) {
  graph g;
  int part_count = 0;
  OrtStatus *status = graph_read(self->api, handle, &g);
  if (!status) status = select_nodes(self, &g);
  if (!status) status = claim_parts(self, &g, claims, &part_count);
  if (!status) log_what_is_left(self, &g, part_count);
  graph_free(&g);
  return status;
}
