/* Learning about sizes, for shape inference: equalities, which replace a symbol, and bounds.
 *
 * A symbol gives way only to older symbols or to sizes of the model's inputs, so replacement never goes in a
 * circle. Sizes made before a lesson stay true, but compare equal only once they are resolved. */
#pragma once

#include "ir/dim.h"

/* Forgets all lessons. The symbols that exist now are taken for the sizes of the model's inputs. */
void mf_sizes_restart(mf_sizes *sizes);

/* These keep what they can express, which may be nothing. */
void mf_sizes_learn_equal(mf_sizes *sizes, mf_dim a, mf_dim b);
void mf_sizes_learn_at_most(mf_sizes *sizes, mf_dim a, mf_dim b);
void mf_sizes_learn_multiple(mf_sizes *sizes, mf_dim a, int64_t divisor);

/* The same size, without the symbols that have been replaced. */
mf_dim mf_dim_resolve(mf_sizes *sizes, mf_dim d);
/* False if mf_dim_resolve has never had anything to replace. */
bool mf_sizes_have_equalities(const mf_sizes *sizes);

/* A moment in the table's life. */
typedef struct {
  int lessons, symbols, frozen;
} mf_sizes_mark;

mf_sizes_mark mf_sizes_now(const mf_sizes *sizes);
/* Starts on code that may not run. Until it is forgotten, the free symbols from before stay as they are. */
mf_sizes_mark mf_sizes_suppose(mf_sizes *sizes);
void mf_sizes_forget(mf_sizes *sizes, mf_sizes_mark since);
/* Whether a lesson since then may improve on sizes that were worked out before. */
bool mf_sizes_learnt_of_past(const mf_sizes *sizes, mf_sizes_mark since);
/* Whether the size depends on a free symbol that was made since then. */
bool mf_dim_is_newer(mf_dim d, mf_sizes_mark than);
