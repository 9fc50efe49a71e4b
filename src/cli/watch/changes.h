/* What changed from one run of the rules to the next. */
#pragma once

#include "rewrite/report.h"

#include <jansson.h>

/* The counts that moved, the findings that are new, and the nodes. */
void cli_print_changes(const mf_rewrite_report *last, const mf_rewrite_report *now);
/* {"nodes": N, "rules": {NAME: {"applied": N, ...}}}, all as differences. NULL without memory. */
json_t *cli_changes_json(const mf_rewrite_report *last, const mf_rewrite_report *now);
