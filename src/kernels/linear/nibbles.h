/* Weights of four bits, as onnxruntime's MatMulNBits stores them. The product reads them where they lie. */
#pragma once

#include "tensor/tensor.h"

/* A matrix [K,N] of (code - zero point) * scale. Each column is cut into blocks, of which the last may be
 * padded, and each block has a scale and a zero point. Of two nibbles in a byte, the low one comes first. */
typedef struct {
  int64_t depth, columns;
  int64_t block;              /* a power of two, 16 or more */
  const uint8_t *codes;       /* [N, blocks * block / 2] */
  const uint8_t *zero_points; /* [N, (blocks + 1) / 2]; or NULL, for 8 */
  const void *scales;         /* [N, blocks] */
  mf_type scale_type;
  /* Whether each block of the left operand's rows is rounded to 8 bits, and multiplied in integers. */
  bool rounds_left;
} mf_nibbles;
