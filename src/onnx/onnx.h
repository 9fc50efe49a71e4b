/* ONNX files to and from the IR. The loader only copies: defaults and inference belong to ops/.
 * What the IR does not model passes through, so an untouched model comes back equal. */
#pragma once

#include "base/file.h"
#include "ir/graph.h"

/* The caller frees *out with mf_model_free. External weights are not read. */
mf_status mf_onnx_load_file(const char *path, mf_model **out, mf_error *err);
/* Copies what it needs from `bytes`. External data is looked for in `folder`, and refused if that is NULL. */
mf_status mf_onnx_load_bytes(const void *bytes, size_t size, const char *folder, mf_model **out,
                             mf_error *err);

/* The binary ONNX file that the model came from, if neither has changed since; otherwise NULL. */
const char *mf_onnx_file_of(const mf_model *model);
/* A model of its own that is not inferred yet. It shares weights and messages with `model`, and keeps those
 * alive. */
mf_status mf_onnx_copy(mf_model *model, mf_model **out, mf_error *err);

/* Told of weights as they are copied; returning false cancels the save. */
typedef struct {
  bool (*report)(void *context, uint64_t done, uint64_t total);
  void *context;
} mf_progress;

/* Writes the model, and its data file if it needs one, atomically. A stream, such as the path "-" for
 * standard output, gets one self-contained message. `progress` may be NULL. */
mf_status mf_onnx_save_file(mf_model *model, const char *path, const mf_progress *progress, mf_error *err);
/* One self-contained message, which the caller frees with free(). */
mf_status mf_onnx_save_bytes(mf_model *model, void **bytes, size_t *size, mf_error *err);
