/* moonfuse draft: prints a rule file that matches a subgraph, and tries it out. */
#include "cli/draft/draft.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/summary.h"

#include <string.h>

/* A name may itself hold commas, so the longest run of parts that names something wins. */
static mf_status find_values(cli_call *call, const mf_model *model, const char *flag, mf_values *out,
                             mf_error *err) {
  cli_strings lists = cli_values(call, flag);
  MF_EACH (list, &lists)
    for (const char *rest = *list; *rest;) {
      char *name = mf_arena_string(&call->arena, rest), *comma;
      if (!name) return mf_fail_memory(err);
      mf_value *value;
      while (cli_find_value(model, name, &value, err) != MF_OK) {
        if (!(comma = strrchr(name, ','))) return mf_error_prefix(err, "--%s", flag);
        *comma = '\0';
      }
      bool is_new = true;
      MF_EACH (known, out) is_new &= *known != value;
      if (is_new && !MF_PUSH(&call->arena, out, value)) return mf_fail_memory(err);
      rest += strlen(name);
      if (*rest) rest += 1 + strspn(rest + 1, " ");
    }
  return MF_OK;
}

static void warn_of_unused(const cli_drafting *draft) {
  MF_EACH (value, &draft->from) {
    bool is_used = false;
    MF_EACH (piece, &draft->pieces) is_used |= (*piece)->value == *value;
    if (!is_used) cli_print(stderr, CLI_WARNING, "The draft has no use for \"%s\".\n", (*value)->name);
  }
}

static void print_outcome(const mf_rule_outcome *rule) {
  const mf_findings *why = rule->rejected    ? &rule->rejections
                           : rule->unchecked ? &rule->doubts
                                             : &rule->misses;
  if (rule->applied)
    cli_print(stderr, CLI_DIM, "The draft matches %d time%s in this model.\n", rule->applied,
              cli_plural(rule->applied));
  else if (why->count)
    cli_print(stderr, CLI_WARNING, "The draft changes nothing as it is. Line %d: %s\n", why->items[0].line,
              why->items[0].text);
}

/* The model is spent afterwards. */
static mf_status print_and_try(mf_model *model, const char *text, mf_error *err) {
  mf_ruleset_options options = {&(mf_rule_source){.path = "the draft", .text = text}, 1, .no_builtin = true};
  mf_ruleset *rules;
  MF_TRY(mf_ruleset_load(&options, &rules, err));
  mf_rewrite_report report = {0};
  mf_driver_options driver = {"moonfuse", mf_checker_new(), .explain = "draft"};
  mf_status status =
      driver.checker ? mf_ruleset_apply(rules, model, &driver, &report, err) : mf_fail_memory(err);
  if (status == MF_OK) {
    cli_print(stdout, CLI_PLAIN, "%s", text);
    fflush(stdout);
    print_outcome(cli_outcome_of(&report, driver.explain));
  }
  mf_arena_free(&report.arena);
  mf_checker_free(driver.checker);
  mf_ruleset_free(rules);
  return status;
}

static mf_status draft_from(cli_call *call, mf_model *model, mf_error *err) {
  cli_drafting draft = {.arena = &call->arena, .model = model};
  MF_TRY(find_values(call, model, "from", &draft.from, err));
  MF_TRY(find_values(call, model, "to", &draft.results, err));
  if (!draft.results.count) return mf_fail(err, MF_EINVAL, "--to needs the name of a value");
  MF_TRY(cli_draft_cut(&draft, err));
  const char *text = cli_draft_write(&draft);
  if (call->arena.failed) return mf_fail_memory(err);
  warn_of_unused(&draft);
  return print_and_try(model, text, err);
}

static mf_status draft(cli_call *call, mf_error *err) {
  mf_model *model;
  MF_TRY(cli_load_model(call->operands.items[0], &model, err));
  mf_status status = draft_from(call, model, err);
  mf_model_free(model);
  return status;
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
                                {0}},
    .run = draft};
