/* Nodes are listed as a walk back from the outputs meets them, and values are named after their ops. To order
 * what has no order of its own, each value first gets a hash of how it is computed. */
#include "workbench/test/listing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

typedef struct {
  mf_arena *arena;
  const char **names; /* by value id: a hash at first, and then the name in the listing */
  const char **hashes;
  bool *is_listed; /* by node id */
  mf_map taken;
  mf_texts lines;
} lister;

#define TEXT(...) mf_format(l->arena, __VA_ARGS__)

static int by_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static const char *sorted(lister *l, mf_texts *parts) {
  if (parts->count) qsort((void *)parts->items, (size_t)parts->count, sizeof(char *), by_text);
  return mf_join(l->arena, parts, ", ");
}

static const char *hash_of(lister *l, const char *text) {
  uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
  for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
  return TEXT("%016llx", (unsigned long long)hash);
}

/* ---- Constants and attributes. Six digits, so that an example can state a computed number. ---- */

static const char *constant_text(lister *l, mf_constant *constant) {
  mf_tensor tensor;
  mf_texts parts = {0};
  bool is_read = mf_type_wide(constant->type) && mf_constant_read(constant, &tensor, &(mf_error){0}) == MF_OK;
  for (int64_t i = 0; is_read && i < mf_constant_count(constant); i++)
    if (mf_type_is_float(tensor.type))
      MF_ADD_TEXT(l->arena, &parts, "%.6g", mf_tensor_float(&tensor, i));
    else
      MF_ADD_TEXT(l->arena, &parts, "%lld", (long long)mf_tensor_int(&tensor, i));
  return TEXT("%s%s{%s}", mf_type_name(constant->type),
              constant->rank ? mf_shape_text(constant->rank, constant->shape).text : "",
              mf_join(l->arena, &parts, ", "));
}

static const char *value_text(lister *l, const mf_value *value) {
  if (value && value->facts.constant) return constant_text(l, value->facts.constant);
  return value && l->names[value->id] ? l->names[value->id] : "\"\"";
}

static const char *outputs_text(lister *l, const mf_graph *graph) {
  mf_texts parts = {0};
  MF_EACH (output, &graph->outputs) (void)MF_PUSH(l->arena, &parts, value_text(l, (*output)->value));
  return mf_join(l->arena, &parts, ", ");
}

static const char *integer_text(lister *l, const mf_node *node, const char *name, int64_t number) {
  int rank = mf_attr_axis_rank(node, node->op ? mf_op_attr(node->op, name) : NULL);
  return TEXT("%lld", (long long)(number < 0 ? number + rank : number));
}

static const char *attr_text(lister *l, const mf_node *node, const mf_attr *attr) {
  if (attr->ref) return TEXT("@%s", attr->ref);
  mf_texts parts = {0};
  switch (attr->kind) {
  case MF_ATTR_INT: return integer_text(l, node, attr->name, attr->i);
  case MF_ATTR_FLOAT: return TEXT("%.6g", attr->f);
  case MF_ATTR_STRING: return TEXT("\"%s\"", attr->s);
  case MF_ATTR_TENSOR: return constant_text(l, attr->tensor);
  case MF_ATTR_GRAPH: return TEXT("{return %s}", outputs_text(l, attr->graph));
  default: break;
  }
  for (int i = 0; i < attr->count; i++)
    (void)MF_PUSH(l->arena, &parts,
                  attr->kind == MF_ATTR_INTS      ? integer_text(l, node, attr->name, attr->ints[i])
                  : attr->kind == MF_ATTR_FLOATS  ? TEXT("%.6g", attr->floats[i])
                  : attr->kind == MF_ATTR_STRINGS ? TEXT("\"%s\"", attr->strings[i])
                  : attr->kind == MF_ATTR_TENSORS ? constant_text(l, attr->tensors[i])
                                                  : "...");
  return TEXT("[%s]", mf_join(l->arena, &parts, ", "));
}

static const mf_attr *default_of(const mf_node *node, const char *name) {
  const mf_op *op = node->function && node->function->definition ? node->function->definition : node->op;
  const mf_attr_spec *spec = op ? mf_op_attr(op, name) : NULL; /* a definition begins with its op */
  return spec && spec->has_default ? &spec->value : NULL;
}

/* ---- Nodes ---- */

static bool commutes(const mf_node *node) { return mf_node_has_flag(node, MF_OP_COMMUTATIVE); }

static const char *call_text(lister *l, const mf_node *node) {
  mf_texts attrs = {0}, inputs = {0};
  MF_EACH (attr, &node->attrs) {
    const mf_attr *usual = default_of(node, attr->name);
    const char *text = attr_text(l, node, attr);
    if (!usual || strcmp(text, attr_text(l, node, usual)) != 0)
      MF_ADD_TEXT(l->arena, &attrs, "%s = %s", attr->name, text);
  }
  int count = node->input_count;
  while (count && !node->inputs[count - 1].value) count--;
  for (int i = 0; i < count; i++) (void)MF_PUSH(l->arena, &inputs, value_text(l, node->inputs[i].value));
  return TEXT("%s%s(%s)", mf_node_op_text(l->arena, node), attrs.count ? TEXT("<%s>", sorted(l, &attrs)) : "",
              commutes(node) ? sorted(l, &inputs) : mf_join(l->arena, &inputs, ", "));
}

/* Also gathers the nodes that nothing reads. */
static void hash_graph(lister *l, const mf_graph *graph, mf_nodes *unread) {
  for (int i = 0; i < graph->inputs.count; i++) {
    const char **name = &l->names[graph->inputs.items[i]->id];
    if (!*name) *name = TEXT("argument_%d_%d", mf_graph_depth(graph), i + 1);
  }
  MF_EACH_NODE (node, graph) {
    for (int i = 0; mf_node_subgraph(node, i); i++) hash_graph(l, mf_node_subgraph(node, i), unread);
    const char *call = l->hashes[node->id] = hash_of(l, call_text(l, node));
    bool is_read = mf_node_is_constant(node);
    for (int i = 0; i < node->output_count; i++) {
      if (node->outputs[i]) l->names[node->outputs[i]->id] = TEXT("%s.%d", call, i);
      is_read |= node->outputs[i] && node->outputs[i]->use_count;
    }
    if (!is_read) (void)MF_PUSH(l->arena, unread, node);
  }
}

static int by_hash(const void *a, const void *b, void *context) {
  const lister *l = context;
  return strcmp(l->hashes[(*(mf_node *const *)a)->id], l->hashes[(*(mf_node *const *)b)->id]);
}

static void sort_nodes(lister *l, mf_nodes *nodes) {
  if (nodes->count) qsort_r((void *)nodes->items, (size_t)nodes->count, sizeof(mf_node *), by_hash, l);
}

static void add_producer(lister *l, mf_nodes *nodes, const mf_value *value) {
  mf_node *node = value ? value->producer : NULL;
  if (node && !l->is_listed[node->id] && !mf_node_is_constant(node)) (void)MF_PUSH(l->arena, nodes, node);
}

/* The nodes that must be listed before this one, and are not yet. */
static mf_nodes waited_for(lister *l, const mf_node *node) {
  mf_nodes nodes = {0};
  for (int i = 0; i < node->input_count; i++) add_producer(l, &nodes, node->inputs[i].value);
  for (int i = 0; mf_node_subgraph(node, i); i++)
    MF_EACH (output, &mf_node_subgraph(node, i)->outputs) add_producer(l, &nodes, (*output)->value);
  if (commutes(node) || mf_node_subgraph(node, 0)) sort_nodes(l, &nodes);
  return nodes;
}

static void list_node(lister *l, const mf_node *node) {
  const char *call = call_text(l, node);
  const char *stem = mf_unique_name(l->arena, &l->taken, mf_snake_case(l->arena, node->op_type));
  mf_texts outputs = {0};
  int count = node->output_count;
  while (count && !node->outputs[count - 1]) count--;
  for (int i = 0; i < count; i++) {
    if (node->outputs[i]) l->names[node->outputs[i]->id] = i ? TEXT("%s.%d", stem, i + 1) : stem;
    (void)MF_PUSH(l->arena, &outputs, value_text(l, node->outputs[i]));
  }
  MF_ADD_TEXT(l->arena, &l->lines, "%*s%s = %s", 2 * mf_graph_depth(node->graph), "",
              mf_join(l->arena, &outputs, ", "), call);
  l->is_listed[node->id] = true;
}

static void list_up_to(lister *l, mf_node *last) {
  mf_nodes stack = {0};
  (void)MF_PUSH(l->arena, &stack, last);
  while (stack.count && !l->arena->failed) {
    mf_node *node = stack.items[stack.count - 1];
    mf_nodes waiting = waited_for(l, node);
    for (int i = waiting.count; i--;) (void)MF_PUSH(l->arena, &stack, waiting.items[i]);
    if (waiting.count) continue;
    if (!l->is_listed[node->id]) list_node(l, node);
    stack.count--;
  }
}

static void list_graph(lister *l, const mf_graph *graph) {
  mf_nodes unread = {0}, ends = {0};
  hash_graph(l, graph, &unread);
  sort_nodes(l, &unread);
  MF_EACH (output, &graph->outputs) add_producer(l, &ends, (*output)->value);
  MF_EACH (node, &ends) list_up_to(l, *node);
  MF_EACH (node, &unread) list_up_to(l, *node);
  MF_ADD_TEXT(l->arena, &l->lines, "return %s", outputs_text(l, graph));
}

static const char *input_name(const mf_value *input, int position, const mf_values *like) {
  MF_EACH (known, like)
    if (strcmp((*known)->name, input->name) == 0) return input->name;
  return position < like->count ? like->items[position]->name : input->name;
}

mf_texts mf_listing(mf_arena *arena, const mf_model *model, const mf_model *like) {
  lister l = {arena, MF_NEW(arena, const char *, model->values.count),
              MF_NEW(arena, const char *, model->nodes.count),
              .is_listed = MF_NEW(arena, bool, model->nodes.count)};
  if (arena->failed) return l.lines;
  MF_EACH (input, &like->graph->inputs) mf_unique_name(arena, &l.taken, (*input)->name);
  const mf_values *inputs = &model->graph->inputs;
  for (int i = 0; i < inputs->count; i++)
    l.names[inputs->items[i]->id] = input_name(inputs->items[i], i, &like->graph->inputs);
  MF_ADD_TEXT(arena, &l.lines, "opset %d", mf_graph_opset(model->graph, ""));
  list_graph(&l, model->graph);
  MF_EACH (function, &model->functions) {
    if ((*function)->removed || (*function)->definition) continue;
    MF_ADD_TEXT(arena, &l.lines, "function %s.%s", (*function)->domain, (*function)->name);
    list_graph(&l, (*function)->body);
  }
  return l.lines;
}

mf_texts mf_listing_diff(mf_arena *arena, const mf_texts *expected, const mf_texts *found) {
  /* How far to look for the line at which the two agree again. */
  enum { WINDOW = 64 };
  mf_texts lines = {0};
  bool differs = false;
  for (int a = 0, b = 0; a < expected->count || b < found->count;) {
    int dropped = MIN(expected->count - a, WINDOW), added = MIN(found->count - b, WINDOW);
    for (int i = 0, most_a = dropped, most_b = added; i < most_a; i++)
      for (int k = 0; k < most_b && i + k < dropped + added; k++)
        if (strcmp(expected->items[a + i], found->items[b + k]) == 0) dropped = i, added = k;
    differs |= dropped || added;
    if (!dropped && !added) MF_ADD_TEXT(arena, &lines, "  %s", expected->items[a++]), b++;
    while (dropped--) MF_ADD_TEXT(arena, &lines, "- %s", expected->items[a++]);
    while (added--) MF_ADD_TEXT(arena, &lines, "+ %s", found->items[b++]);
  }
  return differs ? lines : (mf_texts){0};
}
