/* Normalizations by mean and variance, or by root mean square. `stash_type` changes nothing in float64. */
#include "ops/standard/reduce.h"

typedef struct {
  bool centre; /* subtracts the mean */
  double epsilon;
  double *means, *inverse_deviations; /* one for each row, or NULL */
} row_norm;

/* Normalizes each `length` elements in a row. y may be x. */
static void normalize_rows(const mf_tensor *y, const mf_tensor *x, int64_t length, row_norm how) {
  for (int64_t row = 0, count = length ? mf_tensor_count(x) / length : 0; row < count; row++) {
    const double *from = (const double *)x->data + row * length;
    double *to = (double *)y->data + row * length, sum = 0, squares = 0;
    for (int64_t i = 0; how.centre && i < length; i++) sum += from[i];
    double mean = sum / (double)length;
    for (int64_t i = 0; i < length; i++) squares += (from[i] - mean) * (from[i] - mean);
    double inverse = 1 / sqrt(squares / (double)length + how.epsilon);
    for (int64_t i = 0; i < length; i++) to[i] = (from[i] - mean) * inverse;
    if (how.means) how.means[row] = mean;
    if (how.inverse_deviations) how.inverse_deviations[row] = inverse;
  }
}

static void scale_and_shift(const mf_tensor *y, const mf_tensor *scale, const mf_tensor *bias) {
  MF_ZIP(double, y, double, y, scale, (a * b));
  if (bias) mf_add_into(y, bias);
}

static double epsilon_of(const mf_eval_call *call) { return mf_node_float(call->node, "epsilon"); }

/* ---- Over the last axes: LayerNormalization and RMSNormalization ---- */

/* The outputs after the first are statistics of each row. */
static mf_status layer_norm_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  for (int input = 0; input < call->input_count; input++) {
    MF_TRY(mf_require_float(call, input));
    if (input > 0)
      MF_TRY(mf_require_fits(call, input, input == 1 ? "the scale" : "the bias", x->rank, x->dims));
  }
  for (int output = 1; output < call->output_count; output++)
    MF_TRY(mf_require_type_attr(call, "stash_type", &call->out[output].type));
  if (x->rank < 0) return MF_OK;
  int axis;
  MF_TRY(mf_require_axis(call, mf_node_int(call->node, "axis"), x->rank, &axis));
  for (int output = 1; output < call->output_count; output++) {
    if (!mf_type_is_float(call->out[output].type)) return mf_refuse(call, "stash_type is no type of floats");
    mf_shape_reduced(&call->out[output], x, mf_axes_from(axis, x->rank), true);
  }
  return mf_shape_like_input(call);
}

static mf_status one_type_norm_shape(mf_shape_call *call) {
  MF_TRY(mf_require_floats(call));
  return layer_norm_shape(call);
}

static mf_status rms_norm_shape(mf_shape_call *call) {
  call->out[0].type = call->in[1]->type;
  return layer_norm_shape(call);
}

static mf_status ort_norm_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, 0, MF_ORT_FLOATS | MF_TYPE_BIT(MF_FLOAT64)));
  MF_TRY(mf_require_same_type(call, ~1U));
  return rms_norm_shape(call);
}

static bool layer_norm_axes(const mf_shape_call *call, mf_axis_map *map) {
  int rank = call->in[0]->rank, axis;
  if (mf_require_axis(call, mf_node_int(call->node, "axis"), rank, &axis) != MF_OK) return false;
  for (int output = 1; output < call->output_count; output++)
    mf_axes_reduced(map, output, rank, mf_axes_from(axis, rank), true);
  return mf_axes_fit_first(call, map);
}

static mf_status normalize_last_axes(const mf_eval_call *call, row_norm how, const mf_tensor *bias) {
  const mf_tensor *x = call->in;
  normalize_rows(call->out, x, mf_span(x, mf_node_axis(call->node, x->rank), x->rank), how);
  scale_and_shift(call->out, &call->in[1], bias);
  return MF_OK;
}

static mf_status layer_norm_eval(mf_eval_call *call) {
  row_norm how = {true, epsilon_of(call), call->out[1].data, call->out[2].data};
  return normalize_last_axes(call, how, &call->in[2]);
}

static mf_status rms_norm_eval(mf_eval_call *call) {
  row_norm how = {false, epsilon_of(call), NULL, call->output_count > 1 ? call->out[1].data : NULL};
  return normalize_last_axes(call, how, NULL);
}

/* ---- onnxruntime's norms of a residual sum ---- */

enum { SKIP_INPUT, SKIP_SKIP, SKIP_GAMMA };
enum { SKIP_OUTPUT, SKIP_MEAN, SKIP_INVERSE_DEVIATION, SKIP_SUM };

/* The output has the shape of `input` even where `skip` is the larger: onnxruntime compares only their last
 * two axes, and reads `skip` from its start, over and over. */
static mf_status skip_norm_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[SKIP_INPUT], *skip = call->in[SKIP_SKIP];
  MF_TRY(mf_require_type_in(call, SKIP_INPUT, MF_ORT_FLOATS));
  MF_TRY(mf_require_floats(call));
  MF_TRY(mf_require_rank(call, SKIP_INPUT, 2, 3));
  MF_TRY(mf_require_rank(call, SKIP_SKIP, 2, x->rank < 0 ? 3 : x->rank));
  call->out[SKIP_MEAN].type = call->out[SKIP_INVERSE_DEVIATION].type = MF_FLOAT32;
  if (x->rank < 0) return MF_OK;
  for (int back = 1; skip->rank >= 0 && back <= 2; back++)
    MF_TRY(mf_require_equal(call, x->dims[x->rank - back], skip->dims[skip->rank - back],
                            "the last two axes of input and skip"));
  for (int input = SKIP_GAMMA; input < call->input_count; input++)
    MF_TRY(MF_REQUIRE_SHAPE(call, input, input == SKIP_GAMMA ? "gamma" : "a bias", x->dims[x->rank - 1]));
  mf_shape_set(&call->out[SKIP_OUTPUT], x->rank, x->dims);
  mf_shape_set(&call->out[SKIP_SUM], x->rank, x->dims);
  for (int output = SKIP_MEAN; output <= SKIP_INVERSE_DEVIATION; output++)
    mf_shape_reduced(&call->out[output], x, 1U << (x->rank - 1), true);
  return MF_OK;
}

static bool skip_norm_axes(const mf_shape_call *call, mf_axis_map *map) {
  int rank = call->in[SKIP_INPUT]->rank;
  if (rank < 2 || !mf_axes_fit_first(call, map)) return false;
  for (int input = SKIP_SKIP; input < call->input_count; input++)
    for (int axis = 0; call->in[input] && axis < call->in[input]->rank; axis++)
      if (map->inputs[input][axis].label >= rank - 2) map->inputs[input][axis].role = MF_AXIS_SAME;
  mf_axes_reduced(map, SKIP_SUM, rank, 0, true);
  return true;
}

static mf_status normalize_sum(const mf_eval_call *call, const mf_tensor *beta, const mf_tensor *bias) {
  const mf_tensor *x = &call->in[SKIP_INPUT], *skip = &call->in[SKIP_SKIP], *y = &call->out[SKIP_OUTPUT];
  if (call->out[SKIP_MEAN].type || call->out[SKIP_INVERSE_DEVIATION].type)
    return mf_refuse(call, "onnxruntime does not compute the outputs mean and inv_std_var");
  int64_t period = mf_tensor_count(skip);
  if (period == 0) return mf_refuse(call, "skip is empty");
  for (int64_t i = 0, count = mf_tensor_count(x); i < count; i++)
    ((double *)y->data)[i] = ((const double *)x->data)[i] + ((const double *)skip->data)[i % period];
  mf_add_into(y, bias);
  if (call->out[SKIP_SUM].type) mf_tensor_copy(&call->out[SKIP_SUM], y);
  normalize_rows(y, y, x->shape[x->rank - 1],
                 (row_norm){.centre = beta != NULL, .epsilon = epsilon_of(call)});
  scale_and_shift(y, &call->in[SKIP_GAMMA], beta);
  return MF_OK;
}

static mf_status skip_layer_norm_eval(mf_eval_call *call) {
  return normalize_sum(call, &call->in[3], &call->in[4]);
}
static mf_status skip_rms_norm_eval(mf_eval_call *call) { return normalize_sum(call, NULL, &call->in[3]); }

/* ---- By channel, for inputs [N,C,...] ---- */

enum { SCALE_BY_CHANNEL_SINCE = 21 }; /* before this opset, GroupNormalization has one for each group */

/* Every input but the first, and every output but the first, has `size` elements. */
static mf_status require_vectors(mf_shape_call *call, mf_dim size) {
  for (int input = 0; input < call->input_count; input++) MF_TRY(mf_require_float(call, input));
  for (int input = 1; input < call->input_count; input++)
    MF_TRY(MF_REQUIRE_SHAPE(call, input, "a scale, bias or statistic", size));
  for (int output = 1; output < call->output_count; output++) {
    call->out[output].type = call->in[3]->type;
    MF_SHAPE_SET(&call->out[output], size);
  }
  return mf_shape_like_input(call);
}

static mf_dim channels_of(const mf_facts *x) {
  return x->rank < 0 ? mf_dim_unknown() : x->rank > 1 ? x->dims[1] : mf_dim_of(1);
}

static mf_status instance_norm_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 3, MF_MAX_RANK));
  return require_vectors(call, channels_of(call->in[0]));
}

static mf_status batch_norm_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 1, MF_MAX_RANK));
  return require_vectors(call, channels_of(call->in[0]));
}

static mf_status group_norm_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 2, MF_MAX_RANK));
  MF_TRY(mf_require_within(call, "num_groups", 1, INT32_MAX));
  mf_dim groups = mf_dim_of(mf_node_int(call->node, "num_groups")), channels = channels_of(call->in[0]), each;
  MF_TRY(mf_require_quotient(call, channels, groups, "the channels and num_groups", &each));
  return require_vectors(call, call->node->op->since < SCALE_BY_CHANNEL_SINCE ? groups : channels);
}

static bool channel_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (call->in[0]->rank < 2) return false;
  for (int input = 1; input < call->input_count; input++) MF_AXES_SET(map->inputs[input], 1);
  return mf_axes_like_input(call, map);
}

static bool group_norm_axes(const mf_shape_call *call, mf_axis_map *map) {
  if (call->in[0]->rank < 2 || !mf_axes_like_input(call, map)) return false;
  map->inputs[0][1].label = map->outputs[0][1].label = MF_AXIS_NONE;
  return true;
}

static bool scales_by_channel(const mf_node *node) {
  const mf_facts *x = &mf_node_input(node, 0)->facts;
  return mf_dim_is(channels_of(x), mf_node_int(node, "num_groups"));
}

/* The tensor as [N,parts,rest], to which a column broadcasts. */
static mf_tensor in_parts(const mf_tensor *x, int64_t parts) {
  return MF_RESHAPED(x, x->shape[0], parts, mf_span(x, 1, x->rank) / parts);
}

static mf_tensor as_column(const mf_tensor *vector) { return MF_RESHAPED(vector, vector->shape[0], 1); }

static void scale_channels(const mf_eval_call *call) {
  mf_tensor scale = as_column(&call->in[1]), bias = as_column(&call->in[2]);
  mf_tensor y = in_parts(call->out, scale.shape[0]);
  scale_and_shift(&y, &scale, &bias);
}

static mf_status normalize_groups(const mf_eval_call *call, int64_t groups) {
  row_norm how = {.centre = true, .epsilon = epsilon_of(call)};
  normalize_rows(call->out, call->in, in_parts(call->in, groups).shape[2], how);
  scale_channels(call);
  return MF_OK;
}

static mf_status instance_norm_eval(mf_eval_call *call) { return normalize_groups(call, call->in->shape[1]); }
static mf_status group_norm_eval(mf_eval_call *call) {
  return normalize_groups(call, mf_node_int(call->node, "num_groups"));
}

static bool has_one_output(const mf_node *node) { return node->output_count == 1; }

/* Measures the mean (statistic 0) or, once `data` is centred, the variance (1) of each channel, and updates
 * the running one. */
static mf_status measure_batch(const mf_eval_call *call, const mf_tensor *data, int statistic,
                               mf_tensor *out) {
  double count = (double)(data->shape[0] * data->shape[2]), momentum = mf_node_float(call->node, "momentum");
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 2, (int64_t[]){data->shape[1], 1}, out));
  MF_FOLD(double, out, data, total + (statistic ? x * x : x) / count);
  if (!call->out[1 + statistic].type) return MF_OK;
  mf_tensor before = as_column(&call->in[3 + statistic]), after = as_column(&call->out[1 + statistic]);
  MF_ZIP(double, &after, double, &before, out, (a * momentum + b * (1 - momentum)));
  return MF_OK;
}

static mf_status batch_norm_eval(mf_eval_call *call) {
  bool training = mf_node_int(call->node, "training_mode");
  if (!training && !has_one_output(call->node))
    return mf_decline(call, "outputs after the first have an evaluator only with training_mode");
  mf_tensor mean = as_column(&call->in[3]), variance = as_column(&call->in[4]);
  mf_tensor x = in_parts(call->in, mean.shape[0]), y = in_parts(call->out, mean.shape[0]);
  double epsilon = epsilon_of(call);
  if (training) MF_TRY(measure_batch(call, &x, 0, &mean));
  MF_ZIP(double, &y, double, &x, &mean, a - b);
  if (training) MF_TRY(measure_batch(call, &y, 1, &variance));
  MF_ZIP(double, &y, double, &y, &variance, a / sqrt(b + epsilon));
  scale_channels(call);
  return MF_OK;
}

/* ---- Formulas ---- */

typedef struct {
  mf_expr *y, *mean, *inverse_deviation;
} normalized;

/* The variance is summed around the mean, since the mean of squares would cancel against a large one. */
static normalized normalize(const mf_formula_call *call, mf_expr *x, unsigned axes, bool centre) {
  normalized n = {.mean = centre ? mf_mean(x, axes) : NULL};
  if (centre) x = MF_APPLY(SUB, x, n.mean);
  mf_expr *variance = MF_APPLY(ADD, mf_mean(MF_APPLY(MUL, x, x), axes), mf_node_float(call->node, "epsilon"));
  n.inverse_deviation = mf_reciprocal(call, MF_OF(SQRT, variance));
  n.y = MF_APPLY(MUL, x, n.inverse_deviation);
  return n;
}

static normalized normalize_from_axis(const mf_formula_call *call, bool centre) {
  const int rank = call->in[0]->layout.rank;
  return normalize(call, call->in[0], mf_axes_from(mf_node_axis(call->node, rank), rank), centre);
}

static void layer_norm_formula(const mf_formula_call *call) {
  const normalized n = normalize_from_axis(call, true);
  call->out[0] = mf_plus_input(call, MF_APPLY(MUL, n.y, call->in[1]), 2);
  call->out[1] = n.mean;
  call->out[2] = n.inverse_deviation;
}

static void rms_norm_formula(const mf_formula_call *call) {
  const normalized n = normalize_from_axis(call, false);
  call->out[0] = MF_APPLY(MUL, n.y, call->in[1]);
  if (call->shape->output_count > 1) call->out[1] = n.inverse_deviation;
}

/* The input after gamma is beta if the norm centres, and the next is a bias of the sum. */
static void write_skip_norm(const mf_formula_call *call, bool centre) {
  mf_expr *x = call->in[SKIP_INPUT], *sum = MF_APPLY(ADD, x, call->in[SKIP_SKIP]);
  if (!sum || mf_layout_count(&sum->layout) != mf_layout_count(&x->layout)) return;
  call->out[SKIP_SUM] = sum = mf_plus_input(call, sum, SKIP_GAMMA + 1 + centre);
  mf_expr *y =
      MF_APPLY(MUL, normalize(call, sum, 1U << (x->layout.rank - 1), centre).y, call->in[SKIP_GAMMA]);
  call->out[SKIP_OUTPUT] = centre ? mf_plus_input(call, y, SKIP_GAMMA + 1) : y;
}

static void skip_layer_norm_formula(const mf_formula_call *call) { write_skip_norm(call, true); }
static void skip_rms_norm_formula(const mf_formula_call *call) { write_skip_norm(call, false); }

/* x as [N,parts,rest], to which a column broadcasts. */
static mf_expr *parts_of(const mf_formula_call *call, mf_expr *x, int64_t parts) {
  const mf_layout *shape = &call->in[0]->layout;
  return MF_EXPR_RESHAPE(x, shape->shape[0], parts, mf_layout_count(shape) / shape->shape[0] / parts);
}

static mf_expr *column_of(const mf_formula_call *call, int input) {
  return MF_EXPR_RESHAPE(call->in[input], call->in[input]->layout.shape[0], 1);
}

static mf_expr *scaled_channels(const mf_formula_call *call, mf_expr *x) {
  x = parts_of(call, x, call->in[1]->layout.shape[0]);
  return MF_APPLY(ADD, MF_APPLY(MUL, x, column_of(call, 1)), column_of(call, 2));
}

static mf_expr *normalized_groups(const mf_formula_call *call, int64_t groups) {
  return scaled_channels(call, normalize(call, parts_of(call, call->in[0], groups), 1U << 2, true).y);
}

MF_FORMULA(instance_norm_formula, normalized_groups(call, x->layout.shape[1]))
MF_FORMULA(group_norm_formula, normalized_groups(call, mf_node_int(call->node, "num_groups")))

static void batch_norm_formula(const mf_formula_call *call) {
  if (mf_node_int(call->node, "training_mode")) return;
  mf_expr *deviation = MF_OF(SQRT, MF_APPLY(ADD, column_of(call, 4), mf_node_float(call->node, "epsilon")));
  mf_expr *x = MF_APPLY(SUB, parts_of(call, call->in[0], call->in[1]->layout.shape[0]), column_of(call, 3));
  call->out[0] =
      MF_APPLY(ADD, MF_APPLY(MUL, x, MF_APPLY(DIV, column_of(call, 1), deviation)), column_of(call, 2));
}

#define EPSILON MF_FLOAT_ATTR("epsilon", 1e-5F)
#define STASH_TYPE MF_INT_ATTR("stash_type", 1)
#define LAST_AXES(shape_, eval_)                                                                             \
  MF_ATTRS(MF_INT_ATTR("axis", -1, .axis_of = 1), EPSILON, STASH_TYPE),                                      \
      .shape = (shape_), .axes = layer_norm_axes, .eval = (eval_)
#define SKIP(eval_)                                                                                          \
  MF_ATTRS(MF_FLOAT_ATTR("epsilon", 1e-12F)), .shape = skip_norm_shape, .axes = skip_norm_axes,              \
                                              .eval = (eval_)
#define BATCH(...)                                                                                           \
  MF_ATTRS(MF_FLOAT_ATTR("momentum", 0.9F), __VA_ARGS__), .shape = batch_norm_shape, .axes = channel_axes,   \
                                                          .eval = batch_norm_eval,                           \
                                                          .formula = batch_norm_formula
#define GROUP(...)                                                                                           \
  MF_ATTRS(MF_ATTR("num_groups", INT, .required = true), __VA_ARGS__),                                       \
      .shape = group_norm_shape, .axes = group_norm_axes, .eval = group_norm_eval,                           \
      .formula = group_norm_formula

const mf_op mf_norm_ops[] = {
    /* onnxruntime registers these two in the standard domain. */
    {MF_OP("SimplifiedLayerNormalization", 1, 2, 2, 1, 2), LAST_AXES(ort_norm_shape, rms_norm_eval),
     .formula = rms_norm_formula},
    {MF_OP("LayerNormalization", 1, 2, 3, 1, 3), .flags = MF_OP_NONSTANDARD,
     LAST_AXES(ort_norm_shape, layer_norm_eval), .formula = layer_norm_formula},
    {MF_OP("LayerNormalization", 17, 2, 3, 1, 3), LAST_AXES(one_type_norm_shape, layer_norm_eval),
     .formula = layer_norm_formula},
    {MF_OP("RMSNormalization", 23, 2, 2, 1, 1), LAST_AXES(rms_norm_shape, rms_norm_eval),
     .formula = rms_norm_formula},
    {MF_MS_OP("SkipLayerNormalization", 3, 5, 1, 4), SKIP(skip_layer_norm_eval),
     .formula = skip_layer_norm_formula},
    {MF_MS_OP("SkipSimplifiedLayerNormalization", 3, 4, 1, 4), SKIP(skip_rms_norm_eval),
     .formula = skip_rms_norm_formula},
    {MF_OP("BatchNormalization", 9, 5, 5, 1, 5), BATCH(EPSILON), .means_newest = has_one_output},
    {MF_OP("BatchNormalization", 14, 5, 5, 1, 3), BATCH(EPSILON, MF_INT_ATTR("training_mode", 0)),
     .flags = MF_OP_FIXED_OUTPUTS},
    {MF_OP("InstanceNormalization", 6, 3, 3, 1, 1), MF_ATTRS(EPSILON), .shape = instance_norm_shape,
     .axes = channel_axes, .eval = instance_norm_eval, .formula = instance_norm_formula},
    {MF_OP("GroupNormalization", 18, 3, 3, 1, 1), GROUP(EPSILON), .means_newest = scales_by_channel},
    {MF_OP("GroupNormalization", SCALE_BY_CHANNEL_SINCE, 3, 3, 1, 1), GROUP(EPSILON, STASH_TYPE)},
    MF_END_OF_OPS};
