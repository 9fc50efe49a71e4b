/* Sizes as numbers and as text. */
#include "ir/dim_table.h"

#include <inttypes.h>

typedef int64_t (*symbol_values)(void *context, const mf_symbol *symbol);

static bool evaluate_symbol(const mf_symbol *symbol, symbol_values value_of, void *context, int64_t *out) {
  if (symbol->kind == MF_SYMBOL_FREE) {
    *out = value_of(context, symbol);
    return true;
  }
  int64_t left, right;
  return mf_dim_evaluate(symbol->left, value_of, context, &left) &&
         mf_dim_evaluate(symbol->right, value_of, context, &right) &&
         mf_symbol_apply(symbol->kind, left, right, out);
}

bool mf_dim_evaluate(mf_dim d, symbol_values value_of, void *context, int64_t *out) {
  if (mf_dim_is_unknown(d)) return false;
  int64_t total = d.constant;
  for (int i = 0; d.poly && i < d.poly->count; i++) {
    const mf_monomial *term = &d.poly->terms[i];
    int64_t product = term->coefficient, factor;
    for (int j = 0; j < term->degree; j++)
      if (!evaluate_symbol(term->symbols[j], value_of, context, &factor) ||
          __builtin_mul_overflow(product, factor, &product))
        return false;
    if (__builtin_add_overflow(total, product, &total)) return false;
  }
  *out = total;
  return true;
}

typedef struct {
  symbol_values value_of;
  void *context;
  bool open; /* a symbol had no value */
} partial_values;

static int64_t value_if_any(void *context, const mf_symbol *symbol) {
  partial_values *values = context;
  int64_t value = values->value_of(values->context, symbol);
  values->open |= value < 0;
  return value < 0 ? 1 : value;
}

bool mf_sizes_allow(const mf_sizes *sizes, symbol_values value_of, void *context) {
  MF_EACH (lesson, &sizes->lessons) {
    partial_values values = {value_of, context, false};
    const mf_belief *belief = &lesson->about->belief;
    mf_dim about = {0, &lesson->about->poly};
    int64_t value, replacement;
    if (!mf_dim_evaluate(about, value_if_any, &values, &value) || values.open) continue;
    if (value < belief->bounds.low || value > belief->bounds.high) return false;
    if (belief->replaced && mf_dim_evaluate(belief->value, value_if_any, &values, &replacement) &&
        !values.open && value != replacement)
      return false;
  }
  return true;
}

static const char *symbol_text(mf_arena *arena, const mf_symbol *symbol) {
  static const char *const functions[] = {
      [MF_SYMBOL_MIN] = "min", [MF_SYMBOL_QUOTIENT] = "div", [MF_SYMBOL_BROADCAST] = "broadcast"};
  if (symbol->name) return symbol->name;
  if (symbol->kind == MF_SYMBOL_FREE) return mf_arena_printf(arena, "?%d", symbol->id);
  return mf_arena_printf(arena, "%s(%s, %s)", functions[symbol->kind], mf_dim_text(arena, symbol->left),
                         mf_dim_text(arena, symbol->right));
}

/* NULL in, or without memory, gives NULL. */
static const char *append_term(mf_arena *arena, const char *text, const mf_monomial *term) {
  if (!text) return NULL;
  bool negative = term->coefficient < 0;
  uint64_t size = negative ? -(uint64_t)term->coefficient : (uint64_t)term->coefficient;
  const char *joint = *text ? (negative ? " - " : " + ") : (negative ? "-" : "");
  if (size != 1 || term->degree == 0) {
    text = mf_arena_printf(arena, "%s%s%" PRIu64, text, joint, size);
    joint = "*";
  }
  for (int i = 0; text && i < term->degree; i++, joint = "*") {
    const char *name = symbol_text(arena, term->symbols[i]);
    text = name ? mf_arena_printf(arena, "%s%s%s", text, joint, name) : NULL;
  }
  return text;
}

const char *mf_dim_text(mf_arena *arena, mf_dim d) {
  if (mf_dim_is_unknown(d)) return "?";
  const char *text = "";
  for (int i = 0; d.poly && i < d.poly->count; i++) text = append_term(arena, text, &d.poly->terms[i]);
  if (d.constant || !d.poly) text = append_term(arena, text, &(mf_monomial){.coefficient = d.constant});
  return text ? text : "?";
}
