#include "graph.h"

static bool holds_numbers(ONNXTensorElementDataType type) {
  return type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && type != ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64 &&
         type != ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128 && (int)type <= MF_INT2;
}

static OrtStatus *read_type(const OrtApi *api, const OrtValueInfo *value, value_type *out) {
  *out = (value_type){.rank = -1};
  const OrtTypeInfo *any = NULL;
  const OrtTensorTypeAndShapeInfo *tensor = NULL;
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  if (!succeeded(api, api->GetValueInfoTypeInfo(value, &any)) || !any) return NULL;
  TRY(api->GetOnnxTypeFromTypeInfo(any, &kind));
  if (kind != ONNX_TYPE_TENSOR) return NULL;
  TRY(api->CastTypeInfoToTensorInfo(any, &tensor));

  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  size_t rank = 0;
  TRY(api->GetTensorElementType(tensor, &type));
  TRY(api->GetDimensionsCount(tensor, &rank));
  if (!holds_numbers(type) || rank > MF_MAX_RANK) return NULL;
  out->type = (mf_type)type;
  if (!api->TensorTypeAndShape_HasShape(tensor)) return NULL;
  out->rank = (int)rank;
  TRY(api->GetDimensions(tensor, out->shape, rank));
  TRY(api->GetSymbolicDimensions(tensor, out->names, rank));
  for (size_t axis = 0; axis < rank; axis++)
    if (out->names[axis] && !*out->names[axis]) out->names[axis] = NULL;
  return NULL;
}

OrtStatus *copy_type(memory *from, const value_type *type, value_type *out) {
  *out = *type;
  for (int axis = 0; axis < type->rank; axis++)
    if (type->names[axis]) TRY(copy_text(from, type->names[axis], &out->names[axis]));
  for (int i = 0; i < type->element_count; i++) TRY(copy_text(from, type->elements[i], &out->elements[i]));
  return NULL;
}

static graph_value *graph_find(graph *g, const char *name) {
  ENTRY *found = NULL;
  return hsearch_r((ENTRY){(char *)name, NULL}, FIND, &found, &g->value_named) ? found->data : NULL;
}

/* Finds the value, or adds it. */
static OrtStatus *read_value(graph *g, const OrtValueInfo *info, graph_value **out) {
  const OrtApi *api = g->api;
  const char *name = NULL;
  if (!info) return NULL;
  TRY(api->GetValueInfoName(info, &name));
  if ((*out = graph_find(g, name))) return NULL;
  graph_value *value = *out = &g->values[g->value_count++];
  *value = (graph_value){.info = info, .name = name};
  if (!hsearch_r((ENTRY){(char *)name, value}, ENTER, &(ENTRY *){0}, &g->value_named))
    return out_of_memory(api);
  TRY(api->ValueInfo_IsConstantInitializer(info, &value->is_constant));
  TRY(api->ValueInfo_IsGraphOutput(info, &value->is_output));
  return read_type(api, info, &value->type);
}

OrtStatus *read_node_ports(memory *from, const OrtNode *node, value_infos *inputs, value_infos *outputs) {
  const OrtApi *api = from->api;
  size_t named = 0, implicit = 0;
  TRY(api->Node_GetNumInputs(node, &named));
  TRY(api->Node_GetNumImplicitInputs(node, &implicit));
  TRY(api->Node_GetNumOutputs(node, &outputs->count));
  inputs->count = named + implicit;
  TRY(ALLOCATE(from, inputs->count + outputs->count, inputs->items));
  outputs->items = inputs->items + inputs->count;
  TRY(api->Node_GetInputs(node, inputs->items, named));
  if (implicit) TRY(api->Node_GetImplicitInputs(node, inputs->items + named, implicit));
  return api->Node_GetOutputs(node, outputs->items, outputs->count);
}

static OrtStatus *read_node(graph *g, graph_node *node, value_infos inputs, value_infos outputs) {
  const OrtApi *api = g->api;
  size_t subgraphs = 0;
  TRY(api->Node_GetName(node->handle, &node->name));
  TRY(api->Node_GetDomain(node->handle, &node->domain));
  TRY(api->Node_GetOperatorType(node->handle, &node->op));
  TRY(api->Node_GetNumSubgraphs(node->handle, &subgraphs));
  node->has_subgraphs = subgraphs > 0;
  node->input_count = (int)inputs.count;
  node->output_count = (int)outputs.count;
  TRY(ALLOCATE(&g->memory, inputs.count + outputs.count, node->inputs));
  node->outputs = node->inputs + inputs.count;

  for (size_t i = 0; i < inputs.count; i++) {
    TRY(read_value(g, inputs.items[i], &node->inputs[i]));
    if (!node->inputs[i]) continue;
    node->inputs[i]->reader = node;
    node->inputs[i]->reader_count++;
  }
  for (size_t i = 0; i < outputs.count; i++) {
    TRY(read_value(g, outputs.items[i], &node->outputs[i]));
    if (node->outputs[i]) node->outputs[i]->producer = node;
  }
  return NULL;
}

OrtStatus *graph_read(const OrtApi *api, const OrtGraph *handle, graph *out) {
  *out = (graph){.api = api, .handle = handle, .memory.api = api};
  size_t count = 0, most_values = 0;
  const OrtNode **nodes = NULL;
  value_infos *inputs = NULL, *outputs = NULL;
  TRY(api->Graph_GetNumNodes(handle, &count));
  TRY(ALLOCATE(&out->memory, count, nodes));
  TRY(ALLOCATE(&out->memory, count, inputs));
  TRY(ALLOCATE(&out->memory, count, outputs));
  TRY(ALLOCATE(&out->memory, count, out->nodes));
  TRY(api->Graph_GetNodes(handle, nodes, count));
  for (size_t i = 0; i < count; i++) {
    TRY(read_node_ports(&out->memory, nodes[i], &inputs[i], &outputs[i]));
    most_values += inputs[i].count + outputs[i].count;
  }

  TRY(ALLOCATE(&out->memory, most_values, out->values));
  if (!hcreate_r(2 * most_values, &out->value_named)) return out_of_memory(api);
  for (size_t i = 0; i < count; i++) {
    out->nodes[i].handle = nodes[i];
    TRY(read_node(out, &out->nodes[i], inputs[i], outputs[i]));
  }
  out->node_count = (int)count;
  return NULL;
}

void graph_free(graph *g) {
  hdestroy_r(&g->value_named);
  memory_free(&g->memory);
}
