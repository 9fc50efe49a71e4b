/* The analyses of src/analysis, for "moonfuse.language.native". */
#include "analysis/axes/align.h"
#include "analysis/mask/mask.h"
#include "script/rules/bridge.h"

static mf_dim check_size(lua_State *L, int index) {
  mf_dim size;
  luaL_argexpected(L, mf_lua_to_dim(L, index, &size), index, "size");
  return size;
}

static void set_number(lua_State *L, const char *name, double number) {
  lua_pushnumber(L, number);
  lua_setfield(L, -2, name);
}

/* bands(mask, queries, keys, ones): {v1, v2, ..., edges = {e1, ...}}, or nil. */
static int native_bands(lua_State *L) {
  const mf_value *mask = mf_lua_check_value(L, 1);
  const mf_value *ones = lua_isnoneornil(L, 4) ? NULL : mf_lua_check_value(L, 4);
  mf_bands bands;
  if (!mf_mask_bands(mask, check_size(L, 2), check_size(L, 3), ones, &bands)) return 0;
  lua_createtable(L, bands.count, 1);
  for (int i = 0; i < bands.count; i++) {
    lua_pushnumber(L, bands.values[i]);
    lua_rawseti(L, -2, i + 1);
  }
  mf_lua_push_dims(L, mask->graph->model, bands.edges, bands.count - 1);
  lua_setfield(L, -2, "edges");
  return 1;
}

/* can_be_dead(mask, queries, keys) */
static int native_can_be_dead(lua_State *L) {
  lua_pushboolean(L, mf_mask_may_have_dead_row(mf_lua_check_value(L, 1), check_size(L, 2), check_size(L, 3)));
  return 1;
}

/* magnitudes(x): {least, most}. */
static int native_magnitudes(lua_State *L) {
  mf_magnitudes found = mf_value_magnitudes(mf_lua_check_value(L, 1));
  lua_createtable(L, 0, 2);
  set_number(L, "least", found.least);
  set_number(L, "most", found.most);
  return 1;
}

/* range(constant): its least and greatest element, or nothing. */
static int native_range(lua_State *L) {
  const mf_constant *constant = mf_lua_check_value(L, 1)->facts.constant;
  double least, greatest;
  if (!constant || !mf_constant_range(constant, &least, &greatest)) return 0;
  lua_pushnumber(L, least);
  lua_pushnumber(L, greatest);
  return 2;
}

/* broadcast_of(size): the two sizes, or nothing. */
static int native_broadcast_of(lua_State *L) {
  const mf_symbol *symbol = mf_dim_symbol(check_size(L, 1));
  if (!symbol || symbol->kind != MF_SYMBOL_BROADCAST) return 0;
  const mf_lua_handle *size = mf_lua_check_object(L, 1, &mf_lua_dim_class);
  mf_model *model = mf_lua_live_model(L, size->owner);
  mf_lua_push_dim(L, model, symbol->left);
  mf_lua_push_dim(L, model, symbol->right);
  return 2;
}

/* The axis at `index`, counted from the front; -1 if the value has no such axis. */
static int check_axis(lua_State *L, int index, const mf_value *value) {
  lua_Integer axis = luaL_checkinteger(L, index), rank = value->facts.rank;
  return axis < -rank || axis >= rank ? -1 : (int)(axis < 0 ? axis + rank : axis);
}

/* same_axis(x, axis, later, its_axis) */
static int native_same_axis(lua_State *L) {
  const mf_match *match = mf_ruleset_of(L)->match;
  const mf_value *first = mf_lua_check_value(L, 1), *last = mf_lua_check_value(L, 3);
  int first_axis = check_axis(L, 2, first), last_axis = check_axis(L, 4, last);
  if (!match) return luaL_error(L, "same_axis belongs in a condition or a replacement function");
  mf_path path = {1, {last}};
  lua_pushboolean(L, first_axis >= 0 && last_axis >= 0 && mf_path_extend_back(&path, first, &match->nodes) &&
                         mf_path_keeps_axis(&path, first_axis, last_axis));
  return 1;
}

const luaL_Reg mf_rule_analysis_functions[] = {{"bands", native_bands},
                                               {"broadcast_of", native_broadcast_of},
                                               {"can_be_dead", native_can_be_dead},
                                               {"magnitudes", native_magnitudes},
                                               {"range", native_range},
                                               {"same_axis", native_same_axis},
                                               {NULL, NULL}};
