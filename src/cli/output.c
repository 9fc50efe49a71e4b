#include "cli/output.h"

#include "engine/json.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool cli_is_terminal(FILE *stream) {
  const char *terminal = getenv("TERM");
  return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool wants_colour(FILE *stream) {
  const char *no_color = getenv("NO_COLOR");
  return !(no_color && *no_color) && cli_is_terminal(stream);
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
  static const int codes[] = {
      [CLI_BOLD] = 1, [CLI_DIM] = 2, [CLI_GOOD] = 32, [CLI_WARNING] = 33, [CLI_BAD] = 31};
  char *text = NULL;
  va_list args;
  va_start(args, format);
  if (vasprintf(&text, format, args) < 0) text = NULL;
  va_end(args);

  bool coloured = style != CLI_PLAIN && wants_colour(stream);
  if (coloured) fprintf(stream, "\033[%dm", codes[style]);
  put_visibly(text ? text : "(out of memory)\n", stream);
  if (coloured) fputs("\033[0m", stream);
  free(text);
}

mf_status cli_print_json(json_t *json, mf_error *err) {
  char *line = json ? json_dumps(json, JSON_ENCODE_ANY) : NULL;
  json_decref(json);
  if (!line) return mf_fail_memory(err);
  puts(line);
  fflush(stdout);
  free(line);
  return MF_OK;
}

void cli_print_error(const mf_error *failure, bool as_json) {
  mf_error unreported;
  if (as_json) cli_print_json(json_pack("{so}", "error", mf_json_string(failure->message)), &unreported);
  fflush(stdout);
  cli_print(stderr, CLI_BAD, "moonfuse:");
  cli_print(stderr, CLI_PLAIN, " %s\n", failure->message);
}
