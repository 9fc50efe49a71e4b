/* Trying a rule on graphs that are made from its own pattern. */
#pragma once

#include "script/rules/ruleset.h"
#include "workbench/text.h"

typedef struct {
  int applied;         /* the graphs to which the rule was applied, and passed its check */
  mf_texts types;      /* of those graphs */
  const char *failure; /* a counterexample, or the rule's own error; NULL if there is none */
  const char *graph;   /* the one that it failed on */
  const char *remark;  /* a type for which rewrites are rejected, or why none could be checked; or NULL */
} mf_generated_verdict;

/* An exact rule fails if it gives other numbers in float32. Other rejections are remarks, since many useful
 * rules leave an odd rank or type to the check; but a rule with no example fails if all its rewrites are
 * rejected. The texts are in the arena. */
mf_generated_verdict mf_try_generated(mf_arena *arena, mf_ruleset *rules, mf_checker *checker,
                                      const mf_users_rule *rule);
