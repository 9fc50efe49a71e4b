/* Finds the step after which each value is no longer needed, and drops the steps whose results never are. */
#include "exec/linear.h"

typedef struct {
  mf_arena *arena;
  mf_value_marks *marks;
  const mf_graph *graph;
  mf_step *step;
} walk;

/* Steps are visited last to first, so a value dies at the first that mentions it. Constants never do. */
static void mention(void *context, mf_value *value) {
  walk *w = context;
  if (!value || value->graph != w->graph || value->facts.constant || w->marks[value->id].dies_later) return;
  w->marks[value->id].dies_later = true;
  (void)MF_PUSH(w->arena, &w->step->dying, value);
}

static bool is_needed(const walk *w, const mf_step *step) {
  MF_EACH (output, &step->outputs)
    if (*output && w->marks[(*output)->id].dies_later) return true;
  return false;
}

/* A product that only the regions of its own step read is never stored. */
static void drop_unread_products(const walk *w, mf_step *step) {
  for (int i = 0; i < step->weights.count; i++)
    if (!w->marks[step->outputs.items[i]->id].dies_later) step->outputs.items[i] = NULL;
}

bool mf_list_lifetimes(mf_plan *plan, mf_schedule *schedule, mf_value_marks *marks) {
  walk w = {&plan->arena, marks, schedule->graph, NULL};
  MF_EACH (output, &w.graph->outputs)
    if ((*output)->value->graph == w.graph) marks[(*output)->value->id].dies_later = true;
  int first_kept = schedule->steps.count;
  for (int i = schedule->steps.count - 1; i >= 0; i--) {
    w.step = schedule->steps.items[i];
    if (!is_needed(&w, w.step)) continue;
    schedule->steps.items[--first_kept] = w.step;
    if (w.step->scheduler == &mf_linear_scheduler) drop_unread_products(&w, w.step);
    const mf_node *node = w.step->segment.nodes[0];
    if (mf_node_subgraph(node, 0)) mf_node_each_read(node, mention, &w);
    MF_EACH (input, &w.step->inputs) mention(&w, *input);
    MF_EACH (output, &w.step->outputs) mention(&w, *output);
  }
  for (int i = first_kept; i < schedule->steps.count; i++)
    schedule->steps.items[i - first_kept] = schedule->steps.items[i];
  schedule->steps.count -= first_kept;
  return !plan->arena.failed;
}
