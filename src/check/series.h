/* The series of trials by which a region is judged at one degree of shrinking. */
#pragma once

#include "check/runner.h"

/* Applies the shrinking, and gives the work of one trial at the sizes that a series starts with; infinite if
 * there are none. */
double mf_series_work(mf_sizing *sizing, mf_shrinking shrinking);
/* Starts with the runner's suspect, and passes nothing if that is more than twice `most_work`. A `brief`
 * series is for a structure that has passed before, with other weights. */
mf_status mf_series_run(mf_runner *r, double most_work, bool brief, mf_error *err);
