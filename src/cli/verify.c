/* moonfuse verify: runs two models on the same inputs, and says where they part. */
#include "cli/inputs.h"
#include "cli/output.h"

#include <float.h>

static mf_status run(cli_call *call, mf_error *err) {
  mf_trial_settings settings;
  double absolute, relative;
  MF_TRY(cli_number(call, "atol", 0, DBL_MAX, &absolute, err));
  MF_TRY(cli_number(call, "rtol", 0, DBL_MAX, &relative, err));
  MF_TRY(cli_trial_settings(call, &settings, err));
  if (cli_has(call, "atol")) settings.absolute = &absolute;
  if (cli_has(call, "rtol")) settings.relative = &relative;
  return cli_finish(call, mf_verify_models(call->models[0], call->models[1], &settings, &call->result, err));
}

const cli_command cli_verify = {
    .name = "verify",
    .summary = "check that two models give the same outputs",
    .operands = "A B",
    .min_operands = 2,
    .max_operands = 2,
    .description =
        "Runs both models on the same inputs, which it makes up at several sizes unless they are given.\n"
        "Where they differ, it names the first value at which they part, and exits with status 1.",
    .example = "moonfuse verify model.onnx fused.onnx",
    .flags = (const cli_flag[]){CLI_FLAGS_INPUTS,
                                {.name = "rtol",
                                 .argument = "R",
                                 .help = "allowed error, as a share of a tensor's largest element"},
                                {.name = "atol", .argument = "A", .help = "allowed error on top of that"},
                                CLI_FLAG_THREADS,
                                CLI_FLAG_JSON,
                                {0}},
    .run = run};
