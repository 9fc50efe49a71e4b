/* Runs a node that has functions on the attention kernel, by tracing their subgraphs. */
#include "ops/fused/functions.h"

#include "ops/fast/attention.h"
#include "ops/fast/variant.h"

typedef struct {
  mf_trace trace;
  const mf_task *task;
  const mf_attention_functions *functions;
  mf_tensor logsumexp; /* of a first pass, where a function follows the softmax */
} tracer;

const char *mf_functions_decline(const mf_node *node) {
  const mf_graph *graph;
  for (int i = 0; (graph = mf_node_subgraph(node, i)); i++)
    MF_EACH_NODE (inner, graph)
      if (mf_trace_declines(inner)) return "a node of its functions cannot be part of a program";
  return NULL;
}

/* Makes a value from outside the function an input of the trace. */
static mf_status capture(tracer *t, const mf_graph *graph, const mf_value *value) {
  mf_traced *traced = NULL;
  if (value && value->graph != graph) MF_TRY(mf_trace_find(&t->trace, value, &traced));
  if (!value || value->graph == graph || traced) return MF_OK;
  const mf_evaluator *evaluator = t->task->evaluator;
  const mf_tensor *tensor = evaluator->outer(evaluator->context, value);
  if (!tensor || tensor->type != value->facts.type) return MF_EUNSUPPORTED;
  traced = mf_trace_add_input(&t->trace, tensor, false);
  return traced ? mf_trace_bind(&t->trace, value, traced) : mf_fail_memory(t->trace.err);
}

static mf_status trace_function(tracer *t, mf_function_role role, const mf_sdpa_place *at,
                                mf_traced **result) {
  const mf_graph *graph = t->functions->graphs[role];
  mf_expr *const parameters[] = {at->score, at->batch, at->head, at->query, at->key};
  for (int i = 0, number = mf_first_parameter(role); i < graph->inputs.count; i++, number++) {
    mf_traced *traced = MF_NEW(t->trace.exprs.arena, mf_traced, 1);
    const mf_layout *layout = &parameters[number]->layout;
    if (!traced) return mf_fail_memory(t->trace.err);
    *traced = (mf_traced){mf_tensor_over(NULL, number ? MF_INT64 : MF_FLOAT32, layout->rank, layout->shape),
                          parameters[number], .buffer = -1};
    MF_TRY(mf_trace_bind(&t->trace, graph->inputs.items[i], traced));
  }
  MF_EACH_NODE (node, graph)
    for (int i = 0; i < node->input_count; i++) MF_TRY(capture(t, graph, node->inputs[i].value));
  MF_TRY(capture(t, graph, graph->outputs.items[0]->value));
  MF_TRY(mf_trace_graph(&t->trace, graph, NULL));
  return mf_trace_find(&t->trace, graph->outputs.items[0]->value, result);
}

/* NULL if it cannot be traced, or does not fit the scores. The evaluator will then say why. */
static mf_expr *result_of(tracer *t, mf_function_role role, const mf_sdpa_place *at) {
  mf_traced *result;
  mf_tensor repeated;
  const int64_t shape[] = {at->batch->layout.shape[0], at->head->layout.shape[1], at->query->layout.shape[2],
                           at->key->layout.shape[3]};
  if (trace_function(t, role, at, &result) != MF_OK || !result ||
      !mf_tensor_broadcast(&result->tensor, MF_COUNT(shape), shape, &repeated))
    return NULL;
  return role == MF_KEEP_FUNCTION ? result->expr : mf_expr_broadcast(result->expr, MF_COUNT(shape), shape);
}

static mf_expr *score(void *context, const mf_sdpa_place *at) {
  return result_of(context, MF_SCORE_FUNCTION, at);
}
static mf_expr *keep(void *context, const mf_sdpa_place *at) {
  return result_of(context, MF_KEEP_FUNCTION, at);
}
static mf_expr *weights(void *context, const mf_sdpa_place *at) {
  return result_of(context, MF_WEIGHTS_FUNCTION, at);
}

/* Given each row's logsumexp, the softmax is pointwise too. */
static mf_expr *weights_after_softmax(void *context, const mf_sdpa_place *at) {
  tracer *t = context;
  const mf_traced *total = mf_trace_add_input(&t->trace, &t->logsumexp, false);
  const int64_t *rows = t->logsumexp.shape;
  mf_sdpa_place after = *at;
  after.score =
      total ? MF_OF(EXP, MF_APPLY(SUB, at->score, MF_EXPR_RESHAPE(total->expr, rows[0], rows[1], rows[2], 1)))
            : NULL;
  return after.score ? result_of(t, MF_SOFTMAX_FUNCTION, &after) : NULL;
}

static mf_status run_kernel(mf_task *task, const mf_attention_functions *functions,
                            const mf_sdpa_args *args) {
  tracer t = {{.exprs.arena = task->scratch, .err = task->err}, task, .functions = functions};
  mf_graph *const *graphs = functions->graphs;
  mf_sdpa_variant variant = {graphs[MF_SCORE_FUNCTION] ? score : NULL, graphs[MF_KEEP_FUNCTION] ? keep : NULL,
                             graphs[MF_WEIGHTS_FUNCTION] ? weights : NULL, .context = &t};
  if (graphs[MF_SINKS_FUNCTION])
    MF_TRY(mf_function_call(task->evaluator, NULL, functions, MF_SINKS_FUNCTION, args, NULL, &variant.sinks,
                            task->err));
  if (graphs[MF_SOFTMAX_FUNCTION]) {
    mf_sdpa_args first = mf_sdpa_without_values(args);
    MF_TRY(mf_tensor_new(task->scratch, MF_FLOAT32, 3, args->q.shape, &t.logsumexp, task->err));
    first.logsumexp = t.logsumexp;
    MF_TRY(mf_attend_variant(&t.trace, mf_isa_best(), &first, &variant, task->parallel));
    variant.weights = weights_after_softmax;
  }
  return mf_attend_variant(&t.trace, mf_isa_best(), args, &variant, task->parallel);
}

mf_status mf_functions_run(mf_task *task, const mf_attention_functions *functions, const mf_sdpa_args *args) {
  const bool fits = functions->type == MF_FLOAT32 && mf_sdpa_has_one_type(args);
  const mf_status status = fits ? run_kernel(task, functions, args) : MF_EUNSUPPORTED;
  return status == MF_OK || status == MF_ENOMEM ? status : mf_task_evaluate(task);
}
