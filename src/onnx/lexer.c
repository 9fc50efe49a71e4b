#include "onnx/lexer.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

enum { QUOTED_IN_MESSAGES = 40 };

void mf_lex_fail(mf_lexer *lexer, mf_status status, const char *format, ...) {
  if (lexer->failed) return;
  va_list args;
  va_start(args, format);
  vsnprintf(lexer->err->message, sizeof lexer->err->message, format, args);
  va_end(args);
  lexer->err->status = status;
  lexer->failed = true;
  lexer->failed_line = lexer->token.line;
  lexer->at = lexer->end;
  lexer->token.kind = lexer->next.kind = MF_TOKEN_END;
}

void mf_lex_expected(mf_lexer *lexer, const char *what) {
  const mf_token *token = &lexer->token;
  size_t length = strcspn(token->start, "\r\n");
  if (length > token->length) length = token->length;
  if (length > QUOTED_IN_MESSAGES) length = QUOTED_IN_MESSAGES;
  if (token->kind == MF_TOKEN_END)
    mf_lex_fail(lexer, MF_EMODEL, "expected %s, but the text ends", what);
  else if (token->kind == '"')
    mf_lex_fail(lexer, MF_EMODEL, "a string has no closing quote");
  else if (token->kind < ' ')
    mf_lex_fail(lexer, MF_EMODEL, "expected %s, but found the control character 0x%02x", what,
                (unsigned)token->kind);
  else if (token->kind > '~' && token->kind < MF_TOKEN_END)
    mf_lex_fail(lexer, MF_EMODEL,
                "expected %s, but found the byte 0x%02x; a name that is not ASCII needs quotes", what,
                (unsigned)token->kind);
  else
    mf_lex_fail(lexer, MF_EMODEL, "expected %s, but found `%.*s`", what, (int)length, token->start);
}

/* ---- Scanning ---- */

static void skip_blanks(mf_lexer *lexer) {
  for (bool in_comment = false; lexer->at < lexer->end; lexer->at++) {
    char c = *lexer->at;
    bool ends_line = c == '\n' || (c == '\r' && lexer->at[1] != '\n');
    lexer->line += ends_line;
    in_comment = c == '#' || (in_comment && !ends_line);
    if (!in_comment && c != ' ' && (c < '\t' || c > '\r')) return;
  }
}

static size_t digits(const char *text) { return strspn(text, "0123456789"); }

/* Leaves the token alone if there is no number. */
static void scan_number(mf_token *token) {
  const char *at = token->start + (*token->start == '-');
  char word[sizeof "infinity"] = "";
  size_t letters = mf_syntax_word_length(at);
  if (letters < sizeof word) memcpy(word, at, letters);
  if (!digits(at) && !mf_syntax_is_number(word)) return;
  const char *whole = at += digits(at);
  at += letters;
  if (!letters && *at == '.') at += 1 + digits(at + 1);
  if (*at == 'e' || *at == 'E') {
    const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    if (digits(exponent)) at = exponent + digits(exponent);
  }
  token->kind = at == whole ? MF_TOKEN_INTEGER : MF_TOKEN_REAL;
  token->length = (size_t)(at - token->start);
}

/* A backslash stands for the character after it, and any line ending for a newline. Leaves the token alone if
 * the string does not end. */
static void scan_string(mf_lexer *lexer, mf_token *token) {
  const char *close = token->start + 1;
  for (; *close && *close != '"'; close++) close += *close == '\\' && close[1];
  if (!*close) return;
  token->kind = MF_TOKEN_STRING;
  token->length = (size_t)(close + 1 - token->start);
  char *to = token->text = MF_NEW(lexer->arena, char, token->length);
  for (const char *at = token->start + 1; to && at < close; at++) {
    bool is_escape = *at == '\\';
    if (is_escape || (*at == '\r' && at[1] == '\n')) at++;
    *to = *at == '\r' && !is_escape ? '\n' : *at;
    lexer->line += *to++ == '\n';
  }
}

static mf_token scan(mf_lexer *lexer) {
  int last_line = lexer->line;
  skip_blanks(lexer);
  const char *at = lexer->at;
  if (at == lexer->end) return (mf_token){.kind = MF_TOKEN_END, .line = last_line, .start = at};
  mf_token token = {.kind = (unsigned char)*at, .line = lexer->line, .start = at, .length = 1};
  size_t letters = mf_syntax_word_length(at);
  if (letters) {
    token.kind = MF_TOKEN_WORD;
    token.length = letters;
    if ((token.text = MF_NEW(lexer->arena, char, letters + 1))) memcpy(token.text, at, letters);
  } else if (*at == '"') {
    scan_string(lexer, &token);
  } else if (at[0] == '=' && at[1] == '>') {
    token.kind = MF_TOKEN_ARROW;
    token.length = 2;
  } else {
    scan_number(&token);
  }
  lexer->at += token.length;
  if (mf_token_is_name(&token) && !mf_lex_need(lexer, token.text)) token.kind = MF_TOKEN_END;
  return token;
}

void mf_lex_advance(mf_lexer *lexer) {
  if (lexer->failed) return;
  lexer->token = lexer->next;
  lexer->next = scan(lexer);
}

void mf_lex_start(mf_lexer *lexer, const char *text, size_t size, mf_arena *arena, mf_error *err) {
  mf_token first = {.line = 1, .start = text};
  *lexer = (mf_lexer){first, first, .at = text, .end = text + size, .line = 1, .arena = arena, .err = err};
  mf_lex_need(lexer, (lexer->numbers = newlocale(LC_ALL_MASK, "C", (locale_t)0)));
  mf_lex_advance(lexer);
  mf_lex_advance(lexer);
}

void mf_lex_finish(mf_lexer *lexer) {
  if (lexer->numbers) freelocale(lexer->numbers);
}

/* ---- Taking tokens ---- */

bool mf_lex_accept(mf_lexer *lexer, int kind) {
  if (lexer->token.kind != kind) return false;
  mf_lex_advance(lexer);
  return true;
}

bool mf_lex_accept_word(mf_lexer *lexer, const char *word) {
  return lexer->token.kind == MF_TOKEN_WORD && strcmp(lexer->token.text, word) == 0 &&
         mf_lex_accept(lexer, MF_TOKEN_WORD);
}

void mf_lex_expect(mf_lexer *lexer, int kind) {
  if (!mf_lex_accept(lexer, kind))
    mf_lex_expected(lexer, kind == MF_TOKEN_ARROW ? "`=>`" : (char[]){'`', (char)kind, '`', '\0'});
}

bool mf_lex_item(mf_lexer *lexer, size_t index, int close) {
  if (index && !mf_lex_accept(lexer, ',') && lexer->token.kind != close) {
    char what[] = "`,` or `?`";
    *strchr(what, '?') = (char)close;
    mf_lex_expected(lexer, what);
  }
  return !mf_lex_accept(lexer, close) && !lexer->failed;
}

static char *take_text(mf_lexer *lexer, bool is_there, const char *what) {
  char *text = is_there ? lexer->token.text : "";
  if (!is_there) mf_lex_expected(lexer, what);
  mf_lex_advance(lexer);
  return text;
}

char *mf_lex_name(mf_lexer *lexer) { return take_text(lexer, mf_token_is_name(&lexer->token), "a name"); }

char *mf_lex_string(mf_lexer *lexer) {
  return take_text(lexer, lexer->token.kind == MF_TOKEN_STRING, "a string in quotes");
}

/* Whether the token is a number that can be converted. */
static bool begin_number(mf_lexer *lexer, bool may_be_real) {
  errno = 0;
  if (lexer->token.kind == MF_TOKEN_INTEGER || (may_be_real && mf_token_is_real(&lexer->token))) return true;
  mf_lex_expected(lexer, may_be_real ? "a number" : "an integer");
  return false;
}

static void end_number(mf_lexer *lexer, bool out_of_range) {
  if (out_of_range) mf_lex_expected(lexer, "a number within the range of its type");
  mf_lex_advance(lexer);
}

int64_t mf_lex_integer(mf_lexer *lexer) {
  int64_t number = begin_number(lexer, false) ? strtoll(lexer->token.start, NULL, 10) : 0;
  end_number(lexer, errno == ERANGE);
  return number;
}

uint64_t mf_lex_unsigned(mf_lexer *lexer) {
  uint64_t number = begin_number(lexer, false) ? strtoull(lexer->token.start, NULL, 10) : 0;
  end_number(lexer, errno == ERANGE || *lexer->token.start == '-');
  return number;
}

float mf_lex_float(mf_lexer *lexer) {
  float number = begin_number(lexer, true) ? strtof_l(lexer->token.start, NULL, lexer->numbers) : 0;
  end_number(lexer, errno == ERANGE && isinf(number));
  return number;
}

double mf_lex_double(mf_lexer *lexer) {
  double number = begin_number(lexer, true) ? strtod_l(lexer->token.start, NULL, lexer->numbers) : 0;
  end_number(lexer, errno == ERANGE && isinf(number));
  return number;
}
