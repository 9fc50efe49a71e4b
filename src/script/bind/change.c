#include "script/bind/change.h"

#include "model/model.h"
#include "script/sandbox/budget.h"

#include <string.h>

void mf_lua_begin(lua_State *L, mf_graph *graph, mf_lua_change *c) {
  mf_budget_check(L);
  mf_lua_model *owner = c->owner = mf_lua_push_owner(L, graph->model);
  c->arena = &graph->model->arena;
  if (!owner->is_owned && !owner->author)
    luaL_error(L, "only a pass may edit the model; a condition or a replacement may only read it");
  if (owner->author && (!owner->kept_author || strcmp(owner->kept_author, owner->author) != 0)) {
    owner->kept_author = mf_arena_string(c->arena, owner->author);
    mf_lua_check_memory(L, owner->kept_author);
  }
  c->edit = (mf_edit){.graph = graph, .scratch = &mf_lua_push_box(L)->arena, .author = owner->kept_author};
}

void mf_lua_finish(lua_State *L, mf_lua_change *c, mf_status status) {
  mf_lua_check_status(L, status, &c->err);
  c->owner->commits++;
  if (c->owner->is_owned) mf_model_touch(c->owner->model);
  c->owner->model->may_outdate_annotations = true;
  mf_lua_check_status(L, mf_change_finish(&c->edit, &c->err), &c->err);
}

mf_value *mf_lua_check_readable(lua_State *L, int index, const mf_graph *graph) {
  mf_value *value = mf_lua_to_value(L, index);
  if (!value)
    luaL_error(L, "expected a value, got %s; graph:constant makes one of a number or a tensor",
               luaL_typename(L, index));
  else if (value->graph->model != graph->model)
    luaL_error(L, "value \"%s\" belongs to another model", value->name);
  else if (!mf_graph_sees(graph, value))
    luaL_error(L, "value \"%s\" is not in scope here", value->name);
  else if (!*value->name || (value->producer && !value->producer->linked))
    luaL_error(L, "this value was made by a replacement that was not applied");
  return value;
}

mf_value *mf_lua_opt_readable(lua_State *L, int index, const mf_graph *graph) {
  return lua_toboolean(L, index) ? mf_lua_check_readable(L, index, graph) : NULL;
}

mf_attr mf_lua_check_named_attr(lua_State *L, int name, int value, const mf_op *op, mf_arena *arena) {
  mf_attr attr = {.name = mf_lua_check_text(L, name, arena)};
  if (lua_isnil(L, value)) return attr;
  const mf_attr_spec *spec;
  mf_error err;
  mf_lua_check_status(L, mf_change_find_attr(op, attr.name, &spec, &err), &err);
  if (spec) attr.kind = spec->value.kind;
  mf_lua_check_attr(L, value, arena, &attr);
  return attr;
}
