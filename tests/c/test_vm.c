/* The sandboxed VM: what a rule file can reach, how it is stopped, and the handles that it is lent. */
#include "onnx/text.h"
#include "ops/infer/infer.h"
#include "script/bind/handles.h"
#include "script/sandbox/vm.h"

#include <lauxlib.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
  const char *name, *code;
  mf_model *model; /* the global `model`, if set */
} chunk;

static int run_chunk(lua_State *L) {
  const chunk *c = lua_touserdata(L, 1);
  if (c->model) {
    mf_lua_push_model(L, c->model);
    lua_setglobal(L, "model");
  }
  if (luaL_loadbufferx(L, c->code, strlen(c->code), c->name ? c->name : "@my rule.lua", "t")) lua_error(L);
  lua_call(L, 0, 0);
  return 0;
}

static lua_State *new_vm(mf_vm_options options) {
  lua_State *L;
  mf_error err;
  if (mf_vm_new(&options, &L, &err) != MF_OK) fail_msg("%s", err.message);
  return L;
}

static void succeeds(lua_State *L, chunk c) {
  mf_error err;
  if (mf_vm_call(L, run_chunk, &c, &err) != MF_OK) fail_msg("%s\n=> %s", c.code, err.message);
  assert_int_equal(lua_gettop(L), 0);
}

static void fails(lua_State *L, chunk c, mf_status status, const char *part) {
  mf_error err = {0};
  const char *file = c.name ? c.name + 1 : "my rule.lua";
  if (mf_vm_call(L, run_chunk, &c, &err) != status || !strstr(err.message, part) ||
      strncmp(err.message, file, strlen(file)) != 0 || strstr(err.message + 1, file))
    fail_msg("%s\n=> status %d: %s", c.code, err.status, err.message);
  assert_int_equal(lua_gettop(L), 0);
}

#define CODE(text) ((chunk){.code = (text)})

static void reaches_nothing_outside(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){0});
  succeeds(
      L, CODE("for name in ('io os debug package load loadfile dofile collectgarbage warn'):gmatch '%S+' do\n"
              "  assert(_G[name] == nil, name)\n"
              "end\n"
              "assert(string.dump == nil and ('').dump == nil)\n"
              "local mf = require 'moonfuse'\n"
              "assert(mf.tensor and not (mf.load or mf.parse or mf.engine or mf.rewrite or mf.sdpa))"));
  fails(L, CODE("require 'moonfuse.core'"), MF_ERULE, "cannot require");
  fails(L, CODE("require 'io'"), MF_ERULE, "cannot require");
  fails(L, CODE("setmetatable({}, {__gc = function() while true do end end})"), MF_ERULE, "__gc");
  mf_vm_free(L);
}

static int check_fresh_sandbox(lua_State *L) {
  const char *code = "assert(leaked == nil and string.upper('a') == 'A' and ('a'):upper() == 'A')\n"
                     "assert(require('moonfuse').tensor(1).count == 1)";
  if (luaL_loadstring(L, code) != LUA_OK) lua_error(L);
  mf_vm_push_sandbox(L);
  lua_setupvalue(L, -2, 1);
  lua_call(L, 0, 0);
  return 0;
}

static void shares_nothing_writable(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){0});
  succeeds(L, CODE("leaked, string.upper = true, nil\n"
                   "local mf = require 'moonfuse'\n"
                   "assert(getmetatable('') == 'string' and getmetatable(mf.tensor(1)) == 'tensor')\n"
                   "mf.tensor = nil"));
  mf_error err;
  if (mf_vm_call(L, check_fresh_sandbox, NULL, &err) != MF_OK) fail_msg("%s", err.message);
  mf_vm_free(L);
}

#define SPIN "local function spin() while true do end end "
#define CLOSER "local c <close> = setmetatable({}, {__close = spin}) "
#define LONG "local long = setmetatable({}, {__len = function() return 1 << 30 end}) "

static void stops_endless_loops(void **state) {
  (void)state;
  static const char *const loops[] = {
      "while true do end",
      "::again:: goto again",
      "local function f() return f() end f()",
      SPIN "while true do pcall(spin) end",
      SPIN "local function f() while true do pcall(f) end end f()",
      SPIN "while true do xpcall(spin, spin) end",
      SPIN "xpcall(error, spin)",
      SPIN "while true do coroutine.resume(coroutine.create(spin)) end",
      SPIN "while true do pcall(coroutine.wrap(function() " CLOSER "spin() end)) end",
      SPIN "local co = coroutine.create(function() " CLOSER "coroutine.yield() end) "
           "coroutine.resume(co) coroutine.close(co)",
      SPIN CLOSER "spin()",
      SPIN "error(setmetatable({}, {__tostring = spin}))",
      SPIN "table.sort({1, 2, 3}, spin)",
      "while true do pcall(string.rep, 'x', 1 << 40) end",
      "local a, b = ('x'):rep(1 << 20), ('x'):rep(1 << 20) while a == b do end",
      "local t, s = {}, ('x'):rep(1 << 20) for i = 1, 50000 do t[i] = s end table.sort(t)",
      "table.concat(setmetatable({}, {__index = table.concat}), '', 1, math.maxinteger)",
      LONG "table.insert(long, 1, 0)",
      LONG "table.remove(long, 1)",
      LONG "table.sort(long, rawequal)",
      "local t = {} for _ = 1, 11 do t = {t, t, t, t, t, t, t, t, t} end require('moonfuse').tensor(t)",
      "('a'):rep(40):find(('a*'):rep(40) .. 'b')",
      "('a'):rep(40):match(('a?'):rep(40) .. ('a'):rep(40))",
      "for _ in ('a'):rep(4000):gmatch('(.-)(.-)(.-)%1b') do end",
      "('('):rep(1 << 20):gsub('%b()', '')",
      "('a'):rep(1 << 21):find(('a'):rep(1 << 20) .. 'b', 1, true)",
      "('a'):rep(1 << 20):find('[' .. ('b'):rep(1 << 20) .. ']')",
      "('a'):rep(1 << 20):gsub('', ('%0'):rep(1 << 19))",
  };
  lua_State *L = new_vm((mf_vm_options){.seconds = 0.02, .memory = 32 << 20});
  for (int i = 0; i < MF_COUNT(loops); i++) {
    char code[512];
    snprintf(code, sizeof code, "%s%s", *loops[i] == '(' ? "local _ = " : "", loops[i]);
    fails(L, CODE(code), MF_ELIMIT, ":1: the rule ran past its time limit of 0.02 s");
    succeeds(L, CODE("for _ = 1, 100 do end"));
  }
  fails(L, CODE("table.move({}, 1, 1 << 60, 2)"), MF_ERULE, "past a rule's limit");
  fails(L,
        CODE("local t = {} for i = 61, 0, -1 do t[1 << i] = 0 end t[3] = 0 t[5] = 0\n"
             "if #t > 1 << 30 then table.insert(t, 1, 0) else table.move(t, 1, 1 << 61, 2) end"),
        MF_ERULE, "past a rule's limit");
  succeeds(L, CODE("assert((''):rep(1 << 60) == '')"));
  mf_vm_free(L);
}

static void stops_endless_memory_and_recursion(void **state) {
  (void)state;
  static const char *const hogs[] = {
      "local t = {} for i = 1, 1 << 40 do t[i] = i end",
      "local t while true do t = {t} end",
      "local s = 'x' while true do s = s .. s end",
      "return #('x'):rep(1 << 30)",
      "return #string.pack('c1000000000', '')",
      "return require('moonfuse').zeros({1 << 20, 1 << 20}).count",
      "local function f() return 1 + f() end f()",
  };
  lua_State *L = new_vm((mf_vm_options){.memory = 4 << 20});
  for (int i = 0; i < MF_COUNT(hogs); i++) {
    fails(L, CODE(hogs[i]), MF_ELIMIT, ":1: the rule passed its memory limit of 4 MB");
    succeeds(L, CODE("local s = ('x'):rep(1 << 20)"));
  }
  mf_vm_free(L);

  L = new_vm((mf_vm_options){0});
  fails(L, CODE("local function f() return 1 + f() end f()"), MF_ERULE, "stack overflow");
  fails(L, CODE("local function f(s) return (s:gsub('.', f)) end f('x')"), MF_ERULE, "stack overflow");
  fails(L, CODE("local function f() coroutine.wrap(f)() end f()"), MF_ERULE, "stack overflow");
  mf_vm_free(L);
}

static void leaves_honest_code_alone(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){0});
  succeeds(L, CODE("local next_pair = coroutine.wrap(function(a)\n"
                   "  local b = coroutine.yield(a, 1)\n"
                   "  return select(2, xpcall(function() error(coroutine.yield(b), 0) end, string.upper))\n"
                   "end)\n"
                   "assert(select('#', next_pair(5)) == 2 and next_pair(6) == 6 and next_pair('x') == 'X')\n"
                   "local t = setmetatable({3, 1, 2}, {__len = rawlen})\n"
                   "table.sort(t) table.insert(t, 1, 0)\n"
                   "assert(table.remove(t, 2) == 1 and table.concat(t, ',') == '0,2,3')\n"
                   "assert(('b (h g) s'):gsub('%b()', '<%0>') == 'b <(h g)> s')\n"
                   "assert(select(2, ('/layers.12/attn'):match '^/(%a+)%.(%d+)/.-$') == '12')"));
  fails(L, CODE("string.find('a', '[a')"), MF_ERULE, "malformed pattern");
  fails(L, CODE("table.insert(nil, 1, 2)"), MF_ERULE, "bad argument #1 to 'insert'");
  mf_vm_free(L);
}

static int raise_io_error(lua_State *L) { return mf_vm_raise(L, &(mf_error){MF_EIO, "the disk is gone"}); }

static void names_the_file_and_line(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){0});
  fails(L, CODE("\nerror('mine')"), MF_ERULE, "my rule.lua:2: mine");
  fails(L, CODE("\n\nerror('bare', 0)"), MF_ERULE, "my rule.lua:3: bare");
  fails(L, CODE("error({})"), MF_ERULE, "my rule.lua:1: table");
  fails(L, CODE("local = 1"), MF_ERULE, "my rule.lua:1:");
  const char *deep = "@/a/path/that/is/longer/than/the/sixty/characters/that/lua/keeps/of/it/rule.lua";
  fails(L, (chunk){.name = deep, .code = "error('mine')"}, MF_ERULE, "/of/it/rule.lua:1: mine");

  lua_register(L, "fail", raise_io_error);
  fails(L, CODE("fail()"), MF_EIO, "my rule.lua:1: the disk is gone");
  fails(L, CODE("pcall(fail) error('later')"), MF_ERULE, "later");
  mf_vm_free(L);
}

static void *cancel_now(void *flag) {
  atomic_store((atomic_bool *)flag, true);
  return NULL;
}

typedef struct {
  atomic_bool cancel;
  pthread_t thread;
  char line[64];
} listener;

static void cancel_from_another_thread(void *context, const char *line) {
  listener *host = context;
  snprintf(host->line, sizeof host->line, "%s", line);
  assert_int_equal(pthread_create(&host->thread, NULL, cancel_now, &host->cancel), 0);
}

static void logs_and_cancels(void **state) {
  (void)state;
  listener host = {0};
  lua_State *L = new_vm((mf_vm_options){
      .seconds = 1000, .cancel = &host.cancel, .log = cancel_from_another_thread, .log_context = &host});
  fails(L, CODE(SPIN "print('at', 1, nil) while true do pcall(spin) end"), MF_ECANCELLED, "cancelled");
  pthread_join(host.thread, NULL);
  assert_string_equal(host.line, "at\t1\tnil");
  host.cancel = false;
  succeeds(L, CODE("for _ = 1, 1000 do end"));
  mf_vm_free(L);
}

/* ---- Lent models ---- */

static int lend(lua_State *L) {
  mf_lua_lend(L, lua_touserdata(L, 1));
  return 0;
}

static mf_model *lend_model(lua_State *L) {
  const char *text = "<ir_version: 8, opset_import: [\"\" : 18]>\n"
                     "g (float[n,4] x) => (float[n,4] y) <float[1] c = {2}> { a = Relu(x)  y = Mul(a, c) }";
  mf_model *model;
  mf_error err;
  if (mf_text_parse(text, strlen(text), "text", &model, &err) != MF_OK ||
      mf_infer_model(model, &err) != MF_OK || mf_vm_call(L, lend, model, &err) != MF_OK)
    fail_msg("%s", err.message);
  return model;
}

#define SWAP_RELU "model.graph:value('a'):replace_with(model.graph:add('Abs', model.graph.inputs))"

static void edits_only_under_an_author(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){0});
  mf_model *model = lend_model(L);
  chunk swap = {.model = model, .code = SWAP_RELU};
  fails(L, swap, MF_ERULE, "only a pass may edit");
  assert_int_equal(mf_lua_edit_counts(L, model).all, 0);

  char author[] = "my_pass";
  mf_lua_set_author(L, model, author);
  succeeds(L, swap);
  fails(L, CODE("model.graph:value('y'):replace_with(model.graph:value('c'))"), MF_ERULE, "cannot replace");
  fails(L, CODE("model:save('stolen.onnx')"), MF_ERULE, "no field \"save\"");
  succeeds(L, CODE("do local m <close> = model end assert(model.graph)"));
  mf_lua_set_author(L, model, NULL);
  author[0] = '\0';
  assert_int_equal(mf_lua_edit_counts(L, model).all, 2);
  assert_string_equal(model->graph->first->made_by, "my_pass");
  mf_lua_withdraw(L, model);
  mf_model_free(model);
  mf_vm_free(L);
}

static void refuses_handles_once_withdrawn(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){0});
  mf_model *model = lend_model(L);
  succeeds(L, (chunk){.model = model,
                      .code = "graph = model.graph  value = graph:value 'a'  node = value.producer\n"
                              "size, tensor, walk = value.shape[1], graph:value('c').tensor, graph:nodes()\n"
                              "view = tensor:reshape {1, 1}"});
  mf_lua_withdraw(L, model);
  mf_model_free(model);
  model = lend_model(L); /* perhaps at the same address */
  static const char *const uses[] = {
      "return model.graph", "return graph.name", "return value.name", "return node.removed",
      "return size + 1",    "return tensor[1]",  "return view.count", "walk()"};
  for (int i = 0; i < MF_COUNT(uses); i++) fails(L, CODE(uses[i]), MF_ERULE, "a rewrite that has ended");
  mf_lua_withdraw(L, model);
  mf_model_free(model);
  mf_vm_free(L);
}

static void counts_the_growth_of_the_model(void **state) {
  (void)state;
  lua_State *L = new_vm((mf_vm_options){.memory = 4 << 20});
  mf_model *model = lend_model(L);
  mf_lua_set_author(L, model, "grow");
  fails(L,
        (chunk){.model = model,
                .code =
                    "local t = require('moonfuse').zeros {50000} while true do model.graph:constant(t) end"},
        MF_ELIMIT, "memory limit");
  assert_in_range(model->arena.size, 0, 8 << 20);
  mf_lua_withdraw(L, model);
  mf_model_free(model);
  mf_vm_free(L);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reaches_nothing_outside),
      cmocka_unit_test(shares_nothing_writable),
      cmocka_unit_test(stops_endless_memory_and_recursion),
      cmocka_unit_test(leaves_honest_code_alone),
      cmocka_unit_test(names_the_file_and_line),
      cmocka_unit_test(logs_and_cancels),
      cmocka_unit_test(stops_endless_loops),
      cmocka_unit_test(edits_only_under_an_author),
      cmocka_unit_test(refuses_handles_once_withdrawn),
      cmocka_unit_test(counts_the_growth_of_the_model),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
