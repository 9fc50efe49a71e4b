/* The sandboxed Lua VM in which rules run, and its budgets. docs/sandbox.md says what it promises. */
#pragma once

#include "base/error.h"

#include <lua.h>
#include <stdatomic.h>

/* The default budgets grow with the model that is lent (handles.h); stated ones do not. */
typedef struct {
  size_t memory;                                /* bytes; 0: the default */
  double seconds;                               /* of processor time, for one mf_vm_call; 0: the default */
  const atomic_bool *cancel;                    /* or NULL */
  void (*log)(void *context, const char *line); /* receives `print`; or NULL */
  void *log_context;
} mf_vm_options;

/* A state whose globals are a sandbox, and in which the IR bindings are open. Modules of lua/ have other
 * globals: the full libraries, `debug` and `load` included, and a `require` that is mf_lua_require. */
mf_status mf_vm_new(const mf_vm_options *options, lua_State **out, mf_error *err);
void mf_vm_free(lua_State *L); /* accepts NULL */

/* Calls function(L) in protected mode and under the budgets, with `data` as a light userdata at index 1.
 * It leaves the stack as it found it. Calls may nest, and each has a time budget of its own. An error's
 * message names the rule's file and line: that of the innermost chunk whose name starts with "@". */
mf_status mf_vm_call(lua_State *L, lua_CFunction function, void *data, mf_error *err);
/* Raises err as a Lua error, so that mf_vm_call returns its status. */
int mf_vm_raise(lua_State *L, const mf_error *err);

/* Pushes fresh globals for one rule file: the safe part of Lua's libraries, in tables of their own, and a
 * `require` that knows only "moonfuse". Modules of lua/ call it as require("moonfuse.core").sandbox().
 * Load the file with mode "t" and the chunk name "@PATH". May raise. */
void mf_vm_push_sandbox(lua_State *L);

/* Pushes a module: "moonfuse.language.view" is lua/moonfuse/language/view.lua or view/init.lua. May raise. */
void mf_lua_require(lua_State *L, const char *name);
/* Adds a C module for the modules of lua/ to require; rule files cannot. Call it inside mf_vm_call, and
 * `open` runs at the first require, as an entry of package.preload does. May raise. */
void mf_lua_preload(lua_State *L, const char *name, lua_CFunction open);

/* The files of lua/ and rules/, compiled into the library, in path order: "rules/attention/gqa.lua". */
typedef struct {
  const char *path, *code; /* as string.dump gives it */
  size_t size;
} mf_embedded_file;
extern const mf_embedded_file mf_embedded_files[]; /* ends at a NULL path */
/* A message handler for errors that are caught and raised again: puts the place in front, while it is known.
 */
int mf_vm_locate_error(lua_State *L);
