/* The register tile behind both of attention's matrix products; a part of sdpa.simd.c.
 *
 * Query rows lie along the lanes. Keys and values are only ever broadcast, mostly straight from where the
 * caller keeps them, so they need no packing and no alignment. */
#pragma once

#include "kernels/attention/sdpa.h"
#include "kernels/simd.h"

enum {
  MAX_STRIPS = VEC_REGISTERS == 32 ? 4 : 3,
  USUAL_TILE = 8, /* the greatest height, but for a tile that gathers */
  MAX_TILE = 16,
  UPCOMING_ROWS = 3 /* prefetched with each tile */
};

/* For each strip s and each i: c[s][i] = keep[s] * c[s][i] + the sum over k of a(i, k) * b[s][k], where a(i,
 * k) is `spread` floats, repeated across the vector. */
typedef struct {
  const char *a;
  int64_t a_pitch, a_step; /* bytes from one i, and from one k, to the next */
  const vec *b;
  int64_t b_pitch; /* vectors from one strip to the next */
  vec *c;
  int64_t c_pitch;
  int64_t count, depth; /* of i and of k */
  const vec *keep;      /* NULL to overwrite c */
  bool b_is_floats;     /* each standing for a vector of its copies */
  bool c_is_scores;     /* which a lone row stores gathered */
  bool is_paired;       /* each float of a and b is two bfloat16s, for two values of k */
  float factor;         /* on the sums, if they are paired and overwrite c */
  uintptr_t ahead;      /* memory that is needed next: as much of it is prefetched as is read of a */
  mf_sdpa_upcoming *upcoming;
} product;

/* Takes a vector for each of `spread` keys, with a score's terms in `spread` lanes. Adds those up, and
 * returns the scores of all the keys in one vector. */
VEC_INLINE vec gather(vec *x, int spread) {
  VEC_UNROLL for (int stage = 0; stage < __builtin_ctz(spread); stage++)
      VEC_UNROLL for (int i = 0; i < spread; i += 2 << stage) {
    vec_exchange(&x[i], &x[i + (1 << stage)], 1 << stage);
    x[i] += x[i + (1 << stage)];
  }
  return x[0];
}

/* Decoding without grouped heads. It has so few multiply-adds for each key that storing their terms would
 * show. */
VEC_INLINE bool is_lone_row(int spread, int strips) { return spread == VEC_LANES && strips == 1; }

VEC_INLINE void prefetch_upcoming(mf_sdpa_upcoming *upcoming) {
  for (int i = 0; i < UPCOMING_ROWS && upcoming->count > 0; i++) {
    const char *row = (const char *)upcoming->rows[--upcoming->count];
    for (int64_t at = 0; at < upcoming->row_bytes; at += MF_CACHE_LINE) __builtin_prefetch(row + at);
  }
}

VEC_INLINE vec add_terms(const product *p, vec sum, vec a, vec b) {
  if (p->is_paired) return vec_add_pairs(sum, a, b);
  return sum + a * b;
}

/* Computes `height` values of i from `first` on, and returns how far the prefetching has come. */
VEC_INLINE uintptr_t multiply_tile(const product *p, int64_t first, uintptr_t ahead, int spread, int strips,
                                   int height) {
  vec sums[MAX_TILE][MAX_STRIPS];
  VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int s = 0; s < strips; s++) sums[i][s] =
      (vec){0};

  const int bytes_read = height * spread * (int)sizeof(float);
  const char *a = p->a + first * p->a_pitch;
  const int b_step = p->b_is_floats ? 1 : VEC_LANES;
  for (const float *b = (const float *)p->b, *end = b + p->depth * b_step; b < end;
       b += b_step, a += p->a_step, ahead += bytes_read) {
    VEC_UNROLL for (int line = 0; line < bytes_read; line += MF_CACHE_LINE)
        __builtin_prefetch((const char *)ahead + line);
    vec column[MAX_STRIPS];
    VEC_UNROLL for (int s = 0; s < strips; s++) column[s] =
        vec_held(vec_load_repeated(b + s * p->b_pitch * VEC_LANES, b_step));
    VEC_UNROLL for (int i = 0; i < height; i++) {
      vec factor = vec_load_repeated(a + i * p->a_pitch, spread);
      if (strips > 1) factor = vec_held(factor);
      VEC_UNROLL for (int s = 0; s < strips; s++) sums[i][s] = add_terms(p, sums[i][s], factor, column[s]);
    }
  }
  vec *c = p->c + first;
  if (p->c_is_scores && is_lone_row(spread, strips)) {
    vec terms[VEC_LANES];
    VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) terms[i] = i < height ? sums[i][0] : (vec){0};
    p->c[first / VEC_LANES] = gather(terms, spread);
  } else if (p->keep) {
    VEC_UNROLL for (int s = 0; s < strips; s++) {
      vec kept = p->keep[s];
      VEC_UNROLL for (int i = 0; i < height; i++) c[s * p->c_pitch + i] =
          kept * c[s * p->c_pitch + i] + sums[i][s];
    }
  } else {
    VEC_UNROLL for (int s = 0; s < strips; s++) VEC_UNROLL for (int i = 0; i < height; i++)
        c[s * p->c_pitch + i] = sums[i][s] * (p->is_paired ? p->factor : 1);
  }
  return ahead;
}

VEC_INLINE void multiply_strips(const product *p, int spread, int strips) {
  const int fitting = VEC_REGISTERS * 3 / 4 / strips;
  const int height =
      p->c_is_scores && is_lone_row(spread, strips) ? VEC_LANES : (int)mf_min(fitting, USUAL_TILE);
  uintptr_t ahead = p->ahead;
  int64_t i = 0;
  for (; p->count - i >= height; i += height) {
    prefetch_upcoming(p->upcoming);
    ahead = multiply_tile(p, i, ahead, spread, strips, height);
  }
  /* Each height that may be left has a tile of its own. */
  VEC_UNROLL for (int left = 1; left < height; left++) if (p->count - i == left)
      multiply_tile(p, i, ahead, spread, strips, left);
}

/* Inlined, so that the fields which the caller sets to constants fold into the addresses. */
VEC_INLINE void multiply(const product *p, int strips, int spread) {
  if (strips == 1)
    multiply_strips(p, spread, 1);
  else if (strips == 2)
    multiply_strips(p, spread, 2);
  else if (strips == 3)
    multiply_strips(p, spread, 3);
  else
    multiply_strips(p, spread, MAX_STRIPS);
}
