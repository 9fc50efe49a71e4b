#include "moonfuse/basics.h"

const char *mf_version(void) { return MF_VERSION; }
