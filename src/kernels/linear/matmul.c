/* Matrix products: cut into tiles for the caller's threads, each tile one single-threaded call of oneDNN. */
#include "kernels/linear/matmul.h"

#include "tensor/tensor.h"

#include <dnnl.h>
#include <stdatomic.h>

/* oneDNN's threads are OpenMP's, whose count is a setting of each calling thread. Declared here, since
 * omp.h comes with the compiler and not every compiler has it. */
int omp_get_max_threads(void);
void omp_set_num_threads(int threads);

enum {
  TILE_ALIGNMENT = 16,
  LEAST_TASK_WORK = 1 << 16 /* multiply-adds that pay for handing a task to another thread */
};

typedef struct {
  mf_tensor a, b, c; /* of one rank, with the same leading axes */
  float alpha, beta;
  int64_t rows, columns, depth;
  int64_t tiles, tile_rows, tile_columns; /* each matrix is cut along one of its axes only */
  atomic_int failure;                     /* a dnnl_status_t */
} product;

/* The distance between the rows of the matrices, or with `transposed` between their columns; 0 if sgemm
 * cannot read them that way. */
static int64_t leading_dimension(const mf_tensor *tensor, bool transposed) {
  int inner = tensor->rank - 1 - transposed, outer = tensor->rank - 2 + transposed;
  if ((uintptr_t)tensor->data % sizeof(float) || (tensor->shape[inner] > 1 && tensor->strides[inner] != 1))
    return 0;
  if (tensor->shape[outer] == 1) return tensor->shape[inner];
  return tensor->strides[outer] >= tensor->shape[inner] ? tensor->strides[outer] : 0;
}

static float *element(const mf_tensor *tensor, int64_t matrix, int64_t row, int64_t column) {
  int64_t offset = row * tensor->strides[tensor->rank - 2] + column * tensor->strides[tensor->rank - 1];
  for (int axis = tensor->rank - 3; axis >= 0; axis--) {
    offset += matrix % tensor->shape[axis] * tensor->strides[axis];
    matrix /= tensor->shape[axis];
  }
  return (float *)tensor->data + offset;
}

static void multiply_tile(void *data, size_t index) {
  product *p = data;
  int64_t matrix = (int64_t)index / p->tiles, tile = (int64_t)index % p->tiles;
  int64_t row = p->tile_rows < p->rows ? tile * p->tile_rows : 0;
  int64_t column = p->tile_columns < p->columns ? tile * p->tile_columns : 0;
  bool a_transposed = !leading_dimension(&p->a, false), b_transposed = !leading_dimension(&p->b, false);
  int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  dnnl_status_t status =
      dnnl_sgemm(a_transposed ? 'T' : 'N', b_transposed ? 'T' : 'N', mf_min(p->tile_rows, p->rows - row),
                 mf_min(p->tile_columns, p->columns - column), p->depth, p->alpha,
                 element(&p->a, matrix, row, 0), leading_dimension(&p->a, a_transposed),
                 element(&p->b, matrix, 0, column), leading_dimension(&p->b, b_transposed), p->beta,
                 element(&p->c, matrix, row, column), leading_dimension(&p->c, false));
  omp_set_num_threads(threads);
  if (status != dnnl_success) p->failure = (int)status;
}

/* Matrices that share b and follow each other evenly are one taller matrix, for which b is packed once. */
static void stack_rows(product *p) {
  int row = p->c.rank - 2;
  for (int axis = row - 1; axis >= 0; axis--) {
    if (p->c.shape[axis] == 1) continue;
    mf_tensor stacked[] = {p->a, p->c};
    for (mf_tensor *t = stacked; t < stacked + 2; t++) {
      if (t->shape[row] == 1) t->strides[row] = t->strides[axis];
      if (p->b.strides[axis] != 0 || t->strides[axis] != t->strides[row] * t->shape[row]) return;
      t->shape[row] *= t->shape[axis];
      t->shape[axis] = 1;
      if (!leading_dimension(t, false)) return;
    }
    p->a = stacked[0];
    p->c = stacked[1];
    p->b.shape[axis] = 1;
  }
}

static mf_status multiply(product *p, const mf_parallel *parallel, mf_error *err) {
  stack_rows(p);
  p->tile_rows = p->rows = p->c.shape[p->c.rank - 2];
  p->tile_columns = p->columns = p->c.shape[p->c.rank - 1];
  int64_t matrices = mf_tensor_count(&p->c) / (p->rows * p->columns);
  double worthwhile = (double)mf_tensor_count(&p->c) * (double)p->depth / LEAST_TASK_WORK;
  int64_t threads = mf_parallel_threads(parallel);
  if (worthwhile < (double)threads) threads = mf_max((int64_t)worthwhile, 1);

  int64_t *side = p->rows > p->columns ? &p->tile_rows : &p->tile_columns, whole = *side;
  int64_t cuts = matrices % threads == 0 || matrices > 4 * threads ? 1 : threads;
  *side = mf_ceil_div(mf_ceil_div(whole, cuts), TILE_ALIGNMENT) * TILE_ALIGNMENT;
  p->tiles = mf_ceil_div(whole, *side);
  mf_parallel_for(threads > 1 ? parallel : NULL, (size_t)(matrices * p->tiles), multiply_tile, p);
  if (p->failure == dnnl_out_of_memory) return mf_fail_memory(err);
  if (p->failure)
    return mf_fail(err, MF_EUNSUPPORTED, "oneDNN refused a matrix product, with status %d", (int)p->failure);
  return MF_OK;
}

/* sgemm leaves c untouched when there is nothing to sum. */
static void scale(const product *p) {
  int64_t rows = p->c.shape[p->c.rank - 2], columns = p->c.shape[p->c.rank - 1];
  for (int64_t i = 0; i < mf_tensor_count(&p->c) / columns; i++) {
    float *row = element(&p->c, i / rows, i % rows, 0);
    for (int64_t j = 0; j < columns; j++) row[j] = p->beta == 0 ? 0 : p->beta * row[j];
  }
}

static mf_status copy_to_rows(mf_arena *arena, const mf_tensor *from, mf_tensor *to, mf_error *err) {
  MF_TRY(mf_tensor_new(arena, MF_FLOAT32, from->rank, from->shape, to, err));
  mf_tensor_copy(to, from);
  return MF_OK;
}

/* An operand as sgemm can read it, with the leading axes of c. */
static mf_status arrange(mf_arena *arena, const mf_tensor *operand, const mf_tensor *c, mf_tensor *out,
                         mf_error *err) {
  mf_tensor readable = *operand, wanted = *c;
  if (!leading_dimension(operand, false) && !leading_dimension(operand, true))
    MF_TRY(copy_to_rows(arena, operand, &readable, err));
  for (int i = 1; i <= 2; i++) wanted.shape[c->rank - i] = operand->shape[operand->rank - i];
  if (mf_tensor_broadcast(&readable, c->rank, wanted.shape, out)) return MF_OK;
  return mf_fail(err, MF_EINVAL, "an operand of shape %s does not broadcast to a product of shape %s",
                 mf_shape_text(operand->rank, operand->shape).text, mf_shape_text(c->rank, c->shape).text);
}

static bool fit(const mf_tensor *a, const mf_tensor *b, const mf_tensor *c) {
  return a->type == MF_FLOAT32 && b->type == MF_FLOAT32 && c->type == MF_FLOAT32 && a->rank >= 2 &&
         b->rank >= 2 && c->rank >= 2 && a->shape[a->rank - 1] == b->shape[b->rank - 2] &&
         a->shape[a->rank - 2] == c->shape[c->rank - 2] && b->shape[b->rank - 1] == c->shape[c->rank - 1];
}

mf_status mf_matmul(const mf_tensor *a, const mf_tensor *b, const mf_tensor *c, float alpha, float beta,
                    const mf_parallel *parallel, mf_error *err) {
  if (!fit(a, b, c))
    return mf_fail(err, MF_EINVAL, "%s times %s is no float32 product of shape %s",
                   mf_shape_text(a->rank, a->shape).text, mf_shape_text(b->rank, b->shape).text,
                   mf_shape_text(c->rank, c->shape).text);
  if (mf_tensor_count(c) == 0) return MF_OK;
  mf_arena arena = {0};
  mf_tensor result = *c;
  mf_status status = leading_dimension(c, false) ? MF_OK : copy_to_rows(&arena, c, &result, err);
  product p = {.c = result, .alpha = alpha, .beta = beta, .depth = a->shape[a->rank - 1]};
  if (status == MF_OK) status = arrange(&arena, a, c, &p.a, err);
  if (status == MF_OK) status = arrange(&arena, b, c, &p.b, err);
  if (status == MF_OK && p.depth == 0)
    scale(&p);
  else if (status == MF_OK)
    status = multiply(&p, parallel, err);
  if (status == MF_OK && result.data != c->data) mf_tensor_copy(c, &result);
  mf_arena_free(&arena);
  return status;
}
