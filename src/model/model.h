/* What the other public functions need of a model before they use it. */
#pragma once

#include "ops/core/op.h"

/* Infers the model if it has been edited, or does not know these host ops yet. `host_ops` may be NULL. */
mf_status mf_model_prepare(mf_model *model, const mf_host_ops *host_ops, mf_error *err);
/* Notes that a user has edited the model. */
void mf_model_touch(mf_model *model);
/* Whether the value is in the model now: neither removed, nor made by an edit that was never committed. */
static inline bool mf_value_is_live(const mf_value *value) {
  return !value->removed && (!value->producer || value->producer->linked);
}
/* The values that these names mean, each once, in the arena. An item may be a list joined by commas. */
mf_status mf_model_find_all(mf_arena *arena, const mf_model *model, mf_strings names, mf_values *out,
                            mf_error *err);
/* Reads "batch=2". The name is in the arena. */
mf_status mf_parse_size(mf_arena *arena, const char *text, const char **name, int64_t *size, mf_error *err);

/* Gives the value a new annotation, and returns its sizes for the caller to change; NULL without memory. They
 * start as the old annotation's if that has the same rank, and otherwise as unknown. */
mf_dim *mf_value_redeclare(mf_value *value, mf_type type, int rank);
/* Keeps only the main graph between these values. With no `inputs`, or none that a path passes, the paths go
 * back to the model's own inputs; with no `outputs`, the model's own stay. */
mf_status mf_model_cut(mf_model *model, mf_strings inputs, mf_strings outputs, mf_error *err);
/* Gives the inputs these sizes ("batch=1") and shapes ("x=1,seq,64"), and brings all annotations in line. */
mf_status mf_model_resize(mf_model *model, mf_strings sizes, mf_strings shapes, mf_error *err);
/* Declares each size of an input or an output as fixed that inference has proved so. */
mf_status mf_model_declare_fixed(mf_model *model, mf_error *err);
