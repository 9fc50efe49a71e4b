#include "script/sandbox/object_pool.h"

#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
enum { CAPACITY = 0 }; /* the sanitizer has to see each block */
#else
enum { CAPACITY = 16 << 20 };
#endif

static size_t class_of(size_t size) { return (size - 1) / MF_OBJECT_GRAIN; }

static bool holds(const mf_object_pool *pool, const void *block) {
  return (uintptr_t)block - (uintptr_t)pool->memory < pool->used;
}

static void *take(mf_object_pool *pool, size_t size) {
  if (size > MF_LARGEST_POOLED) return malloc(size);
  void **spare = &pool->spare[class_of(size)], *block = *spare;
  if (block) {
    *spare = *(void **)block;
    return block;
  }
  size_t rounded = (class_of(size) + 1) * MF_OBJECT_GRAIN;
  if (pool->used + rounded > CAPACITY) return malloc(size);
  if (!pool->memory && !(pool->memory = mf_malloc_large(CAPACITY))) return NULL;
  pool->used += rounded;
  return pool->memory + pool->used - rounded;
}

static void give_back(mf_object_pool *pool, void *block, size_t size) {
  *(void **)block = pool->spare[class_of(size)];
  pool->spare[class_of(size)] = block;
}

void *mf_object_pool_resize(mf_object_pool *pool, void *block, size_t old_size, size_t size) {
  if (!block) return size ? take(pool, size) : NULL;
  if (!holds(pool, block)) {
    if (size) return realloc(block, size);
    free(block);
    return NULL;
  }
  if (size && class_of(size) == class_of(old_size)) return block;
  void *moved = size ? take(pool, size) : NULL;
  if (moved) memcpy(moved, block, size < old_size ? size : old_size);
  if (moved || !size) give_back(pool, block, old_size);
  return moved;
}

void mf_object_pool_free(mf_object_pool *pool) {
  free(pool->memory);
  *pool = (mf_object_pool){0};
}
