/* Subgraphs as attributes, and copies of nodes that the model already has. */
#include "ops/infer/infer.h"
#include "rewrite/build/build.h"
#include "rewrite/match/literal.h"

enum { DEEPEST_SUBGRAPH = 16 };

/* ---- Copying ---- */

/* From each value that has been copied to its copy. Any other value stands for itself. */
typedef struct {
  mf_builder *b;
  mf_map copies;
} copier;

static mf_value *copy_of(const copier *c, mf_value *value) {
  mf_value *copy = value ? mf_map_get(&c->copies, &value->id, sizeof value->id) : NULL;
  return copy ? copy : value;
}

static mf_status set_copy(copier *c, const mf_value *value, mf_value *copy) {
  void **slot = mf_map_slot(&c->copies, c->b->edit.scratch, &value->id, sizeof value->id);
  if (slot) *slot = copy;
  return slot ? MF_OK : mf_fail_memory(c->b->err);
}

static mf_status copy_subgraph(copier *c, const mf_graph *from, mf_node *owner, const char *name);

static mf_status copy_node(copier *c, const mf_node *node) {
  mf_builder *b = c->b;
  mf_value **inputs = MF_NEW(b->edit.scratch, mf_value *, node->input_count);
  if (!inputs) return mf_fail_memory(b->err);
  for (int i = 0; i < node->input_count; i++) inputs[i] = copy_of(c, node->inputs[i].value);
  mf_node *copy =
      mf_edit_add_node(&b->edit, node->domain, node->op_type, inputs, node->input_count, node->output_count);
  if (!copy) return mf_fail_memory(b->err);
  copy->overload = node->overload;
  copy->function = node->function;
  MF_EACH (attr, &node->attrs) {
    if (attr->kind == MF_ATTR_GRAPH && !attr->ref)
      MF_TRY(copy_subgraph(c, attr->graph, copy, attr->name));
    else if (attr->kind == MF_ATTR_GRAPHS)
      return mf_fail(b->err, MF_EUNSUPPORTED, "a list of graphs cannot be copied");
    else if (!mf_node_set_attr(copy, *attr))
      return mf_fail_memory(b->err);
  }
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i])
      MF_TRY(set_copy(c, node->outputs[i], copy->outputs[i]));
    else
      copy->outputs[i] = NULL;
  return mf_infer_node(copy, b->err);
}

/* Copies what a graph computes from `inputs` into the builder's own graph. */
static mf_status copy_body(copier *c, const mf_graph *from, mf_value *const *inputs, mf_value **results) {
  for (int i = 0; i < from->inputs.count; i++) MF_TRY(set_copy(c, from->inputs.items[i], inputs[i]));
  MF_EACH (it, &from->initializers) {
    if ((*it)->removed || (*it)->is_input) continue;
    mf_value *copy = mf_edit_add_constant(&c->b->edit, (*it)->initializer);
    if (!copy) return mf_fail_memory(c->b->err);
    MF_TRY(mf_infer_constant(copy, c->b->err));
    MF_TRY(set_copy(c, *it, copy));
  }
  MF_EACH_NODE (node, from) MF_TRY(copy_node(c, node));
  for (int i = 0; i < from->outputs.count; i++) results[i] = copy_of(c, from->outputs.items[i]->value);
  return MF_OK;
}

mf_status mf_build_copy(mf_builder *b, const mf_node *node, mf_value *const *inputs, mf_node **out) {
  copier c = {.b = b};
  for (int i = 0; i < node->input_count; i++)
    if (inputs[i]) MF_TRY(set_copy(&c, node->inputs[i].value, inputs[i]));
  MF_TRY(copy_node(&c, node));
  *out = b->edit.nodes.items[b->edit.nodes.count - 1];
  return MF_OK;
}

mf_status mf_build_body(mf_builder *b, const mf_graph *body, mf_value *const *inputs, mf_value **results) {
  return copy_body(&(copier){.b = b}, body, inputs, results);
}

mf_status mf_build_call(mf_builder *b, const mf_term *term, mf_value **out) {
  const mf_graph *graph = mf_term_graph(b->match, term->args[0]);
  int count = term->count - 1;
  if (!graph || graph->inputs.count != count || graph->outputs.count != 1)
    return mf_fail(b->err, MF_EINVAL, "what is called is no subgraph with %d inputs and one output", count);
  mf_value **inputs = MF_NEW(b->edit.scratch, mf_value *, count);
  if (!inputs) return mf_fail_memory(b->err);
  for (int i = 0; i < count; i++) {
    mf_literal_form form = {.type = graph->inputs.items[i]->facts.type};
    MF_TRY(mf_build_term(b, term->args[i + 1], form, &inputs[i]));
    if (!inputs[i]) return mf_fail(b->err, MF_EUNSUPPORTED, "argument %d of the subgraph is absent", i + 1);
  }
  return mf_build_body(b, graph, inputs, out);
}

/* Copies the matched nodes that `value` depends on, as far as they read a value that has a copy. */
static mf_status replay(copier *c, const mf_value *value, mf_map *visited) {
  const mf_node *node = value && !value->facts.elements ? value->producer : NULL;
  if (!node || copy_of(c, (mf_value *)value) != value || !mf_match_has_node(c->b->match, node)) return MF_OK;
  void **slot = mf_map_slot(visited, c->b->edit.scratch, &node->id, sizeof node->id);
  if (!slot) return mf_fail_memory(c->b->err);
  if (*slot) return MF_OK;
  *slot = c;
  bool is_changed = false;
  for (int i = 0; i < node->input_count; i++) {
    MF_TRY(replay(c, node->inputs[i].value, visited));
    is_changed |= copy_of(c, node->inputs[i].value) != node->inputs[i].value;
  }
  return is_changed ? copy_node(c, node) : MF_OK;
}

mf_status mf_build_replay(mf_builder *b, const mf_term *term, mf_value **out) {
  mf_value *to, *from, *instead;
  MF_TRY(mf_build_term(b, term->args[0], (mf_literal_form){0}, &to));
  MF_TRY(mf_build_term(b, term->args[1], (mf_literal_form){0}, &from));
  if (!to || !from || !b->match) return MF_OK;
  MF_TRY(mf_build_term(b, term->args[2], (mf_literal_form){.type = from->facts.type}, &instead));
  if (!instead) return MF_OK;
  copier c = {.b = b};
  MF_TRY(set_copy(&c, from, instead));
  MF_TRY(replay(&c, to, &(mf_map){0}));
  *out = copy_of(&c, to);
  return MF_OK;
}

mf_status mf_build_again(mf_builder *b, const mf_term *term, mf_value **out) {
  mf_value *made;
  MF_TRY(mf_build_term(b, term->args[0], (mf_literal_form){0}, &made));
  const mf_node *node = made ? made->producer : NULL;
  if (!node || node->input_count != term->count - 1)
    return mf_fail(b->err, MF_EINVAL,
                   "again takes a value that a node makes, and as many inputs as that has");
  mf_node *copy;
  mf_value **inputs = MF_NEW(b->edit.scratch, mf_value *, node->input_count);
  if (!inputs) return mf_fail_memory(b->err);
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *was = node->inputs[i].value;
    MF_TRY(mf_build_term(b, term->args[i + 1],
                         (mf_literal_form){.type = was ? was->facts.type : MF_UNDEFINED}, &inputs[i]));
  }
  MF_TRY(mf_build_copy(b, node, inputs, &copy));
  *out = copy->outputs[made->index];
  return MF_OK;
}

/* ---- Subgraphs ---- */

/* Gives `owner` an attribute that holds a graph with inputs but no nodes, and starts a builder for it. */
static mf_status open_subgraph(mf_builder *outer, mf_node *owner, const char *name, int input_count,
                               mf_builder *inner) {
  if (mf_graph_depth(owner->graph) >= DEEPEST_SUBGRAPH)
    return mf_fail(outer->err, MF_EUNSUPPORTED, "subgraphs would be nested more than %d deep",
                   DEEPEST_SUBGRAPH);
  mf_model *model = owner->graph->model;
  mf_graph *graph = mf_subgraph_new(owner);
  name = mf_arena_string(&model->arena, name);
  if (!graph || !name || !mf_node_set_attr(owner, (mf_attr){name, MF_ATTR_GRAPH, .graph = graph}))
    return mf_fail_memory(outer->err);
  graph->name = name;
  for (int i = 0; i < input_count; i++) {
    mf_value *input = mf_value_new(graph, "");
    if (!input || !mf_graph_add_input(graph, input)) return mf_fail_memory(outer->err);
  }
  *inner = *outer;
  inner->edit = (mf_edit){.graph = graph, .scratch = outer->edit.scratch, .author = outer->edit.author};
  inner->outer = outer;
  return MF_OK;
}

mf_status mf_build_own_results(mf_builder *b, mf_value **results, int count) {
  for (int i = 0; i < count; i++) {
    bool needs_copy = !results[i]->producer || results[i]->graph != b->edit.graph;
    for (int k = 0; k < i; k++) needs_copy |= results[k] == results[i];
    if (needs_copy) MF_TRY(mf_build_simple(b, "Identity", results[i], NULL, NULL, &results[i]));
  }
  return MF_OK;
}

static mf_status close_subgraph(mf_builder *inner, mf_value **results, int count) {
  MF_TRY(mf_build_own_results(inner, results, count));
  return mf_edit_fill_subgraph(&inner->edit, results, count, inner->err);
}

static mf_status copy_subgraph(copier *c, const mf_graph *from, mf_node *owner, const char *name) {
  mf_builder inner, *outer = c->b;
  MF_TRY(open_subgraph(outer, owner, name, from->inputs.count, &inner));
  mf_value **inputs = inner.edit.graph->inputs.items;
  mf_value **results = MF_NEW(inner.edit.scratch, mf_value *, from->outputs.count);
  if (!results) return mf_fail_memory(outer->err);
  for (int i = 0; i < from->inputs.count; i++) {
    inputs[i]->facts = from->inputs.items[i]->facts;
    inputs[i]->declared = from->inputs.items[i]->declared;
  }
  c->b = &inner;
  mf_status status = copy_body(c, from, inputs, results);
  c->b = outer;
  return status == MF_OK ? close_subgraph(&inner, results, from->outputs.count) : status;
}

/* Only the owner's shape rule knows what a subgraph's inputs are. It runs here with outputs of which nothing
 * is known, so that the body can be built on inputs that have their types and sizes. */
static mf_status infer_inputs(mf_builder *b, mf_builder *inner, const mf_graph_drafts *drafts,
                              mf_node *owner) {
  for (int i = 0; i < drafts->count; i++) {
    const mf_term *term = drafts->items[i].term;
    for (int k = 0; term && k < term->count - term->index; k++) {
      mf_value *unknown = mf_value_new(inner[i].edit.graph, "");
      if (!unknown || !mf_graph_add_output(inner[i].edit.graph, unknown)) return mf_fail_memory(b->err);
    }
  }
  mf_status status = mf_infer_node(owner, b->err);
  for (int i = 0; i < drafts->count; i++)
    if (drafts->items[i].term) inner[i].edit.graph->outputs.count = 0;
  return status;
}

static mf_status build_traced(mf_builder *inner, const mf_term *term) {
  int count = term->count - term->index;
  mf_value **results = MF_NEW(inner->edit.scratch, mf_value *, count);
  if (!results) return mf_fail_memory(inner->err);
  inner->depth = term->depth + 1;
  for (int i = 0; i < term->index; i++)
    inner->built[term->args[i]->id].value = inner->edit.graph->inputs.items[i];
  for (int i = 0; i < count; i++) {
    mf_literal_form form = {.type = inner->result_type};
    MF_TRY(mf_build_term(inner, term->args[term->index + i], form, &results[i]));
    if (!results[i]) return mf_fail(inner->err, MF_EUNSUPPORTED, "result %d of a subgraph is absent", i + 1);
  }
  return close_subgraph(inner, results, count);
}

/* A body may have added nodes outside itself, which its owner has to follow. */
static void move_last(mf_nodes *nodes, mf_node *node) {
  int at = nodes->count - 1;
  while (nodes->items[at] != node) at--;
  for (; at + 1 < nodes->count; at++) nodes->items[at] = nodes->items[at + 1];
  nodes->items[at] = node;
}

mf_status mf_build_subgraphs(mf_builder *b, const mf_graph_drafts *drafts, mf_node *owner) {
  mf_builder *inner = MF_NEW(b->edit.scratch, mf_builder, drafts->count);
  if (!inner) return mf_fail_memory(b->err);
  bool has_inputs = false;
  for (int i = 0; i < drafts->count; i++) {
    const mf_graph_draft *draft = &drafts->items[i];
    has_inputs |= draft->term && draft->term->index;
    MF_TRY(draft->term ? open_subgraph(b, owner, draft->name, draft->term->index, &inner[i])
                       : copy_subgraph(&(copier){.b = b}, draft->graph, owner, draft->name));
  }
  if (has_inputs) MF_TRY(infer_inputs(b, inner, drafts, owner));
  for (int i = 0; i < drafts->count; i++) {
    mf_status status = drafts->items[i].term ? build_traced(&inner[i], drafts->items[i].term) : MF_OK;
    if (!b->blamed) b->blamed = inner[i].blamed;
    MF_TRY(status);
  }
  move_last(&b->edit.nodes, owner);
  return MF_OK;
}
