/* Views as nodes. */
#include "rewrite/build/build.h"
#include "rewrite/match/describe.h"
#include "rewrite/match/literal.h"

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

mf_status mf_build_state_shape(mf_builder *b, mf_value *value, int rank, const mf_dim *dims) {
  if (mf_facts_count(&value->facts) >= 0)
    return MF_OK; /* a fixed shape says more, and its elements need it */
  const mf_dim *known = mf_arena_copy(&b->edit.graph->model->arena, dims, (size_t)rank, sizeof *dims);
  if (!known) return mf_fail_memory(b->err);
  value->facts.rank = rank;
  value->facts.dims = known;
  return MF_OK;
}

mf_status mf_build_reshaped(mf_builder *b, int rank, const mf_dim *dims, mf_value **x) {
  const mf_facts *from = &(*x)->facts;
  if (rank == from->rank && mf_dims_equal(rank, dims, from->dims)) return MF_OK;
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
  return mf_build_state_shape(b, *x, rank, dims); /* inference may know less of a -1 */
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
  if (plan->splits) MF_TRY(mf_build_reshaped(b, plan->rank, plan->split, x));
  if (plan->transposes) MF_TRY(mf_build_simple(b, "Transpose", *x, NULL, perm, x));
  if (plan->tiles) MF_TRY(repeat(b, plan, x));
  return plan->merges ? mf_build_reshaped(b, view->rank, view->dims, x) : MF_OK;
}

mf_status mf_build_viewed(mf_builder *b, const mf_view *view, mf_value **x) {
  mf_view_plan plan;
  if (!mf_view_plan_of(&plan, view, b->edit.graph->model->sizes, &(*x)->facts))
    return mf_fail(
        b->err, MF_EUNSUPPORTED, "no chain of views makes %s of %s",
        mf_facts_text(b->edit.scratch, &(mf_facts){(*x)->facts.type, view->rank, .dims = view->dims}),
        mf_facts_text(b->edit.scratch, &(*x)->facts));
  return follow_plan(b, &plan, view, x);
}

mf_status mf_build_fit(mf_builder *b, const mf_term *term, const mf_facts *source, mf_fit *fit,
                       mf_view *view) {
  static const mf_named_sizes none;
  const mf_named_sizes *named = b->match ? &b->match->sizes : &none;
  bool starts = mf_fit_start(fit, term->notation, b->edit.graph->model->sizes, named, source->rank);
  if (starts) MF_TRY(mf_fit_given_sizes(fit, b->match, term, b->err));
  if (starts && mf_fit_solve(fit, source, NULL, true) == MF_YES && mf_view_of_fit(view, fit)) return MF_OK;
  return mf_fail(b->err, MF_EUNSUPPORTED, "the view \"%s\"%s does not fit %s", term->name,
                 mf_describe_sizes(b->edit.scratch, named, term->notation),
                 mf_facts_text(b->edit.scratch, source));
}

mf_status mf_build_view(mf_builder *b, const mf_term *term, mf_value **out) {
  MF_TRY(mf_build_term(b, term->args[0], (mf_literal_form){.type = b->result_type}, out));
  if (!*out || !term->notation) return MF_OK;
  mf_fit fit;
  mf_view view;
  MF_TRY(mf_build_fit(b, term, &(*out)->facts, &fit, &view));
  if (term->index || term->notation->slices) {
    MF_TRY(mf_build_slices(b, term, &fit, out));
    if (!mf_view_of_fit(&view, &fit)) return mf_fail(b->err, MF_EUNSUPPORTED, "the slice is empty");
    if (term->index) mf_view_set_shape(&view, view.rank - 1, view.dims + 1);
  }
  return mf_build_viewed(b, &view, out);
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
  return mf_build_reshaped(b, rank, dims, out);
}

/* ---- Shortening a matched chain ---- */

/* A node that others read stays, so only the nodes after it count as saved. */
typedef struct {
  mf_value *source;
  int saved;
  bool moves;        /* it transposes or repeats */
  bool shares_moves; /* in a node that stays, so that must not be done again */
} chain_survey;

static chain_survey survey(const mf_binding *chain) {
  chain_survey found = {.source = chain->value};
  bool is_shared = false;
  for (int i = 0; i < chain->count; i++) {
    const mf_node *node = found.source->producer;
    mf_op_kind kind = mf_node_kind(node);
    bool moves = kind == MF_KIND_TRANSPOSE || kind == MF_KIND_EXPAND || kind == MF_KIND_TILE;
    is_shared |= i && found.source->use_count > 1;
    found.saved += !is_shared;
    found.moves |= moves;
    found.shares_moves |= is_shared && moves;
    found.source = node->inputs[0].value;
  }
  return found;
}

/* Whether the value comes from a Reshape whose computed target could be a constant. */
static bool has_needless_computed_target(const mf_value *value) {
  const mf_node *node = value->producer;
  mf_dim target[MF_MAX_RANK];
  return value->facts.rank >= 0 && mf_node_kind(node) == MF_KIND_RESHAPE &&
         !node->inputs[1].value->facts.constant &&
         fixed_target(&node->inputs[0].value->facts, value->facts.rank, value->facts.dims, true, target);
}

static bool needs_computed_target(const mf_facts *from, const mf_view *view) {
  mf_dim target[MF_MAX_RANK];
  int64_t axes[MF_MAX_RANK];
  return !fixed_target(from, view->rank, view->dims, true, target) &&
         unit_axes(view->rank, view->dims, from->rank, from->dims, axes) < 0 &&
         unit_axes(from->rank, from->dims, view->rank, view->dims, axes) < 0;
}

mf_status mf_build_shortest(mf_builder *b, const mf_term *term, mf_value **out) {
  const mf_binding *chain = mf_match_binding(b->match, term->args[0]);
  if (!chain || !chain->count) return mf_fail(b->err, MF_EUNSUPPORTED, "no chain of views was matched");
  bool fixes_shape = chain->count == 1 && has_needless_computed_target(chain->value);
  if (chain->count == 1 && !fixes_shape) return mf_fail(b->err, MF_EUNSUPPORTED, "it is one node");
  chain_survey old = survey(chain);
  mf_sizes *sizes = b->edit.graph->model->sizes;
  mf_view view;
  mf_view_plan plan;
  if (!mf_view_between(&view, sizes, old.source, chain->value) ||
      !mf_view_plan_of(&plan, &view, sizes, &old.source->facts))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the chain's sizes are not known well enough");
  if ((plan.length >= old.saved && !fixes_shape) || (old.shares_moves && (plan.transposes || plan.tiles)))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the chain is as short as it can be");
  /* Without allowzero a computed size of 0 is misread, and merging what moves nothing is not worth that. */
  if (!old.moves && !has_allowzero(b) && needs_computed_target(&old.source->facts, &view))
    return mf_fail(b->err, MF_EUNSUPPORTED, "at this opset one Reshape would fail on empty tensors");
  *out = old.source;
  return follow_plan(b, &plan, &view, out);
}
