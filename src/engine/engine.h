/* An engine: rules that can be reloaded while they are in use, and what the host set for them.
 *
 * A call keeps the rule set that it started with, so a reload neither waits for it nor disturbs it. Calls on
 * one set take turns. */
#pragma once

#include "base/lock.h"
#include "script/rules/ruleset.h"

struct mf_engine {
  mf_lock lock; /* guards `rules`, which is all that changes once the engine is made */
  struct mf_shared_rules *rules;
  mf_ruleset_options rule_options; /* but for the sources, which each load brings */
  mf_arena arena;
  mf_host_ops host_ops;
  int threads;
};

typedef mf_status mf_rules_user(void *context, mf_ruleset *rules, mf_checker *checker, mf_error *err);

/* Waits for a turn at the rules that are in force, and calls `use` with them. `cancel` may be NULL. */
mf_status mf_engine_use_rules(mf_engine *engine, const mf_cancel *cancel, mf_rules_user *use, void *context,
                              mf_error *err);
