/* A subgraph as the pieces of a rule's pattern: cut.c finds them, spell.c gives them their Lua, and write.c
 * lays them out as a file. */
#pragma once

#include "cli/text.h"

typedef enum { CLI_PARAMETER, CLI_LITERAL, CLI_VIEW, CLI_OP } cli_piece_kind;
typedef struct cli_piece cli_piece;

typedef struct {
  cli_piece *piece; /* NULL: an absent input */
  int output;
} cli_operand;

typedef struct {
  const char *name;
  mf_dim size;
  int earlier;        /* see mf_size_namer */
  const char *source; /* how the definition learns it, where a view needs it; or NULL */
} cli_size;

struct cli_piece {
  cli_piece_kind kind;
  const mf_value *value; /* of an op: one of its outputs */
  MF_VEC(cli_operand) operands;
  int readers;
  const char *built;        /* a literal, as the definition spells it */
  bool is_idle;             /* a view that changes nothing, which the definition leaves out */
  const char *name;         /* of a parameter, or a local if it has one */
  const char *text;         /* a literal, a view's notation, or why a parameter is one */
  bool gives_sizes;         /* a parameter that is a shape, axes or bounds */
  MF_VEC(cli_size *) given; /* the sizes that a view's source does not tell */
};

typedef struct {
  mf_arena *arena;
  mf_model *model;
  mf_values from, results;
  MF_VEC(cli_piece *) pieces; /* each after its operands */
  MF_VEC(cli_operand) ends;   /* one for each result */
  MF_VEC(cli_size *) sizes;
  mf_map names; /* those that are taken */
  bool has_unknown_op;
} cli_drafting;

/* Fills in a draft whose first four fields are set. It may add results. */
mf_status cli_draft_cut(cli_drafting *draft, mf_error *err);
const char *cli_draft_write(cli_drafting *draft);

/* Takes the names that Lua and the rule language have a use for. */
void cli_draft_reserve_names(cli_drafting *draft);
const char *cli_draft_value_name(cli_drafting *draft, const mf_value *value);
/* An mf_size_namer whose context is a draft. */
const char *cli_draft_size_name(void *context, mf_dim size, int earlier);

const char *cli_lua_string(mf_arena *arena, const char *text);
/* An input as a number or a list, where that both matches it and builds it again; otherwise NULL. */
const char *cli_lua_literal(mf_arena *arena, const mf_node *node, int input, bool in_pattern);
/* "Softmax", "ms.FastGelu" or "domain("com.acme").Foo". */
const char *cli_lua_op(mf_arena *arena, const mf_node *node);
/* "{axis = 1}", or "" if all are at their defaults. NULL if a rule cannot say them. */
const char *cli_lua_attrs(mf_arena *arena, const mf_node *node, bool in_pattern);
