/* Handles: one userdata for each thing in a model, made when Lua first sees it and kept with the model. */
#include "script/bind/binding.h"
#include "script/sandbox/budget.h"

/* Registry key of a table from a model's address to its userdata. Its values are weak, so a lent model is
 * also kept in the registry itself, under its address. */
static const char MODELS = 0;

/* The user values of a model: its handles, by id, by id, and by address or content. */
enum { NODES = 1, VALUES, OTHERS, CACHES = OTHERS };

void mf_lua_open_handles(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &MODELS) == LUA_TNIL) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &MODELS);
  }
  lua_pop(L, 1);
}

/* ---- Models ---- */

mf_lua_model *mf_lua_new_model(lua_State *L) {
  mf_lua_model *owner = mf_lua_new_object(L, &mf_lua_model_class, sizeof *owner, CACHES);
  for (int cache = 1; cache <= CACHES; cache++) {
    lua_newtable(L);
    lua_setiuservalue(L, -2, cache);
  }
  return owner;
}

/* Lists the userdata on top of the stack as that of `model`. */
static void enlist(lua_State *L, const mf_model *model) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &MODELS);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, model);
  lua_pop(L, 1);
}

void mf_lua_adopt(lua_State *L, mf_lua_model *owner) {
  owner->is_owned = true;
  enlist(L, owner->model);
}

void mf_lua_lend(lua_State *L, mf_model *model) {
  mf_lua_model *owner = mf_lua_new_model(L);
  enlist(L, model);
  lua_rawsetp(L, LUA_REGISTRYINDEX, model);
  owner->model = model;
  mf_budget_watch(L, model);
}

static mf_lua_model *find_lent(lua_State *L, const mf_model *model) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, model);
  mf_lua_model *owner = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return owner;
}

void mf_lua_withdraw(lua_State *L, mf_model *model) {
  mf_lua_model *owner = find_lent(L, model);
  if (!owner) return;
  owner->model = NULL;
  /* A handle that a rule has kept must not keep all the others. */
  lua_rawgetp(L, LUA_REGISTRYINDEX, model);
  for (int cache = 1; cache <= CACHES; cache++) {
    lua_pushnil(L);
    lua_setiuservalue(L, -2, cache);
  }
  lua_pop(L, 1);
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, model); /* the key is there, so this allocates nothing */
  mf_budget_watch(L, NULL);
}

void mf_lua_set_author(lua_State *L, mf_model *model, const char *author) {
  mf_lua_model *owner = find_lent(L, model);
  if (owner) owner->author = author;
}

mf_edit_counts mf_lua_edit_counts(lua_State *L, mf_model *model) {
  const mf_lua_model *owner = find_lent(L, model);
  return owner ? (mf_edit_counts){owner->commits, owner->commits - owner->additions} : (mf_edit_counts){0};
}

mf_model *mf_lua_live_model(lua_State *L, const mf_lua_model *owner) {
  if (owner && owner->model) return owner->model;
  luaL_error(L, owner && owner->is_owned ? "the model is closed"
                                         : "this handle is from a rewrite that has ended");
  return NULL;
}

mf_lua_model *mf_lua_push_owner(lua_State *L, const mf_model *model) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, model) == LUA_TNIL) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &MODELS);
    lua_rawgetp(L, -1, model);
    lua_copy(L, -1, -3);
    lua_pop(L, 2);
  }
  mf_lua_model *owner = lua_touserdata(L, -1);
  mf_lua_live_model(L, owner);
  return owner;
}

void mf_lua_push_model(lua_State *L, mf_model *model) { mf_lua_push_owner(L, model); }

/* ---- Pushing ---- */

/* Pushes a handle into the model at `owner`, a negative index. */
static mf_lua_handle *new_handle(lua_State *L, const mf_lua_class *class, int owner) {
  mf_lua_handle *handle = mf_lua_new_object(L, class, sizeof *handle, 1);
  lua_pushvalue(L, owner - 1);
  handle->owner = lua_touserdata(L, -1);
  lua_setiuservalue(L, -2, 1);
  return handle;
}

static void push_item(lua_State *L, const mf_model *model, const mf_lua_class *class, void *item, int cache,
                      lua_Integer key) {
  luaL_checkstack(L, 6, NULL);
  mf_lua_push_owner(L, model);
  lua_getiuservalue(L, -1, cache);
  if (lua_rawgeti(L, -1, key) == LUA_TNIL) {
    lua_pop(L, 1);
    new_handle(L, class, -2)->item = item;
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, key);
  }
  lua_copy(L, -1, -3);
  lua_pop(L, 2);
}

void mf_lua_push_node(lua_State *L, mf_node *node) {
  if (node)
    push_item(L, node->graph->model, &mf_lua_node_class, node, NODES, node->id + 1);
  else
    lua_pushnil(L);
}

void mf_lua_push_value(lua_State *L, mf_value *value) {
  if (value)
    push_item(L, value->graph->model, &mf_lua_value_class, value, VALUES, value->id + 1);
  else
    lua_pushnil(L);
}

void mf_lua_push_graph(lua_State *L, mf_graph *graph) {
  push_item(L, graph->model, &mf_lua_graph_class, graph, OTHERS, (lua_Integer)(intptr_t)graph);
}

void mf_lua_push_function(lua_State *L, mf_function *function) {
  if (function)
    push_item(L, function->body->model, &mf_lua_function_class, function, OTHERS,
              (lua_Integer)(intptr_t)function);
  else
    lua_pushnil(L);
}

/* Sizes that are proved equal share a handle, so Lua's own == and table keys do the right thing. */
void mf_lua_push_dim(lua_State *L, mf_model *model, mf_dim dim) {
  if (mf_dim_is_fixed(dim)) {
    lua_pushinteger(L, dim.constant);
    return;
  }
  luaL_checkstack(L, 7, NULL);
  mf_lua_push_owner(L, model);
  lua_getiuservalue(L, -1, OTHERS);
  lua_pushlstring(L, (const char *)&dim, sizeof dim);
  lua_pushvalue(L, -1);
  if (lua_rawget(L, -3) == LUA_TNIL) {
    lua_pop(L, 1);
    new_handle(L, &mf_lua_dim_class, -3)->dim = dim;
    if (!mf_dim_is_unknown(dim)) {
      lua_pushvalue(L, -2);
      lua_pushvalue(L, -2);
      lua_rawset(L, -5);
    }
  }
  lua_copy(L, -1, -4);
  lua_pop(L, 3);
}

void mf_lua_push_dims(lua_State *L, mf_model *model, const mf_dim *dims, int64_t count) {
  lua_createtable(L, (int)count, 0);
  for (int64_t i = 0; i < count; i++) {
    mf_lua_push_dim(L, model, dims[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

void mf_lua_push_values(lua_State *L, const mf_values *values) {
  lua_createtable(L, values->count, 0);
  lua_Integer count = 0;
  MF_EACH (value, values) {
    if ((*value)->removed) continue;
    mf_lua_push_value(L, *value);
    lua_rawseti(L, -2, ++count);
  }
}

void mf_lua_push_properties(lua_State *L, const mf_properties *properties) {
  lua_createtable(L, 0, properties->count);
  MF_EACH (property, properties) {
    lua_pushstring(L, property->value);
    lua_setfield(L, -2, property->key);
  }
}

/* ---- Checking ---- */

static void *check_item(lua_State *L, int index, const mf_lua_class *class) {
  const mf_lua_handle *handle = mf_lua_check_object(L, index, class);
  mf_lua_live_model(L, handle->owner);
  return handle->item;
}

static bool graph_is_gone(const mf_graph *graph) {
  for (; graph->owner; graph = graph->owner->graph)
    if (graph->owner->removed) return true;
  return graph->function && graph->function->removed;
}

bool mf_lua_node_is_gone(const mf_node *node) { return node->removed || graph_is_gone(node->graph); }

mf_lua_model *mf_lua_check_model(lua_State *L, int index) {
  mf_lua_model *owner = mf_lua_check_object(L, index, &mf_lua_model_class);
  mf_lua_live_model(L, owner);
  return owner;
}

mf_function *mf_lua_check_function(lua_State *L, int index) {
  mf_function *function = check_item(L, index, &mf_lua_function_class);
  if (function->removed) luaL_error(L, "function \"%s\" has been removed", function->name);
  return function;
}

mf_graph *mf_lua_check_graph(lua_State *L, int index) {
  mf_graph *graph = check_item(L, index, &mf_lua_graph_class);
  if (graph_is_gone(graph)) luaL_error(L, "graph \"%s\" has been removed", graph->name);
  return graph;
}

mf_node *mf_lua_check_node(lua_State *L, int index) {
  mf_node *node = check_item(L, index, &mf_lua_node_class);
  if (mf_lua_node_is_gone(node))
    luaL_error(L, "%s \"%s\" has been removed", node->op_type, mf_node_label(node));
  return node;
}

mf_value *mf_lua_check_value(lua_State *L, int index) {
  mf_value *value = check_item(L, index, &mf_lua_value_class);
  if (value->removed || (value->producer && value->producer->removed) || graph_is_gone(value->graph))
    luaL_error(L, "value \"%s\" has been removed", value->name);
  return value;
}

mf_value *mf_lua_to_value(lua_State *L, int index) {
  return mf_lua_test_object(L, index, &mf_lua_value_class) ? mf_lua_check_value(L, index) : NULL;
}

bool mf_lua_to_dim(lua_State *L, int index, mf_dim *dim) {
  const mf_lua_handle *handle = mf_lua_test_object(L, index, &mf_lua_dim_class);
  if (handle) {
    mf_lua_live_model(L, handle->owner);
    *dim = handle->dim;
    return true;
  }
  int is_integer = false;
  if (lua_type(L, index) == LUA_TNUMBER) *dim = mf_dim_of(lua_tointegerx(L, index, &is_integer));
  return is_integer;
}
