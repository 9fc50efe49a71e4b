/* The view that a chain of nodes makes. */
#include "analysis/view/view.h"
#include "ops/core/op.h"

#include <string.h>

enum { MOST_INDICES = 4096 };

static int axis_of(const mf_node *node) { return mf_node_axis(node, node->inputs[0].value->facts.rank); }

static bool has_one_source(const mf_node *node) {
  for (int i = 1; i < node->input_count; i++)
    if (node->inputs[i].value != node->inputs[0].value) return false;
  return true;
}

/* Which of the two kinds of step a Gather may be; 0 for neither. */
static unsigned gather_kind(const mf_node *node) {
  const mf_facts *data = &node->inputs[0].value->facts, *indices = &node->inputs[1].value->facts;
  if (data->rank < 1 || !indices->constant || indices->rank > 1) return 0;
  mf_dim size = data->dims[axis_of(node)];
  return mf_dim_is_fixed(size) && mf_facts_count(indices) > size.constant ? MF_VIEW_REPEATS : MF_VIEW_SLICES;
}

mf_value *mf_view_source(const mf_value *value, unsigned also) {
  const mf_node *node = value->producer;
  bool is_step = mf_node_has_flag(node, MF_OP_VIEW);
  switch (also ? mf_node_kind(node) : MF_KIND_OTHER) {
  case MF_KIND_SLICE:
  case MF_KIND_SPLIT: is_step = also & MF_VIEW_SLICES; break;
  case MF_KIND_GATHER: is_step = also & gather_kind(node); break;
  case MF_KIND_CONCAT: is_step = (also & MF_VIEW_REPEATS) && has_one_source(node); break;
  case MF_KIND_RESIZE: is_step = also & MF_VIEW_REPEATS; break;
  default: break;
  }
  return is_step ? node->inputs[0].value : NULL;
}

static bool transpose(mf_view *view, mf_sizes *sizes, const mf_node *node) {
  int64_t perm[MF_MAX_RANK];
  bool is_given = mf_node_ints(node, "perm", perm, MF_MAX_RANK) == view->rank;
  for (int axis = 0; axis < view->rank; axis++)
    perm[axis] = is_given ? (perm[axis] + view->rank) % view->rank : view->rank - 1 - axis;
  return mf_view_rearrange(view, sizes, view->rank, perm, NULL);
}

/* ---- Repeats ---- */

/* Repeats whole axes, 0 1 0 1, until they have the sizes of `out`. */
static bool tile(mf_view *view, mf_sizes *sizes, const mf_facts *out, bool only_units) {
  int64_t sources[MF_MAX_RANK];
  mf_dim repeats[MF_MAX_RANK];
  for (int axis = 0; axis < out->rank; axis++) {
    sources[axis] = axis - (out->rank - view->rank);
    mf_dim size = sources[axis] < 0 ? mf_dim_of(1) : view->dims[sources[axis]];
    if (!mf_dim_divide(sizes, out->dims[axis], size, &repeats[axis])) return false;
    /* An Expand from a size that only may be 1 is two different views. */
    if (only_units && !mf_dim_is(size, 1) && !mf_dim_is(repeats[axis], 1)) return false;
  }
  return mf_view_rearrange(view, sizes, out->rank, sources, repeats);
}

/* Repeats each index of an axis, 0 0 1 1. */
static bool stretch(mf_view *view, mf_sizes *sizes, int axis, mf_dim count) {
  if (mf_dim_is(count, 1)) return true;
  mf_view shape = *view;
  mf_dim slower = mf_dims_product(sizes, view->dims, axis + 1), one = mf_dim_of(1);
  mf_dim faster = mf_dims_product(sizes, view->dims + axis + 1, view->rank - axis - 1);
  mf_view_set_shape(view, 2, (mf_dim[]){slower, faster});
  if (!mf_view_rearrange(view, sizes, 3, (int64_t[]){0, -1, 1}, (mf_dim[]){one, count, one})) return false;
  shape.dims[axis] = mf_dim_mul(sizes, shape.dims[axis], count);
  mf_view_set_shape(view, shape.rank, shape.dims);
  return true;
}

static bool has_string(const mf_node *node, const char *name, const char *value) {
  return strcmp(mf_node_string(node, name), value) == 0;
}

/* Whether output i of a Resize by a whole factor g is input i / g. */
static bool picks_nearest(const mf_node *node) {
  const char *coordinates = "coordinate_transformation_mode";
  if (!has_string(node, "mode", "nearest")) return false;
  if (has_string(node, coordinates, "asymmetric")) return has_string(node, "nearest_mode", "floor");
  return (has_string(node, coordinates, "half_pixel") ||
          has_string(node, coordinates, "pytorch_half_pixel")) &&
         (has_string(node, "nearest_mode", "round_prefer_floor") ||
          has_string(node, "nearest_mode", "round_prefer_ceil"));
}

/* A scale of 2.1 may give the sizes that 2 gives, but other elements. */
static bool has_whole_scales(const mf_node *node) {
  const mf_value *scales = mf_node_input(node, 2);
  mf_tensor numbers;
  mf_error ignored;
  if (!scales) return true;
  if (!scales->facts.constant || mf_constant_read(scales->facts.constant, &numbers, &ignored) != MF_OK)
    return false;
  for (int64_t i = 0; i < mf_tensor_count(&numbers); i++)
    if (mf_tensor_float(&numbers, i) != (double)mf_tensor_int(&numbers, i)) return false;
  return true;
}

static bool resize(mf_view *view, mf_sizes *sizes, const mf_node *node, const mf_facts *out) {
  if (!picks_nearest(node) || !has_whole_scales(node)) return false;
  for (int axis = 0; axis < out->rank; axis++) {
    mf_dim count;
    if (!mf_dim_divide(sizes, out->dims[axis], view->dims[axis], &count) ||
        !stretch(view, sizes, axis, count))
      return false;
  }
  return true;
}

/* ---- Slices ---- */

static bool split_start(const mf_value *part, int axis, mf_dim *start) {
  const mf_node *node = part->producer;
  for (int i = 0; axis == axis_of(node) && i < part->index; i++) {
    if (!node->outputs[i] || node->outputs[i]->facts.rank < 0) return false;
    *start = mf_dim_add(node->graph->model->sizes, *start, node->outputs[i]->facts.dims[axis]);
  }
  return true;
}

/* A list of Slice's, or NULL if its elements are not known. */
static const mf_dim *elements_of(const mf_node *node, int input) {
  const mf_value *list = mf_node_input(node, input);
  return list ? list->facts.elements : NULL;
}

bool mf_slice_along(const mf_value *part, int axis, mf_dim *start, int64_t *step) {
  const mf_node *node = part->producer;
  const mf_facts *whole = &node->inputs[0].value->facts;
  mf_sizes *sizes = node->graph->model->sizes;
  *start = mf_dim_of(0);
  *step = 1;
  if (whole->rank < 1) return false;
  if (mf_node_kind(node) == MF_KIND_SPLIT) return split_start(part, axis, start);

  int64_t fixed_starts[MF_MAX_RANK], axes[MF_MAX_RANK];
  const mf_dim *starts = elements_of(node, 1), *steps = elements_of(node, 4);
  int count = starts ? (int)mf_facts_count(&node->inputs[1].value->facts)
                     : mf_node_ints(node, "starts", fixed_starts, MF_MAX_RANK);
  int axis_count = mf_node_ints(node, "axes", axes, MF_MAX_RANK), at = 0;
  if (count < 0 || (axis_count != MF_ABSENT && axis_count != count)) return false;
  while (at < count && (axis_count < 0 ? at : (axes[at] + whole->rank) % whole->rank) != axis) at++;
  if (at == count) return true;
  if (mf_node_input(node, 4) && !(steps && mf_dim_is_fixed(steps[at]) && steps[at].constant > 0))
    return false;
  if (steps) *step = steps[at].constant;

  /* A start past the end leaves nothing to read, so it counts as it is. */
  *start = starts ? starts[at] : mf_dim_of(fixed_starts[at]);
  if (mf_dim_at_least(sizes, *start, 0)) return true;
  if (mf_dim_at_most(sizes, *start, mf_dim_of(-1)) != MF_YES) return false;
  *start = mf_dim_max(sizes, mf_dim_add(sizes, *start, whole->dims[axis]), mf_dim_of(0));
  return !mf_dim_is_unknown(*start);
}

static bool slice(mf_view *view, mf_sizes *sizes, const mf_value *part) {
  for (int axis = 0; axis < view->rank; axis++) {
    mf_dim start, count = part->facts.dims[axis];
    int64_t step;
    if (!mf_slice_along(part, axis, &start, &step)) return false;
    bool is_whole = step == 1 && mf_dim_equal(count, view->dims[axis]);
    if (!is_whole && !mf_view_slice(view, sizes, axis, start, count, step)) return false;
  }
  return true;
}

/* ---- Gather, which may be either ---- */

static bool gather_repeats(mf_view *view, mf_sizes *sizes, const mf_value *result, const mf_tensor *indices) {
  int axis = axis_of(result->producer);
  int64_t count = mf_tensor_count(indices), size = view->dims[axis].constant, run = 0;
  while (run < count && mf_tensor_int(indices, run) == 0) run++;
  for (int64_t i = 0; i < count; i++)
    if (!run || !size || mf_tensor_int(indices, i) != i / run % size) return false;
  return stretch(view, sizes, axis, mf_dim_of(run)) && tile(view, sizes, &result->facts, false);
}

static bool gather(mf_view *view, mf_sizes *sizes, const mf_value *result) {
  const mf_node *node = result->producer;
  mf_constant *constant = node->inputs[1].value->facts.constant;
  int64_t count = mf_constant_count(constant);
  mf_tensor indices;
  mf_error ignored;
  if (!count || count > MOST_INDICES || mf_constant_read(constant, &indices, &ignored) != MF_OK) return false;
  if (gather_kind(node) == MF_VIEW_REPEATS) return gather_repeats(view, sizes, result, &indices);
  int axis = axis_of(node);
  int64_t first = mf_tensor_int(&indices, 0), step = 1, gap;
  for (int64_t i = 1; i < count; i++) {
    if (__builtin_sub_overflow(mf_tensor_int(&indices, i), mf_tensor_int(&indices, i - 1), &gap))
      return false;
    if (first < 0 || gap < 1 || (i > 1 && gap != step)) return false;
    step = gap;
  }
  mf_dim start = mf_dim_add(sizes, mf_dim_of(first), first < 0 ? view->dims[axis] : mf_dim_of(0));
  return mf_view_slice(view, sizes, axis, start, mf_dim_of(count), step);
}

/* ---- Chains ---- */

static bool move_elements(mf_view *view, mf_sizes *sizes, const mf_value *result) {
  const mf_node *node = result->producer;
  switch (mf_node_kind(node)) {
  case MF_KIND_TRANSPOSE: return transpose(view, sizes, node);
  case MF_KIND_EXPAND: return tile(view, sizes, &result->facts, true);
  case MF_KIND_TILE:
  case MF_KIND_CONCAT: return tile(view, sizes, &result->facts, false);
  case MF_KIND_RESIZE: return resize(view, sizes, node, &result->facts);
  case MF_KIND_SLICE:
  case MF_KIND_SPLIT: return slice(view, sizes, result);
  case MF_KIND_GATHER: return gather(view, sizes, result);
  default: return true; /* only the shape changes */
  }
}

bool mf_view_extend(mf_view *view, mf_sizes *sizes, const mf_value *result) {
  if (result->facts.rank < 0 || !move_elements(view, sizes, result)) return false;
  mf_view_set_shape(view, result->facts.rank, result->facts.dims);
  return true;
}

bool mf_view_between(mf_view *view, mf_sizes *sizes, const mf_value *source, const mf_value *value) {
  if (value == source) return mf_view_start(view, sizes, &source->facts);
  return mf_view_between(view, sizes, source, value->producer->inputs[0].value) &&
         mf_view_extend(view, sizes, value);
}

bool mf_view_of_join(mf_view *view, mf_sizes *sizes, const mf_value *joined) {
  const mf_node *node = joined->producer;
  const mf_facts *part = &node->inputs[0].value->facts;
  if (part->rank < 1 || joined->facts.rank < 0) return false;
  for (int i = 1; i < node->input_count; i++) {
    const mf_facts *other = &node->inputs[i].value->facts;
    if (other->rank != part->rank || !mf_dims_equal(part->rank, part->dims, other->dims)) return false;
  }
  int axis = axis_of(node);
  const mf_dim stack[] = {mf_dim_of(node->input_count), mf_dims_product(sizes, part->dims, axis),
                          mf_dims_product(sizes, part->dims + axis, part->rank - axis)};
  if (!mf_view_start(view, sizes, &(mf_facts){.rank = 3, .dims = stack}) ||
      !mf_view_rearrange(view, sizes, 3, (int64_t[]){1, 0, 2}, NULL))
    return false;
  mf_view_set_shape(view, joined->facts.rank, joined->facts.dims);
  return true;
}
