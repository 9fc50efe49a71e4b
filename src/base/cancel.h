/* The public handle on the flag that the driver, the saver and the executor watch. */
#pragma once

#include "moonfuse/basics.h"

#include <stdatomic.h>

/* NULL for NULL. */
const atomic_bool *mf_cancel_flag(const mf_cancel *cancel);
/* Tells the monitor, which may be NULL, how far a task is. False if the call has been cancelled. */
bool mf_monitor_report(const mf_monitor *monitor, const char *task, uint64_t done, uint64_t total);
