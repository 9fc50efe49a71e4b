#include "sample/roles.h"

#include "ops/core/bind.h"

#include <math.h>

static const double SMALLEST_PENALTY = 1000;

mf_role mf_role_of(const mf_roles *roles, const mf_value *value) {
  const mf_role *role = value ? mf_map_get(&roles->by_value, &value->id, sizeof value->id) : NULL;
  return role ? *role : (mf_role){0};
}

bool mf_scalar_of(const mf_value *value, double *out) {
  mf_tensor tensor;
  mf_error ignored; /* the run reports a constant that cannot be read */
  if (!value || !value->facts.constant || !mf_type_wide(value->facts.type) ||
      mf_facts_count(&value->facts) != 1 ||
      mf_constant_read(value->facts.constant, &tensor, &ignored) != MF_OK)
    return false;
  *out = mf_tensor_float(&tensor, 0);
  return true;
}

/* Adds `more` to the value's role. The value plus `shift` is what has those lookups. */
static void add_role(mf_roles *roles, const mf_value *value, mf_role more, int64_t shift) {
  if (!value || !more.feeds) return;
  void **slot = mf_map_slot(&roles->by_value, roles->arena, &value->id, sizeof value->id);
  if (!slot || (!*slot && !(*slot = MF_NEW(roles->arena, mf_role, 1)))) return;
  mf_role *role = *slot;
  role->feeds |= more.feeds;
  if (more.operand.node) role->operand = more.operand;
  MF_EACH (given, &more.lookups) {
    mf_lookup lookup = {given->table, given->axis, given->offset + shift};
    bool is_known = false;
    MF_EACH (known, &role->lookups)
      is_known |=
          known->table == lookup.table && known->axis == lookup.axis && known->offset == lookup.offset;
    if (!is_known) (void)MF_PUSH(roles->arena, &role->lookups, lookup);
  }
}

static void add_feeds(mf_roles *roles, const mf_value *value, unsigned feeds) {
  add_role(roles, value, (mf_role){.feeds = feeds}, 0);
}

/* ---- What the node itself does with an input ---- */

static void add_lookup(mf_roles *roles, const mf_value *value, unsigned feeds, const mf_value *table,
                       int64_t axis) {
  int rank = table ? table->facts.rank : 0;
  mf_lookup lookup = {table, (int)(axis < 0 ? axis + rank : axis), 0};
  add_role(roles, value, (mf_role){feeds, .lookups = {&lookup, axis >= -rank && axis < rank, 1}}, 0);
}

static void add_declared_role(mf_roles *roles, const mf_node *node, int input) {
  const mf_value *value = node->inputs[input].value, *data = node->inputs[0].value;
  const mf_facts *facts = &value->facts;
  if (mf_op_takes_sizes(node->op, input))
    add_role(roles, value, (mf_role){MF_FEEDS_SHAPE, .operand = {node, input}}, 0);
  switch (mf_op_role(node->op, input)) {
  case MF_INPUT_POSITIVE: add_feeds(roles, value, MF_FEEDS_POSITIVE); break;
  case MF_INPUT_DIVISOR: add_feeds(roles, value, MF_FEEDS_DIVISOR); break;
  case MF_INPUT_MASK: add_feeds(roles, value, MF_FEEDS_MASK); break;
  case MF_INPUT_COUNT: add_feeds(roles, value, MF_FEEDS_SHAPE); break;
  case MF_INPUT_LAST_KEY: add_feeds(roles, value, MF_FEEDS_LAST_KEY); break;
  case MF_INPUT_KEY_COUNT: add_feeds(roles, value, MF_FEEDS_KEY_COUNT); break;
  case MF_INPUT_POSITION:
    add_lookup(roles, value, MF_FEEDS_POSITION, mf_node_input(node, node->op->inputs[input].table), 0);
    break;
  case MF_INPUT_INDEX: add_lookup(roles, value, MF_FEEDS_INDEX, data, mf_node_int(node, "axis")); break;
  case MF_INPUT_COORDINATES:
    for (int i = 0; i < MF_MAX_RANK && (!i || (facts->rank > 0 && i < facts->dims[facts->rank - 1].constant));
         i++)
      add_lookup(roles, value, MF_FEEDS_INDEX, data, mf_node_int(node, "batch_dims") + i);
    break;
  default: break;
  }
}

/* What the op's kind implies, given what its result feeds. */
static unsigned implied_feeds(const mf_node *node, int input, unsigned result_feeds) {
  const mf_value *other = input < 2 ? mf_node_input(node, !input) : NULL, *result = mf_node_output(node, 0);
  mf_type result_type = result ? result->facts.type : MF_UNDEFINED;
  double number = 0;
  switch (node->op->kind) {
  case MF_KIND_SOFTMAX: /* a test for NaN behind a Softmax is there for rows that are masked whole */
    return result_feeds & MF_FEEDS_NAN_TEST ? MF_FEEDS_MASK : 0;
  case MF_KIND_FINITE_TEST: return MF_FEEDS_NAN_TEST;
  case MF_KIND_BOUND:
  case MF_KIND_ORDER: return MF_FEEDS_THRESHOLD;
  case MF_KIND_EQUAL: return MF_FEEDS_THRESHOLD | (mf_scalar_of(other, &number) ? MF_FEEDS_FLAGS : 0);
  case MF_KIND_CAST: return input == 0 && result_type == MF_BOOL ? MF_FEEDS_FLAGS : 0;
  case MF_KIND_SUB:
    return result_feeds & MF_FEEDS_PENALTY && mf_scalar_of(other, &number) ? MF_FEEDS_FLAGS : 0;
  case MF_KIND_PRODUCT: return MF_FEEDS_POSITION; /* integers that reach a product are rotary positions */
  case MF_KIND_MUL:
  case MF_KIND_DIV:
    if (mf_scalar_of(other, &number)) return fabs(number) >= SMALLEST_PENALTY ? MF_FEEDS_PENALTY : 0;
    return other && other->facts.constant ? MF_FEEDS_POSITION : 0;
  default: /* where an op computes floats, the integers among its later inputs are lengths or positions */
    return input > 0 && !mf_node_has_flag(node, MF_OP_POINTWISE | MF_OP_MOVES) &&
                   !mf_type_is_integer(result_type)
               ? MF_FEEDS_NATURAL
               : 0;
  }
}

/* ---- What an input takes over from the node's results ---- */

static void pass_back(mf_roles *roles, const mf_node *node, int input, const mf_value *result) {
  const mf_value *value = node->inputs[input].value, *other = input < 2 ? mf_node_input(node, !input) : NULL;
  mf_role role = mf_role_of(roles, result);
  mf_op_kind kind = node->op->kind;
  if (!role.feeds) return;
  bool is_copied =
      kind == MF_KIND_SELECT
          ? input > 0
          : kind == MF_KIND_CONCAT || (input == 0 && (kind == MF_KIND_CAST || node->op->flags & MF_OP_MOVES));
  if (kind != MF_KIND_CAST && !mf_node_only_reshapes(node)) role.operand = (mf_operand){0};
  if (is_copied) add_role(roles, value, role, 0);
  if (is_copied || !(node->op->flags & MF_OP_POINTWISE)) return;

  double number = 0;
  bool by_scalar = mf_scalar_of(other, &number);
  if (by_scalar && (kind == MF_KIND_ADD || (kind == MF_KIND_SUB && input == 0)) && fabs(number) < INT32_MAX) {
    mf_role shifted = {role.feeds & (MF_FEEDS_INDEX | MF_FEEDS_POSITION | MF_FEEDS_FLAGS),
                       .lookups = role.lookups};
    add_role(roles, value, shifted, (int64_t)(kind == MF_KIND_SUB ? -number : number));
  }
  if (mf_type_is_integer(value->facts.type))
    add_feeds(roles, value,
              role.feeds & (MF_FEEDS_NATURAL | MF_FEEDS_SHAPE | (kind == MF_KIND_ORDER ? 0 : MF_FEEDS_MASK)));
  else if (kind == MF_KIND_ADD || (by_scalar && (kind == MF_KIND_MUL || kind == MF_KIND_DIV)))
    add_feeds(roles, value, role.feeds & MF_FEEDS_MASK);
}

/* ---- Nodes and graphs ---- */

static void trace_graph(mf_roles *roles, const mf_graph *graph, int depth);

static void trace_call(mf_roles *roles, const mf_node *call, int depth) {
  const mf_graph *body = call->function->body;
  for (int i = 0; i < call->output_count && i < body->outputs.count; i++)
    add_role(roles, body->outputs.items[i]->value, mf_role_of(roles, call->outputs[i]), 0);
  trace_graph(roles, body, depth + 1);
  for (int i = 0; i < call->input_count && i < body->inputs.count; i++)
    add_role(roles, call->inputs[i].value, mf_role_of(roles, body->inputs.items[i]), 0);
}

static void trace_node(mf_roles *roles, const mf_node *node, int depth) {
  const mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) trace_graph(roles, inner, depth + 1);
  if (node->function) trace_call(roles, node, depth);
  if (!node->op || node->op->flags & MF_OP_READS_SHAPE) return;
  for (int input = 0; input < node->input_count; input++) {
    const mf_value *value = node->inputs[input].value;
    if (!value) continue;
    add_declared_role(roles, node, input);
    add_feeds(roles, value, implied_feeds(node, input, mf_role_of(roles, mf_node_output(node, 0)).feeds));
    for (int i = 0; i < node->output_count; i++) pass_back(roles, node, input, node->outputs[i]);
  }
}

static void trace_graph(mf_roles *roles, const mf_graph *graph, int depth) {
  for (const mf_node *node = graph->last; node && depth < MF_MAX_RECURSION; node = node->prev)
    trace_node(roles, node, depth);
}

void mf_roles_trace(mf_roles *roles, const mf_node *node) { trace_node(roles, node, 0); }
void mf_roles_trace_graph(mf_roles *roles, const mf_graph *graph) { trace_graph(roles, graph, 0); }
