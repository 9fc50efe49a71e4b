/* Changing a model from Lua. Each call is one transaction of ir/edit.h: if it raises, nothing has changed.
 * For script/ alone. */
#pragma once

#include "model/change.h"
#include "script/bind/binding.h"

typedef struct {
  mf_edit edit;
  mf_lua_model *owner;
  mf_arena *arena; /* the model's */
  mf_error err;
} mf_lua_change;

/* Raises unless Lua may edit the model now. It pushes two values, so fix the stack's size first where
 * arguments are optional. */
void mf_lua_begin(lua_State *L, mf_graph *graph, mf_lua_change *c);
/* Counts the change, or raises c->err. */
void mf_lua_finish(lua_State *L, mf_lua_change *c, mf_status status);

/* A value that a node of `graph` may read; the second gives NULL for nil and false. */
mf_value *mf_lua_check_readable(lua_State *L, int index, const mf_graph *graph);
mf_value *mf_lua_opt_readable(lua_State *L, int index, const mf_graph *graph);
/* The attribute whose name and value are at these indices, as `op` takes it, if there is one. Its kind is 0
 * for nil. */
mf_attr mf_lua_check_named_attr(lua_State *L, int name, int value, const mf_op *op, mf_arena *arena);
