/* Graphs, nodes and functions, from messages to the IR. Strings and lists stay in the messages. */
#include "onnx/import.h"

#include "onnx/tensor_data.h"

#include <inttypes.h>

typedef struct {
  mf_model *model;
  mf_arena *arena;
  mf_source *source;
  mf_error *err;
  int depth;
} importer;

#define REFUSE(im, message, ...)                                                                             \
  ((im)->source->culprit = (message), mf_fail((im)->err, MF_EMODEL, __VA_ARGS__))
#define NEED(im, allocation)                                                                                 \
  do {                                                                                                       \
    if (!(allocation)) return mf_fail_memory((im)->err);                                                     \
  } while (0)

/* ---- Names ---- */

mf_value *mf_origin_lookup(const mf_graph_origin *origin, const char *name) {
  size_t length = strlen(name);
  for (; origin; origin = origin->outer) {
    mf_value *value = mf_map_get(&origin->values, name, length);
    if (value) return value;
  }
  return NULL;
}

static mf_graph_origin *open_scope(importer *im, mf_graph *graph, const Mf__Graph *message) {
  mf_graph_origin *scope = MF_NEW(im->arena, mf_graph_origin, 1);
  if (scope)
    *scope = (mf_graph_origin){
        .message = message, .graph = graph, .outer = graph->owner ? graph->owner->graph->origin : NULL};
  graph->origin = scope;
  return scope;
}

static mf_status define(importer *im, mf_graph_origin *scope, const char *name, const void *message,
                        mf_value **out) {
  if (!name || !*name) return REFUSE(im, message, "an input or an initializer has no name");
  void **slot = mf_map_slot(&scope->values, im->arena, name, strlen(name));
  NEED(im, slot);
  if (*slot) return REFUSE(im, message, "the value \"%s\" is defined twice", name);
  NEED(im, *slot = *out = mf_value_new(scope->graph, name));
  return MF_OK;
}

static mf_status add_input(importer *im, mf_graph_origin *scope, const char *name, const void *message,
                           mf_value **out) {
  MF_TRY(define(im, scope, name, message, out));
  NEED(im, mf_graph_add_input(scope->graph, *out));
  return MF_OK;
}

static mf_status add_initializer(importer *im, mf_graph_origin *scope, const Mf__Tensor *named,
                                 mf_constant *constant) {
  NEED(im, constant);
  mf_value *value = named->name ? mf_map_get(&scope->values, named->name, strlen(named->name)) : NULL;
  if (!value || value->initializer) MF_TRY(define(im, scope, named->name, named, &value));
  NEED(im, mf_graph_add_initializer(scope->graph, value, constant));
  return MF_OK;
}

static mf_status add_output(importer *im, mf_graph_origin *scope, const char *name, const void *message,
                            mf_value **out) {
  if (!(*out = mf_origin_lookup(scope, mf_pb_text(name))))
    return REFUSE(im, message, "the output \"%s\" is undefined: nothing produces it", mf_pb_text(name));
  NEED(im, mf_graph_add_output(scope->graph, *out));
  return MF_OK;
}

static mf_status import_infos(importer *im, const mf_graph_origin *scope, Mf__ValueInfo **infos,
                              size_t count) {
  for (size_t i = 0; i < count; i++) {
    const char *name = mf_pb_text(infos[i]->name);
    mf_value *value = mf_origin_lookup(scope, name);
    if (value && value->graph == scope->graph) NEED(im, mf_import_annotation(value, infos[i]));
    /* An annotation of nothing is kept too, and must not come to describe a new value. */
    if (!value) NEED(im, mf_model_fresh_name(im->model, name));
  }
  return MF_OK;
}

/* ---- Attributes ---- */

static mf_status import_graph(importer *im, mf_graph *graph, const Mf__Graph *message);

static char *terminated(importer *im, ProtobufCBinaryData bytes) {
  char *text = MF_NEW(im->arena, char, bytes.len + 1);
  return text && bytes.len ? memcpy(text, bytes.data, bytes.len) : text;
}

static mf_status import_subgraph(importer *im, mf_node *owner, const Mf__Graph *message, mf_graph **out) {
  if (!owner) return mf_fail(im->err, MF_EUNSUPPORTED, "a graph as an attribute's default is not supported");
  if (im->depth == MF_MAX_NESTING)
    return mf_fail(im->err, MF_ELIMIT, "subgraphs are nested deeper than the limit of %d", MF_MAX_NESTING);
  NEED(im, *out = mf_subgraph_new(owner));
  im->depth++;
  MF_TRY(import_graph(im, *out, message));
  im->depth--;
  return MF_OK;
}

static mf_status import_list(importer *im, mf_node *owner, const Mf__Attribute *from, mf_attr *attr) {
  if (attr->kind == MF_ATTR_STRINGS) {
    const char **strings = MF_NEW(im->arena, const char *, from->n_strings);
    NEED(im, attr->strings = strings);
    MF_PB_EACH (string, from, strings) NEED(im, strings[attr->count++] = terminated(im, *string));
  } else if (attr->kind == MF_ATTR_TENSORS) {
    mf_constant **tensors = MF_NEW(im->arena, mf_constant *, from->n_tensors);
    NEED(im, attr->tensors = tensors);
    MF_PB_EACH (tensor, from, tensors)
      NEED(im, tensors[attr->count++] = mf_import_constant(im->model, *tensor));
  } else {
    mf_graph **graphs = MF_NEW(im->arena, mf_graph *, from->n_graphs);
    NEED(im, attr->graphs = graphs);
    MF_PB_EACH (graph, from, graphs) MF_TRY(import_subgraph(im, owner, *graph, &graphs[attr->count++]));
  }
  return MF_OK;
}

/* `owner` is NULL for a function's default. */
static mf_status import_attribute(importer *im, mf_node *owner, const Mf__Attribute *from, mf_attr *attr) {
  int kind = mf_pb_attribute_kind(from);
  *attr = (mf_attr){.name = mf_pb_text(from->name), .kind = kind, .origin = from};
  if (from->ref && *from->ref) {
    attr->ref = from->ref;
    if (owner && owner->graph->function) return MF_OK;
    return REFUSE(im, from, "the attribute \"%s\" refers to @%s outside a function's body", attr->name,
                  attr->ref);
  }
  if (kind <= 0 || (kind == MF_ATTR_TENSOR && !from->tensor) || (kind == MF_ATTR_GRAPH && !from->graph))
    return REFUSE(im, from, "the attribute \"%s\" has no value", attr->name);
  switch (kind) {
  case MF_ATTR_FLOAT: attr->f = from->f; break;
  case MF_ATTR_INT: attr->i = from->i; break;
  case MF_ATTR_STRING: NEED(im, attr->s = terminated(im, from->s)); break;
  case MF_ATTR_TENSOR: NEED(im, attr->tensor = mf_import_constant(im->model, from->tensor)); break;
  case MF_ATTR_GRAPH: return import_subgraph(im, owner, from->graph, &attr->graph);
  case MF_ATTR_FLOATS:
    attr->count = (int)from->n_floats;
    NEED(im, attr->floats = attr->count ? from->floats : MF_NEW(im->arena, float, 0));
    break;
  case MF_ATTR_INTS:
    attr->count = (int)from->n_ints;
    NEED(im, attr->ints = attr->count ? from->ints : MF_NEW(im->arena, int64_t, 0));
    break;
  case MF_ATTR_STRINGS:
  case MF_ATTR_TENSORS:
  case MF_ATTR_GRAPHS: return import_list(im, owner, from, attr);
  default: break;
  }
  return MF_OK;
}

/* ---- Nodes ---- */

static mf_status import_metadata(importer *im, Mf__Entry **entries, size_t count, mf_properties *out) {
  if (!count) return MF_OK;
  NEED(im, out->items = MF_NEW(im->arena, mf_property, count));
  out->count = out->capacity = (int)count;
  for (size_t i = 0; i < count; i++)
    out->items[i] = (mf_property){mf_pb_text(entries[i]->key), mf_pb_text(entries[i]->value)};
  return MF_OK;
}

/* A node and its outputs. */
static mf_status declare_node(importer *im, mf_graph_origin *scope, const Mf__Node *from) {
  if (!from->op_type || !*from->op_type)
    return REFUSE(im, from, "the node \"%s\" has no op type", mf_pb_text(from->name));
  mf_node *node = mf_node_new(scope->graph, mf_pb_domain(from->domain), from->op_type, (int)from->n_inputs,
                              (int)from->n_outputs);
  NEED(im, node && mf_node_set_name(node, mf_pb_text(from->name)));
  node->overload = mf_pb_text(from->overload);
  node->doc = from->doc;
  node->origin = from;
  for (int i = 0; i < node->output_count; i++) {
    if (!*from->outputs[i]) continue;
    mf_value *value;
    MF_TRY(define(im, scope, from->outputs[i], from, &value));
    mf_node_set_output(node, i, value);
  }
  return import_metadata(im, from->metadata, from->n_metadata, &node->metadata);
}

/* Its inputs and attributes. */
static mf_status connect_node(importer *im, const mf_graph_origin *scope, mf_node *node) {
  const Mf__Node *from = node->origin;
  for (int i = 0; i < node->input_count; i++)
    if (*from->inputs[i] && !(node->inputs[i].value = mf_origin_lookup(scope, from->inputs[i])))
      return REFUSE(im, from, "%s \"%s\" reads the undefined value \"%s\"", node->op_type,
                    mf_node_label(node), from->inputs[i]);
  if (from->n_attributes) NEED(im, node->attrs.items = MF_NEW(im->arena, mf_attr, from->n_attributes));
  node->attrs.capacity = (int)from->n_attributes;
  MF_PB_EACH (attribute, from, attributes)
    MF_TRY(import_attribute(im, node, *attribute, &node->attrs.items[node->attrs.count++]));
  mf_node_link(node, NULL);
  return MF_OK;
}

/* All outputs are declared before any input is looked up, so the nodes may come in any order. */
static mf_status import_nodes(importer *im, mf_graph_origin *scope, Mf__Node **nodes, size_t count) {
  size_t first = (size_t)im->model->nodes.count;
  for (size_t i = 0; i < count; i++) MF_TRY(declare_node(im, scope, nodes[i]));
  for (size_t i = 0; i < count; i++) MF_TRY(connect_node(im, scope, im->model->nodes.items[first + i]));
  if (mf_graph_sort(scope->graph, im->err) == MF_OK) return MF_OK;
  im->source->culprit = scope->message ? (const void *)scope->message : scope->graph->function->origin;
  return im->err->status;
}

/* ---- Graphs, functions and the model ---- */

static mf_status import_sparse_initializer(importer *im, mf_graph_origin *scope,
                                           const Mf__SparseTensor *sparse) {
  if (!sparse->values) return REFUSE(im, sparse, "a sparse initializer has no values");
  if (mf_dims_check(sparse->dims, sparse->n_dims, im->err) != MF_OK)
    return mf_error_prefix(im->err, "sparse tensor \"%s\"", mf_pb_text(sparse->values->name));
  return add_initializer(im, scope, sparse->values, mf_import_sparse_constant(im->model, sparse));
}

/* Before IR version 4 every initializer had to be listed as an input, though runtimes let nobody feed it. */
static void unlist_weights(mf_graph *graph) {
  int kept = 0;
  MF_EACH (input, &graph->inputs) {
    (*input)->is_input = !(*input)->initializer;
    if ((*input)->is_input) graph->inputs.items[kept++] = *input;
  }
  graph->inputs.count = kept;
}

static mf_status import_graph(importer *im, mf_graph *graph, const Mf__Graph *message) {
  mf_graph_origin *scope = open_scope(im, graph, message);
  NEED(im, scope);
  graph->name = mf_pb_text(message->name);
  mf_value *value;
  MF_PB_EACH (input, message, inputs) {
    MF_TRY(add_input(im, scope, (*input)->name, *input, &value));
    NEED(im, mf_import_annotation(value, *input));
  }
  MF_PB_EACH (tensor, message, initializers)
    MF_TRY(add_initializer(im, scope, *tensor, mf_import_constant(im->model, *tensor)));
  MF_PB_EACH (sparse, message, sparse_initializers) MF_TRY(import_sparse_initializer(im, scope, *sparse));
  if (!graph->owner && im->model->ir_version < MF_IR_PLAIN_INITIALIZERS) unlist_weights(graph);
  MF_TRY(import_nodes(im, scope, message->nodes, message->n_nodes));
  MF_PB_EACH (output, message, outputs) {
    MF_TRY(add_output(im, scope, (*output)->name, *output, &value));
    if (value->graph == graph) NEED(im, mf_import_annotation(value, *output));
  }
  return import_infos(im, scope, message->infos, message->n_infos);
}

static mf_status import_opsets(importer *im, Mf__Opset **opsets, size_t count, mf_opsets *out) {
  if (count > MF_MAX_OPSETS)
    return mf_fail(im->err, MF_ELIMIT, "more than %d opsets are imported", MF_MAX_OPSETS);
  for (size_t i = 0; i < count; i++) {
    const char *domain = mf_pb_domain(opsets[i]->domain);
    int64_t version = mf_pb_opset(opsets, count, domain);
    if (version < 0 || version > INT32_MAX)
      return REFUSE(im, opsets[i], "the opset version %" PRId64 " is impossible", version);
    bool listed = false;
    MF_EACH (opset, out) listed |= strcmp(opset->domain, domain) == 0;
    if (!listed) NEED(im, MF_PUSH(im->arena, out, (mf_opset){domain, (int)version}));
  }
  return MF_OK;
}

static mf_status import_function(importer *im, const Mf__Function *from) {
  mf_function *function = mf_function_new(im->model, mf_pb_domain(from->domain), mf_pb_text(from->name));
  mf_graph_origin *scope = function ? open_scope(im, function->body, NULL) : NULL;
  NEED(im, scope);
  function->overload = mf_pb_text(from->overload);
  function->origin = from;
  MF_TRY(import_opsets(im, from->opsets, from->n_opsets, &function->opsets));
  MF_PB_EACH (name, from, parameters)
    NEED(im, MF_PUSH(im->arena, &function->attrs, (mf_attr){.name = *name}));
  MF_PB_EACH (attribute, from, defaults) {
    mf_attr attr;
    MF_TRY(import_attribute(im, NULL, *attribute, &attr));
    NEED(im, MF_PUSH(im->arena, &function->attrs, attr));
  }
  mf_value *value;
  MF_PB_EACH (name, from, inputs) MF_TRY(add_input(im, scope, *name, from, &value));
  MF_TRY(import_nodes(im, scope, from->nodes, from->n_nodes));
  MF_PB_EACH (name, from, outputs) MF_TRY(add_output(im, scope, *name, from, &value));
  return import_infos(im, scope, from->infos, from->n_infos);
}

/* Training graphs stay outside the IR, and name the main graph's values. Each of those gets a use like an
 * output's that is not listed, so edits keep it and its name. Their own names are not given out again. */
static mf_status pin(importer *im, const char *name, mf_value **out) {
  mf_graph *graph = im->model->graph;
  *out = mf_origin_lookup(graph->origin, mf_pb_text(name));
  NEED(im,
       *out ? mf_graph_add_output(graph, *out) : mf_model_fresh_name(im->model, mf_pb_text(name)) != NULL);
  if (*out) graph->outputs.count--;
  return MF_OK;
}

static mf_status pin_names(importer *im, const Mf__Graph *graph) {
  if (!graph) return MF_OK;
  mf_value *value;
  MF_PB_EACH (output, graph, outputs) MF_TRY(pin(im, (*output)->name, &value));
  MF_PB_EACH (node, graph, nodes) {
    MF_PB_EACH (name, *node, inputs) MF_TRY(pin(im, *name, &value));
    MF_PB_EACH (name, *node, outputs) MF_TRY(pin(im, *name, &value));
    MF_PB_EACH (attribute, *node, attributes) MF_TRY(pin_names(im, (*attribute)->graph));
  }
  return MF_OK;
}

/* An initializer that training changes is no constant: it is marked as one that can be overridden. */
static mf_status pin_trained(importer *im, Mf__Entry **bindings, size_t count) {
  for (size_t i = 0; i < count; i++) {
    mf_value *value;
    MF_TRY(pin(im, bindings[i]->value, &value));
    MF_TRY(pin(im, bindings[i]->key, &value));
    if (value && value->initializer) value->is_input = true;
  }
  return MF_OK;
}

mf_status mf_import(mf_model *model, mf_error *err) {
  mf_source *source = model->origin;
  importer *im = &(importer){.model = model, .arena = &model->arena, .source = source, .err = err};
  MF_TRY(mf_import_tensors(model, err));
  const Mf__Model *from = source->message;
  if (!from->n_opsets && from->ir_version >= 3)
    return REFUSE(im, NULL, "the model imports no opset; it may be cut short (truncated)");
  model->ir_version = from->ir_version;
  MF_TRY(import_opsets(im, from->opsets, from->n_opsets, &model->opsets));
  MF_TRY(import_metadata(im, from->metadata, from->n_metadata, &model->metadata));
  MF_TRY(import_graph(im, model->graph, from->graph));
  MF_PB_EACH (function, from, functions)
    if (import_function(im, *function) != MF_OK)
      return mf_error_prefix(err, "function \"%s\"", mf_pb_text((*function)->name));
  MF_PB_EACH (training, from, trainings) {
    MF_TRY(pin_names(im, (*training)->algorithm));
    MF_TRY(pin_trained(im, (*training)->initialization_bindings, (*training)->n_initialization_bindings));
    MF_TRY(pin_trained(im, (*training)->update_bindings, (*training)->n_update_bindings));
  }
  source->node_count = model->nodes.count;
  source->value_count = model->values.count;
  NEED(im, !model->arena.failed);
  return mf_check_calls(model, err);
}

static void release(mf_model *model) { mf_externals_close(&((mf_source *)model->origin)->externals); }

mf_model *mf_source_model_new(void) {
  mf_model *model = mf_model_new();
  if (model && (model->origin = MF_NEW(&model->arena, mf_source, 1))) {
    model->release = release;
    return model;
  }
  mf_model_free(model);
  return NULL;
}
