/* moonfuse explain: where one rule matches, and where it comes nearest without matching. */
#include "cli/inputs.h"
#include "cli/output.h"

static mf_status explain(cli_call *call, mf_error *err) {
  mf_rewrite_settings settings;
  MF_TRY(cli_rewrite_settings(call, &settings, err));
  MF_TRY(cli_rewrite_first(call, &settings, err));
  cli_print_result(call, call->result, stdout);
  return MF_OK;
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
            CLI_FLAGS_INTERFACE,
            {.name = "all", .help = "list every miss, and every node of each"},
            CLI_FLAG_JSON,
            {0}},
    .run = explain};
