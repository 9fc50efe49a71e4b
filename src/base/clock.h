/* Measuring how long something takes. */
#pragma once

#include <time.h>

/* Since some fixed moment. */
static inline double mf_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
