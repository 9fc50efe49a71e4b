/* The Lua module `moonfuse` for programs that have all of Lua: the bindings that rules get, and beyond those
 * files, engines, the executor and the kernels. */
#pragma once

#include "moonfuse.h"
#include "script/bind/binding.h"

MF_API int luaopen_moonfuse(lua_State *L);

/* ---- What its parts share ---- */

/* Tells the collector of memory behind a small userdata, so that dropped ones do not pile up. */
void mf_lua_count_memory(lua_State *L, size_t bytes);
/* A model whose facts are up to date with Lua's edits. */
mf_lua_model *mf_lua_check_inferred(lua_State *L, int index);
/* The threads that the option `threads` asks for; by default, one for each processor. They last until the
 * next call of this. */
const mf_parallel *mf_lua_threads_option(lua_State *L, int options);

/* Pushes a box, and returns the place in it for a result, which the box then frees. */
mf_result **mf_lua_push_result_box(lua_State *L);
/* Pushes a result's JSON as a table, which prints as the result's text. */
void mf_lua_push_result(lua_State *L, const mf_result *result);

/* An option that is a string, a list of strings, or a table by name, whose entries become "NAME=N" or
 * "NAME=1,seq". */
mf_strings mf_lua_strings_option(lua_State *L, int options, const char *name, mf_arena *arena);
/* The same for the argument at `index`. */
mf_strings mf_lua_check_strings(lua_State *L, int index, mf_arena *arena);
/* An option that is an int from 0 up, and 0 by default. */
int mf_lua_count_option(lua_State *L, int options, const char *name);
/* The key that lua_next has pushed, which must be a string. The message calls the table's entries `what`. */
const char *mf_lua_check_key(lua_State *L, const char *what);
/* A table of tensors by name. They last as long as the table. */
mf_named_tensors mf_lua_check_feed(lua_State *L, int index, mf_arena *arena);
/* The runtime that the option `runtime` names, or NULL. It lasts until the running C function ends. */
mf_runtime *mf_lua_runtime_option(lua_State *L, int options);
/* The rules that the options `rules` and `builtin` name. */
mf_engine_options mf_lua_rule_options(lua_State *L, int options, mf_arena *arena);

extern const luaL_Reg mf_lua_workbench_functions[];
int mf_lua_sdpa(lua_State *L);
int mf_lua_multihead_attention(lua_State *L);
int mf_lua_new_engine(lua_State *L);
extern const luaL_Reg mf_lua_run_methods[];
