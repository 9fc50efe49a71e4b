/* A subgraph as the pieces of a rule's pattern: cut.c finds them, spell.c gives them their Lua, and write.c
 * lays them out as a file. */
#pragma once

#include "workbench/text.h"

typedef enum { MF_PIECE_PARAMETER, MF_PIECE_LITERAL, MF_PIECE_VIEW, MF_PIECE_OP } mf_piece_kind;
typedef struct mf_piece mf_piece;

typedef struct {
  mf_piece *piece; /* NULL: an absent input */
  int output;
} mf_piece_operand;

typedef struct {
  const char *name;
  mf_dim size;
  int earlier;        /* see mf_size_namer */
  const char *source; /* how the definition learns it, where a view needs it; or NULL */
} mf_draft_size;

struct mf_piece {
  mf_piece_kind kind;
  const mf_value *value; /* of an op: one of its outputs */
  MF_VEC(mf_piece_operand) operands;
  int readers;
  const char *built;             /* a literal, as the definition spells it */
  bool is_idle;                  /* a view that changes nothing, which the definition leaves out */
  const char *name;              /* of a parameter, or a local if it has one */
  const char *text;              /* a literal, a view's notation, or why a parameter is one */
  bool gives_sizes;              /* a parameter that is a shape, axes or bounds */
  MF_VEC(mf_draft_size *) given; /* the sizes that a view's source does not tell */
};

typedef struct {
  mf_arena *arena;
  mf_model *model;
  mf_values from, results;
  const char *rule_name, *op_name; /* what the file calls its rule and its new op */
  MF_VEC(mf_piece *) pieces;       /* each after its operands */
  MF_VEC(mf_piece_operand) ends;   /* one for each result */
  MF_VEC(mf_draft_size *) sizes;
  mf_map names; /* those that are taken */
  bool has_unknown_op;
} mf_drafting;

/* Fills in a draft whose fields are set up to `op_name`. It may add results. */
mf_status mf_draft_cut(mf_drafting *draft, mf_error *err);
const char *mf_draft_write(mf_drafting *draft);
/* Both of those; NULL after a failure. */
const char *mf_draft_text(mf_drafting *draft, mf_error *err);

/* Takes the names that Lua and the rule language have a use for. */
void mf_draft_reserve_names(mf_drafting *draft);
const char *mf_draft_value_name(mf_drafting *draft, const mf_value *value);
/* An mf_size_namer whose context is a draft. */
const char *mf_draft_size_name(void *context, mf_dim size, int earlier);

const char *mf_spell_string(mf_arena *arena, const char *text);
/* An input as a number or a list, where that both matches it and builds it again; otherwise NULL. */
const char *mf_spell_literal(mf_arena *arena, const mf_node *node, int input, bool in_pattern);
/* "Softmax", "ms.FastGelu" or "domain("com.acme").Foo". */
const char *mf_spell_op(mf_arena *arena, const mf_node *node);
/* "{axis = 1}", or "" if all are at their defaults. NULL if a rule cannot say them. */
const char *mf_spell_attrs(mf_arena *arena, const mf_node *node, bool in_pattern);
