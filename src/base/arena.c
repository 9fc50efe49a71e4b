#include "base/arena.h"

#include <limits.h>
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
  ALIGNMENT = 16,
  FIRST_BLOCK = 4096,
  LARGEST_BLOCK = 16 << 20,
  OWN_BLOCK = 1 << 20,
  HUGE_PAGE = 2 << 20
};

struct mf_arena_block {
  struct mf_arena_block *next;
  size_t size;
  _Alignas(ALIGNMENT) char bytes[];
};

static void *fail(mf_arena *arena) {
  arena->failed = true;
  return NULL;
}

void *mf_malloc_large(size_t size) {
  char *memory = malloc(size);
  size_t before = -(uintptr_t)memory % HUGE_PAGE;
  if (memory && size >= before + HUGE_PAGE)
    madvise(memory + before, (size - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memory;
}

static struct mf_arena_block *add_block(mf_arena *arena, struct mf_arena_block **link, size_t size) {
  struct mf_arena_block *block = mf_malloc_large(sizeof *block + size);
  if (!block) return fail(arena);
  *block = (struct mf_arena_block){.next = *link, .size = size};
  ASAN_POISON_MEMORY_REGION(block->bytes, size);
  return *link = block;
}

static void *hand_out(mf_arena *arena, char *memory, size_t bytes, size_t padded) {
  (void)bytes;
  arena->size += padded;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  return memory;
}

/* Not inlined, so that the usual case has no registers to save. */
__attribute__((noinline)) static void *take_from_new_block(mf_arena *arena, size_t bytes, size_t padded) {
  if (arena->next && padded > OWN_BLOCK) { /* a block of its own, behind the one in use */
    struct mf_arena_block *block = add_block(arena, &arena->blocks->next, padded);
    return block ? hand_out(arena, block->bytes, bytes, padded) : NULL;
  }
  size_t usual = arena->size < OWN_BLOCK ? arena->size + FIRST_BLOCK : LARGEST_BLOCK;
  struct mf_arena_block *block = add_block(arena, &arena->blocks, padded > usual ? padded : usual);
  if (!block) return NULL;
  arena->next = block->bytes + padded;
  arena->end = block->bytes + block->size;
  return hand_out(arena, block->bytes, bytes, padded);
}

void *mf_arena_take(mf_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) return fail(arena);
  size_t padded = bytes ? (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1) : ALIGNMENT;
  char *memory = arena->next;
  if (!memory || padded > (size_t)(arena->end - memory)) return take_from_new_block(arena, bytes, padded);
  arena->next += padded;
  return hand_out(arena, memory, bytes, padded);
}

void *mf_arena_alloc(mf_arena *arena, size_t count, size_t size) {
  void *memory = mf_arena_take(arena, count, size);
  return memory ? memset(memory, 0, count * size) : NULL;
}

void *mf_arena_copy(mf_arena *arena, const void *items, size_t count, size_t size) {
  void *memory = mf_arena_take(arena, count, size);
  return memory && count && size ? memcpy(memory, items, count * size) : memory;
}

char *mf_arena_string(mf_arena *arena, const char *text) {
  return mf_arena_copy(arena, text, strlen(text) + 1, 1);
}

char *mf_arena_printf(mf_arena *arena, const char *format, ...) {
  char usual[256];
  va_list args;
  va_start(args, format);
  size_t size = (size_t)vsnprintf(usual, sizeof usual, format, args) + 1;
  va_end(args);
  if (size <= sizeof usual) return mf_arena_copy(arena, usual, size, 1);
  char *text = mf_arena_take(arena, size, 1);
  if (!text) return NULL;
  va_start(args, format);
  vsnprintf(text, size, format, args);
  va_end(args);
  return text;
}

static void free_blocks(struct mf_arena_block *block) {
  while (block) {
    struct mf_arena_block *next = block->next;
    free(block);
    block = next;
  }
}

void mf_arena_reset(mf_arena *arena) {
  struct mf_arena_block *kept = arena->blocks;
  arena->failed = false;
  if (!kept) return;
  free_blocks(kept->next);
  kept->next = NULL;
  ASAN_POISON_MEMORY_REGION(kept->bytes, kept->size);
  arena->next = kept->bytes;
  arena->size = 0;
}

void mf_arena_free(mf_arena *arena) {
  free_blocks(arena->blocks);
  *arena = (mf_arena){0};
}

bool mf_vec_grow(mf_arena *arena, void *items, int *capacity, size_t size) {
  if (*capacity > INT_MAX / 2) return fail(arena) != NULL;
  int larger = *capacity ? 2 * *capacity : 4;
  void *old;
  void *grown = mf_arena_take(arena, (size_t)larger, size);
  if (!grown) return false;
  memcpy(&old, items, sizeof old);
  if (*capacity) memcpy(grown, old, (size_t)*capacity * size);
  memcpy(items, &grown, sizeof grown);
  *capacity = larger;
  return true;
}
