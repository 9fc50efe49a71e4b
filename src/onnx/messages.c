#include "onnx/messages.h"

#include "ir/graph.h"

void *mf_pb_copy(mf_arena *arena, const ProtobufCMessageDescriptor *type, const void *from) {
  if (from) return mf_arena_copy(arena, from, 1, type->sizeof_message);
  void *message = mf_arena_take(arena, 1, type->sizeof_message);
  if (message) protobuf_c_message_init(type, message);
  return message;
}

/* The capacity is the count rounded up to a power of two. */
bool mf_pb_grow(mf_arena *arena, void *items, size_t count, size_t size) {
  if (count & (count - 1)) return true;
  void *old, *grown = mf_arena_take(arena, count ? 2 * count : 1, size);
  if (!grown) return false;
  memcpy(&old, items, sizeof old);
  if (count) memcpy(grown, old, count * size);
  memcpy(items, &grown, sizeof grown);
  return true;
}

bool mf_pb_add_entry(mf_arena *arena, Mf__Entry ***entries, size_t *count, const char *key,
                     const char *value) {
  Mf__Entry *entry = MF_PB_NEW(arena, entry);
  if (!entry || !key || !value || !mf_pb_grow(arena, entries, *count, sizeof(Mf__Entry *))) return false;
  entry->key = (char *)key;
  entry->value = (char *)value;
  (*entries)[(*count)++] = entry;
  return true;
}

int64_t mf_pb_opset(Mf__Opset *const *opsets, size_t count, const char *domain) {
  while (count--)
    if (strcmp(mf_pb_domain(opsets[count]->domain), domain) == 0) return opsets[count]->version;
  return 0;
}

int mf_ir_version_of_opset(int64_t opset) {
  static const int first_opsets[] = {[4] = 9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  int version = MF_COUNT(first_opsets) - 1;
  while (version > 3 && opset < first_opsets[version]) version--;
  return version;
}

int mf_pb_attribute_kind(const Mf__Attribute *a) {
  if (a->kind) return a->kind;
  const bool given[] = {
      [MF_ATTR_FLOAT] = a->has_f,    [MF_ATTR_INT] = a->has_i,         [MF_ATTR_STRING] = a->has_s,
      [MF_ATTR_TENSOR] = a->tensor,  [MF_ATTR_GRAPH] = a->graph,       [MF_ATTR_FLOATS] = a->n_floats,
      [MF_ATTR_INTS] = a->n_ints,    [MF_ATTR_STRINGS] = a->n_strings, [MF_ATTR_TENSORS] = a->n_tensors,
      [MF_ATTR_GRAPHS] = a->n_graphs};
  for (int kind = 0; kind < MF_COUNT(given); kind++)
    if (given[kind]) return kind;
  return 0;
}

/* ---- Finding tensors ---- */

typedef struct {
  mf_arena *arena;
  mf_tensor_visitor *visit;
  void *context;
  mf_error *err;
} walker;

static bool may_hold_tensors(const void *type) {
  return type == &mf__node__descriptor || type == &mf__attribute__descriptor ||
         type == &mf__tensor__descriptor || type == &mf__graph__descriptor ||
         type == &mf__function__descriptor || type == &mf__sparse_tensor__descriptor ||
         type == &mf__training__descriptor;
}

/* The messages in a field, repeated or not. */
static ProtobufCMessage **members(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                                  size_t *count) {
  void *place = (char *)message + field->offset;
  if (field->label != PROTOBUF_C_LABEL_REPEATED) {
    *count = *(ProtobufCMessage **)place != NULL;
    return place;
  }
  memcpy(count, (char *)message + field->quantifier_offset, sizeof *count);
  return *(ProtobufCMessage ***)place;
}

/* Sets one member of a field in *copy, first parting the message and its list from `original`. */
static bool set_member(mf_arena *arena, ProtobufCMessage *original, ProtobufCMessage **copy,
                       const ProtobufCFieldDescriptor *field, size_t index, ProtobufCMessage *member) {
  if (*copy == original && !(*copy = mf_pb_copy(arena, original->descriptor, original))) return false;
  size_t count;
  ProtobufCMessage **list = members(*copy, field, &count);
  if (list == members(original, field, &count)) {
    if (!(list = mf_arena_copy(arena, list, count, sizeof(ProtobufCMessage *)))) return false;
    memcpy((char *)*copy + field->offset, &list, sizeof list);
  }
  list[index] = member;
  return true;
}

static mf_status walk(const walker *w, ProtobufCMessage **message) {
  ProtobufCMessage *original = *message;
  const ProtobufCMessageDescriptor *type = original->descriptor;
  if (type == &mf__tensor__descriptor) {
    Mf__Tensor *tensor = (Mf__Tensor *)original;
    MF_TRY(w->visit(w->context, &tensor, w->err));
    *message = &tensor->base;
    return MF_OK;
  }
  for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields; field++) {
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || !may_hold_tensors(field->descriptor)) continue;
    size_t count;
    ProtobufCMessage **list = members(original, field, &count);
    for (size_t i = 0; i < count; i++) {
      ProtobufCMessage *member = list[i];
      MF_TRY(walk(w, &member));
      if (member != list[i] && !set_member(w->arena, original, message, field, i, member))
        return mf_fail_memory(w->err);
    }
  }
  return MF_OK;
}

mf_status mf_pb_each_tensor(mf_arena *arena, Mf__Model **model, mf_tensor_visitor *visit, void *context,
                            mf_error *err) {
  ProtobufCMessage *message = &(*model)->base;
  MF_TRY(walk(&(walker){arena, visit, context, err}, &message));
  *model = (Mf__Model *)message;
  return MF_OK;
}
