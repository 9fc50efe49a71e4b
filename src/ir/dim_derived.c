/* Sizes that are no polynomials: minima, rounded quotients and broadcasts. Each is brought to one form before
 * it becomes a symbol, so that different spellings of a size meet. */
#include "ir/dim_learn.h"
#include "ir/dim_table.h"

static int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

static int64_t floor_remainder(int64_t a, int64_t positive) {
  return a % positive + (a % positive < 0 ? positive : 0);
}

bool mf_symbol_apply(mf_symbol_kind kind, int64_t left, int64_t right, int64_t *out) {
  switch (kind) {
  case MF_SYMBOL_MIN: *out = left < right ? left : right; return true;
  case MF_SYMBOL_BROADCAST: *out = left == 1 ? right : left; return left == 1 || right == 1 || left == right;
  case MF_SYMBOL_QUOTIENT:
    if (right == 0 || (left == INT64_MIN && right == -1)) return false;
    *out = floor_quotient(left, right);
    return true;
  default: return false;
  }
}

static mf_dim derive(mf_sizes *sizes, mf_symbol_kind kind, mf_dim left, mf_dim right) {
  return mf_dim_resolve(sizes, mf_dim_derive(sizes, kind, left, right));
}

static mf_dim positive_terms(mf_sizes *sizes, mf_dim d) {
  mf_dim total = mf_dim_of(d.constant > 0 ? d.constant : 0);
  for (int i = 0; d.poly && i < d.poly->count; i++) {
    const mf_monomial *term = &d.poly->terms[i];
    if (term->coefficient > 0)
      total = mf_dim_add(sizes, total, mf_dim_of_term(sizes, term, term->coefficient));
  }
  return total;
}

mf_dim mf_dim_min(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_at_most(sizes, a, b) == MF_YES) return a;
  if (mf_dim_at_most(sizes, b, a) == MF_YES) return b;
  /* Without what the two have in common, neither has a negative term. */
  mf_dim difference = mf_dim_sub(sizes, a, b);
  if (mf_dim_is_unknown(difference)) return difference;
  mf_dim only_a = positive_terms(sizes, difference), only_b = mf_dim_sub(sizes, only_a, difference);
  return mf_dim_add(sizes, mf_dim_sub(sizes, a, only_a), derive(sizes, MF_SYMBOL_MIN, only_a, only_b));
}

mf_dim mf_dim_max(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_at_most(sizes, b, a) == MF_YES) return a;
  if (mf_dim_at_most(sizes, a, b) == MF_YES) return b;
  return mf_dim_sub(sizes, mf_dim_add(sizes, a, b), mf_dim_min(sizes, a, b));
}

/* `rest` has coefficients from 0 to divisor - 1, which have no factor in common with the divisor. */
static mf_dim divide_rest(mf_sizes *sizes, mf_dim rest, int64_t divisor) {
  if (mf_dim_is_unknown(rest)) return rest;
  if (mf_dim_bounds(rest).high < divisor) return mf_dim_of(0);
  const mf_symbol *inner = mf_dim_lone_symbol(rest);
  if (!inner || inner->kind != MF_SYMBOL_QUOTIENT || !mf_dim_is_fixed(inner->right))
    return derive(sizes, MF_SYMBOL_QUOTIENT, rest, mf_dim_of(divisor));
  /* (x / m + k) / n is (x + k*m) / (m*n). */
  mf_dim shifted = mf_dim_add(sizes, inner->left, mf_dim_mul(sizes, mf_dim_of(rest.constant), inner->right));
  return mf_dim_floor_divide(sizes, shifted, mf_dim_mul(sizes, inner->right, mf_dim_of(divisor)));
}

/* Whether -a leaves smaller coefficients than a, when both are divided. The first that differs decides. */
static bool is_simpler_negated(mf_dim a, int64_t divisor) {
  for (int i = 0; i < a.poly->count; i++) {
    int64_t left_over = floor_remainder(a.poly->terms[i].coefficient, divisor);
    if (left_over && left_over != divisor - left_over) return left_over > divisor - left_over;
  }
  return false;
}

static mf_dim divide_by_number(mf_sizes *sizes, mf_dim a, int64_t divisor) {
  /* x / n is -((n - 1 - x) / n), so padding to a multiple reads as such. */
  if (is_simpler_negated(a, divisor)) {
    mf_dim negated = mf_dim_sub(sizes, mf_dim_of(divisor - 1), a);
    return mf_dim_sub(sizes, mf_dim_of(0), mf_dim_floor_divide(sizes, negated, mf_dim_of(divisor)));
  }
  int64_t common = mf_dim_content(a, divisor);
  mf_dim whole = mf_dim_of(floor_quotient(a.constant, divisor));
  mf_dim rest = mf_dim_of(floor_remainder(a.constant, divisor) / common);
  for (int i = 0; i < a.poly->count; i++) {
    const mf_monomial *term = &a.poly->terms[i];
    int64_t times = floor_quotient(term->coefficient, divisor);
    int64_t left_over = floor_remainder(term->coefficient, divisor) / common;
    whole = mf_dim_add(sizes, whole, mf_dim_of_term(sizes, term, times));
    rest = mf_dim_add(sizes, rest, mf_dim_of_term(sizes, term, left_over));
  }
  return mf_dim_add(sizes, whole, divide_rest(sizes, rest, divisor / common));
}

mf_dim mf_dim_floor_divide(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_is_unknown(a) || mf_dim_is_unknown(b)) return mf_dim_unknown();
  int64_t number;
  if (!a.poly && !b.poly)
    return mf_symbol_apply(MF_SYMBOL_QUOTIENT, a.constant, b.constant, &number) ? mf_dim_of(number)
                                                                                : mf_dim_unknown();
  if (!b.poly) return b.constant > 0 ? divide_by_number(sizes, a, b.constant) : mf_dim_unknown();
  mf_dim quotient;
  if (mf_dim_divide(sizes, a, b, &quotient)) return quotient;
  if (!mf_dim_at_least(sizes, a, 0) || !mf_dim_at_least(sizes, b, 0)) return mf_dim_unknown();
  return derive(sizes, MF_SYMBOL_QUOTIENT, a, b);
}

mf_dim mf_dim_broadcast(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_equal(a, b) || mf_dim_is(b, 1)) return a;
  if (mf_dim_is(a, 1)) return b;
  if (!a.poly || !b.poly) return a.poly ? b : a;
  bool a_stands = mf_dim_one_forces_one(sizes, a, b), b_stands = mf_dim_one_forces_one(sizes, b, a);
  if (a_stands && b_stands) return mf_poly_record_of(b)->weight < mf_poly_record_of(a)->weight ? b : a;
  if (a_stands || b_stands) return a_stands ? a : b;
  return derive(sizes, MF_SYMBOL_BROADCAST, a, b);
}

bool mf_symbol_is_broadcast_of(const mf_symbol *wide, const mf_symbol *narrow) {
  if (!wide || wide == narrow) return wide;
  return wide->kind == MF_SYMBOL_BROADCAST &&
         ((!wide->left.constant && mf_symbol_is_broadcast_of(mf_dim_lone_symbol(wide->left), narrow)) ||
          (!wide->right.constant && mf_symbol_is_broadcast_of(mf_dim_lone_symbol(wide->right), narrow)));
}
