#include "moonfuse/support.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_NAME = 64 };

static bool alike(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

/* Insertions, deletions, replacements and swaps of neighbours that turn a into b, whatever their case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
  for (int i = 0; i <= a_length; i++)
    for (int j = 0; j <= b_length; j++) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
      best = MIN(best, cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
        best = MIN(best, cost[i - 2][j - 2] + 1);
      cost[i][j] = best;
    }
  return cost[a_length][b_length];
}

void mf_suggestion_offer(mf_suggestion *suggestion, const char *known) {
  int typed_length = (int)strnlen(suggestion->typed, LONGEST_NAME + 1);
  int known_length = (int)strnlen(known, LONGEST_NAME + 1);
  if (typed_length > LONGEST_NAME || known_length > LONGEST_NAME) return;

  int distance = edit_distance(suggestion->typed, typed_length, known, known_length);
  /* A name that stops short, as LayerNorm for LayerNormalization, is near however much it lacks. */
  bool is_start = typed_length >= 3 && strncasecmp(suggestion->typed, known, typed_length) == 0;
  if (!is_start && 3 * distance > MAX(typed_length, known_length)) return;
  if (suggestion->best && distance >= suggestion->distance) return;
  suggestion->best = known;
  suggestion->distance = distance;
}

mf_suggestion_string mf_suggestion_text(const mf_suggestion *suggestion) {
  mf_suggestion_string out = {""};
  if (suggestion->best) snprintf(out.text, sizeof out.text, "; did you mean \"%s\"?", suggestion->best);
  return out;
}
