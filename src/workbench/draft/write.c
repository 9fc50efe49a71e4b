/* Laying out a draft. Its body is written twice: as the definition of a new op, and as the pattern. */
#include "workbench/draft/draft.h"

#include <string.h>
#include <sys/param.h>

/* An operand that would make its line longer than this gets a local. */
enum { WIDTH = 90, SHORTEST_LOCAL = 24 };
/* How tightly Lua's operators bind. */
enum { SUM, PRODUCT, NEGATION, POWER, ATOM };

typedef struct {
  const char *text;
  int binding;
} expression;

typedef struct {
  mf_drafting *draft;
  mf_arena *arena;
  bool in_pattern;
  mf_map shaped; /* the parameters whose shapes the pattern has stated */
} writer;

#define TEXT(...) mf_format(w->arena, __VA_ARGS__)

static const char *joined(writer *w, const mf_texts *parts) { return mf_join(w->arena, parts, ", "); }

/* A parameter shows its shape where it is first used. */
static const char *parameter_text(writer *w, const mf_piece *piece) {
  const mf_facts *facts = &piece->value->facts;
  if (!w->in_pattern || piece->gives_sizes || facts->rank < 1) return piece->name;
  void **slot = mf_map_slot(&w->shaped, w->arena, piece->name, strlen(piece->name));
  if (!slot || *slot) return piece->name;
  *slot = w;
  mf_texts axes = {0};
  for (int axis = 0; axis < facts->rank; axis++) {
    mf_dim size = facts->dims[axis];
    int earlier = 0;
    for (int i = 0; i < axis; i++) earlier += mf_dim_equal(facts->dims[i], size);
    (void)MF_PUSH(w->arena, &axes,
                  mf_dim_is_unknown(size) ? "_"
                  : mf_dim_is(size, 1)    ? "1"
                                          : mf_draft_size_name(w->draft, size, earlier));
  }
  return TEXT("%s \"%s\"", piece->name, mf_join(w->arena, &axes, " "));
}

static expression piece_text(writer *w, const mf_piece *piece);

static const char *operand_text(writer *w, mf_piece_operand operand, int binding) {
  const mf_piece *piece = operand.piece;
  if (!piece) return "nil";
  if (piece->kind == MF_PIECE_PARAMETER) return parameter_text(w, piece);
  expression inner = piece->name ? (expression){piece->name, ATOM} : piece_text(w, piece);
  if (operand.output) return TEXT("%s[%d]", inner.text, operand.output + 1);
  return inner.binding < binding ? TEXT("(%s)", inner.text) : inner.text;
}

static const char *view_text(writer *w, const mf_piece *piece) {
  mf_piece_operand source = piece->operands.items[0];
  mf_texts given = {0};
  MF_EACH (size, &piece->given) MF_ADD_TEXT(w->arena, &given, "%s = %s", (*size)->name, (*size)->source);
  return TEXT("view(%s, \"%s\"%s)",
              source.piece->kind == MF_PIECE_PARAMETER ? source.piece->name : operand_text(w, source, SUM),
              piece->text, given.count && !w->in_pattern ? TEXT(", {%s}", joined(w, &given)) : "");
}

static expression op_text(writer *w, const mf_piece *piece) {
  static const struct {
    mf_op_kind kind;
    const char *sign;
    int binding, left, right;
  } operators[] = {{MF_KIND_ADD, "+", SUM, SUM, PRODUCT},
                   {MF_KIND_SUB, "-", SUM, SUM, PRODUCT},
                   {MF_KIND_MUL, "*", PRODUCT, PRODUCT, NEGATION},
                   {MF_KIND_DIV, "/", PRODUCT, PRODUCT, NEGATION},
                   {MF_KIND_POW, "^", POWER, ATOM, POWER}};
  const mf_node *node = piece->value->producer;
  const mf_piece_operand *operands = piece->operands.items;
  const char *attrs = mf_spell_attrs(w->arena, node, w->in_pattern);
  if (!attrs) return (expression){"?", ATOM};
  if (!*attrs && mf_node_kind(node) == MF_KIND_NEG)
    return (expression){TEXT("-%s", operand_text(w, operands[0], POWER)), NEGATION};
  for (int i = 0; i < MF_COUNT(operators) && !*attrs; i++) {
    if (mf_node_kind(node) != operators[i].kind || node->op->max_inputs == MF_VARIADIC) continue;
    const char *left = operand_text(w, operands[0], operators[i].left);
    return (expression){
        TEXT("%s %s %s", left, operators[i].sign, operand_text(w, operands[1], operators[i].right)),
        operators[i].binding};
  }
  mf_texts arguments = {0};
  MF_EACH (operand, &piece->operands) (void)MF_PUSH(w->arena, &arguments, operand_text(w, *operand, SUM));
  if (*attrs) (void)MF_PUSH(w->arena, &arguments, attrs);
  return (expression){TEXT("%s(%s)", mf_spell_op(w->arena, node), joined(w, &arguments)), ATOM};
}

static expression piece_text(writer *w, const mf_piece *piece) {
  if (piece->kind == MF_PIECE_LITERAL)
    return (expression){w->in_pattern ? piece->text : piece->built, *piece->text == '-' ? NEGATION : ATOM};
  if (piece->is_idle && !w->in_pattern)
    return (expression){operand_text(w, piece->operands.items[0], ATOM), ATOM};
  return piece->kind == MF_PIECE_VIEW ? (expression){view_text(w, piece), ATOM} : op_text(w, piece);
}

/* ---- Locals ---- */

static void make_local(mf_drafting *draft, mf_piece *piece) {
  const char *stem =
      piece->kind == MF_PIECE_VIEW ? "viewed" : mf_snake_case(draft->arena, piece->value->producer->op_type);
  piece->name = mf_unique_name(draft->arena, &draft->names, *stem ? stem : "y");
}

static size_t length_of(mf_drafting *draft, const mf_piece *piece) {
  size_t defined = strlen(piece_text(&(writer){draft, draft->arena, .in_pattern = false}, piece).text);
  size_t matched = strlen(piece_text(&(writer){draft, draft->arena, .in_pattern = true}, piece).text);
  return MAX(defined, matched);
}

static mf_piece *longest_operand(mf_drafting *draft, const mf_piece *piece) {
  mf_piece *longest = NULL;
  size_t most = SHORTEST_LOCAL;
  MF_EACH (operand, &piece->operands) {
    bool is_inline = operand->piece && operand->piece->kind != MF_PIECE_LITERAL && !operand->piece->name;
    size_t length = is_inline ? length_of(draft, operand->piece) : 0;
    if (length > most) most = length, longest = operand->piece;
  }
  return longest;
}

static void choose_locals(mf_drafting *draft) {
  MF_EACH (it, &draft->pieces) {
    mf_piece *piece = *it, *longest;
    if (piece->kind == MF_PIECE_PARAMETER) continue;
    while (length_of(draft, piece) > WIDTH && (longest = longest_operand(draft, piece)))
      make_local(draft, longest);
    if (piece->readers > 1) make_local(draft, piece);
  }
}

/* ---- The file ---- */

/* Adds the locals to `lines`, and returns the results. */
static const char *write_body(mf_drafting *draft, mf_texts *lines, bool in_pattern) {
  writer *w = &(writer){draft, draft->arena, .in_pattern = in_pattern};
  MF_EACH (piece, &draft->pieces)
    if ((*piece)->kind != MF_PIECE_PARAMETER && (*piece)->name)
      MF_ADD_TEXT(w->arena, lines, "  local %s = %s", (*piece)->name, piece_text(w, *piece).text);
  mf_texts results = {0};
  MF_EACH (end, &draft->ends) (void)MF_PUSH(w->arena, &results, operand_text(w, *end, SUM));
  return TEXT(results.count > 1 ? "{%s}" : "%s", joined(w, &results));
}

/* A line break in a size's name must not end the comment. */
static const char *in_comment(writer *w, const char *text) {
  const char *quoted = mf_spell_string(w->arena, text);
  return TEXT("%.*s", (int)strlen(quoted) - 2, quoted + 1);
}

static void write_legend(writer *w, mf_texts *lines) {
  const mf_drafting *draft = w->draft;
  int width = 0;
  MF_EACH (piece, &draft->pieces)
    if ((*piece)->kind == MF_PIECE_PARAMETER) width = MAX(width, (int)strlen((*piece)->name));
  MF_EACH (result, &draft->results)
    MF_ADD_TEXT(w->arena, lines, "-- %s %s, %s", result == draft->results.items ? "Computes" : "     and",
                mf_spell_string(w->arena, (*result)->name),
                in_comment(w, mf_facts_text(w->arena, &(*result)->facts)));
  MF_EACH (it, &draft->pieces) {
    const mf_piece *piece = *it;
    if (piece->kind != MF_PIECE_PARAMETER) continue;
    MF_ADD_TEXT(w->arena, lines, "--   %-*s  %s, %s%s%s", width, piece->name,
                mf_spell_string(w->arena, piece->value->name),
                in_comment(w, mf_facts_text(w->arena, &piece->value->facts)), *piece->text ? ", " : "",
                piece->text);
  }
  mf_texts sizes = {0};
  MF_EACH (size, &draft->sizes) {
    const char *text = in_comment(w, mf_dim_text(w->arena, (*size)->size));
    if (strcmp(text, (*size)->name) != 0) MF_ADD_TEXT(w->arena, &sizes, "%s = %s", (*size)->name, text);
  }
  if (sizes.count) MF_ADD_TEXT(w->arena, lines, "-- In this model, %s.", joined(w, &sizes));
}

static void write_rule(writer *w, mf_texts *lines, const char *parameters, const char *call) {
  mf_drafting *draft = w->draft;
  MF_ADD_TEXT(w->arena, lines, "function rule.%s(%s)", w->draft->rule_name, parameters);
  if (draft->has_unknown_op) MF_ADD_TEXT(w->arena, lines, "  trust \"one of the ops cannot be evaluated\"");
  const char *pattern = write_body(draft, lines, true), *replacement = call;
  if (draft->ends.count > 1) {
    const char *name = mf_unique_name(w->arena, &draft->names, "y");
    mf_texts outputs = {0};
    for (int i = 0; i < draft->ends.count; i++)
      MF_ADD_TEXT(w->arena, &outputs, i ? "%s[%d]" : "%s", name, i + 1);
    MF_ADD_TEXT(w->arena, lines, "  local %s = %s", name, call);
    replacement = TEXT("{%s}", joined(w, &outputs));
  }
  if (strlen(pattern) + strlen(replacement) > WIDTH) {
    MF_ADD_TEXT(w->arena, lines, "  return %s,", pattern);
    MF_ADD_TEXT(w->arena, lines, "         %s", replacement);
  } else {
    MF_ADD_TEXT(w->arena, lines, "  return %s, %s", pattern, replacement);
  }
  MF_ADD_TEXT(w->arena, lines, "end\n");
}

/* Breaks the code's long lines after commas that are not in strings. */
static const char *wrapped(writer *w, const char *text) {
  enum { LONGEST_LINE = 116, HANG = 6 };
  mf_texts lines = {0};
  const char *start = text, *comma = NULL;
  bool in_string = false;
  for (const char *c = text; *c && strncmp(text, "--", 2) != 0; c++) {
    if (*c == '\\')
      c++;
    else if (*c == '"')
      in_string = !in_string;
    else if (*c == ' ' && c > text && c[-1] == ',' && !in_string)
      comma = c;
    if (!comma || c - start + (lines.count ? HANG : 0) < LONGEST_LINE) continue;
    MF_ADD_TEXT(w->arena, &lines, "%.*s", (int)(comma - start), start);
    start = comma + 1;
    comma = NULL;
  }
  MF_ADD_TEXT(w->arena, &lines, "%s", start);
  return mf_join(w->arena, &lines, TEXT("\n%*s", HANG, ""));
}

const char *mf_draft_write(mf_drafting *draft) {
  writer *w = &(writer){draft, draft->arena, .in_pattern = false};
  mf_texts lines = {0}, inputs = {0}, variables = {0}, arguments = {0}, defaults = {0}, passed = {0};
  choose_locals(draft);
  MF_EACH (piece, &draft->pieces) {
    if ((*piece)->kind != MF_PIECE_PARAMETER) continue;
    MF_ADD_TEXT(w->arena, &inputs, "%s", (*piece)->name);
    MF_ADD_TEXT(w->arena, &variables, "%s", (*piece)->name);
    MF_ADD_TEXT(w->arena, &arguments, "%s", (*piece)->name);
  }
  MF_EACH (it, &draft->sizes) {
    const mf_draft_size *size = *it;
    if (!size->source || !mf_dim_is_fixed(size->size)) continue;
    MF_ADD_TEXT(w->arena, &variables, "%s", size->name);
    MF_ADD_TEXT(w->arena, &defaults, "%s = %lld", size->name, (long long)size->size.constant);
    MF_ADD_TEXT(w->arena, &passed, "%s = %s", size->name, size->name);
  }
  if (passed.count) MF_ADD_TEXT(w->arena, &inputs, "attrs");
  if (passed.count) MF_ADD_TEXT(w->arena, &arguments, "{%s}", joined(w, &passed));

  write_legend(w, &lines);
  MF_ADD_TEXT(w->arena, &lines, "\nfunction op.%s(%s)", draft->op_name, joined(w, &inputs));
  if (defaults.count) MF_ADD_TEXT(w->arena, &lines, "  local given = attrs{%s}", joined(w, &defaults));
  const char *results = write_body(draft, &lines, false);
  MF_ADD_TEXT(w->arena, &lines, "  return %s\nend\n", results);
  write_rule(w, &lines, joined(w, &variables), TEXT("fused.%s(%s)", draft->op_name, joined(w, &arguments)));
  MF_EACH (line, &lines) *line = wrapped(w, *line);
  return mf_join(w->arena, &lines, "\n");
}
