/* Inference through local functions: a trial of the body for each call, and at the end the body's own facts.
 */
#include "ops/infer/inference.h"

#include <string.h>

typedef struct function_record function_record;
struct function_record {
  mf_function *function;
  mf_nodes calls;
  MF_VEC(function_record *) callees; /* once for each call in its body */
  int waiting;                       /* calls from functions that have not been inferred yet */
  bool in_trial;
};

static function_record *record_of(mf_inference *run, mf_function *function) {
  void **slot = mf_map_slot(&run->function_records, &run->arena, (void *)&function, sizeof(void *));
  if (!slot) return NULL;
  if (!*slot)
    *slot = mf_arena_copy(&run->arena, &(function_record){.function = function}, 1, sizeof(function_record));
  return *slot;
}

static void **slot_by_name(mf_inference *run, const char *domain, const char *name, const char *overload) {
  const char *key = mf_arena_printf(&run->scratch, "%s%c%s%c%s", domain, 0, name, 0, overload);
  size_t size = strlen(domain) + strlen(name) + strlen(overload) + 2;
  return key ? mf_map_slot(&run->functions, &run->arena, key, size) : NULL;
}

mf_function *mf_find_function(mf_inference *run, const mf_node *node) {
  if (!run->model->functions.count) return NULL;
  if (!run->functions.entries)
    MF_EACH (function, &run->model->functions) {
      void **slot = slot_by_name(run, (*function)->domain, (*function)->name, (*function)->overload);
      if (slot && !(*function)->removed) *slot = *function;
    }
  void **slot = slot_by_name(run, node->domain, node->op_type, node->overload);
  return slot ? *slot : NULL;
}

/* ---- One call ---- */

typedef struct {
  mf_value *value;
  mf_facts facts;
} saved_value;
typedef MF_VEC(saved_value) saved_values;

static bool save_value(mf_arena *arena, saved_values *saved, mf_value *value) {
  return !value || MF_PUSH(arena, saved, (saved_value){value, value->facts});
}

static bool save_graph(mf_arena *arena, saved_values *saved, const mf_graph *graph) {
  MF_EACH (input, &graph->inputs)
    if (!save_value(arena, saved, *input)) return false;
  MF_EACH_NODE (node, graph) {
    for (int i = 0; i < node->output_count; i++)
      if (!save_value(arena, saved, node->outputs[i])) return false;
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++)
      if (!save_graph(arena, saved, inner)) return false;
  }
  return true;
}

static mf_status try_body(mf_shape_call *call, mf_graph *body) {
  mf_inference *run = call->inference;
  for (int i = 0; i < body->inputs.count; i++) {
    const mf_facts *given = i < call->input_count ? call->in[i] : NULL;
    body->inputs.items[i]->facts = given ? *given : (mf_facts){.rank = MF_RANK_ABSENT};
  }
  MF_TRY(mf_infer_graph(run, body));
  for (int i = 0; i < call->output_count; i++) {
    const mf_value *result = body->outputs.items[i]->value;
    if (result) call->out[i] = mf_shape_of(&result->facts);
    call->out[i].constant = NULL;
  }
  return MF_OK;
}

mf_status mf_infer_call(mf_shape_call *call) {
  mf_inference *run = call->inference;
  mf_graph *body = call->node->function->body;
  if (call->input_count > body->inputs.count || call->output_count > body->outputs.count)
    return mf_refuse(call, "has %d inputs and %d outputs, but its function has %d and %d", call->input_count,
                     call->output_count, body->inputs.count, body->outputs.count);
  for (int i = 0; i < call->output_count; i++) call->out[i] = (mf_shape){.rank = -1};
  function_record *record = record_of(run, call->node->function);
  if (!record || record->in_trial || run->budget <= 0 || run->nesting >= MF_MAX_RECURSION) return MF_OK;

  saved_values saved = {0};
  if (!save_graph(&run->scratch, &saved, body)) return mf_fail_memory(call->err);
  const mf_node *outer_call = run->call;
  bool outer_trial = run->trial;
  run->call = call->node;
  run->trial = record->in_trial = true;
  mf_status status = try_body(call, body);
  record->in_trial = false;
  run->trial = outer_trial;
  run->call = outer_call;
  MF_EACH (old, &saved) old->value->facts = old->facts;
  return status;
}

/* ---- What holds at all calls ---- */

/* Sizes that differ between calls in the same way get the same symbol, so they stay equal to each other. */
static mf_dim generalize(mf_inference *run, mf_map *pairs, mf_dim so_far, mf_dim next) {
  if (mf_dim_equal(so_far, next)) return so_far;
  void **slot = mf_map_slot(pairs, &run->scratch, (mf_dim[]){so_far, next}, 2 * sizeof next);
  if (slot && !*slot)
    *slot = mf_arena_copy(&run->scratch, (mf_dim[]){mf_dim_fresh(run->sizes)}, 1, sizeof next);
  return slot && *slot ? *(mf_dim *)*slot : mf_dim_unknown();
}

static void join_argument(mf_inference *run, mf_map *pairs, mf_shape *shape, const mf_facts *next) {
  mf_shape before = *shape;
  mf_shape_join(shape, next);
  for (int axis = 0; axis < shape->rank; axis++)
    shape->dims[axis] = generalize(run, pairs, before.dims[axis], next->dims[axis]);
  int64_t count = mf_shape_count(shape);
  if (shape->elements || count < 0 || !before.elements || !next->elements) return;
  mf_dim *elements = MF_NEW(&run->scratch, mf_dim, count);
  for (int i = 0; elements && i < count; i++) {
    bool sizes = mf_dim_at_least(run->sizes, before.elements[i], 0) &&
                 mf_dim_at_least(run->sizes, next->elements[i], 0);
    elements[i] = sizes || mf_dim_equal(before.elements[i], next->elements[i])
                      ? generalize(run, pairs, before.elements[i], next->elements[i])
                      : mf_dim_unknown();
  }
  shape->elements = elements;
}

static mf_status join_inputs(mf_inference *run, mf_graph *body, const mf_nodes *calls) {
  mf_shape *shapes = MF_NEW(&run->scratch, mf_shape, body->inputs.count);
  if (!shapes) return mf_fail_memory(run->err);
  for (int i = 0; i < body->inputs.count; i++) shapes[i].rank = -1;
  MF_EACH (call, calls) {
    mf_map pairs = {0};
    for (int i = 0; i < body->inputs.count; i++) {
      const mf_value *argument = mf_node_input(*call, i);
      const mf_facts *facts = argument ? &argument->facts : &(mf_facts){.rank = -1};
      if (call == calls->items)
        shapes[i] = mf_shape_of(facts);
      else
        join_argument(run, &pairs, &shapes[i], facts);
    }
  }
  for (int i = 0; i < body->inputs.count; i++) mf_store_facts(run, body->inputs.items[i], &shapes[i], NULL);
  return MF_OK;
}

/* A call that stands for all: it has the attributes on which they agree, and a reference for each other. */
static bool join_attributes(mf_arena *arena, const mf_nodes *calls, mf_node *all) {
  MF_EACH (parameter, &all->function->attrs) {
    const mf_attr *first = mf_node_find_attr(calls->items[0], parameter->name);
    MF_EACH (call, calls) {
      const mf_attr *given = mf_node_find_attr(*call, parameter->name);
      if (first && given ? mf_attr_equal(first, given) : first == given) continue;
      if (!MF_PUSH(arena, &all->attrs, (mf_attr){.name = parameter->name, .ref = parameter->name}))
        return false;
      first = NULL;
      break;
    }
    if (first && !MF_PUSH(arena, &all->attrs, *first)) return false;
  }
  return true;
}

/* Nothing is known of the calls of a function that is recursive, or that rules may call again. */
static mf_status infer_body(mf_inference *run, const function_record *record) {
  mf_function *function = record->function;
  const mf_nodes *calls = record->waiting || function->definition ? &(mf_nodes){0} : &record->calls;
  mf_node all = {.function = function};
  if (calls->count && !join_attributes(&run->arena, calls, &all)) return mf_fail_memory(run->err);
  mf_sizes_mark outside = mf_sizes_suppose(run->sizes);
  run->call = calls->count ? &all : NULL;
  mf_status status = join_inputs(run, function->body, calls);
  if (status == MF_OK) status = mf_infer_graph(run, function->body);
  run->call = NULL;
  mf_sizes_forget(run->sizes, outside);
  return status;
}

static bool note_calls(mf_inference *run, function_record *caller, const mf_graph *graph) {
  MF_EACH_NODE (node, graph) {
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++)
      if (!note_calls(run, caller, inner)) return false;
    /* The main graph's nodes are bound already; in a function, this may find more calls than there are. */
    mf_function *function = node->function || !caller ? node->function : mf_find_function(run, node);
    if (!function) continue;
    function_record *callee = record_of(run, function);
    if (!callee || !MF_PUSH(&run->arena, &callee->calls, node)) return false;
    if (caller && !MF_PUSH(&run->arena, &caller->callees, callee)) return false;
    callee->waiting += caller != NULL;
  }
  return true;
}

typedef MF_VEC(function_record *) function_records;

/* Callers first; then those on a cycle of calls or below one, which are still waiting. */
static bool order_functions(mf_inference *run, const function_records *all, function_records *order) {
  MF_EACH (record, all)
    if (!(*record)->waiting && !MF_PUSH(&run->arena, order, *record)) return false;
  for (int next = 0; next < order->count; next++) {
    const function_record *caller = order->items[next];
    MF_EACH (callee, &caller->callees)
      if (--(*callee)->waiting == 0 && !MF_PUSH(&run->arena, order, *callee)) return false;
  }
  MF_EACH (record, all)
    if ((*record)->waiting && !MF_PUSH(&run->arena, order, *record)) return false;
  return true;
}

mf_status mf_infer_functions(mf_inference *run) {
  function_records all = {0}, order = {0};
  MF_EACH (function, &run->model->functions) {
    if ((*function)->removed) continue;
    function_record *record = record_of(run, *function);
    if (!record || !MF_PUSH(&run->arena, &all, record) || !note_calls(run, record, (*function)->body))
      return mf_fail_memory(run->err);
  }
  if (all.count && !(note_calls(run, NULL, run->model->graph) && order_functions(run, &all, &order)))
    return mf_fail_memory(run->err);
  MF_EACH (record, &order) MF_TRY(infer_body(run, *record));
  return MF_OK;
}
