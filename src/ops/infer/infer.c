/* The inference driver: visits the nodes in order, and again while a later node reveals more about earlier
 * sizes. */
#include "ops/infer/infer.h"
#include "base/names.h"
#include "ops/core/verify.h"
#include "ops/infer/inference.h"
#include "ops/infer/size_guard.h"

enum {
  MAX_PASSES = 6, /* the last learns nothing, so that all facts end up in step */
  BASE_BUDGET = 1 << 18,
  BUDGET_PER_NODE = 16,
  USUAL_PORTS = 8
};

/* ---- Binding ---- */

/* As in runtimes, a function cannot take the place of an op that they have themselves. */
static void bind(mf_inference *run, mf_node *node) {
  node->op = node->function ? NULL : mf_node_find_op(node);
  if (node->op && !*node->domain) { /* rules compare names all the time, and the table's stay in the cache */
    node->op_type = node->op->name;
    node->domain = "";
  }
  if (node->function || (node->op && !mf_same_name(node->domain, MF_DOMAIN_FUSED))) return;
  node->function = mf_find_function(run, node);
  if (node->function) node->op = NULL;
}

/* Types and sizes do not depend on an optional float, so it need not be the same at every call. */
static void drop_float_references(mf_node *copy) {
  int kept = 0;
  MF_EACH (attr, &copy->attrs) {
    const mf_attr_spec *spec = attr->ref ? mf_op_attr(copy->op, attr->name) : NULL;
    if (!spec || !spec->has_default || spec->value.kind != MF_ATTR_FLOAT) copy->attrs.items[kept++] = *attr;
  }
  copy->attrs.count = kept;
}

/* ---- One node ---- */

static mf_status infer_subgraphs_blindly(mf_inference *run, const mf_node *node) {
  mf_graph *graph;
  for (int i = 0; node->attrs.count && (graph = mf_node_subgraph(node, i)); i++)
    MF_TRY(mf_infer_subgraph(run, graph, NULL));
  return MF_OK;
}

/* For a node without a shape rule, or one that is impossible: then not even its annotations count. */
static mf_status give_up(mf_inference *run, const mf_node *node, bool annotated, mf_shape *out) {
  for (int i = 0; i < node->output_count; i++)
    out[i] = annotated && node->outputs[i] ? mf_annotated_shape(node->outputs[i]) : (mf_shape){.rank = -1};
  return infer_subgraphs_blindly(run, node);
}

static mf_status apply_rule(mf_inference *run, const mf_node *node, mf_shape *out) {
  const mf_facts *usual[USUAL_PORTS] = {0};
  int room = mf_input_room(node);
  const mf_facts **in = room <= USUAL_PORTS ? usual : MF_NEW(&run->scratch, const mf_facts *, room);
  if (!in) return mf_fail_memory(run->err);
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *value = node->inputs[i].value;
    if (value && value->facts.rank != MF_RANK_ABSENT) in[i] = mf_current_facts(run, &value->facts);
  }
  mf_shape_call call = {.node = node,
                        .sizes = run->sizes,
                        .input_count = node->input_count,
                        .output_count = node->output_count,
                        .in = in,
                        .out = out,
                        .assume = run->assume,
                        .inference = run,
                        .scratch = &run->scratch,
                        .err = run->err};
  if (node->function) return mf_infer_call(&call);
  MF_TRY(mf_run_shape_rule(&call));
  mf_infer_elements(&call);
  mf_learn_from_size_guard(&call);
  return MF_OK;
}

static void store_outputs(mf_inference *run, const mf_node *node, mf_shape *out, bool again,
                          mf_sizes_mark visit) {
  const mf_value *first = mf_node_input(node, 0);
  for (int i = 0; i < node->output_count; i++) {
    mf_value *value = node->outputs[i];
    if (!value) continue;
    if (again) mf_recall_facts(run, &out[i], &value->facts, visit);
    if (!out[i].type && value->declared && node->op) out[i].type = value->declared->type;
    mf_store_facts(run, value, &out[i], first ? &first->facts : NULL);
  }
}

/* Gives a bound node's outputs their facts. If the node is impossible, takes its op away and says why. */
static mf_status infer_bound(mf_inference *run, mf_node *node, bool again, bool had_op) {
  mf_status status = node->op ? mf_check_signature(node, run->err) : MF_OK;
  if (status != MF_OK) node->op = NULL;
  mf_shape usual[USUAL_PORTS];
  int room = mf_output_room(node);
  mf_shape *out = room <= USUAL_PORTS ? usual : MF_NEW(&run->scratch, mf_shape, room);
  if (!out) return mf_fail_memory(run->err);
  mf_sizes_mark visit = mf_sizes_now(run->sizes);
  bool has_rule = node->function || (node->op && mf_op_has_shape_rule(node->op));
  if (has_rule) status = apply_rule(run, node, out);
  if (status == MF_ENOMEM) return status;
  if (status != MF_OK) {
    mf_sizes_forget(run->sizes, visit);
    node->op = NULL;
    run->refusals += had_op;
  }
  if (status != MF_OK || !has_rule) {
    mf_error why, *err = run->err;
    run->err = &why; /* the subgraphs' refusals must not overwrite the node's */
    mf_status blind = give_up(run, node, !has_rule, out);
    run->err = err;
    if (blind != MF_OK) return mf_fail_memory(err);
  }
  store_outputs(run, node, out, again, visit);
  return status;
}

static mf_status infer_node(mf_inference *run, mf_node *node, bool again) {
  run->budget--;
  bool refers = mf_node_has_references(node), had_op = node->op;
  if (!refers && !run->trial) {
    bind(run, node);
    return infer_bound(run, node, again, had_op);
  }
  mf_node copy = *node;
  bind(run, &copy);
  if (refers && !mf_resolve_references(&run->scratch, &copy, run->call)) return mf_fail_memory(run->err);
  if (refers && copy.op) drop_float_references(&copy);
  node->function = copy.function;
  if (refers) node->op = NULL;
  return infer_bound(run, &copy, again, had_op);
}

/* ---- Graphs ---- */

static bool out_of_memory(const mf_inference *run) {
  return run->scratch.failed || run->arena.failed || run->model->arena.failed;
}

/* Sets *learnt if a node taught something about the sizes before it. */
static mf_status infer_pass(mf_inference *run, mf_graph *graph, bool again, bool *learnt) {
  MF_EACH (input, &graph->inputs) {
    if (!again || (*input)->facts.rank < 0) continue;
    mf_shape shape = mf_shape_of(&(*input)->facts);
    mf_store_facts(run, *input, &shape, NULL);
  }
  MF_EACH_NODE (node, graph) {
    mf_sizes_mark visit = mf_sizes_now(run->sizes);
    if (infer_node(run, node, again) == MF_ENOMEM || out_of_memory(run)) return mf_fail_memory(run->err);
    *learnt = *learnt || mf_sizes_learnt_of_past(run->sizes, visit);
    if (run->nesting == 1) mf_arena_reset(&run->scratch);
  }
  return MF_OK;
}

/* With `has_facts`, the graph has been inferred before, and what was learnt then still holds. */
static mf_status infer_passes(mf_inference *run, mf_graph *graph, bool has_facts) {
  bool assume = run->assume, learnt = true;
  mf_status status = MF_OK;
  run->nesting++;
  for (int pass = 1; learnt && status == MF_OK; pass++) {
    run->assume = assume && pass < MAX_PASSES && run->budget > 0;
    learnt = false;
    status = infer_pass(run, graph, has_facts || pass > 1, &learnt);
  }
  run->nesting--;
  run->assume = assume;
  return status;
}

mf_status mf_infer_graph(mf_inference *run, mf_graph *graph) {
  MF_EACH (initializer, &graph->initializers) {
    mf_value *value = *initializer;
    if (!value->removed && !value->is_input && value->facts.constant != value->initializer)
      MF_TRY(mf_infer_constant(value, run->err));
  }
  return infer_passes(run, graph, false);
}

mf_status mf_infer_subgraph(mf_inference *run, mf_graph *graph, const mf_shape *inputs) {
  mf_sizes_mark outside = mf_sizes_suppose(run->sizes);
  for (int i = 0; i < graph->inputs.count; i++) {
    mf_value *value = graph->inputs.items[i];
    mf_shape shape = inputs ? inputs[i] : (mf_shape){.rank = -1};
    if (!shape.type && value->declared) shape.type = value->declared->type;
    mf_store_facts(run, value, &shape, NULL);
  }
  bool assume = run->assume;
  run->assume = true;
  mf_status status = mf_infer_graph(run, graph);
  run->assume = assume;
  mf_sizes_forget(run->sizes, outside);
  return status;
}

/* ---- Runs ---- */

static mf_inference start_run(mf_model *model, mf_error *err) {
  bool failed_before = model->arena.failed;
  model->arena.failed = false;
  return (mf_inference){.model = model,
                        .failed_before = failed_before,
                        .sizes = model->sizes,
                        .err = err,
                        .budget = BASE_BUDGET + (int64_t)BUDGET_PER_NODE * model->nodes.count};
}

static mf_status end_run(mf_inference *run, mf_status status) {
  if (out_of_memory(run)) status = mf_fail_memory(run->err);
  run->model->arena.failed |= run->failed_before;
  mf_arena_free(&run->scratch);
  mf_arena_free(&run->arena);
  return status;
}

static mf_status infer_from_inputs(mf_inference *run) {
  mf_model *model = run->model;
  mf_sizes_restart(model->sizes);
  MF_EACH (input, &model->graph->inputs) {
    mf_shape shape = mf_input_shape(run, *input);
    mf_store_facts(run, *input, &shape, NULL);
  }
  mf_sizes_restart(model->sizes); /* the inputs' sizes have their symbols now */
  if (model->assumes_hints)
    mf_learn_hints(model);
  else
    model->hints.count = 0;
  run->assume = true;
  MF_TRY(mf_infer_graph(run, model->graph));
  if (!model->assumes_hints) mf_keep_open_hints(model);
  return mf_infer_functions(run);
}

mf_status mf_infer_model(mf_model *model, mf_error *err) {
  mf_inference run = start_run(model, err);
  mf_status status = infer_from_inputs(&run);
  if (status == MF_OK && !model->verify_ops) status = mf_start_verifying_ops(model, err);
  return end_run(&run, status);
}

static int count_empty_axes(const mf_graph *graph) {
  int count = 0;
  MF_EACH (input, &graph->inputs)
    for (int axis = 0; axis < (*input)->facts.rank; axis++) count += mf_dim_is((*input)->facts.dims[axis], 0);
  return count;
}

/* What was proved stays learnt, so that a hint is weighed against all of it. A hint from a subgraph can be
 * learnt only out here, and may then bring more to light. */
static mf_status infer_with_hints(mf_inference *run) {
  run->assume = true;
  for (int round = 0; round < MAX_PASSES && (mf_learn_hints(run->model) || !round); round++)
    MF_TRY(infer_passes(run, run->model->graph, true));
  return mf_infer_functions(run);
}

mf_status mf_assume_hints(mf_model *model, mf_error *err) {
  if (!model->hints.count) return MF_OK;
  mf_inference run = start_run(model, err);
  bool was_assumed = model->assumes_hints;
  int empty_axes = count_empty_axes(model->graph);
  model->assumes_hints = true;
  MF_TRY(end_run(&run, infer_with_hints(&run)));
  bool is_contradicted = run.refusals || !mf_hints_hold(model) || count_empty_axes(model->graph) > empty_axes;
  return is_contradicted && !was_assumed ? mf_forget_hints(model, err) : MF_OK;
}

mf_status mf_forget_hints(mf_model *model, mf_error *err) {
  if (!model->assumes_hints) return MF_OK;
  model->assumes_hints = false;
  return mf_infer_model(model, err);
}

mf_status mf_forget_hints_after(mf_model *model, mf_status status, mf_error *err) {
  if (status == MF_OK) return mf_forget_hints(model, err);
  (void)mf_forget_hints(model, &(mf_error){0});
  return status;
}

mf_status mf_infer_node(mf_node *node, mf_error *err) {
  mf_inference run = start_run(node->graph->model, err);
  run.nesting = 1;
  mf_status status = infer_node(&run, node, false);
  /* A node that is only beyond the table, or that depends on a caller, is unknown rather than impossible. */
  if (status == MF_EINVAL && !mf_node_has_references(node)) return end_run(&run, mf_blame_node(node, err));
  return end_run(&run, status == MF_ENOMEM ? status : MF_OK);
}
