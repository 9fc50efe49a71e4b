/* Setting up the libraries of a sandboxed VM. For script/ alone. */
#pragma once

#include <lua.h>

/* Opens the libraries and the bindings in a new state, and makes its globals a sandbox. */
int mf_sandbox_open(lua_State *L);

/* Replaces library[name], the library being on top of the stack, by `guard` with the original as upvalue. */
void mf_sandbox_guard(lua_State *L, const char *name, lua_CFunction guard);
/* Ends a guard by calling the original on the arguments. */
int mf_sandbox_proceed(lua_State *L);
/* The same for an original that calls metamethods or callbacks. These may be C functions, which run no
 * instructions for the hook to count, so it counts calls meanwhile. */
int mf_sandbox_proceed_hooked(lua_State *L);

/* These guard the functions that could loop in C, where the hook cannot stop them. */
void mf_sandbox_guard_strings(lua_State *L);
void mf_sandbox_guard_tables(lua_State *L);
