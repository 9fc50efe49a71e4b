#include "cli/watch/changes.h"

#include "cli/output.h"
#include "cli/summary.h"
#include "engine/json.h"

#include <string.h>

static const mf_rule_outcome absent;

typedef void visitor(void *context, const char *name, const mf_rule_outcome *last,
                     const mf_rule_outcome *now);

static void each_rule(const mf_rewrite_report *last, const mf_rewrite_report *now, visitor *visit,
                      void *context) {
  MF_EACH (rule, &now->rules) {
    const mf_rule_outcome *before = cli_outcome_of(last, rule->name);
    visit(context, rule->name, before ? before : &absent, rule);
  }
  MF_EACH (rule, &last->rules)
    if (!cli_outcome_of(now, rule->name)) visit(context, rule->name, rule, &absent);
}

static bool counts_moved(const mf_rule_outcome *last, const mf_rule_outcome *now) {
  return last->applied != now->applied || last->rejected != now->rejected ||
         last->unchecked != now->unchecked;
}

/* A finding that has only moved to another line is no news. */
static bool print_new(const char *heading, const mf_findings *last, const mf_findings *now) {
  bool any = false;
  MF_EACH (finding, now) {
    bool is_known = false;
    MF_EACH (known, last) is_known |= strcmp(known->text, finding->text) == 0;
    if (is_known) continue;
    if (!any && heading) cli_print(stdout, CLI_WARNING, "%s\n", heading);
    cli_print_finding(finding);
    any = true;
  }
  return any;
}

static void print_count(cli_style style, const char *word, int last, int now) {
  if (last != now) cli_print(stdout, now > last ? style : CLI_PLAIN, "  %s %d -> %d", word, last, now);
}

static void print_rule(void *any, const char *name, const mf_rule_outcome *last, const mf_rule_outcome *now) {
  bool is_new = last == &absent && !counts_moved(last, now);
  if (counts_moved(last, now) || is_new || now == &absent) {
    cli_print(stdout, CLI_PLAIN, "  %s:%s", name, is_new ? "  new, and matches nothing" : "");
    print_count(CLI_GOOD, "applied", last->applied, now->applied);
    print_count(CLI_BAD, "rejected", last->rejected, now->rejected);
    print_count(CLI_WARNING, "unchecked", last->unchecked, now->unchecked);
    puts(now == &absent ? "  gone" : "");
    *(bool *)any = true;
  }
  *(bool *)any |= print_new(NULL, &last->rejections, &now->rejections);
  *(bool *)any |= print_new(NULL, &last->doubts, &now->doubts);
}

void cli_print_changes(const mf_rewrite_report *last, const mf_rewrite_report *now) {
  bool any = false;
  each_rule(last, now, print_rule, &any);
  any |= print_new("Left alone:", &last->notes, &now->notes);
  if (!any) puts("  The same matches and rejections.");
  cli_print(stdout, CLI_BOLD, "Nodes: %d before, %d after (%+d)\n", now->nodes_before, now->nodes_after,
            now->nodes_after - last->nodes_after);
}

static void add_rule(void *context, const char *name, const mf_rule_outcome *last,
                     const mf_rule_outcome *now) {
  json_t **rules = context;
  if (!counts_moved(last, now)) return;
  json_t *key = mf_json_string(name);
  json_t *counts = json_pack("{si si si}", "applied", now->applied - last->applied, "rejected",
                             now->rejected - last->rejected, "unchecked", now->unchecked - last->unchecked);
  if (json_object_set_new(*rules, json_string_value(key), counts) != 0) {
    json_decref(*rules);
    *rules = NULL;
  }
  json_decref(key);
}

json_t *cli_changes_json(const mf_rewrite_report *last, const mf_rewrite_report *now) {
  json_t *rules = json_object();
  each_rule(last, now, add_rule, (void *)&rules);
  return json_pack("{si so}", "nodes", now->nodes_after - last->nodes_after, "rules", rules);
}
