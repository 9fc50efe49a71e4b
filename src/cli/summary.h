/* A rewrite's report, for people. */
#pragma once

#include "rewrite/report.h"

/* What fired, what was rejected or left unchecked and why, the notes, and the nodes before and after. */
void cli_print_summary(const mf_rewrite_report *report);
/* An indented "FILE:LINE: text", and under it the first few nodes. */
void cli_print_finding(const mf_finding *finding);
/* "s" unless the count is 1. */
static inline const char *cli_plural(long long count) { return count == 1 ? "" : "s"; }
