#include "api/model.h"

#include "base/file.h"
#include "ir/text.h"
#include "ops/infer.h"

#include <stdlib.h>

enum { LONGEST_TEXT_GRAPH = 1 << 30 };

static bool names_text(const char *path) { return mf_path_ends_with(path, ".onnxtxt"); }

static mf_status load_text(const char *path, mf_model **out, mf_error *err) {
  mf_bytes text;
  MF_TRY(mf_file_read_text(path, LONGEST_TEXT_GRAPH, &text, err));
  mf_status status = mf_text_parse(text.data, text.size, path, out, err);
  free(text.data);
  return status;
}

static mf_status load(const mf_model_source *source, mf_model **out, mf_error *err) {
  if (!source->path == !source->bytes)
    return mf_fail(err, MF_EINVAL, "a model's source needs either a path or bytes");
  if (source->bytes) return mf_onnx_load_bytes(source->bytes, source->size, source->folder, out, err);
  return names_text(source->path) ? load_text(source->path, out, err)
                                  : mf_onnx_load_file(source->path, out, err);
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

mf_status mf_model_save(mf_model *model, const char *path, const mf_progress *progress, mf_error *err) {
  if (!names_text(path)) return mf_onnx_save_file(model, path, progress, err);
  mf_output output;
  MF_TRY(mf_output_open(&output, path, err));
  mf_status status = mf_text_print(model, &(mf_print_options){0}, output.stream, err);
  if (status == MF_OK) return mf_output_commit(&output, err);
  mf_output_abandon(&output);
  return status;
}
