/* The evaluation driver: aliases, storage types, limits, subgraphs and calls. */
#include "onnx/text.h"
#include "ops/eval/eval.h"
#include "ops/infer/infer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* Runs a graph of constants node by node; `y` is its last value. */
typedef struct {
  mf_model *model;
  mf_arena arena;
  mf_tensor values[64], y;
  mf_status status;
  mf_error err;
} trial;

static const mf_tensor *value_of(void *context, const mf_value *value) {
  return &((trial *)context)->values[value->id];
}

static void run(trial *t, mf_rounding rounding, const char *text) {
  *t = (trial){0};
  if (mf_text_parse(text, strlen(text), "test", &t->model, &t->err) || mf_infer_model(t->model, &t->err))
    fail_msg("%s", t->err.message);
  mf_evaluator evaluator = {&t->arena, rounding, .max_elements = 1000, .outer = value_of, .context = t};
  MF_EACH (value, &t->model->values)
    if ((*value)->initializer) mf_constant_read((*value)->initializer, &t->values[(*value)->id], &t->err);
  const char *used = t->model->arena.next;
  MF_EACH_NODE (node, t->model->graph) {
    mf_tensor in[8] = {0}, out[8];
    for (int i = 0; i < node->input_count; i++)
      if (node->inputs[i].value) in[i] = *value_of(t, node->inputs[i].value);
    if ((t->status = mf_eval_node(&evaluator, node, in, out, &t->err)) != MF_OK) return;
    for (int i = 0; i < node->output_count; i++) t->y = t->values[node->outputs[i]->id] = out[i];
  }
  assert_ptr_equal(t->model->arena.next, used);
}

static void finish(trial *t) {
  mf_model_free(t->model);
  mf_arena_free(&t->arena);
}

static const char *text_of(trial *t) {
  mf_tensor wide;
  if (t->status != MF_OK) return t->err.message;
  assert_int_equal(mf_tensor_as(&t->arena, &t->y, MF_FLOAT64, &wide, &t->err), MF_OK);
  const char *text = mf_arena_printf(&t->arena, "%s", mf_shape_text(wide.rank, wide.shape).text);
  for (int i = 0; i < mf_tensor_count(&wide); i++)
    text = mf_arena_printf(&t->arena, "%s %g", text, mf_tensor_float(&wide, i));
  return text;
}

/* The result, or the error, is the same whichever way results are stored. */
static void assert_gives(const char *wanted, const char *text) {
  for (mf_rounding rounding = MF_ROUND_TO_TYPE; rounding <= MF_KEEP_PRECISION; rounding++) {
    trial t;
    run(&t, rounding, text);
    assert_string_equal(text_of(&t), wanted);
    finish(&t);
  }
}

#define WITH(constants) "() => (y) <float[2,3] x = {0, 1, 2, 3, 4, 5}, " constants ">"
#define TEST(name) static void name(__attribute__((unused)) void **state)

TEST(views_and_slices_copy_nothing) {
  trial t;
  run(&t, MF_ROUND_TO_TYPE,
      "() => (y) <float[2,3] x = {0, 1, 2, 3, 4, 5}, int64[1] from = {1}, int64[1] to = {3},"
      "           int64[3] s = {2, 1, 2}, int64[3] e = {1, 2, 1}>"
      "{ a = Transpose (x)  b = Slice (a, from, to)  c = Reshape (b, s)  y = Expand (c, e) }");
  assert_string_equal(text_of(&t), "[2,2,2] 1 4 1 4 2 5 2 5");
  assert_ptr_equal(t.y.data, (const float *)t.model->graph->initializers.items[0]->initializer->data + 1);
  finish(&t);
}

TEST(moves_read_strided_inputs) {
#define OF_TRANSPOSED(constants, node) WITH(constants) "{ t = Transpose (x)  y = " node " }"
  assert_gives("[6] 0 3 1 4 2 5", OF_TRANSPOSED("int64[1] s = {-1}", "Reshape (t, s)"));
  assert_gives("[2,2] 2 5 0 3", OF_TRANSPOSED("int32[2] i = {-1, 0}", "Gather (t, i)"));
  assert_gives("[2] 5 1", OF_TRANSPOSED("int64[2,2] i = {2, 1, 1, 0}", "GatherND (t, i)"));
  assert_gives("[1,2] 2 4", OF_TRANSPOSED("int64[1,2] i = {2, 1}", "GatherElements (t, i)"));
  assert_gives("[3,6] 0 3 0 3 0 3 1 4 1 4 1 4 2 5 2 5 2 5",
               OF_TRANSPOSED("int64[2] r = {1, 3}", "Tile (t, r)"));
  assert_gives("[2,2] 2 5 0 3",
               OF_TRANSPOSED("int64[1] s = {9}, int64[1] e = {-9}, int64[1] a = {0}, int64[1] p = {-2}",
                             "Slice (t, s, e, a, p)"));
}

TEST(precision_is_kept_within_the_range_of_the_type) {
  const char *text =
      "() => (y) { a = Constant <value_floats = [3.0, 0.00001]> ()  one = Constant <value_float = 1.0> ()"
      "  h = Cast <to = 10> (a)  g = Cast <to = 10> (one)  y = Div (g, h) }";
  trial t;
  run(&t, MF_KEEP_PRECISION, text);
  assert_int_equal(t.y.type, MF_FLOAT64);
  assert_string_equal(text_of(&t), "[2] 0.333333 inf");
  finish(&t);
  run(&t, MF_ROUND_TO_TYPE, text);
  assert_int_equal(t.y.type, MF_FLOAT16);
  assert_string_equal(text_of(&t), "[2] 0.333252 inf");
  finish(&t);
  assert_gives("[1] -56", WITH("int8[1] n = {100}") "{ y = Add (n, n) }");
}

TEST(refusals_name_the_node_and_the_cause) {
  assert_gives("Gather \"y\": index 2 is out of range for size 2",
               WITH("int64 i = {2}") "{ y = Gather (x, i) }");
  assert_gives("Tile \"y\": an output has 6000 elements; the limit is 1000",
               WITH("int64[2] r = {1000, 1}") "{ y = Tile (x, r) }");
  assert_gives("Op \"y\": there is no evaluator for this op", WITH("") "{ y = acme.Op (x) }");
  assert_gives(
      "Loop \"y\": takes more than 1000 turns",
      WITH("") "{ y = Loop (, , x) <body = g (i, go, v) => (on, w) { on = Identity (go)  w = Neg (v) }> }");
}

TEST(subgraphs_read_outer_values) {
  assert_gives("[3] 0 1 2", WITH("int64 n = {3}") "{ y = Loop (n, \"\") <body = g (i, go) => (go, i) {}> }");
  assert_gives("[2,3] 0 4 8 12 16 20",
               WITH("int64 n = {3}") "{ y = Loop (n, , x) <body = g (i, go, v) => (go, w) {"
                                     "w = If (go) <then_branch = t () => (p) { p = Add (v, x) }, else_branch "
                                     "= e () => (o) { o = Neg (v) }> }> }");
  assert_gives("[3,2] 2 5 3 9 3 12",
               WITH("float[2] s = {0, 0}") "{ z, y = Scan (s, x) <num_scan_inputs = 1,"
                                           "scan_input_axes = [1], scan_input_directions = [1], body = g (u, "
                                           "v) => (w, w) { w = Add (u, v) }> }");
}

TEST(a_call_gives_its_function_attributes) {
  assert_gives(
      "[2,12] 0 1 2 0 1 2 0 1 2 0 1 2 3 4 5 3 4 5 3 4 5 3 4 5",
      WITH("") "{ a = local.F <k = 1> (x)  y = local.F (a) }"
               "<domain: \"local\"> F <k: int = -1> (u) => (w) { w = Concat <axis: int = @k> (u, u) }");
}

TEST(recurrent_activations_keep_nan) {
  const char *const names[] = {"Sigmoid",         "Tanh",       "Relu",        "Affine", "LeakyRelu",
                               "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu",    "Softsign",
                               "Softplus"};
  for (int i = 0; i < MF_COUNT(names); i++) {
    char text[200];
    snprintf(text, sizeof text,
             "() => (y) <float[1,1,1] x = {nan}, float[1,1,1] w = {1}>"
             "{ h = RNN <activations = [\"%s\"]> (x, w, w)  y = IsNaN (h) }",
             names[i]);
    assert_gives("[1,1,1,1] 1", text);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(views_and_slices_copy_nothing),
                                     cmocka_unit_test(moves_read_strided_inputs),
                                     cmocka_unit_test(precision_is_kept_within_the_range_of_the_type),
                                     cmocka_unit_test(refusals_name_the_node_and_the_cause),
                                     cmocka_unit_test(recurrent_activations_keep_nan),
                                     cmocka_unit_test(subgraphs_read_outer_values),
                                     cmocka_unit_test(a_call_gives_its_function_attributes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
