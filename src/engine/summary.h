/* A rewrite's report, for people. */
#pragma once

#include "engine/result.h"

/* What fired, what was rejected or left unchecked and why, the notes, and the nodes before and after. */
void mf_say_summary(FILE *out, const mf_rewrite_report *report);
/* The matches and nearest misses of the rule that was explained; with `all`, every miss and node. */
void mf_say_explanation(FILE *out, const mf_rule_outcome *rule, bool all);
/* An indented "FILE:LINE: text", and under it the first few nodes. */
void mf_say_finding(FILE *out, const mf_finding *finding);
/* The rule's part of a report, or NULL. */
const mf_rule_outcome *mf_outcome_of(const mf_rewrite_report *report, const char *rule);
