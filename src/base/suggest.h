/* "Did you mean", which is public. */
#pragma once

#include "moonfuse/support.h"
