#include "kernel_context.h"

#include <stdatomic.h>
#include <unistd.h>

bool succeeded(const OrtApi *api, OrtStatus *status) {
  if (!status) return true;
  api->ReleaseStatus(status);
  return false;
}

OrtStatus *pass_on(const OrtApi *api, const mf_error *err) {
  return api->CreateStatus(err->status == MF_EINVAL ? ORT_INVALID_ARGUMENT : ORT_FAIL, err->message);
}

/* ---- Tensors ---- */

static OrtStatus *read_layout(const OrtApi *api, const OrtTensorTypeAndShapeInfo *info, mf_tensor *out) {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  size_t rank = 0;
  TRY(api->GetTensorElementType(info, &type));
  TRY(api->GetDimensionsCount(info, &rank));
  if (rank > MF_MAX_RANK)
    return api->CreateStatus(ORT_INVALID_ARGUMENT, "a tensor has too many axes for moonfuse");
  int64_t shape[MF_MAX_RANK];
  TRY(api->GetDimensions(info, shape, rank));
  *out = mf_tensor_over(NULL, (mf_type)type, (int)rank, shape);
  return NULL;
}

OrtStatus *get_tensor(const OrtApi *api, const OrtValue *value, mf_tensor *out) {
  OrtTensorTypeAndShapeInfo *info = NULL;
  TRY(api->GetTensorTypeAndShape(value, &info));
  OrtStatus *status = read_layout(api, info, out);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return status ? status : api->GetTensorMutableData((OrtValue *)value, &out->data);
}

OrtStatus *get_input(const OrtApi *api, const OrtKernelContext *context, size_t index, mf_tensor *out) {
  const OrtValue *value = NULL;
  TRY(api->KernelContext_GetInput(context, index, &value));
  return value ? get_tensor(api, value, out) : NULL;
}

OrtStatus *get_output(const OrtApi *api, OrtKernelContext *context, size_t index, mf_tensor *tensor) {
  OrtValue *value = NULL;
  TRY(api->KernelContext_GetOutput(context, index, tensor->shape, (size_t)tensor->rank, &value));
  if (value) return api->GetTensorMutableData(value, &tensor->data);
  *tensor = (mf_tensor){0};
  return NULL;
}

/* ---- Threads ---- */

/* The machine's processors, and not those of the calling thread, which may be pinned to one. */
int most_session_threads(void) {
  long processors = sysconf(_SC_NPROCESSORS_ONLN);
  return processors > 1 ? (int)processors : 1;
}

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
  const session_threads *threads = context;
  const OrtApi *api = threads->api;
  task_queue queue = {task, data, count, 0};
  size_t workers = count < (size_t)threads->parallel.threads ? count : (size_t)threads->parallel.threads;
  if (!succeeded(api, api->KernelContext_ParallelFor(threads->context, drain, workers, 0, &queue)))
    drain(&queue, 0);
}

const mf_parallel *borrow_threads(session_threads *threads, const OrtApi *api,
                                  const OrtKernelContext *context, int count) {
  *threads = (session_threads){{run_on_session_threads, threads, count}, api, context};
  return &threads->parallel;
}
