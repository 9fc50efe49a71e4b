/* Parsing the notation. */
#include "analysis/view/notation.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *at;
  mf_notation *out;
  unsigned seen; /* the names on this side, as bits */
  bool repeats, has_optional;
  mf_error *err;
} parser;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         (unsigned char)c >= 0x80;
}

static bool accept(parser *p, const char *token) {
  p->at += strspn(p->at, " \t\r\n");
  if (strncmp(p->at, token, strlen(token)) != 0) return false;
  p->at += strlen(token);
  return true;
}

static mf_status parse_name(parser *p, mf_group *group) {
  enum { MOST_DIGITS = 18 };
  mf_notation *n = p->out;
  char word[MF_NAME_BYTES] = {0};
  size_t length = 0;
  while (is_word(p->at[length])) length++;
  if (*p->at == ',') return mf_fail(p->err, MF_ERULE, "axes are separated by spaces, not commas");
  if (!length)
    return mf_fail(p->err, MF_ERULE, *p->at ? "unexpected \"%.12s\"" : "a \")\" is missing%s", p->at);
  if (length >= sizeof word)
    return mf_fail(p->err, MF_ERULE, "a name is longer than %d bytes", MF_NAME_BYTES - 1);
  memcpy(word, p->at, length);
  p->at += length;
  if (is_digit(*word) && (strspn(word, "0123456789") != length || length > MOST_DIGITS))
    return mf_fail(p->err, MF_ERULE, "\"%s\" is neither a name nor a size", word);
  if (strcmp(word, "1") == 0) return MF_OK;

  int index = strcmp(word, "_") == 0 ? n->name_count : 0;
  while (index < n->name_count && strcmp(n->names[index], word) != 0) index++;
  if (index == MF_NOTATION_NAMES || group->count == MF_MAX_RANK)
    return mf_fail(p->err, MF_ERULE, "too many names");
  if (index == n->name_count) {
    memcpy(n->names[n->name_count++], word, sizeof word);
    n->numbers[index] = is_digit(*word) ? strtoll(word, NULL, 10) : -1;
  }
  p->repeats |= p->seen >> index & 1;
  p->seen |= 1U << index;
  group->names[group->count++] = (unsigned char)index;
  return MF_OK;
}

static mf_status parse_side(parser *p, mf_side *side) {
  side->ellipsis = -1;
  p->seen = 0;
  while (accept(p, "") && *p->at && *p->at != '-') {
    if (accept(p, "...")) {
      if (side->ellipsis >= 0) return mf_fail(p->err, MF_ERULE, "\"...\" comes twice on one side");
      side->ellipsis = side->count;
      continue;
    }
    if (side->count == MF_MAX_RANK) return mf_fail(p->err, MF_ERULE, "more than %d axes", MF_MAX_RANK);
    mf_group *group = &side->groups[side->count++];
    if (accept(p, "("))
      while (!accept(p, ")")) MF_TRY(parse_name(p, group));
    else
      MF_TRY(parse_name(p, group));
    group->optional = accept(p, "?");
    p->has_optional |= group->optional;
  }
  return MF_OK;
}

static mf_status parse(parser *p) {
  mf_notation *n = p->out;
  MF_TRY(parse_side(p, &n->from));
  unsigned left = p->seen;
  n->is_view = accept(p, "->");
  if (n->is_view) MF_TRY(parse_side(p, &n->to));
  if (*p->at) return mf_fail(p->err, MF_ERULE, "unexpected \"%.12s\"", p->at);
  if (!n->is_view) return MF_OK;
  if (p->repeats) return mf_fail(p->err, MF_ERULE, "a name comes twice on one side");
  if (p->has_optional) return mf_fail(p->err, MF_ERULE, "a view has no optional axes");
  if ((n->from.ellipsis < 0) != (n->to.ellipsis < 0))
    return mf_fail(p->err, MF_ERULE, "\"...\" is on one side only");
  for (int i = 0; i < n->name_count; i++)
    if ((left & ~p->seen) >> i & 1)
      return mf_fail(p->err, MF_ERULE, "%s is missing on the right, and a view drops no elements",
                     n->names[i]);
  return MF_OK;
}

mf_status mf_notation_parse(const char *text, mf_notation *out, mf_error *err) {
  *out = (mf_notation){0};
  parser p = {.at = text, .out = out, .err = err};
  return parse(&p) == MF_OK ? MF_OK : mf_error_prefix(err, "in \"%.200s\"", text);
}
