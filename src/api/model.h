/* A model's way in and out, for the C API and the command: as ONNX or, by its name, as a text graph. */
#pragma once

#include "onnx/onnx.h"
#include "ops/op.h"

/* Loads and infers. `host_ops` may be NULL, and must outlive *out, which the caller frees. */
mf_status mf_model_open(const mf_model_source *source, const mf_host_ops *host_ops, mf_model **out,
                        mf_error *err);
/* Atomically. `progress` may be NULL. */
mf_status mf_model_save(mf_model *model, const char *path, const mf_progress *progress, mf_error *err);
