/* Sizes as polynomials with integer coefficients over non-negative symbols: `past + seq`, `4*heads - 1`.
 *
 * Polynomials are interned, so proved-equal sizes are equal structs. Arithmetic cannot fail: on overflow,
 * on growth past a small limit or without memory it gives the unknown size, which equals nothing.
 * Where no operand has a symbol, `sizes` may be NULL. */
#pragma once

#include "base/arena.h"

#include <stdio.h>

typedef struct mf_sizes mf_sizes; /* one model's symbols and polynomials */
typedef struct mf_poly mf_poly;

typedef struct {
  int64_t constant;
  const mf_poly *poly; /* the terms that have symbols; NULL for a plain integer */
} mf_dim;

typedef enum { MF_UNKNOWN, MF_YES, MF_NO } mf_answer;

/* A size that is no polynomial of others is a symbol that remembers how it arose. A maximum is
 * a + b - min(a, b). */
typedef enum { MF_SYMBOL_FREE, MF_SYMBOL_MIN, MF_SYMBOL_QUOTIENT, MF_SYMBOL_BROADCAST } mf_symbol_kind;

/* An axis of one of the model's inputs. */
typedef struct {
  int value, axis; /* the input's id, and which of its axes */
} mf_input_axis;

typedef struct mf_symbol mf_symbol;
struct mf_symbol {
  int id;           /* dense, from 0, in order of creation */
  const char *name; /* how it is shown, or NULL */
  mf_symbol_kind kind;
  mf_dim left, right; /* the operands, unless free */
  /* Each axis of an input has a symbol of its own. Those that the file gives one name have one `namesake`. */
  bool is_input;
  mf_input_axis source;
  const mf_symbol *namesake;
};

typedef struct {
  int64_t coefficient;
  int degree;                      /* at least 1 */
  const mf_symbol *const *symbols; /* by id, with repeats */
} mf_monomial;

struct mf_poly {
  int count; /* 0 only in the unknown size */
  const mf_monomial *terms;
};

mf_sizes *mf_sizes_new(mf_arena *arena);

static inline mf_dim mf_dim_of(int64_t n) { return (mf_dim){n, NULL}; }
static inline bool mf_dim_is_fixed(mf_dim d) { return !d.poly; }
static inline bool mf_dim_is(mf_dim d, int64_t n) { return !d.poly && d.constant == n; }
static inline bool mf_dim_is_unknown(mf_dim d) { return d.poly && !d.poly->count; }
/* Proved equal. False proves nothing. */
static inline bool mf_dim_equal(mf_dim a, mf_dim b) {
  return a.constant == b.constant && a.poly == b.poly && !mf_dim_is_unknown(a);
}

/* Whether two lists of sizes are proved equal. */
static inline bool mf_dims_equal(int count, const mf_dim *a, const mf_dim *b) {
  for (int i = 0; i < count; i++)
    if (!mf_dim_equal(a[i], b[i])) return false;
  return true;
}

/* The symbols of all terms in turn, from 0 and with repeats; NULL past the last. */
static inline const mf_symbol *mf_dim_symbol_at(mf_dim d, int position) {
  for (int i = 0; d.poly && i < d.poly->count; position -= d.poly->terms[i++].degree)
    if (position < d.poly->terms[i].degree) return d.poly->terms[i].symbols[position];
  return NULL;
}
/* Declares `symbol` as each of those. The operands of derived symbols are not visited. */
#define MF_EACH_SYMBOL(symbol, dim)                                                                          \
  for (int symbol##_at = 0; symbol##_at == 0;)                                                               \
    for (const mf_symbol *symbol; (symbol = mf_dim_symbol_at(dim, symbol##_at++));)

mf_dim mf_dim_unknown(void);
mf_dim mf_dim_named(mf_sizes *sizes, const char *name); /* one name is one symbol */
/* What an annotation means by a name, which may be NULL: that symbol, or the unknown size. */
mf_dim mf_dim_as_declared(mf_sizes *sizes, const char *name);
mf_dim mf_dim_fresh(mf_sizes *sizes);
/* The size of an input's axis, which the file declares as a name or as the unknown size. The first axis to
 * ask gets the name's own symbol, and a later one is shown as "NAME@WHERE". */
mf_dim mf_dim_of_input(mf_sizes *sizes, mf_input_axis source, mf_dim declared, const char *where);
/* Takes away an input size's namesake, for good, since the ops show that its name is wrong. */
void mf_symbol_drop_name(const mf_symbol *symbol);
/* The symbol, if d is that symbol and nothing more; otherwise NULL. */
const mf_symbol *mf_dim_symbol(mf_dim d);
mf_dim mf_dim_of_symbol(mf_sizes *sizes, const mf_symbol *symbol);
mf_dim mf_dim_add(mf_sizes *sizes, mf_dim a, mf_dim b);
mf_dim mf_dim_sub(mf_sizes *sizes, mf_dim a, mf_dim b);
mf_dim mf_dim_mul(mf_sizes *sizes, mf_dim a, mf_dim b);
/* As mf_dim_mul, but blind to what has been learnt. */
mf_dim mf_dim_expand(mf_sizes *sizes, mf_dim a, mf_dim b);
mf_dim mf_dims_product(mf_sizes *sizes, const mf_dim *dims, int count);
/* The polynomial q with q * b == a, if there is one: (6*past + 6*seq) / (past + seq) is 6. */
bool mf_dim_divide(mf_sizes *sizes, mf_dim a, mf_dim b, mf_dim *quotient);
/* a / b, rounded down; unknown where b is 0. */
mf_dim mf_dim_floor_divide(mf_sizes *sizes, mf_dim a, mf_dim b);
mf_dim mf_dim_min(mf_sizes *sizes, mf_dim a, mf_dim b);
mf_dim mf_dim_max(mf_sizes *sizes, mf_dim a, mf_dim b);
/* What numpy's rule makes of two sizes that it accepts. */
mf_dim mf_dim_broadcast(mf_sizes *sizes, mf_dim a, mf_dim b);
/* Whether `wide` is `narrow`, or a broadcast of it with other sizes. */
bool mf_symbol_is_broadcast_of(const mf_symbol *wide, const mf_symbol *narrow);
mf_answer mf_dim_at_most(mf_sizes *sizes, mf_dim a, mf_dim b);
mf_answer mf_dim_same(mf_sizes *sizes, mf_dim a, mf_dim b);
/* Proved: whenever a is 1, so is b. */
bool mf_dim_one_forces_one(mf_sizes *sizes, mf_dim a, mf_dim b);
static inline bool mf_dim_at_least(mf_sizes *sizes, mf_dim d, int64_t n) {
  return mf_dim_at_most(sizes, mf_dim_of(n), d) == MF_YES;
}

/* The size when each free symbol is value_of(context, symbol); false if it is unknown or overflows. */
bool mf_dim_evaluate(mf_dim d, int64_t (*value_of)(void *context, const mf_symbol *), void *context,
                     int64_t *out);
/* False if these values of the free symbols go against what inference has learnt, so that the model
 * would not run at them. value_of gives -1 for a symbol that may have any value. */
bool mf_sizes_allow(const mf_sizes *sizes, int64_t (*value_of)(void *context, const mf_symbol *),
                    void *context);
/* "past + 2*seq"; "?" for the unknown size. In the arena; "?" without memory. */
const char *mf_dim_text(mf_arena *arena, mf_dim d);
