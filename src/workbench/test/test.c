/* mf_test_rules: runs the examples that rule files carry. */
#include "base/cancel.h"
#include "base/file.h"
#include "base/isolate.h"
#include "engine/engine.h"
#include "engine/json.h"
#include "engine/result.h"
#include "moonfuse/workbench.h"
#include "workbench/test/example.h"

#include <string.h>
#include <unistd.h>

/* NAME.lua and NAME_test.lua go together, whichever is given. */
static const char *companion_of(mf_arena *arena, const char *path) {
  static const char plain[] = ".lua", test[] = "_test.lua";
  if (!mf_path_ends_with(path, plain)) return NULL;
  bool is_test = mf_path_ends_with(path, test);
  int stem = (int)(strlen(path) - strlen(is_test ? test : plain));
  const char *other = mf_format(arena, "%.*s%s", stem, path, is_test ? plain : test);
  return access(other, F_OK) == 0 ? other : NULL;
}

static mf_status load(mf_arena *arena, mf_engine_options options, const mf_engine_hooks *hooks,
                      mf_engine **out, mf_error *err) {
  MF_VEC(mf_rule_source) sources = {0};
  for (int i = 0; options.rules && i < options.rule_count; i++) {
    const mf_rule_source *source = &options.rules[i];
    const char *companion = source->path && !source->text ? companion_of(arena, source->path) : NULL;
    (void)MF_PUSH(arena, &sources, *source);
    if (companion) (void)MF_PUSH(arena, &sources, (mf_rule_source){.path = companion});
  }
  if (arena->failed) return mf_fail_memory(err);
  options.rules = sources.items;
  options.rule_count = sources.count;
  return mf_engine_open(&options, hooks, out, err);
}

static void print_verdict(FILE *out, const mf_example *example, const mf_example_verdict *verdict) {
  mf_say(out, verdict->failure ? MF_STYLE_BAD : MF_STYLE_GOOD, verdict->failure ? "FAIL" : "ok  ");
  mf_say(out, MF_STYLE_PLAIN, "  %s: %s\n", example->rule, example->name);
  if (verdict->remark) mf_say(out, MF_STYLE_WARNING, "      %s\n", verdict->remark);
  if (!verdict->failure) return;
  mf_say(out, MF_STYLE_BOLD, "      %s:%d: ", example->file, example->line);
  mf_say(out, MF_STYLE_PLAIN, "%s\n", verdict->failure);
  MF_EACH (line, &verdict->details)
    mf_say(out,
           **line == '-'   ? MF_STYLE_BAD
           : **line == '+' ? MF_STYLE_GOOD
                           : MF_STYLE_PLAIN,
           "        %s\n", *line);
}

static json_t *verdict_json(mf_arena *arena, const mf_example *example, const mf_example_verdict *verdict) {
  return json_pack("{so so so si sb so* so* so}", "rule", mf_json_string(example->rule), "name",
                   mf_json_string(example->name), "file", mf_json_string(example->file), "line",
                   example->line, "passed", !verdict->failure, "failure",
                   verdict->failure ? mf_json_string(verdict->failure) : NULL, "remark",
                   verdict->remark ? mf_json_string(verdict->remark) : NULL, "details",
                   mf_json_string(mf_join(arena, &verdict->details, "\n")));
}

typedef struct {
  mf_whole_result *result;
  const mf_monitor *monitor;
} testing;

static mf_status run_examples(void *context, mf_ruleset *rules, mf_checker *checker, mf_error *err) {
  const testing *work = context;
  mf_whole_result *result = work->result;
  int count, failed = 0;
  const mf_example *examples = mf_ruleset_examples(rules, &count);
  json_t *verdicts = json_array();
  for (int i = 0; i < count; i++) {
    if (!mf_monitor_report(work->monitor, "Running examples", (uint64_t)i, (uint64_t)count)) {
      json_decref(verdicts);
      return mf_fail(err, MF_ECANCELLED, "cancelled");
    }
    mf_arena arena = {0};
    mf_example_verdict verdict = mf_run_example(&arena, rules, checker, &examples[i]);
    failed += verdict.failure != NULL;
    verdicts = mf_json_append(verdicts, verdict_json(&arena, &examples[i], &verdict));
    print_verdict(result->text, &examples[i], &verdict);
    result->arena.failed |= arena.failed;
    mf_arena_free(&arena);
  }
  result->shown.failed = failed > 0;
  json_t *names = json_array();
  mf_rule_places untested = mf_ruleset_untested(rules, &result->arena);
  MF_EACH (rule, &untested) {
    names = mf_json_append(names, mf_json_string(rule->name));
    mf_say(result->text, MF_STYLE_WARNING, "%s:%d: rule %s has no example\n", rule->file, rule->line,
           rule->name);
  }
  mf_say(result->text, MF_STYLE_BOLD, "%d example%s: %d passed, %d failed\n", count, mf_plural(count),
         count - failed, failed);
  return mf_result_set_json(result,
                            json_pack("{si si so so}", "passed", count - failed, "failed", failed, "examples",
                                      verdicts, "untested", names),
                            err);
}

mf_status mf_test_rules(const mf_engine_options *options, const mf_engine_hooks *hooks,
                        const mf_monitor *monitor, mf_result **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  testing work = {mf_result_new(), monitor};
  mf_engine *engine = NULL;
  mf_status status = work.result ? load(&work.result->arena, *options, hooks, &engine, err) : MF_ENOMEM;
  if (status == MF_OK)
    status = mf_engine_use_rules(engine, monitor ? monitor->cancel : NULL, run_examples, &work, err);
  mf_engine_free(engine);
  return mf_result_finish(work.result, status, out, err);
}
