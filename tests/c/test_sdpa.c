/* The attention kernel: worked examples, refusals, and seeded random calls against the float64 reference. */
#include "kernels/attention/sdpa.h"
#include "kernels/attention/sdpa_reference.h"
#include "random_tensor.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* ---- Worked examples, which hold the reference too ---- */

/* Two queries of 1 against three keys, whose scores are then 0, ln 3 and ln 4. */
typedef struct {
  float q[2], k[3], v[3], y[2], logsumexp[2];
  mf_sdpa_args args;
} example;

static void set_up(example *e) {
  *e = (example){.q = {1, 1}, .k = {0, logf(3), logf(4)}, .v = {8, 16, 32}, .args = mf_sdpa_defaults()};
  e->args.q = TENSOR(e->q, MF_FLOAT32, 1, 1, 2, 1);
  e->args.k = TENSOR(e->k, MF_FLOAT32, 1, 1, 3, 1);
  e->args.v = TENSOR(e->v, MF_FLOAT32, 1, 1, 3, 1);
  e->args.y = TENSOR(e->y, MF_FLOAT32, 1, 1, 2, 1);
  e->args.logsumexp = TENSOR(e->logsumexp, MF_FLOAT32, 1, 1, 2);
}

static void expect(example *e, float first, float second) {
  mf_error err;
  mf_tensor wanted = TENSOR(((float[]){first, second}), MF_FLOAT32, 1, 1, 2, 1);
  assert_int_equal(mf_sdpa_reference(&e->args, NULL, MF_SCORES_SCALED, &err), MF_OK);
  assert_close("reference", &e->args.y, &wanted, 1e-6);
  for (mf_isa isa = 0; isa <= mf_isa_best(); isa++) {
    e->y[0] = e->y[1] = -1;
    assert_int_equal(mf_sdpa_on(isa, &e->args, NULL, NULL, &err), MF_OK);
    assert_close(mf_isa_name(isa), &e->args.y, &wanted, 1e-6);
  }
}

static void test_options(void **state) {
  (void)state;
  example e;
  set_up(&e);
  expect(&e, 23, 23);
  assert_float_equal(e.logsumexp[1], logf(8), 1e-6);
  e.args.causal = true;
  expect(&e, 8, 14);
  e.args.offset = mf_sdpa_end_offset(&e.args);
  expect(&e, 14, 23);
  e.args.window = 1;
  expect(&e, 16, 32);
  e.args.window = 2;
  e.args.scale = 0;
  expect(&e, 12, 24);
}

static void test_cap_comes_before_mask(void **state) {
  (void)state;
  example e;
  set_up(&e);
  e.args.scale = 1000;
  e.args.softcap = log(3);
  e.args.mask = TENSOR(((float[]){0, 0, -INFINITY}), MF_FLOAT32, 3);
  expect(&e, 14, 14);
}

static void test_dead_rows(void **state) {
  (void)state;
  example e;
  set_up(&e);
  e.args.mask = TENSOR(((bool[]){false, true}), MF_BOOL, 2, 1);
  expect(&e, NAN, 23);
  assert_true(e.logsumexp[0] == -INFINITY);
  e.q[1] = NAN;
  e.args.dead_row = MF_DEAD_ROW_ZERO;
  expect(&e, 0, 0);
  e.args.dead_row = MF_DEAD_ROW_RUNTIME;
  expect(&e, 0, NAN);
  e.args.mask_fill = -FLT_MAX;
  expect(&e, 56.0F / 3, NAN);
}

static void test_masked_keys_count_and_hidden_keys_do_not(void **state) {
  (void)state;
  example e;
  set_up(&e);
  e.args.mask = TENSOR(((float[]){0, 0, -10000}), MF_FLOAT32, 3);
  expect(&e, 14, 14);
  e.k[2] = 20000;
  expect(&e, 32, 32);
  e.k[2] = 0;
  e.v[2] = NAN;
  expect(&e, NAN, NAN);
  e.args.mask = (mf_tensor){0};
  e.args.causal = true;
  e.args.offset = 1;
  expect(&e, 14, NAN);
}

static void test_reference_gives_each_stage_of_the_scores(void **state) {
  (void)state;
  example e;
  set_up(&e);
  e.k[1] = e.k[2] = 500;
  e.args.scale = 2;
  e.args.softcap = 1;
  e.args.mask = TENSOR(((float[]){0, -1, -INFINITY}), MF_FLOAT32, 3);
  double got[6], wanted[][3] = {{0, 1000, 1000}, {0, 1, 1}, {0, 0, -INFINITY}, {0.5, 0.5, 0}};
  mf_tensor scores = TENSOR(got, MF_FLOAT64, 1, 1, 2, 3);
  for (mf_scores_stage stage = 0; stage <= MF_SCORES_WEIGHTS; stage++) {
    assert_int_equal(mf_sdpa_reference(&e.args, &scores, stage, &(mf_error){0}), MF_OK);
    assert_memory_equal(got + 3, wanted[stage], sizeof *wanted);
  }
}

#define REFUSED(change, text)                                                                                \
  do {                                                                                                       \
    set_up(&e);                                                                                              \
    e.args.change;                                                                                           \
    assert_int_not_equal(mf_sdpa(&e.args, NULL, &err), MF_OK);                                               \
    if (!strstr(err.message, text)) fail_msg("\"%s\" lacks \"%s\"", err.message, text);                      \
  } while (0)

static void test_refusals_name_their_cause(void **state) {
  (void)state;
  example e;
  mf_error err;
  REFUSED(q.rank = 3, "q has shape [1,1,2]");
  REFUSED(q.rank = 99, "q: rank 99");
  REFUSED(q.type = MF_FLOAT64, "q is float64");
  REFUSED(k.shape[3] = 2, "k has shape [1,1,3,2]");
  REFUSED(k.shape[2] = -1, "k: shape [1,1,-1,1] has a negative size");
  REFUSED(k.shape[1] = e.args.v.shape[1] = 2, "no multiple");
  REFUSED(v.shape[2] = 2, "v has shape");
  REFUSED(v.type = MF_FLOAT16, "v is float16");
  REFUSED(v.data = NULL, "v has no data");
  REFUSED(y.type = MF_UNDEFINED, "y is missing");
  REFUSED(logsumexp.rank = 2, "logsumexp has shape");
  REFUSED(past_key = e.args.k, "past_value is missing");
  REFUSED(present_key = e.args.q, "present_key has shape");
  REFUSED(mask = TENSOR(e.k, MF_FLOAT32, 2), "mask has shape [2]");
  REFUSED(mask = TENSOR(e.k, MF_INT32, 3), "mask is int32");
  REFUSED(q.shape[3] = e.args.k.shape[3] = INT64_C(1) << 50, "at most");
  REFUSED(softcap = -1, "softcap");
  REFUSED(window = 2, "window needs causal");
  REFUSED(offset = INT64_MAX, "offset");
  REFUSED(dead_row = 3, "dead_row");
}

/* ---- Random calls ---- */

static int64_t random_length(dice *d, int64_t longest) {
  return dice_below(d, 3) ? dice_below(d, longest + 1) : dice_below(d, 4);
}

/* A band, padding on either side, holes or a bias, in any shape that broadcasts. Returns the error that
 * float32 may make on a row that the mask's finite penalty covers wholly. */
static double add_mask(dice *d, mf_sdpa_args *args, const int64_t scores[4]) {
  int64_t shape[4];
  for (int axis = 0; axis < 4; axis++)
    shape[axis] = dice_below(d, axis == 3 ? 12 : axis == 2 ? 4 : 2) ? scores[axis] : 1;
  int rank = dice_below(d, 3) ? 4 : (int)dice_below(d, 4);
  mf_type type = DICE_PICK(d, mf_type, MF_BOOL, MF_BOOL, MF_FLOAT32, MF_FLOAT32, MF_FLOAT64, args->q.type);
  args->mask = random_tensor(d, type, rank, shape + 4 - rank);
  double low = DICE_PICK(d, double, -INFINITY, -INFINITY, -FLT_MAX, -FLT_MAX, -10000, -3);
  if (type == MF_BOOL) args->mask_fill = low;
  bool band = dice_below(d, 2), holes = dice_below(d, 5) == 0, bias = dice_below(d, 5) == 0;
  int64_t keys = rank ? shape[3] : 1, queries = rank > 1 ? shape[2] : 1,
          width = 1 + dice_below(d, 2 * keys + 1), begin = 0, end = 0;
  for (int64_t i = 0, count = mf_tensor_count(&args->mask); i < count; i++) {
    if (i % (keys * queries) == 0) {
      begin = dice_below(d, 2) ? 0 : dice_below(d, keys + 1);
      end = dice_below(d, 2) ? keys : dice_below(d, keys + 1);
    }
    int64_t key = i % keys, position = i / keys % queries + keys - queries;
    bool kept = key >= begin && key < end && (!band || (key <= position && key > position - width)) &&
                (!holes || dice_below(d, 9));
    mf_tensor_set_float(&args->mask, offset_at(&args->mask, i),
                        type == MF_BOOL ? kept
                        : !kept         ? low
                        : bias          ? dice_real(d)
                                        : 0);
  }
  return low == -10000 ? 2e-3 : 0;
}

static void spoil(dice *d, const mf_tensor *tensor) {
  if (!tensor->type || mf_tensor_count(tensor) == 0) return;
  mf_tensor_set_float(tensor, offset_at(tensor, dice_below(d, mf_tensor_count(tensor))),
                      DICE_PICK(d, double, NAN, INFINITY, -INFINITY));
}

/* Returns the tolerance. */
static double random_inputs(dice *d, mf_sdpa_args *args) {
  mf_type type = DICE_PICK(d, mf_type, MF_FLOAT32, MF_FLOAT32, MF_FLOAT32, MF_FLOAT16, MF_BFLOAT16);
  bool decoding = dice_below(d, 2);
  int64_t batch = dice_below(d, 40) ? 1 + dice_below(d, 2) : 0, kv_heads = 1 + dice_below(d, 2);
  int64_t heads = kv_heads * DICE_PICK(d, int64_t, 1, 1, 1, 2, 3, 7);
  int64_t queries = decoding ? 1 + dice_below(d, 2) * dice_below(d, 6) : random_length(d, 200 / heads);
  int64_t fresh = random_length(d, decoding ? 700 : 220),
          past = dice_below(d, 3) ? -1 : random_length(d, 200);
  int64_t size = DICE_PICK(d, int64_t, 0, 1, 3, 8, 16, 16, 18, 20, 32, 32, 64, 80);
  int64_t value_size = dice_below(d, 3) ? size : DICE_PICK(d, int64_t, 0, 1, 6, 16, 24, 48, 144);
  *args = mf_sdpa_defaults();
  args->q = random_tensor(d, type, 4, (int64_t[]){batch, heads, queries, size});
  args->k = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads, fresh, size});
  args->v = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads, fresh, value_size});
  if (!decoding && dice_below(d, 12) == 0) { /* rows that clash in the cache */
    mf_tensor wide = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads, fresh, 512});
    args->v = mf_tensor_slice(&wide, 3, 0, value_size);
  }
  if (past >= 0) {
    args->past_key = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads, past, size});
    args->past_value = random_tensor(d, type, 4, (int64_t[]){batch, kv_heads, past, value_size});
  }
  args->scale = mf_sdpa_usual_scale(args) * DICE_PICK(d, double, 1, 1, 1, 1, 3, -1, 0);
  args->softcap = DICE_PICK(d, double, 0, 0, 0, 1.5, 50);
  args->dead_row = (mf_dead_row)dice_below(d, 3);
  args->causal = dice_below(d, 2);
  args->offset =
      DICE_PICK(d, int64_t, mf_sdpa_end_offset(args), mf_sdpa_end_offset(args), 0, dice_below(d, 200) - 50);
  if (args->causal && dice_below(d, 3) == 0) args->window = random_length(d, 400);
  double tolerance = 5e-6 + (type == MF_FLOAT32 ? 0 : mf_type_epsilon(type) / 2);
  if (type == MF_BFLOAT16) tolerance *= 2; /* the weights may be rounded too */
  if (dice_below(d, 3))
    tolerance += add_mask(d, args, (int64_t[]){batch, heads, queries, fresh + mf_max(past, 0)});
  for (int64_t n = dice_below(d, 4) ? 0 : 1 + dice_below(d, 2); n > 0; n--)
    spoil(d, DICE_PICK(d, const mf_tensor *, &args->q, &args->k, &args->v, &args->v, &args->mask,
                       &args->past_value));
  return tolerance;
}

static void give_outputs(dice *d, mf_sdpa_args *args, bool wide) {
  mf_tensor shapes[MF_SDPA_OUTPUTS],
      *outputs[] = {&args->y, &args->logsumexp, &args->present_key, &args->present_value};
  assert_int_equal(mf_sdpa_outputs(args, shapes, &(mf_error){0}), MF_OK);
  for (int i = 0; i < MF_SDPA_OUTPUTS; i++)
    if (wide || i == MF_SDPA_Y || dice_below(d, i == MF_SDPA_LOGSUMEXP ? 2 : 4) == 0)
      *outputs[i] = random_tensor(d, wide ? MF_FLOAT64 : shapes[i].type, shapes[i].rank, shapes[i].shape);
}

static void move_to_cache(mf_tensor *past, const mf_tensor *present) {
  if (!past->type || !present->type) return;
  mf_tensor start = mf_tensor_slice(present, 2, 0, past->shape[2]);
  mf_tensor_copy(&start, past);
  *past = start;
}

static void check_random_call(uint64_t seed, const mf_parallel *parallel) {
  dice d = {.state = seed};
  mf_error err;
  mf_sdpa_args inputs;
  double tolerance = random_inputs(&d, &inputs);
  mf_sdpa_args wanted = inputs;
  give_outputs(&d, &wanted, true);
  assert_int_equal(mf_sdpa_reference(&wanted, NULL, MF_SCORES_SCALED, &err), MF_OK);
  for (mf_isa isa = 0; isa <= mf_isa_best(); isa++) {
    mf_sdpa_args got = inputs;
    give_outputs(&d, &got, false);
    if (dice_below(&d, 2)) move_to_cache(&got.past_key, &got.present_key);
    if (dice_below(&d, 2)) move_to_cache(&got.past_value, &got.present_value);
    assert_int_equal(mf_sdpa_on(isa, &got, NULL, dice_below(&d, 3) ? parallel : NULL, &err), MF_OK);
    char what[64];
    snprintf(what, sizeof what, "seed %lu on %s", (unsigned long)seed, mf_isa_name(isa));
    assert_close(what, &got.y, &wanted.y, tolerance);
    if (got.logsumexp.type) assert_close(what, &got.logsumexp, &wanted.logsumexp, tolerance);
    if (got.present_key.type) assert_close(what, &got.present_key, &wanted.present_key, 0);
    if (got.present_value.type) assert_close(what, &got.present_value, &wanted.present_value, 0);
  }
  dice_free(&d);
}

/* The first key is in the window of the first query alone, and the keys are split among threads. */
static void test_a_hidden_nan_stays_hidden_when_parts_merge(void **state) {
  (void)state;
  dice d = {0};
  mf_error err;
  mf_pool *pool;
  assert_int_equal(mf_pool_new(3, &pool, &err), MF_OK);
  mf_sdpa_args args = mf_sdpa_defaults();
  args.q = random_tensor(&d, MF_FLOAT32, 4, (int64_t[]){1, 1, 2, 64});
  args.y = random_tensor(&d, MF_FLOAT32, 4, args.q.shape);
  args.k = random_tensor(&d, MF_FLOAT32, 4, (int64_t[]){1, 1, 2000, 64});
  args.v = random_tensor(&d, MF_FLOAT32, 4, args.k.shape);
  args.causal = true;
  args.offset = mf_sdpa_end_offset(&args);
  args.window = 1999;
  mf_tensor_set_float(&args.v, 0, NAN);
  assert_int_equal(mf_sdpa(&args, mf_pool_parallel(pool), &err), MF_OK);
  assert_true(isnan(value_at(&args.y, 0)) && isfinite(value_at(&args.y, 64)));
  mf_pool_free(pool);
  dice_free(&d);
}

/* Set MOONFUSE_TEST_SEEDS for a longer search. */
static void test_random_calls(void **state) {
  (void)state;
  const char *seeds = getenv("MOONFUSE_TEST_SEEDS");
  mf_pool *pool;
  assert_int_equal(mf_pool_new(5, &pool, &(mf_error){0}), MF_OK);
  for (uint64_t seed = 0, count = seeds ? strtoull(seeds, NULL, 10) : 1000; seed < count; seed++)
    check_random_call(seed, mf_pool_parallel(pool));
  mf_pool_free(pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_options),
      cmocka_unit_test(test_cap_comes_before_mask),
      cmocka_unit_test(test_dead_rows),
      cmocka_unit_test(test_masked_keys_count_and_hidden_keys_do_not),
      cmocka_unit_test(test_reference_gives_each_stage_of_the_scores),
      cmocka_unit_test(test_refusals_name_their_cause),
      cmocka_unit_test(test_a_hidden_nan_stays_hidden_when_parts_merge),
      cmocka_unit_test(test_random_calls),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
