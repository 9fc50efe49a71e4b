#include "workbench/test/example.h"

#include "engine/summary.h"
#include "exec/compare.h"
#include "sample/sample.h"
#include "workbench/test/listing.h"

#include <math.h>
#include <string.h>

enum { FINDINGS_SHOWN = 3 };

typedef struct {
  mf_arena *arena;
  mf_ruleset *rules;
  const mf_example *example;
  mf_model *before, *result, *after;
  mf_rewrite_report report;
  mf_example_verdict verdict;
} trial;

static void add_findings(trial *t, const mf_findings *findings) {
  for (int i = 0; i < findings->count && i < FINDINGS_SHOWN; i++) {
    const mf_finding *finding = &findings->items[i];
    MF_ADD_TEXT(t->arena, &t->verdict.details, "%s:%d: %s%s%s", finding->file, finding->line, finding->text,
                finding->nodes.count ? ", at " : "", finding->nodes.count ? finding->nodes.items[0] : "");
  }
}

/* An `after` with no header has that of `before`. */
static const char *after_text(const trial *t) {
  const char *before = t->example->before, *after = t->example->after, *spaces = " \t\r\n";
  before += strspn(before, spaces);
  if (*before != '<' || after[strspn(after, spaces)] == '<') return after;
  char *text = mf_arena_printf(t->arena, "%.*s> %s", (int)strcspn(before, ">"), before, after);
  if (!text) return after;
  for (char *c = text; *c != '>'; c++) /* so that an error counts the lines of `after` alone */
    if (*c == '\n') *c = ' ';
  return text;
}

static const mf_node *find_unknown(const mf_model *model) {
  MF_EACH (node, &model->nodes)
    if ((*node)->linked && !(*node)->op && !(*node)->function) return *node;
  return NULL;
}

static mf_status compare_numbers(trial *t, mf_error *err) {
  mf_tolerance tolerance = mf_model_tolerance(t->before);
  tolerance.relative = fmax(tolerance.relative, t->example->tolerance);
  mf_comparison *comparison = NULL;
  mf_status status = mf_comparison_new(t->before, t->result, &tolerance, &comparison, err);
  bool compared = false;
  for (mf_sample_options options = {.rewritten = t->result};
       comparison && options.setting < MF_SAMPLE_SETTINGS && !t->verdict.failure; options.setting++) {
    mf_sample sample;
    mf_parting parting;
    status = mf_sample_inputs(t->arena, t->before, &options, &sample, err);
    if (status == MF_OK) status = mf_comparison_run(comparison, sample.inputs, NULL, &parting, err);
    compared |= status == MF_OK;
    if (status != MF_OK || !parting.output) continue;
    t->verdict.failure = "the result computes other numbers than `before`";
    MF_ADD_TEXT(t->arena, &t->verdict.details, "output \"%s\"%s%s: %s", parting.output,
                *sample.sizes ? " with " : "", sample.sizes, parting.output_text);
  }
  mf_comparison_free(comparison);
  if (compared) return MF_OK;
  if (status != MF_EUNSUPPORTED && !find_unknown(t->before) && !find_unknown(t->result))
    return mf_error_prefix(err, "`before` does not run");
  t->verdict.remark = mf_format(t->arena, "numbers not compared: %s", err->message);
  return MF_OK;
}

static void compare_graphs(trial *t, const mf_model *expected, const char *failure) {
  mf_texts wanted = mf_listing(t->arena, expected, t->before),
           found = mf_listing(t->arena, t->result, t->before);
  t->verdict.details = mf_listing_diff(t->arena, &wanted, &found);
  if (t->verdict.details.count) t->verdict.failure = failure;
}

static mf_status judge(trial *t, mf_checker *checker, mf_error *err) {
  const mf_example *example = t->example;
  MF_TRY(mf_ruleset_read_graph(t->rules, example->before, "before", &t->before, err));
  MF_TRY(mf_ruleset_read_graph(t->rules, example->before, "before", &t->result, err));
  if (example->after) MF_TRY(mf_ruleset_read_graph(t->rules, after_text(t), "after", &t->after, err));
  /* No rule matches an invalid node, so a typing error would let a "must not match" example pass. */
  MF_EACH (node, &t->before->nodes)
    if (!(*node)->op && !(*node)->function && !*(*node)->domain)
      return mf_fail(err, MF_EINVAL, "before: the %s that makes \"%s\" is unknown or not valid",
                     (*node)->op_type, mf_node_label(*node));
  MF_TRY(mf_ruleset_apply_example(t->rules, example, t->result, checker, &t->report, err));

  const mf_rule_outcome *rule = mf_outcome_of(&t->report, example->rule);
  if (rule->rejected) {
    t->verdict.failure = "the rule matched, and its rewrite was rejected";
    add_findings(t, &rule->rejections);
  } else if (rule->unchecked) {
    t->verdict.failure = "the rule matched, and its rewrite could not be checked";
    add_findings(t, &rule->doubts);
  } else if (!t->after) {
    compare_graphs(t, t->before, "the rule must not match, and did (- before, + result)");
  } else if (!rule->applied) {
    t->verdict.failure = "the rule did not match";
    add_findings(t, &rule->misses);
  } else {
    compare_graphs(t, t->after, "the result is not `after` (- after, + result)");
    if (!t->verdict.failure) return compare_numbers(t, err);
  }
  return MF_OK;
}

mf_example_verdict mf_run_example(mf_arena *arena, mf_ruleset *rules, mf_checker *checker,
                                  const mf_example *example) {
  trial t = {.arena = arena, .rules = rules, .example = example};
  mf_error err;
  if (judge(&t, checker, &err) != MF_OK) t.verdict.failure = mf_format(arena, "%s", err.message);
  mf_arena_free(&t.report.arena);
  mf_model_free(t.before);
  mf_model_free(t.result);
  mf_model_free(t.after);
  return t.verdict;
}
