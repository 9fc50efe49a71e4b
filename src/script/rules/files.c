/* Finding and reading rule files, for the language's loader. Rule files cannot reach these functions. */
#include "base/file.h"
#include "base/isolate.h"
#include "script/rules/bridge.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LARGEST_FILE = 16 << 20, MOST_ENTRIES = 100000 };

typedef struct {
  const mf_ruleset_options *options;
  const char *path;
} dependency;

static void tell_host(void *data) {
  const dependency *on = data;
  on->options->depends_on(on->options->context, on->path);
}

static void depend_on(const mf_ruleset_options *options, const char *path) {
  if (options->depends_on) mf_call_host(tell_host, &(dependency){options, path});
}

static const char *check_path(lua_State *L) {
  const mf_ruleset_options *options = mf_ruleset_of(L)->loading;
  const char *path = luaL_checkstring(L, 1);
  if (!options) luaL_error(L, "a module can be required only while the rules load, not from a condition");
  depend_on(options, path);
  return path;
}

static void close_walk(void *walk) { fts_close(walk); }

/* list(path): the .lua files under a folder, or the file itself; and whether it is a folder. */
static int files_list(lua_State *L) {
  char *roots[] = {(char *)check_path(L), NULL};
  const mf_ruleset_options *options = mf_ruleset_of(L)->loading;
  mf_lua_box *box = mf_lua_push_box(L);
  mf_error err;
  FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, NULL);
  if (!walk) mf_lua_check_status(L, mf_fail_errno(&err, "read", *roots), &err);
  box->resource = walk;
  box->release = close_walk;
  lua_newtable(L);
  bool is_folder = false;
  int count = 0, entries = 0;
  for (FTSENT *entry; (entry = fts_read(walk));) {
    bool is_root = entry->fts_level == FTS_ROOTLEVEL, is_lua = mf_path_ends_with(entry->fts_name, ".lua");
    if (++entries > MOST_ENTRIES) return luaL_error(L, "%s holds more than %d files", *roots, MOST_ENTRIES);
    if (!is_root && *entry->fts_name == '.') { /* hidden, or an editor's lock */
      fts_set(walk, entry, FTS_SKIP);
    } else if (entry->fts_info == FTS_DNR || (is_root && entry->fts_errno)) {
      mf_error_set(&err, MF_EIO, "cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
      return mf_vm_raise(L, &err);
    } else if (entry->fts_info == FTS_D) {
      is_folder = true;
      if (!is_root) depend_on(options, entry->fts_path);
    } else if (entry->fts_info != FTS_DP && (is_root || (is_lua && entry->fts_info == FTS_F))) {
      lua_pushstring(L, entry->fts_path);
      lua_rawseti(L, -2, ++count);
    }
  }
  lua_pushboolean(L, is_folder);
  return 2;
}

/* identity(path): what is the same for all names of one file; nil if there is no such file. */
static int files_identity(lua_State *L) {
  struct stat status;
  if (stat(check_path(L), &status) != 0 || S_ISDIR(status.st_mode)) return 0;
  lua_pushfstring(L, "%I:%I", (lua_Integer)status.st_dev, (lua_Integer)status.st_ino);
  return 1;
}

static int files_read(lua_State *L) {
  const char *path = check_path(L);
  mf_lua_box *box = mf_lua_push_box(L);
  mf_bytes text;
  mf_error err;
  if (mf_file_read_text(path, LARGEST_FILE, &text, &err) != MF_OK) return mf_vm_raise(L, &err);
  box->resource = text.data;
  box->release = free;
  lua_pushlstring(L, text.data, text.size);
  return 1;
}

/* embedded(prefix): {PATH = code} of the files compiled into the library. */
static int files_embedded(lua_State *L) {
  size_t length;
  const char *prefix = luaL_checklstring(L, 1, &length);
  lua_newtable(L);
  for (const mf_embedded_file *file = mf_embedded_files; file->path; file++) {
    if (strncmp(file->path, prefix, length) != 0) continue;
    lua_pushlstring(L, file->code, file->size);
    lua_setfield(L, -2, file->path);
  }
  return 1;
}

const luaL_Reg mf_rule_file_functions[] = {{"list", files_list},
                                           {"identity", files_identity},
                                           {"read", files_read},
                                           {"embedded", files_embedded},
                                           {NULL, NULL}};
