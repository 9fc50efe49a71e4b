/* The checker's cache, and what it reads of a model. tests/lua/check/ holds its verdicts on rules. */
#include "check/region.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* A graph whose second output is proposed for its first. Nodes that give a value named `outside` are not
 * matched. */
typedef struct {
  mf_model *model;
  mf_arena arena;
  mf_nodes matched;
  mf_values relied_on;
  mf_edit edit;
  mf_proposal proposal;
} example;

static example *example_of(const char *graph) {
  example *e = test_calloc(1, sizeof *e);
  mf_error err;
  const char *text = mf_arena_printf(&e->arena, "<ir_version: 10, opset_import: [\"\" : 20]> g %s", graph);
  if (mf_text_parse(text, strlen(text), "test", &e->model, &err) != MF_OK ||
      mf_infer_model(e->model, &err) != MF_OK)
    fail_msg("%s", err.message);
  mf_graph *main = e->model->graph;
  MF_EACH_NODE (node, main)
    if (strcmp(node->outputs[0]->name, "outside") != 0) assert_true(MF_PUSH(&e->arena, &e->matched, node));
  e->edit = (mf_edit){.graph = main, .scratch = &e->arena};
  assert_true(mf_edit_replace(&e->edit, main->outputs.items[0]->value, main->outputs.items[1]->value));
  e->proposal = (mf_proposal){.matched = &e->matched, .edit = &e->edit, .relied_on = &e->relied_on};
  return e;
}

static void example_free(example *e) {
  mf_model_free(e->model);
  mf_arena_free(&e->arena);
  test_free(e);
}

static mf_verdict verdict_on(void **checker, example *e, const char **why) {
  mf_check_result result;
  mf_error err;
  assert_int_equal(mf_check(*checker, &e->proposal, &result, &err), MF_OK);
  example_free(e);
  if (why) *why = result.why;
  return result.verdict;
}

static bool same_key(const char *a, const char *b) {
  example *examples[] = {example_of(a), example_of(b)};
  mf_region_index index = {0};
  mf_region_key keys[2];
  for (int i = 0; i < 2; i++) {
    mf_region region;
    assert_true(mf_region_build(&examples[i]->arena, &index, &examples[i]->proposal, &region));
    assert_true(mf_region_write_key(&examples[i]->arena, &region, &keys[i]));
  }
  bool same =
      keys[0].count == keys[1].count && memcmp(keys[0].items, keys[1].items, (size_t)keys[0].count) == 0;
  for (int i = 0; i < 2; i++) example_free(examples[i]);
  mf_arena_free(&index.arena);
  return same;
}

#define LAYER(input, gain, slope, order)                                                                     \
  "(" input " x) => (y, z) <float[2] g = {" gain "}, float c = {" slope "}> { m = Mul(x, g) y = Sub(" order  \
  ") z = LeakyRelu(m) }"

static void keys_follow_structure(void **state) {
  (void)state;
  const char *layer = LAYER("float[B,S,2]", "1,2", "0.5", "m, c");
  assert_true(same_key(layer, LAYER("float[N,M,2]", "3,4", "0.5", "m, c")));
  assert_false(same_key(layer, LAYER("float[B,2]", "1,2", "0.5", "m, c")));
  assert_false(same_key(layer, LAYER("float[B,S,1]", "1,2", "0.5", "m, c")));
  assert_false(same_key(layer, LAYER("float[B,S,2]", "1,2", "0.25", "m, c")));
  assert_false(same_key(layer, LAYER("float[B,S,2]", "1,2", "0.5", "c, m")));
  assert_false(same_key("(float[2] x) => (y, z) { y = Elu <alpha = 1.0> (x) z = Elu(x) }",
                        "(float[2] x) => (y, z) { y = Elu <alpha = 2.0> (x) z = Elu(x) }"));
}

#define BRANCH(op)                                                                                           \
  "(bool c, float[B,3] x) => (y, z) { z = Abs(x) y = If <then_branch = a () => (float[B,3] t) { t = Abs(x) " \
  "},"                                                                                                       \
  "else_branch = b () => (float[B,3] e) { e = " op "(x) }> (c) }"

static void subgraphs_are_run_and_keyed(void **checker) {
  assert_int_equal(verdict_on(checker, example_of(BRANCH("Abs")), NULL), MF_PASSED);
  assert_int_equal(verdict_on(checker, example_of(BRANCH("Neg")), NULL), MF_REJECTED);
}

#define FOLDED(product)                                                                                      \
  "(float[B,3] x) => (y, z) <float[3] a = {1,2,3}, float[3] b = {2,2,2}, float[3] ab = {" product "}>"       \
  "{ m = Mul(x, a) y = Mul(m, b) z = Mul(x, ab) }"

static void folded_weights_are_checked_each_time(void **checker) {
  assert_int_equal(verdict_on(checker, example_of(FOLDED("2,4,7")), NULL), MF_REJECTED);
  assert_int_equal(verdict_on(checker, example_of(FOLDED("2,4,6")), NULL), MF_PASSED);
  assert_int_equal(verdict_on(checker, example_of(FOLDED("2,4,7")), NULL), MF_REJECTED);
  assert_int_equal(verdict_on(checker, example_of(FOLDED("2,4,6")), NULL), MF_PASSED);
}

static mf_status refuse_to_stream(const mf_constant *constant, mf_sink sink, mf_error *err) {
  (void)constant, (void)sink;
  fail_msg("the weights were read");
  return mf_fail(err, MF_EIO, "unreachable");
}

static example *with_external_weights(const char *replacement) {
  static const int64_t shape[] = {4096, 4096};
  static const mf_constant_source source = {.stream = refuse_to_stream};
  mf_arena arena = {0};
  example *e = example_of(mf_arena_printf(
      &arena, "(float[S,4096] x, float[4096,4096] w) => (y, z) { y = MatMul(x, w) z = %s(x, w) }",
      replacement));
  mf_arena_free(&arena);
  mf_constant *weights = e->model->graph->inputs.items[1]->facts.constant = MF_NEW(&e->arena, mf_constant, 1);
  *weights = (mf_constant){.type = MF_FLOAT32, .rank = 2, .shape = shape, .source = &source};
  return e;
}

static void external_weights_stay_unread(void **checker) {
  assert_int_equal(verdict_on(checker, with_external_weights("Gemm"), NULL), MF_PASSED);
  assert_int_equal(verdict_on(checker, with_external_weights("Gemm <transB = 1> "), NULL), MF_REJECTED);
}

static void what_a_condition_relied_on_is_computed(void **checker) {
  const char *graph = "(float[B,3] x) => (y, z) { outside = Exp(x) y = Abs(outside) z = Identity(outside) }";
  assert_int_equal(verdict_on(checker, example_of(graph), NULL), MF_REJECTED);
  example *e = example_of(graph);
  assert_true(MF_PUSH(&e->arena, &e->relied_on, e->model->graph->first->outputs[0]));
  assert_int_equal(verdict_on(checker, e, NULL), MF_PASSED);
}

static void counterexamples_repeat(void **checker) {
  const char *graph = "(float[B,3] x) => (y, z) { y = Abs(x) z = Relu(x) }", *first, *again, *anew;
  void *other = mf_checker_new();
  assert_int_equal(verdict_on(checker, example_of(graph), &first), MF_REJECTED);
  assert_int_equal(verdict_on(&other, example_of(graph), &anew), MF_REJECTED);
  assert_string_equal(first, anew);
  assert_int_equal(verdict_on(checker, example_of(graph), &again), MF_REJECTED);
  assert_string_equal(again, anew);
  assert_non_null(strstr(anew, "became 0, where an error of"));
  mf_checker_free(other);
}

static int make_checker(void **checker) { return (*checker = mf_checker_new()) == NULL; }

static int free_checker(void **checker) {
  mf_checker_free(*checker);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(keys_follow_structure),
      cmocka_unit_test(subgraphs_are_run_and_keyed),
      cmocka_unit_test(folded_weights_are_checked_each_time),
      cmocka_unit_test(external_weights_stay_unread),
      cmocka_unit_test(what_a_condition_relied_on_is_computed),
      cmocka_unit_test(counterexamples_repeat),
  };
  return cmocka_run_group_tests(tests, make_checker, free_checker);
}
