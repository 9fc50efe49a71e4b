/* Fetching the next tile's memory while the present one is computed.
 *
 * The loops of a group take turns on a tile, and only some of them touch memory that is not cached. Left to
 * themselves those would wait for it, and the others would leave the bus idle. So every loop asks for a
 * little of the next tile with each hand, in proportion to the time that the hand takes (traffic.c). */
#pragma once

#include "kernels/cache_line.h"
#include "kernels/program/layout.h"

/* `count` runs of `bytes`, which start `pitch` apart. */
typedef struct {
  uintptr_t start;
  int64_t bytes, count, pitch;
} mf_runs;

/* The memory of one buffer that a tile touches. */
typedef struct {
  int buffer;
  mf_runs runs;                    /* of the first tile, counted from the buffer's start */
  int64_t strides[MF_LAYOUT_AXES]; /* in bytes, along each axis of the group */
} mf_footprint;

enum { MF_MOST_FOOTPRINTS = 16, MF_FETCH_BYTES = 4 * MF_CACHE_LINE };

/* What is still to be fetched: the bytes from `at` to `end`, and then the runs, from the last to the first.
 */
typedef struct {
  uintptr_t at, end;
  int count;
  mf_runs runs[MF_MOST_FOOTPRINTS];
} mf_prefetch;

static inline bool mf_prefetch_next_run(mf_prefetch *queue) {
  if (queue->count == 0) return false;
  mf_runs *runs = &queue->runs[queue->count - 1];
  queue->at = runs->start & -(uintptr_t)MF_CACHE_LINE;
  queue->end = runs->start + (uintptr_t)runs->bytes;
  runs->start += (uintptr_t)runs->pitch;
  queue->count -= --runs->count == 0;
  return true;
}

/* Asks for MF_FETCH_BYTES, that many times. It may go past the end of a buffer, which a prefetch is free to.
 */
static inline void mf_prefetch_some(mf_prefetch *queue, int64_t fetches) {
  uintptr_t at = queue->at;
  for (; fetches > 0; fetches--, at += MF_FETCH_BYTES) {
    if (__builtin_expect(at >= queue->end, false)) {
      if (!mf_prefetch_next_run(queue)) break;
      at = queue->at;
    }
#pragma GCC unroll 4
    for (uintptr_t byte = 0; byte < MF_FETCH_BYTES; byte += MF_CACHE_LINE)
      __builtin_prefetch((const void *)(at + byte)); /* NOLINT(performance-no-int-to-ptr) */
  }
  queue->at = at;
}
