/* Ops that read or write the elements which another tensor names. */
#include "ops/core/arithmetic.h"
#include "ops/core/bind.h"
#include "ops/core/formula.h"
#include "ops/fast/task.h"
#include "ops/standard/reshape.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static mf_status find_axis(const mf_shape_call *call, int *axis) {
  return mf_require_axis(call, mf_node_int(call->node, "axis"), call->in[0]->rank, axis);
}

/* Appends sizes to a shape, whose rank becomes unknown past the limit. */
static void append_dims(mf_shape *shape, const mf_dim *dims, int count) {
  if (shape->rank + count > MF_MAX_RANK) shape->rank = -1;
  for (int i = 0; shape->rank >= 0 && i < count; i++) shape->dims[shape->rank++] = dims[i];
}

/* Checks an index, and counts it from the front. */
static inline mf_status find_index(const mf_eval_call *call, int64_t index, int64_t size, int64_t *out) {
  if (index < -size || index >= size)
    return mf_refuse(call, "index %" PRId64 " is out of range for size %" PRId64, index, size);
  *out = index < 0 ? index + size : index;
  return MF_OK;
}

static mf_status read_indices(const mf_eval_call *call, int input, const int64_t **out) {
  mf_tensor wide;
  MF_TRY(mf_tensor_widen(call->arena, &call->in[input], &wide, call->err));
  *out = wide.data;
  return MF_OK;
}

/* ---- Copying the trailing axes of a strided tensor, as blocks, into a row-major output ---- */

typedef struct {
  mf_tensor to, from;
  char *source;
  int64_t element_bytes;
  size_t bytes;
  bool dense; /* a block is one memcpy */
} block_copier;

static block_copier copier_for(const mf_tensor *out, const mf_tensor *x, int first_axis) {
  block_copier copier = {.source = x->data, .element_bytes = mf_type_bits(x->type) / 8};
  int rank = x->rank - first_axis;
  copier.to = mf_tensor_over(out->data, out->type, rank, x->shape + first_axis);
  copier.from = mf_tensor_over(x->data, x->type, rank, x->shape + first_axis);
  memcpy(copier.from.strides, x->strides + first_axis, (size_t)rank * sizeof *x->strides);
  copier.bytes = mf_tensor_bytes(&copier.to);
  copier.dense = out->type == x->type && mf_tensor_is_contiguous(&copier.from);
  return copier;
}

static inline void copy_block(block_copier *copier, int64_t offset) {
  copier->from.data = copier->source + offset * copier->element_bytes;
  if (copier->dense)
    memcpy(copier->to.data, copier->from.data, copier->bytes);
  else
    mf_tensor_copy(&copier->to, &copier->from);
  copier->to.data = (char *)copier->to.data + copier->bytes;
}

static int64_t offset_at(const mf_tensor *x, const int64_t *place, int rank) {
  int64_t offset = 0;
  for (int axis = 0; axis < rank; axis++) offset += place[axis] * x->strides[axis];
  return offset;
}

/* ---- Gather and Compress ---- */

static mf_status gather_shape(mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  if (!mf_ranks_known(call)) return MF_OK;
  const mf_facts *x = call->in[0], *indices = call->in[1];
  int axis;
  MF_TRY(find_axis(call, &axis));
  mf_shape_set(call->out, axis, x->dims);
  append_dims(call->out, indices->dims, indices->rank);
  append_dims(call->out, x->dims + axis + 1, x->rank - axis - 1);
  return MF_OK;
}

static bool gather_axes(const mf_shape_call *call, mf_axis_map *map) {
  int axis, picked = call->in[1]->rank, rank = call->in[0]->rank + picked - 1;
  if (find_axis(call, &axis) != MF_OK || rank > MF_MAX_RANK) return false;
  mf_axes_run(map->outputs[0], map->output_ranks[0] = rank, mf_axes_labels(map, rank), MF_AXIS_SAME);
  mf_axes_run(map->inputs[0], axis, 0, MF_AXIS_SAME);
  mf_axes_run(map->inputs[1], picked, axis, MF_AXIS_SAME);
  mf_axes_run(map->inputs[0] + axis + 1, rank - axis - picked, axis + picked, MF_AXIS_SAME);
  return true;
}

static mf_status gather(const mf_eval_call *call, const mf_tensor *x, int axis, const int64_t *indices,
                        int64_t count) {
  MF_TRY(mf_eval_allocate(call, 0));
  block_copier copier = copier_for(call->out, x, axis + 1);
  int64_t place[MF_MAX_RANK] = {0}, index;
  for (int64_t left = mf_span(x, 0, axis); left > 0; left--, mf_index_next(place, x->shape, axis)) {
    int64_t start = offset_at(x, place, axis);
    for (int64_t i = 0; i < count; i++) {
      MF_TRY(find_index(call, indices[i], x->shape[axis], &index));
      copy_block(&copier, start + index * x->strides[axis]);
    }
  }
  return MF_OK;
}

static mf_status gather_eval(mf_eval_call *call) {
  int axis;
  const int64_t *indices;
  MF_TRY(find_axis(call->shape, &axis));
  MF_TRY(read_indices(call, 1, &indices));
  return gather(call, call->in, axis, indices, mf_tensor_count(&call->in[1]));
}

static const char *gather_declines(const mf_node *node) {
  enum { LEAST_ELEMENTS = 1 << 12 };
  const mf_constant *table = mf_node_input(node, 0)->facts.constant;
  bool takes_rows = table && table->rank == 2 && mf_node_int(node, "axis") % 2 == 0;
  return takes_rows && mf_constant_count(table) >= LEAST_ELEMENTS ? NULL : "not an embedding table";
}

static bool gather_uses_weights(const mf_node *node, mf_weight_use *use) {
  (void)node;
  *use = (mf_weight_use){.kind = MF_WEIGHTS_LOOKED_UP, .transposed = true};
  return true;
}

/* The table's rows are the columns of the packed matrix. */
static mf_status gather_run(mf_task *task) {
  if (!task->packed) return mf_task_evaluate(task);
  MF_TRY(mf_task_outputs(task));
  mf_tensor indices,
      row = mf_tensor_over(task->out->data, task->out->type, 2, (int64_t[]){task->packed->depth, 1});
  MF_TRY(mf_task_dense(task, &task->in[1], MF_INT64, &indices));
  const mf_eval_call call = {.node = task->node, .err = task->err};
  for (int64_t i = 0, count = mf_tensor_count(&indices), index = 0; i < count; i++) {
    if (find_index(&call, ((const int64_t *)indices.data)[i], task->packed->columns, &index) != MF_OK)
      return mf_blame_node(task->node, task->err);
    mf_unpack(task->packed, 0, index, &row);
    row.data = (char *)row.data + mf_tensor_bytes(&row);
  }
  return MF_OK;
}

static const mf_kernel gather_kernel = {
    .declines = gather_declines, .run = gather_run, .uses_weights = gather_uses_weights};

/* In an evaluation, how many elements of an input are not 0; otherwise unknown. */
static mf_status count_nonzero(const mf_shape_call *call, int input, mf_dim *out) {
  *out = mf_dim_unknown();
  if (!call->tensors) return MF_OK;
  mf_tensor wide;
  MF_TRY(mf_tensor_widen(call->scratch, &call->tensors[input], &wide, call->err));
  *out = mf_dim_of(0);
  for (int64_t i = mf_tensor_count(&wide) - 1; i >= 0; i--) out->constant += mf_tensor_float(&wide, i) != 0;
  return MF_OK;
}

static mf_status compress_shape(mf_shape_call *call) {
  MF_TRY(mf_require_rank(call, 1, 1, 1));
  if (call->in[1]->type && call->in[1]->type != MF_BOOL) return mf_refuse(call, "its condition must be bool");
  int axis = 0;
  if (!mf_node_find_attr(call->node, "axis")) {
    call->out->rank = 1;
  } else if (call->in[0]->rank >= 0) {
    MF_TRY(find_axis(call, &axis));
    MF_TRY(mf_shape_like_input(call));
  }
  return count_nonzero(call, 1, &call->out->dims[axis]);
}

static mf_status compress_eval(mf_eval_call *call) {
  mf_tensor x = *call->in;
  int axis = 0;
  if (mf_node_find_attr(call->node, "axis"))
    MF_TRY(find_axis(call->shape, &axis));
  else
    MF_TRY(mf_tensor_reshape(call->arena, &x, 1, (int64_t[]){mf_tensor_count(&x)}, &x, call->err));
  const int64_t *condition;
  MF_TRY(read_indices(call, 1, &condition));
  int64_t count = call->out->shape[axis], *indices = MF_NEW(call->arena, int64_t, count);
  if (!indices) return mf_fail_memory(call->err);
  for (int64_t at = 0, found = 0; found < count; at++)
    if (condition[at]) indices[found++] = at;
  return gather(call, &x, axis, indices, count);
}

/* ---- Writing with a reduction ---- */

typedef enum { REDUCE_NONE, REDUCE_ADD, REDUCE_MUL, REDUCE_MAX, REDUCE_MIN, REDUCE_MEAN } reduction;

typedef struct {
  reduction how;
  int64_t *counts; /* for a mean: how many updates each element has had */
} reducer;

static mf_status find_reduction(const mf_shape_call *call, reduction *out) {
  static const char *const names[] = {"none", "add", "mul", "max", "min", "mean"};
  const mf_attr *attr = mf_node_find_attr(call->node, "reduction");
  for (*out = REDUCE_NONE; attr && strcmp(names[*out], attr->s) != 0;)
    if (++*out > REDUCE_MEAN) return mf_refuse(call, "there is no reduction \"%s\"", attr->s);
  return MF_OK;
}

#define REDUCED(how, old, update)                                                                            \
  ((how) == REDUCE_ADD ? (old) + (update) : (how) == REDUCE_MUL ? (old) * (update) : (update))

static void scatter_one(const mf_eval_call *call, const reducer *with, int64_t at, int64_t from) {
  reduction how = with->counts ? REDUCE_ADD : with->how;
  if (with->counts) with->counts[at]++;
  bool chooses = how == REDUCE_MAX || how == REDUCE_MIN;
  if (call->out->type == MF_FLOAT64) {
    double *old = (double *)call->out->data + at, update = ((const double *)call->in[2].data)[from];
    if (!chooses || isnan(update) || (how == REDUCE_MAX ? update > *old : update < *old))
      *old = REDUCED(how, *old, update);
    return;
  }
  uint64_t *old = (uint64_t *)call->out->data + at, update = ((const uint64_t *)call->in[2].data)[from];
  bool above = call->shape->out->type == MF_UINT64 ? update > *old : (int64_t)update > (int64_t)*old;
  if (!chooses || above == (how == REDUCE_MAX)) *old = REDUCED(how, *old, update);
}

/* Turns sums into means, of the updates and the old value. Integers round down. */
static void finish_means(const mf_eval_call *call, const reducer *with) {
  for (int64_t at = 0, size = with->counts ? mf_tensor_count(call->out) : 0; at < size; at++) {
    int64_t count = with->counts[at] + 1, *sum = (int64_t *)call->out->data + at;
    if (call->out->type == MF_FLOAT64)
      ((double *)call->out->data)[at] /= (double)count;
    else if (call->shape->out->type == MF_UINT64)
      *sum = (int64_t)((uint64_t)*sum / (uint64_t)count);
    else
      *sum = *sum / count - (*sum % count < 0);
  }
}

/* ---- GatherElements and ScatterElements ---- */

static mf_status check_elements(const mf_shape_call *call) {
  MF_TRY(mf_require_integer(call, 1));
  if (!mf_ranks_known(call)) return MF_OK;
  const mf_facts *x = call->in[0];
  int axis;
  MF_TRY(find_axis(call, &axis));
  MF_TRY(mf_require_rank(call, 1, x->rank, x->rank));
  /* Runtimes let this pass where the indices are empty. */
  for (int at = 0; mf_facts_count(call->in[1]) > 0 && at < x->rank; at++)
    if (at != axis)
      MF_TRY(mf_require_at_most(call, call->in[1]->dims[at], x->dims[at], "a size of the indices"));
  return MF_OK;
}

static mf_status gather_elements_shape(mf_shape_call *call) {
  mf_shape_set(call->out, call->in[1]->rank, call->in[1]->dims);
  return check_elements(call);
}

static mf_status scatter_shape(mf_shape_call *call) {
  MF_TRY(mf_require_same_type(call, 1U << 0 | 1U << 2));
  MF_TRY(find_reduction(call, &(reduction){0}));
  return mf_shape_like_input(call);
}

/* The updates have the shape that gathering with the same indices would give. */
static mf_status require_updates(const mf_shape_call *call, int rank, const mf_dim *dims) {
  if (rank < 0 || call->in[2]->rank < 0) return MF_OK;
  MF_TRY(mf_require_rank(call, 2, rank, rank));
  for (int axis = 0; axis < rank; axis++)
    MF_TRY(
        mf_require_equal(call, call->in[2]->dims[axis], dims[axis], "the updates' sizes and their places'"));
  return MF_OK;
}

static mf_status scatter_elements_shape(mf_shape_call *call) {
  MF_TRY(check_elements(call));
  MF_TRY(require_updates(call, call->in[1]->rank, call->in[1]->dims));
  return scatter_shape(call);
}

/* Gives a gather its output and a copier of the blocks from `first_axis` on; gives a scatter its input's
 * values. */
static mf_status start_indexing(const mf_eval_call *call, int first_axis, block_copier *copier,
                                reducer *with) {
  if (call->input_count == 2)
    MF_TRY(mf_eval_allocate(call, 0));
  else
    mf_tensor_copy(call->out, call->in);
  *copier = copier_for(call->out, call->in, first_axis);
  *with = (reducer){0};
  MF_TRY(find_reduction(call->shape, &with->how));
  if (with->how != REDUCE_MEAN) return MF_OK;
  with->counts = MF_NEW(call->arena, int64_t, mf_tensor_count(call->out));
  return with->counts ? MF_OK : mf_fail_memory(call->err);
}

static mf_status elements_eval(mf_eval_call *call) {
  const mf_tensor *x = call->in;
  int axis;
  const int64_t *indices;
  block_copier copier;
  reducer with;
  MF_TRY(find_axis(call->shape, &axis));
  MF_TRY(read_indices(call, 1, &indices));
  MF_TRY(start_indexing(call, x->rank, &copier, &with));
  int64_t place[MF_MAX_RANK] = {0}, count = mf_tensor_count(&call->in[1]), index;
  for (int64_t i = 0; i < count; i++, mf_index_next(place, call->in[1].shape, x->rank)) {
    MF_TRY(find_index(call, indices[i], x->shape[axis], &index));
    int64_t at = offset_at(x, place, x->rank) + (index - place[axis]) * x->strides[axis];
    if (call->input_count == 2)
      copy_block(&copier, at);
    else
      scatter_one(call, &with, at, i);
  }
  finish_means(call, &with);
  return MF_OK;
}

/* ---- GatherND and ScatterND ---- */

static mf_status gathered_nd(const mf_shape_call *call, mf_shape *out) {
  MF_TRY(mf_require_integer(call, 1));
  MF_TRY(mf_require_rank(call, 1, 1, MF_MAX_RANK));
  const mf_facts *x = call->in[0], *indices = call->in[1];
  out->rank = -1;
  if (x->rank < 0 || indices->rank < 0 || !mf_dim_is_fixed(indices->dims[indices->rank - 1])) return MF_OK;
  int64_t batch = mf_node_int(call->node, "batch_dims"), depth = indices->dims[indices->rank - 1].constant;
  if (batch < 0 || batch >= indices->rank || depth > x->rank - batch)
    return mf_refuse(call, "its indices name more axes than its input has");
  /* onnxruntime lets batches of other sizes pass, so nothing is learnt from symbolic ones. */
  bool fixed = mf_facts_count(x) >= 0 && mf_facts_count(indices) >= 0;
  for (int axis = 0; fixed && axis < batch; axis++)
    MF_TRY(mf_require_equal(call, x->dims[axis], indices->dims[axis], "the batch sizes"));
  mf_shape_set(out, indices->rank - 1, indices->dims);
  append_dims(out, x->dims + batch + depth, x->rank - (int)(batch + depth));
  return MF_OK;
}

static mf_status gather_nd_shape(mf_shape_call *call) { return gathered_nd(call, call->out); }

static mf_status scatter_nd_shape(mf_shape_call *call) {
  mf_shape places;
  MF_TRY(gathered_nd(call, &places));
  if (call->tensors && places.rank < 0) return mf_refuse(call, "its updates have too few axes");
  MF_TRY(require_updates(call, places.rank, places.dims));
  return scatter_shape(call);
}

static mf_status nd_eval(mf_eval_call *call) {
  const mf_tensor *x = call->in, *tuples = &call->in[1];
  int batch = (int)mf_node_int(call->node, "batch_dims"), depth = (int)tuples->shape[tuples->rank - 1];
  const int64_t *indices;
  block_copier copier;
  reducer with;
  MF_TRY(read_indices(call, 1, &indices));
  MF_TRY(start_indexing(call, batch + depth, &copier, &with));
  int64_t place[MF_MAX_RANK] = {0}, block = mf_tensor_count(&copier.to), index;
  int64_t count = mf_span(tuples, 0, tuples->rank - 1);
  for (int64_t i = 0; i < count; i++, mf_index_next(place, tuples->shape, tuples->rank - 1)) {
    int64_t at = offset_at(x, place, batch);
    for (int axis = batch; axis < batch + depth; axis++) {
      MF_TRY(find_index(call, *indices++, x->shape[axis], &index));
      at += index * x->strides[axis];
    }
    if (call->input_count == 2)
      copy_block(&copier, at);
    else
      for (int64_t j = 0; j < block; j++) scatter_one(call, &with, at + j, i * block + j);
  }
  finish_means(call, &with);
  return MF_OK;
}

/* ---- NonZero and OneHot ---- */

static mf_status nonzero_shape(mf_shape_call *call) {
  int rank = call->in[0]->rank;
  call->out->type = MF_INT64;
  /* For a scalar, the specification has no rows and onnxruntime one. */
  MF_SHAPE_SET(call->out, rank > 0 ? mf_dim_of(rank) : mf_dim_unknown(), mf_dim_unknown());
  return count_nonzero(call, 0, &call->out->dims[1]);
}

static mf_status nonzero_eval(mf_eval_call *call) {
  const mf_tensor *x = call->in;
  int64_t place[MF_MAX_RANK] = {0}, count = call->out->shape[1], *out = call->out->data;
  for (int64_t at = 0, found = 0; found < count; at++, mf_index_next(place, x->shape, x->rank)) {
    if (mf_tensor_float(x, at) == 0) continue;
    for (int axis = 0; axis < x->rank; axis++) out[axis * count + found] = place[axis];
    found++;
  }
  return MF_OK;
}

static mf_status one_hot_axis(const mf_shape_call *call, int *axis) {
  return mf_require_axis(call, mf_node_int(call->node, "axis"), call->in[0]->rank + 1, axis);
}

static mf_status one_hot_shape(mf_shape_call *call) {
  const mf_facts *indices = call->in[0];
  int64_t value_count = mf_facts_count(call->in[2]), depth_count = mf_facts_count(call->in[1]);
  if ((value_count >= 0 && value_count != 2) || (depth_count >= 0 && depth_count != 1))
    return mf_refuse(call, "needs one depth and two values");
  call->out->type = call->in[2]->type;
  if (indices->rank < 0) return MF_OK;
  int axis;
  MF_TRY(one_hot_axis(call, &axis));
  mf_dim depth = mf_dim_unknown();
  double number;
  if (mf_input_dims(call, 1, &depth, 1) != 1 && mf_input_number(call, 1, &number) == 1 &&
      fabs(number) < 0x1p62)
    depth = mf_dim_of((int64_t)number);
  mf_shape_set(call->out, axis, indices->dims);
  append_dims(call->out, &depth, 1);
  append_dims(call->out, indices->dims + axis, indices->rank - axis);
  return MF_OK;
}

static mf_status one_hot_eval(mf_eval_call *call) {
  int axis;
  MF_TRY(one_hot_axis(call->shape, &axis));
  int64_t depth = call->out->shape[axis], inner = call->out->strides[axis],
          count = mf_tensor_count(call->out);
  for (int64_t at = 0; at < count; at++) {
    int64_t index = mf_tensor_int(call->in, at / inner / depth * inner + at % inner),
            own = at / inner % depth;
    bool hot = index == own || index == own - depth;
    memcpy((int64_t *)call->out->data + at, (const int64_t *)call->in[2].data + hot, sizeof(int64_t));
  }
  return MF_OK;
}

/* ---- TensorScatter and ReverseSequence: a number for each member of a batch ---- */

static mf_status require_one_each(const mf_shape_call *call, int input, int batch_axis) {
  MF_TRY(mf_require_integer(call, input));
  MF_TRY(mf_require_rank(call, input, 1, 1));
  if (!call->in[input] || !mf_ranks_known(call)) return MF_OK;
  return mf_require_equal(call, call->in[input]->dims[0], call->in[0]->dims[batch_axis], "the batch sizes");
}

static mf_status tensor_scatter_shape(mf_shape_call *call) {
  static const char *const modes[] = {"linear", "circular", NULL};
  MF_TRY(mf_require_choice(call, "mode", modes));
  MF_TRY(mf_require_same_type(call, 1U << 0 | 1U << 1));
  MF_TRY(mf_shape_like_input(call));
  if (!mf_ranks_known(call)) return MF_OK;
  const mf_facts *cache = call->in[0], *update = call->in[1];
  int axis;
  MF_TRY(find_axis(call, &axis));
  if (axis == 0) return mf_refuse(call, "its axis is the batch's");
  MF_TRY(mf_require_rank(call, 1, cache->rank, cache->rank));
  for (int at = 0; at < cache->rank; at++)
    MF_TRY(at == axis
               ? mf_require_at_most(call, update->dims[at], cache->dims[at], "the update's length")
               : mf_require_equal(call, update->dims[at], cache->dims[at], "the sizes beside the axis"));
  return require_one_each(call, 2, 0);
}

static void copy_range(const mf_tensor *to, int64_t to_start, const mf_tensor *from, int64_t from_start,
                       int axis, int64_t count) {
  mf_tensor target = mf_tensor_slice(to, axis, to_start, count),
            source = mf_tensor_slice(from, axis, from_start, count);
  mf_tensor_copy(&target, &source);
}

static mf_status tensor_scatter_eval(mf_eval_call *call) {
  int axis;
  const int64_t *starts = NULL;
  MF_TRY(find_axis(call->shape, &axis));
  if (call->in[2].type) MF_TRY(read_indices(call, 2, &starts));
  MF_TRY(mf_eval_allocate(call, 0));
  mf_tensor_copy(call->out, call->in);
  bool circular = strcmp(mf_node_string(call->node, "mode"), "circular") == 0;
  int64_t room = call->out->shape[axis], length = call->in[1].shape[axis];
  for (int64_t member = 0; member < call->out->shape[0]; member++) {
    int64_t start = starts ? starts[member] : 0;
    if (start < 0 || (!circular && start > room - length))
      return mf_refuse(call, "write index %" PRId64 " is out of range", start);
    start %= room;
    mf_tensor cache = mf_tensor_slice(call->out, 0, member, 1),
              update = mf_tensor_slice(&call->in[1], 0, member, 1);
    int64_t before_end = length < room - start ? length : room - start;
    copy_range(&cache, start, &update, 0, axis, before_end);
    copy_range(&cache, 0, &update, before_end, axis, length - before_end);
  }
  return MF_OK;
}

static mf_status reverse_shape(mf_shape_call *call) {
  int64_t batch = mf_node_int(call->node, "batch_axis"), time = mf_node_int(call->node, "time_axis");
  if ((batch != 0 && batch != 1) || time != 1 - batch) return mf_refuse(call, "its axes must be 0 and 1");
  MF_TRY(mf_require_rank(call, 0, 2, MF_MAX_RANK));
  MF_TRY(require_one_each(call, 1, (int)batch));
  return mf_shape_like_input(call);
}

static mf_status reverse_eval(mf_eval_call *call) {
  int batch = (int)mf_node_int(call->node, "batch_axis"), time = 1 - batch;
  const int64_t *lengths;
  MF_TRY(read_indices(call, 1, &lengths));
  MF_TRY(mf_eval_allocate(call, 0));
  for (int64_t member = 0; member < call->out->shape[batch]; member++) {
    int64_t length = lengths[member], steps = call->out->shape[time];
    if (length < 0 || length > steps) return mf_refuse(call, "length %" PRId64 " is out of range", length);
    mf_tensor to = mf_tensor_slice(call->out, batch, member, 1),
              from = mf_tensor_slice(call->in, batch, member, 1);
    for (int64_t at = 0; at < steps; at++)
      copy_range(&to, at, &from, at < length ? length - 1 - at : at, time, 1);
  }
  return MF_OK;
}

/* ---- Formulas ---- */

static void gather_formula(const mf_formula_call *call) {
  int axis;
  if (find_axis(call->shape, &axis) == MF_OK) call->out[0] = mf_expr_gather(call->in[0], call->in[1], axis);
}

static void gather_elements_formula(const mf_formula_call *call) {
  int axis;
  if (find_axis(call->shape, &axis) != MF_OK) return;
  mf_layout table = mf_dense_like(call->in[0]);
  table.shape[table.rank] = table.shape[axis];
  table.strides[table.rank] = table.strides[axis];
  table.strides[axis] = 0;
  memcpy(table.shape, call->in[1]->layout.shape, (size_t)table.rank++ * sizeof *table.shape);
  call->out[0] = mf_expr_look_up(mf_expr_view(call->in[0], &table), call->in[1]);
}

/* The coordinates become one index into the axes that they address, which are seen as one. */
static void gather_nd_formula(const mf_formula_call *call) {
  mf_layout data = mf_dense_like(call->in[0]);
  const mf_layout *places = &call->in[1]->layout;
  const int last = places->rank - 1, depth = (int)places->shape[last];
  if (mf_node_int(call->node, "batch_dims")) return;
  mf_expr *index = NULL;
  for (int axis = 0; axis < depth; axis++) {
    const double size = (double)data.shape[axis];
    mf_expr *at = mf_expr_slice(call->in[1], last, axis, 1, 1);
    if (at && at->bounds.low < 0) at = MF_APPLY(ADD, MF_APPLY(MUL, MF_APPLY(LESS, at, 0), size), at);
    at = mf_expr_within(at, 0, size - 1);
    index = axis ? mf_expr_as(MF_APPLY(ADD, MF_APPLY(MUL, index, size), at), MF_INT64) : at;
  }
  for (int axis = 1; axis < depth; axis++) mf_layout_merge(&data, 0);
  call->out[0] =
      mf_expr_gather(mf_expr_view(call->in[0], &data), mf_expr_reshape(index, last, places->shape), 0);
}

#define AXIS MF_INT_ATTR("axis", 0, .axis_of = 1)
#define REDUCTION MF_STRING_ATTR("reduction", "none")
#define GATHER(ROLE) .flags = MF_OP_MOVES, MF_ROLES(MF_ROLE(1, ROLE))
#define SCATTER_ELEMENTS MF_ROLES(MF_ROLE(1, INDEX)), .shape = scatter_elements_shape, .eval = elements_eval
#define SCATTER_ND MF_ROLES(MF_ROLE(1, COORDINATES)), .shape = scatter_nd_shape, .eval = nd_eval

const mf_op mf_index_ops[] = {
    {MF_OP("Gather", 1, 2, 2, 1, 1), MF_ATTRS(AXIS), GATHER(INDEX), .kind = MF_KIND_GATHER,
     .shape = gather_shape, .axes = gather_axes, .eval = gather_eval, .formula = gather_formula,
     .kernel = &gather_kernel},
    {MF_OP("GatherElements", 11, 2, 2, 1, 1), MF_ATTRS(AXIS), GATHER(INDEX), .shape = gather_elements_shape,
     .eval = elements_eval, .formula = gather_elements_formula},
    {MF_OP("GatherND", 11, 2, 2, 1, 1), GATHER(COORDINATES), .shape = gather_nd_shape, .eval = nd_eval,
     .formula = gather_nd_formula},
    {MF_OP("GatherND", 12, 2, 2, 1, 1), MF_ATTRS(MF_INT_ATTR("batch_dims", 0)), GATHER(COORDINATES),
     .shape = gather_nd_shape, .eval = nd_eval, .formula = gather_nd_formula},
    {MF_OP("Compress", 9, 2, 2, 1, 1), MF_ATTRS(MF_ATTR("axis", INT, .axis_of = 1)), GATHER(SELECTION),
     .shape = compress_shape, .eval = compress_eval},
    {MF_OP("Scatter", 9, 3, 3, 1, 1), MF_ATTRS(AXIS), SCATTER_ELEMENTS},
    {MF_OP("ScatterElements", 11, 3, 3, 1, 1), MF_ATTRS(AXIS), SCATTER_ELEMENTS},
    {MF_OP("ScatterElements", 16, 3, 3, 1, 1), MF_ATTRS(AXIS, REDUCTION), SCATTER_ELEMENTS},
    {MF_OP("ScatterND", 11, 3, 3, 1, 1), SCATTER_ND},
    {MF_OP("ScatterND", 16, 3, 3, 1, 1), MF_ATTRS(REDUCTION), SCATTER_ND},
    {MF_OP("NonZero", 9, 1, 1, 1, 1), .shape = nonzero_shape, .eval = nonzero_eval},
    {MF_OP("OneHot", 9, 3, 3, 1, 1), MF_ATTRS(MF_INT_ATTR("axis", -1, .axis_of = 2)),
     MF_ROLES(MF_ROLE(0, SELECTION), MF_ROLE(1, INTEGERS)), .shape = one_hot_shape, .eval = one_hot_eval},
    {MF_OP("TensorScatter", 24, 2, 3, 1, 1),
     MF_ATTRS(MF_INT_ATTR("axis", -2, .axis_of = 1), MF_STRING_ATTR("mode", "linear")), .flags = MF_OP_MOVES,
     MF_ROLES(MF_ROLE(2, SELECTION)), .shape = tensor_scatter_shape, .eval = tensor_scatter_eval},
    {MF_OP("ReverseSequence", 10, 2, 2, 1, 1),
     MF_ATTRS(MF_INT_ATTR("batch_axis", 1), MF_INT_ATTR("time_axis", 0)), GATHER(SELECTION),
     .shape = reverse_shape, .eval = reverse_eval},
    MF_END_OF_OPS};
