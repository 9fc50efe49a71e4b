#include "exec/buffers.h"

#include "kernels/cache_line.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, CLASSES_PER_DOUBLING = 4 };

/* 256, 320, 384, 448, 512, 640 ... bytes: at most a fifth is wasted. */
static size_t class_size(int size_class) {
  return (size_t)MF_CACHE_LINE * (size_t)(CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING)
         << size_class / CLASSES_PER_DOUBLING;
}

static int class_for(size_t size) {
  int size_class = 0;
  while (class_size(size_class + CLASSES_PER_DOUBLING) < size) size_class += CLASSES_PER_DOUBLING;
  while (class_size(size_class) < size) size_class++;
  return size_class;
}

static mf_buffer *add_buffer(mf_buffers *buffers, int size_class) {
  size_t size = class_size(size_class);
  mf_buffer *buffer = malloc(sizeof *buffer);
  void *data;
  if (!buffer || posix_memalign(&data, size < HUGE_PAGE ? MF_CACHE_LINE : HUGE_PAGE, size) != 0) {
    free(buffer);
    return NULL;
  }
  /* Page faults are much of a first run. This is only advice, so its result does not matter. */
  if (size >= HUGE_PAGE) (void)madvise(data, size, MADV_HUGEPAGE);
  *buffer = (mf_buffer){.data = data, .size = size, .size_class = size_class, .next = buffers->all};
  ASAN_POISON_MEMORY_REGION(data, size);
  return buffers->all = buffer;
}

mf_buffer *mf_buffers_take(mf_buffers *buffers, size_t size) {
  if (size > PTRDIFF_MAX / 4) return NULL;
  int fit = class_for(size), found = fit;
  while (!buffers->idle[found] && found < fit + CLASSES_PER_DOUBLING) found++;
  mf_buffer *buffer = buffers->idle[found];
  if (buffer)
    buffers->idle[found] = buffer->next_idle;
  else if (!(buffer = add_buffer(buffers, fit)))
    return NULL;
  buffer->holders = 1;
  ASAN_UNPOISON_MEMORY_REGION(buffer->data, size);
  return buffer;
}

void mf_buffer_hold(mf_buffer *buffer) {
  if (buffer) buffer->holders++;
}

void mf_buffers_release(mf_buffers *buffers, mf_buffer *buffer) {
  if (!buffer || --buffer->holders > 0) return;
  ASAN_POISON_MEMORY_REGION(buffer->data, buffer->size);
  buffer->used = true;
  buffer->next_idle = buffers->idle[buffer->size_class];
  buffers->idle[buffer->size_class] = buffer;
}

static void unlink_and_free(mf_buffer **link) {
  mf_buffer *buffer = *link;
  *link = buffer->next;
  free(buffer->data);
  free(buffer);
}

static bool is_stale(const mf_buffer *buffer) { return buffer->holders == 0 && !buffer->used; }

void mf_buffers_trim(mf_buffers *buffers) {
  for (const mf_buffer *buffer = buffers->all; buffer; buffer = buffer->next) {
    if (!is_stale(buffer)) continue;
    mf_buffer **link = &buffers->idle[buffer->size_class];
    while (*link && (*link)->used) link = &(*link)->next_idle;
    *link = NULL; /* the latest come first, so all the rest are stale */
  }
  for (mf_buffer **link = &buffers->all; *link;) {
    if (is_stale(*link)) {
      unlink_and_free(link);
      continue;
    }
    (*link)->used = false;
    link = &(*link)->next;
  }
}

void mf_buffers_free(mf_buffers *buffers) {
  while (buffers->all) unlink_and_free(&buffers->all);
  *buffers = (mf_buffers){0};
}
