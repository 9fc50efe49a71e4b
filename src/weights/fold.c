/* From a node on constants to a recipe. */
#include "weights/fold.h"

#include "ops/core/axes.h"
#include "weights/recipe.h"

/* Reading a recipe recurses on its inputs, and may compute a shared one again. */
enum { MOST_STEPS = 256 };

static const mf_constant_source computed = {.stream = mf_recipe_stream};

const mf_recipe *mf_recipe_of(const mf_constant *constant) {
  return constant->source == &computed ? (const mf_recipe *)constant : NULL;
}

bool mf_recipe_reshapes(const mf_recipe *recipe) {
  mf_op_kind kind = mf_node_kind(&recipe->node);
  return mf_node_has_flag(&recipe->node, MF_OP_VIEW) && kind != MF_KIND_TRANSPOSE && kind != MF_KIND_TILE;
}

/* ---- Where the result can be cut ---- */

/* An axis follows another that has as many elements before it, such as the first of [6, 4] and of [2, 12]. */
static bool follow_reshape(mf_recipe *recipe, int axis) {
  const mf_constant *from = recipe->inputs[0].constant, *to = &recipe->constant;
  int64_t before = 1, passed = 1;
  for (int i = 0; i < axis; i++) before *= to->shape[i];
  for (int i = 0; i < from->rank; passed *= from->shape[i++]) {
    if (passed != before || from->shape[i] == 1) continue;
    recipe->inputs[0].follows[axis] = i;
    return true;
  }
  return false;
}

static bool follow_expand(mf_recipe *recipe, int axis) {
  const mf_constant *from = recipe->inputs[0].constant;
  int own = axis - (recipe->constant.rank - from->rank);
  if (own >= 0 && from->shape[own] > 1) recipe->inputs[0].follows[axis] = own;
  return true;
}

static bool follow_map(mf_recipe *recipe, const mf_axis_map *map, int axis) {
  int label = map->outputs[recipe->output][axis].label;
  bool is_followed = false;
  for (int i = 0; label != MF_AXIS_NONE && i < recipe->node.input_count; i++) {
    mf_ingredient *input = &recipe->inputs[i];
    for (int at = 0; input->constant && at < input->constant->rank; at++) {
      mf_axis own = map->inputs[i][at];
      int64_t size = input->constant->shape[at];
      if (own.label != label || (own.role == MF_AXIS_BROADCAST && size == 1)) continue;
      if (own.role == MF_AXIS_PART || size != recipe->constant.shape[axis] ||
          input->follows[axis] != MF_WHOLE)
        return false;
      input->follows[axis] = at;
      is_followed = true;
    }
  }
  return is_followed;
}

static void find_cuts(mf_recipe *recipe, const mf_node *node) {
  mf_axis_map map;
  bool has_map =
      mf_node_is_separable(node) && mf_node_axes(node, &map) && map.output_ranks[recipe->output] >= 0;
  for (int axis = 0; axis < recipe->constant.rank; axis++) {
    for (int i = 0; i < node->input_count; i++) recipe->inputs[i].follows[axis] = MF_WHOLE;
    bool can_cut = mf_node_kind(node) == MF_KIND_EXPAND ? follow_expand(recipe, axis)
                   : mf_recipe_reshapes(recipe)         ? follow_reshape(recipe, axis)
                                                        : has_map && follow_map(recipe, &map, axis);
    recipe->cuttable |= (unsigned)can_cut << axis;
  }
}

/* ---- Making the recipe ---- */

static mf_status require_foldable(const mf_value *value, int *steps, mf_error *err) {
  const mf_node *node = value->producer;
  if (!node || !node->op || !node->op->eval || *node->domain ||
      mf_node_has_flag(node, MF_OP_RANDOM | MF_OP_CONTROL))
    return mf_fail(err, MF_EUNSUPPORTED, "it is no standard op that can be evaluated once");
  if (mf_facts_count(&value->facts) <= 0 || !mf_type_wide(value->facts.type))
    return mf_fail(err, MF_EUNSUPPORTED, "the result is not known to be a tensor of numbers of a fixed size");
  *steps = 1;
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *input = node->inputs[i].value;
    if (!input) continue;
    if (!input->facts.constant || !mf_constant_is_readable(input->facts.constant))
      return mf_fail(err, MF_EUNSUPPORTED, "input %d is no constant that can be read", i + 1);
    const mf_recipe *earlier = mf_recipe_of(input->facts.constant);
    *steps += earlier ? earlier->steps : 0;
  }
  return *steps <= MOST_STEPS ? MF_OK
                              : mf_fail(err, MF_EUNSUPPORTED, "it takes more than %d steps", MOST_STEPS);
}

static mf_status discard(void *context, const void *bytes, size_t size, mf_error *err) {
  (void)context, (void)bytes, (void)size, (void)err;
  return MF_OK;
}

/* An evaluator may refuse an index or a rare attribute. That must show now, and not fail the save. */
static mf_status try_out(mf_recipe *recipe, mf_error *err) {
  const mf_node *node = &recipe->node;
  if ((mf_node_is_separable(node) && mf_node_kind(node) != MF_KIND_GATHER) ||
      mf_node_has_flag(node, MF_OP_VIEW))
    return MF_OK;
  mf_status status = mf_constant_stream(&recipe->constant, (mf_sink){discard, NULL}, err);
  return status == MF_OK || status == MF_ENOMEM || status == MF_EIO ? status
                                                                    : (err->status = MF_EUNSUPPORTED);
}

mf_status mf_fold(const mf_value *value, mf_constant **out, mf_error *err) {
  int steps;
  MF_TRY(require_foldable(value, &steps, err));
  const mf_node *node = value->producer;
  const mf_facts *facts = &value->facts;
  mf_arena *arena = &node->graph->model->arena;
  mf_recipe *recipe = MF_NEW(arena, mf_recipe, 1);
  int64_t *shape = MF_NEW(arena, int64_t, facts->rank);
  mf_ingredient *inputs = MF_NEW(arena, mf_ingredient, node->input_count);
  mf_attr *attrs = mf_arena_copy(arena, node->attrs.items, (size_t)node->attrs.count, sizeof *attrs);
  if (!recipe || !shape || !inputs || !attrs) return mf_fail_memory(err);
  for (int axis = 0; axis < facts->rank; axis++) shape[axis] = facts->dims[axis].constant;
  for (int i = 0; i < node->input_count; i++)
    inputs[i].constant = node->inputs[i].value ? node->inputs[i].value->facts.constant : NULL;
  *recipe = (mf_recipe){.constant = {.type = facts->type,
                                     .rank = facts->rank,
                                     .shape = shape,
                                     .source = &computed,
                                     .arena = arena},
                        .node = *node,
                        .opset = mf_graph_opset(node->graph, ""),
                        .output = value->index,
                        .inputs = inputs,
                        .steps = steps};
  recipe->node.attrs.items = attrs;
  recipe->node.attrs.capacity = node->attrs.count;
  find_cuts(recipe, node);
  *out = &recipe->constant;
  return try_out(recipe, err);
}
