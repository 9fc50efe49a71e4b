/* Between the rule language (lua/moonfuse/language) and the rules that the driver runs. For script/ alone.
 *
 * Lua traces each rule to tables, which are copied here into terms. Rule files can reach those tables, so
 * nothing in them is trusted. */
#pragma once

#include "rewrite/match/match.h"
#include "script/bind/binding.h"
#include "script/rules/ruleset.h"

typedef struct {
  mf_rule rule;
  mf_texts targets; /* for which it runs, unless it is for all */
  bool is_for_all;
} mf_loaded_rule;

struct mf_ruleset {
  lua_State *L;
  mf_arena arena;
  const mf_host_ops *host_ops;
  const mf_ruleset_options *loading; /* only during the load */
  MF_VEC(mf_loaded_rule) rules;
  MF_VEC(mf_definition *) definitions;
  MF_VEC(mf_example) examples;
  mf_texts targets;
  mf_map notations; /* by their text */
  /* What the callback in progress is about, or NULL. */
  mf_match *match;
  mf_pass_run *pass;
  const mf_graph *body; /* of a definition; it comes before the match */
  int trial_builds;     /* that the outermost callback has asked for */
};

/* Copies terms out of Lua. */
typedef struct {
  mf_ruleset *set;
  mf_arena *arena;
  int known;     /* the stack index of a table from terms to their copies; new ones are added */
  int inherited; /* of another such table, which is only read; or 0 */
  int next_id, depth;
  const mf_graph *graph; /* whose values the terms may hold; NULL for terms that outlive any model */
  const mf_term *place;  /* its file and line serve for terms that have none */
} mf_term_reader;

/* These may raise. */
const mf_term *mf_read_term(lua_State *L, int index, mf_term_reader *reader);
mf_terms mf_read_terms(lua_State *L, int index, mf_term_reader *reader); /* a list */
const mf_notation *mf_ruleset_notation(lua_State *L, mf_ruleset *set, const char *text);
/* A table's fields, read raw. An absent string is NULL, and an absent number 0. */
const char *mf_field_text(lua_State *L, int index, const char *name, mf_arena *arena);
double mf_field_number(lua_State *L, int index, const char *name);
bool mf_field_flag(lua_State *L, int index, const char *name);
int mf_field_push(lua_State *L, int index, const char *name); /* returns its type */

/* Opens "moonfuse.language.native", and keeps the set where mf_ruleset_of finds it. */
void mf_rule_native_register(lua_State *L, mf_ruleset *set);
mf_ruleset *mf_ruleset_of(lua_State *L);
/* The functions of that module which find and read rule files. */
extern const luaL_Reg mf_rule_file_functions[];
/* And those which ask src/analysis. */
extern const luaL_Reg mf_rule_analysis_functions[];

/* Pushes a function of the module "moonfuse.language". */
void mf_push_language_function(lua_State *L, const char *name);
/* The registry key of a list of each rule's table of copied terms. */
extern const char mf_copied_terms_key;

/* facts{term}: a table of the type, rank and shape of what a replacement function or a definition has built,
 * as far as they are known. Nothing if neither runs. */
int mf_lua_term_facts(lua_State *L);

mf_status mf_lua_is_expected(const mf_rule *rule, mf_node *node, bool *out, mf_error *err);
mf_status mf_lua_consult(const mf_rule *rule, mf_match *match, mf_advice *advice, mf_error *err);
mf_status mf_lua_run_pass(const mf_rule *rule, mf_model *model, mf_pass_run *pass, mf_error *err);
extern const luaL_Reg mf_rule_pass_functions[];
mf_status mf_lua_expand(const mf_definition *definition, const mf_graph *body, const mf_values *inputs,
                        const mf_node *call, mf_arena *scratch, mf_terms *out, mf_error *err);
