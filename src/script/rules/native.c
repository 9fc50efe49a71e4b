/* "moonfuse.language.native": what the rule language needs from C. */
#include "moonfuse/support.h"
#include "script/bind/binding.h"
#include "script/rules/bridge.h"

#include <string.h>

static const char RULESET = 0; /* registry key */

mf_ruleset *mf_ruleset_of(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &RULESET);
  mf_ruleset *set = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return set;
}

/* op(domain, name): {min_inputs, max_inputs, max_outputs, attrs = {NAME = {required, input}}}, or nil. */
static int native_op(lua_State *L) {
  const mf_op *op =
      mf_op_find(mf_ruleset_of(L)->host_ops, luaL_checkstring(L, 1), luaL_checkstring(L, 2), MF_NEWEST_OPSET);
  if (!op) return 0;
  lua_createtable(L, 0, 4);
  mf_lua_set_integer(L, "min_inputs", op->min_inputs);
  mf_lua_set_integer(L, "max_inputs", op->max_inputs);
  mf_lua_set_integer(L, "max_outputs", op->max_outputs);
  lua_newtable(L);
  for (const mf_attr_spec *spec = op->attrs; spec && spec->value.name; spec++) {
    lua_createtable(L, 0, 3);
    lua_pushboolean(L, spec->required);
    lua_setfield(L, -2, "required");
    mf_lua_set_integer(L, "kind", spec->value.kind);
    if (spec->input_since) mf_lua_set_integer(L, "input", spec->input + 1);
    lua_setfield(L, -2, spec->value.name);
  }
  lua_setfield(L, -2, "attrs");
  return 1;
}

static void add_op_name(lua_State *L, const mf_op *op) {
  if (strcmp(op->domain, lua_tostring(L, 1)) != 0) return;
  lua_pushboolean(L, true);
  lua_setfield(L, -2, op->name);
}

/* op_names(domain): a set. */
static int native_op_names(lua_State *L) {
  const mf_host_ops *host = mf_ruleset_of(L)->host_ops;
  luaL_checkstring(L, 1);
  lua_newtable(L);
  for (int i = 0; mf_op_at(i); i++) add_op_name(L, mf_op_at(i));
  for (int i = 0; host && i < host->count; i++) add_op_name(L, host->ops[i]);
  return 1;
}

/* suggest(name, list): `; did you mean "..."?` or "". */
static int native_suggest(lua_State *L) {
  mf_suggestion suggestion = {.typed = luaL_checkstring(L, 1)};
  luaL_checktype(L, 2, LUA_TTABLE);
  for (int i = 1; lua_rawgeti(L, 2, i) == LUA_TSTRING; i++) {
    mf_suggestion_offer(&suggestion, lua_tostring(L, -1));
    lua_pop(L, 1);
  }
  lua_pushstring(L, mf_suggestion_text(&suggestion).text);
  return 1;
}

/* notation(text): {NAME = whether it is on the left}, and {is_view, is_repeat, parts_in, parts_out}, where
 * the last two are the numbers that a view's sides start with, or 0. */
static int native_notation(lua_State *L) {
  const mf_notation *notation = mf_ruleset_notation(L, mf_ruleset_of(L), luaL_checkstring(L, 1));
  lua_createtable(L, 0, notation->name_count);
  for (int i = 0; i < notation->name_count; i++) {
    if (notation->numbers[i] >= 0 || strcmp(notation->names[i], "_") == 0) continue;
    lua_pushboolean(L, mf_side_has_name(&notation->from, i));
    lua_setfield(L, -2, notation->names[i]);
  }
  lua_createtable(L, 0, 4);
  lua_pushboolean(L, notation->is_view);
  lua_setfield(L, -2, "is_view");
  lua_pushboolean(L, mf_notation_lone_repeat(notation) >= 0);
  lua_setfield(L, -2, "is_repeat");
  mf_lua_set_integer(L, "parts_in", notation->slices ? 0 : mf_notation_parts(notation, &notation->from));
  mf_lua_set_integer(L, "parts_out", mf_notation_parts(notation, &notation->to));
  return 2;
}

/* place(): the file and line of the innermost rule file on the stack. */
static int native_place(lua_State *L) {
  lua_Debug frame, found = {.source = "@?"};
  for (int level = 1; lua_getstack(L, level, &frame); level++)
    if (lua_getinfo(L, "S", &frame) && *frame.source == '@' && lua_getinfo(L, "l", &frame)) {
      found = frame;
      break;
    }
  lua_pushstring(L, found.source + 1);
  lua_pushinteger(L, found.currentline);
  return 2;
}

static int call_upvalue(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

/* placed(f): f as a C function. `return f(x)` drops the caller's frame, and so its line, unless f is one. */
static int native_placed(lua_State *L) {
  lua_settop(L, 1);
  lua_pushcclosure(L, call_upvalue, 1);
  return 1;
}

/* Rules make thousands of terms at each start, and this sizes each table once for all that it will hold. */
static int new_term(lua_State *L) {
  enum { KIND = 1, ARGS, NAME, TERM, FIELDS = 8, OP_FIELDS = 16 };
  lua_settop(L, NAME);
  lua_createtable(L, 0, strcmp(luaL_checkstring(L, KIND), "op") == 0 ? OP_FIELDS : FIELDS);
  native_place(L);
  lua_setfield(L, TERM, "line");
  lua_setfield(L, TERM, "file");
  static const char *const names[] = {"kind", "args", "name", "attrs", "other_attrs"};
  for (int i = 0; i < MF_COUNT(names); i++) {
    if (i < NAME && lua_toboolean(L, KIND + i))
      lua_pushvalue(L, KIND + i);
    else
      lua_pushboolean(L, false);
    lua_setfield(L, TERM, names[i]);
  }
  lua_getfield(L, lua_upvalueindex(2), "depth");
  lua_setfield(L, TERM, "depth");
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_setmetatable(L, TERM);
  return 1;
}

/* term_maker(metatable, scope): a function(kind, args, name) that gives a term, placed at the running line.
 * The term takes the `depth` that the table `scope` has then. */
static int native_term_maker(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_settop(L, 2);
  lua_pushcclosure(L, new_term, 2);
  return 1;
}

/* type_number(name): ONNX's number for an element type, or nil. */
static int native_type_number(lua_State *L) {
  mf_type type = mf_type_named(luaL_checkstring(L, 1));
  lua_pushinteger(L, type);
  return type != MF_UNDEFINED;
}

static int native_rely_on(lua_State *L) {
  mf_match *match = mf_ruleset_of(L)->match;
  mf_value *value = mf_lua_check_value(L, 1);
  if (!match) return luaL_error(L, "rely_on belongs in a condition or a replacement function");
  mf_lua_check_memory(L, MF_PUSH(match->arena, &match->relied_on, value));
  lua_settop(L, 1);
  return 1;
}

/* assume(name, value, form) or assume(name, value, least, most) */
static int native_assume(lua_State *L) {
  mf_match *match = mf_ruleset_of(L)->match;
  if (!match) return luaL_error(L, "assume belongs in a rule");
  mf_assumption assumption = {mf_lua_check_text(L, 1, match->scratch), mf_lua_check_value(L, 2),
                              .form = MF_ASSUMED_RANGE};
  if (lua_type(L, 3) == LUA_TSTRING) {
    assumption.form = (mf_assumed_form)luaL_checkoption(L, 3, NULL, mf_assumed_form_names);
  } else {
    assumption.least = luaL_checknumber(L, 3);
    assumption.most = luaL_checknumber(L, 4);
  }
  luaL_argcheck(L, assumption.value->graph->model == match->root->graph->model, 2,
                "a value of another model");
  mf_lua_check_memory(L, MF_PUSH(match->arena, &match->assumed, assumption));
  return 0;
}

/* definition(function): the number of the `op.` definition that it was made from, or nil. */
static int native_definition(lua_State *L) {
  const mf_function *function = mf_lua_check_function(L, 1);
  MF_EACH (definition, &mf_ruleset_of(L)->definitions) {
    if (*definition != function->definition) continue;
    lua_pushinteger(L, (*definition)->index);
    return 1;
  }
  return 0;
}

static int open_native(lua_State *L) {
  static const luaL_Reg functions[] = {{"op", native_op},
                                       {"op_names", native_op_names},
                                       {"suggest", native_suggest},
                                       {"notation", native_notation},
                                       {"place", native_place},
                                       {"facts", mf_lua_term_facts},
                                       {"placed", native_placed},
                                       {"locate_error", mf_vm_locate_error},
                                       {"term_maker", native_term_maker},
                                       {"type_number", native_type_number},
                                       {"rely_on", native_rely_on},
                                       {"assume", native_assume},
                                       {"definition", native_definition},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  luaL_setfuncs(L, mf_rule_file_functions, 0);
  luaL_setfuncs(L, mf_rule_pass_functions, 0);
  luaL_setfuncs(L, mf_rule_analysis_functions, 0);
  return 1;
}

void mf_rule_native_register(lua_State *L, mf_ruleset *set) {
  lua_pushlightuserdata(L, set);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &RULESET);
  mf_lua_preload(L, "moonfuse.language.native", open_native);
}
