/* Axis maps, and the shape rule that follows from one. */
#include "ops/core/bind.h"

#include <string.h>

bool mf_axes_like_input(const mf_shape_call *call, mf_axis_map *map) {
  int rank = map->output_ranks[0] = call->in[0]->rank, first = mf_axes_labels(map, rank);
  mf_axes_run(map->inputs[0], rank, first, MF_AXIS_SAME);
  mf_axes_run(map->outputs[0], rank, first, MF_AXIS_SAME);
  return true;
}

/* Output 0 is all present inputs, broadcast; its axes are labelled from 0. */
static bool broadcast_axes(const mf_shape_call *call, mf_axis_map *map) {
  int rank = 0, present = 0;
  for (int i = 0; i < call->input_count; i++) {
    present += call->in[i] != NULL;
    if (call->in[i] && call->in[i]->rank > rank) rank = call->in[i]->rank;
  }
  int first = mf_axes_labels(map, rank);
  for (int i = 0; i < call->input_count; i++)
    if (call->in[i])
      mf_axes_run(map->inputs[i], call->in[i]->rank, first + rank - call->in[i]->rank,
                  present > 1 ? MF_AXIS_BROADCAST : MF_AXIS_SAME);
  mf_axes_run(map->outputs[0], map->output_ranks[0] = rank, first, MF_AXIS_SAME);
  return true;
}

static void clear_ports(mf_axis (*ports)[MF_MAX_RANK], int count) {
  for (int port = 0; port < count && port < MF_MAP_PORTS; port++)
    for (int axis = 0; axis < MF_MAX_RANK; axis++) ports[port][axis] = (mf_axis){.label = MF_AXIS_NONE};
}

/* Clears only the ports that the op has: the map is large, and this runs before evaluations too. */
static bool make_map(const mf_shape_call *call, mf_axis_map *map) {
  const mf_op *op = call->node->op;
  if (call->input_count > MF_MAP_PORTS || call->output_count > MF_MAP_PORTS || !mf_ranks_known(call))
    return false;
  map->label_count = 0;
  for (int i = 0; i < MF_MAP_PORTS; i++) map->output_ranks[i] = -1;
  clear_ports(map->inputs, mf_input_room(call->node));
  clear_ports(map->outputs, mf_output_room(call->node));
  bool made = op->axes ? op->axes(call, map) : (op->flags & MF_OP_POINTWISE) && broadcast_axes(call, map);
  return made && map->label_count <= MF_MAP_LABELS;
}

bool mf_node_axes(const mf_node *node, mf_axis_map *map) {
  enum { ROOM = 2 * MF_MAP_PORTS };
  if (!node->op || mf_input_room(node) > ROOM) return false;
  const mf_facts *in[ROOM] = {0};
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value) in[i] = &node->inputs[i].value->facts;
  mf_arena scratch = {0};
  mf_error ignored;
  mf_shape_call call = {.node = node,
                        .sizes = node->graph->model->sizes,
                        .input_count = node->input_count,
                        .output_count = node->output_count,
                        .in = in,
                        .scratch = &scratch,
                        .err = &ignored};
  clear_ports(map->inputs, MF_MAP_PORTS);
  clear_ports(map->outputs, MF_MAP_PORTS);
  bool made = make_map(&call, map);
  mf_arena_free(&scratch);
  return made;
}

bool mf_node_is_separable(const mf_node *node) {
  switch (mf_node_kind(node)) {
  case MF_KIND_TRANSPOSE:
  case MF_KIND_SLICE:
  case MF_KIND_SPLIT:
  case MF_KIND_CONCAT:
  case MF_KIND_GATHER:
  case MF_KIND_PRODUCT: return true;
  default: return mf_node_has_flag(node, MF_OP_POINTWISE | MF_OP_SEPARABLE);
  }
}

/* ---- Shapes from maps ---- */

/* A label's size comes from its axes of the first role that it has, in the order of `roles` below. */
typedef struct {
  mf_dim size;
  bool seen;
  mf_axis_role role;
} label_size;

static mf_status meet_label(const mf_shape_call *call, label_size *label, mf_axis_role role, mf_dim size) {
  const char *what = "sizes that must agree";
  if (!label->seen) {
    *label = (label_size){role == MF_AXIS_GROUPED ? mf_dim_unknown() : size, true, role};
    return MF_OK;
  }
  mf_dim groups;
  switch (role) {
  case MF_AXIS_SAME: return mf_require_equal(call, label->size, size, what);
  case MF_AXIS_PART:
    if (label->role == role) label->size = mf_dim_add(call->sizes, label->size, size);
    return MF_OK;
  case MF_AXIS_BROADCAST:
    return label->role == role ? mf_broadcast_dim(call, label->size, size, &label->size)
                               : mf_require_broadcasts_to(call, size, label->size, what);
  default:
    return mf_dim_equal(label->size, size) ? MF_OK
                                           : mf_require_quotient(call, label->size, size, "groups", &groups);
  }
}

static mf_status size_labels(const mf_shape_call *call, const mf_axis_map *map, label_size *labels) {
  static const mf_axis_role roles[] = {MF_AXIS_PART, MF_AXIS_SAME, MF_AXIS_BROADCAST, MF_AXIS_GROUPED};
  memset(labels, 0, (size_t)map->label_count * sizeof *labels);
  for (int turn = 0; turn < MF_COUNT(roles); turn++)
    for (int i = 0; i < call->input_count; i++)
      for (int at = 0; call->in[i] && at < call->in[i]->rank; at++) {
        mf_axis axis = map->inputs[i][at];
        if (axis.label != MF_AXIS_NONE && axis.role == roles[turn])
          MF_TRY(meet_label(call, &labels[axis.label], axis.role, call->in[i]->dims[at]));
      }
  return MF_OK;
}

mf_status mf_shape_from_axes(mf_shape_call *call) {
  mf_axis_map map;
  if (!make_map(call, &map))
    return call->tensors ? mf_refuse(call, "its inputs' ranks do not fit its attributes") : MF_OK;
  label_size labels[MF_MAP_LABELS];
  MF_TRY(size_labels(call, &map, labels));
  for (int i = 0; i < mf_output_room(call->node) && i < MF_MAP_PORTS; i++) {
    if (map.output_ranks[i] < 0) continue;
    mf_shape *out = &call->out[i];
    mf_shape_set_rank(out, map.output_ranks[i]);
    for (int at = 0; at < out->rank; at++) {
      mf_axis axis = map.outputs[i][at];
      if (axis.label != MF_AXIS_NONE && axis.role == MF_AXIS_SAME && labels[axis.label].seen)
        out->dims[at] = labels[axis.label].size;
    }
  }
  return MF_OK;
}
