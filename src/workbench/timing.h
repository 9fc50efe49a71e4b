/* Timing a trial's models, as a whole and by part, on the executor or on a runtime. Every figure is the least
 * of many runs, since noise only ever adds. */
#pragma once

#include "workbench/trial.h"

/* A segment of the executor's plan, or a node of the runtime's graph. */
typedef struct {
  const char *scheduler;
  const char *ops;             /* "Sigmoid Mul Mul" */
  const char *name;            /* of its last node */
  const mf_node *const *nodes; /* of a segment; NULL on a runtime */
  int node_count;
  bool is_reference; /* it ran on a reference evaluator */
  double seconds;
} mf_timed_part;

typedef struct {
  double seconds;
  MF_VEC(mf_timed_part) parts; /* in running order */
} mf_timed_model;

typedef struct {
  mf_timed_model models[2];
  mf_sample sample; /* the inputs */
  int runs;
} mf_timing;

/* All of *out is in the trial's arena. */
mf_status mf_time_models(mf_model_trial *trial, mf_timing *out, mf_error *err);
/* The share of the parts' time that reference evaluators took. If it is large, the text gets a warning. */
double mf_warn_of_reference(const mf_model_trial *trial, const mf_timed_model *timed, const char *title);

/* From this share on, a time says more about the reference evaluators than about the model. */
#define MF_MISLEADING_SHARE 0.2
