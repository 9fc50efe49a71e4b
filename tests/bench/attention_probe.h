/* Loops that do nothing but multiply, or nothing but read, to find a machine's limits. */
#pragma once

#include "kernels/isa.h"

#include <stddef.h>

enum { PROBE_OPERATIONS = 3 << 25 }; /* floating-point operations in one call of `multiply` */

typedef struct {
  float (*multiply)(float seed);
  float (*read)(const char *memory, size_t bytes);
} probe;
MF_SIMD_DECLARE(const probe, attention_probe);
