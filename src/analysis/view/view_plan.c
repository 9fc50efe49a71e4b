/* The shortest chain of nodes that makes a view.
 *
 * Transpose and Tile work on whole axes, so the view is cut into pieces that serve as those axes. Cutting
 * along the output's axes saves the last Reshape, and along the source's the first; the canonical factors
 * always do. */
#include "analysis/view/view.h"

/* In output order. Piece i is repeats[i] copies of factors[i], which has size 1 and stride 0 if it is only a
 * repeat. */
typedef struct {
  int count;
  mf_dim repeats[MF_MAX_RANK];
  mf_factor factors[MF_MAX_RANK];
} pieces;

/* Adds a piece of one element, and returns its place. */
static int add_unit(pieces *list) {
  list->repeats[list->count] = mf_dim_of(1);
  list->factors[list->count] = (mf_factor){mf_dim_of(1), mf_dim_of(0)};
  return list->count++;
}

/* Adds the factors from `at` up to `end`; a repeat joins the factor after it. */
static bool add_pieces(pieces *list, const mf_view *view, int at, int end) {
  while (at < end) {
    if (list->count == MF_MAX_RANK) return false;
    int next = add_unit(list);
    if (mf_dim_is(view->factors[at].stride, 0)) list->repeats[next] = view->factors[at++].size;
    if (at < end && !mf_dim_is(view->factors[at].stride, 0)) list->factors[next] = view->factors[at++];
  }
  return true;
}

static bool cut_along_output(pieces *list, mf_view view, mf_sizes *sizes) {
  int starts[MF_MAX_RANK + 1];
  if (!mf_view_cut_at_outputs(&view, sizes, starts)) return false;
  for (int axis = 0; axis < view.rank; axis++) {
    if (starts[axis] == starts[axis + 1]) add_unit(list);
    if (!add_pieces(list, &view, starts[axis], starts[axis + 1]) || list->count != axis + 1) return false;
  }
  return true;
}

static bool cut_along_source(pieces *list, mf_view view, mf_sizes *sizes, const mf_facts *source) {
  mf_view_cut_at_source(&view, sizes, source);
  if (!add_pieces(list, &view, 0, view.count)) return false;
  while (list->count < source->rank) add_unit(list);
  return true;
}

/* Lays the pieces out in source order, with the unit ones where `like` has axes of size 1. */
static bool lay_out(mf_view_plan *plan, const pieces *list, const int *order, int held, const mf_dim *like) {
  int next_held = 0, next_unit = 0;
  for (int axis = 0; axis < list->count; axis++) {
    while (next_unit < list->count && !mf_dim_is(list->factors[next_unit].size, 1)) next_unit++;
    bool is_unit = mf_dim_is(like[axis], 1);
    if (is_unit ? next_unit == list->count : next_held == held) return false;
    int chosen = is_unit ? next_unit++ : order[next_held++];
    plan->split[axis] = list->factors[chosen].size;
    plan->perm[chosen] = axis;
  }
  return true;
}

static void consider(mf_view_plan *best, const pieces *list, const mf_view *view, mf_sizes *sizes,
                     const mf_facts *source) {
  int order[MF_MAX_RANK], held = mf_factors_in_source_order(list->factors, list->count, sizes, order);
  if (held < 0) return;
  mf_view_plan plan = {.rank = list->count};
  mf_dim moved[MF_MAX_RANK], result[MF_MAX_RANK];
  for (int i = 0; i < plan.rank; i++) {
    moved[i] = list->factors[i].size;
    plan.repeats[i] = list->repeats[i];
    plan.tiles |= !mf_dim_is(plan.repeats[i], 1);
    result[i] = mf_dim_mul(sizes, plan.repeats[i], moved[i]);
  }
  plan.splits = plan.rank != source->rank || !lay_out(&plan, list, order, held, source->dims) ||
                !mf_dims_equal(plan.rank, plan.split, source->dims);
  if (plan.splits && !lay_out(&plan, list, order, held, moved)) return;
  for (int i = 0; i < plan.rank; i++) plan.transposes |= plan.perm[i] != i;
  plan.merges = plan.rank != view->rank || !mf_dims_equal(plan.rank, result, view->dims);
  plan.length = plan.splits + plan.transposes + plan.tiles + plan.merges;
  if (plan.length < best->length) *best = plan;
}

bool mf_view_plan_of(mf_view_plan *plan, const mf_view *view, mf_sizes *sizes, const mf_facts *source) {
  enum { NO_PLAN = 5 };
  if (mf_view_is_reshape(view)) {
    bool is_same = view->rank == source->rank && mf_dims_equal(view->rank, view->dims, source->dims);
    *plan = (mf_view_plan){.merges = !is_same, .length = !is_same};
    return true;
  }
  plan->length = NO_PLAN;
  pieces by_output = {0}, by_source = {0}, canonical = {0};
  if (cut_along_output(&by_output, *view, sizes)) consider(plan, &by_output, view, sizes, source);
  if (cut_along_source(&by_source, *view, sizes, source)) consider(plan, &by_source, view, sizes, source);
  if (add_pieces(&canonical, view, 0, view->count)) consider(plan, &canonical, view, sizes, source);
  return plan->length != NO_PLAN;
}
