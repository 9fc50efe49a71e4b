/* A session's provider: its options, its log, and taking up saved rule files. */
#include "provider.h"

#include "part.h"

#include <stdarg.h>
#include <stdio.h>

void provider_log(const provider *self, OrtLoggingLevel level, const char *format, ...) {
  const OrtApi *api = self->api;
  if (self->explains && level == ORT_LOGGING_LEVEL_INFO) level = ORT_LOGGING_LEVEL_WARNING;
  OrtLoggingLevel least = ORT_LOGGING_LEVEL_VERBOSE;
  if (!succeeded(api, api->Logger_GetLoggingSeverityLevel(self->logger, &least)) || level < least) return;
  char *message = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&message, format, arguments);
  va_end(arguments);
  if (length < 0) return;
  succeeded(api, api->Logger_LogMessage(self->logger, level, message, "moonfuse", 0, "provider"));
  free(message);
}

mf_status rewrite_for_executor(const provider *self, mf_model *model, mf_engine *engine, mf_result **out,
                               mf_error *err) {
  return mf_model_rewrite(model, engine, &(mf_rewrite_settings){.target = self->target}, out, err);
}

/* ---- Rules ---- */

/* As a warning, which onnxruntime shows by default. */
static void log_printed_line(void *context, const char *line) {
  const provider *self = context;
  if (!self->is_trying_rules) provider_log(self, ORT_LOGGING_LEVEL_WARNING, "%s", line);
}

static mf_engine_options engine_options(provider *self) {
  return (mf_engine_options){.log = log_printed_line, .log_context = self};
}

static OrtStatus *load_first_rules(provider *self) {
  mf_error err;
  mf_engine_options options = engine_options(self);
  if (rule_files_load(&self->files, options, &self->engine, &err) == MF_OK) return NULL;
  if (!self->watches) return pass_on(self->api, &err);
  provider_log(self, ORT_LOGGING_LEVEL_WARNING, "only the built-in rules apply until this is mended: %s",
               err.message);
  return mf_engine_new(&options, &self->engine, &err) == MF_OK ? NULL : pass_on(self->api, &err);
}

/* All parts change to the new rules, or none does. */
static void reload_rules(provider *self) {
  mf_engine *engine = NULL;
  mf_error err;
  mf_status status = rule_files_load(&self->files, engine_options(self), &engine, &err);
  for (part *p = self->parts; p && status == MF_OK; p = part_next(p)) status = part_propose(p, engine, &err);
  for (part *p = self->parts; p; p = part_next(p)) part_settle(p, status == MF_OK);
  if (status == MF_OK)
    provider_log(self, ORT_LOGGING_LEVEL_INFO, "took up the saved rules");
  else
    provider_log(self, ORT_LOGGING_LEVEL_WARNING, "the saved rules change nothing: %s", err.message);
  mf_engine_free(engine);
}

static OrtStatus *before_run(OrtEp *ep, const OrtRunOptions *options) {
  (void)options;
  provider *self = (provider *)ep;
  pthread_mutex_lock(&self->reloading);
  if (rule_files_changed(&self->files)) reload_rules(self);
  pthread_mutex_unlock(&self->reloading);
  return NULL;
}

/* ---- What onnxruntime calls ---- */

static const char *name(const OrtEp *ep) {
  (void)ep;
  return PROVIDER_NAME;
}

/* A failure only costs the claims, so the session still runs. */
static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *handle, OrtEpGraphSupportInfo *claims) {
  provider *self = (provider *)ep;
  OrtStatus *status = claim_nodes(self, handle, claims);
  if (status)
    provider_log(self, ORT_LOGGING_LEVEL_WARNING, "left a graph to onnxruntime: %s",
                 self->api->GetErrorMessage(status));
  succeeded(self->api, status);
  return NULL;
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused_nodes, size_t count,
                          OrtNodeComputeInfo **computes, OrtNode **context_nodes) {
  (void)context_nodes;
  for (size_t i = 0; i < count; i++) TRY(part_new((provider *)ep, graphs[i], fused_nodes[i], &computes[i]));
  return NULL;
}

/* The parts go with the provider. */
static void release_computes(OrtEp *ep, OrtNodeComputeInfo **computes, size_t count) {
  (void)ep, (void)computes, (void)count;
}

static OrtStatus *runs_concurrently(OrtEp *ep, bool *out) {
  (void)ep;
  *out = true;
  return NULL;
}

/* ---- Options ---- */

static OrtStatus *refuse_option(const provider *self, const char *option, const char *value,
                                const char *why) {
  char message[512];
  snprintf(message, sizeof message, PROVIDER_NAME ": the option %s=\"%s\" %s", option, value, why);
  return self->api->CreateStatus(ORT_INVALID_ARGUMENT, message);
}

/* Python turns its booleans into "True" and "False". */
static OrtStatus *read_switch(const provider *self, const char *option, const char *value, bool *out) {
  *out = strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0;
  bool is_off = strcmp(value, "0") == 0 || strcasecmp(value, "false") == 0;
  return *out || is_off ? NULL : refuse_option(self, option, value, "must be 0 or 1");
}

static OrtStatus *read_option(provider *self, const char *option, const char *value) {
  enum { MOST_THREADS = 1024 };
  if (strcmp(option, "rules") == 0) return rule_files_list(&self->files, &self->memory, value);
  if (strcmp(option, "watch") == 0) return read_switch(self, option, value, &self->watches);
  if (strcmp(option, "explain") == 0) return read_switch(self, option, value, &self->explains);
  if (strcmp(option, "threads") != 0)
    return refuse_option(self, option, value, "is none of rules, watch, threads and explain");
  char *end = NULL;
  long threads = strtol(value, &end, 10);
  if (end == value || *end || threads < 0 || threads > MOST_THREADS)
    return refuse_option(self, option, value, "must be a number within 0 to 1024");
  if (threads) self->threads = (int)threads;
  return NULL;
}

static OrtStatus *read_options(provider *self, const OrtSessionOptions *options) {
  static const char prefix[] = "ep.moonfuseexecutionprovider.";
  OrtKeyValuePairs *entries = NULL;
  TRY(self->api->GetSessionOptionsConfigEntries(options, &entries));
  const char *const *keys = NULL, *const *values = NULL;
  size_t count = 0;
  self->api->GetKeyValuePairs(entries, &keys, &values, &count);
  OrtStatus *status = NULL;
  for (size_t i = 0; i < count && !status; i++)
    if (strncmp(keys[i], prefix, strlen(prefix)) == 0)
      status = read_option(self, keys[i] + strlen(prefix), values[i]);
  self->api->ReleaseKeyValuePairs(entries);
  return status;
}

OrtStatus *provider_new(const OrtApi *api, const char *release, const OrtSessionOptions *options,
                        const OrtLogger *logger, OrtEp **out) {
  *out = NULL;
  provider *self = malloc(sizeof *self);
  if (!self) return out_of_memory(api);
  *self = (provider){.base = {.ort_version_supported = API_VERSION,
                              .GetName = name,
                              .GetCapability = get_capability,
                              .Compile = compile,
                              .ReleaseNodeComputeInfos = release_computes,
                              .IsConcurrentRunSupported = runs_concurrently},
                     .api = api,
                     .logger = logger,
                     .memory.api = api,
                     .threads = most_session_threads(),
                     .target = strverscmp(release, "1.28") < 0 ? "provider_before_1_28" : "provider",
                     .reloading = PTHREAD_MUTEX_INITIALIZER};
  OrtStatus *status = read_options(self, options);
  if (!status) status = load_first_rules(self);
  if (self->watches) self->base.OnRunStart = before_run;
  if (status)
    provider_free(&self->base);
  else
    *out = &self->base;
  return status;
}

void provider_free(OrtEp *ep) {
  provider *self = (provider *)ep;
  for (part *next; self->parts; self->parts = next) {
    next = part_next(self->parts);
    part_free(self->parts);
  }
  mf_engine_free(self->engine);
  rule_files_free(&self->files);
  memory_free(&self->memory);
  pthread_mutex_destroy(&self->reloading);
  free(self);
}
