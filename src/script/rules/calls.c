/* The calls from the driver into Lua: conditions and replacements, passes, and the bodies of `op.`
 * definitions. */
#include "rewrite/build/build.h"
#include "rewrite/match/literal.h"
#include "script/rules/bridge.h"

#include <string.h>

const char mf_copied_terms_key = 0;

void mf_push_language_function(lua_State *L, const char *name) {
  mf_lua_require(L, "moonfuse.language");
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

static void push_attrs(lua_State *L, mf_model *model, const mf_attr *attrs, int count) {
  lua_createtable(L, 0, count);
  for (int i = 0; i < count; i++) {
    mf_lua_push_attr(L, model, &attrs[i]);
    lua_setfield(L, -2, attrs[i].name);
  }
}

static void push_binding(lua_State *L, mf_model *model, const mf_binding *bound) {
  mf_quantity number;
  if (bound->is_scalar && mf_value_number(bound->value, &number)) {
    if (number.is_real)
      lua_pushnumber(L, number.real);
    else
      lua_pushinteger(L, number.size.constant);
  } else if (bound->kind == MF_BOUND_INPUTS) {
    lua_createtable(L, bound->count, 0);
    for (int i = 0; i < bound->count; i++) {
      mf_lua_push_value(L, mf_node_input(bound->node, bound->first + i));
      lua_rawseti(L, -2, i + 1);
    }
  } else if (bound->kind == MF_BOUND_REPEATED) {
    lua_pushboolean(L, true); /* the language puts the variable in its place */
  } else if (bound->kind == MF_BOUND_ATTRS) {
    push_attrs(L, model, bound->attrs, bound->count);
  } else if (bound->attrs) {
    mf_lua_push_attr(L, model, bound->attrs);
  } else {
    mf_lua_push_value(L, bound->value);
  }
}

/* The `m` that conditions see. A variable hides a size of its name. */
static void push_match(lua_State *L, const mf_match *match) {
  mf_model *model = match->root->graph->model;
  lua_createtable(L, 0, match->sizes.count + match->trail.count / 2);
  MF_EACH (named, &match->sizes) {
    mf_lua_push_dim(L, model, named->size);
    lua_setfield(L, -2, named->name);
  }
  for (int i = 0; i < match->rule->variable_count; i++) {
    const mf_term *variable = match->rule->variables[i];
    bool hides_size = !strchr(variable->name, '.'); /* a chain's many variables do not */
    if (variable->is_size || (!hides_size && match->bound[variable->id].kind == MF_UNBOUND)) continue;
    push_binding(L, model, &match->bound[variable->id]);
    lua_setfield(L, -2, variable->name);
  }
}

/* Terms that may hold pieces of the pattern. */
static mf_terms read_for_match(lua_State *L, int index, const mf_match *match) {
  const mf_rule *rule = match->rule;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &mf_copied_terms_key);
  lua_rawgeti(L, -1, rule->index);
  lua_newtable(L);
  mf_term_reader reader = {rule->context,
                           match->scratch,
                           .known = lua_gettop(L),
                           .inherited = lua_gettop(L) - 1,
                           .next_id = rule->pattern.id_limit,
                           .graph = match->root->graph,
                           .place = rule->pattern.items[0]};
  return mf_read_terms(L, index, &reader);
}

static mf_terms read_for_body(lua_State *L, int index, mf_ruleset *set, mf_arena *scratch) {
  lua_newtable(L);
  mf_term_reader reader = {set, scratch, .known = lua_gettop(L), .graph = set->body,
                           .place = &(mf_term){.file = "?"}};
  return mf_read_terms(L, index, &reader);
}

/* It builds the term into an edit that is never committed. */
int mf_lua_term_facts(lua_State *L) {
  enum { TERMS = 1, MOST_TRIALS = 256 };
  mf_ruleset *set = mf_ruleset_of(L);
  const mf_match *match = set->body ? NULL : set->match;
  if (!set->body && (!match || match->rule->replacement.count)) return 0;
  if (++set->trial_builds > MOST_TRIALS)
    return luaL_error(L, "a rule may ask for the shapes of %d new values", MOST_TRIALS);
  mf_graph *graph = match ? match->root->graph : (mf_graph *)set->body;
  mf_arena *scratch = match ? match->scratch : &graph->model->arena;
  mf_terms terms = match ? read_for_match(L, TERMS, match) : read_for_body(L, TERMS, set, scratch);
  mf_error err;
  mf_value *value;
  mf_builder builder = {
      {.graph = graph, .scratch = scratch}, match, &(mf_build_cache){.arena = scratch}, .err = &err};
  mf_import_count imports = mf_graph_count_imports(graph);
  mf_status status = terms.count == 1 ? mf_build(&builder, &terms, NULL, &value) : MF_EUNSUPPORTED;
  mf_graph_drop_imports_after(graph, imports);
  lua_createtable(L, 0, 3);
  if (status == MF_EUNSUPPORTED) return 1;
  mf_lua_check_status(L, status, &err);
  lua_pushstring(L, value->facts.type ? mf_type_name(value->facts.type) : NULL);
  lua_setfield(L, -2, "type");
  if (value->facts.rank < 0) return 1;
  lua_pushinteger(L, value->facts.rank);
  lua_setfield(L, -2, "rank");
  mf_lua_push_dims(L, graph->model, value->facts.dims, value->facts.rank);
  lua_setfield(L, -2, "shape");
  return 1;
}

typedef struct {
  mf_match *match;
  mf_advice *advice;
} consultation;

static int consult(lua_State *L) {
  enum { ANSWER = 2, FILE_NAME, LINE };
  const consultation *c = lua_touserdata(L, 1);
  const mf_rule *rule = c->match->rule;
  mf_arena *scratch = c->match->scratch;
  mf_push_language_function(L, "consult");
  lua_pushinteger(L, rule->index);
  push_match(L, c->match);
  lua_pushboolean(L, c->match->missed != NULL);
  lua_call(L, 3, 3);
  if (lua_type(L, ANSWER) == LUA_TSTRING) {
    c->advice->objection = mf_lua_check_text(L, ANSWER, scratch);
    c->advice->file = mf_lua_check_text(L, FILE_NAME, scratch);
    c->advice->line = (int)lua_tointeger(L, LINE);
  } else if (lua_istable(L, ANSWER)) {
    c->advice->replacement = read_for_match(L, ANSWER, c->match);
    if (c->advice->replacement.count != rule->pattern.count)
      luaL_error(L, "%s:%d: rule %s matches %d results, but its replacement has %d", rule->file, rule->line,
                 rule->name, rule->pattern.count, c->advice->replacement.count);
  }
  return 0;
}

mf_status mf_lua_consult(const mf_rule *rule, mf_match *match, mf_advice *advice, mf_error *err) {
  mf_ruleset *set = rule->context;
  set->match = match;
  set->trial_builds = 0;
  mf_status status = mf_vm_call(set->L, consult, &(consultation){match, advice}, err);
  set->match = NULL;
  return status;
}

typedef struct {
  const mf_rule *rule;
  mf_node *node;
  bool *answer;
} expectation;

static int is_expected(lua_State *L) {
  const expectation *e = lua_touserdata(L, 1);
  mf_push_language_function(L, "is_expected");
  lua_pushinteger(L, e->rule->index);
  mf_lua_push_node(L, e->node);
  lua_call(L, 2, 1);
  *e->answer = lua_toboolean(L, -1);
  return 0;
}

mf_status mf_lua_is_expected(const mf_rule *rule, mf_node *node, bool *out, mf_error *err) {
  const mf_ruleset *set = rule->context;
  return mf_vm_call(set->L, is_expected, &(expectation){rule, node, out}, err);
}

typedef struct {
  const mf_definition *definition;
  const mf_graph *body;
  const mf_values *inputs;
  const mf_node *call;
  mf_arena *scratch;
  mf_terms *out;
} expansion;

static int expand(lua_State *L) {
  const expansion *e = lua_touserdata(L, 1);
  luaL_checkstack(L, e->inputs->count + 8, NULL);
  mf_push_language_function(L, "expand");
  lua_pushinteger(L, e->definition->index);
  push_attrs(L, e->body->model, e->call->attrs.items, e->call->attrs.count);
  MF_EACH (input, e->inputs) mf_lua_push_value(L, *input);
  lua_call(L, 2 + e->inputs->count, 1);
  *e->out = read_for_body(L, lua_gettop(L), e->definition->context, e->scratch);
  return 0;
}

mf_status mf_lua_expand(const mf_definition *definition, const mf_graph *body, const mf_values *inputs,
                        const mf_node *call, mf_arena *scratch, mf_terms *out, mf_error *err) {
  mf_ruleset *set = definition->context;
  const mf_graph *outer = set->body;
  if (!outer && !set->match) set->trial_builds = 0;
  set->body = body;
  mf_status status =
      mf_vm_call(set->L, expand, &(expansion){definition, body, inputs, call, scratch, out}, err);
  set->body = outer;
  return status;
}
