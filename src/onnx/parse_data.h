/* Parsing the types and tensors of a text graph. What these return is NULL only after a failure. */
#pragma once

#include "onnx/lexer.h"

static inline bool mf_parse_at_type(const mf_lexer *lexer) {
  return lexer->token.kind == MF_TOKEN_WORD && mf_syntax_is_type(lexer->token.text);
}
Mf__Type *mf_parse_type(mf_lexer *lexer);
/* `{1, 2}` or `["location": "file"]`, for a tensor of this type. */
Mf__Tensor *mf_parse_tensor(mf_lexer *lexer, const Mf__Type *type, char *name);
/* `["key": "value", ...]` */
void mf_parse_entries(mf_lexer *lexer, Mf__Entry ***entries, size_t *count);
/* A string as the contents of a bytes field. */
ProtobufCBinaryData mf_parse_bytes(mf_lexer *lexer);
/* `a.b.c`, less its last part if `last` is given, which then gets it. */
char *mf_parse_dotted(mf_lexer *lexer, char **last);

/* MF_PB_NEW and MF_PB_ADD, failing the parse for want of memory. */
#define MF_PARSE_NEW(lexer, place, type) mf_lex_need(lexer, ((place) = MF_PB_NEW((lexer)->arena, type)))
#define MF_PARSE_ADD(lexer, message, field, item)                                                            \
  mf_lex_need(lexer, MF_PB_ADD((lexer)->arena, message, field, item))
