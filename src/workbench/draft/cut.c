/* Walking back from the results, to find the pieces of a draft and where it ends. */
#include "analysis/view/view.h"
#include "rewrite/match/match.h"
#include "workbench/draft/draft.h"

#include <string.h>

/* A Lua function has at most 200 parameters and locals. This also bounds the depth of the walk. */
enum { MOST_PIECES = 160, LONGEST_CHAIN = 16 };

typedef struct {
  mf_drafting *draft;
  mf_piece **by_value;
  bool *is_covered;   /* by node id */
  bool *is_spelt_out; /* by value id: the end of a chain of views that the definition could not build */
  int begun;
} cutter;

static bool is_start(const mf_drafting *draft, const mf_value *value) {
  return mf_values_find(&draft->from, value) >= 0;
}

static bool is_result(const mf_drafting *draft, const mf_value *value) {
  return mf_values_find(&draft->results, value) >= 0;
}

/* Why the walk stops at this value, whatever reads it; or NULL. */
static const char *boundary(const cutter *c, const mf_value *value) {
  const mf_node *node = value->producer;
  if (is_start(c->draft, value)) return "";
  if (value->facts.constant) return "a constant";
  if (!node) return "an input";
  if (node->graph != c->draft->results.items[0]->graph) return "from outside the subgraph";
  bool has_signature = !*node->domain || strcmp(node->domain, MF_DOMAIN_MS) == 0;
  if ((has_signature && !node->op) || (node->op && node->op->means_newest && !node->op->means_newest(node)) ||
      node->input_count > MF_MAX_TERM_ARGS || node->output_count > MF_MAX_TERM_OUTPUTS ||
      !mf_spell_attrs(c->draft->arena, node, true))
    return mf_format(c->draft->arena, "made by %s, in a form that rules cannot spell",
                     mf_spell_string(c->draft->arena, node->op_type));
  return NULL;
}

static mf_piece *new_piece(cutter *c, mf_piece_kind kind, const mf_value *value, const char *text) {
  c->begun += kind != MF_PIECE_LITERAL;
  mf_piece *piece = c->begun > MOST_PIECES ? NULL : MF_NEW(c->draft->arena, mf_piece, 1);
  if (piece) *piece = (mf_piece){kind, value, .text = text};
  if (piece && kind != MF_PIECE_LITERAL) c->by_value[value->id] = piece;
  return piece;
}

static mf_piece *finished(cutter *c, mf_piece *piece) {
  return piece && MF_PUSH(c->draft->arena, &c->draft->pieces, piece) ? piece : NULL;
}

static mf_piece *parameter(cutter *c, const mf_value *value, const char *why) {
  mf_piece *piece = new_piece(c, MF_PIECE_PARAMETER, value, why);
  if (piece) piece->name = mf_draft_value_name(c->draft, value);
  return finished(c, piece);
}

static mf_piece_operand operand_of(cutter *c, const mf_value *value);

/* ---- Views ---- */

static const char *any_name(void *context, mf_dim size, int earlier) {
  (void)context, (void)size, (void)earlier;
  return "_";
}

static bool has_notation(const cutter *c, mf_view *view, const mf_value *source, const mf_value *value) {
  mf_sizes *sizes = c->draft->model->sizes;
  return mf_view_between(view, sizes, source, value) &&
         mf_view_plan_of(&(mf_view_plan){0}, view, sizes, &source->facts) &&
         mf_view_notation(c->draft->arena, view, sizes, &source->facts, any_name, NULL);
}

/* The longest chain of views that ends in this value and has a notation; NULL if there is none. */
static mf_piece *view_piece(cutter *c, const mf_value *value) {
  const mf_value *chain[LONGEST_CHAIN + 1] = {value};
  int length = 0;
  while (length < LONGEST_CHAIN && mf_view_source(chain[length], 0) && !boundary(c, chain[length]) &&
         !(length && is_result(c->draft, chain[length])))
    chain[length + 1] = chain[length]->producer->inputs[0].value, length++;
  mf_view view;
  while (length && !has_notation(c, &view, chain[length], value)) length--;
  mf_piece *piece = length ? new_piece(c, MF_PIECE_VIEW, value, NULL) : NULL;
  if (!piece) return NULL;
  mf_view unchanged;
  piece->is_idle = mf_view_start(&unchanged, c->draft->model->sizes, &chain[length]->facts) &&
                   mf_view_equal(&view, &unchanged);
  for (int i = 0; i < length; i++) c->is_covered[chain[i]->producer->id] = true;
  (void)MF_PUSH(c->draft->arena, &piece->operands, operand_of(c, chain[length]));
  piece->text = mf_view_notation(c->draft->arena, &view, c->draft->model->sizes, &chain[length]->facts,
                                 mf_draft_size_name, c->draft);
  return finished(c, piece);
}

/* A fixed size becomes an attribute of the new op, and any other is read from a parameter's shape. */
static const char *size_source(const mf_drafting *draft, const mf_draft_size *size) {
  if (mf_dim_is_fixed(size->size)) return mf_format(draft->arena, "given.%s", size->name);
  MF_EACH (piece, &draft->pieces)
    for (int axis = 0; (*piece)->kind == MF_PIECE_PARAMETER && axis < (*piece)->value->facts.rank; axis++)
      if (mf_dim_equal((*piece)->value->facts.dims[axis], size->size))
        return mf_format(draft->arena, "%s.shape[%d]", (*piece)->name, axis + 1);
  return NULL;
}

static mf_draft_size *size_named(const mf_drafting *draft, const char *name) {
  MF_EACH (size, &draft->sizes)
    if (strcmp((*size)->name, name) == 0) return *size;
  return NULL;
}

/* Lists the sizes that the definition must pass to a view. In "b (h d)", the source's shape gives b, and one
 * of h and d once the other is passed. False if the definition has no way to learn such a size. */
static bool give_sizes(mf_drafting *draft, mf_piece *view) {
  mf_notation notation;
  if (!view->text || mf_notation_parse(view->text, &notation, &(mf_error){0}) != MF_OK) return false;
  bool is_told[MF_NOTATION_NAMES] = {0};
  for (int axis = 0; axis < notation.from.count; axis++) {
    const mf_group *group = &notation.from.groups[axis];
    int told = group->count - 1;
    for (int i = 0; i < group->count; i++)
      if (!mf_dim_is_fixed(size_named(draft, notation.names[group->names[i]])->size)) told = i;
    if (group->count) is_told[group->names[told]] = true;
    /* To build the view, even a size that a division would tell has to be at hand. */
    if (group->count > 1 && !size_source(draft, size_named(draft, notation.names[group->names[told]])))
      return false;
  }
  for (int i = 0; i < notation.name_count; i++) {
    mf_draft_size *size = size_named(draft, notation.names[i]);
    if (is_told[i]) continue;
    size->source = size_source(draft, size);
    if (!size->source || !MF_PUSH(draft->arena, &view->given, size)) return false;
  }
  return true;
}

/* ---- Ops ---- */

static mf_piece_operand input_of(cutter *c, const mf_node *node, int input) {
  const mf_value *value = node->inputs[input].value;
  if (!value) return (mf_piece_operand){0};
  const char *literal =
      is_start(c->draft, value) ? NULL : mf_spell_literal(c->draft->arena, node, input, true);
  if (literal) {
    mf_piece *piece = new_piece(c, MF_PIECE_LITERAL, value, literal);
    if (piece) piece->built = mf_spell_literal(c->draft->arena, node, input, false);
    return (mf_piece_operand){piece, 0};
  }
  /* Each exporter has its own way to compute a shape, so that is no part of a pattern. */
  bool gives_sizes = mf_op_takes_sizes(node->op, input);
  if (gives_sizes && !c->by_value[value->id] && !is_result(c->draft, value)) {
    mf_piece *piece = parameter(c, value, "sizes");
    if (piece) piece->gives_sizes = true;
  }
  return operand_of(c, value);
}

static mf_piece *op_piece(cutter *c, const mf_value *value) {
  const mf_node *node = value->producer;
  mf_piece *piece = new_piece(c, MF_PIECE_OP, value, NULL);
  if (!piece) return NULL;
  c->is_covered[node->id] = true;
  c->draft->has_unknown_op |=
      !node->function && (!node->op || !node->op->eval || node->op->flags & MF_OP_RANDOM);
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i] && !c->by_value[node->outputs[i]->id] && !is_start(c->draft, node->outputs[i]))
      c->by_value[node->outputs[i]->id] = piece;
  for (int i = 0; i < node->input_count; i++)
    (void)MF_PUSH(c->draft->arena, &piece->operands, input_of(c, node, i));
  return finished(c, piece);
}

static mf_piece_operand operand_of(cutter *c, const mf_value *value) {
  mf_piece *piece = c->by_value[value->id];
  const char *why = piece ? NULL : boundary(c, value);
  if (why) piece = parameter(c, value, why);
  if (!piece && !why && !c->is_spelt_out[value->id]) piece = view_piece(c, value);
  if (!piece && !why) piece = op_piece(c, value);
  if (piece) piece->readers++;
  return (mf_piece_operand){piece, piece && piece->kind == MF_PIECE_OP ? value->index : 0};
}

/* ---- The whole ---- */

static bool escapes(const cutter *c, const mf_value *value) {
  MF_EACH_USE (use, value)
    if (!use->node || !(c->is_covered[use->node->id] || mf_node_has_flag(use->node, MF_OP_READS_SHAPE)))
      return true;
  return false;
}

/* There is no match where heavy work would stay for another reader, so what that one reads is a result too.
 * The same goes for an op with several outputs, which would else be left half replaced. */
static bool add_results(cutter *c) {
  mf_drafting *draft = c->draft;
  int count = draft->results.count;
  int64_t is_costly = mf_model_new_mark(draft->model);
  MF_EACH_NODE (node, draft->results.items[0]->graph) {
    if (!c->is_covered[node->id]) continue;
    if (node->function || node->output_count > 1 || mf_node_has_flag(node, MF_OP_HEAVY))
      node->mark = is_costly;
    for (int i = 0; i < node->input_count; i++) {
      const mf_value *input = node->inputs[i].value;
      if (input && input->producer && input->producer->mark == is_costly && !is_result(draft, input))
        node->mark = is_costly;
    }
    for (int i = 0; i < node->output_count && node->mark == is_costly; i++) {
      mf_value *output = node->outputs[i];
      if (output && escapes(c, output) && !is_result(draft, output) && !is_start(draft, output))
        (void)MF_PUSH(draft->arena, &draft->results, output);
    }
  }
  return draft->results.count > count;
}

static bool spell_out_a_view(cutter *c) {
  MF_EACH (piece, &c->draft->pieces)
    if ((*piece)->kind == MF_PIECE_VIEW && !give_sizes(c->draft, *piece))
      return c->is_spelt_out[(*piece)->value->id] = true;
  return false;
}

mf_status mf_draft_cut(mf_drafting *draft, mf_error *err) {
  mf_arena *arena = draft->arena;
  mf_model *model = draft->model;
  cutter c = {.is_spelt_out = MF_NEW(arena, bool, model->values.count)};
  do {
    *draft =
        (mf_drafting){arena, model, draft->from, draft->results, draft->rule_name, .op_name = draft->op_name};
    c = (cutter){draft, MF_NEW(arena, mf_piece *, model->values.count),
                 MF_NEW(arena, bool, model->nodes.count), .is_spelt_out = c.is_spelt_out};
    if (arena->failed) return mf_fail_memory(err);
    mf_draft_reserve_names(draft);
    MF_EACH (result, &draft->results) {
      const char *why = boundary(&c, *result);
      if (why)
        return mf_fail(err, MF_EINVAL, "a draft cannot end in \"%s\", which is %s", (*result)->name,
                       *why ? why : "also in --from");
      (void)MF_PUSH(arena, &draft->ends, operand_of(&c, *result));
    }
    if (arena->failed) return mf_fail_memory(err);
    if (c.begun > MOST_PIECES)
      return mf_fail(
          err, MF_ELIMIT,
          "the subgraph has more than %d ops and inputs; --from must cut every path that leads to \"%s\"",
          MOST_PIECES, draft->results.items[0]->name);
  } while (spell_out_a_view(&c) || add_results(&c));
  return MF_OK;
}
