/* What the attention kernel and its reference share: validation, which keys a query sees, and the cache. */
#pragma once

#include "kernels/pool.h"
#include "kernels/types.h"
#include "moonfuse/attention.h"

typedef struct {
  int64_t batch, heads, kv_heads, queries, past, keys /* past and new */, head_size, value_size;
} mf_sdpa_sizes;

typedef struct {
  int64_t begin, end;
} mf_range;

static inline int64_t mf_row_offset(const int64_t *strides, int64_t batch, int64_t head, int64_t row) {
  return batch * strides[0] + head * strides[1] + row * strides[2];
}

/* Each names the tensor in its message. The first refuses an absent tensor, and one that is malformed. */
mf_status mf_check_tensor(const char *name, const mf_tensor *tensor, mf_error *err);
mf_status mf_check_shape(const char *name, const mf_tensor *tensor, int rank, const int64_t *shape,
                         mf_error *err);
mf_status mf_check_broadcast(const char *name, const mf_tensor *tensor, const int64_t scores[4],
                             mf_error *err);
mf_status mf_check_type(const char *name, const mf_tensor *tensor, mf_type type, mf_error *err);

/* Validates the options and the shapes of inputs and outputs, whatever their types. */
mf_status mf_sdpa_check(const mf_sdpa_args *args, mf_sdpa_sizes *sizes, mf_error *err);

/* The keys that `causal` and `window` let a query see. Both ends rise with the query. */
static inline mf_range mf_sdpa_visible(const mf_sdpa_args *args, int64_t keys, int64_t query) {
  if (!args->causal) return (mf_range){0, keys};
  int64_t end = query + args->offset + 1, begin = args->window ? end - args->window : 0;
  return (mf_range){mf_min(mf_max(begin, 0), keys), mf_min(mf_max(end, 0), keys)};
}

/* The same call with values of size 0 and no outputs to write, for what only its scores give. */
mf_sdpa_args mf_sdpa_without_values(const mf_sdpa_args *args);

/* Whether `present` already holds `past`, being the same memory. */
bool mf_sdpa_is_cache(const mf_tensor *present, const mf_tensor *past);
/* present = past then fresh, along the key axis; `past` and `present` may be absent. */
void mf_sdpa_append(const mf_tensor *present, const mf_tensor *past, const mf_tensor *fresh);

/* [B,S,H*D] as [B,H,S,D], without a copy. A tensor of any other rank is returned as it is. */
mf_tensor mf_split_heads(const mf_tensor *tensor, int64_t heads);
