/* A rewrite's report as JSON: the one form that the command, the C API and Python all give. */
#pragma once

#include "rewrite/report.h"

#include <jansson.h>

/* Each returns a new reference, or NULL without memory. */

/* Bytes that are not UTF-8, which a model's names may hold and JSON may not, become U+FFFD. */
json_t *mf_json_string(const char *text);
/* docs/command.md gives the layout. */
json_t *mf_json_report(const mf_rewrite_report *report);
