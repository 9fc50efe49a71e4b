/* What to fuse next: costs.c says what each node and value costs, candidates.c finds regions that waste some
 * of that, and suggest.c ranks them and writes a rule for each. */
#pragma once

#include "workbench/text.h"
#include "workbench/timing.h"

typedef struct {
  mf_arena *arena;
  mf_model *model;
  double *bytes;   /* by value id, at the sizes that were timed; 0 where that is not known */
  double *seconds; /* by node id */
  int *pass;       /* by node id: the part of the run that computed it, from 1; 0 if none did */
  double total_seconds;
} mf_costs;

/* A lack of memory shows in the arena. */
mf_costs mf_costs_of(mf_arena *arena, mf_model *model, const mf_timing *timing);

/* Some nodes of the main graph that one op could stand for. */
typedef struct {
  const char *kind;   /* "fusion", "expanded", "dropped" or "intermediate" */
  const char *advice; /* what is wasted there */
  mf_nodes nodes;     /* in running order */
  mf_values inputs, results;
  double seconds, bytes; /* that it takes and moves now */
  double gain;           /* the most seconds that could be saved */
} mf_candidate;
typedef MF_VEC(mf_candidate) mf_candidates;

mf_candidates mf_find_candidates(const mf_costs *costs);
