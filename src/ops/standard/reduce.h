/* What the ops that reduce axes share. A set of axes is a set of bits. */
#pragma once

#include "ops/core/arithmetic.h"
#include "ops/core/formula.h"

/* The axes from `first` to the last. */
static inline unsigned mf_axes_from(int first, int rank) { return ((1U << rank) - 1) >> first << first; }

/* x's sizes, with those of `axes` dropped, or kept as 1. x's rank must be known. */
void mf_shape_reduced(mf_shape *shape, const mf_facts *x, unsigned axes, bool keep);
/* The same for an output's map, where the input's axes are labelled from 0. */
void mf_axes_reduced(mf_axis_map *map, int output, int rank, unsigned axes, bool keep);

/* log(exp(a) + exp(b)), without overflow. */
static inline double mf_log_add_exp(double a, double b) {
  return a == b ? a + M_LN2 : MF_LARGER(a, b) + log1p(exp(-fabs(a - b)));
}
