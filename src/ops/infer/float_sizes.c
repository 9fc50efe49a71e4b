/* Sizes that a model computes through floats, as exporters spell `int(n / 2)` or `int(sqrt(n))`.
 *
 * Facts hold no floats, so this looks back from the Cast to an integer, along the few nodes that made it. */
#include "ops/infer/inference.h"

#include <math.h>

enum { MAX_STEPS = 16 };

/* Either a number, or exactly `size / divisor`. The divisor is a power of 2, so no rounding has happened. */
typedef struct {
  bool is_number;
  double number;
  mf_dim size;
  int64_t divisor;
} float_value;

/* Every integer up to this one is a value of the type. */
static int64_t exact_limit(mf_type type) { return (int64_t)(2 / mf_type_epsilon(type)); }

/* Sizes are below 2^31, so float64 holds any modest multiple of one; other types need a proved bound. */
static bool holds_exactly(mf_sizes *sizes, mf_type type, mf_dim size) {
  if (!mf_dim_at_least(sizes, size, 0)) return false;
  bool is_one_size = size.poly && size.poly->count == 1 && size.poly->terms->degree == 1 &&
                     size.poly->terms->coefficient <= INT16_MAX && size.constant <= INT32_MAX;
  return (type == MF_FLOAT64 && is_one_size) ||
         mf_dim_at_most(sizes, size, mf_dim_of(exact_limit(type))) == MF_YES;
}

static bool apply_to_numbers(const mf_node *node, double a, double b, double *out) {
  static const struct {
    const char *name;
    double (*apply)(double);
  } unary[] = {{"Floor", floor}, {"Ceil", ceil}, {"Sqrt", sqrt}};
  for (int i = 0; i < MF_COUNT(unary); i++)
    if (mf_node_is(node, unary[i].name)) return *out = unary[i].apply(a), true;
  if (mf_node_is(node, "Add")) return *out = a + b, true;
  if (mf_node_is(node, "Sub")) return *out = a - b, true;
  if (mf_node_is(node, "Mul")) return *out = a * b, true;
  if (mf_node_is(node, "Div")) return *out = a / b, true;
  return false;
}

/* Multiplies by a number of few binary digits. */
static bool scale(mf_sizes *sizes, float_value *value, double factor) {
  for (; factor != floor(factor) && value->divisor < 1024; factor *= 2) value->divisor *= 2;
  if (!(factor >= 1 && factor <= INT16_MAX && factor == floor(factor))) return false;
  value->size = mf_dim_mul(sizes, value->size, mf_dim_of((int64_t)factor));
  return true;
}

static bool apply_to_size(mf_sizes *sizes, const mf_node *node, float_value *value, double other) {
  bool up = mf_node_is(node, "Ceil");
  if (up || mf_node_is(node, "Floor")) {
    mf_dim raised = mf_dim_add(sizes, value->size, mf_dim_of(up ? value->divisor - 1 : 0));
    *value =
        (float_value){.size = mf_dim_floor_divide(sizes, raised, mf_dim_of(value->divisor)), .divisor = 1};
    return true;
  }
  if (mf_node_is(node, "Mul")) return scale(sizes, value, other);
  return mf_node_is(node, "Div") && frexp(other, &(int){0}) == 0.5 && scale(sizes, value, 1 / other);
}

static bool read_leaf(mf_inference *run, const mf_facts *facts, float_value *out) {
  if (facts->elements) {
    mf_dim size = mf_dim_resolve(run->sizes, *facts->elements);
    *out = (float_value){mf_dim_is_fixed(size), (double)size.constant, size, 1};
    return size.constant > -exact_limit(MF_FLOAT64) && size.constant < exact_limit(MF_FLOAT64);
  }
  mf_tensor values;
  mf_error ignored;
  if (mf_constant_read(facts->constant, &values, &ignored) != MF_OK) return false;
  *out = (float_value){.is_number = true, .number = mf_tensor_float(&values, 0)};
  return true;
}

static bool trace(mf_inference *run, const mf_value *value, int *steps, float_value *out) {
  if (!value || mf_facts_count(&value->facts) != 1 || --*steps < 0) return false;
  if (value->facts.elements || value->facts.constant) return read_leaf(run, &value->facts, out);
  /* Runtimes compute narrower floats in float32, and may skip the rounding between two nodes. */
  mf_type type = value->facts.type;
  const mf_node *node = value->producer;
  if ((type != MF_FLOAT32 && type != MF_FLOAT64) || !node || *node->domain) return false;
  if (!trace(run, mf_node_input(node, 0), steps, out)) return false;
  const mf_op *op = mf_node_find_op(node);
  if (!op || !((op->flags & MF_OP_VIEW) || mf_node_is(node, "Cast") || mf_node_is(node, "CastLike"))) {
    float_value other = {.is_number = true};
    if (node->input_count == 2 && !trace(run, node->inputs[1].value, steps, &other)) return false;
    if (!other.is_number) return false;
    if (!(out->is_number ? apply_to_numbers(node, out->number, other.number, &out->number)
                         : apply_to_size(run->sizes, node, out, other.number)))
      return false;
  }
  if (!out->is_number) return holds_exactly(run->sizes, type, out->size);
  out->number = mf_round_to(type, out->number);
  return true;
}

mf_dim mf_truncated_float(const mf_shape_call *call) {
  float_value value;
  if (call->out->type == MF_BOOL ||
      !trace(call->inference, mf_node_input(call->node, 0), &(int){MAX_STEPS}, &value))
    return mf_dim_unknown();
  if (!value.is_number) return mf_dim_floor_divide(call->sizes, value.size, mf_dim_of(value.divisor));
  /* What a number outside the integer's range becomes is not defined. */
  bool fits = fabs(value.number) < INT32_MAX &&
              mf_wrap_to(call->out->type, (int64_t)value.number) == (int64_t)value.number;
  return fits ? mf_dim_of((int64_t)value.number) : mf_dim_unknown();
}
