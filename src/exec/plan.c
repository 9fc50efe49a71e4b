/* Making a plan: each graph is cut into segments, and each segment is offered to the schedulers in turn. */
#include "exec/linear.h"

#include "ops/core/bind.h"

#include <stdlib.h>
#include <string.h>

static const mf_scheduler *const schedulers[] = {&mf_expression_scheduler, &mf_view_scheduler,
                                                 &mf_region_scheduler,     &mf_control_scheduler,
                                                 &mf_reference_scheduler,  &mf_random_scheduler};

static const char *refusal_of(const mf_plan *plan, const mf_scheduler *scheduler, const mf_segment *segment) {
  if (plan->flags & MF_PLAN_REFERENCE && scheduler->has_kernels) return "no kernels are wanted";
  return scheduler->declines(segment);
}

static mf_status choose_scheduler(mf_plan *plan, mf_step *step, mf_error *err) {
  mf_segment *segment = &step->segment;
  if (step->scheduler) {
    segment->scheduler = step->scheduler->name;
    return MF_OK;
  }
  mf_refusal *refusals = MF_NEW(&plan->arena, mf_refusal, MF_COUNT(schedulers) + 1);
  if (!refusals) return mf_fail_memory(err);
  segment->refusals = refusals;
  if (step->cut) refusals[segment->refusal_count++] = (mf_refusal){"the next region", step->cut};
  for (int i = 0; i < MF_COUNT(schedulers); i++) {
    const char *reason = refusal_of(plan, schedulers[i], segment);
    if (reason) {
      refusals[segment->refusal_count++] = (mf_refusal){schedulers[i]->name, reason};
      continue;
    }
    step->scheduler = schedulers[i];
    segment->scheduler = schedulers[i]->name;
    return !step->scheduler->prepare || step->scheduler->prepare(&plan->arena, step) ? MF_OK
                                                                                     : mf_fail_memory(err);
  }
  const mf_node *node = segment->nodes[0];
  return mf_fail(err, MF_EUNSUPPORTED, "cannot run %s%s%s \"%s\": %s", node->domain, *node->domain ? "." : "",
                 node->op_type, mf_node_label(node), mf_reference_scheduler.declines(segment));
}

bool mf_is_region(const mf_plan *plan, const mf_step *step) {
  for (int i = 0; !step->scheduler && i < MF_COUNT(schedulers); i++)
    if (!refusal_of(plan, schedulers[i], &step->segment)) return schedulers[i] == &mf_region_scheduler;
  return false;
}

bool mf_node_has_kernel(const mf_node *node, const char **why) {
  mf_segment alone = {.nodes = &node, .node_count = 1};
  int first = 0;
  while (schedulers[first] != &mf_reference_scheduler && schedulers[first]->declines(&alone)) first++;
  if (schedulers[first] != &mf_reference_scheduler) return true;
  const char *refusal = mf_reference_scheduler.declines(&alone);
  if (why) *why = refusal ? refusal : "it has only a reference evaluator";
  return false;
}

bool mf_segment_append(mf_arena *arena, mf_segment *segment, const mf_node *node) {
  const mf_node **nodes = MF_NEW(arena, const mf_node *, segment->node_count + 1);
  if (!nodes) return false;
  for (int i = 0; i < segment->node_count; i++) nodes[i] = segment->nodes[i];
  nodes[segment->node_count++] = node;
  segment->nodes = nodes;
  return true;
}

/* A result that is only transposed is best written in that order: the Reshape that follows attention's then
 * copies nothing. */
static void choose_result_order(mf_arena *arena, mf_step *step) {
  const mf_value *result = step->outputs.count > 0 ? step->outputs.items[0] : NULL;
  const mf_node *reader = result && result->use_count == 1 ? result->uses->node : NULL;
  int rank = reader ? result->facts.rank : 0;
  int64_t order[MF_MAX_RANK];
  if (rank > 0 && mf_node_kind(reader) == MF_KIND_TRANSPOSE && reader->outputs[0] &&
      reader->outputs[0]->facts.rank == rank && mf_node_ints(reader, "perm", order, MF_MAX_RANK) == rank &&
      order[rank - 1] == rank - 1)
    step->result_order = mf_arena_copy(arena, order, (size_t)rank, sizeof *order);
}

static bool make_steps(mf_plan *plan, mf_schedule *schedule, mf_value_marks *marks) {
  if (!mf_segment_graph(plan, schedule, marks)) return false;
  MF_EACH (step, &schedule->steps) {
    choose_result_order(&plan->arena, *step);
    if (!(plan->flags & (MF_PLAN_REFERENCE | MF_PLAN_FEW_RUNS)) && !mf_take_weights(plan, *step))
      return false;
  }
  return mf_join_products(plan, schedule) && mf_list_lifetimes(plan, schedule, marks);
}

static mf_status plan_graph(mf_plan *plan, const mf_graph *graph, int depth, mf_value_marks *marks,
                            mf_error *err) {
  if (depth > MF_MAX_RECURSION)
    return mf_fail(err, MF_ELIMIT, "functions and subgraphs are nested more than %d deep", MF_MAX_RECURSION);
  void **known = mf_map_slot(&plan->schedule_of_graph, &plan->arena, &graph, sizeof(const mf_graph *));
  if (!known) return mf_fail_memory(err);
  mf_schedule *schedule = *known;
  if (schedule)
    return schedule->planned ? MF_OK
                             : mf_fail(err, MF_EMODEL, "function \"%s\" calls itself", graph->function->name);
  *known = schedule = MF_NEW(&plan->arena, mf_schedule, 1);
  if (!schedule || !MF_PUSH(&plan->arena, &plan->schedules, schedule)) return mf_fail_memory(err);
  schedule->graph = graph;
  if (!make_steps(plan, schedule, marks)) return mf_fail_memory(err);

  MF_EACH (step, &schedule->steps) {
    const mf_node *node = (*step)->segment.nodes[0];
    (*step)->plan = plan;
    (*step)->segment.depth = depth;
    MF_TRY(choose_scheduler(plan, *step, err));
    if (!MF_PUSH(&plan->arena, &plan->steps, *step)) return mf_fail_memory(err);
    /* A region traces the bodies of its calls. */
    if ((*step)->scheduler == &mf_region_scheduler || (*step)->scheduler == &mf_linear_scheduler) continue;
    if (node->function) MF_TRY(plan_graph(plan, node->function->body, depth + 1, marks, err));
    const mf_graph *body;
    for (int i = 0; (body = mf_node_subgraph(node, i)); i++)
      MF_TRY(plan_graph(plan, body, depth + 1, marks, err));
  }
  schedule->planned = true;
  return MF_OK;
}

static bool add_ports(mf_plan *plan) {
  const mf_graph *graph = plan->model->graph;
  MF_EACH (input, &graph->inputs) {
    void **slot = mf_map_slot(&plan->input_named, &plan->arena, (*input)->name, strlen((*input)->name));
    if (slot) *slot = *input;
  }
  plan->slots = calloc((size_t)plan->model->values.count + 1, sizeof *plan->slots);
  plan->outputs = MF_NEW(&plan->arena, mf_named_tensor, graph->outputs.count);
  plan->output_buffers = MF_NEW(&plan->arena, mf_buffer *, graph->outputs.count);
  plan->placed = MF_NEW(&plan->arena, mf_tensor, graph->outputs.count);
  plan->weights = mf_weights_of(plan->model);
  return plan->slots && plan->weights && !plan->arena.failed;
}

mf_status mf_plan_new(const mf_model *model, unsigned flags, mf_plan **out, mf_error *err) {
  mf_plan *plan = malloc(sizeof *plan);
  if (plan)
    *plan = (mf_plan){.model = model, .flags = flags & MF_PLAN_UNROUNDED ? flags | MF_PLAN_REFERENCE : flags};
  mf_value_marks *marks = calloc((size_t)model->values.count + 1, sizeof *marks);
  mf_status status =
      plan && marks && add_ports(plan) ? plan_graph(plan, model->graph, 0, marks, err) : mf_fail_memory(err);
  free(marks);
  if (status != MF_OK) mf_plan_free(plan);
  *out = status == MF_OK ? plan : NULL;
  return status;
}

void mf_plan_free(mf_plan *plan) {
  if (!plan) return;
  MF_EACH (step, &plan->steps)
    if ((*step)->scheduler->release) (*step)->scheduler->release(*step);
  MF_EACH (schedule, &plan->schedules) mf_arena_free(&(*schedule)->scratch);
  mf_buffers_free(&plan->buffers);
  mf_arena_free(&plan->arena);
  free(plan->slots);
  free(plan);
}

const mf_segment *mf_plan_segment(const mf_plan *plan, int index) {
  return index >= 0 && index < plan->steps.count ? &plan->steps.items[index]->segment : NULL;
}
