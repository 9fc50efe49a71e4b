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

/* A rejection in float32 is a failure. In another type it is a remark, since a rule that leaves such graphs
 * to the check is common, and safe. The texts are in the arena. */
mf_generated_verdict mf_try_generated(mf_arena *arena, mf_ruleset *rules, mf_checker *checker,
                                      const mf_users_rule *rule);
