/* Constant tensors. Their bytes stay in their file, or are not even computed, until someone asks for them. */
#pragma once

#include "tensor/tensor.h"

/* Receives a constant's bytes in order, a piece at a time. A piece lasts for the call. */
typedef struct {
  mf_status (*take)(void *context, const void *bytes, size_t size, mf_error *err);
  void *context;
} mf_sink;

typedef struct mf_constant mf_constant;

/* How to get at bytes that are not in memory. One of the first two is set. */
typedef struct {
  /* Copies `count` runs of `size` bytes, which lie `stride` apart from `offset` on. */
  mf_status (*gather)(const mf_constant *constant, size_t offset, size_t size, size_t stride, size_t count,
                      void *to, mf_error *err);
  mf_status (*stream)(const mf_constant *constant, mf_sink sink, mf_error *err);
  /* Optional: gives the bytes for as long as the constant lives, in place of mf_constant_read's copy. Such a
   * constant is shared between a model and its copies, and any thread may use it. */
  mf_status (*keep)(mf_constant *constant, const void **bytes, mf_error *err);
} mf_constant_source;

struct mf_constant {
  mf_type type;
  int rank;
  const int64_t *shape;
  const void *data;                 /* row-major, as ONNX's raw_data; NULL until it is read */
  const mf_constant_source *source; /* NULL where the data was always there, or has no such form (strings) */
  mf_arena *arena;                  /* with a source: where mf_constant_read keeps the data */
  void *origin;                     /* the loader's record of a constant that came from a file */
};

/* A row-major copy of `values`, converted to `type`. NULL without memory. */
mf_constant *mf_constant_new(mf_arena *arena, mf_type type, const mf_tensor *values);
int64_t mf_constant_count(const mf_constant *constant);
size_t mf_constant_bytes(const mf_constant *constant);
/* Whether the functions below can give its values. */
bool mf_constant_is_readable(const mf_constant *constant);

/* The values, read-only. They stay in memory for as long as the model lives, so this is for small constants,
 * and for running the model. */
mf_status mf_constant_read(mf_constant *constant, mf_tensor *out, mf_error *err);
/* The same for weights: what is not in memory already goes into `scratch`, and is not kept. */
mf_status mf_constant_load(const mf_constant *constant, mf_arena *scratch, mf_tensor *out, mf_error *err);
/* Hands over all the bytes, holding few of them at a time. A piece ends between two elements. */
mf_status mf_constant_stream(const mf_constant *constant, mf_sink sink, mf_error *err);
/* Whether any part can be had without the rest: it is in memory, or lies in a file as it would in memory. */
static inline bool mf_constant_is_seekable(const mf_constant *constant) {
  return constant->data || (constant->source && constant->source->gather);
}
/* The constant itself if it is seekable, or else a copy in `scratch` that is. */
mf_status mf_constant_make_seekable(const mf_constant *constant, mf_arena *scratch, const mf_constant **out,
                                    mf_error *err);
/* For a seekable constant: as mf_constant_source's `gather`. */
mf_status mf_constant_gather(const mf_constant *constant, size_t offset, size_t size, size_t stride,
                             size_t count, void *to, mf_error *err);

/* Equal type, shape and bytes. Constants of more than `most` elements are equal only to themselves. */
bool mf_constant_equal(mf_constant *a, mf_constant *b, int64_t most);
