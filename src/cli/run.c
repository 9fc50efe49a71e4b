/* moonfuse run: computes a model's outputs, or shows how it would. */
#include "cli/inputs.h"
#include "cli/npz.h"
#include "cli/output.h"

static mf_status use_session(cli_call *call, mf_session *session, mf_error *err) {
  if (cli_has(call, "plan")) MF_TRY(cli_finish(call, mf_session_plan(session, &call->result, err)));
  if (!cli_has(call, "output")) return MF_OK;
  mf_named_tensors inputs, outputs;
  MF_TRY(cli_feed(call, &inputs, err));
  MF_TRY(mf_session_run(session, inputs, NULL, &outputs, err));
  return npz_write(call, cli_value(call, "output", NULL), outputs, err);
}

static mf_status run(cli_call *call, mf_error *err) {
  if (!cli_has(call, "output") && !cli_has(call, "plan"))
    return mf_fail(err, MF_EINVAL, "run needs -o Y.npz, as in: %s", call->command->example);
  mf_session_options options = {.reference = cli_has(call, "reference")};
  mf_session *session;
  MF_TRY(cli_threads(call, &options.threads, err));
  MF_TRY(cli_load_models(call, err));
  MF_TRY(mf_session_open(call->models[0], &options, &session, err));
  mf_status status = use_session(call, session, err);
  mf_session_free(session);
  return status;
}

const cli_command cli_run = {
    .name = "run",
    .summary = "compute a model's outputs",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Runs a model on the arrays of X.npz, which are named after its inputs, and writes its outputs\n"
        "by name to Y.npz. With --plan and no -o, it runs nothing.",
    .example = "moonfuse run model.onnx --feed inputs.npz -o outputs.npz",
    .flags =
        (const cli_flag[]){
            {.name = "feed", .argument = "X.npz", .help = "the inputs"},
            {.name = "output", .letter = 'o', .argument = "Y.npz", .help = "where the outputs go"},
            {.name = "plan", .help = "print each segment, its scheduler and why the others declined"},
            {.name = "reference", .help = "use no kernels: compute each op in float64"},
            CLI_FLAG_THREADS,
            {0}},
    .run = run};
