/* The terms that are no tensors of the graph: numbers, sizes, lists of them and attributes.
 * `match` is NULL in the body of an `op.` definition. A term that does not give what is asked is
 * MF_EUNSUPPORTED. */
#pragma once

#include "rewrite/match/match.h"

/* An integer or a size, exactly; or else a real number. */
typedef struct {
  bool is_real;
  double real;
  mf_dim size;
} mf_quantity;

/* The number in a one-element constant. */
bool mf_value_number(const mf_value *value, mf_quantity *out);
/* Whether a constant holds a number, or a list of them, once they are rounded to its type. */
bool mf_value_is_literal(const mf_value *value, const mf_term *literal);

/* Whether the term stands for numbers alone: a number, a size, an attribute, or arithmetic on those. */
bool mf_term_is_quantity(const mf_match *match, const mf_term *term);
/* Works a term out. Here one-element constants count as numbers too. */
mf_status mf_term_to_quantity(const mf_match *match, const mf_term *term, mf_quantity *out, mf_error *err);
/* The numbers of a list, or the one of any other term, in the arena. */
mf_status mf_term_to_quantities(const mf_match *match, const mf_term *term, mf_arena *arena,
                                mf_quantity **out, int *count, mf_error *err);

/* These fill in an attribute as attr->kind, or with kind 0 as the source suggests. Nothing gives kind 0. */
mf_status mf_term_to_attr(const mf_match *match, const mf_term *term, mf_arena *arena, mf_attr *attr,
                          mf_error *err);
mf_status mf_value_to_attr(const mf_value *value, mf_arena *arena, mf_attr *attr, mf_error *err);
/* A constant of rank 0 or 1 from fixed numbers, which an integer type must hold exactly. */
mf_status mf_quantities_to_constant(const mf_quantity *numbers, int count, int rank, mf_type type,
                                    mf_arena *arena, mf_constant **out, mf_error *err);

/* The subgraph of the model that the term is, or is bound to; or NULL. */
const mf_graph *mf_term_graph(const mf_match *match, const mf_term *term);
const mf_term *mf_term_attr_named(const mf_term *term, const char *name);
/* Gives the fit the sizes that a view term states for its names. */
mf_status mf_fit_given_sizes(mf_fit *fit, const mf_match *match, const mf_term *view, mf_error *err);
