/* A model's way in, for the C API and the command. */
#pragma once

#include "ops/core/op.h"

/* Loads and infers. `host_ops` may be NULL, and must outlive *out, which the caller frees. */
mf_status mf_model_open(const mf_model_source *source, const mf_host_ops *host_ops, mf_model **out,
                        mf_error *err);
