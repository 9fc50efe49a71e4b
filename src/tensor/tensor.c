/* Strided tensors: making them, measuring them and taking views of them. */
#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

mf_tensor mf_tensor_over(void *data, mf_type type, int rank, const int64_t *shape) {
  mf_tensor tensor = {.data = data, .type = type, .rank = rank};
  uint64_t stride = 1; /* unsigned, since the sizes beside a 0 may multiply to anything */
  for (int axis = rank - 1; axis >= 0; axis--) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = (int64_t)stride;
    stride *= (uint64_t)shape[axis];
  }
  return tensor;
}

mf_status mf_shape_check(int rank, const int64_t *shape, mf_error *err) {
  if (rank < 0 || rank > MF_MAX_RANK)
    return mf_fail(err, MF_ELIMIT, "rank %d is not within 0 to %d", rank, MF_MAX_RANK);
  int64_t bits = 128; /* of the widest element */
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] < 0)
      return mf_fail(err, MF_EINVAL, "shape %s has a negative size", mf_shape_text(rank, shape).text);
    if (shape[axis] > 0 && __builtin_mul_overflow(bits, shape[axis], &bits))
      return mf_fail(err, MF_ELIMIT, "shape %s is too large", mf_shape_text(rank, shape).text);
  }
  return MF_OK;
}

mf_status mf_tensor_new(mf_arena *arena, mf_type type, int rank, const int64_t *shape, mf_tensor *out,
                        mf_error *err) {
  MF_TRY(mf_shape_check(rank, shape, err));
  if (mf_type_bits(type) == 0)
    return mf_fail(err, MF_EUNSUPPORTED, "cannot make a tensor of type %s", mf_type_name(type));
  mf_tensor tensor = mf_tensor_over(NULL, type, rank, shape);
  tensor.data = mf_arena_alloc(arena, mf_tensor_bytes(&tensor), 1);
  if (!tensor.data) return mf_fail_memory(err);
  *out = tensor;
  return MF_OK;
}

int64_t mf_tensor_count(const mf_tensor *tensor) {
  uint64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= (uint64_t)tensor->shape[axis];
  return (int64_t)count;
}

size_t mf_tensor_bytes(const mf_tensor *tensor) {
  return ((size_t)mf_tensor_count(tensor) * (size_t)mf_type_bits(tensor->type) + 7) / 8;
}

bool mf_tensor_same_shape(const mf_tensor *a, const mf_tensor *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

bool mf_tensor_is_contiguous(const mf_tensor *tensor) {
  if (mf_tensor_count(tensor) == 0) return true;
  int64_t stride = 1;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride) return false;
    stride *= tensor->shape[axis];
  }
  return true;
}

bool mf_tensor_is_aligned(const mf_tensor *tensor) {
  int bytes = mf_type_bits(tensor->type) / 8;
  return bytes == 0 || (uintptr_t)tensor->data % (unsigned)bytes == 0;
}

bool mf_tensor_broadcast(const mf_tensor *tensor, int rank, const int64_t *shape, mf_tensor *out) {
  if (tensor->rank > rank || rank > MF_MAX_RANK) return false;
  mf_tensor view = {.data = tensor->data, .type = tensor->type, .rank = rank};
  for (int axis = 0; axis < rank; axis++) {
    int own = axis - (rank - tensor->rank);
    view.shape[axis] = shape[axis];
    if (own < 0 || tensor->shape[own] == 1) continue;
    if (tensor->shape[own] != shape[axis]) return false;
    view.strides[axis] = tensor->strides[own];
  }
  *out = view;
  return true;
}

mf_tensor mf_tensor_slice(const mf_tensor *tensor, int axis, int64_t start, int64_t count) {
  mf_tensor view = *tensor;
  view.shape[axis] = count;
  if (mf_tensor_count(&view) > 0)
    view.data = (char *)view.data + start * view.strides[axis] * (mf_type_bits(view.type) / 8);
  return view;
}

mf_shape_string mf_shape_text(int rank, const int64_t *shape) {
  mf_shape_string out = {"["};
  size_t length = 1;
  for (int axis = 0; axis < rank && axis < MF_MAX_RANK; axis++)
    length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, axis ? "," : "",
                               shape[axis]);
  out.text[length] = ']';
  return out;
}

mf_status mf_tensor_as(mf_arena *arena, const mf_tensor *from, mf_type type, mf_tensor *out, mf_error *err) {
  if (from->type == type && mf_tensor_is_contiguous(from)) {
    *out = mf_tensor_over(from->data, type, from->rank, from->shape);
    return MF_OK;
  }
  if (from->type != type && (!mf_type_wide(from->type) || !mf_type_wide(type)))
    return mf_fail(err, MF_EUNSUPPORTED, "cannot convert %s to %s", mf_type_name(from->type),
                   mf_type_name(type));
  mf_tensor copy;
  MF_TRY(mf_tensor_new(arena, type, from->rank, from->shape, &copy, err));
  mf_tensor_copy(&copy, from);
  *out = copy;
  return MF_OK;
}

int64_t mf_span(const mf_tensor *tensor, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; axis++) count *= tensor->shape[axis];
  return count;
}
