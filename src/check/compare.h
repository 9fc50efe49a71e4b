/* Decides whether the results of a trial's two sides differ by more than rounding explains. */
#pragma once

#include "check/trial.h"

/* Both sides have run. */
mf_status mf_trial_compare(mf_trial *trial, mf_arena *scratch, mf_trial_outcome *out, mf_error *err);
