/* moonfuse bench: times one model or two, as a whole and by segment. */
#include "cli/inputs.h"
#include "cli/output.h"

static mf_status run(cli_call *call, mf_error *err) {
  mf_trial_settings settings;
  MF_TRY(cli_trial_settings(call, &settings, err));
  settings.every_segment = cli_has(call, "segments");
  return cli_finish(call, mf_bench(call->models[0], call->models[1], &settings, &call->result, err));
}

const cli_command cli_bench = {
    .name = "bench",
    .summary = "time one model or two, by segment",
    .operands = "IN [OTHER]",
    .min_operands = 1,
    .max_operands = 2,
    .description =
        "Times each model on moonfuse's executor or on onnxruntime, and adds up the parts with the same ops. "
        "In\n"
        "the inputs that it makes up, a batch is 1 and other named sizes are 128, or less if need be.",
    .example = "moonfuse bench model.onnx fused.onnx --size sequence=1 --size past=2048",
    .flags = (const cli_flag[]){CLI_FLAGS_INPUTS,
                                CLI_FLAG_SECONDS,
                                {.name = "segments", .help = "list every segment, in running order"},
                                CLI_FLAGS_RUNTIME,
                                CLI_FLAG_THREADS,
                                CLI_FLAG_JSON,
                                {0}},
    .run = run};
