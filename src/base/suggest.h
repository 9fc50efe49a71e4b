/* "Did you mean": finds the known name nearest to a mistyped one. */
#pragma once

/* Start from {.typed = name} and offer each known name. Of equally near ones the first wins. */
typedef struct {
  const char *typed;
  const char *best; /* NULL while nothing is near enough to be worth saying */
  int distance;
} mf_suggestion;

/* Keeps the pointer, not a copy. */
void mf_suggestion_offer(mf_suggestion *suggestion, const char *known);

/* `; did you mean "Softmax"?` or nothing, to end a message; .text lives to the end of the statement. */
typedef struct {
  char text[96];
} mf_suggestion_string;
mf_suggestion_string mf_suggestion_text(const mf_suggestion *suggestion);
