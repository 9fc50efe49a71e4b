/* The bytes of each value and the time of each node, from a timed run. */
#include "workbench/suggest/suggest.h"

#include <string.h>

typedef struct {
  const mf_model *model;
  mf_named_tensors inputs;
} timed_sizes;

static int64_t size_of(void *context, const mf_symbol *symbol) {
  const timed_sizes *sizes = context;
  const char *name = symbol->is_input ? sizes->model->values.items[symbol->source.value]->name : NULL;
  for (int i = 0; name && i < sizes->inputs.count; i++)
    if (strcmp(sizes->inputs.items[i].name, name) == 0)
      return sizes->inputs.items[i].tensor.shape[symbol->source.axis];
  return 0; /* it depends on the data */
}

static double bytes_of(const mf_facts *facts, timed_sizes *sizes) {
  double bytes = facts->rank < 0 ? 0 : mf_type_bits(facts->type) / (double)CHAR_BIT;
  for (int axis = 0; axis < facts->rank; axis++) {
    int64_t size;
    bytes *= mf_dim_evaluate(facts->dims[axis], size_of, sizes, &size) && size > 0 ? (double)size : 0;
  }
  return bytes;
}

/* A segment's time goes to its heavy nodes if it has any, and otherwise to all alike. */
static void share_out(mf_costs *costs, const mf_node *const *nodes, int count, double seconds, int pass) {
  int heavy = 0;
  for (int i = 0; i < count; i++) heavy += mf_node_is_heavy(nodes[i]);
  for (int i = 0; i < count; i++) {
    costs->pass[nodes[i]->id] = pass;
    if (!heavy || mf_node_is_heavy(nodes[i]))
      costs->seconds[nodes[i]->id] += seconds / (heavy ? heavy : count);
  }
}

mf_costs mf_costs_of(mf_arena *arena, mf_model *model, const mf_timing *timing) {
  mf_costs costs = {arena, model, MF_NEW(arena, double, model->values.count),
                    MF_NEW(arena, double, model->nodes.count),
                    .pass = MF_NEW(arena, int, model->nodes.count)};
  if (arena->failed) return costs;
  timed_sizes sizes = {model, timing->sample.inputs};
  MF_EACH (value, &model->values) costs.bytes[(*value)->id] = bytes_of(&(*value)->facts, &sizes);
  mf_map named = {0};
  MF_EACH_NODE (node, model->graph) {
    void **slot = mf_map_slot(&named, arena, node->name, strlen(node->name));
    if (slot) *slot = node;
  }
  int pass = 0;
  MF_EACH (part, &timing->models[0].parts) {
    /* A runtime knows nodes by name. What its own optimizer has fused has a new one, and so counts for no
     * node. */
    const mf_node *namesake = part->nodes ? NULL : mf_map_get(&named, part->name, strlen(part->name));
    share_out(&costs, namesake ? &namesake : part->nodes, namesake ? 1 : part->node_count, part->seconds,
              ++pass);
    costs.total_seconds += part->seconds;
  }
  return costs;
}
