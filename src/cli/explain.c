/* moonfuse explain: where one rule matches, and where it comes nearest without matching. */
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "engine/json.h"

static mf_status explain(cli_call *call, mf_error *err) {
  const char *rule = cli_value(call, "rule", NULL);
  cli_rewriting done;
  mf_status status = cli_rewriting_run(call, rule, &done, err);
  if (status == MF_OK && cli_has(call, "json"))
    status = cli_print_json(mf_json_report(&done.report), err);
  else if (status == MF_OK)
    cli_print_explanation(cli_outcome_of(&done.report, rule), cli_has(call, "all"));
  cli_rewriting_free(&done);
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
