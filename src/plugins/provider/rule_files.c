/* Contents are compared, and not times: two saves can fall within one tick of a file system's clock. */
#include "rule_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct dependency {
  struct dependency *next;
  uint64_t hash;
  char path[];
} dependency;

OrtStatus *rule_files_list(rule_files *files, memory *from, const char *paths) {
  char room[PATH_MAX];
  const char *folder = getcwd(room, sizeof room) ? room : ".";
  TRY(ALLOCATE(from, strlen(paths), files->sources));
  while (*(paths += strspn(paths, ":"))) {
    size_t length = strcspn(paths, ":"), size = strlen(folder) + length + 2;
    bool is_relative = *paths != '/';
    char *path = NULL;
    TRY(ALLOCATE(from, size, path));
    snprintf(path, size, "%s%s%.*s", is_relative ? folder : "", is_relative ? "/" : "", (int)length, paths);
    files->sources[files->source_count++].path = path;
    paths += length;
  }
  return NULL;
}

/* Of the names that a load would look at, in any order. */
static uint64_t hash_folder(DIR *folder) {
  uint64_t hash = 1;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    const char *ending = strrchr(entry->d_name, '.');
    bool may_hold_rules = entry->d_type != DT_REG || (ending && strcmp(ending, ".lua") == 0);
    if (may_hold_rules && entry->d_name[0] != '.') hash += XXH64(entry->d_name, strlen(entry->d_name), 0);
  }
  closedir(folder);
  return hash;
}

/* 0 for what is missing. */
static uint64_t hash_path(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return 0;
  DIR *folder = fdopendir(file);
  if (folder) return hash_folder(folder);
  uint64_t hash = 1;
  char piece[4096];
  ssize_t size;
  for (off_t at = 0; (size = pread(file, piece, sizeof piece, at)) > 0; at += size)
    hash = XXH64(piece, (size_t)size, hash);
  close(file);
  return hash;
}

static void add_dependency(void *context, const char *path) {
  rule_files *files = context;
  dependency *added = malloc(sizeof *added + strlen(path) + 1);
  if (!added) return;
  added->next = files->dependencies;
  added->hash = hash_path(path);
  memcpy(added->path, path, strlen(path) + 1);
  files->dependencies = added;
}

mf_status rule_files_load(rule_files *files, mf_engine_options options, mf_engine **out, mf_error *err) {
  rule_files_free(files);
  options.rules = files->sources;
  options.rule_count = files->source_count;
  return mf_engine_open(&options, &(mf_engine_hooks){.depends_on = add_dependency, .context = files}, out,
                        err);
}

bool rule_files_changed(const rule_files *files) {
  for (const dependency *on = files->dependencies; on; on = on->next)
    if (hash_path(on->path) != on->hash) return true;
  return false;
}

void rule_files_free(rule_files *files) {
  for (dependency *next; files->dependencies; files->dependencies = next) {
    next = files->dependencies->next;
    free(files->dependencies);
  }
}
