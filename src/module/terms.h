/* Tracing the functions of mf.sdpa. They compute with *terms*, which only record what is done to them. */
#pragma once

#include "module/module.h"

/* Calls the function on top of the stack, with the score first if it takes one, and puts in its place what
 * keeps the steps alive. */
mf_expr_steps mf_lua_trace_terms(lua_State *L, bool takes_score);
/* mf.element(table, index...) */
int mf_lua_element(lua_State *L);
