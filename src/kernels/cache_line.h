/* Aligning memory to cache lines. No vector is wider than one. */
#pragma once

#include <stdint.h>

enum { MF_CACHE_LINE = 64 }; /* bytes */

/* The start of the first cache line in memory that was allocated with MF_CACHE_LINE bytes to spare. */
static inline char *mf_first_cache_line(char *memory) { return memory + -(uintptr_t)memory % MF_CACHE_LINE; }
