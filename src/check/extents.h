/* The extents of a region's axes, and how they hang together.
 *
 * Axes that an op ties to each other share one extent. An extent is a leaf, or else the product (Reshape,
 * Tile, grouped heads) or the sum (Concat, a cache) of others. Any sizes for the leaves therefore give shapes
 * on which the region runs, as far as its ops have told what they need. */
#pragma once

#include "check/region.h"

/* How strong the reason is to leave an extent at the model's size. */
typedef enum {
  MF_HOLD_NONE,
  MF_HOLD_HINTED,    /* a constant looks like its square root, as an attention scale does */
  MF_HOLD_MENTIONED, /* a constant equals it, or the contents of weights along it matter */
  MF_HOLD_OPAQUE,    /* an op does not say how it depends on it */
  MF_HOLD_RIGID,     /* positions along it are spelt out, as by Slice's bounds */
  MF_HOLD_FIXED      /* the same, where they cannot be scaled: inside a function, for one */
} mf_hold;

typedef MF_VEC(int) mf_extent_list;

typedef struct {
  mf_dim dim;
  int same_as; /* itself, unless it was merged into another */
  mf_hold hold;
  bool is_sum;
  mf_extent_list terms; /* factors, outermost first, or parts; none for a leaf */
  int64_t weights; /* the size of the smallest weights along it whose contents matter; 0 if there are none */
  bool is_summed;  /* an op sums or otherwise reduces along it */
  bool is_summed_in_weights; /* one that computes new weights does */
  bool can_be_empty;         /* it is one part of what an op concatenates */
} mf_extent;

/* Two extents that the original needs to be equal, although nothing proves that they are. */
typedef struct {
  int a, b;
  bool or_one; /* or else one of them is 1 */
} mf_agreement;

typedef struct {
  mf_arena *arena;
  const mf_region *region;
  MF_VEC(mf_extent) all;
  int *first_axis; /* by slot: its axes' extents are numbered from here */
  MF_VEC(mf_agreement) agreements;
  MF_VEC(mf_agreement) identities; /* two ways to compute one extent, which shrinking may set apart */
} mf_extents;

/* The extent that stands for all that were merged with this one. */
static inline int mf_extent_root(const mf_extents *extents, int extent) {
  while (extents->all.items[extent].same_as != extent) extent = extents->all.items[extent].same_as;
  return extent;
}
static inline mf_extent *mf_extent_of(const mf_extents *extents, int extent) {
  return &extents->all.items[mf_extent_root(extents, extent)];
}
/* Whether it stands for itself, and is no product or sum. */
static inline bool mf_extent_is_leaf(const mf_extents *extents, int extent) {
  return extents->all.items[extent].same_as == extent && !extents->all.items[extent].terms.count;
}
/* Without memory it gives extent 0, which does no harm until the arena is tested. */
static inline int mf_extent_add(mf_extents *extents, mf_dim dim) {
  int added = extents->all.count;
  return MF_PUSH(extents->arena, &extents->all, (mf_extent){.dim = dim, .same_as = added}) ? added : 0;
}
static inline int mf_extent_at(const mf_extents *extents, int slot, int axis) {
  return mf_extent_root(extents, extents->first_axis[slot] + axis);
}
static inline void mf_extent_hold(mf_extents *extents, int extent, mf_hold reason) {
  mf_extent *root = mf_extent_of(extents, extent);
  if (root->hold < reason) root->hold = reason;
}
