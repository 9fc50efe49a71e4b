/* minizip works on archives in memory here, so that files are read and replaced as all others are. */
#include "cli/npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SUFFIX[] = ".npy";
enum { DEFLATE_BEST_RATIO = 1032, LONGEST_PIECE = 1 << 30 /* minizip counts bytes in an int */ };

/* What minizip takes for a file's name is a stream that is open already. minizip closes it. */
static voidpf take_stream(voidpf context, const void *stream, int mode) {
  (void)context, (void)mode;
  return (voidpf)stream;
}

static zlib_filefunc64_def stream_functions(void) {
  zlib_filefunc64_def functions;
  fill_fopen64_filefunc(&functions);
  functions.zopen64_file = take_stream;
  return functions;
}

static unsigned piece_of(size_t left) { return left < LONGEST_PIECE ? (unsigned)left : LONGEST_PIECE; }

mf_status npz_convert(cli_call *call, mf_tensor *tensor, mf_type type, mf_error *err) {
  mf_tensor copy = mf_tensor_over(NULL, type, tensor->rank, tensor->shape);
  if (!(copy.data = cli_allocate(call, mf_tensor_bytes(&copy), 1))) return mf_fail_memory(err);
  mf_tensor_copy(&copy, tensor);
  *tensor = copy;
  return MF_OK;
}

/* ---- Reading ---- */

static mf_status read_array(cli_call *call, unzFile archive, const unz_file_info64 *entry,
                            size_t archive_size, mf_tensor *out, mf_error *err) {
  size_t size = 0, wanted = entry->uncompressed_size;
  if (wanted / DEFLATE_BEST_RATIO > archive_size)
    return mf_fail(err, MF_EINVAL, "it claims more bytes than the archive can hold");
  char *bytes = cli_allocate(call, wanted + 1, 1);
  if (!bytes) return mf_fail_memory(err);
  if (entry->flag & 1 || unzOpenCurrentFile(archive) != UNZ_OK)
    return mf_fail(err, MF_EINVAL, "it is damaged, encrypted, or not compressed as numpy does");
  for (int got;
       size < wanted && (got = unzReadCurrentFile(archive, bytes + size, piece_of(wanted - size))) > 0;)
    size += (size_t)got;
  if (unzCloseCurrentFile(archive) == UNZ_CRCERROR) return mf_fail(err, MF_EINVAL, "CRC error");
  return size == wanted ? mf_npy_parse(bytes, size, out, err) : mf_fail(err, MF_EINVAL, "it is damaged");
}

static mf_status read_entry(unzFile archive, cli_call *call, unz_file_info64 *entry, char **name,
                            mf_error *err) {
  if (unzGetCurrentFileInfo64(archive, entry, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK)
    return mf_fail(err, MF_EINVAL, "the list of its arrays is damaged");
  if (!(*name = cli_allocate(call, entry->size_filename + 1, 1))) return mf_fail_memory(err);
  unzGetCurrentFileInfo64(archive, NULL, *name, entry->size_filename + 1, NULL, 0, NULL, 0);
  return MF_OK;
}

static mf_status read_arrays(cli_call *call, unzFile archive, size_t archive_size, mf_named_tensors *out,
                             mf_error *err) {
  unz_global_info64 list;
  if (unzGetGlobalInfo64(archive, &list) != UNZ_OK || list.number_entry > archive_size)
    return mf_fail(err, MF_EINVAL, "the list of its arrays is damaged");
  mf_named_tensor *arrays = cli_allocate(call, list.number_entry, sizeof *arrays);
  if (!arrays) return mf_fail_memory(err);
  *out = (mf_named_tensors){arrays, 0};
  for (size_t i = 0; i < list.number_entry; i++, unzGoToNextFile(archive)) {
    unz_file_info64 entry;
    char *name = NULL;
    MF_TRY(read_entry(archive, call, &entry, &name, err));
    if (mf_path_ends_with(name, "/")) continue; /* a folder, as zip programs add */
    if (mf_path_ends_with(name, SUFFIX)) name[strlen(name) - strlen(SUFFIX)] = '\0';
    mf_named_tensor array = {.name = name};
    if (read_array(call, archive, &entry, archive_size, &array.tensor, err) != MF_OK)
      return mf_error_prefix(err, "array \"%s\"", name);
    arrays[out->count++] = array;
  }
  return MF_OK;
}

static mf_status read_archive(cli_call *call, mf_bytes bytes, mf_named_tensors *out, mf_error *err) {
  *out = (mf_named_tensors){0};
  if (strncmp(bytes.data, "PK", 2) != 0)
    return mf_fail(err, MF_EINVAL, "not an .npz archive, as numpy.savez writes");
  if (strncmp(bytes.data, "PK\5\6", 4) == 0) return MF_OK; /* an empty one, which minizip does not open */
  FILE *stream = fmemopen(bytes.data, bytes.size, "rb");
  if (!stream) return mf_fail_memory(err);
  zlib_filefunc64_def functions = stream_functions();
  unzFile archive = unzOpen2_64(stream, &functions);
  if (!archive) return mf_fail(err, MF_EINVAL, "Not a zip archive");
  mf_status status = read_arrays(call, archive, bytes.size, out, err);
  unzClose(archive);
  return status;
}

mf_status npz_read(cli_call *call, const char *path, mf_named_tensors *out, mf_error *err) {
  mf_bytes bytes;
  MF_TRY(mf_file_read(path, PTRDIFF_MAX, &bytes, err));
  mf_status status = read_archive(call, bytes, out, err);
  free(bytes.data);
  return status == MF_OK ? MF_OK : mf_error_prefix(err, "%s", path);
}

/* ---- Writing ---- */

static bool write_bytes(zipFile archive, const char *bytes, size_t size) {
  for (size_t done = 0; done < size; done += LONGEST_PIECE)
    if (zipWriteInFileInZip(archive, bytes + done, piece_of(size - done)) != ZIP_OK) return false;
  return true;
}

/* The tensor is row-major. */
static mf_status add_array(cli_call *call, zipFile archive, const mf_named_tensor *array, mf_error *err) {
  enum { NAME_IS_UTF8 = 1 << 11 };
  mf_type type = mf_npy_type(array->tensor.type);
  if (!type) return mf_fail(err, MF_EUNSUPPORTED, "cannot save type %s", mf_type_name(array->tensor.type));
  mf_tensor dense = array->tensor;
  if (type != dense.type) MF_TRY(npz_convert(call, &dense, type, err));
  char *name = cli_allocate(call, strlen(array->name) + sizeof SUFFIX, 1);
  if (!name) return mf_fail_memory(err);
  stpcpy(stpcpy(name, array->name), SUFFIX);
  if (strlen(name) > UINT16_MAX) return mf_fail(err, MF_ELIMIT, "its name is too long for an archive");

  mf_npy_header header = mf_npy_header_for(&dense);
  size_t size = mf_tensor_bytes(&dense);
  /* The earliest date that zip has, so that equal results are equal files. */
  zip_fileinfo info = {.tmz_date = {.tm_year = 1980, .tm_mday = 1}};
  bool written = zipOpenNewFileInZip4_64(archive, name, &info, NULL, 0, NULL, 0, NULL, 0, 0, 0, 0, 0, 0, NULL,
                                         0, 0, NAME_IS_UTF8, size > INT32_MAX) == ZIP_OK &&
                 write_bytes(archive, header.bytes, header.size) && write_bytes(archive, dense.data, size) &&
                 zipCloseFileInZip(archive) == ZIP_OK;
  return written ? MF_OK : mf_fail_memory(err);
}

/* A graph may list one output twice. */
static bool is_repeated(mf_named_tensors tensors, int index) {
  for (int i = 0; i < index; i++)
    if (strcmp(tensors.items[i].name, tensors.items[index].name) == 0) return true;
  return false;
}

mf_status npz_write(cli_call *call, const char *path, mf_named_tensors tensors, mf_error *err) {
  mf_bytes bytes = {0};
  FILE *stream = open_memstream(&bytes.data, &bytes.size);
  zlib_filefunc64_def functions = stream_functions();
  zipFile archive = stream ? zipOpen2_64(stream, APPEND_STATUS_CREATE, NULL, &functions) : NULL;
  mf_status status = archive ? MF_OK : mf_fail_memory(err);
  for (int i = 0; i < tensors.count && status == MF_OK; i++)
    if (!is_repeated(tensors, i) && add_array(call, archive, &tensors.items[i], err) != MF_OK)
      status = mf_error_prefix(err, "%s: array \"%s\"", path, tensors.items[i].name);
  if (archive && zipClose(archive, NULL) != ZIP_OK && status == MF_OK) status = mf_fail_memory(err);
  if (status == MF_OK) status = mf_file_write(path, bytes.data, bytes.size, err);
  free(bytes.data);
  return status;
}
