/* com.microsoft's GatherBlockQuantized: a Gather from a table that is quantized in blocks along one axis.
 * Only the rows that are asked for are read. */
#include "ops/eval/compose.h"

enum { DATA, INDICES, SCALES, ZEROS };

typedef struct {
  mf_tensor data, scales, zeros;
  int gather_axis, block_axis;
  int64_t block, bits;
  int64_t per_byte;           /* codes that share a uint8 along the last axis; otherwise 1 */
  int64_t shape[MF_MAX_RANK]; /* counted in codes */
} table;

static mf_status check_sizes(const mf_eval_call *call, const table *t) {
  int last = t->data.rank - 1;
  if (t->scales.rank != t->data.rank || (t->zeros.type && t->zeros.rank != t->data.rank))
    return mf_refuse(call, "data, scales and zero_points must have one rank");
  for (int axis = 0; axis <= last; axis++) {
    int64_t size = axis == t->block_axis ? mf_ceil_div(t->shape[axis], t->block) : t->shape[axis];
    if (t->scales.shape[axis] != size)
      return mf_refuse(call, "the scales must have one entry for each block");
    if (t->zeros.type && t->zeros.shape[axis] != (axis == last ? mf_ceil_div(size, t->per_byte) : size))
      return mf_refuse(call, "zero_points must have one entry for each block");
  }
  return MF_OK;
}

static mf_status read_table(const mf_eval_call *call, table *t) {
  const mf_shape_call *shape = call->shape;
  *t = (table){call->in[DATA],
               call->in[SCALES],
               call->in[ZEROS],
               .block = mf_node_int(call->node, "block_size"),
               .bits = mf_node_int(call->node, "bits"),
               .per_byte = 1};
  MF_TRY(
      mf_require_type_in(shape, DATA, MF_TYPE_BIT(MF_UINT8) | MF_TYPE_BIT(MF_UINT4) | MF_TYPE_BIT(MF_INT4)));
  MF_TRY(mf_require_same_type(shape, 1U << DATA | 1U << ZEROS));
  MF_TRY(mf_require_integer(shape, INDICES));
  MF_TRY(mf_require_float(shape, SCALES));
  MF_TRY(mf_require_axis(shape, mf_node_int(call->node, "gather_axis"), t->data.rank, &t->gather_axis));
  MF_TRY(mf_require_axis(shape, mf_node_int(call->node, "quantize_axis"), t->data.rank, &t->block_axis));
  if (t->block < 16 || t->block > INT32_MAX || t->block & (t->block - 1))
    return mf_refuse(call, "block_size must be a power of two from 16 up");
  if (shape->in[DATA]->type == MF_UINT8) {
    if (t->bits != 2 && t->bits != 4 && t->bits != 8) return mf_refuse(call, "bits must be 2, 4 or 8");
    if (t->gather_axis || t->block_axis != t->data.rank - 1)
      return mf_refuse(call, "uint8 data is gathered along its first axis, and quantized along its last");
    t->per_byte = 8 / t->bits;
  }
  memcpy(t->shape, t->data.shape, sizeof t->shape);
  t->shape[t->data.rank - 1] *= t->per_byte;
  return check_sizes(call, t);
}

/* Where the element at `index` lies in a tensor that packs `per_byte` of them along its last axis. */
static int64_t offset_of(const mf_tensor *tensor, const int64_t *index, int64_t per_byte) {
  int64_t offset = 0;
  for (int axis = 0; axis < tensor->rank; axis++)
    offset += (axis == tensor->rank - 1 ? index[axis] / per_byte : index[axis]) * tensor->strides[axis];
  return offset;
}

static double code_at(const table *t, const mf_tensor *codes, const int64_t *index) {
  int64_t stored = mf_tensor_int(codes, offset_of(codes, index, t->per_byte));
  if (t->per_byte == 1) return (double)stored;
  return (double)(stored >> (index[codes->rank - 1] % t->per_byte * t->bits) & ((1 << t->bits) - 1));
}

static mf_status gather_eval(mf_eval_call *call) {
  table t;
  mf_tensor indices, y;
  MF_TRY(read_table(call, &t));
  MF_TRY(mf_tensor_widen(call->arena, &call->in[INDICES], &indices, call->err));
  int axis = t.gather_axis, rank = t.data.rank, result_rank = rank - 1 + indices.rank;
  int64_t rows = t.shape[axis], shape[2 * MF_MAX_RANK], place[MF_MAX_RANK] = {0}, index[MF_MAX_RANK];
  for (int i = 0; i < result_rank; i++)
    shape[i] = i < axis                  ? t.shape[i]
               : i < axis + indices.rank ? indices.shape[i - axis]
                                         : t.shape[i - indices.rank + 1];
  MF_TRY(mf_eval_scratch(call, MF_FLOAT64, result_rank, shape, &y));
  double usual_zero = call->shape->in[DATA]->type == MF_UINT8 ? 1 << (t.bits - 1) : 0;
  t.shape[axis] = mf_tensor_count(&indices);
  for (int64_t i = 0, count = mf_tensor_count(&y); i < count; i++, mf_index_next(place, t.shape, rank)) {
    memcpy(index, place, sizeof index);
    int64_t row = mf_tensor_int(&indices, place[axis]);
    if (row < -rows || row >= rows)
      return mf_refuse(call, "index %" PRId64 " is outside %" PRId64 " rows", row, rows);
    index[axis] = row < 0 ? row + rows : row;
    double code = code_at(&t, &t.data, index);
    index[t.block_axis] /= t.block;
    double zero = t.zeros.type ? code_at(&t, &t.zeros, index) : usual_zero;
    ((double *)y.data)[i] = (code - zero) * mf_tensor_float(&t.scales, offset_of(&t.scales, index, 1));
  }
  mf_eval_set_output(call, 0, &y, call->shape->in[SCALES]->type);
  return MF_OK;
}

const mf_op mf_gather_blocks_ops[] = {
    {MF_MS_OP("GatherBlockQuantized", 3, 4, 1, 1),
     MF_ATTRS(MF_INT_ATTR("bits", 4), MF_INT_ATTR("block_size", 128), MF_INT_ATTR("gather_axis", 0),
              MF_INT_ATTR("quantize_axis", 1)),
     MF_ROLES(MF_ROLE(INDICES, INDEX)), .eval = gather_eval},
    MF_END_OF_OPS};
