/* RotaryEmbedding, of ONNX and of com.microsoft. Neither broadcasts its tables or positions over the batch.
 */
#include "ops/standard/rotary.h"

#include "ops/core/formula.h"
#include "ops/standard/heads.h"

static void rotate_head(double *to, const double *from, const mf_rotation *how, int64_t row_start) {
  const double *cos = (const double *)how->cos->data + row_start,
               *sin = (const double *)how->sin->data + row_start;
  for (int64_t pair = 0; pair < how->pairs; pair++) {
    int64_t real = how->interleaved ? 2 * pair : pair, imaginary = real + (how->interleaved ? 1 : how->pairs);
    to[real] = from[real] * cos[pair] - from[imaginary] * sin[pair];
    to[imaginary] = from[real] * sin[pair] + from[imaginary] * cos[pair];
  }
}

static double *head_at(const mf_tensor *tensor, int64_t batch, int64_t head, int64_t query) {
  const int64_t *strides = tensor->strides;
  return (double *)tensor->data + batch * strides[0] + head * strides[1] + query * strides[2];
}

mf_status mf_rotate(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *x,
                    const mf_rotation *how) {
  int last = how->cos->rank - 1;
  int64_t rows = mf_min(mf_span(how->cos, 0, last), mf_span(how->sin, 0, last)), queries = x->shape[2];
  mf_tensor_copy(y, x);
  for (int64_t batch = 0; batch < x->shape[0]; batch++)
    for (int64_t query = 0; query < queries; query++) {
      int64_t row = how->positions ? how->positions[batch * queries + query]
                                   : how->first + batch * how->batch_step + query;
      if (row < 0 || row >= rows)
        return mf_refuse(call, "position %" PRId64 " is not among the tables' %" PRId64, row, rows);
      for (int64_t head = 0; head < x->shape[1]; head++)
        rotate_head(head_at(y, batch, head, query), head_at(x, batch, head, query), how,
                    row * how->cos->shape[last]);
    }
  return MF_OK;
}

/* Which input is which; sin follows cos. */
typedef struct {
  bool of_ort;
  int cos, positions;
} input_order;

static input_order order_of(const mf_node *node) {
  return *node->domain ? (input_order){true, 2, 1} : (input_order){false, 1, 3};
}

/* Without num_heads, com.microsoft's op takes the head size from the tables. */
static mf_status read_head_size(const mf_shape_call *call, mf_dim table_width, mf_dim *size) {
  const mf_facts *x = call->in[0];
  *size = mf_input_size(call, 0, 3);
  if (x->rank != 3) return MF_OK;
  if (order_of(call->node).of_ort && mf_node_int(call->node, "rotary_embedding_dim") == 0) {
    mf_dim heads;
    *size = mf_dim_add(call->sizes, table_width, table_width);
    return mf_require_quotient(call, x->dims[2], *size, "the hidden size and twice the tables' width",
                               &heads);
  }
  MF_TRY(mf_require_within(call, "num_heads", 1, INT32_MAX));
  mf_dim heads = mf_dim_of(mf_node_int(call->node, "num_heads"));
  return mf_require_quotient(call, x->dims[2], heads, "the hidden size and num_heads", size);
}

/* onnxruntime's form of a start offset. */
static bool is_offset(const mf_shape_call *call) {
  input_order order = order_of(call->node);
  return order.of_ort && call->in[order.positions]->rank < 2;
}

static mf_status check_positions(const mf_shape_call *call, mf_dim width) {
  input_order order = order_of(call->node);
  mf_dim batch = mf_input_size(call, 0, 0), queries = mf_input_size(call, 0, call->in[0]->rank - 2);
  mf_dim rows = mf_input_size(call, order.cos, 0);
  MF_TRY(mf_require_type_in(call, order.positions, MF_TYPE_BIT(MF_INT64)));
  for (int input = order.cos; input <= order.cos + 1; input++) {
    const char *name = input == order.cos ? "cos_cache" : "sin_cache";
    MF_TRY(call->in[order.positions] ? MF_REQUIRE_SHAPE(call, input, name, rows, width)
                                     : MF_REQUIRE_SHAPE(call, input, name, batch, queries, width));
  }
  if (is_offset(call)) return mf_require_one_element(call, order.positions, "position_ids");
  return MF_REQUIRE_SHAPE(call, order.positions, "position_ids", batch, queries);
}

static mf_status rotary_shape(mf_shape_call *call) {
  input_order order = order_of(call->node);
  MF_TRY(order.of_ort ? mf_require_type_in(call, 0, MF_ORT_FLOATS) : mf_require_float(call, 0));
  MF_TRY(mf_require_same_type(call, ~(1U << order.positions)));
  MF_TRY(mf_require_rank(call, 0, 3, 4));
  MF_TRY(mf_require_within(call, "rotary_embedding_dim", 0, INT32_MAX));
  int64_t part = mf_node_int(call->node, "rotary_embedding_dim");
  if (order.of_ort && part) MF_TRY(mf_require_within(call, "num_heads", 1, INT32_MAX));
  mf_dim width = mf_input_size(call, order.cos, call->in[order.cos]->rank - 1), size;
  MF_TRY(check_positions(call, width));
  MF_TRY(read_head_size(call, width, &size));
  if (mf_dim_at_most(call->sizes, mf_dim_of(part), size) == MF_NO)
    return mf_refuse(call, "rotary_embedding_dim is larger than the head size");
  MF_TRY(mf_require_equal(call, part ? mf_dim_of(part) : size, mf_dim_add(call->sizes, width, width),
                          "the rotated size and twice the tables' width"));
  return mf_shape_like_input(call);
}

/* The head size is twice the tables' width, which labels cannot say. */
static bool rotary_axes(const mf_shape_call *call, mf_axis_map *map) {
  input_order order = order_of(call->node);
  int rank = call->in[0]->rank, queries = rank - 2;
  if (rank < 3 || !mf_axes_like_input(call, map)) return false;
  map->inputs[0][rank - 1].label = map->outputs[0][rank - 1].label = MF_AXIS_NONE;
  if (!call->in[order.positions]) {
    MF_AXES_SET(map->inputs[order.cos], 0, queries);
    MF_AXES_SET(map->inputs[order.cos + 1], 0, queries);
  } else if (!is_offset(call)) {
    MF_AXES_SET(map->inputs[order.positions], 0, queries);
  }
  return true;
}

static mf_status rotary_eval(mf_eval_call *call) {
  if (mf_node_int(call->node, "is_packed_batching"))
    return mf_decline(call, "is_packed_batching has no evaluator");
  input_order order = order_of(call->node);
  const mf_tensor *cos = &call->in[order.cos];
  mf_rotation how = {cos, cos + 1, call->in[order.positions].data, .pairs = cos->shape[cos->rank - 1],
                     .interleaved = mf_node_int(call->node, "interleaved")};
  mf_dim size;
  MF_TRY(read_head_size(call->shape, mf_dim_of(how.pairs), &size));
  int64_t heads = call->in->rank == 3 ? call->in->shape[2] / size.constant : 0;
  mf_tensor x = mf_split_heads(call->in, heads), y = mf_split_heads(call->out, heads);
  if (!how.positions) how.batch_step = x.shape[2];
  if (how.positions && is_offset(call->shape)) {
    how.first = how.positions[0];
    how.positions = NULL;
  }
  return mf_rotate(call, &y, &x, &how);
}

/* A table's rows for each batch and query, as [B,S,pairs]. Positions may not count from the end. */
static mf_expr *table_rows(const mf_formula_call *call, mf_expr *table, int64_t queries) {
  mf_expr *positions = call->in[order_of(call->node).positions];
  if (!positions) return table;
  if (is_offset(call->shape))
    positions = MF_APPLY(ADD, MF_EXPR_RESHAPE(positions, 1, 1), mf_expr_positions(call->exprs, queries));
  return mf_expr_gather(table, mf_expr_within(positions, 0, MF_LARGEST_EXACT), 0);
}

/* x is seen as [B,S,H,D] if it has three axes, and is [B,H,S,D] if it has four. */
static void rotary_formula(const mf_formula_call *call) {
  const mf_layout given = call->in[0]->layout, table = call->in[order_of(call->node).cos]->layout;
  const int64_t pairs = table.shape[table.rank - 1], queries = given.shape[given.rank - 2];
  const int64_t step = mf_node_int(call->node, "interleaved") ? 2 : 1;
  mf_dim size;
  if (mf_node_int(call->node, "is_packed_batching") ||
      read_head_size(call->shape, mf_dim_of(pairs), &size) != MF_OK)
    return;
  mf_expr *x = call->in[0], *tables[2];
  if (given.rank == 3)
    x = MF_EXPR_RESHAPE(x, given.shape[0], queries, given.shape[2] / size.constant, size.constant);
  for (int i = 0; i < 2; i++) {
    mf_expr *rows = table_rows(call, call->in[order_of(call->node).cos + i], queries);
    if (!rows) return;
    tables[i] = MF_EXPR_RESHAPE(rows, rows->layout.shape[0], given.rank == 3 ? queries : 1,
                                given.rank == 3 ? 1 : queries, pairs);
  }
  mf_expr *real = mf_expr_slice(x, 3, 0, pairs, step),
          *imaginary = mf_expr_slice(x, 3, step == 2 ? 1 : pairs, pairs, step);
  mf_expr *parts[] = {MF_APPLY(SUB, MF_APPLY(MUL, real, tables[0]), MF_APPLY(MUL, imaginary, tables[1])),
                      MF_APPLY(ADD, MF_APPLY(MUL, real, tables[1]), MF_APPLY(MUL, imaginary, tables[0])),
                      NULL};
  if (!parts[0] || !parts[1]) return;
  int count = 2;
  if (step == 2) {
    const int64_t *shape = real->layout.shape;
    for (int i = 0; i < 2; i++) parts[i] = MF_EXPR_RESHAPE(parts[i], shape[0], shape[1], shape[2], pairs, 1);
    parts[0] = MF_EXPR_RESHAPE(mf_expr_join(parts, 2, 4), shape[0], shape[1], shape[2], 2 * pairs);
    count = 1;
  }
  if (2 * pairs < size.constant)
    parts[count++] = mf_expr_slice(x, 3, 2 * pairs, size.constant - 2 * pairs, 1);
  call->out[0] = mf_expr_join(parts, count, 3);
}

#define COMMON_ATTRS MF_INT_ATTR("interleaved", 0), MF_INT_ATTR("rotary_embedding_dim", 0)
#define RULES .shape = rotary_shape, .axes = rotary_axes, .eval = rotary_eval, .formula = rotary_formula

const mf_op mf_rotary_ops[] = {{MF_OP("RotaryEmbedding", 23, 3, 4, 1, 1),
                                MF_ATTRS(COMMON_ATTRS, MF_ATTR("num_heads", INT)), RULES,
                                MF_ROLES(MF_ROLE(3, POSITION, .table = 1))},
                               {MF_MS_OP("RotaryEmbedding", 4, 4, 1, 1),
                                MF_ATTRS(COMMON_ATTRS, MF_INT_ATTR("num_heads", 0),
                                         MF_INT_ATTR("is_packed_batching", 0), MF_FLOAT_ATTR("scale", 1)),
                                RULES, MF_ROLES(MF_ROLE(1, POSITION, .table = 2))},
                               MF_END_OF_OPS};
