/* luaopen_moonfuse, for a host that links libmoonfuse.so. That library's own Lua is private and must not
 * touch the host's lua_State, so this hands over to the Lua module, which uses the host's Lua. */
#include "moonfuse.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct lua_State lua_State;

/* `place` is relative to the folder of this library. */
static void *open_beside_library(const char *place) {
  static const char anchor = 0;
  Dl_info library;
  const char *slash = dladdr(&anchor, &library) ? strrchr(library.dli_fname, '/') : NULL;
  if (!slash) return NULL;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/%s", (int)(slash - library.dli_fname), library.dli_fname, place);
  return dlopen(path, RTLD_NOW);
}

MF_API int luaopen_moonfuse(lua_State *L) {
  void *module = open_beside_library("lua/moonfuse.so"); /* in a build folder */
  if (!module) module = open_beside_library("lua/5.4/moonfuse.so");
  int (*open)(lua_State *) = module ? dlsym(module, "luaopen_moonfuse") : NULL;
  if (open) return open(L);
  const char *reason = dlerror();
  int (*raise)(lua_State *, const char *, ...) = dlsym(RTLD_DEFAULT, "luaL_error");
  return raise ? raise(L, "libmoonfuse cannot load its Lua module: %s", reason ? reason : "not found") : 0;
}
