/* The part of onnxruntime's C API that we call. Its functions lie in a table that only ever grows, so their
 * places are declared here, and moonfuse builds without onnxruntime's header. A test holds them against it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Handles are `void *`, and enums are `int`. A status is NULL on success. */
/* clang-format off */
#define MF_ORT_FUNCTIONS(F) \
  F(2, GetErrorMessage, const char *, (const void *status)) \
  F(3, CreateEnv, void *, (int severity, const char *id, void **out)) \
  F(6, DisableTelemetryEvents, void *, (const void *env)) \
  F(7, CreateSession, void *, (const void *env, const char *path, const void *options, void **out)) \
  F(8, CreateSessionFromArray, void *, (const void *env, const void *bytes, size_t size, const void *options, void **out)) \
  F(9, Run, void *, (void *session, const void *options, const char *const *input_names, void *const *inputs, \
                     size_t input_count, const char *const *output_names, size_t output_count, void **outputs)) \
  F(10, CreateSessionOptions, void *, (void **out)) \
  F(14, EnableProfiling, void *, (void *options, const char *prefix)) \
  F(22, SetSessionLogSeverityLevel, void *, (void *options, int severity)) \
  F(24, SetIntraOpNumThreads, void *, (void *options, int threads)) \
  F(49, CreateTensorWithDataAsOrtValue, void *, (const void *memory, void *data, size_t size, const int64_t *shape, \
                                                 size_t rank, int type, void **out)) \
  F(51, GetTensorMutableData, void *, (void *value, void **out)) \
  F(60, GetTensorElementType, void *, (const void *info, int *out)) \
  F(61, GetDimensionsCount, void *, (const void *info, size_t *out)) \
  F(62, GetDimensions, void *, (const void *info, int64_t *shape, size_t rank)) \
  F(65, GetTensorTypeAndShape, void *, (const void *value, void **out)) \
  F(69, CreateCpuMemoryInfo, void *, (int allocator, int kind, void **out)) \
  F(76, AllocatorFree, void *, (void *allocator, void *memory)) \
  F(78, GetAllocatorWithDefaultOptions, void *, (void **out)) \
  F(92, ReleaseEnv, void, (void *env)) \
  F(93, ReleaseStatus, void, (void *status)) \
  F(94, ReleaseMemoryInfo, void, (void *memory)) \
  F(95, ReleaseSession, void, (void *session)) \
  F(96, ReleaseValue, void, (void *value)) \
  F(99, ReleaseTensorTypeAndShapeInfo, void, (void *info)) \
  F(100, ReleaseSessionOptions, void, (void *options)) \
  F(110, SessionEndProfiling, void *, (void *session, void *allocator, char **path)) \
  F(130, AddSessionConfigEntry, void *, (void *options, const char *key, const char *value)) \
  F(228, RegisterCustomOpsLibrary_V2, void *, (void *options, const char *path))

#define MF_ORT_PROVIDER_FUNCTIONS(F) \
  F(301, RegisterExecutionProviderLibrary, void *, (void *env, const char *name, const char *path)) \
  F(303, GetEpDevices, void *, (const void *env, void *const **devices, size_t *count)) \
  F(304, SessionOptionsAppendExecutionProvider_V2, void *, (void *options, void *env, void *const *devices, \
        size_t count, const char *const *keys, const char *const *values, size_t option_count)) \
  F(312, EpDevice_EpName, const char *, (const void *device))
/* clang-format on */

/* The releases whose tables have these two lists: 1.17 and 1.24. */
enum { MF_ORT_API = 17, MF_ORT_PROVIDER_API = 24 };
enum { MF_ORT_LOG_FATAL = 4 };

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a field */
#define MF_ORT_FIELD(place, name, result, parameters) result(*name) parameters;
  MF_ORT_FUNCTIONS(MF_ORT_FIELD)
  MF_ORT_PROVIDER_FUNCTIONS(MF_ORT_FIELD) /* NULL in an older release */
#undef MF_ORT_FIELD
} mf_ort_api;

/* What the library's one export, OrtGetApiBase, points to. */
typedef struct {
  void *const *(*GetApi)(uint32_t version);
  const char *(*GetVersionString)(void);
} mf_ort_base;
