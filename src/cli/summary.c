#include "cli/summary.h"

#include "cli/output.h"

#include <string.h>
#include <sys/param.h>

/* --json has them all. */
enum { NODES_SHOWN = 3, FINDINGS_SHOWN = 10, MISSES_SHOWN = 5 };

void cli_print_finding(const mf_finding *finding) {
  fputs("  ", stdout);
  if (finding->file) cli_print(stdout, CLI_BOLD, "%s:%d: ", finding->file, finding->line);
  for (const char *line = finding->text ? finding->text : ""; line;) {
    const char *end = strchrnul(line, '\n');
    cli_print(stdout, CLI_PLAIN, "%.*s\n", (int)(end - line), line);
    line = *end && end[1] ? end + 1 : NULL;
    if (line) fputs("    ", stdout);
  }
  int shown = MIN(finding->nodes.count, NODES_SHOWN);
  for (int i = 0; i < shown; i++)
    cli_print(stdout, CLI_DIM, "%s%s", i ? ", " : "    at ", finding->nodes.items[i]);
  if (finding->nodes.count > shown) cli_print(stdout, CLI_DIM, " and %d more", finding->nodes.count - shown);
  if (shown) putchar('\n');
}

static void print_findings(const mf_findings *findings) {
  for (int i = 0; i < MIN(findings->count, FINDINGS_SHOWN); i++) cli_print_finding(&findings->items[i]);
  if (findings->count > FINDINGS_SHOWN) printf("  and %d more\n", findings->count - FINDINGS_SHOWN);
  putchar('\n');
}

static void print_applied(const mf_rewrite_report *report) {
  int width = 0;
  MF_EACH (rule, &report->rules)
    if (rule->applied) width = MAX(width, (int)strlen(rule->name));
  if (!width) {
    puts("No rule applied.\n");
    return;
  }
  cli_print(stdout, CLI_GOOD, "Applied:\n");
  MF_EACH (rule, &report->rules) {
    if (!rule->applied) continue;
    cli_print(stdout, CLI_PLAIN, "%6d  %-*s", rule->applied, width, rule->name);
    if (rule->file) cli_print(stdout, CLI_DIM, "  %s:%d", rule->file, rule->line);
    putchar('\n');
  }
  putchar('\n');
}

static void print_refusals(const mf_rule_outcome *rule) {
  if (rule->rejected) {
    cli_print(stdout, CLI_BAD, "Rejected: %d rewrite%s by %s, which would change the results\n",
              rule->rejected, cli_plural(rule->rejected), rule->name);
    print_findings(&rule->rejections);
  }
  if (rule->doubts.count) {
    cli_print(stdout, CLI_WARNING, "Unchecked: %d rewrite%s by %s\n", rule->unchecked,
              cli_plural(rule->unchecked), rule->name);
    print_findings(&rule->doubts);
  }
}

void cli_print_summary(const mf_rewrite_report *report) {
  print_applied(report);
  MF_EACH (rule, &report->rules) print_refusals(rule);
  if (report->notes.count) {
    cli_print(stdout, CLI_WARNING, "Left alone:\n");
    print_findings(&report->notes);
  }
  cli_print(stdout, CLI_BOLD, "Nodes: %d before, %d after\n", report->nodes_before, report->nodes_after);
}

const mf_rule_outcome *cli_outcome_of(const mf_rewrite_report *report, const char *rule) {
  MF_EACH (outcome, &report->rules)
    if (strcmp(outcome->name, rule) == 0) return outcome;
  return NULL;
}

static void print_matches(const mf_rule_outcome *rule) {
  cli_print(stdout, CLI_BOLD, "Rule %s", rule->name);
  cli_print(stdout, CLI_DIM, " (%s:%d)", rule->file, rule->line);
  if (!rule->applied)
    cli_print(stdout, CLI_WARNING, " changes nothing.\n");
  else if (!rule->matches.count)
    cli_print(stdout, CLI_GOOD, " is a pass, and makes %d edit%s.\n", rule->applied,
              cli_plural(rule->applied));
  else
    cli_print(stdout, CLI_GOOD, " matches %d time%s:\n", rule->applied, cli_plural(rule->applied));
  MF_EACH (match, &rule->matches) {
    if (*match->text) cli_print(stdout, CLI_DIM, "  %s\n", match->text);
    MF_EACH (node, &match->nodes) cli_print(stdout, CLI_PLAIN, "    %s\n", *node);
  }
}

static void print_misses(const mf_findings *misses, bool all) {
  int shown = all ? misses->count : MIN(misses->count, MISSES_SHOWN);
  if (shown) cli_print(stdout, CLI_WARNING, "\nNearest misses, nearest first:\n");
  for (int i = 0; i < shown; i++) {
    mf_finding miss = misses->items[i];
    if (all) miss.nodes.count = 0;
    cli_print_finding(&miss);
    if (all)
      MF_EACH (node, &misses->items[i].nodes) cli_print(stdout, CLI_DIM, "    at %s\n", *node);
  }
  if (shown < misses->count)
    printf("  and %d further off, which explain --all lists\n", misses->count - shown);
}

void cli_print_explanation(const mf_rule_outcome *rule, bool all) {
  print_matches(rule);
  print_misses(&rule->misses, all);
}
