/* Filling the library's structs of settings from dicts, whose keys are the names of the fields. */
#pragma once

#include "native.h"

/* Each zeroes *out first. What it points to lasts as long as the dict and `keeper`. False with an exception
 * set. */
bool read_engine_options(PyObject *dict, PyObject *keeper, mf_engine_options *out);
bool read_rewrite_settings(PyObject *dict, PyObject *keeper, mf_rewrite_settings *out);
bool read_trial_settings(PyObject *dict, PyObject *keeper, mf_trial_settings *out);
bool read_show_settings(PyObject *dict, PyObject *keeper, mf_show_settings *out);
