#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

void dice_free(dice *d) {
  while (d->owned_count > 0) free(d->owned[--d->owned_count]);
}

/* SplitMix64. */
static uint64_t roll(dice *d) {
  uint64_t x = d->state += 0x9e3779b97f4a7c15U;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27) * 0x94d049bb133111ebU;
  return x ^ x >> 31;
}

int64_t dice_below(dice *d, int64_t bound) { return (int64_t)(roll(d) % (uint64_t)bound); }
double dice_real(dice *d) { return (double)(roll(d) >> 11) * 0x1p-52 - 1; }

mf_tensor random_tensor(dice *d, mf_type type, int rank, const int64_t *shape) {
  mf_tensor t = mf_tensor_over(NULL, type, rank, shape);
  int order[MF_MAX_RANK];
  for (int i = 0; i < rank; i++) order[i] = i;
  if (rank > 1 && dice_below(d, 3) == 0) {
    int swapped = (int)dice_below(d, rank - 1);
    order[swapped] = swapped + 1;
    order[swapped + 1] = swapped;
  }
  int64_t extent = 1, origin = 0;
  for (int i = rank - 1; i >= 0; i--) {
    int axis = order[i];
    int64_t stride = extent + (dice_below(d, 10) == 0), reach = shape[axis] ? (shape[axis] - 1) * stride : 0;
    bool reversed = dice_below(d, 20) == 0;
    t.strides[axis] = reversed ? -stride : stride;
    origin += reversed ? reach : 0;
    extent += reach;
  }
  size_t bytes = (size_t)mf_type_bits(type) / 8;
  assert_true(d->owned_count < MF_COUNT(d->owned));
  t.data = d->owned[d->owned_count++] = malloc((size_t)extent * bytes);
  assert_non_null(t.data);
  for (int64_t i = 0; i < extent; i++) mf_tensor_set_float(&t, i, 2 * dice_real(d));
  t.data = (char *)t.data + (size_t)origin * bytes;
  return t;
}

int64_t offset_at(const mf_tensor *tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--])
    offset += index % tensor->shape[axis] * tensor->strides[axis];
  return offset;
}

double value_at(const mf_tensor *tensor, int64_t index) {
  return mf_tensor_float(tensor, offset_at(tensor, index));
}

void assert_close(const char *what, const mf_tensor *got, const mf_tensor *wanted, double tolerance) {
  assert_string_equal(mf_shape_text(got->rank, got->shape).text,
                      mf_shape_text(wanted->rank, wanted->shape).text);
  for (int64_t i = 0, count = mf_tensor_count(got); i < count; i++) {
    double a = value_at(got, i), b = value_at(wanted, i);
    if (isfinite(b) ? fabs(a - b) <= tolerance * (1 + fabs(b)) : !isfinite(a)) continue;
    fail_msg("%s: element %ld of %s is %.9g, not %.9g", what, (long)i,
             mf_shape_text(got->rank, got->shape).text, a, b);
  }
}
