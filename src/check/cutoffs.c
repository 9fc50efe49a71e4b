/* Follows positions forward through a region, and notes the constants and types that they meet. */
#include "check/cutoffs.h"

#include "ops/core/bind.h"

#include <math.h>

enum {
  SHORTEST = 2,      /* the usual sizes are past anything less */
  LONGEST = 1 << 22, /* a larger number stands for "no limit" */
  WIDEST_GAP = 3     /* between scaled cutoffs */
};

typedef struct {
  mf_arena *arena;
  mf_cutoffs *found;
  mf_map positions; /* the ids of the values that hold positions or lengths */
  mf_lengths side_limits[2];
  int side;
} finder;

static bool is_listed(const mf_lengths *lengths, int64_t length) {
  MF_EACH (known, lengths)
    if (*known == length) return true;
  return false;
}

static bool add_length(finder *f, mf_lengths *lengths, double number) {
  if (!(fabs(number) >= SHORTEST && fabs(number) < LONGEST)) return false;
  int64_t length = (int64_t)fabs(number);
  if (is_listed(lengths, length) || !MF_PUSH(f->arena, lengths, length)) return true;
  int at = lengths->count - 1;
  for (; at > 0 && lengths->items[at - 1] > length; at--) lengths->items[at] = lengths->items[at - 1];
  lengths->items[at] = length;
  return true;
}

/* The number in a scalar, or the 4096 in a size such as `seq - 4096`. */
static bool stated_number(const mf_value *value, double *out) {
  if (mf_scalar_of(value, out)) return true;
  if (!value || !value->facts.elements || mf_facts_count(&value->facts) != 1) return false;
  *out = (double)value->facts.elements[0].constant;
  return true;
}

static void add_holder(finder *f, const mf_value *value) {
  double number;
  if (stated_number(value, &number) && add_length(f, &f->found->scalable, number))
    (void)MF_PUSH(f->arena, &f->found->holders, value);
}

/* ---- Positions ---- */

static void mark_positions(finder *f, const mf_value *value) {
  void **slot = value ? mf_map_slot(&f->positions, f->arena, &value->id, sizeof value->id) : NULL;
  if (slot) *slot = f;
}

static bool holds_positions(const finder *f, const mf_value *value) {
  if (!value) return false;
  const mf_facts *facts = &value->facts;
  if (facts->elements && mf_facts_count(facts) == 1) return !mf_dim_is_fixed(facts->elements[0]);
  bool is_stored_range = facts->constant && mf_type_bits(facts->type) >= 32 &&
                         mf_type_is_integer(facts->type) && mf_facts_count(facts) > 1;
  return is_stored_range || mf_map_get(&f->positions, &value->id, sizeof value->id);
}

/* The length from which a type no longer holds every position; infinite if that is out of reach. */
static double limit_of(mf_type type) {
  if (mf_type_is_float(type)) return 2 / mf_type_epsilon(type);
  return mf_type_is_integer(type) ? ldexp(1, mf_type_bits(type) - (mf_wrap_to(type, -1) < 0)) : INFINITY;
}

/* Whether a constant operand of this op makes it treat some positions otherwise than others. */
static bool cuts(const mf_node *node, int input) {
  mf_op_kind kind = node->op->kind;
  if (mf_op_role(node->op, input) == MF_INPUT_DIVISOR)
    return kind != MF_KIND_POW && mf_type_is_integer(node->inputs[input].value->facts.type);
  return kind == MF_KIND_ORDER || kind == MF_KIND_EQUAL || kind == MF_KIND_BOUND || kind == MF_KIND_ADD ||
         kind == MF_KIND_SUB;
}

static void visit_op(finder *f, const mf_node *node) {
  MF_EACH (attr, &node->attrs) {
    const mf_attr_spec *spec =
        attr->kind == MF_ATTR_INT && !attr->ref ? mf_op_attr(node->op, attr->name) : NULL;
    if (spec && spec->is_distance) add_length(f, &f->found->scalable, (double)attr->i);
  }
  if (node->op->kind == MF_KIND_TRIANGLE) add_holder(f, mf_node_input(node, 1));
  bool reads_positions = false;
  for (int i = 0; i < node->input_count; i++) {
    bool is_data = mf_op_role(node->op, i) == MF_INPUT_DATA || mf_op_role(node->op, i) == MF_INPUT_DIVISOR;
    reads_positions |= is_data && holds_positions(f, node->inputs[i].value);
  }
  for (int i = 0; reads_positions && i < node->input_count; i++)
    if (node->inputs[i].value && cuts(node, i)) add_holder(f, node->inputs[i].value);

  const mf_value *result = mf_node_output(node, 0);
  if (!result || result->facts.type == MF_BOOL) return;
  bool passes_on = node->op->flags & (MF_OP_POINTWISE | MF_OP_MOVES) || node->op->kind == MF_KIND_CAST;
  /* Other ops that make integers count something, as CumSum does. */
  bool counts = node->op->kind == MF_KIND_RANGE ||
                (mf_type_is_integer(result->facts.type) && mf_type_bits(result->facts.type) >= 32);
  if (passes_on ? !reads_positions : !counts) return;
  mark_positions(f, result);
  add_length(f, &f->side_limits[f->side], limit_of(result->facts.type));
}

static void visit(finder *f, const mf_node *node, int depth) {
  if (depth >= MF_MAX_RECURSION) return;
  const mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) {
    MF_EACH (input, &inner->inputs)
      if (mf_type_is_integer((*input)->facts.type)) mark_positions(f, *input);
    MF_EACH_NODE (member, inner) visit(f, member, depth + 1);
  }
  if (node->op) visit_op(f, node);
  if (!node->function) return;
  const mf_graph *body = node->function->body;
  for (int i = 0; i < node->input_count && i < body->inputs.count; i++)
    if (holds_positions(f, node->inputs[i].value)) mark_positions(f, body->inputs.items[i]);
  MF_EACH_NODE (member, body) visit(f, member, depth + 1);
  for (int i = 0; i < node->output_count && i < body->outputs.count; i++)
    if (holds_positions(f, body->outputs.items[i]->value)) mark_positions(f, node->outputs[i]);
}

mf_cutoffs mf_cutoffs_find(mf_arena *arena, const mf_sizing *sizing) {
  const mf_region *region = sizing->extents.region;
  mf_cutoffs found = {0};
  finder f = {.arena = arena, .found = &found};
  for (int i = 0; i < region->steps.count; i++) {
    f.side = i >= region->original_steps;
    visit(&f, region->steps.items[i].node, 0);
  }
  for (int side = 0; side < 2; side++)
    MF_EACH (limit, &f.side_limits[side])
      if (!is_listed(&f.side_limits[!side], *limit)) add_length(&f, &found.limits, (double)*limit);
  MF_EACH (symbol, &sizing->derived) {
    if ((*symbol)->kind != MF_SYMBOL_MIN) continue;
    add_length(&f, &found.bounds, (double)(*symbol)->left.constant);
    add_length(&f, &found.bounds, (double)(*symbol)->right.constant);
  }
  return found;
}

mf_lengths mf_cutoffs_in_graphs(mf_arena *arena, const mf_graph *const *graphs, int count) {
  mf_cutoffs found = {0};
  for (int i = 0; i < count; i++) {
    finder f = {.arena = arena, .found = &found};
    MF_EACH_NODE (node, graphs[i]) visit(&f, node, 0);
  }
  return found.scalable;
}

/* ---- Scaling ---- */

int64_t mf_cutoffs_scale(const mf_cutoffs *cutoffs, int64_t number) {
  int64_t before = 0, scaled = 0;
  MF_EACH (length, &cutoffs->scalable) {
    scaled = *length <= MF_FIRST_SCALED_CUTOFF
                 ? *length
                 : mf_max(scaled + mf_min(*length - before, WIDEST_GAP), MF_FIRST_SCALED_CUTOFF);
    before = *length;
    if (number == *length || number == -*length) return number < 0 ? -scaled : scaled;
  }
  return number;
}

mf_status mf_cutoffs_scale_input(const mf_cutoffs *cutoffs, mf_arena *arena, const mf_value *value,
                                 mf_tensor *tensor, mf_error *err) {
  bool is_holder = false;
  MF_EACH (holder, &cutoffs->holders) is_holder |= *holder == value;
  double number;
  if (!is_holder || !stated_number(value, &number)) return MF_OK;
  double moved =
      mf_tensor_float(tensor, 0) + (double)(mf_cutoffs_scale(cutoffs, (int64_t)number) - (int64_t)number);
  mf_tensor given = *tensor;
  MF_TRY(mf_tensor_new(arena, given.type, given.rank, given.shape, tensor, err));
  mf_tensor_set_float(tensor, 0, moved);
  return MF_OK;
}
