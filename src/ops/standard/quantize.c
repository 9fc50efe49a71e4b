/* Quantization: to and from integers and small floats, and matrix products of quantized operands. */
#include "ops/core/formula.h"
#include "ops/fast/task.h"
#include "ops/standard/product.h"

/* ---- QuantizeLinear and DequantizeLinear ---- */

enum { DATA, SCALE, ZERO_POINT };

/* One scale for all, one for each index of an axis, or one for each block along an axis. */
static mf_status check_scale(const mf_shape_call *call) {
  const mf_facts *x = call->in[DATA], *scale = call->in[SCALE];
  int64_t count = mf_facts_count(scale), block = mf_node_int(call->node, "block_size");
  MF_TRY(mf_require_within(call, "block_size", 0, INT32_MAX));
  if (count == 1 || !mf_node_attr(call->node, "axis")) {
    MF_TRY(mf_require_one_element(call, SCALE, "the scale"));
    return mf_require_one_element(call, ZERO_POINT, "the zero point");
  }
  if (x->rank < 0 || count < 0) return MF_OK;
  MF_TRY(mf_require_shape(call, ZERO_POINT, "the zero point", scale->rank, scale->dims));
  int axis;
  MF_TRY(mf_require_axis(call, mf_node_int(call->node, "axis"), x->rank, &axis));
  if (!block) return MF_REQUIRE_SHAPE(call, SCALE, "the scale", x->dims[axis]);
  mf_shape blocks;
  mf_shape_set(&blocks, x->rank, x->dims);
  mf_dim padded = mf_dim_add(call->sizes, x->dims[axis], mf_dim_of(block - 1));
  blocks.dims[axis] = mf_dim_floor_divide(call->sizes, padded, mf_dim_of(block));
  return mf_require_shape(call, SCALE, "the scale", blocks.rank, blocks.dims);
}

static mf_status linear_shape(mf_shape_call *call, mf_type usual) {
  call->out->type = usual;
  if (mf_node_int(call->node, "output_dtype"))
    MF_TRY(mf_require_type_attr(call, "output_dtype", &call->out->type));
  MF_TRY(check_scale(call));
  return mf_shape_like_input(call);
}

static mf_status quantize_shape(mf_shape_call *call) {
  return linear_shape(call, call->in[ZERO_POINT] ? call->in[ZERO_POINT]->type : MF_UINT8);
}

static mf_status dequantize_shape(mf_shape_call *call) {
  MF_TRY(mf_require_same_type(call, 1U << DATA | 1U << ZERO_POINT));
  MF_TRY(linear_shape(call, call->in[SCALE]->type));
  if (call->out->type && !mf_type_is_float(call->out->type))
    return mf_refuse(call, "the output must be of floats");
  return MF_OK;
}

static bool linear_axes(const mf_shape_call *call, mf_axis_map *map) {
  int rank = call->in[DATA]->rank, axis;
  if (!mf_axes_like_input(call, map)) return false;
  if (mf_facts_count(call->in[SCALE]) == 1) return true;
  if (mf_require_axis(call, mf_node_int(call->node, "axis"), rank, &axis) != MF_OK) return false;
  for (int input = SCALE; input < call->input_count; input++) {
    if (!mf_node_int(call->node, "block_size")) {
      mf_axes_run(map->inputs[input], 1, axis, MF_AXIS_BROADCAST);
      continue;
    }
    mf_axes_run(map->inputs[input], rank, 0, MF_AXIS_SAME);
    map->inputs[input][axis].label = map->inputs[DATA][axis].label = map->outputs[0][axis].label =
        MF_AXIS_NONE;
  }
  return true;
}

/* The data as [outer,length,inner] around the quantized axis. A scale serves `block` indices of that axis,
 * and without blocks all of the others. */
typedef struct {
  int64_t length, inner, block;
} scale_layout;

static scale_layout layout_of(const mf_eval_call *call) {
  const mf_tensor *x = &call->in[DATA];
  if (mf_tensor_count(&call->in[SCALE]) == 1) return (scale_layout){1, 1, 0};
  int axis = mf_node_axis(call->node, x->rank);
  return (scale_layout){x->shape[axis], mf_span(x, axis + 1, x->rank), mf_node_int(call->node, "block_size")};
}

static int64_t scale_index(scale_layout l, int64_t element) {
  int64_t row = element / l.inner, along = row % l.length;
  if (!l.block) return along;
  return (row / l.length * mf_ceil_div(l.length, l.block) + along / l.block) * l.inner + element % l.inner;
}

/* Which way a half rounds depends on the quotient's own rounding, so that is done in the model's type. An
 * absent zero point reads as 0. */
static mf_status quantize_eval(mf_eval_call *call) {
  scale_layout layout = layout_of(call);
  mf_type type = call->shape->out->type, precision = call->shape->in[SCALE]->type;
  if (mf_node_int(call->node, "precision"))
    MF_TRY(mf_require_type_attr(call->shape, "precision", &precision));
  if (precision == MF_FLOAT8E8M0) precision = MF_FLOAT32;
  bool saturate = mf_node_int(call->node, "saturate"), to_floats = mf_type_is_float(type);
  for (int64_t i = 0, count = mf_tensor_count(call->out); i < count; i++) {
    int64_t at = scale_index(layout, i);
    double steps =
        mf_round_to(precision, mf_tensor_float(&call->in[DATA], i) / mf_tensor_float(&call->in[SCALE], at));
    double zero = mf_tensor_float(&call->in[ZERO_POINT], at);
    if (to_floats)
      mf_tensor_set_float(call->out, i,
                          mf_round_to(type, mf_bound_small_float(type, saturate, steps + zero)));
    else
      mf_tensor_set_int(call->out, i, mf_saturate_to(type, rint(steps) + zero));
  }
  return MF_OK;
}

static mf_status dequantize_eval(mf_eval_call *call) {
  scale_layout layout = layout_of(call);
  double *y = call->out->data;
  for (int64_t i = 0, count = mf_tensor_count(call->out); i < count; i++) {
    int64_t at = scale_index(layout, i);
    y[i] = (mf_tensor_float(&call->in[DATA], i) - mf_tensor_float(&call->in[ZERO_POINT], at)) *
           mf_tensor_float(&call->in[SCALE], at);
  }
  return MF_OK;
}

/* The data as [outer,length,inner] and, in a column, the scale or zero point of each index. NULL for blocks.
 */
static mf_expr *along_scales(const mf_formula_call *call, int input) {
  const mf_layout data = mf_dense_like(call->in[DATA]);
  const int64_t length = mf_layout_count(&call->in[SCALE]->layout);
  if (length > 1 && mf_node_int(call->node, "block_size")) return NULL;
  if (input != DATA)
    return call->in[input] ? MF_EXPR_RESHAPE(call->in[input], length, 1) : mf_number(call, 0);
  const int64_t inner =
      length > 1 ? data.strides[mf_node_axis(call->node, data.rank)] : mf_layout_count(&data);
  return MF_EXPR_RESHAPE(call->in[DATA], mf_layout_count(&data) / length / inner, length, inner);
}

static void quantize_formula(const mf_formula_call *call) {
  if (mf_node_int(call->node, "precision") || mf_type_bits(call->shape->out->type) != 8) return;
  mf_expr *steps = mf_expr_as(MF_APPLY(DIV, along_scales(call, DATA), along_scales(call, SCALE)),
                              call->shape->in[SCALE]->type);
  int64_t least, most;
  mf_integer_range(call->shape->out->type, &least, &most);
  call->out[0] = mf_clamped(MF_APPLY(ADD, MF_OF(ROUND, steps), along_scales(call, ZERO_POINT)), (double)least,
                            (double)most);
}

MF_FORMULA(dequantize_formula,
           MF_APPLY(MUL, MF_APPLY(SUB, along_scales(call, DATA), along_scales(call, ZERO_POINT)),
                    along_scales(call, SCALE)))

/* ---- DynamicQuantizeLinear ---- */

static mf_status dynamic_shape(mf_shape_call *call) {
  MF_TRY(mf_require_type_in(call, DATA, MF_TYPE_BIT(MF_FLOAT32)));
  call->out[DATA].type = call->out[ZERO_POINT].type = MF_UINT8;
  call->out[SCALE].type = MF_FLOAT32;
  call->out[SCALE].rank = call->out[ZERO_POINT].rank = 0;
  return mf_shape_like_input(call);
}

/* In float32, for the same reason as QuantizeLinear. */
static mf_status dynamic_eval(mf_eval_call *call) {
  const double *x = call->in->data;
  int64_t count = mf_tensor_count(call->in);
  float least = 0, most = 0;
  for (int64_t i = 0; i < count; i++) {
    least = fminf(least, (float)x[i]);
    most = fmaxf(most, (float)x[i]);
  }
  float scale = most == least ? 1 : (most - least) / UINT8_MAX;
  double zero = (double)mf_saturate_to(MF_UINT8, -least / scale);
  for (int64_t i = 0; i < count; i++)
    mf_tensor_set_int(&call->out[DATA], i, mf_saturate_to(MF_UINT8, rintf((float)x[i] / scale) + zero));
  mf_tensor_set_float(&call->out[SCALE], 0, scale);
  mf_tensor_set_float(&call->out[ZERO_POINT], 0, zero);
  return MF_OK;
}

/* ---- MatMulInteger and QLinearMatMul ---- */

enum { A, B, A_ZERO, B_ZERO };
enum { Q_A, Q_A_SCALE, Q_A_ZERO, Q_B, Q_B_SCALE, Q_B_ZERO, Q_Y_SCALE, Q_Y_ZERO };
#define BYTES (MF_TYPE_BIT(MF_INT8) | MF_TYPE_BIT(MF_UINT8))

/* Input `index` holds scales or zero points for `target`: one for all, or one for each row (for which a
 * vector stands upright) or column. */
static mf_status view_parameter(const mf_eval_call *call, int index, const mf_tensor *target, bool by_row,
                                mf_tensor *out) {
  mf_tensor given;
  MF_TRY(mf_eval_floats(call, index, &given));
  if (mf_tensor_count(&given) == 1) given.rank = 0;
  if (by_row && given.rank == 1) given = MF_RESHAPED(&given, given.shape[0], 1);
  if (mf_tensor_broadcast(&given, target->rank, target->shape, out)) return MF_OK;
  return mf_refuse(call, "input %d has shape %s, which does not suit %s", index + 1,
                   mf_shape_text(given.rank, given.shape).text,
                   mf_shape_text(target->rank, target->shape).text);
}

/* Sums of products of bytes are exact in float64. */
static mf_status multiply_centred(const mf_eval_call *call, const int inputs[4], mf_tensor *product) {
  mf_tensor operands[2], zero;
  for (int i = A; i <= B; i++) {
    MF_TRY(mf_eval_floats(call, inputs[i], &operands[i]));
    if (!call->in[inputs[A_ZERO + i]].type) continue;
    MF_TRY(view_parameter(call, inputs[A_ZERO + i], &operands[i], i == A, &zero));
    MF_ZIP(double, &operands[i], double, &operands[i], &zero, a - b);
  }
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, call->out->rank, call->out->shape, product));
  return mf_product(call, product, &operands[A], &operands[B]);
}

/* The axes of the `count` parameters from input `first` on follow those of their operand. */
static bool map_parameters(const mf_shape_call *call, mf_axis_map *map, int operand, int first, int count) {
  for (int input = first; input < first + count; input++) {
    if (!call->in[input] || mf_facts_count(call->in[input]) == 1) continue;
    int rank = call->in[input]->rank, skipped = call->in[operand]->rank - rank - (rank == 1 && operand == 0);
    if (skipped < 0) return false;
    for (int axis = 0; axis < rank; axis++)
      mf_axes_run(map->inputs[input] + axis, 1, map->inputs[operand][skipped + axis].label,
                  MF_AXIS_BROADCAST);
  }
  return true;
}

static bool integer_axes(const mf_shape_call *call, mf_axis_map *map) {
  return mf_product_axes(call, map, A, B) && map_parameters(call, map, A, A_ZERO, 1) &&
         map_parameters(call, map, B, B_ZERO, 1);
}

static mf_status integer_shape(mf_shape_call *call) {
  for (int input = 0; input < call->input_count; input++) MF_TRY(mf_require_type_in(call, input, BYTES));
  call->out->type = MF_INT32;
  return mf_product_shape(call, A, B);
}

static mf_status integer_eval(mf_eval_call *call) {
  mf_tensor product;
  MF_TRY(multiply_centred(call, (int[]){A, B, A_ZERO, B_ZERO}, &product));
  mf_tensor_copy(call->out, &product);
  return MF_OK;
}

static bool qlinear_axes(const mf_shape_call *call, mf_axis_map *map) {
  return mf_product_axes(call, map, Q_A, Q_B) && map_parameters(call, map, Q_A, Q_A_SCALE, 2) &&
         map_parameters(call, map, Q_B, Q_B_SCALE, 2);
}

static mf_status qlinear_shape(mf_shape_call *call) {
  MF_TRY(mf_require_one_element(call, Q_Y_SCALE, "y_scale"));
  MF_TRY(mf_require_one_element(call, Q_Y_ZERO, "y_zero_point"));
  call->out->type = call->in[Q_Y_ZERO]->type;
  return mf_product_shape(call, Q_A, Q_B);
}

static mf_status qlinear_eval(mf_eval_call *call) {
  if (call->in[Q_A].type != MF_INT64 || call->in[Q_B].type != MF_INT64 || call->out->type != MF_INT64)
    return mf_decline(call, "operands of 8-bit floats have no evaluator");
  mf_tensor product, scale;
  MF_TRY(multiply_centred(call, (int[]){Q_A, Q_B, Q_A_ZERO, Q_B_ZERO}, &product));
  for (int i = A; i <= B; i++) {
    MF_TRY(view_parameter(call, i == A ? Q_A_SCALE : Q_B_SCALE, &product, i == A, &scale));
    MF_ZIP(double, &product, double, &product, &scale, (a * b));
  }
  double step = mf_tensor_float(&call->in[Q_Y_SCALE], 0), zero = mf_tensor_float(&call->in[Q_Y_ZERO], 0);
  for (int64_t i = 0, count = mf_tensor_count(&product); i < count; i++)
    mf_tensor_set_int(
        call->out, i,
        mf_saturate_to(call->shape->out->type, rint(mf_tensor_float(&product, i) / step) + zero));
  return MF_OK;
}

/* ---- com.microsoft's MatMulNBits: A times a [K,N] matrix that is stored by column, in blocks of codes ----
 */

enum { N_SCALES = B + 1, N_ZEROS, N_GROUPS, N_BIAS };

typedef struct {
  int64_t k, n, bits, block, blocks;
  int64_t zero_bytes; /* of each column's packed zero points */
} packing;

static packing packing_of(const mf_node *node) {
  packing p = {mf_node_int(node, "K"), mf_node_int(node, "N"), mf_node_int(node, "bits"),
               .block = mf_node_int(node, "block_size")};
  p.blocks = mf_ceil_div(p.k, p.block);
  p.zero_bytes = mf_ceil_div(p.blocks * p.bits, 8);
  return p;
}

/* A table with a row for each column may also be given flat. */
static mf_status require_table(const mf_shape_call *call, int input, const char *name, int64_t rows,
                               int64_t width) {
  if (call->in[input] && call->in[input]->rank == 1)
    return MF_REQUIRE_SHAPE(call, input, name, mf_dim_of(rows * width));
  return MF_REQUIRE_SHAPE(call, input, name, mf_dim_of(rows), mf_dim_of(width));
}

static mf_status check_packing(const mf_shape_call *call) {
  int64_t bits = mf_node_int(call->node, "bits"), block = mf_node_int(call->node, "block_size");
  MF_TRY(mf_require_within(call, "weight_prepacked", 0, 0));
  if (bits != 2 && bits != 4 && bits != 8) return mf_refuse(call, "bits must be 2, 4 or 8");
  if (block < 16 || block > 256 || block & (block - 1))
    return mf_refuse(call, "block_size must be a power of two from 16 to 256");
  MF_TRY(mf_require_within(call, "K", 1, INT32_MAX));
  MF_TRY(mf_require_within(call, "N", 1, INT32_MAX));
  packing p = packing_of(call->node);
  MF_TRY(MF_REQUIRE_SHAPE(call, B, "B", mf_dim_of(p.n), mf_dim_of(p.blocks), mf_dim_of(block * bits / 8)));
  MF_TRY(require_table(call, N_SCALES, "scales", p.n, p.blocks));
  if (call->in[N_ZEROS] && call->in[N_ZEROS]->type)
    MF_TRY(require_table(call, N_ZEROS, "zero_points", p.n,
                         call->in[N_ZEROS]->type == MF_UINT8 ? p.zero_bytes : p.blocks));
  return MF_REQUIRE_SHAPE(call, N_BIAS, "bias", mf_dim_of(p.n));
}

static mf_status n_bits_shape(mf_shape_call *call) {
  const mf_facts *a = call->in[A];
  bool packed_zeros = call->in[N_ZEROS] && call->in[N_ZEROS]->type == MF_UINT8;
  MF_TRY(mf_require_type_in(call, A, MF_ORT_FLOATS));
  MF_TRY(mf_require_type_in(call, B, MF_TYPE_BIT(MF_UINT8)));
  MF_TRY(mf_require_same_type(call,
                              1U << A | 1U << N_SCALES | 1U << N_BIAS | (packed_zeros ? 0 : 1U << N_ZEROS)));
  MF_TRY(check_packing(call));
  MF_TRY(mf_require_rank(call, A, 1, MF_MAX_RANK));
  if (a->rank < 0) return MF_OK;
  MF_TRY(mf_require_equal(call, a->dims[a->rank - 1], mf_dim_of(mf_node_int(call->node, "K")),
                          "A's last axis and K"));
  mf_shape_set(call->out, a->rank, a->dims);
  call->out->dims[a->rank - 1] = mf_dim_of(mf_node_int(call->node, "N"));
  return MF_OK;
}

/* K is tied to the blocks, so only N has a label. A flat table is a multiple of it. */
static bool n_bits_axes(const mf_shape_call *call, mf_axis_map *map) {
  int last = call->in[A]->rank - 1;
  if (last < 0 || !mf_axes_like_input(call, map)) return false;
  bool is_flat = call->in[N_SCALES]->rank == 1;
  mf_axis columns = {last, is_flat ? MF_AXIS_GROUPED : MF_AXIS_SAME};
  map->inputs[A][last].label = MF_AXIS_NONE;
  map->outputs[0][last] = map->inputs[B][0] = map->inputs[N_BIAS][0] = columns;
  map->inputs[N_SCALES][0] = (mf_axis){last, MF_AXIS_SAME};
  if (call->in[N_ZEROS])
    map->inputs[N_ZEROS][0] =
        call->in[N_ZEROS]->rank == 1 ? (mf_axis){mf_axes_labels(map, 1), MF_AXIS_SAME} : columns;
  return true;
}

/* Code number `index` of a run of bytes, low bits first. */
static double code_at(const int64_t *bytes, int64_t index, int64_t bits) {
  return (double)(bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1));
}

static double zero_point(const mf_tensor *zeros, const packing *p, int64_t column, int64_t block) {
  if (!zeros->type) return 1 << (p->bits - 1);
  if (zeros->type == MF_FLOAT64) return mf_tensor_float(zeros, column * p->blocks + block);
  return code_at((const int64_t *)zeros->data + column * p->zero_bytes, block, p->bits);
}

static mf_status n_bits_eval(mf_eval_call *call) {
  if (call->in[N_GROUPS].type) return mf_decline(call, "the deprecated input g_idx has no evaluator");
  packing p = packing_of(call->node);
  mf_tensor matrix;
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, 2, (int64_t[]){p.k, p.n}, &matrix));
  double *weights = matrix.data;
  for (int64_t block = 0; block < p.blocks; block++)
    for (int64_t column = 0; column < p.n; column++) {
      double scale = mf_tensor_float(&call->in[N_SCALES], column * p.blocks + block);
      double zero = zero_point(&call->in[N_ZEROS], &p, column, block);
      for (int64_t row = block * p.block, end = mf_min(row + p.block, p.k); row < end; row++)
        weights[row * p.n + column] =
            (code_at(call->in[B].data, column * p.blocks * p.block + row, p.bits) - zero) * scale;
    }
  MF_TRY(mf_product(call, call->out, &call->in[A], &matrix));
  mf_add_into(call->out, &call->in[N_BIAS]);
  return MF_OK;
}

static const char *n_bits_declines(const mf_node *node) {
  const mf_value *zeros = mf_node_input(node, N_ZEROS);
  if (mf_node_int(node, "bits") != 4) return "its codes are not of 4 bits";
  if (mf_node_input(node, N_GROUPS)) return "it has g_idx";
  return zeros && zeros->facts.type != MF_UINT8 ? "its zero points are not packed" : NULL;
}

static mf_status n_bits_run(mf_task *task) {
  enum { INT8_ACCURACY = 4 };
  MF_TRY(mf_task_outputs(task));
  mf_tensor dense[N_GROUPS];
  for (int i = B; i <= N_ZEROS; i++) MF_TRY(mf_task_dense(task, &task->in[i], task->in[i].type, &dense[i]));
  packing p = packing_of(task->node);
  mf_nibbles weights = {.depth = p.k,
                        .columns = p.n,
                        .block = p.block,
                        .codes = dense[B].data,
                        .zero_points = dense[N_ZEROS].type ? dense[N_ZEROS].data : NULL,
                        .scales = dense[N_SCALES].data,
                        .scale_type = dense[N_SCALES].type,
                        .rounds_left = mf_node_int(task->node, "accuracy_level") == INT8_ACCURACY};
  mf_matmul_part part = {
      .b.rank = 2, .nibbles = &weights, .addend = task->in[N_BIAS], .alpha = 1, .beta = 1, .y = task->out[0]};
  mf_matmul_args args = {.a = task->in[A], .parts = &part, .part_count = 1};
  mf_product_matrices(&part.y, &args.a, &part.b);
  return mf_task_multiply(task, &args);
}

static const mf_kernel n_bits_kernel = {.declines = n_bits_declines, .run = n_bits_run};

#define QUANTIZE(since)                                                                                      \
  MF_OP("QuantizeLinear", since, 2, 3, 1, 1), .flags = MF_OP_SEPARABLE, .shape = quantize_shape,             \
                                              .axes = linear_axes, .eval = quantize_eval,                    \
                                              .formula = quantize_formula, .traits = MF_TRAIT_QUANTIZES
#define DEQUANTIZE(since)                                                                                    \
  MF_OP("DequantizeLinear", since, 2, 3, 1, 1),                                                              \
      .flags = MF_OP_SEPARABLE, .shape = dequantize_shape, .axes = linear_axes, .eval = dequantize_eval,     \
      .formula = dequantize_formula, .traits = MF_TRAIT_DEQUANTIZES
#define AXIS MF_INT_ATTR("axis", 1, .axis_of = 1)
#define SATURATE MF_INT_ATTR("saturate", 1)
#define BLOCK_SIZE MF_INT_ATTR("block_size", 0)
#define OUTPUT_DTYPE MF_INT_ATTR("output_dtype", 0)
#define REQUIRED(name, ...) MF_ATTR(name, INT, .required = true, __VA_ARGS__)

const mf_op mf_quantize_ops[] = {
    {QUANTIZE(10)},
    {QUANTIZE(13), MF_ATTRS(AXIS)},
    {QUANTIZE(19), MF_ATTRS(AXIS, SATURATE)},
    {QUANTIZE(21), MF_ATTRS(AXIS, SATURATE, BLOCK_SIZE, OUTPUT_DTYPE)},
    {QUANTIZE(23), MF_ATTRS(AXIS, SATURATE, BLOCK_SIZE, OUTPUT_DTYPE, MF_INT_ATTR("precision", 0))},
    {DEQUANTIZE(10)},
    {DEQUANTIZE(13), MF_ATTRS(AXIS)},
    {DEQUANTIZE(21), MF_ATTRS(AXIS, BLOCK_SIZE)},
    {DEQUANTIZE(23), MF_ATTRS(AXIS, BLOCK_SIZE, OUTPUT_DTYPE)},
    {MF_OP("DynamicQuantizeLinear", 11, 1, 1, 3, 3), .shape = dynamic_shape, .axes = mf_axes_like_input,
     .eval = dynamic_eval},
    {MF_OP("MatMulInteger", 10, 2, 4, 1, 1), .flags = MF_OP_HEAVY, .shape = integer_shape,
     .axes = integer_axes, .eval = integer_eval, .traits = MF_TRAIT_INTEGER_PRODUCT},
    {MF_OP("QLinearMatMul", 10, 8, 8, 1, 1), .flags = MF_OP_HEAVY, .shape = qlinear_shape,
     .axes = qlinear_axes, .eval = qlinear_eval},
    {MF_MS_OP("MatMulNBits", 3, 6, 1, 1),
     MF_ATTRS(REQUIRED("K"), REQUIRED("N", MF_SIZE_OF(B, 0)), REQUIRED("block_size"), MF_INT_ATTR("bits", 4),
              MF_INT_ATTR("accuracy_level", 0)),
     .flags = MF_OP_HEAVY, .shape = n_bits_shape, .axes = n_bits_axes, .eval = n_bits_eval,
     .kernel = &n_bits_kernel, .traits = MF_TRAIT_LOW_BIT_PRODUCT},
    MF_END_OF_OPS};
