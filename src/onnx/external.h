/* The data files of a loaded model: which ones it may use, and reading from them. */
#pragma once

#include "base/map.h"
#include "onnx/messages.h"

#include <sys/stat.h>

typedef struct {
  const char *path; /* with links resolved */
  struct stat info; /* when the model was loaded */
  int fd;           /* -1: opened for each use */
} mf_data_file;

typedef struct {
  const char *folder;     /* NULL: the model may have no external data */
  const char *model_path; /* NULL: it came from memory */
  mf_map by_location;
  MF_VEC(mf_data_file *) files;
} mf_externals;

/* Where a tensor's bytes are. */
typedef struct {
  const mf_data_file *file;
  uint64_t offset, length;
} mf_extent;

static inline bool mf_is_external(const Mf__Tensor *tensor) {
  return tensor->location == MF_LOCATION_EXTERNAL;
}
static inline bool mf_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The same file, and not written to in between. */
static inline bool mf_same_contents(const struct stat *a, const struct stat *b) {
  return mf_same_file(a, b) && a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
         a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Vets and opens the file that an external tensor names, once for each file. */
mf_status mf_externals_admit(mf_externals *externals, mf_arena *arena, const Mf__Tensor *tensor,
                             mf_error *err);
/* The place of an admitted tensor, which lies within its file. */
mf_status mf_externals_find(const mf_externals *externals, const Mf__Tensor *tensor, mf_extent *out,
                            mf_error *err);
/* Whether the model has weights in this file. */
bool mf_externals_include(const mf_externals *externals, const struct stat *file);
void mf_externals_close(mf_externals *externals);

mf_status mf_extent_read(mf_extent extent, void *to, mf_error *err);
/* Reads `count` runs like `first`, which lie `stride` bytes apart. */
mf_status mf_extent_gather(mf_extent first, uint64_t stride, uint64_t count, void *to, mf_error *err);
/* Writes the bytes at the position of `fd`, which is the file at `path`. */
mf_status mf_extent_copy(mf_extent extent, int fd, const char *path, mf_error *err);
