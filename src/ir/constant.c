#include "ir/constant.h"

#include <string.h>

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

mf_status mf_constant_read(mf_constant *constant, mf_tensor *out, mf_error *err) {
  if (constant->rank > MF_MAX_RANK)
    return mf_fail(err, MF_EUNSUPPORTED, "a constant has %d axes; the limit is %d", constant->rank,
                   MF_MAX_RANK);
  if (!constant->data && constant->fetch) MF_TRY(constant->fetch(constant, err));
  if (!constant->data || mf_type_wide(constant->type) == MF_UNDEFINED)
    return mf_fail(err, MF_EUNSUPPORTED, "cannot read a constant of type %s", mf_type_name(constant->type));
  *out = mf_tensor_over((void *)constant->data, constant->type, constant->rank, constant->shape);
  return MF_OK;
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
