/* The sandboxed Lua VM in which rules run, and its budgets. */
#pragma once

#include "base/error.h"

#include <lua.h>
#include <stdatomic.h>

typedef struct {
  size_t memory;                                /* bytes; 0: the default */
  double seconds;                               /* for one mf_vm_call; 0: the default */
  const atomic_bool *cancel;                    /* or NULL */
  void (*log)(void *context, const char *line); /* receives `print`; or NULL */
  void *log_context;
} mf_vm_options;

/* A state with the safe part of Lua's libraries, in which `require` finds the modules of lua/ and the IR
 * bindings are open. Modules of lua/ get the full libraries, `debug` included; other code does not. */
mf_status mf_vm_new(const mf_vm_options *options, lua_State **out, mf_error *err);
void mf_vm_free(lua_State *L);

/* Calls function(L) in protected mode and under the budgets, with `data` as a light userdata at index 1.
 * It leaves the stack as it found it. Calls may nest. An error's message names the rule's file and line. */
mf_status mf_vm_call(lua_State *L, lua_CFunction function, void *data, mf_error *err);
/* Raises err as a Lua error, so that mf_vm_call returns its status. */
int mf_vm_raise(lua_State *L, const mf_error *err);

/* The files of lua/ and rules/, compiled into the library, in path order: "rules/attention/gqa.lua". */
typedef struct {
  const char *path, *text;
  size_t size;
} mf_embedded_file;
extern const mf_embedded_file mf_embedded_files[]; /* ends at a NULL path */
