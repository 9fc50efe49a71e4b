/* Writing for people and for scripts: results, progress and failures. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

/* Numbered as a terminal's codes. */
typedef enum { CLI_PLAIN, CLI_BOLD, CLI_DIM, CLI_BAD = 31 } cli_style;

/* fprintf, in colour on a terminal unless NO_COLOR is set. Use it for all text from a model or a rule: it
 * shows control characters, but for newline and tab, as \x1b, so that they cannot steer the terminal. */
void cli_print(FILE *stream, cli_style style, const char *format, ...) MF_PRINTF(3, 4);
/* Prints the result's text, or with --json its JSON as one line; and then its remarks, on stderr. */
void cli_print_result(const cli_call *call, const mf_result *result, FILE *stream);
/* Ends a subcommand whose call of the library has set call->result. */
mf_status cli_finish(cli_call *call, mf_status status);
/* "moonfuse: MESSAGE" on stderr, and with `as_json` also {"error": MESSAGE} on stdout. */
void cli_print_error(const mf_error *failure, bool as_json);

/* Draws a progress bar on stderr, if that is a terminal and the work takes a while. */
mf_monitor cli_progress_bar(void);
void cli_clear_progress(void);
/* Since some fixed moment. */
double cli_seconds(void);
