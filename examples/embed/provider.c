/* Runs a model in onnxruntime, on moonfuse's execution provider, with all its inputs set to zero.
 *
 *   cc provider.c -I/usr/local/include/onnxruntime -lonnxruntime -o provider
 *   ./provider /usr/local/lib/libmoonfuse_provider.so model.onnx [RULES.lua]
 */
#include <onnxruntime_c_api.h>
#include <stdio.h>

static const char PROVIDER[] = "MoonfuseExecutionProvider";
static const OrtApi *ort;

static void check(OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

/* This is all that a host adds. */
static void use_moonfuse(OrtEnv *env, OrtSessionOptions *options, const char *library, const char *rules) {
  const OrtEpDevice *const *devices;
  size_t count;
  check(ort->RegisterExecutionProviderLibrary(env, PROVIDER, library));
  check(ort->GetEpDevices(env, &devices, &count));
  const char *keys[] = {"rules"}, *values[] = {rules};
  for (size_t i = 0; i < count; i++)
    if (strcmp(ort->EpDevice_EpName(devices[i]), PROVIDER) == 0)
      check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys, values, 1));
}

/* Sizes that are not fixed become 1. */
static OrtValue *zeros_for_input(OrtSession *session, size_t index, OrtAllocator *allocator) {
  OrtTypeInfo *declared;
  const OrtTensorTypeAndShapeInfo *tensor;
  ONNXTensorElementDataType type;
  int64_t shape[16] = {0};
  size_t rank, size;
  check(ort->SessionGetInputTypeInfo(session, index, &declared));
  check(ort->CastTypeInfoToTensorInfo(declared, &tensor));
  check(ort->GetTensorElementType(tensor, &type));
  check(ort->GetDimensionsCount(tensor, &rank));
  if (rank > 16) check(ort->CreateStatus(ORT_FAIL, "an input has too many axes"));
  check(ort->GetDimensions(tensor, shape, rank));
  ort->ReleaseTypeInfo(declared);
  for (size_t axis = 0; axis < rank; axis++)
    if (shape[axis] < 0) shape[axis] = 1;

  OrtValue *value;
  void *data;
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, type, &value));
  check(ort->GetTensorMutableData(value, &data));
  check(ort->GetTensorSizeInBytes(value, &size));
  memset(data, 0, size);
  return value;
}

static void run(OrtSession *session) {
  OrtAllocator *allocator;
  OrtIoBinding *binding;
  size_t count;
  char *name;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->CreateIoBinding(session, &binding));
  check(ort->SessionGetInputCount(session, &count));
  for (size_t i = 0; i < count; i++) {
    OrtValue *zeros = zeros_for_input(session, i, allocator);
    check(ort->SessionGetInputName(session, i, allocator, &name));
    check(ort->BindInput(binding, name, zeros));
    check(ort->AllocatorFree(allocator, name));
    ort->ReleaseValue(zeros);
  }
  check(ort->SessionGetOutputName(session, 0, allocator, &name));
  check(ort->BindOutputToDevice(binding, name, allocator->Info(allocator)));
  check(ort->RunWithBinding(session, NULL, binding));
  printf("computed %s\n", name);
  check(ort->AllocatorFree(allocator, name));
  ort->ReleaseIoBinding(binding);
}

int main(int count, char **words) {
  if (count < 3) {
    fprintf(stderr, "usage: %s LIBRARY MODEL [RULES]\n", words[0]);
    return 2;
  }
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtSession *session;
  ort = OrtGetApiBase()->GetApi(24);
  if (!ort) return 1; /* onnxruntime has said that it is too old */
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  use_moonfuse(env, options, words[1], count > 3 ? words[3] : "");
  check(ort->CreateSession(env, words[2], options, &session));
  run(session);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
