/* Evaluating nodes in their setting: whole subgraphs and function bodies, and nodes that inference left
 * unbound. */
#include "ops/eval/frame.h"

struct mf_frame {
  const mf_frame *outer; /* the frame whose values it sees, or NULL */
  const mf_node *call;   /* of the function that it is in, with its attributes resolved; or NULL */
  int nesting;
  mf_map slots; /* by value */
};

typedef struct {
  mf_tensor tensor;
  mf_type type;
} slot;

bool mf_operands_new(mf_arena *arena, int count, mf_operands *out) {
  *out = (mf_operands){count, MF_NEW(arena, mf_tensor, count), MF_NEW(arena, mf_type, count)};
  return out->tensors && out->types;
}

/* A node has no op if it is impossible, refers to its caller's attributes, or is in a body that was only
 * tried for calls. Binds a copy, so that it runs if it can and otherwise says why not. */
static mf_status bind_copy(mf_arena *arena, const mf_node *call, mf_node *copy, mf_error *err) {
  if (mf_node_has_references(copy) && !mf_resolve_references(arena, copy, call)) return mf_fail_memory(err);
  if (copy->op || copy->function) return MF_OK;
  copy->op = mf_node_find_op(copy);
  if (!copy->op || mf_check_signature(copy, err) == MF_OK) return MF_OK;
  return mf_blame_node(copy, err);
}

mf_status mf_eval_node(const mf_evaluator *evaluator, const mf_node *node, const mf_tensor *inputs,
                       mf_tensor *outputs, mf_error *err) {
  mf_operands in = {node->input_count, (mf_tensor *)inputs, NULL}, out = {node->output_count, outputs, NULL};
  if (node->op) return mf_eval_in_frame(evaluator, NULL, node, in, out, err);
  mf_node copy = *node;
  MF_TRY(bind_copy(evaluator->arena, NULL, &copy, err));
  return mf_eval_in_frame(evaluator, NULL, &copy, in, out, err);
}

/* ---- Graphs ---- */

static mf_status store(mf_arena *arena, mf_frame *frame, const mf_value *value, mf_operands from, int index,
                       mf_error *err) {
  if (!value) return MF_OK;
  void **place = mf_map_slot(&frame->slots, arena, &value->id, sizeof value->id);
  if (place) *place = mf_arena_copy(arena, &(slot){from.tensors[index], from.types[index]}, 1, sizeof(slot));
  return place && *place ? MF_OK : mf_fail_memory(err);
}

static mf_status load(const mf_evaluator *evaluator, const mf_frame *frame, const mf_value *value,
                      mf_operands to, int index, mf_error *err) {
  if (!value) return MF_OK;
  for (; frame; frame = frame->outer) {
    const slot *found = mf_map_get(&frame->slots, &value->id, sizeof value->id);
    if (!found) continue;
    to.tensors[index] = found->tensor;
    to.types[index] = found->type;
    return MF_OK;
  }
  const mf_tensor *outer = evaluator->outer ? evaluator->outer(evaluator->context, value) : NULL;
  if (outer)
    to.tensors[index] = *outer;
  else if (value->initializer && !value->is_input)
    MF_TRY(mf_constant_read(value->initializer, &to.tensors[index], err));
  else
    return mf_fail(err, MF_EUNSUPPORTED, "\"%s\" comes from outside, and has no value here", value->name);
  to.types[index] = mf_type_meant(value, &to.tensors[index]);
  return MF_OK;
}

static mf_status run_node(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *node,
                          mf_error *err) {
  mf_arena *arena = evaluator->arena;
  mf_operands in, out;
  if (!mf_operands_new(arena, node->input_count, &in) || !mf_operands_new(arena, node->output_count, &out))
    return mf_fail_memory(err);
  for (int i = 0; i < in.count; i++) MF_TRY(load(evaluator, frame, node->inputs[i].value, in, i, err));
  mf_node copy = *node;
  MF_TRY(bind_copy(arena, frame->call, &copy, err));
  MF_TRY(mf_eval_in_frame(evaluator, frame, &copy, in, out, err));
  for (int i = 0; i < out.count; i++) MF_TRY(store(arena, frame, node->outputs[i], out, i, err));
  return MF_OK;
}

/* The host's runner knows nothing of a call's attributes, nor of the values in frames. */
static bool host_can_run(const mf_evaluator *evaluator, const mf_frame *frame, const mf_node *call) {
  return evaluator->run_graph && !frame && !(call && (call->attrs.count || call->function->attrs.count));
}

mf_status mf_eval_graph(const mf_evaluator *evaluator, mf_frame *frame, const mf_node *call,
                        const mf_graph *graph, mf_operands in, mf_operands out, mf_error *err) {
  if (host_can_run(evaluator, frame, call)) {
    MF_TRY(evaluator->run_graph(evaluator->context, evaluator, graph, in.tensors, out.tensors, err));
    for (int i = 0; i < out.count; i++)
      out.types[i] = mf_type_meant(graph->outputs.items[i]->value, &out.tensors[i]);
    return MF_OK;
  }
  mf_frame inner = {.outer = call ? NULL : frame,
                    .call = call || !frame ? call : frame->call,
                    .nesting = frame ? frame->nesting + 1 : 1};
  if (inner.nesting > MF_MAX_RECURSION)
    return mf_fail(err, MF_ELIMIT, "graphs and calls are nested more than %d deep", MF_MAX_RECURSION);
  for (int i = 0; i < in.count; i++)
    MF_TRY(store(evaluator->arena, &inner, graph->inputs.items[i], in, i, err));
  MF_EACH_NODE (node, graph) MF_TRY(run_node(evaluator, &inner, node, err));
  for (int i = 0; i < out.count; i++)
    MF_TRY(load(evaluator, &inner, graph->outputs.items[i]->value, out, i, err));
  return MF_OK;
}

/* ---- Whether it can be done ---- */

/* Calls can multiply without end, so the search gives up after this many nodes. */
enum { MAX_VISITS = 1 << 22 };

static bool can_eval(const mf_node *node, bool in_function, int nesting, int *visits);

static bool can_eval_graph(const mf_graph *graph, bool in_function, int nesting, int *visits) {
  MF_EACH_NODE (node, graph)
    if (!can_eval(node, in_function, nesting + 1, visits)) return false;
  return true;
}

static bool can_eval(const mf_node *node, bool in_function, int nesting, int *visits) {
  if (nesting > MF_MAX_RECURSION || ++*visits > MAX_VISITS) return false;
  if (node->function) return can_eval_graph(node->function->body, true, nesting, visits);
  const mf_op *op = node->op || !in_function ? node->op : mf_node_find_op(node);
  if (!op || !op->eval) return false;
  const mf_graph *graph;
  for (int i = 0; (graph = mf_node_subgraph(node, i)); i++)
    if (!can_eval_graph(graph, in_function, nesting, visits)) return false;
  return true;
}

bool mf_can_eval(const mf_node *node) { return can_eval(node, false, 0, &(int){0}); }
