/* moonfuse rewrite: applies the rules to a model and saves the result. */
#include "api/json.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/save.h"
#include "cli/summary.h"

static bool has_rejection(const mf_rewrite_report *report) {
  MF_EACH (rule, &report->rules)
    if (rule->rejected) return true;
  return false;
}

static mf_status rewrite(cli_call *call, mf_error *err) {
  mf_ruleset_options rule_options;
  mf_driver_options driver;
  MF_TRY(cli_ruleset_options(call, &rule_options, err));
  MF_TRY(cli_driver_options(call, &driver, err));

  const char *output = cli_value(call, "output", NULL);
  mf_ruleset *rules = NULL;
  mf_model *model = NULL;
  mf_rewrite_report report = {0};
  mf_status status = mf_ruleset_load(&rule_options, &rules, err);
  if (status == MF_OK) status = cli_load_model(call->operands.items[0], &model, err);
  if (status == MF_OK) status = mf_ruleset_apply(rules, model, &driver, &report, err);
  if (status == MF_OK) status = cli_save_model(model, output, err);
  if (status != MF_OK) goto done;

  call->failed = cli_has(call, "strict") && has_rejection(&report);
  if (cli_has(call, "json")) {
    status = cli_print_json(mf_json_report(&report), err);
  } else {
    cli_print_summary(&report);
    cli_print(stdout, CLI_PLAIN, "Saved %s for target %s%s\n", output, driver.target,
              driver.checker ? "" : ", with no checks");
  }
done:
  mf_arena_free(&report.arena);
  mf_model_free(model);
  mf_ruleset_free(rules);
  mf_checker_free(driver.checker);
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
                                 .help = "where to save the model",
                                 .required = true},
                                CLI_FLAGS_RULES,
                                {.name = "strict", .help = "exit with status 1 if a rewrite was rejected"},
                                CLI_FLAG_JSON,
                                {0}},
    .run = rewrite};
