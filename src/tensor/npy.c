/* A .npy file is a magic string, a version, a length, a Python dict of that length, and the elements. */
#include "moonfuse/support.h"
#include "tensor/tensor.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum {
  MAGIC_SIZE = sizeof MAGIC - 1,
  LENGTH_AT = MAGIC_SIZE + 2,
  HEADER_ALIGNMENT = 64,
  DATA_ALIGNMENT = 16
};

static const char *const type_codes[] = {
    [MF_BOOL] = "b1",      [MF_INT8] = "i1",       [MF_INT16] = "i2",   [MF_INT32] = "i4",
    [MF_INT64] = "i8",     [MF_UINT8] = "u1",      [MF_UINT16] = "u2",  [MF_UINT32] = "u4",
    [MF_UINT64] = "u8",    [MF_FLOAT16] = "f2",    [MF_FLOAT32] = "f4", [MF_FLOAT64] = "f8",
    [MF_COMPLEX64] = "c8", [MF_COMPLEX128] = "c16"};

mf_type mf_npy_type(mf_type type) {
  if ((unsigned)type < (unsigned)MF_COUNT(type_codes) && type_codes[type]) return type;
  if (mf_type_is_float(type)) return MF_FLOAT32;
  return mf_type_is_integer(type) ? MF_INT8 : MF_UNDEFINED;
}

/* ---- The header's dict ---- */

typedef struct {
  const char *at, *end;
} cursor;

typedef struct {
  char descr[32];
  bool has_order, column_major;
  int rank; /* -1 until the shape is read; may pass MF_MAX_RANK */
  int64_t shape[MF_MAX_RANK];
} header;

static void skip_space(cursor *text) {
  while (text->at < text->end && isspace((unsigned char)*text->at)) text->at++;
}

static bool take(cursor *text, const char *word) {
  skip_space(text);
  size_t length = strlen(word);
  if ((size_t)(text->end - text->at) < length || memcmp(text->at, word, length) != 0) return false;
  text->at += length;
  return true;
}

static bool take_string(cursor *text, char *out, size_t size) {
  if (!take(text, "'") && !take(text, "\"")) return false;
  const char *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
  if (!close || (size_t)(close - text->at) >= size) return false;
  while (text->at < close) {
    if (!isprint((unsigned char)*text->at)) return false;
    *out++ = *text->at++;
  }
  *out = '\0';
  text->at++;
  return true;
}

static bool take_size(cursor *text, int64_t *size) {
  skip_space(text);
  const char *start = text->at;
  for (*size = 0; text->at < text->end && isdigit((unsigned char)*text->at); text->at++)
    if (__builtin_mul_overflow(*size, 10, size) || __builtin_add_overflow(*size, *text->at - '0', size))
      return false;
  if (text->at == start) return false;
  take(text, "L"); /* Python 2's long integers */
  return true;
}

static bool take_shape(cursor *text, header *out) {
  if (!take(text, "(")) return false;
  for (out->rank = 0; !take(text, ")");) {
    int64_t size;
    if (!take_size(text, &size)) return false;
    if (out->rank < MF_MAX_RANK) out->shape[out->rank] = size;
    out->rank++;
    if (!take(text, ",")) return take(text, ")");
  }
  return true;
}

static bool take_entry(cursor *text, header *out) {
  char key[16];
  if (!take_string(text, key, sizeof key) || !take(text, ":")) return false;
  if (strcmp(key, "descr") == 0) return take_string(text, out->descr, sizeof out->descr);
  if (strcmp(key, "shape") == 0) return take_shape(text, out);
  if (strcmp(key, "fortran_order") != 0) return false;
  out->has_order = true;
  out->column_major = take(text, "True");
  return out->column_major || take(text, "False");
}

static mf_status parse_header(cursor text, header *out, mf_error *err) {
  *out = (header){.rank = -1};
  bool valid = take(&text, "{");
  while (valid && !take(&text, "}")) {
    valid = take_entry(&text, out);
    take(&text, ",");
  }
  if (!valid && take(&text, "[")) return mf_fail(err, MF_EUNSUPPORTED, "an array of records is no tensor");
  if (!valid || !out->descr[0] || !out->has_order || out->rank < 0)
    return mf_fail(err, MF_EINVAL, "the .npy header is malformed");
  return mf_shape_check(out->rank, out->shape, err);
}

/* ---- The elements ---- */

static mf_type type_of(const char *descr) {
  const char *code = descr + (strchr("<>|=", descr[0]) != NULL);
  if (strcmp(code, "V2") == 0) return MF_BFLOAT16;
  for (int type = 0; type < MF_COUNT(type_codes); type++)
    if (type_codes[type] && strcmp(code, type_codes[type]) == 0) return (mf_type)type;
  return MF_UNDEFINED;
}

static void swap_bytes(const mf_tensor *tensor) {
  bool pairs = tensor->type == MF_COMPLEX64 || tensor->type == MF_COMPLEX128;
  size_t width = (size_t)mf_type_bits(tensor->type) / (pairs ? 16 : 8), size = mf_tensor_bytes(tensor);
  char *bytes = tensor->data;
  for (size_t at = 0; at < size; at += width)
    for (size_t low = at, high = at + width - 1; low < high; low++, high--) {
      char kept = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = kept;
    }
}

static void make_column_major(mf_tensor *tensor) {
  int64_t stride = 1;
  for (int axis = 0; axis < tensor->rank; stride *= tensor->shape[axis++]) tensor->strides[axis] = stride;
}

static mf_status find_header(const unsigned char *bytes, size_t size, cursor *text, mf_error *err) {
  if (size < LENGTH_AT || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
    return mf_fail(err, MF_EINVAL, "not a .npy array");
  int version = bytes[MAGIC_SIZE];
  if (version < 1 || version > 3) return mf_fail(err, MF_EUNSUPPORTED, ".npy version %d is unknown", version);
  size_t start = LENGTH_AT + (version == 1 ? 2 : 4), length = 0;
  for (size_t at = start; start <= size && at-- > LENGTH_AT;) length = length << 8 | bytes[at];
  if (start + length > size) return mf_fail(err, MF_EINVAL, "the .npy header is cut short");
  *text = (cursor){(const char *)bytes + start, (const char *)bytes + start + length};
  return MF_OK;
}

mf_status mf_npy_parse(void *bytes, size_t size, mf_tensor *out, mf_error *err) {
  cursor text;
  header head;
  MF_TRY(find_header(bytes, size, &text, err));
  MF_TRY(parse_header(text, &head, err));
  mf_type type = type_of(head.descr);
  if (!type) return mf_fail(err, MF_EUNSUPPORTED, "numpy's type '%s' is not a number or a bool", head.descr);

  size_t offset = (size_t)(text.end - (const char *)bytes);
  mf_tensor tensor = mf_tensor_over((char *)bytes + offset, type, head.rank, head.shape);
  size_t needed = mf_tensor_bytes(&tensor);
  if (size - offset < needed)
    return mf_fail(err, MF_EINVAL, "the array is cut short: %s%s takes %zu bytes, and %zu are there",
                   mf_type_name(type), mf_shape_text(head.rank, head.shape).text, needed, size - offset);
  if (offset % DATA_ALIGNMENT) tensor.data = memmove(bytes, tensor.data, needed);
  if (head.descr[0] == '>') swap_bytes(&tensor);
  if (type == MF_BOOL) /* numpy takes any byte but 0 for true */
    for (unsigned char *flag = tensor.data, *end = flag + needed; flag < end; flag++) *flag = *flag != 0;
  if (head.column_major) make_column_major(&tensor);
  *out = tensor;
  return MF_OK;
}

mf_npy_header mf_npy_header_for(const mf_tensor *tensor) {
  enum { TEXT_AT = LENGTH_AT + 2 };
  mf_npy_header out;
  mf_shape_string shape = mf_shape_text(tensor->rank, tensor->shape);
  size_t end =
      TEXT_AT + (size_t)snprintf(out.bytes + TEXT_AT, sizeof out.bytes - TEXT_AT,
                                 "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                                 mf_type_bits(tensor->type) == 8 ? '|' : '<', type_codes[tensor->type],
                                 (int)strlen(shape.text) - 2, shape.text + 1, tensor->rank == 1 ? "," : "");
  out.size = (end / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
  memset(out.bytes + end, ' ', out.size - end);
  out.bytes[out.size - 1] = '\n';
  size_t length = out.size - TEXT_AT;
  memcpy(out.bytes, MAGIC, MAGIC_SIZE);
  memcpy(out.bytes + MAGIC_SIZE, (unsigned char[]){1, 0, length & 0xff, length >> 8}, 4);
  return out;
}
