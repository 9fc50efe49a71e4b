/* Multihead attention: works out the sizes from whichever inputs are given, and arranges them as views for
 * mf_sdpa. Only a bias and a mask, which must be added to something, cost a copy. */
#include "kernels/attention/mha.h"

#include "base/isolate.h"
#include "kernels/attention/sdpa_args.h"
#include "kernels/attention/sdpa_reference.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, ROLES };

const mf_mha_source mf_mha_sources[] = {{"query", QUERY, 1},           {"key", KEY, 1},
                                        {"value", VALUE, 1},           {"stacked_query_key", QUERY, 2},
                                        {"stacked_key_value", KEY, 2}, {"stacked_query_key_value", QUERY, 3}};

/* One of those that the caller gave. */
typedef struct {
  const mf_mha_source *input;
  const mf_tensor *tensor;
} source;

typedef struct {
  const mf_mha_args *args;
  mf_type type;
  int64_t batch, heads, queries, keys;
  mf_tensor roles[ROLES]; /* as [B,H,length,size] */
  mf_tensor mask;         /* as view_mask leaves it */
  mf_tensor wanted[MF_MHA_OUTPUTS];
} layout;

mf_mha_args mf_mha_defaults(void) { return (mf_mha_args){.scale = NAN, .mask_filter_value = -10000}; }

static mf_status bad_shape(const char *name, const mf_tensor *tensor, const char *wanted, mf_error *err) {
  return mf_fail(err, MF_EINVAL, "%s has shape %s, but must be %s", name,
                 mf_shape_text(tensor->rank, tensor->shape).text, wanted);
}

/* Drops leading axes of size 1 until `rank` are left; false if that cannot be done. */
static bool squeeze_to(const mf_tensor *tensor, int rank, mf_tensor *out) {
  int extra = tensor->rank - rank;
  if (extra < 0 || tensor->rank > 5) return false;
  mf_tensor view = {.data = tensor->data, .type = tensor->type, .rank = rank};
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (axis < extra && tensor->shape[axis] != 1) return false;
    if (axis < extra) continue;
    view.shape[axis - extra] = tensor->shape[axis];
    view.strides[axis - extra] = tensor->strides[axis];
  }
  *out = view;
  return true;
}

static mf_status view_role(const source *given, int role, int64_t heads, mf_tensor *out, mf_error *err) {
  const mf_mha_source *from = given->input;
  const mf_tensor *t = given->tensor;
  if (from->count == 1) {
    mf_tensor flat;
    if (!squeeze_to(t, 3, &flat)) return bad_shape(from->name, t, "[batch, length, heads * size]", err);
    if (flat.shape[2] % heads)
      return mf_fail(err, MF_EINVAL,
                     "the last axis of %s, %" PRId64 ", does not divide into %" PRId64 " heads", from->name,
                     flat.shape[2], heads);
    *out = mf_split_heads(&flat, heads);
    return MF_OK;
  }
  if (t->rank != 5 || t->shape[3] != from->count)
    return bad_shape(from->name, t,
                     from->count == 2 ? "[batch, length, heads, 2, size]" : "[batch, length, heads, 3, size]",
                     err);
  if (t->shape[2] != heads)
    return mf_fail(err, MF_EINVAL, "%s has %" PRId64 " heads, but head_count is %" PRId64, from->name,
                   t->shape[2], heads);
  *out = (mf_tensor){mf_tensor_slice(t, 3, role - from->first, 1).data,
                     t->type,
                     4,
                     {t->shape[0], heads, t->shape[1], t->shape[4]},
                     {t->strides[0], t->strides[2], t->strides[1], t->strides[4]}};
  return MF_OK;
}

static mf_status find_sources(const mf_mha_args *args, source found[ROLES], mf_error *err) {
  const mf_tensor *const tensors[MF_MHA_SOURCES] = {&args->query,
                                                    &args->key,
                                                    &args->value,
                                                    &args->stacked_query_key,
                                                    &args->stacked_key_value,
                                                    &args->stacked_query_key_value};
  for (int role = 0; role < ROLES; role++) {
    const char *name = mf_mha_sources[role].name;
    source only = {0};
    for (int i = 0; i < MF_MHA_SOURCES; i++) {
      if (!tensors[i]->type || !mf_mha_holds(&mf_mha_sources[i], role)) continue;
      if (only.input)
        return mf_fail(err, MF_EINVAL, "the %s is given twice: in %s and in %s", name, only.input->name,
                       mf_mha_sources[i].name);
      only = (source){&mf_mha_sources[i], tensors[i]};
    }
    if (!only.input) return mf_fail(err, MF_EINVAL, "the %s is missing: give it alone or stacked", name);
    MF_TRY(mf_check_tensor(only.input->name, only.tensor, err));
    found[role] = only;
  }
  return MF_OK;
}

static mf_status count_heads(const mf_mha_args *args, const source *key, int64_t *heads, mf_error *err) {
  *heads = args->head_count;
  if (*heads == 0 && key->input->count > 1 && key->tensor->rank > 2) *heads = key->tensor->shape[2];
  if (*heads == 0 && args->past_key.type && args->past_key.rank == 4) *heads = args->past_key.shape[1];
  if (*heads > 0) return MF_OK;
  return mf_fail(err, MF_EINVAL, "head_count is %" PRId64 ", but must be positive", *heads);
}

static mf_status check_agreement(const layout *l, const source *sources, int role, int other, int axis,
                                 const char *what, mf_error *err) {
  int64_t size = l->roles[role].shape[axis], wanted = l->roles[other].shape[axis];
  if (size == wanted) return MF_OK;
  return mf_fail(err, MF_EINVAL, "%s has a %s of %" PRId64 ", but %s has %" PRId64, sources[role].input->name,
                 what, size, sources[other].input->name, wanted);
}

static mf_status view_roles(layout *l, mf_error *err) {
  source sources[ROLES];
  MF_TRY(find_sources(l->args, sources, err));
  MF_TRY(count_heads(l->args, &sources[KEY], &l->heads, err));
  l->type = sources[QUERY].tensor->type;
  if (!mf_type_is_float(l->type) || mf_type_bits(l->type) < 16)
    return mf_fail(err, MF_EINVAL, "%s is %s, but must be of floats of 16 bits or more",
                   sources[QUERY].input->name, mf_type_name(l->type));
  for (int role = 0; role < ROLES; role++) {
    MF_TRY(mf_check_type(sources[role].input->name, sources[role].tensor, l->type, err));
    MF_TRY(view_role(&sources[role], role, l->heads, &l->roles[role], err));
    MF_TRY(check_agreement(l, sources, role, QUERY, 0, "batch", err));
  }
  l->batch = l->roles[QUERY].shape[0];
  l->queries = l->roles[QUERY].shape[2];
  MF_TRY(check_agreement(l, sources, KEY, QUERY, 3, "head size", err));
  return check_agreement(l, sources, VALUE, KEY, 2, "length", err);
}

static mf_status check_broadcast(const layout *l, const char *name, const mf_tensor *tensor, mf_error *err) {
  return mf_check_broadcast(name, tensor, (int64_t[]){l->batch, l->heads, l->queries, l->keys}, err);
}

static mf_status check_biases(const layout *l, mf_error *err) {
  const mf_tensor *bias = &l->args->bias, *relative = &l->args->relative_position_bias;
  MF_TRY(mf_check_type("bias", bias, l->type, err));
  MF_TRY(mf_check_type("relative_position_bias", relative, l->type, err));
  if (bias->type) {
    int64_t length = l->heads * (2 * l->roles[KEY].shape[3] + l->roles[VALUE].shape[3]);
    mf_tensor flat = *bias;
    squeeze_to(bias, 1, &flat);
    MF_TRY(mf_check_shape("bias", &flat, 1, &length, err));
  }
  return relative->type ? check_broadcast(l, "relative_position_bias", relative, err) : MF_OK;
}

/* Leaves a boolean mask with 4 axes, and any other as rows of B numbers. */
static mf_status view_mask(layout *l, mf_error *err) {
  mf_mha_mask kind = l->args->mask_type;
  mf_tensor mask = l->args->mask;
  if ((unsigned)kind > MF_MHA_MASK_BOOLEAN)
    return mf_fail(err, MF_EINVAL, "mask_type is %d, which is no mf_mha_mask", (int)kind);
  if (kind == MF_MHA_MASK_NONE)
    return mask.type ? mf_fail(err, MF_EINVAL, "mask is given without a mask_type") : MF_OK;
  MF_TRY(mf_check_tensor("mask", &mask, err));
  if (!mf_type_is_integer(mask.type) && (mask.type != MF_BOOL || kind != MF_MHA_MASK_BOOLEAN))
    return mf_fail(err, MF_EINVAL, "mask is %s, but must be of integers", mf_type_name(mask.type));
  if (kind == MF_MHA_MASK_BOOLEAN) {
    if (mask.rank == 2)
      mask = (mf_tensor){mask.data,
                         mask.type,
                         4,
                         {mask.shape[0], 1, 1, mask.shape[1]},
                         {mask.strides[0], 0, 0, mask.strides[1]}};
    if (!squeeze_to(&mask, 4, &l->mask))
      return bad_shape("mask", &mask, "[batch, keys] or [batch, heads, queries, keys]", err);
    return check_broadcast(l, "mask", &l->mask, err);
  }
  int64_t rows = kind == MF_MHA_MASK_KEY_END_START ? 2 : 1;
  int64_t length = kind == MF_MHA_MASK_KEY_QUERY_START_END ? 3 * l->batch + 2 : rows * l->batch;
  if (squeeze_to(&mask, 1, &mask) && mask.shape[0] == length) {
    l->mask =
        (mf_tensor){mask.data, mask.type, 2, {rows, l->batch}, {l->batch * mask.strides[0], mask.strides[0]}};
    return MF_OK;
  }
  if (rows == 2 && squeeze_to(&mask, 2, &l->mask) && l->mask.shape[0] == 2 && l->mask.shape[1] == l->batch)
    return MF_OK;
  return mf_fail(err, MF_EINVAL, "mask has shape %s, but its mask_type and the batch call for %s",
                 mf_shape_text(l->args->mask.rank, l->args->mask.shape).text,
                 mf_shape_text(2, (int64_t[]){rows, length / rows}).text);
}

static mf_sdpa_args unmasked_sdpa(const layout *l) {
  mf_sdpa_args sdpa = mf_sdpa_defaults();
  sdpa.q = l->roles[QUERY];
  sdpa.k = l->roles[KEY];
  sdpa.v = l->roles[VALUE];
  sdpa.past_key = l->args->past_key;
  sdpa.past_value = l->args->past_value;
  sdpa.scale = isnan(l->args->scale) ? mf_sdpa_usual_scale(&sdpa) : l->args->scale;
  return sdpa;
}

static mf_status lay_out(const mf_mha_args *args, layout *l, mf_error *err) {
  *l = (layout){.args = args};
  MF_TRY(view_roles(l, err));
  MF_TRY(mf_check_type("past_key", &args->past_key, l->type, err));
  MF_TRY(mf_check_type("past_value", &args->past_value, l->type, err));
  mf_sdpa_args sdpa = unmasked_sdpa(l);
  mf_tensor outputs[MF_SDPA_OUTPUTS];
  MF_TRY(mf_sdpa_outputs(&sdpa, outputs, err));
  l->keys = outputs[MF_SDPA_PRESENT_KEY].shape[2];
  l->wanted[MF_MHA_OUTPUT] =
      mf_tensor_over(NULL, l->type, 3, (int64_t[]){l->batch, l->queries, l->heads * sdpa.v.shape[3]});
  l->wanted[MF_MHA_PRESENT_KEY] = outputs[MF_SDPA_PRESENT_KEY];
  l->wanted[MF_MHA_PRESENT_VALUE] = outputs[MF_SDPA_PRESENT_VALUE];
  MF_TRY(check_biases(l, err));
  return view_mask(l, err);
}

mf_status mf_mha_outputs(const mf_mha_args *args, mf_tensor outputs[MF_MHA_OUTPUTS], mf_error *err) {
  layout l;
  MF_TRY(lay_out(args, &l, err));
  for (int i = 0; i < MF_MHA_OUTPUTS; i++) outputs[i] = l.wanted[i];
  return MF_OK;
}

/* Where a row starts in a tensor of rank 4, with the rows counted across its first three axes. */
static int64_t row_start(const mf_tensor *t, int64_t row) {
  return row / t->shape[2] / t->shape[1] * t->strides[0] + row / t->shape[2] % t->shape[1] * t->strides[1] +
         row % t->shape[2] * t->strides[2];
}

static bool is_plain(const mf_tensor *t) {
  return t->type == MF_FLOAT32 && t->strides[3] == 1 && (uintptr_t)t->data % sizeof(float) == 0;
}

/* *x = *x + addend, in new memory of `type`. Both broadcast, and the sum has rank 4. */
static mf_status add(mf_arena *arena, mf_type type, mf_tensor *x, const mf_tensor *addend, mf_error *err) {
  int64_t shape[] = {1, 1, 1, 1};
  for (int back = 1; back <= 4; back++) {
    if (back <= x->rank) shape[4 - back] = x->shape[x->rank - back];
    if (back <= addend->rank && shape[4 - back] == 1) shape[4 - back] = addend->shape[addend->rank - back];
  }
  mf_tensor a, b;
  mf_tensor_broadcast(x, 4, shape, &a);
  mf_tensor_broadcast(addend, 4, shape, &b);
  MF_TRY(mf_tensor_new(arena, type, 4, shape, x, err));
  bool plain = type == MF_FLOAT32 && is_plain(&a) && is_plain(&b);
  for (int64_t row = 0, at = 0, count = mf_tensor_count(x); at < count; row++, at += shape[3]) {
    int64_t a_start = row_start(&a, row), b_start = row_start(&b, row);
    if (plain)
      for (int64_t j = 0; j < shape[3]; j++)
        ((float *)x->data)[at + j] = ((float *)a.data)[a_start + j] + ((float *)b.data)[b_start + j];
    else
      for (int64_t j = 0; j < shape[3]; j++)
        mf_tensor_set_float(x, at + j,
                            mf_tensor_float(&a, a_start + j * a.strides[3]) +
                                mf_tensor_float(&b, b_start + j * b.strides[3]));
  }
  return MF_OK;
}

static mf_status add_bias(mf_arena *arena, layout *l, mf_error *err) {
  mf_tensor bias;
  if (!l->args->bias.type || !squeeze_to(&l->args->bias, 1, &bias)) return MF_OK;
  int64_t start = 0;
  for (mf_tensor *role = l->roles; role < l->roles + ROLES; role++) {
    int64_t width = l->heads * role->shape[3];
    mf_tensor flat = {
        mf_tensor_slice(&bias, 0, start, width).data, bias.type, 3, {1, 1, width}, {0, 0, bias.strides[0]}};
    mf_tensor part = mf_split_heads(&flat, l->heads);
    MF_TRY(add(arena, l->type, role, &part, err));
    start += width;
  }
  return MF_OK;
}

static mf_status penalize_false(mf_arena *arena, const layout *l, mf_type type, mf_tensor *out,
                                mf_error *err) {
  const mf_tensor *mask = &l->mask;
  MF_TRY(mf_tensor_new(arena, type, 4, mask->shape, out, err));
  for (int64_t row = 0, at = 0, count = mf_tensor_count(out); at < count; row++)
    for (int64_t j = 0, start = row_start(mask, row); j < mask->shape[3]; j++, at++)
      if (!mf_tensor_int(mask, start + j * mask->strides[3]))
        mf_tensor_set_float(out, at, l->args->mask_filter_value);
  return MF_OK;
}

static mf_status penalize_padding(mf_arena *arena, const layout *l, mf_type type, mf_tensor *out,
                                  mf_error *err) {
  const mf_tensor *mask = &l->mask;
  MF_TRY(mf_tensor_new(arena, type, 4, (int64_t[]){l->batch, 1, 1, l->keys}, out, err));
  for (int64_t b = 0; b < l->batch; b++) {
    int64_t end = mf_tensor_int(mask, b * mask->strides[1]);
    int64_t begin = mask->shape[0] == 2 ? mf_tensor_int(mask, mask->strides[0] + b * mask->strides[1]) : 0;
    for (int64_t j = 0; j < l->keys; j++)
      if (j < begin || j >= end) mf_tensor_set_float(out, b * l->keys + j, l->args->mask_filter_value);
  }
  return MF_OK;
}

/* The mask and the relative position bias as one additive mask, which may be absent. */
static mf_status build_mask(mf_arena *arena, const layout *l, mf_tensor *out, mf_error *err) {
  const mf_tensor *relative = &l->args->relative_position_bias;
  mf_type type = l->type == MF_FLOAT64 ? MF_FLOAT64 : MF_FLOAT32;
  *out = *relative;
  if (!l->mask.type) return MF_OK;
  MF_TRY((l->args->mask_type == MF_MHA_MASK_BOOLEAN ? penalize_false : penalize_padding)(arena, l, type, out,
                                                                                         err));
  return relative->type ? add(arena, type, out, relative, err) : MF_OK;
}

static mf_status arrange(mf_arena *arena, const mf_mha_args *args, mf_sdpa_args *sdpa, mf_error *err) {
  layout l;
  MF_TRY(lay_out(args, &l, err));
  MF_TRY(mf_check_shape("output", &args->output, 3, l.wanted[MF_MHA_OUTPUT].shape, err));
  MF_TRY(mf_check_type("output", &args->output, l.type, err));
  MF_TRY(add_bias(arena, &l, err));
  *sdpa = unmasked_sdpa(&l);
  sdpa->y = mf_split_heads(&args->output, l.heads);
  sdpa->present_key = args->present_key;
  sdpa->present_value = args->present_value;
  return build_mask(arena, &l, &sdpa->mask, err);
}

mf_status mf_mha(const mf_mha_args *args, const mf_parallel *parallel, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  mf_arena arena = {0};
  mf_sdpa_args sdpa;
  mf_status status = arrange(&arena, args, &sdpa, err);
  if (status == MF_OK) status = mf_sdpa(&sdpa, parallel, err);
  mf_arena_free(&arena);
  return status;
}

mf_status mf_mha_reference(const mf_mha_args *args, mf_error *err) {
  mf_arena arena = {0};
  mf_sdpa_args sdpa;
  mf_status status = arrange(&arena, args, &sdpa, err);
  if (status == MF_OK) status = mf_sdpa_reference(&sdpa, NULL, MF_SCORES_SCALED, err);
  mf_arena_free(&arena);
  return status;
}
