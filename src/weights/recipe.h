/* How a computed constant is made. For weights/ alone. */
#pragma once

#include "ops/core/op.h"

/* In place of an axis: the tensor is not cut. */
enum { MF_WHOLE = -1 };

typedef struct {
  mf_constant *constant; /* NULL: absent */
  /* For each axis of the result: the axis on which this input is cut when the result is cut on that one. If
   * both are cut into the same number of equal parts, each part of the result comes from its own part. */
  int follows[MF_MAX_RANK];
} mf_ingredient;

typedef struct {
  mf_constant constant; /* first, so that a pointer to it is one to the recipe */
  mf_node node;         /* as it was when it was folded; only its op, attributes and counts are read */
  int opset, output;
  mf_ingredient *inputs;
  unsigned cuttable; /* bit i: the result can be computed in parts of axis i */
  int steps;         /* this node and all that it is computed from, counting a shared one each time */
} mf_recipe;

/* NULL if the constant is stored rather than computed. */
const mf_recipe *mf_recipe_of(const mf_constant *constant);
/* Whether the node only gives its first input another shape, or repeats it by broadcasting. */
bool mf_recipe_reshapes(const mf_recipe *recipe);
/* Computes a recipe's constant, a slab at a time. */
mf_status mf_recipe_stream(const mf_constant *constant, mf_sink sink, mf_error *err);
