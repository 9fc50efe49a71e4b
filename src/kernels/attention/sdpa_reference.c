/* Attention in float64, one query at a time, in the order that the specification gives. */
#include "kernels/attention/sdpa_reference.h"

#include "kernels/attention/sdpa_args.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
  const mf_sdpa_args *args;
  const mf_sdpa_given *given;
  mf_sdpa_sizes n;
  mf_tensor mask; /* broadcast to [B,H,S,T] */
  const mf_tensor *scores;
  mf_scores_stage stage;
  double *keys, *values; /* of the current head: [T,D] and [T,Dv] */
  double *query, *row, *result;
  int64_t b, h, i; /* the current batch, head and query */
} reference;

/* Where the current query's row starts in a tensor that is [B,H,S,...]. */
static int64_t row_start(const reference *r, const mf_tensor *tensor) {
  return mf_row_offset(tensor->strides, r->b, r->h, r->i);
}

static double row_element(const reference *r, const mf_tensor *tensor, int64_t j) {
  return mf_tensor_float(tensor, row_start(r, tensor) + j * tensor->strides[3]);
}

static bool is_kept(const reference *r, int64_t j) {
  return !r->given->keep.type || row_element(r, &r->given->keep, j) != 0;
}

static void write_row(const reference *r, const mf_tensor *tensor, const double *row) {
  for (int64_t j = 0; j < tensor->shape[3]; j++)
    mf_tensor_set_float(tensor, row_start(r, tensor) + j * tensor->strides[3], row[j]);
}

static void reach_stage(const reference *r, mf_scores_stage stage) {
  if (r->scores && r->stage == stage) write_row(r, r->scores, r->row);
}

/* Copies one head of a tensor that may be absent, and returns where the copy ends. */
static double *read_head(const mf_tensor *tensor, int64_t batch, int64_t head, double *to) {
  if (!tensor->type) return to;
  const int64_t *stride = tensor->strides;
  for (int64_t j = 0; j < tensor->shape[2]; j++)
    for (int64_t d = 0; d < tensor->shape[3]; d++)
      *to++ = mf_tensor_float(tensor, mf_row_offset(stride, batch, head, j) + d * stride[3]);
  return to;
}

static void score_row(const reference *r) {
  const mf_tensor *q = &r->args->q;
  int64_t size = r->n.head_size;
  for (int64_t d = 0; d < size; d++) r->query[d] = mf_tensor_float(q, row_start(r, q) + d * q->strides[3]);
  for (int64_t j = 0; j < r->n.keys; j++) {
    double sum = 0;
    for (int64_t d = 0; d < size; d++) sum += r->query[d] * r->keys[j * size + d];
    r->row[j] = sum * r->args->scale;
  }
}

/* Returns whether the row is dead: all its keys hidden, or masked with -inf. */
static bool mask_row(const reference *r, mf_range visible) {
  bool dead = true, additive = mf_type_is_float(r->mask.type);
  for (int64_t j = 0; j < r->n.keys; j++) {
    double penalty = 0;
    if (!is_kept(r, j)) r->row[j] = r->args->mask_fill;
    if (j < visible.begin || j >= visible.end) {
      r->row[j] = penalty = -INFINITY;
    } else if (r->mask.type) {
      double entry = row_element(r, &r->mask, j);
      if (additive)
        r->row[j] += penalty = entry;
      else if (entry == 0)
        r->row[j] = penalty = r->args->mask_fill;
    }
    dead = dead && penalty == -INFINITY;
  }
  return dead;
}

/* Returns the logsumexp. */
static double softmax_row(const reference *r, bool dead) {
  const double sink = r->given->sinks.type ? row_element(r, &r->given->sinks, 0) : -INFINITY;
  double top = sink, *row = r->row;
  for (int64_t j = 0; j < r->n.keys; j++)
    if (row[j] > top || isnan(row[j])) top = row[j];
  double sum = sink == -INFINITY ? 0 : exp(sink - top);
  for (int64_t j = 0; j < r->n.keys; j++) sum += row[j] = exp(row[j] - top);
  mf_dead_row policy = r->args->dead_row;
  bool zero = policy == MF_DEAD_ROW_ZERO ? isnan(sum) : policy == MF_DEAD_ROW_RUNTIME && dead;
  for (int64_t j = 0; j < r->n.keys; j++) row[j] = zero ? 0 : row[j] / sum;
  return top == -INFINITY ? top : top + log(sum);
}

static void weigh_values(const reference *r, mf_range visible) {
  int64_t size = r->n.value_size;
  /* A row that sees no key reads no value, but still shows that its weights are NaN. */
  double start = r->n.keys > 0 && isnan(r->row[0]) ? NAN : 0;
  for (int64_t d = 0; d < size; d++) r->result[d] = start;
  for (int64_t j = visible.begin; j < visible.end; j++)
    for (int64_t d = 0; d < size; d++) r->result[d] += r->row[j] * r->values[j * size + d];
}

static void attend(const reference *r) {
  const mf_sdpa_args *args = r->args;
  mf_range visible = mf_sdpa_visible(args, r->n.keys, r->i);
  score_row(r);
  reach_stage(r, MF_SCORES_SCALED);
  if (args->softcap > 0)
    for (int64_t j = 0; j < r->n.keys; j++) r->row[j] = args->softcap * tanh(r->row[j] / args->softcap);
  reach_stage(r, MF_SCORES_CAPPED);
  for (int64_t j = 0; r->given->scores.type && j < r->n.keys; j++)
    r->row[j] = row_element(r, &r->given->scores, j);
  bool dead = mask_row(r, visible);
  reach_stage(r, MF_SCORES_MASKED);
  double logsumexp = softmax_row(r, dead);
  reach_stage(r, MF_SCORES_WEIGHTS);
  for (int64_t j = 0; r->given->weights.type && j < r->n.keys; j++)
    r->row[j] =
        j >= visible.begin && j < visible.end && is_kept(r, j) ? row_element(r, &r->given->weights, j) : 0;
  weigh_values(r, visible);
  write_row(r, &args->y, r->result);
  if (args->logsumexp.type) mf_tensor_set_float(&args->logsumexp, row_start(r, &args->logsumexp), logsumexp);
}

mf_status mf_sdpa_reference(const mf_sdpa_args *args, const mf_tensor *scores, mf_scores_stage stage,
                            mf_error *err) {
  return mf_sdpa_reference_given(args, &(mf_sdpa_given){0}, scores, stage, err);
}

mf_status mf_sdpa_reference_given(const mf_sdpa_args *args, const mf_sdpa_given *given,
                                  const mf_tensor *scores, mf_scores_stage stage, mf_error *err) {
  reference r = {.args = args, .given = given, .scores = scores, .stage = stage};
  MF_TRY(mf_sdpa_check(args, &r.n, err));
  const mf_sdpa_sizes n = r.n;
  const int64_t shape[] = {n.batch, n.heads, n.queries, n.keys};
  if (scores) MF_TRY(mf_check_shape("scores", scores, 4, shape, err));
  if (args->mask.type) mf_tensor_broadcast(&args->mask, 4, shape, &r.mask);

  r.keys = calloc((size_t)((n.keys + 1) * (n.head_size + n.value_size + 1)), sizeof(double));
  if (!r.keys) return mf_fail_memory(err);
  r.values = r.keys + n.keys * n.head_size;
  r.row = r.values + n.keys * n.value_size;
  r.query = r.row + n.keys;
  r.result = r.query + n.head_size;
  for (r.b = 0; r.b < n.batch; r.b++)
    for (r.h = 0; r.h < n.heads; r.h++) {
      int64_t group = n.heads / n.kv_heads, head = r.h / group;
      if (r.h % group == 0) {
        read_head(&args->k, r.b, head, read_head(&args->past_key, r.b, head, r.keys));
        read_head(&args->v, r.b, head, read_head(&args->past_value, r.b, head, r.values));
      }
      for (r.i = 0; r.i < n.queries; r.i++) attend(&r);
    }
  free(r.keys);
  mf_sdpa_append(&args->present_key, &args->past_key, &args->k);
  mf_sdpa_append(&args->present_value, &args->past_value, &args->v);
  return MF_OK;
}
