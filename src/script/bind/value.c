/* What Lua can ask of a value. */
#include "script/bind/binding.h"

#include <stdlib.h>

static int value_name(lua_State *L) {
  lua_pushstring(L, mf_lua_check_value(L, 1)->name);
  return 1;
}

static int value_type(lua_State *L) {
  mf_type type = mf_lua_check_value(L, 1)->facts.type;
  lua_pushstring(L, type == MF_UNDEFINED ? NULL : mf_type_name(type));
  return 1;
}

static int value_rank(lua_State *L) {
  int rank = mf_lua_check_value(L, 1)->facts.rank;
  if (rank < 0) return 0;
  lua_pushinteger(L, rank);
  return 1;
}

static int value_declared_shape(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  if (!value->declared || value->declared->rank < 0) return 0;
  mf_lua_push_dims(L, value->graph->model, value->declared->dims, value->declared->rank);
  return 1;
}

static int value_shape(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  if (value->facts.rank < 0) return 0;
  mf_lua_push_dims(L, value->graph->model, value->facts.dims, value->facts.rank);
  return 1;
}

static int value_count(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  if (value->facts.rank < 0) return 0;
  mf_model *model = value->graph->model;
  mf_lua_push_dim(L, model, mf_dims_product(model->sizes, value->facts.dims, value->facts.rank));
  return 1;
}

static int value_elements(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  if (!value->facts.elements) return 0;
  mf_lua_push_dims(L, value->graph->model, value->facts.elements, mf_facts_count(&value->facts));
  return 1;
}

static int value_producer(lua_State *L) {
  mf_lua_push_node(L, mf_lua_check_value(L, 1)->producer);
  return 1;
}

static int value_op(lua_State *L) {
  const mf_node *producer = mf_lua_check_value(L, 1)->producer;
  lua_pushstring(L, producer ? producer->op_type : NULL);
  return 1;
}

static int value_index(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  if (!value->producer) return 0;
  lua_pushinteger(L, value->index + 1);
  return 1;
}

static int value_graph(lua_State *L) {
  mf_lua_push_graph(L, mf_lua_check_value(L, 1)->graph);
  return 1;
}

static int by_id(const void *a, const void *b) {
  return (*(mf_node *const *)a)->id - (*(mf_node *const *)b)->id;
}

/* Each reader once, oldest first. */
static int value_readers(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  mf_node *few[16], **readers = few;
  if (value->use_count > MF_COUNT(few))
    readers = (mf_node **)lua_newuserdatauv(L, (size_t)value->use_count * sizeof(mf_node *), 0);
  int count = 0, listed = 0;
  MF_EACH_USE (use, value)
    if (use->node) readers[count++] = use->node;
  qsort((void *)readers, (size_t)count, sizeof(mf_node *), by_id);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    if (i > 0 && readers[i] == readers[i - 1]) continue;
    mf_lua_push_node(L, readers[i]);
    lua_rawseti(L, -2, ++listed);
  }
  return 1;
}

static int value_is_input(lua_State *L) {
  lua_pushboolean(L, mf_lua_check_value(L, 1)->is_input);
  return 1;
}

static int value_is_output(lua_State *L) {
  lua_pushboolean(L, mf_value_is_output(mf_lua_check_value(L, 1)));
  return 1;
}

static int value_is_constant(lua_State *L) {
  lua_pushboolean(L, mf_lua_check_value(L, 1)->facts.constant != NULL);
  return 1;
}

static int value_tensor(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  if (!value->facts.constant) return 0;
  mf_lua_push_constant(L, value->graph->model, value->facts.constant);
  return 1;
}

static int value_number(lua_State *L) {
  mf_constant *constant = mf_lua_check_value(L, 1)->facts.constant;
  mf_tensor tensor;
  if (!constant || mf_constant_count(constant) != 1 || !mf_lua_read_constant(L, constant, &tensor)) return 0;
  mf_lua_push_element(L, &tensor, 0);
  return 1;
}

/* y[2] is the second output of y's producer, as in a pattern. */
static int value_sibling(lua_State *L) {
  const mf_node *producer = mf_lua_check_value(L, 1)->producer;
  lua_Integer position = luaL_checkinteger(L, 2);
  if (!producer || position < 1 || position > producer->output_count) return 0;
  mf_lua_push_value(L, producer->outputs[position - 1]);
  return 1;
}

static int value_tostring(lua_State *L) {
  const mf_value *value = mf_lua_check_value(L, 1);
  lua_pushfstring(L, "%s: %s", value->name, mf_facts_text(&mf_lua_push_box(L)->arena, &value->facts));
  return 1;
}

static const luaL_Reg fields[] = {{"name", value_name},
                                  {"type", value_type},
                                  {"rank", value_rank},
                                  {"shape", value_shape},
                                  {"declared_shape", value_declared_shape},
                                  {"elements", value_elements},
                                  {"producer", value_producer},
                                  {"index", value_index},
                                  {"graph", value_graph},
                                  {"readers", value_readers},
                                  {"is_input", value_is_input},
                                  {"is_output", value_is_output},
                                  {"is_constant", value_is_constant},
                                  {"tensor", value_tensor},
                                  {"number", value_number},
                                  {"count", value_count},
                                  {"op", value_op},
                                  {NULL, NULL}};

const mf_lua_class mf_lua_value_class = {.name = "value",
                                         .fields = fields,
                                         .edits = mf_lua_value_edits,
                                         .metamethods =
                                             (const luaL_Reg[]){{"__tostring", value_tostring}, {NULL, NULL}},
                                         .at_number = value_sibling};
