/* The rotation of rotary position embeddings, which GroupQueryAttention also applies. */
#pragma once

#include "ops/core/arithmetic.h"

typedef struct {
  const mf_tensor *cos, *sin; /* row-major; a row of the last axis for each position */
  /* The row for query s of batch b is positions[b*S + s]. If NULL, it is first + b*batch_step + s. */
  const int64_t *positions;
  int64_t first, batch_step;
  int64_t pairs; /* rotated in each head; the other elements are copied */
  bool interleaved;
} mf_rotation;

/* x and y are float64 [B,H,S,D], dense along D. Refuses a position that the tables lack. */
mf_status mf_rotate(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *x, const mf_rotation *how);
