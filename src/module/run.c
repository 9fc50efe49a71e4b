/* Running a model from Lua. */
#include "module/module.h"
#include "sample/sample.h"

/* Planned once, and again after an edit. */
static mf_plan *check_plan(lua_State *L, int index) {
  mf_lua_model *owner = mf_lua_check_inferred(L, index);
  mf_error err;
  if (owner->planned_revision != owner->model->revision) mf_lua_drop_plan(owner);
  owner->planned_revision = owner->model->revision;
  if (!owner->plan) mf_lua_check_status(L, mf_plan_new(owner->model, 0, &owner->plan, &err), &err);
  return owner->plan;
}

static void push_named_copies(lua_State *L, mf_named_tensors tensors) {
  lua_createtable(L, 0, tensors.count);
  for (int i = 0; i < tensors.count; i++) {
    mf_lua_push_copy(L, &tensors.items[i].tensor, tensors.items[i].tensor.type);
    lua_setfield(L, -2, tensors.items[i].name);
  }
}

static int model_run(lua_State *L) {
  enum { FEEDS = 2, OPTIONS };
  lua_settop(L, OPTIONS);
  luaL_checktype(L, FEEDS, LUA_TTABLE);
  mf_lua_check_options(L, OPTIONS, (const char *const[]){"threads", NULL});
  mf_arena *arena = &mf_lua_push_box(L)->arena;
  mf_run_options options = {.parallel = mf_lua_threads_option(L, OPTIONS)};
  mf_named_tensors inputs = mf_lua_check_feed(L, FEEDS, arena), outputs;
  mf_error err;
  mf_lua_check_status(L, mf_plan_run(check_plan(L, 1), inputs, &options, &outputs, &err), &err);
  push_named_copies(L, outputs);
  return 1;
}

static void push_segment(lua_State *L, const mf_segment *segment) {
  lua_createtable(L, 0, 4);
  lua_pushstring(L, segment->scheduler);
  lua_setfield(L, -2, "scheduler");
  lua_pushinteger(L, segment->depth);
  lua_setfield(L, -2, "depth");
  lua_createtable(L, segment->node_count, 0);
  for (int i = 0; i < segment->node_count; i++) {
    mf_lua_push_node(L, (mf_node *)segment->nodes[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "nodes");
  lua_createtable(L, 0, segment->refusal_count);
  for (int i = 0; i < segment->refusal_count; i++) {
    lua_pushstring(L, segment->refusals[i].reason);
    lua_setfield(L, -2, segment->refusals[i].scheduler);
  }
  lua_setfield(L, -2, "refusals");
}

static int model_plan(lua_State *L) {
  const mf_plan *plan = check_plan(L, 1);
  lua_newtable(L);
  const mf_segment *segment;
  for (int i = 0; (segment = mf_plan_segment(plan, i)); i++) {
    push_segment(L, segment);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int model_sample(lua_State *L) {
  enum { OPTIONS = 2 };
  lua_settop(L, OPTIONS);
  const mf_model *model = mf_lua_check_inferred(L, 1)->model;
  mf_lua_check_options(L, OPTIONS, (const char *const[]){"sizes", "seed", NULL});
  mf_arena *arena = &mf_lua_push_box(L)->arena;
  MF_VEC(mf_given_size) sizes = {0};
  if (mf_lua_get_option(L, OPTIONS, "sizes", LUA_TTABLE)) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
      int is_integer;
      mf_given_size size = {mf_lua_check_key(L, "sizes"), lua_tointegerx(L, -1, &is_integer)};
      if (!is_integer || size.size < 0)
        return luaL_error(L, "size \"%s\" must be an integer from 0 up", size.name);
      mf_lua_check_memory(L, MF_PUSH(arena, &sizes, size));
    }
  }
  mf_sample_options options = {.setting = MF_SAMPLE_DISTINCT,
                               .seed = (uint64_t)mf_lua_integer_option(L, OPTIONS, "seed", 0),
                               .sizes = sizes.items,
                               .size_count = sizes.count};
  mf_sample sample;
  mf_error err;
  mf_lua_check_status(L, mf_sample_inputs(arena, model, &options, &sample, &err), &err);
  push_named_copies(L, sample.inputs);
  return 1;
}

const luaL_Reg mf_lua_run_methods[] = {
    {"run", model_run}, {"plan", model_plan}, {"sample", model_sample}, {NULL, NULL}};
