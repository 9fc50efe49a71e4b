/* Shape inference and axis maps, on text graphs. */
#include "onnx/text.h"
#include "ops/core/axes.h"
#include "ops/infer/infer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static mf_model *inferred(const char *text) {
  mf_model *model;
  mf_error err;
  if (mf_text_parse(text, strlen(text), "test", &model, &err) != MF_OK ||
      mf_infer_model(model, &err) != MF_OK)
    fail_msg("%s in\n%s", err.message, text);
  return model;
}

static mf_value *named(const mf_model *model, const char *name) {
  MF_EACH (value, &model->values)
    if (strcmp((*value)->name, name) == 0) return *value;
  fail_msg("no value %s", name);
  return NULL;
}

/* Checks the facts of the value `y`, with the numbers of fresh symbols left out. */
static void assert_y(const char *wanted, const char *text) {
  mf_model *model = inferred(text);
  char found[256], *end = found;
  for (const char *c = mf_facts_text(&model->arena, &named(model, "y")->facts); *c;)
    if ((*end++ = *c++) == '?') c += strspn(c, "0123456789");
  *end = 0;
  if (strcmp(found, wanted) != 0) fail_msg("y is %s, not %s, in\n%s", found, wanted, text);
  mf_model_free(model);
}

#define INTS                                                                                                 \
  "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1}, "                     \
  "int64[1] end = {9223372036854775807}>"
#define TEST(name) static void name(__attribute__((unused)) void **state)

TEST(sizes_travel_through_shape_tensors) {
  assert_y("float32[b, s, 24, 2]",
           "(float[b,s,48] x) => (y)" INTS
           "{ n = Shape <end = 2> (x)  t = Concat <axis = 0> (n, last, two)  y = Reshape (x, t) }");
  assert_y("float32[b, 5]", "(float[b] x, float[1,5] w) => (y)" INTS
                            "{ n = Shape (x)  t = Concat <axis = 0> (n, last)  open = Equal (t, last)"
                            "  u = Where (open, one, t)  y = Expand (w, u) }");
  assert_y("float32[2*a*b]",
           "(float[a,b] x) => (y)" INTS
           "{ n = Shape (x)  m = Cast <to = 6> (n)  p = ReduceProd (m)  q = Cast <to = 7> (p)"
           "  r = Mul (q, two)  y = ConstantOfShape (r) }");
  assert_y("int64[s]", "(float[p] x, float[s] z) => (y) <int64 step = {1}>"
                       "{ a = Size (x)  b = Size (z)  c = Add (a, b)  y = Range (a, c, step) }");
}

TEST(floats_carry_a_size_only_exactly) {
#define HALVED(size, type)                                                                                   \
  "(float[" size "] x) => (y) <double d = {2.0}> { n = Shape (x)  f = Cast <to = " type                      \
  "> (n)  e = CastLike (d, f)"                                                                               \
  "  g = Div (f, e)  h = Cast <to = 7> (g)  y = ConstantOfShape (h) }"
  assert_y("float32[3]", HALVED("7", "1"));
  assert_y("float32[div(n, 2)]", HALVED("n", "11"));
  assert_y("float32[?]", HALVED("n", "1"));
}

TEST(a_computed_target_may_be_zero) {
#define RESHAPED(attributes)                                                                                 \
  "(float[a,6] x, float[n] z) => (y)" INTS "{ n = Shape (z)  t = Concat <axis = 0> (n, last)"                \
  "  y = Reshape " attributes " (x, t) }"
  assert_y("float32[?, ?]", RESHAPED(""));
  assert_y("float32[n, div(6*a, n)]", RESHAPED("<allowzero = 1>"));
}

TEST(equal_counts_are_a_fact) {
  assert_y("float32[3]", "(float[n,4] x) => (y) <int64[2] t = {2, 6}, int64[1] axis = {1}>"
                         "{ y = ReduceSum <keepdims = 0> (x, axis)  r = Reshape (x, t) }");
  assert_y("float32[n]", "(float[n] x) => (y) <int64[2] t = {-1, 4}, int64[1] u = {-1}>"
                         "{ r = Reshape (x, t)  y = Reshape (r, u) }");
}

TEST(slices_are_clamped) {
#define FIRST_OF_TABLE                                                                                       \
  "(float[s] x, float[512] table) => (y)" INTS "{ n = Shape (x)  y = Slice (table, zero, n)"
  assert_y("float32[min(s, 512)]", FIRST_OF_TABLE "}");
  assert_y("float32[s]", FIRST_OF_TABLE "z = Add (x, y) }");
  assert_y("float32[min(s, 1)]", "(float[s] x) => (y)" INTS "{ y = Slice (x, last, end) }");
  assert_y("float32[s]",
           "(float[s] x) => (y)" INTS
           "{ a = Slice (x, zero, two)  b = Slice (x, two, end)  y = Concat <axis = 0> (a, b) }");
  assert_y("float32[s]", "(float[s] x) => (y) <int64[1] last = {-1}, int64[1] first = "
                         "{-9223372036854775807}, int64[1] axis = {0}>"
                         "{ y = Slice (x, last, first, axis, last) }");
  /* The square of a causal table that older decoders cut out. */
  assert_y("float32[s, p + s]",
           "(float[p] past, float[s,1] new, float[64,64] table) => (y)" INTS
           "{ p = Shape (past)  s = Shape <end = 1> (new)  t = Add (p, s)  rows = Slice (table, p, t, zero)"
           "  y = Slice (rows, zero, t, one)  scores = Expand (new, t)  z = Add (scores, y) }");
}

TEST(a_lesson_reaches_earlier_facts) {
  assert_y("float32[p + s]", "(float[total] mask, float[p] a, float[s] b) => (y)"
                             "{ y = Neg (mask)  c = Concat <axis = 0> (a, b)  z = MatMul (y, c) }");
  assert_y("float32[broadcast(a, b)]", "(float[a] x, float[b] z) => (y) { w = Add (x, z)  y = Add (w, x) }");
}

TEST(a_branch_teaches_nothing_outside) {
#define BRANCHES(inner, outer)                                                                               \
  "(float[a] x, float[b] z, bool c) => (" outer ") { w = Add (x, z)"                                         \
  "  r = If (c) <then_branch = t () => (p) { " inner " = Neg (w)  q = MatMul (" inner ", x)  p = Neg (x) }," \
  "              else_branch = e () => (o) { o = Relu (x) }>  " outer " = Neg (w) }"
  assert_y("float32[a]", BRANCHES("y", "u"));
  assert_y("float32[broadcast(a, b)]", BRANCHES("u", "y"));
  assert_y("float32[?, 2]",
           "(float[a,2] x, float[b,2] z, bool c) => (y) { y = If (c)"
           "<then_branch = t () => (p) { p = Neg (x) }, else_branch = e () => (o) { o = Neg (z) }> }");
}

TEST(a_loop_keeps_what_no_turn_changes) {
#define LOOP(outputs)                                                                                        \
  "(float[a,b] x) => (y) <int64 n = {3}> { " outputs                                                         \
  " = Loop (n, , x) <body = g (i, go, v) => (on, w, each)"                                                   \
  "{ on = Identity (go)  w = Concat <axis = 1> (v, x)  each = Neg (x) }> }"
  assert_y("float32[a, ?]", LOOP("y, z"));
  assert_y("float32[3, a, b]", LOOP("z, y"));
  assert_y("float32[2, t]", "(float[2] s, float[t,2] x) => (y) { z, y = Scan (s, x)"
                            "<num_scan_inputs = 1, scan_output_axes = [1], body = g (u, v) => (w, o) { w = "
                            "Add (u, v)  o = Neg (w) }> }");
}

TEST(functions_are_inferred_for_each_call_and_for_all) {
#define CALLS(second, inner)                                                                                 \
  "(float[a,4] x, float[b,4] z) => (p) { p = local.F <k = 0> (x, x)  " second " = local.F <k = 1> (z, z) }"  \
  "<domain: \"local\"> F <k> (u, v) => (w) { " inner " = Add (u, v)  w = Concat <axis: int = @k> (" inner    \
  ", u) }"
  assert_y("float32[b, 8]", CALLS("y", "sum"));
  assert_y("float32[?, 4]", CALLS("q", "y"));
}

TEST(a_tensor_that_gets_its_old_sizes_back_has_not_grown) {
  assert_y("float32[a, b, 4]",
           "(float[a,b,4] x, float[c,d,1] mask, float[4,2] w) => (y, z) <int64[1] rest = {-1}>"
           "{ y = Add (x, mask)  n = Shape <end = 2> (x)  t = Concat <axis = 0> (n, rest)"
           "  r = Reshape (y, t)  z = MatMul (r, w) }");
}

TEST(only_some_annotations_and_initializers_count) {
  assert_y("float32[?, ?]", "(float[a] x) => (float[a,7] y) { y = LRN <size = 1> (x) }");
  assert_y("float32[...]", "(float[a] x) => (y) { u = acme.Op (x)  y = MatMul (u, x) }");
  assert_y("float32[a]", "(float[a] x) => (float[7] y) { y = Relu (x) }");
  assert_y("float32[?, ?, ?]", "(float[a] x) => (float[a,b,7] y) { y = acme.Op (x) }");
  assert_y("float32[?, ?]", "(float[6] x, int64[2] t) => (y) <int64[2] t = {2, 3}> { y = Reshape (x, t) }");
}

static void assert_impossible(const char *why, const char *node) {
  mf_arena arena = {0};
  mf_model *model =
      inferred(mf_arena_printf(&arena, "(float[a,3] x, float[2,4] z) => (y)" INTS "{ %s }", node));
  mf_node *made = named(model, "y")->producer;
  assert_null(made->op);
  mf_error err;
  assert_int_equal(mf_infer_node(made, &err), MF_EINVAL);
  assert_string_equal(err.message, why);
  mf_model_free(model);
  mf_arena_free(&arena);
}

TEST(an_impossible_node_has_no_op_and_a_reason) {
  assert_impossible("Transpose \"y\": perm has 3 axes, input has 2", "y = Transpose <perm = [0, 2, 1]> (x)");
  assert_impossible("Concat \"y\": the sizes beside the axis differ: 4 and 3",
                    "y = Concat <axis = 0> (x, z)");
  assert_impossible("Concat \"y\": needs attribute \"axis\"", "y = Concat (x, z)");
  assert_impossible("Gather \"y\": axis 2 is out of range for rank 2", "y = Gather <axis = 2> (x, one)");
  assert_impossible("Gather \"y\": input 1 is absent", "y = Gather (\"\", one)");
  assert_impossible("Squeeze \"y\": has no attribute \"axes\" at this opset", "y = Squeeze <axes = [0]> (x)");
  assert_impossible("Reshape \"y\": the numbers of elements differ: 8 and 2", "y = Reshape (z, two)");
  assert_impossible("Slice \"y\": a step is 0", "y = Slice (x, zero, one, zero, zero)");
}

TEST(an_opset_past_the_table_binds_nothing) {
  mf_model *model = inferred("<opset_import: [\"\" : 99]> g (float[a] x) => (y) { y = Identity (x) }");
  assert_null(model->graph->first->op);
  mf_model_free(model);
}

/* As Einsum would write it: `.` has no label, and a capital is a part. */
static char *write_axes(char *out, const mf_axis *axes, int rank) {
  for (int at = 0; at < rank; at++)
    *out++ =
        (char)(axes[at].label == MF_AXIS_NONE ? '.'
                                              : (axes[at].role == MF_AXIS_PART ? 'A' : 'a') + axes[at].label);
  return out;
}

static void assert_axes(const char *wanted, const char *node) {
  mf_arena arena = {0};
  mf_model *model =
      inferred(mf_arena_printf(&arena, "(float[a,1,c] x, int64[m,n] i) => (y)" INTS "{ %s }", node));
  const mf_node *made = model->graph->last;
  mf_axis_map map;
  char found[128] = "", *end = found;
  if (mf_node_axes(made, &map)) {
    for (int i = 0; i < made->input_count; i++) {
      end = write_axes(end, map.inputs[i], made->inputs[i].value->facts.rank);
      *end++ = i + 1 < made->input_count ? ',' : '>';
    }
    write_axes(end, map.outputs[0], map.output_ranks[0]);
  }
  assert_string_equal(found, wanted);
  mf_model_free(model);
  mf_arena_free(&arena);
}

TEST(axis_maps) {
  assert_axes("abc>cab", "y = Transpose <perm = [2, 0, 1]> (x)");
  assert_axes("a.b,.>ab", "y = Squeeze (x, one)");
  assert_axes("abc,.>abc.", "y = Unsqueeze (x, last)");
  assert_axes("abC,abC>abc", "y = Concat <axis = -1> (x, x)");
  assert_axes("a.d,bc>abcd", "y = Gather <axis = 1> (x, i)");
  assert_axes("ab.,.,.,.>ab.", "y = Slice (x, zero, one, last)");
  assert_axes(".ab>.ab", "y, z = Split <num_outputs = 2> (x)");
  assert_axes("abc,abc>abc", "y = Add (x, x)");
  assert_axes("", "y = Reshape (x, last)");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(sizes_travel_through_shape_tensors),
                                     cmocka_unit_test(floats_carry_a_size_only_exactly),
                                     cmocka_unit_test(a_computed_target_may_be_zero),
                                     cmocka_unit_test(equal_counts_are_a_fact),
                                     cmocka_unit_test(slices_are_clamped),
                                     cmocka_unit_test(a_lesson_reaches_earlier_facts),
                                     cmocka_unit_test(a_branch_teaches_nothing_outside),
                                     cmocka_unit_test(a_loop_keeps_what_no_turn_changes),
                                     cmocka_unit_test(functions_are_inferred_for_each_call_and_for_all),
                                     cmocka_unit_test(a_tensor_that_gets_its_old_sizes_back_has_not_grown),
                                     cmocka_unit_test(only_some_annotations_and_initializers_count),
                                     cmocka_unit_test(an_impossible_node_has_no_op_and_a_reason),
                                     cmocka_unit_test(an_opset_past_the_table_binds_nothing),
                                     cmocka_unit_test(axis_maps)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
