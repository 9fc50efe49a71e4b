#include "rewrite/report.h"

#include <string.h>

/* Nobody reads more, and the search for a like finding stays cheap. */
enum { MOST_FINDINGS = 1000 };

void mf_report_add(mf_rewrite_report *report, mf_findings *findings, mf_finding finding, const char *node) {
  mf_arena *arena = &report->arena;
  mf_finding *like = NULL;
  MF_EACH (known, findings)
    if (!like && known->line == finding.line && strcmp(known->text, finding.text) == 0 &&
        strcmp(known->file, finding.file) == 0)
      like = known;
  if (!like) {
    if (findings->count == MOST_FINDINGS) return;
    finding.file = mf_arena_string(arena, finding.file);
    finding.text = mf_arena_string(arena, finding.text);
    if (arena->failed || !MF_PUSH(arena, findings, finding)) return;
    like = &findings->items[findings->count - 1];
  }
  if (finding.progress > like->progress) like->progress = finding.progress;
  const char *label = node ? mf_arena_string(arena, node) : NULL;
  if (label) (void)MF_PUSH(arena, &like->nodes, label);
}

void mf_report_refusal(mf_rewrite_report *report, mf_rule_outcome *outcome, bool is_rejected, const char *why,
                       const char *node) {
  ++*(is_rejected ? &outcome->rejected : &outcome->unchecked);
  mf_report_add(report, is_rejected ? &outcome->rejections : &outcome->doubts,
                (mf_finding){outcome->file, outcome->line, .text = why}, node);
}
