/* What several subcommands take in: models, and the flags that choose rules and inputs. */
#pragma once

#include "cli/command.h"

/* For a command's table of flags. */
/* clang-format off */
#define CLI_FLAGS_TARGET_AND_RULES \
  {.name = "target", .argument = "TARGET", .help = "ort (the default), cpu, cuda, onnx, moonfuse or executor"}, \
  {.name = "rules", .argument = "FILE_OR_DIR", .help = "also use these rules; may repeat", .repeats = true}
#define CLI_FLAGS_RULES CLI_FLAGS_TARGET_AND_RULES, \
  {.name = "assume", .argument = "NAME", .help = "grant a condition on the inputs, such as no-padding; may repeat", .repeats = true}, \
  {.name = "skip", .argument = "RULE", .help = "leave a rule out; may repeat", .repeats = true}, \
  {.name = "rule-memory", .argument = "MB", .help = "the memory that rules may hold"}, \
  {.name = "rule-seconds", .argument = "S", .help = "how long a rule may run at a stretch"}, \
  {.name = "runtime", .argument = "ort|LIBRARY", .help = "let checks ask onnxruntime about ops that moonfuse cannot run"}, \
  {.name = "no-builtin", .help = "leave out the built-in rules"}, \
  {.name = "no-check", .help = "apply rewrites without checking their numbers"}
#define CLI_FLAGS_INTERFACE \
  {.name = "size", .argument = "NAME=N", .help = "fix a named size of the inputs; may repeat", .repeats = true}, \
  {.name = "shape", .argument = "INPUT=1,seq,64", .help = "give an input these sizes and names; may repeat", .repeats = true}, \
  {.name = "inputs", .argument = "A,B", .help = "keep only the graph after these values", .repeats = true}, \
  {.name = "outputs", .argument = "C,D", .help = "keep only the graph before these values", .repeats = true}, \
  {.name = "opset", .argument = "N", .help = "move the model to this opset, and to no later one"}
#define CLI_FLAGS_STAGE CLI_FLAGS_TARGET_AND_RULES, \
  {.name = "stage", .argument = "STAGE", .help = "rewrite IN first, up to the end of cleanup, raise, absorb, lower or finish"}
#define CLI_FLAG_RUNTIME \
  {.name = "runtime", .argument = "ort|LIBRARY", .help = "run on onnxruntime: the installed one, or that library"}
#define CLI_FLAGS_RUNTIME CLI_FLAG_RUNTIME, \
  {.name = "provider", .help = "there, run the last model with moonfuse's execution provider"}, \
  {.name = "rules", .argument = "FILE_OR_DIR", .help = "give the provider these rules too; may repeat", .repeats = true}
#define CLI_FLAG_SECONDS {.name = "seconds", .argument = "S", .help = "how long to measure; 1 by default"}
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
/* Loads the models, and with --stage rewrites the first that far. */
mf_status cli_load_staged(cli_call *call, mf_error *err);

mf_status cli_threads(const cli_call *call, int *out, mf_error *err);
/* The arrays of --feed; none without it. Where the first model takes a type that numpy lacks, they are
 * narrowed. */
mf_status cli_feed(cli_call *call, mf_named_tensors *out, mf_error *err);
/* Loads the models, and reads the flags that choose their inputs and how they run. */
mf_status cli_trial_settings(cli_call *call, mf_trial_settings *out, mf_error *err);
