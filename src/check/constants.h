/* Reads the part of a constant that a trial's shrunk axes stand for, without keeping the model's weights in
 * memory. */
#pragma once

#include "check/sizes.h"

typedef struct {
  mf_arena *arena;                      /* lasts for the check */
  struct mf_window_of_weights *windows; /* by slot: what was last read from a file; NULL until one is */
} mf_constant_reader;

/* Fills `to`, which has the slot's shape at the sizes last chosen. */
mf_status mf_constant_reader_copy(mf_constant_reader *reader, const mf_sizing *sizing, int slot,
                                  const mf_tensor *to, mf_arena *scratch, mf_error *err);
void mf_constant_reader_free(mf_constant_reader *reader, const mf_region *region);
