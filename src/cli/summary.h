/* A rewrite's report, for people. */
#pragma once

#include "rewrite/report.h"

/* What fired, what was rejected or left unchecked and why, the notes, and the nodes before and after. */
void cli_print_summary(const mf_rewrite_report *report);
/* The matches and nearest misses of the rule that was explained; with `all`, every miss and node. */
void cli_print_explanation(const mf_rule_outcome *rule, bool all);
/* An indented "FILE:LINE: text", and under it the first few nodes. */
void cli_print_finding(const mf_finding *finding);
/* The rule's part of a report, or NULL. */
const mf_rule_outcome *cli_outcome_of(const mf_rewrite_report *report, const char *rule);
/* "s" unless the count is 1. */
static inline const char *cli_plural(long long count) { return count == 1 ? "" : "s"; }
