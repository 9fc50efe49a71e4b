/* The word `folded`: what a value is, once the work that depends only on constants is done. */
#include "ops/infer/infer.h"
#include "rewrite/build/build.h"
#include "weights/fold.h"

enum { TRIPS, CONDITION, CARRIED }; /* the inputs of Loop, and of its body */
enum { MOST_UNROLLED_NODES = 2048 };

/* An absent value gives `otherwise`. */
static bool known_number(const mf_value *value, int64_t otherwise, int64_t *out) {
  bool is_known = value && value->facts.elements && mf_facts_count(&value->facts) == 1 &&
                  mf_dim_is_fixed(value->facts.elements[0]);
  *out = is_known ? value->facts.elements[0].constant : otherwise;
  return is_known || !value;
}

static mf_status take_branch(mf_builder *b, const mf_node *node, mf_value **results) {
  int64_t condition;
  if (!known_number(node->inputs[0].value, 0, &condition))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the condition is not known");
  return mf_build_body(b, mf_node_attr(node, condition ? "then_branch" : "else_branch")->graph, NULL,
                       results);
}

static mf_status build_scalar(mf_builder *b, mf_type type, int64_t number, mf_value **out) {
  int64_t storage = 0;
  mf_tensor scalar = mf_tensor_over(&storage, type, 0, &storage);
  mf_tensor_set_int(&scalar, 0, number);
  return mf_build_constant(b, &scalar, out);
}

/* Adds one turn's value to what the earlier turns gave, along a new first axis. */
static mf_status stack(mf_builder *b, mf_value *turn, mf_value **stacked) {
  static const int64_t first_axis[] = {0};
  const mf_attr axes[] = {{"axes", MF_ATTR_INTS, 1, .ints = first_axis}, {0}};
  MF_TRY(mf_build_simple(b, "Unsqueeze", turn, NULL, axes, &turn));
  if (!*stacked) return *stacked = turn, MF_OK;
  return mf_build_concat(b, (mf_values){(mf_value *[]){*stacked, turn}, 2, 2}, 0, stacked);
}

static mf_status unroll(mf_builder *b, const mf_node *node, mf_value **results) {
  const mf_graph *body = mf_node_subgraph(node, 0);
  int carried = body->inputs.count - CARRIED;
  mf_value **inputs = MF_NEW(b->edit.scratch, mf_value *, body->inputs.count);
  mf_value **outputs = MF_NEW(b->edit.scratch, mf_value *, body->outputs.count);
  if (!inputs || !outputs) return mf_fail_memory(b->err);
  int64_t trips, goes_on;
  if (!known_number(mf_node_input(node, TRIPS), INT64_MAX, &trips) ||
      !known_number(mf_node_input(node, CONDITION), true, &goes_on))
    return mf_fail(b->err, MF_EUNSUPPORTED, "the number of turns is not known");
  for (int i = 0; i < carried; i++) results[i] = mf_node_input(node, CARRIED + i);
  for (int64_t turn = 0; turn < trips && goes_on; turn++) {
    if ((turn + 1) * (body->node_count + 1) > MOST_UNROLLED_NODES)
      return mf_fail(b->err, MF_EUNSUPPORTED, "there are too many turns");
    MF_TRY(build_scalar(b, MF_INT64, turn, &inputs[TRIPS]));
    MF_TRY(build_scalar(b, MF_BOOL, true, &inputs[CONDITION]));
    for (int i = 0; i < carried; i++) inputs[CARRIED + i] = results[i];
    MF_TRY(mf_build_body(b, body, inputs, outputs));
    for (int i = 0; i < carried; i++) results[i] = outputs[1 + i];
    for (int i = carried; i < node->output_count; i++) MF_TRY(stack(b, outputs[1 + i], &results[i]));
    /* Without a condition as input, ONNX ignores the body's and onnxruntime obeys it. */
    if (turn + 1 < trips &&
        (!known_number(outputs[0], true, &goes_on) || (!goes_on && !mf_node_input(node, CONDITION))))
      return mf_fail(b->err, MF_EUNSUPPORTED, "it is not known whether the loop goes on");
  }
  return MF_OK;
}

/* The node goes as a whole, so all its outputs are replaced, whichever of them the rule has named. */
static mf_status inline_control(mf_builder *b, const mf_value *value, mf_value **out) {
  const mf_node *node = value->producer;
  const mf_graph *body = mf_node_subgraph(node, 0);
  mf_value **results =
      MF_NEW(b->edit.scratch, mf_value *, body->outputs.count + body->inputs.count + node->output_count);
  if (!results) return mf_fail_memory(b->err);
  mf_status status =
      mf_node_kind(node) == MF_KIND_IF ? take_branch(b, node, results) : unroll(b, node, results);
  if (status == MF_EINVAL) return b->err->status = MF_EUNSUPPORTED; /* the model is at fault, not the rule */
  MF_TRY(status);
  for (int i = 0; i < node->output_count; i++) {
    if (!node->outputs[i]) continue;
    if (!results[i] || mf_facts_conflict(&node->outputs[i]->facts, &results[i]->facts))
      return mf_fail(b->err, MF_EUNSUPPORTED, "the shape of output %d is in doubt", i + 1);
    if (!mf_edit_replace(&b->edit, node->outputs[i], results[i])) return mf_fail_memory(b->err);
  }
  *out = results[value->index];
  return MF_OK;
}

mf_status mf_build_folded(mf_builder *b, const mf_term *term, mf_value **out) {
  mf_value *value;
  MF_TRY(mf_build_term(b, term->args[0], (mf_literal_form){0}, &value));
  if (!value || !value->producer || mf_value_is_pending(value) || value->graph != b->edit.graph)
    return mf_fail(b->err, MF_EUNSUPPORTED,
                   "folded takes a matched value that a node of this graph computes");
  mf_op_kind kind = mf_node_kind(value->producer);
  if (kind == MF_KIND_IF || kind == MF_KIND_LOOP) return inline_control(b, value, out);
  mf_constant *constant;
  MF_TRY(mf_fold(value, &constant, b->err));
  if (!(*out = mf_edit_add_constant(&b->edit, constant))) return mf_fail_memory(b->err);
  return mf_infer_constant(*out, b->err);
}
