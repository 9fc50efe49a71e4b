/* Comparing two tensors. */
#include "exec/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

mf_tolerance mf_tolerance_for(mf_type type) {
  if (!mf_type_is_float(type)) return (mf_tolerance){0};
  /* Even a float64 model states its scales and epsilons in float32. */
  if (type == MF_FLOAT64) return (mf_tolerance){1e-7, 1e-6};
  if (type == MF_FLOAT32) return (mf_tolerance){1e-5, 1e-4};
  /* Sums are kept in float32, so only the roundings between ops add up. */
  double epsilon = mf_type_epsilon(type);
  return (mf_tolerance){epsilon, fmin(10 * epsilon, 0.25)};
}

static int64_t offset_of(const mf_tensor *tensor, const int64_t *index) {
  int64_t offset = 0;
  for (int axis = 0; axis < tensor->rank; axis++) offset += index[axis] * tensor->strides[axis];
  return offset;
}

static double largest_finite(const mf_tensor *tensor) {
  double largest = 0;
  int64_t index[MF_MAX_RANK] = {0};
  for (int64_t left = mf_tensor_count(tensor); left > 0;
       left--, mf_index_next(index, tensor->shape, tensor->rank)) {
    double size = fabs(mf_tensor_float(tensor, offset_of(tensor, index)));
    if (isfinite(size) && size > largest) largest = size;
  }
  return largest;
}

static double error_between(double expected, double found) {
  if (expected == found || (isnan(expected) && isnan(found))) return 0;
  return isfinite(expected) && isfinite(found) ? fabs(expected - found) : INFINITY;
}

bool mf_compare(const mf_tensor *expected, const mf_tensor *found, mf_tolerance tolerance,
                mf_difference *out) {
  *out = (mf_difference){.shapes_differ = !mf_tensor_same_shape(expected, found)};
  if (out->shapes_differ) return false;
  bool exact = !mf_type_is_float(expected->type) && !mf_type_is_float(found->type);
  out->magnitude = largest_finite(expected);
  out->bound = exact ? 0 : tolerance.absolute + tolerance.relative * out->magnitude;

  int64_t index[MF_MAX_RANK] = {0};
  for (int64_t left = mf_tensor_count(expected); left > 0;
       left--, mf_index_next(index, expected->shape, expected->rank)) {
    int64_t expected_at = offset_of(expected, index), found_at = offset_of(found, index);
    double was = mf_tensor_float(expected, expected_at), now = mf_tensor_float(found, found_at);
    double error = error_between(was, now);
    /* Large integers that differ may be one double. */
    if (exact && mf_tensor_int(expected, expected_at) != mf_tensor_int(found, found_at))
      error = fmax(error, 1);
    if (error > out->largest_error) out->largest_error = error;
    if ((error <= out->bound && isfinite(error)) || out->count++ > 0) continue;
    memcpy(out->first, index, sizeof index);
    out->expected = was;
    out->found = now;
  }
  return out->count == 0;
}

const char *mf_difference_text(mf_arena *arena, const mf_tensor *expected, const mf_tensor *found,
                               const mf_difference *difference) {
  if (difference->shapes_differ)
    return mf_arena_printf(arena, "shape %s became %s", mf_shape_text(expected->rank, expected->shape).text,
                           mf_shape_text(found->rank, found->shape).text);
  int digits = mf_type_is_float(expected->type) ? 7 : 19;
  return mf_arena_printf(arena,
                         "%" PRId64 " of %" PRId64 " elements differ, first at %s: %.*g became %.*g "
                         "(largest error %.2g, allowed %.2g)",
                         difference->count, mf_tensor_count(expected),
                         mf_shape_text(expected->rank, difference->first).text, digits, difference->expected,
                         digits, difference->found, difference->largest_error, difference->bound);
}
