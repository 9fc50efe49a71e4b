/* The ways out: a file with its data file, or bytes. */
#include "base/file.h"
#include "onnx/data_names.h"
#include "onnx/export.h"
#include "onnx/onnx.h"
#include "onnx/tensor_data.h"
#include "onnx/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  SMALLEST_MOVED = 1024, /* bytes; shape inference in onnxruntime needs small tensors to be inline */
  PAGE = 4096,           /* a tensor that starts on a page can be mapped */
  SMALL_ALIGNMENT = 64,
  PIECE = 64 << 20, /* copied between two reports of progress */
  WRITE_BUFFER = 1 << 18
};

/* A tensor's bytes on their way to the data file: from another file, or else from memory. */
typedef struct {
  mf_extent extent;
  const uint8_t *bytes;
  uint64_t offset;
} transfer;

typedef struct {
  mf_arena arena, *model_arena;
  const mf_source *source;
  Mf__Model *message;
  const char *path, *data_path;
  bool moves_inline;
  MF_VEC(transfer *) transfers;
  mf_map by_extent; /* tensors that shared their bytes still do */
  uint64_t size;    /* of the data file, or of what is to be inlined */
  mf_output model_file, data_file;
} saver;

/* ---- Laying out the data file ---- */

static transfer *add_transfer(saver *s, mf_extent extent, const uint8_t *bytes) {
  void *unshared = NULL;
  void **slot = bytes ? &unshared : mf_map_slot(&s->by_extent, &s->arena, &extent, sizeof extent);
  if (!slot || *slot) return slot ? *slot : NULL;
  transfer *added = *slot = MF_NEW(&s->arena, transfer, 1);
  if (!added || !MF_PUSH(&s->arena, &s->transfers, added)) return NULL;
  uint64_t alignment = extent.length >= PAGE ? PAGE : SMALL_ALIGNMENT;
  *added = (transfer){extent, bytes, (s->size + alignment - 1) / alignment * alignment};
  s->size = added->offset + extent.length;
  return added;
}

static bool add_key(saver *s, Mf__Tensor *tensor, const char *key, const char *value) {
  return mf_pb_add_entry(&s->arena, &tensor->external, &tensor->n_external, key, value);
}

static mf_status move_out(void *context, Mf__Tensor **tensor, mf_error *err) {
  saver *s = context;
  mf_extent extent = {0};
  ProtobufCBinaryData raw = {0};
  if (mf_is_external(*tensor)) {
    MF_TRY(mf_externals_find(&s->source->externals, *tensor, &extent, err));
  } else if (s->moves_inline && mf_stored_bytes(*tensor) >= SMALLEST_MOVED) {
    MF_TRY(mf_stored_read(*tensor, NULL, &s->arena, &raw, err));
    extent.length = raw.len;
  } else {
    return MF_OK;
  }
  if (!s->data_path) s->data_path = mf_free_data_path(s->model_arena, s->path);
  const transfer *placed = add_transfer(s, extent, raw.data);
  Mf__Tensor *moved = mf_stored_emptied(&s->arena, *tensor);
  if (!s->data_path || !placed || !moved || !add_key(s, moved, "location", mf_path_name(s->data_path)) ||
      !add_key(s, moved, "offset", mf_arena_printf(&s->arena, "%" PRIu64, placed->offset)) ||
      !add_key(s, moved, "length", mf_arena_printf(&s->arena, "%" PRIu64, extent.length)))
    return mf_fail_memory(err);
  moved->has_location = true;
  moved->location = MF_LOCATION_EXTERNAL;
  *tensor = moved;
  return MF_OK;
}

static mf_status lay_out(saver *s, mf_error *err) {
  Mf__Model *exported = s->message;
  if (s->source->externals.files.count) MF_TRY(mf_pb_each_tensor(&s->arena, &s->message, move_out, s, err));
  if (mf__model__get_packed_size(s->message) <= MF_MAX_MESSAGE) return MF_OK;
  s->message = exported; /* again, and what is placed already stays so */
  s->moves_inline = true;
  MF_TRY(mf_pb_each_tensor(&s->arena, &s->message, move_out, s, err));
  if (mf__model__get_packed_size(s->message) <= MF_MAX_MESSAGE) return MF_OK;
  return mf_fail(err, MF_ELIMIT, "the model is past ONNX's limit of 2 GiB even without its weights");
}

/* ---- Writing ---- */

static mf_status write_piece(saver *s, const transfer *t, uint64_t from, uint64_t length, mf_error *err) {
  FILE *stream = s->data_file.stream;
  int fd = fileno(stream);
  if (!t->bytes) {
    if (lseek(fd, (off_t)(t->offset + from), SEEK_SET) < 0) return mf_fail_errno(err, "write", s->data_path);
    return mf_extent_copy((mf_extent){t->extent.file, t->extent.offset + from, length}, fd, s->data_path,
                          err);
  }
  for (uint64_t end = from + length; from < end;) {
    ssize_t written = pwrite(fd, t->bytes + from, end - from, (off_t)(t->offset + from));
    if (written < 0) return mf_fail_errno(err, "write", s->data_path);
    from += (uint64_t)written;
  }
  return MF_OK;
}

static mf_status write_data(saver *s, const mf_progress *progress, mf_error *err) {
  if (s->model_file.direct)
    return mf_fail(err, MF_EINVAL, "cannot write %s: the model needs a data file beside it", s->path);
  MF_TRY(mf_output_open(&s->data_file, s->data_path, err));
  s->data_file.durable = s->model_file.durable;
  struct stat model; /* its weights are as private as it is, where the file system has modes */
  if (fstat(fileno(s->model_file.stream), &model) == 0)
    (void)fchmod(fileno(s->data_file.stream), model.st_mode & 0777);
  MF_EACH (it, &s->transfers)
    for (uint64_t done = 0, size = (*it)->extent.length; done < size;) {
      uint64_t length = size - done < PIECE ? size - done : PIECE;
      MF_TRY(write_piece(s, *it, done, length, err));
      done += length;
      if (progress && progress->report && !progress->report(progress->context, (*it)->offset + done, s->size))
        return mf_fail(err, MF_ECANCELLED, "saving was cancelled");
    }
  if (ftruncate(fileno(s->data_file.stream), (off_t)s->size) != 0)
    return mf_fail_errno(err, "write", s->data_path);
  return MF_OK;
}

typedef struct {
  ProtobufCBuffer buffer;
  FILE *stream;
} stream_buffer;

static void append_to_stream(ProtobufCBuffer *buffer, size_t length, const uint8_t *data) {
  FILE *stream = ((stream_buffer *)buffer)->stream;
  if (length && !ferror_unlocked(stream)) fwrite_unlocked(data, 1, length, stream);
}

static mf_status write_binary(saver *s, const mf_model *model, const mf_progress *progress, mf_error *err) {
  MF_TRY(mf_export(model, &s->arena, &s->message, err));
  MF_TRY(lay_out(s, err));
  char *buffer = mf_arena_take(&s->arena, WRITE_BUFFER, 1);
  if (!buffer) return mf_fail_memory(err);
  setvbuf(s->model_file.stream, buffer, _IOFBF, WRITE_BUFFER);
  if (s->data_path) MF_TRY(write_data(s, progress, err));
  mf__model__pack_to_buffer(s->message, &(stream_buffer){{append_to_stream}, s->model_file.stream}.buffer);
  return MF_OK;
}

/* The model goes last: until then, nothing names the new data file. */
static mf_status commit(saver *s, mf_error *err) {
  if (fflush(s->model_file.stream) != 0 || ferror(s->model_file.stream))
    return mf_fail_errno(err, "write", s->path);
  mf_paths earlier = s->model_file.direct ? (mf_paths){0} : mf_earlier_data_files(&s->arena, s->path);
  if (s->data_path) MF_TRY(mf_output_commit(&s->data_file, err));
  if (mf_output_commit(&s->model_file, err) != MF_OK) {
    if (s->data_path) unlink(s->data_path);
    return err->status;
  }
  mf_remove_unneeded(&s->arena, &earlier, s->path, s->source);
  return MF_OK;
}

static mf_status save_file(saver *s, const mf_model *model, const mf_progress *progress, mf_error *err) {
  struct stat old;
  bool exists = stat(s->path, &old) == 0;
  if (exists && mf_externals_include(&s->source->externals, &old))
    return mf_fail(err, MF_EINVAL, "cannot write %s: it holds the external data of the model that was loaded",
                   s->path);
  MF_TRY(mf_output_open(&s->model_file, s->path, err));
  s->model_file.durable = exists && mf_same_file(&old, &s->source->file);
  if (mf_path_ends_with(s->path, ".onnxtxt"))
    MF_TRY(mf_text_print(model, NULL, s->model_file.stream, err));
  else
    MF_TRY(write_binary(s, model, progress, err));
  return commit(s, err);
}

mf_status mf_onnx_save_file(mf_model *model, const char *path, const mf_progress *progress, mf_error *err) {
  saver s = {.model_arena = &model->arena, .source = mf_source_of(model), .path = path};
  mf_status status = save_file(&s, model, progress, err);
  mf_source *source = model->origin;
  if (source && status == MF_OK) source->saved_data_path = s.data_path;
  mf_output_abandon(&s.model_file);
  mf_output_abandon(&s.data_file);
  mf_arena_free(&s.arena);
  return status;
}

const char *mf_onnx_saved_data_path(const mf_model *model) { return mf_source_of(model)->saved_data_path; }

/* ---- One self-contained message ---- */

static mf_status too_large_for_bytes(mf_error *err) {
  return mf_fail(err, MF_ELIMIT, "the model is past 2 GiB, the limit of one ONNX message; save it to a file");
}

static mf_status count_external(void *context, Mf__Tensor **tensor, mf_error *err) {
  saver *s = context;
  if (mf_is_external(*tensor)) s->size += mf_stored_bytes(*tensor);
  return s->size <= MF_MAX_MESSAGE ? MF_OK : too_large_for_bytes(err);
}

static mf_status bring_in(void *context, Mf__Tensor **tensor, mf_error *err) {
  saver *s = context;
  if (!mf_is_external(*tensor)) return MF_OK;
  Mf__Tensor *inlined = mf_stored_emptied(&s->arena, *tensor);
  if (!inlined) return mf_fail_memory(err);
  inlined->has_raw = true;
  MF_TRY(mf_stored_read(*tensor, &s->source->externals, &s->arena, &inlined->raw, err));
  *tensor = inlined;
  return MF_OK;
}

static mf_status save_bytes(saver *s, const mf_model *model, void **bytes, size_t *size, mf_error *err) {
  MF_TRY(mf_export(model, &s->arena, &s->message, err));
  if (s->source->externals.files.count) {
    MF_TRY(mf_pb_each_tensor(&s->arena, &s->message, count_external, s, err));
    MF_TRY(mf_pb_each_tensor(&s->arena, &s->message, bring_in, s, err));
  }
  size_t needed = mf__model__get_packed_size(s->message);
  if (needed > MF_MAX_MESSAGE) return too_large_for_bytes(err);
  if (!(*bytes = malloc(needed))) return mf_fail_memory(err);
  *size = mf__model__pack(s->message, *bytes);
  return MF_OK;
}

mf_status mf_onnx_save_bytes(mf_model *model, void **bytes, size_t *size, mf_error *err) {
  saver s = {.source = mf_source_of(model)};
  *bytes = NULL;
  *size = 0;
  mf_status status = save_bytes(&s, model, bytes, size, err);
  mf_arena_free(&s.arena);
  return status;
}
