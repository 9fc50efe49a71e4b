/* Opening the module, and loading and saving models. */
#include "module/terms.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

void mf_lua_count_memory(lua_State *L, size_t bytes) {
  if (lua_gc(L, LUA_GCISRUNNING) == 1) lua_gc(L, LUA_GCSTEP, (int)(bytes >> 10) + 1);
}

/* ---- Models ---- */

static const char *check_path(lua_State *L, int index) {
  size_t length;
  const char *path = luaL_checklstring(L, index, &length);
  luaL_argcheck(L, strlen(path) == length, index, "a path cannot hold a NUL character");
  return path;
}

/* Ends a function that has just read a model into `owner`, which is on top of the stack. */
static int adopt(lua_State *L, mf_lua_model *owner, mf_status status, mf_error *err) {
  mf_lua_check_status(L, status, err);
  mf_lua_adopt(L, owner);
  mf_lua_count_memory(L, owner->model->arena.size);
  return 1;
}

static int load(lua_State *L) {
  const char *path = check_path(L, 1);
  mf_lua_model *owner = mf_lua_new_model(L);
  mf_error err;
  return adopt(L, owner, mf_model_load(&(mf_model_source){.path = path}, &owner->model, &err), &err);
}

static int decode(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  const char *folder = lua_isnoneornil(L, 2) ? NULL : check_path(L, 2);
  mf_lua_model *owner = mf_lua_new_model(L);
  mf_error err;
  return adopt(L, owner, mf_model_load(&(mf_model_source){NULL, bytes, size, folder}, &owner->model, &err),
               &err);
}

static int parse(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size), *source = luaL_optstring(L, 2, "text");
  mf_lua_model *owner = mf_lua_new_model(L);
  mf_error err;
  return adopt(L, owner, mf_model_parse(text, size, source, &owner->model, &err), &err);
}

mf_lua_model *mf_lua_check_inferred(lua_State *L, int index) {
  mf_lua_model *owner = mf_lua_check_model(L, index);
  mf_error err;
  mf_lua_check_status(L, mf_model_infer(owner->model, &err), &err);
  return owner;
}

static int model_copy(lua_State *L) {
  mf_model *model = mf_lua_check_model(L, 1)->model;
  mf_lua_model *owner = mf_lua_new_model(L);
  mf_error err;
  return adopt(L, owner, mf_model_copy(model, &owner->model, &err), &err);
}

static int model_infer(lua_State *L) {
  mf_lua_check_inferred(L, 1);
  return 0;
}

static int model_save(lua_State *L) {
  const char *path = check_path(L, 2);
  mf_error err;
  mf_lua_check_status(L, mf_model_save(mf_lua_check_model(L, 1)->model, path, NULL, &err), &err);
  return 0;
}

static int model_bytes(lua_State *L) {
  mf_model *model = mf_lua_check_inferred(L, 1)->model;
  mf_lua_box *box = mf_lua_push_box(L);
  box->release = free;
  size_t size;
  mf_error err;
  mf_lua_check_status(L, mf_model_encode(model, &box->resource, &size, &err), &err);
  lua_pushlstring(L, box->resource, size);
  return 1;
}

static int model_text(lua_State *L) {
  mf_lua_check_options(L, 2, (const char *const[]){"shapes", "max_elements", NULL});
  mf_print_options options = {.shapes = mf_lua_flag_option(L, 2, "shapes", false),
                              .max_elements = mf_lua_integer_option(L, 2, "max_elements", 0)};
  mf_lua_push_model_text(L, mf_lua_check_inferred(L, 1)->model, &options);
  return 1;
}

/* ---- Threads and time ---- */

static const char POOL = 0; /* registry key of a box that holds a kept_pool */

typedef struct {
  mf_pool *pool;
  int threads; /* as asked for */
} kept_pool;

static void free_kept_pool(void *kept) { mf_pool_free(((kept_pool *)kept)->pool); }

const mf_parallel *mf_lua_threads_option(lua_State *L, int options) {
  int threads = mf_lua_count_option(L, options, "threads");
  if (threads == 1) return NULL;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &POOL) == LUA_TNIL) {
    lua_pop(L, 1);
    mf_lua_push_lasting_box(L)->release = free_kept_pool;
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &POOL);
  }
  mf_lua_box *box = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (!box->release) return NULL; /* emptied: a finalizer is calling while the state closes */
  if (!box->resource) box->resource = MF_NEW(&box->arena, kept_pool, 1);
  mf_lua_check_memory(L, box->resource);
  kept_pool *kept = box->resource;
  if (!kept->pool || kept->threads != threads) {
    mf_pool_free(kept->pool);
    *kept = (kept_pool){.threads = threads};
    mf_error err;
    mf_lua_check_status(L, mf_pool_new(kept->threads, &kept->pool, &err), &err);
  }
  return mf_pool_parallel(kept->pool);
}

static int read_clock(lua_State *L) {
  lua_pushnumber(L, mf_seconds());
  return 1;
}

int luaopen_moonfuse(lua_State *L) {
  static const luaL_Reg functions[] = {{"load", load},
                                       {"decode", decode},
                                       {"parse", parse},
                                       {"engine", mf_lua_new_engine},
                                       {"sdpa", mf_lua_sdpa},
                                       {"element", mf_lua_element},
                                       {"multihead_attention", mf_lua_multihead_attention},
                                       {"clock", read_clock},
                                       {NULL, NULL}};
  static const luaL_Reg model_methods[] = {
      {"copy", model_copy}, {"infer", model_infer},        {"save", model_save}, {"bytes", model_bytes},
      {"text", model_text}, {"close", mf_lua_close_model}, {NULL, NULL}};
  luaL_checkversion(L);
  mf_lua_open_core(L);
  lua_getfield(L, -1, "functions");
  luaL_setfuncs(L, functions, 0);
  luaL_setfuncs(L, mf_lua_workbench_functions, 0);
  mf_lua_add_methods(L, &mf_lua_model_class, model_methods);
  mf_lua_add_methods(L, &mf_lua_model_class, mf_lua_run_methods);
  mf_lua_run_module(L, "moonfuse");
  return 1;
}
