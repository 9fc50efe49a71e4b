/* Reporting failures: the message is written where the cause is known, and the status travels up. The means
 * are public, since a host's callbacks fail in the same way. */
#pragma once

#include "moonfuse/basics.h"

#define MF_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
