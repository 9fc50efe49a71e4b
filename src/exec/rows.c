/* The rows scheduler: sends norms, Softmax, means and rotary embeddings to kernels/program/rows.h. */
#include "exec/scheduler.h"

#include "kernels/attention/sdpa_args.h"
#include "kernels/program/rows.h"
#include "ops/core/arithmetic.h"

enum { SKIP_SUM = 3, ONE_AXIS_SOFTMAX_SINCE = 13 };

typedef struct {
  const char *domain, *name;
  mf_rows_kind kind;
  /* Completes the arguments, or leaves `rows` 0 for the reference. */
  mf_status (*arrange)(mf_task *task, mf_rows_args *args);
} row_op;

/* An input as dense floats; NULL if it is absent. */
static mf_status floats_of(mf_task *task, int input, const float **out) {
  mf_tensor dense;
  MF_TRY(mf_task_dense(task, &task->in[input], MF_FLOAT32, &dense));
  *out = dense.data;
  return MF_OK;
}

/* The axes from `axis` on make a row. */
static mf_status arrange_rows(mf_task *task, int axis, mf_rows_args *args) {
  args->rows = mf_span(task->in, 0, axis);
  args->length = mf_span(task->in, axis, task->in->rank);
  return floats_of(task, 0, &args->x);
}

static mf_status arrange_last_axis(mf_task *task, mf_rows_args *args) {
  return arrange_rows(task, task->in->rank - 1, args);
}

static mf_status arrange_softmax(mf_task *task, mf_rows_args *args) {
  return arrange_rows(task, mf_node_axis(task->node, task->in->rank), args);
}

static mf_status arrange_norm(mf_task *task, mf_rows_args *args) {
  int axis = mf_node_axis(task->node, task->in->rank);
  for (const mf_tensor *given = &task->in[1]; given <= &task->in[2] && given->type; given++) {
    int first = given->rank - (task->in->rank - axis);
    if (first < 0 || mf_span(given, 0, first) != 1 ||
        mf_tensor_count(given) != mf_span(task->in, axis, task->in->rank))
      return MF_OK; /* it is not one row */
  }
  args->norm.epsilon = (float)mf_node_float(task->node, "epsilon");
  MF_TRY(floats_of(task, 1, &args->norm.scale));
  MF_TRY(floats_of(task, 2, &args->norm.shift));
  return arrange_rows(task, axis, args);
}

static mf_status arrange_skip_norm(mf_task *task, mf_rows_args *args) {
  mf_norm_args *norm = &args->norm;
  bool has_shift = args->kind == MF_ROWS_LAYER_NORM;
  if (mf_tensor_count(&task->in[1]) == 0) return MF_OK;
  *norm = (mf_norm_args){.skip_rows = mf_span(&task->in[1], 0, task->in[1].rank - 1),
                         .sum = task->out[SKIP_SUM].data,
                         .epsilon = (float)mf_node_float(task->node, "epsilon")};
  MF_TRY(floats_of(task, 1, &norm->skip));
  MF_TRY(floats_of(task, 2, &norm->scale));
  if (has_shift) MF_TRY(floats_of(task, 3, &norm->shift));
  MF_TRY(floats_of(task, 3 + has_shift, &norm->bias));
  return arrange_last_axis(task, args);
}

/* For each batch and query, its row of the tables; NULL if they lack one, which the reference then names. */
static const int64_t *find_positions(mf_task *task, const mf_tensor *ids, int64_t rows, int64_t queries,
                                     int64_t known) {
  int64_t *positions = MF_NEW(task->scratch, int64_t, rows);
  for (int64_t row = 0; positions && row < rows; row++) {
    int64_t batch = row / queries, query = row % queries;
    if (!ids->type)
      positions[row] = row;
    else if (ids->rank < 2) /* where the sequence starts */
      positions[row] = mf_min(mf_tensor_int(ids, 0), known) + query;
    else
      positions[row] = mf_tensor_int(ids, batch * ids->strides[0] + query * ids->strides[1]);
    if (positions[row] < 0 || positions[row] >= known) return NULL;
  }
  return positions;
}

static mf_status arrange_rotary(mf_task *task, mf_rows_args *args) {
  bool of_ort = *task->node->domain;
  int cos = of_ort ? 2 : 1, last = task->in[cos].rank - 1;
  int64_t pairs = task->in[cos].shape[last], heads = mf_node_int(task->node, "num_heads");
  if (pairs == 0 || mf_node_int(task->node, "is_packed_batching")) return MF_OK;
  if (!mf_node_int(task->node, "rotary_embedding_dim")) heads = task->in->shape[2] / (2 * pairs);

  mf_tensor given = task->in[0];
  if (given.type != MF_FLOAT32 || given.strides[given.rank - 1] != 1 || !mf_tensor_is_aligned(&given))
    MF_TRY(mf_task_dense(task, task->in, MF_FLOAT32, &given));
  mf_tensor x = mf_split_heads(&given, heads), y = mf_split_heads(task->out, heads);
  mf_rotary_args *how = &args->rotary;
  *how = (mf_rotary_args){.queries = x.shape[2],
                          .heads = x.shape[1],
                          .pairs = pairs,
                          .interleaved = mf_node_int(task->node, "interleaved")};
  memcpy(how->x_strides, x.strides, sizeof how->x_strides);
  memcpy(how->y_strides, y.strides, sizeof how->y_strides);
  int64_t rows = x.shape[0] * how->queries;
  how->positions =
      find_positions(task, &task->in[of_ort ? 1 : 3], rows, how->queries, mf_span(&task->in[cos], 0, last));
  if (!how->positions) return MF_OK;
  args->rows = rows;
  args->length = x.shape[3];
  args->x = x.data;
  MF_TRY(floats_of(task, cos, &how->cos));
  return floats_of(task, cos + 1, &how->sin);
}

static const row_op row_ops[] = {
    {"", "LayerNormalization", MF_ROWS_LAYER_NORM, arrange_norm},
    {"", "RMSNormalization", MF_ROWS_RMS_NORM, arrange_norm},
    {"", "SimplifiedLayerNormalization", MF_ROWS_RMS_NORM, arrange_norm},
    {"", "Softmax", MF_ROWS_SOFTMAX, arrange_softmax},
    {"", "ReduceMean", MF_ROWS_MEAN, arrange_last_axis},
    {"", "RotaryEmbedding", MF_ROWS_ROTATE, arrange_rotary},
    {MF_DOMAIN_MS, "SkipLayerNormalization", MF_ROWS_LAYER_NORM, arrange_skip_norm},
    {MF_DOMAIN_MS, "SkipSimplifiedLayerNormalization", MF_ROWS_RMS_NORM, arrange_skip_norm},
    {MF_DOMAIN_MS, "RotaryEmbedding", MF_ROWS_ROTATE, arrange_rotary},
};

static const row_op *row_op_for(const mf_node *node) {
  for (int i = 0; i < MF_COUNT(row_ops); i++)
    if (mf_node_runs(node, row_ops[i].domain, row_ops[i].name)) return &row_ops[i];
  return NULL;
}

static bool works_on_rows(const mf_node *node, mf_rows_kind kind) {
  int64_t axis = mf_node_int(node, "axis");
  if (kind == MF_ROWS_MEAN && mf_node_ints(node, "axes", &axis, 1) != 1) return false;
  bool one_axis =
      kind == MF_ROWS_MEAN || (kind == MF_ROWS_SOFTMAX && node->op->since >= ONE_AXIS_SOFTMAX_SINCE);
  return !one_axis || axis == -1 || (axis >= 0 && axis == mf_node_input(node, 0)->facts.rank - 1);
}

static const char *declines(const mf_segment *segment) {
  const mf_node *node = segment->nodes[0];
  const row_op *op = row_op_for(node);
  if (!op || segment->node_count > 1) return "not a norm, Softmax, ReduceMean or RotaryEmbedding";
  if (!node->outputs[0] || mf_node_output(node, 1) || mf_node_output(node, 2))
    return "its statistics are wanted";
  if (!mf_has_kernels(mf_node_input(node, 0)->facts.type) || !mf_has_kernels(node->outputs[0]->facts.type))
    return MF_NO_KERNEL_FOR_TYPE;
  return works_on_rows(node, op->kind) ? NULL : "not along the last axis";
}

static mf_status run(const mf_step *step, mf_task *task) {
  const row_op *op = row_op_for(task->node);
  MF_TRY(mf_task_shapes(task));
  if (mf_tensor_count(task->in) == 0) return mf_reference_scheduler.run(step, task);
  MF_TRY(mf_task_widen_outputs(task));
  mf_rows_args args = {.kind = op->kind, .y = task->out->data};
  MF_TRY(op->arrange(task, &args));
  if (args.rows == 0) return mf_reference_scheduler.run(step, task);
  mf_rows(&args, mf_isa_best(), task->parallel);
  return mf_task_narrow_outputs(task);
}

const mf_scheduler mf_rows_scheduler = {"rows", declines, NULL, run, true};
