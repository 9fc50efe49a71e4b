/* Rules that can be reloaded while they are in use: what the C API's engine and Lua's have in common.
 *
 * Any thread may call these at any time, mf_engine_core_free apart. A rewrite keeps the rule set that it
 * started with, so a reload neither waits for it nor disturbs it. Rewrites on one set take turns. */
#pragma once

#include "script/rules/ruleset.h"

typedef struct mf_engine_core mf_engine_core;

/* An engine that has no rules until the first load. NULL without memory. */
mf_engine_core *mf_engine_core_new(void);
void mf_engine_core_free(mf_engine_core *engine); /* accepts NULL */

/* Loads a rule set and puts it in force; after a failure the last good one stays. To reload, load again. */
mf_status mf_engine_core_load(mf_engine_core *engine, const mf_ruleset_options *options, mf_error *err);

/* As mf_ruleset_apply. With `check` and no checker in the options, it uses one that lives with the set. */
mf_status mf_engine_core_rewrite(mf_engine_core *engine, mf_model *model, const mf_driver_options *options,
                                 bool check, mf_rewrite_report *report, mf_error *err);
