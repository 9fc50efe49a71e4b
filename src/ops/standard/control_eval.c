/* If, Loop and Scan: their evaluators. */
#include "ops/core/arithmetic.h"
#include "ops/eval/frame.h"
#include "ops/standard/control.h"

#include <inttypes.h>
#include <string.h>

static mf_status read_scalar(const mf_eval_call *call, const mf_tensor *tensor, const char *what,
                             int64_t *out) {
  if (mf_type_wide(tensor->type) != MF_INT64 || mf_tensor_count(tensor) != 1)
    return mf_refuse(call, "its %s must be one integer or bool", what);
  *out = mf_tensor_int(tensor, 0);
  return MF_OK;
}

mf_status mf_if_eval(mf_eval_call *call) {
  int64_t condition;
  mf_graph *branch;
  mf_operands none = {.tensors = call->out}, results;
  MF_TRY(read_scalar(call, call->in, "condition", &condition));
  MF_TRY(mf_if_branch(call->shape, condition, &branch));
  if (!mf_operands_new(call->arena, call->output_count, &results)) return mf_fail_memory(call->err);
  MF_TRY(mf_eval_graph(call->evaluator, call->frame, NULL, branch, none, results, call->err));
  for (int i = 0; i < results.count; i++) mf_eval_set_output(call, i, &results.tensors[i], results.types[i]);
  return MF_OK;
}

/* ---- Turns ---- */

typedef MF_VEC(mf_tensor) tensor_list;

/* Turns take the two arenas in turn, so a long loop needs the memory of two. */
typedef struct {
  const mf_eval_call *call;
  mf_loop_layout layout;
  int first_input, first_output; /* where the body has the carried values */
  mf_operands in, out;           /* the body's */
  tensor_list *scanned;          /* for each scanned output, what each turn gave */
  int64_t turns;
  mf_arena arenas[2];
} looping;

static mf_status copy_to(mf_arena *arena, mf_tensor *tensor, mf_error *err) {
  mf_tensor copy;
  MF_TRY(mf_tensor_new(arena, tensor->type, tensor->rank, tensor->shape, &copy, err));
  mf_tensor_copy(&copy, tensor);
  *tensor = copy;
  return MF_OK;
}

static mf_status start_loop(looping *loop) {
  const mf_eval_call *call = loop->call;
  const mf_graph *body = loop->layout.body;
  loop->scanned = MF_NEW(call->arena, tensor_list, loop->layout.scanned_outputs);
  if (!loop->scanned || !mf_operands_new(call->arena, body->inputs.count, &loop->in) ||
      !mf_operands_new(call->arena, body->outputs.count, &loop->out))
    return mf_fail_memory(call->err);
  for (int i = loop->first_input; i < call->input_count; i++) {
    loop->in.tensors[i] = call->in[i];
    loop->in.types[i] = call->shape->in[i]->type;
  }
  return MF_OK;
}

static mf_status take_turn(looping *loop) {
  const mf_eval_call *call = loop->call;
  mf_evaluator evaluator = *call->evaluator;
  if (evaluator.max_elements && loop->turns == evaluator.max_elements)
    return mf_fail(call->err, MF_ELIMIT, "takes more than %" PRId64 " turns", loop->turns);
  evaluator.arena = &loop->arenas[loop->turns++ % 2];
  mf_arena_reset(evaluator.arena);
  MF_TRY(mf_eval_graph(&evaluator, call->frame, NULL, loop->layout.body, loop->in, loop->out, call->err));
  mf_tensor *result = loop->out.tensors + loop->first_output;
  for (int i = 0; i < loop->layout.carried; i++, result++) {
    if (loop->out.types[loop->first_output + i] != loop->in.types[loop->first_input + i])
      return mf_refuse(call, "its body changes the type of a carried value");
    MF_TRY(copy_to(evaluator.arena, result, call->err)); /* it may be a view of the turn before */
    loop->in.tensors[loop->first_input + i] = *result;
  }
  for (int i = 0; i < loop->layout.scanned_outputs; i++, result++) {
    MF_TRY(copy_to(call->arena, result, call->err));
    if (!MF_PUSH(call->arena, &loop->scanned[i], *result)) return mf_fail_memory(call->err);
  }
  return MF_OK;
}

/* What a turn would have given, where there was none: its annotated sizes, with 0 for those that are open. */
static mf_tensor unmade_result(const mf_value *value) {
  const mf_facts *facts = value->declared && value->declared->rank >= 0 ? value->declared : &value->facts;
  mf_tensor each = {.type = value->facts.type, .rank = facts->rank < 0 ? 0 : facts->rank};
  for (int axis = 0; axis < each.rank; axis++)
    each.shape[axis] = mf_dim_is_fixed(facts->dims[axis]) ? facts->dims[axis].constant : 0;
  return each;
}

static mf_status stack_results(const looping *loop, int index) {
  const mf_eval_call *call = loop->call;
  const tensor_list *parts = &loop->scanned[index];
  int result = loop->first_output + loop->layout.carried + index, axis;
  mf_tensor each =
      parts->count ? parts->items[0] : unmade_result(loop->layout.body->outputs.items[result]->value);
  MF_TRY(mf_require_axis(call->shape, mf_scan_option(call->node, "scan_output_axes", index), each.rank + 1,
                         &axis));
  int64_t shape[MF_MAX_RANK + 1];
  for (int at = 0; at <= each.rank; at++)
    shape[at] = at == axis ? parts->count : each.shape[at - (at > axis)];
  mf_tensor whole;
  mf_type stored = mf_type_bits(each.type) < 8 ? mf_type_wide(each.type) : each.type;
  MF_TRY(mf_tensor_new(call->arena, stored, each.rank + 1, shape, &whole, call->err));
  bool backward = mf_scan_option(call->node, "scan_output_directions", index);
  for (int turn = 0; turn < parts->count; turn++) {
    const mf_tensor *part = &parts->items[turn];
    if (!mf_tensor_same_shape(part, &each) || mf_type_wide(part->type) != mf_type_wide(each.type))
      return mf_refuse(call, "a scanned output changes its shape or type");
    mf_tensor place = mf_without_axis(&whole, axis, backward ? parts->count - 1 - turn : turn);
    mf_tensor_copy(&place, part);
  }
  mf_eval_set_output(call, loop->layout.carried + index, &whole,
                     parts->count ? loop->out.types[result] : each.type);
  return MF_OK;
}

static mf_status collect_outputs(const looping *loop) {
  const mf_eval_call *call = loop->call;
  for (int i = 0; i < loop->layout.carried; i++) {
    mf_eval_set_output(call, i, &loop->in.tensors[loop->first_input + i],
                       loop->in.types[loop->first_input + i]);
    MF_TRY(copy_to(call->arena, &call->out[i], call->err));
  }
  for (int i = 0; i < loop->layout.scanned_outputs; i++) MF_TRY(stack_results(loop, i));
  return MF_OK;
}

static mf_status run_loop(looping *loop, mf_status (*take_turns)(looping *loop)) {
  mf_status status = start_loop(loop);
  if (status == MF_OK) status = take_turns(loop);
  if (status == MF_OK) status = collect_outputs(loop);
  mf_arena_free(&loop->arenas[0]);
  mf_arena_free(&loop->arenas[1]);
  return status;
}

/* ---- Loop. As in onnxruntime, the body's condition counts even where the node has none. */

static mf_status loop_turns(looping *loop) {
  const mf_eval_call *call = loop->call;
  int64_t limit = INT64_MAX, goes_on = 1, *turn = MF_NEW(call->arena, int64_t, 1);
  if (!turn) return mf_fail_memory(call->err);
  if (call->in[0].type) MF_TRY(read_scalar(call, &call->in[0], "trip count", &limit));
  if (call->in[1].type) MF_TRY(read_scalar(call, &call->in[1], "condition", &goes_on));
  static const bool yes = true;
  void *counters[] = {turn, (void *)&yes};
  for (int i = 0; i < MF_LOOP_EXTRA_INPUTS; i++) {
    loop->in.types[i] = i ? MF_BOOL : MF_INT64;
    loop->in.tensors[i] = mf_tensor_over(counters[i], loop->in.types[i],
                                         mf_loop_counter_rank(loop->layout.body, i), (int64_t[]){1});
  }
  for (; goes_on && *turn < limit; ++*turn) {
    MF_TRY(take_turn(loop));
    MF_TRY(read_scalar(call, loop->out.tensors, "body's condition", &goes_on));
  }
  return MF_OK;
}

mf_status mf_loop_eval(mf_eval_call *call) {
  looping loop = {.call = call, .first_input = MF_LOOP_EXTRA_INPUTS, .first_output = MF_LOOP_EXTRA_OUTPUTS};
  MF_TRY(mf_loop_layout_of(call->shape, &loop.layout));
  return run_loop(&loop, loop_turns);
}

/* ---- Scan ---- */

static mf_status scanned_axis(const looping *loop, int index, int *axis) {
  const mf_eval_call *call = loop->call;
  const mf_tensor *whole = &call->in[loop->layout.carried + index];
  if (mf_type_bits(whole->type) < 8)
    return mf_fail(call->err, MF_EUNSUPPORTED, "cannot scan %s", mf_type_name(whole->type));
  return mf_require_axis(call->shape, mf_scan_option(call->node, "scan_input_axes", index), whole->rank,
                         axis);
}

static mf_status scan_turns(looping *loop) {
  const mf_eval_call *call = loop->call;
  const mf_tensor *wholes = call->in + loop->layout.carried;
  int axis;
  MF_TRY(scanned_axis(loop, 0, &axis));
  for (int64_t length = wholes->shape[axis], turn = 0; turn < length; turn++) {
    for (int i = 0; i < loop->layout.scanned_inputs; i++) {
      MF_TRY(scanned_axis(loop, i, &axis));
      if (wholes[i].shape[axis] != length) return mf_refuse(call, "the scanned lengths differ");
      bool backward = mf_scan_option(call->node, "scan_input_directions", i);
      loop->in.tensors[loop->layout.carried + i] =
          mf_without_axis(&wholes[i], axis, backward ? length - 1 - turn : turn);
    }
    MF_TRY(take_turn(loop));
  }
  return MF_OK;
}

mf_status mf_scan_eval(mf_eval_call *call) {
  looping loop = {.call = call};
  MF_TRY(mf_scan_layout_of(call->shape, &loop.layout));
  return run_loop(&loop, scan_turns);
}
