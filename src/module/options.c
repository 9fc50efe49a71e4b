/* Options that several of the module's functions take. */
#include "module/module.h"

#include <stdlib.h>
#include <string.h>

/* Pushes a number, or a list of numbers and names joined by commas, as text. */
static void push_sizes(lua_State *L, int index) {
  int count = lua_istable(L, index) ? mf_lua_check_list(L, index) : -1;
  if (count < 0) luaL_tolstring(L, index, NULL);
  if (count >= 0) lua_pushliteral(L, "");
  for (int i = 1; i <= count; i++) {
    lua_pushstring(L, i > 1 ? "," : "");
    lua_rawgeti(L, index, i);
    if (!lua_isstring(L, -1)) luaL_error(L, "a size is a number or a name, not a %s", luaL_typename(L, -1));
    lua_concat(L, 3);
  }
}

static int alphabetically(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

mf_strings mf_lua_check_strings(lua_State *L, int index, mf_arena *arena) {
  mf_texts texts = {0};
  index = lua_absindex(L, index);
  if (!lua_istable(L, index)) {
    mf_lua_check_memory(L, MF_PUSH(arena, &texts, mf_lua_check_text(L, index, arena)));
    return (mf_strings){texts.items, texts.count};
  }
  int listed = (int)lua_rawlen(L, index);
  for (int i = 1; i <= listed; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, i);
    mf_lua_check_memory(L, MF_PUSH(arena, &texts, mf_lua_check_text(L, lua_gettop(L), arena)));
  }
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING) continue;
    push_sizes(L, lua_gettop(L));
    const char *text = mf_arena_printf(arena, "%s=%s", lua_tostring(L, -3), lua_tostring(L, -1));
    mf_lua_check_memory(L, text && MF_PUSH(arena, &texts, text));
    lua_pop(L, 1);
  }
  /* The order of a table's keys differs from run to run. */
  if (texts.count > listed)
    qsort((void *)(texts.items + listed), (size_t)(texts.count - listed), sizeof(char *), alphabetically);
  return (mf_strings){texts.items, texts.count};
}

mf_strings mf_lua_strings_option(lua_State *L, int options, const char *name, mf_arena *arena) {
  if (!mf_lua_get_option(L, options, name, LUA_TNONE)) return (mf_strings){0};
  mf_strings strings = mf_lua_check_strings(L, -1, arena);
  lua_pop(L, 1);
  return strings;
}

int mf_lua_count_option(lua_State *L, int options, const char *name) {
  int64_t number = mf_lua_integer_option(L, options, name, 0);
  if (number < 0 || number > INT_MAX) luaL_error(L, "option \"%s\" is out of range", name);
  return (int)number;
}

const char *mf_lua_check_key(lua_State *L, const char *what) {
  if (lua_type(L, -2) != LUA_TSTRING) luaL_error(L, "%s go by name, not by %s", what, luaL_typename(L, -2));
  return lua_tostring(L, -2);
}

mf_named_tensors mf_lua_check_feed(lua_State *L, int index, mf_arena *arena) {
  MF_VEC(mf_named_tensor) feeds = {0};
  luaL_checktype(L, index, LUA_TTABLE);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    mf_named_tensor feed = {.name = mf_lua_check_key(L, "inputs")};
    if (!mf_lua_to_tensor(L, -1, &feed.tensor))
      luaL_error(L, "input \"%s\" must be a tensor, not a %s", feed.name, luaL_typename(L, -1));
    mf_lua_check_memory(L, MF_PUSH(arena, &feeds, feed));
  }
  return (mf_named_tensors){feeds.items, feeds.count};
}

static void free_runtime(void *runtime) { mf_runtime_free(runtime); }

mf_runtime *mf_lua_runtime_option(lua_State *L, int options) {
  const char *library = mf_lua_string_option(L, options, "runtime", NULL);
  if (!library) return NULL;
  mf_lua_box *box = mf_lua_push_box(L);
  box->release = free_runtime;
  mf_error err;
  mf_lua_check_status(L, mf_runtime_open(library, (mf_runtime **)&box->resource, &err), &err);
  return box->resource;
}

/* A path, or {text = ..., name = ...}. */
static mf_rule_source check_source(lua_State *L, int index, mf_arena *arena) {
  if (!lua_istable(L, index)) return (mf_rule_source){.path = mf_lua_check_text(L, index, arena)};
  mf_lua_check_options(L, index, (const char *const[]){"text", "name", NULL});
  if (!mf_lua_get_option(L, index, "text", LUA_TSTRING))
    luaL_error(L, "rules given as a table need a `text`");
  if (!mf_lua_get_option(L, index, "name", LUA_TSTRING)) lua_pushliteral(L, "rules");
  mf_rule_source source = {.path = mf_lua_check_text(L, -1, arena), .text = mf_lua_check_text(L, -2, arena)};
  lua_pop(L, 2);
  return source;
}

mf_engine_options mf_lua_rule_options(lua_State *L, int options, mf_arena *arena) {
  mf_engine_options out = {.no_builtin = !mf_lua_flag_option(L, options, "builtin", true)};
  if (!mf_lua_get_option(L, options, "rules", LUA_TNONE)) return out;
  int given = lua_gettop(L);
  bool is_list = lua_istable(L, given) && !mf_lua_get_option(L, given, "text", LUA_TNONE);
  out.rule_count = is_list ? mf_lua_check_list(L, given) : 1;
  mf_rule_source *sources = MF_NEW(arena, mf_rule_source, out.rule_count);
  mf_lua_check_memory(L, sources);
  for (int i = 0; i < out.rule_count; i++) {
    if (is_list) lua_rawgeti(L, given, i + 1);
    sources[i] = check_source(L, is_list ? lua_gettop(L) : given, arena);
    lua_settop(L, given);
  }
  out.rules = sources;
  return out;
}
