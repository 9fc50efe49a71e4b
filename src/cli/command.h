/* What a subcommand is, and what it gets. To add one, define `const cli_command cli_NAME` in cli/NAME.c and
 * list it in commands.def. Parsing, --help, the error message and the exit status are then taken care of. */
#pragma once

#include "moonfuse.h"

#define CLI_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct {
  const char *name;     /* "output", for --output */
  char letter;          /* 'o', for -o; or 0 */
  const char *argument; /* "OUT"; NULL for a switch */
  const char *help;
  bool required, repeats;
} cli_flag;

typedef struct cli_call cli_call;

typedef struct {
  const char *name;
  const char *summary;  /* one short line, for the list of commands */
  const char *operands; /* "IN [OTHER]" */
  int min_operands, max_operands;
  bool operand_ends_flags; /* all after the first operand is operands, as for a script's arguments */
  const char *description; /* wrapped lines with no final newline; or NULL */
  const char *example;     /* a whole command line */
  const cli_flag *flags;   /* ends at a NULL name; NULL if there are none */
  /* A failure is shown as one message and gives exit status 2. */
  mf_status (*run)(cli_call *call, mf_error *err);
} cli_command;

struct cli_call {
  const cli_command *command;
  mf_strings operands;
  mf_strings *given; /* for each of the command's flags, its values; "" for a switch */
  /* These last as long as the call. */
  struct cli_block *memory;
  mf_model *models[2];
  mf_engine *engine;
  mf_runtime *runtime;
  mf_result *result;
  bool failed; /* `run` sets it for exit status 1: a comparison or a test failed */
};

/* Zeroed memory that lasts as long as the call; NULL if there is none. */
void *cli_allocate(cli_call *call, size_t count, size_t size);
void cli_call_free(cli_call *call);

/* With this flag, a failure is also printed on stdout as {"error": ...}. */
#define CLI_FLAG_JSON                                                                                        \
  { .name = "json", .help = "print the result as JSON" }

/* Flags go by their long names. One that the command does not have counts as not given. */
bool cli_has(const cli_call *call, const char *flag);
const char *cli_value(const cli_call *call, const char *flag, const char *otherwise);
mf_strings cli_values(const cli_call *call, const char *flag);
/* These leave *out as it is if the flag is not given, and refuse a value outside least..most. */
mf_status cli_integer(const cli_call *call, const char *flag, int least, int most, int *out, mf_error *err);
mf_status cli_number(const cli_call *call, const char *flag, double least, double most, double *out,
                     mf_error *err);

/* Fills in a call whose `command` is set; argv[0] is the command's name. After a failure, the flags that
 * were understood are still there. With *wants_help, nothing else is required. */
mf_status cli_parse(cli_call *call, int argc, char **argv, bool *wants_help, mf_error *err);
void cli_print_help(const cli_command *command);
