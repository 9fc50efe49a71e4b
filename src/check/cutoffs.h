/* The lengths past which a region starts to behave otherwise: a window, a diagonal, a chunk, a slice's bound,
 * or the last integer that a type holds. Small sizes never reach them.
 *
 * Attention at such a length is too much work, so most cutoffs can be scaled down instead: 4095, 4096 and
 * 8192 become 8, 9 and 12 on both sides, which keeps their order and tells neighbours apart. */
#pragma once

#include "check/sizes.h"

typedef MF_VEC(int64_t) mf_lengths; /* rising */

typedef struct {
  mf_lengths scalable;
  MF_VEC(const mf_value *) holders; /* the scalars that state those */
  mf_lengths bounds;                /* of slices, which set sizes and so cannot be scaled */
  mf_lengths limits;                /* of the types that one side alone passes positions through */
} mf_cutoffs;

/* Smaller cutoffs stay as they are. No shrunk size is as large, so it stays short of every scaled cutoff. */
enum { MF_FIRST_SCALED_CUTOFF = 8 };

/* A shortage of memory shows in the arena. */
mf_cutoffs mf_cutoffs_find(mf_arena *arena, const mf_sizing *sizing);
/* The scalable ones of whole graphs, which may belong to different models. */
mf_lengths mf_cutoffs_in_graphs(mf_arena *arena, const mf_graph *const *graphs, int count);
/* What a cutoff of either sign becomes. */
int64_t mf_cutoffs_scale(const mf_cutoffs *cutoffs, int64_t number);
/* If the value states a cutoff, points `tensor` at its scaled form. */
mf_status mf_cutoffs_scale_input(const mf_cutoffs *cutoffs, mf_arena *arena, const mf_value *value,
                                 mf_tensor *tensor, mf_error *err);
