/* FlexAttention, of ONNX's preview domain: attention whose scores, and whose weights after the softmax, each
 * pass through a subgraph. */
#include "ops/fused/functions.h"

static mf_attention_functions functions_of(const mf_node *node, mf_type type) {
  static const char *const names[MF_FUNCTIONS] = {
      [MF_SCORE_FUNCTION] = "score_mod", [MF_SOFTMAX_FUNCTION] = "prob_mod"};
  mf_attention_functions functions = mf_functions_of(node, names, type);
  if (mf_node_attr(node, "softmax_precision"))
    functions.type = (mf_type)mf_node_int(node, "softmax_precision");
  return functions;
}

static mf_status flex_shape(mf_shape_call *call) {
  MF_TRY(mf_require_float(call, 0));
  MF_TRY(mf_require_same_type(call, MF_ALL_INPUTS));
  for (int input = 0; input < call->input_count; input++) MF_TRY(mf_require_rank(call, input, 4, 4));
  mf_head_sizes n = {.heads = mf_dim_unknown(), .kv_heads = mf_dim_unknown()};
  MF_TRY(mf_require_heads(call, &n));
  n.keys = n.new_keys;
  mf_shape_result(call, &n, 4);
  const int64_t precision = mf_node_int(call->node, "softmax_precision");
  if (precision && precision != MF_FLOAT32 && precision != MF_FLOAT64 && precision != MF_FLOAT16 &&
      precision != MF_BFLOAT16)
    return mf_refuse(call, "softmax_precision must name a type of floats");
  const mf_attention_functions functions = functions_of(call->node, call->in[0]->type);
  return mf_functions_shape(call, &functions, &n);
}

static mf_sdpa_args flex_args(const mf_ports *ports) {
  mf_sdpa_args args = mf_heads_args(ports, 1, 1);
  if (mf_node_attr(ports->node, "scale")) args.scale = mf_node_float(ports->node, "scale");
  return args;
}

static mf_status flex_eval(mf_eval_call *call) {
  const mf_ports ports = mf_ports_of(call);
  const mf_sdpa_args args = flex_args(&ports);
  const mf_attention_functions functions = functions_of(call->node, call->shape->in[0]->type);
  return mf_functions_eval(call, &functions, &args);
}

static mf_status flex_run(mf_task *task) {
  MF_TRY(mf_task_outputs(task));
  mf_task_order_result(task);
  const mf_sdpa_args args = flex_args(&(mf_ports){task->node, task->in, task->out});
  const mf_attention_functions functions = functions_of(task->node, args.y.type);
  return mf_functions_run(task, &functions, &args);
}

static const mf_kernel flex_kernel = {.declines = mf_functions_decline, .run = flex_run};

const mf_op mf_flex_attention_ops[] = {{MF_DOMAIN_OP("ai.onnx.preview", "FlexAttention", 1, 3, 3, 1, 1),
                                        MF_ATTRS(MF_ATTR("scale", FLOAT), MF_ATTR("softmax_precision", INT),
                                                 MF_ATTR("score_mod", GRAPH), MF_ATTR("prob_mod", GRAPH)),
                                        .flags = MF_OP_HEAVY, .kind = MF_KIND_ATTENTION,
                                        .kernel = &flex_kernel, .shape = flex_shape, .eval = flex_eval},
                                       MF_END_OF_OPS};
