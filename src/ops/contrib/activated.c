/* com.microsoft's FusedConv and FusedGemm, which onnxruntime's optimizer makes of an op and its activation.
 */
#include "ops/eval/compose.h"
#include "ops/standard/window.h"

enum { ADDEND = 3 };

static const char *const activations[] = {
    "Relu", "Tanh",     "Sigmoid",  "LeakyRelu",       "HardSigmoid", "HardSwish", "Elu",
    "Selu", "Softplus", "Softsign", "ThresholdedRelu", "Clip",        NULL};

/* The numbers are the activation's attributes alpha, beta and gamma, or Clip's bounds. NaN: its default. */
static mf_status activate(const mf_eval_call *call, mf_tensor y, double numbers[3]) {
  static const char *const names[] = {"alpha", "beta", "gamma"};
  const char *activation = mf_node_string(call->node, "activation");
  if (*activation && mf_node_choice(call->node, "activation", activations) < 0)
    return mf_decline(call, "the activation \"%s\" has no evaluator", activation);
  if (strcmp(activation, "Clip") == 0) {
    if (isnan(numbers[0]) || isnan(numbers[1])) return mf_refuse(call, "Clip needs its two bounds");
    MF_TRY(MF_EVAL_PART(call, activation, NULL, &y, y, mf_tensor_over(numbers, MF_FLOAT64, 0, NULL),
                        mf_tensor_over(numbers + 1, MF_FLOAT64, 0, NULL)));
  } else if (*activation) {
    const mf_op *op = mf_op_find(NULL, "", activation, MF_NEWEST_OPSET);
    mf_attr attrs[MF_COUNT(names) + 1] = {0}, *next = attrs;
    for (int i = 0; i < MF_COUNT(names); i++) {
      const mf_attr_spec *spec = mf_op_attr(op, names[i]);
      if (spec)
        *next++ =
            (mf_attr){names[i], MF_ATTR_FLOAT, .f = isnan(numbers[i]) ? spec->value.f : (float)numbers[i]};
    }
    MF_TRY(MF_EVAL_PART(call, activation, attrs, &y, y));
  }
  mf_eval_set_output(call, 0, &y, call->shape->in[0]->type);
  return MF_OK;
}

static mf_status run_linear_part(const mf_eval_call *call, const char *name, mf_tensor *y) {
  mf_tensor in[3];
  MF_TRY(mf_require_floats(call->shape));
  for (int i = 0; i < MF_COUNT(in); i++) MF_TRY(mf_part_floats(call, i, &in[i]));
  return mf_eval_part(call, (mf_part){.name = name, .opset = 13}, MF_COUNT(in), in, y);
}

static mf_status conv_eval(mf_eval_call *call) {
  mf_tensor y, addend;
  MF_TRY(run_linear_part(call, "Conv", &y));
  MF_TRY(mf_part_floats(call, ADDEND, &addend));
  if (addend.type) MF_TRY(MF_EVAL_PART(call, "Add", NULL, &y, y, addend));
  const mf_attr *given = mf_node_attr(call->node, "activation_params");
  double numbers[] = {NAN, NAN, NAN};
  for (int i = 0; given && i < given->count && i < MF_COUNT(numbers); i++) numbers[i] = given->floats[i];
  return activate(call, y, numbers);
}

static mf_status gemm_eval(mf_eval_call *call) {
  static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
  mf_tensor y;
  MF_TRY(run_linear_part(call, "Gemm", &y));
  double numbers[MF_COUNT(names)];
  for (int i = 0; i < MF_COUNT(names); i++)
    numbers[i] = mf_node_attr(call->node, names[i]) ? mf_node_float(call->node, names[i]) : NAN;
  return activate(call, y, numbers);
}

const mf_op mf_activated_ops[] = {
    {MF_MS_OP("FusedConv", 2, 4, 1, 1),
     MF_ATTRS(MF_ATTR("activation", STRING), MF_ATTR("activation_params", FLOATS), MF_CONV_ATTRS()),
     .flags = MF_OP_HEAVY, .eval = conv_eval},
    {MF_MS_OP("FusedGemm", 2, 3, 1, 1),
     MF_ATTRS(MF_ATTR("activation", STRING), MF_ATTR("activation_alpha", FLOAT),
              MF_ATTR("activation_beta", FLOAT), MF_ATTR("activation_gamma", FLOAT),
              MF_FLOAT_ATTR("alpha", 1), MF_FLOAT_ATTR("beta", 1), MF_INT_ATTR("transA", 0),
              MF_INT_ATTR("transB", 0)),
     .flags = MF_OP_HEAVY, .eval = gemm_eval},
    MF_END_OF_OPS};
