/* A rewrite's report, for people. */
#pragma once

#include "engine/result.h"

/* The model's ops before and after, what was applied, rejected or left unchecked, and the notes. */
void mf_say_summary(FILE *out, const mf_whole_result *rewrite);
/* The matches and nearest misses of the rule that was explained; with `all`, every miss and node. */
void mf_say_explanation(FILE *out, const mf_rule_outcome *rule, bool all);
/* An indented "FILE:LINE: text", and under it the first few nodes. */
void mf_say_finding(FILE *out, const mf_finding *finding);
typedef struct {
  char text[16];
} mf_bytes_string;
/* "1.5 MB" */
mf_bytes_string mf_bytes_text(double bytes);
/* The rule's part of a report, or NULL. */
const mf_rule_outcome *mf_outcome_of(const mf_rewrite_report *report, const char *rule);
