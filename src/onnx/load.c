/* The ways in: a file, bytes or a text. */
#include "base/file.h"
#include "onnx/export.h"
#include "onnx/onnx.h"
#include "onnx/syntax.h"
#include "onnx/text.h"

#include <limits.h>
#include <stdlib.h>

enum { READ_BUFFER = 1 << 16 };

/* Hands the model over, or frees it. */
static mf_status finish(mf_model *model, mf_status status, mf_model **out) {
  *out = status == MF_OK ? model : NULL;
  if (status != MF_OK) mf_model_free(model);
  return status;
}

static mf_status load_stream(mf_model *model, FILE *stream, size_t size, mf_error *err) {
  mf_source *source = model->origin;
  char *buffer = malloc(READ_BUFFER);
  if (buffer) setvbuf(stream, buffer, _IOFBF, READ_BUFFER);
  mf_status status =
      buffer ? mf_pb_read(&model->arena, stream, size, &source->message, err) : mf_fail_memory(err);
  fclose(stream);
  free(buffer);
  return status == MF_OK ? mf_import(model, err) : status;
}

static mf_status load_memory(mf_model *model, const void *bytes, size_t size, mf_error *err) {
  FILE *stream = fmemopen(size ? (void *)bytes : "", size, "r");
  return stream ? load_stream(model, stream, size, err) : mf_fail_memory(err);
}

static mf_status load_text_file(mf_model *model, const char *path, mf_error *err) {
  mf_bytes text;
  MF_TRY(mf_file_read_text(path, MF_MAX_MESSAGE, &text, err));
  mf_status status = mf_text_import(model, text.data, text.size, path, err);
  free(text.data);
  return status;
}

static mf_status load_pipe(mf_model *model, const char *path, mf_error *err) {
  mf_bytes bytes;
  MF_TRY(mf_file_read(path, MF_MAX_MESSAGE, &bytes, err));
  mf_status status = load_memory(model, bytes.data, bytes.size, err);
  free(bytes.data);
  return status == MF_OK ? MF_OK : mf_error_prefix(err, "%s", path);
}

/* Notes where the model's external data is. The working folder may change before the model is saved. */
static mf_status locate(mf_model *model, const char *path, mf_error *err) {
  mf_source *source = model->origin;
  const char *folder = mf_path_folder(&model->arena, path);
  char real[PATH_MAX];
  if (folder && !realpath(folder, real)) return mf_fail_errno(err, "read", path);
  if (!folder || !(source->externals.folder = mf_arena_string(&model->arena, real)) ||
      !(source->externals.model_path = mf_arena_printf(&model->arena, "%s/%s", real, mf_path_name(path))))
    return mf_fail_memory(err);
  return MF_OK;
}

static bool is_text(const char *path) {
  return mf_path_ends_with(path, ".onnxtxt") || mf_path_ends_with(path, ".txt");
}

static mf_status load_file(mf_model *model, const char *path, mf_error *err) {
  mf_source *source = model->origin;
  if (stat(path, &source->file) != 0) return mf_fail_errno(err, "read", path);
  if (S_ISREG(source->file.st_mode)) MF_TRY(locate(model, path, err));
  if (is_text(path)) return load_text_file(model, path, err);
  if (S_ISCHR(source->file.st_mode)) return mf_fail(err, MF_EMODEL, "%s is a device, not a model", path);
  if (!S_ISREG(source->file.st_mode)) return load_pipe(model, path, err);
  FILE *stream = fopen(path, "re");
  if (!stream) return mf_fail_errno(err, "read", path);
  if (load_stream(model, stream, (size_t)source->file.st_size, err) == MF_OK) return MF_OK;
  return mf_error_prefix(err, "%s", path);
}

/* If a save replaced the model while it was loading, the data file that it named may be gone, or be another
 * model's. */
static bool was_replaced(const mf_model *model, const char *path) {
  const mf_source *source = model->origin;
  struct stat now;
  return source->externals.by_location.entries && stat(path, &now) == 0 &&
         !mf_same_contents(&now, &source->file);
}

mf_status mf_onnx_load_file(const char *path, mf_model **out, mf_error *err) {
  enum { TRIES = 20 };
  for (int tries = 0; tries < TRIES; tries++) {
    mf_model *model = mf_source_model_new();
    mf_status status = model ? load_file(model, path, err) : mf_fail_memory(err);
    if (!model || !was_replaced(model, path)) return finish(model, status, out);
    mf_model_free(model);
  }
  *out = NULL;
  return mf_fail(err, MF_EIO, "%s keeps changing while it is read", path);
}

const char *mf_onnx_file_of(const mf_model *model) {
  const mf_source *source = model->origin;
  if (!source || source->is_text || !source->externals.model_path) return NULL;
  for (const mf_model *ancestor = model; ancestor; ancestor = mf_source_of(ancestor)->original)
    if (ancestor->revision) return NULL;
  const char *path = source->externals.model_path;
  struct stat now;
  return stat(path, &now) == 0 && mf_same_contents(&now, &source->file) ? path : NULL;
}

mf_status mf_onnx_load_bytes(const void *bytes, size_t size, const char *folder, mf_model **out,
                             mf_error *err) {
  mf_model *model = mf_source_model_new();
  mf_source *source = model ? model->origin : NULL;
  if (!source ||
      (folder && !(source->externals.folder = mf_arena_string(&model->arena, *folder ? folder : "."))))
    return finish(model, mf_fail_memory(err), out);
  return finish(model, load_memory(model, bytes, size, err), out);
}

mf_status mf_text_parse(const char *text, size_t size, const char *source, mf_model **out, mf_error *err) {
  mf_model *model = mf_source_model_new();
  char *terminated = calloc(size + 1, 1);
  if (terminated && size) memcpy(terminated, text, size);
  mf_status status =
      model && terminated ? mf_text_import(model, terminated, size, source, err) : mf_fail_memory(err);
  free(terminated);
  return finish(model, status, out);
}
