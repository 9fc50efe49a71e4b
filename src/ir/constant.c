#include "ir/constant.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

mf_constant *mf_constant_new(mf_arena *arena, mf_type type, const mf_tensor *values) {
  mf_constant *constant = MF_NEW(arena, mf_constant, 1);
  const int64_t *shape = mf_arena_copy(arena, values->shape, (size_t)values->rank, sizeof *shape);
  mf_tensor copy;
  mf_error err;
  if (!constant || !shape || mf_tensor_new(arena, type, values->rank, shape, &copy, &err) != MF_OK)
    return NULL;
  mf_tensor_copy(&copy, values);
  *constant = (mf_constant){.type = type, .rank = values->rank, .shape = shape, .data = copy.data};
  return constant;
}

int64_t mf_constant_count(const mf_constant *constant) {
  int64_t count = 1;
  for (int axis = 0; axis < constant->rank; axis++) count *= constant->shape[axis];
  return count;
}

size_t mf_constant_bytes(const mf_constant *constant) {
  return ((size_t)mf_constant_count(constant) * (size_t)mf_type_bits(constant->type) + 7) / 8;
}

bool mf_constant_is_readable(const mf_constant *constant) {
  return (constant->data || constant->source) && constant->rank <= MF_MAX_RANK &&
         mf_type_wide(constant->type);
}

static mf_status require_readable(const mf_constant *constant, mf_error *err) {
  if (mf_constant_is_readable(constant)) return MF_OK;
  if (constant->rank > MF_MAX_RANK)
    return mf_fail(err, MF_EUNSUPPORTED, "a constant has %d axes; the limit is %d", constant->rank,
                   MF_MAX_RANK);
  return mf_fail(err, MF_EUNSUPPORTED, "cannot read a constant of type %s", mf_type_name(constant->type));
}

mf_status mf_constant_gather(const mf_constant *constant, size_t offset, size_t size, size_t stride,
                             size_t count, void *to, mf_error *err) {
  if (!constant->data)
    return constant->source && constant->source->gather
               ? constant->source->gather(constant, offset, size, stride, count, to, err)
               : mf_fail(err, MF_EUNSUPPORTED, "this constant cannot be read in pieces");
  for (size_t run = 0; run < count; run++)
    to = mempcpy(to, (const char *)constant->data + offset + run * stride, size);
  return MF_OK;
}

mf_status mf_constant_stream(const mf_constant *constant, mf_sink sink, mf_error *err) {
  enum { PIECE = 1 << 20 };
  MF_TRY(require_readable(constant, err));
  size_t size = mf_constant_bytes(constant);
  if (constant->data) return sink.take(sink.context, constant->data, size, err);
  if (constant->source->stream) return constant->source->stream(constant, sink, err);
  void *piece = malloc(PIECE);
  mf_status status = piece ? MF_OK : mf_fail_memory(err);
  for (size_t done = 0; status == MF_OK && done < size; done += PIECE) {
    size_t length = MIN(size - done, PIECE);
    status = mf_constant_gather(constant, done, length, 0, 1, piece, err);
    if (status == MF_OK) status = sink.take(sink.context, piece, length, err);
  }
  free(piece);
  return status;
}

static mf_status append(void *context, const void *bytes, size_t size, mf_error *err) {
  (void)err;
  void **end = context;
  if (size) *end = mempcpy(*end, bytes, size);
  return MF_OK;
}

mf_status mf_constant_load(const mf_constant *constant, mf_arena *scratch, mf_tensor *out, mf_error *err) {
  MF_TRY(require_readable(constant, err));
  *out = mf_tensor_over((void *)constant->data, constant->type, constant->rank, constant->shape);
  if (constant->data) return MF_OK;
  size_t size = mf_constant_bytes(constant);
  void *end = out->data = mf_arena_take(scratch, size, 1);
  if (!end) return mf_fail_memory(err);
  return constant->source->gather ? constant->source->gather(constant, 0, size, 0, 1, end, err)
                                  : mf_constant_stream(constant, (mf_sink){append, (void *)&end}, err);
}

mf_status mf_constant_read(mf_constant *constant, mf_tensor *out, mf_error *err) {
  if (constant->source && constant->source->keep) {
    MF_TRY(require_readable(constant, err));
    *out = mf_tensor_over(NULL, constant->type, constant->rank, constant->shape);
    return constant->source->keep(constant, (const void **)&out->data, err);
  }
  MF_TRY(mf_constant_load(constant, constant->arena, out, err));
  constant->data = out->data;
  return MF_OK;
}

mf_status mf_constant_make_seekable(const mf_constant *constant, mf_arena *scratch, const mf_constant **out,
                                    mf_error *err) {
  *out = constant;
  if (mf_constant_is_seekable(constant)) return MF_OK;
  mf_tensor values;
  MF_TRY(mf_constant_load(constant, scratch, &values, err));
  mf_constant copy = {
      .type = values.type, .rank = values.rank, .shape = constant->shape, .data = values.data};
  return (*out = mf_arena_copy(scratch, &copy, 1, sizeof copy)) ? MF_OK : mf_fail_memory(err);
}

bool mf_constant_equal(mf_constant *a, mf_constant *b, int64_t most) {
  if (a == b) return true;
  if (a->type != b->type || a->rank != b->rank || mf_constant_count(a) > most) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->shape[axis] != b->shape[axis]) return false;
  mf_tensor left, right;
  mf_error err;
  return mf_constant_read(a, &left, &err) == MF_OK && mf_constant_read(b, &right, &err) == MF_OK &&
         memcmp(left.data, right.data, mf_tensor_bytes(&left)) == 0;
}
