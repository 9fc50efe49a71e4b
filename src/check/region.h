/* A proposal as a small program: the steps of the original, then those of the replacement, over numbered
 * slots. Proposals of one structure give equal regions, whatever their values are called. */
#pragma once

#include "check/check.h"
#include "ops/core/op.h"

enum { MF_NO_SLOT = -1 };

typedef enum {
  MF_SLOT_COMPUTED, /* by a step */
  MF_SLOT_SIZES,    /* from the sizes, through facts.elements */
  MF_SLOT_LITERAL,  /* a scalar or a short list of integers: part of the structure */
  MF_SLOT_WEIGHTS,  /* any other constant: sampled, unless its contents matter */
  MF_SLOT_INPUT     /* sampled */
} mf_slot_source;

/* Where a slot's elements end up, which decides what it makes sense to sample. */
enum {
  MF_FEEDS_ORIGINAL = 1 << 0,
  MF_FEEDS_REPLACEMENT = 1 << 1,
  MF_FEEDS_BOTH = MF_FEEDS_ORIGINAL | MF_FEEDS_REPLACEMENT,
  MF_FEEDS_MASK = 1 << 2,
  MF_FEEDS_NAN_TEST = 1 << 3,
  MF_FEEDS_POSITION = 1 << 4, /* a position or a length, which is never negative */
  MF_FEEDS_DIVISOR = 1 << 5,
  MF_FEEDS_SHAPE = 1 << 6,
  MF_FEEDS_THRESHOLD = 1 << 7 /* Clip, Min, Max or a comparison */
};

typedef struct {
  const mf_value *value;
  mf_slot_source source;
  bool relied_on;
  unsigned feeds; /* set by mf_region_trace */
} mf_slot;

typedef struct {
  const mf_node *node;
  int read_count; /* the node's inputs, then what its subgraphs read */
  int *reads, *writes;
} mf_region_step;

typedef struct {
  int old, with;
} mf_slot_pair;

typedef struct {
  MF_VEC(mf_slot) slots;
  MF_VEC(mf_region_step) steps;
  int original_steps; /* the first so many */
  MF_VEC(mf_slot_pair) pairs;
  double tolerance;
  mf_sizes *sizes;
} mf_region;

/* Finds slots and nodes by id. It is kept from one region to the next and never cleared, since an entry
 * counts only where the list that it points into agrees. A zeroed struct is an empty index. */
typedef struct {
  MF_VEC(int) values, nodes;
  mf_arena arena;
} mf_region_index;

/* False without memory. */
bool mf_region_build(mf_arena *arena, mf_region_index *index, const mf_proposal *proposal, mf_region *out);
/* Fills in each slot's `feeds`. Every step must have an op or a function. */
void mf_region_trace(mf_region *region);

/* Whether every step only moves or casts elements. */
bool mf_region_only_copies(const mf_region *region);

/* Bytes that are equal only for regions that get one verdict, as long as their weights are sampled. */
typedef MF_VEC(char) mf_region_key;
bool mf_region_write_key(mf_arena *arena, const mf_region *region, mf_region_key *key);

static inline const mf_facts *mf_slot_facts(const mf_region *region, int slot) {
  return &region->slots.items[slot].value->facts;
}
static inline const char *mf_slot_name(const mf_region *region, int slot) {
  return region->slots.items[slot].value->name;
}
/* The input that spells out the sizes of the node's outputs, and so must shrink with them; or -1. */
int mf_sizing_input(const mf_node *node);
/* The number in a slot that holds one floating-point constant. */
bool mf_slot_number(const mf_slot *slot, double *out);
/* Whether a slot's own contents are needed even where those of other weights can be sampled. */
bool mf_slot_needs_contents(const mf_slot *slot);
