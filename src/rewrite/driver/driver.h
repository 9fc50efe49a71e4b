/* Runs rules over a model, stage by stage. */
#pragma once

#include "check/check.h"
#include "moonfuse/engine.h"
#include "rewrite/rule.h"

#include <stdatomic.h>

typedef MF_VEC(const mf_rule *) mf_rules;

typedef struct {
  const char *target;
  mf_checker *checker;       /* NULL: rewrites apply unchecked */
  const char *explain;       /* a rule whose matches and misses the report is to list, or NULL */
  const atomic_bool *cancel; /* or NULL */
  mf_strings assume;         /* the assumptions that the user grants */
  bool assumes_all;          /* as in a test of the rules */
  const mf_monitor *monitor; /* hears of each stage; or NULL */
  mf_runtime *runtime;       /* runs, for the checker, the ops that have no evaluator; or NULL */
  /* For whoever chooses the rules: */
  mf_strings skip;
  const char *last_stage; /* or NULL */
  int opset;              /* that the user asks for, or 0 */
} mf_driver_options;

/* The model must be inferred. After a failure it is still a valid graph, but partly rewritten. */
mf_status mf_drive(mf_model *model, const mf_rules *rules, const mf_driver_options *options,
                   mf_rewrite_report *report, mf_error *err);
