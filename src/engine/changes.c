/* What changed from one run of the rules to the next. */
#include "engine/json.h"
#include "engine/summary.h"

#include <string.h>

/* Stands for a rule that one of the two runs did not have. */
static const mf_rule_outcome absent;

typedef void visitor(void *context, const char *name, const mf_rule_outcome *last,
                     const mf_rule_outcome *now);

static void each_rule(const mf_rewrite_report *last, const mf_rewrite_report *now, visitor *visit,
                      void *context) {
  MF_EACH (rule, &now->rules) {
    const mf_rule_outcome *before = mf_outcome_of(last, rule->name);
    visit(context, rule->name, before ? before : &absent, rule);
  }
  MF_EACH (rule, &last->rules)
    if (!mf_outcome_of(now, rule->name)) visit(context, rule->name, rule, &absent);
}

static bool counts_moved(const mf_rule_outcome *last, const mf_rule_outcome *now) {
  return last->applied != now->applied || last->rejected != now->rejected ||
         last->unchecked != now->unchecked;
}

/* Prints the findings that `last` lacks, and returns whether there are any. One that has only moved to
 * another line is not new. */
static bool print_new(FILE *out, const char *heading, const mf_findings *last, const mf_findings *now) {
  bool any = false;
  MF_EACH (finding, now) {
    bool is_known = false;
    MF_EACH (known, last) is_known |= strcmp(known->text, finding->text) == 0;
    if (is_known) continue;
    if (!any && heading) mf_say(out, MF_STYLE_WARNING, "%s\n", heading);
    mf_say_finding(out, finding);
    any = true;
  }
  return any;
}

static void print_count(FILE *out, mf_style style, const char *word, int last, int now) {
  if (last != now) mf_say(out, now > last ? style : MF_STYLE_PLAIN, "  %s %d -> %d", word, last, now);
}

typedef struct {
  FILE *out;
  bool has_printed;
} printer;

static void print_rule(void *context, const char *name, const mf_rule_outcome *last,
                       const mf_rule_outcome *now) {
  FILE *out = ((printer *)context)->out;
  bool *has_printed = &((printer *)context)->has_printed;
  bool is_new = last == &absent && !counts_moved(last, now);
  if (counts_moved(last, now) || is_new || now == &absent) {
    mf_say(out, MF_STYLE_PLAIN, "  %s:%s", name, is_new ? "  new, and matches nothing" : "");
    print_count(out, MF_STYLE_GOOD, "applied", last->applied, now->applied);
    print_count(out, MF_STYLE_BAD, "rejected", last->rejected, now->rejected);
    print_count(out, MF_STYLE_WARNING, "unchecked", last->unchecked, now->unchecked);
    fputs(now == &absent ? "  gone\n" : "\n", out);
    *has_printed = true;
  }
  *has_printed |= print_new(out, NULL, &last->rejections, &now->rejections);
  *has_printed |= print_new(out, NULL, &last->doubts, &now->doubts);
}

static void print_changes(FILE *out, const mf_rewrite_report *last, const mf_rewrite_report *now) {
  printer rules = {out, false};
  each_rule(last, now, print_rule, &rules);
  if (!print_new(out, "Left alone:", &last->notes, &now->notes) && !rules.has_printed)
    fputs("  The same matches and rejections.\n", out);
  mf_say(out, MF_STYLE_BOLD, "Nodes: %d before, %d after (%+d)\n", now->nodes_before, now->nodes_after,
         now->nodes_after - last->nodes_after);
}

static void add_rule(void *context, const char *name, const mf_rule_outcome *last,
                     const mf_rule_outcome *now) {
  json_t **rules = context;
  if (!counts_moved(last, now)) return;
  *rules =
      mf_json_set(*rules, name,
                  json_pack("{si si si}", "applied", now->applied - last->applied, "rejected",
                            now->rejected - last->rejected, "unchecked", now->unchecked - last->unchecked));
}

static json_t *changes_json(const mf_rewrite_report *last, const mf_rewrite_report *now) {
  json_t *rules = json_object();
  each_rule(last, now, add_rule, (void *)&rules);
  return json_pack("{si so}", "nodes", now->nodes_after - last->nodes_after, "rules", rules);
}

static mf_status write_changes(mf_whole_result *result, const mf_whole_result *last,
                               const mf_whole_result *now, mf_error *err) {
  json_t *json = mf_json_report(now);
  if (last) {
    print_changes(result->text, &last->report, &now->report);
    json = mf_json_set(json, "changes", changes_json(&last->report, &now->report));
  } else {
    mf_say_summary(result->text, now);
  }
  if (now->explained) mf_say_explanation(result->text, mf_outcome_of(&now->report, now->explained), false);
  return mf_result_set_json(result, json, err);
}

mf_status mf_result_changes(const mf_result *last, const mf_result *now, mf_result **out, mf_error *err) {
  mf_whole_result *result = mf_result_new();
  mf_status status =
      result ? write_changes(result, (const mf_whole_result *)last, (const mf_whole_result *)now, err)
             : MF_ENOMEM;
  return mf_result_finish(result, status, out, err);
}
