/* The module in a host's own lua_State, whose allocator may fail at any point. Under the sanitizers this also
 * shows that no binding leaks when Lua raises. */
#include "module/module.h"

#include <lualib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char SCRIPT[] =
    "local model = mf.parse [[<ir_version: 10, opset_import: [\"\" : 18]>\n"
    "  g (float[n, 2] x) => (float[n, 2] y) <float[1] c = {2}> { a = Neg(x)  y = Mul(a, c) }]]\n"
    "local graph = model.graph\n"
    "local c, x = graph:value 'c', graph.inputs[1]\n"
    "local square = graph:add('Mul', {c, graph:constant {3.0}}).producer:evaluate()[1]\n"
    "graph:value('a'):replace_with(graph:add('LeakyRelu', {x}, {alpha = 0.5}))\n"
    "x.readers[1]:set_attr('alpha', 0.25)\n"
    "local texts = {tostring(model), tostring(graph), tostring(x), tostring(x.shape[1] + 1), "
    "tostring(square)}\n"
    "for node in model:nodes() do texts[node] = {tostring(node), node.attrs, node:axes()} end\n"
    "local y = mf.decode(model:bytes()):run({x = mf.tensor {{-4.0, 1}}}, {threads = 1}).y\n"
    "assert(square[1] == 6 and y[1][1] == -2 and not mf.compare(y, mf.zeros {1, 2}) and #model:plan() == 1)\n"
    "local q = y:reshape {1, 1, 1, 2}\n"
    "assert(mf.sdpa{q = q, k = q, v = q, threads = 1}[1][1][1][2] == 2)";

/* Grants `*granted` more allocations and no more; any number if that is negative. */
static void *allocate(void *granted, void *block, size_t old_size, size_t size) {
  long *left = granted;
  if (size == 0) {
    free(block);
    return NULL;
  }
  bool grows = !block || size > old_size;
  if (grows && *left == 0) return NULL;
  *left -= grows && *left > 0;
  return realloc(block, size);
}

/* A host need not open `package`. */
static int open_and_run(lua_State *L) {
  luaL_requiref(L, LUA_GNAME, luaopen_base, true);
  luaL_requiref(L, "moonfuse", luaopen_moonfuse, false);
  lua_setglobal(L, "mf");
  if (luaL_loadstring(L, SCRIPT) != LUA_OK) lua_error(L);
  lua_call(L, 0, 0);
  return 0;
}

static void survives_each_failed_allocation(void **state) {
  (void)state;
  int result = LUA_ERRMEM;
  long failures = 0;
  for (; result != LUA_OK; failures++) {
    long granted = -1;
    lua_State *L = lua_newstate(allocate, &granted);
    granted = failures;
    lua_pushcfunction(L, open_and_run);
    result = lua_pcall(L, 0, 0, 0);
    granted = -1;
    if (result != LUA_OK && result != LUA_ERRMEM)
      fail_msg("allocation %ld: %s", failures, lua_tostring(L, -1));
    lua_close(L);
  }
  assert_true(failures > 300);
}

static void starts_a_sandbox_or_names_the_memory_limit(void **state) {
  (void)state;
  lua_State *L = NULL;
  mf_error err;
  size_t memory = 1;
  for (; mf_vm_new(&(mf_vm_options){.memory = memory}, &L, &err) != MF_OK; memory += 97) {
    assert_int_equal(err.status, MF_ELIMIT);
    assert_null(L);
  }
  assert_in_range(memory, 10000, 100000);
  mf_vm_free(L);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(survives_each_failed_allocation),
                                     cmocka_unit_test(starts_a_sandbox_or_names_the_memory_limit)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
