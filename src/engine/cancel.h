/* The public handle on the flag that the driver, the saver and the executor watch. */
#pragma once

#include "moonfuse.h"

#include <stdatomic.h>

/* NULL for NULL. */
const atomic_bool *mf_cancel_flag(const mf_cancel *cancel);
