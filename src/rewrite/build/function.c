/* The model-local functions behind `op.`-defined ops.
 *
 * A body may depend on its inputs' types and sizes, on the contents of those that are shapes, and on its
 * attributes, so there is one function for each set of those. It gives the op its shapes, its reference for
 * checks and its form in a saved file. */
#include "rewrite/build/build.h"

enum { DEEPEST_DEFINITION = 16 };

typedef MF_VEC(mf_dim) signature;

/* Each list has its length in front, so that no two calls that differ have one signature. */
static void add_list(mf_arena *arena, signature *key, const mf_dim *items, int64_t count) {
  (void)MF_PUSH(arena, key, mf_dim_of(count));
  for (int64_t i = 0; i < count; i++) (void)MF_PUSH(arena, key, items[i]);
}

static signature signature_of(mf_arena *arena, const mf_definition *definition, const mf_node *call) {
  signature key = {0};
  mf_dim head[] = {mf_dim_of((intptr_t)definition), mf_dim_of(mf_graph_opset(call->graph, "")),
                   mf_dim_of(call->output_count)};
  add_list(arena, &key, head, MF_COUNT(head));
  for (int i = 0; i < call->input_count; i++) {
    const mf_facts *facts = call->inputs[i].value ? &call->inputs[i].value->facts : &(mf_facts){.rank = -2};
    (void)MF_PUSH(arena, &key, mf_dim_of(facts->type));
    add_list(arena, &key, facts->dims, facts->rank);
    add_list(arena, &key, facts->elements, facts->elements ? mf_facts_count(facts) : 0);
  }
  return key;
}

static bool has_attrs_of(const mf_function *function, const mf_node *call) {
  for (int i = 0; function->attrs.count == call->attrs.count && i < call->attrs.count; i++) {
    const mf_attr *given = mf_node_find_attr(call, function->attrs.items[i].name);
    if (!given || !mf_attr_equal(given, &function->attrs.items[i])) return false;
  }
  return function->attrs.count == call->attrs.count;
}

/* An absent argument is a parameter that the body never reads. */
static mf_status add_parameters(mf_builder *b, mf_function *function, const mf_node *call, mf_values *given) {
  mf_model *model = call->graph->model;
  MF_EACH (attr, &call->attrs)
    if (!MF_PUSH(&model->arena, &function->attrs, *attr)) return mf_fail_memory(b->err);
  for (int i = 0; i < call->input_count; i++) {
    const mf_value *argument = call->inputs[i].value;
    mf_value *parameter = mf_value_new(function->body, mf_arena_printf(&model->arena, "input_%d", i + 1));
    if (!parameter || !mf_graph_add_input(function->body, parameter) ||
        !MF_PUSH(b->edit.scratch, given, argument ? parameter : NULL))
      return mf_fail_memory(b->err);
    if (argument)
      parameter->facts = (mf_facts){.type = argument->facts.type,
                                    .rank = argument->facts.rank,
                                    .dims = argument->facts.dims,
                                    .elements = argument->facts.elements};
  }
  return mf_graph_set_opset(function->body, "", mf_graph_opset(call->graph, "")) ? MF_OK
                                                                                 : mf_fail_memory(b->err);
}

static mf_status build_body(mf_builder *outer, const mf_definition *definition, const mf_node *call,
                            mf_function *function) {
  mf_builder b = {.edit = {.graph = function->body, .scratch = outer->edit.scratch},
                  .cache = outer->cache,
                  .err = outer->err,
                  .nesting = outer->nesting + 1};
  mf_values parameters = {0};
  mf_terms terms;
  MF_TRY(add_parameters(outer, function, call, &parameters));
  MF_TRY(definition->expand(definition, function->body, &parameters, call, b.edit.scratch, &terms, b.err));
  if (terms.count < call->output_count)
    return mf_fail(b.err, MF_EINVAL, "%s has no output %d", call->op_type, call->output_count);
  mf_value **results = MF_NEW(b.edit.scratch, mf_value *, terms.count);
  if (!results) return mf_fail_memory(b.err);
  b.result_type = parameters.count && parameters.items[0] ? parameters.items[0]->facts.type : MF_UNDEFINED;
  mf_status status = mf_build(&b, &terms, NULL, results);
  outer->blamed = b.blamed;
  MF_TRY(status);
  MF_TRY(mf_build_own_results(&b, results, terms.count));
  MF_TRY(mf_edit_commit(&b.edit, b.err));
  for (int i = 0; i < terms.count; i++)
    if (!mf_graph_add_output(function->body, results[i])) return mf_fail_memory(b.err);
  return MF_OK;
}

/* The build that made the function may have been dropped, and its imports with it. */
static mf_status import_domains(mf_builder *b, const mf_node *call) {
  MF_EACH (opset, &call->function->opsets)
    if (!mf_graph_opset(call->graph, opset->domain) &&
        !mf_graph_set_opset(call->graph, opset->domain, opset->version))
      return mf_fail_memory(b->err);
  return MF_OK;
}

mf_status mf_build_function(mf_builder *b, const mf_definition *definition, mf_node *call) {
  if (b->nesting == DEEPEST_DEFINITION)
    return mf_fail(b->err, MF_ERULE, "op %s is defined by way of itself, or more than %d deep", call->op_type,
                   DEEPEST_DEFINITION);
  signature key = signature_of(b->edit.scratch, definition, call);
  if (b->edit.scratch->failed) return mf_fail_memory(b->err);
  void **slot = mf_map_slot(&b->cache->functions, b->cache->arena, key.items, key.count * sizeof *key.items);
  MF_VEC(mf_function *) *known = slot && *slot ? *slot : mf_arena_alloc(b->cache->arena, 1, sizeof *known);
  if (!slot || !known) return mf_fail_memory(b->err);
  *slot = known;
  MF_EACH (function, known)
    if (has_attrs_of(*function, call)) {
      call->function = *function;
      call->function->removed = false;
      return import_domains(b, call);
    }
  mf_function *function = mf_function_new(call->graph->model, call->domain, call->op_type);
  if (!function) return mf_fail_memory(b->err);
  function->definition = definition;
  MF_TRY(build_body(b, definition, call, function));
  call->function = function;
  return MF_PUSH(b->cache->arena, known, function) ? import_domains(b, call) : mf_fail_memory(b->err);
}
