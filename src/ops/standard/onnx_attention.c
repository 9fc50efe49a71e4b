/* ONNX's Attention, as its current specification has it: a row whose keys are all masked gives zeros. */
#include "ops/fast/attention.h"
#include "ops/standard/heads.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };
enum { KEY_COUNTS_SINCE = 24, WINDOWS_SINCE = 25 };

/* From opset 24 on, a mask's last axis does not broadcast: the keys past its end are masked. */
static bool pads_mask(const mf_node *node) { return node->op->since >= KEY_COUNTS_SINCE; }

static mf_status check_attributes(const mf_shape_call *call) {
  if (mf_node_float(call->node, "scale") < 0)
    return mf_refuse(call, "scale is negative, so it has no square root");
  MF_TRY(mf_require_within(call, "qk_matmul_output_mode", MF_SCORES_SCALED, MF_SCORES_WEIGHTS));
  MF_TRY(mf_require_within(call, "left_window_size", -1, INT64_MAX));
  return mf_require_within(call, "right_window_size", -1, INT64_MAX);
}

/* The rank of whichever of query, key and value has a known one, or -1. */
static mf_status read_layout(const mf_shape_call *call, int *rank, mf_head_sizes *n) {
  *rank = -1;
  for (int input = QUERY; input <= VALUE && *rank < 0; input++) *rank = call->in[input]->rank;
  for (int input = KEY; input <= VALUE && *rank >= 0; input++)
    MF_TRY(mf_require_rank(call, input, *rank, *rank));
  n->heads = n->kv_heads = mf_dim_unknown();
  if (*rank != 3) return MF_OK;
  MF_TRY(mf_require_within(call, "q_num_heads", 1, INT32_MAX));
  MF_TRY(mf_require_within(call, "kv_num_heads", 1, INT32_MAX));
  n->heads = mf_dim_of(mf_node_int(call->node, "q_num_heads"));
  n->kv_heads = mf_dim_of(mf_node_int(call->node, "kv_num_heads"));
  return MF_OK;
}

static mf_status check_mask(const mf_shape_call *call, const mf_head_sizes *n) {
  if (!call->in[MASK]) return MF_OK;
  mf_dim keys = n->keys;
  if (pads_mask(call->node)) {
    if (mf_dim_at_most(call->sizes, mf_input_size(call, MASK, call->in[MASK]->rank - 1), keys) == MF_NO)
      return mf_refuse(call, "attn_mask is longer than the keys");
    keys = mf_dim_unknown();
  }
  return mf_require_fits(call, MASK, "attn_mask", 4, (mf_dim[]){n->batch, n->heads, n->queries, keys});
}

static mf_status attention_shape(mf_shape_call *call) {
  MF_TRY(check_attributes(call));
  MF_TRY(mf_require_float(call, QUERY));
  MF_TRY(mf_require_float(call, VALUE));
  MF_TRY(mf_require_same_type(call, 1U << QUERY | 1U << KEY | 1U << PAST_KEY));
  MF_TRY(mf_require_same_type(call, 1U << VALUE | 1U << PAST_VALUE));
  mf_head_sizes n;
  int rank;
  MF_TRY(read_layout(call, &rank, &n));
  MF_TRY(mf_require_heads(call, &n));
  MF_TRY(mf_require_past(call, PAST_KEY, &n));
  MF_TRY(check_mask(call, &n));
  if (mf_node_int(call->node, "is_causal")) mf_hint_if_named_alike(call, n.queries, n.new_keys);
  if (call->input_count > KEY_COUNTS && call->in[KEY_COUNTS]) {
    if (call->in[PAST_KEY]) return mf_refuse(call, "nonpad_kv_seqlen cannot go with a past");
    MF_TRY(mf_require_integer(call, KEY_COUNTS));
    MF_TRY(MF_REQUIRE_SHAPE(call, KEY_COUNTS, "nonpad_kv_seqlen", n.batch));
  }
  mf_shape_result(call, &n, rank);
  mf_shape_present(call, PRESENT_KEY, &n);
  call->out[PRESENT_VALUE].type = call->in[VALUE]->type;
  MF_SHAPE_SET(&call->out[SCORES], n.batch, n.heads, n.queries, n.keys);
  return MF_OK;
}

static bool attention_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (!mf_axes_heads(call, map, PAST_KEY, PRESENT_KEY) || !mf_axes_scores(call, map, MASK)) return false;
  if (call->input_count > KEY_COUNTS && call->in[KEY_COUNTS])
    MF_AXES_SET(map->inputs[KEY_COUNTS], MF_HEADS_B);
  if (mf_node_output(call->node, SCORES)) {
    int heads = call->in[QUERY]->rank == 4 ? MF_HEADS_H : MF_AXIS_NONE;
    MF_AXES_SET(map->outputs[SCORES], MF_HEADS_B, heads, MF_HEADS_S, MF_HEADS_T);
    map->output_ranks[SCORES] = 4;
  }
  return true;
}

/* Opset 23 broadcasts a last axis of 1, which later opsets pad. */
static bool mask_means_newest(const mf_node *node) {
  const mf_value *mask = mf_node_input(node, MASK);
  if (!mask) return true;
  const mf_facts *facts = &mask->facts, *key = &mf_node_input(node, KEY)->facts;
  bool has_one_key =
      !mf_node_input(node, PAST_KEY) && key->rank > 2 && mf_dim_is(key->dims[key->rank - 2], 1);
  return facts->rank > 0 && (has_one_key || !mf_dim_is(facts->dims[facts->rank - 1], 1));
}

/* -1 where the node has no bound on that side. */
static int64_t window_size(const mf_node *node, const char *name) {
  return node->op->since >= WINDOWS_SINCE ? mf_node_int(node, name) : -1;
}

static bool has_integer_mask(const mf_node *node) {
  const mf_value *mask = mf_node_input(node, MASK);
  return mask && mf_type_is_integer(mask->facts.type);
}

static bool attention_args(const mf_ports *ports, mf_sdpa_args *args) {
  const mf_node *node = ports->node;
  *args = mf_heads_args(ports, mf_node_int(node, "q_num_heads"), mf_node_int(node, "kv_num_heads"));
  args->mask = mf_port_in(ports, MASK);
  args->past_key = mf_port_in(ports, PAST_KEY);
  args->past_value = mf_port_in(ports, PAST_VALUE);
  args->present_key = mf_port_out(ports, PRESENT_KEY);
  args->present_value = mf_port_out(ports, PRESENT_VALUE);
  if (mf_node_attr(node, "scale")) args->scale = mf_node_float(node, "scale");
  args->softcap = fmax(mf_node_float(node, "softcap"), 0);
  args->causal = mf_node_int(node, "is_causal");
  args->offset = args->past_key.shape[2];
  args->dead_row = MF_DEAD_ROW_RUNTIME;
  bool short_mask = pads_mask(node) && args->mask.rank > 0 &&
                    args->mask.shape[args->mask.rank - 1] < args->offset + args->k.shape[2];
  bool windowed = window_size(node, "left_window_size") >= 0 || window_size(node, "right_window_size") >= 0;
  return !short_mask && !windowed && !has_integer_mask(node) && !mf_node_input(node, KEY_COUNTS) &&
         !mf_node_output(node, SCORES);
}

/* Moves causality, the windows and the padding into the expanded mask. */
static void hide_keys(const mf_eval_call *call, mf_sdpa_args *args) {
  const int64_t *counts = call->input_count > KEY_COUNTS ? call->in[KEY_COUNTS].data : NULL;
  int64_t left = window_size(call->node, "left_window_size");
  int64_t right = args->causal ? 0 : window_size(call->node, "right_window_size");
  int64_t queries = args->mask.shape[2], keys = args->mask.shape[3], rows = args->mask.shape[1] * queries;
  double *entry = args->mask.data;
  for (int64_t row = 0; keys && row < args->mask.shape[0] * rows; row++) {
    /* The bounds keep the sums below from overflowing. */
    int64_t count = counts ? mf_min(mf_max(counts[row / rows], 0), INT64_MAX / 2) : keys;
    int64_t position = row % queries + (counts ? count - queries : args->offset);
    for (int64_t key = 0; key < keys; key++, entry++)
      if (key >= count || (left >= 0 && position - key > left) || (right >= 0 && key - position > right))
        *entry = -INFINITY;
  }
  args->causal = false;
}

static mf_status attention_eval(mf_eval_call *call) {
  mf_ports ports = mf_ports_of(call);
  mf_sdpa_args args;
  bool boolean = call->in[MASK].type && call->shape->in[MASK]->type == MF_BOOL;
  if (!attention_args(&ports, &args) || (args.mask.type == MF_INT64 && !boolean)) {
    MF_TRY(mf_heads_expand_mask(call, &args, boolean, pads_mask(call->node)));
    hide_keys(call, &args);
  }
  return mf_heads_attend(call, &args, &call->out[SCORES],
                         (mf_scores_stage)mf_node_int(call->node, "qk_matmul_output_mode"));
}

static mf_status attention_run(mf_task *task) { return mf_run_attention(task, attention_args); }
static const mf_kernel kernel = {.declines = mf_attention_declines, .run = attention_run};

#define ATTENTION(since, inputs)                                                                             \
  MF_OP("Attention", since, 3, inputs, 1, 4),                                                                \
      .flags = MF_OP_HEAVY, .kind = MF_KIND_ATTENTION,                                                       \
      MF_ROLES(MF_ROLE(MASK, MASK), MF_ROLE(PAST_KEY, PAST), MF_ROLE(KEY_COUNTS, COUNT)), .kernel = &kernel, \
      .shape = attention_shape, .axes = attention_axes, .eval = attention_eval
#define COMMON_ATTRS                                                                                         \
  MF_INT_ATTR("is_causal", 0), MF_ATTR("kv_num_heads", INT), MF_ATTR("q_num_heads", INT),                    \
      MF_INT_ATTR("qk_matmul_output_mode", 0), MF_ATTR("scale", FLOAT), MF_FLOAT_ATTR("softcap", 0),         \
      MF_ATTR("softmax_precision", INT)

const mf_op mf_onnx_attention_ops[] = {
    {ATTENTION(23, 6), MF_ATTRS(COMMON_ATTRS), .means_newest = mask_means_newest},
    {ATTENTION(KEY_COUNTS_SINCE, 7), MF_ATTRS(COMMON_ATTRS)},
    {ATTENTION(WINDOWS_SINCE, 7),
     MF_ATTRS(COMMON_ATTRS, MF_INT_ATTR("left_window_size", -1, .is_distance = true),
              MF_INT_ATTR("right_window_size", -1, .is_distance = true))},
    MF_END_OF_OPS};
