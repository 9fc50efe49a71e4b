#include "import.h"

#include <malloc.h>

/* The domain of the stand-ins for nodes that cannot be imported, such as those with subgraphs. */
#define OPAQUE_DOMAIN "onnxruntime.opaque"

typedef struct {
  graph *from;
  bool keeps;
  mf_graph *to;
  mf_error err;
} importer;

#define TRY_MOONFUSE(im, call)                                                                               \
  do {                                                                                                       \
    if ((call) != MF_OK) return pass_on((im)->from->api, &(im)->err);                                        \
  } while (0)

/* ---- Attributes ---- */

/* Asked with no room, onnxruntime fails and says how much it needs. */
static OrtStatus *read_bytes(memory *from, const OrtOpAttr *attribute, OrtOpAttrType type, char **bytes,
                             size_t *size) {
  const OrtApi *api = from->api;
  succeeded(api, api->ReadOpAttr(attribute, type, NULL, 0, size));
  TRY(ALLOCATE(from, *size + 1, *bytes));
  return *size ? api->ReadOpAttr(attribute, type, *bytes, *size, size) : NULL;
}

/* The bytes are strings that follow each other, each with its NUL. */
static OrtStatus *list_strings(memory *from, const char *bytes, size_t size, mf_attribute *out) {
  const char **strings = NULL;
  TRY(ALLOCATE(from, size + 1, strings));
  out->values = strings;
  out->count = 0;
  for (const char *text = bytes; text < bytes + size; text += strlen(text) + 1) strings[out->count++] = text;
  if (out->kind == MF_ATTR_STRING) {
    strings[0] = bytes;
    out->count = 1;
  }
  return NULL;
}

/* A tensor attribute lies in *owner, which the caller releases. */
static OrtStatus *read_attribute(memory *from, const OrtOpAttr *attribute, mf_attribute *out,
                                 OrtValue **owner) {
  static const mf_attr_kind kinds[] = {
      [ORT_OP_ATTR_INT] = MF_ATTR_INT,       [ORT_OP_ATTR_INTS] = MF_ATTR_INTS,
      [ORT_OP_ATTR_FLOAT] = MF_ATTR_FLOAT,   [ORT_OP_ATTR_FLOATS] = MF_ATTR_FLOATS,
      [ORT_OP_ATTR_STRING] = MF_ATTR_STRING, [ORT_OP_ATTR_STRINGS] = MF_ATTR_STRINGS,
      [ORT_OP_ATTR_TENSOR] = MF_ATTR_TENSOR};
  const OrtApi *api = from->api;
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  TRY(api->OpAttr_GetName(attribute, &out->name));
  TRY(api->OpAttr_GetType(attribute, &type));
  if (type > ORT_OP_ATTR_TENSOR || !kinds[type]) return api->CreateStatus(ORT_NOT_IMPLEMENTED, out->name);
  out->kind = kinds[type];
  out->count = 1;
  if (type == ORT_OP_ATTR_TENSOR) {
    TRY(api->OpAttr_GetTensorAttributeAsOrtValue(attribute, owner));
    return get_tensor(api, *owner, &out->tensor);
  }

  char *bytes = NULL;
  size_t size = 0;
  TRY(read_bytes(from, attribute, type, &bytes, &size));
  if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) return list_strings(from, bytes, size, out);
  bool is_float = type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS;
  out->count = (int)(size / (is_float ? sizeof(float) : sizeof(int64_t)));
  out->values = bytes;
  return NULL;
}

/* onnxruntime fills in every default, also for the attributes that its ops have gained in later releases. At
 * 0, these mean what the op meant without them. */
static bool is_idle(const mf_attribute *attribute) {
  bool is_late = strcmp(attribute->name, "weight_prepacked") == 0 ||
                 strcmp(attribute->name, "sliding_window_cache") == 0;
  return is_late && attribute->kind == MF_ATTR_INT && *(const int64_t *)attribute->values == 0;
}

/* ---- Nodes ---- */

static OrtStatus *add_with_attributes(importer *im, graph_node *node, mf_node_spec spec, memory *scratch) {
  const OrtApi *api = scratch->api;
  size_t count = 0;
  const OrtOpAttr **given = NULL;
  mf_attribute *attributes = NULL;
  OrtValue **tensors = NULL;
  TRY(api->Node_GetNumAttributes(node->handle, &count));
  TRY(ALLOCATE(scratch, count, given));
  TRY(ALLOCATE(scratch, count, attributes));
  TRY(ALLOCATE(scratch, count, tensors));
  OrtStatus *status = count ? api->Node_GetAttributes(node->handle, given, count) : NULL;
  for (size_t i = 0; !status && i < count; i++) {
    mf_attribute *next = &attributes[spec.attribute_count];
    status = read_attribute(scratch, given[i], next, &tensors[i]);
    spec.attribute_count += !status && !is_idle(next);
  }
  spec.attributes = attributes;
  if (!status && mf_graph_new_node(im->to, &spec, &node->imported, &im->err) != MF_OK)
    status = pass_on(api, &im->err);
  for (size_t i = 0; i < count; i++) api->ReleaseValue(tensors[i]);
  return status;
}

/* Inner values get no sizes: onnxruntime has them from the file's annotations, which may be stale. */
static OrtStatus *adopt_outputs(importer *im, graph_node *node) {
  int64_t unknown[MF_MAX_RANK];
  for (int axis = 0; axis < MF_MAX_RANK; axis++) unknown[axis] = -1;
  for (int i = 0; i < node->output_count; i++) {
    graph_value *value = node->outputs[i];
    if (!value) continue;
    value->imported = mf_node_output_at(node->imported, i);
    mf_tensor_type type = {value->type.type, im->keeps ? -1 : value->type.rank, unknown, NULL};
    if (type.type) TRY_MOONFUSE(im, mf_value_declare(value->imported, &type, &im->err));
  }
  return NULL;
}

static OrtStatus *add_node(importer *im, graph_node *node, memory *scratch) {
  mf_value **inputs = NULL;
  const char **outputs = NULL;
  TRY(ALLOCATE(scratch, (size_t)node->input_count, inputs));
  TRY(ALLOCATE(scratch, (size_t)node->output_count, outputs));
  for (int i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i] ? node->inputs[i]->imported : NULL;
  for (int i = 0; i < node->output_count; i++) outputs[i] = node->outputs[i] ? node->outputs[i]->name : "";
  mf_node_spec spec = {.op = node->op,
                       .domain = node->domain,
                       .name = *node->name ? node->name : NULL,
                       .inputs = inputs,
                       .input_count = node->input_count,
                       .outputs = outputs,
                       .output_count = node->output_count};
  if (node->has_subgraphs || !succeeded(scratch->api, add_with_attributes(im, node, spec, scratch))) {
    spec.domain = OPAQUE_DOMAIN;
    TRY_MOONFUSE(im, mf_graph_new_node(im->to, &spec, &node->imported, &im->err));
  }
  return adopt_outputs(im, node);
}

/* ---- Weights ---- */

/* onnxruntime counts the references to a tensor, and a sequence holds one to each of its items. So a sequence
 * of one keeps a weight alive, uncopied, until the executor has packed it. */
typedef struct {
  const OrtApi *api;
  OrtValue *sequence;
} weight_keeper;

static void release_weight(void *context) {
  weight_keeper *keeper = context;
  keeper->api->ReleaseValue(keeper->sequence);
  free(keeper);
  malloc_trim(0); /* or malloc would keep the pages, while the packed weights take new ones */
}

/* NULL if that fails. */
static weight_keeper *keep_weight(const OrtApi *api, const OrtValue *elements) {
  weight_keeper *keeper = malloc(sizeof *keeper);
  if (!keeper) return NULL;
  *keeper = (weight_keeper){.api = api};
  if (succeeded(api, api->CreateValue(&elements, 1, ONNX_TYPE_SEQUENCE, &keeper->sequence))) return keeper;
  free(keeper);
  return NULL;
}

static OrtStatus *add_constant(importer *im, graph_value *value) {
  enum { MOST_ELEMENTS_COPIED = 4096 };
  const OrtApi *api = im->from->api;
  const OrtValue *elements = NULL;
  mf_tensor tensor;
  TRY(api->ValueInfo_GetInitializerValue(value->info, &elements));
  TRY(get_tensor(api, elements, &tensor));
  bool is_weight = mf_tensor_count(&tensor) > MOST_ELEMENTS_COPIED;
  weight_keeper *keeper = im->keeps && is_weight ? keep_weight(api, elements) : NULL;
  bool borrows = keeper || (is_weight && !im->keeps);
  mf_status status = mf_graph_new_constant(im->to, value->name, &tensor, borrows, &value->imported, &im->err);
  if (keeper && status == MF_OK)
    status = mf_value_hand_over(value->imported, release_weight, keeper, &im->err);
  if (keeper && status != MF_OK) release_weight(keeper);
  return status == MF_OK ? NULL : pass_on(api, &im->err);
}

/* ---- The graph ---- */

static OrtStatus *add_outer_value(importer *im, graph_value *value) {
  const value_type *given = &value->type;
  if (value->is_constant && given->type) return add_constant(im, value);
  mf_tensor_type type = {given->type, im->keeps ? -1 : given->rank, given->shape, given->names};
  TRY_MOONFUSE(im,
               mf_graph_new_input(im->to, value->name, type.type ? &type : NULL, &value->imported, &im->err));
  return NULL;
}

/* onnxruntime lists every domain that it knows. Only those in use are imported, so that rules choose the
 * versions of the others. */
static OrtStatus *start_model(importer *im, mf_model **out) {
  graph *g = im->from;
  size_t count = 0;
  const char **domains = NULL;
  int64_t *versions = NULL;
  TRY(g->api->Graph_GetNumOperatorSets(g->handle, &count));
  TRY(ALLOCATE(&g->memory, count, domains));
  TRY(ALLOCATE(&g->memory, count, versions));
  TRY(g->api->Graph_GetOperatorSets(g->handle, domains, versions, count));
  for (size_t i = 0; i < count && !*out; i++)
    if (!*domains[i]) TRY_MOONFUSE(im, mf_model_create((int)versions[i], out, &im->err));
  if (!*out) return g->api->CreateStatus(ORT_FAIL, "the graph does not import the standard domain");

  for (size_t i = 0; i < count; i++) {
    bool is_used = false;
    EACH_NODE (node, g) is_used |= strcmp(node->domain, domains[i]) == 0;
    if (is_used) TRY_MOONFUSE(im, mf_model_set_opset(*out, domains[i], (int)versions[i], &im->err));
  }
  return NULL;
}

OrtStatus *import_graph(graph *g, import_purpose purpose, mf_model **out) {
  importer im = {.from = g, .keeps = purpose == IMPORT_TO_KEEP};
  *out = NULL;
  TRY(start_model(&im, out));
  im.to = mf_model_graph(*out);
  EACH_VALUE (value, g)
    if (!value->producer) TRY(add_outer_value(&im, value));
  EACH_NODE (node, g) {
    memory scratch = {.api = g->api};
    OrtStatus *status = add_node(&im, node, &scratch);
    memory_free(&scratch);
    TRY(status);
  }
  EACH_VALUE (value, g)
    if (value->is_output && value->producer)
      TRY_MOONFUSE(&im, mf_graph_new_output(im.to, value->imported, &im.err));
  TRY_MOONFUSE(&im, mf_model_infer(*out, &im.err));
  EACH_NODE (node, g) node->traits = mf_node_traits(node->imported);
  return NULL;
}
