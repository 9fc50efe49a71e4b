/* What a program can do to one element. Every number in a program is a float32: true is 1, false is 0, and an
 * integer is held exactly, or else the run fails (see MF_DO_WITHIN). */
#pragma once

#include <stdbool.h>

/* Operands are a, b and c. A NaN passes through MAX and MIN. */
typedef enum {
  MF_DO_NONE,
  /* Of one operand: */
  MF_DO_COPY,
  MF_DO_NEG,
  MF_DO_ABS,
  MF_DO_SQRT,
  MF_DO_FLOOR,
  MF_DO_CEIL,
  MF_DO_ROUND, /* to the nearest integer, ties to even */
  MF_DO_TRUNCATE,
  MF_DO_EXP,
  MF_DO_EXPM1,
  MF_DO_LOG,
  MF_DO_LOG1P,
  MF_DO_SIN,
  MF_DO_COS,
  MF_DO_TANH,
  MF_DO_ERF,
  MF_DO_SIGMOID,
  MF_DO_GELU,
  MF_DO_TANH_GELU,
  MF_DO_TO_FLOAT16, /* the nearest number that the type holds */
  MF_DO_TO_BFLOAT16,
  MF_DO_WITHIN, /* a; the run fails unless it is within the instruction's bounds */
  MF_DO_CALL,   /* the instruction's function of a, one element at a time */
  MF_DO_GATHER, /* element a of the instruction's table; only in a modifier of attention */
  /* Of two: */
  MF_DO_ADD,
  MF_DO_SUB,
  MF_DO_MUL,
  MF_DO_DIV,
  MF_DO_POW,
  MF_DO_FMOD,
  MF_DO_MAX,
  MF_DO_MIN,
  MF_DO_EQUAL,
  MF_DO_UNEQUAL,
  MF_DO_LESS,
  MF_DO_AT_MOST,
  MF_DO_GREATER,
  MF_DO_AT_LEAST,
  /* Of three: */
  MF_DO_SELECT, /* b where a is true, else c */
  /* Only in chains (loop.h), where a is in hand: */
  MF_DO_SQUARE,
  MF_DO_SMALL_EXP,   /* for an a that is at most 88 */
  MF_DO_SUB_FROM,    /* b - a */
  MF_DO_DIV_INTO,    /* b / a */
  MF_DO_ADD_PRODUCT, /* a + b * the link's factor, with the product rounded */
  MF_DO_SUB_PRODUCT,
  MF_DO_TAKE,      /* b */
  MF_DO_KEEP,      /* writes a where later links will find it as b */
  MF_DO_SAVE,      /* writes a to where the source b lies (merge.c) */
  MF_DO_STORE,     /* these three end the chain */
  MF_DO_FOLD,      /* folds the columns of each row */
  MF_DO_FOLD_INTO, /* folds a into b, where that lies */
  /* Sources: */
  MF_DO_NUMBER,
  MF_DO_POSITION,
  MF_DO_LOAD,
  MF_DO_LOOK_UP /* a load at index a, which counts from the end if negative; out of range, the run fails */
} mf_opcode;

/* For the opcodes up to MF_DO_SELECT. */
static inline int mf_operand_count(mf_opcode opcode) {
  return opcode == MF_DO_SELECT ? 3 : opcode >= MF_DO_ADD ? 2 : 1;
}

static inline bool mf_is_comparison(mf_opcode opcode) {
  return opcode >= MF_DO_EQUAL && opcode <= MF_DO_AT_LEAST;
}

/* Integers up to this size are exact in a float32, and so are their sums and products until they pass it. */
#define MF_LARGEST_EXACT 16777215.0F

typedef struct {
  float low, high;
} mf_interval;
