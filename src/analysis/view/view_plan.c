/* The shortest chain of nodes that makes a view.
 *
 * Transpose and Tile work on whole axes, so the view is cut into pieces that serve as those axes. Cutting
 * along the output's axes saves the last Reshape, and along the source's the first; the canonical factors
 * always do. */
#include "analysis/view/view.h"

/* In output order: `repeat` copies of `size` elements, `stride` apart. */
typedef struct {
  mf_dim repeat, size, stride;
} piece;

typedef struct {
  int count;
  piece items[MF_MAX_RANK];
} pieces;

static const piece UNIT = {{1, NULL}, {1, NULL}, {0, NULL}};

/* Adds the factors from `at` up to `end`; a repeat joins the factor after it. */
static bool add_pieces(pieces *list, const mf_view *view, int at, int end) {
  while (at < end) {
    if (list->count == MF_MAX_RANK) return false;
    piece *next = &list->items[list->count++];
    *next = UNIT;
    if (mf_dim_is(view->factors[at].stride, 0)) next->repeat = view->factors[at++].size;
    if (at == end || mf_dim_is(view->factors[at].stride, 0)) continue;
    next->size = view->factors[at].size;
    next->stride = view->factors[at++].stride;
  }
  return true;
}

static bool cut_along_output(pieces *list, mf_view view, mf_sizes *sizes) {
  int starts[MF_MAX_RANK + 1];
  if (!mf_view_cut_at_outputs(&view, sizes, starts)) return false;
  for (int axis = 0; axis < view.rank; axis++) {
    if (starts[axis] == starts[axis + 1]) list->items[list->count++] = UNIT;
    if (!add_pieces(list, &view, starts[axis], starts[axis + 1]) || list->count != axis + 1) return false;
  }
  return true;
}

static bool cut_along_source(pieces *list, mf_view view, mf_sizes *sizes, const mf_facts *source) {
  mf_view_cut_at_source(&view, sizes, source);
  if (!add_pieces(list, &view, 0, view.count)) return false;
  while (list->count < source->rank) list->items[list->count++] = UNIT;
  return true;
}

/* The pieces that hold elements, slowest in the source first. Returns how many, or -1. */
static int in_source_order(const pieces *list, mf_sizes *sizes, int *order) {
  int count = 0;
  for (int i = 0; i < list->count; i++) count += !mf_dim_is(list->items[i].size, 1);
  mf_dim stride = mf_dim_of(1);
  for (int place = count; place--;) {
    int i = 0;
    while (i < list->count && !mf_dim_equal(list->items[i].stride, stride)) i++;
    if (i == list->count) return -1;
    order[place] = i;
    stride = mf_dim_mul(sizes, stride, list->items[i].size);
  }
  return count;
}

/* Lays the pieces out in source order, with the unit ones where `like` has axes of size 1. */
static bool lay_out(mf_view_plan *plan, const pieces *list, const int *order, int held, const mf_dim *like) {
  int next_held = 0, next_unit = 0;
  for (int axis = 0; axis < list->count; axis++) {
    while (next_unit < list->count && !mf_dim_is(list->items[next_unit].size, 1)) next_unit++;
    bool is_unit = mf_dim_is(like[axis], 1);
    if (is_unit ? next_unit == list->count : next_held == held) return false;
    int chosen = is_unit ? next_unit++ : order[next_held++];
    plan->split[axis] = list->items[chosen].size;
    plan->perm[chosen] = axis;
  }
  return true;
}

static void consider(mf_view_plan *best, const pieces *list, const mf_view *view, mf_sizes *sizes,
                     const mf_facts *source) {
  int order[MF_MAX_RANK], held = in_source_order(list, sizes, order);
  if (held < 0) return;
  mf_view_plan plan = {.rank = list->count};
  mf_dim moved[MF_MAX_RANK], result[MF_MAX_RANK];
  for (int i = 0; i < plan.rank; i++) {
    moved[i] = list->items[i].size;
    plan.repeats[i] = list->items[i].repeat;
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
