#include "cli/output.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A terminal that understands escape codes. */
static bool is_terminal(FILE *stream) {
  const char *terminal = getenv("TERM");
  return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool wants_colour(FILE *stream) {
  const char *no_color = getenv("NO_COLOR");
  return !(no_color && *no_color) && is_terminal(stream);
}

static void put_visibly(const char *text, FILE *stream) {
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (iscntrl(*c) && *c != '\n' && *c != '\t')
      fprintf(stream, "\\x%02x", *c);
    else
      putc(*c, stream);
  }
}

void cli_print(FILE *stream, cli_style style, const char *format, ...) {
  char *text = NULL;
  va_list args;
  va_start(args, format);
  if (vasprintf(&text, format, args) < 0) text = NULL;
  va_end(args);

  cli_clear_progress();
  bool coloured = style != CLI_PLAIN && wants_colour(stream);
  if (coloured) fprintf(stream, "\033[%dm", style);
  put_visibly(text ? text : "(out of memory)\n", stream);
  if (coloured) fputs("\033[0m", stream);
  free(text);
}

void cli_print_result(const cli_call *call, const mf_result *result, FILE *stream) {
  cli_clear_progress();
  if (cli_has(call, "json"))
    fprintf(stream, "%s\n", result->json);
  else
    fputs(wants_colour(stream) ? result->coloured : result->text, stream);
  fflush(stream);
  if (*result->remarks) cli_print(stderr, CLI_DIM, "%s", result->remarks);
}

mf_status cli_finish(cli_call *call, mf_status status) {
  if (status != MF_OK) return status;
  cli_print_result(call, call->result, stdout);
  call->failed = call->result->failed;
  return MF_OK;
}

void cli_print_error(const mf_error *failure, bool as_json) {
  char *quoted = as_json ? mf_json_quote(failure->message) : NULL;
  if (quoted) printf("{\"error\": %s}\n", quoted);
  free(quoted);
  fflush(stdout);
  cli_print(stderr, CLI_BAD, "moonfuse:");
  cli_print(stderr, CLI_PLAIN, " %s\n", failure->message);
}

/* ---- Progress ---- */

enum { BAR_WIDTH = 30, MEGABYTE = 1000000, LEAST_WORTH_A_BAR = 100 * MEGABYTE };
static const double PATIENCE = 0.5; /* seconds before a bar appears for anything else */

static struct {
  double start;
  const char *task; /* that is on the screen, or NULL */
  int percent;
} bar;

double cli_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void draw_bar(void *context, const char *task, uint64_t done, uint64_t total) {
  (void)context;
  bool counts_bytes = total >= LEAST_WORTH_A_BAR; /* nothing else comes in such numbers */
  if (!total || (!counts_bytes && cli_seconds() - bar.start < PATIENCE)) return;
  int percent = (int)(100.0 * (double)done / (double)total);
  if (task == bar.task && percent == bar.percent) return;
  bar.task = task;
  bar.percent = percent;
  char filled[BAR_WIDTH + 1] = "";
  for (int i = 0; i < BAR_WIDTH; i++) filled[i] = i < percent * BAR_WIDTH / 100 ? '#' : ' ';
  fprintf(stderr, "\r%s [%s] %3d%%", task, filled, percent);
  if (counts_bytes) fprintf(stderr, " of %.0f MB", (double)total / MEGABYTE);
  fputs("\033[K", stderr);
}

mf_monitor cli_progress_bar(void) {
  bar.start = cli_seconds();
  return (mf_monitor){.progress = is_terminal(stderr) ? draw_bar : NULL};
}

void cli_clear_progress(void) {
  if (bar.task) fputs("\r\033[K", stderr);
  bar.task = NULL;
}
