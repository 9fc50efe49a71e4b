#include "engine/summary.h"

#include <string.h>
#include <sys/param.h>

/* --json has them all. */
enum { NODES_SHOWN = 3, FINDINGS_SHOWN = 10, MISSES_SHOWN = 5, OPS_SHOWN = 12 };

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
    if (*rule->file) mf_say(out, MF_STYLE_DIM, "  %s:%d", rule->file, rule->line);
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
  if (rule->unbuilt.count) {
    mf_say(out, MF_STYLE_WARNING, "Not built: %s matched, but its replacement could not be built\n",
           rule->name);
    print_findings(out, &rule->unbuilt);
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

mf_bytes_string mf_bytes_text(double bytes) {
  static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
  int unit = 0;
  for (; bytes >= 1000 && unit + 1 < MF_COUNT(units); unit++) bytes /= 1000;
  mf_bytes_string out;
  snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, bytes, units[unit]);
  return out;
}

static void print_ops(FILE *out, const mf_census *census) {
  int changed = 0;
  MF_EACH (op, &census->ops) changed += (*op)->counts[MF_BEFORE] != (*op)->counts[MF_AFTER];
  if (changed) mf_say(out, MF_STYLE_DIM, "\nbefore   after\n");
  int shown = 0;
  for (int i = 0; i < changed; i++) {
    const mf_op_count *op = census->ops.items[i];
    if (i >= OPS_SHOWN && op->counts[MF_BEFORE]) continue; /* an op that is new is always shown */
    mf_say(out, MF_STYLE_PLAIN, "%6d  %6d  %s\n", op->counts[MF_BEFORE], op->counts[MF_AFTER], op->name);
    shown++;
  }
  if (shown < changed) mf_say(out, MF_STYLE_DIM, "%16sand %d more that changed\n", "", changed - shown);
  putc('\n', out);
}

void mf_say_summary(FILE *out, const mf_whole_result *rewrite) {
  const mf_rewrite_report *report = &rewrite->report;
  const uint64_t *bytes = rewrite->census.weight_bytes;
  MF_EACH (tally, &report->tallies)
    mf_say(out, tally->count == tally->total ? MF_STYLE_GOOD : MF_STYLE_WARNING, "%s: %d of %d\n",
           tally->what, tally->count, tally->total);
  mf_say(out, MF_STYLE_BOLD, "Nodes: %d before, %d after\n", report->nodes_before, report->nodes_after);
  mf_say(out, MF_STYLE_BOLD, "Weights: %s before, %s after\n", mf_bytes_text((double)bytes[MF_BEFORE]).text,
         mf_bytes_text((double)bytes[MF_AFTER]).text);
  print_ops(out, &rewrite->census);
  print_applied(out, report);
  MF_EACH (rule, &report->rules) print_refusals(out, rule);
  if (report->notes.count) {
    mf_say(out, MF_STYLE_WARNING, "Left alone:\n");
    print_findings(out, &report->notes);
  }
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
