/* The ways out: a file with its data file, or bytes. */
#include "base/file.h"
#include "ir/verify.h"
#include "onnx/data_names.h"
#include "onnx/export.h"
#include "onnx/onnx.h"
#include "onnx/tensor_data.h"
#include "onnx/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
  SMALLEST_MOVED = 1024, /* bytes; shape inference in onnxruntime needs small tensors to be inline */
  PAGE = 4096,           /* a tensor that starts on a page can be mapped */
  SMALL_ALIGNMENT = 64,
  FIELD_HEADERS = 32, /* the most that the lengths around a tensor's data add to a message */
  PIECE = 64 << 20,   /* copied between two reports of progress */
  WRITE_BUFFER = 1 << 18
};

/* A tensor on its way to the data file. */
typedef struct {
  const Mf__Tensor *tensor;
  mf_extent extent; /* only a length, unless the tensor is external */
  uint64_t offset;
} transfer;

typedef struct {
  mf_arena arena;
  mf_model *model;
  const mf_source *source;
  const mf_progress *progress;
  Mf__Model *message;
  const char *path;
  char *data_path; /* the tensors point into it, and it is filled in when the data file gets its name */
  bool moves_inline;
  MF_VEC(transfer *) transfers;
  mf_map by_extent;    /* tensors that shared their bytes still do */
  uint64_t done, size; /* bytes of the data file, or of what is to be inlined */
  mf_output model_file, data_file;
} saver;

static mf_status advance(saver *s, uint64_t bytes, mf_error *err) {
  s->done += bytes;
  if (!bytes || !s->progress || !s->progress->report ||
      s->progress->report(s->progress->context, s->done, s->size))
    return MF_OK;
  return mf_fail(err, MF_ECANCELLED, "saving was cancelled");
}

/* ---- One self-contained message ---- */

static bool is_elsewhere(const Mf__Tensor *tensor) {
  return mf_is_external(tensor) || mf_computed_by(tensor);
}

static mf_status count_elsewhere(void *context, Mf__Tensor **tensor, mf_error *err) {
  (void)err;
  uint64_t *size = context;
  if (is_elsewhere(*tensor) && *size <= MF_MAX_MESSAGE) *size += mf_stored_bytes(*tensor) + FIELD_HEADERS;
  return MF_OK;
}

/* The bytes that the message does not hold yet. Counting stops past the limit of a message. */
static uint64_t bytes_elsewhere(saver *s) {
  uint64_t size = 0;
  mf_error cannot_fail;
  (void)mf_pb_each_tensor(&s->arena, &s->message, count_elsewhere, &size, &cannot_fail);
  return size;
}

/* Puts a copy in the tensor's place that holds its bytes itself. */
static mf_status read_in(saver *s, Mf__Tensor **tensor, mf_error *err) {
  const Mf__Tensor *was = *tensor;
  if (!(*tensor = mf_stored_emptied(&s->arena, was))) return mf_fail_memory(err);
  (*tensor)->has_raw = true;
  return mf_stored_read(was, &s->source->externals, &s->arena, &(*tensor)->raw, err);
}

static mf_status bring_in(void *context, Mf__Tensor **tensor, mf_error *err) {
  if (!is_elsewhere(*tensor)) return MF_OK;
  MF_TRY(read_in(context, tensor, err));
  return advance(context, (*tensor)->raw.len + FIELD_HEADERS, err);
}

/* Brings all weights into the message, unless that would make it too large. */
static mf_status gather_weights(saver *s, bool *fits, mf_error *err) {
  uint64_t elsewhere = bytes_elsewhere(s);
  *fits = mf__model__get_packed_size(s->message) + elsewhere <= MF_MAX_MESSAGE;
  if (!*fits || !elsewhere) return MF_OK;
  s->size = elsewhere;
  return mf_pb_each_tensor(&s->arena, &s->message, bring_in, s, err);
}

static mf_status make_self_contained(saver *s, mf_error *err) {
  bool fits;
  MF_TRY(gather_weights(s, &fits, err));
  if (fits) return MF_OK;
  return mf_fail(err, MF_ELIMIT, "the model is past 2 GiB, the limit of one ONNX message; save it to a file");
}

/* ---- Laying out the data file ---- */

static transfer *add_transfer(saver *s, const Mf__Tensor *tensor, mf_extent extent) {
  void *unshared = NULL;
  void **slot = extent.file ? mf_map_slot(&s->by_extent, &s->arena, &extent, sizeof extent) : &unshared;
  if (!slot || *slot) return slot ? *slot : NULL;
  transfer *added = *slot = MF_NEW(&s->arena, transfer, 1);
  if (!added || !MF_PUSH(&s->arena, &s->transfers, added)) return NULL;
  uint64_t alignment = extent.length >= PAGE ? PAGE : SMALL_ALIGNMENT;
  *added = (transfer){tensor, extent, (s->size + alignment - 1) / alignment * alignment};
  s->size = added->offset + extent.length;
  return added;
}

static bool add_key(saver *s, Mf__Tensor *tensor, const char *key, const char *value) {
  return mf_pb_add_entry(&s->arena, &tensor->external, &tensor->n_external, key, value);
}

static mf_status move_out(void *context, Mf__Tensor **tensor, mf_error *err) {
  saver *s = context;
  mf_extent extent = {.length = mf_stored_bytes(*tensor)};
  if (mf_is_external(*tensor))
    MF_TRY(mf_externals_find(&s->source->externals, *tensor, &extent, err));
  else if (mf_computed_by(*tensor) && extent.length < SMALLEST_MOVED)
    return read_in(s, tensor, err);
  else if (!mf_computed_by(*tensor) && !(s->moves_inline && extent.length >= SMALLEST_MOVED))
    return MF_OK;
  const transfer *placed = add_transfer(s, *tensor, extent);
  Mf__Tensor *moved = mf_stored_emptied(&s->arena, *tensor);
  if (!placed || !moved || !add_key(s, moved, "location", mf_path_name(s->data_path)) ||
      !add_key(s, moved, "offset", mf_arena_printf(&s->arena, "%" PRIu64, placed->offset)) ||
      !add_key(s, moved, "length", mf_arena_printf(&s->arena, "%" PRIu64, extent.length)))
    return mf_fail_memory(err);
  moved->has_location = true;
  moved->location = MF_LOCATION_EXTERNAL;
  *tensor = moved;
  return MF_OK;
}

/* Lays out the external and the computed tensors, and says whether what is left fits in a message. */
static mf_status move_all_out(saver *s, Mf__Model *exported, bool *fits, mf_error *err) {
  s->message = exported;
  s->transfers.count = 0;
  s->by_extent = (mf_map){0};
  s->size = 0;
  MF_TRY(mf_pb_each_tensor(&s->arena, &s->message, move_out, s, err));
  size_t longer_names = (size_t)s->transfers.count * FIELD_HEADERS;
  *fits = mf__model__get_packed_size(s->message) + longer_names <= MF_MAX_MESSAGE;
  return MF_OK;
}

static mf_status lay_out(saver *s, mf_error *err) {
  if (s->model_file.direct) return make_self_contained(s, err);
  bool fits = false;
  if (!s->source->externals.files.count) MF_TRY(gather_weights(s, &fits, err));
  if (fits) return MF_OK;
  if (!(s->data_path = MF_NEW(&s->model->arena, char, mf_data_path_size(s->path))))
    return mf_fail_memory(err);
  memcpy(s->data_path, s->path, strlen(s->path) + 1);
  Mf__Model *exported = s->message;
  if (s->source->externals.files.count) MF_TRY(move_all_out(s, exported, &fits, err));
  s->moves_inline = true;
  if (!fits) MF_TRY(move_all_out(s, exported, &fits, err));
  if (!s->transfers.count) s->data_path = NULL;
  return fits ? MF_OK
              : mf_fail(err, MF_ELIMIT, "the model is past ONNX's limit of 2 GiB even without its weights");
}

/* ---- Writing the data file ---- */

static mf_status write_piece(void *context, const void *bytes, size_t size, mf_error *err) {
  saver *s = context;
  for (const char *at = bytes, *end = at + size; at < end;) {
    ssize_t written = pwrite(fileno(s->data_file.stream), at, MIN((size_t)(end - at), PIECE), (off_t)s->done);
    if (written < 0) return mf_fail_errno(err, "write", s->data_file.path);
    at += written;
    MF_TRY(advance(s, (uint64_t)written, err));
  }
  return MF_OK;
}

static mf_status copy_extent(saver *s, mf_extent left, mf_error *err) {
  int fd = fileno(s->data_file.stream);
  if (lseek(fd, (off_t)s->done, SEEK_SET) < 0) return mf_fail_errno(err, "write", s->data_file.path);
  while (left.length) {
    mf_extent piece = {left.file, left.offset, MIN(left.length, PIECE)};
    MF_TRY(mf_extent_copy(piece, fd, s->data_file.path, err));
    MF_TRY(advance(s, piece.length, err));
    left.offset += piece.length;
    left.length -= piece.length;
  }
  return MF_OK;
}

static mf_status write_tensor(saver *s, const transfer *t, mf_error *err) {
  s->done = t->offset;
  if (t->extent.file) return copy_extent(s, t->extent, err);
  const mf_constant *computed = mf_computed_by(t->tensor);
  if (computed) return mf_constant_stream(computed, (mf_sink){write_piece, s}, err);
  mf_arena scratch = {0};
  ProtobufCBinaryData raw;
  mf_status status = mf_stored_read(t->tensor, NULL, &scratch, &raw, err);
  if (status == MF_OK) status = write_piece(s, raw.data, raw.len, err);
  mf_arena_free(&scratch);
  return status;
}

/* The weights are as private as the model. Saved in place, they stay more private if they were. */
static void protect_data(saver *s) {
  struct stat like;
  if (fstat(fileno(s->model_file.stream), &like) != 0) return;
  MF_EACH (old, &s->source->externals.files)
    if (s->model_file.durable && like.st_mode & ~(*old)->info.st_mode & 0444) like = (*old)->info;
  mf_output_take_permissions(&s->data_file, &like);
}

static mf_status write_data(saver *s, mf_error *err) {
  const char *usual_path = mf_arena_printf(&s->arena, "%s.data", s->path);
  if (!usual_path) return mf_fail_memory(err);
  MF_TRY(mf_output_open_new(&s->data_file, usual_path, err));
  s->data_file.durable = s->model_file.durable;
  protect_data(s);
  MF_EACH (it, &s->transfers) MF_TRY(write_tensor(s, *it, err));
  int fd = fileno(s->data_file.stream);
  /* Waiting for the disk here keeps the folder's lock short. */
  if (ftruncate(fd, (off_t)s->size) == 0 && (!s->data_file.durable || fsync(fd) == 0)) return MF_OK;
  return mf_fail_errno(err, "write", usual_path);
}

/* ---- Writing the model ---- */

typedef struct {
  ProtobufCBuffer buffer;
  FILE *stream;
} stream_buffer;

static void append_to_stream(ProtobufCBuffer *buffer, size_t length, const uint8_t *data) {
  FILE *stream = ((stream_buffer *)buffer)->stream;
  if (length && !ferror_unlocked(stream)) fwrite_unlocked(data, 1, length, stream);
}

static void write_message(const saver *s) {
  mf__model__pack_to_buffer(s->message, &(stream_buffer){{append_to_stream}, s->model_file.stream}.buffer);
}

/* Writes all but a message that names a data file, which has no name yet. */
static mf_status write_binary(saver *s, mf_error *err) {
  MF_TRY(mf_export(s->model, &s->arena, &s->message, err));
  MF_TRY(lay_out(s, err));
  char *buffer = mf_arena_take(&s->arena, WRITE_BUFFER, 1);
  if (!buffer) return mf_fail_memory(err);
  setvbuf(s->model_file.stream, buffer, _IOFBF, WRITE_BUFFER);
  if (s->data_path) return write_data(s, err);
  write_message(s);
  return MF_OK;
}

/* The model goes last: until then, nothing names the new data file. */
static mf_status replace_files(saver *s, mf_error *err) {
  if (s->data_path) {
    MF_TRY(mf_commit_data_file(&s->data_file, s->path, s->data_path, err));
    write_message(s);
  }
  mf_data_files replaced = mf_replaced_data_files(&s->arena, s->path);
  if (mf_output_commit(&s->model_file, err) != MF_OK) {
    if (s->data_path) unlink(s->data_path);
    return err->status;
  }
  mf_remove_unneeded(&s->arena, &replaced, s->path, s->source);
  return MF_OK;
}

static mf_status save_file(saver *s, mf_error *err) {
  struct stat old;
  bool exists = !mf_path_is_stdout(s->path) && stat(s->path, &old) == 0;
  if (exists && mf_externals_include(&s->source->externals, &old))
    return mf_fail(err, MF_EINVAL, "cannot write %s: it holds the external data of the model that was loaded",
                   s->path);
  MF_TRY(mf_verify(s->model, err));
  MF_TRY(mf_output_open(&s->model_file, s->path, err));
  s->model_file.durable = exists && mf_same_file(&old, &s->source->file);
  if (mf_path_ends_with(s->path, ".onnxtxt"))
    MF_TRY(mf_text_print(s->model, NULL, s->model_file.stream, err));
  else
    MF_TRY(write_binary(s, err));
  if (fflush(s->model_file.stream) != 0 || ferror(s->model_file.stream))
    return mf_fail_errno(err, "write", s->path);
  if (s->model_file.direct) return mf_output_commit(&s->model_file, err);
  /* Saves to one path take turns here, so that each removes the data of the very model that it replaces. */
  int lock = mf_folder_lock(s->path);
  mf_status status = replace_files(s, err);
  mf_folder_unlock(lock);
  return status;
}

mf_status mf_onnx_save_file(mf_model *model, const char *path, const mf_progress *progress, mf_error *err) {
  saver s = {.model = model, .source = mf_source_of(model), .progress = progress, .path = path};
  mf_status status = save_file(&s, err);
  if (status == MF_OK) model->saved_data_path = s.data_path;
  mf_output_abandon(&s.model_file);
  mf_output_abandon(&s.data_file);
  mf_arena_free(&s.arena);
  return status;
}

static mf_status save_bytes(saver *s, void **bytes, size_t *size, mf_error *err) {
  MF_TRY(mf_verify(s->model, err));
  MF_TRY(mf_export(s->model, &s->arena, &s->message, err));
  MF_TRY(make_self_contained(s, err));
  if (!(*bytes = malloc(mf__model__get_packed_size(s->message)))) return mf_fail_memory(err);
  *size = mf__model__pack(s->message, *bytes);
  return MF_OK;
}

mf_status mf_onnx_save_bytes(mf_model *model, void **bytes, size_t *size, mf_error *err) {
  saver s = {.model = model, .source = mf_source_of(model)};
  *bytes = NULL;
  *size = 0;
  mf_status status = save_bytes(&s, bytes, size, err);
  mf_arena_free(&s.arena);
  return status;
}
