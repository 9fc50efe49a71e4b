#include "module/terms.h"

/* A term is a table: its operation under the key 0, and then its operands. Those of "element" start with a
 * tensor. */
static const char TERM[] = "moonfuse.Term";
enum { MOST_STEPS = 1024, DEEPEST = 200 };

static bool is_term(lua_State *L, int index) {
  if (!lua_istable(L, index) || !lua_getmetatable(L, index)) return false;
  luaL_getmetatable(L, TERM);
  const bool is = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return is;
}

static void check_operand(lua_State *L, int index) {
  if (lua_isboolean(L, index)) luaL_error(L, "== and ~= cannot compare terms; write a:eq(b) or a:ne(b)");
  if (lua_type(L, index) != LUA_TNUMBER && !is_term(L, index))
    luaL_error(L, "a term or a number is needed, not a %s value", luaL_typename(L, index));
}

static void push_metatable(lua_State *L);

/* Of the first `count` values on the stack. */
static int push_term(lua_State *L, const char *operation, int count) {
  lua_createtable(L, count, 1);
  lua_pushstring(L, operation);
  lua_rawseti(L, -2, 0);
  for (int i = 1; i <= count; i++) {
    lua_pushvalue(L, i);
    lua_rawseti(L, -2, i);
  }
  push_metatable(L);
  lua_setmetatable(L, -2);
  return 1;
}

static int operate(lua_State *L) {
  const int count = (int)lua_tointeger(L, lua_upvalueindex(2));
  for (int i = 1; i <= count; i++) check_operand(L, i);
  return push_term(L, lua_tostring(L, lua_upvalueindex(1)), count);
}

static int negate(lua_State *L) {
  lua_pushinteger(L, 0);
  lua_replace(L, 2);
  return push_term(L, "==", 2);
}

static int refuse_order(lua_State *L) {
  return luaL_error(L, "<, <=, > and >= cannot compare terms; write a:lt(b), a:le(b), a:gt(b) or a:ge(b)");
}

static void push_metatable(lua_State *L) {
  static const struct {
    const char *name, *operation;
    int count;
  } methods[] = {{"__add", "+", 2},    {"__sub", "-", 2},     {"__mul", "*", 2},        {"__div", "/", 2},
                 {"__idiv", "//", 2},  {"__mod", "%", 2},     {"__pow", "pow", 2},      {"__unm", "neg", 1},
                 {"__band", "and", 2}, {"__bor", "or", 2},    {"eq", "==", 2},          {"ne", "!=", 2},
                 {"lt", "<", 2},       {"le", "<=", 2},       {"gt", ">", 2},           {"ge", ">=", 2},
                 {"max", "max", 2},    {"min", "min", 2},     {"where", "where", 3},    {"abs", "abs", 1},
                 {"sqrt", "sqrt", 1},  {"floor", "floor", 1}, {"ceil", "ceil", 1},      {"exp", "exp", 1},
                 {"log", "log", 1},    {"log1p", "log1p", 1}, {"sin", "sin", 1},        {"cos", "cos", 1},
                 {"tanh", "tanh", 1},  {"erf", "erf", 1},     {"sigmoid", "sigmoid", 1}};
  if (luaL_getmetatable(L, TERM) != LUA_TNIL) return;
  lua_pop(L, 1);
  lua_newtable(L);
  luaL_setfuncs(
      L, (const luaL_Reg[]){{"__bnot", negate}, {"__lt", refuse_order}, {"__le", refuse_order}, {NULL, NULL}},
      0);
  for (int i = 0; i < MF_COUNT(methods); i++) {
    lua_pushstring(L, methods[i].operation);
    lua_pushinteger(L, methods[i].count);
    lua_pushcclosure(L, operate, 2);
    lua_setfield(L, -2, methods[i].name);
  }
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_pushvalue(L, -1);
  lua_setfield(L, LUA_REGISTRYINDEX, TERM); /* only now, when it is whole */
}

int mf_lua_element(lua_State *L) {
  mf_tensor table;
  const int count = lua_gettop(L);
  luaL_argexpected(L, mf_lua_to_tensor(L, 1, &table), 1, "tensor");
  luaL_argcheck(L, table.rank > 0 && count - 1 == table.rank, 1, "it needs one index for each axis");
  for (int i = 2; i <= count; i++) check_operand(L, i);
  return push_term(L, "element", count);
}

typedef MF_VEC(mf_expr_step) step_list;

/* Lists the value on top of the stack, and pops it. The table at `seen` has the step of each term so far. */
static int add_steps(lua_State *L, int seen, step_list *list, int depth) {
  if (depth > DEEPEST) luaL_error(L, "a function of attention may nest at most %d operations", DEEPEST);
  luaL_checkstack(L, 4, NULL);
  check_operand(L, -1);
  mf_expr_step step = {"number", .number = lua_tonumber(L, -1)};
  if (lua_istable(L, -1)) {
    lua_pushvalue(L, -1);
    const bool is_known = lua_rawget(L, seen) != LUA_TNIL;
    const int known = (int)lua_tointeger(L, -1);
    lua_pop(L, is_known ? 2 : 1);
    if (is_known) return known;
    step.operation = lua_rawgeti(L, -1, 0) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    lua_pop(L, 1);
    for (int i = 1; step.count < MF_MAX_RANK && i <= (int)lua_rawlen(L, -1); i++) {
      lua_rawgeti(L, -1, i);
      if (i == 1 && mf_lua_to_tensor(L, -1, &step.table))
        lua_pop(L, 1);
      else
        step.operands[step.count++] = add_steps(L, seen, list, depth + 1);
    }
  }
  if (list->count == list->capacity)
    luaL_error(L, "a function of attention may have at most %d steps", MOST_STEPS);
  list->items[list->count] = step;
  if (lua_istable(L, -1)) {
    lua_pushinteger(L, list->count);
    lua_rawset(L, seen);
  } else {
    lua_pop(L, 1);
  }
  return list->count++;
}

mf_expr_steps mf_lua_trace_terms(lua_State *L, bool takes_score) {
  static const char *const places[] = {"score", "batch", "head", "query", "key"};
  luaL_checkstack(L, 2 * MF_COUNT(places), NULL);
  for (int i = !takes_score; i < MF_COUNT(places); i++) push_term(L, places[i], 0);
  lua_call(L, MF_COUNT(places) - !takes_score, 1);
  step_list list = {lua_newuserdatauv(L, MOST_STEPS * sizeof *list.items, 1), .capacity = MOST_STEPS};
  lua_newtable(L);
  lua_rotate(L, -3, -1); /* the userdata, the table, the result */
  add_steps(L, lua_absindex(L, -2), &list, 0);
  lua_setiuservalue(L, -2, 1);
  return (mf_expr_steps){list.items, list.count};
}
