/* What a value stands for, judged from the ops that its elements reach. That decides how it is sampled. */
#pragma once

#include "ir/graph.h"

/* Where a value's elements end up. */
enum {
  MF_FEEDS_MASK = 1 << 0,      /* an attention mask or bias */
  MF_FEEDS_FLAGS = 1 << 1,     /* only tells 0 from 1, as in `1 - mask` or a Cast to bool */
  MF_FEEDS_PENALTY = 1 << 2,   /* a factor so large that it turns 0 and 1 into a mask */
  MF_FEEDS_NAN_TEST = 1 << 3,  /* IsNaN or IsInf */
  MF_FEEDS_NATURAL = 1 << 4,   /* a position or a length, which is never negative */
  MF_FEEDS_POSITION = 1 << 5,  /* a rotary embedding, or its frequencies */
  MF_FEEDS_INDEX = 1 << 6,     /* picks rows of tables */
  MF_FEEDS_DIVISOR = 1 << 7,   /* or an exponent */
  MF_FEEDS_POSITIVE = 1 << 8,  /* a root or a logarithm */
  MF_FEEDS_THRESHOLD = 1 << 9, /* Clip, Min, Max or a comparison */
  MF_FEEDS_SHAPE = 1 << 10,    /* sizes, axes, bounds or a number of turns */
  MF_FEEDS_LAST_KEY = 1 << 11,
  MF_FEEDS_KEY_COUNT = 1 << 12
};

/* The value plus `offset` indexes that axis of `table`. */
typedef struct {
  const mf_value *table;
  int axis;
  int64_t offset;
} mf_lookup;

/* An input of a node that gives it sizes, axes or bounds. */
typedef struct {
  const mf_node *node; /* NULL for none */
  int input;
} mf_operand;

typedef struct {
  unsigned feeds;
  MF_VEC(mf_lookup) lookups;
  mf_operand operand; /* the first that is this value, or a cast or a reshaping of it */
} mf_role;

/* Start one as `mf_roles roles = {.arena = ...}`. A shortage of memory shows in the arena. */
typedef struct {
  mf_arena *arena;
  mf_map by_value;
} mf_roles;

/* Works out the roles of a node's inputs from those of its outputs, so nodes must come last first. The node
 * need not be linked. Its subgraphs, or the function that it calls, are traced too. */
void mf_roles_trace(mf_roles *roles, const mf_node *node);
void mf_roles_trace_graph(mf_roles *roles, const mf_graph *graph);
mf_role mf_role_of(const mf_roles *roles, const mf_value *value);

/* The number in a constant of one element. NULL has none. */
bool mf_scalar_of(const mf_value *value, double *out);
