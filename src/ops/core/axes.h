/* Axis maps: which axis of which input is which axis of which output.
 *
 * Axes with one label are one axis of the computation, as in Einsum, and the op works at any size of it. */
#pragma once

#include "ops/core/op.h"

enum { MF_MAP_PORTS = 16, MF_MAP_LABELS = 64, MF_AXIS_NONE = -1 };

typedef enum {
  MF_AXIS_SAME,      /* has the label's size */
  MF_AXIS_BROADCAST, /* has the label's size, or 1 */
  MF_AXIS_GROUPED,   /* its size divides the label's: each index serves a group, as key heads do */
  MF_AXIS_PART /* the sizes of the label's parts add up to its size: Concat's inputs, past and new keys */
} mf_axis_role;

typedef struct {
  int label; /* MF_AXIS_NONE: the op ties this axis's size in some other way */
  mf_axis_role role;
} mf_axis;

struct mf_axis_map {
  int label_count;                /* a label that no output has is summed over, or dropped */
  int output_ranks[MF_MAP_PORTS]; /* -1: the map says nothing of that output */
  mf_axis inputs[MF_MAP_PORTS][MF_MAX_RANK], outputs[MF_MAP_PORTS][MF_MAX_RANK];
};

/* From the node's facts. False if its op states no map, a rank is unknown or it has too many ports. */
bool mf_node_axes(const mf_node *node, mf_axis_map *map);
/* Whether each index of an output's labelled axis depends only on that index of the inputs' axes of that
 * label, so that the node can be computed in slabs. Softmax has an axis map too, but is not separable. */
bool mf_node_is_separable(const mf_node *node);
