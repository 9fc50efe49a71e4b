/* Ops that make a tensor from attributes and sizes: constants, shapes, ranges and random numbers. */
#include "ops/core/formula.h"
#include "ops/infer/inference.h"

#include <math.h>
#include <string.h>

/* ---- Constant ---- */

static mf_constant *constant_of(mf_arena *arena, const mf_attr *attr) {
  if (attr->kind == MF_ATTR_TENSOR) return attr->tensor;
  mf_tensor values = mf_attr_numbers(attr);
  return mf_constant_new(arena, values.type, &values);
}

static mf_status constant_shape(mf_shape_call *call) {
  if (call->node->attrs.count != 1) return mf_refuse(call, "needs exactly one attribute");
  const mf_attr *attr = call->node->attrs.items;
  if (attr->kind == MF_ATTR_STRING || attr->kind == MF_ATTR_STRINGS) {
    call->out->type = MF_STRING;
    mf_shape_set(call->out, attr->kind == MF_ATTR_STRINGS, (mf_dim[]){mf_dim_of(attr->count)});
    return MF_OK;
  }
  bool lasting = call->inference && !call->inference->trial;
  mf_constant *constant = constant_of(lasting ? &call->inference->model->arena : call->scratch, attr);
  if (!constant) return mf_fail_memory(call->err);
  *call->out = mf_constant_shape(call->scratch, constant);
  return MF_OK;
}

static mf_status constant_eval(mf_eval_call *call) {
  return mf_constant_read(call->shape->out->constant, call->out, call->err);
}

/* ---- ConstantOfShape ---- */

static mf_status fill_value(const mf_shape_call *call, mf_tensor *value) {
  static const float zero = 0;
  const mf_attr *attr = mf_node_attr(call->node, "value");
  if (attr && mf_constant_count(attr->tensor) != 1) return mf_refuse(call, "its value must have one element");
  if (attr) MF_TRY(mf_constant_read(attr->tensor, value, call->err));
  *value = mf_tensor_over(attr ? value->data : (void *)&zero, attr ? value->type : MF_FLOAT32, 0, NULL);
  return MF_OK;
}

static mf_status constant_of_shape_shape(mf_shape_call *call) {
  mf_tensor value;
  MF_TRY(fill_value(call, &value));
  MF_TRY(mf_require_integer(call, 0));
  MF_TRY(mf_require_rank(call, 0, 1, 1));
  mf_shape *out = call->out;
  out->type = value.type;
  int rank = mf_input_dims(call, 0, out->dims, MF_MAX_RANK);
  if (rank < 0) return MF_OK;
  out->rank = rank;
  for (int axis = 0; axis < rank; axis++) MF_TRY(mf_require_size(call, out->dims[axis]));
  int64_t count = mf_shape_count(out);
  if (call->tensors || count < 0 || count > MF_MAX_ELEMENTS || mf_type_wide(value.type) != MF_INT64 ||
      value.type == MF_UINT64)
    return MF_OK;
  mf_dim *elements = MF_NEW(call->scratch, mf_dim, count);
  for (int i = 0; elements && i < count; i++) elements[i] = mf_dim_of(mf_tensor_int(&value, 0));
  out->elements = elements;
  return MF_OK;
}

static mf_status constant_of_shape_eval(mf_eval_call *call) {
  mf_tensor value;
  MF_TRY(fill_value(call->shape, &value));
  mf_tensor_broadcast(&value, call->out->rank, call->out->shape, &value);
  mf_tensor_copy(call->out, &value);
  return MF_OK;
}

static void constant_of_shape_formula(const mf_formula_call *call) {
  mf_tensor value;
  if (fill_value(call->shape, &value) == MF_OK) call->out[0] = mf_number(call, mf_tensor_float(&value, 0));
}

/* ---- Shape and Size ---- */

static int clamped_axis(int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static mf_status shape_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  call->out->type = MF_INT64;
  mf_shape_set_rank(call->out, 1);
  if (x->rank < 0) return MF_OK;
  const mf_attr *last = mf_node_find_attr(call->node, "end");
  int start = clamped_axis(mf_node_int(call->node, "start"), x->rank);
  int end = last ? clamped_axis(last->i, x->rank) : x->rank;
  call->out->dims[0] = mf_dim_of(end > start ? end - start : 0);
  call->out->elements = x->dims + start;
  return MF_OK;
}

static mf_status size_shape(mf_shape_call *call) {
  const mf_facts *x = call->in[0];
  call->out->type = MF_INT64;
  call->out->rank = 0;
  if (x->rank < 0) return MF_OK;
  call->out->elements = mf_arena_copy(
      call->scratch, (mf_dim[]){mf_dims_product(call->sizes, x->dims, x->rank)}, 1, sizeof(mf_dim));
  return call->out->elements ? MF_OK : mf_fail_memory(call->err);
}

/* For both: the shape rule has found the result already. */
static mf_status elements_eval(mf_eval_call *call) {
  MF_TRY(mf_eval_allocate(call, 0));
  int64_t *out = call->out->data;
  for (int64_t i = 0; i < mf_tensor_count(call->out); i++) out[i] = call->shape->out->elements[i].constant;
  return MF_OK;
}

/* ---- Range ---- */

static mf_status float_range_shape(mf_shape_call *call) {
  double bounds[3];
  for (int i = 0; i < 3; i++)
    if (mf_input_number(call, i, &bounds[i]) != 1) return MF_OK;
  if (bounds[2] == 0) return mf_refuse(call, "its step is 0");
  /* As in onnxruntime: the span in the inputs' type, the division in float64. */
  mf_type type = call->in[0]->type == MF_FLOAT64 ? MF_FLOAT64 : MF_FLOAT32;
  double count = ceil(mf_round_to(type, bounds[1] - bounds[0]) / bounds[2]);
  if (count < 0x1p62) call->out->dims[0] = mf_dim_of(count > 0 ? (int64_t)count : 0);
  return MF_OK;
}

static mf_status range_shape(mf_shape_call *call) {
  MF_TRY(mf_require_same_type(call, MF_ALL_INPUTS));
  for (int i = 0; i < 3; i++) {
    MF_TRY(mf_require_rank(call, i, 0, 1));
    if (call->in[i]->rank == 1)
      MF_TRY(mf_require_equal(call, call->in[i]->dims[0], mf_dim_of(1), "a bound's size and 1"));
  }
  mf_shape_set_rank(call->out, 1);
  if (mf_type_is_float(call->in[0]->type)) return float_range_shape(call);
  mf_dim start, limit;
  int64_t step;
  if (mf_input_dims(call, 0, &start, 1) != 1 || mf_input_dims(call, 1, &limit, 1) != 1 ||
      mf_input_ints(call, 2, &step, 1) != 1)
    return MF_OK;
  if (step == 0) return mf_refuse(call, "its step is 0");
  mf_dim count = call->out->dims[0] = mf_steps_between(call->sizes, start, limit, step);
  if (call->tensors || !mf_dim_is_fixed(count) || count.constant > MF_MAX_ELEMENTS) return MF_OK;
  mf_dim *elements = MF_NEW(call->scratch, mf_dim, count.constant);
  for (int i = 0; elements && i < count.constant; i++)
    elements[i] = i ? mf_dim_add(call->sizes, elements[i - 1], mf_dim_of(step)) : start;
  call->out->elements = elements;
  return MF_OK;
}

static mf_status range_eval(mf_eval_call *call) {
  const mf_tensor *start = &call->in[0], *step = &call->in[2];
  for (int64_t i = 0; i < call->out->shape[0]; i++)
    if (start->type == MF_INT64)
      ((int64_t *)call->out->data)[i] = *(int64_t *)start->data + i * *(int64_t *)step->data;
    else
      ((double *)call->out->data)[i] = *(double *)start->data + (double)i * *(double *)step->data;
  return MF_OK;
}

static void range_formula(const mf_formula_call *call) {
  mf_expr *steps =
      MF_APPLY(MUL, mf_expr_positions(call->exprs, call->shape->out->dims[0].constant), call->in[2]);
  call->out[0] = MF_APPLY(ADD, mf_gives_integers(call) ? mf_expr_as(steps, MF_INT64) : steps, call->in[0]);
}

/* ---- Ops with a `dtype` ---- */

static mf_status take_dtype(mf_shape_call *call) {
  const mf_attr *dtype = mf_node_attr(call->node, "dtype");
  if (!dtype) return MF_OK;
  if (dtype->i < 1 || dtype->i > INT8_MAX || !mf_type_wide((mf_type)dtype->i))
    return mf_refuse(call, "its dtype is no type of number");
  call->out->type = (mf_type)dtype->i;
  return MF_OK;
}

static mf_status like_input_shape(mf_shape_call *call) {
  MF_TRY(take_dtype(call));
  return mf_shape_like_input(call);
}

static mf_status random_shape(mf_shape_call *call) {
  const mf_attr *sizes = mf_node_attr(call->node, "shape");
  mf_shape_set_rank(call->out, sizes->count);
  for (int axis = 0; axis < call->out->rank; axis++) call->out->dims[axis] = mf_dim_of(sizes->ints[axis]);
  return take_dtype(call);
}

static mf_status multinomial_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 2, 2));
  MF_SHAPE_SET(call->out, call->in[0]->rank < 0 ? mf_dim_unknown() : call->in[0]->dims[0],
               mf_dim_of(mf_node_int(call->node, "sample_size")));
  return take_dtype(call);
}

static mf_status eye_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 0, 2, 2));
  return like_input_shape(call);
}

static mf_status eye_eval(mf_eval_call *call) {
  const mf_tensor *out = call->out;
  int64_t shift = mf_node_int(call->node, "k");
  MF_TRY(mf_eval_allocate(call, 0));
  memset(out->data, 0, mf_tensor_bytes(out));
  for (int64_t row = 0; row < out->shape[0]; row++)
    if (shift >= -row && shift < out->shape[1] - row)
      mf_tensor_set_int(out, row * out->shape[1] + row + shift, 1);
  return MF_OK;
}

#define CONSTANT .flags = MF_OP_MOVES, .shape = constant_shape, .eval = constant_eval
#define SHAPE .flags = MF_OP_READS_SHAPE, .shape = shape_shape, .eval = elements_eval
#define RANGE                                                                                                \
  .kind = MF_KIND_RANGE,                                                                                     \
  MF_ROLES(MF_OPERAND(0, BOUND, STARTS), MF_OPERAND(1, BOUND, ENDS), MF_ROLE(2, BOUND)),                     \
  .shape = range_shape, .eval = range_eval, .formula = range_formula
#define SEED MF_ATTR("seed", FLOAT)
#define NORMAL SEED, MF_FLOAT_ATTR("mean", 0), MF_FLOAT_ATTR("scale", 1)
#define UNIFORM SEED, MF_FLOAT_ATTR("low", 0), MF_FLOAT_ATTR("high", 1)
#define OWN_SHAPE MF_INT_ATTR("dtype", MF_FLOAT32), MF_ATTR("shape", INTS, .required = true)

const mf_op mf_source_ops[] = {
    {MF_OP("Constant", 1, 0, 0, 1, 1), MF_ATTRS(MF_ATTR("value", TENSOR)), CONSTANT},
    {MF_OP("Constant", 12, 0, 0, 1, 1),
     MF_ATTRS(MF_ATTR("value", TENSOR), MF_ATTR("value_int", INT), MF_ATTR("value_ints", INTS),
              MF_ATTR("value_float", FLOAT), MF_ATTR("value_floats", FLOATS), MF_ATTR("value_string", STRING),
              MF_ATTR("value_strings", STRINGS)),
     CONSTANT},
    {MF_OP("ConstantOfShape", 9, 1, 1, 1, 1), MF_ATTRS(MF_ATTR("value", TENSOR)), .kind = MF_KIND_FILL,
     MF_ROLES(MF_OPERAND(0, SHAPE, SIZES)), .shape = constant_of_shape_shape, .eval = constant_of_shape_eval,
     .formula = constant_of_shape_formula},
    {MF_OP("Shape", 1, 1, 1, 1, 1), SHAPE},
    {MF_OP("Shape", 15, 1, 1, 1, 1),
     MF_ATTRS(MF_INT_ATTR("start", 0, .axis_of = 1), MF_ATTR("end", INT, .axis_of = 1)), SHAPE},
    {MF_OP("Size", 1, 1, 1, 1, 1), .flags = MF_OP_READS_SHAPE, .shape = size_shape, .eval = elements_eval},
    {MF_OP("Range", 11, 3, 3, 1, 1), RANGE},
    {MF_OP("Range", 27, 3, 3, 1, 1), MF_ATTRS(MF_INT_ATTR("stash_type", 1)), RANGE},
    {MF_OP("EyeLike", 9, 1, 1, 1, 1), MF_ATTRS(MF_ATTR("dtype", INT), MF_INT_ATTR("k", 0)),
     .flags = MF_OP_READS_SHAPE, .shape = eye_shape, .eval = eye_eval},
    {MF_OP("RandomNormal", 1, 0, 0, 1, 1), MF_ATTRS(OWN_SHAPE, NORMAL), .flags = MF_OP_RANDOM,
     .shape = random_shape, .kind = MF_KIND_NORMAL},
    {MF_OP("RandomUniform", 1, 0, 0, 1, 1), MF_ATTRS(OWN_SHAPE, UNIFORM), .flags = MF_OP_RANDOM,
     .shape = random_shape, .kind = MF_KIND_UNIFORM},
    {MF_OP("RandomNormalLike", 1, 1, 1, 1, 1), MF_ATTRS(MF_ATTR("dtype", INT), NORMAL), .flags = MF_OP_RANDOM,
     .shape = like_input_shape, .kind = MF_KIND_NORMAL},
    {MF_OP("RandomUniformLike", 1, 1, 1, 1, 1), MF_ATTRS(MF_ATTR("dtype", INT), UNIFORM),
     .flags = MF_OP_RANDOM, .shape = like_input_shape, .kind = MF_KIND_UNIFORM},
    {MF_OP("Bernoulli", 15, 1, 1, 1, 1), MF_ATTRS(MF_ATTR("dtype", INT), SEED), .flags = MF_OP_RANDOM,
     .shape = like_input_shape, .kind = MF_KIND_BERNOULLI},
    {MF_OP("Multinomial", 7, 1, 1, 1, 1),
     MF_ATTRS(MF_INT_ATTR("dtype", MF_INT32), MF_INT_ATTR("sample_size", 1), SEED), .flags = MF_OP_RANDOM,
     .shape = multinomial_shape},
    MF_END_OF_OPS};
