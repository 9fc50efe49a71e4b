/* Sizes as tensors. Each is computed in one way, from its earliest source, so that all layers share it and no
 * intermediate value is kept alive only for its shape. */
#include "analysis/view/view.h"
#include "rewrite/build/build.h"
#include "rewrite/match/twin.h"

#include <string.h>

typedef struct {
  mf_value *value;
  int axis;
  bool may_be_offset;   /* set before a search: an axis will do that is longer or shorter by a number */
  const mf_facts *like; /* likewise: only a value of this whole shape will do */
} source;

static bool find_in(mf_value *value, mf_dim size, source *out) {
  const mf_facts *like = out->like;
  if (like && (like->rank != value->facts.rank || !mf_dims_equal(like->rank, like->dims, value->facts.dims)))
    return false;
  for (int axis = 0; axis < value->facts.rank; axis++) {
    mf_dim own = value->facts.dims[axis];
    if (out->may_be_offset) own.constant = size.constant;
    if (!mf_dim_equal(own, size)) continue;
    out->value = value;
    out->axis = axis;
    return true;
  }
  return false;
}

static bool find_in_inputs(const mf_graph *graph, mf_dim size, source *out) {
  if (graph->owner && find_in_inputs(graph->owner->graph, size, out)) return true;
  MF_EACH (input, &graph->inputs)
    if (find_in(*input, size, out)) return true;
  return false;
}

/* The values that the matched nodes read, rather than make. */
static bool find_in_match(const mf_match *match, mf_dim size, source *out) {
  int64_t earliest = INT64_MAX;
  for (int i = 0; match && i < match->nodes.count; i++)
    for (int k = 0; k < match->nodes.items[i]->input_count; k++) {
      mf_value *value = match->nodes.items[i]->inputs[k].value;
      int64_t order =
          value && value->producer && value->graph == match->root->graph ? value->producer->order : 0;
      if (value && order < earliest && !mf_match_has_node(match, value->producer) &&
          find_in(value, size, out))
        earliest = order;
    }
  return earliest != INT64_MAX;
}

/* Those, or else what has been built so far, which may have a size of its own by broadcasting. */
static bool find_nearby(const mf_builder *b, mf_dim size, source *out) {
  if (find_in_match(b->match, size, out)) return true;
  MF_EACH (node, &b->edit.nodes)
    if ((*node)->outputs[0] && find_in((*node)->outputs[0], size, out)) return true;
  return false;
}

static bool is_within_reach(mf_builder *b, mf_dim size, bool or_nearby);

static bool are_parts_within_reach(mf_builder *b, mf_dim size, bool or_nearby) {
  mf_sizes *sizes = b->edit.graph->model->sizes;
  for (int i = 0; i < size.poly->count; i++)
    for (int k = 0; k < size.poly->terms[i].degree; k++) {
      mf_dim symbol = mf_dim_of_symbol(sizes, size.poly->terms[i].symbols[k]);
      const mf_symbol *own = size.poly->terms[i].symbols[k];
      if (mf_dim_equal(symbol, size))
        return or_nearby && own->kind == MF_SYMBOL_BROADCAST && is_within_reach(b, own->left, true) &&
               is_within_reach(b, own->right, true);
      if (!is_within_reach(b, symbol, or_nearby)) return false;
    }
  return size.poly->count;
}

/* Whether the size can be computed from the graph's inputs, or with `or_nearby` from those values too. */
static bool is_within_reach(mf_builder *b, mf_dim size, bool or_nearby) {
  source found = {0}, offset = {.may_be_offset = true};
  return mf_dim_is_fixed(size) || find_in_inputs(b->edit.graph, size, &found) ||
         (or_nearby && find_nearby(b, size, &offset)) || are_parts_within_reach(b, size, or_nearby);
}

/* Unlike other new nodes, these give way to a twin at once: the check does not run them. */
static void prefer_twin(mf_builder *b, mf_value **value) {
  const mf_node *twin = mf_node_twin((*value)->producer, NULL, INT64_MAX);
  if (!twin) return;
  b->edit.nodes.count--;
  *value = twin->outputs[0];
}

static mf_status emit(mf_builder *b, const char *op, mf_value *x, mf_value *y, const mf_attr *attrs,
                      mf_value **out) {
  MF_TRY(mf_build_simple(b, op, x, y, attrs, out));
  prefer_twin(b, out);
  return MF_OK;
}

static mf_status build_one(mf_builder *b, mf_dim size, mf_value **out) {
  return mf_build_sizes(b, &size, 1, 1, out);
}

static mf_status build_axis(mf_builder *b, source from, mf_value **out) {
  enum { SHAPE_HAS_RANGE = 15 };
  const mf_attr range[] = {
      {"start", MF_ATTR_INT, .i = from.axis}, {"end", MF_ATTR_INT, .i = from.axis + 1}, {0}};
  if (from.value->facts.rank == 1) return emit(b, "Shape", from.value, NULL, NULL, out);
  if (mf_graph_opset(b->edit.graph, "") >= SHAPE_HAS_RANGE)
    return emit(b, "Shape", from.value, NULL, range, out);
  mf_value *whole, *index;
  MF_TRY(emit(b, "Shape", from.value, NULL, NULL, &whole));
  MF_TRY(build_one(b, mf_dim_of(from.axis), &index));
  return emit(b, "Gather", whole, index, NULL, out);
}

/* Takes the last step off a polynomial: its constant, its last term, a coefficient or a factor. */
static mf_status build_polynomial(mf_builder *b, mf_dim size, mf_value **out) {
  mf_sizes *sizes = b->edit.graph->model->sizes;
  const mf_monomial *last = &size.poly->terms[size.poly->count - 1];
  mf_dim left = mf_dim_of(1), right = mf_dim_of(last->coefficient);
  for (int k = 0; k < last->degree; k++) {
    if (k == last->degree - 1 && last->coefficient == 1)
      right = mf_dim_of_symbol(sizes, last->symbols[k]);
    else
      left = mf_dim_mul(sizes, left, mf_dim_of_symbol(sizes, last->symbols[k]));
  }
  bool is_sum = size.constant || size.poly->count > 1;
  if (is_sum) {
    right = size.constant ? mf_dim_of(size.constant) : mf_dim_mul(sizes, left, right);
    left = mf_dim_sub(sizes, size, right);
  }
  mf_value *x, *y;
  MF_TRY(build_one(b, left, &x));
  MF_TRY(build_one(b, right, &y));
  return emit(b, is_sum ? "Add" : "Mul", x, y, NULL, out);
}

/* Where(left == 1, right, left). */
static mf_status build_broadcast(mf_builder *b, const mf_symbol *symbol, mf_value **out) {
  mf_value *inputs[3], *one;
  MF_TRY(build_one(b, symbol->right, &inputs[1]));
  MF_TRY(build_one(b, symbol->left, &inputs[2]));
  MF_TRY(build_one(b, mf_dim_of(1), &one));
  MF_TRY(emit(b, "Equal", inputs[2], one, NULL, &inputs[0]));
  mf_node *node;
  MF_TRY(mf_build_node(b, &(mf_node_draft){"", "Where", .inputs = {inputs, 3, 3}}, &node));
  *out = node->outputs[0];
  mf_dim size = mf_dim_of_symbol(b->edit.graph->model->sizes, symbol);
  (*out)->facts.elements = mf_arena_copy(&b->edit.graph->model->arena, &size, 1, sizeof size);
  prefer_twin(b, out);
  return MF_OK;
}

/* From an axis that differs by a number. After a strided window, one may have `div(n, 2) - 1`. */
static mf_status build_from_offset(mf_builder *b, source found, mf_dim size, mf_value **out) {
  mf_value *offset;
  MF_TRY(build_axis(b, found, out));
  MF_TRY(build_one(b, mf_dim_of(found.value->facts.dims[found.axis].constant - size.constant), &offset));
  return emit(b, "Sub", *out, offset, NULL, out);
}

static mf_status build_size(mf_builder *b, mf_dim size, mf_value **out) {
  source found = {0};
  if (find_in_inputs(b->edit.graph, size, &found)) return build_axis(b, found, out);
  if (!is_within_reach(b, size, false) && find_nearby(b, size, &found)) return build_axis(b, found, out);
  const mf_symbol *first = size.poly->terms->symbols[0];
  bool is_symbol = mf_dim_equal(size, mf_dim_of_symbol(b->edit.graph->model->sizes, first));
  source offset = {.may_be_offset = true};
  if ((is_symbol || !are_parts_within_reach(b, size, true)) && find_nearby(b, size, &offset))
    return build_from_offset(b, offset, size, out);
  return is_symbol ? build_broadcast(b, first, out) : build_polynomial(b, size, out);
}

static mf_status build_vector(mf_builder *b, const mf_dim *sizes, int count, mf_value **out) {
  for (int i = 0; i < count; i++) {
    source found = {.like = &(mf_facts){.rank = count, .dims = sizes}};
    if (mf_dim_is_fixed(sizes[i])) continue;
    if (find_in_inputs(b->edit.graph, sizes[i], &found) ||
        (!is_within_reach(b, sizes[i], false) && find_nearby(b, sizes[i], &found)))
      return emit(b, "Shape", found.value, NULL, NULL, out);
  }
  mf_values parts = {0};
  for (int at = 0, end; at < count; at = end) {
    for (end = at + 1; end < count && mf_dim_is_fixed(sizes[at]) && mf_dim_is_fixed(sizes[end]);) end++;
    mf_value *part;
    MF_TRY(mf_build_sizes(b, sizes + at, end - at, 1, &part));
    if (!MF_PUSH(b->edit.scratch, &parts, part)) return mf_fail_memory(b->err);
  }
  MF_TRY(mf_build_concat(b, parts, 0, out));
  prefer_twin(b, out);
  return MF_OK;
}

static mf_status build_symbolic(mf_builder *b, const mf_dim *sizes, int count, int rank, mf_value **out) {
  if (rank) return count == 1 ? build_size(b, *sizes, out) : build_vector(b, sizes, count, out);
  MF_TRY(build_one(b, *sizes, out));
  return emit(b, "Squeeze", *out, NULL, NULL, out);
}

mf_status mf_build_sizes(mf_builder *b, const mf_dim *sizes, int count, int rank, mf_value **out) {
  int64_t *fixed = MF_NEW(b->edit.scratch, int64_t, count);
  if (!fixed) return mf_fail_memory(b->err);
  bool is_fixed = true, is_from_inputs = true;
  for (int i = 0; i < count; i++) {
    fixed[i] = sizes[i].constant;
    is_fixed &= mf_dim_is_fixed(sizes[i]);
  }
  if (is_fixed) {
    mf_tensor values = mf_tensor_over(fixed, MF_INT64, rank, &(int64_t){count});
    return mf_build_constant(b, &values, out);
  }
  /* Sizes are computed outside a new subgraph where they can be, so that other nodes can share them. */
  mf_status outside = b->outer ? mf_build_sizes(b->outer, sizes, count, rank, out) : MF_EUNSUPPORTED;
  if (outside != MF_EUNSUPPORTED) return outside;
  mf_value **slot =
      mf_build_remembered(b, rank ? MF_SHARED_SHAPE : MF_SHARED_SIZE, sizes, (size_t)count * sizeof *sizes);
  if (!slot) return mf_fail_memory(b->err);
  if ((*out = *slot)) return MF_OK;
  for (int i = 0; i < count; i++) {
    if (is_within_reach(b, sizes[i], false)) continue;
    is_from_inputs = false;
    if (!is_within_reach(b, sizes[i], true))
      return mf_fail(b->err, MF_EUNSUPPORTED, "no value at hand has the size %s",
                     mf_dim_text(b->edit.scratch, sizes[i]));
  }
  MF_TRY(build_symbolic(b, sizes, count, rank, out));
  /* What comes from one match's values may lie downstream of the next match. */
  if (is_from_inputs) *slot = *out;
  return MF_OK;
}
