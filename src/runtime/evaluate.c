/* Computing one node on onnxruntime, as a model of its own. */
#include "ops/core/op.h"
#include "runtime/runtime.h"

typedef struct {
  mf_arena *arena;
  mf_model *model;
  mf_ort_session *session;
  MF_VEC(mf_named_tensor) feed;
} lone_node;

/* A constant stays one, since some kernels take their weights in no other way. */
static mf_status add_input(lone_node *lone, const mf_value *value, const mf_tensor *given, mf_value **out,
                           mf_error *err) {
  mf_graph *graph = lone->model->graph;
  mf_tensor tensor;
  MF_TRY(mf_tensor_as(lone->arena, given, value->facts.type ? value->facts.type : given->type, &tensor, err));
  if (value->facts.constant) return mf_graph_new_constant(graph, NULL, &tensor, true, out, err);
  MF_TRY(mf_graph_new_input(graph, NULL, &(mf_tensor_type){tensor.type, tensor.rank, .shape = tensor.shape},
                            out, err));
  return MF_PUSH(lone->arena, &lone->feed, (mf_named_tensor){(*out)->name, tensor}) ? MF_OK
                                                                                    : mf_fail_memory(err);
}

static mf_status build(lone_node *lone, const mf_node *node, const mf_tensor *inputs, mf_error *err) {
  int opset = mf_graph_opset(node->graph, ""), version = mf_graph_opset(node->graph, node->domain);
  MF_TRY(mf_model_create(opset ? opset : 1, &lone->model, err));
  MF_TRY(mf_model_set_opset(lone->model, node->domain, version ? version : 1, err));
  mf_value **operands = MF_NEW(lone->arena, mf_value *, node->input_count);
  const char **names = MF_NEW(lone->arena, const char *, node->output_count);
  mf_attribute *attributes = MF_NEW(lone->arena, mf_attribute, node->attrs.count);
  if (!operands || !names || !attributes) return mf_fail_memory(err);
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value) MF_TRY(add_input(lone, node->inputs[i].value, &inputs[i], &operands[i], err));
  for (int i = 0; i < node->output_count; i++) names[i] = node->outputs[i] ? NULL : "";
  for (int i = 0; i < node->attrs.count; i++) MF_TRY(mf_node_attribute(node, i, &attributes[i], err));

  mf_node_spec spec = {node->op_type, node->domain,       NULL,       operands,         node->input_count,
                       names,         node->output_count, attributes, node->attrs.count};
  mf_node *copy;
  MF_TRY(mf_graph_new_node(lone->model->graph, &spec, &copy, err));
  for (int i = 0; i < node->output_count; i++)
    if (copy->outputs[i]) MF_TRY(mf_graph_new_output(lone->model->graph, copy->outputs[i], err));
  return mf_model_infer(lone->model, err);
}

static mf_status evaluate(lone_node *lone, mf_runtime *runtime, const mf_node *node, const mf_tensor *inputs,
                          mf_tensor *outputs, mf_error *err) {
  mf_named_tensors results;
  MF_TRY(build(lone, node, inputs, err));
  MF_TRY(mf_ort_session_new(runtime, lone->model, &(mf_ort_options){.threads = 1}, &lone->session, err));
  MF_TRY(mf_ort_session_run(lone->session, (mf_named_tensors){lone->feed.items, lone->feed.count}, &results,
                            err));
  for (int i = 0, next = 0; i < node->output_count; i++) {
    outputs[i] = (mf_tensor){0};
    if (!node->outputs[i]) continue;
    const mf_tensor *result = &results.items[next++].tensor;
    MF_TRY(mf_tensor_new(lone->arena, result->type, result->rank, result->shape, &outputs[i], err));
    mf_tensor_copy(&outputs[i], result);
  }
  return MF_OK;
}

mf_status mf_runtime_eval_node(mf_runtime *runtime, mf_arena *arena, const mf_node *node,
                               const mf_tensor *inputs, mf_tensor *outputs, mf_error *err) {
  if (node->function || mf_node_subgraph(node, 0))
    return mf_fail(err, MF_EUNSUPPORTED, "the runtime is not asked about a node that has a body");
  lone_node lone = {.arena = arena};
  mf_status status = evaluate(&lone, runtime, node, inputs, outputs, err);
  mf_ort_session_free(lone.session);
  mf_model_free(lone.model);
  return status;
}
