/* Working out terms that stand for numbers, and converting between those, constants and attributes. */
#include "rewrite/match/literal.h"
#include "base/names.h"

#include <math.h>
#include <string.h>

enum { LONGEST_LIST = 1 << 16 };

static mf_quantity integer(int64_t n) { return (mf_quantity){.size = mf_dim_of(n)}; }
static mf_quantity real(double x) { return (mf_quantity){.is_real = true, .real = x}; }
static bool is_fixed(mf_quantity q) { return q.is_real || mf_dim_is_fixed(q.size); }
static double as_real(mf_quantity q) { return q.is_real ? q.real : (double)q.size.constant; }

static bool as_integer(mf_quantity q, int64_t *out) {
  if (q.is_real && !(q.real == trunc(q.real) && fabs(q.real) < 0x1p63)) return false;
  *out = q.is_real ? (int64_t)q.real : q.size.constant;
  return is_fixed(q);
}

static mf_quantity element(const mf_tensor *tensor, int64_t at) {
  return mf_type_is_float(tensor->type) ? real(mf_tensor_float(tensor, at))
                                        : integer(mf_tensor_int(tensor, at));
}

static mf_quantity written(const mf_term *number) {
  return number->is_integer ? (mf_quantity){.size = number->size} : real(number->number);
}

static bool read_constant(const mf_value *value, int64_t most, mf_tensor *out) {
  mf_constant *constant = value ? value->facts.constant : NULL;
  mf_error ignored;
  return constant && mf_constant_count(constant) <= most &&
         mf_constant_read(constant, out, &ignored) == MF_OK;
}

bool mf_value_number(const mf_value *value, mf_quantity *out) {
  mf_tensor tensor;
  if (!read_constant(value, 1, &tensor) || !mf_tensor_count(&tensor)) return false;
  *out = element(&tensor, 0);
  return true;
}

bool mf_value_is_literal(const mf_value *value, const mf_term *literal) {
  bool is_list = literal->kind == MF_TERM_LIST;
  int count = is_list ? literal->count : 1;
  mf_tensor tensor;
  if (!read_constant(value, count, &tensor) || mf_tensor_count(&tensor) != count ||
      (is_list && tensor.rank != 1))
    return false;
  for (int i = 0; i < count; i++) {
    mf_quantity wanted = written(is_list ? literal->args[i] : literal), found = element(&tensor, i);
    int64_t whole;
    if (found.is_real ? mf_round_to(tensor.type, as_real(wanted)) != found.real
                      : !as_integer(wanted, &whole) || whole != found.size.constant)
      return false;
  }
  return true;
}

/* ---- Arithmetic ---- */

static const char *const OPERATORS[] = {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Sqrt"};
enum { ADD, SUB, MUL, DIV, POW, NEG, SQRT, NO_OPERATOR };

static int operator_of(const mf_term *term) {
  if (term->kind != MF_TERM_OP || *term->domain) return NO_OPERATOR;
  for (int which = 0; which < NO_OPERATOR; which++)
    if (strcmp(OPERATORS[which], term->name) == 0 && term->count == (which < NEG ? 2 : 1)) return which;
  return NO_OPERATOR;
}

static const mf_dim *named_size(const mf_match *match, const mf_term *term) {
  bool may_name = term->kind == MF_TERM_STRING || (term->kind == MF_TERM_VARIABLE && term->is_size);
  return match && may_name ? mf_named_size_find(&match->sizes, term->name) : NULL;
}

bool mf_term_is_quantity(const mf_match *match, const mf_term *term) {
  const mf_binding *bound = mf_match_binding(match, term);
  if (bound) return bound->kind == MF_BOUND_ATTR && bound->attrs;
  if (operator_of(term) != NO_OPERATOR)
    return mf_term_is_quantity(match, term->args[0]) &&
           mf_term_is_quantity(match, term->args[term->count - 1]);
  return term->kind == MF_TERM_NUMBER || term->kind == MF_TERM_SIZE || term->kind == MF_TERM_LIST ||
         named_size(match, term);
}

/* False where the result is no size. */
static bool combine_sizes(mf_sizes *sizes, int which, mf_dim a, mf_dim b, mf_dim *out) {
  switch (which) {
  case ADD: *out = mf_dim_add(sizes, a, b); break;
  case SUB: *out = mf_dim_sub(sizes, a, b); break;
  case MUL: *out = mf_dim_mul(sizes, a, b); break;
  case NEG: *out = mf_dim_sub(sizes, mf_dim_of(0), a); break;
  case DIV: return !mf_dim_is(b, 0) && mf_dim_divide(sizes, a, b, out);
  default: return false;
  }
  return !mf_dim_is_unknown(*out);
}

static mf_status compute(const mf_match *match, const mf_term *term, mf_quantity *out, mf_error *err) {
  int which = operator_of(term);
  mf_quantity a, b;
  MF_TRY(mf_term_to_quantity(match, term->args[0], &a, err));
  MF_TRY(mf_term_to_quantity(match, term->args[term->count - 1], &b, err));
  *out = integer(0);
  if (match && !a.is_real && !b.is_real &&
      combine_sizes(mf_match_sizes(match), which, a.size, b.size, &out->size))
    return MF_OK;
  if (!is_fixed(a) || !is_fixed(b))
    return mf_fail(err, MF_EUNSUPPORTED, "%s needs fixed sizes here", term->name);
  double x = as_real(a), y = as_real(b);
  const double results[] = {x + y, x - y, x * y, x / y, pow(x, y), -x, sqrt(x)};
  *out = real(results[which]);
  return MF_OK;
}

static const mf_term *unwrapped(const mf_term *term) {
  while (term->kind == MF_TERM_SCALAR || term->kind == MF_TERM_OPTIONAL) term = term->args[0];
  return term;
}

static const mf_value *value_of(const mf_match *match, const mf_term *term) {
  const mf_binding *bound = mf_match_binding(match, term);
  return bound ? bound->value : term->value;
}

static const mf_attr *attr_of(const mf_match *match, const mf_term *term) {
  const mf_binding *bound = mf_match_binding(match, term);
  return bound && bound->kind == MF_BOUND_ATTR ? bound->attrs : NULL;
}

static mf_status fail_no_number(const mf_match *match, const mf_term *term, mf_error *err) {
  bool hides_size = match && term->kind == MF_TERM_VARIABLE && mf_named_size_find(&match->sizes, term->name);
  return mf_fail(err, MF_EUNSUPPORTED, "%s is not a number%s", term->name ? term->name : "an operand",
                 hides_size ? ": the parameter hides the size of that name, so rename one" : "");
}

/* In `c | 1`, the side that counts. */
static const mf_term *chosen(const mf_match *match, const mf_term *term) {
  for (term = unwrapped(term); term->kind == MF_TERM_EITHER && !mf_match_binding(match, term);) {
    const mf_term *first = unwrapped(term->args[0]);
    bool is_absent = first->kind == MF_TERM_VARIABLE && !value_of(match, first) && !attr_of(match, first) &&
                     !named_size(match, first);
    term = is_absent ? unwrapped(term->args[1]) : first;
  }
  return term;
}

mf_status mf_term_to_quantity(const mf_match *match, const mf_term *term, mf_quantity *out, mf_error *err) {
  term = chosen(match, term);
  const mf_attr *attr = attr_of(match, term);
  const mf_dim *size = named_size(match, term);
  if (term->kind == MF_TERM_NUMBER)
    *out = written(term);
  else if (term->kind == MF_TERM_SIZE || size)
    *out = (mf_quantity){.size = size ? *size : term->size};
  else if (attr && (attr->kind == MF_ATTR_INT || attr->kind == MF_ATTR_FLOAT))
    *out = attr->kind == MF_ATTR_INT ? integer(attr->i) : real(attr->f);
  else if (operator_of(term) != NO_OPERATOR)
    return compute(match, term, out, err);
  else if (!mf_value_number(value_of(match, term), out))
    return fail_no_number(match, term, err);
  return MF_OK;
}

/* ---- Lists and attributes ---- */

static mf_status tensor_quantities(const mf_tensor *tensor, mf_arena *arena, mf_quantity **out, int *count,
                                   mf_error *err) {
  *count = (int)mf_tensor_count(tensor);
  *out = MF_NEW(arena, mf_quantity, *count);
  if (!*out) return mf_fail_memory(err);
  for (int i = 0; i < *count; i++) (*out)[i] = element(tensor, i);
  return MF_OK;
}

mf_status mf_term_to_quantities(const mf_match *match, const mf_term *term, mf_arena *arena,
                                mf_quantity **out, int *count, mf_error *err) {
  term = unwrapped(term);
  const mf_attr *attr = attr_of(match, term);
  mf_tensor tensor;
  if (attr && (attr->kind == MF_ATTR_INTS || attr->kind == MF_ATTR_FLOATS)) {
    tensor = mf_attr_numbers(attr);
    return tensor_quantities(&tensor, arena, out, count, err);
  }
  if (read_constant(value_of(match, term), LONGEST_LIST, &tensor))
    return tensor_quantities(&tensor, arena, out, count, err);
  bool is_list = term->kind == MF_TERM_LIST || term->kind == MF_TERM_SHAPE;
  *count = is_list ? term->count : 1;
  *out = MF_NEW(arena, mf_quantity, *count);
  if (!*out) return mf_fail_memory(err);
  for (int i = 0; i < *count; i++)
    MF_TRY(mf_term_to_quantity(match, is_list ? term->args[i] : term, &(*out)[i], err));
  return MF_OK;
}

mf_status mf_quantities_to_constant(const mf_quantity *numbers, int count, int rank, mf_type type,
                                    mf_arena *arena, mf_constant **out, mf_error *err) {
  if (mf_type_wide(type) == MF_UNDEFINED)
    return mf_fail(err, MF_EUNSUPPORTED, "the type of a constant is not known");
  mf_tensor wide;
  MF_TRY(mf_tensor_new(arena, mf_type_wide(type), rank, &(int64_t){count}, &wide, err));
  for (int i = 0; i < count; i++) {
    int64_t *whole = (int64_t *)wide.data + i;
    if (!is_fixed(numbers[i]))
      return mf_fail(err, MF_EUNSUPPORTED, "a size that is not fixed cannot be a constant");
    if (mf_type_is_float(type))
      ((double *)wide.data)[i] = as_real(numbers[i]);
    else if (!as_integer(numbers[i], whole) || mf_wrap_to(type, *whole) != *whole)
      return mf_fail(err, MF_EUNSUPPORTED, "%g is no %s", as_real(numbers[i]), mf_type_name(type));
  }
  *out = mf_constant_new(arena, type, &wide);
  return *out ? MF_OK : mf_fail_memory(err);
}

static mf_attr_kind natural_kind(bool is_list, bool is_real) {
  if (is_list) return is_real ? MF_ATTR_FLOATS : MF_ATTR_INTS;
  return is_real ? MF_ATTR_FLOAT : MF_ATTR_INT;
}

static bool can_hold(mf_attr_kind kind, int count) {
  if (kind == MF_ATTR_INT || kind == MF_ATTR_FLOAT) return count == 1;
  return kind == MF_ATTR_INTS || kind == MF_ATTR_FLOATS || kind == MF_ATTR_TENSOR;
}

static mf_status quantities_to_attr(const mf_quantity *numbers, int count, bool is_list, mf_arena *arena,
                                    mf_attr *attr, mf_error *err) {
  bool is_real = false;
  for (int i = 0; i < count; i++) is_real |= numbers[i].is_real;
  if (!attr->kind) attr->kind = natural_kind(is_list, is_real);
  if (!can_hold(attr->kind, count))
    return mf_fail(err, MF_EUNSUPPORTED, "attribute %s is of another kind", attr->name);
  if (attr->kind != MF_ATTR_TENSOR) is_real = attr->kind == MF_ATTR_FLOAT || attr->kind == MF_ATTR_FLOATS;
  mf_type type = is_real ? MF_FLOAT32 : MF_INT64;
  mf_constant *constant;
  MF_TRY(mf_quantities_to_constant(numbers, count, 1, type, arena, &constant, err));
  attr->count = attr->kind == MF_ATTR_INTS || attr->kind == MF_ATTR_FLOATS ? count : 0;
  switch (attr->kind) {
  case MF_ATTR_INT: attr->i = *(const int64_t *)constant->data; break;
  case MF_ATTR_FLOAT: attr->f = *(const float *)constant->data; break;
  case MF_ATTR_INTS: attr->ints = constant->data; break;
  case MF_ATTR_FLOATS: attr->floats = constant->data; break;
  default: attr->tensor = constant;
  }
  return MF_OK;
}

mf_status mf_value_to_attr(const mf_value *value, mf_arena *arena, mf_attr *attr, mf_error *err) {
  mf_tensor tensor;
  if (attr->kind == MF_ATTR_TENSOR && value->facts.constant) {
    attr->tensor = value->facts.constant;
    return MF_OK;
  }
  if (!read_constant(value, LONGEST_LIST, &tensor))
    return mf_fail(err, MF_EUNSUPPORTED, "attribute %s needs a constant", attr->name);
  mf_quantity *numbers;
  int count;
  MF_TRY(tensor_quantities(&tensor, arena, &numbers, &count, err));
  return quantities_to_attr(numbers, count, count != 1, arena, attr, err);
}

static mf_status strings_to_attr(const mf_term *term, mf_arena *arena, mf_attr *attr, mf_error *err) {
  const char **strings = MF_NEW(arena, const char *, term->count);
  if (!strings) return mf_fail_memory(err);
  for (int i = 0; i < term->count; i++) {
    if (term->args[i]->kind != MF_TERM_STRING)
      return mf_fail(err, MF_EUNSUPPORTED, "attribute %s needs strings", attr->name);
    strings[i] = term->args[i]->name;
  }
  *attr = (mf_attr){.name = attr->name, .kind = MF_ATTR_STRINGS, .count = term->count, .strings = strings};
  return MF_OK;
}

mf_status mf_term_to_attr(const mf_match *match, const mf_term *term, mf_arena *arena, mf_attr *attr,
                          mf_error *err) {
  term = unwrapped(term);
  const char *name = attr->name;
  const mf_attr *bound = attr_of(match, term);
  const mf_value *value = value_of(match, term);
  bool is_list = term->kind == MF_TERM_LIST || term->kind == MF_TERM_SHAPE;
  if (term->kind == MF_TERM_ABSENT ||
      (term->kind == MF_TERM_VARIABLE && !bound && !value && !term->is_size)) {
    attr->kind = 0;
  } else if (bound && (!attr->kind || attr->kind == bound->kind)) {
    *attr = *bound;
    attr->name = name;
  } else if (term->kind == MF_TERM_GRAPH) {
    *attr = (mf_attr){.name = name, .kind = MF_ATTR_GRAPH, .graph = term->graph};
  } else if (term->kind == MF_TERM_STRING && (!attr->kind || attr->kind == MF_ATTR_STRING)) {
    *attr = (mf_attr){.name = name, .kind = MF_ATTR_STRING, .s = term->name};
  } else if (term->kind == MF_TERM_TENSOR && (!attr->kind || attr->kind == MF_ATTR_TENSOR)) {
    *attr = (mf_attr){.name = name,
                      .kind = MF_ATTR_TENSOR,
                      .tensor = mf_constant_new(arena, term->tensor->type, term->tensor)};
    if (!attr->tensor) return mf_fail_memory(err);
  } else if (is_list && (attr->kind == MF_ATTR_STRINGS ||
                         (!attr->kind && term->count && term->args[0]->kind == MF_TERM_STRING))) {
    return strings_to_attr(term, arena, attr, err);
  } else if (value && value->facts.constant) {
    return mf_value_to_attr(value, arena, attr, err);
  } else {
    mf_quantity *numbers;
    int count;
    bool is_typed = term->kind == MF_TERM_TYPED && attr->kind == MF_ATTR_TENSOR;
    MF_TRY(mf_term_to_quantities(match, is_typed ? term->args[0] : term, arena, &numbers, &count, err));
    if (is_typed) return mf_quantities_to_constant(numbers, count, 1, term->type, arena, &attr->tensor, err);
    return quantities_to_attr(numbers, count, is_list, arena, attr, err);
  }
  return MF_OK;
}

const mf_graph *mf_term_graph(const mf_match *match, const mf_term *term) {
  const mf_attr *attr = attr_of(match, term);
  return attr && attr->kind == MF_ATTR_GRAPH ? attr->graph : term->graph;
}

const mf_term *mf_term_attr_named(const mf_term *term, const char *name) {
  for (int i = 0; i < term->attr_count; i++)
    if (mf_same_name(term->attrs[i].name, name)) return term->attrs[i].value;
  return NULL;
}

mf_status mf_fit_given_sizes(mf_fit *fit, const mf_match *match, const mf_term *view, mf_error *err) {
  for (int i = 0; view->attr_count && i < fit->notation->name_count; i++) {
    const mf_term *given = mf_term_attr_named(view, fit->notation->names[i]);
    mf_quantity size;
    int64_t whole;
    if (!given) continue;
    MF_TRY(mf_term_to_quantity(match, given, &size, err));
    if (size.is_real && !as_integer(size, &whole))
      return mf_fail(err, MF_EUNSUPPORTED, "%g is no size", size.real);
    fit->size[i] = size.is_real ? mf_dim_of(whole) : size.size;
    fit->known[i] = true;
  }
  return MF_OK;
}
