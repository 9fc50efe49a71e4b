/* moonfuse bench: times one model or two, as a whole and by segment. */
#include "cli/inputs.h"
#include "cli/output.h"

enum { LONGEST_SECONDS = 3600 };

static mf_status run(cli_call *call, mf_error *err) {
  mf_trial_settings settings;
  double seconds = 1;
  MF_TRY(cli_number(call, "seconds", 0, LONGEST_SECONDS, &seconds, err));
  MF_TRY(cli_trial_settings(call, &settings, err));
  settings.seconds = &seconds;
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
        "Times each model on moonfuse's executor, and adds up the segments that hold the same ops. In\n"
        "the inputs that it makes up, a batch is 1 and other named sizes are 128, or less if need be.",
    .example = "moonfuse bench model.onnx fused.onnx --size sequence=1 --size past=2048",
    .flags =
        (const cli_flag[]){CLI_FLAGS_INPUTS,
                           {.name = "seconds", .argument = "S", .help = "how long to measure; 1 by default"},
                           {.name = "segments", .help = "list every segment, in running order"},
                           CLI_FLAG_THREADS,
                           CLI_FLAG_JSON,
                           {0}},
    .run = run};
