/* mf_draft: writes a rule file that matches a subgraph, and tries it out. */
#include "workbench/draft/draft.h"

#include "base/isolate.h"
#include "engine/json.h"
#include "engine/summary.h"
#include "model/model.h"
#include "ops/infer/infer.h"
#include "workbench/trial.h"

static void warn_of_unused(FILE *out, const mf_drafting *draft) {
  MF_EACH (value, &draft->from) {
    bool is_used = false;
    MF_EACH (piece, &draft->pieces) is_used |= (*piece)->value == *value;
    if (!is_used) mf_say(out, MF_STYLE_WARNING, "The draft has no use for \"%s\".\n", (*value)->name);
  }
}

static void print_outcome(FILE *out, const mf_rule_outcome *rule) {
  const mf_findings *why = rule->rejected    ? &rule->rejections
                           : rule->unchecked ? &rule->doubts
                                             : &rule->misses;
  if (rule->applied)
    mf_say(out, MF_STYLE_DIM, "The draft matches %d time%s in this model.\n", rule->applied,
           mf_plural(rule->applied));
  else if (why->count)
    mf_say(out, MF_STYLE_WARNING, "The draft changes nothing as it is. Line %d: %s\n", why->items[0].line,
           why->items[0].text);
}

const char *mf_draft_text(mf_drafting *draft, mf_error *err) {
  if (mf_draft_cut(draft, err) != MF_OK) return NULL;
  const char *text = mf_draft_write(draft);
  if (draft->arena->failed) (void)mf_fail_memory(err);
  return draft->arena->failed ? NULL : text;
}

static mf_status write_draft(mf_whole_result *result, mf_model *model, mf_strings from, mf_strings to,
                             mf_error *err) {
  mf_drafting draft = {.arena = &result->arena, .model = model, .rule_name = "draft", .op_name = "Draft"};
  MF_TRY(mf_model_prepare(model, NULL, err));
  if (mf_model_find_all(draft.arena, model, from, &draft.from, err) != MF_OK)
    return mf_error_prefix(err, "--from");
  if (mf_model_find_all(draft.arena, model, to, &draft.results, err) != MF_OK)
    return mf_error_prefix(err, "--to");
  if (!draft.results.count) return mf_fail(err, MF_EINVAL, "--to needs the name of a value");
  mf_status status = mf_assume_hints(model, err); /* for the shapes that the rule will see */
  const char *text = status == MF_OK ? mf_draft_text(&draft, err) : NULL;
  MF_TRY(mf_forget_hints_after(model, text ? MF_OK : err->status, err));
  warn_of_unused(result->remarks, &draft);

  mf_result *trial;
  mf_engine_options options = {&(mf_rule_source){.path = "the draft", .text = text}, 1, .no_builtin = true};
  MF_TRY(mf_rewrite_copy(model, &options,
                         &(mf_rewrite_settings){.target = "moonfuse", .explain = draft.rule_name}, NULL,
                         &trial, err));
  const mf_rule_outcome *outcome = mf_outcome_of(&((mf_whole_result *)trial)->report, draft.rule_name);
  mf_say(result->text, MF_STYLE_PLAIN, "%s", text);
  print_outcome(result->remarks, outcome);
  json_t *json = json_pack("{so si}", "rule", mf_json_string(text), "matches", outcome->applied);
  mf_result_free(trial);
  return mf_result_set_json(result, json, err);
}

MF_ISOLATABLE(mf_draft, mf_model *, mf_strings, mf_strings, mf_result **)
mf_status mf_draft(mf_model *model, mf_strings from, mf_strings to, mf_result **out, mf_error *err) {
  if (out) *out = NULL;
  MF_ISOLATE(mf_draft, model, from, to, out);
  mf_whole_result *result = mf_result_new();
  return mf_result_finish(result, result ? write_draft(result, model, from, to, err) : MF_ENOMEM, out, err);
}
