/* Conv and ConvTranspose, as matrix products with *columns*: for each channel and tap, the image's element
 * under every place of the window. */
#include "kernels/linear/wide.h"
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

/* The sizes of one group of one item of the batch. */
typedef struct {
  int64_t image_channels, grid_channels;
  int64_t pixels, places; /* in one channel of the image, and of the grid */
  int64_t depth;          /* the image's channels times the taps */
  /* [taps, places]: the pixel under each tap at each place, counted from 1. It is 0 in the padding. */
  mf_tensor sources;
  mf_tensor columns; /* [depth, places] */
} convolution;

/* Slides the window over an image whose pixels hold their own numbers. All channels share the answer. */
static mf_status find_sources(const mf_eval_call *call, const mf_window *window, const mf_tensor *image,
                              const mf_tensor *grid, mf_tensor *sources) {
  mf_tensor numbers;
  MF_TRY(mf_tensor_new(call->arena, MF_INT64, window->rank, image->shape + 2, &numbers, call->err));
  for (int64_t i = 0, count = mf_tensor_count(&numbers); i < count; i++) ((int64_t *)numbers.data)[i] = i + 1;
  int64_t shape[MF_MAX_RANK] = {window->taps};
  memcpy(shape + 1, grid->shape + 2, (size_t)window->rank * sizeof *shape);
  MF_TRY(mf_eval_scratch(call, MF_INT64, window->rank + 1, shape, sources));
  for (int64_t tap = 0; tap < window->taps; tap++) {
    mf_tensor from = numbers, to = mf_without_axis(sources, 0, tap);
    if (mf_window_tap(window, tap, &from, &to)) mf_tensor_copy(&to, &from);
  }
  return MF_OK;
}

static mf_status prepare(const mf_eval_call *call, const mf_tensor *image, const mf_tensor *grid,
                         convolution *c) {
  mf_window window;
  mf_dim sizes[MF_MAX_RANK];
  MF_TRY(read_window(call->shape, &window, sizes));
  int64_t groups = mf_node_int(call->node, "group");
  *c = (convolution){.image_channels = image->shape[1] / groups,
                     .grid_channels = grid->shape[1] / groups,
                     .pixels = mf_span(image, 2, image->rank),
                     .places = mf_span(grid, 2, grid->rank)};
  c->depth = c->image_channels * window.taps;
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 2, (int64_t[]){c->depth, c->places}, &c->columns));
  return find_sources(call, &window, image, grid, &c->sources);
}

/* The columns' padding is never written, and stays 0. */
static void copy_to_columns(const convolution *c, const double *image) {
  const int64_t *sources = c->sources.data, count = mf_tensor_count(&c->sources);
  double *columns = c->columns.data;
  for (int64_t channel = 0; channel < c->image_channels; channel++, image += c->pixels, columns += count)
    for (int64_t i = 0; i < count; i++)
      if (sources[i]) columns[i] = image[sources[i] - 1];
}

static void add_from_columns(const convolution *c, double *image) {
  const int64_t *sources = c->sources.data, count = mf_tensor_count(&c->sources);
  const double *columns = c->columns.data;
  for (int64_t channel = 0; channel < c->image_channels; channel++, image += c->pixels, columns += count)
    for (int64_t i = 0; i < count; i++)
      if (sources[i]) image[sources[i] - 1] += columns[i];
}

/* One group at a time, so that the columns of a depthwise convolution stay in the cache. */
static mf_status convolve(const mf_eval_call *call) {
  bool transposed = is_transposed(call->node);
  const mf_tensor *image = transposed ? call->out : call->in, *grid = transposed ? call->in : call->out;
  convolution c;
  MF_TRY(prepare(call, image, grid, &c));
  int64_t groups = mf_node_int(call->node, "group");
  mf_tensor weights = MF_RESHAPED(&call->in[WEIGHTS], groups, c.grid_channels, c.depth);
  if (transposed) {
    mf_tensor flipped = mf_swap_axes(&weights, 1, 2);
    MF_TRY(mf_tensor_as(call->arena, &flipped, MF_FLOAT64, &weights, call->err));
  }
  const mf_wide_product *multiply = mf_wide_product_best();
  for (int64_t part = 0; part < image->shape[0] * groups; part++) {
    double *pixels = (double *)image->data + part * c.image_channels * c.pixels;
    double *points = (double *)grid->data + part * c.grid_channels * c.places;
    const double *filters = (const double *)weights.data + part % groups * weights.strides[0];
    if (transposed) {
      memset(c.columns.data, 0, mf_tensor_bytes(&c.columns));
      multiply->floats(c.columns.data, filters, points, c.depth, c.grid_channels, c.places);
      add_from_columns(&c, pixels);
    } else {
      copy_to_columns(&c, pixels);
      multiply->floats(points, filters, c.columns.data, c.grid_channels, c.depth, c.places);
    }
  }
  return MF_OK;
}

static mf_status conv_eval(mf_eval_call *call) {
  const mf_tensor *y = call->out;
  if (mf_tensor_count(&call->in[WEIGHTS]) > 0) MF_TRY(convolve(call));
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
