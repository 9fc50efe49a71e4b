/* What Lua can ask of a graph or a function. */
#include "onnx/text.h"
#include "script/bind/binding.h"

#include <string.h>

static int graph_model(lua_State *L) {
  mf_lua_push_model(L, mf_lua_check_graph(L, 1)->model);
  return 1;
}

static int graph_name(lua_State *L) {
  lua_pushstring(L, mf_lua_check_graph(L, 1)->name);
  return 1;
}

static int graph_inputs(lua_State *L) {
  mf_lua_push_values(L, &mf_lua_check_graph(L, 1)->inputs);
  return 1;
}

static int graph_outputs(lua_State *L) {
  const mf_graph *graph = mf_lua_check_graph(L, 1);
  lua_createtable(L, graph->outputs.count, 0);
  for (int i = 0; i < graph->outputs.count; i++) {
    mf_lua_push_value(L, graph->outputs.items[i]->value);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int graph_initializers(lua_State *L) {
  mf_lua_push_values(L, &mf_lua_check_graph(L, 1)->initializers);
  return 1;
}

static int graph_owner(lua_State *L) {
  mf_lua_push_node(L, mf_lua_check_graph(L, 1)->owner);
  return 1;
}

static int graph_node_count(lua_State *L) {
  lua_pushinteger(L, mf_lua_check_graph(L, 1)->node_count);
  return 1;
}

/* ---- Walking ---- */

typedef struct {
  const mf_lua_model *owner;
  int next, count;
  mf_node *nodes[];
} snapshot;

static int next_node(lua_State *L) {
  snapshot *walk = lua_touserdata(L, lua_upvalueindex(1));
  mf_lua_live_model(L, walk->owner);
  while (walk->next < walk->count && mf_lua_node_is_gone(walk->nodes[walk->next])) walk->next++;
  mf_lua_push_node(L, walk->next < walk->count ? walk->nodes[walk->next++] : NULL);
  return 1;
}

/* Counts the nodes that pass the filter, and lists them unless `nodes` is NULL. */
static int gather(mf_graph *const *graphs, int graph_count, const char *op, const char *domain,
                  mf_node **nodes) {
  int count = 0;
  for (int i = 0; i < graph_count; i++) {
    MF_EACH_NODE (node, graphs[i]) {
      if ((op && strcmp(node->op_type, op) != 0) || (domain && strcmp(node->domain, domain) != 0)) continue;
      if (nodes) nodes[count] = node;
      count++;
    }
  }
  return count;
}

void mf_lua_push_node_iterator(lua_State *L, mf_graph *const *graphs, int count, int filter) {
  const char *op = luaL_optstring(L, filter, NULL), *domain = luaL_optstring(L, filter + 1, NULL);
  int found = gather(graphs, count, op, domain, NULL);
  snapshot *walk = lua_newuserdatauv(L, sizeof *walk + (size_t)found * sizeof(mf_node *), 0);
  *walk = (snapshot){.count = found};
  if (found) gather(graphs, count, op, domain, walk->nodes);
  walk->owner = mf_lua_push_owner(L, graphs[0]->model);
  lua_pushcclosure(L, next_node, 2);
}

static int graph_nodes(lua_State *L) {
  mf_graph *graph = mf_lua_check_graph(L, 1);
  mf_lua_push_node_iterator(L, &graph, 1, 2);
  return 1;
}

/* ---- Finding by name ---- */

static mf_value *find_listed(const mf_values *values, const char *name) {
  MF_EACH (value, values)
    if (!(*value)->removed && strcmp((*value)->name, name) == 0) return *value;
  return NULL;
}

static mf_value *find_value(const mf_graph *graph, const char *name) {
  MF_EACH_NODE (node, graph)
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i] && strcmp(node->outputs[i]->name, name) == 0) return node->outputs[i];
  mf_value *input = find_listed(&graph->inputs, name);
  return input ? input : find_listed(&graph->initializers, name);
}

static int graph_value(lua_State *L) {
  const mf_graph *graph = mf_lua_check_graph(L, 1);
  const char *name = luaL_checkstring(L, 2);
  mf_value *value;
  while (!(value = find_value(graph, name)) && graph->owner) graph = graph->owner->graph;
  mf_lua_push_value(L, value);
  return 1;
}

static int graph_node(lua_State *L) {
  mf_node *node = mf_lua_check_graph(L, 1)->first;
  const char *name = luaL_checkstring(L, 2);
  while (node && strcmp(mf_node_label(node), name) != 0) node = node->next;
  mf_lua_push_node(L, node);
  return 1;
}

static int graph_opset(lua_State *L) {
  int version = mf_graph_opset(mf_lua_check_graph(L, 1), luaL_optstring(L, 2, ""));
  if (version)
    lua_pushinteger(L, version);
  else
    lua_pushnil(L);
  return 1;
}

/* ---- Printing ---- */

static void print_typed(const mf_value *value, bool is_first, mf_arena *scratch, FILE *out) {
  fprintf(out, "%s%s %s", is_first ? "" : ", ", mf_facts_text(scratch, &value->facts), value->name);
}

static mf_status print_graph(const void *subject, FILE *out, mf_error *err) {
  (void)err;
  const mf_graph *graph = subject;
  mf_arena scratch = {0};
  fprintf(out, "%s (", graph->function && !graph->owner ? graph->function->name : graph->name);
  for (int i = 0; i < graph->inputs.count; i++) print_typed(graph->inputs.items[i], i == 0, &scratch, out);
  fputs(") => (", out);
  for (int i = 0; i < graph->outputs.count; i++)
    print_typed(graph->outputs.items[i]->value, i == 0, &scratch, out);
  fputs(") {\n", out);
  MF_EACH_NODE (node, graph) {
    fputs("  ", out);
    mf_text_print_node(node, out);
    fputc('\n', out);
  }
  fputc('}', out);
  mf_arena_free(&scratch);
  return MF_OK;
}

static int graph_tostring(lua_State *L) {
  mf_lua_push_printed(L, print_graph, mf_lua_check_graph(L, 1));
  return 1;
}

static const luaL_Reg graph_fields[] = {{"model", graph_model},
                                        {"name", graph_name},
                                        {"inputs", graph_inputs},
                                        {"owner", graph_owner},
                                        {"initializers", graph_initializers},
                                        {"outputs", graph_outputs},
                                        {"node_count", graph_node_count},
                                        {NULL, NULL}};

static const luaL_Reg graph_methods[] = {{"nodes", graph_nodes},
                                         {"value", graph_value},
                                         {"node", graph_node},
                                         {"opset", graph_opset},
                                         {NULL, NULL}};

const mf_lua_class mf_lua_graph_class = {
    .name = "graph",
    .fields = graph_fields,
    .methods = graph_methods,
    .edits = mf_lua_graph_edits,
    .metamethods = (const luaL_Reg[]){{"__tostring", graph_tostring}, {NULL, NULL}}};

/* ---- Functions ---- */

static int function_name(lua_State *L) {
  lua_pushstring(L, mf_lua_check_function(L, 1)->name);
  return 1;
}

static int function_domain(lua_State *L) {
  lua_pushstring(L, mf_lua_check_function(L, 1)->domain);
  return 1;
}

static int function_body(lua_State *L) {
  mf_lua_push_graph(L, mf_lua_check_function(L, 1)->body);
  return 1;
}

static int function_tostring(lua_State *L) {
  mf_lua_push_printed(L, print_graph, mf_lua_check_function(L, 1)->body);
  return 1;
}

static const luaL_Reg function_fields[] = {
    {"name", function_name}, {"domain", function_domain}, {"body", function_body}, {NULL, NULL}};

const mf_lua_class mf_lua_function_class = {
    .name = "function",
    .fields = function_fields,
    .metamethods = (const luaL_Reg[]){{"__tostring", function_tostring}, {NULL, NULL}}};
