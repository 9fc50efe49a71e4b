/* moonfuse draft: prints a rule file that matches a subgraph, and tries it out. */
#include "cli/inputs.h"
#include "cli/output.h"

static mf_status draft(cli_call *call, mf_error *err) {
  MF_TRY(cli_load_staged(call, err));
  return cli_finish(
      call, mf_draft(call->models[0], cli_values(call, "from"), cli_values(call, "to"), &call->result, err));
}

const cli_command cli_draft = {
    .name = "draft",
    .summary = "print a rule that matches a subgraph",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Prints a rule file whose rule `draft` matches the subgraph between the named values, and replaces "
        "it\n"
        "by a new op that is defined as the same computation. A node's name stands for its first output.",
    .example = "moonfuse draft model.onnx --from gate,up --to product > my_rules.lua",
    .flags = (const cli_flag[]){{.name = "from",
                                 .argument = "VALUE,...",
                                 .help = "where it begins; other paths go back to inputs and constants",
                                 .repeats = true},
                                {.name = "to",
                                 .argument = "VALUE,...",
                                 .help = "what it computes",
                                 .required = true,
                                 .repeats = true},
                                CLI_FLAGS_STAGE,
                                {0}},
    .run = draft};
