/* The links that take many steps for each vector; a part of loop.simd.c. They work on a copy of the hand in
 * memory, which costs little beside them and leaves them all the registers. */
#pragma once

#include "kernels/program/functions.h"
#include "kernels/program/loop.h"

/* A place out of range has failed a check already, but must not be read. */
VEC_INLINE vec gather(const mf_instruction *instruction, vec places) {
  places = vec_min(vec_max(places, vec_splat(0)), vec_splat((float)(instruction->table_size - 1)));
  return vec_gather(instruction->table, __builtin_convertvector(places, ivec));
}

VEC_INLINE bool are_usual_angles(const vec *x, int count) {
  vec largest = vec_abs(x[0]);
  VEC_UNROLL for (int i = 1; i < count; i++) largest = vec_max(vec_abs(x[i]), largest);
  return is_usual_angle(largest);
}

/* These are common enough that the wide hands each have a copy, which works in registers. */
#define EACH_COMMON_FUNCTION(DO)                                                                             \
  DO(EXP, vec_exp(a))                                                                                        \
  DO(SMALL_EXP, vec_exp_bounded(a))                                                                          \
  DO(TANH, vec_tanh(a))                                                                                      \
  DO(SIGMOID, sigmoid(a))                                                                                    \
  DO(GELU, gelu(a))                                                                                          \
  DO(TANH_GELU, tanh_gelu(a))

/* Four at a time where there are that many, so that the steps of one fill the waits of another. */
#define EACH_VECTOR(expression)                                                                              \
  if (count < 4) {                                                                                           \
    const vec a = x[0];                                                                                      \
    x[0] = expression;                                                                                       \
  }                                                                                                          \
  for (vec *at = x; at + 4 <= x + count; at += 4) {                                                          \
    vec four[] = {at[0], at[1], at[2], at[3]};                                                               \
    VEC_UNROLL for (int i = 0; i < 4; i++) {                                                                 \
      const vec a = four[i];                                                                                 \
      four[i] = expression;                                                                                  \
    }                                                                                                        \
    VEC_UNROLL for (int i = 0; i < 4; i++) at[i] = four[i];                                                  \
  }                                                                                                          \
  return

static __attribute__((noinline)) void call_library(float (*function)(float), vec *x, int count) {
  for (int i = 0; i < count; i++) x[i] = each_lane(function, x[i]);
}

/* `count` is 1 or a multiple of 4. */
static __attribute__((noinline)) void run_long_link(const mf_link *link, vec *x, int count) {
  const mf_instruction *instruction = link->instruction;
  switch (MF_LINK_OPCODE(link->code)) {
  case MF_DO_FLOOR: EACH_VECTOR(floor_of(a));
  case MF_DO_CEIL: EACH_VECTOR(-floor_of(-a));
  case MF_DO_TRUNCATE: EACH_VECTOR(truncated(a));
  case MF_DO_EXPM1: EACH_VECTOR(expm1_of(a));
  case MF_DO_LOG: EACH_VECTOR(log_of(a));
  case MF_DO_LOG1P: EACH_VECTOR(log1p_of(a));
  case MF_DO_ERF: EACH_VECTOR(erf_of(a));
#define IN_MEMORY(name, expression)                                                                          \
  case MF_DO_##name: EACH_VECTOR(expression);
    EACH_COMMON_FUNCTION(IN_MEMORY)
  case MF_DO_TO_BFLOAT16: EACH_VECTOR(round_to_bfloat16(a));
  case MF_DO_GATHER: EACH_VECTOR(gather(instruction, a));
  case MF_DO_SIN:
    if (!are_usual_angles(x, count)) return call_library(sinf, x, count);
    EACH_VECTOR(sine(a));
  case MF_DO_COS:
    if (!are_usual_angles(x, count)) return call_library(cosf, x, count);
    EACH_VECTOR(cosine(a));
  default: call_library(instruction->function, x, count);
  }
}

/* The operand's vectors follow those in hand. */
static __attribute__((noinline)) void run_long_binary_link(const mf_link *link, vec *x, int count) {
  for (int i = 0; i < count; i++)
    x[i] = MF_LINK_OPCODE(link->code) == MF_DO_POW ? power(x[i], x[count + i])
                                                   : each_pair(fmodf, x[i], x[count + i]);
}
