/* Models and sessions, as a host has them: through moonfuse.h alone. */
#include "hosting.h"

static mf_error err;

static mf_value *add(mf_graph *graph, const char *op, const char *name, mf_value *a, mf_value *b) {
  mf_node_spec spec = {op, .inputs = (mf_value *[]){a, b}, .input_count = b ? 2 : 1, .outputs = &name,
                       .output_count = 1};
  mf_node *node;
  SUCCEEDS(mf_graph_new_node(graph, &spec, &node, &err));
  return mf_node_output_at(node, 0);
}

static mf_tensor row(float *numbers, int64_t count) { return mf_tensor_over(numbers, MF_FLOAT32, 1, &count); }

static void assert_row(const mf_tensor *tensor, float first, float second) {
  assert_int_equal(mf_tensor_count(tensor), 2);
  assert_float_equal(((float *)tensor->data)[0], first, 0);
  assert_float_equal(((float *)tensor->data)[1], second, 0);
}

/* y = flag ? x * x * weight : -x, and z = Relu(x). The weight is borrowed. */
static mf_model *make_branching(float *weight) {
  mf_model *model;
  mf_value *x, *flag, *borrowed;
  mf_node *choice;
  SUCCEEDS(mf_model_create(18, &model, &err));
  mf_graph *graph = mf_model_graph(model);
  mf_tensor_type open_row = {MF_FLOAT32, 1, (int64_t[]){-1}, (const char *[]){"n"}};
  mf_tensor weights = row(weight, 2);
  SUCCEEDS(mf_graph_new_input(graph, "x", &open_row, &x, &err));
  SUCCEEDS(mf_graph_new_input(graph, "flag", &(mf_tensor_type){.type = MF_BOOL}, &flag, &err));
  SUCCEEDS(mf_graph_new_constant(graph, "weight", &weights, true, &borrowed, &err));
  mf_attribute branches[] = {{.name = "then_branch", .kind = MF_ATTR_GRAPH},
                             {.name = "else_branch", .kind = MF_ATTR_GRAPH}};
  mf_node_spec spec = {"If",
                       .inputs = &flag,
                       .input_count = 1,
                       .outputs = (const char *[]){"y"},
                       .output_count = 1,
                       .attributes = branches,
                       .attribute_count = 2};
  SUCCEEDS(mf_graph_new_node(graph, &spec, &choice, &err));
  mf_graph *then = mf_node_subgraph(choice, 0), *otherwise = mf_node_subgraph(choice, 1);
  SUCCEEDS(mf_graph_new_output(then, add(then, "Mul", "scaled", add(then, "Mul", "square", x, x), borrowed),
                               &err));
  SUCCEEDS(mf_graph_new_output(otherwise, add(otherwise, "Neg", "negated", x, NULL), &err));
  SUCCEEDS(mf_graph_new_output(graph, mf_node_output_at(choice, 0), &err));
  SUCCEEDS(mf_graph_new_output(graph, add(graph, "Relu", "z", x, NULL), &err));
  return model;
}

static mf_status run_branching(mf_session *session, const mf_run_settings *settings,
                               mf_named_tensors *outputs) {
  static bool flag = true;
  static float x[] = {-2, 3};
  mf_named_tensor inputs[] = {{"x", row(x, 2)}, {"flag", mf_tensor_over(&flag, MF_BOOL, 0, NULL)}};
  return mf_session_run_with(session, (mf_named_tensors){inputs, 2}, settings, outputs, &err);
}

static void assert_computes(mf_model *model, float first, float second) {
  mf_session *session;
  mf_named_tensors outputs;
  SUCCEEDS(mf_session_open(model, NULL, &session, &err));
  SUCCEEDS(run_branching(session, NULL, &outputs));
  assert_row(&outputs.items[0].tensor, first, second);
  mf_session_free(session);
}

static void a_made_model_is_rewritten_run_and_saved(void **state) {
  (void)state;
  mf_model *model = make_branching((float[]){10, 100}), *loaded;
  mf_engine *engine;
  mf_result *result;
  SUCCEEDS(mf_engine_new(&(mf_engine_options){&(mf_rule_source){"pow.lua", POW_RULE}, 1, .no_builtin = true},
                         &engine, &err));
  SUCCEEDS(mf_model_rewrite(model, engine, NULL, &result, &err));
  assert_int_equal(counts_of(result, "pow").applied, 1);
  assert_non_null(strstr(result->text, "Nodes: 5 before, 5 after"));
  assert_null(strchr(result->text, '\033'));
  assert_non_null(strchr(result->coloured, '\033'));
  mf_result_free(result);
  mf_engine_free(engine);
  assert_computes(model, 40, 900);

  void *bytes;
  size_t size;
  char name[8];
  SUCCEEDS(mf_model_encode(model, &bytes, &size, &err));
  mf_model_free(model);
  SUCCEEDS(mf_model_load(&(mf_model_source){.bytes = bytes, .size = size}, &loaded, &err));
  free(bytes);
  SUCCEEDS(mf_value_size_text(mf_graph_output(mf_model_graph(loaded), 1), 0, name, sizeof name, &err));
  assert_string_equal(name, "n");
  assert_computes(loaded, 40, 900);
  mf_model_free(loaded);
}

static void a_borrowed_weight_is_read_where_it_is(void **state) {
  (void)state;
  float weight[] = {1, 1};
  mf_model *model = make_branching(weight);
  mf_session *session;
  mf_value *borrowed;
  mf_tensor seen;
  mf_named_tensors outputs;
  SUCCEEDS(mf_model_find(model, "weight", &borrowed, &err));
  SUCCEEDS(mf_value_tensor(borrowed, &seen, &err));
  assert_ptr_equal(seen.data, weight);
  SUCCEEDS(mf_session_open(model, NULL, &session, &err));
  SUCCEEDS(run_branching(session, NULL, &outputs));
  assert_row(&outputs.items[0].tensor, 4, 9);
  mf_session_free(session);
  mf_model_free(model);
}

static mf_status place(void *memory, int index, mf_tensor *tensor, mf_error *failure) {
  if (!memory) return mf_fail(failure, MF_ELIMIT, "no room");
  assert_true(tensor->type == MF_FLOAT32 && tensor->rank == 1 && tensor->shape[0] == 2);
  tensor->data = ((float(*)[2])memory)[index];
  return MF_OK;
}

static void outputs_go_into_the_callers_memory(void **state) {
  (void)state;
  float memory[2][2];
  mf_model *model = make_branching((float[]){1, 1});
  mf_session *session;
  mf_named_tensors outputs;
  SUCCEEDS(mf_session_open(model, NULL, &session, &err));
  assert_string_equal(mf_value_describe(mf_session_input(session, 1)).name, "flag");
  assert_null(mf_session_input(session, 2));
  FAILS(run_branching(session, &(mf_run_settings){.place_output = place}, &outputs), MF_ELIMIT, "no room");
  SUCCEEDS(run_branching(session, &(mf_run_settings){.place_output = place, .context = memory}, &outputs));
  for (int i = 0; i < 2; i++) assert_ptr_equal(outputs.items[i].tensor.data, memory[i]);
  assert_row(&outputs.items[0].tensor, 4, 9);
  assert_row(&outputs.items[1].tensor, 0, 3);
  mf_session_free(session);
  mf_model_free(model);
}

static void a_session_follows_edits_and_a_copy_does_not(void **state) {
  (void)state;
  mf_model *model = make_branching((float[]){1, 1}), *copy;
  mf_session *session;
  mf_value *square, *x;
  mf_named_tensors outputs;
  SUCCEEDS(mf_session_open(model, NULL, &session, &err));
  SUCCEEDS(run_branching(session, NULL, &outputs));
  SUCCEEDS(mf_model_copy(model, &copy, &err));
  SUCCEEDS(mf_model_find(model, "square", &square, &err));
  SUCCEEDS(mf_model_find(model, "x", &x, &err));
  SUCCEEDS(mf_value_replace(square, x, &err));
  assert_true(mf_value_describe(square).is_removed);
  SUCCEEDS(run_branching(session, NULL, &outputs));
  assert_row(&outputs.items[0].tensor, -2, 3);
  mf_session_free(session);
  mf_model_free(model);
  assert_computes(copy, 4, 9);
  mf_model_free(copy);
}

static void a_bad_edit_is_named_and_changes_nothing(void **state) {
  (void)state;
  mf_model *model, *other = make_branching((float[]){1, 1});
  mf_node *node;
  char *before, *after;
  SUCCEEDS(mf_model_load(&(mf_model_source){.path = NORM_MODEL}, &model, &err));
  SUCCEEDS(mf_model_text(model, 0, &before, &err));
  mf_graph *graph = mf_model_graph(model);
  mf_value *x = mf_graph_input(graph, 0), *foreign = mf_graph_input(mf_model_graph(other), 0);
  mf_attribute axis = {"axis", MF_ATTR_INT, .values = &(int64_t){9}};
  mf_node_spec softmax = {"Softmax", .inputs = &x, .input_count = 1, .attributes = &axis,
                          .attribute_count = 1};
  FAILS(mf_graph_new_node(graph, &softmax, &node, &err), MF_EINVAL, "axis");
  FAILS(mf_graph_new_node(graph, &(mf_node_spec){.op = "Sofmax"}, &node, &err), MF_EINVAL,
        "did you mean \"Softmax\"");
  node = mf_graph_next_node(graph, NULL);
  FAILS(mf_node_set_attribute(node, &axis, &err), MF_EINVAL, "no attribute \"axis\"");
  FAILS(mf_node_set_input(node, 0, foreign, &err), MF_EINVAL, "another model");
  FAILS(mf_node_set_input(node, 0, mf_graph_output(graph, 0), &err), MF_EMODEL, "cycle");
  FAILS(mf_node_remove(node, &err), MF_EINVAL, "read");
  SUCCEEDS(mf_model_text(model, 0, &after, &err));
  assert_string_equal(before, after);
  free(before);
  free(after);
  mf_model_free(model);
  mf_model_free(other);
}

/* Says whether the value has the name that is its context. */
static mf_status is_chosen(void *name, const mf_host_value *arguments, int count, mf_host_value *result,
                           mf_error *failure) {
  if (count != 1 || arguments->kind != MF_LUA_VALUE) return mf_fail(failure, MF_EINVAL, "it takes one value");
  *result =
      (mf_host_value){MF_LUA_BOOLEAN, .number = strcmp(mf_value_describe(arguments->value).name, name) == 0};
  return MF_OK;
}

static void count_stage(void *count, const char *task, uint64_t done, uint64_t total) {
  assert_string_equal(task, "Rewriting");
  assert_true(done < total);
  ++*(int *)count;
}

static void rules_call_the_hosts_function(void **state) {
  (void)state;
  mf_rule_source rules = {"ask.lua", "local host = require('moonfuse').host\n"
                                     "function rule.pow(x)\n"
                                     "  need(function(m) return host.is_chosen(m.x) end)\n"
                                     "  return x * x, x ^ 2\n"
                                     "end"};
  const char *names[] = {"another", "x"};
  for (int applied = 0; applied < 2; applied++) {
    mf_host_function function = {"is_chosen", is_chosen, (void *)names[applied]};
    mf_model *model = make_branching((float[]){1, 1});
    mf_engine *engine;
    mf_result *result;
    int stages = 0;
    SUCCEEDS(mf_engine_open(&(mf_engine_options){&rules, 1, .no_builtin = true},
                            &(mf_engine_hooks){.functions = &function, .function_count = 1}, &engine, &err));
    SUCCEEDS(mf_model_rewrite(model, engine, &(mf_rewrite_settings){.monitor = {NULL, count_stage, &stages}},
                              &result, &err));
    assert_int_equal(counts_of(result, "pow").applied, applied);
    assert_true(stages > 1);
    FAILS(mf_engine_reload(engine, &(mf_rule_source){"bad.lua", "require('moonfuse').host.is_chosen(1)"}, 1,
                           &err),
          MF_ERULE, "bad.lua:1: host.is_chosen: it takes one value");
    mf_result_free(result);
    mf_engine_free(engine);
    mf_model_free(model);
  }
}

static void traits_say_what_a_node_does(void **state) {
  (void)state;
  static const char text[] = "<ir_version: 10, opset_import: [\"\": 18, \"other\": 1]>"
                             "g (float[2,2] x, int64[2] s, float r, bool t) => (float[2,2] y) {"
                             "  a = Flatten(x)  b = Expand(x, s)  c = Dropout(x, r)  d = Dropout(x, r, t)"
                             "  e = other.Relu(x)  f = Relu(x)  y = MatMul(x, x) }";
  const unsigned wanted[] = {MF_TRAIT_RESHAPES, 0, 0, MF_TRAIT_RANDOM, 0, MF_TRAIT_CONV_ACTIVATION,
                             MF_TRAIT_PRODUCT};
  mf_model *model;
  SUCCEEDS(mf_model_parse(text, sizeof text - 1, "traits", &model, &err));
  const mf_node *node = NULL;
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
    node = mf_graph_next_node(mf_model_graph(model), node);
    assert_int_equal(mf_node_traits(node), wanted[i]);
  }
  mf_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_made_model_is_rewritten_run_and_saved),
                                     cmocka_unit_test(a_borrowed_weight_is_read_where_it_is),
                                     cmocka_unit_test(outputs_go_into_the_callers_memory),
                                     cmocka_unit_test(a_session_follows_edits_and_a_copy_does_not),
                                     cmocka_unit_test(a_bad_edit_is_named_and_changes_nothing),
                                     cmocka_unit_test(traits_say_what_a_node_does),
                                     cmocka_unit_test(rules_call_the_hosts_function)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
