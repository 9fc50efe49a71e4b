/* What a run of the rules did, and why it did not do more. */
#pragma once

#include "base/arena.h"

/* One finding, which stands for all the nodes at which it was the same. */
typedef struct {
  const char *file; /* the place in the rule that it is about */
  int line;
  const char *text;
  mf_texts nodes; /* by label */
  int progress;   /* of a miss: how many steps of the pattern did match */
} mf_finding;
typedef MF_VEC(mf_finding) mf_findings;

typedef struct {
  const char *name, *file;
  int line;
  int applied, rejected, unchecked;
  int misfits; /* those of `rejected` whose replacement was not valid, or of another type or shape */
  int trusted; /* those of `applied` that were not checked */
  mf_findings unreached;  /* what the checks of applied rewrites could not try */
  mf_findings rejections; /* counterexamples */
  mf_findings unbuilt;    /* why a user's rule matched, but its replacement could not be built */
  mf_findings doubts;     /* why rewrites stayed unchecked */
  /* Only for the rule being explained. Misses come nearest first. */
  mf_findings matches, misses;
} mf_rule_outcome;

/* A figure that a pass gives for the head of the summary: "attention blocks fused", 12 of 12. */
typedef struct {
  const char *what;
  int count, total;
} mf_tally;

/* A zeroed struct is an empty report. It holds its own strings; free it with mf_arena_free(&report.arena). */
typedef struct mf_rewrite_report {
  mf_arena arena;
  int nodes_before, nodes_after;
  MF_VEC(mf_rule_outcome) rules; /* each rule that the target runs, in order */
  mf_findings notes;             /* what stayed as it was, and why: an unfused Softmax, an old opset */
  MF_VEC(mf_tally) tallies;
} mf_rewrite_report;

/* Adds a node to the finding that reads the same, or to a new one. `node` may be NULL. It copies the strings;
 * a shortage of memory shows in the report's arena. */
void mf_report_add(mf_rewrite_report *report, mf_findings *findings, mf_finding finding, const char *node);
/* Counts a rewrite that was left out, as rejected or else as unchecked, and notes why. */
void mf_report_refusal(mf_rewrite_report *report, mf_rule_outcome *outcome, bool is_rejected, const char *why,
                       const char *node);
