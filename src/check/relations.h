/* Finds out how a region's axes hang together, from its ops' axis maps and from what its views do. */
#pragma once

#include "check/extents.h"

/* False without memory. */
bool mf_extents_build(mf_arena *arena, const mf_region *region, mf_extents *out);
