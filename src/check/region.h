/* A proposal as a small program: the steps of the original, then those of the replacement, over numbered
 * slots. Proposals of one structure give equal regions, whatever their values are called. */
#pragma once

#include "check/check.h"
#include "ops/core/op.h"
#include "sample/roles.h"

enum { MF_NO_SLOT = -1 };

typedef enum {
  MF_SLOT_COMPUTED, /* by a step */
  MF_SLOT_SIZES,    /* from the sizes, through facts.elements */
  MF_SLOT_LITERAL,  /* a scalar or a short list of integers: part of the structure */
  MF_SLOT_WEIGHTS,  /* any other constant: sampled, unless its contents matter */
  MF_SLOT_INPUT     /* sampled */
} mf_slot_source;

enum { MF_ORIGINAL = 1 << 0, MF_REPLACEMENT = 1 << 1, MF_BOTH_SIDES = MF_ORIGINAL | MF_REPLACEMENT };

typedef struct {
  const mf_value *value;
  mf_slot_source source;
  bool relied_on;
  /* Set by mf_region_trace. */
  unsigned sides;   /* that depend on it */
  bool is_constant; /* it follows from constants alone, so it would be folded */
  bool has_weights; /* it is weights, or is computed from them */
  mf_role role;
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
  mf_assumptions assumed;
  double tolerance;
  mf_sizes *sizes;
  mf_runtime *runtime; /* set only if a step needs it */
} mf_region;

/* Finds slots and nodes by id. It is kept from one region to the next and never cleared, since an entry
 * counts only where the list that it points into agrees. A zeroed struct is an empty index. */
typedef struct {
  MF_VEC(int) values, nodes;
  mf_arena arena;
} mf_region_index;

/* False without memory. */
bool mf_region_build(mf_arena *arena, mf_region_index *index, const mf_proposal *proposal, mf_region *out);
/* Fills in the rest of each slot. A shortage of memory shows in the arena. */
void mf_region_trace(mf_arena *arena, mf_region *region);
/* MF_NO_SLOT if the region has none for the value. */
int mf_region_slot_of(const mf_region *region, const mf_value *value);

/* Whether the step has no evaluator, and runs on the region's runtime instead. */
bool mf_step_needs_runtime(const mf_region_step *step);

/* Whether every step only moves or casts elements. */
bool mf_region_only_copies(const mf_region *region);
/* Whether any of its inputs or weights holds integers. */
bool mf_region_has_integer_inputs(const mf_region *region);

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
/* Whether the step is one by which the replacement computes new weights, rather than only moving them. */
bool mf_step_computes_weights(const mf_region *region, const mf_region_step *step);
/* The floating-point type with the fewest digits that a step computes in; float64 if there is none. */
mf_type mf_region_coarsest_type(const mf_region *region);
/* Whether a slot's own contents are needed even where those of other weights can be sampled. */
bool mf_slot_needs_contents(const mf_slot *slot);
/* Whether it is drawn in place of a heavy op's result, from which something that a rule relied on is
 * computed. */
bool mf_slot_stands_for_product(const mf_slot *slot);
