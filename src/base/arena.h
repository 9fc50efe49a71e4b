/* Arenas, and growable arrays that live in them. All that an arena hands out dies with it. */
#pragma once

#include "base/error.h"

/* A zeroed struct is an empty arena. */
typedef struct {
  struct mf_arena_block *blocks;
  char *next, *end;
  size_t size; /* bytes handed out */
  /* Stays set once an allocation has failed, so that code which can carry on with less (a size that
   * becomes unknown, a missing explanation) is tested once, where its work ends. */
  bool failed;
} mf_arena;

/* Zeroed memory, aligned for any scalar, or NULL. A count of 0 is fine. */
void *mf_arena_alloc(mf_arena *arena, size_t count, size_t size);
#define MF_NEW(arena, type, count) ((type *)mf_arena_alloc(arena, (size_t)(count), sizeof(type)))
/* The same, not zeroed. */
void *mf_arena_take(mf_arena *arena, size_t count, size_t size);
void *mf_arena_copy(mf_arena *arena, const void *items, size_t count, size_t size);
char *mf_arena_string(mf_arena *arena, const char *text);
char *mf_arena_printf(mf_arena *arena, const char *format, ...) MF_PRINTF(2, 3);
/* Drops all allocations but keeps the newest block, for scratch space in a loop. */
void mf_arena_reset(mf_arena *arena);
void mf_arena_free(mf_arena *arena);
/* malloc, asking for huge pages: faults on small ones would take much of the time of loading a model. */
void *mf_malloc_large(size_t size);

/* A zeroed struct is an empty array. */
#define MF_VEC(type)                                                                                         \
  struct {                                                                                                   \
    type *items;                                                                                             \
    int count, capacity;                                                                                     \
  }
typedef MF_VEC(const char *) mf_texts;
bool mf_vec_grow(mf_arena *arena, void *items, int *capacity, size_t size);
/* Appends an item; false when memory runs out. */
#define MF_PUSH(arena, vec, ...)                                                                             \
  (((vec)->count < (vec)->capacity ||                                                                        \
    mf_vec_grow(arena, &(vec)->items, &(vec)->capacity, sizeof(__typeof__(*(vec)->items)))) &&               \
   ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))
/* Declares `item` as a pointer to each element in turn. The array must not grow meanwhile. */
#define MF_EACH(item, vec)                                                                                   \
  for (__typeof__((vec)->items + 0) item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
