/* Ops that keep their input's values: Cast, CastLike, and Dropout outside training. */
#include "ops/core/arithmetic.h"
#include "ops/core/formula.h"

enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST };
static const char *const round_modes[] = {"up", "down", "nearest", NULL};

static mf_status cast_shape(mf_shape_call *call) {
  MF_TRY(mf_require_choice(call, "round_mode", round_modes));
  MF_TRY(mf_require_type_attr(call, "to", &call->out[0].type));
  return mf_shape_like_input(call);
}

static mf_status cast_like_shape(mf_shape_call *call) {
  MF_TRY(mf_require_choice(call, "round_mode", round_modes));
  call->out[0].type = call->in[1]->type;
  return mf_shape_like_input(call);
}

/* Only the type of the second input counts, so it may have any sizes. */
static bool cast_like_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (!mf_axes_like_input(call, map)) return false;
  mf_axes_run(map->inputs[1], call->in[1]->rank, mf_axes_labels(map, call->in[1]->rank), MF_AXIS_SAME);
  return true;
}

/* float8e8m0 holds the powers of two from 2^-127 to 2^127, and NaN. */
static double to_power_of_two(double value, int mode, bool saturate) {
  double largest = mf_type_max(MF_FLOAT8E8M0), power = fabs(value);
  if (isfinite(power) && power > 0) {
    double below = ldexp(1, ilogb(power));
    bool up = mode == ROUND_UP ? power > below : mode == ROUND_NEAREST && power >= 1.5 * below;
    power = up ? 2 * below : below;
  }
  if (power > largest) return saturate ? largest : NAN;
  if (power < 1 / largest) return saturate ? 1 / largest : NAN;
  return power;
}

static void bound_small_floats(const mf_eval_call *call, mf_type type) {
  bool saturate = mf_node_int(call->node, "saturate");
  int mode = mf_node_choice(call->node, "round_mode", round_modes);
  double *y = call->out->data;
  for (int64_t i = 0, count = mf_tensor_count(call->out); i < count; i++)
    y[i] = type == MF_FLOAT8E8M0 ? to_power_of_two(y[i], mode, saturate)
                                 : mf_bound_small_float(type, saturate, y[i]);
}

static mf_status cast_eval(mf_eval_call *call) {
  mf_type type = call->shape->out[0].type;
  mf_tensor from = call->in[0];
  if (call->shape->in[0]->type == MF_UINT64) from.type = MF_UINT64;
  if (type == MF_BOOL) {
    int64_t *y = call->out->data;
    for (int64_t i = 0, count = mf_tensor_count(&from); i < count; i++) y[i] = mf_tensor_float(&from, i) != 0;
    return MF_OK;
  }
  mf_tensor_copy(call->out, &from);
  if (mf_type_is_float(type) && mf_type_bits(type) <= 8) bound_small_floats(call, type);
  return MF_OK;
}

/* Adding 0 turns the -0 that integer arithmetic can leave in a float into 0. */
static void cast_formula(const mf_formula_call *call) {
  const mf_type from = call->shape->in[0]->type, to = call->shape->out[0].type;
  mf_expr *x = call->in[0];
  if (to == MF_BOOL && from != MF_BOOL) x = MF_APPLY(UNEQUAL, x, 0);
  if (mf_type_is_integer(to) && mf_type_is_float(from)) x = MF_OF(TRUNCATE, x);
  if (mf_type_is_float(to) && mf_type_is_integer(from)) x = MF_APPLY(ADD, x, 0);
  call->out[0] = x;
}

static mf_status dropout_shape(mf_shape_call *call) {
  MF_TRY(mf_require_float(call, 0));
  for (int input = 1; input < call->input_count; input++)
    MF_TRY(mf_require_one_element(call, input, input == 1 ? "ratio" : "training_mode"));
  MF_TRY(mf_shape_like_input(call));
  call->out[1] = call->out[0];
  call->out[1].type = MF_BOOL;
  return MF_OK;
}

static bool dropout_axes(const mf_shape_call *call, mf_axis_map *map) {
  map->output_ranks[1] = call->in[0]->rank;
  mf_axes_run(map->outputs[1], call->in[0]->rank, 0, MF_AXIS_SAME);
  return mf_axes_like_input(call, map);
}

static mf_status dropout_eval(mf_eval_call *call) {
  bool training = call->input_count > 2 && call->in[2].type && mf_tensor_int(&call->in[2], 0);
  if (training && (!call->in[1].type || mf_tensor_float(&call->in[1], 0) != 0))
    return mf_decline(call, "training mode draws random numbers, and has no evaluator");
  mf_tensor_copy(call->out, call->in);
  if (call->out[1].type) mf_fill(&call->out[1], 1);
  return MF_OK;
}

#define CAST(since)                                                                                          \
  MF_OP("Cast", since, 1, 1, 1, 1), .flags = MF_OP_POINTWISE, .shape = cast_shape, .eval = cast_eval,        \
                                    .kind = MF_KIND_CAST, .formula = cast_formula
#define CAST_LIKE(since)                                                                                     \
  MF_OP("CastLike", since, 2, 2, 1, 1), .shape = cast_like_shape, .axes = cast_like_axes, .eval = cast_eval, \
                                        .kind = MF_KIND_CAST, .formula = cast_formula
#define DROPOUT .shape = dropout_shape, .axes = dropout_axes, .eval = dropout_eval
#define TO MF_ATTR("to", INT, .required = true)
#define SATURATE MF_INT_ATTR("saturate", 1)
#define ROUND_MODE MF_STRING_ATTR("round_mode", "up")
#define RATIO MF_FLOAT_ATTR("ratio", 0.5F, MF_AS_INPUT(1, 12))

const mf_op mf_cast_ops[] = {{CAST(6), MF_ATTRS(TO)},
                             {CAST(19), MF_ATTRS(TO, SATURATE)},
                             {CAST(24), MF_ATTRS(TO, SATURATE, ROUND_MODE)},
                             {CAST_LIKE(15)},
                             {CAST_LIKE(19), MF_ATTRS(SATURATE)},
                             {CAST_LIKE(24), MF_ATTRS(SATURATE, ROUND_MODE)},
                             {MF_OP("Dropout", 10, 1, 1, 1, 2), MF_ATTRS(RATIO), DROPOUT},
                             {MF_OP("Dropout", 12, 1, 3, 1, 2), MF_ATTRS(RATIO, MF_ATTR("seed", INT)),
                              .flags = MF_OP_RANDOM,
                              MF_ROLES(MF_OPERAND(1, INTEGERS, RATIO), MF_ROLE(2, INTEGERS)), DROPOUT},
                             MF_END_OF_OPS};
