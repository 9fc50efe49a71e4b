#include "sample/operand.h"

#include "base/random.h"
#include "ops/core/op.h"

typedef struct {
  mf_sampler *sampler;
  const mf_node *node;
  const mf_value *data, *result; /* the node's first input and output */
  const mf_tensor *list;
  int count;
} drawing;

static mf_contents contents_of(mf_operand operand) {
  return operand.node ? operand.node->op->inputs[operand.input].contents : MF_ANY_NUMBERS;
}

static int64_t below(const drawing *d, int64_t count) { return mf_random_below(&d->sampler->random, count); }

/* Negative where it is not known, or there is no such axis. */
static int64_t size_of(const drawing *d, const mf_value *value, int axis) {
  if (!value || axis < 0 || axis >= value->facts.rank) return -1;
  return d->sampler->rows_of(d->sampler->context, &(mf_lookup){value, axis, 0});
}

/* The size for entry `i` of a list that ends with the value's last axis. */
static int64_t size_at_entry(const drawing *d, const mf_value *value, int i) {
  return value ? size_of(d, value, value->facts.rank - d->count + i) : -1;
}

/* ---- Axes ---- */

/* A run of neighbouring axes, at times counted from the end. */
static void draw_axes(const drawing *d, int rank) {
  int64_t first = rank < d->count ? 0 : below(d, rank - d->count + 1) - (below(d, 2) ? rank : 0);
  for (int i = 0; i < d->count; i++) mf_tensor_set_int(d->list, i, first + i);
}

static bool draw_unit_axes(const drawing *d) {
  int found = 0;
  for (int axis = 0; axis < d->data->facts.rank && found < d->count; axis++)
    if (size_of(d, d->data, axis) == 1) mf_tensor_set_int(d->list, found++, axis);
  return found == d->count;
}

/* ---- Bounds ---- */

/* The data's shortest axis, or `most` if that is less. Which axes the op works along may be made up too. */
static int64_t shortest_axis(const drawing *d, int64_t most) {
  for (int axis = 0; axis < d->data->facts.rank; axis++) {
    int64_t size = size_of(d, d->data, axis);
    if (size > 0) most = mf_min(most, size);
  }
  return most;
}

static void draw_between(const drawing *d, int64_t least, int64_t most) {
  for (int i = 0; i < d->count; i++) mf_tensor_set_int(d->list, i, least + below(d, most - least + 1));
}

/* Starts are 0 or 1 and ends lie past both, so that something is left between them. */
static bool draw_bounds(const drawing *d, mf_contents contents) {
  switch (contents) {
  case MF_STARTS: draw_between(d, 0, shortest_axis(d, 2) - 1); return true;
  case MF_ENDS: draw_between(d, 2, 5); return true;
  case MF_HOW_MANY: draw_between(d, 1, shortest_axis(d, 3)); return true;
  case MF_RATIO: draw_between(d, 0, 0); return true;
  default: return false;
  }
}

/* Entry `i` of one of the node's lists, if the model states it. */
static int64_t stated_entry(const drawing *d, int input, int i, int64_t otherwise) {
  const mf_value *list = mf_node_input(d->node, input);
  bool is_stated = list && list->facts.elements && i < mf_facts_count(&list->facts) &&
                   mf_dim_is_fixed(list->facts.elements[i]);
  return is_stated ? list->facts.elements[i].constant : otherwise;
}

static int64_t position_on_axis(int64_t bound, int64_t size) {
  return mf_max(0, bound < 0 ? bound + size : mf_min(bound, size));
}

/* The bounds of a Slice whose sizes later ops have fixed. False if one of those is open. */
static bool fit_bounds(const drawing *d, mf_contents contents) {
  enum { STARTS = 1, ENDS, AXES, STEPS };
  int rank = d->result ? d->result->facts.rank : 0;
  for (int i = 0; i < d->count; i++) {
    int64_t axis = stated_entry(d, AXES, i, i);
    if (axis < -rank || axis >= rank || stated_entry(d, STEPS, i, 1) != 1) return false;
    if (axis < 0) axis += rank;
    int64_t size = size_of(d, d->data, (int)axis), length = size_of(d, d->result, (int)axis);
    if (!mf_dim_is_fixed(d->result->facts.dims[axis]) || size < 0 || length < 0) return false;
    mf_tensor_set_int(d->list, i,
                      contents == MF_ENDS
                          ? position_on_axis(stated_entry(d, STARTS, i, 0), size) + length
                          : position_on_axis(stated_entry(d, ENDS, i, length), size) - length);
  }
  return true;
}

/* ---- Sizes. Where the result's are known, because later ops require them, they come first. ---- */

static void draw_sizes(const drawing *d) {
  for (int i = 0; i < d->count; i++) {
    int64_t size = size_at_entry(d, d->result, i);
    if (size < 0) size = size_at_entry(d, d->data, i);
    if (size < 0) size = 1 + below(d, 3);
    mf_tensor_set_int(d->list, i, size);
  }
}

/* The first size that is not known takes all the elements that are left. */
static void draw_target(const drawing *d) {
  bool has_rest = false;
  for (int i = 0; i < d->count; i++) {
    int64_t size = size_at_entry(d, d->result, i);
    mf_tensor_set_int(d->list, i, size >= 0 ? size : has_rest ? 1 : -1);
    has_rest |= size < 0;
  }
}

/* The parts whose size is not fixed share what the others leave. */
static bool draw_parts(const drawing *d) {
  if (d->data->facts.rank < 1) return false;
  int axis = mf_node_axis(d->node, d->data->facts.rank), open = 0;
  int64_t left = size_of(d, d->data, axis), *sizes = d->list->data;
  if (left < 0 || d->list->type != MF_INT64) return false;
  for (int i = 0; i < d->count; i++) {
    const mf_value *part = mf_node_output(d->node, i);
    bool is_fixed = part && axis < part->facts.rank && mf_dim_is_fixed(part->facts.dims[axis]);
    sizes[i] = is_fixed ? size_of(d, part, axis) : -1;
    open += sizes[i] < 0;
    left -= mf_max(sizes[i], 0);
  }
  for (int i = 0; i < d->count; i++)
    if (sizes[i] < 0) left -= sizes[i] = left / open--;
  return true;
}

bool mf_draw_operand(mf_sampler *sampler, mf_operand operand, const mf_tensor *tensor) {
  mf_contents contents = contents_of(operand);
  if (contents == MF_ANY_NUMBERS) return false;
  const mf_node *node = operand.node;
  const drawing d = {
      sampler, node, node->inputs[0].value, mf_node_output(node, 0), tensor, (int)mf_tensor_count(tensor)};
  int rank = d.data->facts.rank;
  bool is_bound = contents == MF_STARTS || contents == MF_ENDS;
  if (is_bound && mf_node_kind(node) == MF_KIND_SLICE && fit_bounds(&d, contents)) return true;
  switch (contents) {
  case MF_AXES: draw_axes(&d, rank); return true;
  case MF_NEW_AXES: draw_axes(&d, rank < 0 ? rank : rank + d.count); return true;
  case MF_UNIT_AXES: return draw_unit_axes(&d);
  case MF_SIZES: draw_sizes(&d); return true;
  case MF_TARGET: draw_target(&d); return true;
  case MF_PARTS: return draw_parts(&d);
  /* A check needs the odd bounds too, and can afford trials that the op refuses. */
  default: return sampler->style.kind == MF_DRAW_TYPICAL && draw_bounds(&d, contents);
  }
}

/* ---- Lengths ---- */

/* The number of axes that the node works along, if it has a list of them. */
static int64_t listed_axes(const mf_node *node, int64_t otherwise) {
  for (int input = 1; input < node->input_count; input++) {
    const mf_value *list = node->inputs[input].value;
    mf_contents contents = contents_of((mf_operand){node, input});
    if (!list || (contents != MF_AXES && contents != MF_STARTS && contents != MF_ENDS)) continue;
    int64_t count = mf_facts_count(&list->facts);
    if (count >= 0) return count;
    otherwise = 1;
  }
  return otherwise;
}

int64_t mf_operand_length(mf_operand operand) {
  const mf_node *node = operand.node;
  if (!node) return 0;
  int64_t rank = mf_max(node->inputs[0].value->facts.rank, 0);
  const mf_value *result = mf_node_output(node, 0);
  switch (contents_of(operand)) {
  case MF_PARTS: return node->output_count;
  case MF_PADS: return 2 * listed_axes(node, rank);
  case MF_REPEATS: return rank;
  case MF_SIZES:
  case MF_TARGET: return result && result->facts.rank >= 0 ? result->facts.rank : rank;
  default: return listed_axes(node, 1);
  }
}
