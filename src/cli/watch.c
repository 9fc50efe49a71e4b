/* moonfuse watch: rewrites again each time that a rule file is saved.
 *
 * The wait is used to parse and infer a fresh copy of the model, and the checker keeps its verdicts, so a
 * save costs only loading the rules and running them. */
#include "base/clock.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/save.h"
#include "cli/summary.h"
#include "cli/watch/changes.h"
#include "cli/watch/files.h"
#include "engine/json.h"
#include "onnx/external.h"
#include "onnx/onnx.h"
#include "ops/infer/infer.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

/* The groups of watched paths. */
enum { MODEL = 1, RULES = 2 };

typedef struct {
  cli_call *call;
  const char *path;
  cli_watcher watcher;
  mf_ruleset_options rule_options;
  mf_driver_options driver;
  mf_bytes bytes;
  mf_model *model;
  bool is_fresh;     /* no rule has touched `model` */
  mf_ruleset *rules; /* the last good ones, or NULL; `last` is their report */
  mf_rewrite_report last;
  bool must_load; /* a rule file has changed since the last attempt */
} session;

/* All that the signal handler touches. */
static atomic_bool is_stopping;
static int stop_event;

static void stop(int signal_number) {
  (void)signal_number;
  is_stopping = true;
  eventfd_write(stop_event, 1); /* NOLINT(bugprone-signal-handler): it is a plain write() */
}

static void depend_on(void *watcher, const char *path) { cli_watcher_add(watcher, path, RULES); }

static mf_status freshen(session *s, const mf_bytes *bytes, mf_error *err) {
  mf_model_free(s->model);
  mf_status status = mf_onnx_load_kept(bytes, s->path, &s->model, err);
  if (status == MF_OK && mf_infer_model(s->model, err) != MF_OK) status = mf_error_prefix(err, "%s", s->path);
  s->is_fresh = status == MF_OK;
  return status;
}

/* After a failure the bytes that were kept stay. */
static mf_status read_model(session *s, mf_error *err) {
  cli_watcher_forget(&s->watcher, MODEL);
  cli_watcher_add(&s->watcher, s->path, MODEL);
  mf_bytes bytes;
  MF_TRY(mf_onnx_keep_file(s->path, &bytes, err));
  mf_status status = freshen(s, &bytes, err);
  free(status == MF_OK ? s->bytes.data : bytes.data);
  if (status == MF_OK) s->bytes = bytes;
  return status;
}

static mf_status print_report(const session *s, const mf_rewrite_report *report, const char *cause,
                              double seconds, mf_error *err) {
  if (cli_has(s->call, "json")) {
    json_t *json = mf_json_report(report);
    bool failed = json_object_set_new(json, "milliseconds", json_integer((json_int_t)(1e3 * seconds))) != 0 ||
                  (s->rules && json_object_set_new(json, "changes", cli_changes_json(&s->last, report)) != 0);
    if (!failed) return cli_print_json(json, err);
    json_decref(json);
    return mf_fail_memory(err);
  }
  if (cause) cli_print(stdout, CLI_DIM, "\n%s changed; rewritten in %.0f ms\n", cause, 1e3 * seconds);
  s->rules ? cli_print_changes(&s->last, report) : cli_print_summary(report);
  if (s->driver.explain) cli_print_explanation(cli_outcome_of(report, s->driver.explain), false);
  return MF_OK;
}

static mf_status rewrite_with(session *s, mf_ruleset *rules, const char *cause, double start, mf_error *err) {
  if (!s->is_fresh) MF_TRY(freshen(s, &s->bytes, err));
  s->is_fresh = false;
  const char *output = cli_value(s->call, "output", NULL);
  mf_rewrite_report report = {0};
  mf_status status = mf_ruleset_apply(rules, s->model, &s->driver, &report, err);
  if (status == MF_OK && output) status = cli_save_model(s->model, output, err);
  if (status == MF_OK) status = print_report(s, &report, cause, mf_seconds() - start, err);
  fflush(stdout);
  mf_arena_free(status == MF_OK ? &s->last.arena : &report.arena);
  if (status == MF_OK) s->last = report;
  return status;
}

/* Rules take the place of the last good ones only once they have run. */
static mf_status respond(session *s, unsigned changed, const char *cause, mf_error *err) {
  double start = mf_seconds();
  s->must_load |= changed & RULES;
  if (changed & MODEL) MF_TRY(read_model(s, err));
  if (s->rules && !s->must_load) return rewrite_with(s, s->rules, cause, start, err);
  s->must_load = false;
  cli_watcher_forget(&s->watcher, RULES);
  /* A load that fails does not get as far as the later paths. */
  for (int i = 0; i < s->rule_options.source_count; i++)
    depend_on(&s->watcher, s->rule_options.sources[i].path);
  mf_ruleset *rules;
  MF_TRY(mf_ruleset_load(&s->rule_options, &rules, err));
  mf_status status = rewrite_with(s, rules, cause, start, err);
  mf_ruleset_free(status == MF_OK ? s->rules : rules);
  if (status == MF_OK) s->rules = rules;
  return status;
}

static void print_failure(const session *s, const mf_error *failure) {
  if (is_stopping) return;
  cli_print_error(failure, cli_has(s->call, "json"));
  if (s->rules && !cli_has(s->call, "json"))
    cli_print(stderr, CLI_DIM, "The last good rules and their result stay.\n");
}

static mf_status keep_watching(session *s, mf_error *err) {
  /* A rule file may well be broken at the start. Any other fault is one of the command line. */
  MF_TRY(read_model(s, err));
  mf_status status = respond(s, RULES, NULL, err);
  if (status != MF_OK && status != MF_ERULE && status != MF_ELIMIT && !is_stopping) return status;
  if (status != MF_OK) print_failure(s, err);
  if (!cli_has(s->call, "json")) cli_print(stderr, CLI_DIM, "Watching for saves; Ctrl-C ends.\n");
  while (!is_stopping && !ferror(stdout)) {
    if (!s->is_fresh) freshen(s, &s->bytes, err); /* the next run tries again, and reports a failure */
    cli_change change;
    MF_TRY(cli_watcher_wait(&s->watcher, stop_event, &change, err));
    if (change.groups && respond(s, change.groups, change.name, err) != MF_OK) print_failure(s, err);
  }
  return MF_OK;
}

static bool is_same_file(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && mf_same_file(&first, &second);
}

static mf_status watch(cli_call *call, mf_error *err) {
  session s = {.call = call, .path = call->operands.items[0]};
  if (is_same_file(s.path, cli_value(call, "output", "")))
    return mf_fail(err, MF_EINVAL, "OUT cannot be IN here, since each run starts from IN");
  MF_TRY(cli_ruleset_options(call, &s.rule_options, err));
  s.rule_options.depends_on = depend_on;
  s.rule_options.context = &s.watcher;
  s.rule_options.vm.cancel = &is_stopping;
  stop_event = eventfd(0, EFD_CLOEXEC); /* stays open: the handler may run until the process ends */
  if (stop_event < 0) return mf_fail_errno(err, "watch", "files");
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  MF_TRY(cli_watcher_open(&s.watcher, err));

  mf_status status = cli_driver_options(call, &s.driver, err);
  s.driver.cancel = &is_stopping;
  s.driver.explain = cli_value(call, "rule", NULL);
  if (status == MF_OK) status = keep_watching(&s, err);
  mf_arena_free(&s.last.arena);
  mf_model_free(s.model);
  free(s.bytes.data);
  mf_ruleset_free(s.rules);
  mf_checker_free(s.driver.checker);
  cli_watcher_close(&s.watcher);
  return status;
}

const cli_command cli_watch = {
    .name = "watch",
    .summary = "rewrite again each time a rule file is saved",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Keeps the model IN loaded, rewrites it whenever a rule file, a module or IN itself changes, and "
        "shows\n"
        "what changed since the last run. A broken save shows its error, and the last good rules stay.",
    .example = "moonfuse watch model.onnx --rules my_rules.lua --rule my_fusion",
    .flags =
        (const cli_flag[]){
            {.name = "output", .letter = 'o', .argument = "OUT", .help = "save each result here"},
            CLI_FLAGS_RULES,
            {.name = "rule", .argument = "NAME", .help = "also explain this rule each time"},
            {.name = "json", .help = "print one line of JSON each time"},
            {0}},
    .run = watch};
