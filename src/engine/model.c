#include "engine/model.h"

#include "onnx/onnx.h"
#include "ops/infer/infer.h"

static mf_status load(const mf_model_source *source, mf_model **out, mf_error *err) {
  if (!source->path == !source->bytes)
    return mf_fail(err, MF_EINVAL, "a model's source needs either a path or bytes");
  if (source->bytes) return mf_onnx_load_bytes(source->bytes, source->size, source->folder, out, err);
  return mf_onnx_load_file(source->path, out, err);
}

mf_status mf_model_open(const mf_model_source *source, const mf_host_ops *host_ops, mf_model **out,
                        mf_error *err) {
  *out = NULL;
  mf_model *model = NULL;
  MF_TRY(load(source, &model, err));
  model->host_ops = host_ops;
  mf_status status = mf_infer_model(model, err);
  if (status == MF_OK) {
    *out = model;
    return MF_OK;
  }
  mf_model_free(model);
  if (source->path) mf_error_prefix(err, "%s", source->path);
  return status;
}
