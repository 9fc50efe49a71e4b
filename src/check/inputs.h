/* The inputs of a trial: constants, numbers that follow from the sizes, and samples that suit their roles. */
#pragma once

#include "check/trial.h"

/* Gives a tensor to each slot that no step computes. */
mf_status mf_trial_sample(mf_trial *trial, mf_error *err);
/* "batch=2, seq=3; x [2,3,4], w [4]; values of magnitude 1", in the trial's arena. NULL without memory. */
const char *mf_trial_describe_inputs(const mf_trial *trial);
