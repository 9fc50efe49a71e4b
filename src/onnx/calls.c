/* Checking the calls between a model's functions, so that later passes may follow them freely. */
#include "onnx/import.h"

enum { MAX_EXPANSION = 10 * 1000 * 1000 };

/* What a graph comes to when all calls are inlined. */
typedef struct {
  int64_t nodes;
  int depth;
} extent;

typedef struct {
  const mf_function *function;
  enum { UNSEEN, OPEN, MEASURED } state;
  extent size;
} callee;

typedef struct {
  mf_arena arena;
  mf_map callees; /* by key_of */
  mf_source *source;
  int64_t most_nodes;
  mf_error *err;
} checker;

static const char *key_of(checker *c, const char *domain, const char *name, const char *overload) {
  return mf_arena_printf(&c->arena, "%zu:%zu:%s%s%s", strlen(domain), strlen(name), domain, name, overload);
}

static mf_status measure_graph(checker *c, const mf_graph *graph, int depth, extent *out);

static mf_status measure_function(checker *c, callee *called, int depth) {
  if (called->state == MEASURED) return MF_OK;
  c->source->culprit = called->function->origin;
  if (called->state == OPEN)
    return mf_fail(c->err, MF_EMODEL, "the function \"%s\" is recursive: it calls itself, directly or not",
                   called->function->name);
  called->state = OPEN;
  MF_TRY(measure_graph(c, called->function->body, depth, &called->size));
  called->state = MEASURED;
  return MF_OK;
}

static void include(extent *outer, extent inner) {
  outer->nodes += inner.nodes;
  if (inner.depth >= outer->depth) outer->depth = inner.depth + 1;
}

static mf_status too_deep(checker *c) {
  return mf_fail(c->err, MF_ELIMIT, "function calls and subgraphs are nested deeper than the limit of %d",
                 MF_MAX_NESTING);
}

static mf_status measure_graph(checker *c, const mf_graph *graph, int depth, extent *out) {
  if (depth > MF_MAX_NESTING) return too_deep(c);
  *out = (extent){graph->node_count, 0};
  MF_EACH_NODE (node, graph) {
    const char *key = key_of(c, node->domain, node->op_type, node->overload);
    if (!key) return mf_fail_memory(c->err);
    callee *called = mf_map_get(&c->callees, key, strlen(key));
    if (called) {
      MF_TRY(measure_function(c, called, depth + 1));
      include(out, called->size);
    }
    const mf_graph *subgraph;
    for (int i = 0; (subgraph = mf_node_subgraph(node, i)); i++) {
      extent inner;
      MF_TRY(measure_graph(c, subgraph, depth + 1, &inner));
      include(out, inner);
    }
    if (out->nodes > c->most_nodes)
      return mf_fail(c->err, MF_ELIMIT, "the model's functions expand to more than the limit of %d nodes",
                     MAX_EXPANSION);
  }
  return depth + out->depth > MF_MAX_NESTING ? too_deep(c) : MF_OK;
}

static mf_status check(checker *c, const mf_model *model) {
  callee *all = MF_NEW(&c->arena, callee, model->functions.count);
  for (int i = 0; i < model->functions.count; i++) {
    const mf_function *function = model->functions.items[i];
    const char *key = key_of(c, function->domain, function->name, function->overload);
    void **slot = key ? mf_map_slot(&c->callees, &c->arena, key, strlen(key)) : NULL;
    if (!all || !slot) return mf_fail_memory(c->err);
    c->source->culprit = function->origin;
    if (*slot) return mf_fail(c->err, MF_EMODEL, "the function \"%s\" is defined twice", function->name);
    all[i].function = function;
    *slot = &all[i];
  }
  for (int i = 0; i < model->functions.count; i++) MF_TRY(measure_function(c, &all[i], 1));
  extent whole;
  return measure_graph(c, model->graph, 0, &whole);
}

mf_status mf_check_calls(const mf_model *model, mf_error *err) {
  if (!model->functions.count) return MF_OK;
  checker c = {
      .source = model->origin, .most_nodes = (int64_t)model->nodes.count + MAX_EXPANSION, .err = err};
  mf_status status = check(&c, model);
  mf_arena_free(&c.arena);
  return status;
}
