/* Edits as transactions: what a commit keeps in order, and what an edit without one leaves behind. */
#include "ir/edit.h"
#include "onnx/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
  mf_arena arena;
  mf_model *model;
  mf_error err;
} bench;

static int set_up(void **state) { return !(*state = calloc(1, sizeof(bench))); }

static int tear_down(void **state) {
  bench *b = *state;
  mf_model_free(b->model);
  mf_arena_free(&b->arena);
  free(b);
  return 0;
}

static bench *parsed(void **state, const char *text) {
  bench *b = *state;
  if (mf_text_parse(text, strlen(text), "test", &b->model, &b->err) != MF_OK) fail_msg("%s", b->err.message);
  return b;
}

static mf_edit edit_of(bench *b) { return (mf_edit){.graph = b->model->graph, .scratch = &b->arena}; }

static mf_value *value(const bench *b, const char *name) {
  MF_EACH (it, &b->model->values)
    if (!(*it)->removed && (*it)->name && strcmp((*it)->name, name) == 0) return *it;
  fail_msg("there is no value %s", name);
  return NULL;
}

static mf_value *add(mf_edit *edit, const char *op, mf_value *x, mf_value *y) {
  return mf_edit_add_node(edit, "", op, (mf_value *[]){x, y}, y ? 2 : 1, 1)->outputs[0];
}

/* Each node must come after all that it, or a subgraph of it, reads. */
static void assert_in_order(const mf_graph *graph) {
  int64_t last = INT64_MIN;
  MF_EACH_NODE (node, graph) {
    assert_true(node->order > last);
    last = node->order;
    for (int i = 0; i < node->output_count; i++)
      MF_EACH_USE (use, node->outputs[i]) {
        const mf_node *reader = use->node;
        for (const mf_graph *inner = use->graph; inner != graph; inner = reader->graph) reader = inner->owner;
        assert_true(!reader || reader->order > node->order);
      }
  }
}

static const char *ops(bench *b) {
  const char *text = "";
  assert_in_order(b->model->graph);
  MF_EACH_NODE (node, b->model->graph)
    text = mf_arena_printf(&b->arena, "%s%s%s", text, *text ? " " : "", node->op_type);
  return text;
}

static void replace(bench *b, mf_edit *edit, const char *name, mf_value *with) {
  assert_true(mf_edit_replace(edit, value(b, name), with));
  assert_int_equal(mf_edit_commit(edit, &b->err), MF_OK);
}

#define TWO_LINES "g (float x) => (y, z) { a = Sin(x) y = Neg(a) c = Cos(x) z = Abs(c) }"

static void an_edit_without_a_commit_changes_nothing(void **state) {
  bench *b = parsed(state, TWO_LINES);
  mf_edit edit = edit_of(b);
  assert_true(mf_edit_is_empty(&edit));
  assert_true(mf_edit_replace(&edit, value(b, "a"), add(&edit, "Tan", value(b, "c"), NULL)));
  assert_false(mf_edit_is_empty(&edit));
  assert_string_equal(ops(b), "Sin Neg Cos Abs");
  assert_int_equal(value(b, "c")->use_count, 1);
}

static void a_new_node_takes_the_place_of_the_old_and_the_rest_stay(void **state) {
  bench *b = parsed(state, TWO_LINES);
  mf_edit edit = edit_of(b);
  add(&edit, "Exp", value(b, "x"), NULL); /* nothing reads it */
  replace(b, &edit, "a", add(&edit, "Tan", value(b, "x"), NULL));
  assert_string_equal(ops(b), "Tan Neg Cos Abs");
}

static void a_replacement_may_read_a_later_value_or_the_old_one(void **state) {
  bench *b = parsed(state, TWO_LINES);
  mf_edit edit = edit_of(b);
  replace(b, &edit, "a", add(&edit, "Add", value(b, "a"), value(b, "z")));
  assert_string_equal(ops(b), "Cos Abs Sin Add Neg");
}

static void a_cycle_is_refused_and_changes_nothing(void **state) {
  bench *b = parsed(
      state,
      "g (float x, bool c) => (y) { a = Sin(x) "
      "y = If(c) <then_branch = t () => (p) { p = Neg(a) }, else_branch = e () => (q) { q = Abs(x) }> }");
  mf_edit edit = edit_of(b);
  assert_true(mf_edit_replace(&edit, value(b, "a"), add(&edit, "Tan", value(b, "y"), NULL)));
  assert_true(mf_edit_makes_cycle(&edit));
  assert_int_not_equal(mf_edit_commit(&edit, &b->err), MF_OK);
  assert_string_equal(ops(b), "Sin If");
  assert_int_equal(value(b, "y")->use_count, 1);
}

static void a_node_with_a_subgraph_moves_after_what_that_comes_to_read(void **state) {
  bench *b = parsed(
      state, "g (float x, bool c) => (y, z) { a = Sin(x) "
             "y = If(c) <then_branch = t () => (p) { p = Neg(a) }, else_branch = e () => (q) { q = Abs(x) }> "
             "z = Cos(x) }");
  mf_edit edit = edit_of(b);
  replace(b, &edit, "a", value(b, "z"));
  assert_string_equal(ops(b), "Cos If");
}

static void order_survives_many_edits_at_one_place(void **state) {
  bench *b = parsed(state, TWO_LINES);
  for (int i = 0; i < 2000; i++) {
    mf_edit edit = edit_of(b);
    replace(b, &edit, "a", add(&edit, "Tan", value(b, "a"), NULL));
    if (i % 100 == 0) assert_in_order(b->model->graph);
  }
  assert_in_order(b->model->graph);
  assert_int_equal(mf_model_node_count(b->model), 2004);
}

static void order_survives_random_edits(void **state) {
  bench *b = parsed(state, TWO_LINES);
  unsigned seed = 1;
  int refused = 0;
  for (int round = 0; round < 2000; round++) {
    mf_values live = {0};
    MF_EACH_NODE (node, b->model->graph) assert_true(MF_PUSH(&b->arena, &live, node->outputs[0]));
    mf_value *old = live.items[rand_r(&seed) % live.count], *other = live.items[rand_r(&seed) % live.count];
    mf_edit edit = edit_of(b);
    assert_true(mf_edit_replace(&edit, old, add(&edit, "Add", live.count < 40 ? old : value(b, "x"), other)));
    bool makes_cycle = mf_edit_makes_cycle(&edit);
    refused += makes_cycle;
    assert_int_equal(mf_edit_commit(&edit, &b->err) != MF_OK, makes_cycle);
    assert_in_order(b->model->graph);
  }
  assert_in_range(refused, 100, 1900);
  assert_string_equal(b->model->graph->outputs.items[1]->value->name, "z");
}

static void only_an_unread_node_can_be_removed(void **state) {
  bench *b = parsed(state, "g (float x) => (y) { a = Sin(x) y = Neg(a) c = Cos(a) d = Abs(c) }");
  mf_edit edit = edit_of(b);
  assert_int_not_equal(mf_edit_remove(&edit, value(b, "c")->producer, &b->err), MF_OK);
  assert_int_equal(mf_edit_remove(&edit, value(b, "d")->producer, &b->err), MF_OK);
  assert_string_equal(ops(b), "Sin Neg");
}

static void inlining_passes_attributes_and_absent_inputs(void **state) {
  bench *b = parsed(state, "g (float x) => (y) { a = local.F <by = 0.5> (x) y = local.F(a) } "
                           "<domain: \"local\"> F <by: float = 0.25> (v, low) => (w) "
                           "{ a = LeakyRelu <alpha: float = @by> (v) w = Clip(a, low) }");
  mf_function *function = b->model->functions.items[0];
  mf_node *calls[] = {b->model->graph->outputs.items[0]->value->producer->inputs[0].value->producer,
                      b->model->graph->outputs.items[0]->value->producer};
  calls[0]->function = calls[1]->function = function;
  for (int i = 0; i < 2; i++) {
    mf_edit edit = edit_of(b);
    assert_int_equal(mf_edit_inline(&edit, calls[i], &b->err), MF_OK);
    assert_true(mf_node_find_attr(edit.nodes.items[0], "alpha")->f == (i ? 0.25F : 0.5F));
    assert_null(mf_node_input(edit.nodes.items[1], 1));
    mf_model_drop_idle_functions(b->model);
    assert_int_equal(function->removed, i == 1);
  }
  assert_string_equal(ops(b), "LeakyRelu Clip LeakyRelu Clip");
  assert_string_equal(b->model->graph->outputs.items[0]->value->name, "y");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
  const struct CMUnitTest tests[] = {
      TEST(an_edit_without_a_commit_changes_nothing),
      TEST(a_new_node_takes_the_place_of_the_old_and_the_rest_stay),
      TEST(a_replacement_may_read_a_later_value_or_the_old_one),
      TEST(a_cycle_is_refused_and_changes_nothing),
      TEST(a_node_with_a_subgraph_moves_after_what_that_comes_to_read),
      TEST(order_survives_many_edits_at_one_place),
      TEST(order_survives_random_edits),
      TEST(only_an_unread_node_can_be_removed),
      TEST(inlining_passes_attributes_and_absent_inputs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
