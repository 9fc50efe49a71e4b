/* Cutting work into tasks and running them on an mf_parallel. The pool that yields one (mf_pool_new) is
 * public. */
#pragma once

#include "base/error.h"
#include "base/integers.h"
#include "kernels/cache_line.h"

/* Runs the tasks on those threads, each with the default floating-point modes. */
void mf_parallel_share(const mf_parallel *parallel, size_t count, void (*task)(void *data, size_t index),
                       void *data);

/* Both take NULL for "this thread". */
static inline int mf_parallel_threads(const mf_parallel *parallel) {
  return parallel && parallel->threads > 1 ? parallel->threads : 1;
}

static inline void mf_parallel_for(const mf_parallel *parallel, size_t count,
                                   void (*task)(void *data, size_t index), void *data) {
  if (count > 1 && mf_parallel_threads(parallel) > 1)
    mf_parallel_share(parallel, count, task, data);
  else
    for (size_t index = 0; index < count; index++) task(data, index);
}
