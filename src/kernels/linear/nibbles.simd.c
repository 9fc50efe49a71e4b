/* The product with weights of four bits.
 *
 * A piece of a panel is staged in the first cache, with one column in each lane. From there a strip is
 * multiplied in integers or in floats; for many rows of floats the piece is widened, and goes to the usual
 * inner loops.
 *
 * For integers a lane holds four codes as bytes. Codes 0, 2, 4 and 6 of each eight come first, and then 1, 3,
 * 5 and 7, since that is how a mask and a shift part them. */
#include "kernels/linear/panel_vectors.h"

#include <stddef.h>

enum {
  /* Over this many rows, sums of products fit 16 bits. A group lies within one block. */
  LONGEST_GROUP = 32,
  SHORTEST_GROUP = 16,
  STAGE_DEPTH = MF_NIBBLE_STAGE_DEPTH,
  WIDENED_DEPTH = 256,
  HEIGHT = 4 /* rows of a strip in integers, which needs more registers to spare */
};

/* One group of a row of the left operand, rounded. It takes less room than its floats did. */
typedef struct __attribute__((may_alias)) {
  int8_t values[LONGEST_GROUP]; /* in the order of the staged codes */
  int16_t negated_sums[2];      /* of the values that meet the low and the high half of a lane */
  float scale;
} rounded_group;

typedef struct {
  uvec words[STAGE_DEPTH / 8][PANEL_VECTORS], codes[STAGE_DEPTH / 4][PANEL_VECTORS];
  vec scales[STAGE_DEPTH / SHORTEST_GROUP][PANEL_VECTORS];
  uvec zero_points[STAGE_DEPTH / SHORTEST_GROUP][PANEL_VECTORS]; /* in both halves of a lane */
  vec widened[WIDENED_DEPTH][PANEL_VECTORS];
} stage;
_Static_assert(sizeof(stage) <= MF_NIBBLE_STAGE_DEPTH * PANEL_WIDTH * sizeof(float),
               "it fits a float32 panel");

static int64_t group_size(const mf_nibbles *weights) { return mf_min(weights->block, LONGEST_GROUP); }
static int64_t block_count(const mf_nibbles *weights) { return mf_ceil_div(weights->depth, weights->block); }

/* ---- Products of integers ----
 *
 * vec_dot_bytes(a, b) multiplies the unsigned bytes of a by the signed bytes of b, and adds neighbouring
 * products into 16 bits, which they must fit. vec_dot_shorts(a, b) does the same from signed 16 bits to 32.
 */

/* Sums of these wrap. */
typedef uint16_t svec __attribute__((vector_size(4 * VEC_LANES)));

#if defined(MF_SIMD_AVX512)
VEC_INLINE svec vec_dot_bytes(uvec a, uvec b) { return (svec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b); }
VEC_INLINE ivec vec_dot_shorts(svec a, svec b) { return (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
#elif defined(MF_SIMD_AVX2)
VEC_INLINE svec vec_dot_bytes(uvec a, uvec b) { return (svec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b); }
VEC_INLINE ivec vec_dot_shorts(svec a, svec b) { return (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
#else
VEC_INLINE svec vec_dot_bytes(uvec a, uvec b) {
  typedef int16_t shorts __attribute__((vector_size(4 * VEC_LANES)));
  return ((svec)a & 255) * (svec)((shorts)((svec)b << 8) >> 8) + ((svec)a >> 8) * (svec)((shorts)b >> 8);
}
VEC_INLINE ivec vec_dot_shorts(svec a, svec b) {
  return ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16) + ((ivec)a >> 16) * ((ivec)b >> 16);
}
#endif

/* ---- Rounding the left operand ---- */

/* NaN if any is not finite. */
VEC_INLINE float largest_magnitude(const float *x, int64_t count) {
  vec largest = vec_splat(0), poison = vec_splat(0);
  for (int64_t i = 0; i < count; i += VEC_LANES) {
    largest = vec_max(largest, vec_abs(vec_load(x + i)));
    poison += vec_load(x + i) * 0;
  }
  return vec_largest(largest) + vec_sum(poison);
}

VEC_INLINE rounded_group round_group(const float *x, int64_t count, float largest) {
  const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
  const float inverse = largest >= 0x1p-120F ? 127 / largest : 0;
  int32_t whole[LONGEST_GROUP];
  for (int64_t i = 0; i < count; i += VEC_LANES) {
    vec scaled = vec_held(vec_load(x + i) * inverse);
    vec_store(whole + i, (vec)((uvec)(scaled + rounder) - (uvec)vec_splat(rounder)));
  }
  rounded_group group = {.scale = largest / 127};
  uint32_t sums[2] = {0};
  for (int64_t i = 0; i < count; i += 8) VEC_UNROLL for (int j = 0; j < 8; j++) {
      group.values[i + j % 2 * 4 + j / 2] = (int8_t)whole[i + j];
      sums[j / 4] -= (uint32_t)whole[i + j];
    }
  for (int half = 0; half < 2; half++) group.negated_sums[half] = (int16_t)sums[half];
  return group;
}

static void round_rows(float *rows, int64_t pitch, int64_t count, const mf_nibbles *weights) {
  const int64_t block = weights->block, size = group_size(weights), padded = block_count(weights) * block;
  for (float *row = rows; row < rows + count * pitch; row += pitch) {
    rounded_group *next = (rounded_group *)row;
    memset(row + weights->depth, 0, (size_t)(padded - weights->depth) * sizeof(float));
    for (const float *x = row; x < row + padded; x += block) {
      float largest = largest_magnitude(x, block);
      for (int64_t i = 0; i < block; i += size) *next++ = round_group(x + i, size, largest);
    }
  }
}

/* ---- Staging ---- */

/* `depth` rows of one panel from row `first` on, which is where a group starts. */
typedef struct {
  int64_t first, depth, column, columns;
} piece;

static void read_columns(void *to, const void *from, mf_type type, int64_t length, const piece *at,
                         int64_t first, int64_t count) {
  mf_matrix whole = {(char *)from, type, length, at->column + at->columns, 1, length};
  mf_matrix part = mf_matrix_part(whole, first, count, at->column, at->columns);
  if (at->columns < PANEL_WIDTH) memset(to, 0, (size_t)(count * PANEL_WIDTH) * sizeof(float));
  MF_SIMD_NAME(mf_layout_kernels).read(to, PANEL_WIDTH, &part);
}

static void stage_zero_points(stage *to, const mf_nibbles *weights, const piece *at, int64_t first,
                              int64_t count) {
  const int64_t length = (block_count(weights) + 1) / 2;
  uvec eight[PANEL_VECTORS] = {0}; /* the next eight of each column */
  for (int64_t block = first; block < first + count; block++) {
    for (int64_t j = 0; (block == first || block % 8 == 0) && j < at->columns; j++) {
      const uint8_t *from = weights->zero_points + (at->column + j) * length + block / 8 * 4;
      uint32_t word = 0;
      for (int64_t i = 0; i < mf_min(4, length - block / 8 * 4); i++) word |= (uint32_t)from[i] << 8 * i;
      eight[j / VEC_LANES][j % VEC_LANES] = word;
    }
    VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      uvec point = eight[v] >> (uint32_t)(block % 8 * 4) & 15;
      to->zero_points[block - first][v] = point | point << 16;
    }
  }
}

static void stage_piece(stage *to, const mf_nibbles *weights, const piece *at) {
  const int64_t blocks = block_count(weights), first = at->first / weights->block;
  const int64_t count = mf_ceil_div(at->first + at->depth, weights->block) - first;
  /* Eight codes move as one float, whose bits are only copied. */
  read_columns(to->words, weights->codes, MF_FLOAT32, blocks * weights->block / 8, at, at->first / 8,
               at->depth / 8);
  read_columns(to->scales, weights->scales, weights->scale_type, blocks, at, first, count);
  if (weights->zero_points) stage_zero_points(to, weights, at, first, count);
}

/* Row `four` of the codes as bytes, which is half of a row of words. */
VEC_INLINE uvec codes_as_bytes(const uvec *words, int64_t four, int v) {
  return words[four / 2 * PANEL_VECTORS + v] >> (uint32_t)(four % 2 * 4) & 0x0f0f0f0f;
}

/* For several rows of the left operand. A lone one, as in decoding, reads the words. */
static void stage_bytes(stage *to, int64_t depth) {
  for (int64_t word = 0; word < depth / 8; word++) VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      to->codes[2 * word][v] = codes_as_bytes(to->words[word], 0, v);
      to->codes[2 * word + 1][v] = codes_as_bytes(to->words[word], 1, v);
    }
}

/* ---- Strips, straight from the codes ---- */

typedef struct {
  const stage *weights;
  const float *left; /* rounded rows, or else floats from the piece's first row on */
  bool is_rounded;
  int64_t left_pitch;
  int64_t first_group, groups, group_size;
  int groups_in_block;               /* as a power of two */
  uintptr_t next_codes, next_scales; /* prefetched meanwhile, a step further for each group */
  int64_t code_step, scale_step;
} strip_work;

VEC_INLINE uvec splat_word(const void *from) { return (uvec)vec_load_repeated(from, 1); }

/* Prefetches, and gives the group's block among those that are staged. */
VEC_INLINE int64_t begin_group(const strip_work *work, int64_t g) {
  for (int64_t at = 0; at < work->code_step; at += MF_CACHE_LINE)
    __builtin_prefetch((const void *)(work->next_codes + g * work->code_step + at), 0, 2);
  __builtin_prefetch((const void *)(work->next_scales + g * work->scale_step), 0, 2);
  return ((work->first_group + g) >> work->groups_in_block) - (work->first_group >> work->groups_in_block);
}

/* Code `j` of each lane's eight, less the zero point. */
VEC_INLINE vec centred_code(uvec word, int j, uvec zero_points) {
  return __builtin_convertvector((ivec)(word >> 4 * j & 15) - (ivec)(zero_points & 15), vec);
}

VEC_INLINE void sum_floats(const strip_work *work, vec totals[HEIGHT][PANEL_VECTORS], int height) {
  const float *left = work->left;
  const uvec *words = work->weights->words[0];
  for (int64_t g = 0; g < work->groups; g++) {
    const int64_t block = begin_group(work, g);
    vec sums[HEIGHT][PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < work->group_size; k += 8, words += PANEL_VECTORS, left += 8)
      VEC_UNROLL for (int j = 0; j < 8; j++) VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
        vec weight = centred_code(words[v], j, work->weights->zero_points[block][v]);
        VEC_UNROLL for (int i = 0; i < height; i++) sums[i][v] += weight * left[i * work->left_pitch + j];
      }
    VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      totals[i][v] += sums[i][v] * work->weights->scales[block][v];
    }
  }
}

VEC_INLINE void sum_integers(const strip_work *work, vec totals[HEIGHT][PANEL_VECTORS], int height,
                             int64_t size) {
  const int64_t pitch = work->left_pitch * (int64_t)sizeof(float);
  const char *left = (const char *)((const rounded_group *)work->left + work->first_group);
  const uvec *codes = work->weights->codes[0];
  for (int64_t g = 0; g < work->groups; g++, left += sizeof(rounded_group)) {
    const int64_t block = begin_group(work, g);
    svec sums[HEIGHT][PANEL_VECTORS];
    VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      sums[i][v] = (svec)work->weights->zero_points[block][v] *
                   (svec)splat_word(left + i * pitch + offsetof(rounded_group, negated_sums));
    }
    VEC_UNROLL for (int64_t k = 0; k < size; k += 4, codes += PANEL_VECTORS) {
      uvec four[PANEL_VECTORS];
      VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
        if (height == 1)
          four[v] = codes_as_bytes(work->weights->words[g * size / 8], k / 4, v);
        else
          four[v] = (uvec)vec_held((vec)codes[v]);
      }
      VEC_UNROLL for (int i = 0; i < height; i++) {
        uvec values = splat_word(left + i * pitch + k);
        VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
          sums[i][v] = (svec)vec_held((vec)(sums[i][v] + vec_dot_bytes(four[v], values)));
        }
      }
    }
    VEC_UNROLL for (int i = 0; i < height; i++) VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      vec scale = work->weights->scales[block][v] *
                  (vec)splat_word(left + i * pitch + offsetof(rounded_group, scale));
      totals[i][v] += __builtin_convertvector(vec_dot_shorts(sums[i][v], (svec){0} + 1), vec) * scale;
    }
  }
}

VEC_INLINE void sum_rows(const strip_work *work, vec totals[HEIGHT][PANEL_VECTORS], int height) {
  if (!work->is_rounded)
    sum_floats(work, totals, height);
  else if (work->group_size == LONGEST_GROUP)
    sum_integers(work, totals, height, LONGEST_GROUP);
  else
    sum_integers(work, totals, height, SHORTEST_GROUP);
}

static __attribute__((noinline)) void sum_strip(const strip_work *work, vec totals[HEIGHT][PANEL_VECTORS],
                                                int64_t height) {
  switch (height) {
  case 1: sum_rows(work, totals, 1); break;
  case 2: sum_rows(work, totals, 2); break;
  case 3: sum_rows(work, totals, 3); break;
  default: sum_rows(work, totals, HEIGHT); break;
  }
}

static void multiply_strips(const mf_block *block, const mf_nibbles *weights, const stage *staged,
                            const piece *at) {
  const int64_t size = group_size(weights), blocks = block_count(weights),
                scale_size = mf_float_bytes(weights->scale_type);
  const int64_t next = at->column + PANEL_WIDTH;
  strip_work work = {
      .weights = staged,
      .left = block->a + (weights->rounds_left ? 0 : at->first),
      .is_rounded = weights->rounds_left,
      .left_pitch = block->a_pitch,
      .first_group = at->first / size,
      .groups = at->depth / size,
      .group_size = size,
      .groups_in_block = __builtin_ctzll((uint64_t)(weights->block / size)),
      .next_codes = (uintptr_t)weights->codes +
                    (uintptr_t)((next * blocks * weights->block + at->first * PANEL_WIDTH) / 2),
      .next_scales = (uintptr_t)weights->scales +
                     (uintptr_t)((next * blocks + at->first / weights->block * PANEL_WIDTH) * scale_size),
      .code_step = size * PANEL_WIDTH / 2,
      .scale_step = PANEL_WIDTH * scale_size * size / weights->block};
  for (int64_t row = 0; row < block->rows; row += HEIGHT, work.left += HEIGHT * work.left_pitch) {
    const int64_t height = mf_min(HEIGHT, block->rows - row);
    float *sums = block->sums + row * block->sums_pitch;
    vec totals[HEIGHT][PANEL_VECTORS];
    for (int64_t i = 0; i < height; i++) VEC_UNROLL for (int64_t v = 0; v < PANEL_VECTORS; v++) {
        int64_t left = at->columns - v * VEC_LANES;
        totals[i][v] = block->accumulate && left > 0
                           ? vec_load_some(sums + i * block->sums_pitch + v * VEC_LANES, left)
                           : vec_splat(0);
        __builtin_prefetch(sums + i * block->sums_pitch, 1);
      }
    sum_strip(&work, totals, height);
    work.code_step = 0;
    for (int64_t i = 0; i < height; i++)
      for (int64_t j = 0; j < at->columns; j += VEC_LANES)
        vec_store_some(sums + i * block->sums_pitch + j, totals[i][j / VEC_LANES], at->columns - j);
  }
}

/* ---- Many rows of floats, which pay for widening the codes first ---- */

static void widen(stage *staged, const mf_nibbles *weights, const piece *at, int64_t first, int64_t count) {
  const int shift = __builtin_ctzll((uint64_t)weights->block);
  for (int64_t k = 0; k < count; k += 8) VEC_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      const int64_t block = ((at->first + first + k) >> shift) - (at->first >> shift);
      const uvec word = staged->words[(first + k) / 8][v], points = staged->zero_points[block][v];
      const vec scale = staged->scales[block][v];
      VEC_UNROLL for (int j = 0; j < 8; j++) staged->widened[k + j][v] =
          centred_code(word, j, points) * scale;
    }
}

static void multiply_widened(mf_block block, const mf_nibbles *weights, stage *staged, const piece *at) {
  block.b = (mf_panels){(char *)staged->widened, MF_FLOAT32, sizeof *staged->widened, 0};
  const int64_t depth = mf_min(at->depth, weights->depth - at->first);
  block.a += at->first;
  for (int64_t first = 0; first < depth;
       first += WIDENED_DEPTH, block.a += WIDENED_DEPTH, block.accumulate = true) {
    block.depth = mf_min(WIDENED_DEPTH, depth - first);
    widen(staged, weights, at, first, block.depth);
    MF_SIMD_NAME(mf_multiply_kernels).multiply(&block);
  }
}

static void multiply(const mf_block *tile, const mf_nibbles *weights, int64_t column, void *scratch) {
  stage *staged = scratch;
  const int64_t size = group_size(weights), depth = mf_round_up(weights->depth, size);
  for (int64_t i = 0;
       !weights->zero_points && i < mf_min(block_count(weights), MF_COUNT(staged->zero_points)); i++)
    for (int v = 0; v < PANEL_VECTORS; v++) staged->zero_points[i][v] = (uvec){0} + 0x00080008;
  for (int64_t j = 0; j < tile->columns; j += PANEL_WIDTH)
    for (int64_t first = 0; first < depth; first += STAGE_DEPTH) {
      piece at = {first, mf_min(STAGE_DEPTH, depth - first), column + j,
                  mf_min(PANEL_WIDTH, tile->columns - j)};
      mf_block block = *tile;
      block.sums += j;
      block.columns = at.columns;
      block.accumulate = first > 0;
      stage_piece(staged, weights, &at);
      if (weights->rounds_left && tile->rows > 1) stage_bytes(staged, at.depth);
      if (weights->rounds_left || (tile->rows <= HEIGHT && depth == weights->depth))
        multiply_strips(&block, weights, staged, &at);
      else
        multiply_widened(block, weights, staged, &at);
    }
}

const mf_nibble_kernel MF_SIMD_NAME(mf_nibble_kernels) = {round_rows, multiply};
