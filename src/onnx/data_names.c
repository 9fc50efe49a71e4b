#include "onnx/data_names.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Saves alternate between two names, and more are taken only while other models hold those. */
enum { MOST_NAMES_SWEPT = 64, BLOCK = 1 << 16 };
enum { FIRST_BYTE_OF_A_MODEL = 0x08 }; /* the tag of ir_version */

static const char *data_path(mf_arena *arena, const char *model_path, int number) {
  return number ? mf_arena_printf(arena, "%s.%d.data", model_path, number)
                : mf_arena_printf(arena, "%s.data", model_path);
}

const char *mf_free_data_path(mf_arena *arena, const char *model_path) {
  for (int number = 0;; number++) {
    const char *path = data_path(arena, model_path, number);
    if (!path || lstat(path, &(struct stat){0}) != 0) return path;
  }
}

static bool is_named_like_model(const char *path) {
  return strcasestr(mf_path_name(path), ".onnx") || mf_path_ends_with(path, ".txt");
}

/* A name in a model follows its length, a folder or a quote. After any other letter it ends a longer name. */
static bool holds_name(const char *block, size_t size, const char *name, size_t length) {
  for (const char *at = block; (at = memmem(at + 1, (size_t)(block + size - at - 1), name, length));) {
    unsigned char before = (unsigned char)at[-1];
    if (before < ' ' || before == length || before == '/' || before == '"') return true;
  }
  return false;
}

/* Whether the file may be a model that names `name`. Looking for the bytes errs only on the safe side. */
static mf_answer mentions(mf_arena *scratch, const char *path, const char *name) {
  struct stat info;
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > MF_MAX_MESSAGE ||
      mf_path_ends_with(path, ".data"))
    return MF_NO;
  size_t length = strlen(name);
  mf_arena_reset(scratch);
  char *block = mf_arena_take(scratch, BLOCK + length, 1);
  int fd = block ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  if (fd < 0) return block && errno == EACCES && !is_named_like_model(path) ? MF_NO : MF_UNKNOWN;
  mf_answer answer = MF_NO;
  for (off_t at = 0; answer == MF_NO && at < info.st_size; at += BLOCK) {
    ssize_t got = pread(fd, block, BLOCK + length, at);
    if (got > 0 && !at && *block != FIRST_BYTE_OF_A_MODEL && !is_named_like_model(path)) break;
    answer = got <= 0 ? MF_UNKNOWN : holds_name(block, (size_t)got, name, length) ? MF_YES : MF_NO;
  }
  close(fd);
  return answer;
}

mf_paths mf_earlier_data_files(mf_arena *arena, const char *model_path) {
  mf_paths files = {0};
  mf_arena scratch = {0};
  for (int number = 0; number < MOST_NAMES_SWEPT; number++) {
    const char *path = data_path(arena, model_path, number);
    struct stat info;
    if (!path || lstat(path, &info) != 0 || !S_ISREG(info.st_mode)) continue;
    /* Other programs use the first name too. The numbered ones are ours, even if a kill left them unused. */
    if (number || mentions(&scratch, model_path, mf_path_name(path)) == MF_YES)
      (void)MF_PUSH(arena, &files, path);
  }
  mf_arena_free(&scratch);
  return files;
}

static bool source_needs(const mf_source *source, const char *path) {
  struct stat data, now;
  if (stat(path, &data) != 0 || !mf_externals_include(&source->externals, &data)) return false;
  const char *model_path = source->externals.model_path;
  return !model_path || stat(model_path, &now) != 0 || mf_same_file(&now, &source->file);
}

static bool neighbour_needs(mf_arena *arena, const char *model_path, const char *path) {
  const char *folder = mf_path_folder(arena, model_path);
  struct stat data, other;
  DIR *listing = folder && stat(path, &data) == 0 ? opendir(folder) : NULL;
  if (!listing) return true;
  mf_arena scratch = {0};
  bool needs = false;
  for (const struct dirent *entry; !needs && (entry = readdir(listing));) {
    if (strcmp(entry->d_name, mf_path_name(model_path)) == 0 ||
        strcmp(entry->d_name, mf_path_name(path)) == 0)
      continue;
    const char *neighbour = mf_arena_printf(arena, "%s/%s", folder, entry->d_name);
    bool may_link_to_it = !neighbour || (lstat(neighbour, &other) == 0 && S_ISLNK(other.st_mode) &&
                                         stat(neighbour, &other) == 0 && mf_same_file(&other, &data));
    needs = may_link_to_it || mentions(&scratch, neighbour, mf_path_name(path)) != MF_NO;
  }
  mf_arena_free(&scratch);
  closedir(listing);
  return needs;
}

void mf_remove_unneeded(mf_arena *arena, const mf_paths *files, const char *model_path,
                        const mf_source *source) {
  MF_EACH (path, files)
    if (!source_needs(source, *path) && !neighbour_needs(arena, model_path, *path)) unlink(*path);
}
