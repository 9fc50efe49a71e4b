/* From a draft in the newest spelling to a node in the model's. */
#include "ops/infer/infer.h"
#include "rewrite/build/build.h"
#include "rewrite/match/literal.h"

#include <string.h>

static mf_attr *find_attr(mf_node_draft *draft, const char *name) {
  MF_EACH (attr, &draft->attrs)
    if (attr->kind && strcmp(attr->name, name) == 0) return attr;
  return NULL;
}

static mf_status attr_to_input(mf_builder *b, mf_node_draft *draft, mf_attr *attr, int input) {
  mf_tensor values = mf_attr_numbers(attr);
  while (draft->inputs.count <= input)
    if (!MF_PUSH(b->edit.scratch, &draft->inputs, NULL)) return mf_fail_memory(b->err);
  attr->kind = 0;
  return mf_build_constant(b, &values, &draft->inputs.items[input]);
}

static mf_status input_to_attr(mf_builder *b, mf_node_draft *draft, const mf_attr_spec *spec) {
  mf_attr attr = {.name = spec->value.name, .kind = spec->value.kind};
  MF_TRY(mf_value_to_attr(draft->inputs.items[spec->input], b->edit.scratch, &attr, b->err));
  draft->inputs.items[spec->input] = NULL;
  return MF_PUSH(b->edit.scratch, &draft->attrs, attr) ? MF_OK : mf_fail_memory(b->err);
}

/* Moves each attribute to where the entry `op` takes it, and spells out the defaults that have changed. */
static mf_status respell(mf_builder *b, mf_node_draft *draft, const mf_op *op, const mf_op *newest) {
  for (const mf_attr_spec *spec = op->attrs; spec && spec->value.name; spec++) {
    const mf_attr_spec *now = mf_op_attr(newest, spec->value.name);
    mf_attr *given = find_attr(draft, spec->value.name);
    bool has_input =
        spec->input_since && spec->input < draft->inputs.count && draft->inputs.items[spec->input];
    if (mf_attr_is_input(op, spec)) {
      if (given) MF_TRY(attr_to_input(b, draft, given, spec->input));
    } else if (has_input) {
      MF_TRY(input_to_attr(b, draft, spec));
    } else if (!given && now && now->has_default &&
               !(spec->has_default && mf_attr_equal(&now->value, &spec->value))) {
      if (!MF_PUSH(b->edit.scratch, &draft->attrs, now->value)) return mf_fail_memory(b->err);
    }
  }
  return MF_OK;
}

/* An attribute that the entry `op` lacks can go only if it says nothing new. */
static mf_status drop_newer_attrs(mf_builder *b, mf_node_draft *draft, const mf_op *op, const mf_op *newest) {
  MF_EACH (attr, &draft->attrs) {
    if (!attr->kind || mf_op_attr(op, attr->name)) continue;
    const mf_attr_spec *now = mf_op_attr(newest, attr->name);
    bool is_implied = strcmp(attr->name, "num_outputs") == 0 ||
                      (now && now->has_default && mf_attr_equal(&now->value, attr));
    if (!now || !is_implied)
      return mf_fail(b->err, MF_EUNSUPPORTED, "%s has no attribute %s at opset %d", op->name, attr->name,
                     mf_graph_opset(b->edit.graph, op->domain));
    attr->kind = 0;
  }
  return MF_OK;
}

/* How many parts a Split says that it makes, in any of its three ways; 0 or less if it does not. */
static int64_t stated_parts(mf_node_draft *draft) {
  const mf_attr *count = find_attr(draft, "num_outputs"), *sizes = find_attr(draft, "split");
  if (count) return count->i;
  if (sizes) return sizes->count;
  const mf_value *input = draft->inputs.count > 1 ? draft->inputs.items[1] : NULL;
  return input ? mf_facts_count(&input->facts) : 0;
}

/* If, Loop and Scan have an output for each of their body's, but for the condition of a Loop. */
static int64_t body_results(const mf_node_draft *draft) {
  const mf_graph_draft *body = draft->graphs.items;
  int count = body->term ? body->term->count - body->term->index : body->graph->outputs.count;
  return count - (strcmp(draft->name, "Loop") == 0);
}

/* How many outputs the node has, and which of them are present. */
static int count_outputs(mf_node_draft *draft, const mf_op *op, uint64_t *present) {
  enum { PRESENT_KEY = 1 << 1, PRESENT_VALUE = 1 << 2 };
  *present = draft->outputs ? draft->outputs : 1;
  int past = mf_op_input_with(op, MF_INPUT_PAST);
  if (past >= 0 && past < draft->inputs.count && draft->inputs.items[past])
    *present |= PRESENT_KEY | PRESENT_VALUE;
  int count = 64 - __builtin_clzll(*present), least = op ? op->min_outputs : count;
  if (op && op->max_outputs == MF_VARIADIC) {
    int64_t stated = draft->graphs.count ? body_results(draft) : stated_parts(draft);
    least = stated > count && stated <= MF_MAX_TERM_OUTPUTS ? (int)stated : count;
  }
  for (int i = 0; i < least; i++) *present |= (uint64_t)1 << i;
  return count > least ? count : least;
}

static const char *const *keep_strings(mf_arena *arena, const mf_attr *attr) {
  const char **strings = MF_NEW(arena, const char *, attr->count);
  for (int i = 0; strings && i < attr->count; i++) strings[i] = mf_arena_string(arena, attr->strings[i]);
  return strings;
}

/* Sets the attribute on the node, with its contents copied into the model's arena. */
static mf_status keep_attr(mf_builder *b, mf_node *node, mf_attr attr) {
  mf_arena *arena = &node->graph->model->arena;
  mf_tensor values;
  attr.name = mf_arena_string(arena, attr.name);
  attr.origin = NULL;
  switch (attr.kind) {
  case MF_ATTR_INT:
  case MF_ATTR_FLOAT: break;
  case MF_ATTR_STRING: attr.s = mf_arena_string(arena, attr.s); break;
  case MF_ATTR_INTS:
    attr.ints = mf_arena_copy(arena, attr.ints, (size_t)attr.count, sizeof *attr.ints);
    break;
  case MF_ATTR_FLOATS:
    attr.floats = mf_arena_copy(arena, attr.floats, (size_t)attr.count, sizeof *attr.floats);
    break;
  case MF_ATTR_STRINGS: attr.strings = keep_strings(arena, &attr); break;
  case MF_ATTR_TENSOR:
    MF_TRY(mf_constant_read(attr.tensor, &values, b->err));
    attr.tensor = mf_constant_new(arena, values.type, &values);
    break;
  default:
    return mf_fail(b->err, MF_EUNSUPPORTED, "attribute %s is of a kind that cannot be passed on", attr.name);
  }
  return !arena->failed && mf_node_set_attr(node, attr) ? MF_OK : mf_fail_memory(b->err);
}

const mf_op *mf_build_find_op(const mf_graph *graph, const char *domain, const char *name) {
  const mf_op *op = mf_op_find(graph->model->host_ops, domain, name, mf_graph_opset(graph, domain));
  /* onnxruntime would run it, but onnx.checker would refuse a file that it had accepted. */
  const bool is_refused =
      op && op->flags & MF_OP_NONSTANDARD && !mf_map_get(&graph->model->faulty_ops, name, strlen(name));
  return is_refused ? NULL : op;
}

/* The entry of the draft's op in this graph, whose domain it imports. */
static mf_status find_entry(mf_builder *b, const mf_node_draft *draft, const mf_op **op) {
  mf_graph *graph = b->edit.graph;
  const mf_term *term = draft->term;
  int opset = mf_graph_opset(graph, draft->domain);
  if (!opset) {
    opset = mf_graph_opset(graph->model->graph, draft->domain);
    if (!opset) opset = term && term->version ? term->version : 1;
    if (!mf_graph_set_opset(graph, draft->domain, opset)) return mf_fail_memory(b->err);
  }
  if (term && (term->definition || !term->op)) return MF_OK;
  *op = mf_build_find_op(graph, draft->domain, draft->name);
  return *op ? MF_OK
             : mf_fail(b->err, MF_EUNSUPPORTED, "the model's opset, %d, has no %s", opset, draft->name);
}

/* A node that is built again keeps the outputs that it had, unless its op's record says that they are
 * optional. Without a record any may be required, and a Split without sizes makes as many parts as it has
 * outputs. */
static uint64_t outputs_to_keep(const mf_builder *b, mf_node_draft *draft, const mf_op *op) {
  bool are_fixed =
      op ? op->flags & MF_OP_FIXED_OUTPUTS || (op->kind == MF_KIND_SPLIT && stated_parts(draft) <= 0)
         : !draft->term || !draft->term->definition;
  if (!b->match || !are_fixed) return 0;
  uint64_t kept = 0;
  MF_EACH (it, &b->match->nodes) {
    const mf_node *node = *it;
    if (strcmp(node->op_type, draft->name) != 0 || strcmp(node->domain, draft->domain) != 0) continue;
    for (int i = 0; i < node->output_count && i < MF_MAX_TERM_OUTPUTS; i++)
      kept |= (uint64_t)(node->outputs[i] != NULL) << i;
  }
  return kept;
}

mf_status mf_build_node(mf_builder *b, mf_node_draft *draft, mf_node **out) {
  const mf_definition *definition = draft->term ? draft->term->definition : NULL;
  const mf_op *op = NULL;
  MF_TRY(find_entry(b, draft, &op));
  uint64_t present;
  draft->outputs |= outputs_to_keep(b, draft, op);
  int output_count = count_outputs(draft, op, &present);
  if (op) {
    const mf_op *newest = draft->term ? draft->term->op : mf_op_find(NULL, "", op->name, MF_NEWEST_OPSET);
    MF_TRY(respell(b, draft, op, newest));
    MF_TRY(drop_newer_attrs(b, draft, op, newest));
  }
  while (draft->inputs.count && !draft->inputs.items[draft->inputs.count - 1]) draft->inputs.count--;

  mf_node *node = *out = mf_edit_add_node(&b->edit, draft->domain, draft->name, draft->inputs.items,
                                          draft->inputs.count, output_count);
  if (!node) return mf_fail_memory(b->err);
  for (int i = 0; i < output_count; i++)
    if (!(present >> i & 1)) node->outputs[i] = NULL;
  for (const mf_attr_spec *spec = definition ? definition->op.attrs : NULL; spec && spec->value.name; spec++)
    if (spec->has_default) MF_TRY(keep_attr(b, node, spec->value));
  MF_EACH (attr, &draft->attrs)
    if (attr->kind) MF_TRY(keep_attr(b, node, *attr));
  if (definition && draft->graphs.count)
    return mf_fail(b->err, MF_EINVAL, "an op that is defined in Lua takes no function as an attribute");
  if (draft->graphs.count) MF_TRY(mf_build_subgraphs(b, &draft->graphs, node));
  if (definition) MF_TRY(mf_build_function(b, definition, node));
  MF_TRY(mf_infer_node(node, b->err));
  if (node->op && node->op->means_newest && !node->op->means_newest(node))
    return mf_fail(b->err, MF_EUNSUPPORTED, "at the model's opset this %s would mean something else",
                   draft->name);
  return MF_OK;
}

mf_status mf_build_simple(mf_builder *b, const char *name, mf_value *x, mf_value *y, const mf_attr *attrs,
                          mf_value **out) {
  mf_value *inputs[] = {x, y};
  mf_node_draft draft = {"", name, .inputs = {inputs, 2, 2}};
  for (; attrs && attrs->name; attrs++)
    if (!MF_PUSH(b->edit.scratch, &draft.attrs, *attrs)) return mf_fail_memory(b->err);
  mf_node *node;
  MF_TRY(mf_build_node(b, &draft, &node));
  *out = node->outputs[0];
  return MF_OK;
}

mf_status mf_build_concat(mf_builder *b, mf_values parts, int axis, mf_value **out) {
  mf_attr attr = {"axis", MF_ATTR_INT, .i = axis};
  mf_node_draft draft = {"", "Concat", .inputs = parts};
  if (!MF_PUSH(b->edit.scratch, &draft.attrs, attr)) return mf_fail_memory(b->err);
  mf_node *node;
  MF_TRY(mf_build_node(b, &draft, &node));
  *out = node->outputs[0];
  return MF_OK;
}
