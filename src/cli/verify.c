/* moonfuse verify: runs two models on the same inputs, and says where they part. */
#include "cli/inputs.h"
#include "cli/output.h"

static mf_status run(cli_call *call, mf_error *err) {
  mf_trial_settings settings;
  MF_TRY(cli_trial_settings(call, &settings, err));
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
                                CLI_FLAGS_RUNTIME,
                                CLI_FLAG_THREADS,
                                CLI_FLAG_JSON,
                                {0}},
    .run = run};
