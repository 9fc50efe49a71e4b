/* Proofs about sizes: their bounds, their order, and what follows from one of them being 1. */
#include "base/integers.h"
#include "ir/dim_table.h"

/* ---- Bounds. Sums and products of non-negative numbers stop at MF_UNBOUNDED. */

static int64_t capped_sum(int64_t a, int64_t b) {
  return __builtin_add_overflow(a, b, &a) ? MF_UNBOUNDED : a;
}
static int64_t capped_product(int64_t a, int64_t b) {
  return __builtin_mul_overflow(a, b, &a) ? MF_UNBOUNDED : a;
}
static int64_t magnitude(int64_t n) { return n == INT64_MIN ? MF_UNBOUNDED : n < 0 ? -n : n; }

static mf_bounds symbol_bounds(const mf_symbol *symbol) {
  mf_bounds own = {0, MF_UNBOUNDED}, learnt = mf_belief_of(symbol)->bounds;
  if (symbol->kind != MF_SYMBOL_FREE) {
    mf_bounds left = mf_dim_bounds(symbol->left), right = mf_dim_bounds(symbol->right);
    own.low = mf_min(left.low, right.low);
    own.high = symbol->kind == MF_SYMBOL_MIN ? mf_min(left.high, right.high) : mf_max(left.high, right.high);
    if (symbol->kind == MF_SYMBOL_QUOTIENT) {
      own.low = right.high == MF_UNBOUNDED ? 0 : left.low / mf_max(right.high, 1);
      own.high = left.high == MF_UNBOUNDED ? MF_UNBOUNDED : left.high / mf_max(right.low, 1);
    }
  }
  return (mf_bounds){mf_max(0, mf_max(own.low, learnt.low)), mf_max(0, mf_min(own.high, learnt.high))};
}

static void add_bounds(mf_bounds *total, mf_bounds more) {
  *total = (mf_bounds){capped_sum(total->low, more.low), capped_sum(total->high, more.high)};
}

mf_bounds mf_dim_bounds(mf_dim d) {
  if (!d.poly) return (mf_bounds){d.constant, d.constant};
  if (mf_dim_is_unknown(d)) return (mf_bounds){-MF_UNBOUNDED, MF_UNBOUNDED};
  mf_bounds gain = {0, 0}, loss = {0, 0};
  add_bounds(d.constant > 0 ? &gain : &loss, (mf_bounds){magnitude(d.constant), magnitude(d.constant)});
  for (int i = 0; i < d.poly->count; i++) {
    const mf_monomial *term = &d.poly->terms[i];
    mf_bounds product = {magnitude(term->coefficient), magnitude(term->coefficient)};
    for (int j = 0; j < term->degree; j++) {
      mf_bounds factor = symbol_bounds(term->symbols[j]);
      product =
          (mf_bounds){capped_product(product.low, factor.low), capped_product(product.high, factor.high)};
    }
    add_bounds(term->coefficient > 0 ? &gain : &loss, product);
  }
  mf_bounds bounds = {loss.high == MF_UNBOUNDED ? -MF_UNBOUNDED : gain.low - loss.high,
                      gain.high == MF_UNBOUNDED ? MF_UNBOUNDED : gain.high - loss.low};
  int64_t learnt = mf_poly_record_of(d)->belief.bounds.low;
  if (learnt != -MF_UNBOUNDED && !__builtin_add_overflow(learnt, d.constant, &learnt))
    bounds.low = mf_max(bounds.low, learnt);
  return bounds;
}

/* ---- Order ---- */

/* A proof's budget, in the weight of the polynomials that it opens. */
enum { PROOF_EFFORT = 96 };

/* A term of that sign which is one minimum, or one quotient by a number. */
static const mf_monomial *derived_term(mf_dim d, bool positive) {
  for (int i = d.poly->count - 1; i >= 0 && d.poly->terms[i].degree == 1; i--) {
    const mf_monomial *term = &d.poly->terms[i];
    const mf_symbol *symbol = term->symbols[0];
    bool opens = symbol->kind == MF_SYMBOL_MIN || (symbol->kind == MF_SYMBOL_QUOTIENT && !symbol->right.poly);
    if (opens && (term->coefficient > 0) == positive) return term;
  }
  return NULL;
}

/* Where bounds do not show it, opens the derived symbols one by one. */
static bool never_negative(mf_sizes *sizes, mf_dim d, int *effort) {
  mf_bounds bounds = mf_dim_bounds(d);
  if (bounds.low >= 0) return true;
  if (bounds.high < 0 || mf_dim_is_unknown(d) || (*effort -= mf_poly_record_of(d)->weight) < 0) return false;
  const mf_monomial *term = derived_term(d, true);
  if (!term) term = derived_term(d, false);
  if (!term) return false;
  const mf_symbol *symbol = term->symbols[0];
  mf_dim times = mf_dim_of(term->coefficient);
  mf_dim rest = mf_dim_sub(sizes, d, mf_dim_of_term(sizes, term, term->coefficient));
  if (symbol->kind == MF_SYMBOL_QUOTIENT) { /* x - (n - 1) <= n * (x / n) <= x, and d > -1 is enough */
    mf_dim slack = mf_dim_of(symbol->right.constant - 1);
    mf_dim multiple = term->coefficient > 0 ? mf_dim_sub(sizes, symbol->left, slack) : symbol->left;
    mf_dim scaled = mf_dim_add(sizes, mf_dim_expand(sizes, rest, symbol->right), slack);
    return never_negative(sizes, mf_dim_add(sizes, scaled, mf_dim_expand(sizes, times, multiple)), effort);
  }
  /* An added minimum may be either operand; a subtracted one is at most each. */
  bool with_left =
      never_negative(sizes, mf_dim_add(sizes, rest, mf_dim_expand(sizes, times, symbol->left)), effort);
  if (with_left != (term->coefficient > 0)) return with_left;
  return never_negative(sizes, mf_dim_add(sizes, rest, mf_dim_expand(sizes, times, symbol->right)), effort);
}

/* Whether its bounds are all that can be proved of the size beside a number. */
static bool has_only_bounds(mf_dim d) {
  const mf_symbol *lone = mf_dim_lone_symbol(d);
  return lone && (lone->kind == MF_SYMBOL_FREE || lone->kind == MF_SYMBOL_BROADCAST);
}

static mf_answer prove_at_most(mf_sizes *sizes, mf_dim a, mf_dim b) {
  mf_bounds left = mf_dim_bounds(a), right = mf_dim_bounds(b);
  if (left.high != MF_UNBOUNDED && right.low != -MF_UNBOUNDED && left.high <= right.low) return MF_YES;
  if (right.high < left.low && left.low != -MF_UNBOUNDED) return MF_NO;
  if (has_only_bounds(a.poly ? a : b) && (!a.poly || !b.poly)) return MF_UNKNOWN;
  if (never_negative(sizes, mf_dim_sub(sizes, b, a), &(int){PROOF_EFFORT})) return MF_YES;
  mf_dim excess = mf_dim_sub(sizes, mf_dim_sub(sizes, a, b), mf_dim_of(1));
  return never_negative(sizes, excess, &(int){PROOF_EFFORT}) ? MF_NO : MF_UNKNOWN;
}

mf_answer mf_dim_at_most(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_is_unknown(a) || mf_dim_is_unknown(b)) return MF_UNKNOWN;
  if (a.poly == b.poly) return a.constant <= b.constant ? MF_YES : MF_NO;
  mf_comparison_made *slot = &sizes->comparisons[mf_reckoning_slot(a, b)];
  if (slot->revision != sizes->revision || !mf_dim_equal(slot->a, a) || !mf_dim_equal(slot->b, b)) {
    mf_answer answer = prove_at_most(sizes, a, b);
    *slot = (mf_comparison_made){a, b, sizes->revision, answer};
  }
  return slot->answer;
}

mf_answer mf_dim_same(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_is_unknown(a) || mf_dim_is_unknown(b)) return MF_UNKNOWN;
  if (a.poly == b.poly) return a.constant == b.constant ? MF_YES : MF_NO;
  mf_answer below = mf_dim_at_most(sizes, a, b), above = mf_dim_at_most(sizes, b, a);
  if (below == MF_NO || above == MF_NO) return MF_NO;
  if (below == MF_YES && above == MF_YES) return MF_YES;
  mf_dim difference = mf_dim_sub(sizes, a, b);
  int64_t step = mf_dim_content(difference, 0);
  return step > 1 && difference.constant % step ? MF_NO : MF_UNKNOWN;
}

/* ---- Supposing that a size is 1 ---- */

enum { MAX_SUPPOSED = 32 };

typedef struct {
  int count;
  struct {
    const mf_poly *poly;
    int64_t value;
  } known[MAX_SUPPOSED];
} supposition;

static void suppose(supposition *all, mf_dim d, int64_t value);

static void suppose_symbol(supposition *all, const mf_symbol *symbol, int64_t value) {
  if (symbol->kind == MF_SYMBOL_BROADCAST && value == 1) {
    suppose(all, symbol->left, 1);
    suppose(all, symbol->right, 1);
  } else if (symbol->kind == MF_SYMBOL_MIN) {
    if (mf_dim_bounds(symbol->right).low > value) suppose(all, symbol->left, value);
    if (mf_dim_bounds(symbol->left).low > value) suppose(all, symbol->right, value);
  }
}

/* Notes that d has this value, and what that says of its symbols. */
static void suppose(supposition *all, mf_dim d, int64_t value) {
  if (!d.poly || all->count == MAX_SUPPOSED || __builtin_sub_overflow(value, d.constant, &value)) return;
  all->known[all->count].poly = d.poly;
  all->known[all->count++].value = value;
  const mf_symbol *lone = mf_dim_lone_symbol(d);
  if (lone) {
    suppose_symbol(all, lone, value);
    return;
  }
  const mf_monomial *terms = d.poly->terms;
  if (d.poly->count == 1 && terms->coefficient == value) {
    for (int i = 0; i < terms->degree; i++) suppose(all, mf_dim_of_symbol(NULL, terms->symbols[i]), 1);
    return;
  }
  /* A sum that is as small as its symbols allow has each of them at its least. */
  int64_t floor = 0;
  for (int i = 0; i < d.poly->count; i++) {
    if (terms[i].degree > 1 || terms[i].coefficient < 0) return;
    floor = capped_sum(floor, capped_product(terms[i].coefficient, symbol_bounds(terms[i].symbols[0]).low));
  }
  for (int i = 0; floor == value && i < d.poly->count; i++)
    suppose(all, mf_dim_of_symbol(NULL, terms[i].symbols[0]), symbol_bounds(terms[i].symbols[0]).low);
}

static bool supposed_value(const supposition *all, mf_dim d, int64_t *out) {
  *out = d.constant;
  for (int i = 0; i < all->count; i++)
    if (all->known[i].poly == d.poly) return !__builtin_add_overflow(*out, all->known[i].value, out);
  const mf_symbol *lone = mf_dim_lone_symbol(d);
  if (lone) {
    int64_t left, right, value;
    return lone->kind != MF_SYMBOL_FREE && supposed_value(all, lone->left, &left) &&
           supposed_value(all, lone->right, &right) && mf_symbol_apply(lone->kind, left, right, &value) &&
           !__builtin_add_overflow(*out, value, out);
  }
  for (int i = 0; d.poly && i < d.poly->count; i++) {
    const mf_monomial *term = &d.poly->terms[i];
    int64_t product = term->coefficient, factor;
    for (int j = 0; j < term->degree; j++)
      if (!supposed_value(all, mf_dim_of_symbol(NULL, term->symbols[j]), &factor) ||
          __builtin_mul_overflow(product, factor, &product))
        return false;
    if (__builtin_add_overflow(*out, product, out)) return false;
  }
  return true;
}

bool mf_dim_one_forces_one(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (mf_dim_same(sizes, a, mf_dim_of(1)) == MF_NO) return true;
  if (mf_dim_is_unknown(a) || mf_dim_is_unknown(b)) return false;
  supposition all;
  all.count = 0;
  suppose(&all, a, 1);
  int64_t value;
  return supposed_value(&all, b, &value) && value == 1;
}
