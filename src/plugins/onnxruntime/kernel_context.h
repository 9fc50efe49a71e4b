/* What the custom-op library and the provider share: a running node's tensors and threads, in moonfuse's
 * terms. Nothing here copies a tensor. */
#pragma once

#include "moonfuse.h"

#include <onnxruntime_c_api.h>

/* Returns a failure to the caller. Only for functions that own nothing at that point. */
#define TRY(call)                                                                                            \
  do {                                                                                                       \
    OrtStatus *failure = (call);                                                                             \
    if (failure) return failure;                                                                             \
  } while (0)

/* Releases the status. */
bool succeeded(const OrtApi *api, OrtStatus *status);
/* moonfuse's error as onnxruntime's. */
OrtStatus *pass_on(const OrtApi *api, const mf_error *err);

/* A tensor over the value's own memory. */
OrtStatus *get_tensor(const OrtApi *api, const OrtValue *value, mf_tensor *out);
/* Leaves an absent input as it is. */
OrtStatus *get_input(const OrtApi *api, const OrtKernelContext *context, size_t index, mf_tensor *out);
/* Gives data to a row-major tensor. Zeroes the tensor if the node lacks this output. */
OrtStatus *get_output(const OrtApi *api, OrtKernelContext *context, size_t index, mf_tensor *tensor);

typedef struct {
  mf_parallel parallel;
  const OrtApi *api;
  const OrtKernelContext *context;
} session_threads;

/* onnxruntime does not say how many threads a session has. More than this would not help. */
int most_session_threads(void);
/* Fills in *threads, with which the result lasts. */
const mf_parallel *borrow_threads(session_threads *threads, const OrtApi *api,
                                  const OrtKernelContext *context, int count);
