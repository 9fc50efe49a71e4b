/* Tracing nodes: the shape rule on real sizes, and then the formula. */
#include "ops/fast/trace.h"

#include "ops/core/bind.h"

/* Tensors with more elements are never computed, or read, while tracing. */
enum { SMALL = 2 * MF_MAX_ELEMENTS, DEEPEST_CALL = 8 };

/* ---- What can be traced ---- */

/* The contents of its results follow from sizes and attributes alone. */
static bool is_known_at_once(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_READS_SHAPE) &&
         mf_type_is_integer(node->outputs[0] ? node->outputs[0]->facts.type : MF_UNDEFINED) &&
         node->op->eval && !mf_node_has_flag(node, MF_OP_RANDOM);
}

static bool has_formula(const mf_node *node, int depth) {
  if (!node->function)
    return mf_node_is_constant(node) || is_known_at_once(node) ||
           (node->op && (node->op->formula || node->op->opcode));
  bool all = depth < DEEPEST_CALL;
  MF_EACH_NODE (inner, node->function->body) all = all && has_formula(inner, depth + 1);
  return all;
}

const char *mf_trace_declines(const mf_node *node) {
  if (mf_node_has_references(node)) return "its attributes differ from call to call";
  if (!has_formula(node, 0))
    return node->function ? "an op in its body has no formula" : "its op has no formula";
  bool fits = true;
  for (int i = 0; i < node->input_count && !is_known_at_once(node); i++)
    fits &= !node->inputs[i].value || mf_program_takes(node->inputs[i].value->facts.type);
  for (int i = 0; i < node->output_count; i++)
    fits &= !node->outputs[i] || mf_program_takes(node->outputs[i]->facts.type);
  return fits ? NULL : "a type that programs lack, or one that is not known";
}

/* ---- Values ---- */

/* A tensor of one repeated number, if a float32 holds that; otherwise NULL. */
static mf_expr *as_number(mf_exprs *exprs, const mf_tensor *tensor) {
  const double number = mf_tensor_float(tensor, 0);
  if (mf_tensor_count(tensor) != 1 || (mf_type_is_integer(tensor->type) && fabs(number) > MF_LARGEST_EXACT))
    return NULL;
  return mf_expr_broadcast(mf_expr_number(exprs, number), tensor->rank, tensor->shape);
}

static bool make_input(mf_trace *trace, mf_traced *traced) {
  const mf_tensor *tensor = &traced->tensor;
  traced->buffer = trace->inputs.count;
  if (!MF_PUSH(trace->exprs.arena, &trace->inputs, (mf_trace_input){.tensor = *tensor})) return false;
  if (!mf_program_takes(tensor->type) || mf_tensor_count(tensor) == 0) return true;
  if (traced->is_known) traced->expr = as_number(&trace->exprs, tensor);
  if (!traced->expr) traced->expr = mf_expr_input(&trace->exprs, traced->buffer, tensor);
  return traced->expr;
}

mf_traced *mf_trace_add_input(mf_trace *trace, const mf_tensor *tensor, bool is_constant) {
  mf_traced *traced = MF_NEW(trace->exprs.arena, mf_traced, 1);
  if (!traced) return NULL;
  *traced = (mf_traced){.tensor = *tensor, .is_known = is_constant && mf_tensor_count(tensor) <= SMALL};
  return make_input(trace, traced) ? traced : NULL;
}

mf_status mf_trace_bind(mf_trace *trace, const mf_value *value, mf_traced *traced) {
  void **slot = mf_map_slot(&trace->traced, trace->exprs.arena, &value, sizeof(const mf_value *));
  if (slot) *slot = traced;
  return slot ? MF_OK : mf_fail_memory(trace->err);
}

mf_status mf_trace_find(mf_trace *trace, const mf_value *value, mf_traced **out) {
  *out = value ? mf_map_get(&trace->traced, &value, sizeof(const mf_value *)) : NULL;
  if (*out || !value || !value->facts.constant) return MF_OK;
  mf_tensor tensor;
  MF_TRY(mf_constant_read(value->facts.constant, &tensor, trace->err));
  *out = mf_trace_add_input(trace, &tensor, true);
  return *out ? mf_trace_bind(trace, value, *out) : mf_fail_memory(trace->err);
}

static mf_tensor *tensors_of(mf_trace *trace, const mf_node *node, mf_traced *const *inputs) {
  mf_tensor *tensors = MF_NEW(trace->exprs.arena, mf_tensor, mf_input_room(node));
  for (int i = 0; tensors && i < node->input_count; i++)
    if (inputs[i]) tensors[i] = inputs[i]->tensor;
  return tensors;
}

/* Computes its contents with the reference evaluators. */
static mf_status make_known(mf_trace *trace, mf_traced *traced) {
  if (!traced || traced->is_known) return MF_OK;
  if (mf_tensor_count(&traced->tensor) > SMALL || (!traced->node && traced->buffer < 0))
    return mf_fail(trace->err, MF_EUNSUPPORTED, "a size depends on data");
  const mf_node *node = traced->node;
  if (!node) {
    trace->inputs.items[traced->buffer].is_pinned = traced->is_known = true;
    return MF_OK;
  }
  for (int i = mf_node_has_flag(node, MF_OP_READS_SHAPE); i < node->input_count; i++)
    MF_TRY(make_known(trace, traced->inputs[i]));
  mf_tensor *in = tensors_of(trace, node, traced->inputs),
            *out = MF_NEW(trace->exprs.arena, mf_tensor, node->output_count);
  if (!in || !out) return mf_fail_memory(trace->err);
  MF_TRY(mf_eval_node(&(mf_evaluator){.arena = trace->exprs.arena}, node, in, out, trace->err));
  for (int i = 0; i < node->output_count; i++) {
    traced->outputs[i].tensor = out[i];
    traced->outputs[i].is_known = true;
  }
  return MF_OK;
}

/* ---- Nodes ---- */

static void apply_opcode(const mf_formula_call *call) {
  const mf_opcode opcode = call->node->op->opcode;
  mf_expr *result = call->in[0];
  if (mf_operand_count(opcode) == 2)
    for (int i = 1; i < call->shape->input_count; i++) result = mf_expr_binary(opcode, result, call->in[i]);
  else
    result = mf_expr_unary(opcode, result);
  call->out[0] = result;
}

/* Gives what a formula has written the shape and the rounding of its output. */
static mf_expr *conform(const mf_formula_call *call, mf_expr *x, const mf_tensor *output) {
  if (!x || !mf_program_takes(output->type) || mf_tensor_count(output) == 0) return NULL;
  bool is_unchanged = mf_node_has_flag(call->node, MF_OP_MOVES) ||
                      (x == call->in[0] && output->type == call->shape->in[0]->type);
  if (!is_unchanged) x = mf_expr_as(x, output->type);
  if (x && mf_layout_count(&x->layout) == mf_tensor_count(output))
    return mf_expr_reshape(x, output->rank, output->shape);
  return mf_expr_broadcast(x, output->rank, output->shape);
}

typedef struct {
  mf_trace *trace;
  mf_traced **inputs, *outputs;
} ports;

/* Runs after the shape rule, which has described the outputs. */
static mf_status write_formula(void *context, const mf_shape_call *shape, const mf_tensor *outputs) {
  const ports *at = context;
  const mf_node *node = shape->node;
  mf_arena *arena = at->trace->exprs.arena;
  mf_expr **in = MF_NEW(arena, mf_expr *, mf_input_room(node)),
          **out = MF_NEW(arena, mf_expr *, mf_output_room(node));
  if (!in || !out) return mf_fail_memory(shape->err);
  bool complete = false;
  for (int i = 0; i < node->output_count; i++)
    complete |= outputs[i].type && mf_tensor_count(&outputs[i]) > 0;
  for (int i = 0; i < node->input_count; i++) {
    if (!at->inputs[i] || (in[i] = at->inputs[i]->expr)) continue;
    bool is_empty = mf_tensor_count(&at->inputs[i]->tensor) == 0;
    complete &= is_empty && (mf_node_kind(node) == MF_KIND_CONCAT || mf_op_takes_sizes(node->op, i));
  }
  const mf_formula_call call = {node, shape, &at->trace->exprs, in, out};
  if (complete && (node->op->formula || node->op->opcode))
    (node->op->formula ? node->op->formula : apply_opcode)(&call);
  for (int i = 0; i < node->output_count; i++)
    at->outputs[i] = (mf_traced){outputs[i], conform(&call, out[i], &outputs[i]), false, -1, node, at->inputs,
                                 at->outputs};
  return MF_OK;
}

static mf_status trace_op(mf_trace *trace, const mf_node *node, mf_traced **inputs) {
  for (int i = 0; i < node->input_count; i++)
    if (mf_op_takes_sizes(node->op, i)) MF_TRY(make_known(trace, inputs[i]));
  ports at = {trace, inputs, MF_NEW(trace->exprs.arena, mf_traced, node->output_count)};
  mf_tensor *in = tensors_of(trace, node, inputs),
            *out = MF_NEW(trace->exprs.arena, mf_tensor, node->output_count);
  if (!at.outputs || !in || !out) return mf_fail_memory(trace->err);
  MF_TRY(mf_eval_shapes_then(trace->exprs.arena, node, in, out, write_formula, &at, trace->err));
  if (is_known_at_once(node)) {
    MF_TRY(make_known(trace, at.outputs));
    if (!make_input(trace, at.outputs)) return mf_fail_memory(trace->err);
  }
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) MF_TRY(mf_trace_bind(trace, node->outputs[i], &at.outputs[i]));
  return MF_OK;
}

static mf_status trace_call(mf_trace *trace, const mf_node *node, mf_traced **inputs) {
  const mf_graph *body = node->function->body;
  if (node->input_count > body->inputs.count || node->output_count > body->outputs.count)
    return mf_fail(trace->err, MF_EINVAL, "has more inputs or outputs than its function");
  for (int i = 0; i < body->inputs.count; i++)
    MF_TRY(mf_trace_bind(trace, body->inputs.items[i], i < node->input_count ? inputs[i] : NULL));
  MF_TRY(mf_trace_graph(trace, body, node));
  for (int i = 0; i < node->output_count; i++) {
    mf_traced *result;
    MF_TRY(mf_trace_find(trace, body->outputs.items[i]->value, &result));
    if (node->outputs[i]) MF_TRY(mf_trace_bind(trace, node->outputs[i], result));
  }
  return MF_OK;
}

mf_status mf_trace_node(mf_trace *trace, const mf_node *node) {
  if (mf_node_is_constant(node)) return MF_OK; /* its readers find it */
  if (!node->function && !node->op) return mf_fail(trace->err, MF_EUNSUPPORTED, "the op is unknown");
  mf_traced **inputs = MF_NEW(trace->exprs.arena, mf_traced *, node->input_count);
  if (!inputs) return mf_fail_memory(trace->err);
  for (int i = 0; i < node->input_count; i++) MF_TRY(mf_trace_find(trace, node->inputs[i].value, &inputs[i]));
  return (node->function ? trace_call : trace_op)(trace, node, inputs);
}

mf_status mf_trace_graph(mf_trace *trace, const mf_graph *graph, const mf_node *call) {
  MF_EACH_NODE (node, graph) {
    mf_node *resolved = node;
    if (mf_node_has_references(node) &&
        !((resolved = mf_arena_copy(trace->exprs.arena, node, 1, sizeof *node)) &&
          mf_resolve_references(trace->exprs.arena, resolved, call)))
      return mf_fail_memory(trace->err);
    MF_TRY(mf_trace_node(trace, resolved));
  }
  return MF_OK;
}
