/* Works out a mask's element at query i and key j, backwards from the mask to the ranges and constants.
 *
 * Each value is asked for its element at a place, which gives each axis's index as a line in i and j. The
 * answer is another line, for positions and arithmetic on them, or else bands. */
#include "analysis/mask/mask.h"
#include "analysis/view/view.h"
#include "ops/eval/eval.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 200, MOST_OPERANDS = 3, STEEPEST = 1 << 20 };

/* The integer i * query + j * key + at. One that is not known stands for any index. */
typedef struct {
  bool is_known;
  int64_t i, j;
  mf_dim at;
} line;

/* A number that is the same everywhere is one band, and if it is an integer a line as well. */
typedef struct {
  line line;
  mf_bands bands; /* none if count is 0 */
} element;

typedef struct {
  mf_sizes *sizes;
  mf_arena scratch;
  int budget;
  const mf_value *ones;
} reader;

static line constant_line(mf_dim at) { return (line){true, 0, 0, at}; }
static const line ZERO = {.is_known = true};

/* a + factor * b. */
static line add_lines(const reader *r, line a, int64_t factor, line b) {
  if (!a.is_known || !b.is_known || factor < -STEEPEST || factor > STEEPEST) return (line){0};
  line sum = {true, a.i + factor * b.i, a.j + factor * b.j,
              mf_dim_add(r->sizes, a.at, mf_dim_mul(r->sizes, mf_dim_of(factor), b.at))};
  sum.is_known = !mf_dim_is_unknown(sum.at) && llabs(sum.i) <= STEEPEST && llabs(sum.j) <= STEEPEST;
  return sum;
}

/* Narrower integers would wrap. */
static bool holds_positions(mf_type type) { return type == MF_INT32 || type == MF_INT64; }

static element uniform(const mf_tensor *numbers) {
  element found = {.bands = {1, {mf_tensor_float(numbers, 0)}}};
  if (holds_positions(numbers->type)) found.line = constant_line(mf_dim_of(mf_tensor_int(numbers, 0)));
  if (mf_type_is_integer(numbers->type) && fabs(found.bands.values[0]) > 0x1p53) found.bands.count = 0;
  return found;
}

/* Adds a band that starts at `edge`. */
static bool add_band(mf_bands *bands, mf_dim edge, double value) {
  if (bands->count && bands->values[bands->count - 1] == value) return true;
  if (bands->count == MF_MOST_BANDS) return false;
  if (bands->count) bands->edges[bands->count - 1] = edge;
  bands->values[bands->count++] = value;
  return true;
}

/* The bands of what is `below`, `at` or `above` as the line is below, at or above 0. */
static mf_bands bands_by_sign(const reader *r, line x, double below, double at, double above) {
  mf_bands bands = {0};
  /* Positions are never negative, so `i >= 0` holds everywhere. */
  if (x.is_known && x.i >= 0 && x.j >= 0 && mf_dim_at_least(r->sizes, x.at, at == above ? 0 : 1))
    return (mf_bands){.count = 1, .values = {above}};
  if (!x.is_known || x.i != -x.j || llabs(x.j) != 1) return bands;
  mf_dim root = mf_dim_mul(r->sizes, mf_dim_of(-x.j), x.at);
  add_band(&bands, root, x.j > 0 ? below : above);
  add_band(&bands, root, at);
  add_band(&bands, mf_dim_add(r->sizes, root, mf_dim_of(1)), x.j > 0 ? above : below);
  return bands;
}

/* ---- Constants ---- */

/* A list that is constant, or counts up or down. */
static element read_list(const reader *r, const mf_tensor *list, line index) {
  int64_t count = mf_tensor_count(list);
  double step = count > 1 ? mf_tensor_float(list, 1) - mf_tensor_float(list, 0) : 0;
  element first = uniform(list);
  bool is_uniform = true, is_even = fabs(step) <= STEEPEST;
  for (int64_t at = 1; at < count && (is_uniform || is_even); at++) {
    is_uniform &= mf_tensor_float(list, at) == mf_tensor_float(list, 0);
    is_even &= mf_tensor_float(list, at) - mf_tensor_float(list, at - 1) == step;
  }
  if (!first.bands.count) return count == 1 ? first : (element){0};
  if (is_uniform) return first;
  return is_even ? (element){.line = add_lines(r, first.line, (int64_t)step, index)} : (element){0};
}

/* A matrix in which each row is the one above, moved one to the right. `shift` is its column less its row. */
static element read_matrix(const reader *r, const mf_tensor *matrix, int64_t rows, int64_t columns,
                           line shift) {
  size_t width = (size_t)mf_type_bits(matrix->type) / 8, row_bytes = width * (size_t)columns;
  element found = {0};
  if (!width || !shift.is_known || shift.i != -1 || shift.j != 1) return found;
  const char *above = matrix->data;
  for (int64_t row = 1; row < rows; row++, above += row_bytes)
    if (memcmp(above, above + row_bytes + width, row_bytes - width) != 0) return found;
  for (int64_t diagonal = 1 - rows; diagonal < columns; diagonal++) {
    double value = mf_tensor_float(matrix, diagonal < 0 ? -diagonal * columns : diagonal);
    if (!add_band(&found.bands, mf_dim_sub(r->sizes, mf_dim_of(diagonal), shift.at), value))
      return (element){0};
  }
  return found;
}

static element read_stored(reader *r, const mf_constant *constant, const line *place) {
  int axes[MF_MAX_RANK], count = 0;
  for (int axis = 0; axis < constant->rank; axis++)
    if (constant->shape[axis] > 1) axes[count++] = axis;
  mf_tensor values;
  mf_error ignored;
  if (count > 2 || !mf_constant_count(constant) ||
      mf_constant_load(constant, &r->scratch, &values, &ignored) != MF_OK)
    return (element){0};
  if (count < 2) return read_list(r, &values, count ? place[axes[0]] : ZERO);
  element flat = read_list(r, &values, (line){0});
  if (flat.bands.count) return flat;
  return read_matrix(r, &values, values.shape[axes[0]], values.shape[axes[1]],
                     add_lines(r, place[axes[1]], -1, place[axes[0]]));
}

/* ---- Ops ---- */

static element read_value(reader *r, const mf_value *value, const line *place);

/* The element of `x` that broadcasts to `place` in a tensor of those sizes. */
static element read_broadcast(reader *r, const mf_value *x, int rank, const mf_dim *dims, const line *place) {
  line own[MF_MAX_RANK] = {0};
  for (int axis = 0; axis < x->facts.rank; axis++) {
    int outer = axis + rank - x->facts.rank;
    if (mf_dim_is(x->facts.dims[axis], 1))
      own[axis] = ZERO;
    else if (outer >= 0 && mf_dim_equal(x->facts.dims[axis], dims[outer]))
      own[axis] = place[outer];
  }
  return read_value(r, x, own);
}

/* What a pointwise node makes of one number for each input; NaN if it cannot say. */
static double evaluate(reader *r, const mf_node *node, const double *numbers) {
  mf_tensor inputs[MOST_OPERANDS] = {0}, output;
  double reals[MOST_OPERANDS];
  int64_t integers[MOST_OPERANDS];
  mf_error ignored;
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i].value) continue;
    mf_type type = mf_type_wide(node->inputs[i].value->facts.type);
    reals[i] = numbers[i];
    integers[i] = type == MF_INT64 ? (int64_t)numbers[i] : 0;
    inputs[i] = mf_tensor_over(type == MF_INT64 ? (void *)&integers[i] : &reals[i], type, 0, integers);
  }
  mf_evaluator evaluator = {.arena = &r->scratch};
  if (mf_eval_node(&evaluator, node, inputs, &output, &ignored) != MF_OK) return NAN;
  element result = uniform(&output);
  return result.bands.count ? result.bands.values[0] : NAN;
}

/* The edge that comes first among those that the operands have not passed; MF_NO if none is left. */
static mf_answer next_edge(const reader *r, const mf_bands *operands, int count, const int *passed,
                           mf_dim *edge) {
  mf_answer found = MF_NO;
  for (int i = 0; i < count; i++) {
    if (passed[i] + 1 >= operands[i].count) continue;
    mf_dim own = operands[i].edges[passed[i]];
    if (found == MF_NO || mf_dim_at_most(r->sizes, own, *edge) == MF_YES)
      *edge = own;
    else if (mf_dim_at_most(r->sizes, *edge, own) != MF_YES)
      return MF_UNKNOWN;
    found = MF_YES;
  }
  return found;
}

/* Applies a pointwise node band by band. Without a node, the first operand chooses the second or else 0. */
static mf_bands combine(reader *r, const mf_node *node, const mf_bands *operands, int count) {
  mf_bands result = {0};
  int passed[MOST_OPERANDS] = {0};
  mf_dim edge = mf_dim_of(0);
  for (;;) {
    double numbers[MOST_OPERANDS] = {0};
    for (int i = 0; i < count; i++) numbers[i] = operands[i].values[passed[i]];
    double value = node ? evaluate(r, node, numbers) : numbers[0] != 0 ? numbers[1] : 0;
    if (isnan(value) || !add_band(&result, edge, value)) return (mf_bands){0};
    mf_answer has_edge = next_edge(r, operands, count, passed, &edge);
    if (has_edge != MF_YES) return has_edge == MF_NO ? result : (mf_bands){0};
    for (int i = 0; i < count; i++)
      passed[i] += passed[i] + 1 < operands[i].count && mf_dim_equal(operands[i].edges[passed[i]], edge);
  }
}

static bool is_number(line x) { return x.is_known && !x.i && !x.j && mf_dim_is_fixed(x.at); }

static line combine_lines(const reader *r, const mf_node *node, line a, line b) {
  switch (mf_node_kind(node)) {
  case MF_KIND_CAST: return a;
  case MF_KIND_NEG: return add_lines(r, ZERO, -1, a);
  case MF_KIND_ADD: return node->input_count == 2 ? add_lines(r, a, 1, b) : (line){0};
  case MF_KIND_SUB: return add_lines(r, a, -1, b);
  case MF_KIND_MUL:
    if (is_number(a)) return add_lines(r, ZERO, a.at.constant, b);
    return is_number(b) ? add_lines(r, ZERO, b.at.constant, a) : (line){0};
  default: return (line){0};
  }
}

static element read_pointwise(reader *r, const mf_value *value, const line *place) {
  const mf_node *node = value->producer;
  mf_bands bands[MOST_OPERANDS] = {0};
  line lines[MOST_OPERANDS] = {0};
  bool are_bands = true;
  if (node->input_count > MOST_OPERANDS || node->output_count > 1) return (element){0};
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i].value) continue;
    element operand = read_broadcast(r, node->inputs[i].value, value->facts.rank, value->facts.dims, place);
    if (!operand.bands.count && !operand.line.is_known) return operand;
    bands[i] = operand.bands;
    lines[i] = operand.line;
    are_bands &= operand.bands.count > 0;
  }
  element found = {0};
  if (holds_positions(value->facts.type)) found.line = combine_lines(r, node, lines[0], lines[1]);
  if (are_bands)
    found.bands = combine(r, node, bands, node->input_count);
  else if (mf_node_kind(node) == MF_KIND_ORDER || mf_node_kind(node) == MF_KIND_EQUAL)
    found.bands = bands_by_sign(r, add_lines(r, lines[0], -1, lines[1]), evaluate(r, node, (double[]){0, 1}),
                                evaluate(r, node, (double[]){0, 0}), evaluate(r, node, (double[]){1, 0}));
  return found;
}

/* Each axis of the input is followed if it stays whole. */
static element read_view(reader *r, const mf_value *value, const line *place) {
  const mf_value *x = value->producer->inputs[0].value;
  line own[MF_MAX_RANK] = {0};
  mf_view view;
  int starts[MF_MAX_RANK + 1];
  bool is_known =
      mf_view_between(&view, r->sizes, x, value) && mf_view_cut_at_outputs(&view, r->sizes, starts);
  mf_dim stride = mf_dim_of(1);
  for (int axis = x->facts.rank - 1; axis >= 0; axis--) {
    if (mf_dim_is(x->facts.dims[axis], 1)) own[axis] = ZERO;
    for (int outer = 0; is_known && outer < view.rank; outer++) {
      const mf_factor *factor = &view.factors[starts[outer]];
      if (starts[outer + 1] - starts[outer] == 1 && mf_dim_equal(factor->stride, stride) &&
          mf_dim_equal(factor->size, x->facts.dims[axis]))
        own[axis] = place[outer];
    }
    stride = mf_dim_mul(r->sizes, stride, x->facts.dims[axis]);
  }
  return read_value(r, x, own);
}

static element read_slice(reader *r, const mf_value *part, const line *place) {
  line own[MF_MAX_RANK] = {0};
  for (int axis = 0; axis < part->facts.rank; axis++) {
    mf_dim start;
    int64_t step;
    if (mf_slice_along(part, axis, &start, &step))
      own[axis] = add_lines(r, constant_line(start), step, place[axis]);
  }
  return read_value(r, part->producer->inputs[0].value, own);
}

static element read_range(reader *r, const mf_node *node, line index) {
  line start = read_broadcast(r, node->inputs[0].value, 0, NULL, NULL).line;
  line step = read_broadcast(r, node->inputs[2].value, 0, NULL, NULL).line;
  return is_number(step) ? (element){.line = add_lines(r, start, step.at.constant, index)} : (element){0};
}

static element read_fill(reader *r, const mf_node *node) {
  const mf_attr *fill = mf_node_attr(node, "value");
  return fill ? read_stored(r, fill->tensor, (line[MF_MAX_RANK]){0}) : (element){.bands.count = 1};
}

static element read_triangle(reader *r, const mf_value *value, const line *place) {
  const mf_node *node = value->producer;
  const mf_value *k = mf_node_input(node, 1);
  int rank = value->facts.rank;
  line above = add_lines(r, add_lines(r, place[rank - 1], -1, place[rank - 2]), -1,
                         k ? read_broadcast(r, k, 0, NULL, NULL).line : ZERO);
  bool is_upper = mf_node_int(node, "upper");
  const mf_bands operands[] = {bands_by_sign(r, above, !is_upper, 1, is_upper),
                               read_value(r, node->inputs[0].value, place).bands};
  return operands[0].count && operands[1].count ? (element){.bands = combine(r, NULL, operands, 2)}
                                                : (element){0};
}

/* What a lookup gives is known only if the table is the same everywhere. */
static bool is_lookup(const mf_node *node) {
  if (!mf_node_has_flag(node, MF_OP_MOVES) || node->input_count != 2) return false;
  mf_input_role role = mf_op_role(node->op, 1);
  return role == MF_INPUT_INDEX || role == MF_INPUT_COORDINATES;
}

static element read_value(reader *r, const mf_value *value, const line *place) {
  const mf_facts *facts = &value->facts;
  const mf_node *node = value->producer;
  if (facts->rank < 0 || !mf_type_wide(facts->type) || --r->budget < 0) return (element){0};
  if (value == r->ones) return (element){.bands = {1, {1}}};
  if (facts->constant) return read_stored(r, facts->constant, place);
  if (facts->elements && mf_facts_count(facts) == 1 && holds_positions(facts->type) &&
      !mf_dim_is_unknown(*facts->elements))
    return (element){.line = constant_line(*facts->elements)};
  switch (mf_node_kind(node)) {
  case MF_KIND_EXPAND: return read_broadcast(r, node->inputs[0].value, facts->rank, facts->dims, place);
  case MF_KIND_SLICE:
  case MF_KIND_SPLIT: return read_slice(r, value, place);
  case MF_KIND_RANGE: return read_range(r, node, place[0]);
  case MF_KIND_FILL: return read_fill(r, node);
  case MF_KIND_TRIANGLE: return read_triangle(r, value, place);
  default: break;
  }
  if (mf_node_has_flag(node, MF_OP_VIEW)) return read_view(r, value, place);
  if (is_lookup(node)) return read_value(r, node->inputs[0].value, (line[MF_MAX_RANK]){0});
  bool is_pointwise = mf_node_has_flag(node, MF_OP_POINTWISE) && !mf_node_has_flag(node, MF_OP_RANDOM);
  return is_pointwise ? read_pointwise(r, value, place) : (element){0};
}

bool mf_mask_bands(const mf_value *mask, mf_dim queries, mf_dim keys, const mf_value *ones, mf_bands *out) {
  reader r = {.sizes = mask->graph->model->sizes, .budget = MOST_VALUES, .ones = ones};
  const line place[] = {{.is_known = true, .i = 1}, {.is_known = true, .j = 1}};
  *out = read_broadcast(&r, mask, 2, (mf_dim[]){queries, keys}, place).bands;
  mf_arena_free(&r.scratch);
  return out->count;
}
