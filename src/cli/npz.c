/* libzip works on archives in memory here, so that files are read and replaced as all others are. */
#include "cli/npz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zip.h>

static const char SUFFIX[] = ".npy";
enum { DEFLATE_BEST_RATIO = 1032 };

static mf_status fail_zip(mf_error *err, zip_error_t *cause) {
  if (zip_error_code_zip(cause) == ZIP_ER_MEMORY) return mf_fail_memory(err);
  return mf_fail(err, MF_EINVAL, "%s", zip_error_strerror(cause));
}

/* The archive owns its source. */
static mf_status open_archive(const mf_bytes *bytes, int flags, zip_source_t **source, zip_t **archive,
                              mf_error *err) {
  zip_error_t cause;
  zip_error_init(&cause);
  *source = zip_source_buffer_create(bytes->data, bytes->size, 0, &cause);
  *archive = *source ? zip_open_from_source(*source, flags, &cause) : NULL;
  mf_status status = *archive ? MF_OK : fail_zip(err, &cause);
  if (!*archive) zip_source_free(*source);
  zip_error_fini(&cause);
  return status;
}

mf_status npz_convert(cli_call *call, mf_tensor *tensor, mf_type type, mf_error *err) {
  mf_tensor copy = mf_tensor_over(NULL, type, tensor->rank, tensor->shape);
  if (!(copy.data = cli_allocate(call, mf_tensor_bytes(&copy), 1))) return mf_fail_memory(err);
  mf_tensor_copy(&copy, tensor);
  *tensor = copy;
  return MF_OK;
}

/* ---- Reading ---- */

static mf_status read_array(cli_call *call, zip_t *archive, const zip_stat_t *entry, size_t archive_size,
                            mf_tensor *out, mf_error *err) {
  if (entry->size / DEFLATE_BEST_RATIO > archive_size)
    return mf_fail(err, MF_EINVAL, "it claims more bytes than the archive can hold");
  /* Asking for one byte more reaches the end, where libzip tests the checksum. */
  char *bytes = cli_allocate(call, entry->size + 1, 1);
  if (!bytes) return mf_fail_memory(err);
  zip_file_t *file = zip_fopen_index(archive, entry->index, 0);
  if (!file) return fail_zip(err, zip_get_error(archive));
  zip_int64_t got, size = 0;
  while ((got = zip_fread(file, bytes + size, entry->size + 1 - (zip_uint64_t)size)) > 0) size += got;
  mf_status status =
      got < 0 ? fail_zip(err, zip_file_get_error(file)) : mf_npy_parse(bytes, (size_t)size, out, err);
  zip_fclose(file);
  return status;
}

static mf_status read_arrays(cli_call *call, zip_t *archive, size_t archive_size, mf_named_tensors *out,
                             mf_error *err) {
  mf_named_tensor *arrays = cli_allocate(call, (size_t)zip_get_num_entries(archive, 0), sizeof *arrays);
  if (!arrays) return mf_fail_memory(err);
  *out = (mf_named_tensors){arrays, 0};
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); index++) {
    zip_stat_t entry;
    if (zip_stat_index(archive, (zip_uint64_t)index, 0, &entry) != 0)
      return fail_zip(err, zip_get_error(archive));
    if (mf_path_ends_with(entry.name, "/")) continue; /* a folder, as zip programs add */
    size_t length = strlen(entry.name) - (mf_path_ends_with(entry.name, SUFFIX) ? strlen(SUFFIX) : 0);
    char *name = cli_allocate(call, length + 1, 1);
    if (!name) return mf_fail_memory(err);
    mf_named_tensor *array = &arrays[out->count++];
    array->name = memcpy(name, entry.name, length);
    if (read_array(call, archive, &entry, archive_size, &array->tensor, err) != MF_OK)
      return mf_error_prefix(err, "array \"%s\"", name);
  }
  return MF_OK;
}

mf_status npz_read(cli_call *call, const char *path, mf_named_tensors *out, mf_error *err) {
  mf_bytes bytes;
  MF_TRY(mf_file_read(path, PTRDIFF_MAX, &bytes, err));
  zip_source_t *source;
  zip_t *archive = NULL;
  mf_status status = strncmp(bytes.data, "PK", 2) == 0
                         ? open_archive(&bytes, ZIP_RDONLY, &source, &archive, err)
                         : mf_fail(err, MF_EINVAL, "not an .npz archive, as numpy.savez writes");
  if (status == MF_OK) status = read_arrays(call, archive, bytes.size, out, err);
  if (archive) zip_discard(archive);
  free(bytes.data);
  return status == MF_OK ? MF_OK : mf_error_prefix(err, "%s", path);
}

/* ---- Writing ---- */

/* The tensor is row-major. */
static mf_status add_array(cli_call *call, zip_t *archive, const mf_named_tensor *array, mf_error *err) {
  mf_type type = mf_npy_type(array->tensor.type);
  if (!type) return mf_fail(err, MF_EUNSUPPORTED, "cannot save type %s", mf_type_name(array->tensor.type));
  mf_tensor dense = array->tensor;
  if (type != dense.type) MF_TRY(npz_convert(call, &dense, type, err));
  mf_npy_header *header = cli_allocate(call, 1, sizeof *header);
  char *name = cli_allocate(call, strlen(array->name) + sizeof SUFFIX, 1);
  if (!header || !name) return mf_fail_memory(err);
  stpcpy(stpcpy(name, array->name), SUFFIX);
  *header = mf_npy_header_for(&dense);

  zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)header->bytes, header->size},
                                   {dense.data, mf_tensor_bytes(&dense)}};
  zip_source_t *source = zip_source_buffer_fragment(archive, parts, parts[1].length ? 2 : 1, 0);
  /* A graph may list one output twice. */
  zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_OVERWRITE) : -1;
  if (index < 0) zip_source_free(source);
  /* The earliest date that zip has, so that equal results are equal files. */
  time_t date = mktime(&(struct tm){.tm_year = 80, .tm_mday = 1, .tm_isdst = -1});
  if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_mtime(archive, (zip_uint64_t)index, date, 0) != 0)
    return fail_zip(err, zip_get_error(archive));
  return MF_OK;
}

static mf_status save_source(cli_call *call, zip_source_t *source, const char *path, mf_error *err) {
  zip_stat_t archive;
  if (zip_source_stat(source, &archive) != 0 || zip_source_open(source) != 0)
    return fail_zip(err, zip_source_error(source));
  void *bytes = cli_allocate(call, archive.size, 1);
  mf_status status = bytes ? MF_OK : mf_fail_memory(err);
  if (bytes && zip_source_read(source, bytes, archive.size) != (zip_int64_t)archive.size)
    status = fail_zip(err, zip_source_error(source));
  zip_source_close(source);
  return status == MF_OK ? mf_file_write(path, bytes, archive.size, err) : status;
}

mf_status npz_write(cli_call *call, const char *path, mf_named_tensors tensors, mf_error *err) {
  static const char empty_archive[22] = "PK\5\6"; /* which libzip will not write */
  if (tensors.count == 0) return mf_file_write(path, empty_archive, sizeof empty_archive, err);
  zip_source_t *source;
  zip_t *archive;
  MF_TRY(open_archive(&(mf_bytes){0}, ZIP_TRUNCATE, &source, &archive, err));
  zip_source_keep(source);
  mf_status status = MF_OK;
  for (int i = 0; i < tensors.count && status == MF_OK; i++)
    if (add_array(call, archive, &tensors.items[i], err) != MF_OK)
      status = mf_error_prefix(err, "%s: array \"%s\"", path, tensors.items[i].name);
  if (status == MF_OK && zip_close(archive) != 0) status = fail_zip(err, zip_get_error(archive));
  if (status == MF_OK)
    status = save_source(call, source, path, err);
  else
    zip_discard(archive);
  zip_source_free(source);
  return status;
}
