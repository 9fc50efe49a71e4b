/* What the attention ops share: the sizes, axes and views of their heads, and their masks. */
#include "ops/standard/heads.h"

#include "ops/fast/attention.h"

enum { QUERY, KEY, VALUE };

/* ---- Shapes ---- */

mf_dim mf_input_size(const mf_shape_call *call, int input, int axis) {
  const mf_facts *given = call->in[input];
  return given && axis >= 0 && axis < given->rank ? given->dims[axis] : mf_dim_unknown();
}

/* Requires that a size is the one seen before, and keeps the plainer of the two. */
static mf_status agree(const mf_shape_call *call, mf_dim *known, mf_dim size, const char *what) {
  if (mf_dim_is_unknown(size)) return MF_OK;
  if (!mf_dim_is_unknown(*known)) MF_TRY(mf_require_equal(call, *known, size, what));
  if (mf_dim_is_unknown(*known) || mf_dim_is_fixed(size)) *known = size;
  return MF_OK;
}

static mf_status read_heads(const mf_shape_call *call, int input, mf_head_sizes *n) {
  MF_TRY(mf_require_rank(call, input, 3, 4));
  if (call->in[input]->rank < 0) return MF_OK;
  const mf_dim *dims = call->in[input]->dims;
  bool packed = call->in[input]->rank == 3;
  mf_dim *heads = input == QUERY ? &n->heads : &n->kv_heads, size;
  if (packed) {
    MF_TRY(mf_require_quotient(call, dims[2], *heads, "a hidden size and its number of heads", &size));
  } else {
    MF_TRY(agree(call, heads, dims[1], "the numbers of heads"));
    size = dims[3];
  }
  MF_TRY(agree(call, &n->batch, dims[0], "the batch sizes"));
  MF_TRY(agree(call, input == QUERY ? &n->queries : &n->new_keys, dims[packed ? 1 : 2],
               "the lengths of key and value"));
  return agree(call, input == VALUE ? &n->value_size : &n->head_size, size,
               "the head sizes of query and key");
}

mf_status mf_require_heads(const mf_shape_call *call, mf_head_sizes *n) {
  n->batch = n->queries = n->new_keys = n->keys = n->head_size = n->value_size = mf_dim_unknown();
  for (int input = QUERY; input <= VALUE; input++) MF_TRY(read_heads(call, input, n));
  mf_hint_if_named_alike(call, n->heads, n->kv_heads);
  bool fixed = mf_dim_is_fixed(n->heads) && mf_dim_is_fixed(n->kv_heads);
  int64_t heads = n->heads.constant, kv_heads = n->kv_heads.constant;
  if (fixed && (kv_heads > 0 ? heads % kv_heads : heads))
    return mf_refuse(call, "the %" PRId64 " query heads are no multiple of the %" PRId64 " key heads", heads,
                     kv_heads);
  return MF_OK;
}

mf_status mf_require_past(const mf_shape_call *call, int past, mf_head_sizes *n) {
  if (!call->in[past] != !call->in[past + 1])
    return mf_refuse(call, "past_key and past_value must be given together");
  mf_dim length = call->in[past] ? mf_input_size(call, past, 2) : mf_dim_of(0);
  MF_TRY(MF_REQUIRE_SHAPE(call, past, "past_key", n->batch, n->kv_heads, length, n->head_size));
  MF_TRY(MF_REQUIRE_SHAPE(call, past + 1, "past_value", n->batch, n->kv_heads, length, n->value_size));
  n->keys = mf_dim_add(call->sizes, length, n->new_keys);
  return MF_OK;
}

void mf_shape_result(const mf_shape_call *call, const mf_head_sizes *n, int rank) {
  if (rank == 4) MF_SHAPE_SET(call->out, n->batch, n->heads, n->queries, n->value_size);
  if (rank == 3)
    MF_SHAPE_SET(call->out, n->batch, n->queries, mf_dim_mul(call->sizes, n->heads, n->value_size));
}

void mf_shape_present(const mf_shape_call *call, int present, const mf_head_sizes *n) {
  MF_SHAPE_SET(&call->out[present], n->batch, n->kv_heads, n->keys, n->head_size);
  MF_SHAPE_SET(&call->out[present + 1], n->batch, n->kv_heads, n->keys, n->value_size);
}

/* ---- Axis maps ---- */

static void map_heads(mf_axis *axes, int rank, bool labelled, mf_axis_role heads, mf_axis length, int size) {
  MF_AXES_SET(axes, MF_HEADS_B);
  axes[rank - 2] = length;
  if (!labelled) return;
  axes[1] = (mf_axis){MF_HEADS_H, heads};
  axes[3] = (mf_axis){size, MF_AXIS_SAME};
}

bool mf_axes_heads(const mf_shape_call *call, mf_axis_map *map, int past, int present) {
  for (int input = QUERY; input <= VALUE; input++)
    if (!call->in[input] || call->in[input]->rank < 3 || call->in[input]->rank > 4) return false;
  int rank = map->output_ranks[0] = call->in[QUERY]->rank;
  bool labelled = rank == 4;
  mf_axis queries = {MF_HEADS_S, MF_AXIS_SAME}, all_keys = {MF_HEADS_T, MF_AXIS_SAME};
  mf_axis keys = {MF_HEADS_T, call->in[past] ? MF_AXIS_PART : MF_AXIS_SAME};
  mf_axes_labels(map, labelled ? MF_HEADS_LABELS : MF_HEADS_D);
  map_heads(map->inputs[QUERY], rank, labelled, MF_AXIS_SAME, queries, MF_HEADS_D);
  map_heads(map->outputs[0], rank, labelled, MF_AXIS_SAME, queries, MF_HEADS_DV);
  for (int i = 0; i < 2; i++) {
    int size = i ? MF_HEADS_DV : MF_HEADS_D;
    map_heads(map->inputs[KEY + i], call->in[KEY + i]->rank, labelled, MF_AXIS_GROUPED, keys, size);
    if (call->in[past + i]) map_heads(map->inputs[past + i], 4, labelled, MF_AXIS_GROUPED, keys, size);
    if (!mf_node_output(call->node, present + i)) continue;
    map_heads(map->outputs[present + i], 4, labelled, MF_AXIS_GROUPED, all_keys, size);
    map->output_ranks[present + i] = 4;
  }
  return true;
}

bool mf_axes_scores(const mf_shape_call *call, mf_axis_map *map, int input) {
  if (!mf_axes_fit(call, map, input, MF_HEADS_B, 4)) return false;
  if (call->in[input] && call->in[input]->rank >= 3 && call->in[QUERY]->rank == 3)
    map->inputs[input][call->in[input]->rank - 3].label = MF_AXIS_NONE;
  return true;
}

/* ---- Evaluation ---- */

mf_sdpa_args mf_heads_args(const mf_ports *ports, int64_t heads, int64_t kv_heads) {
  mf_sdpa_args args = mf_sdpa_defaults();
  args.q = mf_split_heads(&ports->inputs[QUERY], heads);
  args.k = mf_split_heads(&ports->inputs[KEY], kv_heads);
  args.v = mf_split_heads(&ports->inputs[VALUE], kv_heads);
  args.y = mf_split_heads(ports->outputs, heads);
  args.scale = mf_sdpa_usual_scale(&args);
  return args;
}

mf_status mf_heads_expand_mask(const mf_eval_call *call, mf_sdpa_args *args, bool boolean, bool pad) {
  mf_tensor given = args->mask, repeated;
  int64_t heads = given.rank >= 3 ? given.shape[given.rank - 3] : 1;
  int64_t keys = args->past_key.shape[2] + args->k.shape[2];
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 4, (int64_t[]){args->q.shape[0], heads, args->q.shape[2], keys},
                         &args->mask));
  if (!given.type) return MF_OK;
  mf_fill(&args->mask, -INFINITY);
  mf_tensor covered =
      mf_tensor_slice(&args->mask, 3, 0, pad && given.rank ? given.shape[given.rank - 1] : keys);
  if (!mf_tensor_broadcast(&given, 4, covered.shape, &repeated))
    return mf_refuse(call, "the mask does not broadcast to the scores");
  mf_tensor_copy(&covered, &repeated);
  if (boolean) MF_ZIP(double, &covered, double, &covered, &covered, a != 0 && b != 0 ? 0 : -INFINITY);
  return MF_OK;
}

mf_status mf_heads_attend(const mf_eval_call *call, const mf_sdpa_args *args, const mf_tensor *scores,
                          mf_scores_stage stage) {
  if (scores && scores->type) return mf_sdpa_reference(args, scores, stage, call->err);
  const mf_evaluator *evaluator = call->evaluator;
  return evaluator->task ? mf_attend_wide(evaluator->task, args)
                         : mf_sdpa_reference(args, NULL, stage, call->err);
}
