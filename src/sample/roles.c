/* What an input stands for, judged by following its elements through the graph until an op shows it. Where
 * ops disagree, the role that comes later in mf_role_kind wins, since it is the more demanding. */
#include "sample/parts.h"

#include "ops/core/op.h"

#include <math.h>

/* A constant this large turns 0 and 1 into a bias that masks. */
static const double MASKING_FACTOR = 1000;

/* A value that holds the input's elements, moved, cast or shifted by a constant. */
typedef struct {
  const mf_value *value;
  int64_t offset;
  bool subtracted; /* as in 1 - mask */
} trace;

typedef struct {
  mf_arena *arena;
  const mf_value *input;
  mf_role *role;
  const mf_value **seen_from; /* by value id */
  MF_VEC(trace) pending;
} tracer;

static void follow(tracer *walk, trace from, const mf_value *value) {
  if (!value || walk->seen_from[value->id] == walk->input) return;
  walk->seen_from[value->id] = walk->input;
  from.value = value;
  (void)MF_PUSH(walk->arena, &walk->pending, from);
}

static void conclude(tracer *walk, mf_role_kind kind) {
  if (kind > walk->role->kind) walk->role->kind = kind;
}

static void add_table(tracer *walk, trace at, const mf_value *table, int64_t axis) {
  if (!table || axis < -table->facts.rank || axis >= table->facts.rank) return;
  mf_dim rows = table->facts.dims[axis < 0 ? axis + table->facts.rank : axis];
  (void)MF_PUSH(walk->arena, &walk->role->tables, (mf_table){rows, at.offset});
}

static bool read_scalar(const mf_value *value, double *out) {
  mf_tensor tensor;
  mf_error ignored; /* the run reports a constant that cannot be read */
  if (!value || !value->facts.constant || mf_facts_count(&value->facts) != 1 ||
      mf_constant_read(value->facts.constant, &tensor, &ignored) != MF_OK)
    return false;
  *out = mf_tensor_float(&tensor, 0);
  return true;
}

/* Takes in what the op's record says of an input. False if the elements go on as data. */
static bool visit_role(tracer *walk, trace at, const mf_node *node, int input) {
  const mf_facts *facts = &at.value->facts;
  switch (mf_op_role(node->op, input)) {
  case MF_INPUT_POSITIVE: conclude(walk, MF_ROLE_POSITIVE); return true;
  case MF_INPUT_MASK:
    if (!mf_type_is_float(facts->type)) conclude(walk, MF_ROLE_MASK);
    return true;
  case MF_INPUT_POSITION:
    conclude(walk, MF_ROLE_POSITION);
    add_table(walk, at, mf_node_input(node, node->op->inputs[input].table), 0);
    return true;
  case MF_INPUT_INDEX:
    conclude(walk, MF_ROLE_INDEX);
    add_table(walk, at, mf_node_input(node, 0), mf_node_int(node, "axis"));
    return true;
  case MF_INPUT_COORDINATES:
    conclude(walk, MF_ROLE_INDEX);
    for (int i = 0; i < (facts->rank < 1 ? 1 : facts->dims[facts->rank - 1].constant) && i < MF_MAX_RANK; i++)
      add_table(walk, at, mf_node_input(node, 0), mf_node_int(node, "batch_dims") + i);
    return true;
  case MF_INPUT_LAST_KEY: conclude(walk, MF_ROLE_LAST_KEY); return true;
  case MF_INPUT_KEY_COUNT: conclude(walk, MF_ROLE_KEY_COUNT); return true;
  case MF_INPUT_COUNT: conclude(walk, MF_ROLE_SIZE); return true;
  default:
    if (mf_op_takes_sizes(node->op, input)) conclude(walk, MF_ROLE_SIZE);
    return mf_op_takes_sizes(node->op, input);
  }
}

static void visit_arithmetic(tracer *walk, trace at, const mf_node *node, int input) {
  const mf_value *other = mf_node_input(node, !input);
  bool integer = !mf_type_is_float(walk->input->facts.type);
  double number;
  bool by_scalar = read_scalar(other, &number);
  bool scales = mf_node_kind(node) == MF_KIND_MUL || mf_node_kind(node) == MF_KIND_DIV;
  if (by_scalar && (mf_node_kind(node) == MF_KIND_ADD || mf_node_kind(node) == MF_KIND_SUB)) {
    at.subtracted |= mf_node_kind(node) == MF_KIND_SUB;
    if (fabs(number) < INT32_MAX)
      at.offset += (int64_t)(mf_node_kind(node) == MF_KIND_SUB ? -number : number);
    follow(walk, at, node->outputs[0]);
  } else if (by_scalar && (mf_node_kind(node) == MF_KIND_EQUAL ||
                           (scales && at.subtracted && fabs(number) >= MASKING_FACTOR))) {
    conclude(walk, MF_ROLE_MASK);
  } else if (integer &&
             (node->op->kind == MF_KIND_PRODUCT || (scales && !by_scalar && other->facts.constant))) {
    conclude(walk, MF_ROLE_POSITION); /* it meets the frequencies of a rotary embedding */
  }
}

static void visit_use(tracer *walk, trace at, const mf_node *node) {
  for (int input = 0; input < node->input_count; input++) {
    if (node->inputs[input].value != at.value) continue;
    if (node->function && input < node->function->body->inputs.count)
      follow(walk, at, node->function->body->inputs.items[input]);
    if (!node->op || node->op->flags & MF_OP_READS_SHAPE || visit_role(walk, at, node, input)) continue;
    bool casts = input == 0 && node->op->kind == MF_KIND_CAST;
    const mf_value *result = mf_node_output(node, 0);
    if (casts && result && result->facts.type == MF_BOOL)
      conclude(walk, MF_ROLE_MASK);
    else if (casts || node->op->flags & MF_OP_MOVES)
      for (int i = 0; i < node->output_count; i++) follow(walk, at, node->outputs[i]);
    else if (node->input_count == 2 && mf_node_input(node, !input))
      visit_arithmetic(walk, at, node, input);
  }
}

/* A function's result goes on at each of its calls. */
static void visit_result(tracer *walk, trace at, const mf_use *use) {
  const mf_graph *graph = use->graph;
  if (!graph->function || graph->function->body != graph) return;
  MF_EACH (call, &graph->model->nodes)
    for (int i = 0; (*call)->linked && (*call)->function == graph->function && i < graph->outputs.count; i++)
      if (graph->outputs.items[i] == use) follow(walk, at, mf_node_output(*call, i));
}

static void find_role(tracer *walk) {
  follow(walk, (trace){0}, walk->input);
  while (walk->pending.count > 0) {
    trace at = walk->pending.items[--walk->pending.count];
    MF_EACH_USE (use, at.value) {
      if (use->node)
        visit_use(walk, at, use->node);
      else
        visit_result(walk, at, use);
    }
  }
  /* 0 and 1 are the safest guess for a batch of integers that nothing explains. */
  const mf_facts *facts = &walk->input->facts;
  if (facts->type == MF_BOOL || (!walk->role->kind && mf_type_is_integer(facts->type) && facts->rank >= 2 &&
                                 !mf_dim_is_fixed(facts->dims[facts->rank - 1])))
    walk->role->kind = MF_ROLE_MASK;
}

mf_role *mf_find_roles(mf_arena *arena, const mf_model *model) {
  const mf_values *inputs = &model->graph->inputs;
  mf_role *roles = MF_NEW(arena, mf_role, inputs->count);
  tracer walk = {.arena = arena, .seen_from = MF_NEW(arena, const mf_value *, model->values.count)};
  for (int i = 0; !arena->failed && i < inputs->count; i++) {
    walk.input = inputs->items[i];
    walk.role = &roles[i];
    if (!walk.input->initializer) find_role(&walk);
  }
  return arena->failed ? NULL : roles;
}
