#include "analysis/axes/repeat.h"

#include <string.h>

enum { LONGEST_CHAIN = 16, MOST_STEPS = 64 };

static const mf_repeat NO_REPEAT = {.count = {1, NULL}};

static mf_sizes *sizes_of(const mf_value *value) { return value->graph->model->sizes; }

/* How far apart the repeated elements lie, in row-major order. */
static mf_dim stride_of(mf_sizes *sizes, int rank, const mf_dim *dims, mf_repeat repeat) {
  mf_dim faster = mf_dims_product(sizes, dims + repeat.axis + 1, rank - repeat.axis - 1);
  return mf_dim_mul(sizes, repeat.inner, faster);
}

/* The other way round. False if the factor spans two axes. */
static bool locate(mf_sizes *sizes, const mf_facts *facts, mf_factor factor, mf_repeat *out) {
  mf_dim inner = factor.stride, outer;
  for (int axis = facts->rank; axis--;) {
    *out = (mf_repeat){axis, factor.size, inner};
    if (mf_dim_divide(sizes, facts->dims[axis], mf_dim_mul(sizes, inner, factor.size), &outer)) return true;
    if (!mf_dim_divide(sizes, inner, facts->dims[axis], &inner)) return false;
  }
  return false;
}

static bool shrink(mf_sizes *sizes, mf_dim *dims, mf_repeat repeat) {
  return mf_dim_is(repeat.count, 1) ||
         mf_dim_divide(sizes, dims[repeat.axis], repeat.count, &dims[repeat.axis]);
}

/* Takes the repeat out of the step's view. Either the view made it, or the source must have it too. */
static bool take_from_view(mf_sizes *sizes, mf_repeat repeat, mf_repeat_step *step) {
  mf_view *view = &step->view, cut = *view;
  mf_dim total = mf_dims_product(sizes, view->dims, view->rank), outer;
  mf_dim stride = stride_of(sizes, view->rank, view->dims, repeat);
  int starts[MF_MAX_RANK + 1], held = 0;
  if (!mf_dim_divide(sizes, total, mf_dim_mul(sizes, stride, repeat.count), &outer)) return false;
  mf_view_set_shape(&cut, 3, (mf_dim[]){outer, repeat.count, stride});
  if (!mf_view_cut_at_outputs(&cut, sizes, starts)) return false;
  for (int at = starts[1]; at < starts[2]; at++) held += !mf_dim_is(cut.factors[at].stride, 0);
  mf_factor taken = cut.factors[starts[1]];
  step->inputs[0] = NO_REPEAT;
  if (held && (starts[2] - starts[1] > 1 || !locate(sizes, &step->source->facts, taken, step->inputs)))
    return false;

  view->count = 0;
  for (int at = 0; at < cut.count; at++) {
    mf_factor factor = cut.factors[at];
    mf_dim blocks;
    if (at >= starts[1] && at < starts[2]) continue;
    if (held && mf_dim_divide(sizes, factor.stride, mf_dim_mul(sizes, taken.size, taken.stride), &blocks))
      factor.stride = mf_dim_mul(sizes, blocks, taken.stride);
    if (!mf_view_append(view, sizes, factor)) return false;
  }
  mf_facts source = step->source->facts;
  mf_dim dims[MF_MAX_RANK] = {0};
  for (int axis = 0; axis < source.rank; axis++) dims[axis] = source.dims[axis];
  source.dims = dims;
  return shrink(sizes, view->dims, repeat) && shrink(sizes, dims, step->inputs[0]) &&
         mf_view_plan_of(&step->plan, view, sizes, &source);
}

/* Of the values along the chain, prefers one from before the repeat, and then the one that needs the fewest
 * nodes. Failing that, it goes back as far as it can. */
static bool step_back_by_view(mf_value *value, mf_repeat repeat, mf_repeat_step *best) {
  mf_repeat_step step = {.how = MF_REPEAT_BY_VIEW, .source = value};
  bool has_step = false, has_origin = false;
  for (int length = 0; length < LONGEST_CHAIN && !(has_origin && !best->plan.length); length++) {
    if (!(step.source = mf_view_source(step.source, MF_VIEW_REPEATS))) break;
    if (!mf_view_between(&step.view, sizes_of(value), step.source, value)) break;
    if (!take_from_view(sizes_of(value), repeat, &step)) continue;
    bool is_origin = mf_dim_is(step.inputs[0].count, 1);
    if (has_origin && (!is_origin || step.plan.length > best->plan.length)) continue;
    *best = step;
    has_step = true;
    has_origin = is_origin;
  }
  return has_step;
}

/* Whether the node does the same at each index of an axis that its map labels. */
static bool treats_indices_alike(const mf_node *node) {
  mf_op_kind kind = mf_node_kind(node);
  if (kind == MF_KIND_SLICE || kind == MF_KIND_GATHER || kind == MF_KIND_CONCAT) return true;
  return mf_node_has_flag(node, MF_OP_POINTWISE) && !mf_node_has_flag(node, MF_OP_RANDOM);
}

static bool step_back_by_node(const mf_value *value, mf_repeat repeat, mf_repeat_step *step) {
  const mf_node *node = value->producer;
  mf_axis_map map;
  if (!treats_indices_alike(node) || value->index || !mf_node_axes(node, &map)) return false;
  int label = map.outputs[0][repeat.axis].label;
  step->how = MF_REPEAT_BY_NODE;
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *input = node->inputs[i].value;
    step->inputs[i] = NO_REPEAT;
    for (int axis = 0; input && axis < input->facts.rank; axis++) {
      if (map.inputs[i][axis].label != label) continue;
      if (map.inputs[i][axis].role == MF_AXIS_PART) return false;
      if (mf_dim_is(input->facts.dims[axis], 1)) continue;
      if (!mf_dim_equal(input->facts.dims[axis], value->facts.dims[repeat.axis])) return false;
      step->inputs[i] = (mf_repeat){axis, repeat.count, repeat.inner};
    }
  }
  return label != MF_AXIS_NONE;
}

bool mf_repeat_step_back(mf_value *value, mf_repeat repeat, mf_repeat_step *step) {
  step->how = MF_REPEAT_STORED;
  return value->facts.constant || step_back_by_view(value, repeat, step) ||
         step_back_by_node(value, repeat, step);
}

/* ---- Proving ---- */

static bool has_equal_blocks(const mf_constant *constant, int64_t count, int64_t stride) {
  mf_arena scratch = {0};
  mf_tensor values;
  mf_error ignored;
  size_t block = (size_t)stride * (size_t)(mf_type_bits(constant->type) / 8), group = block * (size_t)count;
  bool are_equal = block && mf_constant_load(constant, &scratch, &values, &ignored) == MF_OK;
  for (size_t at = 0, end = mf_constant_bytes(constant); are_equal && at < end; at += group)
    are_equal = memcmp((char *)values.data + at, (char *)values.data + at + block, group - block) == 0;
  mf_arena_free(&scratch);
  return are_equal;
}

static bool is_stored(mf_repeat_prover *prover, const mf_value *value, mf_repeat repeat) {
  static const bool verdicts[] = {false, true};
  int64_t stride = stride_of(NULL, value->facts.rank, value->facts.dims, repeat).constant;
  const int64_t key[] = {(intptr_t)value->facts.constant, repeat.count.constant, stride};
  void **slot = mf_map_slot(&prover->stored, prover->arena, key, sizeof key);
  if (slot && !*slot)
    *slot = (void *)&verdicts[has_equal_blocks(value->facts.constant, repeat.count.constant, stride)];
  return slot && *(const bool *)*slot;
}

static bool prove(mf_repeat_prover *prover, mf_value *value, mf_repeat repeat, mf_nodes *nodes, int *steps) {
  mf_repeat_step step;
  if (mf_dim_is(repeat.count, 1)) return true;
  if (++*steps > MOST_STEPS || !mf_repeat_step_back(value, repeat, &step)) return false;
  if (step.how == MF_REPEAT_STORED) return is_stored(prover, value, repeat);
  if (step.how == MF_REPEAT_BY_VIEW) {
    for (; value != step.source; value = value->producer->inputs[0].value)
      (void)MF_PUSH(prover->arena, nodes, value->producer);
    return prove(prover, value, step.inputs[0], nodes, steps);
  }
  (void)MF_PUSH(prover->arena, nodes, value->producer);
  for (int i = 0; i < value->producer->input_count; i++)
    if (!prove(prover, value->producer->inputs[i].value, step.inputs[i], nodes, steps)) return false;
  return true;
}

bool mf_repeat_prove(mf_repeat_prover *prover, mf_value *value, mf_repeat repeat, mf_nodes *nodes) {
  return prove(prover, value, repeat, nodes, &(int){0});
}

/* ---- Finding counts ---- */

static bool may_repeat(const mf_node *node) {
  mf_op_kind kind = mf_node_kind(node);
  return kind == MF_KIND_EXPAND || kind == MF_KIND_TILE || !mf_node_has_flag(node, MF_OP_VIEW);
}

/* The input of a pointwise node that has the result's shape, or NULL. */
static const mf_value *widest_input(const mf_value *value) {
  const mf_node *node = value->producer;
  for (int i = 0; mf_node_has_flag(node, MF_OP_POINTWISE) && i < node->input_count; i++) {
    const mf_value *input = node->inputs[i].value;
    if (input && input->facts.rank == value->facts.rank &&
        mf_dims_equal(value->facts.rank, input->facts.dims, value->facts.dims))
      return input;
  }
  return NULL;
}

int mf_repeat_counts(const mf_value *value, mf_dim *counts, int capacity) {
  int found = 0;
  const mf_value *end = value; /* of the chain of views that `value` is in */
  for (int steps = 0; value && steps < LONGEST_CHAIN; steps++) {
    const mf_value *source = mf_view_source(value, MF_VIEW_REPEATS);
    mf_view view;
    int starts[MF_MAX_RANK + 1];
    if (source && may_repeat(value->producer) && mf_view_between(&view, sizes_of(value), source, end) &&
        mf_view_cut_at_outputs(&view, sizes_of(value), starts))
      for (int at = 0; at < view.count && found < capacity; at++)
        if (mf_dim_is(view.factors[at].stride, 0)) counts[found++] = view.factors[at].size;
    value = source ? source : (end = widest_input(value));
  }
  return found;
}
