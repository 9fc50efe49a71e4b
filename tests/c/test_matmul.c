/* The matrix product, in every instruction set, against plain sums. */
#include "kernels/linear/matmul.h"
#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define EACH_ISA(isa) for (mf_isa isa = MF_ISA_PORTABLE; isa <= mf_isa_best(); isa++)

enum { THREADS = 3, PARTS = 3 };

static mf_arena arena;
static mf_pool *pool;
static mf_error err;

static mf_status allocate(void *context, mf_tensor *tensor, mf_error *unused) {
  (void)unused;
  assert_int_equal(posix_memalign(context, 64, mf_tensor_bytes(tensor)), 0);
  tensor->data = *(void **)context;
  return MF_OK;
}

static mf_status multiply(const mf_matmul_args *args, mf_isa isa, const mf_parallel *parallel) {
  void *memory = NULL;
  mf_status status = mf_matmul(args, isa, parallel, (mf_matmul_memory){allocate, &memory}, &err);
  free(memory);
  return status;
}

static mf_tensor copy_as(const mf_tensor *tensor, mf_type type) {
  mf_tensor copy;
  assert_int_equal(mf_tensor_new(&arena, type, tensor->rank, tensor->shape, &copy, &err), MF_OK);
  mf_tensor_copy(&copy, tensor);
  return copy;
}

static mf_type random_type(dice *d) {
  return DICE_PICK(d, mf_type, MF_FLOAT32, MF_FLOAT32, MF_FLOAT16, MF_BFLOAT16);
}

static mf_tensor random_operand(dice *d, const mf_tensor *y, int64_t rows, int64_t columns) {
  int rank = 2 + (int)dice_below(d, y->rank - 1);
  int64_t shape[4];
  for (int axis = 0; axis < rank - 2; axis++)
    shape[axis] = dice_below(d, 3) ? y->shape[axis + y->rank - rank] : 1;
  shape[rank - 2] = rows;
  shape[rank - 1] = columns;
  return random_tensor(d, random_type(d), rank, shape);
}

/* The operand with y's leading axes, in row-major float64. */
static const double *widened(const mf_tensor *operand, const mf_tensor *y, int64_t rows, int64_t columns) {
  mf_tensor view = *y;
  view.shape[y->rank - 2] = rows;
  view.shape[y->rank - 1] = columns;
  assert_true(mf_tensor_broadcast(operand, y->rank, view.shape, &view));
  return copy_as(&view, MF_FLOAT64).data;
}

static mf_tensor plain_product(const mf_tensor *a, const mf_matmul_part *part) {
  const mf_tensor *y = &part->y;
  int64_t m = y->shape[y->rank - 2], n = y->shape[y->rank - 1], k = a->shape[a->rank - 1];
  const double *left = widened(a, y, m, k), *right = widened(&part->b, y, k, n);
  const double *addend = part->addend.type ? widened(&part->addend, y, m, n) : NULL;
  mf_tensor wanted = copy_as(y, MF_FLOAT64);
  for (int64_t i = 0, count = mf_tensor_count(y); i < count; i++) {
    double sum = 0;
    for (int64_t j = 0; j < k; j++) sum += left[i / n * k + j] * right[(i / n / m * k + j) * n + i % n];
    ((double *)wanted.data)[i] = part->alpha * sum + (addend ? part->beta * addend[i] : 0);
  }
  return wanted;
}

/* One side in three is long enough to be cut into several tiles or blocks. */
static int64_t random_size(dice *d, bool is_long) {
  return is_long            ? DICE_PICK(d, int64_t, 200, 530, 1088)
         : dice_below(d, 4) ? dice_below(d, DICE_PICK(d, int64_t, 8, 40))
                            : 64;
}

static mf_matmul_args random_product(dice *d, mf_matmul_part *parts, bool together) {
  int64_t long_side = dice_below(d, 5), k = random_size(d, long_side == 0);
  int rank = 2 + (int)dice_below(d, 3);
  int64_t shape[] = {1 + dice_below(d, 2), 1 + dice_below(d, 3), random_size(d, long_side == 1), 0};
  mf_matmul_args args = {.parts = parts, .part_count = 1 + (int)dice_below(d, PARTS), .together = together};
  for (mf_matmul_part *part = parts; part < parts + args.part_count; part++) {
    if (part == parts || !together) shape[3] = random_size(d, long_side == 2);
    *part = (mf_matmul_part){.alpha = DICE_PICK(d, float, 1, -0.5F),
                             .beta = DICE_PICK(d, float, 1, 2),
                             .y = random_tensor(d, random_type(d), rank, shape + 4 - rank)};
    part->b = random_operand(d, &part->y, k, shape[3]);
    if (dice_below(d, 2))
      part->addend =
          random_operand(d, &part->y, dice_below(d, 2) ? shape[2] : 1, dice_below(d, 4) ? shape[3] : 1);
  }
  args.a = random_operand(d, &parts->y, shape[2], k);
  return args;
}

static void spoil(const mf_tensor *y) {
  mf_tensor nans;
  assert_true(
      mf_tensor_broadcast(&(mf_tensor){.data = &(float){NAN}, .type = MF_FLOAT32}, y->rank, y->shape, &nans));
  mf_tensor_copy(y, &nans);
}

static double tolerance(const mf_tensor *y) { return fmax(mf_type_epsilon(y->type), 2e-4); }

static void test_random_products_do_not_depend_on_packing_or_threads(void **state) {
  (void)state;
  dice d = {0};
  for (int trial = 0; trial < 250; trial++, dice_free(&d), mf_arena_free(&arena)) {
    mf_matmul_part parts[PARTS];
    mf_tensor wanted[PARTS], alone[PARTS];
    mf_matmul_args args = random_product(&d, parts, false);
    for (int i = 0; i < args.part_count; i++) wanted[i] = plain_product(&args.a, &parts[i]);
    EACH_ISA(isa) {
      mf_packed_memory memory = {0};
      mf_packed packed[PARTS];
      assert_int_equal(multiply(&args, isa, NULL), MF_OK);
      for (int i = 0; i < args.part_count; i++) {
        assert_close("product", &parts[i].y, &wanted[i], tolerance(&parts[i].y));
        alone[i] = copy_as(&parts[i].y, MF_FLOAT32);
        spoil(&parts[i].y);
        if (parts[i].b.rank > 2 || mf_tensor_count(&parts[i].b) == 0) continue;
        assert_int_equal(mf_pack(&parts[i].b, isa, mf_pool_parallel(pool), &memory, &packed[i], &err), MF_OK);
        parts[i].packed = &packed[i];
      }
      assert_int_equal(multiply(&args, isa, mf_pool_parallel(pool)), MF_OK);
      for (int i = 0; i < args.part_count; i++) {
        assert_close("packed product", &parts[i].y, &alone[i], 0);
        spoil(&parts[i].y);
        parts[i].packed = NULL;
      }
      mf_packed_memory_free(&memory);
    }
  }
}

/* ---- Hooks ---- */

typedef struct {
  const double *left;
  float *a;
  int64_t depth;
  int *asked; /* by row */
  int part_count;
  bool together;
  _Atomic bool busy[THREADS], misused;
} hooks;

static void give_rows(void *context, const mf_matmul_tile *rows) {
  hooks *h = context;
  for (int64_t i = 0; i < rows->rows; i++) {
    h->asked[rows->row + i]++;
    for (int64_t j = 0; j < rows->columns; j++)
      h->a[(rows->row + i) * h->depth + j] = (float)h->left[(rows->row + i) * h->depth + j];
  }
}

static float mark_of(int part, int64_t row, int64_t column) {
  return (float)((part + 3 * row + 5 * column) % 11);
}

static void add_marks(void *context, const mf_matmul_tile *tile) {
  hooks *h = context;
  if (h->busy[tile->worker]) h->misused = true;
  h->busy[tile->worker] = true;
  for (int part = 0; part < h->part_count; part++) {
    if (h->together && !tile->data[part]) h->misused = true;
    for (int64_t i = 0; tile->data[part] && i < tile->rows; i++)
      for (int64_t j = 0; j < tile->columns; j++)
        tile->data[part][i * tile->pitch + j] += mark_of(part, tile->row + i, tile->column + j);
  }
  h->busy[tile->worker] = false;
}

static void test_hooks_see_each_element_once(void **state) {
  (void)state;
  dice d = {.state = 1};
  for (int trial = 0; trial < 120; trial++, dice_free(&d), mf_arena_free(&arena)) {
    mf_matmul_part parts[PARTS];
    mf_tensor wanted[PARTS];
    mf_matmul_args args = random_product(&d, parts, trial % 2);
    const mf_tensor *y = &parts->y;
    int64_t rows = mf_span(y, 0, y->rank - 1), depth = args.a.shape[args.a.rank - 1];
    for (int i = 0; i < args.part_count; i++) {
      wanted[i] = plain_product(&args.a, &parts[i]);
      for (int64_t n = parts[i].y.shape[y->rank - 1], at = 0; at < rows * n; at++)
        ((double *)wanted[i].data)[at] += mark_of(i, at / n, at % n);
    }
    hooks h = {widened(&args.a, y, y->shape[y->rank - 2], depth),
               MF_NEW(&arena, float, rows *depth + 1),
               depth,
               MF_NEW(&arena, int, rows),
               args.part_count,
               args.together,
               {0},
               false};
    mf_tensor whole = *y;
    whole.shape[y->rank - 1] = depth;
    args.a = mf_tensor_over(h.a, MF_FLOAT32, whole.rank, whole.shape);
    args.prepare = give_rows;
    args.finish = add_marks;
    args.context = &h;
    assert_int_equal(multiply(&args, mf_isa_best(), trial % 3 ? mf_pool_parallel(pool) : NULL), MF_OK);
    assert_false(h.misused);
    for (int64_t row = 0; row < rows; row++) assert_int_equal(h.asked[row], depth > 0);
    for (int i = 0; i < args.part_count; i++)
      assert_close("marked", &parts[i].y, &wanted[i], tolerance(&parts[i].y));
  }
}

/* ---- Weights of four bits ---- */

static uint8_t *random_bytes(dice *d, int64_t count) {
  uint8_t *bytes = MF_NEW(&arena, uint8_t, count);
  int fixed = DICE_PICK(d, int, -1, -1, -1, 0, 255); /* the extremes must not overflow */
  for (int64_t i = 0; i < count; i++) bytes[i] = (uint8_t)(fixed < 0 ? dice_below(d, 256) : fixed);
  return bytes;
}

static int nibble_at(const uint8_t *bytes, int64_t index) { return bytes[index / 2] >> index % 2 * 4 & 15; }

static mf_tensor dequantized(const mf_nibbles *w, const mf_tensor *scales) {
  mf_tensor matrix;
  assert_int_equal(mf_tensor_new(&arena, MF_FLOAT64, 2, (int64_t[]){w->depth, w->columns}, &matrix, &err),
                   MF_OK);
  int64_t blocks = scales->shape[1];
  for (int64_t k = 0; k < w->depth; k++)
    for (int64_t j = 0; j < w->columns; j++) {
      int point = w->zero_points ? nibble_at(w->zero_points + j * ((blocks + 1) / 2), k / w->block) : 8;
      ((double *)matrix.data)[k * w->columns + j] = (nibble_at(w->codes, j * blocks * w->block + k) - point) *
                                                    value_at(scales, j * blocks + k / w->block);
    }
  return matrix;
}

static mf_tensor rounded_by_blocks(const mf_tensor *a, int64_t block) {
  mf_tensor rounded = copy_as(a, MF_FLOAT32);
  for (int64_t row = 0, depth = a->shape[1]; row < a->shape[0]; row++)
    for (int64_t first = 0; first < depth; first += block) {
      float *x = (float *)rounded.data + row * depth + first, largest = 0;
      for (int64_t k = 0; k < mf_min(block, depth - first); k++) largest = fmaxf(largest, fabsf(x[k]));
      for (int64_t k = 0; k < mf_min(block, depth - first); k++)
        x[k] = rintf(x[k] * (127 / largest)) * (largest / 127);
    }
  return rounded;
}

static void test_weights_of_four_bits(void **state) {
  (void)state;
  dice d = {.state = 2};
  for (int trial = 0; trial < 120; trial++, dice_free(&d), mf_arena_free(&arena)) {
    mf_nibbles w = {.depth = DICE_PICK(&d, int64_t, 1, 16, 40, 300, 1700),
                    .columns = DICE_PICK(&d, int64_t, 1, 16, 70, 150),
                    .block = DICE_PICK(&d, int64_t, 16, 32, 32, 128, 512),
                    .rounds_left = trial % 3};
    int64_t rows = DICE_PICK(&d, int64_t, 1, 2, 3, 4, 11, 13), blocks = mf_ceil_div(w.depth, w.block);
    mf_tensor scales = random_tensor(&d, MF_FLOAT32, 2, (int64_t[]){w.columns, blocks});
    scales = copy_as(&scales, w.scale_type = random_type(&d));
    w.scales = scales.data;
    w.codes = random_bytes(&d, w.columns * blocks * w.block / 2);
    if (trial % 2) w.zero_points = random_bytes(&d, w.columns * ((blocks + 1) / 2));
    mf_matmul_part part = {.b = dequantized(&w, &scales),
                           .nibbles = &w,
                           .alpha = 0x1p-8F,
                           .y = random_tensor(&d, MF_FLOAT32, 2, (int64_t[]){rows, w.columns})};
    mf_matmul_args args = {.a = random_tensor(&d, random_type(&d), 2, (int64_t[]){rows, w.depth}),
                           .parts = &part,
                           .part_count = 1};
    for (int64_t k = 0; k < w.depth; k++) mf_tensor_set_float(&args.a, offset_at(&args.a, k), 1.5);
    if (rows > 2) mf_tensor_set_float(&args.a, offset_at(&args.a, w.depth), NAN);
    mf_tensor left = w.rounds_left ? rounded_by_blocks(&args.a, w.block) : args.a,
              wanted = plain_product(&left, &part);
    EACH_ISA(isa) {
      spoil(&part.y);
      assert_int_equal(multiply(&args, isa, trial % 4 ? NULL : mf_pool_parallel(pool)), MF_OK);
      assert_close("product", &part.y, &wanted, 1e-4);
    }
  }
}

/* ---- Packing ---- */

static void test_weights_get_the_narrowest_exact_type(void **state) {
  (void)state;
  static const struct {
    float last;
    mf_type type;
  } cases[] = {{-0.0F, MF_BFLOAT16},       {0x1p100F, MF_BFLOAT16},    {INFINITY, MF_BFLOAT16},
               {1 + 0x1p-10F, MF_FLOAT16}, {0x1.ff8p-15F, MF_FLOAT16}, {1 + 0x1p-11F, MF_FLOAT32},
               {0x1.004p16F, MF_FLOAT32},  {0x1p-149F, MF_FLOAT32}};
  mf_tensor weights;
  assert_int_equal(mf_tensor_new(&arena, MF_FLOAT32, 2, (int64_t[]){21, 300}, &weights, &err), MF_OK);
  float *values = weights.data;
  const int64_t count = mf_tensor_count(&weights), columns = weights.shape[1];
  for (int64_t i = 0; i < count; i++) values[i] = (float)(i % 251 - 100);
  mf_packed_memory memory = {0};
  EACH_ISA(isa) for (int c = 0; c < MF_COUNT(cases); c++) {
    mf_packed packed;
    values[count - 1] = cases[c].last;
    assert_int_equal(mf_pack(&weights, isa, mf_pool_parallel(pool), &memory, &packed, &err), MF_OK);
    assert_int_equal(packed.type, cases[c].type);
    mf_tensor corner = TENSOR(values + columns + 5, MF_FLOAT32, 20, columns - 5);
    corner.strides[0] = columns;
    mf_tensor unpacked = copy_as(&corner, MF_FLOAT32);
    spoil(&unpacked);
    mf_unpack(&packed, 1, 5, &unpacked);
    assert_memory_equal(unpacked.data, copy_as(&corner, MF_FLOAT32).data, mf_tensor_bytes(&corner));
    assert_true(mf_packed_equals(&packed, &weights));
    values[count - 1] = -cases[c].last;
    assert_false(mf_packed_equals(&packed, &weights));
  }
  mf_packed_memory_free(&memory);
}

static void test_misfits_are_refused(void **state) {
  (void)state;
  float data[12] = {0};
  mf_tensor square = TENSOR(data, MF_FLOAT32, 2, 2), tall = TENSOR(data, MF_FLOAT32, 3, 2),
            stack = TENSOR(data, MF_FLOAT32, 3, 2, 2), integers = TENSOR(data, MF_INT32, 2, 2);
  const mf_tensor misfits[][3] = {
      {square, tall, {0}}, {stack, square, {0}}, {square, integers, {0}}, {square, square, tall}};
  for (int i = 0; i < MF_COUNT(misfits); i++) {
    mf_matmul_part part = {.b = misfits[i][1], .addend = misfits[i][2], .y = square};
    mf_matmul_args args = {.a = misfits[i][0], .parts = &part, .part_count = 1};
    assert_int_equal(multiply(&args, mf_isa_best(), NULL), MF_EINVAL);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_random_products_do_not_depend_on_packing_or_threads),
      cmocka_unit_test(test_hooks_see_each_element_once),
      cmocka_unit_test(test_weights_of_four_bits),
      cmocka_unit_test(test_weights_get_the_narrowest_exact_type),
      cmocka_unit_test(test_misfits_are_refused),
  };
  int failed = mf_pool_new(THREADS, &pool, &err) != MF_OK || cmocka_run_group_tests(tests, NULL, NULL);
  mf_pool_free(pool);
  mf_arena_free(&arena);
  return failed;
}
