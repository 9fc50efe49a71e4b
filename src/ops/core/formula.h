/* Formulas: an op's results as expressions of its inputs (kernels/program/expr.h). Neighbouring nodes that
 * have formulas are compiled together, and run as one kernel.
 *
 * A formula is written for real sizes, after the shape rule has passed. It need not round, nor give a result
 * its final shape: that is reshaped to what the rule found, or else broadcast. It may leave a result NULL for
 * a rare form, which the evaluator then computes. */
#pragma once

#include "kernels/program/expr.h"
#include "ops/core/define.h"

#include <math.h>

struct mf_formula_call {
  const mf_node *node;
  const mf_shape_call *shape; /* for types, sizes and mf_call_ints */
  mf_exprs *exprs;
  /* With room as in the shape call. An absent input is NULL; only Concat is also given empty ones, as NULL.
   */
  mf_expr *const *in;
  mf_expr **out;
};

/* Defines a formula for one result, from an expression that may use `call` and the first input, `x`. */
#define MF_FORMULA(name, expression)                                                                         \
  static void name(const mf_formula_call *call) {                                                            \
    mf_expr *const x __attribute__((unused)) = call->in[0];                                                  \
    call->out[0] = (expression);                                                                             \
  }

/* Shorthands. The last operand of the ones in capitals may be an expression or a number. */
#define MF_APPLY(OPCODE, a, b)                                                                               \
  _Generic((b), mf_expr * : mf_expr_binary, default : mf_expr_with)(MF_DO_##OPCODE, a, b)
#define MF_OF(OPCODE, a) mf_expr_unary(MF_DO_##OPCODE, a)

static inline mf_expr *mf_number(const mf_formula_call *call, double number) {
  return mf_expr_number(call->exprs, number);
}

static inline mf_expr *mf_reciprocal(const mf_formula_call *call, mf_expr *x) {
  return MF_APPLY(DIV, mf_number(call, 1), x);
}

static inline mf_expr *mf_clamped(mf_expr *x, double low, double high) {
  return MF_APPLY(MIN, MF_APPLY(MAX, x, low), high);
}

/* x + bias, where the bias may be absent. */
static inline mf_expr *mf_plus_input(const mf_formula_call *call, mf_expr *x, int input) {
  return input < call->shape->input_count && call->shape->in[input] ? MF_APPLY(ADD, x, call->in[input]) : x;
}

static inline bool mf_gives_integers(const mf_formula_call *call) {
  return !mf_type_is_float(call->shape->out[0].type);
}

/* The row-major layout of x, from which to make a view of it. */
static inline mf_layout mf_dense_like(const mf_expr *x) {
  return mf_layout_dense(x->layout.rank, x->layout.shape);
}

/* The mean along the axes whose bits are set. */
static inline mf_expr *mf_mean(mf_expr *x, unsigned axes) {
  mf_expr *sum = mf_expr_reduce(MF_DO_ADD, x, axes);
  if (!sum) return NULL;
  const int64_t count = mf_layout_count(&x->layout) / mf_layout_count(&sum->layout);
  return MF_APPLY(DIV, sum, (double)count);
}
