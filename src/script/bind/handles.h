/* The IR as Lua sees it. A handle is checked on each use, so a stale one is an error, never a crash.
 * Handles to one thing compare equal, and work as table keys. All of these may raise. */
#pragma once

#include "ir/graph.h"

#include <lua.h>

/* Lets Lua see a model that C owns, until mf_lua_withdraw, which does not raise. */
void mf_lua_lend(lua_State *L, mf_model *model);
void mf_lua_withdraw(lua_State *L, mf_model *model);
/* Lua may edit a lent model only while it has an author: set the rule's name before a pass and NULL after it,
 * so that no condition or replacement changes the graph under the matcher. The name is not copied here, and
 * must last until it is unset. Neither of these two raises. */
void mf_lua_set_author(lua_State *L, mf_model *model, const char *author);
/* How many edits Lua has made to the model since it was lent. */
typedef struct {
  int64_t all;
  int64_t changes; /* those that did more than add a node or a constant */
} mf_edit_counts;
mf_edit_counts mf_lua_edit_counts(lua_State *L, mf_model *model);

void mf_lua_push_model(lua_State *L, mf_model *model);
void mf_lua_push_graph(lua_State *L, mf_graph *graph);
void mf_lua_push_node(lua_State *L, mf_node *node);                        /* NULL: nil */
void mf_lua_push_value(lua_State *L, mf_value *value);                     /* NULL: nil */
void mf_lua_push_dim(lua_State *L, mf_model *model, mf_dim dim);           /* an integer where it is fixed */
void mf_lua_push_attr(lua_State *L, mf_model *model, const mf_attr *attr); /* a number, string, list ... */

/* NULL or false if the Lua value is something else. */
mf_value *mf_lua_to_value(lua_State *L, int index);
bool mf_lua_to_dim(lua_State *L, int index, mf_dim *dim);          /* an integer or a symbolic size */
bool mf_lua_to_tensor(lua_State *L, int index, mf_tensor *tensor); /* valid while the Lua value lives */
/* Fills in attr's value, in the arena, as attr->kind; with kind 0, as the Lua value suggests. */
void mf_lua_check_attr(lua_State *L, int index, mf_arena *arena, mf_attr *attr);
/* A tensor as it is, or a number or nested list as `type`: with MF_UNDEFINED, as int64, float32 or bool,
 * whichever the elements suggest. A tensor of another type is converted. The constant is in the arena. */
mf_constant *mf_lua_check_constant(lua_State *L, int index, mf_type type, mf_arena *arena);
