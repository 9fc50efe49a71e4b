/* A save by renaming replaces the file, so it is always folders that are watched, for the names in them. */
#include "cli/watcher.h"

#include "cli/command.h"

#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long to wait for further events. Some editors remove the file before they write it, so a removal gets
 * longer. */
enum { AFTER_WRITE_MS = 2, AFTER_REMOVAL_MS = 100 };
enum {
  REMOVALS = IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF,
  EVENTS = REMOVALS | IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE
};

typedef struct cli_interest {
  struct cli_interest *next;
  int watch;
  unsigned group;
  const char *name; /* "" for all rule files and folders */
  char folder[];    /* followed by the name */
} interest;

mf_status cli_watcher_open(cli_watcher *watcher, mf_error *err) {
  *watcher = (cli_watcher){.inotify = inotify_init1(IN_CLOEXEC)};
  return watcher->inotify < 0 ? mf_fail_errno(err, "watch", "files") : MF_OK;
}

void cli_watcher_forget(cli_watcher *watcher, unsigned group) {
  for (interest **link = &watcher->interests, *it; (it = *link);) {
    if (it->group & group) {
      *link = it->next;
      free(it);
    } else {
      link = &it->next;
    }
  }
}

void cli_watcher_close(cli_watcher *watcher) {
  cli_watcher_forget(watcher, ~0U);
  close(watcher->inotify);
}

/* False if there is no such folder. */
static bool add_interest(cli_watcher *watcher, const char *folder, const char *name, unsigned group) {
  int watch = inotify_add_watch(watcher->inotify, folder, EVENTS | IN_ONLYDIR);
  if (watch < 0 && (errno == ENOENT || errno == ENOTDIR)) return false;
  interest *it = watch < 0 ? NULL : malloc(sizeof *it + strlen(folder) + strlen(name) + 2);
  if (!it) {
    watcher->failure = errno;
    return true;
  }
  char *kept = stpcpy(it->folder, folder) + 1;
  stpcpy(kept, name);
  it->watch = watch, it->group = group, it->name = kept;
  it->next = watcher->interests;
  watcher->interests = it;
  return true;
}

/* Watches the path's own name, or that of the first folder on the way to it that is missing. */
static void add_name(cli_watcher *watcher, const char *path, unsigned group) {
  char rest[PATH_MAX], folder[PATH_MAX], name[PATH_MAX];
  snprintf(rest, sizeof rest, "%s", path);
  for (bool is_over = false; !is_over;) {
    const char *above = dirname(memcpy(folder, rest, sizeof rest));
    is_over = add_interest(watcher, above, basename(memcpy(name, rest, sizeof rest)), group) ||
              strcmp(above, rest) == 0;
    snprintf(rest, sizeof rest, "%s", above);
  }
}

void cli_watcher_add(cli_watcher *watcher, const char *path, unsigned group) {
  char real[PATH_MAX];
  add_interest(watcher, path, "", group);
  add_name(watcher, path, group);
  if (realpath(path, real)) add_name(watcher, real, group);
}

/* A new plain file is still being written, and its closing will tell. A link is whole at once. */
static bool is_being_written(const interest *it, const struct inotify_event *event) {
  char path[PATH_MAX + NAME_MAX + 2];
  struct stat file;
  snprintf(path, sizeof path, "%s/%s", it->folder, event->name);
  return event->mask & IN_CREATE && lstat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1;
}

static bool concerns(const interest *it, const struct inotify_event *event) {
  if (event->mask & IN_Q_OVERFLOW) return true;
  if (event->wd != it->watch) return false;
  if (!event->len) return event->mask & IN_MOVE_SELF;
  bool is_named =
      *it->name ? strcmp(it->name, event->name) == 0
                : *event->name != '.' && (event->mask & IN_ISDIR || mf_path_ends_with(event->name, ".lua"));
  return is_named && !is_being_written(it, event);
}

/* Sets *patience if any event matters. */
static mf_status read_events(cli_watcher *watcher, cli_change *change, int *patience, mf_error *err) {
  _Alignas(struct inotify_event) char buffer[1 << 14];
  ssize_t size = read(watcher->inotify, buffer, sizeof buffer);
  if (size < 0) return errno == EINTR ? MF_OK : mf_fail_errno(err, "watch", "files");
  for (const char *at = buffer; at < buffer + size;) {
    const struct inotify_event *event = (const void *)at;
    at += sizeof *event + event->len;
    for (const interest *it = watcher->interests; it; it = it->next) {
      if (!concerns(it, event)) continue;
      change->groups |= it->group;
      snprintf(change->name, sizeof change->name, "%s", event->len ? event->name : "a folder");
      *patience = event->mask & REMOVALS ? AFTER_REMOVAL_MS : AFTER_WRITE_MS;
    }
  }
  return MF_OK;
}

mf_status cli_watcher_wait(cli_watcher *watcher, int stop, cli_change *out, mf_error *err) {
  *out = (cli_change){0};
  if (watcher->failure)
    return mf_fail(err, MF_EIO, "cannot watch a folder: %s",
                   watcher->failure == ENOSPC ? "fs.inotify.max_user_watches is used up"
                                              : strerror(watcher->failure));
  for (int patience = -1;;) {
    struct pollfd sources[] = {{.fd = stop, .events = POLLIN}, {.fd = watcher->inotify, .events = POLLIN}};
    int ready = poll(sources, CLI_COUNT(sources), patience);
    if (ready < 0 && errno != EINTR) return mf_fail_errno(err, "watch", "files");
    if (sources[0].revents) out->groups = 0;
    if (sources[0].revents || !ready) return MF_OK;
    if (sources[1].revents) MF_TRY(read_events(watcher, out, &patience, err));
  }
}
