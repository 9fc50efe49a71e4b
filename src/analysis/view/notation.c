/* Parsing the notation. */
#include "analysis/view/notation.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *at;
  mf_notation *out;
  unsigned seen; /* the names on this side, as bits */
  bool has_double, has_optional;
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
  if (strcmp(word, "1") == 0 && !group->is_sum) return MF_OK;

  int index = strcmp(word, "_") == 0 ? n->name_count : 0;
  while (index < n->name_count && strcmp(n->names[index], word) != 0) index++;
  if (index == MF_NOTATION_NAMES || group->count == MF_MAX_RANK)
    return mf_fail(p->err, MF_ERULE, "too many names");
  if (index == n->name_count) {
    memcpy(n->names[n->name_count++], word, sizeof word);
    n->numbers[index] = is_digit(*word) ? strtoll(word, NULL, 10) : -1;
  }
  p->has_double |= p->seen >> index & 1;
  p->seen |= 1U << index;
  group->names[group->count++] = (unsigned char)index;
  return MF_OK;
}

static mf_status parse_parentheses(parser *p, mf_group *group) {
  group->is_sum = p->at[strcspn(p->at, "+)")] == '+';
  while (!accept(p, ")")) {
    if (group->is_sum && group->count && !(accept(p, "+") && accept(p, "")))
      return mf_fail(p->err, MF_ERULE, "an axis is a product or a sum, not both");
    MF_TRY(parse_name(p, group));
  }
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
    MF_TRY(accept(p, "(") ? parse_parentheses(p, group) : parse_name(p, group));
    group->optional = accept(p, "?");
    p->has_optional |= group->optional;
  }
  return MF_OK;
}

static unsigned names_of(const mf_group *group) {
  unsigned names = 0;
  for (int i = 0; i < group->count; i++) names |= 1U << group->names[i];
  return names;
}

/* Takes the parts that a view slices off out of `left`, the names on its left side. */
static mf_status check_sums(parser *p, unsigned *left) {
  mf_notation *n = p->out;
  for (int i = 0; i < n->to.count; i++)
    if (n->to.groups[i].is_sum)
      return mf_fail(p->err, MF_ERULE, "a sum belongs on the left; Concat joins parts of different sizes");
  for (int i = 0; i < n->from.count; i++) {
    if (!n->from.groups[i].is_sum) continue;
    unsigned parts = names_of(&n->from.groups[i]);
    if (__builtin_popcount(parts & p->seen) != 1)
      return mf_fail(p->err, MF_ERULE, "a view keeps one part of a sum");
    *left &= ~parts;
    n->slices = true;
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
  if (p->has_double) return mf_fail(p->err, MF_ERULE, "a name comes twice on one side");
  if (p->has_optional) return mf_fail(p->err, MF_ERULE, "a view has no optional axes");
  if ((n->from.ellipsis < 0) != (n->to.ellipsis < 0))
    return mf_fail(p->err, MF_ERULE, "\"...\" is on one side only");
  n->repeats = p->seen & ~left;
  MF_TRY(check_sums(p, &left));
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

int mf_notation_lone_repeat(const mf_notation *n) {
  if (__builtin_popcount(n->repeats) != 1 || n->slices || n->from.count != n->to.count ||
      n->from.ellipsis != n->to.ellipsis)
    return -1;
  int repeat = __builtin_ctz(n->repeats);
  for (int axis = 0; axis < n->to.count; axis++) {
    const mf_group *left = &n->from.groups[axis], *right = &n->to.groups[axis];
    int met = 0;
    for (int i = 0; i < right->count; i++)
      if (right->names[i] != repeat && (met == left->count || left->names[met++] != right->names[i]))
        return -1;
  }
  return repeat;
}

bool mf_side_has_name(const mf_side *side, int name) {
  for (int i = 0; i < side->count; i++)
    if (memchr(side->groups[i].names, name, (size_t)side->groups[i].count)) return true;
  return false;
}

int64_t mf_notation_parts(const mf_notation *notation, const mf_side *side) {
  if (!side->count || side->ellipsis == 0 || side->groups[0].count != 1) return 0;
  int name = side->groups[0].names[0];
  return notation->numbers[name] > 0 && !(notation->repeats >> name & 1) ? notation->numbers[name] : 0;
}
