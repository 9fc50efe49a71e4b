/* The shapes and the reference of a variant's functions. */
#include "ops/fused/functions.h"

#include "ops/eval/frame.h"
#include "ops/infer/inference.h"

enum { SCORE_AXES = 4, KEY_AXIS = 3, QUERY_AXIS = 2 };
static const char *const described[MF_FUNCTIONS] = {"the score function", "the keep function",
                                                    "the weights function", "the sinks function",
                                                    "the function after the softmax"};

mf_attention_functions mf_functions_of(const mf_node *node, const char *const names[MF_FUNCTIONS],
                                       mf_type type) {
  mf_attention_functions functions = {.type = type == MF_FLOAT64 ? type : MF_FLOAT32};
  for (int role = 0; role < MF_FUNCTIONS; role++) {
    const mf_attr *attr = names[role] ? mf_node_attr(node, names[role]) : NULL;
    functions.graphs[role] = attr ? attr->graph : NULL;
  }
  return functions;
}

/* ---- Shapes ---- */

static mf_status require_result(const mf_shape_call *call, mf_function_role role, const mf_facts *result,
                                const mf_dim *scores) {
  const bool is_keep = role == MF_KEEP_FUNCTION;
  if (result->type && (is_keep ? result->type != MF_BOOL : !mf_type_is_float(result->type)))
    return mf_refuse(call, "%s gives %s, and must give %s", described[role], mf_type_name(result->type),
                     is_keep ? "bool" : "floats");
  if (result->rank > SCORE_AXES)
    return mf_refuse(call, "%s gives more axes than the scores have", described[role]);
  for (int axis = 0; axis < result->rank; axis++) {
    const int at = SCORE_AXES - result->rank + axis;
    const mf_dim size = role == MF_SINKS_FUNCTION && at == KEY_AXIS ? mf_dim_of(1) : scores[at];
    if (mf_dim_is_fixed(result->dims[axis]) && mf_dim_is_fixed(size) && !mf_dim_is(result->dims[axis], 1) &&
        !mf_dim_equal(result->dims[axis], size))
      return mf_refuse(call, "what %s gives does not broadcast to the scores", described[role]);
  }
  return MF_OK;
}

mf_status mf_functions_shape(const mf_shape_call *call, const mf_attention_functions *functions,
                             const mf_head_sizes *n) {
  const mf_dim scores[] = {n->batch, n->heads, n->queries, n->keys}, one = mf_dim_of(1);
  for (mf_function_role role = 0; role < MF_FUNCTIONS; role++) {
    mf_graph *graph = functions->graphs[role];
    if (!graph) continue;
    const int first = mf_first_parameter(role), most = MF_PARAMETERS - first - (role == MF_SINKS_FUNCTION);
    if (graph->inputs.count > most || graph->outputs.count != 1 || !graph->outputs.items[0]->value)
      return mf_refuse(call, "%s must have at most %d parameters, and one result", described[role], most);
    if (!call->inference) continue;
    mf_shape parameters[MF_PARAMETERS] = {{.type = functions->type}};
    mf_shape_set(parameters, SCORE_AXES, scores);
    for (int axis = 0; axis < SCORE_AXES; axis++) {
      parameters[axis + 1] = (mf_shape){MF_INT64, SCORE_AXES, {one, one, one, one}, NULL, NULL};
      parameters[axis + 1].dims[axis] = scores[axis];
    }
    MF_TRY(mf_infer_subgraph(call->inference, graph, parameters + first));
    MF_TRY(require_result(call, role,
                          mf_current_facts(call->inference, &graph->outputs.items[0]->value->facts), scores));
  }
  return MF_OK;
}

/* ---- The reference ---- */

static void shape_of_scores(const mf_sdpa_args *args, int64_t *shape) {
  for (int axis = 0; axis < KEY_AXIS; axis++) shape[axis] = args->q.shape[axis];
  shape[KEY_AXIS] = args->past_key.shape[2] + args->k.shape[2];
}

static mf_status make_positions(mf_arena *arena, int axis, int64_t count, int64_t first, mf_tensor *out,
                                mf_error *err) {
  int64_t shape[] = {1, 1, 1, 1};
  shape[axis] = count;
  MF_TRY(mf_tensor_new(arena, MF_INT64, SCORE_AXES, shape, out, err));
  for (int64_t i = 0; i < count; i++) ((int64_t *)out->data)[i] = first + i;
  return MF_OK;
}

mf_status mf_function_call(const mf_evaluator *evaluator, mf_frame *frame,
                           const mf_attention_functions *functions, mf_function_role role,
                           const mf_sdpa_args *args, const mf_tensor *scores, mf_tensor *out, mf_error *err) {
  const mf_graph *graph = functions->graphs[role];
  int64_t shape[SCORE_AXES];
  shape_of_scores(args, shape);
  mf_operands in, result;
  if (!mf_operands_new(evaluator->arena, graph->inputs.count, &in) ||
      !mf_operands_new(evaluator->arena, 1, &result))
    return mf_fail_memory(err);
  for (int i = 0; i < in.count; i++) {
    const int axis = mf_first_parameter(role) + i - 1;
    in.types[i] = axis < 0 ? functions->type : MF_INT64;
    if (axis >= 0)
      MF_TRY(make_positions(evaluator->arena, axis, shape[axis], axis == QUERY_AXIS ? args->offset : 0,
                            &in.tensors[i], err));
    else
      MF_TRY(mf_tensor_as(evaluator->arena, scores,
                          evaluator->rounding == MF_KEEP_PRECISION ? MF_FLOAT64 : functions->type,
                          &in.tensors[i], err));
  }
  MF_TRY(mf_eval_graph(evaluator, frame, NULL, graph, in, result, err));
  if (role == MF_SINKS_FUNCTION) shape[KEY_AXIS] = 1;
  if (!mf_type_wide(result.tensors->type) || !mf_tensor_broadcast(result.tensors, SCORE_AXES, shape, out))
    return mf_fail(err, MF_EINVAL, "what %s gives does not broadcast to the scores", described[role]);
  return MF_OK;
}

mf_status mf_functions_eval(const mf_eval_call *call, const mf_attention_functions *functions,
                            const mf_sdpa_args *args) {
  mf_sdpa_given given = {0};
  const struct {
    mf_function_role role;
    mf_scores_stage reads;
    mf_tensor *gives;
  } steps[] = {{MF_KEEP_FUNCTION, 0, &given.keep},
               {MF_SINKS_FUNCTION, 0, &given.sinks},
               {MF_SCORE_FUNCTION, MF_SCORES_CAPPED, &given.scores},
               {MF_WEIGHTS_FUNCTION, MF_SCORES_MASKED, &given.weights},
               {MF_SOFTMAX_FUNCTION, MF_SCORES_WEIGHTS, &given.weights}};
  int64_t shape[SCORE_AXES];
  shape_of_scores(args, shape);
  const mf_sdpa_args only_scores = mf_sdpa_without_values(args);
  for (int i = 0; i < MF_COUNT(steps); i++) {
    if (!functions->graphs[steps[i].role]) continue;
    mf_tensor scores = {0};
    if (mf_first_parameter(steps[i].role) == 0) {
      MF_TRY(mf_eval_scratch(call, MF_FLOAT64, SCORE_AXES, shape, &scores));
      MF_TRY(mf_sdpa_reference_given(&only_scores, &given, &scores, steps[i].reads, call->err));
    }
    MF_TRY(mf_function_call(call->evaluator, call->frame, functions, steps[i].role, args, &scores,
                            steps[i].gives, call->err));
  }
  return mf_sdpa_reference_given(args, &given, NULL, MF_SCORES_SCALED, call->err);
}
