/* com.microsoft's MultiHeadAttention and Attention, as onnxruntime's CPU kernels compute and refuse them. */
#include "kernels/linear/matmul.h"
#include "ops/fast/attention.h"
#include "ops/standard/heads.h"

#include <float.h>

/* ---- What the two share: masks, and the scale ---- */

/* Their masks are int32: [B,T] or [B,S,T], where above 0 keeps a key, or else a list that starts with where
 * each batch's keys end. One of 2B elements goes on to where they start. */
static mf_status check_padding(const mf_shape_call *call, int input, const mf_head_sizes *n,
                               bool with_starts) {
  if (!call->in[input]) return MF_OK;
  MF_TRY(mf_require_type_in(call, input, MF_TYPE_BIT(MF_INT32)));
  MF_TRY(mf_require_rank(call, input, 1, 3));
  if (call->in[input]->rank == 2) return MF_REQUIRE_SHAPE(call, input, "the mask", n->batch, n->keys);
  if (call->in[input]->rank == 3)
    return MF_REQUIRE_SHAPE(call, input, "the mask", n->batch, n->queries, n->keys);
  mf_dim size = mf_input_size(call, input, 0);
  int64_t count = size.constant, batch = n->batch.constant;
  if (!mf_dim_is_fixed(size) || !mf_dim_is_fixed(n->batch) || batch > INT32_MAX) return MF_OK;
  if (count == batch || count == 3 * batch + 2 || (with_starts && count == 2 * batch)) return MF_OK;
  return mf_refuse(call, "a mask of %" PRId64 " elements does not suit a batch of %" PRId64, count, batch);
}

static mf_status check_score_bias(const mf_shape_call *call, int input, const mf_head_sizes *n) {
  mf_dim any = mf_dim_unknown();
  MF_TRY(MF_REQUIRE_SHAPE(call, input, "attention_bias", any, any, n->queries, n->keys));
  return mf_require_fits(call, input, "attention_bias", 4, (mf_dim[]){n->batch, n->heads, any, any});
}

static void map_masks(const mf_shape_call *call, mf_axis_map *map, int padding, int bias) {
  int rank = call->in[padding] ? call->in[padding]->rank : 0;
  if (rank == 1 && mf_dim_equal(call->in[padding]->dims[0], call->in[0]->dims[0]))
    MF_AXES_SET(map->inputs[padding], MF_HEADS_B);
  if (rank == 2) MF_AXES_SET(map->inputs[padding], MF_HEADS_B, MF_HEADS_T);
  if (rank == 3) MF_AXES_SET(map->inputs[padding], MF_HEADS_B, MF_HEADS_S, MF_HEADS_T);
  if (!call->in[bias]) return;
  MF_AXES_SET(map->inputs[bias], MF_HEADS_B, MF_AXIS_NONE, MF_HEADS_S, MF_HEADS_T);
  map->inputs[bias][0].role = MF_AXIS_BROADCAST;
}

static bool keeps_key(const mf_tensor *padding, int64_t batches, int64_t batch, int64_t query, int64_t key) {
  const int64_t *entries = padding->data, *strides = padding->strides;
  if (!padding->type) return true;
  if (padding->rank > 1)
    return entries[batch * strides[0] + (padding->rank == 3 ? query * strides[1] : 0) + key] > 0;
  return key < entries[batch] && (padding->shape[0] != 2 * batches || key >= entries[batches + batch]);
}

/* Adds the padding and causality to the mask, in float32's range. A later key gets the lowest float rather
 * than -inf, and the last query sees every key, however many there are. */
static mf_status add_masks(const mf_eval_call *call, mf_sdpa_args *args, const mf_tensor *padding) {
  bool causal = mf_node_int(call->node, "unidirectional") == 1;
  if (!causal && !padding->type) return MF_OK;
  MF_TRY(mf_heads_expand_mask(call, args, false, false));
  double filter = mf_node_float(call->node, "mask_filter_value"), *entry = args->mask.data;
  int64_t batches = args->mask.shape[0], queries = args->mask.shape[2], keys = args->mask.shape[3];
  int64_t rows = args->mask.shape[1] * queries, past = args->past_key.shape[2];
  for (int64_t row = 0; keys && row < batches * rows; row++)
    for (int64_t query = row % queries, key = 0; key < keys; key++, entry++) {
      if (causal && query < queries - 1 && key > past + query)
        *entry -= FLT_MAX;
      else if (!keeps_key(padding, batches, row / rows, query, key))
        *entry += filter;
      if (isinf((float)*entry)) *entry = copysign(INFINITY, *entry);
    }
  return MF_OK;
}

static void read_scale(const mf_node *node, mf_sdpa_args *args) {
  double scale = mf_node_float(node, "scale");
  args->scale = scale == 0 ? mf_sdpa_usual_scale(args) : scale;
}

static mf_status check_types(const mf_shape_call *call, unsigned integers) {
  MF_TRY(mf_require_type_in(call, 0, MF_ORT_FLOATS));
  MF_TRY(mf_require_same_type(call, ~integers));
  return mf_require_within(call, "num_heads", 1, INT32_MAX);
}

/* ---- MultiHeadAttention ---- */

enum { QUERY, KEY, VALUE, BIAS, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

/* onnxruntime silently ignores the past of a node that does not name both present outputs. */
static bool uses_past(const mf_node *node) {
  return mf_node_output(node, PRESENT_KEY) && mf_node_output(node, PRESENT_VALUE);
}

static mf_status check_layout(const mf_shape_call *call, mf_head_sizes *n) {
  if (!call->in[KEY] || !call->in[VALUE])
    return mf_refuse(call, "onnxruntime has no CPU kernel for packed inputs");
  int rank = call->in[KEY]->rank;
  MF_TRY(mf_require_rank(call, QUERY, 3, 3));
  if (rank >= 0) MF_TRY(mf_require_rank(call, VALUE, rank, rank));
  n->heads = n->kv_heads = mf_dim_of(mf_node_int(call->node, "num_heads"));
  MF_TRY(mf_require_heads(call, n));
  if (rank == 4 || call->in[PAST_KEY])
    MF_TRY(mf_require_equal(call, n->head_size, n->value_size,
                            "with a past or a key of 4 axes, the head sizes of key and value"));
  return mf_require_past(call, PAST_KEY, n);
}

static mf_status multi_head_shape(mf_shape_call *call) {
  mf_head_sizes n;
  MF_TRY(check_types(call, 1U << PADDING | 1U << PAST_LENGTH | 1U << INDIRECTION));
  MF_TRY(check_layout(call, &n));
  mf_sizes *sizes = call->sizes;
  mf_dim per_head = mf_dim_add(sizes, mf_dim_add(sizes, n.head_size, n.head_size), n.value_size);
  MF_TRY(MF_REQUIRE_SHAPE(call, BIAS, "bias", mf_dim_mul(sizes, n.heads, per_head)));
  /* With past_sequence_length, the past is a buffer of which only a part counts, and is the present too. */
  mf_dim buffer = mf_input_size(call, PAST_KEY, 2);
  if (call->in[PAST_LENGTH]) n.keys = mf_dim_unknown();
  MF_TRY(check_padding(call, PADDING, &n, false));
  MF_TRY(check_score_bias(call, SCORE_BIAS, &n));
  mf_shape_result(call, &n, 3);
  MF_SHAPE_SET(&call->out[SCORES], n.batch, n.heads, n.queries, n.keys);
  if (call->in[PAST_LENGTH]) n.keys = buffer;
  mf_shape_present(call, PRESENT_KEY, &n);
  return MF_OK;
}

static bool multi_head_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (call->in[PAST_LENGTH] || !mf_axes_heads(call, map, PAST_KEY, PRESENT_KEY)) return false;
  map_masks(call, map, PADDING, SCORE_BIAS);
  return true;
}

static bool multi_head_args(const mf_ports *ports, mf_sdpa_args *args) {
  const mf_node *node = ports->node;
  int64_t heads = mf_node_int(node, "num_heads");
  *args = mf_heads_args(ports, heads, heads);
  read_scale(node, args);
  args->mask = mf_port_in(ports, SCORE_BIAS);
  args->present_key = mf_port_out(ports, PRESENT_KEY);
  args->present_value = mf_port_out(ports, PRESENT_VALUE);
  if (uses_past(node)) {
    args->past_key = mf_port_in(ports, PAST_KEY);
    args->past_value = mf_port_in(ports, PAST_VALUE);
  }
  bool more = mf_node_input(node, BIAS) || mf_node_input(node, PADDING) || mf_node_input(node, PAST_LENGTH) ||
              mf_node_input(node, INDIRECTION) || mf_node_output(node, SCORES);
  return !more && mf_node_int(node, "unidirectional") != 1 &&
         (uses_past(node) || !mf_node_input(node, PAST_KEY));
}

/* The bias of a key or value of 4 axes is silently ignored. */
static mf_status add_bias(const mf_eval_call *call, mf_sdpa_args *args) {
  mf_tensor *parts[] = {&args->q, &args->k, &args->v};
  int64_t start = 0;
  for (int input = QUERY; input <= VALUE && call->in[input].rank == 3; input++) {
    const mf_tensor *given = &call->in[input];
    mf_tensor bias = mf_tensor_slice(&call->in[BIAS], 0, start, given->shape[2]), sum;
    MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 3, given->shape, &sum));
    MF_ZIP(double, &sum, double, given, &bias, a + b);
    *parts[input] = mf_split_heads(&sum, parts[input]->shape[1]);
    start += given->shape[2];
  }
  return MF_OK;
}

static mf_status multi_head_eval(mf_eval_call *call) {
  if (call->in[PAST_LENGTH].type || call->in[INDIRECTION].type)
    return mf_decline(call, "past_sequence_length and cache_indirection have no evaluator");
  mf_ports ports = mf_ports_of(call);
  mf_sdpa_args args;
  multi_head_args(&ports, &args);
  bool spans_past = args.mask.type || call->in[PADDING].rank > 1 || args.present_key.type ||
                    args.present_value.type || call->out[SCORES].type;
  if (call->in[PAST_KEY].shape[2] > 0 && !uses_past(call->node) && spans_past)
    return mf_refuse(call,
                     "without both present outputs, onnxruntime ignores the past and misreads the rest");
  if (call->in[BIAS].type) MF_TRY(add_bias(call, &args));
  MF_TRY(add_masks(call, &args, &call->in[PADDING]));
  return mf_heads_attend(call, &args, &call->out[SCORES], MF_SCORES_MASKED);
}

/* ---- Attention, which projects its input to query, key and value first ---- */

enum { INPUT, WEIGHTS, WEIGHT_BIAS, MASK_INDEX, PAST, PROJECTED_SCORE_BIAS, SHARED_LENGTH };
enum { PRESENT = 1 };

/* The hidden sizes of query, key and value. */
static mf_status read_hidden_sizes(const mf_shape_call *call, mf_dim hidden[3]) {
  const mf_attr *given = mf_node_attr(call->node, "qkv_hidden_sizes");
  mf_dim all = mf_input_size(call, WEIGHTS, 1);
  if (!given) {
    MF_TRY(mf_require_quotient(call, all, mf_dim_of(3), "the columns of weights and 3", hidden));
    hidden[1] = hidden[2] = hidden[0];
    return MF_OK;
  }
  if (given->count != 3 || given->ints[0] != given->ints[1] || given->ints[0] < 0 || given->ints[2] < 0)
    return mf_refuse(call, "qkv_hidden_sizes must be three sizes, of which the first two are equal");
  for (int i = 0; i < 3; i++) hidden[i] = mf_dim_of(given->ints[i]);
  mf_dim sum = mf_dim_add(call->sizes, mf_dim_add(call->sizes, hidden[0], hidden[1]), hidden[2]);
  if (mf_dim_is_unknown(sum)) return mf_refuse(call, "qkv_hidden_sizes are too large");
  return mf_require_equal(call, all, sum, "the columns of weights and the sum of qkv_hidden_sizes");
}

static mf_status check_projected_options(const mf_shape_call *call) {
  if (!call->in[WEIGHT_BIAS]) return mf_refuse(call, "onnxruntime crashes without the input bias");
  if (mf_node_int(call->node, "do_rotary"))
    return mf_refuse(call, "onnxruntime has no CPU kernel for do_rotary");
  if (call->in[PAST] && call->in[PROJECTED_SCORE_BIAS])
    return mf_refuse(call, "past cannot go with attention_bias");
  if (call->in[PAST] && !mf_node_output(call->node, PRESENT))
    return mf_refuse(call, "past needs the output present");
  return check_types(call, 1U << MASK_INDEX | 1U << SHARED_LENGTH);
}

static mf_status projected_shape(mf_shape_call *call) {
  MF_TRY(check_projected_options(call));
  MF_TRY(mf_require_rank(call, INPUT, 3, 3));
  MF_TRY(MF_REQUIRE_SHAPE(call, WEIGHTS, "weights", mf_input_size(call, INPUT, 2), mf_dim_unknown()));
  MF_TRY(MF_REQUIRE_SHAPE(call, WEIGHT_BIAS, "bias", mf_input_size(call, WEIGHTS, 1)));
  mf_head_sizes n = {.batch = mf_input_size(call, INPUT, 0),
                     .heads = mf_dim_of(mf_node_int(call->node, "num_heads")),
                     .queries = mf_input_size(call, INPUT, 1)};
  mf_dim hidden[3], past = call->in[PAST] ? mf_input_size(call, PAST, 3) : mf_dim_of(0);
  MF_TRY(read_hidden_sizes(call, hidden));
  MF_TRY(mf_require_quotient(call, hidden[0], n.heads, "the hidden size and num_heads", &n.head_size));
  MF_TRY(mf_require_quotient(call, hidden[2], n.heads, "the value's size and num_heads", &n.value_size));
  if (mf_node_output(call->node, PRESENT))
    MF_TRY(
        mf_require_equal(call, n.head_size, n.value_size, "with present, the head sizes of key and value"));
  MF_TRY(MF_REQUIRE_SHAPE(call, PAST, "past", mf_dim_of(2), n.batch, n.heads, past, n.head_size));
  bool shared = mf_node_int(call->node, "past_present_share_buffer");
  n.keys = shared ? mf_dim_unknown() : mf_dim_add(call->sizes, past, n.queries);
  MF_TRY(check_padding(call, MASK_INDEX, &n, true));
  MF_TRY(check_score_bias(call, PROJECTED_SCORE_BIAS, &n));
  mf_shape_result(call, &n, 3);
  MF_SHAPE_SET(&call->out[PRESENT], mf_dim_of(2), n.batch, n.heads, shared ? past : n.keys, n.head_size);
  return MF_OK;
}

/* Queries and keys are the same positions, so without a past they are one axis. */
static bool projected_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (call->in[INPUT]->rank != 3 || call->in[PAST] || mf_node_output(call->node, PRESENT)) return false;
  int hidden = MF_HEADS_T;
  mf_axes_labels(map, hidden + 1);
  map_masks(call, map, MASK_INDEX, PROJECTED_SCORE_BIAS);
  for (int input = MASK_INDEX; input <= PROJECTED_SCORE_BIAS; input++)
    for (int axis = 0; axis < 4; axis++)
      if (map->inputs[input][axis].label == MF_HEADS_T) map->inputs[input][axis].label = MF_HEADS_S;
  MF_AXES_SET(map->inputs[INPUT], MF_HEADS_B, MF_HEADS_S, hidden);
  MF_AXES_SET(map->inputs[WEIGHTS], hidden);
  MF_AXES_SET(map->outputs[RESULT], MF_HEADS_B, MF_HEADS_S);
  map->output_ranks[RESULT] = 3;
  return true;
}

/* The keys (0) or values (1) of a [2,B,H,T,D] tensor, which may be absent. */
static mf_tensor half_of(const mf_tensor *both, int which) {
  if (!both->type) return *both;
  return mf_tensor_over(mf_tensor_slice(both, 0, which, 1).data, both->type, 4, both->shape + 1);
}

/* `all` is the projection: query, key and value side by side. */
static mf_sdpa_args projected_args(const mf_ports *ports, const mf_tensor *all) {
  int64_t values = ports->outputs[RESULT].shape[2], keys = (all->shape[2] - values) / 2;
  int64_t heads = mf_node_int(ports->node, "num_heads");
  mf_tensor parts[3], past = mf_port_in(ports, PAST), present = mf_port_out(ports, PRESENT);
  for (int i = QUERY; i <= VALUE; i++)
    parts[i] = mf_tensor_slice(all, 2, i * keys, i == VALUE ? values : keys);
  mf_sdpa_args args = mf_heads_args(&(mf_ports){ports->node, parts, ports->outputs}, heads, heads);
  read_scale(ports->node, &args);
  args.mask = mf_port_in(ports, PROJECTED_SCORE_BIAS);
  args.past_key = half_of(&past, 0);
  args.past_value = half_of(&past, 1);
  args.present_key = half_of(&present, 0);
  args.present_value = half_of(&present, 1);
  return args;
}

static mf_status projected_eval(mf_eval_call *call) {
  if (mf_node_int(call->node, "past_present_share_buffer"))
    return mf_decline(call, "past_present_share_buffer has no evaluator");
  const int64_t *shape = call->in[INPUT].shape;
  mf_tensor all;
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 3, (int64_t[]){shape[0], shape[1], call->in[WEIGHTS].shape[1]},
                         &all));
  MF_TRY(mf_multiply(call, &all, &call->in[INPUT], &call->in[WEIGHTS]));
  mf_add_into(&all, &call->in[WEIGHT_BIAS]);
  mf_ports ports = mf_ports_of(call);
  mf_sdpa_args args = projected_args(&ports, &all);
  MF_TRY(add_masks(call, &args, &call->in[MASK_INDEX]));
  return mf_heads_attend(call, &args, NULL, MF_SCORES_MASKED);
}

/* ---- Kernels ---- */

static mf_status multi_head_run(mf_task *task) { return mf_run_attention(task, multi_head_args); }

/* A matrix product with a bias, and attention on views of its result. */
static mf_status projected_run(mf_task *task) {
  const mf_node *node = task->node;
  const mf_tensor *x = &task->in[INPUT], *weights = &task->in[WEIGHTS];
  if (mf_node_input(node, MASK_INDEX) || mf_node_int(node, "unidirectional") == 1 ||
      mf_node_int(node, "past_present_share_buffer"))
    return mf_task_evaluate(task);
  MF_TRY(mf_task_outputs(task));
  int64_t shape[] = {x->shape[0], x->shape[1], weights->shape[1]};
  mf_tensor all = mf_tensor_over(NULL, x->type, 3, shape), bias;
  MF_TRY(mf_task_allocate(task, &all));
  mf_sdpa_args args = projected_args(&(mf_ports){node, task->in, task->out}, &all);
  if (!mf_sdpa_has_one_type(&args) || !mf_tensor_broadcast(&task->in[WEIGHT_BIAS], 3, shape, &bias))
    return mf_task_evaluate(task);
  mf_matmul_part part = {.b = *weights, .addend = bias, .alpha = 1, .beta = 1, .y = all};
  MF_TRY(mf_task_multiply(task, &(mf_matmul_args){.a = *x, .parts = &part, .part_count = 1}));
  return mf_sdpa(&args, task->parallel, task->err);
}

static const mf_kernel multi_head_kernel = {.declines = mf_attention_declines, .run = multi_head_run};
static const mf_kernel projected_kernel = {.run = projected_run};

#define COMMON_ATTRS                                                                                         \
  MF_ATTR("num_heads", INT, .required = true), MF_FLOAT_ATTR("scale", 0), MF_INT_ATTR("unidirectional", 0),  \
      MF_FLOAT_ATTR("mask_filter_value", -10000)

const mf_op mf_ort_attention_ops[] = {
    {MF_MS_OP("MultiHeadAttention", 1, 10, 1, 4), MF_ATTRS(COMMON_ATTRS), .flags = MF_OP_HEAVY,
     .kind = MF_KIND_ATTENTION,
     MF_ROLES(MF_ROLE(PADDING, MASK), MF_ROLE(SCORE_BIAS, MASK), MF_ROLE(PAST_KEY, PAST)),
     .kernel = &multi_head_kernel, .shape = multi_head_shape, .axes = multi_head_axes,
     .eval = multi_head_eval},
    {MF_MS_OP("Attention", 2, 7, 1, 2),
     MF_ATTRS(COMMON_ATTRS, MF_ATTR("qkv_hidden_sizes", INTS), MF_INT_ATTR("do_rotary", 0),
              MF_INT_ATTR("past_present_share_buffer", 0), MF_INT_ATTR("rotary_embedding_dim", 0)),
     .flags = MF_OP_HEAVY, .kind = MF_KIND_ATTENTION,
     MF_ROLES(MF_ROLE(MASK_INDEX, MASK), MF_ROLE(PROJECTED_SCORE_BIAS, MASK)), .kernel = &projected_kernel,
     .shape = projected_shape, .axes = projected_axes, .eval = projected_eval},
    MF_END_OF_OPS};
