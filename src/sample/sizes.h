/* The sizes of a model's made-up inputs. */
#pragma once

#include "sample/roles.h"
#include "sample/sample.h"

typedef struct mf_input_sizes mf_input_sizes; /* a value for each symbol */

mf_status mf_choose_sizes(mf_arena *arena, const mf_model *model, const mf_roles *roles,
                          const mf_sample_options *options, mf_input_sizes **out, mf_error *err);
/* -1 for a size that the inputs' sizes do not settle. */
int64_t mf_input_sizes_value(mf_input_sizes *sizing, mf_dim dim);
/* The length of the model's cache before and after a run; 0 where it has none. */
int64_t mf_input_sizes_past(mf_input_sizes *sizing);
int64_t mf_input_sizes_total(mf_input_sizes *sizing);
