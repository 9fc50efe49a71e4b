/* The state of one run of the rules, shared by the driver and by those who explain it. */
#pragma once

#include "rewrite/driver/apply.h"
#include "rewrite/driver/driver.h"
#include "rewrite/driver/worklist.h"

/* A match whose replacement could not be built. */
typedef struct {
  const mf_node *root;
  const char *label, *why;
  int line;
} mf_unbuilt;

typedef struct {
  const mf_rule *rule;
  mf_rule_outcome outcome;
  mf_subscription subscription;
  const char *author; /* its name in the model's arena, from its first match on */
  bool has_run;       /* of a pass, which runs once */
  int last_applied;   /* when, counted in rewrites */
  MF_VEC(mf_unbuilt) unbuilt;
} mf_active_rule;

/* The nearest miss at each node. */
typedef struct {
  mf_map by_id;
  MF_VEC(struct mf_near_miss *) all;
} mf_miss_table;

typedef struct mf_run mf_run;
struct mf_run {
  mf_model *model;
  const mf_driver_options *options;
  mf_rewrite_report *report;
  mf_error *err;
  mf_arena arena, scratch;
  MF_VEC(mf_active_rule) rules; /* by stage */
  mf_worklist worklist;
  mf_build_cache cache;
  mf_reliance reliance;
  int guarded_sizes;
  mf_match match;

  mf_active_rule *current;
  mf_application application;
  mf_fate fate;   /* of the latest search */
  mf_map remarks; /* what the report has said, by kind, rule and node */
  int rewrites;   /* so far */
  int64_t most_rewrites, most_nodes;

  mf_active_rule *explained; /* or NULL */
  mf_miss_table by_root, by_expected;
  const char *surveyed_op; /* while misses are collected for the nodes of an expected op */
};

/* Tries a rule at a node. The outcome is in run->fate. */
mf_status mf_run_try(mf_run *run, mf_active_rule *rule, mf_node *node);

/* ---- explain.c ---- */

/* The listener for the rule being explained, and for surveys. */
void mf_run_hear_miss(mf_match *match, const mf_miss *miss, void *context);
void mf_run_hear_match(mf_run *run, const char *root_label, const char *result);
/* Notes where the rule being explained would match now, to see later who took those nodes. */
mf_status mf_run_probe(mf_run *run);
/* Says why each node that a rule of this stage expected to take is still there. */
mf_status mf_run_survey(mf_run *run, mf_stage stage);
void mf_run_report_misses(mf_run *run);
