#include "cli/inputs.h"

#include "base/suggest.h"
#include "cli/output.h"
#include "engine/model.h"

#include <string.h>

mf_status cli_load_model(const char *path, mf_model **out, mf_error *err) {
  return mf_model_open(&(mf_model_source){.path = path}, NULL, out, err);
}

mf_status cli_find_value(const mf_model *model, const char *name, mf_value **out, mf_error *err) {
  *out = NULL;
  MF_EACH (value, &model->values)
    if (strcmp((*value)->name, name) == 0 && (!*out || (*value)->graph == model->graph)) *out = *value;
  MF_EACH (node, &model->nodes)
    if (!*out && *name && strcmp((*node)->name, name) == 0) *out = mf_node_output(*node, 0);
  if (*out) return MF_OK;
  mf_suggestion nearest = {.typed = name};
  MF_EACH (value, &model->values) mf_suggestion_offer(&nearest, (*value)->name);
  return mf_fail(err, MF_EINVAL, "the model has no value \"%s\"%s", name,
                 nearest.best ? mf_suggestion_text(&nearest).text : "; \"moonfuse show\" lists them");
}

static void log_line(void *context, const char *line) { cli_print(context, CLI_PLAIN, "%s\n", line); }

mf_status cli_ruleset_options(cli_call *call, mf_ruleset_options *out, mf_error *err) {
  cli_strings paths = cli_values(call, "rules");
  mf_rule_source *sources = MF_NEW(&call->arena, mf_rule_source, paths.count);
  if (!sources) return mf_fail_memory(err);
  for (int i = 0; i < paths.count; i++) sources[i].path = paths.items[i];
  *out = (mf_ruleset_options){.sources = sources,
                              .source_count = paths.count,
                              .no_builtin = cli_has(call, "no-builtin"),
                              .vm = {.log = log_line, .log_context = stderr}};
  return MF_OK;
}

mf_status cli_driver_options(const cli_call *call, mf_driver_options *out, mf_error *err) {
  *out = (mf_driver_options){.target = cli_value(call, "target", "ort")};
  if (cli_has(call, "no-check")) return MF_OK;
  out->checker = mf_checker_new();
  return out->checker ? MF_OK : mf_fail_memory(err);
}

mf_status cli_rewriting_run(cli_call *call, const char *explain, cli_rewriting *out, mf_error *err) {
  *out = (cli_rewriting){0};
  mf_ruleset_options options;
  MF_TRY(cli_ruleset_options(call, &options, err));
  MF_TRY(cli_driver_options(call, &out->driver, err));
  out->driver.explain = explain;
  MF_TRY(mf_ruleset_load(&options, &out->rules, err));
  MF_TRY(cli_load_model(call->operands.items[0], &out->model, err));
  return mf_ruleset_apply(out->rules, out->model, &out->driver, &out->report, err);
}

void cli_rewriting_free(cli_rewriting *rewriting) {
  mf_arena_free(&rewriting->report.arena);
  mf_model_free(rewriting->model);
  mf_ruleset_free(rewriting->rules);
  mf_checker_free(rewriting->driver.checker);
}
