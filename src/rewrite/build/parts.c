/* Slices and joins as nodes, and values without their repeats. */
#include "rewrite/build/build.h"

#include <string.h>

static mf_sizes *sizes_of(const mf_builder *b) { return b->edit.graph->model->sizes; }

static mf_status slice(mf_builder *b, int axis, mf_dim start, mf_dim end, mf_dim step, mf_value **x) {
  mf_value *inputs[5] = {*x};
  const mf_dim bounds[] = {start, end, mf_dim_of(axis), step};
  int count = mf_dim_is(step, 1) ? 4 : 5;
  for (int i = 1; i < count; i++) MF_TRY(mf_build_sizes(b, &bounds[i - 1], 1, 1, &inputs[i]));
  mf_node *node;
  MF_TRY(mf_build_node(b, &(mf_node_draft){"", "Slice", .inputs = {inputs, count, count}}, &node));
  *x = node->outputs[0];
  return MF_OK;
}

/* `dims` with one axis made two, the faster of size `inner`. */
static mf_status split_axis(mf_builder *b, const mf_facts *facts, int axis, mf_dim inner, mf_dim *dims) {
  if (facts->rank == MF_MAX_RANK)
    return mf_fail(b->err, MF_EUNSUPPORTED, "a tensor would have too many axes");
  for (int at = 0; at < facts->rank; at++) dims[at + (at > axis)] = facts->dims[at];
  dims[axis + 1] = inner;
  if (mf_dim_divide(sizes_of(b), dims[axis], inner, &dims[axis])) return MF_OK;
  return mf_fail(b->err, MF_EUNSUPPORTED, "an axis does not divide into parts");
}

/* Keeps one index of the middle factor of an axis that is (outer, count, inner). */
static mf_status pick(mf_builder *b, mf_axis_factor factor, int index, mf_value **x) {
  mf_facts whole = (*x)->facts;
  mf_dim size = whole.dims[factor.axis], span = mf_dim_mul(sizes_of(b), factor.count, factor.inner);
  mf_dim start = mf_dim_mul(sizes_of(b), mf_dim_of(index), factor.inner), one = mf_dim_of(1);
  mf_dim end = mf_dim_add(sizes_of(b), start, factor.inner), dims[MF_MAX_RANK];
  if (mf_dim_equal(span, size)) return slice(b, factor.axis, start, end, one, x);
  if (mf_dim_is(factor.inner, 1)) return slice(b, factor.axis, start, size, factor.count, x);
  MF_TRY(split_axis(b, &whole, factor.axis, span, dims));
  MF_TRY(mf_build_reshaped(b, whole.rank + 1, dims, x));
  MF_TRY(slice(b, factor.axis + 1, start, end, one, x));
  dims[factor.axis] = mf_dim_mul(sizes_of(b), dims[factor.axis], factor.inner);
  for (int at = factor.axis + 1; at < whole.rank; at++) dims[at] = whole.dims[at];
  return mf_build_reshaped(b, whole.rank, dims, x);
}

/* ---- Views that slice ---- */

/* Cuts the part that the view keeps out of each sum, and gives the others the size 0. */
static mf_status slice_sums(mf_builder *b, mf_fit *fit, mf_value **x) {
  for (int axis = 0; axis < mf_fit_rank(fit, &fit->notation->from); axis++) {
    mf_group group = mf_fit_axis(fit, &fit->notation->from, axis);
    mf_dim start = mf_dim_of(0);
    for (int i = 0; group.is_sum && i < group.count; i++) {
      mf_dim end = mf_dim_add(fit->sizes, start, fit->size[group.names[i]]);
      if (mf_side_has_name(&fit->notation->to, group.names[i]))
        MF_TRY(slice(b, axis, start, end, mf_dim_of(1), x));
      else
        fit->size[group.names[i]] = mf_dim_of(0);
      start = end;
    }
  }
  return MF_OK;
}

mf_status mf_build_slices(mf_builder *b, const mf_term *view, mf_fit *fit, mf_value **x) {
  MF_TRY(slice_sums(b, fit, x));
  if (!view->index) return MF_OK;
  int name = fit->notation->to.groups[0].names[0];
  MF_TRY(pick(b, mf_fit_factor(fit, &fit->notation->from, name), view->index - 1, x));
  fit->size[name] = mf_dim_of(1);
  return MF_OK;
}

/* ---- Joins ---- */

/* Gives a part the shape in which it is joined along *axis. `whole` is then the shape of the result. */
static mf_status arrange_part(mf_builder *b, const mf_term *term, mf_value **part, int *axis,
                              mf_view *whole) {
  mf_dim dims[MF_MAX_RANK + 1];
  mf_facts stack = mf_facts_stacked(&(*part)->facts, term->count, dims);
  mf_fit fit;
  mf_view view;
  MF_TRY(mf_build_fit(b, term, &stack, &fit, whole));
  int name = term->notation->from.groups[0].names[0];
  mf_axis_factor place = mf_fit_factor(&fit, &term->notation->to, name);
  fit.size[name] = mf_dim_of(1);
  if (!mf_view_of_fit(&view, &fit)) return mf_fail(b->err, MF_EUNSUPPORTED, "a part is empty");
  *axis = place.axis;
  if (!mf_dim_equal(view.dims[place.axis], place.inner)) {
    MF_TRY(split_axis(b, &(mf_facts){.rank = view.rank, .dims = view.dims}, (*axis)++, place.inner, dims));
    mf_view_set_shape(&view, view.rank + 1, dims);
  }
  return mf_build_viewed(b, &view, part);
}

mf_status mf_build_join(mf_builder *b, const mf_term *term, mf_value **out) {
  mf_value **parts = MF_NEW(b->edit.scratch, mf_value *, term->count);
  if (!parts) return mf_fail_memory(b->err);
  mf_view whole = {0};
  int axis = 0;
  for (int i = 0; i < term->count; i++) {
    MF_TRY(mf_build_term(b, term->args[i], (mf_literal_form){.type = b->result_type}, &parts[i]));
    if (!parts[i]) return MF_OK;
    MF_TRY(arrange_part(b, term, &parts[i], &axis, &whole));
  }
  MF_TRY(mf_build_concat(b, (mf_values){parts, term->count, term->count}, axis, out));
  return mf_build_reshaped(b, whole.rank, whole.dims, out);
}

/* ---- Repeats ---- */

mf_status mf_build_unrepeated(mf_builder *b, mf_value *value, mf_repeat repeat, mf_value **out) {
  mf_repeat_step step;
  *out = value;
  if (mf_dim_is(repeat.count, 1)) return MF_OK;
  if (!mf_repeat_step_back(value, repeat, &step))
    return mf_fail(b->err, MF_EUNSUPPORTED, "a repeat cannot be followed back");
  /* A stored table is sliced, not copied: all its readers then share one node, which folding may take. */
  if (step.how == MF_REPEAT_STORED) return pick(b, repeat, 0, out);
  if (step.how == MF_REPEAT_BY_VIEW) {
    MF_TRY(mf_build_unrepeated(b, step.source, step.inputs[0], out));
    return mf_build_viewed(b, &step.view, out);
  }
  mf_node *node = value->producer;
  mf_value *inputs[MF_MAP_PORTS];
  for (int i = 0; i < node->input_count; i++)
    MF_TRY(mf_build_unrepeated(b, node->inputs[i].value, step.inputs[i], &inputs[i]));
  MF_TRY(mf_build_copy(b, node, inputs, &node));
  *out = node->outputs[0];
  return MF_OK;
}
