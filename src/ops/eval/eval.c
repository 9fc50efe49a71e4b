/* The evaluation driver: the shape rule on real sizes, then the op's evaluator, then rounding. */
#include "ops/eval/frame.h"

#include <inttypes.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* A node with no more ports than this needs no memory but its outputs'. */
enum { USUAL_PORTS = 8 };

typedef struct {
  mf_facts facts;
  mf_dim dims[MF_MAX_RANK];
} real_facts;

mf_status mf_tensor_widen(mf_arena *arena, const mf_tensor *tensor, mf_tensor *out, mf_error *err) {
  mf_type wide = mf_type_wide(tensor->type);
  if (!wide) return mf_fail(err, MF_EUNSUPPORTED, "cannot compute with %s", mf_type_name(tensor->type));
  MF_TRY(mf_tensor_as(arena, tensor, wide, out, err));
  if ((uintptr_t)out->data % sizeof(int64_t) == 0) return MF_OK;
  out->data =
      mf_arena_copy(arena, out->data, mf_tensor_bytes(out), 1); /* a model's weights need not be aligned */
  return out->data ? MF_OK : mf_fail_memory(err);
}

mf_status mf_eval_allocate(const mf_eval_call *call, int output) {
  mf_tensor *out = &call->out[output];
  const mf_evaluator *evaluator = call->evaluator; /* NULL when inference moves sizes */
  if (evaluator && evaluator->allocate) return evaluator->allocate(evaluator->context, out, call->err);
  out->data = mf_arena_take(call->arena, mf_tensor_bytes(out), 1);
  return out->data ? MF_OK : mf_fail_memory(call->err);
}

mf_type mf_type_meant(const mf_value *value, const mf_tensor *tensor) {
  return value && mf_type_wide(value->facts.type) == tensor->type && tensor->type ? value->facts.type
                                                                                  : tensor->type;
}

static bool takes_storage(const mf_op *op) {
  return op->flags & (MF_OP_MOVES | MF_OP_READS_SHAPE | MF_OP_CONTROL | MF_OP_OWN_TYPES) ||
         !mf_op_has_shape_rule(op);
}

static mf_status prepare_inputs(const mf_eval_call *call, mf_tensor *in) {
  const mf_op *op = call->node->op;
  for (int i = 0; i < call->input_count; i++) {
    const mf_tensor *given = &call->shape->tensors[i];
    /* Types of under 8 bits have no addresses to move. */
    bool as_given = takes_storage(op) && (!(op->flags & MF_OP_MOVES) || mf_type_bits(given->type) >= 8);
    if (as_given || !given->type)
      in[i] = *given;
    else
      MF_TRY(mf_tensor_widen(call->arena, given, &in[i], call->err));
  }
  for (int i = call->input_count; i < mf_input_room(call->node); i++) in[i] = (mf_tensor){0};
  return MF_OK;
}

static mf_type stored_type(const mf_evaluator *evaluator, mf_type type) {
  return evaluator->rounding == MF_KEEP_PRECISION && mf_type_wide(type) ? mf_type_wide(type) : type;
}

static mf_status describe_output(const mf_eval_call *call, int index, mf_type type) {
  const mf_shape *shape = &call->shape->out[index];
  if (shape->rank < 0)
    return mf_fail(call->err, MF_EUNSUPPORTED, "output %d has no shape of at most %d axes", index + 1,
                   MF_MAX_RANK);
  int64_t sizes[MF_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!mf_dim_is_fixed(shape->dims[axis]))
      return mf_fail(call->err, MF_ELIMIT, "the size of output %d is out of reach", index + 1);
    sizes[axis] = shape->dims[axis].constant;
  }
  MF_TRY(mf_shape_check(shape->rank, sizes, call->err));
  call->out[index] = mf_tensor_over(NULL, type, shape->rank, sizes);
  return MF_OK;
}

static mf_status prepare_output(const mf_eval_call *call, int index) {
  const mf_shape *shape = &call->shape->out[index];
  bool moves = call->node->op->flags & MF_OP_MOVES;
  mf_type type = moves && mf_type_bits(shape->type) >= 8 ? stored_type(call->evaluator, shape->type)
                                                         : mf_type_wide(shape->type);
  if (!type) return mf_fail(call->err, MF_EUNSUPPORTED, "cannot compute with %s", mf_type_name(shape->type));
  MF_TRY(describe_output(call, index, type));
  mf_tensor *out = &call->out[index];
  int64_t count = mf_tensor_count(out), limit = call->evaluator->max_elements;
  if (limit && count > limit)
    return mf_fail(call->err, MF_ELIMIT, "an output has %" PRId64 " elements; the limit is %" PRId64, count,
                   limit);
  if (count && takes_storage(call->node->op)) return MF_OK;
  out->data = MF_NEW(call->arena, int64_t, count);
  return out->data ? MF_OK : mf_fail_memory(call->err);
}

/* Brings wide results into their type's range, without rounding floats that are in it. */
static void confine(mf_type type, const mf_tensor *wide) {
  int64_t count = mf_tensor_count(wide);
  if (wide->type == MF_INT64) {
    int64_t *values = wide->data;
    for (int64_t i = 0; i < count; i++) values[i] = mf_wrap_to(type, values[i]);
    return;
  }
  /* What would round back to the largest number is in range: float16's lowest plus a score keeps the score.
   */
  double *values = wide->data, epsilon = mf_type_epsilon(type);
  double limit = mf_type_max(type) * ((2 - epsilon / 2) / (2 - epsilon));
  for (int64_t i = 0; i < count; i++)
    if (fabs(values[i]) >= limit) values[i] = mf_round_to(type, values[i]);
}

static mf_status finish_output(const mf_eval_call *call, int index, mf_tensor *result) {
  mf_type type = call->shape->out[index].type, stored = stored_type(call->evaluator, type);
  const mf_tensor *out = &call->out[index];
  if (out->type != stored) return mf_tensor_as(call->arena, out, stored, result, call->err);
  if (stored != type && !takes_storage(call->node->op)) confine(type, out);
  *result = *out;
  return MF_OK;
}

/* Runs the shape rule, and gives the evaluator its inputs and outputs. Sets *needed unless all are empty. */
static mf_status prepare(const mf_eval_call *call, mf_shape_call *shape, mf_tensor *in, bool *needed) {
  memset(call->out, 0, (size_t)mf_output_room(call->node) * sizeof *call->out);
  /* These find their outputs' shapes by running. */
  *needed = call->node->op->flags & MF_OP_CONTROL || !mf_op_has_shape_rule(call->node->op);
  if (*needed && !(call->node->op->flags & MF_OP_CONTROL)) MF_TRY(mf_require_inputs(shape));
  if (*needed) return prepare_inputs(call, in);
  MF_TRY(mf_run_shape_rule(shape));
  for (int i = 0; i < call->output_count; i++) {
    /* Ops with a list of outputs, and all with their first, write them whether or not they are wanted. */
    if (i && !call->node->outputs[i] && call->node->op->max_outputs != MF_VARIADIC) continue;
    MF_TRY(prepare_output(call, i));
    *needed |= mf_tensor_count(&call->out[i]) > 0;
  }
  return *needed ? prepare_inputs(call, in) : MF_OK;
}

static const mf_facts *describe(real_facts *place, mf_type type, const mf_tensor *tensor) {
  if (!tensor->type) return NULL;
  for (int axis = 0; axis < tensor->rank; axis++) place->dims[axis] = mf_dim_of(tensor->shape[axis]);
  place->facts = (mf_facts){.type = type, .rank = tensor->rank, .dims = place->dims};
  return &place->facts;
}

#define ROOM_FOR(type, name, count)                                                                          \
  type usual_##name[USUAL_PORTS];                                                                            \
  type *name = (count) <= USUAL_PORTS ? usual_##name : MF_NEW(evaluator->arena, type, count)

static mf_status give_shapes(mf_eval_call *call, mf_shape_call *shape, mf_tensor *outputs) {
  call->out = memset(outputs, 0, (size_t)call->output_count * sizeof *outputs);
  MF_TRY(mf_run_shape_rule(shape));
  for (int i = 0; i < call->output_count; i++)
    if (call->node->outputs[i]) MF_TRY(describe_output(call, i, shape->out[i].type));
  return MF_OK;
}

static mf_status eval_op(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *node,
                         mf_operands given, mf_operands results, mf_after_shapes *shapes_only,
                         mf_error *err) {
  int input_room = mf_input_room(node), output_room = mf_output_room(node);
  ROOM_FOR(real_facts, descriptions, input_room);
  ROOM_FOR(const mf_facts *, facts, input_room);
  ROOM_FOR(mf_tensor, in, input_room);
  ROOM_FOR(mf_shape, shapes, output_room);
  ROOM_FOR(mf_tensor, out, output_room);
  if (!descriptions || !facts || !in || !shapes || !out) return mf_fail_memory(err);
  for (int i = node->input_count; i < input_room; i++) facts[i] = NULL;
  for (int i = 0; i < node->input_count; i++) {
    mf_type type = given.types ? given.types[i] : mf_type_meant(node->inputs[i].value, &given.tensors[i]);
    facts[i] = describe(&descriptions[i], type, &given.tensors[i]);
  }
  mf_shape_call shape = {.node = node,
                         .input_count = node->input_count,
                         .output_count = node->output_count,
                         .in = facts,
                         .out = shapes,
                         .tensors = given.tensors,
                         .scratch = evaluator->arena,
                         .err = err};
  mf_eval_call call = {.node = node,
                       .shape = &shape,
                       .evaluator = evaluator,
                       .input_count = node->input_count,
                       .output_count = node->output_count,
                       .in = in,
                       .out = out,
                       .frame = frame,
                       .arena = evaluator->arena,
                       .err = err};
  if (shapes_only) {
    MF_TRY(give_shapes(&call, &shape, results.tensors));
    return shapes_only(evaluator->context, &shape, results.tensors);
  }
  bool needed;
  MF_TRY(prepare(&call, &shape, in, &needed));
  if (needed) MF_TRY(node->op->eval(&call));
  for (int i = 0; i < node->output_count; i++) {
    if (!node->outputs[i]) {
      results.tensors[i] = (mf_tensor){0};
      continue;
    }
    MF_TRY(finish_output(&call, i, &results.tensors[i]));
    if (results.types) results.types[i] = shapes[i].type;
  }
  return MF_OK;
}

static mf_status eval_watched(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *node,
                              mf_operands in, mf_operands out, mf_error *err) {
  mf_node copy = *node;
  in.tensors = mf_arena_copy(evaluator->arena, in.tensors, (size_t)node->input_count, sizeof *in.tensors);
  if (!in.tensors) return mf_fail_memory(err);
  MF_TRY(evaluator->before(evaluator->context, &copy, in.tensors, err));
  MF_TRY(eval_op(evaluator, frame, &copy, in, out, NULL, err));
  return evaluator->after(evaluator->context, node, out.tensors, err);
}

static mf_status eval_call(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *node,
                           mf_operands given, mf_operands results, mf_error *err) {
  const mf_graph *body = node->function->body;
  if (node->input_count > body->inputs.count || node->output_count > body->outputs.count)
    return mf_fail(err, MF_EINVAL, "has more inputs or outputs than its function");
  mf_operands in, out;
  if (!mf_operands_new(evaluator->arena, body->inputs.count, &in) ||
      !mf_operands_new(evaluator->arena, body->outputs.count, &out))
    return mf_fail_memory(err);
  for (int i = 0; i < node->input_count; i++) {
    in.tensors[i] = given.tensors[i];
    in.types[i] = given.types ? given.types[i] : mf_type_meant(node->inputs[i].value, &given.tensors[i]);
  }
  MF_TRY(mf_eval_graph(evaluator, frame, node, body, in, out, err));
  for (int i = 0; i < node->output_count; i++) {
    results.tensors[i] = node->outputs[i] ? out.tensors[i] : (mf_tensor){0};
    if (results.types) results.types[i] = out.types[i];
  }
  return MF_OK;
}

mf_status mf_eval_in_frame(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *node,
                           mf_operands in, mf_operands out, mf_error *err) {
  mf_status status;
  if (node->function)
    status = eval_call(evaluator, frame, node, in, out, err);
  else if (node->op && node->op->eval)
    status = evaluator->before ? eval_watched(evaluator, frame, node, in, out, err)
                               : eval_op(evaluator, frame, node, in, out, NULL, err);
  else
    status = mf_fail(err, MF_EUNSUPPORTED, "there is no evaluator for this op");
  return status == MF_OK ? MF_OK : mf_blame_node(node, err);
}

mf_status mf_eval_shapes_then(mf_arena *scratch, const mf_node *node, const mf_tensor *inputs,
                              mf_tensor *outputs, mf_after_shapes *then, void *context, mf_error *err) {
  mf_operands in = {node->input_count, (mf_tensor *)inputs, NULL}, out = {node->output_count, outputs, NULL};
  mf_status status =
      eval_op(&(mf_evaluator){.arena = scratch, .context = context}, NULL, node, in, out, then, err);
  return status == MF_OK ? MF_OK : mf_blame_node(node, err);
}

static mf_status do_nothing(void *context, const mf_shape_call *shape, const mf_tensor *outputs) {
  (void)context, (void)shape, (void)outputs;
  return MF_OK;
}

mf_status mf_eval_shapes(mf_arena *scratch, const mf_node *node, const mf_tensor *inputs, mf_tensor *outputs,
                         mf_error *err) {
  return mf_eval_shapes_then(scratch, node, inputs, outputs, do_nothing, NULL, err);
}
