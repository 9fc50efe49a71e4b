/* Ops that rearrange or repeat all the elements of one tensor. */
#include "ops/core/formula.h"
#include "ops/standard/reshape.h"

#include <inttypes.h>
#include <string.h>

/* ---- Ops that keep the elements' order ---- */

static mf_status identity_shape(mf_shape_call *call) {
  call->out->elements = call->in[0]->elements;
  return mf_shape_like_input(call);
}

static mf_status flatten_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  mf_shape_set_rank(call->out, 2);
  if (x->rank < 0) return MF_OK;
  int64_t written = mf_node_int(call->node, "axis");
  int axis = x->rank;
  if (written != x->rank) MF_TRY(mf_require_axis(call, written, x->rank, &axis));
  MF_SHAPE_SET(call->out, mf_dims_product(call->sizes, x->dims, axis),
               mf_dims_product(call->sizes, x->dims + axis, x->rank - axis));
  call->out->elements = x->elements;
  return MF_OK;
}

/* The axes of size 1 that Squeeze drops or Unsqueeze adds, as bits, and the rank of the tensor that has them.
 */
typedef struct {
  bool known, named;
  unsigned bits;
  int rank;
} unit_axes;

static mf_status find_unit_axes(const mf_shape_call *call, bool adds, unit_axes *units) {
  const mf_facts *x = call->in[0];
  MF_TRY(mf_require_integer(call, 1));
  int64_t axes[MF_MAX_RANK];
  int count = mf_call_ints(call, "axes", axes, MF_MAX_RANK);
  *units = (unit_axes){.named = count >= 0, .rank = x->rank + (adds ? count : 0)};
  /* For an empty list, onnxruntime drops every axis of size 1 and the specification none. */
  bool all = !adds && count <= 0;
  if (x->rank < 0 || count == MF_NOT_KNOWN || units->rank > MF_MAX_RANK) return MF_OK;
  units->known = true;
  if (!all) return mf_require_axes(call, axes, count, units->rank, &units->bits);
  units->named = false;
  for (int axis = 0; axis < x->rank; axis++) {
    mf_answer is_one = mf_dim_same(call->sizes, x->dims[axis], mf_dim_of(1));
    if (is_one == MF_YES) units->bits |= 1U << axis;
    if (is_one == MF_UNKNOWN) units->known = false;
  }
  return MF_OK;
}

/* Where the axes are not known, their number may be. */
static mf_status shift_rank(mf_shape_call *call, int sign) {
  int64_t count = call->input_count > 1 && call->in[1] ? mf_facts_count(call->in[1]) : -1;
  if (call->in[0]->rank >= 0 && count > 0 && count <= MF_MAX_RANK)
    mf_shape_set_rank(call->out, call->in[0]->rank + sign * count);
  return MF_OK;
}

static mf_status squeeze_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  unit_axes units;
  MF_TRY(find_unit_axes(call, false, &units));
  if (!units.known) return shift_rank(call, -1);
  mf_shape *out = call->out;
  out->rank = 0;
  for (int axis = 0; axis < x->rank; axis++)
    if (units.bits >> axis & 1)
      MF_TRY(mf_require_equal(call, x->dims[axis], mf_dim_of(1), "a squeezed size and 1"));
    else
      out->dims[out->rank++] = x->dims[axis];
  out->elements = x->elements;
  return MF_OK;
}

static mf_status unsqueeze_shape(mf_shape_call *call) {
  unit_axes units;
  MF_TRY(find_unit_axes(call, true, &units));
  if (!units.known) return shift_rank(call, 1);
  const mf_dim *next = call->in[0]->dims;
  call->out->rank = units.rank;
  for (int axis = 0; axis < units.rank; axis++)
    call->out->dims[axis] = units.bits >> axis & 1 ? mf_dim_of(1) : *next++;
  call->out->elements = call->in[0]->elements;
  return MF_OK;
}

static bool unit_axes_map(const mf_shape_call *call, bool adds, mf_axis_map *map) {
  unit_axes units;
  if (find_unit_axes(call, adds, &units) != MF_OK || !units.known || !units.named) return false;
  mf_axis *with = adds ? map->outputs[0] : map->inputs[0], *without = adds ? map->inputs[0] : map->outputs[0];
  for (int axis = 0; axis < units.rank; axis++)
    if (!(units.bits >> axis & 1)) with[axis] = *without++ = (mf_axis){mf_axes_labels(map, 1), MF_AXIS_SAME};
  map->output_ranks[0] = adds ? units.rank : map->label_count;
  return true;
}

static bool squeeze_axes(const mf_shape_call *call, mf_axis_map *map) {
  return unit_axes_map(call, false, map);
}
static bool unsqueeze_axes(const mf_shape_call *call, mf_axis_map *map) {
  return unit_axes_map(call, true, map);
}

/* ---- Transpose ---- */

static mf_tensor permuted(const mf_tensor *tensor, const int *order) {
  mf_tensor view = *tensor;
  for (int axis = 0; axis < tensor->rank; axis++) {
    view.shape[axis] = tensor->shape[order[axis]];
    view.strides[axis] = tensor->strides[order[axis]];
  }
  return view;
}

static mf_status find_order(const mf_shape_call *call, int *order) {
  int rank = call->in[0]->rank;
  const mf_attr *perm = mf_node_find_attr(call->node, "perm");
  if (perm && perm->count != rank)
    return mf_refuse(call, "perm has %d axes, input has %d", perm->count, rank);
  unsigned seen = 0;
  for (int axis = 0; axis < rank; axis++) {
    int64_t from = perm ? perm->ints[axis] : rank - 1 - axis;
    if (from < 0 || from >= rank || seen >> from & 1)
      return mf_refuse(call, "perm is no order of the input's axes");
    seen |= 1U << from;
    order[axis] = (int)from;
  }
  return MF_OK;
}

static mf_status transpose_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  const mf_attr *perm = mf_node_find_attr(call->node, "perm");
  if (x->rank < 0) {
    mf_shape_set_rank(call->out, perm ? perm->count : -1);
    return MF_OK;
  }
  int order[MF_MAX_RANK];
  MF_TRY(find_order(call, order));
  call->out->rank = x->rank;
  for (int axis = 0; axis < x->rank; axis++) call->out->dims[axis] = x->dims[order[axis]];
  return MF_OK;
}

static bool transpose_axes(const mf_shape_call *call, mf_axis_map *map) {
  int order[MF_MAX_RANK];
  if (find_order(call, order) != MF_OK) return false;
  mf_axes_like_input(call, map);
  for (int axis = 0; axis < call->in[0]->rank; axis++) map->outputs[0][axis] = map->inputs[0][order[axis]];
  return true;
}

static mf_status transpose_eval(mf_eval_call *call) {
  int order[MF_MAX_RANK] = {0};
  MF_TRY(find_order(call->shape, order));
  *call->out = permuted(call->in, order);
  return MF_OK;
}

static void transpose_formula(const mf_formula_call *call) {
  int order[MF_MAX_RANK];
  if (find_order(call->shape, order) != MF_OK) return;
  const mf_layout given = mf_dense_like(call->in[0]);
  mf_layout view = given;
  for (int axis = 0; axis < given.rank; axis++) {
    view.shape[axis] = given.shape[order[axis]];
    view.strides[axis] = given.strides[order[axis]];
  }
  call->out[0] = mf_expr_view(call->in[0], &view);
}

/* ---- Expand and Tile ---- */

static mf_status expand_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_rank(call, 1, 0, 1));
  mf_dim target[MF_MAX_RANK];
  int rank = mf_input_dims(call, 1, target, MF_MAX_RANK);
  for (int axis = 0; axis < rank; axis++) MF_TRY(mf_require_size(call, target[axis]));
  MF_TRY(mf_shape_like_input(call));
  return mf_broadcast_into(call, call->out, rank, target);
}

static mf_status expand_eval(mf_eval_call *call) {
  mf_tensor_broadcast(call->in, call->out->rank, call->out->shape, call->out);
  return MF_OK;
}

static mf_status tile_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_rank(call, 1, 1, 1));
  const mf_facts *x = call->in[0];
  mf_dim repeats[MF_MAX_RANK];
  int count = mf_input_dims(call, 1, repeats, MF_MAX_RANK);
  mf_shape_set_rank(call->out, x->rank < 0 ? count : x->rank);
  if (x->rank < 0 || count < 0) return MF_OK;
  if (count != x->rank) return mf_refuse(call, "has %d repeats for %d axes", count, x->rank);
  for (int axis = 0; axis < count; axis++) {
    MF_TRY(mf_require_size(call, repeats[axis]));
    call->out->dims[axis] = mf_dim_mul(call->sizes, x->dims[axis], repeats[axis]);
  }
  return MF_OK;
}

/* Copies the input into a corner of the output, and then doubles what is filled, axis by axis. */
static mf_status tile_eval(mf_eval_call *call) {
  MF_TRY(mf_eval_allocate(call, 0));
  mf_tensor filled = *call->out;
  memcpy(filled.shape, call->in->shape, sizeof filled.shape);
  mf_tensor_copy(&filled, call->in);
  for (int axis = filled.rank - 1; axis >= 0; axis--)
    for (int64_t done, left; (left = call->out->shape[axis] - (done = filled.shape[axis])) > 0;) {
      mf_tensor from = mf_tensor_slice(&filled, axis, 0, left < done ? left : done);
      mf_tensor to = mf_tensor_slice(&filled, axis, done, from.shape[axis]);
      mf_tensor_copy(&to, &from);
      filled.shape[axis] += from.shape[axis];
    }
  return MF_OK;
}

/* Each axis that repeats gets one before it, with a stride of 0. */
static void tile_formula(const mf_formula_call *call) {
  mf_layout view = mf_dense_like(call->in[0]);
  for (int axis = view.rank - 1; axis >= 0; axis--) {
    const int64_t repeats = call->shape->out->dims[axis].constant / view.shape[axis];
    if (repeats == 1) continue;
    if (view.rank == MF_LAYOUT_AXES - 1) return;
    mf_layout_split(&view, axis, view.shape[axis]);
    view.shape[axis] = repeats;
    view.strides[axis] = 0;
  }
  call->out[0] = mf_expr_view(call->in[0], &view);
}

/* ---- DepthToSpace and SpaceToDepth ---- */

static bool to_space(const mf_node *node) { return mf_node_is(node, "DepthToSpace"); }

static mf_status blocks_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 4, 4));
  int64_t size = mf_node_int(call->node, "blocksize");
  const char *mode = mf_node_string(call->node, "mode");
  if (size < 1 || size > INT32_MAX) return mf_refuse(call, "blocksize %" PRId64 " is out of range", size);
  if (mf_node_attr(call->node, "mode") && strcmp(mode, "DCR") != 0 && strcmp(mode, "CRD") != 0)
    return mf_refuse(call, "mode \"%s\" is neither DCR nor CRD", mode);
  mf_shape_set_rank(call->out, 4);
  if (call->in[0]->rank < 0) return MF_OK;
  const mf_dim *in = call->in[0]->dims;
  call->out->dims[0] = in[0];
  for (int axis = 1; axis < 4; axis++) {
    mf_dim factor = mf_dim_of(axis == 1 ? size * size : size);
    if ((axis == 1) == to_space(call->node))
      MF_TRY(mf_require_quotient(call, in[axis], factor, "blocks", &call->out->dims[axis]));
    else
      call->out->dims[axis] = mf_dim_mul(call->sizes, in[axis], factor);
  }
  return MF_OK;
}

/* For each axis of the wide tensor below, the deep one's. */
static const int *blocks_order(bool channels_first) {
  static const int orders[2][MF_MAX_RANK] = {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}};
  return orders[channels_first];
}

/* Sees both tensors as [batch, channel, row, row in block, column, column in block]. */
static mf_status blocks_eval(mf_eval_call *call) {
  MF_TRY(mf_eval_allocate(call, 0));
  bool spreads = to_space(call->node),
       channels_first = strcmp(mf_node_string(call->node, "mode"), "CRD") == 0;
  mf_tensor deep = spreads ? *call->in : *call->out, wide = spreads ? *call->out : *call->in;
  int64_t block = mf_node_int(call->node, "blocksize"), batch = deep.shape[0], channels = wide.shape[1];
  int64_t rows = deep.shape[2], columns = deep.shape[3];
  int64_t wide_shape[] = {batch, channels, rows, block, columns, block};
  int64_t deep_shape[] = {
      batch, channels_first ? channels : block, block, channels_first ? block : channels, rows, columns};
  MF_TRY(mf_tensor_reshape(call->arena, &wide, 6, wide_shape, &wide, call->err));
  MF_TRY(mf_tensor_reshape(call->arena, &deep, 6, deep_shape, &deep, call->err));
  deep = permuted(&deep, blocks_order(channels_first));
  mf_tensor_copy(spreads ? &wide : &deep, spreads ? &deep : &wide);
  return MF_OK;
}

/* The input is split into six axes, which change places. */
static void blocks_formula(const mf_formula_call *call) {
  const bool spreads = to_space(call->node),
             channels_first = strcmp(mf_node_string(call->node, "mode"), "CRD") == 0;
  const int64_t *given = call->in[0]->layout.shape, block = mf_node_int(call->node, "blocksize"),
                area = block * block;
  const int64_t wide[] = {given[0], spreads ? given[1] / area : given[1], given[2] * (spreads ? block : 1),
                          given[3] * (spreads ? block : 1)};
  const int64_t deep[] = {wide[0], wide[1] * area, wide[2] / block, wide[3] / block};
  const int *order = blocks_order(channels_first);
  int64_t wide_axes[] = {wide[0], wide[1], deep[2], block, deep[3], block}, deep_axes[6];
  for (int axis = 0; axis < 6; axis++) deep_axes[order[axis]] = wide_axes[axis];
  const mf_layout from = mf_layout_dense(6, spreads ? deep_axes : wide_axes);
  mf_layout view = mf_layout_dense(6, spreads ? wide_axes : deep_axes);
  for (int axis = 0; axis < 6; axis++)
    view.strides[spreads ? axis : order[axis]] = from.strides[spreads ? order[axis] : axis];
  call->out[0] = mf_expr_reshape(mf_expr_view(call->in[0], &view), 4, spreads ? wide : deep);
}

#define VIEW .flags = MF_OP_MOVES | MF_OP_VIEW
#define RESHAPE                                                                                              \
  VIEW, .kind = MF_KIND_RESHAPE, MF_ROLES(MF_OPERAND(1, SHAPE, TARGET)), .shape = mf_reshape_shape,          \
        .eval = mf_reshape_eval, .opcode = MF_DO_COPY
#define SQUEEZE                                                                                              \
  MF_ATTRS(MF_ATTR("axes", INTS, .axis_of = 1, MF_AS_INPUT(1, 13))), VIEW,                                   \
      MF_ROLES(MF_OPERAND(1, INTEGERS, UNIT_AXES)), .shape = squeeze_shape, .axes = squeeze_axes,            \
                                                    .eval = mf_reshape_eval, .opcode = MF_DO_COPY
#define UNSQUEEZE                                                                                            \
  MF_ATTRS(MF_ATTR("axes", INTS, .required = true, .axis_of = 2, MF_AS_INPUT(1, 13))), VIEW,                 \
      MF_ROLES(MF_OPERAND(1, INTEGERS, NEW_AXES)), .shape = unsqueeze_shape, .axes = unsqueeze_axes,         \
                                                   .eval = mf_reshape_eval, .opcode = MF_DO_COPY
#define BLOCK_SIZE MF_ATTR("blocksize", INT, .required = true)
#define BLOCKS .flags = MF_OP_MOVES, .shape = blocks_shape, .eval = blocks_eval, .formula = blocks_formula

const mf_op mf_view_ops[] = {
    {MF_OP("Identity", 1, 1, 1, 1, 1), VIEW, .shape = identity_shape, .axes = mf_axes_like_input,
     .eval = mf_reshape_eval, .opcode = MF_DO_COPY, .kind = MF_KIND_IDENTITY},
    {MF_OP("Reshape", 5, 2, 2, 1, 1), RESHAPE},
    {MF_OP("Reshape", 14, 2, 2, 1, 1), MF_ATTRS(MF_INT_ATTR("allowzero", 0)), RESHAPE},
    {MF_OP("Flatten", 1, 1, 1, 1, 1), MF_ATTRS(MF_INT_ATTR("axis", 1, .axis_of = 1)), VIEW,
     .shape = flatten_shape, .eval = mf_reshape_eval, .opcode = MF_DO_COPY},
    {MF_OP("Squeeze", 1, 1, 1, 1, 1), SQUEEZE},
    {MF_OP("Squeeze", 13, 1, 2, 1, 1), SQUEEZE},
    {MF_OP("Unsqueeze", 1, 1, 1, 1, 1), UNSQUEEZE},
    {MF_OP("Unsqueeze", 13, 2, 2, 1, 1), UNSQUEEZE},
    {MF_OP("Transpose", 1, 1, 1, 1, 1), MF_ATTRS(MF_ATTR("perm", INTS)), VIEW, .shape = transpose_shape,
     .axes = transpose_axes, .eval = transpose_eval, .kind = MF_KIND_TRANSPOSE, .formula = transpose_formula},
    {MF_OP("Expand", 8, 2, 2, 1, 1), VIEW, .kind = MF_KIND_EXPAND, MF_ROLES(MF_OPERAND(1, SHAPE, SIZES)),
     .shape = expand_shape, .eval = expand_eval, .opcode = MF_DO_COPY},
    {MF_OP("Tile", 6, 2, 2, 1, 1), VIEW, .kind = MF_KIND_TILE, MF_ROLES(MF_OPERAND(1, SHAPE, REPEATS)),
     .shape = tile_shape, .eval = tile_eval, .formula = tile_formula},
    {MF_OP("DepthToSpace", 1, 1, 1, 1, 1), MF_ATTRS(BLOCK_SIZE), BLOCKS},
    {MF_OP("DepthToSpace", 11, 1, 1, 1, 1), MF_ATTRS(BLOCK_SIZE, MF_STRING_ATTR("mode", "DCR")), BLOCKS},
    {MF_OP("SpaceToDepth", 1, 1, 1, 1, 1), MF_ATTRS(BLOCK_SIZE), BLOCKS},
    {MF_OP("SpaceToDepth", 28, 1, 1, 1, 1), MF_ATTRS(BLOCK_SIZE, MF_STRING_ATTR("mode", "DCR")), BLOCKS},
    MF_END_OF_OPS};
