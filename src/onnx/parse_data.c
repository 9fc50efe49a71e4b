#include "onnx/parse_data.h"

#include "onnx/tensor_data.h"

enum { MAX_TYPE_NESTING = 6, MAX_DOTS = 32 };

char *mf_parse_dotted(mf_lexer *lexer, char **last) {
  char *head = "", *part = mf_lex_name(lexer);
  for (int dots = 0; mf_lex_accept(lexer, '.'); dots++) {
    if (dots == MAX_DOTS)
      mf_lex_fail(lexer, MF_ELIMIT, "a name has more than %d dots; put it in quotes", MAX_DOTS);
    char *joined = dots ? mf_arena_printf(lexer->arena, "%s.%s", head, part) : part;
    if (mf_lex_need(lexer, joined)) head = joined;
    part = mf_lex_name(lexer);
  }
  if (last) {
    *last = part;
    return head;
  }
  char *whole = *head ? mf_arena_printf(lexer->arena, "%s.%s", head, part) : part;
  return mf_lex_need(lexer, whole) ? whole : "";
}

ProtobufCBinaryData mf_parse_bytes(mf_lexer *lexer) {
  char *text = mf_lex_string(lexer);
  return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

void mf_parse_entries(mf_lexer *lexer, Mf__Entry ***entries, size_t *count) {
  mf_lex_expect(lexer, '[');
  for (size_t i = 0; mf_lex_item(lexer, i, ']'); i++) {
    const char *key = mf_lex_string(lexer);
    mf_lex_expect(lexer, ':');
    mf_lex_need(lexer, mf_pb_add_entry(lexer->arena, entries, count, key, mf_lex_string(lexer)));
  }
}

/* ---- Types ---- */

static int32_t parse_element(mf_lexer *lexer) {
  int type = lexer->token.kind == MF_TOKEN_WORD ? mf_syntax_element_named(lexer->token.text) : -1;
  if (type < 0) mf_lex_expected(lexer, "a type such as `float` or `int64`");
  mf_lex_advance(lexer);
  return type;
}

static Mf__Dim *parse_dim(mf_lexer *lexer) {
  Mf__Dim *dim;
  if (!MF_PARSE_NEW(lexer, dim, dim) || mf_lex_accept(lexer, '?')) return dim;
  if (mf_token_is_name(&lexer->token)) {
    dim->name = mf_lex_name(lexer);
  } else {
    dim->has_size = true;
    dim->size = mf_lex_integer(lexer);
  }
  return dim;
}

/* `float` is a scalar, and `float[]` has an unknown rank. */
static Mf__TensorType *parse_tensor_type(mf_lexer *lexer) {
  Mf__TensorType *type;
  if (!MF_PARSE_NEW(lexer, type, tensor_type) || !MF_PARSE_NEW(lexer, type->shape, shape)) return NULL;
  type->element = parse_element(lexer);
  type->has_element = type->element != MF_UNDEFINED;
  if (!mf_lex_accept(lexer, '[')) return type;
  for (size_t i = 0; mf_lex_item(lexer, i, ']'); i++)
    MF_PARSE_ADD(lexer, type->shape, dims, parse_dim(lexer));
  if (!type->shape->n_dims) type->shape = NULL;
  return type;
}

static void parse_opaque(mf_lexer *lexer, Mf__OpaqueType *opaque) {
  if (lexer->token.kind == ')') return;
  opaque->name = mf_parse_dotted(lexer, NULL);
  if (!mf_lex_accept(lexer, ',')) return;
  opaque->domain = opaque->name;
  opaque->name = lexer->token.kind == ')' ? NULL : mf_parse_dotted(lexer, NULL);
}

static Mf__Type *parse_type(mf_lexer *lexer, int depth) {
  Mf__Type *type, **inner = NULL;
  if (depth > MAX_TYPE_NESTING)
    mf_lex_fail(lexer, MF_ELIMIT, "types are nested deeper than the limit of %d", MAX_TYPE_NESTING);
  if (!MF_PARSE_NEW(lexer, type, type)) return NULL;
  if (!mf_parse_at_type(lexer) || mf_syntax_element_named(lexer->token.text) >= 0) {
    type->tensor = parse_tensor_type(lexer);
    return lexer->failed ? NULL : type;
  }
  const char *word = mf_lex_name(lexer);
  mf_lex_expect(lexer, '(');
  if (strcmp(word, "sparse_tensor") == 0) {
    type->sparse = parse_tensor_type(lexer);
  } else if (strcmp(word, "opaque") == 0) {
    if (MF_PARSE_NEW(lexer, type->opaque, opaque_type)) parse_opaque(lexer, type->opaque);
  } else if (strcmp(word, "map") == 0) {
    if (!MF_PARSE_NEW(lexer, type->map, map_type)) return NULL;
    type->map->key = parse_element(lexer);
    type->map->has_key = type->map->key != MF_UNDEFINED;
    mf_lex_expect(lexer, ',');
    inner = &type->map->value;
  } else {
    Mf__Container **container = strcmp(word, "seq") == 0 ? &type->sequence : &type->maybe;
    if (MF_PARSE_NEW(lexer, *container, container)) inner = &(*container)->element;
  }
  if (inner && lexer->token.kind != ')') *inner = parse_type(lexer, depth + 1);
  mf_lex_expect(lexer, ')');
  return lexer->failed ? NULL : type;
}

Mf__Type *mf_parse_type(mf_lexer *lexer) { return parse_type(lexer, 0); }

/* ---- Tensors ---- */

/* In ONNX's syntax a narrow float is written as the integer that its bits make. We also take its value. */
static int32_t parse_narrow(mf_lexer *lexer, mf_type type) {
  int32_t bits = 0;
  int width = mf_type_bits(type) > 8 ? mf_type_bits(type) : 8;
  if (mf_type_is_float(type) && mf_type_bits(type) >= 8 && mf_token_is_real(&lexer->token)) {
    mf_tensor element = mf_tensor_over(&bits, type, 1, &(int64_t){1});
    mf_tensor_set_float(&element, 0, mf_lex_double(lexer));
    return bits;
  }
  int64_t number = mf_lex_integer(lexer);
  bool is_plain = mf_type_bits(type) >= 8 && !mf_type_is_float(type);
  if (is_plain ? mf_wrap_to(type, number) != number : number < -(1 << (width - 1)) || number >= 1 << width)
    mf_lex_fail(lexer, MF_EMODEL, "%lld is out of range for %s", (long long)number,
                mf_syntax_element_name(type));
  return (int32_t)number;
}

static uint64_t parse_unsigned(mf_lexer *lexer, mf_type type) {
  uint64_t number = mf_lex_unsigned(lexer);
  if (type == MF_UINT32 && number > UINT32_MAX)
    mf_lex_fail(lexer, MF_EMODEL, "%llu is out of range for uint32", (unsigned long long)number);
  return number;
}

typedef MF_VEC(uint8_t) number_run;

static void add_bytes(mf_lexer *lexer, number_run *run, const void *bytes, size_t count) {
  for (size_t i = 0; i < count; i++)
    mf_lex_need(lexer, MF_PUSH(lexer->arena, run, ((const uint8_t *)bytes)[i]));
}

static void add_varint(mf_lexer *lexer, number_run *run, uint64_t number) {
  for (; number >= 0x80; number >>= 7) add_bytes(lexer, run, &(uint8_t){number | 0x80}, 1);
  add_bytes(lexer, run, &(uint8_t){number}, 1);
}

static void store_run(mf_lexer *lexer, Mf__Tensor *tensor, ProtobufCBinaryData run) {
  switch (mf_field_of(tensor->type)) {
  case MF_IN_FLOATS: MF_PARSE_ADD(lexer, tensor, floats, run); break;
  case MF_IN_DOUBLES: MF_PARSE_ADD(lexer, tensor, doubles, run); break;
  case MF_IN_INT64S: MF_PARSE_ADD(lexer, tensor, int64s, run); break;
  case MF_IN_UINT64S: MF_PARSE_ADD(lexer, tensor, uint64s, run); break;
  default: MF_PARSE_ADD(lexer, tensor, int32s, run);
  }
}

static void parse_elements(mf_lexer *lexer, Mf__Tensor *tensor) {
  number_run run = {0};
  mf_lex_expect(lexer, '{');
  for (size_t i = 0; mf_lex_item(lexer, i, '}'); i++) {
    if (lexer->token.kind == '.' && lexer->next.kind == '.')
      mf_lex_fail(lexer, MF_EMODEL, "this tensor's values were left out when the text was printed");
    switch (mf_field_of(tensor->type)) {
    case MF_IN_FLOATS: add_bytes(lexer, &run, &(float){mf_lex_float(lexer)}, sizeof(float)); break;
    case MF_IN_DOUBLES: add_bytes(lexer, &run, &(double){mf_lex_double(lexer)}, sizeof(double)); break;
    case MF_IN_INT64S: add_varint(lexer, &run, (uint64_t)mf_lex_integer(lexer)); break;
    case MF_IN_UINT64S: add_varint(lexer, &run, parse_unsigned(lexer, tensor->type)); break;
    case MF_IN_STRINGS: MF_PARSE_ADD(lexer, tensor, strings, mf_parse_bytes(lexer)); break;
    case MF_IN_INT32S: add_varint(lexer, &run, (uint64_t)parse_narrow(lexer, tensor->type)); break;
    }
  }
  if (run.count) store_run(lexer, tensor, (ProtobufCBinaryData){(size_t)run.count, run.items});
}

Mf__Tensor *mf_parse_tensor(mf_lexer *lexer, const Mf__Type *type, char *name) {
  Mf__Tensor *tensor;
  if (!type || !type->tensor || !type->tensor->shape) {
    mf_lex_fail(lexer, MF_EMODEL, "a constant needs a tensor type with a shape, such as `float[2]`");
    return NULL;
  }
  if (!MF_PARSE_NEW(lexer, tensor, tensor)) return NULL;
  tensor->name = name;
  tensor->has_type = true;
  tensor->type = type->tensor->element;
  MF_PB_EACH (dim, type->tensor->shape, dims) {
    if (!(*dim)->has_size) mf_lex_fail(lexer, MF_EMODEL, "a constant's sizes must be numbers");
    MF_PARSE_ADD(lexer, tensor, dims, (*dim)->size);
  }
  if (lexer->token.kind != '[') {
    parse_elements(lexer, tensor);
    return tensor;
  }
  tensor->has_location = true;
  tensor->location = MF_LOCATION_EXTERNAL;
  mf_parse_entries(lexer, &tensor->external, &tensor->n_external);
  return tensor;
}
