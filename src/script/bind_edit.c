/* Changing a model from Lua. Each call is one transaction of ir/edit.h: if it raises, nothing has changed. */
#include "base/suggest.h"
#include "ir/edit.h"
#include "ops/infer.h"
#include "script/binding.h"
#include "script/budget.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS = 1 << 20 };

typedef struct {
  mf_edit edit;
  mf_lua_model *owner;
  mf_arena *arena; /* the model's */
  mf_error err;
} change;

/* Pushes the owner and a box, so fix the stack's size first if arguments are optional. */
static void begin(lua_State *L, mf_graph *graph, change *c) {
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

static void finish(lua_State *L, change *c, mf_status status) {
  mf_lua_check_status(L, status, &c->err);
  c->owner->commits++;
}

/* A value that a node of `graph` may read. */
static mf_value *check_readable(lua_State *L, int index, const mf_graph *graph) {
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

static mf_value *opt_readable(lua_State *L, int index, const mf_graph *graph) {
  return lua_toboolean(L, index) ? check_readable(L, index, graph) : NULL;
}

static mf_node *check_linked(lua_State *L, int index) {
  mf_node *node = mf_lua_check_node(L, index);
  if (!node->linked) luaL_error(L, "this %s was made by a replacement that was not applied", node->op_type);
  return node;
}

static const char *check_fresh_name(lua_State *L, int index, change *c) {
  const char *stem = mf_lua_check_text(L, index, c->edit.scratch);
  if (!*stem) luaL_error(L, "a name cannot be empty");
  const char *name = mf_model_fresh_name(c->edit.graph->model, stem);
  mf_lua_check_memory(L, name);
  return name;
}

/* ---- Attributes ---- */

static mf_attr check_attr(lua_State *L, int name, int value, const mf_op *op, mf_arena *arena) {
  mf_attr attr = {.name = mf_lua_check_text(L, name, arena)};
  if (lua_isnil(L, value)) return attr;
  const mf_attr_spec *spec = op ? mf_op_attr(op, attr.name) : NULL;
  if (op && !spec) {
    mf_suggestion nearest = {.typed = attr.name};
    for (spec = op->attrs; spec && spec->value.name; spec++) mf_suggestion_offer(&nearest, spec->value.name);
    luaL_error(L, "%s has no attribute \"%s\"%s", op->name, attr.name, mf_suggestion_text(&nearest).text);
  } else if (spec && mf_attr_is_input(op, spec)) {
    luaL_error(L, "from opset %d on, %s takes \"%s\" as input %d", spec->input_since, op->name, attr.name,
               spec->input + 1);
  } else if (spec) {
    attr.kind = spec->value.kind;
  }
  mf_lua_check_attr(L, value, arena, &attr);
  return attr;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const mf_attr *)a)->name, ((const mf_attr *)b)->name);
}

static void add_attrs(lua_State *L, int index, const mf_op *op, mf_node *node) {
  if (lua_isnil(L, index)) return;
  luaL_checktype(L, index, LUA_TTABLE);
  mf_arena *arena = &node->graph->model->arena;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    mf_attr attr = check_attr(L, -2, -1, op, arena);
    mf_lua_check_memory(L, MF_PUSH(arena, &node->attrs, attr));
  }
  /* The order of a table's keys differs from run to run. */
  if (node->attrs.count) qsort(node->attrs.items, (size_t)node->attrs.count, sizeof(mf_attr), by_name);
}

/* ---- Adding ---- */

/* The entry that the new node will have; NULL for an op of a domain that we do not know. */
static const mf_op *check_op(lua_State *L, const mf_model *model, const char *domain, const char *name,
                             int version) {
  const mf_op *op = mf_op_find(model->host_ops, domain, name, version);
  if (op || (*domain && strcmp(domain, MF_DOMAIN_MS) != 0)) return op;
  MF_EACH (function, &model->functions)
    if (strcmp((*function)->name, name) == 0 && strcmp((*function)->domain, domain) == 0) return NULL;
  if (mf_op_find(model->host_ops, domain, name, MF_NEWEST_OPSET))
    luaL_error(L, "%s is newer than this model's opset %d", name, version);
  mf_suggestion nearest = {.typed = name};
  for (int i = 0; (op = mf_op_at(i)); i++)
    if (strcmp(op->domain, domain) == 0) mf_suggestion_offer(&nearest, op->name);
  luaL_error(L, "there is no op \"%s\"%s", name, mf_suggestion_text(&nearest).text);
  return NULL;
}

/* The option `outputs`, a count or a list of names, is left on the stack; nil if it is not given. */
static int count_outputs(lua_State *L, int options, const mf_op *op) {
  if (!mf_lua_get_option(L, options, "outputs", LUA_TNONE)) {
    lua_pushnil(L);
    return op && op->min_outputs > 1 ? op->min_outputs : 1;
  }
  lua_Integer count = lua_istable(L, -1) ? mf_lua_check_list(L, -1) : lua_tointeger(L, -1);
  if (count < 1 || count > MOST_PORTS) luaL_error(L, "option \"outputs\" must be a count or a list of names");
  return (int)count;
}

/* Infers and commits a new node. Its domain is imported for that, and stays so only if all goes well. */
static mf_status import_and_commit(change *c, mf_node *node, int version, bool is_known) {
  mf_graph *graph = node->graph;
  mf_opsets *own = graph->function ? &graph->function->opsets : &graph->model->opsets;
  int own_count = own->count, model_count = graph->model->opsets.count;
  mf_status status = mf_graph_set_opset(graph, node->domain, version) ? mf_infer_node(node, &c->err)
                                                                      : mf_fail_memory(&c->err);
  if (status != MF_ENOMEM && !is_known && !node->function) status = MF_OK;
  if (status == MF_OK) status = mf_edit_commit(&c->edit, &c->err);
  if (status != MF_OK) {
    own->count = own_count;
    graph->model->opsets.count = model_count;
  }
  return status;
}

static int graph_add(lua_State *L) {
  enum { OP = 2, INPUTS, ATTRS, OPTIONS };
  lua_settop(L, OPTIONS);
  mf_graph *graph = mf_lua_check_graph(L, 1);
  mf_lua_check_options(L, OPTIONS, (const char *const[]){"domain", "outputs", "name", NULL});
  change c;
  begin(L, graph, &c);
  const char *op_type = mf_lua_check_text(L, OP, c.edit.scratch);
  const char *domain = mf_lua_string_option(L, OPTIONS, "domain", "");
  if (strcmp(domain, "ai.onnx") == 0) domain = "";
  int version = mf_graph_opset(graph, domain);
  if (!version) version = mf_graph_opset(graph->model->graph, domain);
  if (!version) version = 1;
  const mf_op *op = check_op(L, graph->model, domain, op_type, version);

  int input_count = lua_isnil(L, INPUTS) ? 0 : mf_lua_check_list(L, INPUTS);
  mf_value **inputs = MF_NEW(c.edit.scratch, mf_value *, input_count);
  mf_lua_check_memory(L, inputs);
  for (int i = 0; i < input_count; i++) {
    lua_rawgeti(L, INPUTS, i + 1);
    inputs[i] = opt_readable(L, -1, graph);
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
  finish(L, &c, import_and_commit(&c, node, version, op != NULL));
  for (int i = 0; i < output_count; i++) mf_lua_push_value(L, node->outputs[i]);
  return output_count;
}

static int graph_constant(lua_State *L) {
  lua_settop(L, 4);
  change c;
  begin(L, mf_lua_check_graph(L, 1), &c);
  mf_constant *constant = mf_lua_check_constant(L, 2, mf_lua_opt_type(L, 3, MF_UNDEFINED), c.arena);
  mf_value *value = mf_edit_add_constant(&c.edit, constant);
  mf_lua_check_memory(L, value);
  if (!lua_isnil(L, 4)) value->name = check_fresh_name(L, 4, &c);
  mf_lua_check_status(L, mf_infer_constant(value, &c.err), &c.err);
  finish(L, &c, mf_edit_commit(&c.edit, &c.err));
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
  change c;
  begin(L, graph, &c);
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
  finish(L, &c, MF_OK);
  mf_lua_push_value(L, value);
  return 1;
}

static int graph_add_output(lua_State *L) {
  mf_graph *graph = check_main_graph(L, 1);
  mf_value *value = check_readable(L, 2, graph);
  if (mf_value_is_output(value)) return luaL_error(L, "\"%s\" is an output already", value->name);
  change c;
  begin(L, graph, &c);
  finish(L, &c, mf_graph_add_output(graph, value) ? MF_OK : mf_fail_memory(&c.err));
  return 0;
}

static int graph_set_output(lua_State *L) {
  mf_graph *graph = mf_lua_check_graph(L, 1);
  lua_Integer position = luaL_checkinteger(L, 2);
  luaL_argcheck(L, position >= 1 && position <= graph->outputs.count, 2, "the graph has no such output");
  mf_value *value = check_readable(L, 3, graph);
  change c;
  begin(L, graph, &c);
  finish(L, &c, mf_edit_rewire(&c.edit, graph->outputs.items[position - 1], value, &c.err));
  return 0;
}

/* ---- Changing a node in place ---- */

/* Infers `node` as `trial`, a copy of it with other inputs or attributes, would be; or raises, leaving its
 * facts as they were. A node that was not known need not become so. */
static void infer_as(lua_State *L, change *c, mf_node *node, const mf_node *trial) {
  mf_facts *facts = MF_NEW(c->edit.scratch, mf_facts, node->output_count);
  mf_lua_check_memory(L, facts);
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) facts[i] = node->outputs[i]->facts;
  mf_node before = *node;
  *node = *trial;
  mf_status status = mf_infer_node(node, &c->err);
  bool is_fine = status == MF_OK || (status != MF_ENOMEM && !before.op && !before.function);
  if (is_fine) {
    before.op = node->op;
    before.function = node->function;
  }
  *node = before;
  if (is_fine) return;
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) node->outputs[i]->facts = facts[i];
  mf_lua_check_status(L, status, &c->err);
}

static int node_set_attr(lua_State *L) {
  lua_settop(L, 3);
  mf_node *node = check_linked(L, 1), trial = *node;
  change c;
  begin(L, node->graph, &c);
  mf_attr attr = check_attr(L, 2, 3, node->op, c.arena);
  const mf_attr *old = mf_node_find_attr(node, attr.name);
  if (old && (old->kind == MF_ATTR_GRAPH || old->kind == MF_ATTR_GRAPHS))
    return luaL_error(L, "attribute \"%s\" is a graph; edit its nodes instead", attr.name);
  trial.attrs.items = mf_arena_copy(c.arena, node->attrs.items, (size_t)node->attrs.count, sizeof attr);
  trial.attrs.capacity = node->attrs.count;
  mf_lua_check_memory(L, trial.attrs.items && mf_node_set_attr(&trial, attr));
  infer_as(L, &c, node, &trial);
  node->attrs = trial.attrs;
  finish(L, &c, MF_OK);
  return 0;
}

static int node_set_input(lua_State *L) {
  enum { MOST_GAINED = 64 };
  mf_node *node = check_linked(L, 1), trial = *node;
  lua_Integer position = luaL_checkinteger(L, 2);
  luaL_argcheck(L, position >= 1 && position <= node->input_count + MOST_GAINED, 2, "no such input");
  mf_value *value = opt_readable(L, 3, node->graph);
  if (value == mf_node_input(node, (int)position - 1)) return 0;
  change c;
  begin(L, node->graph, &c);
  if (position > node->input_count) trial.input_count = (int)position;
  trial.inputs = MF_NEW(c.edit.scratch, mf_use, trial.input_count);
  mf_lua_check_memory(L, trial.inputs);
  for (int i = 0; i < trial.input_count; i++)
    trial.inputs[i] = (mf_use){
        .value = i == position - 1 ? value : mf_node_input(node, i), .node = node, .graph = node->graph};
  infer_as(L, &c, node, &trial);

  int old_count = node->input_count;
  mf_status status = mf_node_widen(node, trial.input_count)
                         ? mf_edit_rewire(&c.edit, &node->inputs[position - 1], value, &c.err)
                         : mf_fail_memory(&c.err);
  if (status != MF_OK) {
    node->input_count = old_count;
    (void)mf_infer_node(node, &(mf_error){0}); /* as it was, which has been inferred before */
  }
  finish(L, &c, status);
  return 0;
}

static int node_remove(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  change c;
  begin(L, node->graph, &c);
  finish(L, &c, mf_edit_remove(&c.edit, node, &c.err));
  return 0;
}

static int node_inline(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  if (!node->function)
    return luaL_error(L, "%s \"%s\" calls no function", node->op_type, mf_node_label(node));
  change c;
  begin(L, node->graph, &c);
  finish(L, &c, mf_edit_inline(&c.edit, node, &c.err));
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

static bool facts_conflict(const mf_facts *a, const mf_facts *b) {
  if (a->type && b->type && a->type != b->type) return true;
  if (a->rank < 0 || b->rank < 0) return false;
  bool conflict = a->rank != b->rank;
  for (int axis = 0; !conflict && axis < a->rank; axis++)
    conflict = a->dims[axis].poly == b->dims[axis].poly && a->dims[axis].constant != b->dims[axis].constant;
  return conflict;
}

static int value_replace_with(lua_State *L) {
  mf_graph *graph = mf_lua_check_value(L, 1)->graph;
  mf_value *old = check_readable(L, 1, graph), *with = check_readable(L, 2, graph);
  change c;
  begin(L, graph, &c);
  /* The rules that run next trust the facts of all that reads it. */
  if (!c.owner->is_owned && facts_conflict(&old->facts, &with->facts))
    return luaL_error(L, "cannot replace %s by %s", luaL_tolstring(L, 1, NULL), luaL_tolstring(L, 2, NULL));
  mf_lua_check_memory(L, mf_edit_replace(&c.edit, old, with));
  bool changes = !mf_edit_is_empty(&c.edit);
  if (changes) finish(L, &c, mf_edit_commit(&c.edit, &c.err));
  lua_pushboolean(L, changes);
  return 1;
}

static int model_set_opset(lua_State *L) {
  mf_model *model = mf_lua_check_model(L, 1)->model;
  const char *domain = luaL_checkstring(L, 2);
  lua_Integer version = luaL_checkinteger(L, 3);
  luaL_argcheck(L, version >= 1 && version < INT_MAX, 3, "no such version");
  change c;
  begin(L, model->graph, &c);
  mf_lua_check_memory(L, mf_graph_set_opset(model->graph, domain, (int)version));
  MF_EACH (function, &model->functions)
    MF_EACH (opset, &(*function)->opsets)
      if (strcmp(opset->domain, domain) == 0) opset->version = (int)version;
  MF_EACH (it, &model->nodes) {
    mf_node *node = *it;
    if (node->linked && node->op && strcmp(node->domain, domain) == 0)
      node->op = mf_op_find(model->host_ops, domain, node->op_type, (int)version);
  }
  finish(L, &c, MF_OK);
  return 0;
}

const luaL_Reg mf_lua_model_edits[] = {{"set_opset", model_set_opset}, {NULL, NULL}};

const luaL_Reg mf_lua_graph_edits[] = {{"add", graph_add},
                                       {"constant", graph_constant},
                                       {"add_input", graph_add_input},
                                       {"add_output", graph_add_output},
                                       {"set_output", graph_set_output},
                                       {NULL, NULL}};

const luaL_Reg mf_lua_node_edits[] = {{"set_attr", node_set_attr},
                                      {"set_input", node_set_input},
                                      {"remove", node_remove},
                                      {"inline", node_inline},
                                      {NULL, NULL}};

const luaL_Reg mf_lua_value_edits[] = {{"replace_with", value_replace_with}, {NULL, NULL}};
