/* Chains of elementwise ops in one pass over memory: a small program runs on one cached block at a time. */
#pragma once

#include "kernels/isa.h"
#include "kernels/pool.h"

/* Operands are a, b and c. True is 1 and false is 0. A NaN passes through MAX, MIN and RELU. */
typedef enum {
  MF_DO_COPY,
  MF_DO_ADD,
  MF_DO_SUB,
  MF_DO_MUL,
  MF_DO_DIV,
  MF_DO_POW,
  MF_DO_MAX,
  MF_DO_MIN,
  MF_DO_NEG,
  MF_DO_ABS,
  MF_DO_RECIPROCAL,
  MF_DO_SQRT,
  MF_DO_EXP,
  MF_DO_LOG,
  MF_DO_SIN,
  MF_DO_COS,
  MF_DO_TANH,
  MF_DO_ERF,
  MF_DO_SIGMOID,
  MF_DO_RELU,
  MF_DO_LEAKY_RELU, /* a, or alpha a below 0 */
  MF_DO_THRESHOLD,  /* a where it is above alpha, else 0 */
  MF_DO_SWISH,      /* a sigmoid(alpha a) */
  MF_DO_GELU,
  MF_DO_TANH_GELU,
  MF_DO_EQUAL,
  MF_DO_UNEQUAL,
  MF_DO_LESS,
  MF_DO_AT_MOST,
  MF_DO_GREATER,
  MF_DO_AT_LEAST,
  MF_DO_NOT,
  MF_DO_IS_NAN,
  MF_DO_SELECT /* b where a is true, else c */
} mf_opcode;

/* The registers are the inputs, and then each instruction's result. */
typedef struct {
  mf_opcode opcode;
  int operands[3]; /* registers; one that the opcode does not use may be any earlier one */
  float alpha;
  mf_type type; /* that the result is rounded to */
} mf_instruction;

enum { MF_MOST_REGISTERS = 65 };

/* Tensors are float32, float16, bfloat16 or bool. */
typedef struct {
  const mf_tensor *inputs; /* of the output's shape, with any strides */
  int input_count;
  const mf_instruction *instructions;
  int instruction_count;
  mf_tensor output; /* row-major and aligned; gets the last register */
} mf_pointwise_args;

void mf_pointwise(const mf_pointwise_args *args, mf_isa isa, const mf_parallel *parallel);
/* As mf_tensor_copy, for tensors as above. */
void mf_convert(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel);

/* Computes the elements from `begin` up to `end`. Each input has at least one axis. */
typedef void mf_pointwise_kernel(const mf_pointwise_args *args, int64_t begin, int64_t end);
MF_SIMD_DECLARE(mf_pointwise_kernel, mf_pointwise_range);
