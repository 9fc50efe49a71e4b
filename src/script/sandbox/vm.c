/* Making a sandboxed VM, calling into it, and turning its errors into ours. */
#include "script/bind/binding.h"
#include "script/sandbox/budget.h"
#include "script/sandbox/sandbox.h"

#include <stdlib.h>
#include <string.h>

static bool starts_with_file(const char *message, const char *file) {
  size_t length = strlen(file);
  return strncmp(message, file, length) == 0 && message[length] == ':';
}

static bool ends_with(const char *text, const char *end) {
  size_t length = strlen(text), end_length = strlen(end);
  return length >= end_length && strcmp(text + length - end_length, end) == 0;
}

/* Lua cuts a long file name to "...TAIL". Returns what follows that name in the message, or NULL. */
static const char *after_cut_name(const char *message, const char *file) {
  size_t kept = LUA_IDSIZE - sizeof "...", length = strlen(file);
  bool is_cut = length > kept && strncmp(message, "...", 3) == 0;
  return is_cut && starts_with_file(message + 3, file + length - kept) ? message + 3 + kept : NULL;
}

/* Each coroutine that an error leaves puts its position in front, which recursion repeats 200 times. */
static const char *skip_repeated_position(const char *message) {
  const char *end = strstr(message, ": ");
  size_t length = end ? (size_t)(end - message) + 2 : 0;
  while (length && strncmp(message, message + length, length) == 0) message += length;
  return message;
}

/* The message handler: it runs while the stack still shows where the error was raised. */
static int describe_error(lua_State *L) {
  mf_budget *budget = mf_budget_of(L);
  if (budget->stop.status) return 1;
  const char *message = skip_repeated_position(luaL_tolstring(L, 1, NULL));
  bool was_raised = budget->raised.status && ends_with(message, budget->raised.message);
  mf_status status = was_raised ? budget->raised.status : MF_ERULE;
  mf_place place = {0};
  const char *rest = mf_place_find(L, &place) ? after_cut_name(message, place.file) : NULL;
  mf_error_set(&budget->failure, status, "%s%s", rest ? place.file : "", rest ? rest : message);
  if (!starts_with_file(budget->failure.message, place.file)) mf_place_prefix(&place, &budget->failure);
  return 1;
}

int mf_vm_locate_error(lua_State *L) {
  const mf_budget *budget = mf_budget_of(L);
  describe_error(L);
  if (!budget->stop.status) lua_pushstring(L, budget->failure.message);
  return 1;
}

static mf_status outcome(const mf_budget *budget, int result, mf_error *err) {
  if (budget->stop.status)
    *err = budget->stop;
  else if (result == LUA_OK)
    return MF_OK;
  else if (result == LUA_ERRMEM)
    mf_budget_memory_error(budget, err);
  else if (result == LUA_ERRRUN)
    *err = budget->failure;
  else {
    mf_error_set(err, MF_ERULE, "stack overflow while an error was being handled");
    mf_place_prefix(&budget->place, err);
  }
  return err->status;
}

mf_status mf_vm_call(lua_State *L, lua_CFunction function, void *data, mf_error *err) {
  mf_budget *budget = mf_budget_of(L);
  if (!lua_checkstack(L, 3)) return mf_budget_memory_error(budget, err);
  mf_spending outer = budget->call;
  budget->call = (mf_spending){.model_size = budget->model ? budget->model->arena.size : 0};
  budget->place.file[0] = '\0';
  budget->place_memory = budget->memory_used;
  budget->depth++;

  int top = lua_gettop(L);
  lua_pushcfunction(L, describe_error);
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, data);
  mf_status status = outcome(budget, lua_pcall(L, 1, 0, top + 1), err);
  lua_settop(L, top);

  budget->call = outer;
  if (--budget->depth == 0) {
    budget->stop.status = budget->raised.status = MF_OK;
    if (status != MF_OK) {
      mf_budget_hook(L, false);
      lua_gc(L, LUA_GCCOLLECT); /* a string buffer fails at the limit without collecting first */
    }
  }
  return status;
}

int mf_vm_raise(lua_State *L, const mf_error *err) {
  mf_budget *budget = mf_budget_of(L);
  if (budget) budget->raised = *err;
  lua_pushstring(L, err->message);
  return lua_error(L);
}

mf_status mf_vm_new(const mf_vm_options *options, lua_State **out, mf_error *err) {
  *out = NULL;
  mf_budget *budget = calloc(1, sizeof *budget);
  if (!budget) return mf_fail_memory(err);
  if (options) budget->options = *options;
  lua_State *L = mf_budget_new_state(budget);
  if (!L) {
    mf_status status = mf_budget_memory_error(budget, err);
    mf_object_pool_free(&budget->objects);
    free(budget);
    return status;
  }
  mf_status status = mf_vm_call(L, mf_sandbox_open, NULL, err);
  if (status == MF_OK)
    *out = L;
  else
    mf_vm_free(L);
  return status;
}

void mf_vm_free(lua_State *L) {
  if (!L) return;
  mf_budget *budget = mf_budget_of(L);
  budget->main = NULL;
  budget->model = NULL;
  budget->memory_limit = SIZE_MAX; /* finalizers must be able to run */
  lua_sethook(L, NULL, 0, 0);
  lua_close(L);
  mf_object_pool_free(&budget->objects);
  free(budget);
}
