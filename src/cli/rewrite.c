/* moonfuse rewrite: applies the rules to a model and saves the result. */
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/save.h"
#include "cli/summary.h"
#include "engine/json.h"
#include "onnx/onnx.h"

#include <unistd.h>

static bool has_rejection(const mf_rewrite_report *report) {
  MF_EACH (rule, &report->rules)
    if (rule->rejected) return true;
  return false;
}

static mf_status save_and_report(cli_call *call, const cli_rewriting *done, mf_error *err) {
  const char *output = cli_value(call, "output", NULL);
  MF_TRY(cli_save_model(done->model, output, err));
  if (mf_path_is_stdout(output)) dup2(STDERR_FILENO, STDOUT_FILENO); /* nothing may follow the model there */
  call->failed = cli_has(call, "strict") && has_rejection(&done->report);
  if (cli_has(call, "json")) return cli_print_json(mf_json_report(&done->report), err);
  cli_print_summary(&done->report);
  const char *data = mf_onnx_saved_data_path(done->model);
  cli_print(stdout, CLI_PLAIN, "Saved %s%s%s for target %s%s\n", output, data ? " and " : "",
            data ? data : "", done->driver.target, done->driver.checker ? "" : ", with no checks");
  return MF_OK;
}

static mf_status rewrite(cli_call *call, mf_error *err) {
  cli_rewriting done;
  mf_status status = cli_rewriting_run(call, NULL, &done, err);
  if (status == MF_OK) status = save_and_report(call, &done, err);
  cli_rewriting_free(&done);
  return status;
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
                                {.name = "strict", .help = "exit with status 1 if a rewrite was rejected"},
                                CLI_FLAG_JSON,
                                {0}},
    .run = rewrite};
