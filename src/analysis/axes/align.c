#include "analysis/axes/align.h"

#include "ops/core/axes.h"

static bool can_follow(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_VIEW | MF_OP_POINTWISE) || mf_node_kind(node) == MF_KIND_PRODUCT ||
         mf_node_kind(node) == MF_KIND_SOFTMAX;
}

static bool is_among(const mf_nodes *nodes, const mf_node *node) {
  MF_EACH (other, nodes)
    if (*other == node) return true;
  return false;
}

static bool search(mf_path *path, const mf_value *from, const mf_nodes *nodes, int *budget) {
  const mf_value *value = path->values[path->count - 1];
  const mf_node *node = value->producer;
  if (value == from) return true;
  if (path->count == MF_LONGEST_PATH || --*budget < 0 || !can_follow(node)) return false;
  if (!is_among(nodes, node) && mf_node_kind(node) != MF_KIND_CAST) return false;
  int data_inputs = mf_node_has_flag(node, MF_OP_VIEW) ? 1 : node->input_count;
  path->count++;
  /* The nearest use wins: a mask may be read again further back. */
  for (int is_direct = 1; is_direct >= 0; is_direct--)
    for (int i = 0; i < data_inputs; i++) {
      const mf_value *input = path->values[path->count - 1] = node->inputs[i].value;
      if (input && (input == from) == is_direct && search(path, from, nodes, budget)) return true;
    }
  path->count--;
  return false;
}

bool mf_path_extend_back(mf_path *path, const mf_value *from, const mf_nodes *nodes) {
  enum { MOST_VISITS = 1024 };
  return search(path, from, nodes, &(int){MOST_VISITS});
}

/* ---- Following a path ---- */

typedef struct {
  mf_sizes *sizes;
  const mf_facts *first;
  mf_alignment *out;
  mf_view summed; /* the axes that products have taken out of out->view */
} follower;

static bool is_whole_axis(mf_sizes *sizes, mf_factor factor, int rank, const mf_dim *dims, int axis) {
  return mf_dim_equal(factor.size, dims[axis]) &&
         mf_dim_equal(factor.stride, mf_dims_product(sizes, dims + axis + 1, rank - axis - 1));
}

/* The one factor that an axis of the view consists of, or NULL. */
static mf_factor *lone_factor(mf_view *view, mf_sizes *sizes, int axis) {
  int starts[MF_MAX_RANK + 1];
  bool is_lone = mf_view_cut_at_outputs(view, sizes, starts) && starts[axis + 1] - starts[axis] == 1;
  return is_lone ? &view->factors[starts[axis]] : NULL;
}

/* Moves apart the factors that are slower in the source than `grown`, which gets a new size. */
static void make_room(mf_view *view, mf_sizes *sizes, mf_factor grown, mf_dim size) {
  for (int at = 0; at < view->count; at++) {
    mf_dim blocks, *stride = &view->factors[at].stride;
    if (mf_dim_divide(sizes, *stride, mf_dim_mul(sizes, grown.size, grown.stride), &blocks))
      *stride = mf_dim_mul(sizes, blocks, mf_dim_mul(sizes, size, grown.stride));
  }
}

/* An axis that only may be 1 is broadcast to `size`. If it is a repeat, it just repeats more often. If it is
 * an axis of the first value, that value is taken to have been expanded from the start. */
static bool grow(follower *f, int axis, mf_dim size) {
  mf_factor *factor = lone_factor(&f->out->view, f->sizes, axis);
  if (!factor) return false;
  if (!mf_dim_is(factor->stride, 0)) {
    int own = 0, rank = f->first->rank;
    mf_factor grown = *factor;
    while (own < rank && !is_whole_axis(f->sizes, grown, rank, f->out->source, own)) own++;
    if (own == rank) return false;
    make_room(&f->out->view, f->sizes, grown, size);
    make_room(&f->summed, f->sizes, grown, size);
    f->out->source[own] = size;
  }
  f->out->view.dims[axis] = factor->size = size;
  return true;
}

static bool set_aside(follower *f, int axis) {
  mf_view alone = f->out->view;
  if (f->summed.rank == MF_MAX_RANK || !mf_view_rearrange(&alone, f->sizes, 1, &(int64_t){axis}, NULL))
    return false;
  f->summed.dims[f->summed.rank++] = alone.dims[0];
  for (int at = 0; at < alone.count; at++)
    if (!mf_view_append(&f->summed, f->sizes, alone.factors[at])) return false;
  return true;
}

/* For each axis of the result, the input's axis that it is, or -1. */
static bool find_sources(const mf_value *input, const mf_value *result, int64_t *sources) {
  const mf_node *node = result->producer;
  int rank = result->facts.rank, port = 0;
  for (int axis = 0; axis < rank; axis++) sources[axis] = axis - (rank - input->facts.rank);
  if (mf_node_kind(node) != MF_KIND_PRODUCT) return true;
  mf_axis_map map;
  if (!mf_node_axes(node, &map)) return false;
  while (node->inputs[port].value != input) port++;
  for (int axis = 0; axis < rank; axis++) {
    sources[axis] = input->facts.rank - 1;
    while (sources[axis] >= 0 && map.inputs[port][sources[axis]].label != map.outputs[0][axis].label)
      sources[axis]--;
  }
  return true;
}

static bool follow_node(follower *f, const mf_value *input, const mf_value *result) {
  const mf_facts *facts = &result->facts;
  mf_view *view = &f->out->view;
  mf_op_kind kind = mf_node_kind(result->producer);
  if (kind != MF_KIND_EXPAND && mf_node_has_flag(result->producer, MF_OP_VIEW))
    return mf_view_extend(view, f->sizes, result);
  if (facts->rank < 0) return false;
  if (kind != MF_KIND_PRODUCT && facts->rank == view->rank &&
      mf_dims_equal(view->rank, view->dims, facts->dims))
    return true;
  int64_t sources[MF_MAX_RANK];
  mf_dim repeats[MF_MAX_RANK];
  unsigned kept = 0;
  if (!find_sources(input, result, sources)) return false;
  for (int axis = 0; axis < facts->rank; axis++) {
    int own = (int)sources[axis];
    if (own >= 0) kept |= 1U << own;
    repeats[axis] = own < 0 || mf_dim_is(view->dims[own], 1) ? facts->dims[axis] : mf_dim_of(1);
    bool fits = own < 0 || mf_dim_is(view->dims[own], 1) || mf_dim_equal(view->dims[own], facts->dims[axis]);
    if (!fits && !grow(f, own, facts->dims[axis])) return false;
  }
  for (int axis = 0; axis < view->rank; axis++)
    if (!(kept >> axis & 1) && !set_aside(f, axis)) return false;
  return mf_view_rearrange(view, f->sizes, facts->rank, sources, repeats);
}

bool mf_align(const mf_path *path, mf_alignment *out) {
  const mf_value *first = path->values[path->count - 1];
  follower f = {.sizes = first->graph->model->sizes, .first = &first->facts, .out = out};
  mf_view *view = &out->view;
  for (int axis = 0; axis < first->facts.rank; axis++) out->source[axis] = first->facts.dims[axis];
  if (!mf_view_start(view, f.sizes, &first->facts)) return false;
  for (int at = path->count - 1; at > 0; at--)
    if (!follow_node(&f, path->values[at], path->values[at - 1])) return false;
  if (view->rank + f.summed.rank > MF_MAX_RANK) return false;
  for (int axis = 0; axis < f.summed.rank; axis++) view->dims[view->rank++] = f.summed.dims[axis];
  for (int at = 0; at < f.summed.count; at++)
    if (!mf_view_append(view, f.sizes, f.summed.factors[at])) return false;
  out->summed = f.summed.rank;
  return true;
}

bool mf_path_keeps_axis(const mf_path *path, int first_axis, int last_axis) {
  const mf_value *first = path->values[path->count - 1];
  mf_sizes *sizes = first->graph->model->sizes;
  mf_alignment found;
  if (!mf_align(path, &found) || !mf_dim_equal(first->facts.dims[first_axis], found.view.dims[last_axis]))
    return false;
  if (mf_dim_is(found.view.dims[last_axis], 1)) return true;
  const mf_factor *factor = lone_factor(&found.view, sizes, last_axis);
  return factor && is_whole_axis(sizes, *factor, first->facts.rank, found.source, first_axis);
}
