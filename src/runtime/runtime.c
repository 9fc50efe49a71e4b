/* Loading onnxruntime. */
#include "runtime/runtime.h"

#include "base/isolate.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

mf_status mf_ort_check(const mf_runtime *runtime, void *status, mf_error *err) {
  if (!status) return MF_OK;
  const char *message = runtime->api.GetErrorMessage(status);
  int length = (int)strlen(message);
  while (length && message[length - 1] == '\n') length--;
  mf_error_set(err, MF_EINVAL, "onnxruntime: %.*s", length, message);
  runtime->api.ReleaseStatus(status);
  return MF_EINVAL;
}

static mf_status load(mf_runtime *runtime, const char *library, mf_error *err) {
  char found[PATH_MAX];
  bool is_named = library && strcmp(library, "ort") != 0;
  if (!is_named) mf_find_onnxruntime(found);
  /* It is never unloaded, since it leaves threads and exit handlers behind. */
  void *handle = dlopen(is_named ? library : found, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!handle && is_named) return mf_fail(err, MF_EIO, "cannot load the runtime: %s", dlerror());
  if (!handle)
    return mf_fail(err, MF_EIO,
                   "onnxruntime was not found; run `pip install onnxruntime`, or give --runtime the path "
                   "of a libonnxruntime.so (%s)",
                   dlerror());
  const mf_ort_base *(*get_base)(void) = dlsym(handle, "OrtGetApiBase");
  dlclose(handle);
  if (!get_base) return mf_fail(err, MF_EINVAL, "%s is no onnxruntime library", is_named ? library : found);

  /* Asked for a table that it lacks, it complains on stderr. So its version is read first: "1.26.0" has
   * table 26. */
  runtime->version = get_base()->GetVersionString();
  char *rest;
  long newest = strtol(runtime->version, &rest, 10) > 1 ? LONG_MAX : strtol(rest + (*rest == '.'), NULL, 10);
  void *const *table = newest >= MF_ORT_API ? get_base()->GetApi(MF_ORT_API) : NULL;
  if (!table)
    return mf_fail(err, MF_EUNSUPPORTED, "onnxruntime %s is too old; 1.%d or later is needed",
                   runtime->version, MF_ORT_API);
#define TAKE(place, name, result, parameters) runtime->api.name = table[place];
  MF_ORT_FUNCTIONS(TAKE)
  if (newest >= MF_ORT_PROVIDER_API) {
    MF_ORT_PROVIDER_FUNCTIONS(TAKE)
  }
#undef TAKE
  MF_TRY(mf_ort_check(runtime, runtime->api.CreateEnv(MF_ORT_LOG_FATAL, "moonfuse", &runtime->env), err));
  MF_TRY(mf_ort_check(runtime, runtime->api.DisableTelemetryEvents(runtime->env), err));
  return mf_ort_check(runtime, runtime->api.CreateCpuMemoryInfo(0, 0, &runtime->memory), err);
}

mf_status mf_runtime_open(const char *library, mf_runtime **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  mf_runtime *runtime = *out = calloc(1, sizeof *runtime);
  mf_status status = runtime ? load(runtime, library, err) : mf_fail_memory(err);
  if (status == MF_OK) return MF_OK;
  mf_runtime_free(runtime);
  *out = NULL;
  return status;
}

void mf_runtime_free(mf_runtime *runtime) {
  if (!runtime) return;
  if (runtime->memory) runtime->api.ReleaseMemoryInfo(runtime->memory);
  if (runtime->env) runtime->api.ReleaseEnv(runtime->env);
  free(runtime);
}
