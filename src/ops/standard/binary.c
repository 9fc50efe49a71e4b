/* Elementwise ops of several inputs that broadcast: arithmetic, comparisons, logic, Where and Clip.
 * Integers are added and multiplied as unsigned, so that they wrap. Dividing one by 0 gives 0. */
#include "ops/core/arithmetic.h"
#include "ops/core/formula.h"

/* The output is an expression of `a` and `b`, the elements of the first two inputs. */
#define COMBINE(type, expression) MF_ZIP(type, call->out, type, &call->in[0], &call->in[1], expression)
#define COMPARE(type, expression) MF_ZIP(int64_t, call->out, type, &call->in[0], &call->in[1], expression)
/* The output is an expression of `a`, its own element, and `b`, that of `other`. */
#define UPDATE(type, other, expression) MF_ZIP(type, call->out, type, call->out, other, expression)

#define WRAPPING(name, expression)                                                                           \
  static mf_status name(mf_eval_call *call) {                                                                \
    if (call->in[0].type == MF_FLOAT64)                                                                      \
      COMBINE(double, expression);                                                                           \
    else                                                                                                     \
      COMBINE(uint64_t, expression);                                                                         \
    return MF_OK;                                                                                            \
  }
#define COMPARISON(name, expression)                                                                         \
  static mf_status name(mf_eval_call *call) {                                                                \
    MF_BY_TYPE(call, COMPARE, expression);                                                                   \
    return MF_OK;                                                                                            \
  }
#define BITWISE(name, expression)                                                                            \
  static mf_status name(mf_eval_call *call) {                                                                \
    COMBINE(uint64_t, expression);                                                                           \
    return MF_OK;                                                                                            \
  }

WRAPPING(add_eval, a + b)
WRAPPING(sub_eval, a - b)
WRAPPING(mul_eval, (a * b))
COMPARISON(equal_eval, a == b)
COMPARISON(greater_eval, a > b)
COMPARISON(greater_or_equal_eval, a >= b)
COMPARISON(less_eval, a < b)
COMPARISON(less_or_equal_eval, a <= b)
BITWISE(and_eval, (a & b))
BITWISE(or_eval, a | b)
BITWISE(xor_eval, a ^ b)

static bool is_uint64(const mf_eval_call *call) { return call->shape->in[0]->type == MF_UINT64; }

static mf_status arithmetic_shape(mf_shape_call *call) {
  MF_TRY(mf_require_numbers(call));
  return mf_shape_broadcast(call);
}

static mf_status floats_shape(mf_shape_call *call) {
  MF_TRY(mf_require_floats(call));
  return mf_shape_broadcast(call);
}

static mf_status bitwise_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 0));
  return arithmetic_shape(call);
}

static mf_status equal_shape(mf_shape_call *call) {
  call->out[0].type = MF_BOOL;
  MF_TRY(mf_require_same_type(call, MF_ALL_INPUTS));
  return mf_shape_broadcast(call);
}

static mf_status order_shape(mf_shape_call *call) {
  call->out[0].type = MF_BOOL;
  return arithmetic_shape(call);
}

static mf_status logic_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_TYPE_BIT(MF_BOOL)));
  return equal_shape(call);
}

/* ---- Division and powers ---- */

/* INT64_MIN / -1 would trap. */
static int64_t quotient(int64_t a, int64_t b) {
  return b == 0 ? 0 : b == -1 ? (int64_t) - (uint64_t)a : a / b;
}

static mf_status div_eval(mf_eval_call *call) {
  if (call->in[0].type == MF_FLOAT64)
    COMBINE(double, a / b);
  else if (is_uint64(call))
    COMBINE(uint64_t, b ? a / b : 0);
  else
    COMBINE(int64_t, quotient(a, b));
  return MF_OK;
}

/* A floored remainder has the sign of the divisor; a truncated one, that of the dividend. */
static double float_remainder(double a, double b, bool floored) {
  double rest = fmod(a, b);
  if (!floored) return rest;
  return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t integer_remainder(int64_t a, int64_t b, bool floored) {
  int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return floored && rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static mf_status mod_shape(mf_shape_call *call) {
  MF_TRY(mf_require_within(call, "fmod", 0, 1));
  return arithmetic_shape(call);
}

static mf_status mod_eval(mf_eval_call *call) {
  bool floored = !mf_node_int(call->node, "fmod");
  if (call->in[0].type == MF_FLOAT64)
    COMBINE(double, float_remainder(a, b, floored));
  else if (is_uint64(call))
    COMBINE(uint64_t, b ? a % b : 0);
  else
    COMBINE(int64_t, integer_remainder(a, b, floored));
  return MF_OK;
}

static uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1, square = (uint64_t)base;
  for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return result;
}

static mf_status pow_shape(mf_shape_call *call) {
  for (int input = 0; input < 2; input++) MF_TRY(mf_require_type_in(call, input, ~MF_TYPE_BIT(MF_BOOL)));
  return mf_shape_broadcast(call);
}

static mf_status pow_eval(mf_eval_call *call) {
  if (call->in[0].type == MF_INT64 && call->in[1].type == MF_INT64) {
    COMBINE(int64_t, integer_power(a, b));
    return MF_OK;
  }
  mf_tensor base, exponent, power = call->out[0];
  MF_TRY(mf_eval_floats(call, 0, &base));
  MF_TRY(mf_eval_floats(call, 1, &exponent));
  if (power.type == MF_INT64) MF_TRY(mf_eval_scratch(call, MF_FLOAT64, power.rank, call->out->shape, &power));
  MF_ZIP(double, &power, double, &base, &exponent, b == 2 ? a * a : pow(a, b));
  if (call->out->type == MF_INT64) mf_tensor_copy(call->out, &power);
  return MF_OK;
}

/* ---- Shifts ---- */

static const char *const directions[] = {"RIGHT", "LEFT", NULL};

static mf_status bit_shift_shape(mf_shape_call *call) {
  MF_TRY(mf_require_choice(call, "direction", directions));
  return bitwise_shape(call);
}

/* A negative count is a huge one, and leaves only the sign. */
static mf_status bit_shift_eval(mf_eval_call *call) {
  if (strcmp(mf_node_string(call->node, "direction"), "LEFT") == 0)
    COMBINE(uint64_t, b < 64 ? a << b : 0);
  else if (is_uint64(call))
    COMBINE(uint64_t, b < 64 ? a >> b : 0);
  else
    COMBINE(int64_t, a >> ((uint64_t)b < 64 ? b : 63));
  return MF_OK;
}

/* ---- Any number of inputs ---- */

static void start_from_first(const mf_eval_call *call) {
  mf_tensor first;
  mf_tensor_broadcast(call->in, call->out->rank, call->out->shape, &first);
  mf_tensor_copy(call->out, &first);
}

static void raise_to(const mf_eval_call *call, const mf_tensor *floor) {
  MF_BY_TYPE(call, UPDATE, floor, MF_LARGER(a, b));
}

static void lower_to(const mf_eval_call *call, const mf_tensor *ceiling) {
  MF_BY_TYPE(call, UPDATE, ceiling, MF_SMALLER(a, b));
}

static mf_status max_eval(mf_eval_call *call) {
  start_from_first(call);
  for (int input = 1; input < call->input_count; input++) raise_to(call, &call->in[input]);
  return MF_OK;
}

static mf_status min_eval(mf_eval_call *call) {
  start_from_first(call);
  for (int input = 1; input < call->input_count; input++) lower_to(call, &call->in[input]);
  return MF_OK;
}

static mf_status sum_eval(mf_eval_call *call) {
  start_from_first(call);
  for (int input = 1; input < call->input_count; input++) mf_add_into(call->out, &call->in[input]);
  return MF_OK;
}

static mf_status mean_eval(mf_eval_call *call) {
  MF_TRY(sum_eval(call));
  mf_tensor count = mf_tensor_over(&(double){call->input_count}, MF_FLOAT64, 0, NULL);
  UPDATE(double, &count, a / b);
  return MF_OK;
}

/* ---- Choosing ---- */

static mf_status clip_shape(mf_shape_call *call) {
  MF_TRY(mf_require_numbers(call));
  MF_TRY(mf_require_one_element(call, 1, "min"));
  MF_TRY(mf_require_one_element(call, 2, "max"));
  return mf_shape_like_input(call);
}

static mf_status clip_eval(mf_eval_call *call) {
  start_from_first(call);
  if (call->in[1].type) raise_to(call, &call->in[1]);
  if (call->in[2].type) lower_to(call, &call->in[2]);
  return MF_OK;
}

static mf_status prelu_shape(mf_shape_call *call) {
  MF_TRY(mf_require_numbers(call));
  MF_TRY(mf_require_fits(call, 1, "slope", call->in[0]->rank, call->in[0]->dims));
  return mf_shape_like_input(call);
}

static mf_status prelu_eval(mf_eval_call *call) {
  if (call->in[0].type == MF_FLOAT64)
    COMBINE(double, a < 0 ? a * b : a);
  else
    COMBINE(uint64_t, (int64_t)a < 0 && !is_uint64(call) ? a * b : a);
  return MF_OK;
}

static mf_status where_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_TYPE_BIT(MF_BOOL)));
  MF_TRY(mf_require_same_type(call, 1U << 1 | 1U << 2));
  call->out[0].type = call->in[1]->type ? call->in[1]->type : call->in[2]->type;
  return mf_shape_broadcast(call);
}

/* Either kind of wide element, moved as its bits. */
typedef uint64_t __attribute__((may_alias)) element;

static mf_status where_eval(mf_eval_call *call) {
  const mf_tensor *condition = &call->in[0], *yes = &call->in[1], *no = &call->in[2];
  mf_walk walk;
  MF_EACH_RUN (walk, call->out, condition, yes, no) {
    for (int64_t i = 0; i < walk.length; i++)
      MF_RUN_ITEM(element, call->out, walk, 0, i) = MF_RUN_ITEM(int64_t, condition, walk, 1, i)
                                                        ? MF_RUN_ITEM(element, yes, walk, 2, i)
                                                        : MF_RUN_ITEM(element, no, walk, 3, i);
  }
  return MF_OK;
}

/* ---- Formulas ---- */

/* Rounding a quotient of exact integers never takes it across a whole number. */
static mf_expr *whole_quotient(const mf_formula_call *call, mf_opcode rounding) {
  return mf_expr_unary(rounding, MF_APPLY(DIV, call->in[0], call->in[1]));
}

static void mod_formula(const mf_formula_call *call) {
  mf_expr *a = call->in[0], *b = call->in[1];
  const bool floored = !mf_node_int(call->node, "fmod");
  if (mf_gives_integers(call)) {
    mf_expr *multiple = MF_APPLY(MUL, whole_quotient(call, floored ? MF_DO_FLOOR : MF_DO_TRUNCATE), b);
    call->out[0] = MF_APPLY(SUB, a, mf_expr_as(multiple, MF_INT64));
  } else if (!floored) {
    call->out[0] = MF_APPLY(FMOD, a, b);
  }
}

/* Of the powers of integers, only the square and the cube are sure to be exact. */
static void pow_formula(const mf_formula_call *call) {
  mf_expr *exponent = call->in[1];
  bool is_product = mf_expr_is_number(exponent) && (exponent->bounds.low == 2 || exponent->bounds.low == 3);
  if (is_product || !mf_gives_integers(call)) call->out[0] = MF_APPLY(POW, call->in[0], exponent);
}

static void mean_formula(const mf_formula_call *call) {
  mf_expr *sum = call->in[0];
  for (int input = 1; input < call->shape->input_count; input++) sum = MF_APPLY(ADD, sum, call->in[input]);
  call->out[0] = MF_APPLY(DIV, sum, (double)call->shape->input_count);
}

static void clip_formula(const mf_formula_call *call) {
  mf_expr *raised = call->in[1] ? MF_APPLY(MAX, call->in[0], call->in[1]) : call->in[0];
  call->out[0] = call->in[2] ? MF_APPLY(MIN, raised, call->in[2]) : raised;
}

MF_FORMULA(div_formula,
           mf_gives_integers(call) ? whole_quotient(call, MF_DO_TRUNCATE) : MF_APPLY(DIV, x, call->in[1]))
MF_FORMULA(prelu_formula, mf_expr_select(MF_APPLY(LESS, x, 0), MF_APPLY(MUL, x, call->in[1]), x))
MF_FORMULA(where_formula, mf_expr_select(x, call->in[1], call->in[2]))

#define POINTWISE(flags_, shape_, eval_)                                                                     \
  .flags = MF_OP_POINTWISE | (flags_), .shape = (shape_), .eval = (eval_)
#define BINARY(name, since, ...) MF_OP(name, since, 2, 2, 1, 1), POINTWISE(__VA_ARGS__)
#define VARIADIC(name, ...) MF_OP(name, 8, 1, MF_VARIADIC, 1, 1), POINTWISE(MF_OP_COMMUTATIVE, __VA_ARGS__)

const mf_op mf_binary_ops[] = {
    {BINARY("Add", 7, MF_OP_COMMUTATIVE, arithmetic_shape, add_eval), .kind = MF_KIND_ADD,
     .opcode = MF_DO_ADD},
    {BINARY("Sub", 7, 0, arithmetic_shape, sub_eval), .kind = MF_KIND_SUB, .opcode = MF_DO_SUB},
    {BINARY("Mul", 7, MF_OP_COMMUTATIVE, arithmetic_shape, mul_eval), .kind = MF_KIND_MUL,
     .opcode = MF_DO_MUL},
    {BINARY("Div", 7, 0, arithmetic_shape, div_eval), .kind = MF_KIND_DIV, MF_ROLES(MF_ROLE(1, DIVISOR)),
     .formula = div_formula},
    {BINARY("Mod", 10, 0, mod_shape, mod_eval), MF_ATTRS(MF_INT_ATTR("fmod", 0)),
     MF_ROLES(MF_ROLE(1, DIVISOR)), .formula = mod_formula},
    {BINARY("Pow", 7, 0, pow_shape, pow_eval), .kind = MF_KIND_POW, MF_ROLES(MF_ROLE(1, DIVISOR)),
     .formula = pow_formula},
    {BINARY("Equal", 7, MF_OP_COMMUTATIVE, equal_shape, equal_eval), .kind = MF_KIND_EQUAL,
     .opcode = MF_DO_EQUAL},
    {BINARY("Greater", 7, 0, order_shape, greater_eval), .kind = MF_KIND_ORDER, .opcode = MF_DO_GREATER},
    {BINARY("GreaterOrEqual", 12, 0, order_shape, greater_or_equal_eval), .kind = MF_KIND_ORDER,
     .opcode = MF_DO_AT_LEAST},
    {BINARY("Less", 7, 0, order_shape, less_eval), .kind = MF_KIND_ORDER, .opcode = MF_DO_LESS},
    {BINARY("LessOrEqual", 12, 0, order_shape, less_or_equal_eval), .kind = MF_KIND_ORDER,
     .opcode = MF_DO_AT_MOST},
    {BINARY("And", 7, MF_OP_COMMUTATIVE, logic_shape, and_eval), .opcode = MF_DO_MUL},
    {BINARY("Or", 7, MF_OP_COMMUTATIVE, logic_shape, or_eval), .opcode = MF_DO_MAX},
    {BINARY("Xor", 7, MF_OP_COMMUTATIVE, logic_shape, xor_eval), .opcode = MF_DO_UNEQUAL},
    {BINARY("BitwiseAnd", 18, MF_OP_COMMUTATIVE, bitwise_shape, and_eval)},
    {BINARY("BitwiseOr", 18, MF_OP_COMMUTATIVE, bitwise_shape, or_eval)},
    {BINARY("BitwiseXor", 18, MF_OP_COMMUTATIVE, bitwise_shape, xor_eval)},
    {BINARY("BitShift", 11, 0, bit_shift_shape, bit_shift_eval),
     MF_ATTRS(MF_ATTR("direction", STRING, .required = true)), MF_ROLES(MF_ROLE(1, DIVISOR))},
    {BINARY("PRelu", 7, 0, prelu_shape, prelu_eval), .axes = mf_axes_fit_first, .formula = prelu_formula},
    {VARIADIC("Max", arithmetic_shape, max_eval), .kind = MF_KIND_BOUND, .opcode = MF_DO_MAX},
    {VARIADIC("Min", arithmetic_shape, min_eval), .kind = MF_KIND_BOUND, .opcode = MF_DO_MIN},
    {VARIADIC("Sum", floats_shape, sum_eval), .kind = MF_KIND_ADD, .opcode = MF_DO_ADD},
    {VARIADIC("Mean", floats_shape, mean_eval), .formula = mean_formula},
    {MF_OP("Clip", 11, 1, 3, 1, 1), POINTWISE(0, clip_shape, clip_eval), .axes = mf_axes_like_input,
     .kind = MF_KIND_BOUND, .formula = clip_formula, .traits = MF_TRAIT_CONV_ACTIVATION},
    {MF_OP("Where", 9, 3, 3, 1, 1), POINTWISE(0, where_shape, where_eval), .kind = MF_KIND_SELECT,
     MF_ROLES(MF_ROLE(0, CONDITION)), .formula = where_formula},
    MF_END_OF_OPS};
