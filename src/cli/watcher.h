/* Waiting for files to be saved, however an editor goes about it. */
#pragma once

#include "moonfuse.h"

#include <limits.h>

typedef struct {
  int inotify;
  struct cli_interest *interests;
  int failure; /* the errno of a path that could not be watched, or 0 */
} cli_watcher;

mf_status cli_watcher_open(cli_watcher *watcher, mf_error *err);
void cli_watcher_close(cli_watcher *watcher);
/* Watches a file, or the rule files and folders in a folder. It need not exist yet. `group` is one bit. */
void cli_watcher_add(cli_watcher *watcher, const char *path, unsigned group);
/* Stops heeding the group's paths. */
void cli_watcher_forget(cli_watcher *watcher, unsigned group);

typedef struct {
  unsigned groups;         /* those that changed; none if the wait was stopped */
  char name[NAME_MAX + 1]; /* of the file that changed last */
} cli_change;

/* Returns once something has changed and the editor is done, or `stop` has become readable. */
mf_status cli_watcher_wait(cli_watcher *watcher, int stop, cli_change *out, mf_error *err);
