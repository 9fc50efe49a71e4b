/* Holds a rule against all of the model's own weights. Shrunk axes show only a corner of them, and the whole
 * may not fit in memory as float64, so they are cut along one axis into tiles, with a trial for each. */
#pragma once

#include "check/runner.h"

/* Whether the replacement computes new weights from the model's, rather than only moving them. */
bool mf_region_computes_weights(const mf_region *region);
/* `base` with all the weights whole but for their first tile, of about `work`. It has no tile if they are
 * small, or have no axis that can be cut. */
mf_shrinking mf_first_tile(mf_runner *r, mf_shrinking base, double work);
/* For a region that has passed under `base`. `is_generic`: it did so with sampled weights, so it holds for
 * any that keep within their types' range. Without tiles, more than `most_work` is not tried. */
mf_status mf_try_all_weights(mf_runner *r, mf_shrinking base, bool is_generic, double most_work,
                             mf_error *err);
