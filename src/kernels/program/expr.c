/* Making expressions. Work that changes no result is left out here, where it is easiest to see. */
#include "kernels/program/expr.h"

#include "kernels/types.h"

#include <math.h>

static mf_expr *make(mf_exprs *exprs, mf_expr_kind kind, mf_opcode opcode, const mf_layout *layout,
                     mf_expr *const *operands, int count) {
  mf_expr *x = mf_arena_take(exprs->arena, 1, sizeof *x + (size_t)count * sizeof(mf_expr *));
  if (!x || !MF_PUSH(exprs->arena, &exprs->all, x)) return NULL;
  *x = (mf_expr){.owner = exprs,
                 .id = exprs->all.count - 1,
                 .kind = kind,
                 .opcode = opcode,
                 .layout = *layout,
                 .operands = (mf_expr **)(x + 1),
                 .operand_count = count,
                 .bounds = {-INFINITY, INFINITY}};
  for (int i = 0; i < count; i++) {
    x->operands[i] = operands[i];
    x->reads_scores |= operands[i]->reads_scores;
  }
  return x;
}

static mf_expr *bounded(mf_expr *x, mf_interval bounds) {
  if (x) x->bounds = bounds;
  return x;
}

static mf_layout dense_like(const mf_expr *x) { return mf_layout_dense(x->layout.rank, x->layout.shape); }

static bool has_shape(const mf_expr *x, int rank, const int64_t *shape) {
  for (int axis = 0; axis < rank && x->layout.rank == rank; axis++)
    if (x->layout.shape[axis] != shape[axis]) return false;
  return x->layout.rank == rank;
}

/* ---- Sources ---- */

/* The numbers of a type that a program can hold. The ends are infinite for all but integers that it takes. */
static mf_interval range_of(mf_type type) {
  switch (type) {
  case MF_BOOL: return (mf_interval){0, 1};
  case MF_INT8: return (mf_interval){INT8_MIN, INT8_MAX};
  case MF_UINT8: return (mf_interval){0, UINT8_MAX};
  case MF_INT32:
  case MF_INT64: return (mf_interval){-MF_LARGEST_EXACT, MF_LARGEST_EXACT};
  default: return (mf_interval){-INFINITY, INFINITY};
  }
}

bool mf_program_takes(mf_type type) { return mf_has_kernels(type) || isfinite(range_of(type).high); }

mf_expr *mf_expr_input(mf_exprs *exprs, int buffer, const mf_tensor *tensor) {
  const mf_layout layout = mf_layout_of(tensor);
  mf_expr *x = bounded(make(exprs, MF_EXPR_ELEMENTS, MF_DO_LOAD, &layout, NULL, 0), range_of(tensor->type));
  if (!x) return NULL;
  x->buffer = buffer;
  x->type = tensor->type;
  return x;
}

mf_expr *mf_expr_number(mf_exprs *exprs, double number) {
  return bounded(make(exprs, MF_EXPR_ELEMENTS, MF_DO_NUMBER, &(mf_layout){0}, NULL, 0),
                 (mf_interval){(float)number, (float)number});
}

mf_expr *mf_expr_positions(mf_exprs *exprs, int64_t count) {
  if (count > (int64_t)MF_LARGEST_EXACT) return NULL;
  const mf_layout layout = mf_layout_dense(1, &count);
  return bounded(make(exprs, MF_EXPR_ELEMENTS, MF_DO_POSITION, &layout, NULL, 0),
                 (mf_interval){0, (float)(count - 1)});
}

bool mf_expr_is_number(const mf_expr *x) {
  while (x && x->kind == MF_EXPR_VIEW) x = x->operands[0];
  return x && x->opcode == MF_DO_NUMBER;
}

/* ---- Moving elements ---- */

static mf_expr *new_view(mf_expr *x, const mf_layout *view) {
  return bounded(make(x->owner, MF_EXPR_VIEW, MF_DO_NONE, view, &x, 1), x->bounds);
}

mf_expr *mf_expr_view(mf_expr *x, const mf_layout *view) {
  if (!x || (has_shape(x, view->rank, view->shape) && mf_layout_is_dense(view))) return x;
  mf_layout composed;
  if (x->kind == MF_EXPR_VIEW && mf_layout_compose(view, &x->layout, &composed, &(mf_split){0}))
    return mf_expr_view(x->operands[0], &composed);
  return new_view(x, view);
}

mf_expr *mf_expr_copy(mf_expr *x) {
  if (!x) return NULL;
  const mf_layout all = dense_like(x);
  return new_view(x, &all);
}

mf_expr *mf_expr_reshape(mf_expr *x, int rank, const int64_t *shape) {
  const mf_layout view = mf_layout_dense(rank, shape);
  return mf_expr_view(x, &view);
}

mf_expr *mf_expr_broadcast(mf_expr *x, int rank, const int64_t *shape) {
  if (!x || has_shape(x, rank, shape)) return x;
  const mf_layout own = dense_like(x);
  mf_layout view = mf_layout_dense(rank, shape);
  for (int axis = 0, from = own.rank - rank; axis < rank; axis++, from++)
    view.strides[axis] = from >= 0 && own.shape[from] > 1 ? own.strides[from] : 0;
  return mf_expr_view(x, &view);
}

mf_expr *mf_expr_slice(mf_expr *x, int axis, int64_t start, int64_t count, int64_t step) {
  if (!x) return NULL;
  int64_t begin = 0, last = start + (count - 1) * step;
  for (int i = 0; x->kind == MF_EXPR_JOIN && x->axis == axis && i < x->operand_count; i++) {
    int64_t end = begin + x->operands[i]->layout.shape[axis];
    if (mf_min(start, last) >= begin && mf_max(start, last) < end)
      return mf_expr_slice(x->operands[i], axis, start - begin, count, step);
    begin = end;
  }
  mf_layout view = dense_like(x);
  view.offset = start * view.strides[axis];
  view.strides[axis] *= step;
  view.shape[axis] = count;
  return mf_expr_view(x, &view);
}

mf_expr *mf_expr_join(mf_expr *const *parts, int count, int axis) {
  for (int i = 0; i < count; i++)
    if (!parts[i]) return NULL;
  if (count == 1) return parts[0];
  mf_layout whole = parts[0]->layout;
  for (int i = 1; i < count; i++) whole.shape[axis] += parts[i]->layout.shape[axis];
  whole = mf_layout_dense(whole.rank, whole.shape);
  mf_expr *x = make(parts[0]->owner, MF_EXPR_JOIN, MF_DO_NONE, &whole, parts, count);
  if (x) x->axis = axis;
  return x;
}

/* Widens a shape by numpy's rule, to cover the first `rank` axes of another. */
static void cover(mf_layout *whole, const mf_layout *other, int rank) {
  const mf_layout before = *whole;
  whole->rank = (int)mf_max(before.rank, rank);
  for (int back = 1; back <= whole->rank; back++)
    whole->shape[whole->rank - back] = mf_max(back <= before.rank ? before.shape[before.rank - back] : 1,
                                              back <= rank ? other->shape[rank - back] : 1);
}

mf_expr *mf_expr_index(mf_expr *index, int64_t size) {
  const bool may_be_negative = index && index->bounds.low < 0;
  index = mf_expr_within(index, (double)-size, (double)size - 1);
  if (!may_be_negative) return index;
  index =
      mf_expr_select(mf_expr_with(MF_DO_LESS, index, 0), mf_expr_with(MF_DO_ADD, index, (double)size), index);
  return bounded(index, (mf_interval){0, (float)(size - 1)});
}

mf_expr *mf_expr_look_up(mf_expr *table, mf_expr *index) {
  if (!table || !index) return NULL;
  const int last = table->layout.rank - 1;
  const int64_t size = table->layout.shape[last], at = index->bounds.low < 0 ? size : 0;
  if (index->layout.rank <= last && mf_layout_count(&index->layout) == 1 && mf_expr_is_number(index) &&
      index->bounds.low >= (float)-size && index->bounds.low < (float)size)
    return mf_expr_reshape(mf_expr_slice(table, last, at + (int64_t)index->bounds.low, 1, 1), last,
                           table->layout.shape);
  mf_layout whole = index->layout;
  cover(&whole, &table->layout, table->layout.rank - 1);
  if (whole.rank == MF_LAYOUT_AXES) return NULL;
  whole = mf_layout_dense(whole.rank, whole.shape);
  whole.shape[whole.rank] = table->layout.shape[table->layout.rank - 1];
  mf_expr *operands[] = {mf_expr_broadcast(index, whole.rank, whole.shape),
                         mf_expr_broadcast(table, whole.rank + 1, whole.shape)};
  if (!operands[0] || !operands[1]) return NULL;
  return bounded(make(table->owner, MF_EXPR_ELEMENTS, MF_DO_LOOK_UP, &whole, operands, 2), table->bounds);
}

mf_expr *mf_expr_gather(mf_expr *table, mf_expr *indices, int axis) {
  if (!table || !indices || table->layout.rank + indices->layout.rank > MF_LAYOUT_AXES) return NULL;
  const mf_layout whole = dense_like(table);
  /* The table's other axes, with 1s where the indices' go, and that axis last. The indices have 1s after
   * them. */
  mf_layout view = {0}, places = indices->layout;
  for (int from = 0; from < whole.rank; from++)
    for (int i = 0; i < (from == axis ? indices->layout.rank : 1); i++) {
      view.shape[view.rank] = from == axis ? 1 : whole.shape[from];
      view.strides[view.rank++] = whole.strides[from];
      if (from > axis) places.shape[places.rank++] = 1;
    }
  view.shape[view.rank] = whole.shape[axis];
  view.strides[view.rank++] = whole.strides[axis];
  return mf_expr_look_up(mf_expr_view(table, &view), mf_expr_reshape(indices, places.rank, places.shape));
}

mf_expr *mf_expr_reduce(mf_opcode opcode, mf_expr *x, unsigned axes) {
  if (!x) return NULL;
  mf_layout kept = x->layout;
  for (int axis = 0; axis < kept.rank; axis++)
    if (axes >> axis & 1) kept.shape[axis] = 1;
  if (has_shape(x, kept.rank, kept.shape)) return x;
  kept = mf_layout_dense(kept.rank, kept.shape);
  return make(x->owner, MF_EXPR_REDUCE, opcode, &kept, &x, 1);
}

/* ---- Element by element ---- */

/* The operand without the axes along which it only repeats, so that nothing is computed twice. */
static mf_expr *unrepeated(mf_expr *x) {
  if (x->kind != MF_EXPR_VIEW || !mf_layout_repeats(&x->layout)) return x;
  mf_layout view = x->layout;
  for (int axis = 0; axis < view.rank; axis++)
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  return mf_expr_view(x->operands[0], &view);
}

mf_expr *mf_expr_apply(mf_opcode opcode, mf_expr **operands, int count, mf_interval limits,
                       float (*function)(float)) {
  mf_layout whole = {0}, computed = {0};
  mf_interval bounds[3] = {0};
  for (int i = 0; i < count; i++) {
    if (!operands[i]) return NULL;
    cover(&whole, &operands[i]->layout, operands[i]->layout.rank);
    if (!(operands[i] = unrepeated(operands[i]))) return NULL;
    cover(&computed, &operands[i]->layout, operands[i]->layout.rank);
    bounds[i] = operands[i]->bounds;
  }
  computed = mf_layout_dense(computed.rank, computed.shape);
  for (int i = 0; i < count; i++)
    if (!(operands[i] = mf_expr_broadcast(operands[i], computed.rank, computed.shape))) return NULL;
  mf_expr *x = make(operands[0]->owner, MF_EXPR_ELEMENTS, opcode, &computed, operands, count);
  if (!x) return NULL;
  x->bounds = opcode == MF_DO_WITHIN ? limits : mf_interval_of(opcode, bounds);
  x->function = function;
  return mf_expr_broadcast(x, whole.rank, whole.shape);
}

static mf_expr *apply(mf_opcode opcode, mf_expr **operands, int count) {
  return mf_expr_apply(opcode, operands, count, (mf_interval){0}, NULL);
}

mf_expr *mf_expr_unary(mf_opcode opcode, mf_expr *a) {
  return opcode == MF_DO_COPY ? a : apply(opcode, &a, 1);
}

mf_expr *mf_expr_call(float (*function)(float), mf_expr *a) {
  return mf_expr_apply(MF_DO_CALL, &a, 1, (mf_interval){0}, function);
}

mf_expr *mf_expr_select(mf_expr *condition, mf_expr *yes, mf_expr *no) {
  return apply(MF_DO_SELECT, (mf_expr *[]){condition, yes, no}, 3);
}

/* The small whole powers as products, and otherwise NULL. */
static mf_expr *power_by_products(mf_expr *x, float exponent) {
  if (exponent == 1) return x;
  if (exponent == -1) return mf_expr_binary(MF_DO_DIV, mf_expr_number(x->owner, 1), x);
  if (exponent == 3) return mf_expr_binary(MF_DO_MUL, power_by_products(x, 2), x);
  mf_expr *root = exponent == 2 ? x : exponent == 4 ? power_by_products(x, 2) : NULL;
  return mf_expr_binary(MF_DO_MUL, root, root);
}

static bool has_exact_reciprocal(float number) {
  int exponent;
  return fabsf(frexpf(number, &exponent)) == 0.5F && isnormal(1 / number);
}

/* A cheaper form of `a OPCODE number`, or NULL. */
static mf_expr *cheaper(mf_opcode opcode, mf_expr *a, float number) {
  if (opcode == MF_DO_POW) return power_by_products(a, number);
  if ((opcode == MF_DO_MUL || opcode == MF_DO_DIV) && number == 1) return a;
  if (opcode == MF_DO_DIV && has_exact_reciprocal(number)) return mf_expr_with(MF_DO_MUL, a, 1 / number);
  return NULL;
}

/* A norm divides a whole row by one square root, whose reciprocal can neither overflow nor vanish. */
static bool is_shared_root(const mf_expr *a, const mf_expr *divisor) {
  return a && divisor && divisor->opcode == MF_DO_SQRT &&
         mf_layout_count(&divisor->layout) < mf_layout_count(&a->layout);
}

mf_expr *mf_expr_binary(mf_opcode opcode, mf_expr *a, mf_expr *b) {
  if (opcode == MF_DO_DIV && is_shared_root(a, b))
    return mf_expr_binary(MF_DO_MUL, a, power_by_products(b, -1));
  mf_expr *cheap = a && mf_expr_is_number(b) ? cheaper(opcode, a, b->bounds.low) : NULL;
  if (!cheap) return apply(opcode, (mf_expr *[]){a, b}, 2);
  mf_layout whole = a->layout;
  cover(&whole, &b->layout, b->layout.rank);
  return mf_expr_broadcast(cheap, whole.rank, whole.shape);
}

mf_expr *mf_expr_with(mf_opcode opcode, mf_expr *a, double b) {
  return a ? mf_expr_binary(opcode, a, mf_expr_number(a->owner, b)) : NULL;
}

mf_expr *mf_expr_within(mf_expr *x, double low, double high) {
  if (x && x->bounds.low >= low && x->bounds.high <= high) return x;
  return mf_expr_apply(MF_DO_WITHIN, &x, 1, (mf_interval){(float)low, (float)high}, NULL);
}

mf_expr *mf_expr_as(mf_expr *x, mf_type type) {
  if (type == MF_FLOAT16) return mf_expr_unary(MF_DO_TO_FLOAT16, x);
  if (type == MF_BFLOAT16) return mf_expr_unary(MF_DO_TO_BFLOAT16, x);
  return mf_type_is_integer(type) ? mf_expr_within(x, range_of(type).low, range_of(type).high) : x;
}
