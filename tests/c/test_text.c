/* Text graphs: the short forms, what the printer writes, and where errors point. */
#include "onnx/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static mf_model *parse(const char *text) {
  mf_model *model;
  mf_error err;
  if (mf_text_parse(text, strlen(text), "test", &model, &err) != MF_OK) fail_msg("%s", err.message);
  return model;
}

static void assert_prints(const mf_model *model, mf_print_options options, const char *wanted) {
  char *text;
  mf_error err;
  FILE *out = open_memstream(&text, &(size_t){0});
  assert_int_equal(mf_text_print(model, &options, out, &err), MF_OK);
  fclose(out);
  assert_string_equal(text, wanted);
  free(text);
}

static void short_forms_are_completed(void **state) {
  (void)state;
  mf_model *model = parse("(float16[n] x) => (y) <float16[2] c = {1.0, 15360,}> {\n"
                          "  t = fused.SDPA <weights = [1, 0.5]> (x,, c)  y = local.F (t) }\n"
                          "<domain: \"local\"> F (a) => (b) { b = Neg (a) }");
  assert_prints(model, (mf_print_options){0},
                "<ir_version: 11, opset_import: [\"\" : 23, \"moonfuse\" : 1, \"local\" : 1]>\n"
                "unnamed (float16[n] x) => (y)\n"
                "<\n"
                "  float16[2] c = {15360, 15360}\n"
                "> {\n"
                "  t = moonfuse.SDPA <weights = [1.0, 0.5]> (x, \"\", c)\n"
                "  y = local.F (t)\n"
                "}\n\n"
                "<opset_import: [\"\" : 23], domain: \"local\">\n"
                "F (a) => (b) {\n"
                "  b = Neg (a)\n"
                "}\n");
  mf_model_free(model);
}

static void annotations_become_declared_facts(void **state) {
  (void)state;
  mf_model *model = parse("g (float[n, 3, ?, -1] x, int64[n] i, float[] any, seq(float) s) => (x) {}");
  mf_value **inputs = model->graph->inputs.items;
  assert_string_equal(mf_facts_text(&model->arena, inputs[0]->declared), "float32[n, 3, ?, ?]");
  assert_true(mf_dim_equal(inputs[0]->declared->dims[0], inputs[1]->declared->dims[0]));
  assert_int_equal(inputs[2]->declared->rank, -1);
  assert_null(inputs[3]->declared);
  mf_model_free(model);
}

static void options_show_shapes_and_elide_constants(void **state) {
  (void)state;
  mf_model *model = parse("g (float[\"a\nb\"] x) => (y) <float[3] w = {1, 2, 3}> { y = Add (x, w) }");
  model->graph->first->outputs[0]->facts = *model->graph->inputs.items[0]->declared;
  assert_prints(model, (mf_print_options){.shapes = true, .max_elements = 2},
                "<ir_version: 11, opset_import: [\"\" : 23]>\n"
                "g (float[\"a\nb\"] x) => (float[?] y)\n"
                "<\n"
                "  float[3] w = {...}\n"
                "> {\n"
                "  y = Add (x, w)  # float32[a b]\n"
                "}\n");
  mf_model_free(model);
}

static void a_node_prints_on_one_line(void **state) {
  (void)state;
  mf_model *model = parse("g (bool c) => (y) { [n] y = If (c) <s = \"a\nb\", body = b () => (c) {}> }");
  char line[100] = "";
  FILE *out = fmemopen(line, sizeof line, "w");
  mf_text_print_node(model->graph->first, out);
  fclose(out);
  assert_string_equal(line, "y = If (c) <s = \"a b\", body = b {...}>");
  mf_model_free(model);
}

static void assert_refused(const char *text, const char *wanted) {
  mf_model *model;
  mf_error err;
  assert_int_not_equal(mf_text_parse(text, strlen(text), "test", &model, &err), MF_OK);
  assert_null(model);
  assert_string_equal(err.message, wanted);
}

static void errors_give_line_and_cause(void **state) {
  (void)state;
  assert_refused("# nothing\n", "test:1: the text is empty: it has no graph");
  assert_refused("g (float x) => (y) {\r\n y = Neg (x)\r\n",
                 "test:2: expected a node or `}`, but the text ends");
  assert_refused("g (float x) => (y) {\n y = Neg (x y) }", "test:2: expected `,` or `)`, but found `y`");
  assert_refused("g (float x) => (y) {\n\n y = Neg (z) }",
                 "test:3: Neg \"y\" reads the undefined value \"z\"");
  assert_refused("g (float x) => (x) {\n x = Neg (x) }", "test:2: the value \"x\" is defined twice");
  assert_refused("g (float32[2] x) => (x) {}",
                 "test:1: expected a type such as `float` or `int64`, but found `float32`");
  assert_refused("g (float \"x) => (x) {}", "test:1: a string has no closing quote");
  assert_refused("g () => (c)\n<float[2] c = {1}> {}",
                 "test:2: tensor \"c\": it has 1 numbers of data, but float32[2] needs 2");
  assert_refused("g () => (c) <int8 c = {128}> {}", "test:1: 128 is out of range for int8");
  assert_refused("g () => (c) <uint32 c = {4294967296}> {}", "test:1: 4294967296 is out of range for uint32");
  assert_refused("g () => (c) <float c = {1e39}> {}",
                 "test:1: expected a number within the range of its type, but found `1e39`");
  assert_refused("g () => (c) <float[9] c = {...}> {}",
                 "test:1: this tensor's values were left out when the text was printed");
  assert_refused("g () => (y) { y = F <a = []> () }",
                 "test:1: an empty list needs its kind, as in `a: ints = []`");
  assert_refused("g () => (y) { y = F <a: int = 0.5> () }",
                 "test:1: the attribute \"a\" has a value of kind float where int is expected");
  assert_refused("g () => (y) { y = F <a = @b> () }",
                 "test:1: the attribute \"a\" refers to @b outside a function's body");
  assert_refused(
      "g () => (c) <float c = [\"location\": \"w\"]> {}",
      "test:1: tensor \"c\": its data is in the external file \"w\", and the model's folder is not known");
}

static void nesting_is_limited(void **state) {
  (void)state;
  char *text;
  FILE *out = open_memstream(&text, &(size_t){0});
  for (int depth = 0; depth < 100000; depth++) fputs("g () => () { = F () <body =\n", out);
  fclose(out);
  assert_refused(text, "test:66: subgraphs are nested deeper than the limit of 64");
  free(text);
  assert_refused("g (seq(seq(seq(seq(seq(seq(seq(float))))))) x) => () {}",
                 "test:1: types are nested deeper than the limit of 6");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(short_forms_are_completed),
      cmocka_unit_test(annotations_become_declared_facts),
      cmocka_unit_test(options_show_shapes_and_elide_constants),
      cmocka_unit_test(a_node_prints_on_one_line),
      cmocka_unit_test(errors_give_line_and_cause),
      cmocka_unit_test(nesting_is_limited),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
