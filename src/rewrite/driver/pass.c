#include "rewrite/driver/pass.h"

#include "ops/core/bind.h"

/* Further back than this, values are sampled, even where only one side reads them. */
enum { MOST_NODES = 128 };
enum { OLD = 1, NEW = 2, BOTH = OLD | NEW };

typedef struct {
  const mf_value *value;
  unsigned sides; /* that are computed from it */
} source;

typedef struct {
  mf_arena *arena;
  MF_VEC(source) sources;
  mf_nodes nodes; /* between the sources and the two values */
  unsigned sides; /* of the node whose reads are being added */
} walk;

static void add_source(void *context, mf_value *value) {
  walk *w = context;
  if (value->facts.constant) return;
  MF_EACH (known, &w->sources)
    if (known->value == value) {
      known->sides |= w->sides;
      return;
    }
  (void)MF_PUSH(w->arena, &w->sources, (source){value, w->sides});
}

/* The last node of the graph that makes a source. NULL if there is none, or both sides read every source. */
static mf_node *next_node(const walk *w, const mf_graph *graph) {
  mf_node *last = NULL;
  bool is_shared = true;
  MF_EACH (it, &w->sources) {
    mf_node *node = it->value->producer;
    is_shared &= it->sides == BOTH;
    if (node && node->graph == graph && (!last || node->order > last->order)) last = node;
  }
  return is_shared ? NULL : last;
}

/* The node's inputs become sources, in place of its outputs. */
static void step_back(walk *w, mf_node *node) {
  w->sides = 0;
  int kept = 0;
  MF_EACH (it, &w->sources) {
    if (it->value->producer == node)
      w->sides |= it->sides;
    else
      w->sources.items[kept++] = *it;
  }
  w->sources.count = kept;
  (void)MF_PUSH(w->arena, &w->nodes, node);
  mf_node_each_read(node, add_source, w);
}

mf_status mf_pass_check(mf_pass_run *pass, mf_arena *scratch, mf_value *old, mf_value *with,
                        mf_check_result *out, mf_error *err) {
  pass->has_checks = true;
  *out = (mf_check_result){.verdict = MF_PASSED};
  if (!pass->options->checker) return MF_OK;
  walk w = {.arena = scratch, .sides = OLD};
  add_source(&w, old);
  w.sides = NEW;
  add_source(&w, with);
  for (mf_node *node; w.nodes.count < MOST_NODES && !scratch->failed && (node = next_node(&w, old->graph));)
    step_back(&w, node);
  mf_edit edit = {.graph = old->graph, .scratch = scratch};
  if (scratch->failed || !MF_PUSH(scratch, &edit.replacements, (mf_replacement){old, with}))
    return mf_fail_memory(err);
  mf_proposal proposal = {.matched = &w.nodes, .edit = &edit, .runtime = pass->options->runtime};
  return mf_check(pass->options->checker, &proposal, out, err);
}

void mf_pass_refuse(mf_pass_run *pass, mf_check_result result, const mf_value *old) {
  mf_report_refusal(pass->report, pass->outcome, result.verdict == MF_REJECTED, result.why,
                    old->producer ? mf_node_label(old->producer) : old->name);
}

mf_node *mf_node_copy_at_opset(const mf_node *node, int opset, mf_arena *scratch) {
  mf_model *model = node->graph->model;
  mf_edit edit = {.graph = node->graph, .scratch = scratch};
  mf_value **inputs = MF_NEW(scratch, mf_value *, node->input_count);
  for (int i = 0; inputs && i < node->input_count; i++) inputs[i] = node->inputs[i].value;
  mf_node *copy = inputs ? mf_edit_add_node(&edit, node->domain, node->op_type, inputs, node->input_count,
                                            node->output_count)
                         : NULL;
  if (!copy) return NULL;
  copy->order = node->order;
  copy->op = mf_op_find(model->host_ops, node->domain, node->op_type, opset);
  MF_EACH (attr, &node->attrs)
    if (!MF_PUSH(&model->arena, &copy->attrs, *attr)) return NULL;
  for (int i = 0; i < node->output_count; i++) {
    if (!node->outputs[i]) copy->outputs[i] = NULL;
    if (!node->outputs[i]) continue;
    copy->outputs[i]->name = node->outputs[i]->name;
    copy->outputs[i]->facts = node->outputs[i]->facts;
  }
  if (copy->op && mf_check_signature(copy, &(mf_error){0}) != MF_OK) copy->op = NULL;
  return copy;
}

/* In a pass that checks, the nodes that it adds are part of the replacements that read them. */
void mf_pass_count(const mf_pass_run *pass) {
  int trusted = pass->has_checks ? pass->changes : pass->edits;
  pass->outcome->applied += pass->checked + trusted;
  pass->outcome->trusted += trusted + (pass->options->checker ? 0 : pass->checked);
}
