/* mf_test_rules: runs the examples that rule files carry, and tries each rule on graphs made from its
 * pattern. */
#include "base/file.h"
#include "base/isolate.h"
#include "engine/engine.h"
#include "engine/json.h"
#include "workbench/test/example.h"
#include "workbench/test/generated.h"
#include "workbench/trial.h"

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
                   example->line, "passed", !verdict->failure, "failure", mf_json_string(verdict->failure),
                   "remark", mf_json_string(verdict->remark), "details",
                   mf_json_string(mf_join(arena, &verdict->details, "\n")));
}

typedef struct {
  mf_whole_result *result;
  const mf_monitor *monitor;
  bool examples_only;
  int passed, failed; /* examples */
  int wrong_rules;
  json_t *examples, *generated, *untested;
} testing;

static mf_status run_examples(testing *work, mf_ruleset *rules, mf_checker *checker, mf_error *err) {
  mf_whole_result *result = work->result;
  int count;
  const mf_example *examples = mf_ruleset_examples(rules, &count);
  for (int i = 0; i < count; i++) {
    MF_TRY(mf_tell_progress(work->monitor, "Running examples", i, count, err));
    mf_arena arena = {0};
    mf_example_verdict verdict = mf_run_example(&arena, rules, checker, &examples[i]);
    ++*(verdict.failure ? &work->failed : &work->passed);
    work->examples = mf_json_append(work->examples, verdict_json(&arena, &examples[i], &verdict));
    print_verdict(result->text, &examples[i], &verdict);
    result->arena.failed |= arena.failed;
    mf_arena_free(&arena);
  }
  return MF_OK;
}

/* It is printed as an example is, with the graph for its details. */
static void try_generated(testing *work, mf_ruleset *rules, mf_checker *checker, const mf_users_rule *users) {
  mf_arena arena = {0};
  const mf_rule *rule = users->rule;
  mf_generated_verdict found = mf_try_generated(&arena, rules, checker, users);
  const char *name = found.failure
                         ? "a graph made from its pattern"
                         : mf_format(&arena, "%d graph%s made from its pattern, in %s", found.applied,
                                     mf_plural(found.applied), mf_join(&arena, &found.types, ", "));
  if (!found.applied && !found.failure) name = "no graph made from its pattern was rewritten";
  mf_example_verdict verdict = {.failure = found.failure, .remark = found.remark};
  for (const char *line = found.graph; line && *line; line += strspn(line, "\n")) {
    MF_ADD_TEXT(&arena, &verdict.details, "%.*s", (int)strcspn(line, "\n"), line);
    line += strcspn(line, "\n");
  }
  if (found.applied || found.failure || found.remark) {
    mf_example example = {.rule = rule->name, .name = name, .file = rule->file, .line = rule->line};
    json_t *json =
        mf_json_set(verdict_json(&arena, &example, &verdict), "graphs", json_integer(found.applied));
    work->generated = mf_json_append(work->generated, json);
    print_verdict(work->result->text, &example, &verdict);
  }
  work->wrong_rules += found.failure != NULL;
  work->result->arena.failed |= arena.failed;
  mf_arena_free(&arena);
}

static mf_status run_tests(void *context, mf_ruleset *rules, mf_checker *checker, mf_error *err) {
  testing *work = context;
  mf_whole_result *result = work->result;
  MF_TRY(run_examples(work, rules, checker, err));
  mf_users_rules all = mf_ruleset_users_rules(rules, &result->arena);
  MF_EACH (it, &all) {
    MF_TRY(mf_tell_progress(work->monitor, "Trying rules", (int)(it - all.items), all.count, err));
    if (!it->rule->pass && !work->examples_only) try_generated(work, rules, checker, it);
  }
  MF_EACH (it, &all) {
    if (it->has_example) continue;
    work->untested = mf_json_append(work->untested, mf_json_string(it->rule->name));
    mf_say(result->text, MF_STYLE_WARNING, "%s:%d: rule %s has no example\n", it->rule->file, it->rule->line,
           it->rule->name);
  }
  int count = work->passed + work->failed;
  mf_say(result->text, MF_STYLE_BOLD, "%d example%s: %d passed, %d failed\n", count, mf_plural(count),
         work->passed, work->failed);
  if (work->wrong_rules)
    mf_say(result->text, MF_STYLE_BAD, "%d rule%s failed on a made-up graph\n", work->wrong_rules,
           mf_plural(work->wrong_rules));
  result->shown.failed = work->failed + work->wrong_rules > 0;
  return mf_result_set_json(result,
                            json_pack("{si si sO sO sO}", "passed", work->passed, "failed",
                                      work->failed + work->wrong_rules, "examples", work->examples,
                                      "generated", work->generated, "untested", work->untested),
                            err);
}

mf_status mf_test_rules(const mf_engine_options *options, const mf_engine_hooks *hooks,
                        const mf_test_settings *settings, mf_result **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  const mf_monitor *monitor = settings ? &settings->monitor : NULL;
  testing work = {mf_result_new(),
                  monitor,
                  settings && settings->examples_only,
                  .examples = json_array(),
                  .generated = json_array(),
                  .untested = json_array()};
  mf_engine *engine = NULL;
  mf_status status = work.result ? load(&work.result->arena, *options, hooks, &engine, err) : MF_ENOMEM;
  if (status == MF_OK)
    status = mf_engine_use_rules(engine, monitor ? monitor->cancel : NULL, run_tests, &work, err);
  json_decref(work.examples);
  json_decref(work.generated);
  json_decref(work.untested);
  mf_engine_free(engine);
  return mf_result_finish(work.result, status, out, err);
}
