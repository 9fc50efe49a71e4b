/* Storing each constant once. */
#pragma once

#include "ir/edit.h"

/* Turns Constant nodes into initializers, and makes the readers of equal constants read one of them, from a
 * graph that they all see. Initializers that nothing reads go. Functions, which can hold no initializers, are
 * left alone. Adds the number of nodes and initializers that went to *count.
 *
 * Of a weight in another file only a few bytes are read, unless another of its shape has the same there. */
mf_status mf_share_constants(mf_model *model, const char *author, int *count, mf_error *err);
