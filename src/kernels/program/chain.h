/* Runs a loop's chain on a strip; a part of loop.simd.c.
 *
 * Half of the registers hold the vectors *in hand*. Each link works on all of them, so they stay in registers
 * from link to link, and choosing the next link is one jump for the whole hand. Where rows are short, a hand
 * takes its vectors from several. */
#pragma once

#include "kernels/program/fold.h"
#include "kernels/program/long_links.h"

enum {
  MOST_IN_HAND = VEC_REGISTERS / 2,
  WIDE_HAND = 4 /* the vectors in a row, from which a hand has its own copy of the common functions */
};
_Static_assert((int)MOST_IN_HAND <= MF_LINE_REPEATS, "a line that repeats fills a hand");

typedef struct {
  const mf_loop *loop;
  const strip *strips; /* one for each instruction, and then the result's */
  extent size;
  vec *totals;        /* one for each row, in a loop that folds its columns */
  mf_prefetch *ahead; /* or NULL */
  bool streams, failed;
} chain_run;

/* A hand of `rows` by `width` vectors, which are constants, at that row and byte of the strips. */
typedef struct {
  int rows, width;
  int64_t row, column;
} hand;

/* Where the hand's vectors lie in a strip. */
typedef struct {
  char *at;
  int64_t pitch;
} place;

/* Hides where an address comes from, or GCC would compute those of all vectors ahead, and spill them. */
VEC_INLINE char *opaque(char *address) {
  __asm__ volatile("" : "+r"(address));
  return address;
}

VEC_INLINE place place_in(const strip *x, hand h) {
  return (place){x->at + h.row * x->pitch + (h.column & x->column_mask),
                 x->column_mask ? x->pitch : h.width * (int64_t)sizeof(vec)};
}

/* Vector i of the hand. Ask for each once, and in turn. */
VEC_INLINE char *next_vector(place *p, hand h, int i) {
  if (i % h.width == 0) p->at = opaque(p->at + (i ? p->pitch : 0));
  return p->at + i % h.width * (int64_t)sizeof(vec);
}

VEC_INLINE place uniform_place_in(const strip *x, hand h) {
  return (place){x->at + h.row * x->pitch, x->pitch};
}

VEC_INLINE vec next_uniform(place *p, hand h, int i) {
  return vec_load_repeated(next_vector(p, h, i) - i % h.width * (int64_t)sizeof(vec), 1);
}

/* ---- What the links do ---- */

#define EACH_IN_HAND VEC_UNROLL for (int i = 0; i < h.rows * h.width; i++)
#define MAP_HAND(load_b, expression)                                                                         \
  EACH_IN_HAND {                                                                                             \
    __attribute__((unused)) const vec a = x[i], b = load_b;                                                  \
    x[i] = expression;                                                                                       \
  }

/* The lanes that hold columns: not all only in a strip of less than a vector. */
VEC_INLINE ivec valid_lanes(const chain_run *run, hand h) {
  return h.width > 1 ? ~(ivec){0} : is_column(run->size.columns);
}

VEC_INLINE void fold_columns(chain_run *run, vec *x, hand h, mf_opcode fold) {
  vec *totals = run->totals + h.row;
  VEC_UNROLL for (int row = 0; row < h.rows; row++) {
    const vec own = vec_select(valid_lanes(run, h), fold_vectors(x + row * h.width, h.width, fold),
                               vec_splat(neutral(fold)));
    totals[row] = h.column ? fold_in(totals[row], own, fold) : own;
  }
}

VEC_INLINE void fold_each_into(place to, const vec *x, hand h, mf_opcode fold) {
  EACH_IN_HAND {
    char *total = next_vector(&to, h, i);
    vec_store(total, fold_in(vec_load(total), x[i], fold));
  }
}

VEC_INLINE void fold_into(place to, vec *x, hand h, mf_opcode fold) {
  if (h.rows > 1 && !to.pitch) { /* the rows have one place */
    VEC_UNROLL for (int i = h.rows * h.width - 1; i >= h.width; i--) {
      vec *parent = &x[(i / h.width - 1) / 2 * h.width + i % h.width]; /* in a tree of the rows */
      *parent = fold_in(*parent, x[i], fold);
    }
    fold_each_into(to, x, (hand){.rows = 1, h.width}, fold);
  } else {
    fold_each_into(to, x, h, fold);
  }
}

VEC_INLINE void check_bounds(chain_run *run, const vec *x, hand h, mf_interval bounds) {
  ivec inside = ~(ivec){0};
  EACH_IN_HAND inside &= (x[i] >= bounds.low) & (x[i] <= bounds.high);
  run->failed |= !vec_all(inside | ~valid_lanes(run, h));
}

VEC_INLINE void copy_operand(vec *to, const strip *from, hand h) {
  if (from->is_uniform) {
    place p = uniform_place_in(from, h);
    EACH_IN_HAND to[i] = next_uniform(&p, h, i);
  } else {
    place p = place_in(from, h);
    EACH_IN_HAND to[i] = vec_load(next_vector(&p, h, i));
  }
}

VEC_INLINE void store_hand(const strip *to, const vec *x, hand h) {
  place p = place_in(to, h);
  EACH_IN_HAND vec_store(next_vector(&p, h, i), x[i]);
}

VEC_INLINE void stream_hand(const strip *to, const vec *x, hand h) {
  place p = place_in(to, h);
  EACH_IN_HAND vec_stream(next_vector(&p, h, i), x[i]);
}

/* Each new vector in hand is an expression of the old one, `a`, and of the operand's, `b`. A third
 * argument of BINARY declares what else the expression needs. */
#define UNARY(name, expression)                                                                              \
  case MF_LINK_CODE(MF_DO_##name, false):                                                                    \
    MAP_HAND(a, expression)                                                                                  \
    break;
#define BINARY(name, expression, ...)                                                                        \
  case MF_LINK_CODE(MF_DO_##name, false): {                                                                  \
    place p = place_in(operand, h);                                                                          \
    __VA_ARGS__;                                                                                             \
    MAP_HAND(vec_load(next_vector(&p, h, i)), expression)                                                    \
    break;                                                                                                   \
  }                                                                                                          \
  case MF_LINK_CODE(MF_DO_##name, true): {                                                                   \
    place p = uniform_place_in(operand, h);                                                                  \
    __VA_ARGS__;                                                                                             \
    MAP_HAND(next_uniform(&p, h, i), expression)                                                             \
    break;                                                                                                   \
  }
#define WITH_PRODUCT(name, sign)                                                                             \
  BINARY(name, a sign vec_held(b *vec_load(next_vector(&factor, h, i))),                                     \
         place factor = place_in(&strips[link->factor], h))
#define COMMON(name, expression)                                                                             \
  case MF_LINK_CODE(MF_DO_##name, false):                                                                    \
    if (h.width < WIDE_HAND) goto in_memory;                                                                 \
    MAP_HAND(a, expression)                                                                                  \
    break;
#define EITHER(name)                                                                                         \
  case MF_LINK_CODE(MF_DO_##name, false):                                                                    \
  case MF_LINK_CODE(MF_DO_##name, true)

VEC_INLINE void run_links(chain_run *run, const mf_link *link, const strip *strips, hand h) {
  const int count = h.rows * h.width;
  vec x[MOST_IN_HAND], spare[2 * MOST_IN_HAND];
  copy_operand(x, &strips[link->operand], h); /* every chain starts by taking a source */
  for (link++;; link++) {
    const strip *operand = &strips[link->operand];
    switch (link->code) {
      UNARY(NEG, -a)
      UNARY(ABS, vec_abs(a))
      UNARY(SQUARE, (a * a))
      UNARY(SQRT, vec_sqrt(a))
      UNARY(ROUND, vec_round(a))
      UNARY(TO_FLOAT16, round_to_float16(a))
      EACH_COMMON_FUNCTION(COMMON)
      BINARY(TAKE, b)
      BINARY(ADD, a + b)
      BINARY(SUB, a - b)
      BINARY(SUB_FROM, b - a)
      BINARY(MUL, (a * b))
      WITH_PRODUCT(ADD_PRODUCT, +)
      WITH_PRODUCT(SUB_PRODUCT, -)
      BINARY(DIV, a / b)
      BINARY(DIV_INTO, b / a)
      BINARY(MAX, larger(b, a))
      BINARY(MIN, smaller(b, a))
      BINARY(EQUAL, truth(a == b))
      BINARY(UNEQUAL, truth(a != b))
      BINARY(LESS, truth(a < b))
      BINARY(AT_MOST, truth(a <= b))
      BINARY(GREATER, truth(a > b))
      BINARY(AT_LEAST, truth(a >= b))
      EITHER(SELECT) : {
        copy_operand(spare, &strips[link->instruction->operands[2]], h);
        copy_operand(spare + count, operand, h);
        MAP_HAND(spare[count + i], vec_select(a != 0, b, spare[i]))
        break;
      }
      EITHER(POW) : EITHER(FMOD) : {
        EACH_IN_HAND spare[i] = x[i];
        copy_operand(spare + count, operand, h);
        run_long_binary_link(link, spare, count);
        MAP_HAND(spare[i], b)
        break;
      }
    case MF_LINK_CODE(MF_DO_WITHIN, false): check_bounds(run, x, h, link->instruction->bounds); break;
    case MF_LINK_CODE(MF_DO_KEEP, false): {
      vec *slot = (vec *)operand->at;
      EACH_IN_HAND slot[i] = x[i];
      break;
    }
    case MF_LINK_CODE(MF_DO_SAVE, false): store_hand(operand, x, h); break;
    case MF_LINK_CODE(MF_DO_SIN, false):
      if (h.width < WIDE_HAND || !are_usual_angles(x, count)) goto in_memory;
      MAP_HAND(a, sine(a))
      break;
    case MF_LINK_CODE(MF_DO_STORE, false):
      return run->streams ? stream_hand(operand, x, h) : store_hand(operand, x, h);
    case MF_LINK_CODE(MF_DO_FOLD, false): WITH_FOLD(run->loop->fold, fold_columns, run, x, h); return;
    case MF_LINK_CODE(MF_DO_FOLD_INTO, false):
      WITH_FOLD(run->loop->fold, fold_into, place_in(operand, h), x, h);
      return;
    default:
    in_memory:
      EACH_IN_HAND spare[i] = x[i];
      run_long_link(link, spare, count);
      MAP_HAND(spare[i], b)
    }
  }
}

/* ---- Covering a strip with hands ---- */

/* Some rows of a strip, and in each the bytes from `start` to `end`. */
typedef struct {
  int64_t first_row, end_row, start, end;
} block;

VEC_INLINE void run_hands(chain_run *run, const block *part, int rows, int width) {
  const mf_link *chain = run->loop->chain.items;
  const strip *strips = run->strips;
  const int64_t fetches =
      run->ahead ? mf_ceil_div(run->loop->fetch_rate * rows * width, MF_FETCH_VECTORS) : 0;
  for (int64_t row = part->first_row; row < part->end_row; row += rows)
    for (int64_t column = part->start; column < part->end; column += width * (int64_t)sizeof(vec)) {
      if (fetches) mf_prefetch_some(run->ahead, fetches);
      run_links(run, chain, strips, (hand){rows, width, row, column});
    }
}

#define DEFINE_HANDS(name, rows, width)                                                                      \
  static __attribute__((noinline)) void name(chain_run *run, const block *part) {                            \
    run_hands(run, part, rows, width);                                                                       \
  }
DEFINE_HANDS(run_by_row, 1, MOST_IN_HAND)
DEFINE_HANDS(run_by_2_rows, 2, MOST_IN_HAND / 2)
DEFINE_HANDS(run_by_4_rows, 4, MOST_IN_HAND / 4)
DEFINE_HANDS(run_by_8_rows, 8, MOST_IN_HAND / 8)
DEFINE_HANDS(run_by_column, MOST_IN_HAND, 1)
DEFINE_HANDS(run_by_4_vectors, 1, 4)
DEFINE_HANDS(run_by_vector, 1, 1)

/* The widest hands come first, and the rows that fill no hand go one by one. False if a check has failed. */
static bool run_chain(chain_run *run) {
  static void (*const full_hands[])(chain_run *, const block *) = {run_by_row, run_by_2_rows, run_by_4_rows,
                                                                   run_by_8_rows, run_by_column};
  const int64_t bytes = run->size.width * (int64_t)sizeof(float), rows = run->size.rows;
  for (int64_t start = 0, end; start < bytes; start = end) {
    const int64_t left = (bytes - start) / (int64_t)sizeof(vec);
    const int kind = left >= MOST_IN_HAND ? 0 : __builtin_clzl(left) - __builtin_clzl(MOST_IN_HAND),
              width = MOST_IN_HAND >> kind;
    const int64_t whole_rows = rows & -(1 << kind);
    end = start + (left & -width) * (int64_t)sizeof(vec);
    if (whole_rows) full_hands[kind](run, &(block){0, whole_rows, start, end});
    if (whole_rows < rows)
      (width >= 4 ? run_by_4_vectors : run_by_vector)(run, &(block){whole_rows, rows, start, end});
  }
  return !run->failed;
}
