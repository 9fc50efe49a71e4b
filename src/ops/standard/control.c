/* If, Loop and Scan: their signatures and shapes. */
#include "ops/standard/control.h"

#include "ops/infer/inference.h"

/* A loop's body is inferred at most this often, the last time with nothing assumed of what it carries. */
enum { MAX_ROUNDS = 4 };

static mf_status check_graph(const mf_shape_call *call, const mf_graph *graph, int inputs, int outputs) {
  if (graph->inputs.count != inputs || graph->outputs.count != outputs)
    return mf_refuse(call, "a subgraph has %d inputs and %d outputs, and must have %d and %d",
                     graph->inputs.count, graph->outputs.count, inputs, outputs);
  MF_EACH (output, &graph->outputs)
    if (!(*output)->value) return mf_refuse(call, "a subgraph's output is absent");
  return MF_OK;
}

static mf_status require_present(const mf_shape_call *call, int first) {
  for (int i = first; i < call->input_count; i++)
    if (!call->in[i]) return mf_refuse(call, "input %d is absent", i + 1);
  return MF_OK;
}

static const mf_facts *result_of(const mf_shape_call *call, const mf_graph *graph, int index) {
  return mf_current_facts(call->inference, &graph->outputs.items[index]->value->facts);
}

/* ---- If ---- */

mf_status mf_if_branch(const mf_shape_call *call, bool condition, mf_graph **out) {
  *out = mf_node_attr(call->node, condition ? "then_branch" : "else_branch")->graph;
  return check_graph(call, *out, 0, call->output_count);
}

static mf_status if_shape(mf_shape_call *call) {
  mf_graph *branches[2];
  for (int i = 0; i < 2; i++) MF_TRY(mf_if_branch(call, i, &branches[i]));
  for (int i = 0; i < 2; i++) MF_TRY(mf_infer_subgraph(call->inference, branches[i], NULL));
  int64_t condition;
  if (mf_input_ints(call, 0, &condition, 1) == 1) branches[!condition] = branches[!!condition];
  for (int i = 0; i < call->output_count; i++) {
    call->out[i] = mf_shape_of(result_of(call, branches[0], i));
    call->out[i].constant = NULL;
    mf_shape_join(&call->out[i], result_of(call, branches[1], i));
  }
  return MF_OK;
}

/* ---- Loop and Scan ---- */

/* Infers the body until the shapes that it carries hold at every turn: from those given, less what a turn
 * changes. They are at `first_input` among its inputs and `first_output` among its outputs. */
static mf_status infer_turns(mf_shape_call *call, const mf_loop_layout *layout, mf_shape *inputs,
                             int first_input, int first_output) {
  mf_inference *run = call->inference;
  mf_shape *carried = inputs + first_input;
  for (int i = 0; i < layout->carried; i++) {
    const mf_facts *start = call->in[first_input + i];
    carried[i].type = start->type;
    mf_shape_set(&carried[i], start->rank, start->dims);
  }
  bool steady = false;
  for (int round = 1; !steady; round++) {
    for (int i = 0; (round == MAX_ROUNDS || run->budget <= 0) && i < layout->carried; i++)
      carried[i].rank = -1;
    MF_TRY(mf_infer_subgraph(run, layout->body, inputs));
    steady = true;
    for (int i = 0; i < layout->carried; i++) {
      mf_facts next = *result_of(call, layout->body, first_output + i);
      next.type = carried[i].type; /* which no turn may change */
      steady &= mf_shape_join(&carried[i], &next);
    }
  }
  for (int i = 0; i < layout->carried; i++) call->out[i] = carried[i];
  return MF_OK;
}

/* What each turn gives, with the turns along a new axis. */
static mf_status stack_turns(const mf_shape_call *call, const mf_facts *each, mf_dim turns,
                             int64_t written_axis, mf_shape *out) {
  *out = (mf_shape){.type = each->type};
  mf_shape_set_rank(out, each->rank < 0 ? -1 : each->rank + 1);
  int axis = 0;
  if (out->rank >= 0) MF_TRY(mf_require_axis(call, written_axis, out->rank, &axis));
  for (int at = 0; at < out->rank; at++) out->dims[at] = at == axis ? turns : each->dims[at - (at > axis)];
  return MF_OK;
}

mf_status mf_loop_layout_of(const mf_shape_call *call, mf_loop_layout *out) {
  int carried = call->input_count - MF_LOOP_EXTRA_INPUTS;
  *out = (mf_loop_layout){mf_node_attr(call->node, "body")->graph, carried, 0, call->output_count - carried};
  if (carried < 0 || out->scanned_outputs < 0) return mf_refuse(call, "has too few inputs or outputs");
  MF_TRY(require_present(call, MF_LOOP_EXTRA_INPUTS));
  return check_graph(call, out->body, call->input_count, MF_LOOP_EXTRA_OUTPUTS + call->output_count);
}

static mf_dim count_turns(const mf_shape_call *call, const mf_graph *body) {
  int64_t starts = 1;
  mf_dim limit;
  const mf_facts *goes_on = result_of(call, body, 0);
  bool counted = mf_input_dims(call, 0, &limit, 1) == 1 &&
                 mf_input_ints(call, 1, &starts, 1) != MF_NOT_KNOWN && starts && goes_on->elements &&
                 mf_facts_count(goes_on) == 1 && mf_dim_is(*goes_on->elements, 1);
  return counted ? mf_dim_max(call->sizes, limit, mf_dim_of(0)) : mf_dim_unknown();
}

/* With no turns, runtimes take an output's shape from the annotation, so only what agrees with that is sure.
 */
static void allow_for_no_turns(const mf_facts *declared, mf_shape *out) {
  if (!declared || declared->rank + 1 != out->rank || declared->rank < 0) out->rank = -1;
  for (int axis = 1; axis < out->rank; axis++)
    if (!mf_dim_is_fixed(out->dims[axis]) || !mf_dim_equal(out->dims[axis], declared->dims[axis - 1]))
      out->dims[axis] = mf_dim_unknown();
}

static mf_status loop_shape(mf_shape_call *call) {
  static const mf_dim one = {.constant = 1};
  mf_loop_layout layout;
  MF_TRY(mf_loop_layout_of(call, &layout));
  mf_shape *inputs = MF_NEW(call->scratch, mf_shape, call->input_count);
  if (!inputs) return mf_fail_memory(call->err);
  inputs[0] = (mf_shape){MF_INT64, mf_loop_counter_rank(layout.body, 0), {one}, NULL, NULL};
  inputs[1] = (mf_shape){MF_BOOL, mf_loop_counter_rank(layout.body, 1), {one}, &one, NULL};
  MF_TRY(infer_turns(call, &layout, inputs, MF_LOOP_EXTRA_INPUTS, MF_LOOP_EXTRA_OUTPUTS));
  mf_dim turns = count_turns(call, layout.body);
  for (int i = layout.carried; i < call->output_count; i++) {
    int result = MF_LOOP_EXTRA_OUTPUTS + i;
    MF_TRY(stack_turns(call, result_of(call, layout.body, result), turns, 0, &call->out[i]));
    if (!mf_dim_at_least(call->sizes, turns, 1))
      allow_for_no_turns(layout.body->outputs.items[result]->value->declared, &call->out[i]);
  }
  return MF_OK;
}

int64_t mf_scan_option(const mf_node *node, const char *name, int index) {
  const mf_attr *list = mf_node_find_attr(node, name);
  return list && index < list->count ? list->ints[index] : 0;
}

mf_status mf_scan_layout_of(const mf_shape_call *call, mf_loop_layout *out) {
  int64_t scanned = mf_node_int(call->node, "num_scan_inputs");
  if (scanned < 1 || scanned > call->input_count || call->input_count - scanned > call->output_count)
    return mf_refuse(call, "num_scan_inputs does not fit its inputs and outputs");
  int carried = call->input_count - (int)scanned;
  *out = (mf_loop_layout){mf_node_attr(call->node, "body")->graph, carried, (int)scanned,
                          call->output_count - carried};
  MF_TRY(require_present(call, 0));
  return check_graph(call, out->body, call->input_count, call->output_count);
}

static mf_status scan_shape(mf_shape_call *call) {
  mf_loop_layout layout;
  MF_TRY(mf_scan_layout_of(call, &layout));
  mf_shape *inputs = MF_NEW(call->scratch, mf_shape, call->input_count);
  if (!inputs) return mf_fail_memory(call->err);
  mf_dim turns = mf_dim_unknown();
  for (int i = 0; i < layout.scanned_inputs; i++) {
    const mf_facts *whole = call->in[layout.carried + i];
    mf_shape *each = &inputs[layout.carried + i];
    *each = (mf_shape){.type = whole->type, .rank = whole->rank < 0 ? -1 : whole->rank - 1};
    if (whole->rank < 0) continue;
    int axis;
    MF_TRY(mf_require_axis(call, mf_scan_option(call->node, "scan_input_axes", i), whole->rank, &axis));
    MF_TRY(mf_require_equal(call, turns, whole->dims[axis], "the scanned lengths"));
    turns = whole->dims[axis];
    for (int at = 0; at < each->rank; at++) each->dims[at] = whole->dims[at + (at >= axis)];
  }
  MF_TRY(infer_turns(call, &layout, inputs, 0, 0));
  for (int i = layout.carried; i < call->output_count; i++)
    MF_TRY(stack_turns(call, result_of(call, layout.body, i), turns,
                       mf_scan_option(call->node, "scan_output_axes", i - layout.carried), &call->out[i]));
  return MF_OK;
}

#define GRAPH_ATTR(name) MF_ATTR(name, GRAPH, .required = true)

const mf_op mf_control_ops[] = {
    {MF_OP("If", 1, 1, 1, 1, MF_VARIADIC), MF_ATTRS(GRAPH_ATTR("then_branch"), GRAPH_ATTR("else_branch")),
     .flags = MF_OP_CONTROL, .kind = MF_KIND_IF, .shape = if_shape, .eval = mf_if_eval},
    {MF_OP("Loop", 1, 0, MF_VARIADIC, 1, MF_VARIADIC), MF_ATTRS(GRAPH_ATTR("body")), .flags = MF_OP_CONTROL,
     .kind = MF_KIND_LOOP, .shape = loop_shape, .eval = mf_loop_eval, MF_ROLES(MF_ROLE(0, COUNT))},
    {MF_OP("Scan", 9, 1, MF_VARIADIC, 1, MF_VARIADIC),
     MF_ATTRS(GRAPH_ATTR("body"), MF_ATTR("num_scan_inputs", INT, .required = true),
              MF_ATTR("scan_input_axes", INTS), MF_ATTR("scan_input_directions", INTS),
              MF_ATTR("scan_output_axes", INTS), MF_ATTR("scan_output_directions", INTS)),
     .flags = MF_OP_CONTROL, .shape = scan_shape, .eval = mf_scan_eval},
    MF_END_OF_OPS};
