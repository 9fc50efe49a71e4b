/* The moonfuse command: picks the subcommand, runs it, and turns its result into an exit status. */
#include "cli/command.h"
#include "cli/output.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { EXIT_DONE, EXIT_TEST_FAILED, EXIT_BAD_INPUT };

#define COMMAND(name) extern const cli_command cli_##name;
#include "cli/commands.def"
#undef COMMAND

static const cli_command *const commands[] = {
#define COMMAND(name) &cli_##name,
#include "cli/commands.def"
#undef COMMAND
    NULL};

static void print_overview(FILE *stream) {
  cli_print(stream, CLI_BOLD, "Usage:");
  fputs(" moonfuse COMMAND [ARGUMENT]...\n\nRewrites ONNX graphs with Lua rules, and checks each rewrite "
        "numerically.\n",
        stream);
  cli_print(stream, CLI_BOLD, "\nCommands:\n");
  for (const cli_command *const *command = commands; *command; command++)
    fprintf(stream, "  %-9s %s\n", (*command)->name, (*command)->summary);
  cli_print(stream, CLI_BOLD, "\nExample:\n");
  fputs("  moonfuse rewrite model.onnx -o fused.onnx\n\n"
        "\"moonfuse COMMAND --help\" describes a command, and \"moonfuse --version\" gives the version.\n",
        stream);
}

static mf_status find_command(const char *name, const cli_command **out, mf_error *err) {
  mf_suggestion nearest = {.typed = name};
  for (const cli_command *const *command = commands; *command; command++) {
    if (strcmp((*command)->name, name) == 0) {
      *out = *command;
      return MF_OK;
    }
    mf_suggestion_offer(&nearest, (*command)->name);
  }
  mf_suggestion_offer(&nearest, "--help");
  mf_suggestion_offer(&nearest, "--version");
  return mf_fail(err, MF_EINVAL, "there is no command \"%s\"%s", name,
                 nearest.best ? mf_suggestion_text(&nearest).text : "; \"moonfuse --help\" lists them");
}

static bool asks_for_help(const char *word) {
  return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* argv[0] is the first word after "moonfuse". */
static mf_status dispatch(cli_call *call, int argc, char **argv, mf_error *err) {
  bool wants_help = asks_for_help(argv[0]);
  if (strcmp(argv[0], "--version") == 0) {
    puts("moonfuse " MF_VERSION);
    return MF_OK;
  }
  if (wants_help && argc == 1) {
    print_overview(stdout);
    return MF_OK;
  }
  MF_TRY(find_command(argv[wants_help ? 1 : 0], &call->command, err));
  if (!wants_help) MF_TRY(cli_parse(call, argc, argv, &wants_help, err));
  if (!wants_help) return call->command->run(call, err);
  cli_print_help(call->command);
  return MF_OK;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    print_overview(stderr);
    return EXIT_BAD_INPUT;
  }
  /* Past a limit on file size, a write then fails and the save is undone, where the signal would kill. */
  signal(SIGXFSZ, SIG_IGN);

  cli_call call = {0};
  mf_error err;
  mf_status status = dispatch(&call, argc - 1, argv + 1, &err);
  cli_clear_progress();
  if (status == MF_OK && (fflush(stdout) != 0 || ferror(stdout)))
    status = mf_fail(&err, MF_EIO, "cannot write to standard output: %s", strerror(errno));
  if (status != MF_OK) cli_print_error(&err, cli_has(&call, "json"));
  cli_call_free(&call);
  if (status != MF_OK) return EXIT_BAD_INPUT;
  return call.failed ? EXIT_TEST_FAILED : EXIT_DONE;
}
