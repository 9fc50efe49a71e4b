/* moonfuse's own attention ops, SDPA and MultiheadAttention. docs/attention.md is their specification. */
#include "ops/fast/attention.h"
#include "kernels/attention/mha.h"
#include "ops/fused/functions.h"

/* ---- SDPA ---- */

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE };
enum { ALIGN_START, ALIGN_END };
static const char *const alignments[] = {"start", "end", NULL};
static const char *const dead_rows[] = {"nan", "zero", "runtime", NULL}; /* as mf_dead_row */

static mf_attention_functions functions_of(const mf_node *node, mf_type type) {
  static const char *const names[MF_FUNCTIONS] = {"score", "keep", "weights", "sinks"};
  return mf_functions_of(node, names, type);
}

static mf_status check_options(const mf_shape_call *call) {
  const int64_t farthest = INT64_C(1) << 60;
  double softcap = mf_node_float(call->node, "softcap");
  if (!(softcap >= 0) || isinf(softcap)) return mf_refuse(call, "softcap must be finite and not negative");
  MF_TRY(mf_require_within(call, "causal", 0, 1));
  MF_TRY(mf_require_within(call, "offset", -farthest, farthest));
  MF_TRY(mf_require_within(call, "window", 0, farthest));
  if (mf_node_int(call->node, "window") && !mf_node_int(call->node, "causal"))
    return mf_refuse(call, "window needs causal");
  if (mf_node_attr(call->node, "weights") &&
      (mf_node_attr(call->node, "sinks") || mf_node_output(call->node, MF_SDPA_LOGSUMEXP)))
    return mf_refuse(call, "with weights there is no softmax, and so no sinks and no logsumexp");
  if (mf_has_functions(call->node) &&
      mf_node_choice(call->node, "dead_row", dead_rows) == MF_DEAD_ROW_RUNTIME)
    return mf_refuse(call, "with functions, dead_row must be \"nan\" or \"zero\"");
  MF_TRY(mf_require_choice(call, "align", alignments));
  return mf_require_choice(call, "dead_row", dead_rows);
}

static mf_status sdpa_shape(mf_shape_call *call) {
  MF_TRY(check_options(call));
  MF_TRY(mf_require_float(call, QUERY));
  MF_TRY(mf_require_same_type(call, ~(1U << MASK)));
  if (call->in[MASK] && call->in[MASK]->type != MF_BOOL) MF_TRY(mf_require_float(call, MASK));
  for (int input = QUERY; input <= VALUE; input++) MF_TRY(mf_require_rank(call, input, 4, 4));
  mf_head_sizes n = {.heads = mf_dim_unknown(), .kv_heads = mf_dim_unknown()};
  MF_TRY(mf_require_heads(call, &n));
  MF_TRY(mf_require_past(call, PAST_KEY, &n));
  MF_TRY(mf_require_fits(call, MASK, "the mask", 4, (mf_dim[]){n.batch, n.heads, n.queries, n.keys}));
  if (mf_node_int(call->node, "causal")) mf_hint_if_named_alike(call, n.queries, n.new_keys);
  mf_shape_result(call, &n, 4);
  mf_shape_present(call, MF_SDPA_PRESENT_KEY, &n);
  mf_shape *logsumexp = &call->out[MF_SDPA_LOGSUMEXP];
  MF_SHAPE_SET(logsumexp, n.batch, n.heads, n.queries);
  if (logsumexp->type && logsumexp->type != MF_FLOAT64) logsumexp->type = MF_FLOAT32;
  const mf_attention_functions functions = functions_of(call->node, call->in[QUERY]->type);
  return mf_functions_shape(call, &functions, &n);
}

static bool sdpa_axes(const mf_shape_call *call, mf_axis_map *map) {
  MF_AXES_SET(map->outputs[MF_SDPA_LOGSUMEXP], MF_HEADS_B, MF_HEADS_H, MF_HEADS_S);
  map->output_ranks[MF_SDPA_LOGSUMEXP] = 3;
  return mf_axes_heads(call, map, PAST_KEY, MF_SDPA_PRESENT_KEY) && mf_axes_scores(call, map, MASK);
}

static bool sdpa_args(const mf_ports *ports, mf_sdpa_args *out) {
  const mf_node *node = ports->node;
  mf_sdpa_args args = mf_heads_args(ports, 1, 1);
  args.mask = mf_port_in(ports, MASK);
  args.past_key = mf_port_in(ports, PAST_KEY);
  args.past_value = mf_port_in(ports, PAST_VALUE);
  args.logsumexp = mf_port_out(ports, MF_SDPA_LOGSUMEXP);
  args.present_key = mf_port_out(ports, MF_SDPA_PRESENT_KEY);
  args.present_value = mf_port_out(ports, MF_SDPA_PRESENT_VALUE);
  if (mf_node_attr(node, "scale")) args.scale = mf_node_float(node, "scale");
  args.softcap = mf_node_float(node, "softcap");
  args.mask_fill = mf_node_float(node, "mask_fill");
  args.causal = mf_node_int(node, "causal");
  args.offset = mf_node_int(node, "offset");
  if (mf_node_choice(node, "align", alignments) == ALIGN_END) args.offset += mf_sdpa_end_offset(&args);
  args.window = mf_node_int(node, "window");
  args.dead_row = (mf_dead_row)mf_node_choice(node, "dead_row", dead_rows);
  *out = args;
  return true;
}

static mf_status sdpa_eval(mf_eval_call *call) {
  mf_ports ports = mf_ports_of(call);
  mf_sdpa_args args;
  sdpa_args(&ports, &args);
  if (!mf_has_functions(call->node)) return mf_heads_attend(call, &args, NULL, MF_SCORES_SCALED);
  const mf_attention_functions functions = functions_of(call->node, call->shape->in[QUERY]->type);
  return mf_functions_eval(call, &functions, &args);
}

static mf_status sdpa_run(mf_task *task) {
  if (!mf_has_functions(task->node)) return mf_run_attention(task, sdpa_args);
  MF_TRY(mf_task_outputs(task));
  mf_task_order_result(task);
  mf_sdpa_args args;
  sdpa_args(&(mf_ports){task->node, task->in, task->out}, &args);
  const mf_attention_functions functions = functions_of(task->node, args.y.type);
  return mf_functions_run(task, &functions, &args);
}

/* ---- MultiheadAttention ---- */

enum { QUERY_KEY = VALUE + 1, KEY_VALUE, QUERY_KEY_VALUE, BIAS, KEY_MASK, POSITION_BIAS, PAST };

static mf_status find_source(const mf_shape_call *call, int role, int *found) {
  int count = 0;
  for (int input = 0; input < MF_MHA_SOURCES; input++) {
    if (!call->in[input] || !mf_mha_holds(&mf_mha_sources[input], role)) continue;
    *found = input;
    count++;
  }
  return count == 1
             ? MF_OK
             : mf_refuse(call, "the %s must be given once, alone or stacked", mf_mha_sources[role].name);
}

/* A role's sizes as [B,H,length,size]. */
static mf_status read_role(const mf_shape_call *call, int input, mf_dim heads, mf_dim *dims) {
  int rank = call->in[input]->rank, batch = mf_mha_sources[input].count > 1 ? 0 : rank - 3;
  mf_dim any = mf_dim_unknown();
  dims[0] = mf_input_size(call, input, batch);
  dims[1] = heads;
  dims[2] = mf_input_size(call, input, batch + 1);
  dims[3] = mf_input_size(call, input, rank - 1);
  if (mf_mha_sources[input].count > 1)
    return MF_REQUIRE_SHAPE(call, input, mf_mha_sources[input].name, any, any, heads,
                            mf_dim_of(mf_mha_sources[input].count), any);
  MF_TRY(mf_require_rank(call, input, 3, 5));
  return mf_require_quotient(call, dims[3], heads, "a hidden size and head_count", &dims[3]);
}

/* The kernel checks the biases and the mask, which have many layouts, when the node runs. */
static mf_status multihead_shape(mf_shape_call *call) {
  int from[3] = {0};
  for (int role = QUERY; role <= VALUE; role++) MF_TRY(find_source(call, role, &from[role]));
  MF_TRY(mf_require_float(call, from[QUERY]));
  MF_TRY(mf_require_same_type(call, ~(1U << KEY_MASK)));
  MF_TRY(mf_require_within(call, "head_count", 0, INT32_MAX));
  MF_TRY(mf_require_within(call, "mask_type", MF_MHA_MASK_NONE, MF_MHA_MASK_BOOLEAN));
  mf_dim heads = mf_dim_of(mf_node_int(call->node, "head_count")), dims[3][4];
  if (mf_dim_is(heads, 0) && from[KEY] != KEY) heads = mf_input_size(call, from[KEY], 2);
  if (mf_dim_is(heads, 0) && call->in[PAST]) heads = mf_input_size(call, PAST, 1);
  if (mf_dim_is(heads, 0)) return mf_refuse(call, "head_count is needed without a stacked key or a past");

  mf_facts roles[3];
  for (int role = QUERY; role <= VALUE; role++) {
    MF_TRY(read_role(call, from[role], heads, dims[role]));
    roles[role] = (mf_facts){.rank = 4, .dims = dims[role]};
  }
  mf_shape_call unstacked = *call;
  unstacked.in = (const mf_facts *[]){&roles[QUERY], &roles[KEY], &roles[VALUE]};
  mf_head_sizes n = {.heads = heads, .kv_heads = heads};
  MF_TRY(mf_require_heads(&unstacked, &n));
  MF_TRY(mf_require_past(call, PAST, &n));
  mf_shape_result(call, &n, 3);
  mf_shape_present(call, MF_MHA_PRESENT_KEY, &n);
  for (int output = 0; output < MF_MHA_OUTPUTS; output++)
    call->out[output].type = call->in[from[QUERY]]->type;
  return MF_OK;
}

/* A mask's or a bias's layout ties sizes in ways of its own, so there is a map only without them. */
static bool multihead_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (call->in[KEY_MASK] || call->in[POSITION_BIAS] || call->in[PAST]) return false;
  enum { BATCH, QUERIES, OWN_KEYS };
  int keys = call->in[QUERY] ? OWN_KEYS : QUERIES;
  mf_axes_labels(map, keys + 1);
  for (int input = 0; input < MF_MHA_SOURCES; input++) {
    if (!call->in[input]) continue;
    int batch = mf_mha_sources[input].count > 1 ? 0 : call->in[input]->rank - 3;
    if (batch < 0) return false;
    MF_AXES_SET(map->inputs[input] + batch, BATCH, mf_mha_sources[input].first == QUERY ? QUERIES : keys);
  }
  MF_AXES_SET(map->outputs[MF_MHA_OUTPUT], BATCH, QUERIES);
  map->output_ranks[MF_MHA_OUTPUT] = 3;
  for (int output = MF_MHA_PRESENT_KEY; output < MF_MHA_OUTPUTS; output++) {
    MF_AXES_SET(map->outputs[output], BATCH, MF_AXIS_NONE, keys);
    map->output_ranks[output] = 4;
  }
  return true;
}

static mf_mha_args multihead_args(const mf_node *node, const mf_tensor *inputs, const mf_tensor *outputs) {
  mf_ports ports = {node, inputs, outputs};
  mf_mha_args args = mf_mha_defaults();
  mf_tensor *const in_order[] = {&args.query,
                                 &args.key,
                                 &args.value,
                                 &args.stacked_query_key,
                                 &args.stacked_key_value,
                                 &args.stacked_query_key_value,
                                 &args.bias,
                                 &args.mask,
                                 &args.relative_position_bias,
                                 &args.past_key,
                                 &args.past_value};
  for (int input = 0; input < MF_COUNT(in_order); input++) *in_order[input] = mf_port_in(&ports, input);
  args.output = mf_port_out(&ports, MF_MHA_OUTPUT);
  args.present_key = mf_port_out(&ports, MF_MHA_PRESENT_KEY);
  args.present_value = mf_port_out(&ports, MF_MHA_PRESENT_VALUE);
  args.head_count = mf_node_int(node, "head_count");
  if (mf_node_attr(node, "scale")) args.scale = mf_node_float(node, "scale");
  args.mask_filter_value = mf_node_float(node, "mask_filter_value");
  args.mask_type = (mf_mha_mask)mf_node_int(node, "mask_type");
  return args;
}

static mf_status multihead_eval(mf_eval_call *call) {
  mf_mha_args args = multihead_args(call->node, call->in, call->out);
  return mf_mha_reference(&args, call->err);
}

static mf_status multihead_run(mf_task *task) {
  MF_TRY(mf_task_outputs(task));
  mf_mha_args args = multihead_args(task->node, task->in, task->out);
  return mf_mha(&args, task->parallel, task->err);
}

static const mf_kernel sdpa_kernel = {.declines = mf_functions_decline, .run = sdpa_run},
                       multihead_kernel = {.run = multihead_run};

const mf_op mf_attention_ops[] = {
    {MF_DOMAIN_OP(MF_DOMAIN_FUSED, "SDPA", 1, 3, 6, 1, MF_SDPA_OUTPUTS),
     MF_ATTRS(MF_ATTR("scale", FLOAT), MF_FLOAT_ATTR("softcap", 0), MF_FLOAT_ATTR("mask_fill", -INFINITY),
              MF_INT_ATTR("causal", 0), MF_STRING_ATTR("align", "start"),
              MF_INT_ATTR("offset", 0, .is_distance = true), MF_INT_ATTR("window", 0, .is_distance = true),
              MF_STRING_ATTR("dead_row", "nan"), MF_ATTR("score", GRAPH), MF_ATTR("keep", GRAPH),
              MF_ATTR("weights", GRAPH), MF_ATTR("sinks", GRAPH)),
     .flags = MF_OP_HEAVY, .kind = MF_KIND_ATTENTION, MF_ROLES(MF_ROLE(MASK, MASK)), .kernel = &sdpa_kernel,
     .shape = sdpa_shape, .axes = sdpa_axes, .eval = sdpa_eval},
    {MF_DOMAIN_OP(MF_DOMAIN_FUSED, "MultiheadAttention", 1, 0, 11, 1, MF_MHA_OUTPUTS),
     MF_ATTRS(MF_INT_ATTR("head_count", 0), MF_ATTR("scale", FLOAT),
              MF_FLOAT_ATTR("mask_filter_value", -10000), MF_INT_ATTR("mask_type", MF_MHA_MASK_NONE)),
     .flags = MF_OP_HEAVY, .kind = MF_KIND_ATTENTION,
     MF_ROLES(MF_ROLE(KEY_MASK, MASK), MF_ROLE(POSITION_BIAS, MASK)), .kernel = &multihead_kernel,
     .shape = multihead_shape, .axes = multihead_axes, .eval = multihead_eval},
    MF_END_OF_OPS};
