/* What a model is made of, before and after a rewrite. */
#pragma once

#include "ir/graph.h"

enum { MF_BEFORE, MF_AFTER };

typedef struct {
  const char *name; /* with its domain, unless that is the standard one */
  int counts[2];
} mf_op_count;

/* A zeroed struct has counted nothing. */
typedef struct {
  MF_VEC(mf_op_count *) ops; /* after the second count, those that changed most come first */
  mf_map op_named;
  uint64_t weight_bytes[2];
} mf_census;

/* Counts the nodes that mf_model_node_count does. A lack of memory shows in the arena. */
void mf_census_take(mf_census *census, mf_arena *arena, const mf_model *model, int when);
