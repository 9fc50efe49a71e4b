/* ONNX's messages as protobuf-c structs that live in an arena. For onnx/ alone. */
#pragma once

#include "base/arena.h"
#include "onnx/schema.pb-c.h"

#include <stdio.h>
#include <string.h>

enum {
  MF_MAX_NESTING = 64,        /* subgraphs and function calls inside one another */
  MF_MAX_OPSETS = 1024,       /* imported by a model or a function */
  MF_MAX_MESSAGE = INT32_MAX, /* bytes; protobuf's own limit */
  MF_LOCATION_EXTERNAL = 1,   /* in Mf__Tensor.location */
  MF_ATTR_SPARSE = 11,        /* the kinds that follow those of mf_attr_kind */
  MF_ATTR_SPARSES,
  MF_ATTR_TYPE,
  MF_ATTR_TYPES
};

/* A shallow copy of `from`, or an empty message if that is NULL. NULL without memory. */
void *mf_pb_copy(mf_arena *arena, const ProtobufCMessageDescriptor *type, const void *from);
#define MF_PB_COPY(arena, type, from) mf_pb_copy(arena, &mf__##type##__descriptor, from)
#define MF_PB_NEW(arena, type) MF_PB_COPY(arena, type, NULL)

/* Appends to a repeated field that was empty, or that only this macro has filled. False without memory. */
bool mf_pb_grow(mf_arena *arena, void *items, size_t count, size_t size);
#define MF_PB_ADD(arena, message, field, item)                                                               \
  (mf_pb_grow(arena, &(message)->field, (message)->n_##field, sizeof(__typeof__(*(message)->field))) &&      \
   ((message)->field[(message)->n_##field] = (item), (message)->n_##field++, true))
/* Declares `item` as a pointer to each element of a repeated field in turn. */
#define MF_PB_EACH(item, message, field)                                                                     \
  for (__typeof__((message)->field + 0) item = (message)->field;                                             \
       item && item < (message)->field + (message)->n_##field; item++)

/* An absent string means the empty one. */
static inline const char *mf_pb_text(const char *text) { return text ? text : ""; }
/* The IR's spelling of a domain. */
static inline const char *mf_pb_domain(const char *domain) {
  return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}
bool mf_pb_add_entry(mf_arena *arena, Mf__Entry ***entries, size_t *count, const char *key,
                     const char *value);
/* The version at which a domain is imported (the last, if it is there twice), or 0. */
int64_t mf_pb_opset(Mf__Opset *const *opsets, size_t count, const char *domain);
/* Before this IR version, each initializer is listed as an input too. */
enum { MF_IR_PLAIN_INITIALIZERS = 4 };
/* The IR version that came with a version of the standard opset. */
int mf_ir_version_of_opset(int64_t opset);
/* The stated kind, or in the oldest files that of the field which is set; 0 if there is none. */
int mf_pb_attribute_kind(const Mf__Attribute *attribute);

/* Calls `visit` on every tensor of a model, wherever it is. Where that puts another tensor in *tensor, the
 * messages above it are copied, so that *model changes and the old messages do not. */
typedef mf_status mf_tensor_visitor(void *context, Mf__Tensor **tensor, mf_error *err);
mf_status mf_pb_each_tensor(mf_arena *arena, Mf__Model **model, mf_tensor_visitor *visit, void *context,
                            mf_error *err);

/* Reads a model of `size` bytes. Says what the stream holds if that is something else. */
mf_status mf_pb_read(mf_arena *arena, FILE *stream, size_t size, Mf__Model **out, mf_error *err);
/* What a file that begins so is ("a GGUF file"), if it is a known thing other than ONNX; else NULL. */
const char *mf_foreign_format(const unsigned char *head, size_t size);
