/* Copying a model: its messages are imported once more. They are never changed, so both models share them. */
#include "onnx/export.h"
#include "onnx/onnx.h"

static void release_original(mf_model *copy) { mf_model_free(((mf_source *)copy->origin)->original); }

mf_status mf_onnx_copy(mf_model *model, mf_model **out, mf_error *err) {
  mf_model *copy = *out = mf_source_model_new();
  if (!copy) return mf_fail_memory(err);
  mf_source *source = copy->origin;
  *source = *mf_source_of(model);
  source->original = model;
  model->copies++;
  copy->release = release_original;
  copy->title = model->title;
  copy->keeps_internal_ops = model->keeps_internal_ops;
  copy->host_ops = model->host_ops;

  bool is_as_loaded = source->message && !model->revision;
  mf_status status = is_as_loaded ? MF_OK : mf_export(model, &copy->arena, &source->message, err);
  if (status == MF_OK) status = mf_import(copy, err);
  if (status == MF_OK) return MF_OK;
  mf_model_free(copy);
  *out = NULL;
  return status;
}
