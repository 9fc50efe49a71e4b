/* Tensors, attributes, nodes and graphs, from the IR to messages. */
#include "onnx/export.h"
#include "onnx/tensor_data.h"

static bool is_sparse(const mf_constant *constant) {
  return constant->origin &&
         ((const ProtobufCMessage *)constant->origin)->descriptor == &mf__sparse_tensor__descriptor;
}

/* A NULL name leaves the tensor the one that it had. */
static Mf__Tensor *export_tensor(mf_exporter *ex, const mf_constant *constant, char *name) {
  if (is_sparse(constant) || (!constant->origin && !constant->data && !constant->source)) {
    ex->fault = "a constant whose values cannot be read was copied to a new place";
    return NULL;
  }
  Mf__Tensor *tensor = MF_PB_COPY(ex->arena, tensor, constant->origin);
  if (!tensor) return NULL;
  if (name) tensor->name = name;
  if (constant->origin) return tensor;
  tensor->n_dims = (size_t)constant->rank;
  tensor->dims = (int64_t *)constant->shape;
  tensor->has_type = true;
  tensor->type = (int32_t)constant->type;
  tensor->has_raw = !constant->source;
  tensor->raw = constant->source ? (ProtobufCBinaryData){0, (uint8_t *)constant} /* see mf_computed_by */
                                 : (ProtobufCBinaryData){mf_stored_bytes(tensor), (uint8_t *)constant->data};
  return tensor;
}

/* ---- Attributes ---- */

static ProtobufCBinaryData bytes_of(const char *text) {
  return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

static void export_plain_value(mf_exporter *ex, const mf_attr *attr, Mf__Attribute *out) {
  switch (attr->kind) {
  case MF_ATTR_FLOAT: out->has_f = true, out->f = attr->f; break;
  case MF_ATTR_INT: out->has_i = true, out->i = attr->i; break;
  case MF_ATTR_STRING: out->has_s = true, out->s = bytes_of(attr->s); break;
  case MF_ATTR_FLOATS: out->n_floats = (size_t)attr->count, out->floats = (float *)attr->floats; break;
  case MF_ATTR_INTS: out->n_ints = (size_t)attr->count, out->ints = (int64_t *)attr->ints; break;
  case MF_ATTR_STRINGS:
    for (int i = 0; i < attr->count; i++)
      (void)MF_PB_ADD(ex->arena, out, strings, bytes_of(attr->strings[i]));
    break;
  case MF_ATTR_TENSOR: out->tensor = export_tensor(ex, attr->tensor, NULL); break;
  case MF_ATTR_TENSORS:
    for (int i = 0; i < attr->count; i++)
      MF_EXPORT_ADD(ex, out, tensors, export_tensor(ex, attr->tensors[i], NULL));
    break;
  default: break;
  }
}

Mf__Attribute *mf_export_attribute(mf_exporter *ex, const mf_attr *attr) {
  Mf__Attribute *out = MF_PB_COPY(ex->arena, attribute, attr->origin);
  if (!out) return NULL;
  out->name = mf_export_text(attr->name, out->name);
  if (!attr->origin) {
    out->has_kind = true;
    out->kind = (int32_t)attr->kind;
  }
  if (attr->ref) {
    out->ref = (char *)attr->ref;
  } else if (attr->kind == MF_ATTR_GRAPH) {
    out->graph = mf_export_graph(ex, attr->graph);
  } else if (attr->kind == MF_ATTR_GRAPHS) {
    out->n_graphs = 0;
    for (int i = 0; i < attr->count; i++)
      MF_EXPORT_ADD(ex, out, graphs, mf_export_graph(ex, attr->graphs[i]));
  } else if (!attr->origin) {
    export_plain_value(ex, attr, out);
  }
  return out;
}

/* ---- Nodes ---- */

static bool entry_is(const Mf__Entry *entry, mf_property property) {
  const char *value = mf_pb_text(entry->value);
  return strcmp(mf_pb_text(entry->key), property.key) == 0 &&
         (value == property.value || strcmp(value, property.value) == 0);
}

/* The list comes in holding the file's entries. */
void mf_export_metadata(mf_exporter *ex, const mf_properties *properties, Mf__Entry ***entries,
                        size_t *count) {
  bool is_same = *count == (size_t)properties->count;
  for (size_t i = 0; is_same && i < *count; i++) is_same = entry_is((*entries)[i], properties->items[i]);
  if (is_same) return;
  *count = 0;
  MF_EACH (property, properties) mf_pb_add_entry(ex->arena, entries, count, property->key, property->value);
}

static void note_domain(mf_exporter *ex, const char *domain) {
  MF_EACH (known, &ex->domains)
    if (strcmp(*known, domain) == 0) return;
  if (ex->domains.count <= MF_MAX_OPSETS) (void)MF_PUSH(ex->arena, &ex->domains, domain);
}

static Mf__Node *new_node(mf_exporter *ex, const mf_node *node, const char *domain) {
  mf_exported_node *out = mf_arena_take(ex->arena, 1, sizeof *out);
  if (!out) return NULL;
  *out = (mf_exported_node){MF__NODE__INIT, node};
  if (node && node->origin) out->message = *(const Mf__Node *)node->origin;
  out->message.domain = mf_export_domain(domain, out->message.domain);
  out->message.n_inputs = out->message.n_outputs = out->message.n_attributes = 0;
  note_domain(ex, domain);
  return &out->message;
}

/* What the operand that the file called `name` is called now. */
static char *operand_name(const Mf__Node *was, const Mf__Node *now, char *name) {
  for (size_t i = 0; name && i < was->n_inputs && i < now->n_inputs; i++)
    if (strcmp(was->inputs[i], name) == 0) return now->inputs[i];
  for (size_t i = 0; name && i < was->n_outputs && i < now->n_outputs; i++)
    if (strcmp(was->outputs[i], name) == 0) return now->outputs[i];
  return name;
}

/* A device configuration names the operands that it shards. */
static void export_placements(mf_exporter *ex, const Mf__Node *was, Mf__Node *out) {
  out->n_placements = 0;
  MF_PB_EACH (old, was, placements) {
    Mf__Placement *placement = MF_PB_COPY(ex->arena, placement, *old);
    if (!placement) return;
    placement->n_shardings = 0;
    MF_PB_EACH (old_sharding, *old, shardings) {
      Mf__Sharding *sharding = MF_PB_COPY(ex->arena, sharding, *old_sharding);
      if (sharding) sharding->tensor = operand_name(was, out, sharding->tensor);
      MF_EXPORT_ADD(ex, placement, shardings, sharding);
    }
    MF_EXPORT_ADD(ex, out, placements, placement);
  }
}

static Mf__Node *export_node(mf_exporter *ex, const mf_node *node) {
  Mf__Node *out = new_node(ex, node, node->domain);
  if (!out) return NULL;
  bool calls_defined = node->function && node->function->definition && !ex->shallow;
  out->op_type = (char *)(calls_defined ? mf_export_defined(ex, node->function) : node->op_type);
  out->overload = calls_defined ? NULL : mf_export_text(node->overload, out->overload);
  for (int i = 0; i < node->input_count; i++)
    MF_EXPORT_ADD(ex, out, inputs, mf_export_name(ex, node->inputs[i].value));
  for (int i = 0; i < node->output_count; i++)
    MF_EXPORT_ADD(ex, out, outputs, mf_export_name(ex, node->outputs[i]));
  MF_EACH (attr, &node->attrs) MF_EXPORT_ADD(ex, out, attributes, mf_export_attribute(ex, attr));
  if (node->origin) export_placements(ex, node->origin, out);
  if (ex->anonymous) return out;
  out->name = mf_export_text(node->name, out->name);
  out->doc = (char *)node->doc;
  mf_export_metadata(ex, &node->metadata, &out->metadata, &out->n_metadata);
  return out;
}

Mf__Node *mf_export_node_alone(const mf_node *node, mf_arena *arena) {
  mf_exporter ex = {.arena = arena, .shallow = true};
  Mf__Node *out = export_node(&ex, node);
  return arena->failed ? NULL : out;
}

/* ---- Graphs ---- */

static Mf__Node *constant_node(mf_exporter *ex, const mf_value *value) {
  Mf__Node *out = new_node(ex, NULL, "");
  if (!out) return NULL;
  out->op_type = "Constant";
  MF_EXPORT_ADD(ex, out, outputs, mf_export_name(ex, value));
  mf_attr attr = {.name = "value", .kind = MF_ATTR_TENSOR, .tensor = value->initializer};
  MF_EXPORT_ADD(ex, out, attributes, mf_export_attribute(ex, &attr));
  return out;
}

static Mf__SparseTensor *sparse_initializer(mf_exporter *ex, const mf_value *value) {
  Mf__SparseTensor *sparse = MF_PB_COPY(ex->arena, sparse_tensor, value->initializer->origin);
  if (!sparse || !(sparse->values = MF_PB_COPY(ex->arena, tensor, sparse->values))) return NULL;
  sparse->values->name = mf_export_name(ex, value);
  return sparse;
}

static void export_initializer(mf_exporter *ex, const mf_value *value, Mf__Graph *out) {
  bool is_new = value->id >= ex->source->value_count && !value->is_input;
  if (is_sparse(value->initializer) && (value->graph->owner || !value->graph->function))
    MF_EXPORT_ADD(ex, out, sparse_initializers, sparse_initializer(ex, value));
  else if (is_new && (value->graph->function || ex->initializers_are_inputs))
    MF_EXPORT_ADD(ex, out, nodes, constant_node(ex, value));
  else
    MF_EXPORT_ADD(ex, out, initializers, export_tensor(ex, value->initializer, mf_export_name(ex, value)));
}

/* For a function's body, only the nodes and value_info are filled. */
Mf__Graph *mf_export_graph(mf_exporter *ex, const mf_graph *graph) {
  const mf_graph_origin *origin = graph->origin;
  Mf__Graph *out = MF_PB_COPY(ex->arena, graph, origin ? origin->message : NULL);
  if (!out) return NULL;
  out->name = origin || *graph->name ? mf_export_text(graph->name, out->name) : "graph";
  out->n_nodes = out->n_initializers = out->n_sparse_initializers = 0;
  if (ex->shallow) return out;
  MF_EACH (initializer, &graph->initializers)
    if (!(*initializer)->removed) export_initializer(ex, *initializer, out);
  MF_EACH_NODE (node, graph) MF_EXPORT_ADD(ex, out, nodes, export_node(ex, node));
  mf_export_annotations(ex, graph, out);
  return out;
}
