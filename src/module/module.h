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

int mf_lua_sdpa(lua_State *L);
int mf_lua_multihead_attention(lua_State *L);
int mf_lua_new_engine(lua_State *L);
extern const luaL_Reg mf_lua_run_methods[];
