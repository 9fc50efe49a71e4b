/* moonfuse test: runs the examples that rule files carry. */
#include "cli/inputs.h"
#include "cli/output.h"

#include <limits.h>

static mf_status test(cli_call *call, mf_error *err) {
  mf_engine_options options;
  mf_test_settings settings = {cli_has(call, "examples-only"), .monitor = cli_progress_bar()};
  MF_TRY(cli_engine_options(call, call->operands, &options, err));
  return cli_finish(call, mf_test_rules(&options, NULL, &settings, &call->result, err));
}

const cli_command cli_test = {
    .name = "test",
    .summary = "run the examples that rules carry",
    .operands = "FILE_OR_DIR...",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .description =
        "Applies each example's rule, alone, to its graph `before`. The result must be the graph `after` "
        "and\n"
        "compute the same numbers; with no `after`, the rule must not match. NAME.lua brings NAME_test.lua\n"
        "with it. Each rule is also tried on graphs made from its pattern, at many sizes and types.\n"
        "Exits with status 1 if an example fails, or a rewrite of such a graph is rejected.",
    .example = "moonfuse test my_rules.lua",
    .flags = (const cli_flag[]){{"examples-only", .help = "make up no graphs"}, CLI_FLAG_JSON, {0}},
    .run = test};
