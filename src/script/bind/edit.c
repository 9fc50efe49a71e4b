/* Changing what a model has from Lua: nodes in place, the readers of a value, and opsets. */
#include "ops/infer/infer.h"
#include "script/bind/change.h"
#include "weights/share.h"

#include <string.h>

static mf_node *check_linked(lua_State *L, int index) {
  mf_node *node = mf_lua_check_node(L, index);
  if (!node->linked) luaL_error(L, "this %s was made by a replacement that was not applied", node->op_type);
  return node;
}

/* ---- Changing a node in place ---- */

static int node_set_attr(lua_State *L) {
  lua_settop(L, 3);
  mf_node *node = check_linked(L, 1);
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_attr attr = mf_lua_check_named_attr(L, 2, 3, node->op, c.arena);
  mf_lua_finish(L, &c, mf_change_attr(&c.edit, node, attr, &c.err));
  return 0;
}

static int node_set_input(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  lua_Integer position = luaL_checkinteger(L, 2);
  luaL_argcheck(L, position >= 1 && position <= INT_MAX, 2, "no such input");
  mf_value *value = mf_lua_opt_readable(L, 3, node->graph);
  if (value == mf_node_input(node, (int)position - 1)) return 0;
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_lua_finish(L, &c, mf_change_input(&c.edit, node, (int)position - 1, value, &c.err));
  return 0;
}

static int node_remove(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_lua_finish(L, &c, mf_edit_remove(&c.edit, node, &c.err));
  return 0;
}

static int node_inline(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  if (!node->function)
    return luaL_error(L, "%s \"%s\" calls no function", node->op_type, mf_node_label(node));
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_lua_finish(L, &c, mf_edit_inline(&c.edit, node, &c.err));
  /* A copy that is impossible here just stays unknown, as it would on loading. */
  MF_EACH (constant, &c.edit.constants)
    mf_lua_check_memory(L, (*constant)->removed || mf_infer_constant(*constant, &c.err) != MF_ENOMEM);
  lua_newtable(L);
  MF_EACH (copy, &c.edit.nodes)
    mf_lua_check_memory(L, (*copy)->removed || mf_infer_node(*copy, &c.err) != MF_ENOMEM);
  lua_Integer count = 0;
  MF_EACH (copy, &c.edit.nodes) {
    if ((*copy)->removed) continue;
    mf_lua_push_node(L, *copy);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

/* ---- Values and models ---- */

static int value_replace_with(lua_State *L) {
  mf_graph *graph = mf_lua_check_value(L, 1)->graph;
  mf_value *old = mf_lua_check_readable(L, 1, graph), *with = mf_lua_check_readable(L, 2, graph);
  mf_lua_change c;
  mf_lua_begin(L, graph, &c);
  /* The rules that run next trust the facts of all that reads it. */
  if (!c.owner->is_owned && mf_facts_conflict(&old->facts, &with->facts))
    return luaL_error(L, "cannot replace %s by %s", luaL_tolstring(L, 1, NULL), luaL_tolstring(L, 2, NULL));
  mf_lua_check_memory(L, mf_edit_replace(&c.edit, old, with));
  bool changes = !mf_edit_is_empty(&c.edit);
  if (changes) mf_lua_finish(L, &c, mf_edit_commit(&c.edit, &c.err));
  lua_pushboolean(L, changes);
  return 1;
}

static int model_set_opset(lua_State *L) {
  mf_model *model = mf_lua_check_model(L, 1)->model;
  const char *domain = luaL_checkstring(L, 2);
  lua_Integer version = luaL_checkinteger(L, 3);
  luaL_argcheck(L, version >= 1 && version < INT_MAX, 3, "no such version");
  mf_lua_change c;
  mf_lua_begin(L, model->graph, &c);
  mf_lua_finish(L, &c, mf_change_opset(model, domain, (int)version, &c.err));
  return 0;
}

static int model_share_constants(lua_State *L) {
  mf_model *model = mf_lua_check_model(L, 1)->model;
  mf_lua_change c;
  mf_lua_begin(L, model->graph, &c);
  int count = 0;
  mf_status status = mf_share_constants(model, c.edit.author, &count, &c.err);
  if (count || status != MF_OK) mf_lua_finish(L, &c, status);
  if (count) c.owner->commits += count - 1;
  return 0;
}

const luaL_Reg mf_lua_model_edits[] = {
    {"share_constants", model_share_constants}, {"set_opset", model_set_opset}, {NULL, NULL}};

const luaL_Reg mf_lua_node_edits[] = {{"set_attr", node_set_attr},
                                      {"set_input", node_set_input},
                                      {"remove", node_remove},
                                      {"inline", node_inline},
                                      {NULL, NULL}};

const luaL_Reg mf_lua_value_edits[] = {{"replace_with", value_replace_with}, {NULL, NULL}};
