/* A hash map from bytes to pointers, on uthash, that lives in an arena. */
#pragma once

#include "base/arena.h"

/* A zeroed struct is an empty map. */
typedef struct {
  struct mf_map_entry *entries;
} mf_map;

/* The pointer stored under a key, or NULL. */
void *mf_map_get(const mf_map *map, const void *key, size_t size);
/* The place of a key's pointer, made (holding NULL) if need be. Copies the key; NULL without memory. */
void **mf_map_slot(mf_map *map, mf_arena *arena, const void *key, size_t size);
