/* From the bytes of a file to messages.
 *
 * protobuf-c has no limit on nesting, gives no reason when it fails, and copies all that it reads. So the
 * stream is first checked field by field, and copied to an outline that protobuf-c then unpacks. In the
 * outline a tensor's raw data, or list of numbers, is replaced by a pointer to it: weights are read once, to
 * where they stay. */
#include "onnx/messages.h"

#include <stdlib.h>

enum {
  MAX_DEPTH = 3 * MF_MAX_NESTING + 16, /* a subgraph is a graph in an attribute in a node */
  LENGTH_BYTES = 5,                    /* lengths in the outline are padded, to be filled in afterwards */
  VARINT_BYTES = 10,
  FIRST_OUTLINE = 32 << 20,
  FIELD_ROOM = 2 * VARINT_BYTES + sizeof(ProtobufCBinaryData)
};

typedef struct {
  FILE *stream;
  size_t at, size; /* in the stream */
  unsigned char *outline;
  size_t used, capacity;
  mf_arena *arena;
  mf_error *err;
} reader;

static mf_status damaged(reader *r, const char *what) {
  return mf_fail(r->err, MF_EMODEL, "not an ONNX model, or a damaged one: %s near byte %zu", what, r->at);
}

/* The next field does not end before `end`. */
static mf_status overrun(reader *r, size_t end) {
  if (ferror(r->stream)) return mf_fail(r->err, MF_EIO, "reading failed near byte %zu", r->at);
  if (end < r->size && !feof(r->stream)) return damaged(r, "a field that is longer than its message");
  return mf_fail(r->err, MF_EMODEL,
                 "the model is cut short (truncated): it ends inside a field, after %zu bytes", r->size);
}

static mf_status reserve(reader *r, size_t more) {
  if (r->capacity - r->used >= more) return MF_OK;
  size_t capacity = r->used + more + r->used / 2 + BUFSIZ;
  unsigned char *grown = realloc(r->outline, capacity);
  if (!grown) return mf_fail_memory(r->err);
  r->outline = grown;
  r->capacity = capacity;
  return MF_OK;
}

static mf_status copy_varint(reader *r, size_t end, uint64_t *out) {
  *out = 0;
  for (int i = 0; i < VARINT_BYTES; i++) {
    int byte = r->at < end ? getc_unlocked(r->stream) : EOF;
    if (byte == EOF) return overrun(r, end);
    r->at++;
    r->outline[r->used++] = (unsigned char)byte;
    *out |= (uint64_t)(byte & 0x7f) << 7 * i;
    if (byte < 0x80) return MF_OK;
  }
  return damaged(r, "an overlong number");
}

static mf_status read_bytes(reader *r, void *to, size_t count, size_t end) {
  if (count > end - r->at || fread_unlocked(to, 1, count, r->stream) != count) return overrun(r, end);
  r->at += count;
  return MF_OK;
}

static mf_status copy_bytes(reader *r, size_t count, size_t end) {
  MF_TRY(reserve(r, count));
  MF_TRY(read_bytes(r, r->outline + r->used, count, end));
  r->used += count;
  return MF_OK;
}

/* ---- Weights ---- */

/* The wire type of one number in a tensor's list; -1 for any other field. */
static int number_wire_type(const ProtobufCMessageDescriptor *type, const ProtobufCFieldDescriptor *field) {
  if (!field || type != &mf__tensor__descriptor) return -1;
  switch (field->offset) {
  case offsetof(Mf__Tensor, floats): return PROTOBUF_C_WIRE_TYPE_32BIT;
  case offsetof(Mf__Tensor, doubles): return PROTOBUF_C_WIRE_TYPE_64BIT;
  case offsetof(Mf__Tensor, int32s):
  case offsetof(Mf__Tensor, int64s):
  case offsetof(Mf__Tensor, uint64s): return PROTOBUF_C_WIRE_TYPE_VARINT;
  default: return -1;
  }
}

static bool holds_weights(const ProtobufCMessageDescriptor *type, const ProtobufCFieldDescriptor *field) {
  return number_wire_type(type, field) >= 0 ||
         (field && type == &mf__tensor__descriptor && field->offset == offsetof(Mf__Tensor, raw));
}

static void put_pointer(reader *r, ProtobufCBinaryData weights) {
  memcpy(r->outline + r->used, &weights, sizeof weights);
  r->used += sizeof weights;
}

static mf_status set_weights_aside(reader *r, size_t count, size_t end) {
  ProtobufCBinaryData weights = {count, mf_arena_take(r->arena, count, 1)};
  if (!weights.data) return mf_fail_memory(r->err);
  put_pointer(r, weights);
  return read_bytes(r, weights.data, count, end);
}

/* A writer may give a list number by number. The field just copied, from `tag` on, becomes a run of one. */
static mf_status set_number_aside(reader *r, size_t tag, size_t number) {
  size_t count = r->used - number;
  ProtobufCBinaryData run = {count, mf_arena_copy(r->arena, r->outline + number, count, 1)};
  if (!run.data) return mf_fail_memory(r->err);
  r->outline[tag] = (r->outline[tag] & ~7U) | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
  r->used = number;
  r->outline[r->used++] = sizeof run;
  put_pointer(r, run);
  return MF_OK;
}

static void follow_pointers(ProtobufCBinaryData *runs, size_t count) {
  for (size_t i = 0; i < count; i++) memcpy(&runs[i], runs[i].data, sizeof *runs);
}

static mf_status take_weights_back(void *context, Mf__Tensor **tensor, mf_error *err) {
  (void)context, (void)err;
  Mf__Tensor *t = *tensor;
  follow_pointers(&t->raw, t->has_raw);
  follow_pointers(t->floats, t->n_floats);
  follow_pointers(t->doubles, t->n_doubles);
  follow_pointers(t->int32s, t->n_int32s);
  follow_pointers(t->int64s, t->n_int64s);
  follow_pointers(t->uint64s, t->n_uint64s);
  return MF_OK;
}

/* ---- Messages ---- */

static mf_status copy_message(reader *r, const ProtobufCMessageDescriptor *type, size_t end, int depth);

/* A field that begins with its length. `field` is NULL if it is unknown. */
static mf_status copy_delimited(reader *r, const ProtobufCMessageDescriptor *type,
                                const ProtobufCFieldDescriptor *field, size_t end, int depth) {
  size_t header = r->used, start = header + LENGTH_BYTES;
  uint64_t length;
  MF_TRY(copy_varint(r, end, &length));
  if (length > end - r->at) return overrun(r, depth ? r->at - 1 : end);
  if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
    r->used = start;
    MF_TRY(copy_message(r, field->descriptor, r->at + length, depth + 1));
  } else if (holds_weights(type, field)) {
    r->used = start;
    MF_TRY(set_weights_aside(r, length, end));
  } else {
    MF_TRY(copy_bytes(r, length, end));
    bool is_text = field && field->type == PROTOBUF_C_TYPE_STRING;
    return is_text && memchr(r->outline + r->used - length, 0, length) ? damaged(r, "a NUL inside a text")
                                                                       : MF_OK;
  }
  length = r->used - start;
  for (int i = 0; i < LENGTH_BYTES; i++)
    r->outline[header + i] = (length >> 7 * i & 0x7f) | (i < LENGTH_BYTES - 1 ? 0x80 : 0);
  return MF_OK;
}

static bool fits_wire_type(const ProtobufCFieldDescriptor *field, unsigned wire) {
  bool delimited = wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
  if (delimited && field->label == PROTOBUF_C_LABEL_REPEATED) return true;
  switch (field->type) {
  case PROTOBUF_C_TYPE_MESSAGE:
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_BYTES: return delimited;
  case PROTOBUF_C_TYPE_FLOAT: return wire == PROTOBUF_C_WIRE_TYPE_32BIT;
  case PROTOBUF_C_TYPE_DOUBLE: return wire == PROTOBUF_C_WIRE_TYPE_64BIT;
  default: return wire == PROTOBUF_C_WIRE_TYPE_VARINT;
  }
}

static mf_status copy_message(reader *r, const ProtobufCMessageDescriptor *type, size_t end, int depth) {
  if (depth > MAX_DEPTH)
    return mf_fail(r->err, MF_ELIMIT, "subgraphs or types are nested deeper than the limit of %d",
                   MF_MAX_NESTING);
  uint64_t seen = 0; /* by field; protobuf-c merges a message that comes twice, at a quadratic cost */
  while (r->at < end) {
    uint64_t tag, number;
    MF_TRY(reserve(r, FIELD_ROOM));
    size_t tag_at = r->used;
    MF_TRY(copy_varint(r, end, &tag));
    size_t value_at = r->used;
    unsigned wire = tag & 7;
    if (tag < 8 || tag > UINT32_MAX) return damaged(r, "an impossible field number");
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    bool is_lone_number = number_wire_type(type, field) == (int)wire;
    if (field && !is_lone_number && !fits_wire_type(field, wire))
      return damaged(r, "a field of the wrong type");
    if (field && field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED) {
      uint64_t bit = (uint64_t)1 << (field - type->fields);
      if (seen & bit) return damaged(r, "a part that is given twice");
      seen |= bit;
    }
    switch (wire) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: MF_TRY(copy_varint(r, end, &number)); break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: MF_TRY(copy_bytes(r, sizeof(uint32_t), end)); break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: MF_TRY(copy_bytes(r, sizeof(uint64_t), end)); break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: MF_TRY(copy_delimited(r, type, field, end, depth)); break;
    default: return damaged(r, "a field of no known type");
    }
    if (is_lone_number) MF_TRY(set_number_aside(r, tag_at, value_at));
  }
  return MF_OK;
}

static void *allocate(void *arena, size_t size) { return mf_arena_take(arena, size, 1); }
static void leave(void *arena, void *memory) { (void)arena, (void)memory; }

static mf_status unpack(reader *r, Mf__Model **out) {
  if (r->size > MF_MAX_MESSAGE)
    return mf_fail(r->err, MF_ELIMIT,
                   "an ONNX file must be under 2 GiB, with larger weights in external data");
  r->capacity = r->size < FIRST_OUTLINE / 2 ? 2 * r->size : FIRST_OUTLINE;
  if (!(r->outline = mf_malloc_large(r->capacity))) return mf_fail_memory(r->err);
  MF_TRY(copy_message(r, &mf__model__descriptor, r->size, 0));
  *out = mf__model__unpack(&(ProtobufCAllocator){allocate, leave, r->arena}, r->used, r->outline);
  if (r->arena->failed) return mf_fail_memory(r->err);
  if (!*out) return mf_fail(r->err, MF_EMODEL, "the model is damaged: a list of numbers cannot be read");
  if (!(*out)->graph)
    return mf_fail(r->err, MF_EMODEL, "not an ONNX model, or one cut short: it has no graph");
  return mf_pb_each_tensor(r->arena, out, take_weights_back, NULL, r->err);
}

mf_status mf_pb_read(mf_arena *arena, FILE *stream, size_t size, Mf__Model **out, mf_error *err) {
  if (!size) return mf_fail(err, MF_EMODEL, "the model is empty (0 bytes)");
  reader r = {.stream = stream, .size = size, .arena = arena, .err = err};
  mf_status status = unpack(&r, out);
  free(r.outline);
  if (status != MF_EMODEL && status != MF_ELIMIT) return status;
  unsigned char head[512];
  const char *format =
      fseek(stream, 0, SEEK_SET) == 0 ? mf_foreign_format(head, fread(head, 1, sizeof head, stream)) : NULL;
  return format ? mf_fail(err, MF_EMODEL, "not an ONNX model, but %s", format) : status;
}
