/* The view prover: what a chain of Reshape, Transpose, Expand and the like does to the elements.
 *
 * A view is its output's shape and a list of factors. Counting through the factors, the last one fastest,
 * runs through the output in row-major order, and the offset plus the sum of index * stride is the place in
 * the row-major source. A stride of 0 repeats. With factors of size 1 dropped and neighbours merged where
 * they can be, the list is canonical: two chains move elements alike exactly when their views are equal. */
#pragma once

#include "analysis/view/notation.h"

enum { MF_VIEW_FACTORS = 4 * MF_MAX_RANK };

typedef struct {
  mf_dim size, stride;
} mf_factor;

typedef struct {
  int rank, count;
  mf_dim offset; /* 0 but after a slice */
  mf_dim dims[MF_MAX_RANK];
  mf_factor factors[MF_VIEW_FACTORS];
} mf_view;

/* The nodes that a chain may have besides those with MF_OP_VIEW. */
enum {
  MF_VIEW_SLICES = 1 << 0, /* Slice, Split, and Gather with evenly spaced indices */
  MF_VIEW_REPEATS = 1 << 1 /* Concat of one value with itself, and Gather or Resize that repeats evenly */
};
/* The value before this one in a chain, or NULL. Whether the node does move elements so is settled when the
 * chain is composed. */
mf_value *mf_view_source(const mf_value *value, unsigned also);
/* Where an output of a Slice or Split starts along an axis of its input, and its step. */
bool mf_slice_along(const mf_value *part, int axis, mf_dim *start, int64_t *step);

/* These return false where nothing can be proved: an unknown rank, an empty tensor, sizes that do not factor.
 */

/* The view that changes nothing. */
bool mf_view_start(mf_view *view, mf_sizes *sizes, const mf_facts *source);
/* The view of the chain of such nodes that leads from `source` to `value`. */
bool mf_view_between(mf_view *view, mf_sizes *sizes, const mf_value *source, const mf_value *value);
/* The result of a Concat of parts of one shape, as a view of those parts stacked along a new first axis. */
bool mf_view_of_join(mf_view *view, mf_sizes *sizes, const mf_value *joined);
/* The view that a notation describes, once all its names have sizes. */
bool mf_view_of_fit(mf_view *view, const mf_fit *fit);
/* The same, applied to the result of the view `first`. */
bool mf_view_of_fit_after(mf_view *view, const mf_fit *fit, const mf_view *first);
bool mf_view_equal(const mf_view *a, const mf_view *b);

/* These follow a view with one more step. */

/* The node that gives `result` from its first input. */
bool mf_view_extend(mf_view *view, mf_sizes *sizes, const mf_value *result);
/* Axis i becomes `repeats[i]` copies of axis `sources[i]`, or of nothing where that is negative. An axis that
 * is left out stays at its first index. `repeats` may be NULL. */
bool mf_view_rearrange(mf_view *view, mf_sizes *sizes, int rank, const int64_t *sources,
                       const mf_dim *repeats);
/* `count` indices of an axis, `step` apart. */
bool mf_view_slice(mf_view *view, mf_sizes *sizes, int axis, mf_dim start, mf_dim count, int64_t step);
/* Adds a factor at the fast end, and leaves the shape to the caller. */
bool mf_view_append(mf_view *view, mf_sizes *sizes, mf_factor factor);
void mf_view_set_shape(mf_view *view, int rank, const mf_dim *dims);
/* Whether the view leaves every element of the source in its place, whatever its shape. */
bool mf_view_is_reshape(const mf_view *view);

/* Splits factors so that none spans two output axes: axis i has those from starts[i] up to starts[i + 1]. */
bool mf_view_cut_at_outputs(mf_view *view, mf_sizes *sizes, int starts[MF_MAX_RANK + 1]);
/* Splits factors, where it can, so that none spans two axes of the source. */
void mf_view_cut_at_source(mf_view *view, mf_sizes *sizes, const mf_facts *source);

/* Lists the places of the factors that are no repeats, slowest in the source first. Returns how many, or -1
 * if they do not cover the source. */
int mf_factors_in_source_order(const mf_factor *factors, int count, mf_sizes *sizes, int *order);

/* The view in notation, with the sizes of its names. It borrows names from `like`, which may be NULL. */
const char *mf_view_text(mf_arena *arena, const mf_view *view, mf_sizes *sizes, const mf_facts *source,
                         const mf_fit *like);

/* The notation alone, with the caller's names; NULL if there is none. A name cannot come twice on one side,
 * so `earlier` counts the factors of this size that have a name already. */
typedef const char *mf_size_namer(void *context, mf_dim size, int earlier);
const char *mf_view_notation(mf_arena *arena, const mf_view *view, mf_sizes *sizes, const mf_facts *source,
                             mf_size_namer *name, void *context);

/* The shortest chain that makes a view with no slice: Reshape to `split`, Transpose by `perm`, Tile by
 * `repeats`, and Reshape to the view's shape, less the steps that do nothing. */
typedef struct {
  int rank, length;
  bool splits, transposes, tiles, merges;
  mf_dim split[MF_MAX_RANK], repeats[MF_MAX_RANK];
  int64_t perm[MF_MAX_RANK];
} mf_view_plan;
bool mf_view_plan_of(mf_view_plan *plan, const mf_view *view, mf_sizes *sizes, const mf_facts *source);
