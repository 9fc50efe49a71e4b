/* Memory for a VM's small objects. Rules make and drop them by the hundred thousand, which costs the C
 * library more than it costs Lua to run them. The pool has a fixed size, and what does not fit comes from
 * malloc. */
#pragma once

#include <stddef.h>

enum { MF_OBJECT_GRAIN = 16, MF_LARGEST_POOLED = 512 };

/* Zeroed, it is empty and ready. */
typedef struct {
  char *memory;
  size_t used;
  void *spare[MF_LARGEST_POOLED / MF_OBJECT_GRAIN]; /* a list of freed blocks for each size */
} mf_object_pool;

/* As realloc, for a block of `old_size` bytes or NULL. A size of 0 frees the block. */
void *mf_object_pool_resize(mf_object_pool *pool, void *block, size_t old_size, size_t size);
void mf_object_pool_free(mf_object_pool *pool);
