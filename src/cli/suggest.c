/* moonfuse suggest: says which fusions would be worth writing, and drafts a rule for each. */
#include "cli/inputs.h"
#include "cli/output.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static mf_status save_rules(const mf_result *result, const char *folder, mf_error *err) {
  if (mkdir(folder, 0777) != 0 && errno != EEXIST) return mf_fail_errno(err, "make", folder);
  json_t *json = json_loads(result->json, 0, NULL), *suggestions = json_object_get(json, "suggestions");
  mf_status status = json ? MF_OK : mf_fail_memory(err);
  for (size_t i = 0; status == MF_OK && i < json_array_size(suggestions); i++) {
    const json_t *suggestion = json_array_get(suggestions, i);
    const char *rule = json_string_value(json_object_get(suggestion, "rule"));
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.lua", folder, json_string_value(json_object_get(suggestion, "name")));
    /* A file of that name may be a suggestion that the user has worked on since. */
    if (stat(path, &(struct stat){0}) == 0)
      cli_print(stderr, CLI_PLAIN, "%s exists, and stays as it is\n", path);
    else
      status = mf_file_write(path, rule, strlen(rule), err);
  }
  json_decref(json);
  return status;
}

static mf_status suggest(cli_call *call, mf_error *err) {
  mf_trial_settings settings;
  mf_engine_options options;
  MF_TRY(cli_engine_options(call, cli_values(call, "rules"), &options, err));
  MF_TRY(cli_trial_settings(call, &settings, err));
  settings.provider_rules.count = 0; /* here, --rules are the engine's */
  MF_TRY(
      mf_suggest(call->models[0], &options, cli_value(call, "target", NULL), &settings, &call->result, err));
  if (cli_has(call, "output")) MF_TRY(save_rules(call->result, cli_value(call, "output", NULL), err));
  return cli_finish(call, MF_OK);
}

const cli_command cli_suggest = {
    .name = "suggest",
    .summary = "rank the fusions that would be worth writing",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Rewrites and times the model IN, and lists the regions that repeat or that waste work, by the most\n"
        "that a fusion could gain. Each has a rule file that matches it, which -o or --json gives.",
    .example = "moonfuse suggest model.onnx --runtime ort -o suggested",
    .flags = (const cli_flag[]){{.name = "output",
                                 .letter = 'o',
                                 .argument = "DIR",
                                 .help = "save the rule files in this folder"},
                                CLI_FLAGS_TARGET_AND_RULES,
                                {.name = "no-builtin", .help = "leave out the built-in rules"},
                                CLI_FLAGS_INPUTS,
                                CLI_FLAG_SECONDS,
                                CLI_FLAG_RUNTIME,
                                CLI_FLAG_THREADS,
                                CLI_FLAG_JSON,
                                {0}},
    .run = suggest};
