/* Loading, making, copying and saving models. */
#include "model/model.h"

#include "base/cancel.h"
#include "base/isolate.h"
#include "ir/edit.h"
#include "onnx/onnx.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"

#include <stdlib.h>

void mf_model_touch(mf_model *model) {
  model->revision++;
  model->needs_inference = true;
  model->may_outdate_annotations |= !model->is_being_made;
}

static mf_status infer(void *model, mf_error *err) {
  mf_model_drop_idle_functions(model);
  return mf_infer_model(model, err);
}

mf_status mf_model_prepare(mf_model *model, const mf_host_ops *host_ops, mf_error *err) {
  if (host_ops && host_ops->count && host_ops != model->host_ops) {
    model->host_ops = host_ops;
    model->needs_inference = true;
    model->revision++;
  }
  if (!model->needs_inference) return MF_OK;
  MF_TRY(mf_isolate(infer, model, err));
  model->needs_inference = model->is_being_made = false;
  return MF_OK;
}

mf_status mf_model_infer(mf_model *model, mf_error *err) { return mf_model_prepare(model, NULL, err); }

typedef void looker(void *context);
MF_ISOLATABLE(mf_model_with_hints, mf_model *, looker *, void *)
mf_status mf_model_with_hints(mf_model *model, looker *look, void *context, mf_error *err) {
  MF_ISOLATE(mf_model_with_hints, model, look, context);
  MF_TRY(mf_model_prepare(model, NULL, err));
  mf_status status = mf_assume_hints(model, err);
  if (status == MF_OK) mf_call_host(look, context);
  return mf_forget_hints_after(model, status, err);
}

/* ---- The ways in ---- */

/* Infers a model that has just been read, or else frees it. */
static mf_status infer_new(mf_model **model, const char *name, mf_error *err) {
  if (name) (*model)->title = mf_arena_string(&(*model)->arena, name);
  if (((*model)->title ? mf_infer_model(*model, err) : mf_fail_memory(err)) == MF_OK) return MF_OK;
  mf_model_free(*model);
  *model = NULL;
  return name ? mf_error_prefix(err, "%s", name) : err->status;
}

MF_ISOLATABLE(mf_model_load, const mf_model_source *, mf_model **)
mf_status mf_model_load(const mf_model_source *source, mf_model **out, mf_error *err) {
  *out = NULL;
  MF_ISOLATE(mf_model_load, source, out);
  if (!source->path == !source->bytes)
    return mf_fail(err, MF_EINVAL, "a model's source needs either a path or bytes");
  MF_TRY(source->path ? mf_onnx_load_file(source->path, out, err)
                      : mf_onnx_load_bytes(source->bytes, source->size, source->folder, out, err));
  return infer_new(out, source->path, err);
}

MF_ISOLATABLE(mf_model_parse, const char *, size_t, const char *, mf_model **)
mf_status mf_model_parse(const char *text, size_t size, const char *name, mf_model **out, mf_error *err) {
  *out = NULL;
  MF_ISOLATE(mf_model_parse, text, size, name, out);
  MF_TRY(mf_text_parse(text, size, name, out, err));
  return infer_new(out, name, err);
}

MF_ISOLATABLE(mf_model_copy, mf_model *, mf_model **)
mf_status mf_model_copy(mf_model *model, mf_model **out, mf_error *err) {
  *out = NULL;
  MF_ISOLATE(mf_model_copy, model, out);
  MF_TRY(mf_model_prepare(model, NULL, err));
  MF_TRY(mf_onnx_copy(model, out, err));
  return infer_new(out, NULL, err);
}

mf_status mf_model_create(int opset, mf_model **out, mf_error *err) {
  enum { IR_WITH_PLAIN_INITIALIZERS = 4 }; /* saving raises it to what the opset needs */
  *out = NULL;
  if (opset < 1) return mf_fail(err, MF_EINVAL, "there is no opset %d", opset);
  mf_model *model = mf_model_new();
  if (!model || !mf_graph_set_opset(model->graph, "", opset)) {
    mf_model_free(model);
    return mf_fail_memory(err);
  }
  model->ir_version = IR_WITH_PLAIN_INITIALIZERS;
  model->is_being_made = true;
  mf_model_touch(model);
  *out = model;
  return MF_OK;
}

/* ---- The ways out ---- */

static bool report_copying(void *monitor, uint64_t done, uint64_t total) {
  return mf_monitor_report(monitor, "Copying weights", done, total);
}

MF_ISOLATABLE(mf_model_save, mf_model *, const char *, const mf_monitor *)
mf_status mf_model_save(mf_model *model, const char *path, const mf_monitor *monitor, mf_error *err) {
  MF_ISOLATE(mf_model_save, model, path, monitor);
  MF_TRY(mf_model_prepare(model, NULL, err));
  return mf_onnx_save_file(model, path, &(mf_progress){report_copying, (void *)monitor}, err);
}

const char *mf_model_data_file(const mf_model *model) { return model->saved_data_path; }

MF_ISOLATABLE(mf_model_encode, mf_model *, void **, size_t *)
mf_status mf_model_encode(mf_model *model, void **bytes, size_t *size, mf_error *err) {
  *bytes = NULL;
  MF_ISOLATE(mf_model_encode, model, bytes, size);
  MF_TRY(mf_model_prepare(model, NULL, err));
  return mf_onnx_save_bytes(model, bytes, size, err);
}

MF_ISOLATABLE(mf_model_text, mf_model *, int64_t, char **)
mf_status mf_model_text(mf_model *model, int64_t most_elements, char **text, mf_error *err) {
  *text = NULL;
  MF_ISOLATE(mf_model_text, model, most_elements, text);
  MF_TRY(mf_model_prepare(model, NULL, err));
  size_t size;
  FILE *stream = open_memstream(text, &size);
  if (!stream) return mf_fail_memory(err);
  mf_status status = mf_text_print(model, &(mf_print_options){.max_elements = most_elements}, stream, err);
  bool is_cut = ferror(stream);
  if ((fclose(stream) != 0 || is_cut || !*text) && status == MF_OK) status = mf_fail_memory(err);
  if (status == MF_OK) return MF_OK;
  free(*text);
  *text = NULL;
  return status;
}
