/* Conv and ConvTranspose, as matrix products with *columns*: for each channel and tap, the image's element
 * under every place of the window. */
#include "ops/standard/window.h"

enum { DATA, WEIGHTS, BIAS };

static bool is_transposed(const mf_node *node) { return strcmp(node->op_type, "ConvTranspose") == 0; }

/* Weights are [M,C/group,...], or [C,M/group,...] if transposed. */
static mf_status check_channels(const mf_shape_call *call, mf_dim *outputs) {
  const mf_dim *weights = call->in[WEIGHTS]->dims;
  mf_dim groups = mf_dim_of(mf_node_int(call->node, "group")), each;
  mf_dim grouped = mf_dim_mul(call->sizes, weights[1], groups);
  if (call->tensors && mf_dim_is_unknown(grouped)) return mf_refuse(call, "group is too large");
  bool transposed = is_transposed(call->node);
  MF_TRY(mf_require_quotient(call, weights[0], groups, "the weights' first axis and group", &each));
  MF_TRY(mf_require_equal(call, call->in[DATA]->dims[1], transposed ? weights[0] : grouped,
                          "the channels of the input and of the weights"));
  *outputs = transposed ? grouped : weights[0];
  return MF_REQUIRE_SHAPE(call, BIAS, "the bias", *outputs);
}

static mf_status read_window(const mf_shape_call *call, mf_window *window, mf_dim *sizes) {
  return mf_window_read(call, call->in[WEIGHTS]->dims + 2, is_transposed(call->node), window, sizes);
}

static mf_status conv_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[DATA], *weights = call->in[WEIGHTS];
  MF_TRY(mf_require_floats(call));
  MF_TRY(mf_require_within(call, "group", 1, INT32_MAX));
  MF_TRY(mf_require_rank(call, DATA, 3, MF_MAX_RANK));
  mf_shape_set_rank(call->out, x->rank);
  if (x->rank < 0) return MF_OK;
  call->out->dims[0] = x->dims[0];
  MF_TRY(mf_require_rank(call, WEIGHTS, x->rank, x->rank));
  if (weights->rank < 0) return MF_OK;
  MF_TRY(check_channels(call, &call->out->dims[1]));
  for (int axis = 2; axis < x->rank; axis++)
    if (!mf_dim_is_fixed(weights->dims[axis]) && !mf_node_attr(call->node, "kernel_shape")) return MF_OK;
  mf_window window;
  return read_window(call, &window, call->out->dims + 2);
}

/* Channels have labels only where there is one group, or one for each channel. */
static bool conv_axes(const mf_shape_call *call, mf_axis_map *map) {
  enum { BATCH, INPUTS, OUTPUTS };
  bool one_group = mf_node_int(call->node, "group") == 1, transposed = is_transposed(call->node);
  int inputs = one_group ? INPUTS : MF_AXIS_NONE, outputs = one_group ? OUTPUTS : MF_AXIS_NONE;
  if (call->in[DATA]->rank < 3 || call->in[WEIGHTS]->rank < 3) return false;
  int64_t groups = mf_node_int(call->node, "group");
  bool is_depthwise = !one_group && mf_dim_is(call->in[DATA]->dims[1], groups) &&
                      mf_dim_is(call->in[WEIGHTS]->dims[0], groups) &&
                      mf_dim_is(call->in[WEIGHTS]->dims[1], 1);
  if (is_depthwise) inputs = outputs = INPUTS;
  mf_axes_labels(map, one_group ? 3 : 1 + is_depthwise);
  MF_AXES_SET(map->inputs[DATA], BATCH, inputs);
  MF_AXES_SET(map->inputs[WEIGHTS], transposed ? inputs : outputs, transposed ? outputs : inputs);
  if (is_depthwise) map->inputs[WEIGHTS][1].label = MF_AXIS_NONE;
  MF_AXES_SET(map->inputs[BIAS], outputs);
  MF_AXES_SET(map->outputs[0], BATCH, outputs);
  map->output_ranks[0] = call->in[DATA]->rank;
  return true;
}

/* One item of the batch. */
typedef struct {
  mf_window window;
  mf_tensor image;
  mf_tensor columns;          /* [image channels, taps, the grid's spatial axes] */
  mf_tensor weights;          /* [group, grid channels / group, image channels / group * taps] */
  mf_tensor matrices, points; /* the columns and the grid, as one matrix for each group */
} convolution;

static mf_status prepare(const mf_eval_call *call, const mf_tensor *image, const mf_tensor *grid,
                         convolution *c) {
  mf_dim sizes[MF_MAX_RANK];
  MF_TRY(read_window(call->shape, &c->window, sizes));
  int64_t groups = mf_node_int(call->node, "group"), places = mf_span(grid, 2, grid->rank),
          shape[MF_MAX_RANK];
  memcpy(shape, grid->shape, sizeof shape);
  shape[0] = image->shape[1];
  shape[1] = c->window.taps;
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, grid->rank, shape, &c->columns));
  int64_t depth = shape[0] / groups * shape[1];
  c->weights = MF_RESHAPED(&call->in[WEIGHTS], groups, grid->shape[1] / groups, depth);
  c->matrices = MF_RESHAPED(&c->columns, groups, depth, places);
  c->points = MF_RESHAPED(grid, groups, grid->shape[1] / groups, places);
  return MF_OK;
}

/* Copies the image into the columns, or else adds the columns to the image. */
static void exchange(const convolution *c, bool to_columns) {
  mf_tensor by_tap = mf_swap_axes(&c->columns, 0, 1);
  for (int64_t tap = 0; tap < c->window.taps; tap++) {
    mf_tensor image = c->image, column = mf_tensor_slice(&by_tap, 0, tap, 1);
    if (!mf_window_tap(&c->window, tap, &image, &column)) continue;
    if (to_columns)
      mf_tensor_copy(&column, &image);
    else
      mf_add_into(&image, &column);
  }
}

static mf_status conv_eval(mf_eval_call *call) {
  bool transposed = is_transposed(call->node);
  const mf_tensor *y = call->out, *image = transposed ? y : call->in, *grid = transposed ? call->in : y;
  convolution c;
  MF_TRY(prepare(call, image, grid, &c));
  if (transposed) {
    mf_tensor flipped = mf_swap_axes(&c.weights, 1, 2);
    MF_TRY(mf_tensor_as(call->arena, &flipped, MF_FLOAT64, &c.weights, call->err));
  }
  for (int64_t item = 0; item < y->shape[0] && mf_tensor_count(&c.columns) > 0; item++) {
    c.image = mf_tensor_slice(image, 0, item, 1);
    c.points.data = mf_tensor_slice(grid, 0, item, 1).data;
    if (transposed) {
      mf_fill(&c.columns, 0);
      MF_TRY(mf_multiply(call, &c.matrices, &c.weights, &c.points));
    }
    exchange(&c, !transposed);
    if (!transposed) MF_TRY(mf_multiply(call, &c.points, &c.weights, &c.matrices));
  }
  mf_tensor channels = MF_RESHAPED(y, y->shape[0], y->shape[1], mf_span(y, 2, y->rank));
  mf_tensor bias = MF_RESHAPED(&call->in[BIAS], y->shape[1], 1);
  mf_add_into(&channels, &bias);
  return MF_OK;
}

#define CONV(name)                                                                                           \
  MF_OP(name, 1, 2, 3, 1, 1), .flags = MF_OP_HEAVY, .shape = conv_shape, .axes = conv_axes, .eval = conv_eval
#define COMMON_ATTRS MF_CONV_ATTRS(MF_SIZE_OF(DATA, 1))

const mf_op mf_conv_ops[] = {{CONV("Conv"), MF_ATTRS(COMMON_ATTRS), .traits = MF_TRAIT_CONVOLUTION},
                             {CONV("ConvTranspose"), MF_ATTRS(COMMON_ATTRS, MF_ATTR("output_padding", INTS),
                                                              MF_ATTR("output_shape", INTS))},
                             MF_END_OF_OPS};
