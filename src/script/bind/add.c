/* Adding to a graph from Lua: nodes, constants, inputs and outputs. */
#include "analysis/view/view.h"
#include "ops/infer/infer.h"
#include "script/bind/change.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OUTPUTS = 1 << 16 };

static const char *check_fresh_name(lua_State *L, int index, mf_lua_change *c) {
  const char *stem = mf_lua_check_text(L, index, c->edit.scratch);
  if (!*stem) luaL_error(L, "a name cannot be empty");
  const char *name = mf_model_fresh_name(c->edit.graph->model, stem);
  mf_lua_check_memory(L, name);
  return name;
}

/* ---- Nodes and constants ---- */

static int by_name(const void *a, const void *b) {
  return strcmp(((const mf_attr *)a)->name, ((const mf_attr *)b)->name);
}

static void add_attrs(lua_State *L, int index, const mf_op *op, mf_node *node) {
  if (lua_isnil(L, index)) return;
  luaL_checktype(L, index, LUA_TTABLE);
  mf_arena *arena = &node->graph->model->arena;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    mf_attr attr = mf_lua_check_named_attr(L, -2, -1, op, arena);
    mf_lua_check_memory(L, MF_PUSH(arena, &node->attrs, attr));
  }
  /* The order of a table's keys differs from run to run. */
  if (node->attrs.count) qsort(node->attrs.items, (size_t)node->attrs.count, sizeof(mf_attr), by_name);
}

/* The option `outputs`, a count or a list of names, is left on the stack; nil if it is not given. */
static int count_outputs(lua_State *L, int options, const mf_op *op) {
  if (!mf_lua_get_option(L, options, "outputs", LUA_TNONE)) {
    lua_pushnil(L);
    return op && op->min_outputs > 1 ? op->min_outputs : 1;
  }
  lua_Integer count = lua_istable(L, -1) ? mf_lua_check_list(L, -1) : lua_tointeger(L, -1);
  if (count < 1 || count > MOST_OUTPUTS)
    luaL_error(L, "option \"outputs\" must be a count or a list of names");
  return (int)count;
}

static int graph_add(lua_State *L) {
  enum { OP = 2, INPUTS, ATTRS, OPTIONS };
  lua_settop(L, OPTIONS);
  mf_graph *graph = mf_lua_check_graph(L, 1);
  mf_lua_check_options(L, OPTIONS, (const char *const[]){"domain", "outputs", "name", NULL});
  mf_lua_change c;
  mf_lua_begin(L, graph, &c);
  const char *op_type = mf_lua_check_text(L, OP, c.edit.scratch);
  const char *domain = mf_lua_string_option(L, OPTIONS, "domain", "");
  if (strcmp(domain, "ai.onnx") == 0) domain = "";
  int version;
  const mf_op *op;
  mf_lua_check_status(L, mf_change_find_op(graph, domain, op_type, &op, &version, &c.err), &c.err);

  int input_count = lua_isnil(L, INPUTS) ? 0 : mf_lua_check_list(L, INPUTS);
  mf_value **inputs = MF_NEW(c.edit.scratch, mf_value *, input_count);
  mf_lua_check_memory(L, inputs);
  for (int i = 0; i < input_count; i++) {
    lua_rawgeti(L, INPUTS, i + 1);
    inputs[i] = mf_lua_opt_readable(L, -1, graph);
    lua_pop(L, 1);
  }
  while (input_count && !inputs[input_count - 1]) input_count--;
  int output_count = count_outputs(L, OPTIONS, op), names = lua_gettop(L);
  luaL_checkstack(L, output_count + LUA_MINSTACK, "too many outputs");

  mf_node *node = mf_edit_add_node(&c.edit, domain, op_type, inputs, input_count, output_count);
  mf_lua_check_memory(L, node);
  add_attrs(L, ATTRS, op, node);
  if (mf_lua_get_option(L, OPTIONS, "name", LUA_TSTRING)) node->name = check_fresh_name(L, -1, &c);
  for (int i = 0; lua_istable(L, names) && i < output_count; i++) {
    lua_rawgeti(L, names, i + 1);
    node->outputs[i]->name = check_fresh_name(L, -1, &c);
    lua_pop(L, 1);
  }
  mf_lua_finish(L, &c, mf_change_commit_node(&c.edit, node, version, op != NULL, &c.err));
  c.owner->additions++;
  for (int i = 0; i < output_count; i++) mf_lua_push_value(L, node->outputs[i]);
  return output_count;
}

static int graph_constant(lua_State *L) {
  lua_settop(L, 4);
  mf_lua_change c;
  mf_lua_begin(L, mf_lua_check_graph(L, 1), &c);
  mf_constant *constant = mf_lua_check_constant(L, 2, mf_lua_opt_type(L, 3, MF_UNDEFINED), c.arena);
  mf_value *value = mf_edit_add_constant(&c.edit, constant);
  mf_lua_check_memory(L, value);
  if (!lua_isnil(L, 4)) value->name = check_fresh_name(L, 4, &c);
  mf_lua_check_status(L, mf_infer_constant(value, &c.err), &c.err);
  mf_lua_finish(L, &c, mf_edit_commit(&c.edit, &c.err));
  c.owner->additions++;
  mf_lua_push_value(L, value);
  return 1;
}

/* ---- A graph's inputs and outputs ---- */

static mf_graph *check_main_graph(lua_State *L, int index) {
  mf_graph *graph = mf_lua_check_graph(L, index);
  if (graph != graph->model->graph) luaL_error(L, "only the main graph can gain inputs and outputs");
  return graph;
}

static mf_dim check_declared_size(lua_State *L, int index, mf_model *model) {
  const mf_lua_handle *handle = mf_lua_test_object(L, index, &mf_lua_dim_class);
  mf_dim dim;
  if (lua_type(L, index) == LUA_TSTRING)
    dim = mf_dim_named(model->sizes, mf_lua_check_text(L, index, &model->arena));
  else if (!mf_lua_to_dim(L, index, &dim) || (mf_dim_is_fixed(dim) && dim.constant < 0))
    luaL_error(L, "a size is a name or an integer from 0 up, not %s", luaL_tolstring(L, index, NULL));
  else if (handle && handle->owner->model != model)
    luaL_error(L, "this size belongs to another model");
  return dim;
}

static int graph_add_input(lua_State *L) {
  lua_settop(L, 4);
  mf_graph *graph = check_main_graph(L, 1);
  luaL_checkstring(L, 3);
  int rank = mf_lua_check_list(L, 4);
  luaL_argcheck(L, rank <= MF_MAX_RANK, 4, "too many axes");
  mf_lua_change c;
  mf_lua_begin(L, graph, &c);
  mf_facts *facts = MF_NEW(c.arena, mf_facts, 1);
  mf_dim *dims = MF_NEW(c.arena, mf_dim, rank);
  mf_lua_check_memory(L, facts && dims);
  *facts = (mf_facts){.type = mf_lua_opt_type(L, 3, MF_UNDEFINED), .rank = rank, .dims = dims};
  for (int axis = 0; axis < rank; axis++) {
    lua_rawgeti(L, 4, axis + 1);
    dims[axis] = check_declared_size(L, lua_gettop(L), graph->model);
    lua_pop(L, 1);
  }
  mf_value *value = mf_value_new(graph, check_fresh_name(L, 2, &c));
  mf_lua_check_memory(L, value && mf_graph_add_input(graph, value));
  value->declared = facts;
  value->facts = *facts;
  mf_lua_finish(L, &c, MF_OK);
  mf_lua_push_value(L, value);
  return 1;
}

static int graph_add_output(lua_State *L) {
  mf_graph *graph = check_main_graph(L, 1);
  mf_value *value = mf_lua_check_readable(L, 2, graph);
  if (mf_value_is_output(value)) return luaL_error(L, "\"%s\" is an output already", value->name);
  mf_lua_change c;
  mf_lua_begin(L, graph, &c);
  mf_lua_finish(L, &c, mf_graph_add_output(graph, value) ? MF_OK : mf_fail_memory(&c.err));
  return 0;
}

/* What the file declares of an output, but for the axes in which its new value differs from the old. */
static void redeclare(lua_State *L, mf_value *output, const mf_facts *old) {
  const mf_facts *now = &output->facts, *declared = output->declared;
  if (!declared || declared->rank < 0 || now->rank != declared->rank || now->rank != old->rank ||
      mf_dims_equal(now->rank, now->dims, old->dims))
    return;
  mf_arena *arena = &output->graph->model->arena;
  mf_facts *facts = MF_NEW(arena, mf_facts, 1);
  mf_dim *dims = MF_NEW(arena, mf_dim, now->rank);
  mf_lua_check_memory(L, facts && dims);
  for (int axis = 0; axis < now->rank; axis++)
    dims[axis] = mf_dim_equal(now->dims[axis], old->dims[axis]) ? declared->dims[axis]
                 : mf_dim_is_fixed(now->dims[axis])             ? now->dims[axis]
                                                                : mf_dim_unknown();
  *facts = (mf_facts){.type = now->type, .rank = now->rank, .dims = dims};
  output->declared = facts;
  output->is_redeclared = true;
}

static int graph_set_output(lua_State *L) {
  mf_graph *graph = mf_lua_check_graph(L, 1);
  lua_Integer position = luaL_checkinteger(L, 2);
  luaL_argcheck(L, position >= 1 && position <= graph->outputs.count, 2, "the graph has no such output");
  mf_value *value = mf_lua_check_readable(L, 3, graph);
  mf_use *output = graph->outputs.items[position - 1];
  mf_facts old = output->value->facts;
  mf_lua_change c;
  mf_lua_begin(L, graph, &c);
  mf_lua_finish(L, &c, mf_edit_rewire(&c.edit, output, value, &c.err));
  redeclare(L, output->value, &old);
  return 0;
}

const luaL_Reg mf_lua_graph_edits[] = {{"add", graph_add},
                                       {"constant", graph_constant},
                                       {"add_input", graph_add_input},
                                       {"add_output", graph_add_output},
                                       {"set_output", graph_set_output},
                                       {NULL, NULL}};
