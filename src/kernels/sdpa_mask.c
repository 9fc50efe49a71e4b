/* Reading a mask's structure. Real masks are long runs of equal entries, which are compared as bytes. */
#include "kernels/sdpa.h"

#include <math.h>
#include <string.h>

/* Only a guess at which keys are worth skipping: each block proves that its skips changed nothing. */
#define NEGLIGIBLE (-1000.0)

enum { FORWARD = 1, BACKWARD = -1 };

/* Whether the 8 * words bytes at a and b are equal. */
static inline bool same_words(const char *a, const char *b, int words) {
  uint64_t difference = 0;
#pragma GCC unroll 16
  for (int i = 0; i < words; i++) {
    uint64_t x, y;
    memcpy(&x, a + sizeof x * i, sizeof x);
    memcpy(&y, b + sizeof y * i, sizeof y);
    difference |= x ^ y;
  }
  return difference == 0;
}

/* How far a run goes on from its first `length` bytes, in whole chunks, if each entry equals the one before.
 */
static inline int64_t extend_run(const char *start, int64_t entry, int64_t length, int64_t limit,
                                 int direction, int words) {
  int64_t chunk = INT64_C(8) * words;
  for (; length + chunk <= limit; length += chunk) {
    const char *at = direction == FORWARD ? start + length : start + entry - length - chunk;
    if (!same_words(at, at - direction * entry, words)) break;
  }
  return length;
}

/* At least 1 and at most `limit`: a number of entries from `key` on that all equal that one. */
static int64_t run_length(const mf_tensor *mask, int64_t row, int64_t key, int64_t limit, int direction) {
  if (mask->strides[3] != 1) return mask->strides[3] == 0 ? limit : 1;
  int64_t entry = mf_type_bits(mask->type) / 8;
  const char *start = (const char *)mask->data + (row + key) * entry;
  int64_t length = extend_run(start, entry, entry, limit * entry, direction, 16);
  length = extend_run(start, entry, length, limit * entry, direction, 1);
  return length / entry;
}

/* What a float mask adds to a score, or a false entry puts in its place. */
static double penalty(const mf_tensor *mask, double fill, int64_t row, int64_t key) {
  double entry = mf_tensor_float(mask, row + key * mask->strides[3]);
  if (mask->type != MF_BOOL) return entry;
  return entry != 0 ? 0 : fill;
}

mf_mask_summary mf_mask_summarize(const mf_tensor *mask, double fill, int64_t row) {
  int64_t begin = 0, end = mask->shape[3];
  double ceiling = -INFINITY, found;
  while (begin < end && (found = penalty(mask, fill, row, begin)) <= NEGLIGIBLE) {
    ceiling = found > ceiling ? found : ceiling;
    begin += run_length(mask, row, begin, end - begin, FORWARD);
  }
  int64_t clear = begin;
  while (clear < end && mf_tensor_float(mask, row + clear * mask->strides[3]) == (mask->type == MF_BOOL))
    clear += run_length(mask, row, clear, end - clear, FORWARD);
  while (clear < end && (found = penalty(mask, fill, row, end - 1)) <= NEGLIGIBLE) {
    ceiling = found > ceiling ? found : ceiling;
    end -= run_length(mask, row, end - 1, end - clear, BACKWARD);
  }
  return (mf_mask_summary){.live = {begin, end}, .ceiling = (float)ceiling, .clear = {begin, clear}};
}

bool mf_mask_kills(const mf_tensor *mask, double fill, int64_t row, mf_range keys) {
  while (keys.begin < keys.end && penalty(mask, fill, row, keys.begin) == -INFINITY)
    keys.begin += run_length(mask, row, keys.begin, keys.end - keys.begin, FORWARD);
  return keys.begin >= keys.end;
}
