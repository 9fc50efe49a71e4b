#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/xattr.h>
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

/* With its last slash. */
static int folder_length(const char *path) { return (int)(mf_path_name(path) - path); }

char *mf_path_folder(mf_arena *arena, const char *path) {
  int length = folder_length(path);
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

/* Takes over a descriptor, or reports why there is none. */
static mf_status start_stream(mf_output *output, int fd, mf_error *err) {
  if (fd >= 0 && (output->stream = fdopen(fd, "w"))) return MF_OK;
  mf_status status = mf_fail_errno(err, "write", output->path);
  if (fd >= 0) close(fd);
  mf_output_abandon(output);
  return status;
}

mf_status mf_output_open_new(mf_output *output, const char *path, mf_error *err) {
  *output = (mf_output){.path = strdup(path)};
  return output->path ? start_stream(output, open_hidden(output), err) : mf_fail_memory(err);
}

/* Failures are let pass: FAT has no modes, and only root may give a file away. */
void mf_output_take_permissions(mf_output *output, const struct stat *like) {
  int fd = fileno(output->stream);
  bool keeps_group = fchown(fd, like->st_uid, like->st_gid) == 0 || fchown(fd, (uid_t)-1, like->st_gid) == 0;
  mode_t mode = like->st_mode & 0777;
  if (!keeps_group) mode &= ~(mode_t)0070 | mode << 3; /* another group gets no more than everyone had */
  (void)fchmod(fd, mode);
}

static void copy_access_list(const char *from, int fd) {
  static const char name[] = "system.posix_acl_access";
  char list[1024];
  ssize_t size = getxattr(from, name, list, sizeof list);
  if (size > 0) (void)fsetxattr(fd, name, list, (size_t)size, 0);
}

mf_status mf_output_open(mf_output *output, const char *path, mf_error *err) {
  struct stat old;
  bool is_stdout = mf_path_is_stdout(path), exists = !is_stdout && stat(path, &old) == 0;
  if (is_stdout || (exists && is_stream(path, &old))) {
    *output = (mf_output){.path = strdup(path), .direct = true};
    if (!output->path) return mf_fail_memory(err);
    int fd =
        is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return start_stream(output, fd, err);
  }
  MF_TRY(mf_output_open_new(output, path, err));
  if (!exists) return MF_OK;
  copy_access_list(path, fileno(output->stream));
  mf_output_take_permissions(output, &old);
  return MF_OK;
}

/* A network file system reports a full disk only when a descriptor is synced or closed. */
static bool finish_writing(const mf_output *output) {
  int fd = fileno(output->stream);
  return (output->durable ? fsync(fd) : close(fcntl(fd, F_DUPFD_CLOEXEC, 0))) == 0;
}

/* Names a file that has no name. Fails with EEXIST rather than replace another. */
static bool link_as(const mf_output *output, const char *path) {
  char self[32];
  snprintf(self, sizeof self, "/proc/self/fd/%d", fileno(output->stream));
  return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool rename_to(mf_output *output, const char *path) {
  if (rename(output->temporary, path) != 0) return false;
  free(output->temporary);
  output->temporary = NULL;
  return true;
}

static bool put_in_place(mf_output *output) {
  if (!finish_writing(output)) return false;
  if (!output->temporary) {
    if (link_as(output, output->path)) return true;
    if (errno != EEXIST || !name_temporary(output) || !link_as(output, output->temporary)) return false;
  }
  return rename_to(output, output->path);
}

/* Not every file system has hard links, but all can make an empty file that reserves the name. */
static bool put_in_free_place(mf_output *output, const char *path) {
  if (!output->temporary) return link_as(output, path);
  int reserved = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (reserved < 0) return false;
  close(reserved);
  if (rename_to(output, path)) return true;
  int cause = errno;
  unlink(path);
  errno = cause;
  return false;
}

mf_status mf_output_claim(mf_output *output, const char *path, bool *is_taken, mf_error *err) {
  bool done = fflush(output->stream) == 0 && finish_writing(output) && put_in_free_place(output, path);
  *is_taken = !done && errno == EEXIST;
  if (*is_taken) return MF_OK;
  mf_status status = done ? MF_OK : mf_fail_errno(err, "write", path);
  mf_output_abandon(output);
  return status;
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

int mf_folder_lock(const char *path) {
  enum { TRIES = 2500, MICROSECONDS_BETWEEN = 2000 };
  int fd = open_folder(path, O_RDONLY | O_DIRECTORY);
  for (int tries = 0; fd >= 0 && tries < TRIES; tries++) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) return fd;
    if (errno != EWOULDBLOCK) break;
    usleep(MICROSECONDS_BETWEEN);
  }
  if (fd >= 0) close(fd);
  return -1;
}

void mf_folder_unlock(int lock) {
  if (lock < 0) return;
  flock(lock, LOCK_UN); /* closing is not enough if the host has forked meanwhile */
  close(lock);
}
