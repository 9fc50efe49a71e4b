/* Which axis of a value comes from which axis of an earlier one.
 *
 * Along a path of views, pointwise ops and products, each element of the last value depends on one place in
 * the first, but for the axes that a product sums over. That is a view: it says, for instance, how a mask
 * that was added to the scores lies against the weights, however those were reshaped and transposed in
 * between. */
#pragma once

#include "analysis/view/view.h"

typedef struct {
  /* The first value as the last one sees it. The axes that were summed over follow the last value's own. */
  mf_view view;
  int summed;
  /* The first value's sizes, but where one only may be 1 and is broadcast: there, the size that it grows to.
   */
  mf_dim source[MF_MAX_RANK];
} mf_alignment;

enum { MF_LONGEST_PATH = 96 };
typedef struct {
  int count;
  const mf_value *values[MF_LONGEST_PATH]; /* the last value first */
} mf_path;
/* Lengthens the path backwards until it starts at `from`, through `nodes` and Casts alone. */
bool mf_path_extend_back(mf_path *path, const mf_value *from, const mf_nodes *nodes);

/* False if a node on the path mixes elements in another way, or sizes are not known well enough. */
bool mf_align(const mf_path *path, mf_alignment *out);
/* Whether an axis of the path's last value is that axis of its first, whole and in order. */
bool mf_path_keeps_axis(const mf_path *path, int first_axis, int last_axis);
