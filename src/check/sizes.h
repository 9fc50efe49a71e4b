/* Small sizes for a region: a value for each symbol, and less than the model's for its fixed axes. */
#pragma once

#include "check/extents.h"

/* A part of one extent of the weights: `size` positions from `start` on. */
typedef struct {
  int extent; /* a leaf; 0 for none */
  int64_t start, size;
} mf_tile;

/* Which fixed sizes stay as the model has them. Of the others, equal ones stay equal and larger ones larger.
 */
typedef struct {
  mf_hold held;         /* those held at least this firmly */
  int64_t opaque_upto;  /* opaque ones up to this size, even if they are not */
  int64_t all_upto;     /* all up to this size */
  int64_t size;         /* all of this size */
  int extent;           /* this one; 0 for none */
  int64_t weights_upto; /* those of weights whose contents matter, and that have up to this many elements */
  bool summed;          /* those that an op sums along */
  bool aligned;         /* multiples of 8 shrink to multiples of 8 */
  bool scaled;          /* rigid ones shrink after all, in proportion, with the positions along them */
  mf_tile tile;         /* comes before all of the above */
} mf_shrinking;

/* A size that can be chosen: a free symbol, an unknown extent, or all leaves of one fixed size. */
typedef struct {
  const mf_symbol *symbol;
  int extent;    /* of an unknown size; otherwise 0 */
  int64_t fixed; /* the model's size; otherwise 0 */
  bool can_be_empty, is_summed;
  int64_t size;
} mf_size_variable;

/* The free variables get the sizes first, first + step and so on. Then those that are `chosen` get `size`. */
typedef struct {
  int64_t first, step;
  bool other; /* in falling order, and fixed sizes shrink to other sizes, lest the first be a lucky one */
  uint64_t chosen; /* bit i: variable i */
  int64_t size;
} mf_size_pattern;

/* Later variables cannot be chosen. */
enum { MF_MOST_CHOSEN = 64 };

typedef struct {
  mf_extents extents;
  MF_VEC(mf_size_variable) variables; /* the free ones, then the fixed ones in rising order */
  int free_count;
  MF_VEC(const mf_symbol *) derived;
  MF_VEC(mf_dim) strided; /* the sizes of leaves that hold a quotient, as behind a strided convolution */
  mf_shrinking shrinking;
  int64_t unit;   /* what counts as 8 where rigid sizes are scaled; otherwise 0 */
  bool *kept;     /* by extent */
  int64_t *sizes; /* by extent, after mf_sizing_choose */
} mf_sizing;

/* False without memory. */
bool mf_sizing_init(mf_arena *arena, const mf_region *region, mf_sizing *out);
void mf_sizing_shrink(mf_sizing *sizing, mf_shrinking shrinking);
/* Gives every extent a size, departing from the pattern where the original needs that. False if a size of
 * the original then comes out negative, or its axes cannot be made to agree. */
bool mf_sizing_choose(mf_sizing *sizing, mf_size_pattern pattern);

/* The rest is about the sizes last chosen. */

static inline int64_t mf_sizing_axis(const mf_sizing *sizing, int slot, int axis) {
  return sizing->sizes[mf_extent_at(&sizing->extents, slot, axis)];
}
/* What becomes of an integer that the region computes with. False if it cannot be evaluated. */
bool mf_sizing_element(const mf_sizing *sizing, mf_dim element, int64_t *out);
/* The position in the model's own axis for which a position of shrunk extent `index` stands. */
int64_t mf_sizing_origin(const mf_sizing *s, int index, int64_t position);
/* Whether the extent has the model's own fixed size. */
bool mf_sizing_is_whole(const mf_sizing *s, int index);
/* Roughly how many elements one run of the region touches. */
double mf_sizing_work(const mf_sizing *sizing);
/* False if the rest of the model is known not to run at these sizes. */
bool mf_sizing_is_possible(const mf_sizing *sizing);
/* Whether an axis is empty that need not be. */
bool mf_sizing_has_empty(const mf_sizing *sizing);
/* Whether any fixed size is less than the model's. */
bool mf_sizing_is_shrunk(const mf_sizing *sizing);
