/* How large and how small a mask's elements can be, and whether they can hide a whole row. */
#include "analysis/mask/mask.h"
#include "ops/core/op.h"

#include <math.h>

enum { MOST_VALUES = 200 };

static const mf_magnitudes ANY = {.most = INFINITY}, ROUNDED = {0};
static const mf_magnitudes ONLY_ZERO = {.least = INFINITY, .is_finite = true, .is_whole = true};

static bool load(const mf_constant *constant, mf_arena *scratch, mf_tensor *out) {
  mf_error ignored;
  return mf_constant_load(constant, scratch, out, &ignored) == MF_OK;
}

static mf_magnitudes of_constant(const mf_constant *constant) {
  mf_arena scratch = {0};
  mf_tensor values;
  bool is_read = load(constant, &scratch, &values);
  mf_magnitudes found = is_read ? ONLY_ZERO : ANY;
  for (int64_t at = is_read ? mf_tensor_count(&values) : 0; at--;) {
    double size = fabs(mf_tensor_float(&values, at));
    if (size != 0 && size < found.least) found.least = size;
    if (isfinite(size) && size > found.most) found.most = size;
    found.is_finite &= isfinite(size);
    found.is_whole &= size == floor(size);
  }
  mf_arena_free(&scratch);
  return found;
}

bool mf_constant_range(const mf_constant *constant, double *least, double *greatest) {
  mf_arena scratch = {0};
  mf_tensor values;
  bool is_read = load(constant, &scratch, &values), has_nan = false;
  double low = INFINITY, high = -INFINITY;
  for (int64_t at = is_read ? mf_tensor_count(&values) : 0; at--;) {
    double element = mf_tensor_float(&values, at);
    has_nan |= isnan(element);
    low = element < low ? element : low;
    high = element > high ? element : high;
  }
  mf_arena_free(&scratch);
  *least = has_nan ? -INFINITY : low;
  *greatest = has_nan ? INFINITY : high;
  return is_read;
}

static mf_magnitudes either(mf_magnitudes a, mf_magnitudes b) {
  return (mf_magnitudes){fmin(a.least, b.least), fmax(a.most, b.most), a.is_finite && b.is_finite,
                         a.is_whole && b.is_whole};
}

static double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

static bool is_one_number(const mf_value *value) {
  return value->facts.constant && mf_facts_count(&value->facts) == 1;
}

static mf_magnitudes of_value(const mf_value *value, int *budget);

static mf_magnitudes of_arithmetic(const mf_node *node, int *budget) {
  if (node->input_count != 2) return ANY;
  const mf_value *left = node->inputs[0].value, *right = node->inputs[1].value;
  mf_magnitudes a = of_value(left, budget), b = of_value(right, budget), found = either(a, b);
  if (mf_node_kind(node) == MF_KIND_MUL) {
    found.least = times(a.least, b.least);
    found.most = times(a.most, b.most);
    return found;
  }
  /* A sum that is not 0 is at least half a unit in the last place of either term, as in 1 - mask. */
  if (is_one_number(left) && a.most > 0) found.least = a.least;
  if (is_one_number(right) && b.most > 0) found.least = b.least;
  found.least = fmax(found.least * mf_type_epsilon(left->facts.type) / 2, found.is_whole);
  found.most = a.most + b.most;
  return found;
}

/* For ops whose elements are those of their inputs, or 0. */
static mf_magnitudes of_inputs(const mf_node *node, int *budget) {
  mf_magnitudes found = ONLY_ZERO;
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value && mf_op_role(node->op, i) == MF_INPUT_DATA)
      found = either(found, of_value(node->inputs[i].value, budget));
  return found;
}

static mf_magnitudes of_node(const mf_node *node, int *budget) {
  const mf_attr *fill;
  switch (mf_node_kind(node)) {
  case MF_KIND_FILL: return (fill = mf_node_attr(node, "value")) ? of_constant(fill->tensor) : ONLY_ZERO;
  case MF_KIND_ADD:
  case MF_KIND_SUB:
  case MF_KIND_MUL: return of_arithmetic(node, budget);
  case MF_KIND_CAST:
  case MF_KIND_NEG: return of_value(node->inputs[0].value, budget);
  case MF_KIND_BOUND:
  case MF_KIND_SELECT:
  case MF_KIND_TRIANGLE: return of_inputs(node, budget);
  default: break;
  }
  if (mf_node_has_flag(node, MF_OP_MOVES | MF_OP_VIEW)) return of_inputs(node, budget);
  return node && node->op && !mf_node_has_flag(node, MF_OP_CONTROL) ? ROUNDED : ANY;
}

/* The most that an integer can be, such as a label made of flags. A sum that wraps around only gets smaller.
 */
static double most_integer(const mf_value *value, int *budget) {
  const mf_node *node = value->producer;
  mf_type type = value->facts.type;
  if (type == MF_BOOL) return 1;
  if ((type != MF_INT32 && type != MF_INT64) || --*budget < 0) return 0x1p64;
  if (value->facts.constant) return of_constant(value->facts.constant).most;
  mf_op_kind kind = mf_node_kind(node);
  if (kind == MF_KIND_CAST || mf_node_has_flag(node, MF_OP_VIEW))
    return most_integer(node->inputs[0].value, budget);
  if ((kind != MF_KIND_ADD && kind != MF_KIND_SUB && kind != MF_KIND_MUL) || node->input_count != 2)
    return 0x1p64;
  double a = most_integer(node->inputs[0].value, budget), b = most_integer(node->inputs[1].value, budget);
  return fmin(kind == MF_KIND_MUL ? a * b : a + b, 0x1p64);
}

static mf_magnitudes of_value(const mf_value *value, int *budget) {
  mf_type type = value->facts.type;
  if (value->facts.constant) return of_constant(value->facts.constant);
  if (type == MF_BOOL || mf_type_is_integer(type))
    return (mf_magnitudes){1, most_integer(value, &(int){MOST_VALUES}), true, true};
  if (!mf_type_is_float(type) || --*budget < 0) return ANY;
  mf_magnitudes found = of_node(value->producer, budget);
  found.is_finite &= found.most <= mf_type_max(type);
  found.most = fmin(found.most, mf_type_max(type));
  return found;
}

mf_magnitudes mf_value_magnitudes(const mf_value *value) { return of_value(value, &(int){MOST_VALUES}); }

/* ---- Dead rows ---- */

static bool hides(mf_type type, double element) {
  return type == MF_BOOL ? element == 0 : element == -INFINITY;
}

static bool stores_dead_row(const mf_constant *constant) {
  mf_arena scratch = {0};
  mf_tensor values;
  bool is_dead = !load(constant, &scratch, &values);
  int64_t columns = constant->rank ? constant->shape[constant->rank - 1] : 1;
  for (int64_t row = 0; !is_dead && row < mf_constant_count(constant); row += columns) {
    is_dead = true;
    for (int64_t at = row; is_dead && at < row + columns; at++)
      is_dead = hides(values.type, mf_tensor_float(&values, at));
  }
  mf_arena_free(&scratch);
  return is_dead;
}

/* Query i has the diagonals from -i up to keys - 1 - i, so the first query and the last decide. */
static bool reaches_every_row(mf_sizes *sizes, const mf_bands *bands, int at, mf_dim queries, mf_dim keys) {
  bool has_start = at > 0, has_end = at < bands->count - 1;
  return (!has_end || mf_dim_at_least(sizes, bands->edges[at], 1)) &&
         (!has_start ||
          mf_dim_at_most(sizes, bands->edges[at - 1], mf_dim_sub(sizes, keys, queries)) == MF_YES) &&
         (!has_start || !has_end ||
          mf_dim_at_least(sizes, mf_dim_sub(sizes, bands->edges[at], bands->edges[at - 1]), 1));
}

bool mf_mask_may_have_dead_row(const mf_value *mask, mf_dim queries, mf_dim keys) {
  if (mask->facts.constant) return stores_dead_row(mask->facts.constant);
  if (mask->facts.type != MF_BOOL && mf_value_magnitudes(mask).is_finite) return false;
  mf_bands bands;
  if (!mf_mask_bands(mask, queries, keys, NULL, &bands)) return true;
  for (int at = 0; at < bands.count; at++)
    if (!hides(mask->facts.type, bands.values[at]) &&
        reaches_every_row(mask->graph->model->sizes, &bands, at, queries, keys))
      return false;
  return true;
}
