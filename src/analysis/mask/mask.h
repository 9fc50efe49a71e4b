/* What is proved about an attention mask, from the ops that build it and the constants that they read.
 * A mask broadcasts to [..., queries, keys]. Stored tables of any size are read, and not kept. */
#pragma once

#include "ir/graph.h"

enum { MF_MOST_BANDS = 5 };

/* A mask whose element at query i and key j depends only on j - i: it is values[0] where j - i < edges[0],
 * then values[1] where j - i < edges[1], and so on. Neighbouring values differ, and booleans are 0 and 1. */
typedef struct {
  int count;
  double values[MF_MOST_BANDS];
  mf_dim edges[MF_MOST_BANDS - 1];
} mf_bands;

/* False if the mask is not proved to be so. `ones`, unless NULL, is a value that is taken to hold only 1s. */
bool mf_mask_bands(const mf_value *mask, mf_dim queries, mf_dim keys, const mf_value *ones, mf_bands *out);

/* Bounds on the magnitudes of a value's elements. */
typedef struct {
  double least; /* of those that are not 0 */
  /* Of those that are finite and exact. What a product or another rounding op gives does not count, since no
   * result can depend on its last bits. */
  double most;
  bool is_finite, is_whole; /* proved of all elements */
} mf_magnitudes;

mf_magnitudes mf_value_magnitudes(const mf_value *value);

/* False if each query is proved to have a key at which the mask is neither false nor -inf. */
bool mf_mask_may_have_dead_row(const mf_value *mask, mf_dim queries, mf_dim keys);

/* The least and the greatest element, or -inf and inf if one is NaN. False if they cannot be read. */
bool mf_constant_range(const mf_constant *constant, double *least, double *greatest);
