#include "cli/inputs.h"

#include "cli/npz.h"
#include "cli/output.h"

#include <float.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

enum { MOST_THREADS = 1024, MEGABYTE = 1 << 20, LONGEST_SECONDS = 3600 };

mf_status cli_load_models(cli_call *call, mf_error *err) {
  for (int i = 0; i < call->operands.count; i++)
    MF_TRY(mf_model_load(&(mf_model_source){.path = call->operands.items[i]}, &call->models[i], err));
  return MF_OK;
}

static mf_status load_runtime(cli_call *call, mf_runtime **out, mf_error *err) {
  if (!call->runtime && cli_has(call, "runtime"))
    MF_TRY(mf_runtime_open(cli_value(call, "runtime", NULL), &call->runtime, err));
  *out = call->runtime;
  return MF_OK;
}

/* ---- Rules ---- */

static void log_line(void *context, const char *line) { cli_print(context, CLI_PLAIN, "%s\n", line); }

mf_status cli_engine_options(cli_call *call, mf_strings paths, mf_engine_options *out, mf_error *err) {
  mf_rule_source *sources = cli_allocate(call, (size_t)paths.count, sizeof *sources);
  if (!sources) return mf_fail_memory(err);
  for (int i = 0; i < paths.count; i++) sources[i].path = paths.items[i];
  *out = (mf_engine_options){.rules = sources,
                             .rule_count = paths.count,
                             .no_builtin = cli_has(call, "no-builtin"),
                             .log = log_line,
                             .log_context = stderr};
  int megabytes = 0;
  MF_TRY(cli_integer(call, "rule-memory", 1, INT_MAX, &megabytes, err));
  out->lua_memory = (size_t)megabytes * MEGABYTE;
  return cli_number(call, "rule-seconds", 0.001, INT_MAX, &out->lua_seconds, err);
}

mf_status cli_rewrite_settings(cli_call *call, mf_rewrite_settings *out, mf_error *err) {
  *out = (mf_rewrite_settings){.target = cli_value(call, "target", NULL),
                               .no_check = cli_has(call, "no-check"),
                               .skip = cli_values(call, "skip"),
                               .sizes = cli_values(call, "size"),
                               .shapes = cli_values(call, "shape"),
                               .inputs = cli_values(call, "inputs"),
                               .outputs = cli_values(call, "outputs"),
                               .last_stage = cli_value(call, "stage", NULL),
                               .assume = cli_values(call, "assume"),
                               .explain = cli_value(call, "rule", NULL),
                               .explain_all = cli_has(call, "all"),
                               .monitor = cli_progress_bar()};
  MF_TRY(load_runtime(call, &out->runtime, err));
  return cli_integer(call, "opset", 1, INT_MAX, &out->opset, err);
}

typedef struct {
  cli_call *call;
  mf_status status;
  mf_error err;
} loading;

static void *load_models(void *data) {
  loading *job = data;
  job->status = cli_load_models(job->call, &job->err);
  return NULL;
}

/* Loading the rules takes about as long as reading a model of a few thousand nodes, so the two overlap. */
static mf_status load_rules_and_models(cli_call *call, const mf_engine_options *options, mf_error *err) {
  loading job = {.call = call};
  pthread_t thread;
  bool has_thread = pthread_create(&thread, NULL, load_models, &job) == 0;
  mf_status status = mf_engine_new(options, &call->engine, err);
  if (has_thread)
    pthread_join(thread, NULL);
  else
    load_models(&job);
  MF_TRY(status);
  if (job.status != MF_OK) *err = job.err;
  return job.status;
}

mf_status cli_rewrite_first(cli_call *call, const mf_rewrite_settings *settings, mf_error *err) {
  mf_engine_options options;
  MF_TRY(cli_engine_options(call, cli_values(call, "rules"), &options, err));
  MF_TRY(load_rules_and_models(call, &options, err));
  return mf_model_rewrite(call->models[0], call->engine, settings, &call->result, err);
}

mf_status cli_load_staged(cli_call *call, mf_error *err) {
  if (!cli_has(call, "stage") && (cli_has(call, "rules") || cli_has(call, "target")))
    return mf_fail(err, MF_EINVAL, "--rules and --target need --stage");
  if (!cli_has(call, "stage")) return cli_load_models(call, err);
  mf_rewrite_settings settings;
  MF_TRY(cli_rewrite_settings(call, &settings, err));
  MF_TRY(cli_rewrite_first(call, &settings, err));
  mf_result_free(call->result);
  call->result = NULL;
  return MF_OK;
}

/* ---- Inputs ---- */

mf_status cli_threads(const cli_call *call, int *out, mf_error *err) {
  return cli_integer(call, "threads", 1, MOST_THREADS, out, err);
}

mf_status cli_feed(cli_call *call, mf_named_tensors *out, mf_error *err) {
  *out = (mf_named_tensors){0};
  if (!cli_has(call, "feed")) return MF_OK;
  MF_TRY(npz_read(call, cli_value(call, "feed", NULL), out, err));
  const mf_value *value;
  for (int index = 0; (value = mf_graph_input(mf_model_graph(call->models[0]), index)); index++) {
    mf_value_info input = mf_value_describe(value);
    for (int i = 0; mf_npy_type(input.type) != input.type && i < out->count; i++) {
      mf_named_tensor *array = (mf_named_tensor *)&out->items[i];
      if (array->tensor.type == mf_npy_type(input.type) && strcmp(array->name, input.name) == 0)
        MF_TRY(npz_convert(call, &array->tensor, input.type, err));
    }
  }
  return MF_OK;
}

/* Leaves *out as it is if the flag is not given. */
static mf_status optional_number(cli_call *call, const char *flag, double most, const double **out,
                                 mf_error *err) {
  if (!cli_has(call, flag)) return MF_OK;
  double *number = cli_allocate(call, 1, sizeof *number);
  *out = number;
  return number ? cli_number(call, flag, 0, most, number, err) : mf_fail_memory(err);
}

mf_status cli_trial_settings(cli_call *call, mf_trial_settings *out, mf_error *err) {
  int seed = 0;
  *out = (mf_trial_settings){.sizes = cli_values(call, "size"),
                             .feed_name = cli_value(call, "feed", NULL),
                             .monitor = cli_progress_bar()};
  MF_TRY(cli_integer(call, "seed", 0, INT_MAX, &seed, err));
  out->seed = (uint64_t)seed;
  MF_TRY(optional_number(call, "atol", DBL_MAX, &out->absolute, err));
  MF_TRY(optional_number(call, "rtol", DBL_MAX, &out->relative, err));
  MF_TRY(optional_number(call, "seconds", LONGEST_SECONDS, &out->seconds, err));
  MF_TRY(cli_threads(call, &out->threads, err));
  MF_TRY(cli_load_models(call, err));
  MF_TRY(load_runtime(call, &out->runtime, err));
  out->provider = cli_has(call, "provider");
  out->provider_rules = cli_values(call, "rules");
  if (!out->feed_name) return MF_OK;
  mf_named_tensors *feed = cli_allocate(call, 1, sizeof *feed);
  out->feed = feed;
  return feed ? cli_feed(call, feed, err) : mf_fail_memory(err);
}
