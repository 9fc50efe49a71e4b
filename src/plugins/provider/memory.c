#include "memory.h"

typedef struct block {
  struct block *next;
  max_align_t data[];
} block;

OrtStatus *out_of_memory(const OrtApi *api) { return api->CreateStatus(ORT_FAIL, "moonfuse: out of memory"); }

OrtStatus *allocate(memory *from, size_t count, size_t size, void *out) {
  block *made = calloc(1, sizeof *made + count * size);
  if (!made) return out_of_memory(from->api);
  made->next = from->blocks;
  from->blocks = made;
  void *data = made->data;
  memcpy(out, &data, sizeof data);
  return NULL;
}

OrtStatus *copy_text(memory *from, const char *text, const char **out) {
  char *copy = NULL;
  TRY(ALLOCATE(from, strlen(text) + 1, copy));
  *out = copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
  return NULL;
}

void memory_free(memory *all) {
  for (block *next; all->blocks; all->blocks = next) {
    next = all->blocks->next;
    free(all->blocks);
  }
}
