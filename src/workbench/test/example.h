/* Running one of the examples that rule files carry. */
#pragma once

#include "script/rules/ruleset.h"
#include "workbench/text.h"

typedef struct {
  const char *failure; /* NULL if the example passed */
  const char *remark;  /* why its numbers were not compared, or NULL */
  mf_texts details;    /* lines that explain the failure */
} mf_example_verdict;

/* A fault of the example or its rule is a failure of the example. The texts are in the arena. */
mf_example_verdict mf_run_example(mf_arena *arena, mf_ruleset *rules, mf_checker *checker,
                                  const mf_example *example);
