/* moonfuse explain: where one rule matches, and where it comes nearest without matching. */
#include "api/json.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/summary.h"

#include <sys/param.h>

enum { MISSES_SHOWN = 5 };

static void print_matches(const mf_rule_outcome *rule) {
  cli_print(stdout, CLI_BOLD, "Rule %s", rule->name);
  cli_print(stdout, CLI_DIM, " (%s:%d)", rule->file, rule->line);
  if (!rule->applied)
    cli_print(stdout, CLI_WARNING, " changes nothing.\n");
  else if (!rule->matches.count)
    cli_print(stdout, CLI_GOOD, " is a pass, and makes %d edit%s.\n", rule->applied,
              cli_plural(rule->applied));
  else
    cli_print(stdout, CLI_GOOD, " matches %d time%s:\n", rule->applied, cli_plural(rule->applied));
  MF_EACH (match, &rule->matches) {
    if (*match->text) cli_print(stdout, CLI_DIM, "  %s\n", match->text);
    MF_EACH (node, &match->nodes) cli_print(stdout, CLI_PLAIN, "    %s\n", *node);
  }
}

static void print_misses(const mf_findings *misses, bool all) {
  int shown = all ? misses->count : MIN(misses->count, MISSES_SHOWN);
  if (shown) cli_print(stdout, CLI_WARNING, "\nNearest misses, nearest first:\n");
  for (int i = 0; i < shown; i++) {
    mf_finding miss = misses->items[i];
    if (all) miss.nodes.count = 0;
    cli_print_finding(&miss);
    if (all)
      MF_EACH (node, &misses->items[i].nodes) cli_print(stdout, CLI_DIM, "    at %s\n", *node);
  }
  if (shown < misses->count) printf("  and %d further off, which --all lists\n", misses->count - shown);
}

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
    const mf_rule_outcome *rule = cli_outcome_of(&report, driver.explain);
    print_matches(rule);
    print_misses(&rule->misses, cli_has(call, "all"));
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
