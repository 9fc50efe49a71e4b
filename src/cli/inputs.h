/* What several subcommands take in: models, and the flags that choose rules and inputs. */
#pragma once

#include "cli/command.h"

/* For a command's table of flags. */
/* clang-format off */
#define CLI_FLAGS_RULES \
  {.name = "target", .argument = "TARGET", .help = "ort (the default), cpu, cuda, onnx or moonfuse"}, \
  {.name = "rules", .argument = "FILE_OR_DIR", .help = "also use these rules; may repeat", .repeats = true}, \
  {.name = "assume", .argument = "NAME", .help = "grant a condition on the inputs, such as no-padding; may repeat", .repeats = true}, \
  {.name = "no-builtin", .help = "leave out the built-in rules"}, \
  {.name = "no-check", .help = "apply rewrites without checking their numbers"}
#define CLI_FLAG_THREADS {.name = "threads", .argument = "N", .help = "threads to use; by default one for each processor"}
#define CLI_FLAGS_INPUTS \
  {.name = "feed", .argument = "X.npz", .help = "use these inputs, and make up none"}, \
  {.name = "size", .argument = "NAME=N", .help = "a named size of the made-up inputs; may repeat", .repeats = true}, \
  {.name = "seed", .argument = "N", .help = "make up other inputs"}
/* clang-format on */

/* Loads each operand into call->models. */
mf_status cli_load_models(cli_call *call, mf_error *err);

/* The engine that the flags describe, with these rule files. A rule's `print` goes to stderr. */
mf_status cli_engine_options(cli_call *call, mf_strings paths, mf_engine_options *out, mf_error *err);
mf_status cli_rewrite_settings(cli_call *call, mf_rewrite_settings *out, mf_error *err);
/* Loads the rules that the flags choose and the first operand, and rewrites that into call->result. */
mf_status cli_rewrite_first(cli_call *call, const mf_rewrite_settings *settings, mf_error *err);

mf_status cli_threads(const cli_call *call, int *out, mf_error *err);
/* The arrays of --feed; none without it. Where the first model takes a type that numpy lacks, they are
 * narrowed. */
mf_status cli_feed(cli_call *call, mf_named_tensors *out, mf_error *err);
/* Loads the models, and reads the flags that choose their inputs and how they run. */
mf_status cli_trial_settings(cli_call *call, mf_trial_settings *out, mf_error *err);
