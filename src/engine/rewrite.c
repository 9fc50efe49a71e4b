/* mf_engine_rewrite: load, apply the rules, report and save. */
#include "engine/cancel.h"
#include "engine/engine.h"
#include "engine/json.h"
#include "engine/model.h"
#include "onnx/onnx.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  mf_result shown; /* first, so that the host's pointer is one to the whole */
  mf_rewrite_report report;
  void *bytes;
} whole_result;

void mf_result_free(mf_result *result) {
  whole_result *whole = (whole_result *)result;
  if (!whole) return;
  mf_arena_free(&whole->report.arena);
  free(whole->bytes);
  free(whole);
}

/* Into the arena and not by json_dumps, whose memory comes from an allocator that the host may have set. */
static const char *report_text(mf_rewrite_report *report) {
  json_t *json = mf_json_report(report);
  size_t size = json ? json_dumpb(json, NULL, 0, 0) : 0;
  char *text = size ? MF_NEW(&report->arena, char, size + 1) : NULL;
  if (text && json_dumpb(json, text, size, 0) != size) text = NULL;
  json_decref(json);
  return text;
}

static mf_status show_report(whole_result *whole, mf_error *err) {
  mf_rewrite_report *report = &whole->report;
  mf_rule_counts *rules = MF_NEW(&report->arena, mf_rule_counts, report->rules.count);
  const char *json = report_text(report);
  if (!rules || !json) return mf_fail_memory(err);
  for (int i = 0; i < report->rules.count; i++) {
    const mf_rule_outcome *rule = &report->rules.items[i];
    rules[i] =
        (mf_rule_counts){rule->name, rule->file, rule->line, rule->applied, rule->rejected, rule->unchecked};
  }
  whole->shown = (mf_result){.nodes_before = report->nodes_before,
                             .nodes_after = report->nodes_after,
                             .rules = rules,
                             .rule_count = report->rules.count,
                             .json = json};
  return MF_OK;
}

static bool keep_saving(void *cancel, uint64_t done, uint64_t total) {
  (void)done, (void)total;
  return !cancel || !*mf_cancel_flag(cancel);
}

/* Saving comes last, so that no failure follows a change to the file. */
static mf_status rewrite(mf_engine *engine, mf_model *model, const mf_rewrite_options *options,
                         whole_result *whole, mf_error *err) {
  mf_driver_options driver = {.target = options->target ? options->target : "ort",
                              .cancel = mf_cancel_flag(options->cancel)};
  MF_TRY(mf_engine_core_rewrite(engine->core, model, &driver, !options->no_check, &whole->report, err));
  MF_TRY(show_report(whole, err));
  if (driver.cancel && *driver.cancel) return mf_fail(err, MF_ECANCELLED, "cancelled");
  if (options->output) {
    size_t room = strlen(options->output) + sizeof ".2147483647.data";
    char *name = MF_NEW(&whole->report.arena, char, room);
    if (!name) return mf_fail_memory(err);
    MF_TRY(
        mf_onnx_save_file(model, options->output, &(mf_progress){keep_saving, (void *)options->cancel}, err));
    const char *data = mf_onnx_saved_data_path(model);
    if (data) snprintf(name, room, "%s", data);
    whole->shown.data_file = data ? name : NULL;
    return MF_OK;
  }
  MF_TRY(mf_onnx_save_bytes(model, &whole->bytes, &whole->shown.size, err));
  whole->shown.bytes = whole->bytes;
  return MF_OK;
}

mf_status mf_engine_rewrite(mf_engine *engine, const mf_model_source *source,
                            const mf_rewrite_options *options, mf_result **out, mf_error *err) {
  *out = NULL;
  whole_result *whole = calloc(1, sizeof *whole);
  if (!whole) return mf_fail_memory(err);
  mf_model *model = NULL;
  mf_status status = mf_model_open(source, &engine->host_ops, &model, err);
  if (status == MF_OK)
    status = rewrite(engine, model, options ? options : &(mf_rewrite_options){0}, whole, err);
  mf_model_free(model);
  if (status == MF_OK)
    *out = &whole->shown;
  else
    mf_result_free(&whole->shown);
  return status;
}
