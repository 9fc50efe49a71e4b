/* The arguments of attention: their defaults, their validation and the shapes that follow from them. */
#include "kernels/attention/sdpa_args.h"

#include "base/isolate.h"

#include <inttypes.h>
#include <math.h>

/* Keeps every sum of a position, an offset and a window within int64. */
#define MAX_POSITION (INT64_C(1) << 61)

mf_sdpa_args mf_sdpa_defaults(void) { return (mf_sdpa_args){.scale = 1, .mask_fill = -INFINITY}; }

double mf_sdpa_usual_scale(const mf_sdpa_args *args) {
  MF_STANDARD_ENVIRONMENT;
  return args->q.shape[3] > 0 ? 1 / sqrt((double)args->q.shape[3]) : 1;
}

int64_t mf_sdpa_end_offset(const mf_sdpa_args *args) {
  uint64_t past = args->past_key.type ? (uint64_t)args->past_key.shape[2] : 0;
  return (int64_t)(past + (uint64_t)args->k.shape[2] - (uint64_t)args->q.shape[2]);
}

mf_status mf_check_tensor(const char *name, const mf_tensor *tensor, mf_error *err) {
  if (!tensor->type) return mf_fail(err, MF_EINVAL, "%s is missing", name);
  if (mf_shape_check(tensor->rank, tensor->shape, err) != MF_OK) return mf_error_prefix(err, "%s", name);
  if (!tensor->data && mf_tensor_count(tensor) > 0) return mf_fail(err, MF_EINVAL, "%s has no data", name);
  return MF_OK;
}

mf_status mf_check_shape(const char *name, const mf_tensor *tensor, int rank, const int64_t *shape,
                         mf_error *err) {
  MF_TRY(mf_check_tensor(name, tensor, err));
  bool same = tensor->rank == rank;
  for (int axis = 0; same && axis < rank; axis++) same = tensor->shape[axis] == shape[axis];
  if (same) return MF_OK;
  return mf_fail(err, MF_EINVAL, "%s has shape %s, but the other inputs call for %s", name,
                 mf_shape_text(tensor->rank, tensor->shape).text, mf_shape_text(rank, shape).text);
}

mf_status mf_check_type(const char *name, const mf_tensor *tensor, mf_type type, mf_error *err) {
  if (!tensor->type || tensor->type == type) return MF_OK;
  return mf_fail(err, MF_EINVAL, "%s is %s, but must be %s", name, mf_type_name(tensor->type),
                 mf_type_name(type));
}

mf_status mf_check_broadcast(const char *name, const mf_tensor *tensor, const int64_t scores[4],
                             mf_error *err) {
  mf_tensor view;
  MF_TRY(mf_check_tensor(name, tensor, err));
  if (mf_tensor_broadcast(tensor, 4, scores, &view)) return MF_OK;
  return mf_fail(err, MF_EINVAL, "%s has shape %s, which does not broadcast to the scores' %s", name,
                 mf_shape_text(tensor->rank, tensor->shape).text, mf_shape_text(4, scores).text);
}

static mf_status check_rank_4(const char *name, const mf_tensor *tensor, mf_error *err) {
  MF_TRY(mf_check_tensor(name, tensor, err));
  if (tensor->rank == 4) return MF_OK;
  return mf_fail(err, MF_EINVAL, "%s has shape %s, but must have 4 axes: batch, heads, length, size", name,
                 mf_shape_text(tensor->rank, tensor->shape).text);
}

static mf_status check_options(const mf_sdpa_args *args, mf_error *err) {
  if (!(args->softcap >= 0) || isinf(args->softcap))
    return mf_fail(err, MF_EINVAL, "softcap is %g, but must be finite and not negative", args->softcap);
  if (args->window < 0 || args->window > MAX_POSITION)
    return mf_fail(err, MF_EINVAL, "window is %" PRId64 ", but must be within 0 to 2^61", args->window);
  if (args->window && !args->causal) return mf_fail(err, MF_EINVAL, "window needs causal");
  if (args->offset < -MAX_POSITION || args->offset > MAX_POSITION)
    return mf_fail(err, MF_EINVAL, "offset is %" PRId64 ", but must be within -2^61 to 2^61", args->offset);
  if ((unsigned)args->dead_row > MF_DEAD_ROW_RUNTIME)
    return mf_fail(err, MF_EINVAL, "dead_row is %d, which is no mf_dead_row", (int)args->dead_row);
  return MF_OK;
}

static mf_status check_inputs(const mf_sdpa_args *args, mf_sdpa_sizes *n, mf_error *err) {
  MF_TRY(check_rank_4("q", &args->q, err));
  MF_TRY(check_rank_4("k", &args->k, err));
  MF_TRY(check_rank_4("v", &args->v, err));
  const int64_t *q = args->q.shape, *k = args->k.shape, *v = args->v.shape;
  MF_TRY(mf_check_shape("k", &args->k, 4, (int64_t[]){q[0], k[1], k[2], q[3]}, err));
  MF_TRY(mf_check_shape("v", &args->v, 4, (int64_t[]){q[0], k[1], k[2], v[3]}, err));
  if (k[1] ? q[1] % k[1] : q[1])
    return mf_fail(err, MF_EINVAL, "q has %" PRId64 " heads, which is no multiple of the %" PRId64 " of k",
                   q[1], k[1]);
  int64_t past = 0;
  if (args->past_key.type || args->past_value.type) {
    MF_TRY(check_rank_4("past_key", &args->past_key, err));
    past = args->past_key.shape[2];
    MF_TRY(mf_check_shape("past_key", &args->past_key, 4, (int64_t[]){q[0], k[1], past, q[3]}, err));
    MF_TRY(mf_check_shape("past_value", &args->past_value, 4, (int64_t[]){q[0], k[1], past, v[3]}, err));
  }
  *n = (mf_sdpa_sizes){.batch = q[0],
                       .heads = q[1],
                       .kv_heads = k[1],
                       .queries = q[2],
                       .past = past,
                       .keys = past + k[2],
                       .head_size = q[3],
                       .value_size = v[3]};
  if (args->mask.type)
    MF_TRY(mf_check_broadcast("mask", &args->mask, (int64_t[]){q[0], q[1], q[2], n->keys}, err));
  return check_options(args, err);
}

static const char *const output_names[] = {"y", "logsumexp", "present_key", "present_value"};

static void describe_outputs(mf_type type, const mf_sdpa_sizes *n, mf_tensor *outputs) {
  const int64_t y[] = {n->batch, n->heads, n->queries, n->value_size};
  outputs[MF_SDPA_Y] = mf_tensor_over(NULL, type, 4, y);
  outputs[MF_SDPA_LOGSUMEXP] = mf_tensor_over(NULL, type == MF_FLOAT64 ? type : MF_FLOAT32, 3, y);
  outputs[MF_SDPA_PRESENT_KEY] =
      mf_tensor_over(NULL, type, 4, (int64_t[]){n->batch, n->kv_heads, n->keys, n->head_size});
  outputs[MF_SDPA_PRESENT_VALUE] =
      mf_tensor_over(NULL, type, 4, (int64_t[]){n->batch, n->kv_heads, n->keys, n->value_size});
}

mf_status mf_sdpa_outputs(const mf_sdpa_args *args, mf_tensor outputs[MF_SDPA_OUTPUTS], mf_error *err) {
  mf_sdpa_sizes sizes;
  MF_TRY(check_inputs(args, &sizes, err));
  describe_outputs(args->q.type, &sizes, outputs);
  for (int i = 0; i < MF_SDPA_OUTPUTS; i++)
    if (mf_shape_check(outputs[i].rank, outputs[i].shape, err) != MF_OK)
      return mf_error_prefix(err, "%s", output_names[i]);
  return MF_OK;
}

mf_status mf_sdpa_check(const mf_sdpa_args *args, mf_sdpa_sizes *sizes, mf_error *err) {
  MF_TRY(check_inputs(args, sizes, err));
  const mf_tensor *given[] = {&args->y, &args->logsumexp, &args->present_key, &args->present_value};
  mf_tensor wanted[MF_SDPA_OUTPUTS];
  describe_outputs(args->q.type, sizes, wanted);
  for (int i = 0; i < MF_SDPA_OUTPUTS; i++)
    if (i == MF_SDPA_Y || given[i]->type)
      MF_TRY(mf_check_shape(output_names[i], given[i], wanted[i].rank, wanted[i].shape, err));
  return MF_OK;
}

mf_sdpa_args mf_sdpa_without_values(const mf_sdpa_args *args) {
  mf_sdpa_args less = *args;
  less.v.shape[3] = less.past_value.shape[3] = less.y.shape[3] = 0;
  less.logsumexp = less.present_key = less.present_value = (mf_tensor){0};
  return less;
}

bool mf_sdpa_is_cache(const mf_tensor *present, const mf_tensor *past) {
  bool same = past->type == present->type && past->data == present->data;
  for (int axis = 0; same && axis < 4; axis++)
    same = past->shape[axis] <= 1 || past->strides[axis] == present->strides[axis];
  return same;
}

void mf_sdpa_append(const mf_tensor *present, const mf_tensor *past, const mf_tensor *fresh) {
  if (!present->type) return;
  int64_t kept = present->shape[2] - fresh->shape[2];
  mf_tensor head = mf_tensor_slice(present, 2, 0, kept),
            tail = mf_tensor_slice(present, 2, kept, fresh->shape[2]);
  if (!mf_sdpa_is_cache(present, past)) mf_tensor_copy(&head, past);
  mf_tensor_copy(&tail, fresh);
}

mf_tensor mf_split_heads(const mf_tensor *tensor, int64_t heads) {
  if (tensor->rank != 3) return *tensor;
  const int64_t *shape = tensor->shape, *strides = tensor->strides;
  int64_t size = shape[2] / heads;
  return (mf_tensor){tensor->data,
                     tensor->type,
                     4,
                     {shape[0], heads, shape[1], size},
                     {strides[0], size * strides[2], strides[1], strides[2]}};
}
