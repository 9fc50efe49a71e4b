/* A rewrite's report as JSON: the one form that the command, the C API and Python all give. */
#pragma once

#include "engine/result.h"

/* Each returns a new reference, or NULL without memory. */

/* Bytes that are not UTF-8, which a model's names may hold and JSON may not, become U+FFFD. NULL gives
 * NULL, which json_pack leaves out for "o*". */
json_t *mf_json_string(const char *text);
/* These take both their arguments, of which either may be NULL, and return the first. As json_pack does the
 * same, a failed allocation travels up without a test at each step. */
json_t *mf_json_append(json_t *array, json_t *item);
json_t *mf_json_set(json_t *object, const char *name, json_t *value);
/* docs/command.md gives the layout. */
json_t *mf_json_report(const mf_whole_result *rewrite);
