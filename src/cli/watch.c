/* moonfuse watch: rewrites again each time that a rule file is saved.
 *
 * The wait is used to make a fresh copy of the model, and an engine's checker keeps its verdicts, so a save
 * costs only loading the rules and running them. */
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/watcher.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

/* The groups of watched paths. */
enum { MODEL = 1, RULES = 2 };

typedef struct {
  cli_call *call;
  const char *path;
  cli_watcher watcher;
  mf_engine_options options;
  mf_rewrite_settings settings;
  mf_model *original, *fresh; /* the second is a copy that no rule has touched, or NULL */
  /* New rules are tried in `spare`, and take the place of the last good ones only once they have run. */
  mf_engine *good, *spare;
  mf_result *last; /* of the good rules */
  bool must_load;  /* a rule file has changed since the last attempt */
} session;

/* All that the signal handler touches. They stay, since it may run until the process ends. */
static volatile sig_atomic_t is_stopping;
static mf_cancel *cancel;
static int stop_event;

static void stop(int signal_number) {
  (void)signal_number;
  is_stopping = true;
  mf_cancel_request(cancel);    /* NOLINT(bugprone-signal-handler): it only sets a flag */
  eventfd_write(stop_event, 1); /* NOLINT(bugprone-signal-handler): it is a plain write() */
}

static void depend_on(void *watcher, const char *path) { cli_watcher_add(watcher, path, RULES); }

/* After a failure the model that was loaded stays. */
static mf_status read_model(session *s, mf_error *err) {
  cli_watcher_forget(&s->watcher, MODEL);
  cli_watcher_add(&s->watcher, s->path, MODEL);
  mf_model *model;
  MF_TRY(mf_model_load(&(mf_model_source){.path = s->path}, &model, err));
  mf_model_free(s->fresh);
  mf_model_free(s->original);
  s->fresh = NULL;
  s->original = model;
  return MF_OK;
}

static mf_status print_changes(const session *s, const mf_result *now, const char *cause, double seconds,
                               mf_error *err) {
  mf_result *changes;
  MF_TRY(mf_result_changes(s->last, now, &changes, err));
  if (cli_has(s->call, "json")) {
    printf("{\"milliseconds\": %d, %s\n", (int)(1e3 * seconds),
           changes->json + 1); /* in place of its brace */
    fflush(stdout);
  } else {
    if (cause) cli_print(stdout, CLI_DIM, "\n%s changed; rewritten in %.0f ms\n", cause, 1e3 * seconds);
    cli_print_result(s->call, changes, stdout);
  }
  mf_result_free(changes);
  return MF_OK;
}

static mf_status rewrite_with(session *s, mf_engine *engine, const char *cause, double start, mf_error *err) {
  if (!s->fresh) MF_TRY(mf_model_copy(s->original, &s->fresh, err));
  s->settings.monitor = cli_progress_bar();
  s->settings.monitor.cancel = cancel;
  mf_result *result;
  mf_status status = mf_model_rewrite(s->fresh, engine, &s->settings, &result, err);
  if (status == MF_OK) status = print_changes(s, result, cause, cli_seconds() - start, err);
  mf_result_free(status == MF_OK ? s->last : result);
  if (status == MF_OK) s->last = result;
  mf_model_free(s->fresh);
  s->fresh = NULL;
  return status;
}

static mf_status respond(session *s, unsigned changed, const char *cause, mf_error *err) {
  double start = cli_seconds();
  s->must_load |= changed & RULES;
  if (changed & MODEL) MF_TRY(read_model(s, err));
  if (s->good && !s->must_load) return rewrite_with(s, s->good, cause, start, err);
  s->must_load = false;
  cli_watcher_forget(&s->watcher, RULES);
  /* A load that fails does not get as far as the later paths. */
  for (int i = 0; i < s->options.rule_count; i++) depend_on(&s->watcher, s->options.rules[i].path);
  mf_engine_hooks hooks = {.depends_on = depend_on, .context = &s->watcher, .cancel = cancel};
  MF_TRY(s->spare ? mf_engine_reload(s->spare, s->options.rules, s->options.rule_count, err)
                  : mf_engine_open(&s->options, &hooks, &s->spare, err));
  MF_TRY(rewrite_with(s, s->spare, cause, start, err));
  mf_engine *retired = s->good;
  s->good = s->spare;
  s->spare = retired;
  return MF_OK;
}

static void print_failure(const session *s, const mf_error *failure) {
  if (is_stopping) return;
  cli_print_error(failure, cli_has(s->call, "json"));
  if (s->good && !cli_has(s->call, "json"))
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
    if (!s->fresh)
      mf_model_copy(s->original, &s->fresh, err); /* the next run tries again, and reports a failure */
    cli_change change;
    MF_TRY(cli_watcher_wait(&s->watcher, stop_event, &change, err));
    if (change.groups && respond(s, change.groups, change.name, err) != MF_OK) print_failure(s, err);
  }
  return MF_OK;
}

static bool is_same_file(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

static mf_status watch(cli_call *call, mf_error *err) {
  session s = {.call = call, .path = call->operands.items[0]};
  if (is_same_file(s.path, cli_value(call, "output", "")))
    return mf_fail(err, MF_EINVAL, "OUT cannot be IN here, since each run starts from IN");
  MF_TRY(cli_engine_options(call, cli_values(call, "rules"), &s.options, err));
  MF_TRY(cli_rewrite_settings(call, &s.settings, err));
  s.settings.output = cli_value(call, "output", NULL);
  MF_TRY(mf_cancel_new(&cancel, err));
  stop_event = eventfd(0, EFD_CLOEXEC);
  if (stop_event < 0) return mf_fail_errno(err, "watch", "files");
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  MF_TRY(cli_watcher_open(&s.watcher, err));

  mf_status status = keep_watching(&s, err);
  mf_result_free(s.last);
  mf_model_free(s.fresh);
  mf_model_free(s.original);
  mf_engine_free(s.good);
  mf_engine_free(s.spare);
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
            CLI_FLAGS_INTERFACE,
            {.name = "rule", .argument = "NAME", .help = "also explain this rule each time"},
            {.name = "json", .help = "print one line of JSON each time"},
            {0}},
    .run = watch};
