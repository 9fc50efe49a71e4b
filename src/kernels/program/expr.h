/* Expressions: tensors of known sizes that are described but not yet computed. They are what a program is
 * compiled from (program.h).
 *
 * No size may be 0. A function that cannot make its result, for want of memory or of axes, gives NULL, and so
 * does any function that is given NULL: build the whole expression, and test the end. */
#pragma once

#include "kernels/program/layout.h"
#include "kernels/program/opcode.h"
#include "moonfuse/attention.h"

/* The expressions of one program, in the order of their making. Set `arena` and leave the rest zeroed. */
typedef struct {
  mf_arena *arena;
  MF_VEC(mf_expr *) all;
} mf_exprs;

typedef enum {
  MF_EXPR_ELEMENTS, /* each element is `opcode` of the operands, which have the same shape */
  MF_EXPR_VIEW,     /* `layout` is over the operand's row-major order */
  MF_EXPR_JOIN,     /* the operands, one after another along `axis` */
  MF_EXPR_REDUCE    /* the operand, folded by `opcode` along the axes whose size became 1 */
} mf_expr_kind;

struct mf_expr {
  mf_exprs *owner;
  int id; /* its place among the owner's */
  mf_expr_kind kind;
  mf_opcode opcode;
  mf_layout layout; /* its shape; the strides are those of a view or an input, and else row-major */
  mf_expr **operands;
  int operand_count;
  /* Of its finite and infinite elements; a number is both ends. The ends are infinite if nothing is known. */
  mf_interval bounds;
  int axis;
  int buffer; /* an input's number and type */
  mf_type type;
  float (*function)(float);
  bool reads_scores; /* only an attention kernel can compute it (kernels/attention/modifier.h) */
};

/* Whether programs can read and write tensors of this type. */
bool mf_program_takes(mf_type type);

/* ---- Sources ---- */

/* The tensor that a run will find in buffer number `buffer`. Its data is not used. */
mf_expr *mf_expr_input(mf_exprs *exprs, int buffer, const mf_tensor *tensor);
mf_expr *mf_expr_number(mf_exprs *exprs, double number);
/* 0, 1, 2 ... in a vector of `count`. */
mf_expr *mf_expr_positions(mf_exprs *exprs, int64_t count);
/* Whether all its elements are one known number, which is then bounds.low. */
bool mf_expr_is_number(const mf_expr *x);

/* ---- Element by element. Operands broadcast by numpy's rule, and must be able to. ---- */

mf_expr *mf_expr_unary(mf_opcode opcode, mf_expr *a);
mf_expr *mf_expr_binary(mf_opcode opcode, mf_expr *a, mf_expr *b);
/* The same, where b is a number. */
mf_expr *mf_expr_with(mf_opcode opcode, mf_expr *a, double b);
mf_expr *mf_expr_select(mf_expr *condition, mf_expr *yes, mf_expr *no);
mf_expr *mf_expr_call(float (*function)(float), mf_expr *a);
/* Any opcode. `limits` are those of MF_DO_WITHIN, and `function` is that of MF_DO_CALL. */
mf_expr *mf_expr_apply(mf_opcode opcode, mf_expr **operands, int count, mf_interval limits,
                       float (*function)(float));
/* x, but the run fails unless every element is within the bounds. */
mf_expr *mf_expr_within(mf_expr *x, double low, double high);
/* A result as `type` holds it: rounded for a float. An integer must be whole already, and the run fails if it
 * would wrap or is too large to be exact. */
mf_expr *mf_expr_as(mf_expr *x, mf_type type);

/* ---- Moving elements ---- */

mf_expr *mf_expr_view(mf_expr *x, const mf_layout *view);
/* The same elements as a new expression, which can be stored in another place. */
mf_expr *mf_expr_copy(mf_expr *x);
mf_expr *mf_expr_reshape(mf_expr *x, int rank, const int64_t *shape);
#define MF_EXPR_RESHAPE(x, ...)                                                                              \
  mf_expr_reshape(x, MF_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
mf_expr *mf_expr_broadcast(mf_expr *x, int rank, const int64_t *shape);
/* `count` places of one axis, from `start` on. `step` may be 0 or negative. */
mf_expr *mf_expr_slice(mf_expr *x, int axis, int64_t start, int64_t count, int64_t step);
mf_expr *mf_expr_join(mf_expr *const *parts, int count, int axis);
/* An index into `size` places, counted from the start. The run fails if it is out of range. */
mf_expr *mf_expr_index(mf_expr *index, int64_t size);
/* For each element of `index`, that element of the table's last axis. The table's other axes and the index
 * broadcast against each other. */
mf_expr *mf_expr_look_up(mf_expr *table, mf_expr *index);
/* The slices of the table at those indices of one axis, as ONNX's Gather gives them. */
mf_expr *mf_expr_gather(mf_expr *table, mf_expr *indices, int axis);

/* Folds the axes whose bits are set, by MF_DO_ADD, MUL, MAX or MIN. They stay, with a size of 1. */
mf_expr *mf_expr_reduce(mf_opcode opcode, mf_expr *x, unsigned axes);

/* Bounds on the result of an instruction, NaN aside, from those of its operands (interval.c). */
mf_interval mf_interval_of(mf_opcode opcode, const mf_interval *operands);
