#include "onnx/tensor_data.h"

#include <inttypes.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw tensor data is used as it is");

mf_field mf_field_of(mf_type type) {
  switch (type) {
  case MF_FLOAT32:
  case MF_COMPLEX64: return MF_IN_FLOATS;
  case MF_FLOAT64:
  case MF_COMPLEX128: return MF_IN_DOUBLES;
  case MF_UINT32:
  case MF_UINT64: return MF_IN_UINT64S;
  case MF_INT64: return MF_IN_INT64S;
  case MF_STRING: return MF_IN_STRINGS;
  default: return MF_IN_INT32S;
  }
}

size_t mf_field_step(mf_type type) {
  size_t bits = (size_t)mf_type_bits(type);
  return type == MF_COMPLEX64 || type == MF_COMPLEX128 ? bits / 16 : (bits + 7) / 8;
}

/* A list of numbers in protobuf's encoding, in any number of runs. */
typedef struct {
  const ProtobufCBinaryData *runs;
  size_t run_count;
  size_t width; /* of a number; 0 for varints */
} typed_field;

static typed_field typed(const Mf__Tensor *t) {
  switch (mf_field_of(t->type)) {
  case MF_IN_FLOATS: return (typed_field){t->floats, t->n_floats, sizeof(float)};
  case MF_IN_DOUBLES: return (typed_field){t->doubles, t->n_doubles, sizeof(double)};
  case MF_IN_UINT64S: return (typed_field){t->uint64s, t->n_uint64s, 0};
  case MF_IN_INT64S: return (typed_field){t->int64s, t->n_int64s, 0};
  default: return (typed_field){t->int32s, t->n_int32s, 0};
  }
}

static mf_status count_numbers(typed_field field, uint64_t *count, mf_error *err) {
  *count = 0;
  for (size_t i = 0; i < field.run_count; i++) {
    ProtobufCBinaryData run = field.runs[i];
    if (field.width ? run.len % field.width : run.len && run.data[run.len - 1] >= 0x80)
      return mf_fail(err, MF_EMODEL, "it is damaged: its list of numbers ends inside a number");
    if (field.width) *count += run.len / field.width;
    for (size_t at = 0; !field.width && at < run.len; at++) *count += run.data[at] < 0x80;
  }
  return MF_OK;
}

/* Writes the low `step` bytes of each number, and returns the end of them. */
static uint8_t *decode_varints(ProtobufCBinaryData run, size_t step, uint8_t *to) {
  uint64_t number = 0;
  for (size_t at = 0, shift = 0; at < run.len; at++) {
    if (shift < 64) number |= (uint64_t)(run.data[at] & 0x7f) << shift;
    shift += 7;
    if (run.data[at] >= 0x80) continue;
    to = mempcpy(to, &number, step);
    number = shift = 0;
  }
  return to;
}

uint64_t mf_stored_count(const Mf__Tensor *tensor) {
  uint64_t count = 1;
  MF_PB_EACH (dim, tensor, dims) count *= (uint64_t)*dim;
  return count;
}

uint64_t mf_stored_bytes(const Mf__Tensor *tensor) {
  return (mf_stored_count(tensor) * (uint64_t)mf_type_bits(tensor->type) + 7) / 8;
}

mf_status mf_dims_check(const int64_t *dims, size_t rank, mf_error *err) {
  int64_t bits = 128; /* of the widest type */
  for (size_t axis = 0; axis < rank; axis++) {
    if (dims[axis] < 0) return mf_fail(err, MF_EMODEL, "it has the negative size %" PRId64, dims[axis]);
    if (dims[axis] && __builtin_mul_overflow(bits, dims[axis], &bits))
      return mf_fail(err, MF_EMODEL, "the product of its sizes overflows");
  }
  return MF_OK;
}

static mf_status expect(const Mf__Tensor *tensor, uint64_t has, uint64_t needs, const char *unit,
                        mf_error *err) {
  if (has == needs) return MF_OK;
  int rank = tensor->n_dims < MF_MAX_RANK ? (int)tensor->n_dims : MF_MAX_RANK;
  return mf_fail(err, MF_EMODEL, "it has %" PRIu64 " %s of data, but %s%s needs %" PRIu64, has, unit,
                 mf_type_name(tensor->type), mf_shape_text(rank, tensor->dims).text, needs);
}

mf_status mf_stored_check(const Mf__Tensor *tensor, mf_externals *externals, mf_arena *arena, mf_error *err) {
  if (mf_computed_by(tensor)) return MF_OK;
  if (tensor->type <= MF_UNDEFINED) return mf_fail(err, MF_EMODEL, "it has no element type");
  MF_TRY(mf_dims_check(tensor->dims, tensor->n_dims, err));
  if (tensor->type == MF_STRING && !mf_is_external(tensor))
    return expect(tensor, tensor->n_strings, mf_stored_count(tensor), "strings", err);
  mf_extent extent = {.length = tensor->raw.len};
  if (mf_is_external(tensor)) {
    MF_TRY(mf_externals_admit(externals, arena, tensor, err));
    MF_TRY(mf_externals_find(externals, tensor, &extent, err));
  }
  if (!mf_type_bits(tensor->type)) return MF_OK; /* a type newer than we are passes through */
  if (extent.file || extent.length)
    return expect(tensor, extent.length, mf_stored_bytes(tensor), "bytes", err);
  uint64_t count;
  MF_TRY(count_numbers(typed(tensor), &count, err));
  return expect(tensor, count, mf_stored_bytes(tensor) / mf_field_step(tensor->type), "numbers", err);
}

const void *mf_stored_view(const Mf__Tensor *tensor) {
  if (mf_is_external(tensor) || !mf_type_bits(tensor->type)) return NULL;
  if (tensor->raw.len) return tensor->raw.data;
  typed_field field = typed(tensor);
  return field.width && field.run_count == 1 ? field.runs->data : NULL;
}

mf_status mf_stored_read(const Mf__Tensor *tensor, const mf_externals *externals, mf_arena *arena,
                         ProtobufCBinaryData *out, mf_error *err) {
  mf_extent extent = {.length = mf_stored_bytes(tensor)};
  if (mf_computed_by(tensor)) {
    mf_tensor values;
    MF_TRY(mf_constant_load(mf_computed_by(tensor), arena, &values, err));
    *out = (ProtobufCBinaryData){extent.length, values.data};
    return MF_OK;
  }
  if (mf_is_external(tensor)) MF_TRY(mf_externals_find(externals, tensor, &extent, err));
  *out = (ProtobufCBinaryData){extent.length, (uint8_t *)mf_stored_view(tensor)};
  if (out->data) return MF_OK;
  if (!(out->data = mf_arena_take(arena, out->len, 1))) return mf_fail_memory(err);
  if (extent.file) return mf_extent_read(extent, out->data, err);
  typed_field field = typed(tensor);
  uint8_t *to = out->data;
  for (size_t i = 0; out->len && i < field.run_count; i++)
    to = field.width ? mempcpy(to, field.runs[i].data, field.runs[i].len)
                     : decode_varints(field.runs[i], mf_field_step(tensor->type), to);
  return MF_OK;
}

Mf__Tensor *mf_stored_emptied(mf_arena *arena, const Mf__Tensor *tensor) {
  Mf__Tensor *copy = MF_PB_COPY(arena, tensor, tensor);
  if (!copy) return NULL;
  copy->n_floats = copy->n_doubles = copy->n_int32s = copy->n_int64s = copy->n_uint64s = copy->n_external = 0;
  copy->has_raw = copy->has_location = false;
  copy->raw = (ProtobufCBinaryData){0};
  copy->location = 0;
  return copy;
}
