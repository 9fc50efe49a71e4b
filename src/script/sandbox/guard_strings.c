/* Lua matches string patterns in C, where the hook cannot stop it, and a short pattern can backtrack for
 * years. So each search is rehearsed here first, step for step and under the budget; one that ends in time is
 * then left to Lua, which alone gives results and errors. */
#include "script/sandbox/budget.h"
#include "script/sandbox/sandbox.h"

#include <ctype.h>
#include <lauxlib.h>
#include <string.h>

/* Lua refuses more captures than this, and gives up before this depth. */
enum { MOST_CAPTURES = 32, DEEPEST = 256, WORK_PER_CHECK = 1 << 14 };
enum { STILL_OPEN = -1, POSITION = -2 };

typedef struct {
  lua_State *L;
  const char *subject, *subject_end, *pattern, *pattern_end;
  ptrdiff_t work;
  bool is_malformed; /* Lua will raise an error on getting this far */
  int depth, capture_count;
  struct {
    const char *start;
    ptrdiff_t length;
  } captures[MOST_CAPTURES];
} rehearsal;

static void spend(rehearsal *r, ptrdiff_t work) {
  r->work += work;
  if (r->work < WORK_PER_CHECK) return;
  r->work = 0;
  mf_budget_check(r->L);
}

/* Counts as a match, which ends all backtracking. */
static const char *give_up(rehearsal *r) {
  r->is_malformed = true;
  return r->subject_end;
}

/* ---- Single characters ---- */

static bool in_class(unsigned char c, unsigned char letter) {
  static const char letters[] = "acdglpsuwx";
  static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, isgraph, islower,
                                      ispunct, isspace, isupper, isalnum, isxdigit};
  const char *known = memchr(letters, tolower(letter), sizeof letters - 1);
  if (!known && tolower(letter) != 'z') return c == letter;
  bool is_member = known ? tests[known - letters](c) : c == 0;
  return is_member == !isupper(letter);
}

/* `set` is at the "[" and `close` at the "]". */
static bool in_set(unsigned char c, const char *set, const char *close) {
  bool is_negated = set[1] == '^';
  for (const char *p = set + 1 + is_negated; p < close; p++) {
    bool is_member = (unsigned char)*p == c;
    if (*p == '%') {
      is_member = in_class(c, (unsigned char)*++p);
    } else if (p[1] == '-' && p + 2 < close) {
      is_member = (unsigned char)p[0] <= c && c <= (unsigned char)p[2];
      p += 2;
    }
    if (is_member) return !is_negated;
  }
  return is_negated;
}

/* Past the character, class or set at p; NULL if that is cut short. */
static const char *item_end(rehearsal *r, const char *p) {
  if (*p == '%') return p + 1 < r->pattern_end ? p + 2 : NULL;
  if (*p != '[') return p + 1;
  const char *first = p + 1 + (p[1] == '^'), *end = first;
  for (; end < r->pattern_end && (*end != ']' || end == first); end++) end += *end == '%';
  spend(r, end - p);
  return end < r->pattern_end ? end + 1 : NULL;
}

static bool item_accepts(rehearsal *r, const char *s, const char *item, const char *end) {
  spend(r, end - item);
  if (s >= r->subject_end) return false;
  if (*item == '%') return in_class((unsigned char)*s, (unsigned char)item[1]);
  return *item == '[' ? in_set((unsigned char)*s, item, end - 1) : *item == '.' || *item == *s;
}

/* ---- Matching. Each function gives the end of what it matched, or NULL. ---- */

static const char *match(rehearsal *r, const char *s, const char *p);

static const char *match_balanced(rehearsal *r, const char *s, char open, char close) {
  if (s >= r->subject_end || *s != open) return NULL;
  for (ptrdiff_t depth = 1; ++s < r->subject_end; spend(r, 1)) {
    if (*s == close && --depth == 0) return s + 1;
    depth += *s == open && open != close;
  }
  return NULL;
}

static const char *match_earlier_capture(rehearsal *r, const char *s, int index) {
  if (index < 0 || index >= r->capture_count || r->captures[index].length == STILL_OPEN) return give_up(r);
  ptrdiff_t length = r->captures[index].length;
  if (length == POSITION || length > r->subject_end - s) return NULL;
  spend(r, length);
  return memcmp(r->captures[index].start, s, (size_t)length) == 0 ? s + length : NULL;
}

/* %bxy, %f[set] and %1, which take no repetition. Moves *p past them. */
static const char *match_escape(rehearsal *r, const char *s, const char **p) {
  const char *letter = *p + 1;
  *p += 2;
  if (isdigit((unsigned char)*letter)) return match_earlier_capture(r, s, *letter - '1');
  if (*letter == 'b') {
    if (r->pattern_end - *p < 2) return give_up(r);
    *p += 2;
    return match_balanced(r, s, letter[1], letter[2]);
  }
  const char *set = *p;
  if (*set != '[' || !(*p = item_end(r, set))) return give_up(r);
  unsigned char before = s == r->subject ? 0 : (unsigned char)s[-1];
  return !in_set(before, set, *p - 1) && in_set((unsigned char)*s, set, *p - 1) ? s : NULL;
}

static const char *open_capture(rehearsal *r, const char *s, const char *p) {
  if (r->capture_count == MOST_CAPTURES) return give_up(r);
  r->captures[r->capture_count].start = s;
  r->captures[r->capture_count++].length = *p == ')' ? POSITION : STILL_OPEN;
  const char *end = match(r, s, p + (*p == ')'));
  if (!end) r->capture_count--;
  return end;
}

static const char *close_capture(rehearsal *r, const char *s, const char *p) {
  int open = r->capture_count - 1;
  while (open >= 0 && r->captures[open].length != STILL_OPEN) open--;
  if (open < 0) return give_up(r);
  r->captures[open].length = s - r->captures[open].start;
  const char *end = match(r, s, p);
  if (!end) r->captures[open].length = STILL_OPEN;
  return end;
}

/* The item accepts the character at s, and *suffix is "*", "+" or "-". */
static const char *match_repeated(rehearsal *r, const char *s, const char *item, const char *suffix) {
  const char *end = NULL;
  if (*suffix == '-') {
    while (!(end = match(r, s, suffix + 1)) && item_accepts(r, s, item, suffix)) s++;
    return end;
  }
  ptrdiff_t count = 1;
  while (item_accepts(r, s + count, item, suffix)) count++;
  for (; !end && count >= (*suffix == '+'); count--) end = match(r, s + count, suffix + 1);
  return end;
}

static const char *match_items(rehearsal *r, const char *s, const char *p) {
  while (s && !r->is_malformed && p < r->pattern_end) {
    spend(r, 1);
    if (*p == '(') return open_capture(r, s, p + 1);
    if (*p == ')') return close_capture(r, s, p + 1);
    if (*p == '$' && p + 1 == r->pattern_end) return s == r->subject_end ? s : NULL;
    if (*p == '%' && (p[1] == 'b' || p[1] == 'f' || isdigit((unsigned char)p[1]))) {
      s = match_escape(r, s, &p);
      continue;
    }
    const char *suffix = item_end(r, p), *end;
    if (!suffix) return give_up(r);
    bool accepts = item_accepts(r, s, p, suffix);
    if (accepts && (*suffix == '*' || *suffix == '+' || *suffix == '-'))
      return match_repeated(r, s, p, suffix);
    if (accepts && *suffix == '?' && (end = match(r, s + 1, suffix + 1))) return end;
    bool is_optional = *suffix == '*' || *suffix == '?' || *suffix == '-';
    if (!is_optional) s = accepts ? s + 1 : NULL;
    p = suffix + is_optional;
  }
  return s;
}

static const char *match(rehearsal *r, const char *s, const char *p) {
  if (r->depth == DEEPEST) return give_up(r);
  r->depth++;
  const char *end = match_items(r, s, p);
  r->depth--;
  return end;
}

/* ---- The guards ---- */

static void begin(lua_State *L, rehearsal *r) {
  size_t subject_length, pattern_length;
  r->L = L;
  r->subject = luaL_checklstring(L, 1, &subject_length);
  r->pattern = luaL_checklstring(L, 2, &pattern_length);
  r->subject_end = r->subject + subject_length;
  r->pattern_end = r->pattern + pattern_length;
  r->work = r->depth = 0;
  r->is_malformed = false;
}

/* Where the third argument starts the search; NULL past the end. */
static const char *starting_point(const rehearsal *r) {
  lua_Integer position = luaL_optinteger(r->L, 3, 1), length = r->subject_end - r->subject;
  if (position > 0) return position - 1 <= length ? r->subject + position - 1 : NULL;
  return position == 0 || position < -length ? r->subject : r->subject_end + position;
}

/* Looks for `wanted` matches, and after each goes through the escapes of gsub's replacement, if any. */
static void rehearse(rehearsal *r, const char *s, lua_Integer wanted, bool may_anchor,
                     const char *replacement, size_t replacement_length) {
  bool is_anchored = may_anchor && *r->pattern == '^';
  const char *last_end = NULL;
  while (s && wanted > 0) {
    spend(r, 1);
    r->capture_count = 0;
    const char *end = match(r, s, r->pattern + is_anchored);
    if (r->is_malformed || is_anchored) return;
    if (!end || end == last_end) {
      s = s < r->subject_end ? s + 1 : NULL;
      continue;
    }
    s = last_end = end;
    wanted--;
    for (size_t i = 0; i < replacement_length; i++) spend(r, replacement[i] == '%');
  }
}

static bool is_plain(const rehearsal *r) {
  for (const char *p = r->pattern; p < r->pattern_end; p++)
    if (*p && strchr("^$*+?.([%-", *p)) return false;
  return true;
}

static int guard_find(lua_State *L) {
  rehearsal r;
  begin(L, &r);
  const char *s = starting_point(&r);
  if (lua_toboolean(L, 4) || is_plain(&r)) {
    ptrdiff_t length = r.pattern_end - r.pattern;
    for (; s && length <= r.subject_end - s && memcmp(s, r.pattern, (size_t)length) != 0; s++)
      spend(&r, 1 + length / 64);
  } else {
    rehearse(&r, s, 1, true, NULL, 0);
  }
  return mf_sandbox_proceed(L);
}

static int guard_match(lua_State *L) {
  rehearsal r;
  begin(L, &r);
  rehearse(&r, starting_point(&r), 1, true, NULL, 0);
  return mf_sandbox_proceed(L);
}

static int guard_gmatch(lua_State *L) {
  rehearsal r;
  begin(L, &r);
  rehearse(&r, starting_point(&r), LUA_MAXINTEGER, false, NULL, 0);
  return mf_sandbox_proceed(L);
}

static int guard_gsub(lua_State *L) {
  rehearsal r;
  begin(L, &r);
  size_t length = 0;
  const char *replacement = lua_tolstring(L, 3, &length);
  rehearse(&r, r.subject, luaL_optinteger(L, 4, LUA_MAXINTEGER), true, replacement, length);
  return replacement ? mf_sandbox_proceed(L) : mf_sandbox_proceed_hooked(L);
}

/* Any other repetition ends at the memory limit. */
static int guard_rep(lua_State *L) {
  size_t length, separator_length;
  luaL_checklstring(L, 1, &length);
  luaL_checkinteger(L, 2);
  luaL_optlstring(L, 3, "", &separator_length);
  if (length + separator_length > 0) return mf_sandbox_proceed(L);
  lua_pushliteral(L, "");
  return 1;
}

void mf_sandbox_guard_strings(lua_State *L) {
  mf_sandbox_guard(L, "find", guard_find);
  mf_sandbox_guard(L, "match", guard_match);
  mf_sandbox_guard(L, "gmatch", guard_gmatch);
  mf_sandbox_guard(L, "gsub", guard_gsub);
  mf_sandbox_guard(L, "rep", guard_rep);
}
