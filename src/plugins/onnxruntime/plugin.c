/* A custom-op library for onnxruntime: runs moonfuse.SDPA on moonfuse's kernel and onnxruntime's threads.
 * The kernel reads onnxruntime's inputs and writes its outputs where they are; nothing here copies a tensor.
 */
#include "plugin.h"

#include <pthread.h>
#include <stdio.h>

/* onnxruntime 1.17 brought KernelContext_ParallelFor, the newest call that is used here. */
enum { API_VERSION = 17 };
enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, INPUTS };

/* One is registered for each element type. */
typedef struct {
  OrtCustomOp base;
  const OrtApi *api;
  ONNXTensorElementDataType type;
} typed_op;

static const typed_op *typed(const OrtCustomOp *op) { return (const typed_op *)op; }

/* One node of a session. Runs may share it, so it never changes. */
typedef struct {
  const OrtApi *api;
  mf_sdpa_args attributes;
  bool usual_scale, from_end;
  int threads;
} kernel;

/* ---- Attributes ---- */

typedef struct {
  const OrtApi *api;
  const OrtKernelInfo *info;
  char fault[128]; /* the last, or empty */
} attribute_reader;

/* Whether the node has an attribute of this name, of any type. Only the text of the failure tells an absent
 * attribute from one that is no integer. */
static bool has_attribute(const attribute_reader *reader, const char *name) {
  OrtStatus *status = reader->api->KernelInfoGetAttribute_int64(reader->info, name, &(int64_t){0});
  bool has_other_type = status && strstr(reader->api->GetErrorMessage(status), "don't match");
  return succeeded(reader->api, status) || has_other_type;
}

/* Returns whether the attribute was read. */
static bool check_read(attribute_reader *reader, OrtStatus *status, const char *name, const char *wanted) {
  if (succeeded(reader->api, status)) return true;
  if (has_attribute(reader, name))
    snprintf(reader->fault, sizeof reader->fault, "moonfuse.SDPA: %s must be %s", name, wanted);
  return false;
}

static bool read_float(attribute_reader *reader, const char *name, double *out) {
  float value = 0;
  OrtStatus *status = reader->api->KernelInfoGetAttribute_float(reader->info, name, &value);
  if (!check_read(reader, status, name, "a float")) return false;
  *out = value;
  return true;
}

static int64_t read_int(attribute_reader *reader, const char *name) {
  int64_t value = 0;
  check_read(reader, reader->api->KernelInfoGetAttribute_int64(reader->info, name, &value), name,
             "an integer");
  return value;
}

/* The place of a string attribute among `choices`, which end at NULL; 0 if it is absent. */
static int read_choice(attribute_reader *reader, const char *name, const char *wanted,
                       const char *const *choices) {
  char text[16] = "";
  size_t size = sizeof text;
  OrtStatus *status = reader->api->KernelInfoGetAttribute_string(reader->info, name, text, &size);
  if (!check_read(reader, status, name, wanted)) return 0;
  for (int i = 0; choices[i]; i++)
    if (strcmp(text, choices[i]) == 0) return i;
  snprintf(reader->fault, sizeof reader->fault, "moonfuse.SDPA: %s must be %s", name, wanted);
  return 0;
}

/* onnxruntime gives a custom op no way to list a node's attributes, only to ask for one by name. So this asks
 * for those that would change the result: the executor's, and those of the other attention ops. */
static void refuse_unknown_attributes(attribute_reader *reader) {
  static const char *const unknown[] = {
      /* moonfuse's executor */
      "score", "keep", "weights", "head_count", "mask_type",
      /* ONNX's Attention and FlexAttention */
      "is_causal", "q_num_heads", "kv_num_heads", "qk_matmul_output_mode", "softmax_precision", "score_mod",
      "mask_mod", "prob_mod", "left_window_size", "right_window_size",
      /* onnxruntime's */
      "num_heads", "unidirectional", "mask_filter_value", "local_window_size", "do_rotary",
      "rotary_interleaved", "rotary_embedding_dim", "smooth_softmax", "qk_output", "qkv_hidden_sizes",
      /* PyTorch's and FlashAttention's */
      "dropout_p", "enable_gqa", "softmax_scale", "window_size", "sliding_window", "alibi_slopes", "sinks"};
  for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++)
    if (has_attribute(reader, unknown[i]))
      snprintf(reader->fault, sizeof reader->fault,
               "moonfuse.SDPA: the plugin does not know the attribute %s", unknown[i]);
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                                void **out) {
  (void)op;
  kernel node = {.api = api, .attributes = mf_sdpa_defaults(), .threads = most_session_threads()};
  attribute_reader reader = {.api = api, .info = info};
  node.usual_scale = !read_float(&reader, "scale", &node.attributes.scale);
  read_float(&reader, "softcap", &node.attributes.softcap);
  read_float(&reader, "mask_fill", &node.attributes.mask_fill);
  node.attributes.causal = read_int(&reader, "causal") != 0;
  node.attributes.offset = read_int(&reader, "offset");
  node.attributes.window = read_int(&reader, "window");
  node.from_end = read_choice(&reader, "align", "start or end", (const char *[]){"start", "end", NULL}) == 1;
  node.attributes.dead_row = (mf_dead_row)read_choice(&reader, "dead_row", "nan, zero or runtime",
                                                      (const char *[]){"nan", "zero", "runtime", NULL});
  refuse_unknown_attributes(&reader);
  if (*reader.fault) return api->CreateStatus(ORT_INVALID_ARGUMENT, reader.fault);

  *out = malloc(sizeof node);
  if (!*out) return api->CreateStatus(ORT_FAIL, "moonfuse.SDPA: out of memory");
  memcpy(*out, &node, sizeof node);
  return NULL;
}

/* ---- Running ---- */

static OrtStatus *make_output(const OrtApi *api, OrtKernelContext *context, size_t index,
                              const mf_tensor *layout, mf_tensor *out) {
  mf_tensor output = *layout;
  TRY(get_output(api, context, index, &output));
  if (output.type) *out = output;
  return NULL;
}

static OrtStatus *compute(void *state, OrtKernelContext *context) {
  const kernel *node = state;
  const OrtApi *api = node->api;
  mf_sdpa_args args = node->attributes;
  mf_tensor *inputs[INPUTS] = {&args.q, &args.k, &args.v, &args.mask, &args.past_key, &args.past_value};
  mf_tensor *outputs[MF_SDPA_OUTPUTS] = {&args.y, &args.logsumexp, &args.present_key, &args.present_value};
  size_t input_count = 0, output_count = 0;
  TRY(api->KernelContext_GetInputCount(context, &input_count));
  TRY(api->KernelContext_GetOutputCount(context, &output_count));

  for (size_t i = 0; i < input_count && i < INPUTS; i++) TRY(get_input(api, context, i, inputs[i]));
  if (node->usual_scale) args.scale = mf_sdpa_usual_scale(&args);

  mf_error err;
  mf_tensor layouts[MF_SDPA_OUTPUTS];
  if (mf_sdpa_outputs(&args, layouts, &err) != MF_OK) return pass_on(api, &err);
  if (node->from_end) args.offset += mf_sdpa_end_offset(&args);
  for (size_t i = 0; i < output_count && i < MF_SDPA_OUTPUTS; i++)
    TRY(make_output(api, context, i, &layouts[i], outputs[i]));

  session_threads threads;
  return mf_sdpa(&args, borrow_threads(&threads, api, context, node->threads), &err) == MF_OK
             ? NULL
             : pass_on(api, &err);
}

/* ---- Shape inference ---- */

typedef struct {
  ONNXTensorElementDataType type;
  int64_t sizes[4];
  const char *names[4];
  bool known; /* to have rank 4 */
} symbolic_shape;

static OrtStatus *read_shape(const OrtApi *api, const OrtShapeInferContext *context, size_t input,
                             symbolic_shape *out) {
  OrtTensorTypeAndShapeInfo *info = NULL; /* the context keeps it */
  size_t rank = 0;
  TRY(api->ShapeInferContext_GetInputTypeShape(context, input, &info));
  TRY(api->GetDimensionsCount(info, &rank));
  out->known = rank == 4;
  if (!out->known) return NULL;
  TRY(api->GetTensorElementType(info, &out->type));
  TRY(api->GetDimensions(info, out->sizes, rank));
  return api->GetSymbolicDimensions(info, out->names, rank);
}

static OrtStatus *write_shape(const OrtApi *api, const OrtShapeInferContext *context,
                              OrtTensorTypeAndShapeInfo *info, symbolic_shape *shape) {
  TRY(api->SetTensorElementType(info, shape->type));
  TRY(api->SetDimensions(info, shape->sizes, 4));
  TRY(api->SetSymbolicDimensions(info, shape->names, 4));
  return api->ShapeInferContext_SetOutputTypeShape(context, MF_SDPA_Y, info);
}

/* Only the result gets a shape: the API can say neither "past + new" nor that a size is unknown.
 * `op` is the first that was registered, whatever the node's type. */
static OrtStatus *infer_shape(const OrtCustomOp *op, OrtShapeInferContext *context) {
  const OrtApi *api = typed(op)->api;
  symbolic_shape y, v;
  TRY(read_shape(api, context, Q, &y));
  TRY(read_shape(api, context, V, &v));
  if (!y.known || !v.known) return NULL;
  y.sizes[3] = v.sizes[3];
  y.names[3] = v.names[3];
  for (int axis = 0; axis < 4; axis++)
    if (y.sizes[axis] < 0 && !*y.names[axis]) return NULL;

  OrtTensorTypeAndShapeInfo *info = NULL;
  TRY(api->CreateTensorTypeAndShapeInfo(&info));
  OrtStatus *status = write_shape(api, context, info, &y);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return status;
}

/* Before 1.24, onnxruntime crashes on a node that skips an input if its op infers shapes. */
static bool can_infer_shapes(const OrtApiBase *base) {
  return strverscmp(base->GetVersionString(), "1.24") >= 0;
}

/* ---- The op's signature ---- */

#define CONSTANT(type, name, value)                                                                          \
  static type name(const OrtCustomOp *op) {                                                                  \
    (void)op;                                                                                                \
    return value;                                                                                            \
  }
CONSTANT(const char *, op_name, "SDPA")
CONSTANT(const char *, provider, "CPUExecutionProvider")
CONSTANT(size_t, count_inputs, INPUTS)
CONSTANT(size_t, count_outputs, MF_SDPA_OUTPUTS)

static ONNXTensorElementDataType input_type(const OrtCustomOp *op, size_t index) {
  return index == MASK ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED : typed(op)->type;
}

static ONNXTensorElementDataType output_type(const OrtCustomOp *op, size_t index) {
  return index == MF_SDPA_LOGSUMEXP ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT : typed(op)->type;
}

static OrtCustomOpInputOutputCharacteristic input_kind(const OrtCustomOp *op, size_t index) {
  (void)op;
  return index <= V ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
}

static OrtCustomOpInputOutputCharacteristic output_kind(const OrtCustomOp *op, size_t index) {
  (void)op;
  return index == MF_SDPA_Y ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
}

static OrtMemType input_memory(const OrtCustomOp *op, size_t index) {
  (void)op, (void)index;
  return OrtMemTypeDefault;
}

/* ---- Registering ---- */

/* The domain and its ops must outlive each session that has them, and onnxruntime never says when the last is
 * gone. So they are made once, and the library is linked never to be unloaded. */
static pthread_mutex_t domain_lock = PTHREAD_MUTEX_INITIALIZER;
static OrtCustomOpDomain *domain;
static typed_op ops[] = {{.type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
                         {.type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16}};

static OrtStatus *make_domain(const OrtApiBase *base, const OrtApi *api) {
  OrtCustomOpDomain *made = NULL;
  OrtStatus *status = api->CreateCustomOpDomain("moonfuse", &made);
  for (size_t i = 0; !status && i < sizeof ops / sizeof *ops; i++) {
    ops[i].api = api;
    ops[i].base = (OrtCustomOp){.version = API_VERSION,
                                .GetName = op_name,
                                .GetExecutionProviderType = provider,
                                .GetInputTypeCount = count_inputs,
                                .GetInputType = input_type,
                                .GetInputCharacteristic = input_kind,
                                .GetInputMemoryType = input_memory,
                                .GetOutputTypeCount = count_outputs,
                                .GetOutputType = output_type,
                                .GetOutputCharacteristic = output_kind,
                                .InferOutputShapeFn = can_infer_shapes(base) ? infer_shape : NULL,
                                .CreateKernelV2 = create_kernel,
                                .KernelComputeV2 = compute,
                                .KernelDestroy = free};
    status = api->CustomOpDomain_Add(made, &ops[i].base);
  }
  if (status)
    api->ReleaseCustomOpDomain(made);
  else
    domain = made;
  return status;
}

OrtStatus *get_custom_op_domain(const OrtApiBase *base, const OrtApi *api, OrtCustomOpDomain **out) {
  pthread_mutex_lock(&domain_lock);
  OrtStatus *status = domain ? NULL : make_domain(base, api);
  *out = domain;
  pthread_mutex_unlock(&domain_lock);
  return status;
}

MF_API OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  const OrtApi *api = base->GetApi(API_VERSION);
  if (!api)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "moonfuse's plugin needs onnxruntime 1.17 or newer");
  OrtCustomOpDomain *ops_domain = NULL;
  TRY(get_custom_op_domain(base, api, &ops_domain));
  return api->AddCustomOpDomain(options, ops_domain);
}
