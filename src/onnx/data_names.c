#include "onnx/data_names.h"

#include "onnx/onnx.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BLOCK = 1 << 16 };
enum { FIRST_BYTE_OF_A_MODEL = 0x08 }; /* the tag of ir_version */

size_t mf_data_path_size(const char *model_path) { return strlen(model_path) + sizeof ".2147483647.data"; }

mf_status mf_commit_data_file(mf_output *data, const char *model_path, char *path, mf_error *err) {
  bool is_taken = true;
  for (int number = 0; is_taken; number++) {
    if (number)
      snprintf(path, mf_data_path_size(model_path), "%s.%d.data", model_path, number);
    else
      snprintf(path, mf_data_path_size(model_path), "%s.data", model_path);
    MF_TRY(mf_output_claim(data, path, &is_taken, err));
  }
  return MF_OK;
}

/* ---- Removing the replaced model's data ---- */

/* Whether `name` is one that mf_commit_data_file gives. */
static bool is_data_name(const char *name, const char *model_name) {
  size_t length = strlen(model_name);
  if (strncmp(name, model_name, length) != 0 || name[length] != '.') return false;
  size_t digits = strspn(name + length + 1, "0123456789");
  return strcmp(name + length + (digits ? digits + 1 : 0), ".data") == 0;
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

/* Those that lie beside the model. This spares loading a model that has none. */
static mf_data_files list_data_files(mf_arena *arena, const char *model_path) {
  mf_data_files files = {0};
  const char *folder = mf_path_folder(arena, model_path);
  DIR *listing = folder ? opendir(folder) : NULL;
  for (const struct dirent *entry; listing && (entry = readdir(listing));) {
    if (!is_data_name(entry->d_name, mf_path_name(model_path))) continue;
    mf_data_file file = {.path = mf_arena_printf(arena, "%s/%s", folder, entry->d_name)};
    if (file.path && lstat(file.path, &file.info) == 0 && S_ISREG(file.info.st_mode))
      (void)MF_PUSH(arena, &files, file);
  }
  if (listing) closedir(listing);
  return files;
}

mf_data_files mf_replaced_data_files(mf_arena *arena, const char *model_path) {
  mf_data_files named = {0};
  if (access(model_path, F_OK) != 0) return named;
  mf_data_files beside = list_data_files(arena, model_path);
  mf_model *model;
  if (!beside.count || mf_onnx_load_file(model_path, &model, &(mf_error){0}) != MF_OK) return named;
  const mf_source *source = model->origin;
  MF_EACH (file, &beside)
    if (mf_externals_include(&source->externals, &file->info)) (void)MF_PUSH(arena, &named, *file);
  mf_model_free(model);
  return named;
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

/* Without a lock on the folder, another save may have removed the file and a third have taken its name. */
static bool is_unchanged(const mf_data_file *file) {
  struct stat now;
  return lstat(file->path, &now) == 0 && mf_same_contents(&now, &file->info);
}

void mf_remove_unneeded(mf_arena *arena, const mf_data_files *files, const char *model_path,
                        const mf_source *source) {
  MF_EACH (file, files)
    if (!source_needs(source, file->path) && !neighbour_needs(arena, model_path, file->path) &&
        is_unchanged(file))
      unlink(file->path);
}
