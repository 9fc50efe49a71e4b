/* Cuts a proposal out of its graph, and finds out what each of its inputs is used for. */
#include "check/region.h"

#include "ops/eval/eval.h"

#include <string.h>

enum {
  LONGEST_LITERAL = 64,
  MOST_TRACED_NODES = 256 /* behind the values that a condition relied on */
};

typedef struct {
  const mf_node *node;
  bool relied_on, entered, listed;
} member;

typedef struct {
  mf_arena *arena;
  mf_region_index *index;
  mf_region *region;
  MF_VEC(member) members; /* the nodes that may become steps */
  MF_VEC(const mf_value *) pending, reads;
} builder;

int mf_sizing_input(const mf_node *node) {
  int input = mf_op_input_with(node->op, MF_INPUT_SHAPE);
  return input >= 0 && mf_node_input(node, input) ? input : -1;
}

bool mf_slot_number(const mf_slot *slot, double *out) {
  return mf_type_is_float(slot->value->facts.type) && mf_scalar_of(slot->value, out);
}

bool mf_slot_needs_contents(const mf_slot *slot) {
  /* If only one side reads them, the rule has folded them into other weights, or dropped them because of
   * their values. Either would fail on sampled ones. */
  return slot->source == MF_SLOT_WEIGHTS &&
         (slot->relied_on || (slot->role.feeds & MF_FEEDS_SHAPE) || slot->sides != MF_BOTH_SIDES);
}

bool mf_slot_stands_for_product(const mf_slot *slot) {
  return slot->source == MF_SLOT_INPUT && slot->relied_on &&
         mf_node_has_flag(slot->value->producer, MF_OP_HEAVY);
}

bool mf_step_computes_weights(const mf_region *region, const mf_region_step *step) {
  if (step < region->steps.items + region->original_steps || step->writes[0] == MF_NO_SLOT) return false;
  const mf_slot *result = &region->slots.items[step->writes[0]];
  return result->is_constant && result->has_weights &&
         !mf_node_has_flag(step->node, MF_OP_MOVES | MF_OP_READS_SHAPE);
}

mf_type mf_region_coarsest_type(const mf_region *region) {
  mf_type coarsest = MF_FLOAT64;
  MF_EACH (slot, &region->slots) {
    mf_type type = slot->value->facts.type;
    if (slot->source == MF_SLOT_COMPUTED && mf_type_is_float(type) &&
        mf_type_epsilon(type) > mf_type_epsilon(coarsest))
      coarsest = type;
  }
  return coarsest;
}

bool mf_region_only_copies(const mf_region *region) {
  MF_EACH (step, &region->steps)
    if (!mf_node_has_flag(step->node, MF_OP_MOVES) && mf_node_kind(step->node) != MF_KIND_CAST) return false;
  return true;
}

bool mf_region_has_integer_inputs(const mf_region *region) {
  MF_EACH (slot, &region->slots)
    if (mf_type_is_integer(slot->value->facts.type) &&
        (slot->source == MF_SLOT_INPUT || slot->source == MF_SLOT_WEIGHTS))
      return true;
  return false;
}

bool mf_step_needs_runtime(const mf_region_step *step) {
  const mf_node *node = step->node;
  return !mf_can_eval(node) && !node->function && !mf_node_subgraph(node, 0) &&
         !mf_node_has_flag(node, MF_OP_RANDOM);
}

/* ---- Building ---- */

static member *member_of(const builder *b, const mf_node *node) {
  if (!node) return NULL;
  int at = b->index->nodes.items[node->id];
  return at < b->members.count && b->members.items[at].node == node ? &b->members.items[at] : NULL;
}

static bool add_member(builder *b, const mf_node *node, bool relied_on) {
  if (!member_of(b, node)) {
    b->index->nodes.items[node->id] = b->members.count;
    if (!MF_PUSH(b->arena, &b->members, (member){.node = node})) return false;
  }
  member_of(b, node)->relied_on |= relied_on;
  return true;
}

static bool follows_from_sizes(const mf_facts *facts) {
  if (!facts->elements) return false;
  for (int64_t i = mf_facts_count(facts) - 1; i >= 0; i--)
    if (mf_dim_is_unknown(facts->elements[i])) return false;
  return true;
}

static bool is_assumed(const builder *b, const mf_value *value) {
  MF_EACH (assumption, &b->region->assumed)
    if (assumption->value == value) return true;
  return false;
}

/* Whether it gets its elements without a step. */
static bool is_given(const builder *b, const mf_value *value) {
  return value->facts.constant || follows_from_sizes(&value->facts) || is_assumed(b, value);
}

static mf_slot_source source_of(const builder *b, const mf_value *value) {
  const mf_constant *constant = value->facts.constant;
  if (constant)
    return mf_constant_count(constant) <= (mf_type_is_float(constant->type) ? 1 : LONGEST_LITERAL)
               ? MF_SLOT_LITERAL
               : MF_SLOT_WEIGHTS;
  if (follows_from_sizes(&value->facts)) return MF_SLOT_SIZES;
  return member_of(b, value->producer) && !is_assumed(b, value) ? MF_SLOT_COMPUTED : MF_SLOT_INPUT;
}

static int find_slot(const builder *b, const mf_value *value) {
  int at = b->index->values.items[value->id];
  return at < b->region->slots.count && b->region->slots.items[at].value == value ? at : MF_NO_SLOT;
}

static int slot_for(builder *b, const mf_value *value) {
  if (!value) return MF_NO_SLOT;
  if (find_slot(b, value) == MF_NO_SLOT) {
    b->index->values.items[value->id] = b->region->slots.count;
    (void)MF_PUSH(b->arena, &b->region->slots, (mf_slot){.value = value, .source = source_of(b, value)});
  }
  return find_slot(b, value);
}

static void note_read(void *context, mf_value *value) {
  builder *b = context;
  (void)MF_PUSH(b->arena, &b->reads, value);
}

/* Leaves in b->reads the node's inputs, absent ones too, and then all that its subgraphs read. */
static void list_reads(builder *b, const mf_node *node) {
  b->reads.count = 0;
  for (int i = 0; i < node->input_count; i++) note_read(b, node->inputs[i].value);
  if (mf_node_subgraph(node, 0)) mf_node_each_read(node, note_read, b);
}

/* Takes in the nodes that compute what conditions relied on, nearest first. What a heavy op gives further
 * back is as good as random, and is sampled. */
static void add_relied_on(builder *b, const mf_values *relied_on) {
  MF_EACH (value, relied_on) (void)MF_PUSH(b->arena, &b->pending, *value);
  for (int next = 0, traced = 0; next < b->pending.count && traced < MOST_TRACED_NODES; next++) {
    const mf_value *value = b->pending.items[next];
    const mf_node *node = value ? value->producer : NULL;
    const member *known = member_of(b, node);
    if (!node || is_given(b, value) || (known && known->relied_on) || !node->op || !node->op->eval) continue;
    if (mf_node_has_flag(node, next < relied_on->count ? MF_OP_RANDOM : MF_OP_RANDOM | MF_OP_HEAVY)) continue;
    if (!add_member(b, node, true)) return;
    traced++;
    list_reads(b, node);
    MF_EACH (read, &b->reads) (void)MF_PUSH(b->arena, &b->pending, *read);
  }
  b->pending.count = 0;
}

static void add_step(builder *b, const member *m) {
  const mf_node *node = m->node;
  int *slots = MF_NEW(b->arena, int, b->reads.count + node->output_count);
  if (!slots) return;
  mf_region_step step = {node, b->reads.count, slots, slots + b->reads.count};
  for (int i = 0; i < step.read_count; i++) {
    step.reads[i] = slot_for(b, b->reads.items[i]);
    if (m->relied_on && step.reads[i] != MF_NO_SLOT) b->region->slots.items[step.reads[i]].relied_on = true;
  }
  for (int i = 0; i < node->output_count; i++) step.writes[i] = slot_for(b, node->outputs[i]);
  (void)MF_PUSH(b->arena, &b->region->steps, step);
}

/* Lists the steps that a value needs, each after those that it needs itself. */
static int compute(builder *b, const mf_value *wanted) {
  (void)MF_PUSH(b->arena, &b->pending, wanted);
  while (b->pending.count && !b->arena->failed) {
    const mf_value *value = b->pending.items[b->pending.count - 1];
    member *m = value && !is_given(b, value) ? member_of(b, value->producer) : NULL;
    if (!m || m->listed) {
      b->pending.count--;
      continue;
    }
    list_reads(b, m->node);
    if (m->entered) {
      m->listed = true;
      add_step(b, m);
    } else {
      m->entered = true;
      for (int i = b->reads.count - 1; i >= 0; i--) (void)MF_PUSH(b->arena, &b->pending, b->reads.items[i]);
    }
  }
  return slot_for(b, wanted);
}

static bool cover(mf_region_index *index, const mf_model *model) {
  while (index->values.count < model->values.count)
    if (!MF_PUSH(&index->arena, &index->values, 0)) return false;
  while (index->nodes.count < model->nodes.count)
    if (!MF_PUSH(&index->arena, &index->nodes, 0)) return false;
  return true;
}

bool mf_region_build(mf_arena *arena, mf_region_index *index, const mf_proposal *proposal, mf_region *out) {
  const mf_edit *edit = proposal->edit;
  *out = (mf_region){.tolerance = proposal->tolerance, .sizes = edit->graph->model->sizes};
  if (proposal->assumed) out->assumed = *proposal->assumed;
  builder b = {.arena = arena, .index = index, .region = out};
  if (!cover(index, edit->graph->model)) return false;
  MF_EACH (node, proposal->matched)
    if (!add_member(&b, *node, false)) return false;
  MF_EACH (node, &edit->nodes)
    if (!add_member(&b, *node, false)) return false;
  if (proposal->relied_on) add_relied_on(&b, proposal->relied_on);

  MF_EACH (replacement, &edit->replacements)
    if (!MF_PUSH(arena, &out->pairs, (mf_slot_pair){.old = compute(&b, replacement->old)})) return false;
  out->original_steps = out->steps.count;
  for (int i = 0; i < out->pairs.count; i++)
    out->pairs.items[i].with = compute(&b, edit->replacements.items[i].with);

  MF_EACH (step, &out->steps)
    if (proposal->runtime && mf_step_needs_runtime(step)) out->runtime = proposal->runtime;
  for (int i = 0; proposal->relied_on && i < proposal->relied_on->count; i++) {
    int slot = find_slot(&b, proposal->relied_on->items[i]);
    if (slot != MF_NO_SLOT) out->slots.items[slot].relied_on = true;
  }
  return !arena->failed;
}

/* ---- What each slot feeds ---- */

int mf_region_slot_of(const mf_region *region, const mf_value *value) {
  for (int slot = 0; slot < region->slots.count; slot++)
    if (region->slots.items[slot].value == value) return slot;
  return MF_NO_SLOT;
}

static bool is_fixed(const mf_facts *sizes) {
  for (int64_t i = mf_facts_count(sizes) - 1; i >= 0; i--)
    if (!mf_dim_is_fixed(sizes->elements[i])) return false;
  return true;
}

static void trace_constants(mf_slot *slots, const mf_region_step *step) {
  bool is_constant = true, has_weights = false;
  for (int i = 0; i < step->read_count; i++) {
    if (step->reads[i] == MF_NO_SLOT) continue;
    is_constant &= slots[step->reads[i]].is_constant || (slots[step->reads[i]].source == MF_SLOT_SIZES &&
                                                         is_fixed(&slots[step->reads[i]].value->facts));
    has_weights |= slots[step->reads[i]].has_weights;
  }
  for (int i = 0; i < step->node->output_count; i++) {
    if (step->writes[i] == MF_NO_SLOT) continue;
    slots[step->writes[i]].is_constant = is_constant;
    slots[step->writes[i]].has_weights = has_weights;
  }
}

void mf_region_trace(mf_arena *arena, mf_region *region) {
  mf_slot *slots = region->slots.items;
  MF_EACH (pair, &region->pairs) {
    slots[pair->old].sides |= MF_ORIGINAL;
    slots[pair->with].sides |= MF_REPLACEMENT;
  }
  mf_roles roles = {.arena = arena};
  for (int s = region->steps.count - 1; s >= 0; s--) {
    const mf_region_step *step = &region->steps.items[s];
    mf_roles_trace(&roles, step->node);
    unsigned sides = 0;
    for (int i = 0; i < step->node->output_count; i++)
      if (step->writes[i] != MF_NO_SLOT) sides |= slots[step->writes[i]].sides;
    for (int i = 0; i < step->read_count; i++)
      if (step->reads[i] != MF_NO_SLOT) slots[step->reads[i]].sides |= sides;
  }
  MF_EACH (slot, &region->slots) {
    slot->role = mf_role_of(&roles, slot->value);
    if (mf_slot_stands_for_product(slot)) slot->role.feeds &= ~MF_FEEDS_MASK; /* it hides no keys */
    slot->has_weights = slot->source == MF_SLOT_WEIGHTS;
    slot->is_constant = slot->source == MF_SLOT_WEIGHTS || slot->source == MF_SLOT_LITERAL;
  }
  MF_EACH (step, &region->steps) trace_constants(slots, step);
}
