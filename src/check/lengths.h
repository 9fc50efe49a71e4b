/* Trials with axes long enough to pass a region's cutoffs. */
#pragma once

#include "check/runner.h"

/* The region has passed at the usual sizes. A rejection here is final. */
mf_status mf_try_long_axes(mf_runner *r, mf_error *err);
