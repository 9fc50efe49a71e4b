/* Resize. Interpolation is separable, so the axes are resampled one after another. */
#include "ops/core/arithmetic.h"

enum { DATA, ROI, SCALES, SIZES };

enum { NEAREST, LINEAR, CUBIC };
static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
enum { STRETCH, NOT_LARGER, NOT_SMALLER };
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, TF_NEAREST };
static const char *const transformations[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
    "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};

static int transformation_of(const mf_node *node) {
  return mf_node_choice(node, "coordinate_transformation_mode", transformations);
}

/* ---- Sizes ---- */

/* Each array has one entry for each of the `count` axes that the node names. */
typedef struct {
  int count, axes[MF_MAX_RANK];
  mf_dim sizes[MF_MAX_RANK];
  double scales[MF_MAX_RANK]; /* meaningful where the sizes are fixed */
} plan;

static mf_status read_axes(const mf_shape_call *call, plan *p) {
  const mf_attr *given = mf_node_attr(call->node, "axes");
  int rank = call->in[DATA]->rank;
  unsigned set;
  if (given) MF_TRY(mf_require_axes(call, given->ints, given->count, rank, &set));
  p->count = given ? given->count : rank;
  for (int i = 0; i < p->count; i++) {
    p->axes[i] = given ? (int)(given->ints[i] + rank) % rank : i;
    p->sizes[i] = mf_dim_unknown();
    p->scales[i] = 1;
  }
  return MF_OK;
}

static mf_dim whole_size(double size) {
  return size >= 0 && size < 0x1p62 ? mf_dim_of((int64_t)size) : mf_dim_unknown();
}

/* A fixed size is scaled in float32, as by onnx and onnxruntime: 10 times 0.7f is then 7. */
static mf_status plan_by_scales(const mf_shape_call *call, plan *p) {
  mf_tensor scales;
  if (call->tensors)
    scales = call->tensors[SCALES];
  else if (!call->in[SCALES]->constant ||
           mf_constant_read(call->in[SCALES]->constant, &scales, call->err) != MF_OK)
    return MF_OK;
  for (int i = 0; i < p->count; i++) {
    double scale = p->scales[i] = mf_tensor_float(&scales, i * scales.strides[0]);
    if (!(scale > 0 && scale < 0x1p31)) return mf_refuse(call, "a scale is %g, which is out of range", scale);
    mf_dim size = call->in[DATA]->dims[p->axes[i]];
    if (scale == floor(scale))
      p->sizes[i] = mf_dim_mul(call->sizes, size, mf_dim_of((int64_t)scale));
    else if (mf_dim_is_fixed(size))
      p->sizes[i] = whole_size((float)(scale * (double)size.constant));
  }
  return MF_OK;
}

static mf_status plan_by_sizes(const mf_shape_call *call, plan *p) {
  mf_dim wanted[MF_MAX_RANK];
  if (mf_input_dims(call, SIZES, wanted, MF_MAX_RANK) != p->count) return MF_OK;
  int policy = mf_node_choice(call->node, "keep_aspect_ratio_policy", policies);
  bool fixed = true;
  double common = NAN;
  for (int i = 0; i < p->count; i++) {
    mf_dim size = call->in[DATA]->dims[p->axes[i]];
    if (policy <= STRETCH) p->sizes[i] = wanted[i];
    if (!mf_dim_is_fixed(size) || !mf_dim_is_fixed(wanted[i])) {
      fixed = false;
      continue;
    }
    if (wanted[i].constant < 0 || (size.constant == 0 && wanted[i].constant > 0))
      return mf_refuse(call, "cannot resize %" PRId64 " elements to %" PRId64, size.constant,
                       wanted[i].constant);
    p->scales[i] = size.constant ? (double)wanted[i].constant / (double)size.constant : 1;
    common = (policy == NOT_LARGER ? fmin : fmax)(common, p->scales[i]);
  }
  for (int i = 0; fixed && policy > STRETCH && i < p->count; i++) {
    p->scales[i] = common;
    p->sizes[i] = whole_size(common * (double)call->in[DATA]->dims[p->axes[i]].constant + 0.5);
  }
  return MF_OK;
}

/* An empty tensor stands for an absent one. */
static bool is_given(const mf_shape_call *call, int input) {
  return call->in[input] && mf_facts_count(call->in[input]) != 0;
}

/* The input's rank must be known. */
static mf_status make_plan(const mf_shape_call *call, plan *p) {
  MF_TRY(read_axes(call, p));
  if (transformation_of(call->node) == CROP && is_given(call, ROI))
    MF_TRY(MF_REQUIRE_SHAPE(call, ROI, "roi", mf_dim_of(2 * (int64_t)p->count)));
  if (is_given(call, SCALES) == is_given(call, SIZES)) {
    bool may_be_empty = is_given(call, SCALES) &&
                        (mf_facts_count(call->in[SCALES]) < 0 || mf_facts_count(call->in[SIZES]) < 0);
    return may_be_empty ? MF_OK : mf_refuse(call, "exactly one of scales and sizes must be given");
  }
  bool by_sizes = is_given(call, SIZES);
  MF_TRY(
      MF_REQUIRE_SHAPE(call, by_sizes ? SIZES : SCALES, by_sizes ? "sizes" : "scales", mf_dim_of(p->count)));
  return by_sizes ? plan_by_sizes(call, p) : plan_by_scales(call, p);
}

static mf_status resize_shape(mf_shape_call *call) {
  MF_TRY(mf_require_choice(call, "mode", modes));
  MF_TRY(mf_require_choice(call, "nearest_mode", roundings));
  MF_TRY(mf_require_choice(call, "keep_aspect_ratio_policy", policies));
  MF_TRY(mf_require_choice(call, "coordinate_transformation_mode", transformations));
  MF_TRY(mf_require_integer(call, SIZES));
  if (call->in[DATA]->rank < 0) return MF_OK;
  plan p;
  MF_TRY(make_plan(call, &p));
  MF_TRY(mf_shape_like_input(call));
  for (int i = 0; i < p.count; i++) call->out->dims[p.axes[i]] = p.sizes[i];
  return MF_OK;
}

/* An axis has a label if the node leaves it out or scales it by 1. A size that is stated ties its axis. */
static bool resize_axes(const mf_shape_call *call, mf_axis_map *map) {
  plan p;
  if (make_plan(call, &p) != MF_OK || !mf_axes_like_input(call, map)) return false;
  bool by_scales = !is_given(call, SIZES) && transformation_of(call->node) != CROP;
  for (int i = 0; i < p.count; i++)
    if (!by_scales || p.scales[i] != 1 || mf_dim_is_unknown(p.sizes[i]))
      map->inputs[DATA][p.axes[i]].label = map->outputs[0][p.axes[i]].label = MF_AXIS_NONE;
  return true;
}

static bool transformation_survives(const mf_node *node) { return transformation_of(node) != TF_NEAREST; }

/* ---- Resampling one axis ---- */

typedef struct {
  int mode, rounding, transformation;
  bool exclude_outside;
  double cubic, scale, start, end; /* the last two bound the region of interest */
  double squeeze;                  /* below 1, widens the filter against aliasing */
  int64_t from, to;                /* the sizes */
} resampling;

static double source_of(const resampling *r, double at) {
  double last = (double)(r->from - 1), steps = (double)(r->to - 1), centred = (at + 0.5) / r->scale - 0.5;
  switch (r->transformation) {
  case SYMMETRIC: return centred + ((double)r->from - (double)r->to / r->scale) / 2;
  case PYTORCH: return r->to > 1 ? centred : 0;
  case ALIGN_CORNERS: return r->to > 1 ? at * last / steps : 0;
  case ASYMMETRIC: return at / r->scale;
  case CROP:
    return r->start * last + (r->end - r->start) * last * (r->to > 1 ? at : 1) / (r->to > 1 ? steps : 2);
  case TF_NEAREST: return (at + 0.5) / r->scale;
  default: return centred;
  }
}

/* Scales are float32, so a source that misses a tie by less than its precision is meant to be one. */
static double nearest_to(const resampling *r, double source) {
  if (fabs(source) < 0x1p22) source = (float)source;
  switch (r->rounding) {
  case PREFER_FLOOR: return ceil(source - 0.5);
  case PREFER_CEIL: return floor(source + 0.5);
  case FLOOR: return floor(source);
  default: return ceil(source);
  }
}

static double filter(const resampling *r, double distance) {
  double x = fabs(distance) * r->squeeze, a = r->cubic;
  if (r->mode != CUBIC) return fmax(1 - x, 0);
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/* Writes position `at` of y's axis. Past its ends, x repeats its edges. */
static void resample(const resampling *r, const mf_tensor *y, const mf_tensor *x, int axis, int64_t at,
                     double outside) {
  mf_tensor to = mf_tensor_slice(y, axis, at, 1);
  double source = source_of(r, (double)at), total = 0;
  if (r->transformation == CROP && !(source >= 0 && source <= (double)(r->from - 1))) {
    mf_fill(&to, outside);
    return;
  }
  if (r->mode == NEAREST) source = fmin(fmax(nearest_to(r, source), 0), (double)(r->from - 1));
  double reach = (r->mode == CUBIC ? 2 : 1) / r->squeeze;
  for (int64_t index = (int64_t)floor(source - reach) + 1; (double)index < source + reach; index++) {
    int64_t inside = mf_min(mf_max(index, 0), r->from - 1);
    double weight = r->exclude_outside && inside != index ? 0 : filter(r, (double)index - source);
    mf_tensor from = mf_tensor_slice(x, axis, inside, 1);
    if (weight != 0) MF_ZIP(double, &to, double, &to, &from, a + weight * b);
    total += weight;
  }
  mf_tensor divisor = mf_tensor_over(&total, MF_FLOAT64, 0, NULL);
  if (total != 1 && total != 0) MF_ZIP(double, &to, double, &to, &divisor, a / b);
}

static mf_status resize_axis(const mf_eval_call *call, const plan *p, int i, mf_tensor *data) {
  const mf_node *node = call->node;
  int axis = p->axes[i];
  resampling r = {mf_node_choice(node, "mode", modes),
                  mf_node_choice(node, "nearest_mode", roundings),
                  transformation_of(node),
                  mf_node_int(node, "exclude_outside"),
                  mf_node_float(node, "cubic_coeff_a"),
                  p->scales[i],
                  .end = 1,
                  .squeeze = 1,
                  .from = data->shape[axis],
                  .to = p->sizes[i].constant};
  if (r.mode != NEAREST && mf_node_int(node, "antialias")) r.squeeze = fmin(r.scale, 1);
  if (r.transformation == CROP && is_given(call->shape, ROI)) {
    r.start = mf_tensor_float(&call->in[ROI], i);
    r.end = mf_tensor_float(&call->in[ROI], p->count + i);
  }
  if (r.scale == 1 && r.start == 0 && r.end == 1) return MF_OK;
  mf_tensor given = *data, wanted = *data;
  wanted.shape[axis] = r.to;
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, wanted.rank, wanted.shape, data));
  for (int64_t at = 0; at < r.to; at++)
    resample(&r, data, &given, axis, at, mf_node_float(node, "extrapolation_value"));
  return MF_OK;
}

static mf_status resize_eval(mf_eval_call *call) {
  plan p;
  mf_tensor data;
  MF_TRY(make_plan(call->shape, &p));
  MF_TRY(mf_eval_floats(call, DATA, &data));
  for (int i = 0; i < p.count; i++) MF_TRY(resize_axis(call, &p, i, &data));
  if (call->out->type == MF_FLOAT64) {
    mf_tensor_copy(call->out, &data);
    return MF_OK;
  }
  for (int64_t i = 0, count = mf_tensor_count(&data); i < count; i++)
    mf_tensor_set_int(call->out, i, mf_saturate_to(call->shape->out->type, mf_tensor_float(&data, i)));
  return MF_OK;
}

#define RESIZE(since, least_inputs)                                                                          \
  MF_OP("Resize", since, least_inputs, 4, 1, 1),                                                             \
      MF_ROLES(MF_ROLE(ROI, SCALES), MF_ROLE(SCALES, SCALES), MF_OPERAND(SIZES, INTEGERS, SIZES)),           \
      .kind = MF_KIND_RESIZE, .shape = resize_shape, .axes = resize_axes, .eval = resize_eval
#define COMMON_ATTRS                                                                                         \
  MF_STRING_ATTR("coordinate_transformation_mode", "half_pixel"), MF_FLOAT_ATTR("cubic_coeff_a", -0.75F),    \
      MF_INT_ATTR("exclude_outside", 0), MF_FLOAT_ATTR("extrapolation_value", 0),                            \
      MF_STRING_ATTR("mode", "nearest"), MF_STRING_ATTR("nearest_mode", "round_prefer_floor")

const mf_op mf_resize_ops[] = {
    {RESIZE(11, 3), MF_ATTRS(COMMON_ATTRS), .means_newest = transformation_survives},
    {RESIZE(13, 1), MF_ATTRS(COMMON_ATTRS)},
    {RESIZE(18, 1), MF_ATTRS(COMMON_ATTRS, MF_INT_ATTR("antialias", 0), MF_ATTR("axes", INTS, .axis_of = 1),
                             MF_STRING_ATTR("keep_aspect_ratio_policy", "stretch"))},
    MF_END_OF_OPS};
