/* moonfuse explain: where one rule matches, and where it comes nearest without matching. */
#include "api/json.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/summary.h"

static mf_status explain(cli_call *call, mf_error *err) {
  mf_ruleset_options rule_options;
  mf_driver_options driver;
  MF_TRY(cli_ruleset_options(call, &rule_options, err));
  MF_TRY(cli_driver_options(call, &driver, err));
  driver.explain = cli_value(call, "rule", NULL);

  mf_ruleset *rules = NULL;
  mf_model *model = NULL;
  mf_rewrite_report report = {0};
  mf_status status = mf_ruleset_load(&rule_options, &rules, err);
  if (status == MF_OK) status = cli_load_model(call->operands.items[0], &model, err);
  if (status == MF_OK) status = mf_ruleset_apply(rules, model, &driver, &report, err);
  if (status == MF_OK && cli_has(call, "json")) {
    status = cli_print_json(mf_json_report(&report), err);
  } else if (status == MF_OK) {
    cli_print_explanation(cli_outcome_of(&report, driver.explain), cli_has(call, "all"));
  }
  mf_arena_free(&report.arena);
  mf_model_free(model);
  mf_ruleset_free(rules);
  mf_checker_free(driver.checker);
  return status;
}

const cli_command cli_explain = {
    .name = "explain",
    .summary = "list a rule's matches and its nearest misses",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Runs the rules on the model IN, saves nothing, and lists where one of them matched. Then come its\n"
        "nearest misses: the line of the rule, what it expected, and what the graph held when the rule ran.",
    .example = "moonfuse explain model.onnx --rule gqa",
    .flags =
        (const cli_flag[]){
            {.name = "rule", .argument = "NAME", .help = "the rule to explain", .required = true},
            CLI_FLAGS_RULES,
            {.name = "all", .help = "list every miss, and every node of each"},
            CLI_FLAG_JSON,
            {0}},
    .run = explain};
