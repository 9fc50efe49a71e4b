/* Packed weights, as a host sees them: who shares them, and when their memory is released. */
#include "exec/run.h"
#include "moonfuse.h"
#include "random_tensor.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define OK(call)                                                                                             \
  do {                                                                                                       \
    if ((call) != MF_OK) fail_msg("%s", err.message);                                                        \
  } while (0)

enum { WORDS = 210, WIDTH = 24, TOKENS = 7 };

static mf_error err;
static mf_graph *graph;
static int held; /* weights that have not been released */

static void release(void *elements) {
  free(elements);
  held--;
}

static float entry(int64_t word, int64_t feature) { return (float)((word * 7 + feature * 3) % 19 - 9) / 8; }

/* A table [WORDS,WIDTH], or its transpose. `last` is added to the last element. */
static mf_value *handed_table(const char *name, bool transposed, float last) {
  float *elements = malloc(sizeof(float[WORDS][WIDTH]));
  for (int i = 0; i < WORDS * WIDTH; i++)
    elements[i] = transposed ? entry(i % WORDS, i / WORDS) : entry(i / WIDTH, i % WIDTH);
  elements[WORDS * WIDTH - 1] += last;
  mf_tensor table =
      transposed ? TENSOR(elements, MF_FLOAT32, WIDTH, WORDS) : TENSOR(elements, MF_FLOAT32, WORDS, WIDTH);
  mf_value *value;
  OK(mf_graph_new_constant(graph, name, &table, true, &value, &err));
  OK(mf_value_hand_over(value, release, elements, &err));
  held++;
  return value;
}

static mf_value *apply(const char *op, mf_value *a, mf_value *b) {
  mf_node *node;
  OK(mf_graph_new_node(graph,
                       &(mf_node_spec){.op = op, .inputs = (mf_value *[]){a, b}, .input_count = b ? 2 : 1},
                       &node, &err));
  return node->outputs[0];
}

typedef enum { TIED_BY_TRANSPOSE, TIED_BY_COPY, NOT_TIED } tying;

/* Looks tokens up, and projects them back on the vocabulary. */
static mf_model *language_model(tying how) {
  mf_model *model;
  mf_value *tokens;
  OK(mf_model_create(21, &model, &err));
  graph = model->graph;
  OK(mf_graph_new_input(graph, "tokens", &(mf_tensor_type){MF_INT64, 1, (int64_t[]){TOKENS}, NULL}, &tokens,
                        &err));
  mf_value *table = handed_table("table", false, 0), *embedded = apply("Gather", table, tokens);
  mf_value *head = how == TIED_BY_TRANSPOSE ? apply("Transpose", table, NULL)
                                            : handed_table("head", true, how == NOT_TIED);
  OK(mf_graph_new_output(graph, apply("MatMul", embedded, head), &err));
  return model;
}

static mf_status run_on(mf_session *session, const int64_t *tokens, mf_named_tensors *outputs,
                        mf_error *error) {
  mf_named_tensor input = {"tokens", TENSOR((void *)tokens, MF_INT64, TOKENS)};
  return mf_session_run(session, (mf_named_tensors){&input, 1}, NULL, outputs, error);
}

/* Every sum is exact in float32. */
static bool gives_the_logits(mf_session *session, tying how) {
  static const int64_t tokens[TOKENS] = {0, 15, 16, 17, 100, WORDS - 1, -2};
  mf_named_tensors outputs;
  if (run_on(session, tokens, &outputs, &(mf_error){0}) != MF_OK) return false;
  for (int i = 0; i < TOKENS * WORDS; i++) {
    int64_t token = (tokens[i / WORDS] + WORDS) % WORDS;
    float sum = how == NOT_TIED && i % WORDS == WORDS - 1 ? entry(token, WIDTH - 1) : 0;
    for (int k = 0; k < WIDTH; k++) sum += entry(token, k) * entry(i % WORDS, k);
    if (value_at(&outputs.items[0].tensor, i) != sum) return false;
  }
  return true;
}

static mf_session *open_on(mf_model *model, bool reference) {
  mf_session *session;
  OK(mf_session_open(model, &(mf_session_options){.threads = 2, .reference = reference}, &session, &err));
  return session;
}

static void test_packed_weights_are_released_and_shared(void **state) {
  (void)state;
  for (tying how = TIED_BY_TRANSPOSE; how <= NOT_TIED; how++) {
    mf_model *model = language_model(how), *copy;
    OK(mf_model_copy(model, &copy, &err));
    mf_session *sessions[] = {open_on(copy, false), open_on(model, false), open_on(copy, true)};
    assert_int_equal(held, how == TIED_BY_TRANSPOSE ? 1 : 2);
    /* The last has no kernels, and so reads the weights unpacked. */
    for (int i = 0; i < MF_COUNT(sessions); i++) {
      assert_true(gives_the_logits(sessions[i], how));
      assert_int_equal(held, how == NOT_TIED);
    }
    assert_int_equal(run_on(sessions[0], (int64_t[TOKENS]){WORDS}, &(mf_named_tensors){0}, &err), MF_EINVAL);
    assert_non_null(strstr(err.message, "index 210 is out of range"));
    for (int i = 0; i < MF_COUNT(sessions); i++) mf_session_free(sessions[i]);
    mf_model_free(model);
    mf_model_free(copy);
    assert_int_equal(held, 0);
  }
}

static void test_any_part_of_released_weights_can_be_read(void **state) {
  (void)state;
  mf_model *model = language_model(TIED_BY_COPY);
  mf_session *session = open_on(model, false);
  assert_true(gives_the_logits(session, TIED_BY_COPY));
  for (int transposed = 0; transposed < 2; transposed++) {
    enum { FIRST = 5, LENGTH = 500, APART = 1111, RUNS = 4 };
    float runs[RUNS][LENGTH];
    OK(mf_constant_gather(graph->initializers.items[transposed]->initializer, FIRST * sizeof(float),
                          sizeof *runs, APART * sizeof(float), RUNS, runs, &err));
    for (int i = 0; i < RUNS * LENGTH; i++) {
      int at = FIRST + i / LENGTH * APART + i % LENGTH;
      assert_true(runs[i / LENGTH][i % LENGTH] ==
                  (transposed ? entry(at % WORDS, at / WORDS) : entry(at / WIDTH, at % WIDTH)));
    }
  }
  mf_session_free(session);
  mf_model_free(model);
}

static void test_weights_that_a_node_reads_stay(void **state) {
  (void)state;
  mf_model *model = language_model(TIED_BY_TRANSPOSE);
  OK(mf_graph_new_output(graph, apply("Neg", graph->initializers.items[0], NULL), &err));
  mf_session *session = open_on(model, false);
  assert_true(gives_the_logits(session, TIED_BY_TRANSPOSE));
  assert_int_equal(held, 1);
  mf_session_free(session);
  mf_model_free(model);
  assert_int_equal(held, 0);
}

static void *run_once(void *session) { return gives_the_logits(session, TIED_BY_COPY) ? session : NULL; }

static void test_first_runs_may_overlap(void **state) {
  (void)state;
  for (int trial = 0; trial < 20; trial++) {
    mf_model *model = language_model(TIED_BY_COPY), *copy;
    OK(mf_model_copy(model, &copy, &err));
    mf_session *sessions[] = {open_on(model, false), open_on(model, false), open_on(copy, false),
                              open_on(copy, true)};
    pthread_t threads[MF_COUNT(sessions)];
    for (int i = 0; i < MF_COUNT(sessions); i++)
      assert_int_equal(pthread_create(&threads[i], NULL, run_once, sessions[i]), 0);
    for (int i = 0; i < MF_COUNT(sessions); i++) {
      void *result;
      pthread_join(threads[i], &result);
      assert_non_null(result);
      mf_session_free(sessions[i]);
    }
    mf_model_free(copy);
    mf_model_free(model);
    assert_int_equal(held, 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_packed_weights_are_released_and_shared),
      cmocka_unit_test(test_any_part_of_released_weights_can_be_read),
      cmocka_unit_test(test_weights_that_a_node_reads_stay),
      cmocka_unit_test(test_first_runs_may_overlap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
