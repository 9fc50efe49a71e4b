/* A host with an op of its own. A rule puts the op into a model, the checker holds the host's kernel against
 * the nodes that it replaces, and a session then runs it.
 *
 *   cc own_op.c $(pkg-config --cflags --libs moonfuse) -lm -o own_op
 *   ./own_op own_op.onnxtxt */
#include <moonfuse.h>

#include <math.h>
#include <stdio.h>

static mf_status rms_norm(const mf_host_call *call, mf_error *err) {
  (void)err;
  const float *x = call->inputs[0].data, *weight = call->inputs[1].data;
  float *y = call->outputs[0].data;
  int64_t count = mf_tensor_count(&call->inputs[0]), size = call->inputs[1].shape[0];
  for (int64_t row = 0; row < count; row += size) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += (double)x[row + i] * x[row + i];
    double root = sqrt(sum / (double)size + call->attributes[0]);
    for (int64_t i = 0; i < size; i++) y[row + i] = (float)(x[row + i] / root * weight[i]);
  }
  return MF_OK;
}

static const mf_host_attribute epsilon = {.name = "epsilon", .default_value = 1e-6};
static const mf_host_op op = {.domain = "com.acme",
                              .name = "RMSNorm",
                              .signature = "float32[... d], float32[d] -> float32[... d]",
                              .attributes = &epsilon,
                              .attribute_count = 1,
                              .kernel = rms_norm};

static const mf_rule_source rule = {
    .path = "acme.lua",
    .text = "function rule.acme_norm(x, weight, epsilon)\n"
            "  local mean = ReduceMean(x * x, {axes = {-1}})\n"
            "  return x '... d' / Sqrt(mean + scalar(epsilon)) * weight 'd',\n"
            "         domain('com.acme').RMSNorm(x, weight, {epsilon = epsilon})\n"
            "end\n"};

static mf_status run_and_print(const mf_engine *engine, const char *title, const mf_model_source *model,
                               mf_error *err) {
  float x[] = {1, 2, 3, 4}, weight[] = {1, 1, 2, 2};
  mf_named_tensor inputs[] = {{"x", mf_tensor_over(x, MF_FLOAT32, 2, (int64_t[]){1, 4})},
                              {"weight", mf_tensor_over(weight, MF_FLOAT32, 1, (int64_t[]){4})}};
  mf_session *session = NULL;
  mf_named_tensors outputs;
  mf_status status = mf_session_new(engine, model, &session, err);
  if (status == MF_OK) status = mf_session_run(session, (mf_named_tensors){inputs, 2}, NULL, &outputs, err);
  if (status == MF_OK) {
    const float *y = outputs.items[0].tensor.data;
    printf("%s: %.3f %.3f %.3f %.3f\n", title, y[0], y[1], y[2], y[3]);
  }
  mf_session_free(session);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: own_op MODEL\n", stderr);
    return 2;
  }
  mf_engine_options options = {
      .rules = &rule, .rule_count = 1, .no_builtin = true, .ops = &op, .op_count = 1};
  mf_model_source original = {.path = argv[1]};
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_error err;

  mf_status status = mf_engine_new(&options, &engine, &err);
  if (status == MF_OK) status = mf_engine_rewrite(engine, &original, NULL, &result, &err);
  if (status == MF_OK) {
    printf("%d nodes became %d\n", result->nodes_before, result->nodes_after);
    status = run_and_print(engine, "before", &original, &err);
  }
  if (status == MF_OK)
    status = run_and_print(engine, "after", &(mf_model_source){.bytes = result->bytes, .size = result->size},
                           &err);
  if (status != MF_OK) fprintf(stderr, "%s\n", err.message);

  mf_result_free(result);
  mf_engine_free(engine);
  return status != MF_OK;
}
