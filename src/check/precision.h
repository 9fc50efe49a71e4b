/* Trials in the model's own precision, on values with the offsets and magnitudes that real activations have.
 */
#pragma once

#include "check/runner.h"

/* The region has passed in float64. A rejection here is final. */
mf_status mf_try_own_precision(mf_runner *r, mf_error *err);
