#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

mf_status mf_fail_errno(mf_error *err, const char *verb, const char *path) {
  char cause[128];
  mf_status status = errno == ENOMEM ? MF_ENOMEM : MF_EIO;
  return mf_fail(err, status, "cannot %s %s: %s", verb, path, strerror_r(errno, cause, sizeof cause));
}

/* ---- Paths ---- */

const char *mf_path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

char *mf_path_folder(mf_arena *arena, const char *path) {
  int length = (int)(mf_path_name(path) - path);
  return length ? mf_arena_printf(arena, "%.*s", length > 1 ? length - 1 : 1, path)
                : mf_arena_string(arena, ".");
}

bool mf_path_ends_with(const char *path, const char *suffix) {
  size_t length = strlen(path), tail = strlen(suffix);
  return length >= tail && strcasecmp(path + length - tail, suffix) == 0;
}

bool mf_path_is_stdout(const char *path) {
  return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/fd/1") == 0 ||
         strcmp(path, "/proc/self/fd/1") == 0;
}

/* ---- Reading ---- */

static mf_status read_all(int fd, const char *path, size_t limit, mf_bytes *out, mf_error *err) {
  struct stat info;
  if (fstat(fd, &info) != 0) return mf_fail_errno(err, "read", path);
  size_t known = (size_t)info.st_size, capacity = 0;
  while (known <= limit) {
    if (out->size == capacity) {
      capacity = known + (capacity ? capacity : BUFSIZ);
      char *grown = realloc(out->data, capacity);
      if (!grown) return mf_fail_memory(err);
      out->data = grown;
    }
    ssize_t got = read(fd, out->data + out->size, capacity - out->size);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return mf_fail_errno(err, "read", path);
    if (got == 0) {
      out->data[out->size] = '\0';
      return MF_OK;
    }
    known = out->size += (size_t)got;
  }
  return mf_fail(err, MF_ELIMIT, "%s is larger than the limit of %zu bytes", path, limit);
}

mf_status mf_file_read(const char *path, size_t limit, mf_bytes *out, mf_error *err) {
  *out = (mf_bytes){0};
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return mf_fail_errno(err, "read", path);
  mf_bytes bytes = {0};
  mf_status status = read_all(fd, path, limit, &bytes, err);
  close(fd);
  if (status == MF_OK)
    *out = bytes;
  else
    free(bytes.data);
  return status;
}

size_t mf_bom_length(const char *text, size_t size) {
  return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

mf_status mf_file_read_text(const char *path, size_t limit, mf_bytes *out, mf_error *err) {
  MF_TRY(mf_file_read(path, limit, out, err));
  if (strncmp(out->data, "\xff\xfe", 2) == 0 || strncmp(out->data, "\xfe\xff", 2) == 0) {
    free(out->data);
    *out = (mf_bytes){0};
    return mf_fail(err, MF_EINVAL, "%s is in UTF-16; save it as UTF-8", path);
  }
  size_t mark = mf_bom_length(out->data, out->size);
  out->size -= mark;
  memmove(out->data, out->data + mark, out->size + 1);
  return MF_OK;
}

/* ---- Writing ---- */

static int folder_length(const char *path) { return (int)(mf_path_name(path) - path); }

static bool name_temporary(mf_output *output) {
  unsigned long long tag;
  if (getrandom(&tag, sizeof tag, 0) < 0) return false;
  char *name;
  if (asprintf(&name, "%.*s.moonfuse-%llx", folder_length(output->path), output->path, tag) < 0) return false;
  output->temporary = name;
  return true;
}

static int open_folder(const char *path, int flags) {
  char folder[PATH_MAX + 2];
  snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
  return open(folder, flags | O_CLOEXEC, 0666);
}

/* A file with no name leaves nothing behind if we are killed. Not every file system has them, and naming
 * one takes /proc. */
static int open_hidden(mf_output *output) {
  int fd = access("/proc/self/fd", X_OK) == 0 ? open_folder(output->path, O_TMPFILE | O_WRONLY) : -1;
  if (fd >= 0 || !name_temporary(output)) return fd;
  return open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* /dev/stdout leads to a plain file when output is redirected, and yet must not be replaced. */
static bool is_stream(const char *path, const struct stat *info) {
  return !S_ISREG(info->st_mode) || strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0;
}

mf_status mf_output_open(mf_output *output, const char *path, mf_error *err) {
  struct stat old;
  bool is_stdout = mf_path_is_stdout(path), exists = stat(path, &old) == 0;
  *output = (mf_output){.path = strdup(path), .direct = is_stdout || (exists && is_stream(path, &old))};
  if (!output->path) return mf_fail_memory(err);
  int fd = is_stdout        ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
           : output->direct ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC)
                            : open_hidden(output);
  if (fd >= 0 && exists && !output->direct) (void)fchmod(fd, old.st_mode & 0777); /* FAT has no modes */
  if (fd >= 0 && (output->stream = fdopen(fd, "w"))) return MF_OK;
  mf_status status = mf_fail_errno(err, "write", path);
  if (fd >= 0) close(fd);
  mf_output_abandon(output);
  return status;
}

static bool put_in_place(mf_output *output) {
  int fd = fileno(output->stream);
  /* A network file system reports a full disk only when a descriptor is synced or closed. */
  if ((output->durable ? fsync(fd) : close(fcntl(fd, F_DUPFD_CLOEXEC, 0))) != 0) return false;
  if (!output->temporary) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, self, AT_FDCWD, output->path, AT_SYMLINK_FOLLOW) == 0) return true;
    if (errno != EEXIST || !name_temporary(output)) return false;
    if (linkat(AT_FDCWD, self, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) != 0) return false;
  }
  if (rename(output->temporary, output->path) != 0) return false;
  free(output->temporary);
  output->temporary = NULL;
  return true;
}

mf_status mf_output_commit(mf_output *output, mf_error *err) {
  bool written = fflush(output->stream) == 0 && !ferror(output->stream);
  bool done = written && (output->direct || put_in_place(output));
  mf_status status = done ? MF_OK : mf_fail_errno(err, "write", output->path);
  mf_output_abandon(output);
  return status;
}

void mf_output_abandon(mf_output *output) {
  if (output->stream) fclose(output->stream);
  if (output->temporary) unlink(output->temporary);
  free(output->temporary);
  free(output->path);
  *output = (mf_output){0};
}

mf_status mf_file_write(const char *path, const void *data, size_t size, mf_error *err) {
  mf_output output;
  MF_TRY(mf_output_open(&output, path, err));
  fwrite(data, 1, size, output.stream);
  return mf_output_commit(&output, err);
}
