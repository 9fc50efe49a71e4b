/* Making the steps of the linear scheduler (linear.h): products of one input join, and take in their
 * neighbours. */
#include "exec/linear.h"

#include "kernels/program/program.h"
#include "ops/core/bind.h"

/* ---- Products of one input ---- */

enum { ADDEND = 2 };

static bool is_linear(const mf_step *step) {
  return step->weights.count > 0 && step->weights.items[0].use.kind == MF_WEIGHTS_LINEAR;
}

static bool can_join(const mf_step *joined, const mf_step *step) {
  const mf_value *addend = mf_node_input(step->segment.nodes[0], ADDEND);
  return joined->inputs.items[0] == step->inputs.items[0] && joined->weights.count < MF_MATMUL_MOST_PARTS &&
         (!addend || !addend->producer || addend->facts.constant);
}

static bool add_product(mf_arena *arena, mf_step *joined, const mf_step_weights *weights) {
  const mf_node *node = weights->node;
  return mf_segment_append(arena, &joined->segment, node) && MF_PUSH(arena, &joined->weights, *weights) &&
         MF_PUSH(arena, &joined->inputs, mf_node_input(node, ADDEND)) &&
         MF_PUSH(arena, &joined->outputs, node->outputs[0]);
}

static bool is_heavy(const mf_step *step) {
  for (int i = 0; i < step->segment.node_count; i++)
    if (mf_node_is_heavy(step->segment.nodes[i])) return true;
  return false;
}

/* A product moves up to an earlier one only past light steps, so that its result does not wait long in
 * memory. */
static bool join_by_input(mf_plan *plan, mf_schedule *schedule) {
  mf_arena *arena = &plan->arena;
  mf_step *open = NULL;
  int kept = 0;
  MF_EACH (item, &schedule->steps) {
    mf_step *step = *item;
    if (!is_linear(step)) {
      if (is_heavy(step)) open = NULL;
      schedule->steps.items[kept++] = step;
      continue;
    }
    if (!open || plan->flags & MF_PLAN_EVERY_VALUE || !can_join(open, step)) {
      if (!(open = MF_NEW(arena, mf_step, 1)) || !(open->state = MF_NEW(arena, mf_members, 1)) ||
          !MF_PUSH(arena, &open->inputs, step->inputs.items[0]))
        return false;
      open->scheduler = &mf_linear_scheduler;
      schedule->steps.items[kept++] = open;
    }
    if (!add_product(arena, open, step->weights.items)) return false;
  }
  schedule->steps.count = kept;
  return true;
}

/* ---- Regions around them ---- */

/* How many steps away a region is looked for. */
enum { FURTHEST = 24 };

/* Whether `reader` may need a result of `writer`. A node with subgraphs may need any. */
static bool may_read(const mf_step *reader, const mf_step *writer) {
  MF_EACH (input, &reader->inputs)
    if (mf_values_find(&writer->outputs, *input) >= 0) return true;
  return mf_node_subgraph(reader->segment.nodes[0], 0);
}

/* Whether the node keeps each element in its place, so that a tile of its input gives a tile of its result.
 */
static bool keeps_places(const mf_node *node) {
  if (!node->function)
    return mf_node_has_flag(node, MF_OP_POINTWISE) || mf_node_is_constant(node) || mf_computes_sizes(node) ||
           node->op->opcode == MF_DO_COPY;
  MF_EACH_NODE (inner, node->function->body)
    if (!keeps_places(inner)) return false;
  return true;
}

static bool can_follow(const mf_plan *plan, const mf_step *step) {
  if (!mf_is_region(plan, step) || step->outputs.count != 1 || step->inputs.count > MF_MOST_TILE_INPUTS)
    return false;
  for (int i = 0; i < step->segment.node_count; i++)
    if (!keeps_places(step->segment.nodes[i])) return false;
  return true;
}

static bool add_member(mf_arena *arena, mf_step *joined, mf_step *step, mf_member *member) {
  *member =
      (mf_member){step, joined->inputs.count, joined->outputs.count, MF_NEW(arena, int, step->inputs.count)};
  if (!member->products || !mf_region_scheduler.prepare(arena, step)) return false;
  for (int i = 0; i < step->inputs.count; i++) {
    const int output = mf_values_find(&joined->outputs, step->inputs.items[i]);
    member->products[i] = output < joined->weights.count ? output : -1;
    (void)MF_PUSH(arena, &joined->inputs, member->products[i] < 0 ? step->inputs.items[i] : NULL);
  }
  /* A lone node's evaluator may describe outputs that the node does not have. */
  const int room = step->segment.node_count == 1 ? mf_output_room(step->segment.nodes[0]) : 0;
  for (int i = 0; i < step->outputs.count || i < room; i++)
    (void)MF_PUSH(arena, &joined->outputs, i < step->outputs.count ? step->outputs.items[i] : NULL);
  return !arena->failed;
}

static bool append_nodes(mf_arena *arena, mf_segment *to, const mf_segment *from) {
  for (int i = 0; i < from->node_count; i++)
    if (!mf_segment_append(arena, to, from->nodes[i])) return false;
  return true;
}

static void remove_step(mf_schedule *schedule, int at) {
  for (schedule->steps.count--; at < schedule->steps.count; at++)
    schedule->steps.items[at] = schedule->steps.items[at + 1];
}

/* Whether the step reads results of the joined step other than its products. */
static bool reads_member(const mf_step *step, const mf_step *joined) {
  MF_EACH (input, &step->inputs)
    if (mf_values_find(&joined->outputs, *input) >= joined->weights.count) return true;
  return false;
}

/* Takes in the regions that read the products of the step at *at. Steps that such a region may need, and that
 * only work out sizes or views, move before it. */
static bool take_followers(mf_plan *plan, mf_schedule *schedule, int *at) {
  mf_step **steps = schedule->steps.items, *joined = steps[*at];
  mf_members *members = joined->state;
  for (int next = *at + 1; next < schedule->steps.count && next < *at + FURTHEST; next++) {
    mf_step *step = steps[next];
    if (is_heavy(step) || members->follower_count == MF_MOST_FOLLOWERS) break;
    bool waits = false;
    for (int i = *at + 1; i < next; i++) waits |= may_read(step, steps[i]);
    if (waits) continue;
    if (!may_read(step, joined) && mf_computes_sizes(step->segment.nodes[0])) {
      for (int i = next; i > *at; i--) steps[i] = steps[i - 1];
      steps[(*at)++] = step;
    } else if (may_read(step, joined) && !reads_member(step, joined) && can_follow(plan, step)) {
      if (!add_member(&plan->arena, joined, step, &members->followers[members->follower_count++]) ||
          !append_nodes(&plan->arena, &joined->segment, &step->segment))
        return false;
      remove_step(schedule, next--);
    }
  }
  return true;
}

/* Takes in the region that makes the left operand, if no step between the two needs that region. */
static bool take_leader(mf_plan *plan, mf_schedule *schedule, int *at) {
  mf_step **steps = schedule->steps.items, *joined = steps[*at];
  mf_members *members = joined->state;
  for (int earlier = *at - 1; earlier >= 0 && earlier > *at - FURTHEST; earlier--) {
    mf_step *step = steps[earlier];
    members->left = mf_values_find(&step->outputs, joined->inputs.items[0]);
    if (members->left < 0) continue;
    bool is_needed = !mf_is_region(plan, step);
    for (int i = earlier + 1; i < *at; i++) is_needed |= may_read(steps[i], step);
    for (int i = 1; i < joined->inputs.count; i++)
      is_needed |= mf_values_find(&step->outputs, joined->inputs.items[i]) >= 0;
    if (is_needed) return true;
    const mf_segment later = joined->segment;
    joined->segment = step->segment;
    joined->inputs.items[0] = NULL;
    remove_step(schedule, earlier);
    --*at;
    return add_member(&plan->arena, joined, step, &members->leader) &&
           append_nodes(&plan->arena, &joined->segment, &later);
  }
  return true;
}

bool mf_join_products(mf_plan *plan, mf_schedule *schedule) {
  if (!join_by_input(plan, schedule)) return false;
  for (int at = 0; at < schedule->steps.count && !(plan->flags & MF_PLAN_EVERY_VALUE); at++) {
    mf_step *joined = schedule->steps.items[at];
    if (joined->scheduler != &mf_linear_scheduler) continue;
    if (!take_followers(plan, schedule, &at) || !take_leader(plan, schedule, &at)) return false;
  }
  return true;
}
