/* The ops that onnxruntime's quantizers write: each dequantizes its operands, runs a standard op and may
 * quantize the result. QLinearConv and ConvInteger are standard, but are built in the same way. */
#include "ops/eval/compose.h"
#include "ops/standard/window.h"

enum { NONE = -1, PER_TENSOR = -1 /* in place of an axis: one scale serves all elements */ };

/* The inputs that hold an operand, its scale and its zero point. The last two may be NONE or absent. */
typedef struct {
  int codes, scale, zero;
} operand;

static operand triple(int first) { return (operand){first, first + 1, first + 2}; }

/* A scale or a zero point, to broadcast against `rank` axes. A list runs along `axis`. */
static mf_status read_parameter(const mf_eval_call *call, int input, int rank, int axis, mf_tensor *out) {
  *out = (mf_tensor){0};
  if (input != NONE) MF_TRY(mf_part_floats(call, input, out));
  if (!out->type) return MF_OK;
  int64_t count = mf_tensor_count(out), shape[MF_MAX_RANK];
  if (count != 1 && (axis == PER_TENSOR || axis >= rank))
    return mf_refuse(call, "input %d must have one element", input + 1);
  if (count != 1 && out->rank > 1) return MF_OK;
  for (int i = 0; i < rank; i++) shape[i] = i == axis ? count : 1;
  *out = mf_tensor_over(out->data, MF_FLOAT64, count == 1 ? 0 : rank, shape);
  return MF_OK;
}

static mf_status dequantize(const mf_eval_call *call, operand from, int axis, mf_tensor *out) {
  mf_tensor scale, zero;
  if (from.codes >= call->input_count || !call->in[from.codes].type)
    return mf_refuse(call, "input %d is absent", from.codes + 1);
  MF_TRY(mf_part_floats(call, from.codes, out));
  MF_TRY(read_parameter(call, from.scale, out->rank, axis, &scale));
  MF_TRY(read_parameter(call, from.zero, out->rank, axis, &zero));
  if (zero.type) MF_TRY(MF_EVAL_PART(call, "Sub", NULL, out, *out, zero));
  return scale.type ? MF_EVAL_PART(call, "Mul", NULL, out, *out, scale) : MF_OK;
}

/* The result has the type of its zero point, which follows its scale, or else that of input `like`. */
static mf_status quantize(const mf_eval_call *call, const mf_tensor *y, int scale_input, int like) {
  mf_tensor scale, zero, exact, codes;
  MF_TRY(read_parameter(call, scale_input, 0, PER_TENSOR, &scale));
  MF_TRY(read_parameter(call, scale_input + 1, 0, PER_TENSOR, &zero));
  if (!scale.type) return mf_refuse(call, "input %d is absent", scale_input + 1);
  mf_type type = call->shape->in[zero.type ? scale_input + 1 : like]->type;
  if (!mf_type_is_integer(type))
    return mf_decline(call, "results of %s have no evaluator", mf_type_name(type));
  MF_TRY(mf_tensor_as(call->arena, y, MF_FLOAT64, &exact, call->err));
  MF_TRY(mf_eval_scratch(call, MF_INT64, y->rank, y->shape, &codes));
  double step = mf_tensor_float(&scale, 0), offset = zero.type ? mf_tensor_float(&zero, 0) : 0;
  for (int64_t i = 0, count = mf_tensor_count(y); i < count; i++)
    ((int64_t *)codes.data)[i] = mf_saturate_to(type, rint(((const double *)exact.data)[i] / step) + offset);
  mf_eval_set_output(call, 0, &codes, type);
  return MF_OK;
}

/* ---- Ops whose name says what they do between dequantizing and quantizing ---- */

static const char *inner_name(const mf_eval_call *call) { return call->node->op->name + strlen("QLinear"); }

/* Moves the channels to the second axis, or back to the last. */
static void move_channels(mf_tensor *x, bool forward) {
  for (int i = 1; i < x->rank - 1; i++) {
    int axis = forward ? x->rank - 1 - i : i;
    *x = mf_swap_axes(x, axis, axis + 1);
  }
}

static mf_status unary_eval(mf_eval_call *call) {
  mf_tensor x, y;
  MF_TRY(dequantize(call, triple(0), PER_TENSOR, &x));
  bool channels_last = mf_node_int(call->node, "channels_last");
  if (channels_last) move_channels(&x, true);
  int64_t opset = mf_node_attr(call->node, "opset") ? mf_node_int(call->node, "opset") : 13;
  const mf_attr last_axis[] = {{"axis", MF_ATTR_INT, .i = mf_node_int(call->node, "axis")}, {0}};
  MF_TRY(mf_eval_part(call, (mf_part){inner_name(call), opset < 13 ? 11 : 13, last_axis, 1}, 1, &x, &y));
  if (channels_last) move_channels(&y, false);
  return quantize(call, &y, 3, 0);
}

static mf_status binary_eval(mf_eval_call *call) {
  mf_tensor a, b;
  MF_TRY(dequantize(call, triple(0), PER_TENSOR, &a));
  MF_TRY(dequantize(call, triple(3), PER_TENSOR, &b));
  MF_TRY(MF_EVAL_PART(call, inner_name(call), NULL, &a, a, b));
  return quantize(call, &a, 6, 0);
}

static mf_status where_eval(mf_eval_call *call) {
  mf_tensor condition, a, b;
  MF_TRY(mf_tensor_as(call->arena, call->in, MF_BOOL, &condition, call->err));
  MF_TRY(dequantize(call, triple(1), PER_TENSOR, &a));
  MF_TRY(dequantize(call, triple(4), PER_TENSOR, &b));
  MF_TRY(MF_EVAL_PART(call, "Where", NULL, &a, condition, a, b));
  return quantize(call, &a, 7, 1);
}

static mf_status concat_eval(mf_eval_call *call) {
  enum { FIRST_PART = 2 };
  int count = (call->input_count - FIRST_PART) / 3;
  if ((call->input_count - FIRST_PART) % 3)
    return mf_refuse(call, "each part needs its scale and its zero point");
  mf_tensor y, *parts = MF_NEW(call->arena, mf_tensor, count);
  if (!parts) return mf_fail_memory(call->err);
  for (int i = 0; i < count; i++) MF_TRY(dequantize(call, triple(FIRST_PART + 3 * i), PER_TENSOR, &parts[i]));
  MF_TRY(mf_eval_part(call, (mf_part){.name = "Concat"}, count, parts, &y));
  return quantize(call, &y, 0, FIRST_PART);
}

/* ---- Products ---- */

/* An int32 bias counts in steps of the two operands' scales, and of `factor`. */
static mf_status read_bias(const mf_eval_call *call, int input, operand a, operand b, double factor,
                           mf_tensor *out) {
  mf_tensor scales[] = {{0}, {0}, mf_tensor_over(&factor, MF_FLOAT64, 0, NULL)};
  MF_TRY(mf_part_floats(call, input, out));
  MF_TRY(read_parameter(call, a.scale, 1, PER_TENSOR, &scales[0]));
  MF_TRY(read_parameter(call, b.scale, 1, 0, &scales[1]));
  for (int i = 0; out->type && i < MF_COUNT(scales); i++)
    MF_TRY(MF_EVAL_PART(call, "Mul", NULL, out, *out, scales[i]));
  return MF_OK;
}

static mf_status conv_eval(mf_eval_call *call) {
  mf_tensor x, weights, bias;
  MF_TRY(dequantize(call, triple(0), PER_TENSOR, &x));
  MF_TRY(dequantize(call, triple(3), 0, &weights));
  MF_TRY(read_bias(call, 8, triple(0), triple(3), 1, &bias));
  MF_TRY(MF_EVAL_PART(call, "Conv", NULL, &x, x, weights, bias));
  return quantize(call, &x, 6, 0);
}

static mf_status integer_conv_eval(mf_eval_call *call) {
  mf_tensor x, weights;
  MF_TRY(dequantize(call, (operand){0, NONE, 2}, PER_TENSOR, &x));
  MF_TRY(dequantize(call, (operand){1, NONE, 3}, 0, &weights));
  MF_TRY(MF_EVAL_PART(call, "Conv", NULL, &x, x, weights));
  MF_TRY(mf_tensor_as(call->arena, &x, MF_INT64, &x, call->err));
  mf_eval_set_output(call, 0, &x, MF_INT32);
  return MF_OK;
}

static mf_status gemm_eval(mf_eval_call *call) {
  enum { BIAS = 6, RESULT_SCALE };
  mf_tensor a, b, bias;
  MF_TRY(dequantize(call, triple(0), PER_TENSOR, &a));
  MF_TRY(dequantize(call, triple(3), !mf_node_int(call->node, "transB"), &b));
  MF_TRY(read_bias(call, BIAS, triple(0), triple(3), mf_node_float(call->node, "alpha"), &bias));
  MF_TRY(mf_eval_part(call, (mf_part){.name = "Gemm", .opset = 13}, 3, (mf_tensor[]){a, b, bias}, &a));
  if (call->in[RESULT_SCALE].type) return quantize(call, &a, RESULT_SCALE, 0);
  mf_eval_set_output(call, 0, &a, MF_FLOAT32);
  return MF_OK;
}

/* a times the quantized b, plus a bias of floats. The result has the type of b's scale. */
static mf_status multiply_to_floats(const mf_eval_call *call, mf_tensor a, operand weights, int bias_input) {
  mf_tensor b, bias;
  MF_TRY(dequantize(call, weights, call->in[weights.codes].rank - 1, &b));
  MF_TRY(MF_EVAL_PART(call, "MatMul", NULL, &a, a, b));
  MF_TRY(mf_part_floats(call, bias_input, &bias));
  if (bias.type) MF_TRY(MF_EVAL_PART(call, "Add", NULL, &a, a, bias));
  mf_eval_set_output(call, 0, &a, call->shape->in[weights.scale]->type);
  return MF_OK;
}

static mf_status to_floats_eval(mf_eval_call *call) {
  mf_tensor a;
  MF_TRY(dequantize(call, (operand){0, 2, 4}, PER_TENSOR, &a));
  return multiply_to_floats(call, a, (operand){1, 3, 5}, 6);
}

static mf_status dynamic_eval(mf_eval_call *call) {
  mf_tensor a, parts[3]; /* codes, scale and zero point */
  MF_TRY(mf_tensor_as(call->arena, call->in, MF_FLOAT32, &a, call->err));
  MF_TRY(
      mf_eval_part(call, (mf_part){"DynamicQuantizeLinear", .output_count = MF_COUNT(parts)}, 1, &a, parts));
  MF_TRY(MF_EVAL_PART(call, "DequantizeLinear", NULL, &a, parts[0], parts[1], parts[2]));
  return multiply_to_floats(call, a, triple(1), 4);
}

#define WINDOW MF_WINDOW_ATTRS, MF_ATTR("kernel_shape", INTS)
#define CONV MF_ATTRS(MF_CONV_ATTRS()), .flags = MF_OP_HEAVY
#define UNARY(name) MF_MS_OP(name, 2, 5, 1, 1), .eval = unary_eval
#define CHANNELS_LAST MF_INT_ATTR("channels_last", 0)

const mf_op mf_qlinear_ops[] = {
    {MF_OP("QLinearConv", 10, 8, 9, 1, 1), CONV, .eval = conv_eval},
    {MF_OP("ConvInteger", 10, 2, 4, 1, 1), CONV, .eval = integer_conv_eval},
    {MF_MS_OP("QLinearAdd", 2, 8, 1, 1), .eval = binary_eval},
    {MF_MS_OP("QLinearMul", 2, 8, 1, 1), .eval = binary_eval},
    {MF_MS_OP("QLinearWhere", 9, 9, 1, 1), .eval = where_eval},
    {MF_MS_OP("QLinearConcat", 5, MF_VARIADIC, 1, 1), MF_ATTRS(MF_ATTR("axis", INT, .required = true)),
     .eval = concat_eval},
    {UNARY("QLinearSigmoid")},
    {UNARY("QLinearLeakyRelu"), MF_ATTRS(MF_FLOAT_ATTR("alpha", 0.01F))},
    {UNARY("QLinearSoftmax"), MF_ATTRS(MF_INT_ATTR("axis", -1), MF_ATTR("opset", INT))},
    {UNARY("QLinearReduceMean"), MF_ATTRS(MF_ATTR("axes", INTS), MF_ATTR("keepdims", INT))},
    {UNARY("QLinearGlobalAveragePool"), MF_ATTRS(CHANNELS_LAST)},
    {UNARY("QLinearAveragePool"),
     MF_ATTRS(WINDOW, CHANNELS_LAST, MF_INT_ATTR("ceil_mode", 0), MF_INT_ATTR("count_include_pad", 0))},
    {MF_MS_OP("QGemm", 6, 9, 1, 1),
     MF_ATTRS(MF_FLOAT_ATTR("alpha", 1), MF_INT_ATTR("transA", 0), MF_INT_ATTR("transB", 0)),
     .flags = MF_OP_HEAVY, .eval = gemm_eval},
    {MF_MS_OP("MatMulIntegerToFloat", 4, 7, 1, 1), .flags = MF_OP_HEAVY, .eval = to_floats_eval},
    {MF_MS_OP("DynamicQuantizeMatMul", 3, 5, 1, 1), .flags = MF_OP_HEAVY, .eval = dynamic_eval},
    MF_END_OF_OPS};
