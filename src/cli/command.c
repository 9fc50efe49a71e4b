/* Parses a subcommand's arguments from its table of flags, and prints its help from the same table. */
#include "cli/command.h"

#include "cli/output.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* getopt_long returns a letter, or this plus the flag's index. */
enum { FIRST_LONG_FLAG = 256, OPERAND = 1 };

typedef struct cli_block {
  struct cli_block *next;
  max_align_t memory[];
} block;

void *cli_allocate(cli_call *call, size_t count, size_t size) {
  size_t bytes;
  bool overflows = __builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX;
  block *made = overflows ? NULL : calloc(1, sizeof *made + bytes);
  if (!made) return NULL;
  made->next = call->memory;
  call->memory = made;
  return made->memory;
}

void cli_call_free(cli_call *call) {
  mf_result_free(call->result);
#ifdef MF_SANITIZED /* to find leaks; otherwise the exit frees these, and much sooner */
  for (int i = 0; i < CLI_COUNT(call->models); i++) mf_model_free(call->models[i]);
  mf_engine_free(call->engine);
#endif
  mf_runtime_free(call->runtime);
  for (block *next; call->memory; call->memory = next) {
    next = call->memory->next;
    free(call->memory);
  }
}

static int flag_count(const cli_command *command) {
  int count = 0;
  while (command->flags && command->flags[count].name) count++;
  return count;
}

mf_strings cli_values(const cli_call *call, const char *flag) {
  for (int i = 0; call->given && i < flag_count(call->command); i++)
    if (strcmp(call->command->flags[i].name, flag) == 0) return call->given[i];
  return (mf_strings){0};
}

bool cli_has(const cli_call *call, const char *flag) { return cli_values(call, flag).count > 0; }

const char *cli_value(const cli_call *call, const char *flag, const char *otherwise) {
  mf_strings values = cli_values(call, flag);
  return values.count ? values.items[0] : otherwise;
}

mf_status cli_number(const cli_call *call, const char *flag, double least, double most, double *out,
                     mf_error *err) {
  const char *text = cli_value(call, flag, NULL);
  if (!text) return MF_OK;
  char *end = NULL;
  double value = strtod(text, &end);
  if (end == text || *end || !(value >= least && value <= most))
    return mf_fail(err, MF_EINVAL, "--%s needs a number from %.10g to %.10g, not \"%s\"", flag, least, most,
                   text);
  *out = value;
  return MF_OK;
}

mf_status cli_integer(const cli_call *call, const char *flag, int least, int most, int *out, mf_error *err) {
  double value = *out;
  MF_TRY(cli_number(call, flag, least, most, &value, err));
  if (value != (int)value) return mf_fail(err, MF_EINVAL, "--%s needs a whole number, not %g", flag, value);
  *out = (int)value;
  return MF_OK;
}

/* ---- Parsing ---- */

typedef struct {
  char *letters;
  struct option *names;
} getopt_tables;

static mf_status make_tables(cli_call *call, getopt_tables *tables, mf_error *err) {
  int count = flag_count(call->command);
  tables->letters = cli_allocate(call, 2 * (size_t)count + 4, 1);
  tables->names = cli_allocate(call, (size_t)count + 2, sizeof *tables->names);
  if (!tables->letters || !tables->names) return mf_fail_memory(err);

  /* '-' hands us operands in order, whatever POSIXLY_CORRECT says; ':' leaves the messages to us. */
  char *letter = stpcpy(tables->letters, call->command->operand_ends_flags ? "+:h" : "-:h");
  for (int i = 0; i < count; i++) {
    const cli_flag *flag = &call->command->flags[i];
    tables->names[i] = (struct option){flag->name, flag->argument != NULL, NULL, FIRST_LONG_FLAG + i};
    if (flag->letter) *letter++ = flag->letter;
    if (flag->letter && flag->argument) *letter++ = ':';
  }
  tables->names[count] = (struct option){"help", no_argument, NULL, 'h'};
  return MF_OK;
}

static const cli_flag *flag_of(const cli_command *command, int code) {
  for (int i = 0; code && i < flag_count(command); i++)
    if (code == FIRST_LONG_FLAG + i || code == command->flags[i].letter) return &command->flags[i];
  return NULL;
}

static mf_status refuse_flag(cli_call *call, const char *word, mf_error *err) {
  const cli_command *command = call->command;
  const cli_flag *flag = flag_of(command, optopt);
  if (flag && flag->argument) return mf_fail(err, MF_EINVAL, "--%s needs %s", flag->name, flag->argument);
  if (flag || optopt == 'h')
    return mf_fail(err, MF_EINVAL, "--%s takes no value", flag ? flag->name : "help");
  if (optopt) return mf_fail(err, MF_EINVAL, "%s has no flag -%c", command->name, optopt);

  char name[128], best[64];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
  mf_suggestion nearest = {.typed = name};
  for (int i = 0; i < flag_count(command); i++) mf_suggestion_offer(&nearest, command->flags[i].name);
  mf_suggestion_offer(&nearest, "help");
  if (nearest.best) {
    snprintf(best, sizeof best, "--%s", nearest.best);
    nearest.best = best;
  }
  return mf_fail(err, MF_EINVAL, "%s has no flag --%s%s", command->name, name,
                 mf_suggestion_text(&nearest).text);
}

/* Each list has room for all the words of the command line. */
static mf_status append(mf_strings *list, const char *word) {
  ((const char **)list->items)[list->count++] = word;
  return MF_OK;
}

static mf_status take_word(cli_call *call, int code, const char *word, mf_error *err) {
  if (code == OPERAND) return append(&call->operands, optarg);
  const cli_flag *flag = flag_of(call->command, code);
  if (!flag) return refuse_flag(call, word, err);
  mf_strings *values = &call->given[flag - call->command->flags];
  if (values->count && flag->argument && !flag->repeats)
    return mf_fail(err, MF_EINVAL, "--%s is given twice", flag->name);
  return flag->argument || !values->count ? append(values, flag->argument ? optarg : "") : MF_OK;
}

/* "-o OUT" or "--feed X.npz"; in full, "-o, --output OUT". */
typedef struct {
  char text[64];
} flag_spelling;

static flag_spelling spell(const cli_flag *flag, bool in_full) {
  flag_spelling out;
  const char *space = flag->argument ? " " : "";
  const char *argument = flag->argument ? flag->argument : "";
  if (flag->letter && in_full)
    snprintf(out.text, sizeof out.text, "-%c, --%s%s%s", flag->letter, flag->name, space, argument);
  else if (flag->letter)
    snprintf(out.text, sizeof out.text, "-%c%s%s", flag->letter, space, argument);
  else
    snprintf(out.text, sizeof out.text, "--%s%s%s", flag->name, space, argument);
  return out;
}

static mf_status check_complete(const cli_call *call, mf_error *err) {
  const cli_command *command = call->command;
  if (call->operands.count < command->min_operands)
    return mf_fail(err, MF_EINVAL, "%s needs %s, as in: %s", command->name, command->operands,
                   command->example);
  if (call->operands.count > command->max_operands)
    return mf_fail(err, MF_EINVAL, "%s takes %s, so \"%s\" is one too many", command->name, command->operands,
                   call->operands.items[command->max_operands]);
  for (int i = 0; i < flag_count(command); i++)
    if (command->flags[i].required && !call->given[i].count)
      return mf_fail(err, MF_EINVAL, "%s needs %s, as in: %s", command->name,
                     spell(&command->flags[i], false).text, command->example);
  return MF_OK;
}

mf_status cli_parse(cli_call *call, int argc, char **argv, bool *wants_help, mf_error *err) {
  getopt_tables tables;
  MF_TRY(make_tables(call, &tables, err));
  size_t flags = (size_t)flag_count(call->command), room = (size_t)argc;
  const char **words = cli_allocate(call, (flags + 1) * room, sizeof *words);
  mf_strings *given = cli_allocate(call, flags, sizeof *given);
  if (!words || !given) return mf_fail_memory(err);
  for (size_t i = 0; i < flags; i++) given[i].items = words + i * room;
  call->given = given;
  call->operands.items = words + flags * room;

  /* Reads on past the first fault, so that a later --json or --help still counts. */
  mf_status status = MF_OK;
  mf_error later_fault;
  for (int code; (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1;) {
    if (code == 'h')
      *wants_help = true;
    else if (status == MF_OK)
      status = take_word(call, code, argv[optind - 1], err);
    else
      take_word(call, code, argv[optind - 1], &later_fault);
  }
  if (*wants_help) return MF_OK;
  MF_TRY(status);
  for (int i = optind; i < argc; i++) append(&call->operands, argv[i]);
  return check_complete(call, err);
}

/* ---- Help ---- */

void cli_print_help(const cli_command *command) {
  int count = flag_count(command);
  cli_print(stdout, CLI_BOLD, "Usage:");
  printf(" moonfuse %s %s", command->name, command->operands);
  bool has_optional = false;
  for (int i = 0; i < count; i++) {
    if (command->flags[i].required) printf(" %s", spell(&command->flags[i], false).text);
    has_optional |= !command->flags[i].required;
  }
  printf("%s\n\n%s\n", has_optional ? " [FLAG]..." : "",
         command->description ? command->description : command->summary);

  cli_print(stdout, CLI_BOLD, "\nFlags:\n");
  for (int i = 0; i < count; i++)
    printf("  %-22s  %s\n", spell(&command->flags[i], true).text, command->flags[i].help);
  printf("  %-22s  %s\n", "-h, --help", "show this help");
  cli_print(stdout, CLI_BOLD, "\nExample:\n");
  printf("  %s\n", command->example);
}
