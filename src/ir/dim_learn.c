/* Lessons about sizes: taking them, applying them and forgetting them. */
#include "ir/dim_learn.h"
#include "ir/dim_table.h"

/* ---- The record ---- */

/* The belief about a polynomial, ready to be changed; NULL without memory. */
static mf_belief *revise(mf_sizes *sizes, mf_dim about) {
  mf_poly_record *record = mf_poly_record_of(about);
  sizes->revision++;
  return MF_PUSH(sizes->arena, &sizes->lessons, (mf_lesson){record, record->belief}) ? &record->belief : NULL;
}

static bool taught_equality(const mf_lesson *lesson) {
  const mf_belief *now = &lesson->about->belief;
  return now->replaced != lesson->before.replaced || now->whole != lesson->before.whole;
}

mf_sizes_mark mf_sizes_now(const mf_sizes *sizes) {
  return (mf_sizes_mark){sizes->lessons.count, sizes->symbol_count, sizes->frozen};
}

mf_sizes_mark mf_sizes_suppose(mf_sizes *sizes) {
  mf_sizes_mark mark = mf_sizes_now(sizes);
  sizes->frozen = sizes->symbol_count;
  return mark;
}

void mf_sizes_forget(mf_sizes *sizes, mf_sizes_mark since) {
  while (sizes->lessons.count > since.lessons) {
    const mf_lesson *lesson = &sizes->lessons.items[--sizes->lessons.count];
    sizes->epoch += taught_equality(lesson);
    sizes->revision++;
    lesson->about->belief = lesson->before;
  }
  sizes->frozen = since.frozen;
}

void mf_sizes_restart(mf_sizes *sizes) {
  mf_sizes_forget(sizes, (mf_sizes_mark){0});
  sizes->given = sizes->symbol_count;
}

bool mf_sizes_have_equalities(const mf_sizes *sizes) { return sizes->epoch != 0; }

static bool symbol_is_newer(const mf_symbol *symbol, mf_sizes_mark than) {
  if (symbol->id < than.symbols) return false;
  return symbol->kind == MF_SYMBOL_FREE || mf_dim_is_newer(symbol->left, than) ||
         mf_dim_is_newer(symbol->right, than);
}

bool mf_dim_is_newer(mf_dim d, mf_sizes_mark than) {
  MF_EACH_SYMBOL (symbol, d)
    if (symbol_is_newer(symbol, than)) return true;
  return false;
}

bool mf_sizes_learnt_of_past(const mf_sizes *sizes, mf_sizes_mark since) {
  /* A bound settles minima and unknown sizes; while each size is a polynomial of the inputs', there are none.
   */
  bool bounds_matter = sizes->derived.entries || since.symbols > sizes->given;
  for (int i = since.lessons; i < sizes->lessons.count; i++) {
    const mf_lesson *lesson = &sizes->lessons.items[i];
    if (mf_dim_is_newer((mf_dim){0, &lesson->about->poly}, since)) continue;
    if (bounds_matter || taught_equality(lesson)) return true;
  }
  return false;
}

/* ---- Resolving. A size whose replacements run too deep is left as it is, which is still true. */

enum { RESOLVE_STEPS = 256 };

static mf_dim resolve(mf_sizes *sizes, mf_dim d, int *steps);

static mf_dim resolve_symbol(mf_sizes *sizes, const mf_symbol *symbol, int *steps) {
  const mf_belief *belief = mf_belief_of(symbol);
  if (belief->replaced) return resolve(sizes, belief->value, steps);
  mf_dim left = resolve(sizes, symbol->left, steps), right = resolve(sizes, symbol->right, steps);
  if (mf_dim_equal(left, symbol->left) && mf_dim_equal(right, symbol->right))
    return mf_dim_of_symbol(sizes, symbol);
  switch (symbol->kind) {
  case MF_SYMBOL_MIN: return mf_dim_min(sizes, left, right);
  case MF_SYMBOL_QUOTIENT: return mf_dim_floor_divide(sizes, left, right);
  default: return mf_dim_broadcast(sizes, left, right);
  }
}

static mf_dim resolve_term(mf_sizes *sizes, const mf_monomial *term, int *steps) {
  int64_t coefficient = term->coefficient;
  mf_dim product = mf_dim_of(1);
  for (int i = 0; i < term->degree; i++) {
    const mf_symbol *symbol = term->symbols[i];
    bool cancels = mf_belief_of(symbol)->whole && coefficient % symbol->right.constant == 0;
    if (cancels) coefficient /= symbol->right.constant;
    mf_dim factor = cancels ? resolve(sizes, symbol->left, steps) : resolve_symbol(sizes, symbol, steps);
    product = mf_dim_expand(sizes, product, factor);
  }
  return mf_dim_expand(sizes, product, mf_dim_of(coefficient));
}

static inline bool is_settled(const mf_sizes *sizes, mf_dim d) {
  return !d.poly || mf_dim_is_unknown(d) || mf_poly_record_of(d)->settled_at == sizes->epoch;
}

static mf_dim resolve(mf_sizes *sizes, mf_dim d, int *steps) {
  if (is_settled(sizes, d) || --*steps < 0 || sizes->resolving == RESOLVE_STEPS) return d;
  sizes->resolving++;
  mf_dim total = mf_dim_of(d.constant);
  for (int i = 0; i < d.poly->count; i++)
    total = mf_dim_add(sizes, total, resolve_term(sizes, &d.poly->terms[i], steps));
  sizes->resolving--;
  if (mf_dim_is_unknown(total)) return d;
  if (mf_dim_equal(total, d)) mf_poly_record_of(d)->settled_at = sizes->epoch;
  return total;
}

mf_dim mf_dim_resolve(mf_sizes *sizes, mf_dim d) {
  return is_settled(sizes, d) ? d : resolve(sizes, d, &(int){RESOLVE_STEPS});
}

/* ---- Bounds ---- */

static void learn_bounds(mf_sizes *sizes, const mf_symbol *symbol, int64_t low, int64_t high) {
  mf_dim d = mf_dim_of_symbol(sizes, symbol);
  mf_bounds known = mf_dim_bounds(d);
  mf_belief *belief = low > known.low || high < known.high ? revise(sizes, d) : NULL;
  if (!belief) return;
  if (low > known.low) belief->bounds.low = low;
  if (high < known.high) belief->bounds.high = high;
  if (symbol->kind == MF_SYMBOL_QUOTIENT && low > known.low && mf_dim_is_fixed(symbol->right))
    mf_sizes_learn_at_most(sizes, mf_dim_expand(sizes, mf_dim_of(low), symbol->right), symbol->left);
}

/* What d >= 0 says of d's symbols. */
static void bound_symbols(mf_sizes *sizes, mf_dim d) {
  const mf_monomial *terms = d.poly->terms;
  if (d.poly->count == 1 && terms->coefficient > 0 && d.constant < 0) {
    int64_t low = terms->degree > 1 ? 1 : (-d.constant - 1) / terms->coefficient + 1;
    for (int i = 0; i < terms->degree; i++) learn_bounds(sizes, terms->symbols[i], low, MF_UNBOUNDED);
  }
  for (int i = 0; i < d.poly->count; i++)
    if (terms[i].coefficient > 0) return;
  for (int i = 0; i < d.poly->count && d.constant >= 0; i++)
    if (terms[i].degree == 1) learn_bounds(sizes, terms[i].symbols[0], 0, d.constant / -terms[i].coefficient);
}

void mf_sizes_learn_at_most(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_at_most(sizes, a, b) != MF_UNKNOWN) return;
  mf_dim room = mf_dim_resolve(sizes, mf_dim_sub(sizes, b, a));
  if (!room.poly || mf_dim_is_unknown(room) || room.constant == INT64_MIN) return;
  bound_symbols(sizes, room);
  mf_belief *belief = mf_dim_bounds(room).low < 0 ? revise(sizes, room) : NULL;
  if (belief) belief->bounds.low = -room.constant;
}

/* ---- Equalities ---- */

static bool is_given(const mf_sizes *sizes, const mf_symbol *symbol) {
  return symbol->kind == MF_SYMBOL_FREE && symbol->id < sizes->given;
}

/* An input's size gives way only to other inputs' sizes, and any other to those and to older symbols. */
static bool may_replace(mf_sizes *sizes, const mf_symbol *symbol, mf_dim value) {
  if (symbol->kind == MF_SYMBOL_FREE && symbol->id < sizes->frozen) return false;
  MF_EACH_SYMBOL (other, value) {
    if (other == symbol) return false;
    if (!is_given(sizes, other) && (is_given(sizes, symbol) || other->id > symbol->id)) return false;
  }
  /* total = past + seq, and never past = total - seq. */
  bool must_stay_plain = is_given(sizes, symbol) || symbol->kind == MF_SYMBOL_BROADCAST;
  return !must_stay_plain || mf_dim_at_least(sizes, value, 0);
}

static void replace(mf_sizes *sizes, const mf_symbol *symbol, mf_dim value) {
  mf_dim old = mf_dim_of_symbol(sizes, symbol);
  mf_bounds known = mf_dim_bounds(old);
  mf_belief *belief = revise(sizes, old);
  if (!belief) return;
  belief->replaced = true;
  belief->value = value;
  sizes->epoch++;
  mf_sizes_learn_at_most(sizes, mf_dim_of(known.low), value);
  if (known.high != MF_UNBOUNDED) mf_sizes_learn_at_most(sizes, value, mf_dim_of(known.high));
  if (symbol->kind != MF_SYMBOL_MIN) return;
  mf_sizes_learn_at_most(sizes, value, symbol->left);
  mf_sizes_learn_at_most(sizes, value, symbol->right);
}

/* `zero` without the symbols that all its terms have and that cannot be 0. */
static mf_dim cancel_factors(mf_sizes *sizes, mf_dim zero) {
  if (zero.constant) return zero;
  const mf_monomial *last = &zero.poly->terms[zero.poly->count - 1];
  for (int i = 0; i < last->degree; i++) {
    mf_dim factor = mf_dim_of_symbol(sizes, last->symbols[i]);
    if (mf_dim_at_least(sizes, factor, 1)) mf_dim_divide(sizes, zero, factor, &zero);
  }
  return zero;
}

/* A broadcast that is not 0 is at least as large as its operands. So where a product of broadcasts equals one
 * of their operands, and is not 0, each broadcast is its operand. */
static bool learn_from_broadcasts(mf_sizes *sizes, const mf_monomial *wide, const mf_monomial *narrow) {
  if (wide->degree != narrow->degree || wide->coefficient != -narrow->coefficient) return false;
  const mf_symbol *partners[MF_MAX_DEGREE] = {0};
  for (int i = 0; i < narrow->degree; i++) {
    int at = 0;
    while (at < wide->degree &&
           (partners[at] || !mf_symbol_is_broadcast_of(wide->symbols[at], narrow->symbols[i])))
      at++;
    if (at == wide->degree || !mf_dim_at_least(sizes, mf_dim_of_symbol(sizes, narrow->symbols[i]), 1))
      return false;
    partners[at] = narrow->symbols[i];
  }
  for (int at = 0; at < wide->degree; at++)
    mf_sizes_learn_equal(sizes, mf_dim_of_symbol(sizes, wide->symbols[at]),
                         mf_dim_of_symbol(sizes, partners[at]));
  return true;
}

void mf_sizes_learn_equal(mf_sizes *sizes, mf_dim a, mf_dim b) {
  mf_dim zero = mf_dim_resolve(sizes, mf_dim_sub(sizes, a, b));
  if (!zero.poly || mf_dim_is_unknown(zero)) return;
  zero = cancel_factors(sizes, zero);
  const mf_monomial *terms = zero.poly ? zero.poly->terms : NULL;
  if (terms && zero.poly->count == 2 && !zero.constant && terms->degree > 1 &&
      (learn_from_broadcasts(sizes, terms, terms + 1) || learn_from_broadcasts(sizes, terms + 1, terms)))
    return;
  /* From the back: the terms of degree 1, newest first. */
  for (int i = zero.poly ? zero.poly->count - 1 : -1; i >= 0 && zero.poly->terms[i].degree == 1; i--) {
    const mf_monomial *term = &zero.poly->terms[i];
    mf_dim rest = mf_dim_sub(sizes, mf_dim_of_term(sizes, term, term->coefficient), zero), value;
    if (mf_dim_divide(sizes, rest, mf_dim_of(term->coefficient), &value) &&
        may_replace(sizes, term->symbols[0], value)) {
      replace(sizes, term->symbols[0], value);
      return;
    }
  }
}

void mf_sizes_learn_multiple(mf_sizes *sizes, mf_dim a, int64_t divisor) {
  mf_dim quotient = mf_dim_floor_divide(sizes, a, mf_dim_of(divisor));
  mf_dim remainder = mf_dim_sub(sizes, a, mf_dim_mul(sizes, quotient, mf_dim_of(divisor)));
  /* Looks for the quotient q = x / n of which the remainder is a multiple of x - n*q. */
  for (int i = 0; remainder.poly && i < remainder.poly->count; i++) {
    const mf_symbol *symbol = remainder.poly->terms[i].symbols[0];
    if (symbol->kind != MF_SYMBOL_QUOTIENT || symbol->right.poly) continue;
    mf_dim own = mf_dim_of_symbol(sizes, symbol), times;
    mf_dim own_remainder = mf_dim_sub(sizes, symbol->left, mf_dim_expand(sizes, own, symbol->right));
    if (!mf_dim_divide(sizes, remainder, own_remainder, &times) || times.poly) continue;
    mf_belief *belief = revise(sizes, own);
    if (belief) belief->whole = true;
    sizes->epoch++;
    return;
  }
}
