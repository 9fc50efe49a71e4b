/* The tokens of a text graph. The first failure is kept and ends the input, so a parser need only test
 * `failed` where it would otherwise loop, or use what it did not get. */
#pragma once

#include "onnx/syntax.h"

#include <locale.h>

/* Any other token is its one character. */
enum { MF_TOKEN_END = 256, MF_TOKEN_WORD, MF_TOKEN_STRING, MF_TOKEN_INTEGER, MF_TOKEN_REAL, MF_TOKEN_ARROW };

typedef struct {
  int kind;
  int line;
  const char *start; /* in the text */
  size_t length;
  char *text; /* of a word, or of a string with its escapes undone; in the arena */
} mf_token;

typedef struct {
  mf_token token, next;
  const char *at, *end;
  int line;
  bool failed;
  int failed_line;
  locale_t numbers;
  mf_arena *arena;
  mf_error *err;
} mf_lexer;

/* The text ends in a NUL, which `size` does not count. */
void mf_lex_start(mf_lexer *lexer, const char *text, size_t size, mf_arena *arena, mf_error *err);
void mf_lex_finish(mf_lexer *lexer);
void mf_lex_advance(mf_lexer *lexer);

void mf_lex_fail(mf_lexer *lexer, mf_status status, const char *format, ...) MF_PRINTF(3, 4);
/* "expected WHAT, but found ..." */
void mf_lex_expected(mf_lexer *lexer, const char *what);
/* Fails for want of memory unless `allocated`, which it returns. */
static inline bool mf_lex_need(mf_lexer *lexer, bool allocated) {
  if (!allocated) mf_lex_fail(lexer, MF_ENOMEM, "out of memory");
  return allocated;
}

/* These take the token if it is there. */
bool mf_lex_accept(mf_lexer *lexer, int kind);
bool mf_lex_accept_word(mf_lexer *lexer, const char *word);
/* These fail if it is not, and give "" or 0. A name is a word or a string. */
void mf_lex_expect(mf_lexer *lexer, int kind);
char *mf_lex_name(mf_lexer *lexer);
char *mf_lex_string(mf_lexer *lexer);
int64_t mf_lex_integer(mf_lexer *lexer);
uint64_t mf_lex_unsigned(mf_lexer *lexer);
float mf_lex_float(mf_lexer *lexer);
double mf_lex_double(mf_lexer *lexer);

static inline bool mf_token_is_name(const mf_token *token) {
  return token->kind == MF_TOKEN_WORD || token->kind == MF_TOKEN_STRING;
}
/* A number that is not written as an integer. */
static inline bool mf_token_is_real(const mf_token *token) {
  return token->kind == MF_TOKEN_REAL || (token->kind == MF_TOKEN_WORD && mf_syntax_is_number(token->text));
}
/* Steps through `a, b, c` and the token that closes it: for (int i = 0; mf_lex_item(lexer, i, ')'); i++). */
bool mf_lex_item(mf_lexer *lexer, size_t index, int close);
