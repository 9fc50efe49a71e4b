/* The segmenter. It walks a graph from its outputs back, so it meets all readers of a value before its maker.
 *
 * A pointwise node joins the segment of its readers if they are all in one, and that is a pointwise chain of
 * the same shape. A chain therefore has one result, and can run where its last node stood. Any other node is
 * a segment of its own. */
#include "exec/plan.h"

#include <string.h>

typedef struct {
  mf_plan *plan;
  mf_value_marks *marks;
  const mf_graph *graph;
  mf_step *step; /* that the node in hand belongs to */
} segmenter;

static void mark_read(void *context, mf_value *value) {
  segmenter *cut = context;
  if (value->graph != cut->graph) return; /* the node that owns this graph reads it */
  mf_value_marks *marks = &cut->marks[value->id];
  marks->shared |= marks->needed && marks->reader != cut->step;
  marks->needed = true;
  marks->reader = cut->step;
}

static bool is_needed(const segmenter *cut, const mf_node *node) {
  for (int i = 0; i < node->output_count; i++) {
    const mf_value *output = node->outputs[i];
    if (output && cut->marks[output->id].needed && !output->facts.constant) return true;
  }
  return false;
}

static bool is_pointwise(const mf_node *node) {
  return !mf_pointwise_scheduler.declines(&(mf_segment){.nodes = &node, .node_count = 1});
}

/* A smaller value would be computed again for each element that it is broadcast to. */
static bool same_shape(const mf_facts *a, const mf_facts *b) {
  if (a->rank < 0 || a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (!mf_dim_equal(a->dims[axis], b->dims[axis])) return false;
  return true;
}

static mf_step *chain_to_join(const segmenter *cut, const mf_node *node) {
  if (cut->plan->flags & (MF_PLAN_EVERY_VALUE | MF_PLAN_REFERENCE) || !is_pointwise(node)) return NULL;
  const mf_value_marks *marks = &cut->marks[node->outputs[0]->id];
  if (marks->shared || !marks->reader) return NULL;
  const mf_segment *chain = &marks->reader->segment;
  const mf_node *last = chain->nodes[chain->node_count - 1];
  bool fits = chain->node_count < MF_LONGEST_CHAIN && is_pointwise(last) &&
              same_shape(&node->outputs[0]->facts, &last->outputs[0]->facts);
  return fits ? marks->reader : NULL;
}

static bool prepend_node(mf_arena *arena, mf_segment *segment, const mf_node *node) {
  const mf_node **nodes = MF_NEW(arena, const mf_node *, segment->node_count + 1);
  if (!nodes) return false;
  nodes[0] = node;
  for (int i = 0; i < segment->node_count; i++) nodes[i + 1] = segment->nodes[i];
  segment->nodes = nodes;
  segment->node_count++;
  return true;
}

static bool is_made_in(const mf_segment *segment, const mf_value *value) {
  for (int i = 0; i < segment->node_count; i++)
    if (segment->nodes[i] == value->producer) return true;
  return false;
}

static bool is_listed(const mf_values *values, const mf_value *value) {
  MF_EACH (listed, values)
    if (*listed == value) return true;
  return false;
}

static void list_inputs(mf_arena *arena, mf_step *step) {
  const mf_segment *segment = &step->segment;
  for (int n = 0; n < segment->node_count; n++)
    for (int i = 0; i < segment->nodes[n]->input_count; i++) {
      mf_value *value = segment->nodes[n]->inputs[i].value;
      if (segment->node_count == 1 ||
          (value && !is_made_in(segment, value) && !is_listed(&step->inputs, value)))
        (void)MF_PUSH(arena, &step->inputs, value);
    }
}

/* Steps are visited last to first, so a value dies at the first that mentions it. */
static void mark_death(void *context, mf_value *value) {
  segmenter *cut = context;
  if (value->graph != cut->graph || cut->marks[value->id].dies_later) return;
  cut->marks[value->id].dies_later = true;
  (void)MF_PUSH(&cut->plan->arena, &cut->step->dying, value);
}

static void list_deaths(segmenter *cut) {
  const mf_segment *segment = &cut->step->segment;
  const mf_node *last = segment->nodes[segment->node_count - 1];
  for (int i = 0; i < segment->node_count; i++) mf_node_each_read(segment->nodes[i], mark_death, cut);
  for (int i = 0; i < last->output_count; i++)
    if (last->outputs[i]) mark_death(cut, last->outputs[i]);
}

bool mf_segment_graph(mf_plan *plan, mf_schedule *schedule, mf_value_marks *marks) {
  mf_arena *arena = &plan->arena;
  segmenter cut = {plan, marks, schedule->graph, NULL};
  MF_EACH (output, &cut.graph->outputs)
    if ((*output)->value->graph == cut.graph)
      marks[(*output)->value->id] = (mf_value_marks){.needed = true, .shared = true, .dies_later = true};

  MF_VEC(mf_step *) backwards = {0};
  for (const mf_node *node = cut.graph->last; node; node = node->prev) {
    if (!is_needed(&cut, node)) continue;
    cut.step = chain_to_join(&cut, node);
    if (!cut.step && !((cut.step = MF_NEW(arena, mf_step, 1)) && MF_PUSH(arena, &backwards, cut.step)))
      return false;
    if (!prepend_node(arena, &cut.step->segment, node)) return false;
    mf_node_each_read(node, mark_read, &cut);
  }
  MF_EACH (step, &backwards) {
    cut.step = *step;
    list_inputs(arena, *step);
    list_deaths(&cut);
  }
  for (int i = backwards.count - 1; i >= 0; i--) (void)MF_PUSH(arena, &schedule->steps, backwards.items[i]);
  return !arena->failed;
}
