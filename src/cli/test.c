/* moonfuse test: runs the examples that rule files carry. */
#include "base/file.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "cli/test/example.h"
#include "cli/text.h"
#include "engine/json.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

/* NAME.lua and NAME_test.lua go together, whichever is given. */
static const char *companion_of(mf_arena *arena, const char *path) {
  static const char plain[] = ".lua", test[] = "_test.lua";
  if (!mf_path_ends_with(path, plain)) return NULL;
  bool is_test = mf_path_ends_with(path, test);
  int stem = (int)(strlen(path) - strlen(is_test ? test : plain));
  const char *other = cli_text(arena, "%.*s%s", stem, path, is_test ? plain : test);
  return access(other, F_OK) == 0 ? other : NULL;
}

static mf_status load(cli_call *call, mf_ruleset **rules, mf_error *err) {
  mf_ruleset_options options;
  MF_TRY(cli_ruleset_options(call, &options, err));
  MF_VEC(mf_rule_source) sources = {0};
  MF_EACH (path, &call->operands) {
    const char *companion = companion_of(&call->arena, *path);
    (void)MF_PUSH(&call->arena, &sources, (mf_rule_source){.path = *path});
    if (companion) (void)MF_PUSH(&call->arena, &sources, (mf_rule_source){.path = companion});
  }
  if (call->arena.failed) return mf_fail_memory(err);
  options.sources = sources.items;
  options.source_count = sources.count;
  return mf_ruleset_load(&options, rules, err);
}

static void print_verdict(const mf_example *example, const cli_verdict *verdict) {
  cli_print(stdout, verdict->failure ? CLI_BAD : CLI_GOOD, verdict->failure ? "FAIL" : "ok  ");
  cli_print(stdout, CLI_PLAIN, "  %s: %s\n", example->rule, example->name);
  if (verdict->remark) cli_print(stdout, CLI_WARNING, "      %s\n", verdict->remark);
  if (!verdict->failure) return;
  cli_print(stdout, CLI_BOLD, "      %s:%d: ", example->file, example->line);
  cli_print(stdout, CLI_PLAIN, "%s\n", verdict->failure);
  MF_EACH (line, &verdict->details)
    cli_print(stdout, **line == '-' ? CLI_BAD : **line == '+' ? CLI_GOOD : CLI_PLAIN, "        %s\n", *line);
}

static json_t *verdict_json(mf_arena *arena, const mf_example *example, const cli_verdict *verdict) {
  return json_pack("{so so so si sb so* so* so}", "rule", mf_json_string(example->rule), "name",
                   mf_json_string(example->name), "file", mf_json_string(example->file), "line",
                   example->line, "passed", !verdict->failure, "failure",
                   verdict->failure ? mf_json_string(verdict->failure) : NULL, "remark",
                   verdict->remark ? mf_json_string(verdict->remark) : NULL, "details",
                   mf_json_string(cli_join(arena, &verdict->details, "\n")));
}

static mf_status run_examples(cli_call *call, mf_ruleset *rules, mf_checker *checker, mf_error *err) {
  bool as_json = cli_has(call, "json");
  int count, failed = 0;
  const mf_example *examples = mf_ruleset_examples(rules, &count);
  json_t *verdicts = json_array(), *names = json_array();
  for (int i = 0; i < count; i++) {
    mf_arena arena = {0};
    cli_verdict verdict = cli_run_example(&arena, rules, checker, &examples[i]);
    failed += verdict.failure != NULL;
    if (as_json)
      arena.failed |= json_array_append_new(verdicts, verdict_json(&arena, &examples[i], &verdict)) != 0;
    else
      print_verdict(&examples[i], &verdict);
    call->arena.failed |= arena.failed;
    mf_arena_free(&arena);
  }
  call->failed = failed > 0;
  mf_rule_places untested = mf_ruleset_untested(rules, &call->arena);
  MF_EACH (rule, &untested) {
    call->arena.failed |= json_array_append_new(names, mf_json_string(rule->name)) != 0;
    if (!as_json)
      cli_print(stdout, CLI_WARNING, "%s:%d: rule %s has no example\n", rule->file, rule->line, rule->name);
  }
  json_t *result = json_pack("{si si so so}", "passed", count - failed, "failed", failed, "examples",
                             verdicts, "untested", names);
  if (as_json && !call->arena.failed) return cli_print_json(result, err);
  json_decref(result);
  if (call->arena.failed) return mf_fail_memory(err);
  cli_print(stdout, CLI_BOLD, "%d example%s: %d passed, %d failed\n", count, cli_plural(count),
            count - failed, failed);
  return MF_OK;
}

static mf_status test(cli_call *call, mf_error *err) {
  mf_ruleset *rules = NULL;
  mf_checker *checker = mf_checker_new();
  mf_status status = checker ? load(call, &rules, err) : mf_fail_memory(err);
  if (status == MF_OK) status = run_examples(call, rules, checker, err);
  mf_ruleset_free(rules);
  mf_checker_free(checker);
  return status;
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
        "with it. Exits with status 1 if an example fails.",
    .example = "moonfuse test my_rules.lua",
    .flags = (const cli_flag[]){CLI_FLAG_JSON, {0}},
    .run = test};
