#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) mf_arena_alloc(arena, 1, size)
#define uthash_free(memory, size) ((void)0)
#include <uthash.h>

struct mf_map_entry {
  void *value;
  UT_hash_handle hh;
  char key[];
};

void *mf_map_get(const mf_map *map, const void *key, size_t size) {
  struct mf_map_entry *entry;
  HASH_FIND(hh, map->entries, key, size, entry);
  return entry ? entry->value : NULL;
}

void **mf_map_slot(mf_map *map, mf_arena *arena, const void *key, size_t size) {
  struct mf_map_entry *entry;
  unsigned hash;
  HASH_VALUE(key, size, hash);
  HASH_FIND_BYHASHVALUE(hh, map->entries, key, size, hash, entry);
  if (entry) return &entry->value;
  entry = mf_arena_alloc(arena, 1, sizeof *entry + size);
  if (!entry) return NULL;
  memcpy(entry->key, key, size);
  HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->entries, entry->key, size, hash, entry);
  UT_hash_table *table = entry->hh.tbl;
  /* uthash by itself waits for a chain of ten, and in a large map each link is a cache miss. */
  int failed = !table;
  if (table && table->num_items > table->num_buckets) HASH_EXPAND_BUCKETS(hh, table, failed);
  return failed ? NULL : &entry->value;
}
