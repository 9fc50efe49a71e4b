/* Functions of one element: elementary functions, activations and tests. */
#include "ops/core/arithmetic.h"
#include "ops/core/formula.h"

/* Sets each output element to an expression of `x`. */
#define MAP(to_type, from_type, expression)                                                                  \
  do {                                                                                                       \
    const from_type *from = call->in[0].data;                                                                \
    to_type *to = call->out[0].data;                                                                         \
    for (int64_t i = 0, count = mf_tensor_count(call->out); i < count; i++) {                                \
      from_type x = from[i];                                                                                 \
      to[i] = (to_type)(expression);                                                                         \
    }                                                                                                        \
  } while (0)

/* An evaluator for floats. The expression may use the attribute `alpha`. */
#define FUNCTION(name, expression)                                                                           \
  static mf_status name(mf_eval_call *call) {                                                                \
    const double alpha __attribute__((unused)) = mf_node_float(call->node, "alpha");                         \
    MAP(double, double, expression);                                                                         \
    return MF_OK;                                                                                            \
  }

/* Integers are computed as unsigned, so that they wrap; NEGATIVE tells their sign. */
#define NEGATIVE(x) (is_signed && (int64_t)(x) < 0)
#define NUMERIC(name, of_float, of_integer)                                                                  \
  static mf_status name(mf_eval_call *call) {                                                                \
    const bool is_signed __attribute__((unused)) = call->shape->in[0]->type != MF_UINT64;                    \
    if (call->in[0].type == MF_FLOAT64)                                                                      \
      MAP(double, double, of_float);                                                                         \
    else                                                                                                     \
      MAP(uint64_t, uint64_t, of_integer);                                                                   \
    return MF_OK;                                                                                            \
  }

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double softplus(double x) { return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x)); }
static double clamp_to_unit(double x) { return x < 0 ? 0 : x > 1 ? 1 : x; }
static double gelu_by_erf(double x) { return 0.5 * x * erfc(-x * M_SQRT1_2); }
static double gelu_by_tanh(double x) {
  return 0.5 * x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
}

NUMERIC(abs_eval, fabs(x), NEGATIVE(x) ? -x : x)
NUMERIC(neg_eval, -x, -x)
NUMERIC(relu_eval, x < 0 ? 0 : x, NEGATIVE(x) ? 0 : x)
NUMERIC(sign_eval, x > 0 ? 1 : x < 0 ? -1 : x, NEGATIVE(x) ? UINT64_MAX : x != 0)
FUNCTION(acos_eval, acos(x))
FUNCTION(acosh_eval, acosh(x))
FUNCTION(asin_eval, asin(x))
FUNCTION(asinh_eval, asinh(x))
FUNCTION(atan_eval, atan(x))
FUNCTION(atanh_eval, atanh(x))
FUNCTION(ceil_eval, ceil(x))
FUNCTION(cos_eval, cos(x))
FUNCTION(cosh_eval, cosh(x))
FUNCTION(erf_eval, erf(x))
FUNCTION(exp_eval, exp(x))
FUNCTION(expm1_eval, expm1(x))
FUNCTION(floor_eval, floor(x))
FUNCTION(log_eval, log(x))
FUNCTION(log1p_eval, log1p(x))
FUNCTION(reciprocal_eval, 1 / x)
FUNCTION(round_eval, rint(x))
FUNCTION(sin_eval, sin(x))
FUNCTION(sinh_eval, sinh(x))
FUNCTION(sqrt_eval, sqrt(x))
FUNCTION(tan_eval, tan(x))
FUNCTION(tanh_eval, tanh(x))
FUNCTION(celu_eval, x > 0 ? x : alpha * expm1(x / alpha))
FUNCTION(elu_eval, x < 0 ? alpha * expm1(x) : x)
FUNCTION(hard_swish_eval, clamp_to_unit(x / 6 + 0.5) * x)
FUNCTION(leaky_relu_eval, x < 0 ? alpha * x : x)
FUNCTION(mish_eval, tanh(softplus(x)) * x)
FUNCTION(sigmoid_eval, sigmoid(x))
FUNCTION(softplus_eval, softplus(x))
FUNCTION(softsign_eval, x / (1 + fabs(x)))
FUNCTION(swish_eval, sigmoid(alpha *x) * x)
FUNCTION(thresholded_relu_eval, x > alpha ? x : 0)

static mf_status hard_sigmoid_eval(mf_eval_call *call) {
  double alpha = mf_node_float(call->node, "alpha"), beta = mf_node_float(call->node, "beta");
  MAP(double, double, clamp_to_unit(alpha * x + beta));
  return MF_OK;
}

static mf_status selu_eval(mf_eval_call *call) {
  double alpha = mf_node_float(call->node, "alpha"), gamma = mf_node_float(call->node, "gamma");
  MAP(double, double, (x > 0 ? x : alpha * expm1(x)) * gamma);
  return MF_OK;
}

static mf_status shrink_eval(mf_eval_call *call) {
  double bias = mf_node_float(call->node, "bias"), limit = mf_node_float(call->node, "lambd");
  mf_tensor given;
  MF_TRY(mf_eval_floats(call, 0, &given));
  for (int64_t i = 0, count = mf_tensor_count(&given); i < count; i++) {
    double x = mf_tensor_float(&given, i);
    mf_tensor_set_float(call->out, i, x < -limit ? x + bias : x > limit ? x - bias : 0);
  }
  return MF_OK;
}

static mf_status float_shape(mf_shape_call *call) {
  MF_TRY(mf_require_float(call, 0));
  return mf_shape_like_input(call);
}

static mf_status number_shape(mf_shape_call *call) {
  MF_TRY(mf_require_numbers(call));
  return mf_shape_like_input(call);
}

/* ---- Tests and bits ---- */

static mf_status test_shape(mf_shape_call *call) {
  call->out[0].type = MF_BOOL;
  return float_shape(call);
}

static mf_status is_nan_eval(mf_eval_call *call) {
  MAP(int64_t, double, isnan(x) != 0);
  return MF_OK;
}

static mf_status is_inf_eval(mf_eval_call *call) {
  bool above = mf_node_int(call->node, "detect_positive"), below = mf_node_int(call->node, "detect_negative");
  MAP(int64_t, double, isinf(x) && (x > 0 ? above : below));
  return MF_OK;
}

static mf_status not_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_TYPE_BIT(MF_BOOL)));
  return mf_shape_like_input(call);
}

static mf_status not_eval(mf_eval_call *call) {
  MAP(int64_t, int64_t, !x);
  return MF_OK;
}

static mf_status bitwise_not_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 0));
  return mf_shape_like_input(call);
}

static mf_status bitwise_not_eval(mf_eval_call *call) {
  MAP(uint64_t, uint64_t, ~x);
  return MF_OK;
}

/* ---- Gelu, and activations with a gate or a bias ---- */

static const char *const approximations[] = {"none", "tanh", NULL};

static bool by_tanh(const mf_node *node) { return strcmp(mf_node_string(node, "approximate"), "tanh") == 0; }

static mf_status gelu_shape(mf_shape_call *call) {
  MF_TRY(mf_require_choice(call, "approximate", approximations));
  return float_shape(call);
}

static mf_status gelu_eval(mf_eval_call *call) {
  bool is_approximate = by_tanh(call->node);
  MAP(double, double, is_approximate ? gelu_by_tanh(x) : gelu_by_erf(x));
  return MF_OK;
}

/* The gate and the value do not broadcast. */
static bool gated_axes(const mf_shape_call *call, mf_axis_map *map) {
  mf_axes_run(map->inputs[1], call->in[1]->rank, 0, MF_AXIS_SAME);
  return call->in[0]->rank == call->in[1]->rank && mf_axes_like_input(call, map);
}

static mf_status gated_shape(mf_shape_call *call) {
  MF_TRY(mf_require_floats(call));
  if (call->in[0]->rank >= 0) MF_TRY(mf_require_shape(call, 1, "B", call->in[0]->rank, call->in[0]->dims));
  return gelu_shape(call);
}

static mf_status apply_gate(mf_eval_call *call, mf_status (*activate)(mf_eval_call *)) {
  MF_TRY(activate(call));
  MF_ZIP(double, call->out, double, call->out, &call->in[1], (a * b));
  return MF_OK;
}

static mf_status swiglu_eval(mf_eval_call *call) { return apply_gate(call, swish_eval); }
static mf_status geglu_eval(mf_eval_call *call) { return apply_gate(call, gelu_eval); }

static mf_status ort_activation_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_ORT_FLOATS));
  return mf_shape_like_input(call);
}

static bool biased_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (call->input_count > 1) MF_AXES_SET(map->inputs[1], call->in[0]->rank - 1);
  return mf_axes_like_input(call, map);
}

static mf_status biased_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  MF_TRY(mf_require_floats(call));
  MF_TRY(mf_require_rank(call, 0, 1, MF_MAX_RANK));
  MF_TRY(MF_REQUIRE_SHAPE(call, 1, "bias", x->rank > 0 ? x->dims[x->rank - 1] : mf_dim_unknown()));
  return mf_shape_like_input(call);
}

static mf_status bias_gelu_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_ORT_FLOATS));
  return biased_shape(call);
}

/* onnxruntime runs float64 too, by expanding the op. */
static mf_status fast_gelu_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_ORT_FLOATS | MF_TYPE_BIT(MF_FLOAT64)));
  return biased_shape(call);
}

static mf_status activate_biased(mf_eval_call *call, double (*activate)(double)) {
  mf_tensor zero = mf_tensor_over(&(double){0}, MF_FLOAT64, 0, NULL);
  const mf_tensor *bias = call->in[1].type ? &call->in[1] : &zero;
  MF_ZIP(double, call->out, double, call->in, bias, activate(a + b));
  return MF_OK;
}

static mf_status bias_gelu_eval(mf_eval_call *call) { return activate_biased(call, gelu_by_erf); }
static mf_status fast_gelu_eval(mf_eval_call *call) { return activate_biased(call, gelu_by_tanh); }

/* ---- Formulas ---- */

static double alpha_of(const mf_formula_call *call) { return mf_node_float(call->node, "alpha"); }

static mf_expr *below_zero_else_x(mf_expr *x, mf_expr *below) {
  return mf_expr_select(MF_APPLY(LESS, x, 0), below, x);
}

static mf_expr *exponential_unit(mf_expr *x, mf_expr *exponent, double alpha) {
  return below_zero_else_x(x, MF_APPLY(MUL, MF_OF(EXPM1, exponent), alpha));
}

static mf_expr *softplus_of(mf_expr *x) {
  return MF_APPLY(ADD, MF_APPLY(MAX, x, 0), MF_OF(LOG1P, MF_OF(EXP, MF_OF(NEG, MF_OF(ABS, x)))));
}

static mf_expr *hard_sigmoid_of(mf_expr *x, double alpha, double beta) {
  return mf_clamped(MF_APPLY(ADD, MF_APPLY(MUL, x, alpha), beta), 0, 1);
}

static mf_expr *swish_of(const mf_formula_call *call, mf_expr *x) {
  return MF_APPLY(MUL, x, MF_OF(SIGMOID, MF_APPLY(MUL, x, alpha_of(call))));
}

static mf_expr *gelu_of(const mf_formula_call *call, mf_expr *x) {
  return mf_expr_unary(by_tanh(call->node) ? MF_DO_TANH_GELU : MF_DO_GELU, x);
}

static mf_expr *is_infinity(const mf_formula_call *call, const char *wanted, double infinity) {
  return MF_APPLY(EQUAL, call->in[0], mf_node_int(call->node, wanted) ? infinity : NAN);
}

MF_FORMULA(acos_formula, mf_expr_call(acosf, x))
MF_FORMULA(acosh_formula, mf_expr_call(acoshf, x))
MF_FORMULA(asin_formula, mf_expr_call(asinf, x))
MF_FORMULA(asinh_formula, mf_expr_call(asinhf, x))
MF_FORMULA(atan_formula, mf_expr_call(atanf, x))
MF_FORMULA(atanh_formula, mf_expr_call(atanhf, x))
MF_FORMULA(bias_gelu_formula, MF_OF(GELU, mf_plus_input(call, x, 1)))
MF_FORMULA(celu_formula, exponential_unit(x, MF_APPLY(DIV, x, alpha_of(call)), alpha_of(call)))
MF_FORMULA(cosh_formula, mf_expr_call(coshf, x))
MF_FORMULA(elu_formula, exponential_unit(x, x, alpha_of(call)))
MF_FORMULA(fast_gelu_formula, MF_OF(TANH_GELU, mf_plus_input(call, x, 1)))
MF_FORMULA(geglu_formula, MF_APPLY(MUL, gelu_of(call, x), call->in[1]))
MF_FORMULA(gelu_formula, gelu_of(call, x))
MF_FORMULA(hard_sigmoid_formula, hard_sigmoid_of(x, alpha_of(call), mf_node_float(call->node, "beta")))
MF_FORMULA(hard_swish_formula, MF_APPLY(MUL, x, hard_sigmoid_of(x, 1.0 / 6, 0.5)))
MF_FORMULA(is_inf_formula, MF_APPLY(MAX, is_infinity(call, "detect_positive", INFINITY),
                                    is_infinity(call, "detect_negative", -INFINITY)))
MF_FORMULA(is_nan_formula, MF_APPLY(UNEQUAL, x, x))
MF_FORMULA(leaky_relu_formula, below_zero_else_x(x, MF_APPLY(MUL, x, alpha_of(call))))
MF_FORMULA(mish_formula, MF_APPLY(MUL, x, MF_OF(TANH, softplus_of(x))))
MF_FORMULA(not_formula, MF_APPLY(EQUAL, x, 0))
MF_FORMULA(reciprocal_formula, mf_reciprocal(call, x))
MF_FORMULA(relu_formula, MF_APPLY(MAX, x, 0))
MF_FORMULA(selu_formula,
           MF_APPLY(MUL, exponential_unit(x, x, alpha_of(call)), mf_node_float(call->node, "gamma")))
MF_FORMULA(sign_formula, mf_expr_select(MF_APPLY(GREATER, x, 0), mf_number(call, 1),
                                        below_zero_else_x(x, mf_number(call, -1))))
MF_FORMULA(sinh_formula, mf_expr_call(sinhf, x))
MF_FORMULA(softplus_formula, softplus_of(x))
MF_FORMULA(softsign_formula, MF_APPLY(DIV, x, MF_APPLY(ADD, MF_OF(ABS, x), 1)))
MF_FORMULA(swiglu_formula, MF_APPLY(MUL, swish_of(call, x), call->in[1]))
MF_FORMULA(swish_formula, swish_of(call, x))
MF_FORMULA(tan_formula, mf_expr_call(tanf, x))
MF_FORMULA(thresholded_relu_formula,
           mf_expr_select(MF_APPLY(GREATER, x, alpha_of(call)), x, mf_number(call, 0)))

#define UNARY(name, since, shape_, eval_)                                                                    \
  MF_OP(name, since, 1, 1, 1, 1), .flags = MF_OP_POINTWISE, .shape = (shape_), .eval = (eval_)
#define ALPHA(default_) MF_ATTRS(MF_FLOAT_ATTR("alpha", default_))
#define APPROXIMATE MF_ATTRS(MF_STRING_ATTR("approximate", "none"))

const mf_op mf_unary_ops[] = {
    {UNARY("Abs", 6, number_shape, abs_eval), .opcode = MF_DO_ABS},
    {UNARY("Acos", 7, float_shape, acos_eval), .formula = acos_formula},
    {UNARY("Acosh", 9, float_shape, acosh_eval), .formula = acosh_formula},
    {UNARY("Asin", 7, float_shape, asin_eval), .formula = asin_formula},
    {UNARY("Asinh", 9, float_shape, asinh_eval), .formula = asinh_formula},
    {UNARY("Atan", 7, float_shape, atan_eval), .formula = atan_formula},
    {UNARY("Atanh", 9, float_shape, atanh_eval), .formula = atanh_formula},
    {UNARY("BitwiseNot", 18, bitwise_not_shape, bitwise_not_eval)},
    {UNARY("Ceil", 6, float_shape, ceil_eval), .opcode = MF_DO_CEIL},
    {UNARY("Celu", 12, float_shape, celu_eval), ALPHA(1), .formula = celu_formula},
    {UNARY("Cos", 7, float_shape, cos_eval), .opcode = MF_DO_COS},
    {UNARY("Cosh", 9, float_shape, cosh_eval), .formula = cosh_formula},
    {UNARY("Elu", 6, float_shape, elu_eval), ALPHA(1), .formula = elu_formula},
    {UNARY("Erf", 9, float_shape, erf_eval), .opcode = MF_DO_ERF},
    {UNARY("Exp", 6, float_shape, exp_eval), .opcode = MF_DO_EXP},
    {UNARY("Expm1", 29, float_shape, expm1_eval), .opcode = MF_DO_EXPM1},
    {UNARY("Floor", 6, float_shape, floor_eval), .opcode = MF_DO_FLOOR},
    {UNARY("Gelu", 20, gelu_shape, gelu_eval), APPROXIMATE, .formula = gelu_formula},
    {UNARY("HardSigmoid", 6, float_shape, hard_sigmoid_eval),
     MF_ATTRS(MF_FLOAT_ATTR("alpha", 0.2F), MF_FLOAT_ATTR("beta", 0.5F)), .formula = hard_sigmoid_formula,
     .traits = MF_TRAIT_CONV_ACTIVATION},
    {UNARY("HardSwish", 14, float_shape, hard_swish_eval), .formula = hard_swish_formula},
    {UNARY("IsInf", 10, test_shape, is_inf_eval),
     MF_ATTRS(MF_INT_ATTR("detect_negative", 1), MF_INT_ATTR("detect_positive", 1)),
     .kind = MF_KIND_FINITE_TEST, .formula = is_inf_formula},
    {UNARY("IsNaN", 9, test_shape, is_nan_eval), .kind = MF_KIND_FINITE_TEST, .formula = is_nan_formula},
    {UNARY("LeakyRelu", 6, float_shape, leaky_relu_eval), ALPHA(0.01F), .formula = leaky_relu_formula,
     .traits = MF_TRAIT_CONV_ACTIVATION},
    {UNARY("Log", 6, float_shape, log_eval), MF_ROLES(MF_ROLE(0, POSITIVE)), .opcode = MF_DO_LOG},
    {UNARY("Log1p", 29, float_shape, log1p_eval), .opcode = MF_DO_LOG1P},
    {UNARY("Mish", 18, float_shape, mish_eval), .formula = mish_formula},
    {UNARY("Neg", 6, number_shape, neg_eval), .kind = MF_KIND_NEG, .opcode = MF_DO_NEG},
    {UNARY("Not", 1, not_shape, not_eval), .formula = not_formula},
    {UNARY("Reciprocal", 6, float_shape, reciprocal_eval), .formula = reciprocal_formula},
    {UNARY("Relu", 6, number_shape, relu_eval), .formula = relu_formula, .traits = MF_TRAIT_CONV_ACTIVATION},
    {UNARY("Round", 11, float_shape, round_eval), .opcode = MF_DO_ROUND},
    {UNARY("Selu", 6, float_shape, selu_eval),
     MF_ATTRS(MF_FLOAT_ATTR("alpha", 1.67326319F), MF_FLOAT_ATTR("gamma", 1.05070102F)),
     .formula = selu_formula},
    {UNARY("Shrink", 9, number_shape, shrink_eval),
     MF_ATTRS(MF_FLOAT_ATTR("bias", 0), MF_FLOAT_ATTR("lambd", 0.5F))},
    {UNARY("Sigmoid", 6, float_shape, sigmoid_eval), .opcode = MF_DO_SIGMOID,
     .traits = MF_TRAIT_CONV_ACTIVATION},
    {UNARY("Sign", 9, number_shape, sign_eval), .formula = sign_formula},
    {UNARY("Sin", 7, float_shape, sin_eval), .opcode = MF_DO_SIN},
    {UNARY("Sinh", 9, float_shape, sinh_eval), .formula = sinh_formula},
    {UNARY("Softplus", 1, float_shape, softplus_eval), .formula = softplus_formula},
    {UNARY("Softsign", 1, float_shape, softsign_eval), .formula = softsign_formula},
    {UNARY("Sqrt", 6, float_shape, sqrt_eval), MF_ROLES(MF_ROLE(0, POSITIVE)), .opcode = MF_DO_SQRT},
    {UNARY("Swish", 24, float_shape, swish_eval), ALPHA(1), .formula = swish_formula},
    {UNARY("Tan", 7, float_shape, tan_eval), .formula = tan_formula},
    {UNARY("Tanh", 6, float_shape, tanh_eval), .opcode = MF_DO_TANH, .traits = MF_TRAIT_CONV_ACTIVATION},
    {UNARY("ThresholdedRelu", 10, float_shape, thresholded_relu_eval), ALPHA(1),
     .formula = thresholded_relu_formula},
    {MF_OP("GeGLU", 29, 2, 2, 1, 1), APPROXIMATE, .shape = gated_shape, .axes = gated_axes,
     .eval = geglu_eval, .formula = geglu_formula},
    {MF_OP("SwiGLU", 28, 2, 2, 1, 1), ALPHA(1), .shape = gated_shape, .axes = gated_axes, .eval = swiglu_eval,
     .formula = swiglu_formula},
    {MF_MS_OP("Gelu", 1, 1, 1, 1), .flags = MF_OP_POINTWISE, .shape = ort_activation_shape, .eval = gelu_eval,
     .formula = gelu_formula},
    {MF_MS_OP("QuickGelu", 1, 1, 1, 1), ALPHA(1.702F), .flags = MF_OP_POINTWISE,
     .shape = ort_activation_shape, .eval = swish_eval, .formula = swish_formula},
    {MF_MS_OP("BiasGelu", 2, 2, 1, 1), .flags = MF_OP_POINTWISE, .shape = bias_gelu_shape,
     .axes = biased_axes, .eval = bias_gelu_eval, .formula = bias_gelu_formula},
    {MF_MS_OP("FastGelu", 1, 2, 1, 1), .flags = MF_OP_POINTWISE, .shape = fast_gelu_shape,
     .axes = biased_axes, .eval = fast_gelu_eval, .formula = fast_gelu_formula},
    MF_END_OF_OPS};
