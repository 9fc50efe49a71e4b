/* Symbols, interned polynomials, and their sums, products and exact quotients. */
#include "base/integers.h"
#include "ir/dim_learn.h"
#include "ir/dim_table.h"

#include <string.h>

/* Sizes of real models stay far below these, which keep each operation on a size quick. */
enum { MAX_TERMS = 24, MAX_WEIGHT = 48 };

/* Without padding, and with unused symbols NULL, so that its bytes are a key. */
typedef struct {
  int64_t coefficient, degree;
  const mf_symbol *symbols[MF_MAX_DEGREE];
} term;

/* A polynomial in the making: higher degrees first, then lower ids; the constant is a term of degree 0. */
typedef struct {
  int count;
  bool failed;
  term terms[MAX_TERMS];
} sum;

static const mf_poly unknown = {0};

mf_dim mf_dim_unknown(void) { return (mf_dim){0, &unknown}; }

mf_sizes *mf_sizes_new(mf_arena *arena) {
  mf_sizes *sizes = MF_NEW(arena, mf_sizes, 1);
  if (sizes) sizes->arena = arena;
  return sizes;
}

/* ---- Sums ---- */

static int compare_terms(const term *a, const term *b) {
  if (a->degree != b->degree) return a->degree > b->degree ? -1 : 1;
  for (int i = 0; i < a->degree; i++)
    if (a->symbols[i] != b->symbols[i]) return a->symbols[i]->id - b->symbols[i]->id;
  return 0;
}

static void clear(sum *total) {
  total->count = 0;
  total->failed = false;
}

static void add_term(sum *total, const term *added) {
  if (added->coefficient == 0) return;
  int at = 0, order = 1;
  while (at < total->count && (order = compare_terms(&total->terms[at], added)) < 0) at++;
  term *place = total->terms + at;
  if (order == 0) {
    total->failed |= __builtin_add_overflow(place->coefficient, added->coefficient, &place->coefficient);
    if (place->coefficient == 0) memmove(place, place + 1, (size_t)(--total->count - at) * sizeof *place);
  } else if (total->count == MAX_TERMS) {
    total->failed = true;
  } else {
    memmove(place + 1, place, (size_t)(total->count++ - at) * sizeof *place);
    *place = *added;
  }
}

static void add_product(sum *total, const term *a, const term *b) {
  term product = {.degree = a->degree + b->degree};
  total->failed |= product.degree > MF_MAX_DEGREE ||
                   __builtin_mul_overflow(a->coefficient, b->coefficient, &product.coefficient);
  if (total->failed) return;
  for (int i = 0, j = 0; i + j < product.degree;) {
    bool from_a = j == b->degree || (i < a->degree && a->symbols[i]->id < b->symbols[j]->id);
    const mf_symbol **place = &product.symbols[i + j];
    *place = from_a ? a->symbols[i++] : b->symbols[j++];
  }
  add_term(total, &product);
}

static term term_of(const mf_monomial *monomial) {
  term made = {.coefficient = monomial->coefficient, .degree = monomial->degree};
  for (int i = 0; i < monomial->degree; i++) made.symbols[i] = monomial->symbols[i];
  return made;
}

static void add_multiple(sum *total, mf_dim d, const term *factor) {
  total->failed |= mf_dim_is_unknown(d);
  for (int i = 0; d.poly && i < d.poly->count; i++) {
    term next = term_of(&d.poly->terms[i]);
    add_product(total, &next, factor);
  }
  add_product(total, &(term){.coefficient = d.constant}, factor);
}

static void start_with(sum *total, mf_dim d) {
  clear(total);
  add_multiple(total, d, &(term){.coefficient = 1});
}

static mf_poly_record *record_poly(mf_sizes *sizes, const term *terms, int count) {
  mf_poly_record *record = MF_NEW(sizes->arena, mf_poly_record, 1);
  mf_monomial *monomials = MF_NEW(sizes->arena, mf_monomial, count);
  if (!record || !monomials) return NULL;
  *record = (mf_poly_record){.poly = {count, monomials},
                             .serial = ++sizes->poly_count,
                             .belief.bounds = {-MF_UNBOUNDED, MF_UNBOUNDED}};
  for (int i = 0; i < count; i++) {
    const term *from = &terms[i];
    monomials[i] =
        (mf_monomial){from->coefficient, (int)from->degree,
                      mf_arena_copy(sizes->arena, from->symbols, (size_t)from->degree, sizeof(void *))};
    if (!monomials[i].symbols) return NULL;
    for (int j = 0; j < from->degree; j++)
      record->weight += ((const mf_symbol_record *)from->symbols[j])->weight;
  }
  return record;
}

static mf_dim intern(mf_sizes *sizes, const sum *total) {
  if (total->failed) return mf_dim_unknown();
  int count = total->count;
  int64_t constant = count && total->terms[count - 1].degree == 0 ? total->terms[--count].coefficient : 0;
  if (count == 0) return mf_dim_of(constant);
  for (int i = 0; i < count; i++)
    if (total->terms[i].coefficient == INT64_MIN) return mf_dim_unknown(); /* it could not be negated */
  void **slot = mf_map_slot(&sizes->polys, sizes->arena, total->terms, (size_t)count * sizeof(term));
  if (slot && !*slot) *slot = record_poly(sizes, total->terms, count);
  return slot && *slot ? (mf_dim){constant, *slot} : mf_dim_unknown();
}

static mf_dim intern_term(mf_sizes *sizes, term only) {
  sum total;
  clear(&total);
  add_term(&total, &only);
  return intern(sizes, &total);
}

mf_dim mf_dim_of_term(mf_sizes *sizes, const mf_monomial *monomial, int64_t coefficient) {
  term only = term_of(monomial);
  only.coefficient = coefficient;
  return intern_term(sizes, only);
}

/* ---- Symbols ---- */

static mf_symbol_record *symbol_new(mf_sizes *sizes, mf_symbol symbol, int weight) {
  mf_symbol_record *record = MF_NEW(sizes->arena, mf_symbol_record, 1);
  if (!record) return NULL;
  *record = (mf_symbol_record){.symbol = symbol, .weight = weight};
  record->symbol.id = sizes->symbol_count++;
  record->dim = intern_term(sizes, (term){.coefficient = 1, .degree = 1, .symbols = {&record->symbol}});
  return mf_dim_is_unknown(record->dim) ? NULL : record;
}

mf_dim mf_dim_of_symbol(mf_sizes *sizes, const mf_symbol *symbol) {
  (void)sizes;
  return symbol ? ((const mf_symbol_record *)symbol)->dim : mf_dim_unknown();
}

mf_dim mf_dim_as_declared(mf_sizes *sizes, const char *name) {
  /* Some converters give every open size one of these names, and do not mean that they are equal. */
  static const char *const placeholders[] = {"", "?", "*", "-1", "None", "unk", "unknown"};
  for (int i = 0; name && i < MF_COUNT(placeholders); i++)
    if (strcmp(name, placeholders[i]) == 0) return mf_dim_unknown();
  return name ? mf_dim_named(sizes, name) : mf_dim_unknown();
}

mf_dim mf_dim_fresh(mf_sizes *sizes) {
  return mf_dim_of_symbol(sizes, (mf_symbol *)symbol_new(sizes, (mf_symbol){.kind = MF_SYMBOL_FREE}, 1));
}

mf_dim mf_dim_named(mf_sizes *sizes, const char *name) {
  void **slot = mf_map_slot(&sizes->named, sizes->arena, name, strlen(name));
  if (slot && !*slot) {
    const char *kept = mf_arena_string(sizes->arena, name);
    if (kept) *slot = symbol_new(sizes, (mf_symbol){.name = kept}, 1);
  }
  return mf_dim_of_symbol(sizes, slot ? *slot : NULL);
}

static mf_symbol *new_input_symbol(mf_sizes *sizes, const mf_symbol *named, const char *where) {
  if (named && !named->is_input) return (mf_symbol *)named;
  const char *name = named ? mf_arena_printf(sizes->arena, "%s@%s", named->name, where) : NULL;
  return (mf_symbol *)symbol_new(sizes, (mf_symbol){.name = name}, 1);
}

mf_dim mf_dim_of_input(mf_sizes *sizes, mf_input_axis source, mf_dim declared, const char *where) {
  const mf_symbol *named = mf_dim_symbol(declared);
  if (named && !named->name) named = NULL;
  const int key[] = {source.value, source.axis, named ? named->id : -1};
  void **slot = mf_map_slot(&sizes->inputs, sizes->arena, key, sizeof key);
  mf_symbol *made = slot && !*slot ? new_input_symbol(sizes, named, where) : NULL;
  if (made) {
    made->is_input = true;
    made->source = source;
    made->namesake = named;
    *slot = made;
  }
  return mf_dim_of_symbol(sizes, slot ? *slot : NULL);
}

void mf_symbol_drop_name(const mf_symbol *symbol) { ((mf_symbol *)symbol)->namesake = NULL; }

static int weight_of(mf_dim d) { return d.poly ? mf_poly_record_of(d)->weight : 0; }
static int serial_of(mf_dim d) { return d.poly ? mf_poly_record_of(d)->serial : INT32_MAX; }

mf_dim mf_dim_derive(mf_sizes *sizes, mf_symbol_kind kind, mf_dim left, mf_dim right) {
  if (mf_dim_is_unknown(left) || mf_dim_is_unknown(right)) return mf_dim_unknown();
  int weight = 1 + weight_of(left) + weight_of(right);
  if (weight > MAX_WEIGHT) return mf_dim_unknown();
  bool swap = kind != MF_SYMBOL_QUOTIENT &&
              (left.poly == right.poly ? left.constant > right.constant : serial_of(left) > serial_of(right));
  mf_dim key[] = {swap ? right : left, swap ? left : right, mf_dim_of(kind)};
  void **slot = mf_map_slot(&sizes->derived, sizes->arena, key, sizeof key);
  if (slot && !*slot)
    *slot = symbol_new(sizes, (mf_symbol){.kind = kind, .left = key[0], .right = key[1]}, weight);
  return mf_dim_of_symbol(sizes, slot ? *slot : NULL);
}

const mf_symbol *mf_dim_lone_symbol(mf_dim d) {
  if (!d.poly || d.poly->count != 1) return NULL;
  const mf_monomial *only = d.poly->terms;
  return only->degree == 1 && only->coefficient == 1 ? only->symbols[0] : NULL;
}

const mf_symbol *mf_dim_symbol(mf_dim d) { return d.constant ? NULL : mf_dim_lone_symbol(d); }

/* ---- Arithmetic ---- */

static mf_dim combine(mf_sizes *sizes, mf_dim a, mf_dim b, int sign) {
  sum total;
  start_with(&total, a);
  add_multiple(&total, b, &(term){.coefficient = sign});
  return intern(sizes, &total);
}

mf_dim mf_dim_add(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (a.poly && b.poly) return combine(sizes, a, b, 1);
  mf_dim result = {.poly = a.poly ? a.poly : b.poly};
  bool lost = mf_dim_is_unknown(result) || __builtin_add_overflow(a.constant, b.constant, &result.constant);
  return lost ? mf_dim_unknown() : result;
}

mf_dim mf_dim_sub(mf_sizes *sizes, mf_dim a, mf_dim b) {
  if (b.poly && b.poly != a.poly) return combine(sizes, a, b, -1);
  mf_dim result = {.poly = b.poly ? NULL : a.poly};
  bool lost = mf_dim_is_unknown(a) || __builtin_sub_overflow(a.constant, b.constant, &result.constant);
  return lost ? mf_dim_unknown() : result;
}

/* `work` of a and b, one of which is not fixed. */
static mf_dim recall(mf_sizes *sizes, mf_reckoning *recent, mf_dim a, mf_dim b,
                     mf_dim (*work)(mf_sizes *, mf_dim, mf_dim)) {
  mf_reckoning *slot = &recent[mf_reckoning_slot(a, b)];
  if (!mf_dim_equal(slot->a, a) || !mf_dim_equal(slot->b, b)) *slot = (mf_reckoning){a, b, work(sizes, a, b)};
  return slot->result;
}

static mf_dim multiply(mf_sizes *sizes, mf_dim a, mf_dim b) {
  sum factors, total;
  start_with(&factors, b);
  clear(&total);
  total.failed = factors.failed;
  for (int i = 0; i < factors.count; i++) add_multiple(&total, a, &factors.terms[i]);
  return intern(sizes, &total);
}

mf_dim mf_dim_expand(mf_sizes *sizes, mf_dim a, mf_dim b) {
  int64_t product;
  if (!a.poly && !b.poly)
    return __builtin_mul_overflow(a.constant, b.constant, &product) ? mf_dim_unknown() : mf_dim_of(product);
  if (mf_dim_is(a, 1)) return b;
  if (mf_dim_is(b, 1)) return a;
  if (mf_dim_is(a, 0) || mf_dim_is(b, 0)) return mf_dim_of(0);
  return recall(sizes, sizes->products, a, b, multiply);
}

/* Resolved, since n / 4 * 4 is n once n is known to be a multiple of 4. */
mf_dim mf_dim_mul(mf_sizes *sizes, mf_dim a, mf_dim b) {
  return mf_dim_resolve(sizes, mf_dim_expand(sizes, a, b));
}

mf_dim mf_dims_product(mf_sizes *sizes, const mf_dim *dims, int count) {
  mf_dim product = mf_dim_of(1);
  for (int i = 0; i < count; i++) product = mf_dim_mul(sizes, product, dims[i]);
  return product;
}

static bool divide_term(const term *a, const term *b, term *quotient) {
  if (a->coefficient == INT64_MIN || a->coefficient % b->coefficient) return false;
  *quotient = (term){.coefficient = a->coefficient / b->coefficient};
  int cancelled = 0;
  for (int i = 0; i < a->degree; i++) {
    if (cancelled < b->degree && a->symbols[i] == b->symbols[cancelled])
      cancelled++;
    else
      quotient->symbols[quotient->degree++] = a->symbols[i];
  }
  return cancelled == b->degree;
}

/* Long division. Each step removes the leading term, and adds only lower ones. */
static mf_dim divide_exactly(mf_sizes *sizes, mf_dim a, mf_dim b) {
  sum rest, divisor, result;
  start_with(&rest, a);
  start_with(&divisor, b);
  clear(&result);
  if (divisor.failed || divisor.count == 0) return mf_dim_unknown();
  while (rest.count && !rest.failed && !result.failed) {
    term next;
    if (!divide_term(&rest.terms[0], &divisor.terms[0], &next)) return mf_dim_unknown();
    add_term(&result, &next);
    next.coefficient = -next.coefficient;
    add_multiple(&rest, b, &next);
  }
  return rest.failed ? mf_dim_unknown() : intern(sizes, &result);
}

bool mf_dim_divide(mf_sizes *sizes, mf_dim a, mf_dim b, mf_dim *quotient) {
  if (!a.poly && !b.poly) {
    if (!b.constant || a.constant == INT64_MIN || a.constant % b.constant) return false;
    *quotient = mf_dim_of(a.constant / b.constant);
    return true;
  }
  mf_dim result = mf_dim_is(b, 1) ? a : recall(sizes, sizes->quotients, a, b, divide_exactly);
  if (mf_dim_is_unknown(result) && a.poly && !mf_dim_is_unknown(a) && !b.poly && sizes->epoch) {
    result = mf_dim_floor_divide(sizes, a, b); /* which may have been learnt to leave no remainder */
    if (!mf_dim_equal(mf_dim_mul(sizes, result, b), a)) return false;
  }
  if (mf_dim_is_unknown(result)) return false;
  *quotient = result;
  return true;
}

int64_t mf_dim_content(mf_dim d, int64_t with) {
  for (int i = 0; d.poly && i < d.poly->count; i++) with = mf_gcd(with, d.poly->terms[i].coefficient);
  return with;
}
