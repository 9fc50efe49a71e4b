/* Names, constants, ops and attributes, as a rule file spells them. */
#include "workbench/draft/draft.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LIST = 8, LONGEST_NAME = 20 };

#define TEXT(...) mf_format(arena, __VA_ARGS__)

/* ---- Names ---- */

static const char *const KEYWORDS[] = {"and",      "break",  "do",   "else", "elseif", "end",  "false", "for",
                                       "function", "goto",   "if",   "in",   "local",  "nil",  "not",   "or",
                                       "repeat",   "return", "then", "true", "until",  "while"};

void mf_draft_reserve_names(mf_drafting *draft) {
  /* What a draft uses, and what its author is likely to add. */
  static const char *const words[] = {"attrs", "chain", "constant",  "domain",  "example", "fused",
                                      "given", "m",     "many",      "math",    "ms",      "named",
                                      "need",  "op",    "optional",  "reshape", "rule",    "scalar",
                                      "shape", "sizes", "tolerance", "trust",   "view"};
  for (int i = 0; i < MF_COUNT(KEYWORDS); i++) mf_unique_name(draft->arena, &draft->names, KEYWORDS[i]);
  for (int i = 0; i < MF_COUNT(words); i++) mf_unique_name(draft->arena, &draft->names, words[i]);
}

static const char *take_name(mf_drafting *draft, const char *text, const char *otherwise) {
  const char *stem = mf_snake_case(draft->arena, text);
  size_t length = strlen(stem);
  bool binds_attrs = length >= strlen("attrs") && strcmp(stem + length - strlen("attrs"), "attrs") == 0;
  return mf_unique_name(draft->arena, &draft->names, length && !binds_attrs ? stem : otherwise);
}

/* Exporters' names are paths, whose last two parts say the most: "layers.0.q_proj.weight". */
const char *mf_draft_value_name(mf_drafting *draft, const mf_value *value) {
  const char *slash = strrchr(value->name, '/'), *last = "", *before = "";
  char *rest = mf_arena_string(draft->arena, slash ? slash + 1 : value->name);
  char *suffix = rest ? strstr(rest, "_output_") : NULL;
  if (suffix) *suffix = '\0';
  for (const char *part; (part = strsep(&rest, "."));)
    if (!isdigit((unsigned char)*part)) before = last, last = part;
  if (strlen(before) + strlen(last) > LONGEST_NAME) before = "";
  bool is_numbered = *last && isdigit((unsigned char)last[strlen(last) - 1]); /* as "onnx::MatMul_233" is */
  if (is_numbered && value->facts.constant && mf_facts_count(&value->facts) > LONGEST_LIST)
    before = "", last = "weight";
  return take_name(draft, mf_format(draft->arena, "%s %s", before, last), "x");
}

const char *mf_draft_size_name(void *context, mf_dim size, int earlier) {
  mf_drafting *draft = context;
  MF_EACH (known, &draft->sizes)
    if (mf_dim_equal((*known)->size, size) && (*known)->earlier == earlier) return (*known)->name;
  char letter[] = "c";
  while (*letter < 'z' && mf_map_get(&draft->names, letter, 1)) ++*letter;
  mf_draft_size *named = MF_NEW(draft->arena, mf_draft_size, 1);
  if (!named || !MF_PUSH(draft->arena, &draft->sizes, named)) return "?";
  *named = (mf_draft_size){
      take_name(draft, mf_dim_text(draft->arena, size), mf_format(draft->arena, "%s", letter)), size,
      .earlier = earlier};
  return named->name;
}

const char *mf_spell_string(mf_arena *arena, const char *text) {
  char *quoted = MF_NEW(arena, char, 4 * strlen(text) + 3), *end = quoted;
  if (!quoted) return "?";
  *end++ = '"';
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    end += sprintf(end, iscntrl(*c) ? "\\%03d" : *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
  *end = '"';
  return quoted;
}

static bool is_identifier(const char *text) {
  for (int i = 0; i < MF_COUNT(KEYWORDS); i++)
    if (strcmp(KEYWORDS[i], text) == 0) return false;
  const unsigned char *c = (const unsigned char *)text;
  while (isalnum(*c) || *c == '_') c++;
  return *text && !*c && !isdigit((unsigned char)*text);
}

const char *mf_spell_op(mf_arena *arena, const mf_node *node) {
  bool is_ms = strcmp(node->domain, MF_DOMAIN_MS) == 0, is_fused = strcmp(node->domain, MF_DOMAIN_FUSED) == 0;
  if (!*node->domain || is_ms || (is_fused && node->op)) return mf_node_op_text(arena, node);
  const char *domain = TEXT("domain(%s)", mf_spell_string(arena, node->domain));
  return is_identifier(node->op_type) ? TEXT("%s.%s", domain, node->op_type)
                                      : TEXT("%s[%s]", domain, mf_spell_string(arena, node->op_type));
}

/* ---- Constants ---- */

/* The fewest digits that round to the same number. NULL for NaN, which equals nothing. */
static const char *real_text(mf_arena *arena, mf_type type, double number) {
  if (isnan(number)) return NULL;
  if (isinf(number)) return number < 0 ? "-math.huge" : "math.huge";
  char text[32];
  for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, number);
    if (mf_round_to(type, strtod(text, NULL)) == number) break;
  }
  return TEXT("%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static const char *integer_text(mf_arena *arena, int64_t number) {
  return number == INT64_MIN   ? "math.mininteger"
         : number == INT64_MAX ? "math.maxinteger"
                               : TEXT("%lld", (long long)number);
}

static const char *tensor_text(mf_arena *arena, const mf_tensor *tensor, bool as_list) {
  mf_texts items = {0};
  for (int64_t i = 0; i < mf_tensor_count(tensor); i++) {
    const char *item = mf_type_is_float(tensor->type)
                           ? real_text(arena, tensor->type, mf_tensor_float(tensor, i))
                           : integer_text(arena, mf_tensor_int(tensor, i));
    if (!item || !MF_PUSH(arena, &items, item)) return NULL;
  }
  return !items.count ? NULL : TEXT(as_list ? "{%s}" : "%s", mf_join(arena, &items, ", "));
}

static const char *constant_text(mf_arena *arena, mf_constant *constant, bool as_list) {
  mf_tensor tensor;
  bool is_small = mf_type_wide(constant->type) && mf_constant_count(constant) <= (as_list ? LONGEST_LIST : 1);
  return is_small && mf_constant_read(constant, &tensor, &(mf_error){0}) == MF_OK
             ? tensor_text(arena, &tensor, as_list)
             : NULL;
}

static const char *with_type(mf_arena *arena, const char *number, mf_type type) {
  return TEXT("constant(%s, \"%s\")", number, mf_type_name(type));
}

/* A number is built with the type of the op's first input that is no number, and adds no axes. */
static bool has_neighbour(const mf_node *node, const mf_constant *constant) {
  for (int i = mf_node_kind(node) == MF_KIND_SELECT; i < node->input_count; i++) {
    const mf_value *other = node->inputs[i].value;
    if (other && (!other->facts.constant || mf_facts_count(&other->facts) > 1))
      return (other->facts.type == constant->type || (i == 0 && mf_node_kind(node) == MF_KIND_POW)) &&
             (!constant->rank || other->facts.rank >= constant->rank);
  }
  return false;
}

const char *mf_spell_literal(mf_arena *arena, const mf_node *node, int input, bool in_pattern) {
  mf_constant *constant = node->inputs[input].value->facts.constant;
  if (!constant || !node->op || constant->type == MF_BOOL || constant->type == MF_UINT64) return NULL;
  bool is_range = mf_node_kind(node) == MF_KIND_RANGE, is_int64 = constant->type == MF_INT64;
  if (mf_op_role(node->op, input) == MF_INPUT_INTEGER || (input == 1 && node->op->kind == MF_KIND_GATHER))
    return is_int64 && constant->rank <= 1 ? constant_text(arena, constant, constant->rank) : NULL;
  if (!is_range && mf_op_takes_sizes(node->op, input))
    return is_int64 && constant->rank == 1 ? constant_text(arena, constant, true) : NULL;
  bool takes_numbers = node->op->flags & MF_OP_POINTWISE || is_range;
  if (takes_numbers && has_neighbour(node, constant)) return constant_text(arena, constant, false);
  const char *number =
      mf_node_kind(node) == MF_KIND_SELECT && !constant->rank ? constant_text(arena, constant, false) : NULL;
  return !number || in_pattern ? number : with_type(arena, number, constant->type);
}

/* ---- Attributes ---- */

static const char *tensor_attr_text(mf_arena *arena, mf_constant *constant, bool in_pattern) {
  const char *number = constant->rank == 1 ? constant_text(arena, constant, false) : NULL;
  if (!number || in_pattern || constant->type == MF_FLOAT32 || constant->type == MF_INT64) return number;
  return with_type(arena, number, constant->type);
}

static const char *attr_text(mf_arena *arena, const mf_node *node, const mf_attr *attr, bool in_pattern) {
  int64_t count = attr->count;
  mf_tensor numbers;
  mf_texts items = {0};
  switch (attr->ref ? 0 : attr->kind) {
  case MF_ATTR_INT:
    if (mf_node_kind(node) == MF_KIND_CAST && strcmp(attr->name, "to") == 0 && mf_type_bits((mf_type)attr->i))
      return TEXT("\"%s\"", mf_type_name((mf_type)attr->i));
    return integer_text(arena, attr->i);
  case MF_ATTR_FLOAT: return real_text(arena, MF_FLOAT32, attr->f);
  case MF_ATTR_STRING: return mf_spell_string(arena, attr->s);
  case MF_ATTR_TENSOR: return tensor_attr_text(arena, attr->tensor, in_pattern);
  case MF_ATTR_INTS:
  case MF_ATTR_FLOATS: numbers = mf_attr_numbers(attr); break;
  case MF_ATTR_STRINGS:
    for (int i = 0; i < count; i++) (void)MF_PUSH(arena, &items, mf_spell_string(arena, attr->strings[i]));
    return TEXT("{%s}", mf_join(arena, &items, ", "));
  default: return NULL;
  }
  return count ? tensor_text(arena, &numbers, true) : "{}";
}

static bool add_attr(mf_arena *arena, mf_texts *fields, const mf_node *node, const mf_attr *attr,
                     bool in_pattern) {
  const mf_op *newest = node->op ? mf_op_find(NULL, node->domain, node->op_type, MF_NEWEST_OPSET) : NULL;
  const mf_attr_spec *spec = newest ? mf_op_attr(newest, attr->name) : NULL;
  if (newest && !spec) return mf_attr_is_default(node, attr);
  if (spec && spec->has_default && mf_attr_equal(&spec->value, attr)) return true;
  const char *text = attr_text(arena, node, attr, in_pattern);
  if (text)
    MF_ADD_TEXT(arena, fields, "%s = %s",
                is_identifier(attr->name) ? attr->name : TEXT("[%s]", mf_spell_string(arena, attr->name)),
                text);
  return text;
}

/* Rules speak the newest opset, whose defaults may not be the node's. */
const char *mf_spell_attrs(mf_arena *arena, const mf_node *node, bool in_pattern) {
  mf_texts fields = {0};
  MF_EACH (attr, &node->attrs)
    if (!add_attr(arena, &fields, node, attr, in_pattern)) return NULL;
  for (const mf_attr_spec *spec = node->op ? node->op->attrs : NULL; spec && spec->value.name; spec++) {
    bool is_given = mf_node_find_attr(node, spec->value.name) ||
                    (mf_attr_is_input(node->op, spec) && mf_node_input(node, spec->input));
    if (spec->has_default && !is_given && !add_attr(arena, &fields, node, &spec->value, in_pattern))
      return NULL;
  }
  if (mf_node_kind(node) == MF_KIND_SPLIT && !mf_node_input(node, 1) && !mf_node_find_attr(node, "split") &&
      !mf_node_find_attr(node, "num_outputs"))
    MF_ADD_TEXT(arena, &fields, "num_outputs = %d", node->output_count);
  return fields.count ? TEXT("{%s}", mf_join(arena, &fields, ", ")) : "";
}
