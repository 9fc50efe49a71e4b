/* A model in onnxruntime. */
#include "exec/run.h"
#include "onnx/onnx.h"
#include "runtime/runtime.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define ORT(session, function, ...)                                                                          \
  MF_TRY(mf_ort_check((session)->runtime, (session)->runtime->api.function(__VA_ARGS__), err))

static const char PROVIDER[] = "MoonfuseExecutionProvider";

struct mf_ort_session {
  mf_runtime *runtime;
  const mf_model *model;
  void *options, *session;
  char *folder; /* a temporary one, or NULL */
  mf_arena scratch;
  void **values; /* of the last run, in `scratch`: its inputs, then its outputs */
  int value_count;
};

/* ---- Making one ---- */

/* The path of a temporary file, which goes with the session. */
static mf_status temporary_path(mf_ort_session *session, const char *name, const char **out, mf_error *err) {
  const char *root = getenv("TMPDIR");
  if (!root || !*root) root = P_tmpdir;
  if (!session->folder) {
    char *folder;
    if (asprintf(&folder, "%s/moonfuse-XXXXXX", root) < 0) return mf_fail_memory(err);
    mf_status status = mkdtemp(folder) ? MF_OK : mf_fail_errno(err, "make a folder in", root);
    if (status != MF_OK) free(folder);
    MF_TRY(status);
    session->folder = folder;
  }
  *out = mf_arena_printf(&session->scratch, "%s/%s", session->folder, name);
  return *out ? MF_OK : mf_fail_memory(err);
}

static mf_status find_provider_device(mf_ort_session *session, void *const **out, mf_error *err) {
  void *const *devices;
  size_t count;
  *out = NULL;
  ORT(session, GetEpDevices, session->runtime->env, &devices, &count);
  for (size_t i = 0; i < count && !*out; i++)
    if (strcmp(session->runtime->api.EpDevice_EpName(devices[i]), PROVIDER) == 0) *out = &devices[i];
  return MF_OK;
}

static mf_status add_provider(mf_ort_session *session, const mf_ort_options *options, mf_error *err) {
  mf_runtime *runtime = session->runtime;
  if (!runtime->api.GetEpDevices)
    return mf_fail(err, MF_EUNSUPPORTED, "the provider needs onnxruntime 1.%d or later, not %s",
                   MF_ORT_PROVIDER_API, runtime->version);
  void *const *device;
  MF_TRY(find_provider_device(session, &device, err));
  if (!device) {
    char path[PATH_MAX];
    if (!mf_find_own_library("libmoonfuse_provider.so", path))
      return mf_fail(err, MF_EUNSUPPORTED,
                     "libmoonfuse_provider.so is not installed with this copy of moonfuse");
    ORT(session, RegisterExecutionProviderLibrary, runtime->env, PROVIDER, path);
    MF_TRY(find_provider_device(session, &device, err));
    if (!device) return mf_fail(err, MF_EUNSUPPORTED, "%s offers no device", path);
  }
  const char *rules = "";
  for (int i = 0; rules && i < options->rules.count; i++)
    rules = mf_arena_printf(&session->scratch, "%s%s%s", rules, i ? ":" : "", options->rules.items[i]);
  const char *keys[] = {"threads", "rules"},
             *values[] = {mf_arena_printf(&session->scratch, "%d", options->threads), rules};
  if (session->scratch.failed) return mf_fail_memory(err);
  ORT(session, SessionOptionsAppendExecutionProvider_V2, session->options, runtime->env, device, 1, keys,
      values, *rules ? 2 : 1);
  return MF_OK;
}

static mf_status set_options(mf_ort_session *session, const mf_ort_options *options, mf_error *err) {
  ORT(session, CreateSessionOptions, &session->options);
  ORT(session, SetSessionLogSeverityLevel, session->options, MF_ORT_LOG_FATAL);
  ORT(session, SetIntraOpNumThreads, session->options, options->threads);
  /* Sessions take turns, and the threads of an idle one must not spin meanwhile. */
  ORT(session, AddSessionConfigEntry, session->options, "session.force_spinning_stop", "1");
  if (options->profiles) {
    const char *prefix;
    MF_TRY(temporary_path(session, "profile", &prefix, err));
    ORT(session, EnableProfiling, session->options, prefix);
  }
  if (options->provider) return add_provider(session, options, err);
  char plugin[PATH_MAX];
  if (mf_graph_opset(session->model->graph, MF_DOMAIN_FUSED) &&
      mf_find_own_library("libmoonfuse_ort.so", plugin))
    ORT(session, RegisterCustomOpsLibrary_V2, session->options, plugin);
  return MF_OK;
}

/* From the model's own file if that is still what it is, or else from memory, or else from a temporary file.
 */
static mf_status load_model(mf_ort_session *session, mf_model *model, mf_error *err) {
  mf_runtime *runtime = session->runtime;
  const char *path = mf_onnx_file_of(model);
  if (!path) {
    void *bytes;
    size_t size;
    mf_status status = mf_onnx_save_bytes(model, &bytes, &size, err);
    if (status == MF_OK) {
      void *failure =
          runtime->api.CreateSessionFromArray(runtime->env, bytes, size, session->options, &session->session);
      free(bytes);
      return mf_ort_check(runtime, failure, err);
    }
    if (status != MF_ELIMIT) return status;
    MF_TRY(temporary_path(session, "model.onnx", &path, err));
    MF_TRY(mf_onnx_save_file(model, path, NULL, err));
  }
  ORT(session, CreateSession, runtime->env, path, session->options, &session->session);
  return MF_OK;
}

mf_status mf_ort_session_new(mf_runtime *runtime, mf_model *model, const mf_ort_options *options,
                             mf_ort_session **out, mf_error *err) {
  mf_ort_session *session = *out = malloc(sizeof *session);
  if (!session) return mf_fail_memory(err);
  *session = (mf_ort_session){.runtime = runtime, .model = model};
  mf_status status = set_options(session, options, err);
  if (status == MF_OK) status = load_model(session, model, err);
  if (status == MF_OK) return MF_OK;
  mf_ort_session_free(session);
  *out = NULL;
  return status;
}

static void release_values(mf_ort_session *session) {
  for (int i = 0; i < session->value_count; i++)
    if (session->values[i]) session->runtime->api.ReleaseValue(session->values[i]);
  session->value_count = 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
  (void)info, (void)kind, (void)place;
  return remove(path);
}

void mf_ort_session_free(mf_ort_session *session) {
  if (!session) return;
  release_values(session);
  if (session->session) session->runtime->api.ReleaseSession(session->session);
  if (session->options) session->runtime->api.ReleaseSessionOptions(session->options);
  if (session->folder) nftw(session->folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
  free(session->folder);
  mf_arena_free(&session->scratch);
  free(session);
}

/* ---- Running ---- */

static mf_status give_input(mf_ort_session *session, const mf_named_tensor *input, void **out,
                            mf_error *err) {
  static char nothing;
  mf_tensor dense;
  MF_TRY(mf_check_input(input, err));
  MF_TRY(mf_tensor_as(&session->scratch, &input->tensor, input->tensor.type, &dense, err));
  ORT(session, CreateTensorWithDataAsOrtValue, session->runtime->memory, dense.data ? dense.data : &nothing,
      mf_tensor_bytes(&dense), dense.shape, (size_t)dense.rank, (int)dense.type, out);
  return MF_OK;
}

static mf_status read_layout(mf_ort_session *session, const void *info, mf_tensor *out, mf_error *err) {
  int type;
  size_t rank;
  int64_t shape[MF_MAX_RANK];
  ORT(session, GetTensorElementType, info, &type);
  ORT(session, GetDimensionsCount, info, &rank);
  if (rank > MF_MAX_RANK || !mf_type_wide((mf_type)type)) return MF_EUNSUPPORTED;
  ORT(session, GetDimensions, info, shape, rank);
  *out = mf_tensor_over(NULL, (mf_type)type, (int)rank, shape);
  return MF_OK;
}

static mf_status take_output(mf_ort_session *session, void *value, mf_named_tensor *out, mf_error *err) {
  const mf_ort_api *api = &session->runtime->api;
  void *info = NULL;
  mf_status status =
      value ? mf_ort_check(session->runtime, api->GetTensorTypeAndShape(value, &info), err) : MF_EINVAL;
  if (status == MF_OK) status = read_layout(session, info, &out->tensor, err);
  if (info) api->ReleaseTensorTypeAndShapeInfo(info);
  if (status != MF_OK)
    return mf_fail(err, MF_EUNSUPPORTED, "output \"%s\" is no tensor of numbers", out->name);
  ORT(session, GetTensorMutableData, value, &out->tensor.data);
  return MF_OK;
}

mf_status mf_ort_session_run(mf_ort_session *session, mf_named_tensors inputs, mf_named_tensors *outputs,
                             mf_error *err) {
  const mf_graph *graph = session->model->graph;
  int count = graph->outputs.count;
  release_values(session);
  mf_arena_reset(&session->scratch);
  const char **names = MF_NEW(&session->scratch, const char *, inputs.count + count);
  mf_named_tensor *results = MF_NEW(&session->scratch, mf_named_tensor, count);
  void **values = session->values = MF_NEW(&session->scratch, void *, inputs.count + count);
  if (!names || !results || !values) return mf_fail_memory(err);
  session->value_count = inputs.count + count;

  for (int i = 0; i < inputs.count; i++) {
    names[i] = inputs.items[i].name;
    MF_TRY(give_input(session, &inputs.items[i], &values[i], err));
  }
  for (int i = 0; i < count; i++) names[inputs.count + i] = results[i].name = mf_graph_output(graph, i)->name;
  ORT(session, Run, session->session, NULL, names, values, (size_t)inputs.count, names + inputs.count,
      (size_t)count, values + inputs.count);
  for (int i = 0; outputs && i < count; i++)
    MF_TRY(take_output(session, values[inputs.count + i], &results[i], err));
  if (outputs) *outputs = (mf_named_tensors){results, count};
  return MF_OK;
}

mf_status mf_ort_session_profile(mf_ort_session *session, mf_arena *arena, mf_profile *out, mf_error *err) {
  void *allocator;
  char *path;
  ORT(session, GetAllocatorWithDefaultOptions, &allocator);
  ORT(session, SessionEndProfiling, session->session, allocator, &path);
  mf_status status = mf_read_profile(path, arena, out, err);
  ORT(session, AllocatorFree, allocator, path);
  return status;
}
