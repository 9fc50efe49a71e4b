/* Passes: running one, and the words that only a pass may use. */
#include "rewrite/driver/pass.h"
#include "script/bind/change.h"
#include "script/rules/bridge.h"

typedef struct {
  const mf_rule *rule;
  mf_model *model;
} pass_call;

static int run_pass(lua_State *L) {
  const pass_call *call = lua_touserdata(L, 1);
  mf_push_language_function(L, "run_pass");
  lua_pushinteger(L, call->rule->index);
  mf_lua_push_model(L, call->model);
  lua_call(L, 2, 0);
  return 0;
}

mf_status mf_lua_run_pass(const mf_rule *rule, mf_model *model, mf_pass_run *pass, mf_error *err) {
  mf_ruleset *set = rule->context;
  mf_edit_counts before = mf_lua_edit_counts(set->L, model);
  set->pass = pass;
  mf_lua_set_author(set->L, model, rule->name);
  mf_status status = mf_vm_call(set->L, run_pass, &(pass_call){rule, model}, err);
  mf_lua_set_author(set->L, model, NULL);
  set->pass = NULL;
  mf_edit_counts after = mf_lua_edit_counts(set->L, model);
  pass->edits = (int)(after.all - before.all);
  pass->changes += (int)(after.changes - before.changes);
  return status;
}

static mf_pass_run *check_pass(lua_State *L, const char *word) {
  mf_pass_run *pass = mf_ruleset_of(L)->pass;
  if (!pass) luaL_error(L, "%s belongs in a pass", word);
  return pass;
}

/* note(file, line, text, node) */
static int native_note(lua_State *L) {
  mf_rewrite_report *report = check_pass(L, "note")->report;
  mf_finding finding = {luaL_checkstring(L, 1), (int)luaL_checkinteger(L, 2), .text = luaL_checkstring(L, 3)};
  mf_report_add(report, &report->notes, finding,
                lua_isnoneornil(L, 4) ? NULL : mf_node_label(mf_lua_check_node(L, 4)));
  return 0;
}

/* tally(what, count, total) */
static int native_tally(lua_State *L) {
  mf_rewrite_report *report = check_pass(L, "tally")->report;
  mf_tally tally = {mf_lua_check_text(L, 1, &report->arena), (int)luaL_checkinteger(L, 2),
                    (int)luaL_checkinteger(L, 3)};
  mf_lua_check_memory(L, MF_PUSH(&report->arena, &report->tallies, tally));
  return 0;
}

static mf_check_result compare(lua_State *L, mf_pass_run *pass, mf_value *old, mf_value *with) {
  mf_check_result result;
  mf_error err;
  mf_lua_check_status(L, mf_pass_check(pass, &mf_lua_push_box(L)->arena, old, with, &result, &err), &err);
  return result;
}

/* Calls the function that lies under its arguments on the stack, and gives the number of its changes. */
static int call_editor(lua_State *L, mf_model *model, int arguments) {
  int64_t before = mf_lua_edit_counts(L, model).changes;
  lua_call(L, arguments, 1);
  return (int)(mf_lua_edit_counts(L, model).changes - before);
}

/* replace_checked(old, new): true, or false and why. */
static int native_replace_checked(lua_State *L) {
  mf_pass_run *pass = check_pass(L, "replace_checked");
  mf_graph *graph = mf_lua_check_value(L, 1)->graph;
  mf_value *old = mf_lua_check_readable(L, 1, graph), *with = mf_lua_check_readable(L, 2, graph);
  mf_check_result result = compare(L, pass, old, with);
  if (result.verdict == MF_PASSED) {
    lua_getfield(L, 1, "replace_with");
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    int changes = call_editor(L, graph->model, 2);
    pass->changes -= changes;
    pass->checked += changes;
    return 1;
  }
  mf_pass_refuse(pass, result, old);
  lua_pushstring(L, result.why);
  int why = lua_gettop(L);
  if (with->producer && mf_node_is_unread(with->producer)) {
    mf_lua_push_node(L, with->producer);
    lua_getfield(L, -1, "remove");
    lua_insert(L, -2);
    pass->changes -= call_editor(L, graph->model, 1);
  }
  lua_pushboolean(L, false);
  lua_pushvalue(L, why);
  return 2;
}

/* convert_checked(node, opset, convert). The edits cannot be taken back, so a failed check is an error. */
static int native_convert_checked(lua_State *L) {
  mf_pass_run *pass = check_pass(L, "convert_checked");
  mf_node *node = mf_lua_check_node(L, 1);
  lua_Integer opset = luaL_checkinteger(L, 2);
  luaL_argcheck(L, opset >= 1 && opset < INT_MAX, 2, "no such opset");
  luaL_checktype(L, 3, LUA_TFUNCTION);
  mf_node *original = mf_node_copy_at_opset(node, (int)opset, &mf_lua_push_box(L)->arena);
  mf_lua_check_memory(L, original);
  lua_pushvalue(L, 3);
  int changes = call_editor(L, node->graph->model, 0);
  mf_value *replacement = mf_lua_opt_readable(L, lua_gettop(L), node->graph);
  luaL_checkstack(L, original->output_count + LUA_MINSTACK, "too many outputs");

  bool is_checked = true;
  for (int i = 0; i < original->output_count; i++) {
    mf_value *now = replacement && i == 0 ? replacement : node->removed ? NULL : node->outputs[i];
    if (!original->outputs[i] || !now) continue;
    mf_check_result result = compare(L, pass, original->outputs[i], now);
    if (result.verdict == MF_REJECTED)
      return luaL_error(L, "converting %s \"%s\" from opset %d would change its results: %s", node->op_type,
                        mf_node_label(original), (int)opset, result.why);
    is_checked &= result.verdict == MF_PASSED;
  }
  pass->has_checks = true;
  pass->changes -= changes - (changes && !is_checked);
  pass->checked += changes && is_checked;
  return 0;
}

const luaL_Reg mf_rule_pass_functions[] = {{"note", native_note},
                                           {"tally", native_tally},
                                           {"replace_checked", native_replace_checked},
                                           {"convert_checked", native_convert_checked},
                                           {NULL, NULL}};
