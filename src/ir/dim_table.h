/* The table behind mf_sizes. For ir/dim*.c alone. */
#pragma once

#include "base/map.h"
#include "ir/dim.h"

#define MF_UNBOUNDED INT64_MAX
enum { MF_MAX_DEGREE = 6 };

/* From -MF_UNBOUNDED to MF_UNBOUNDED where nothing is known. */
typedef struct {
  int64_t low, high;
} mf_bounds;

/* What has been learnt of a polynomial. What is learnt of a symbol is kept with the polynomial `1*symbol`. */
typedef struct {
  mf_bounds bounds;
  bool replaced; /* a symbol that gives way to `value` */
  bool whole;    /* a quotient by a number that leaves no remainder */
  mf_dim value;
} mf_belief;

typedef struct {
  mf_poly poly;
  int serial; /* orders operands without looking at addresses */
  int weight; /* how many symbols it has, with those of their operands: bounds every walk over it */
  mf_belief belief;
  uint64_t settled_at; /* the table's epoch when it was last seen to need no replacement */
} mf_poly_record;

typedef struct {
  mf_symbol symbol;
  int weight;
  mf_dim dim;
} mf_symbol_record;

typedef struct {
  mf_poly_record *about;
  mf_belief before;
} mf_lesson;

/* A product or a quotient that was worked out lately. Each layer of a model asks for the same few. */
typedef struct {
  mf_dim a, b, result;
} mf_reckoning;
/* The same for whether a <= b, which holds until the beliefs change. */
typedef struct {
  mf_dim a, b;
  uint64_t revision;
  mf_answer answer;
} mf_comparison_made;
enum { MF_RECKONINGS = 256 };

static inline int mf_reckoning_slot(mf_dim a, mf_dim b) {
  uint64_t mixed = ((uintptr_t)a.poly + (uint64_t)a.constant) * 31 + (uintptr_t)b.poly + (uint64_t)b.constant;
  return (int)((mixed * 0x9e3779b97f4a7c15 >> 32) % MF_RECKONINGS);
}

struct mf_sizes {
  mf_arena *arena;
  mf_map polys, named, derived, inputs;
  mf_reckoning products[MF_RECKONINGS], quotients[MF_RECKONINGS];
  mf_comparison_made comparisons[MF_RECKONINGS];
  int poly_count, symbol_count;
  MF_VEC(mf_lesson) lessons;
  uint64_t epoch;    /* rises whenever an equality is learnt or forgotten; 0 before the first */
  uint64_t revision; /* rises whenever any belief changes */
  int resolving;     /* how deep in replacements the table is just now */
  int given;         /* the free symbols with lower ids are sizes of the model's inputs */
  int frozen;        /* the free symbols with lower ids may not be replaced just now */
};

static inline mf_poly_record *mf_poly_record_of(mf_dim d) { return (mf_poly_record *)d.poly; }
static inline mf_belief *mf_belief_of(const mf_symbol *symbol) {
  return &mf_poly_record_of(((const mf_symbol_record *)symbol)->dim)->belief;
}

/* The one symbol of that kind and those operands; its value must never be negative. */
mf_dim mf_dim_derive(mf_sizes *sizes, mf_symbol_kind kind, mf_dim left, mf_dim right);
/* The symbol, if d is `symbol + constant`; otherwise NULL. */
const mf_symbol *mf_dim_lone_symbol(mf_dim d);
/* A term's symbols, with another coefficient. */
mf_dim mf_dim_of_term(mf_sizes *sizes, const mf_monomial *monomial, int64_t coefficient);
/* The greatest common divisor of `with` and the coefficients of d's symbols. */
int64_t mf_dim_content(mf_dim d, int64_t with);
mf_bounds mf_dim_bounds(mf_dim d);
/* A derived symbol's value, from those of its operands; false if it has none. */
bool mf_symbol_apply(mf_symbol_kind kind, int64_t left, int64_t right, int64_t *out);
