#include "rewrite/match/describe.h"

#include "rewrite/match/literal.h"

#include <string.h>

enum { LONGEST_LIST = 8 };

static const char *or_unknown(const char *text) { return text ? text : "?"; }
#define TEXT(...) or_unknown(mf_arena_printf(arena, __VA_ARGS__))

static const char *tensor_text(mf_arena *arena, const mf_tensor *tensor) {
  const char *text = "";
  for (int64_t i = 0; i < mf_tensor_count(tensor) && i < LONGEST_LIST; i++)
    text = mf_type_is_float(tensor->type)
               ? TEXT("%s%s%.*g", text, i ? ", " : "", tensor->type == MF_FLOAT64 ? 17 : 7,
                      mf_tensor_float(tensor, i))
               : TEXT("%s%s%lld", text, i ? ", " : "", (long long)mf_tensor_int(tensor, i));
  return tensor->rank ? TEXT("{%s%s}", text, mf_tensor_count(tensor) > LONGEST_LIST ? ", ..." : "") : text;
}

static const char *constant_text(mf_arena *arena, mf_constant *constant) {
  mf_tensor tensor;
  mf_error ignored;
  bool is_small =
      mf_constant_count(constant) <= LONGEST_LIST && mf_constant_read(constant, &tensor, &ignored) == MF_OK;
  return is_small ? tensor_text(arena, &tensor) : NULL;
}

const char *mf_describe_attr(mf_arena *arena, const mf_attr *attr) {
  if (!attr) return "none";
  mf_tensor numbers;
  switch (attr->kind) {
  case MF_ATTR_STRING: return TEXT("\"%s\"", attr->s);
  case MF_ATTR_TENSOR: return or_unknown(constant_text(arena, attr->tensor));
  case MF_ATTR_INT:
  case MF_ATTR_FLOAT:
  case MF_ATTR_INTS:
  case MF_ATTR_FLOATS: numbers = mf_attr_numbers(attr); break;
  default: return "another value";
  }
  return tensor_text(arena, &numbers);
}

const char *mf_describe_op(mf_arena *arena, const char *domain, const char *name) {
  if (!*domain) return name;
  if (strcmp(domain, MF_DOMAIN_MS) == 0) return TEXT("ms.%s", name);
  return TEXT("%s.%s", strcmp(domain, MF_DOMAIN_FUSED) == 0 ? "fused" : domain, name);
}

/* A variable of a chain's step, "steps.2.bias", as its author wrote it. */
static const char *plain_name(const mf_term *variable) {
  const char *dot = strrchr(variable->name, '.');
  return dot ? dot + 1 : variable->name;
}

/* Adds each alternative that `list`, which begins and ends with " or ", does not have yet. */
static const char *with_alternatives(mf_arena *arena, const char *list, const mf_term *term) {
  while (term->kind == MF_TERM_SHAPED || (term->kind == MF_TERM_GUARD && !term->guard->expects))
    term = term->args[0];
  if (term->kind == MF_TERM_EITHER)
    return with_alternatives(arena, with_alternatives(arena, list, term->args[0]), term->args[1]);
  const char *text = term->kind == MF_TERM_VIEW ? "a view" : mf_describe_term(arena, term);
  return strstr(list, TEXT(" or %s or ", text)) ? list : TEXT("%s%s or ", list, text);
}

const char *mf_describe_term(mf_arena *arena, const mf_term *term) {
  static const char joint[] = " or ";
  const char *text = "";
  switch (term->kind) {
  case MF_TERM_ABSENT: return "no input";
  case MF_TERM_NUMBER: return TEXT("%.9g", term->number);
  case MF_TERM_STRING: return TEXT("\"%s\"", term->name);
  case MF_TERM_SCALAR: return TEXT("a one-element constant for %s", plain_name(term->args[0]));
  case MF_TERM_GUARD:
    return term->guard->expects ? term->guard->expects : mf_describe_term(arena, term->args[0]);
  case MF_TERM_VARIABLE: return TEXT("a value for %s", plain_name(term));
  case MF_TERM_OP: return mf_describe_op(arena, term->domain, term->name);
  case MF_TERM_VIEW: return term->notation ? TEXT("the view \"%s\"", term->name) : "a view";
  case MF_TERM_JOIN: return TEXT("the join \"%s\"", term->name);
  case MF_TERM_ELEMENTWISE: return "elementwise ops";
  case MF_TERM_REPEATED: return TEXT("the repeat \"%s\"", term->name);
  case MF_TERM_EITHER:
    text = with_alternatives(arena, joint, term);
    return arena->failed ? "?" : TEXT("%.*s", (int)(strlen(text) - 2 * strlen(joint)), text + strlen(joint));
  case MF_TERM_LIST:
    for (int i = 0; i < term->count; i++)
      text = TEXT("%s%s%s", text, i ? ", " : "", mf_describe_term(arena, term->args[i]));
    return TEXT("{%s}", text);
  default: return term->count ? mf_describe_term(arena, term->args[0]) : "a value";
  }
}

const char *mf_describe_value(mf_arena *arena, const mf_value *value) {
  if (!value) return "no input";
  const char *facts = mf_facts_text(arena, &value->facts);
  const char *numbers = value->facts.constant ? constant_text(arena, value->facts.constant) : NULL;
  const mf_node *node = value->producer;
  if (value->facts.constant)
    return numbers ? TEXT("the constant %s", numbers) : TEXT("a constant, %s", facts);
  if (!node)
    return TEXT("%s, %s", value->initializer ? "an initializer that a caller may override" : "an input",
                facts);
  const char *remark = node->made_by ? TEXT(" (made by rule %s)", node->made_by) : "";
  if (!node->op && !node->function) remark = " (a node that is unknown or not valid)";
  return TEXT("%s%s, %s", mf_describe_op(arena, node->domain, node->op_type), remark, facts);
}

const char *mf_describe_sizes(mf_arena *arena, const mf_named_sizes *sizes, const mf_notation *only) {
  const char *text = "";
  MF_EACH (named, sizes) {
    bool is_wanted = !only;
    for (int i = 0; only && i < only->name_count; i++) is_wanted |= strcmp(only->names[i], named->name) == 0;
    if (is_wanted)
      text = TEXT("%s%s%s = %s", text, *text ? ", " : " with ", named->name, mf_dim_text(arena, named->size));
  }
  return text;
}

const char *mf_describe_chain(mf_arena *arena, const mf_value *source, const mf_value *value,
                              const mf_fit *like) {
  mf_sizes *sizes = value->graph->model->sizes;
  mf_view view;
  if (source == value) return mf_describe_value(arena, value);
  if (!mf_view_between(&view, sizes, source, value)) return "a chain whose sizes are not known well enough";
  for (const mf_value *at = value; at != source; at = at->producer->inputs[0].value)
    if (!mf_view_source(at, MF_VIEW_REPEATS))
      return TEXT("another slice of %s", mf_facts_text(arena, &source->facts));
  return mf_view_text(arena, &view, sizes, &source->facts, like);
}
