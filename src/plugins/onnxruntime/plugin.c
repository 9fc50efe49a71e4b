/* A custom-op library for onnxruntime: runs moonfuse.SDPA on moonfuse's kernel and onnxruntime's threads.
 * The kernel reads onnxruntime's inputs and writes its outputs where they are; nothing here copies a tensor.
 */
#include "moonfuse.h"

#include <onnxruntime_c_api.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

/* onnxruntime 1.17 brought KernelContext_ParallelFor, the newest call that is used here. */
enum { API_VERSION = 17 };
enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, INPUTS };

#define TRY(call)                                                                                            \
  do {                                                                                                       \
    OrtStatus *failure = (call);                                                                             \
    if (failure) return failure;                                                                             \
  } while (0)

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

/* onnxruntime reports an absent attribute as a failure. */
static bool found(const OrtApi *api, OrtStatus *status) {
  if (!status) return true;
  api->ReleaseStatus(status);
  return false;
}

static bool read_float(const OrtApi *api, const OrtKernelInfo *info, const char *name, double *out) {
  float value = 0;
  if (!found(api, api->KernelInfoGetAttribute_float(info, name, &value))) return false;
  *out = value;
  return true;
}

static bool read_int(const OrtApi *api, const OrtKernelInfo *info, const char *name, int64_t *out) {
  return found(api, api->KernelInfoGetAttribute_int64(info, name, out));
}

/* The place of a string attribute among `choices`, which end at NULL: 0 if it is absent, -1 if it is none. */
static int read_choice(const OrtApi *api, const OrtKernelInfo *info, const char *name,
                       const char *const *choices) {
  char text[16] = "";
  size_t size = 0;
  if (!found(api, api->KernelInfoGetAttribute_string(info, name, NULL, &size))) return 0;
  if (size > sizeof text || !found(api, api->KernelInfoGetAttribute_string(info, name, text, &size)))
    return -1;
  for (int i = 0; choices[i]; i++)
    if (strcmp(text, choices[i]) == 0) return i;
  return -1;
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                                void **out) {
  (void)op;
  kernel node = {.api = api, .attributes = mf_sdpa_defaults()};
  int64_t causal = 0;
  node.usual_scale = !read_float(api, info, "scale", &node.attributes.scale);
  read_float(api, info, "softcap", &node.attributes.softcap);
  read_float(api, info, "mask_fill", &node.attributes.mask_fill);
  read_int(api, info, "causal", &causal);
  read_int(api, info, "offset", &node.attributes.offset);
  read_int(api, info, "window", &node.attributes.window);
  node.attributes.causal = causal != 0;

  int align = read_choice(api, info, "align", (const char *[]){"start", "end", NULL});
  int dead_row = read_choice(api, info, "dead_row", (const char *[]){"nan", "zero", "runtime", NULL});
  if (align < 0) return api->CreateStatus(ORT_INVALID_ARGUMENT, "moonfuse.SDPA: align must be start or end");
  if (dead_row < 0)
    return api->CreateStatus(ORT_INVALID_ARGUMENT, "moonfuse.SDPA: dead_row must be nan, zero or runtime");
  node.from_end = align == 1;
  node.attributes.dead_row = (mf_dead_row)dead_row;

  /* onnxruntime does not say how many threads a session has, but more than this would not help. */
  cpu_set_t allowed;
  node.threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;

  *out = malloc(sizeof node);
  if (!*out) return api->CreateStatus(ORT_FAIL, "moonfuse.SDPA: out of memory");
  memcpy(*out, &node, sizeof node);
  return NULL;
}

/* ---- Threads ---- */

typedef struct {
  const kernel *node;
  const OrtKernelContext *context;
} lender;

typedef struct {
  void (*task)(void *data, size_t index);
  void *data;
  size_t count;
  atomic_size_t next;
} task_queue;

static void drain(void *context, size_t worker) {
  (void)worker;
  task_queue *queue = context;
  for (size_t index; (index = queue->next++) < queue->count;) queue->task(queue->data, index);
}

/* onnxruntime would deal the tasks out in fixed shares, but they differ in size; so its threads share a
 * queue. */
static void run_on_session_threads(void *context, size_t count, void (*task)(void *data, size_t index),
                                   void *data) {
  const lender *from = context;
  const OrtApi *api = from->node->api;
  task_queue queue = {task, data, count, 0};
  size_t workers = count < (size_t)from->node->threads ? count : (size_t)from->node->threads;
  if (!found(api, api->KernelContext_ParallelFor(from->context, drain, workers, 0, &queue))) drain(&queue, 0);
}

/* ---- Running ---- */

static OrtStatus *read_layout(const OrtApi *api, const OrtTensorTypeAndShapeInfo *info, mf_tensor *out) {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  size_t rank = 0;
  TRY(api->GetTensorElementType(info, &type));
  TRY(api->GetDimensionsCount(info, &rank));
  if (rank > MF_MAX_RANK)
    return api->CreateStatus(ORT_INVALID_ARGUMENT, "moonfuse.SDPA: an input has too many axes");
  int64_t shape[MF_MAX_RANK];
  TRY(api->GetDimensions(info, shape, rank));
  *out = mf_tensor_over(NULL, (mf_type)type, (int)rank, shape);
  return NULL;
}

/* Leaves an absent input as it is. */
static OrtStatus *read_input(const OrtApi *api, const OrtKernelContext *context, size_t index,
                             mf_tensor *out) {
  const OrtValue *value = NULL;
  TRY(api->KernelContext_GetInput(context, index, &value));
  if (!value) return NULL;
  OrtTensorTypeAndShapeInfo *info = NULL;
  TRY(api->GetTensorTypeAndShape(value, &info));
  OrtStatus *status = read_layout(api, info, out);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return status ? status : api->GetTensorMutableData((OrtValue *)value, &out->data);
}

static OrtStatus *make_output(const OrtApi *api, OrtKernelContext *context, size_t index,
                              const mf_tensor *layout, mf_tensor *out) {
  OrtValue *value = NULL;
  TRY(api->KernelContext_GetOutput(context, index, layout->shape, (size_t)layout->rank, &value));
  if (!value) return NULL;
  *out = *layout;
  return api->GetTensorMutableData(value, &out->data);
}

static OrtStatus *pass_on(const OrtApi *api, const mf_error *err) {
  return api->CreateStatus(err->status == MF_EINVAL ? ORT_INVALID_ARGUMENT : ORT_FAIL, err->message);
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

  for (size_t i = 0; i < input_count && i < INPUTS; i++) TRY(read_input(api, context, i, inputs[i]));
  if (node->usual_scale) args.scale = mf_sdpa_usual_scale(&args);

  mf_error err;
  mf_tensor layouts[MF_SDPA_OUTPUTS];
  if (mf_sdpa_outputs(&args, layouts, &err) != MF_OK) return pass_on(api, &err);
  if (node->from_end) args.offset += mf_sdpa_end_offset(&args);
  for (size_t i = 0; i < output_count && i < MF_SDPA_OUTPUTS; i++)
    TRY(make_output(api, context, i, &layouts[i], outputs[i]));

  lender session = {node, context};
  mf_parallel parallel = {run_on_session_threads, &session, node->threads};
  return mf_sdpa(&args, &parallel, &err) == MF_OK ? NULL : pass_on(api, &err);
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

MF_API OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  const OrtApi *api = base->GetApi(API_VERSION);
  if (!api)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "moonfuse's plugin needs onnxruntime 1.17 or newer");
  pthread_mutex_lock(&domain_lock);
  OrtStatus *status = domain ? NULL : make_domain(base, api);
  pthread_mutex_unlock(&domain_lock);
  return status ? status : api->AddCustomOpDomain(options, domain);
}
