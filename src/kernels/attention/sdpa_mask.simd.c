/* Reading a mask's structure. Real masks are long runs of equal entries, which are compared as bytes. */
#include "kernels/attention/sdpa.h"

#include "kernels/simd.h"

enum { FORWARD = 1, BACKWARD = -1, PREFETCH_BYTES = 4096 };

VEC_INLINE bool same_bytes(const char *a, const char *b, int64_t count) {
  if (count != sizeof(vec)) return memcmp(a, b, (size_t)count) == 0;
  __builtin_prefetch(a + PREFETCH_BYTES);
  return vec_same_bits(vec_load(a), vec_load(b));
}

/* Lengthens a run of `length` bytes by whole chunks, while each entry equals the one before it. */
VEC_INLINE int64_t extend_run(const char *start, int64_t entry, int64_t length, int64_t limit, int direction,
                              int64_t chunk) {
  for (; length + chunk <= limit; length += chunk) {
    const char *at = direction == FORWARD ? start + length : start + entry - length - chunk;
    if (!same_bytes(at, at - direction * entry, chunk)) break;
  }
  return length;
}

/* At least 1 and at most `limit`: a number of entries from `key` on that all equal that one. */
VEC_INLINE int64_t run_length(const mf_tensor *mask, int64_t row, int64_t key, int64_t limit, int direction) {
  if (mask->strides[3] != 1) return mask->strides[3] == 0 ? limit : 1;
  int64_t entry = mf_type_bits(mask->type) / 8;
  const char *start = (const char *)mask->data + (row + key) * entry;
  int64_t length = extend_run(start, entry, entry, limit * entry, direction, sizeof(vec));
  length = extend_run(start, entry, length, limit * entry, direction, 8);
  length = extend_run(start, entry, length, limit * entry, direction, 1);
  return length >> __builtin_ctzll((uint64_t)entry);
}

/* What a float mask adds to a score, or a false entry puts in its place. */
static double penalty(const mf_tensor *mask, double fill, int64_t row, int64_t key) {
  double entry = mf_tensor_float(mask, row + key * mask->strides[3]);
  if (mask->type != MF_BOOL) return entry;
  return entry != 0 ? 0 : fill;
}

static mf_mask_summary summarize(const mf_tensor *mask, double fill, int64_t row) {
  int64_t begin = 0, end = mask->shape[3];
  double ceiling = -INFINITY, found;
  while (begin < end && (found = penalty(mask, fill, row, begin)) <= MF_SDPA_NEGLIGIBLE) {
    ceiling = found > ceiling ? found : ceiling;
    begin += run_length(mask, row, begin, end - begin, FORWARD);
  }
  int64_t clear = begin;
  while (clear < end && mf_tensor_float(mask, row + clear * mask->strides[3]) == (mask->type == MF_BOOL))
    clear += run_length(mask, row, clear, end - clear, FORWARD);
  /* Most often all the rest is one run, and memory is read much faster forwards. */
  bool one_run = clear < end && run_length(mask, row, clear, end - clear, FORWARD) == end - clear;
  while (clear < end && (found = penalty(mask, fill, row, end - 1)) <= MF_SDPA_NEGLIGIBLE) {
    ceiling = found > ceiling ? found : ceiling;
    end = one_run ? clear : end - run_length(mask, row, end - 1, end - clear, BACKWARD);
  }
  return (mf_mask_summary){.live = {begin, end}, .ceiling = (float)ceiling, .clear = {begin, clear}};
}

static bool kills(const mf_tensor *mask, double fill, int64_t row, mf_range keys) {
  while (keys.begin < keys.end && penalty(mask, fill, row, keys.begin) == -INFINITY)
    keys.begin += run_length(mask, row, keys.begin, keys.end - keys.begin, FORWARD);
  return keys.begin >= keys.end;
}

const mf_mask_reader MF_SIMD_NAME(mf_mask_reader) = {.summarize = summarize, .kills = kills};
