/* Views as nodes. */
#include "rewrite/build.h"
#include "rewrite/describe.h"
#include "rewrite/literal.h"
#include "rewrite/view.h"

/* The axes of `longer` that are left, all of size 1, when those of `shorter` are struck out; or -1. */
static int unit_axes(int long_rank, const mf_dim *longer, int short_rank, const mf_dim *shorter,
                     int64_t *axes) {
  int count = 0, at = 0;
  for (int axis = 0; axis < long_rank; axis++)
    if (at < short_rank && mf_dim_equal(longer[axis], shorter[at]))
      at++;
    else if (mf_dim_is(longer[axis], 1))
      axes[count++] = axis;
    else
      return -1;
  return at == short_rank ? count : -1;
}

/* Writes a target shape with Reshape's 0 and -1, if that needs no size at run time. A -1 cannot be worked out
 * when another size is 0, so it is used beside symbolic sizes only where the opset has nothing better. */
static bool fixed_target(const mf_facts *from, int rank, const mf_dim *dims, bool has_allowzero,
                         mf_dim *target) {
  int copied = 0, inferred = 0;
  for (int axis = 0; axis < rank; axis++) {
    bool is_copy = axis < from->rank && mf_dim_equal(dims[axis], from->dims[axis]);
    target[axis] = mf_dim_is_fixed(dims[axis]) ? dims[axis] : mf_dim_of(is_copy ? 0 : -1);
    copied += !mf_dim_is_fixed(dims[axis]) && is_copy;
    inferred += !mf_dim_is_fixed(dims[axis]) && !is_copy;
  }
  return !inferred || (inferred == 1 && (!copied || !has_allowzero));
}

static bool has_allowzero(const mf_builder *b) { return mf_graph_opset(b->edit.graph, "") >= 14; }

static mf_status reshape(mf_builder *b, int rank, const mf_dim *dims, mf_value **x) {
  const mf_facts *from = &(*x)->facts;
  int64_t axes[MF_MAX_RANK];
  int count = rank > from->rank ? unit_axes(rank, dims, from->rank, from->dims, axes)
                                : unit_axes(from->rank, from->dims, rank, dims, axes);
  const mf_attr as_axes[] = {{"axes", MF_ATTR_INTS, count, .ints = axes}, {0}};
  if (count > 0) return mf_build_simple(b, rank > from->rank ? "Unsqueeze" : "Squeeze", *x, NULL, as_axes, x);

  mf_dim target[MF_MAX_RANK];
  mf_value *shape;
  bool is_fixed = fixed_target(from, rank, dims, has_allowzero(b), target);
  MF_TRY(mf_build_sizes(b, is_fixed ? target : dims, rank, 1, &shape));
  const mf_attr exact[] = {{"allowzero", MF_ATTR_INT, .i = 1}, {0}};
  MF_TRY(mf_build_simple(b, "Reshape", *x, shape, !is_fixed && has_allowzero(b) ? exact : NULL, x));
  /* Inference may know less of a -1 than the view has proved. */
  const mf_dim *known = mf_arena_copy(&b->edit.graph->model->arena, dims, (size_t)rank, sizeof *dims);
  if (!known) return mf_fail_memory(b->err);
  (*x)->facts.rank = rank;
  (*x)->facts.dims = known;
  return MF_OK;
}

static mf_status repeat(mf_builder *b, const mf_view_plan *plan, mf_value **x) {
  bool only_units = true;
  for (int axis = 0; axis < plan->rank; axis++)
    only_units &= mf_dim_is(plan->repeats[axis], 1) || mf_dim_is((*x)->facts.dims[axis], 1);
  mf_value *repeats;
  MF_TRY(mf_build_sizes(b, plan->repeats, plan->rank, 1, &repeats));
  return mf_build_simple(b, only_units ? "Expand" : "Tile", *x, repeats, NULL, x);
}

static mf_status follow_plan(mf_builder *b, const mf_view_plan *plan, const mf_view *view, mf_value **x) {
  const mf_attr perm[] = {{"perm", MF_ATTR_INTS, plan->rank, .ints = plan->perm}, {0}};
  if (plan->splits) MF_TRY(reshape(b, plan->rank, plan->split, x));
  if (plan->transposes) MF_TRY(mf_build_simple(b, "Transpose", *x, NULL, perm, x));
  if (plan->tiles) MF_TRY(repeat(b, plan, x));
  return plan->merges ? reshape(b, view->rank, view->dims, x) : MF_OK;
}

mf_status mf_build_view(mf_builder *b, const mf_term *term, mf_value **out) {
  static const mf_named_sizes none;
  const mf_named_sizes *named = b->match ? &b->match->sizes : &none;
  mf_sizes *sizes = b->edit.graph->model->sizes;
  MF_TRY(mf_build_term(b, term->args[0], (mf_literal_form){.type = b->result_type}, out));
  if (!*out || !term->notation) return MF_OK;
  const mf_facts *source = &(*out)->facts;
  mf_fit fit;
  mf_view view;
  mf_view_plan plan;
  bool starts = mf_fit_start(&fit, term->notation, sizes, named, source->rank);
  if (starts) MF_TRY(mf_fit_given_sizes(&fit, b->match, term, b->err));
  if (!starts || mf_fit_solve(&fit, source, NULL, true) != MF_YES || !mf_view_of_fit(&view, &fit) ||
      !mf_view_plan_of(&plan, &view, sizes, source))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the view \"%s\"%s does not fit %s", term->name,
                   mf_describe_sizes(b->edit.scratch, named, term->notation),
                   mf_facts_text(b->edit.scratch, source));
  return follow_plan(b, &plan, &view, out);
}

mf_status mf_build_reshape(mf_builder *b, const mf_term *term, mf_value **out) {
  mf_quantity *sizes;
  int rank;
  MF_TRY(mf_build_term(b, term->args[0], (mf_literal_form){.type = b->result_type}, out));
  MF_TRY(mf_term_to_quantities(b->match, term->args[1], b->edit.scratch, &sizes, &rank, b->err));
  if (!*out || (*out)->facts.rank < 0 || rank > MF_MAX_RANK)
    return mf_fail(b->err, MF_EUNSUPPORTED, "reshape needs a known rank");
  mf_sizes *table = b->edit.graph->model->sizes;
  const mf_facts *from = &(*out)->facts;
  mf_dim dims[MF_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    bool is_size = !sizes[axis].is_real && mf_dim_at_most(table, mf_dim_of(0), sizes[axis].size) != MF_NO;
    dims[axis] = is_size ? sizes[axis].size : mf_dim_unknown();
  }
  mf_dim before = mf_dims_product(table, from->dims, from->rank), after = mf_dims_product(table, dims, rank);
  if (!mf_dim_equal(before, after) || mf_dim_is(after, 0))
    return mf_fail(b->err, MF_EUNSUPPORTED, "%s is not proved to have %s elements",
                   mf_facts_text(b->edit.scratch, from), mf_dim_text(b->edit.scratch, after));
  return rank == from->rank && mf_dims_equal(rank, dims, from->dims) ? MF_OK : reshape(b, rank, dims, out);
}

mf_status mf_build_shortest(mf_builder *b, const mf_term *term, mf_value **out) {
  const mf_binding *chain = mf_match_binding(b->match, term->args[0]);
  if (!chain || !chain->count) return mf_fail(b->err, MF_EUNSUPPORTED, "no chain of views was matched");
  /* A node that others read stays, so only the nodes after it count as saved, and it must not be done again.
   */
  int saved = 0;
  bool is_shared = false, repeats_work = false, moves = false;
  mf_value *source = chain->value;
  for (int i = 0; i < chain->count; i++) {
    const mf_node *node = source->producer;
    is_shared |= i && source->use_count > 1;
    saved += !is_shared;
    bool is_work = MF_NODE_IS_ANY(node, "Transpose", "Expand", "Tile");
    repeats_work |= is_shared && is_work;
    moves |= is_work;
    source = node->inputs[0].value;
  }
  mf_dim target[MF_MAX_RANK];
  const mf_node *last = chain->value->producer;
  bool fixes_shape =
      chain->count == 1 && chain->value->facts.rank >= 0 && mf_node_is(last, "Reshape") &&
      !last->inputs[1].value->facts.constant &&
      fixed_target(&source->facts, chain->value->facts.rank, chain->value->facts.dims, true, target);
  if (chain->count == 1 && !fixes_shape) return mf_fail(b->err, MF_EUNSUPPORTED, "it is one node");
  mf_sizes *sizes = b->edit.graph->model->sizes;
  mf_view view;
  mf_view_plan plan;
  if (!mf_view_between(&view, sizes, source, chain->value) ||
      !mf_view_plan_of(&plan, &view, sizes, &source->facts))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the chain's sizes are not known well enough");
  if ((plan.length >= saved && !fixes_shape) || (repeats_work && (plan.transposes || plan.tiles)))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the chain is as short as it can be");
  /* Without allowzero a computed size of 0 is misread, and merging what moves nothing is not worth that. */
  int64_t axes[MF_MAX_RANK];
  const mf_facts *from = &source->facts;
  if (!moves && !has_allowzero(b) && !fixed_target(from, view.rank, view.dims, true, target) &&
      unit_axes(view.rank, view.dims, from->rank, from->dims, axes) < 0 &&
      unit_axes(from->rank, from->dims, view.rank, view.dims, axes) < 0)
    return mf_fail(b->err, MF_EUNSUPPORTED, "at this opset one Reshape would fail on empty tensors");
  *out = source;
  return follow_plan(b, &plan, &view, out);
}
