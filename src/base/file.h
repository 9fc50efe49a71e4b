/* Whole files: reading them, and replacing them so that a reader sees the old one or the new one. */
#pragma once

#include "base/arena.h"
#include "moonfuse/support.h"

#include <stdio.h>
#include <sys/stat.h>

/* As mf_file_read, less a UTF-8 byte order mark. Refuses UTF-16. */
mf_status mf_file_read_text(const char *path, size_t limit, mf_bytes *out, mf_error *err);
/* The length of the UTF-8 byte order mark that begins the text, or 0. */
size_t mf_bom_length(const char *text, size_t size);

/* What follows the last slash. */
const char *mf_path_name(const char *path);
/* What comes before it: "." if there is none. NULL without memory. */
char *mf_path_folder(mf_arena *arena, const char *path);

/* A file being written. Nobody sees it until the commit; a device or a pipe is written directly. */
typedef struct {
  FILE *stream;
  char *path;
  char *temporary; /* its name so far, or NULL */
  bool direct;
  bool durable; /* set this to wait for the disk, where a power cut would destroy the only copy */
} mf_output;

/* A file that it replaces hands on its owner and permissions. */
mf_status mf_output_open(mf_output *output, const char *path, mf_error *err);
/* A file that will replace nothing, in the folder of `path`. Commit it with mf_output_claim. */
mf_status mf_output_open_new(mf_output *output, const char *path, mf_error *err);
/* Gives the file that owner, group and mode, as far as the user and the file system may. */
void mf_output_take_permissions(mf_output *output, const struct stat *like);
/* Commits the file under a name in its folder. If that is taken, it only sets *is_taken. */
mf_status mf_output_claim(mf_output *output, const char *path, bool *is_taken, mf_error *err);
/* Reports any failed write to the stream, and otherwise puts the file in place. Either way it is closed. */
mf_status mf_output_commit(mf_output *output, mf_error *err);
/* Leaves the path as it was. Accepts a zeroed, committed or abandoned output. */
void mf_output_abandon(mf_output *output);

/* Keeps other savers out of the folder that holds `path`. Returns -1 where the file system has no such locks,
 * or someone holds this one for seconds; so the lock must not be all that guards against loss. */
int mf_folder_lock(const char *path);
void mf_folder_unlock(int lock);
