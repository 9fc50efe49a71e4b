/* Writing an mf_result: its text for people, and its JSON. */
#pragma once

#include "engine/census.h"
#include "moonfuse/engine.h"
#include "rewrite/report.h"

#include <jansson.h>
#include <stdio.h>

typedef struct {
  mf_result shown; /* first, so that the host's pointer is one to the whole */
  mf_arena arena;
  mf_rewrite_report report; /* of a rewrite */
  mf_census census;
  const char *explained; /* the rule whose matches it lists, or NULL */
  void *bytes;
  /* Open until the result is finished. */
  FILE *text, *remarks;
  char *written[2];
  size_t written_size[2];
} mf_whole_result;

/* A result that is still to be written; NULL without memory. */
mf_whole_result *mf_result_new(void);
/* Sets the result's JSON, and releases `json`, which is NULL after a lack of memory. */
mf_status mf_result_set_json(mf_whole_result *result, json_t *json, mf_error *err);
/* Takes all that has been written so far for the result's text. */
mf_status mf_result_set_text(mf_whole_result *result, mf_error *err);
/* Ends a call: after a success it hands the result over, and otherwise it frees it. `result` and `out` may be
 * NULL. */
mf_status mf_result_finish(mf_whole_result *result, mf_status status, mf_result **out, mf_error *err);

typedef enum {
  MF_STYLE_PLAIN,
  MF_STYLE_BOLD,
  MF_STYLE_DIM,
  MF_STYLE_GOOD,
  MF_STYLE_WARNING,
  MF_STYLE_BAD
} mf_style;

/* fprintf in colour, for a result's streams. Use it for all text from a model or a rule: it shows control
 * characters, but for newline and tab, as \x1b, so that they cannot steer a terminal. */
void mf_say(FILE *stream, mf_style style, const char *format, ...) MF_PRINTF(3, 4);
/* "s" unless the count is 1. */
static inline const char *mf_plural(long long count) { return count == 1 ? "" : "s"; }
