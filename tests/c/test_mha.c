/* Multihead attention against DirectML's formula, written out here, and its refusals. */
#include "kernels/attention/sdpa_reference.h"
#include "random_tensor.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { QUERY, KEY, VALUE };
enum { MAX_KEYS = 64 };

typedef struct {
  mf_mha_args args;
  int64_t batch, heads, queries, fresh, past, sizes[3];
} problem;

/* An element of the query, or of the past and new keys or values, with its bias. */
static double element(const problem *p, int role, int64_t b, int64_t h, int64_t position, int64_t d) {
  const mf_mha_args *a = &p->args;
  int64_t size = p->sizes[role];
  if (role != QUERY && position < p->past)
    return value_at(role == KEY ? &a->past_key : &a->past_value,
                    ((b * p->heads + h) * p->past + position) * size + d);
  int64_t row =
      (role == QUERY ? b * p->queries + position : b * p->fresh + position - p->past) * p->heads + h;
  const mf_tensor *alone = role == QUERY ? &a->query : role == KEY ? &a->key : &a->value;
  double x = alone->type                 ? value_at(alone, row * size + d)
             : a->stacked_query_key.type ? value_at(&a->stacked_query_key, (row * 2 + role) * size + d)
             : a->stacked_key_value.type ? value_at(&a->stacked_key_value, (row * 2 + role - KEY) * size + d)
                                         : value_at(&a->stacked_query_key_value, (row * 3 + role) * size + d);
  return a->bias.type ? x + value_at(&a->bias, role * p->heads * p->sizes[KEY] + h * size + d) : x;
}

static bool is_kept(const problem *p, int64_t b, int64_t i, int64_t j) {
  const mf_tensor *mask = &p->args.mask;
  int64_t keys = p->past + p->fresh;
  switch (p->args.mask_type) {
  case MF_MHA_MASK_NONE: return true;
  case MF_MHA_MASK_BOOLEAN: return value_at(mask, (mask->rank == 2 ? b : b * p->queries + i) * keys + j) != 0;
  case MF_MHA_MASK_KEY_END_START: return j < value_at(mask, b) && j >= value_at(mask, p->batch + b);
  default: return j < value_at(mask, b);
  }
}

static void attend(const problem *p, int64_t b, int64_t h, int64_t i, double *result) {
  const mf_mha_args *a = &p->args;
  int64_t keys = p->past + p->fresh;
  double weights[MAX_KEYS], sum = 0;
  for (int64_t j = 0; j < keys; j++) {
    double score = 0;
    for (int64_t d = 0; d < p->sizes[KEY]; d++)
      score += element(p, QUERY, b, h, i, d) * element(p, KEY, b, h, j, d);
    score *= isnan(a->scale) ? 1 / sqrt((double)p->sizes[KEY]) : a->scale;
    if (a->relative_position_bias.type)
      score += value_at(&a->relative_position_bias, (h * p->queries + i) * keys + j);
    sum += weights[j] = exp(score + (is_kept(p, b, i, j) ? 0 : a->mask_filter_value));
  }
  for (int64_t d = 0; d < p->sizes[VALUE]; d++) {
    result[d] = 0;
    for (int64_t j = 0; j < keys; j++) result[d] += weights[j] / sum * element(p, VALUE, b, h, j, d);
  }
}

#define RANDOM(type, ...)                                                                                    \
  random_tensor(d, type, MF_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static void add_mask(dice *d, problem *p) {
  int64_t b = p->batch, keys = p->past + p->fresh;
  bool other_shape = dice_below(d, 2);
  mf_tensor *mask = &p->args.mask;
  p->args.mask_filter_value = DICE_PICK(d, double, -2, -20);
  switch (p->args.mask_type = (mf_mha_mask)dice_below(d, 5)) {
  case MF_MHA_MASK_NONE: return;
  case MF_MHA_MASK_KEY_LENGTH: *mask = other_shape ? RANDOM(MF_INT32, b) : RANDOM(MF_INT32, 1, b); break;
  case MF_MHA_MASK_KEY_END_START:
    *mask = other_shape ? RANDOM(MF_INT32, 2 * b) : RANDOM(MF_INT32, 2, b);
    break;
  case MF_MHA_MASK_KEY_QUERY_START_END: *mask = RANDOM(MF_INT32, 3 * b + 2); break;
  case MF_MHA_MASK_BOOLEAN:
    *mask = other_shape ? RANDOM(MF_INT32, b, keys) : RANDOM(MF_INT32, b, 1, p->queries, keys);
    return;
  }
  for (int64_t i = 0; i < mf_tensor_count(mask); i++)
    mf_tensor_set_int(mask, offset_at(mask, i), dice_below(d, keys + 3) - 1);
}

static problem random_problem(dice *d, mf_type type) {
  enum { SEPARATE, STACKED_QK, STACKED_KV, STACKED_QKV } form = dice_below(d, 4);
  int64_t b = 1 + dice_below(d, 2), h = 1 + dice_below(d, 3), s = 1 + dice_below(d, 20),
          size = DICE_PICK(d, int64_t, 1, 5, 16);
  int64_t fresh = form == STACKED_QK || form == STACKED_QKV ? s : 1 + dice_below(d, 20),
          value_size = form >= STACKED_KV ? size : 1 + dice_below(d, 9);
  problem p = {mf_mha_defaults(),       b, h, s, fresh, dice_below(d, 2) * dice_below(d, 20),
               {size, size, value_size}};
  mf_mha_args *a = &p.args;
  if (form == SEPARATE || form == STACKED_KV)
    a->query = dice_below(d, 2) ? RANDOM(type, b, s, h * size) : RANDOM(type, 1, 1, b, s, h * size);
  if (form == SEPARATE) a->key = RANDOM(type, b, fresh, h * size);
  if (form <= STACKED_QK) a->value = RANDOM(type, b, fresh, h * value_size);
  if (form == STACKED_QK) a->stacked_query_key = RANDOM(type, b, s, h, 2, size);
  if (form == STACKED_KV) a->stacked_key_value = RANDOM(type, b, fresh, h, 2, size);
  if (form == STACKED_QKV) a->stacked_query_key_value = RANDOM(type, b, s, h, 3, size);
  if (dice_below(d, 2)) a->bias = RANDOM(type, h * (2 * size + value_size));
  if (dice_below(d, 2)) a->relative_position_bias = RANDOM(type, 1, h, s, p.past + fresh);
  if (p.past) a->past_key = RANDOM(type, b, h, p.past, size);
  if (p.past) a->past_value = RANDOM(type, b, h, p.past, value_size);
  if ((form == SEPARATE && !p.past) || dice_below(d, 2)) a->head_count = h;
  if (dice_below(d, 2)) a->scale = 0.1;
  add_mask(d, &p);
  return p;
}

static void check_present(const problem *p, int role, const mf_tensor *present, double tolerance) {
  int64_t size = p->sizes[role], keys = p->past + p->fresh;
  for (int64_t i = 0; present->type && i < p->batch * p->heads * keys * size; i++) {
    int64_t row = i / size, head = row / keys;
    assert_true(fabs(value_at(present, i) -
                     element(p, role, head / p->heads, head % p->heads, row % keys, i % size)) <= tolerance);
  }
}

static void check_random_problem(dice *d, mf_type type, double tolerance) {
  problem p = random_problem(d, type);
  mf_error err;
  mf_tensor shapes[MF_MHA_OUTPUTS], *outputs[] = {&p.args.output, &p.args.present_key, &p.args.present_value};
  if (mf_mha_outputs(&p.args, shapes, &err) != MF_OK) fail_msg("%s", err.message);
  for (int i = 0; i < MF_MHA_OUTPUTS; i++)
    if (i == MF_MHA_OUTPUT || dice_below(d, 2))
      *outputs[i] = random_tensor(d, shapes[i].type, shapes[i].rank, shapes[i].shape);
  assert_int_equal(type == MF_FLOAT64 ? mf_mha_reference(&p.args, &err) : mf_mha(&p.args, NULL, &err), MF_OK);

  double results[2 * 20 * 3 * 16];
  for (int64_t row = 0; row < p.batch * p.queries * p.heads; row++)
    attend(&p, row / p.heads / p.queries, row % p.heads, row / p.heads % p.queries,
           results + row * p.sizes[VALUE]);
  mf_tensor wanted = TENSOR(results, MF_FLOAT64, p.batch, p.queries, p.heads * p.sizes[VALUE]);
  assert_close("output", &p.args.output, &wanted, tolerance);
  check_present(&p, KEY, &p.args.present_key, tolerance);
  check_present(&p, VALUE, &p.args.present_value, tolerance);
}

static void test_random_problems(void **state) {
  (void)state;
  dice d = {0};
  for (int trial = 0; trial < 200; trial++, dice_free(&d)) {
    check_random_problem(&d, MF_FLOAT32, 1e-5);
    check_random_problem(&d, MF_FLOAT16, 1e-2);
    check_random_problem(&d, MF_FLOAT64, 1e-12);
  }
}

#define REFUSED(changes, text)                                                                               \
  do {                                                                                                       \
    mf_mha_args a = good;                                                                                    \
    changes;                                                                                                 \
    assert_int_not_equal(mf_mha(&a, NULL, &err), MF_OK);                                                     \
    if (!strstr(err.message, text)) fail_msg("\"%s\" lacks \"%s\"", err.message, text);                      \
  } while (0)

static void test_refusals_name_the_input(void **state) {
  (void)state;
  float in[96] = {0}, out[24];
  mf_error err;
  mf_mha_args good = mf_mha_defaults();
  good.query = good.key = good.value = TENSOR(in, MF_FLOAT32, 2, 3, 4);
  good.output = TENSOR(out, MF_FLOAT32, 2, 3, 4);
  good.head_count = 2;
  assert_int_equal(mf_mha(&good, NULL, &err), MF_OK);
  const mf_tensor stacked = TENSOR(in, MF_FLOAT32, 2, 3, 2, 2, 2), lengths = TENSOR(in, MF_INT32, 2),
                  none = {0};
  REFUSED(a.key = none, "the key is missing");
  REFUSED(a.stacked_key_value = stacked, "given twice: in key and in stacked_key_value");
  REFUSED((a.query = a.key = a.value = none, a.stacked_query_key_value = stacked),
          "stacked_query_key_value has shape");
  REFUSED((a.query = a.key = none, a.stacked_query_key = stacked, a.head_count = 4),
          "stacked_query_key has 2 heads");
  REFUSED((a.query = a.key = none, a.stacked_query_key = good.key), "stacked_query_key has shape");
  REFUSED(a.head_count = 0, "head_count");
  REFUSED(a.head_count = 3, "last axis of query");
  REFUSED(a.query.rank = 2, "query has shape");
  REFUSED(a.key.shape[0] = 1, "key has a batch of 1");
  REFUSED(a.key.shape[2] = 2, "key has a head size of 1");
  REFUSED(a.value.shape[1] = 2, "value has a length of 2");
  REFUSED(a.value.type = MF_FLOAT16, "value is float16");
  REFUSED(a.bias = TENSOR(in, MF_FLOAT32, 11), "bias has shape [11]");
  REFUSED(a.relative_position_bias = TENSOR(in, MF_FLOAT32, 3, 4), "relative_position_bias has shape");
  REFUSED(a.past_key = TENSOR(in, MF_FLOAT32, 2, 1, 1, 2), "past_key has shape");
  REFUSED(a.mask = lengths, "without a mask_type");
  REFUSED(a.mask_type = MF_MHA_MASK_KEY_LENGTH, "mask is missing");
  REFUSED((a.mask = lengths, a.mask_type = MF_MHA_MASK_KEY_END_START), "mask has shape [2]");
  REFUSED((a.mask = lengths, a.mask_type = MF_MHA_MASK_KEY_QUERY_START_END), "call for [1,8]");
  REFUSED((a.mask = lengths, a.mask_type = MF_MHA_MASK_BOOLEAN), "mask has shape [2]");
  REFUSED((a.mask = good.key, a.mask_type = MF_MHA_MASK_BOOLEAN), "mask is float32");
  REFUSED(a.output.shape[2] = 2, "output has shape");
  REFUSED(a.present_value = good.key, "present_value has shape");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_random_problems),
      cmocka_unit_test(test_refusals_name_the_input),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
