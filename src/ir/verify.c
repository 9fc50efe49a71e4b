#include "ir/verify.h"

#define REQUIRE(holds, format, ...)                                                                          \
  do {                                                                                                       \
    if (!(holds)) return mf_fail(err, MF_EINVAL, "internal error: " format, __VA_ARGS__);                    \
  } while (0)

/* A use is in its value's list if its neighbours there point at it. */
static bool is_listed(const mf_use *use) {
  const mf_value *value = use->value;
  return use->prev && value->uses && (use == value->uses || use->prev->next == use) &&
         (use->next ? use->next : value->uses)->prev == use;
}

/* `reader` is NULL for an output of the graph. */
static mf_status verify_use(const mf_use *use, mf_graph *graph, mf_node *reader, mf_error *err) {
  const mf_value *value = use->value;
  const char *name = value->name;
  REQUIRE(use->node == reader && use->graph == graph && is_listed(use), "a use of \"%s\" is not recorded",
          name);
  REQUIRE(!value->removed && (!value->producer || value->producer->linked), "\"%s\" is read, but was removed",
          name);
  REQUIRE(value->producer || value->is_input || value->initializer, "\"%s\" is read, but nothing defines it",
          name);
  REQUIRE(mf_graph_sees(graph, value), "\"%s\" is read outside its scope", name);
  const mf_node *user = value->graph == graph ? reader : mf_node_within(graph->owner, value->graph);
  REQUIRE(!user || !value->producer || value->producer->order < user->order,
          "\"%s\" is read before it is computed", name);
  return MF_OK;
}

static mf_status verify_value(const mf_value *value, const mf_graph *graph, mf_error *err) {
  REQUIRE(*value->name, "a value of graph \"%s\" has no name", graph->name);
  REQUIRE(value->graph == graph && !value->removed, "\"%s\" is listed in a graph that it has left",
          value->name);
  int count = 0, outputs = 0;
  MF_EACH_USE (use, value) {
    REQUIRE(use->value == value && count++ < value->use_count, "the uses of \"%s\" are mixed up",
            value->name);
    REQUIRE(!use->node || use->node->linked, "a removed node still reads \"%s\"", value->name);
    outputs += !use->node;
  }
  REQUIRE(count == value->use_count && outputs == value->output_use_count,
          "the uses of \"%s\" are miscounted", value->name);
  return MF_OK;
}

static mf_status verify_graph(mf_graph *graph, mf_error *err);

static mf_status verify_node(mf_node *node, mf_graph *graph, mf_error *err) {
  REQUIRE(node->linked && !node->removed && node->graph == graph,
          "%s \"%s\" is listed in a graph that it has left", node->op_type, mf_node_label(node));
  REQUIRE((node->prev ? node->prev->next : graph->first) == node &&
              (!node->prev || node->prev->order < node->order),
          "%s \"%s\" is out of order", node->op_type, mf_node_label(node));
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value) MF_TRY(verify_use(&node->inputs[i], graph, node, err));
  for (int i = 0; i < node->output_count; i++) {
    const mf_value *value = node->outputs[i];
    if (!value) continue;
    REQUIRE(value->producer == node && value->index == i, "\"%s\" is defined twice", value->name);
    MF_TRY(verify_value(value, graph, err));
  }
  mf_graph *inner;
  for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) {
    REQUIRE(inner->owner == node, "a subgraph of %s \"%s\" belongs to another node", node->op_type,
            mf_node_label(node));
    MF_TRY(verify_graph(inner, err));
  }
  return MF_OK;
}

static mf_status verify_graph(mf_graph *graph, mf_error *err) {
  MF_EACH (input, &graph->inputs) MF_TRY(verify_value(*input, graph, err));
  MF_EACH (initializer, &graph->initializers)
    if (!(*initializer)->removed) MF_TRY(verify_value(*initializer, graph, err));
  int count = 0;
  MF_EACH_NODE (node, graph) {
    MF_TRY(verify_node(node, graph, err));
    REQUIRE(node->next || graph->last == node, "the list of nodes of graph \"%s\" ends early", graph->name);
    count++;
  }
  REQUIRE(count == graph->node_count, "the nodes of graph \"%s\" are miscounted", graph->name);
  MF_EACH (output, &graph->outputs) MF_TRY(verify_use(*output, graph, NULL, err));
  return MF_OK;
}

static mf_status verify_links(const mf_model *model, mf_error *err) {
  MF_EACH (function, &model->functions)
    if (!(*function)->removed) MF_TRY(verify_graph((*function)->body, err));
  return verify_graph(model->graph, err);
}

mf_status mf_verify(const mf_model *model, mf_error *err) {
  MF_TRY(verify_links(model, err));
  return model->verify_ops ? model->verify_ops(model, err) : MF_OK;
}

mf_status mf_verify_edit(const mf_model *model, mf_error *err) {
  enum { MOST_NODES = 3000 }; /* a walk for each edit takes quadratic time */
  return model->verifies_edits && model->nodes.count <= MOST_NODES ? verify_links(model, err) : MF_OK;
}
