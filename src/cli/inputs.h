/* What several subcommands take in: models, and the flags that choose rules. */
#pragma once

#include "cli/command.h"
#include "script/rules/ruleset.h"

/* Loads and infers an ONNX file, or a text graph if the name ends in .onnxtxt. The caller frees *out with
 * mf_model_free. */
mf_status cli_load_model(const char *path, mf_model **out, mf_error *err);

/* The value of this name, or else the first output of the node of this name. The main graph's come first. */
mf_status cli_find_value(const mf_model *model, const char *name, mf_value **out, mf_error *err);

/* For a command's table of flags. */
/* clang-format off */
#define CLI_FLAGS_RULES \
  {.name = "target", .argument = "TARGET", .help = "ort (the default), onnx or moonfuse"}, \
  {.name = "rules", .argument = "FILE_OR_DIR", .help = "also use these rules; may repeat", .repeats = true}, \
  {.name = "no-builtin", .help = "leave out the built-in rules"}, \
  {.name = "no-check", .help = "apply rewrites without checking their numbers"}
/* clang-format on */

/* What --rules and --no-builtin say. A rule's `print` goes to stderr. */
mf_status cli_ruleset_options(cli_call *call, mf_ruleset_options *out, mf_error *err);
/* What --target and --no-check say. The caller frees out->checker with mf_checker_free. */
mf_status cli_driver_options(const cli_call *call, mf_driver_options *out, mf_error *err);

/* One run of the rules that the flags choose, on the model that is the first operand. */
typedef struct {
  mf_ruleset *rules;
  mf_driver_options driver;
  mf_model *model;
  mf_rewrite_report report;
} cli_rewriting;

/* `explain` names a rule, or is NULL. The caller frees *out, after a failure too. */
mf_status cli_rewriting_run(cli_call *call, const char *explain, cli_rewriting *out, mf_error *err);
void cli_rewriting_free(cli_rewriting *rewriting);
