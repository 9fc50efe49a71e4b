#include "onnx/external.h"

#include "base/file.h"
#include "onnx/tensor_data.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* An open file can still be read after a save has replaced it. Some models have a file for each tensor. */
enum { MAX_OPEN_FILES = 32 };

static const char *entry_value(const Mf__Tensor *tensor, const char *key) {
  const char *value = NULL;
  MF_PB_EACH (entry, tensor, external)
    if (strcmp(mf_pb_text((*entry)->key), key) == 0) value = mf_pb_text((*entry)->value);
  return value;
}

/* ---- Which files a model may use ---- */

static bool climbs_out(const char *location) {
  int depth = 0;
  for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length == 2 && strncmp(part, "..", 2) == 0)
      depth--;
    else if (length != 1 || *part != '.')
      depth++;
    part += length;
  }
  return depth < 0;
}

/* The rest of `path` if it begins with the folder that the first `length` bytes of `folder` name; else NULL.
 */
static const char *below(const char *path, const char *folder, size_t length) {
  if (length && folder[length - 1] == '/') length--;
  return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

/* Whether `blob` is CACHE/blobs/XX/HASH, in the store that the repositories of a Hugging Face cache share,
 * and `other` is in the same cache. */
static bool share_a_cache(const char *blob, const char *other) {
  const char *slash = mf_path_name(blob) - 1;
  char marker[PATH_MAX + 32];
  snprintf(marker, sizeof marker, "%.*s/../.huggingface-shared-blobs", (int)(slash - blob), blob);
  for (int up = 0; up < 2 && slash; up++) slash = memrchr(blob, '/', (size_t)(slash - blob));
  return slash && slash > blob && access(marker, F_OK) == 0 && below(other, blob, (size_t)(slash - blob));
}

/* Links may lead anywhere within the model's folder. Where the model is itself a link, as in the Hugging Face
 * cache, they may also lead to where it does. */
static bool is_allowed(const mf_externals *externals, const char *real, const char *location) {
  char home[PATH_MAX];
  if (realpath(externals->folder, home) && below(real, home, strlen(home))) return true;
  if (!externals->model_path || !realpath(externals->model_path, home)) return false;
  const char *rest = below(real, home, (size_t)(mf_path_name(home) - home));
  if (rest && (!strchr(rest, '/') || strcmp(rest, location) == 0)) return true;
  return share_a_cache(real, home) || share_a_cache(home, real);
}

static int open_for_reading(const char *path) {
  return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
}

static mf_status open_file(mf_externals *externals, mf_arena *arena, const char *location, mf_data_file *file,
                           mf_error *err) {
  if (*location == '/')
    return mf_fail(err, MF_EMODEL, "its external data location \"%s\" is an absolute path", location);
  if (climbs_out(location))
    return mf_fail(err, MF_EMODEL, "its external data location \"%s\" is outside the model's folder",
                   location);
  char real[PATH_MAX];
  const char *path = mf_arena_printf(arena, "%s/%s", externals->folder, location);
  if (!path) return mf_fail_memory(err);
  if (!realpath(path, real) || stat(real, &file->info) != 0)
    return mf_fail_errno(err, "read external data", path);
  if (!S_ISREG(file->info.st_mode))
    return mf_fail(err, MF_EMODEL, "external data %s is not a plain file", path);
  if (!is_allowed(externals, real, location))
    return mf_fail(err, MF_EMODEL,
                   "external data %s is a symbolic link that leads outside the model's folder", path);
  if (!(file->path = mf_arena_string(arena, real)) || !MF_PUSH(arena, &externals->files, file))
    return mf_fail_memory(err);
  if (externals->files.count > MAX_OPEN_FILES) return MF_OK;
  file->fd = open_for_reading(real);
  return file->fd >= 0 ? MF_OK : mf_fail_errno(err, "read external data", path);
}

mf_status mf_externals_admit(mf_externals *externals, mf_arena *arena, const Mf__Tensor *tensor,
                             mf_error *err) {
  const char *location = entry_value(tensor, "location");
  if (!location || !*location) return mf_fail(err, MF_EMODEL, "its external data has no location");
  if (!externals->folder)
    return mf_fail(err, MF_EMODEL,
                   "its data is in the external file \"%s\", and the model's folder is not known", location);
  void **slot = mf_map_slot(&externals->by_location, arena, location, strlen(location));
  if (slot && *slot) return MF_OK;
  mf_data_file *file = MF_NEW(arena, mf_data_file, 1);
  if (!slot || !file) return mf_fail_memory(err);
  file->fd = -1;
  *slot = file;
  return open_file(externals, arena, location, file, err);
}

bool mf_externals_include(const mf_externals *externals, const struct stat *file) {
  MF_EACH (known, &externals->files)
    if (mf_same_file(&(*known)->info, file)) return true;
  return false;
}

void mf_externals_close(mf_externals *externals) {
  MF_EACH (file, &externals->files)
    if ((*file)->fd >= 0) close((*file)->fd);
}

/* ---- Reading ---- */

/* The caller gives *fd back to close_unless_held. */
static mf_status open_unchanged(const mf_data_file *file, int *fd, mf_error *err) {
  struct stat now;
  *fd = file->fd >= 0 ? file->fd : open_for_reading(file->path);
  if (*fd < 0 || fstat(*fd, &now) != 0) return mf_fail_errno(err, "read external data", file->path);
  if (mf_same_contents(&now, &file->info)) return MF_OK;
  return mf_fail(err, MF_EIO, "external data %s has changed since the model was loaded", file->path);
}

static void close_unless_held(const mf_data_file *file, int fd) {
  if (fd >= 0 && fd != file->fd) close(fd);
}

/* Accounts for a read or a copy that returned `moved`. */
static mf_status advance(mf_extent *extent, ssize_t moved, const char *verb, const char *path,
                         mf_error *err) {
  if (moved < 0) return errno == EINTR ? MF_OK : mf_fail_errno(err, verb, path);
  if (moved == 0)
    return mf_fail(err, MF_EIO, "external data %s became shorter while it was read", extent->file->path);
  extent->offset += (uint64_t)moved;
  extent->length -= (uint64_t)moved;
  return MF_OK;
}

static mf_status read_run(int fd, mf_extent run, char *to, mf_error *err) {
  for (uint64_t start = run.offset; run.length;) {
    ssize_t moved = pread(fd, to + (run.offset - start), run.length, (off_t)run.offset);
    MF_TRY(advance(&run, moved, "read external data", run.file->path, err));
  }
  return MF_OK;
}

mf_status mf_extent_gather(mf_extent first, uint64_t stride, uint64_t count, void *to, mf_error *err) {
  int fd;
  mf_status status = open_unchanged(first.file, &fd, err);
  /* The system reads ahead only of reads in order, and whoever wants one column will want the next. */
  if (status == MF_OK && count > 1)
    posix_fadvise(fd, (off_t)first.offset, (off_t)(stride * count), POSIX_FADV_WILLNEED);
  for (uint64_t i = 0; status == MF_OK && i < count; i++)
    status = read_run(fd, (mf_extent){first.file, first.offset + i * stride, first.length},
                      (char *)to + i * first.length, err);
  close_unless_held(first.file, fd);
  return status;
}

mf_status mf_extent_read(mf_extent extent, void *to, mf_error *err) {
  return mf_extent_gather(extent, 0, 1, to, err);
}

mf_status mf_extent_copy(mf_extent extent, int fd, const char *path, mf_error *err) {
  int from;
  mf_status status = open_unchanged(extent.file, &from, err);
  while (status == MF_OK && extent.length) {
    /* The first can share blocks where the file system allows, but does not cross file systems. */
    ssize_t moved = copy_file_range(from, &(off_t){(off_t)extent.offset}, fd, NULL, extent.length, 0);
    if (moved < 0) moved = sendfile(fd, from, &(off_t){(off_t)extent.offset}, extent.length);
    status = advance(&extent, moved, "write", path, err);
  }
  close_unless_held(extent.file, from);
  return status;
}

/* ---- Where a tensor is ---- */

/* Leaves *out alone if the key is absent. */
static mf_status entry_number(const Mf__Tensor *tensor, const char *key, uint64_t *out, mf_error *err) {
  const char *text = entry_value(tensor, key);
  if (!text) return MF_OK;
  char *end;
  *out = strtoull(text, &end, 10);
  if (*text >= '0' && *text <= '9' && !*end && *out <= INT64_MAX) return MF_OK;
  return mf_fail(err, MF_EMODEL, "its external data has the %s \"%s\", which is no count of bytes", key,
                 text);
}

static mf_status too_short(mf_extent extent, const char *location, mf_error *err) {
  uint64_t size = (uint64_t)extent.file->info.st_size;
  unsigned char head[64];
  mf_extent start = {extent.file, 0, size < sizeof head ? size : sizeof head};
  const char *format =
      mf_extent_read(start, head, err) == MF_OK ? mf_foreign_format(head, start.length) : NULL;
  if (format && strstr(format, "pointer"))
    return mf_fail(err, MF_EMODEL, "external data %s is %s", location, format);
  return mf_fail(err, MF_EMODEL,
                 "external data %s is too short: it has %" PRIu64 " bytes, and %" PRIu64 " are needed",
                 location, size, extent.offset + extent.length);
}

mf_status mf_externals_find(const mf_externals *externals, const Mf__Tensor *tensor, mf_extent *out,
                            mf_error *err) {
  const char *location = mf_pb_text(entry_value(tensor, "location"));
  *out = (mf_extent){.file = mf_map_get(&externals->by_location, location, strlen(location))};
  if (!out->file) return mf_fail(err, MF_EINVAL, "external data %s belongs to another model", location);
  uint64_t size = (uint64_t)out->file->info.st_size;
  MF_TRY(entry_number(tensor, "offset", &out->offset, err));
  MF_TRY(entry_number(tensor, "length", &out->length, err));
  if (!out->length) /* onnx and onnxruntime both read 0 as not given */
    out->length = mf_type_bits(tensor->type) ? mf_stored_bytes(tensor)
                                             : size - (out->offset < size ? out->offset : size);
  return out->offset + out->length <= size ? MF_OK : too_short(*out, location, err);
}
