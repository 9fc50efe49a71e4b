/* A host's own functions, as rules call them. */
#include "base/isolate.h"
#include "script/bind/binding.h"

#include <math.h>

static mf_host_value check_argument(lua_State *L, int index) {
  mf_host_value out = {MF_LUA_NIL};
  switch (lua_type(L, index)) {
  case LUA_TNIL: return out;
  case LUA_TBOOLEAN: return (mf_host_value){MF_LUA_BOOLEAN, .number = lua_toboolean(L, index)};
  case LUA_TNUMBER: return (mf_host_value){MF_LUA_NUMBER, .number = lua_tonumber(L, index)};
  case LUA_TSTRING: return (mf_host_value){MF_LUA_STRING, .string = lua_tostring(L, index)};
  default: break;
  }
  if (mf_lua_to_tensor(L, index, &out.tensor)) return (mf_host_value){MF_LUA_TENSOR, .tensor = out.tensor};
  if (mf_lua_test_object(L, index, &mf_lua_node_class))
    return (mf_host_value){MF_LUA_NODE, .node = mf_lua_check_node(L, index)};
  if ((out.value = mf_lua_to_value(L, index))) return (mf_host_value){MF_LUA_VALUE, .value = out.value};
  luaL_typeerror(L, index, "nil, boolean, number, string, tensor, value or node");
  return out;
}

static void push_result(lua_State *L, const char *name, const mf_host_value *result) {
  const mf_tensor *tensor = &result->tensor;
  mf_error err;
  lua_Integer whole;
  switch (result->kind) {
  case MF_LUA_NIL: lua_pushnil(L); break;
  case MF_LUA_BOOLEAN: lua_pushboolean(L, result->number != 0); break;
  case MF_LUA_STRING: lua_pushstring(L, result->string); break;
  case MF_LUA_NUMBER:
    if (result->number == floor(result->number) && lua_numbertointeger(result->number, &whole))
      lua_pushinteger(L, whole);
    else
      lua_pushnumber(L, result->number);
    break;
  case MF_LUA_TENSOR:
    mf_lua_check_status(L, mf_shape_check(tensor->rank, tensor->shape, &err), &err);
    if (!mf_type_wide(tensor->type) || (!tensor->data && mf_tensor_count(tensor)))
      luaL_error(L, "host.%s gave a tensor that holds no numbers", name);
    mf_lua_push_copy(L, tensor, tensor->type);
    break;
  default: luaL_error(L, "host.%s gave a result of a kind that cannot be one", name);
  }
}

typedef struct {
  const mf_host_function *function;
  mf_host_value *arguments, result;
  int count;
  mf_status status;
  mf_error err;
} host_call;

static void enter_host(void *data) {
  host_call *call = data;
  call->status =
      call->function->call(call->function->context, call->arguments, call->count, &call->result, &call->err);
}

static int call_host(lua_State *L) {
  host_call call = {lua_touserdata(L, lua_upvalueindex(1)), .count = lua_gettop(L),
                    .err.message = "it failed"};
  call.arguments = lua_newuserdatauv(L, (size_t)call.count * sizeof *call.arguments, 0);
  for (int i = 0; i < call.count; i++) call.arguments[i] = check_argument(L, i + 1);
  mf_call_host(enter_host, &call);
  if (call.status != MF_OK) return luaL_error(L, "host.%s: %s", call.function->name, call.err.message);
  push_result(L, call.function->name, &call.result);
  return 1;
}

void mf_lua_open_host_functions(lua_State *L, const mf_host_function *functions, int count) {
  mf_lua_open_core(L);
  lua_getfield(L, -1, "functions");
  lua_createtable(L, 0, count);
  for (int i = 0; i < count; i++) {
    lua_pushlightuserdata(L, (void *)&functions[i]);
    lua_pushcclosure(L, call_host, 1);
    lua_setfield(L, -2, functions[i].name);
  }
  lua_setfield(L, -2, "host");
  lua_pop(L, 2);
}
