/* Runs a loop's chain on a strip; a part of loop.simd.c.
 *
 * Up to eight vectors are *in hand*. Each link of the chain is a function that gets them as arguments, works
 * on all of them, and ends by calling the next link. So they stay in registers from link to link, and
 * choosing the next link is one jump for eight vectors. */
#pragma once

#include "kernels/program/strip.h"

enum { MOST_IN_HAND = VEC_LANES < 16 ? 8 : 4 };

typedef struct {
  const mf_loop *loop;
  strip *strips; /* one for each instruction, and then the result's */
  extent size;
  ivec valid;   /* the lanes that hold columns; not all only where one vector is in hand */
  vec total;    /* of the row in hand, in a loop that folds its columns */
  patch totals; /* where those go */
  bool fresh;   /* they hold nothing yet, as far as the first row is concerned */
  bool failed;
} chain_run;

/* ---- Folding ---- */

VEC_INLINE vec fold_in(vec total, vec x, mf_opcode fold) {
  if (fold == MF_DO_MAX) return larger(total, x);
  if (fold == MF_DO_MIN) return smaller(total, x);
  return fold == MF_DO_MUL ? total * x : total + x;
}

VEC_INLINE float neutral(mf_opcode fold) {
  return fold == MF_DO_MUL ? 1 : fold == MF_DO_MAX ? -INFINITY : fold == MF_DO_MIN ? INFINITY : 0;
}

/* In pairs, so that few folds wait for another. */
VEC_INLINE void fold_hand(chain_run *run, vec *x, int count, mf_opcode fold) {
  VEC_UNROLL for (int half = count / 2; half > 0; half /= 2) VEC_UNROLL for (int i = 0; i < half; i++) x[i] =
      fold_in(x[i], x[i + half], fold);
  const vec total = fold_in(run->total, x[0], fold);
  run->total = count > 1 ? total : vec_select(run->valid, total, run->total);
}

VEC_INLINE void finish_row(float *to, vec total, bool fresh, mf_opcode fold) {
  VEC_UNROLL for (int half = 1; half < VEC_LANES; half *= 2) {
    vec other = total;
    vec_exchange(&total, &other, half);
    total = fold_in(total, other, fold);
  }
  *to = (fresh ? total : fold_in(total, vec_splat(*to), fold))[0];
}

/* Calls function(arguments..., fold) with the fold as a constant. */
#define WITH_FOLD(fold, function, ...)                                                                       \
  ((fold) == MF_DO_ADD   ? function(__VA_ARGS__, MF_DO_ADD)                                                  \
   : (fold) == MF_DO_MAX ? function(__VA_ARGS__, MF_DO_MAX)                                                  \
   : (fold) == MF_DO_MIN ? function(__VA_ARGS__, MF_DO_MIN)                                                  \
                         : function(__VA_ARGS__, MF_DO_MUL))

/* ---- What the links do. `column` is in bytes, from the start of the current row. ---- */

VEC_INLINE char *vectors_of(const strip *x, int64_t column) { return x->at + (column & x->column_mask); }

VEC_INLINE vec operand_vector(const strip *x, int64_t column, int64_t i) {
  return x->is_uniform ? vec_load_repeated(x->at, 1) : vec_load(vectors_of(x, column) + i * sizeof(vec));
}

VEC_INLINE bool are_usual_angles(const vec *x, int count) {
  vec largest = vec_abs(x[0]);
  VEC_UNROLL for (int i = 1; i < count; i++) largest = vec_max(vec_abs(x[i]), largest);
  return is_usual_angle(largest);
}

/* What needs the C library, if only for rare numbers. */
static __attribute__((noinline)) vec call_library(const mf_instruction *instruction, vec a, vec b) {
  switch (instruction->opcode) {
  case MF_DO_SIN: return each_lane(sinf, a);
  case MF_DO_COS: return each_lane(cosf, a);
  case MF_DO_POW: return power(a, b);
  case MF_DO_FMOD: return each_pair(fmodf, a, b);
  default: return each_lane(instruction->function, a);
  }
}

/* A place out of range has failed a check already, but must not be read. */
VEC_INLINE vec gather(const mf_instruction *instruction, vec places) {
  places = vec_min(vec_max(places, vec_splat(0)), vec_splat((float)(instruction->table_size - 1)));
  const ivec at = __builtin_convertvector(places, ivec);
  VEC_UNROLL for (int lane = 0; lane < VEC_LANES; lane++) places[lane] = instruction->table[at[lane]];
  return places;
}

VEC_INLINE void check_bounds(chain_run *run, const vec *x, int count, mf_interval bounds) {
  ivec inside = ~(ivec){0};
  VEC_UNROLL for (int i = 0; i < count; i++) inside &= (x[i] >= bounds.low) & (x[i] <= bounds.high);
  run->failed |= !vec_all(inside | ~run->valid);
}

/* Each new vector in hand is an expression of the old one, `a`, and for a binary link of the operand's, `b`.
 */
#define EACH_LINK(UNARY, BINARY, OTHER)                                                                      \
  UNARY(NEG, -a)                                                                                             \
  UNARY(ABS, vec_abs(a))                                                                                     \
  UNARY(SQUARE, (a * a))                                                                                     \
  UNARY(SQRT, vec_sqrt(a))                                                                                   \
  UNARY(FLOOR, floor_of(a))                                                                                  \
  UNARY(CEIL, -floor_of(-a))                                                                                 \
  UNARY(ROUND, vec_round(a))                                                                                 \
  UNARY(TRUNCATE, truncated(a))                                                                              \
  UNARY(EXP, vec_exp(a))                                                                                     \
  UNARY(SMALL_EXP, vec_exp_bounded(a))                                                                       \
  UNARY(EXPM1, expm1_of(a))                                                                                  \
  UNARY(LOG, log_of(a))                                                                                      \
  UNARY(LOG1P, log1p_of(a))                                                                                  \
  UNARY(TANH, vec_tanh(a))                                                                                   \
  UNARY(ERF, erf_of(a))                                                                                      \
  UNARY(SIGMOID, sigmoid(a))                                                                                 \
  UNARY(GELU, gelu(a))                                                                                       \
  UNARY(TANH_GELU, tanh_gelu(a))                                                                             \
  UNARY(TO_FLOAT16, round_to_float16(a))                                                                     \
  UNARY(TO_BFLOAT16, round_to_bfloat16(a))                                                                   \
  UNARY(CALL, call_library(link->instruction, a, a))                                                         \
  UNARY(GATHER, gather(link->instruction, a))                                                                \
  BINARY(TAKE, b)                                                                                            \
  BINARY(ADD, a + b)                                                                                         \
  BINARY(SUB, a - b)                                                                                         \
  BINARY(SUB_FROM, b - a)                                                                                    \
  BINARY(MUL, (a * b))                                                                                       \
  BINARY(DIV, a / b)                                                                                         \
  BINARY(DIV_INTO, b / a)                                                                                    \
  BINARY(POW, call_library(link->instruction, a, b))                                                         \
  BINARY(FMOD, call_library(link->instruction, a, b))                                                        \
  BINARY(MAX, larger(b, a))                                                                                  \
  BINARY(MIN, smaller(b, a))                                                                                 \
  BINARY(EQUAL, truth(a == b))                                                                               \
  BINARY(UNEQUAL, truth(a != b))                                                                             \
  BINARY(LESS, truth(a < b))                                                                                 \
  BINARY(AT_MOST, truth(a <= b))                                                                             \
  BINARY(GREATER, truth(a > b))                                                                              \
  BINARY(AT_LEAST, truth(a >= b))                                                                            \
  BINARY(SELECT, vec_select(a != 0, b, operand_vector(&strips[link->instruction->operands[2]], column, i)))  \
  OTHER(SIN, IF_USUAL_ANGLES(sine))                                                                          \
  OTHER(COS, IF_USUAL_ANGLES(cosine))                                                                        \
  OTHER(WITHIN, check_bounds(run, x, count, link->instruction->bounds))                                      \
  OTHER(KEEP, STORE_HAND)                                                                                    \
  OTHER(STORE, STORE_HAND; return )                                                                          \
  OTHER(FOLD, WITH_FOLD(run->loop->fold, fold_hand, run, x, count); return )

#define MAP_HAND(load_b, expression)                                                                         \
  VEC_UNROLL for (int64_t i = 0; i < count; i++) {                                                           \
    __attribute__((unused)) const vec a = x[i], b = load_b;                                                  \
    x[i] = expression;                                                                                       \
  }
#define IF_USUAL_ANGLES(function)                                                                            \
  if (!are_usual_angles(x, count))                                                                           \
    return links[size][MF_LINK_CODE(MF_DO_CALL, false)](run, strips, link, column, HAND(v));                 \
  MAP_HAND(a, function(a))
#define STORE_HAND                                                                                           \
  char *to = vectors_of(&strips[link->operand], column);                                                     \
  VEC_UNROLL for (int64_t i = 0; i < count; i++) vec_store(to + i * sizeof(vec), x[i])

/* ---- The links as functions, each for three sizes of hand ---- */

#define HAND(name) name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7
#define LINK_PARAMETERS chain_run *run, const strip *strips, const mf_link *link, int64_t column, HAND(vec v)
#define HAND_FROM(x) (x)[0], (x)[1], (x)[2], (x)[3], (x)[4], (x)[5], (x)[6], (x)[7]

typedef void link_function(LINK_PARAMETERS);
enum { FULL_HAND, HALF_HAND, ONE_VECTOR, HAND_SIZES };
static link_function *const links[HAND_SIZES][MF_LINK_CODE(MF_DO_NUMBER, false)];

VEC_INLINE int vectors_in(int size) {
  return size == FULL_HAND ? MOST_IN_HAND : size == HALF_HAND ? MOST_IN_HAND / 2 : 1;
}

#define DEFINE_FOR_SIZE(name, SIZE, ...)                                                                     \
  static void name##_##SIZE(LINK_PARAMETERS) {                                                               \
    const int size = SIZE, count = vectors_in(size);                                                         \
    vec x[] = {HAND(v)};                                                                                     \
    __VA_ARGS__;                                                                                             \
    links[size][link[1].code](run, strips, link + 1, column, HAND_FROM(x));                                  \
  }
#define DEFINE_OTHER(name, ...)                                                                              \
  DEFINE_FOR_SIZE(name, FULL_HAND, __VA_ARGS__)                                                              \
  DEFINE_FOR_SIZE(name, HALF_HAND, __VA_ARGS__) DEFINE_FOR_SIZE(name, ONE_VECTOR, __VA_ARGS__)
#define DEFINE_UNARY(name, expression) DEFINE_OTHER(name, MAP_HAND(a, expression))
#define DEFINE_BINARY(name, expression)                                                                      \
  DEFINE_OTHER(name, const char *from = vectors_of(&strips[link->operand], column);                          \
               MAP_HAND(vec_load(from + i * sizeof(vec)), expression))                                       \
  DEFINE_OTHER(name##_UNIFORM, const vec same = vec_load_repeated(strips[link->operand].at, 1);              \
               MAP_HAND(same, expression))
EACH_LINK(DEFINE_UNARY, DEFINE_BINARY, DEFINE_OTHER)

#define LIST(code, name)                                                                                     \
  [FULL_HAND][code] = name##_FULL_HAND, [HALF_HAND][code] = name##_HALF_HAND,                                \
  [ONE_VECTOR][code] = name##_ONE_VECTOR,
#define LIST_ONE(name, ...) LIST(MF_LINK_CODE(MF_DO_##name, false), name)
#define LIST_BOTH(name, ...) LIST_ONE(name) LIST(MF_LINK_CODE(MF_DO_##name, true), name##_UNIFORM)
static link_function *const links[HAND_SIZES][MF_LINK_CODE(MF_DO_NUMBER, false)] = {
    EACH_LINK(LIST_ONE, LIST_BOTH, LIST_ONE)};

/* ---- Running a chain ---- */

/* A chain starts by taking a source, which is done here to save a jump. */
VEC_INLINE void run_rows_by(chain_run *run, int size) {
  const mf_loop *loop = run->loop;
  const mf_link *first = loop->chain.items;
  link_function *const second = links[size][first[1].code];
  const int count = vectors_in(size);
  const int64_t bytes = run->size.width * (int64_t)sizeof(float);
  const vec start = vec_splat(neutral(loop->fold));
  strip *strips = run->strips;
  const strip *source = &strips[first->operand];
  for (int64_t row = 0; row < run->size.rows; row++) {
    for (int i = 0; row && i <= loop->code.count; i++) strips[i].at += strips[i].pitch;
    run->total = start;
    for (int64_t column = 0; column < bytes; column += count * (int64_t)sizeof(vec)) {
      vec x[8] = {0};
      if (source->is_uniform) {
        MAP_HAND(vec_load_repeated(source->at, 1), b)
      } else {
        MAP_HAND(vec_load(vectors_of(source, column) + i * sizeof(vec)), b)
      }
      second(run, strips, first + 1, column, HAND_FROM(x));
    }
    if (!run->totals.at) continue;
    const bool fresh = run->fresh && (row == 0 || run->totals.row_bytes);
    WITH_FOLD(loop->fold, finish_row, (float *)(run->totals.at + row * run->totals.row_bytes), run->total,
              fresh);
  }
}

/* Moves the strips to their last row. False if a check has failed. */
static bool run_chain(chain_run *run) {
  run->valid = is_column(run->size.columns);
  if (run->size.columns % (MOST_IN_HAND * VEC_LANES) == 0)
    run_rows_by(run, FULL_HAND);
  else if (run->size.columns % (MOST_IN_HAND / 2 * VEC_LANES) == 0)
    run_rows_by(run, HALF_HAND);
  else
    run_rows_by(run, ONE_VECTOR);
  return !run->failed;
}
