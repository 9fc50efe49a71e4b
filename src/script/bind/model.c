/* What Lua can ask of a model, in a sandbox too. */
#include "onnx/text.h"
#include "ops/infer/infer.h"
#include "script/bind/binding.h"

static int model_graph(lua_State *L) {
  mf_lua_push_graph(L, mf_lua_check_model(L, 1)->model->graph);
  return 1;
}

static int model_functions(lua_State *L) {
  const mf_model *model = mf_lua_check_model(L, 1)->model;
  lua_newtable(L);
  lua_Integer count = 0;
  MF_EACH (function, &model->functions) {
    if ((*function)->removed) continue;
    mf_lua_push_function(L, *function);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int model_metadata(lua_State *L) {
  mf_lua_push_properties(L, &mf_lua_check_model(L, 1)->model->metadata);
  return 1;
}

static int model_node_count(lua_State *L) {
  lua_pushinteger(L, mf_model_node_count(mf_lua_check_model(L, 1)->model));
  return 1;
}

typedef MF_VEC(mf_graph *) graph_list;

/* Each graph comes before those nested in it. Pushes the box that holds the list. */
static graph_list all_graphs(lua_State *L, const mf_model *model) {
  mf_arena *arena = &mf_lua_push_box(L)->arena;
  graph_list graphs = {0};
  (void)MF_PUSH(arena, &graphs, model->graph);
  MF_EACH (function, &model->functions)
    if (!(*function)->removed) (void)MF_PUSH(arena, &graphs, (*function)->body);
  for (int i = 0; i < graphs.count; i++) {
    MF_EACH_NODE (node, graphs.items[i]) {
      mf_graph *inner;
      for (int k = 0; (inner = mf_node_subgraph(node, k)); k++) (void)MF_PUSH(arena, &graphs, inner);
    }
  }
  mf_lua_check_memory(L, !arena->failed);
  return graphs;
}

static int model_graphs(lua_State *L) {
  graph_list graphs = all_graphs(L, mf_lua_check_model(L, 1)->model);
  lua_createtable(L, graphs.count, 0);
  for (int i = 0; i < graphs.count; i++) {
    mf_lua_push_graph(L, graphs.items[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int model_nodes(lua_State *L) {
  lua_settop(L, 3);
  graph_list graphs = all_graphs(L, mf_lua_check_model(L, 1)->model);
  mf_lua_push_node_iterator(L, graphs.items, graphs.count, 2);
  return 1;
}

typedef struct {
  const mf_model *model;
  mf_print_options options;
} print_job;

static mf_status print_model(const void *subject, FILE *out, mf_error *err) {
  const print_job *job = subject;
  if (!job->options.shapes) return mf_text_print(job->model, &job->options, out, err);
  mf_model *model = (mf_model *)job->model; /* shown with the shapes that rules see, and then put back */
  mf_status status = mf_assume_hints(model, err);
  if (status == MF_OK) status = mf_text_print(model, &job->options, out, err);
  return mf_forget_hints_after(model, status, err);
}

void mf_lua_push_model_text(lua_State *L, const mf_model *model, const mf_print_options *options) {
  mf_lua_push_printed(L, print_model, &(print_job){model, *options});
}

static int model_tostring(lua_State *L) {
  enum { LARGEST_PRINTED = 64 };
  mf_lua_push_model_text(L, mf_lua_check_model(L, 1)->model,
                         &(mf_print_options){.max_elements = LARGEST_PRINTED});
  return 1;
}

void mf_lua_drop_plan(mf_lua_model *owner) {
  mf_plan_free(owner->plan);
  owner->plan = NULL;
}

int mf_lua_close_model(lua_State *L) {
  mf_lua_model *owner = mf_lua_check_object(L, 1, &mf_lua_model_class);
  if (!owner->is_owned) return 0;
  mf_lua_drop_plan(owner);
  mf_model_free(owner->model);
  owner->model = NULL;
  return 0;
}

static const luaL_Reg fields[] = {{"graph", model_graph},
                                  {"functions", model_functions},
                                  {"metadata", model_metadata},
                                  {"node_count", model_node_count},
                                  {NULL, NULL}};

static const luaL_Reg metamethods[] = {{"__tostring", model_tostring},
                                       {"__gc", mf_lua_close_model},
                                       {"__close", mf_lua_close_model},
                                       {NULL, NULL}};

const mf_lua_class mf_lua_model_class = {
    .name = "model",
    .fields = fields,
    .methods = (const luaL_Reg[]){{"graphs", model_graphs}, {"nodes", model_nodes}, {NULL, NULL}},
    .edits = mf_lua_model_edits,
    .metamethods = metamethods};
