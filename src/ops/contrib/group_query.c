/* com.microsoft's GroupQueryAttention, as onnxruntime's CPU kernel computes and refuses it. Each item of the
 * batch has its own number of keys, and the present is a buffer with zeros after them. */
#include "ops/fast/attention.h"
#include "ops/standard/heads.h"
#include "ops/standard/rotary.h"

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEY,
  PAST_VALUE,
  LAST_KEYS,
  TOTAL,
  COS,
  SIN,
  POSITIONS,
  BIAS,
  SINKS,
  K_SCALE,
  V_SCALE
};
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

static mf_status check_types(const mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, QUERY, MF_ORT_FLOATS));
  MF_TRY(mf_require_same_type(
      call, ~(1U << LAST_KEYS | 1U << TOTAL | 1U << POSITIONS | 1U << K_SCALE | 1U << V_SCALE)));
  MF_TRY(mf_require_type_in(call, LAST_KEYS, MF_TYPE_BIT(MF_INT32)));
  MF_TRY(mf_require_type_in(call, TOTAL, MF_TYPE_BIT(MF_INT32)));
  return mf_require_type_in(call, POSITIONS, MF_TYPE_BIT(MF_INT64));
}

static mf_status require_multiple(const mf_shape_call *call, mf_dim size, int64_t of, const char *name) {
  if (!mf_dim_is_fixed(size) || (size.constant > 0 && size.constant % of == 0)) return MF_OK;
  return mf_refuse(call, "%s is %" PRId64 ", but must be a multiple of %" PRId64, name, size.constant, of);
}

/* Without key and value, the query holds all three, side by side. */
static mf_status read_sizes(const mf_shape_call *call, mf_head_sizes *n) {
  MF_TRY(mf_require_within(call, "num_heads", 1, INT32_MAX));
  MF_TRY(mf_require_within(call, "kv_num_heads", 1, INT32_MAX));
  int64_t heads = mf_node_int(call->node, "num_heads"), kv_heads = mf_node_int(call->node, "kv_num_heads");
  MF_TRY(require_multiple(call, mf_dim_of(heads), kv_heads, "num_heads"));
  MF_TRY(mf_require_rank(call, QUERY, 3, 3));
  if (!call->in[KEY] != !call->in[VALUE]) return mf_refuse(call, "key and value must be given together");
  *n = (mf_head_sizes){mf_input_size(call, QUERY, 0), mf_dim_of(heads), mf_dim_of(kv_heads),
                       .queries = mf_input_size(call, QUERY, 1)};
  MF_TRY(mf_require_quotient(call, mf_input_size(call, QUERY, 2),
                             mf_dim_of(call->in[KEY] ? heads : heads + 2 * kv_heads),
                             "the hidden size and its number of heads", &n->head_size));
  n->value_size = n->head_size;
  n->new_keys = n->queries;
  mf_dim hidden = mf_dim_mul(call->sizes, n->kv_heads, n->head_size);
  MF_TRY(MF_REQUIRE_SHAPE(call, KEY, "key", n->batch, n->queries, hidden));
  MF_TRY(MF_REQUIRE_SHAPE(call, VALUE, "value", n->batch, n->queries, hidden));
  return require_multiple(call, n->head_size, 8, "the head size");
}

static mf_status check_rotation(const mf_shape_call *call, const mf_head_sizes *n, mf_dim total) {
  if (!call->in[COS] != !call->in[SIN] || (!call->in[COS] && mf_node_int(call->node, "do_rotary") == 1))
    return mf_refuse(call, "do_rotary needs cos_cache and sin_cache, which go together");
  mf_dim any = mf_dim_unknown(), width = mf_input_size(call, COS, 1);
  MF_TRY(MF_REQUIRE_SHAPE(call, POSITIONS, "position_ids", n->batch, n->queries));
  if (!call->in[COS]) return MF_OK;
  MF_TRY(require_multiple(call, n->head_size, 16, "with rotary tables, the head size"));
  MF_TRY(require_multiple(call, width, 8, "the width of cos_cache"));
  if (mf_dim_at_most(call->sizes, mf_dim_add(call->sizes, width, width), n->head_size) == MF_NO)
    return mf_refuse(call, "cos_cache is wider than half a head");
  for (int input = COS; input <= SIN; input++) {
    MF_TRY(MF_REQUIRE_SHAPE(call, input, "a rotary table", any, width));
    if (mf_dim_at_most(call->sizes, total, mf_input_size(call, input, 0)) == MF_NO)
      return mf_refuse(call, "a rotary table is shorter than total_sequence_length");
  }
  return MF_OK;
}

static mf_status check_lengths(const mf_shape_call *call, const mf_head_sizes *n, mf_dim *total) {
  MF_TRY(MF_REQUIRE_SHAPE(call, LAST_KEYS, "seqlens_k", n->batch));
  MF_TRY(mf_require_rank(call, TOTAL, 0, 1));
  MF_TRY(mf_require_one_element(call, TOTAL, "total_sequence_length"));
  if (mf_input_dims(call, TOTAL, total, 1) != 1) *total = mf_dim_unknown();
  mf_sizes *sizes = call->sizes;
  if (mf_dim_at_most(sizes, mf_dim_of(1), *total) == MF_NO)
    return mf_refuse(call, "total_sequence_length must be positive");
  if (mf_dim_at_most(sizes, n->batch, mf_dim_of(1)) == MF_NO &&
      mf_dim_at_most(sizes, n->queries, mf_dim_of(1)) == MF_NO)
    MF_TRY(mf_require_equal(call, n->queries, *total,
                            "in a batch with several queries, their number and the total length"));
  return MF_OK;
}

static mf_status group_query_shape(mf_shape_call *call) {
  mf_head_sizes n;
  mf_dim total, any = mf_dim_unknown();
  if (!call->in[LAST_KEYS] || !call->in[TOTAL])
    return mf_refuse(call, "seqlens_k and total_sequence_length are needed");
  for (int output = RESULT; output <= PRESENT_VALUE; output++)
    if (!mf_node_output(call->node, output)) return mf_refuse(call, "the first three outputs are needed");
  MF_TRY(check_types(call));
  MF_TRY(read_sizes(call, &n));
  MF_TRY(mf_require_past(call, PAST_KEY, &n));
  MF_TRY(check_lengths(call, &n, &total));
  MF_TRY(check_rotation(call, &n, total));
  MF_TRY(MF_REQUIRE_SHAPE(call, BIAS, "attention_bias", any, any, n.queries, total));
  MF_TRY(mf_require_fits(call, BIAS, "attention_bias", 4, (mf_dim[]){n.batch, n.heads, any, any}));
  MF_TRY(MF_REQUIRE_SHAPE(call, SINKS, "head_sink", n.heads));
  n.keys = call->in[PAST_KEY] ? mf_dim_max(call->sizes, total, mf_input_size(call, PAST_KEY, 2)) : total;
  mf_shape_result(call, &n, 3);
  mf_shape_present(call, PRESENT_KEY, &n);
  MF_SHAPE_SET(&call->out[SCORES], n.batch, n.heads, n.queries, total);
  return MF_OK;
}

/* Lengths are also given as values, so only the batch has a label. */
static bool group_query_axes(const mf_shape_call *call, mf_axis_map *map) {
  static const int batched[] = {QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_KEYS, POSITIONS};
  int batch = mf_axes_labels(map, 1);
  for (int i = 0; i < MF_COUNT(batched); i++)
    if (call->in[batched[i]]) MF_AXES_SET(map->inputs[batched[i]], batch);
  if (call->in[BIAS]) mf_axes_run(map->inputs[BIAS], 1, batch, MF_AXIS_BROADCAST);
  for (int output = RESULT; output < call->output_count; output++) {
    MF_AXES_SET(map->outputs[output], batch);
    map->output_ranks[output] = output == RESULT ? 3 : 4;
  }
  return true;
}

/* ---- Evaluation, one item of the batch at a time ---- */

typedef struct {
  const mf_eval_call *call;
  int64_t index, past, keys; /* how many keys come from the past, and how many count in all */
  bool is_prompt;            /* the queries are the whole sequence, perhaps padded on the right */
} item;

static mf_tensor rows_of(const item *it, const mf_tensor *tensor, int64_t first, int64_t count) {
  mf_tensor one = mf_tensor_slice(tensor, 0, it->index, 1);
  return mf_tensor_slice(&one, 2, first, count);
}

/* A prompt counts on from the very first of position_ids, whatever the others are. */
static mf_status rotate(const item *it, mf_tensor *heads) {
  const mf_eval_call *call = it->call;
  const int64_t *positions = call->in[POSITIONS].data;
  mf_rotation how = {&call->in[COS], &call->in[SIN], .first = it->past, .pairs = call->in[COS].shape[1],
                     .interleaved = mf_node_int(call->node, "rotary_interleaved") == 1};
  if (positions && it->is_prompt) how.first = positions[0];
  if (positions && !it->is_prompt) how.positions = positions + it->index * heads->shape[2];
  mf_tensor given = *heads;
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 4, given.shape, heads));
  return mf_rotate(call, heads, &given, &how);
}

/* Writes the item's past and new rows to a present output, and leaves `heads` as the rows that count. */
static void fill_present(const item *it, int past_input, int output, mf_tensor *heads) {
  const mf_tensor *present = &it->call->out[output];
  mf_tensor all = rows_of(it, present, 0, it->past + heads->shape[2]), past = {0};
  if (it->past) past = rows_of(it, &it->call->in[past_input], 0, it->past);
  mf_sdpa_append(&all, &past, heads);
  *heads = rows_of(it, present, 0, it->keys);
}

/* A sink is one more score, whose weight goes nowhere. A smooth softmax has a sink of 0. */
static void drain_sinks(const mf_eval_call *call, const mf_sdpa_args *args) {
  mf_tensor zero = mf_tensor_over(&(double){0}, MF_FLOAT64, 0, NULL);
  mf_tensor sinks = call->in[SINKS].type ? MF_RESHAPED(&call->in[SINKS], args->q.shape[1], 1, 1) : zero;
  mf_tensor kept = MF_RESHAPED(&args->logsumexp, args->q.shape[1], args->q.shape[2], 1);
  MF_ZIP(double, &kept, double, &kept, &sinks, 1 / (1 + exp(b - a)));
  MF_ZIP(double, &args->y, double, &args->y, &kept, (a * b));
}

static mf_status attend_item(const item *it, mf_sdpa_args args) {
  const mf_eval_call *call = it->call;
  mf_tensor *const batched[] = {&args.q, &args.k, &args.v, &args.y};
  for (int i = 0; i < MF_COUNT(batched); i++) *batched[i] = mf_tensor_slice(batched[i], 0, it->index, 1);
  if (mf_node_int(call->node, "do_rotary") == 1) {
    MF_TRY(rotate(it, &args.q));
    MF_TRY(rotate(it, &args.k));
  }
  fill_present(it, PAST_KEY, PRESENT_KEY, &args.k);
  fill_present(it, PAST_VALUE, PRESENT_VALUE, &args.v);
  if (args.mask.type) {
    args.mask = mf_tensor_slice(&args.mask, 0, args.mask.shape[0] == 1 ? 0 : it->index, 1);
    args.mask.shape[3] = it->keys;
  }
  args.offset = it->past;
  MF_TRY(mf_heads_attend(call, &args, NULL, MF_SCORES_SCALED));
  if (args.logsumexp.type) drain_sinks(call, &args);
  return MF_OK;
}

static mf_status describe(const mf_eval_call *call, mf_sdpa_args *args) {
  const mf_node *node = call->node;
  int64_t heads = mf_node_int(node, "num_heads"), kv_heads = mf_node_int(node, "kv_num_heads");
  int64_t size = call->out[PRESENT_KEY].shape[3];
  mf_tensor parts[] = {call->in[QUERY], call->in[KEY], call->in[VALUE]};
  if (!parts[KEY].type) {
    parts[QUERY] = mf_tensor_slice(call->in, 2, 0, heads * size);
    parts[KEY] = mf_tensor_slice(call->in, 2, heads * size, kv_heads * size);
    parts[VALUE] = mf_tensor_slice(call->in, 2, (heads + kv_heads) * size, kv_heads * size);
  }
  *args = mf_heads_args(&(mf_ports){node, parts, call->out}, heads, kv_heads);
  if (mf_node_float(node, "scale") != 0) args->scale = mf_node_float(node, "scale");
  args->softcap = fmax(mf_node_float(node, "softcap"), 0);
  args->mask = call->in[BIAS];
  args->causal = true;
  args->window = mf_max(mf_node_int(node, "local_window_size"), 0);
  if (!call->in[SINKS].type && mf_node_int(node, "smooth_softmax") != 1) return MF_OK;
  args->dead_row = MF_DEAD_ROW_RUNTIME;
  return mf_eval_scratch(call, MF_FLOAT64, 3, (int64_t[]){1, heads, args->q.shape[2]}, &args->logsumexp);
}

static mf_status group_query_eval(mf_eval_call *call) {
  if (call->out[SCORES].type || call->in[K_SCALE].type || call->in[V_SCALE].type ||
      mf_node_int(call->node, "local_window_size") == 0)
    return mf_decline(call, "output_qk, a quantized cache and a window of 0 have no evaluator");
  mf_sdpa_args args;
  MF_TRY(describe(call, &args));
  int64_t queries = args.q.shape[2], total = mf_tensor_int(&call->in[TOTAL], 0);
  for (item it = {call, .is_prompt = queries == total}; it.index < args.q.shape[0]; it.index++) {
    int64_t last = mf_tensor_int(&call->in[LAST_KEYS], it.index);
    it.keys = last + 1;
    it.past = it.is_prompt ? 0 : it.keys - queries;
    if (last < 0 || last >= total || it.past < 0 || it.past > call->in[PAST_KEY].shape[2])
      return mf_refuse(call, "seqlens_k holds %" PRId64 ", which does not suit the lengths given", last);
    MF_TRY(attend_item(&it, args));
  }
  return MF_OK;
}

static const mf_kernel kernel = {.declines = mf_attention_declines, .run = mf_task_evaluate};

const mf_op mf_group_query_ops[] = {
    {MF_MS_OP("GroupQueryAttention", 1, 14, 3, 4),
     MF_ATTRS(MF_ATTR("num_heads", INT, .required = true), MF_ATTR("kv_num_heads", INT, .required = true),
              MF_FLOAT_ATTR("scale", 0), MF_FLOAT_ATTR("softcap", 0),
              MF_INT_ATTR("local_window_size", -1, .is_distance = true), MF_INT_ATTR("do_rotary", 0),
              MF_INT_ATTR("rotary_interleaved", 0), MF_INT_ATTR("smooth_softmax", -1),
              MF_INT_ATTR("qk_output", 0), MF_STRING_ATTR("k_quant_type", "NONE"),
              MF_STRING_ATTR("v_quant_type", "NONE"), MF_ATTR("kv_cache_bit_width", INT)),
     .flags = MF_OP_HEAVY, .kind = MF_KIND_ATTENTION,
     MF_ROLES(MF_ROLE(PAST_KEY, PAST), MF_ROLE(LAST_KEYS, LAST_KEY), MF_ROLE(TOTAL, KEY_COUNT),
              MF_ROLE(POSITIONS, POSITION, .table = COS), MF_ROLE(BIAS, MASK)),
     .kernel = &kernel, .shape = group_query_shape, .axes = group_query_axes, .eval = group_query_eval},
    MF_END_OF_OPS};
