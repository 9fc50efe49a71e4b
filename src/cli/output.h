/* Writing for people and for scripts: colour, JSON lines and failures. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdio.h>

typedef enum { CLI_PLAIN, CLI_BOLD, CLI_DIM, CLI_GOOD, CLI_WARNING, CLI_BAD } cli_style;

/* A terminal that understands escape codes. */
bool cli_is_terminal(FILE *stream);
/* fprintf, in colour on a terminal unless NO_COLOR is set. Use it for all text from a model or a rule: it
 * shows control characters, but for newline and tab, as \x1b, so that they cannot steer the terminal. */
void cli_print(FILE *stream, cli_style style, const char *format, ...) MF_PRINTF(3, 4);
/* Prints one line on stdout, flushes it and releases `json`. NULL stands for a failed allocation. */
mf_status cli_print_json(json_t *json, mf_error *err);
/* "moonfuse: MESSAGE" on stderr, and with `as_json` also {"error": MESSAGE} on stdout. */
void cli_print_error(const mf_error *failure, bool as_json);
