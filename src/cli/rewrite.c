/* moonfuse rewrite: applies the rules to a model and saves the result. */
#include "cli/inputs.h"
#include "cli/output.h"

static mf_status rewrite(cli_call *call, mf_error *err) {
  mf_rewrite_settings settings;
  MF_TRY(cli_rewrite_settings(call, &settings, err));
  settings.output = cli_value(call, "output", NULL);
  MF_TRY(cli_rewrite_first(call, &settings, err));
  /* Nothing may follow the model on standard output. */
  cli_print_result(call, call->result, mf_path_is_stdout(settings.output) ? stderr : stdout);
  call->failed = cli_has(call, "strict") && call->result->failed;
  return MF_OK;
}

const cli_command cli_rewrite = {
    .name = "rewrite",
    .summary = "apply the rules to a model and save the result",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Applies the rules to the model IN and saves the result. Each rewrite is checked numerically\n"
        "first, and one that would change the results is reported and left out. OUT may be IN.",
    .example = "moonfuse rewrite model.onnx -o fused.onnx --rules my_rules.lua",
    .flags = (const cli_flag[]){{.name = "output",
                                 .letter = 'o',
                                 .argument = "OUT",
                                 .help = "where to save the model; - is standard output",
                                 .required = true},
                                CLI_FLAGS_RULES,
                                CLI_FLAGS_INTERFACE,
                                {.name = "strict", .help = "exit with status 1 if a rewrite was rejected"},
                                CLI_FLAG_JSON,
                                {0}},
    .run = rewrite};
