/* Running one of the examples that rule files carry. */
#pragma once

#include "cli/command.h"
#include "script/rules/ruleset.h"

typedef struct {
  const char *failure; /* NULL if the example passed */
  const char *remark;  /* why its numbers were not compared, or NULL */
  cli_strings details; /* lines that explain the failure */
} cli_verdict;

/* A fault of the example or its rule is a failure of the example. The texts are in the arena. */
cli_verdict cli_run_example(mf_arena *arena, mf_ruleset *rules, mf_checker *checker,
                            const mf_example *example);
