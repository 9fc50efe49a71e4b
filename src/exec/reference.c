/* The schedulers that need no kernel, since the ops' own evaluators serve them: views, control flow, and the
 * reference for all the rest. */
#include "exec/plan.h"

#include "ops/core/bind.h"

#include <string.h>

/* The node, with the attributes that the call under way gives it. */
static mf_status resolve(const mf_step *step, const mf_task *task, mf_node *out) {
  *out = *task->node;
  bool done = !mf_node_has_references(out) || mf_resolve_references(task->scratch, out, step->plan->call);
  return done ? MF_OK : mf_fail_memory(task->err);
}

static mf_status evaluate(const mf_step *step, mf_task *task) {
  mf_node node;
  MF_TRY(resolve(step, task, &node));
  return mf_eval_node(task->evaluator, &node, task->in, task->out, task->err);
}

/* ---- Views ---- */

static bool casts_nothing(const mf_node *node) {
  if (mf_node_kind(node) != MF_KIND_CAST) return false;
  mf_type type = mf_node_input(node, 0)->facts.type;
  bool may_saturate = mf_type_is_float(type) && mf_type_bits(type) <= 8;
  return type && !may_saturate && node->outputs[0] && node->outputs[0]->facts.type == type;
}

static const char *view_declines(const mf_segment *segment) {
  const mf_node *node = segment->nodes[0];
  if (segment->node_count > 1) return "not a single node";
  if (!node->op || !node->op->eval) return "not a view";
  if (node->op->kind == MF_KIND_TILE) return "its repeats need a copy";
  bool aliases =
      node->op->flags & MF_OP_VIEW || node->op->kind == MF_KIND_SLICE || node->op->kind == MF_KIND_SPLIT;
  return aliases || casts_nothing(node) ? NULL : "not a view";
}

static mf_status run_view(const mf_step *step, mf_task *task) {
  if (!casts_nothing(task->node)) return evaluate(step, task);
  task->out[0] = task->in[0];
  return MF_OK;
}

const mf_scheduler mf_view_scheduler = {.name = "view", .declines = view_declines, .run = run_view};

/* ---- If, Loop, Scan and calls, whose bodies have plans of their own ---- */

static const char *control_declines(const mf_segment *segment) {
  const mf_node *node = segment->nodes[0];
  if (node->function) return NULL;
  return node->op && node->op->eval && mf_node_subgraph(node, 0) ? NULL : "no body to run";
}

static mf_status run_call(const mf_step *step, mf_task *task) {
  mf_node call;
  MF_TRY(resolve(step, task, &call));
  const mf_graph *body = call.function->body;
  if (call.input_count > body->inputs.count || call.output_count > body->outputs.count)
    return mf_fail(task->err, MF_EINVAL, "has more inputs or outputs than its function");
  mf_tensor *in = MF_NEW(task->scratch, mf_tensor, body->inputs.count);
  mf_tensor *out = MF_NEW(task->scratch, mf_tensor, body->outputs.count);
  if (!in || !out) return mf_fail_memory(task->err);
  memcpy(in, task->in, (size_t)call.input_count * sizeof *in);
  const mf_node *outer = step->plan->call;
  step->plan->call = &call;
  mf_status status = mf_run_body(step->plan, body, in, task->scratch, out, task->err);
  step->plan->call = outer;
  memcpy(task->out, out, (size_t)call.output_count * sizeof *out);
  return status;
}

static mf_status run_control(const mf_step *step, mf_task *task) {
  if (!task->node->function) return evaluate(step, task);
  return run_call(step, task) == MF_OK ? MF_OK : mf_blame_node(task->node, task->err);
}

const mf_scheduler mf_control_scheduler = {
    .name = "control", .declines = control_declines, .run = run_control};

/* ---- The rest ---- */

/* A node that inference found impossible is taken too: it may be in a branch that never runs, and otherwise
 * its evaluation says what is wrong. */
static const char *reference_declines(const mf_segment *segment) {
  const mf_node *node = segment->nodes[0];
  int opset = mf_graph_opset(node->graph, node->domain);
  const mf_op *op =
      node->op ? node->op : mf_op_find(node->graph->model->host_ops, node->domain, node->op_type, opset);
  return !op ? "the op is unknown" : op->eval ? NULL : "the op has no evaluator";
}

const mf_scheduler mf_reference_scheduler = {
    .name = "reference", .declines = reference_declines, .run = evaluate};
