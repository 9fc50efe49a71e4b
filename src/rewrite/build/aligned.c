/* aligned(x, at, to, notation, sizes): a value of the match, with its axes laid out as a later value's are.
 */
#include "analysis/axes/align.h"
#include "rewrite/build/build.h"
#include "rewrite/match/literal.h"

#include <stdlib.h>

enum { SOURCE, READER, TARGET, SIZES, KEPT };

static mf_status find_alignment(mf_builder *b, mf_value *const *values, mf_alignment *out) {
  mf_path path = {1, {values[TARGET]}};
  if (!b->match || !mf_path_extend_back(&path, values[READER], &b->match->nodes) ||
      !mf_path_extend_back(&path, values[SOURCE], &b->match->nodes))
    return mf_fail(b->err, MF_EUNSUPPORTED,
                   "no views, pointwise ops and products lead from one value to the other");
  if (mf_align(&path, out)) return MF_OK;
  return mf_fail(b->err, MF_EUNSUPPORTED, "the axes of %s cannot be followed to %s",
                 mf_facts_text(b->edit.scratch, &values[SOURCE]->facts),
                 mf_facts_text(b->edit.scratch, &values[TARGET]->facts));
}

/* Gives the target's axes the sizes that the notation's left side names. The summed axes stay as they are. */
static mf_status regroup(mf_builder *b, const mf_term *term, mf_alignment *found) {
  mf_view *view = &found->view;
  mf_quantity *sizes;
  int count, starts[MF_MAX_RANK + 1];
  MF_TRY(mf_term_to_quantities(b->match, term->args[SIZES], b->edit.scratch, &sizes, &count, b->err));
  mf_dim dims[MF_MAX_RANK];
  bool fits = count + found->summed == term->index && term->index <= MF_MAX_RANK;
  for (int axis = 0; fits && axis < term->index; axis++) {
    dims[axis] = axis < count ? sizes[axis].size : view->dims[view->rank - term->index + axis];
    fits = axis >= count || !sizes[axis].is_real;
  }
  if (fits) mf_view_set_shape(view, term->index, dims);
  mf_view cut = *view;
  if (fits && mf_view_cut_at_outputs(&cut, b->edit.graph->model->sizes, starts)) return MF_OK;
  return mf_fail(b->err, MF_EUNSUPPORTED, "the axes do not group as \"%s\"", term->name);
}

/* The axes along which the view's elements change, as bits. */
static unsigned varying_axes(mf_view view, mf_sizes *sizes) {
  int starts[MF_MAX_RANK + 1];
  unsigned axes = 0;
  mf_view_cut_at_outputs(&view, sizes, starts);
  for (int axis = 0; axis < view.rank; axis++)
    for (int at = starts[axis]; at < starts[axis + 1]; at++)
      axes |= (unsigned)!mf_dim_is(view.factors[at].stride, 0) << axis;
  return axes;
}

/* Keeps the axes on the notation's right side. The term lists them from 1, negated where they are optional.
 * Optional axes at the front are left out while the result has more than `least_rank`. */
static mf_status keep_axes(mf_builder *b, const mf_term *term, int least_rank, mf_view *view,
                           bool *are_optional) {
  mf_sizes *sizes = b->edit.graph->model->sizes;
  const mf_term *kept = term->args[KEPT];
  unsigned varying = varying_axes(*view, sizes), dropped = varying;
  int64_t sources[MF_MAX_RANK];
  int rank = 0;
  *are_optional = true;
  for (int i = 0; i < kept->count; i++) {
    int entry = (int)kept->args[i]->number, axis = abs(entry) - 1;
    bool is_unit = !entry || (entry < 0 && !(varying >> axis & 1));
    if (entry) dropped &= ~(1U << axis);
    *are_optional &= entry <= 0;
    if (!is_unit || rank || !entry || kept->count - i <= least_rank) sources[rank++] = is_unit ? -1 : axis;
  }
  if (!dropped && mf_view_rearrange(view, sizes, rank, sources, NULL)) return MF_OK;
  return mf_fail(b->err, MF_EUNSUPPORTED, "a value varies along an axis that \"%s\" drops", term->name);
}

/* Where the view only adds and drops axes of size 1, gives it the source's own sizes. An axis that the graph
 * would broadcast later is then still left to be broadcast. */
static bool keep_own_sizes(mf_view *view, const mf_alignment *found, const mf_facts *source) {
  mf_dim dims[MF_MAX_RANK];
  int own = 0;
  for (int axis = 0; axis < view->rank; axis++) {
    dims[axis] = view->dims[axis];
    if (mf_dim_is(dims[axis], 1)) continue;
    while (own < source->rank && mf_dim_is(found->source[own], 1)) own++;
    if (own == source->rank || !mf_dim_equal(found->source[own], dims[axis])) return false;
    dims[axis] = source->dims[own++];
  }
  if (mf_view_is_reshape(view)) mf_view_set_shape(view, view->rank, dims);
  return mf_view_is_reshape(view);
}

mf_status mf_build_aligned(mf_builder *b, const mf_term *term, mf_value **out) {
  mf_value *values[TARGET + 1], *sizes;
  for (int i = SOURCE; i <= TARGET; i++) {
    MF_TRY(mf_build_term(b, term->args[i], (mf_literal_form){0}, &values[i]));
    if (!values[i]) return MF_OK;
  }
  const mf_facts *source = &values[SOURCE]->facts;
  mf_alignment found;
  bool are_optional;
  MF_TRY(find_alignment(b, values, &found));
  MF_TRY(regroup(b, term, &found));
  MF_TRY(keep_axes(b, term, source->rank, &found.view, &are_optional));
  *out = values[SOURCE];
  if (mf_dims_equal(source->rank, source->dims, found.source)) return mf_build_viewed(b, &found.view, out);
  if (are_optional && keep_own_sizes(&found.view, &found, source))
    return mf_build_reshaped(b, found.view.rank, found.view.dims, out);
  MF_TRY(mf_build_sizes(b, found.source, source->rank, 1, &sizes));
  MF_TRY(mf_build_simple(b, "Expand", *out, sizes, NULL, out));
  MF_TRY(mf_build_state_shape(b, *out, source->rank, found.source));
  return mf_build_viewed(b, &found.view, out);
}
