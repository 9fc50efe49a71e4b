/* Made-up shapes for the values of a pattern, within what its notations say. */
#pragma once

#include "analysis/view/notation.h"

typedef struct {
  int rank;
  int64_t sizes[MF_MAX_RANK];
  bool is_firm; /* a neighbour needs it; otherwise it is only a suggestion */
} mf_made_shape;

typedef struct {
  mf_arena *arena;
  uint64_t random;
  bool is_large;
  int64_t only_size;    /* if not 0, every free size is this one, which suits nearly any op */
  mf_named_sizes named; /* the sizes that the pattern's names have been given */
} mf_shape_maker;

int64_t mf_make_size(mf_shape_maker *maker);
mf_made_shape mf_make_shape(mf_shape_maker *maker, int rank);
/* The size of a name, which gets `otherwise` if it has none yet. */
int64_t mf_size_of_name(mf_shape_maker *maker, const char *name, int64_t otherwise);
/* A shape for the left side of a notation, such that the side `aim` comes out as `wanted` if it can. */
mf_made_shape mf_make_shape_for(mf_shape_maker *maker, const mf_notation *notation, const mf_side *aim,
                                mf_made_shape wanted);
