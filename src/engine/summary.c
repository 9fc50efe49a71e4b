#include "engine/summary.h"

#include <string.h>
#include <sys/param.h>

/* --json has them all. */
enum { NODES_SHOWN = 3, FINDINGS_SHOWN = 10, MISSES_SHOWN = 5 };

void mf_say_finding(FILE *out, const mf_finding *finding) {
  fputs("  ", out);
  if (finding->file) mf_say(out, MF_STYLE_BOLD, "%s:%d: ", finding->file, finding->line);
  for (const char *line = finding->text ? finding->text : ""; line;) {
    const char *end = strchrnul(line, '\n');
    mf_say(out, MF_STYLE_PLAIN, "%.*s\n", (int)(end - line), line);
    line = *end && end[1] ? end + 1 : NULL;
    if (line) fputs("    ", out);
  }
  int shown = MIN(finding->nodes.count, NODES_SHOWN);
  for (int i = 0; i < shown; i++)
    mf_say(out, MF_STYLE_DIM, "%s%s", i ? ", " : "    at ", finding->nodes.items[i]);
  if (finding->nodes.count > shown) mf_say(out, MF_STYLE_DIM, " and %d more", finding->nodes.count - shown);
  if (shown) putc('\n', out);
}

static void print_findings(FILE *out, const mf_findings *findings) {
  for (int i = 0; i < MIN(findings->count, FINDINGS_SHOWN); i++) mf_say_finding(out, &findings->items[i]);
  if (findings->count > FINDINGS_SHOWN) fprintf(out, "  and %d more\n", findings->count - FINDINGS_SHOWN);
  putc('\n', out);
}

static void print_applied(FILE *out, const mf_rewrite_report *report) {
  int width = 0;
  MF_EACH (rule, &report->rules)
    if (rule->applied) width = MAX(width, (int)strlen(rule->name));
  if (!width) {
    fputs("No rule applied.\n\n", out);
    return;
  }
  mf_say(out, MF_STYLE_GOOD, "Applied:\n");
  MF_EACH (rule, &report->rules) {
    if (!rule->applied) continue;
    mf_say(out, MF_STYLE_PLAIN, "%6d  %-*s", rule->applied, width, rule->name);
    if (rule->file) mf_say(out, MF_STYLE_DIM, "  %s:%d", rule->file, rule->line);
    if (rule->trusted) mf_say(out, MF_STYLE_DIM, "  (%d trusted, not checked)", rule->trusted);
    putc('\n', out);
  }
  putc('\n', out);
}

static void print_refusals(FILE *out, const mf_rule_outcome *rule) {
  if (rule->rejected) {
    mf_say(out, MF_STYLE_BAD, "Rejected: %d rewrite%s by %s, which would change the results\n",
           rule->rejected, mf_plural(rule->rejected), rule->name);
    print_findings(out, &rule->rejections);
  }
  if (rule->doubts.count) {
    mf_say(out, MF_STYLE_WARNING, "Unchecked: %d rewrite%s by %s\n", rule->unchecked,
           mf_plural(rule->unchecked), rule->name);
    print_findings(out, &rule->doubts);
  }
  if (rule->unreached.count) {
    mf_say(out, MF_STYLE_WARNING, "Checked in part: rewrites by %s\n", rule->name);
    print_findings(out, &rule->unreached);
  }
}

void mf_say_summary(FILE *out, const mf_rewrite_report *report) {
  print_applied(out, report);
  MF_EACH (rule, &report->rules) print_refusals(out, rule);
  if (report->notes.count) {
    mf_say(out, MF_STYLE_WARNING, "Left alone:\n");
    print_findings(out, &report->notes);
  }
  mf_say(out, MF_STYLE_BOLD, "Nodes: %d before, %d after\n", report->nodes_before, report->nodes_after);
}

const mf_rule_outcome *mf_outcome_of(const mf_rewrite_report *report, const char *rule) {
  MF_EACH (outcome, &report->rules)
    if (strcmp(outcome->name, rule) == 0) return outcome;
  return NULL;
}

static void print_matches(FILE *out, const mf_rule_outcome *rule) {
  mf_say(out, MF_STYLE_BOLD, "Rule %s", rule->name);
  mf_say(out, MF_STYLE_DIM, " (%s:%d)", rule->file, rule->line);
  if (!rule->applied)
    mf_say(out, MF_STYLE_WARNING, " changes nothing.\n");
  else if (!rule->matches.count)
    mf_say(out, MF_STYLE_GOOD, " is a pass, and makes %d edit%s.\n", rule->applied, mf_plural(rule->applied));
  else
    mf_say(out, MF_STYLE_GOOD, " matches %d time%s:\n", rule->applied, mf_plural(rule->applied));
  MF_EACH (match, &rule->matches) {
    if (*match->text) mf_say(out, MF_STYLE_DIM, "  %s\n", match->text);
    MF_EACH (node, &match->nodes) mf_say(out, MF_STYLE_PLAIN, "    %s\n", *node);
  }
}

static void print_misses(FILE *out, const mf_findings *misses, bool all) {
  int shown = all ? misses->count : MIN(misses->count, MISSES_SHOWN);
  if (shown) mf_say(out, MF_STYLE_WARNING, "\nNearest misses, nearest first:\n");
  for (int i = 0; i < shown; i++) {
    mf_finding miss = misses->items[i];
    if (all) miss.nodes.count = 0;
    mf_say_finding(out, &miss);
    if (all)
      MF_EACH (node, &misses->items[i].nodes) mf_say(out, MF_STYLE_DIM, "    at %s\n", *node);
  }
  if (shown < misses->count)
    fprintf(out, "  and %d further off, which explain --all lists\n", misses->count - shown);
}

void mf_say_explanation(FILE *out, const mf_rule_outcome *rule, bool all) {
  print_matches(out, rule);
  print_misses(out, &rule->misses, all);
}
