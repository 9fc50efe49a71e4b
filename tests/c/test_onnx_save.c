/* What is saved after edits, and the parts of saving that the command cannot reach. */
#include "base/file.h"
#include "ir/edit.h"
#include "onnx/onnx.h"
#include "onnx/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define MUST(call)                                                                                           \
  do {                                                                                                       \
    if ((call) != MF_OK) fail_msg("%s", err.message);                                                        \
  } while (0)

static mf_error err;

static mf_model *parse(const char *text) {
  mf_model *model;
  MUST(mf_text_parse(text, strlen(text), "test", &model, &err));
  return model;
}

static char *print(const mf_model *model) {
  char *text;
  FILE *out = open_memstream(&text, &(size_t){0});
  MUST(mf_text_print(model, NULL, out, &err));
  fclose(out);
  return text;
}

/* Saves twice, since saving must change nothing. Frees the model. */
static void assert_saved_as(mf_model *model, const char *text) {
  mf_model *expected = parse(text);
  char *wanted = print(expected);
  for (int round = 0; round < 2; round++) {
    void *bytes;
    size_t size;
    mf_model *loaded;
    MUST(mf_onnx_save_bytes(model, &bytes, &size, &err));
    MUST(mf_onnx_load_bytes(bytes, size, NULL, &loaded, &err));
    free(bytes);
    char *got = print(loaded);
    assert_string_equal(got, wanted);
    free(got);
    mf_model_free(loaded);
  }
  free(wanted);
  mf_model_free(expected);
  mf_model_free(model);
}

static mf_edit edit_of(mf_graph *graph) { return (mf_edit){.graph = graph, .scratch = &graph->model->arena}; }

static mf_value *add_scalar(mf_edit *edit, float number) {
  mf_tensor values = mf_tensor_over(&number, MF_FLOAT32, 0, (int64_t[1]){0});
  return mf_edit_add_constant(edit, mf_constant_new(&edit->graph->model->arena, MF_FLOAT32, &values));
}

/* Replaces a node by DOMAIN.OP(its first input), times a new constant if `factor` is not 0. */
static mf_node *replace(mf_node *old, const char *domain, const char *op, float factor) {
  mf_edit edit = edit_of(old->graph);
  mf_value *inputs[] = {mf_node_input(old, 0), factor ? add_scalar(&edit, factor) : NULL};
  mf_node *node = mf_edit_add_node(&edit, domain, op, inputs, factor ? 2 : 1, 1);
  assert_true(mf_edit_replace(&edit, old->outputs[0], node->outputs[0]));
  MUST(mf_edit_commit(&edit, &err));
  if (*domain) assert_true(mf_graph_set_opset(node->graph, domain, 1));
  node->name = "";
  return node;
}

static void removed_things_go_with_their_annotations(void **state) {
  (void)state;
  mf_model *model = parse("g (float[2] x) => (float[2] y) <float w = {2}, float w, float[2] t, float[2] u> {"
                          "  t = Mul (x, w)  u = Neg (t)  y = Abs (u) }");
  mf_edit edit = edit_of(model->graph);
  mf_node *node = mf_edit_add_node(&edit, "", "Relu", model->graph->inputs.items, 1, 1);
  assert_true(mf_edit_replace(&edit, model->graph->first->next->outputs[0], node->outputs[0]));
  MUST(mf_edit_commit(&edit, &err));
  assert_true(mf_graph_set_opset(model->graph, "unused", 1));
  assert_saved_as(model, "g (float[2] x) => (float[2] y) <float[2] u> { [Relu] u = Relu (x)  y = Abs (u) }");
}

static void new_constants_take_the_form_that_their_place_allows(void **state) {
  (void)state;
  mf_model *model = parse("g (float x) => (float y) { t = Neg (x)  y = local.F (t) }"
                          "<domain: \"local\"> F (a) => (b) { b = Neg (a) }");
  replace(model->graph->first, "", "Mul", -1);
  replace(model->functions.items[0]->body->first, "", "Mul", -1);
  assert_saved_as(
      model, "g (float x) => (float y) <float constant = {-1}> { t = Mul (x, constant)  y = local.F (t) }"
             "<domain: \"local\"> F (a) => (b) {"
             "  constant_2 = Constant <value = float {-1}> ()  b = Mul (a, constant_2) }");

  model = parse("<ir_version: 3, opset_import: [\"\" : 8]> g (float x) => (float y) { y = Neg (x) }");
  replace(model->graph->first, "", "Mul", -1);
  assert_saved_as(model, "<ir_version: 3, opset_import: [\"\" : 8]> g (float x) => (float y) {"
                         "  constant = Constant <value = float {-1}> ()  y = Mul (x, constant) }");
}

static void our_own_nodes_are_annotated_and_a_new_opset_raises_the_version(void **state) {
  (void)state;
  mf_model *model = parse("<ir_version: 7, opset_import: [\"\" : 14]>"
                          "g (float[n, 4] x) => (float[n, 4] y) { t = Neg (x)  y = Abs (t) }");
  mf_node *node = replace(model->graph->first, MF_DOMAIN_FUSED, "SDPA", 0);
  node->outputs[0]->facts = *model->graph->inputs.items[0]->declared;
  assert_true(mf_graph_set_opset(model->graph, "", 23));
  assert_saved_as(model,
                  "<ir_version: 11, opset_import: [\"\" : 23]>"
                  "g (float[n, 4] x) => (float[n, 4] y) <float[?, 4] t> { t = fused.SDPA (x)  y = Abs (t) }");
}

#define SHADOWING(inner, read)                                                                               \
  "g (float x, bool c) => (float y) { t = Neg (x)  y = Loop (\"\", c, t) <body = b (int64 i, bool go, "      \
  "float " inner ") => (bool more, float r) { more = Not (go)  r = Add (" inner ", " read ") }> }"

static void a_shadowing_name_changes_only_after_an_edit(void **state) {
  (void)state;
  assert_saved_as(parse(SHADOWING("x", "x")), SHADOWING("x", "x"));

  mf_model *model = parse(SHADOWING("x", "x"));
  mf_graph *body = mf_node_subgraph(model->graph->last, 0);
  mf_edit edit = edit_of(body);
  MUST(mf_edit_rewire(&edit, &body->last->inputs[1], model->graph->inputs.items[0], &err));
  assert_saved_as(model, SHADOWING("x_2", "x"));
}

/* Makes `call` run a new function, as from a definition, whose body is DOMAIN.OP(input). Returns that node.
 */
static mf_node *define(mf_node *call, const char *domain, const char *op) {
  mf_model *model = call->graph->model;
  mf_function *function = call->function = mf_function_new(model, MF_DOMAIN_FUSED, call->op_type);
  function->definition = call;
  mf_graph *body = function->body;
  mf_node *node = mf_node_new(body, domain, op, 1, 1);
  node->inputs[0].value = mf_value_new(body, mf_model_fresh_name(model, "a"));
  mf_node_set_output(node, 0, mf_value_new(body, mf_model_fresh_name(model, "b")));
  mf_node_link(node, NULL);
  assert_true(mf_graph_add_input(body, node->inputs[0].value) &&
              mf_graph_add_output(body, node->outputs[0]) &&
              mf_graph_set_opset(body, domain, *domain ? 1 : 14));
  return node;
}

static void defined_functions_are_merged_named_and_ordered(void **state) {
  (void)state;
  mf_model *model = parse("<ir_version: 7, opset_import: [\"\" : 14]>"
                          "g (float x) => (float y) { p = Neg (x)  q = Neg (p)  r = Neg (q)  y = Neg (r) }");
  mf_node *call = replace(model->graph->first, MF_DOMAIN_FUSED, "Outer", 0);
  define(define(call, MF_DOMAIN_FUSED, "F"), "", "Neg");
  define(call = replace(call->next, MF_DOMAIN_FUSED, "F", 0), "", "Abs");
  define(call = replace(call->next, MF_DOMAIN_FUSED, "F", 0), "", "Neg");
  define(call = replace(call->next, MF_DOMAIN_FUSED, "Gone", 0), "", "Neg");
  replace(call, "", "Relu", 0);
  assert_saved_as(model, "<ir_version: 8, opset_import: [\"\" : 14]> g (float x) => (float y) {"
                         "  p = fused.Outer (x)  q = fused.F_2 (p)  r = fused.F (q)  y = Relu (r) }"
                         "<domain: \"moonfuse\"> F (a_2) => (b_2) { b_2 = Neg (a_2) }"
                         "<domain: \"moonfuse\"> Outer (a) => (b) { b = fused.F (a) }"
                         "<domain: \"moonfuse\"> F_2 (a_3) => (b_3) { b_3 = Abs (a_3) }");
}

/* Notes the size of the data file. */
static bool cancel(void *context, uint64_t done, uint64_t total) {
  assert_true(done > 0 && done <= total);
  *(uint64_t *)context = total;
  return false;
}

static void external_weights_outlive_their_file_and_a_save_can_be_cancelled(void **state) {
  (void)state;
  char folder[] = "/tmp/moonfuse-XXXXXX";
  const char *text = "g () => (uint8[2] w) <uint8[2] w = [\"location\": \"w\", \"offset\": \"1\"]> {}";
  assert_true(mkdtemp(folder) && chdir(folder) == 0);
  MUST(mf_file_write("in.onnxtxt", text, strlen(text), &err));
  MUST(mf_file_write("w", "\1\2\3", 3, &err));
  mf_model *model;
  MUST(mf_onnx_load_file("in.onnxtxt", &model, &err));
  mf_constant *weights = model->graph->initializers.items[0]->initializer;
  assert_null(weights->data);

  uint64_t total;
  assert_int_equal(mf_onnx_save_file(model, "out.onnx", &(mf_progress){cancel, &total}, &err), MF_ECANCELLED);
  assert_int_equal(total, 2);
  assert_true(unlink("w") == 0 && unlink("in.onnxtxt") == 0 && chdir("/") == 0 && rmdir(folder) == 0);

  mf_tensor values;
  MUST(mf_constant_read(weights, &values, &err));
  assert_memory_equal(values.data, "\2\3", 2);
  assert_saved_as(model, "g () => (uint8[2] w) <uint8[2] w = {2, 3}> {}");
}

/* Cancelled at the first report, to spare the disk. */
static void weights_past_2_gib_move_to_a_data_file(void **state) {
  (void)state;
  const int64_t size = (int64_t)1 << 31;
  void *zeros = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(zeros != MAP_FAILED);
  mf_model *model = parse("g () => (small) <float small = {1}> {}");
  mf_constant large = {.type = MF_UINT8, .rank = 1, .shape = &size, .data = zeros};
  assert_true(mf_graph_add_initializer(model->graph, mf_value_new(model->graph, "large"), &large));
  assert_int_equal(mf_onnx_save_bytes(model, &(void *){0}, &(size_t){0}, &err), MF_ELIMIT);
  uint64_t total;
  assert_int_equal(mf_onnx_save_file(model, "/tmp/never-written.onnx", &(mf_progress){cancel, &total}, &err),
                   MF_ECANCELLED);
  assert_int_equal(total, size);
  mf_model_free(model);
  munmap(zeros, (size_t)size);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(removed_things_go_with_their_annotations),
      cmocka_unit_test(new_constants_take_the_form_that_their_place_allows),
      cmocka_unit_test(our_own_nodes_are_annotated_and_a_new_opset_raises_the_version),
      cmocka_unit_test(a_shadowing_name_changes_only_after_an_edit),
      cmocka_unit_test(defined_functions_are_merged_named_and_ordered),
      cmocka_unit_test(external_weights_outlive_their_file_and_a_save_can_be_cancelled),
      cmocka_unit_test(weights_past_2_gib_move_to_a_data_file),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
