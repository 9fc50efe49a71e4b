/* The arithmetic of one block of attention.
 *
 * Queries, scores and results are all held transposed, with the rows along the lanes, so softmax works down
 * the vectors and needs no sums across them. With a spread of n, a vector holds n neighbouring elements (or
 * keys) of each of VEC_LANES / n rows. */
#include "kernels/attention/sdpa.h"
#include "kernels/attention/sdpa_product.h"
#include "kernels/floats.h"

#include <float.h>

#define NOT_INLINE static __attribute__((noinline))

/* Each of the first three is one array of vectors for each strip, that many vectors apart. */
typedef struct {
  vec *queries, *results, *scores;
  int64_t query_pitch, result_pitch;
  float *staged; /* a step's keys or values, where they are not rows of float32 already */
} buffers;

/* Pitches are odd, so that the strips fall into different sets of the cache. */
enum { SCORE_PITCH = MF_SDPA_STEP_KEYS + 1 };
_Static_assert(MF_SDPA_STEP_KEYS % VEC_LANES == 0, "masks are applied to whole vectors of keys");

static int64_t whole_vectors(int64_t size) { return mf_round_up(size, VEC_LANES); }

static int64_t staged_vectors(const mf_sdpa_sizes *n) {
  return MF_SDPA_STEP_KEYS * mf_ceil_div(mf_max(n->head_size, n->value_size), VEC_LANES);
}

static size_t scratch_bytes(const mf_sdpa_sizes *n) {
  int64_t vectors =
      MAX_STRIPS * (whole_vectors(n->head_size) + 1 + whole_vectors(n->value_size) + 1 + SCORE_PITCH) +
      staged_vectors(n);
  return (size_t)mf_round_up(vectors * (int64_t)sizeof(vec), MF_CACHE_LINE);
}

VEC_INLINE buffers buffers_of(const mf_sdpa_block *block, int spread) {
  const mf_sdpa_sizes *n = &block->call->n;
  buffers b = {.staged = block->scratch,
               .queries = (vec *)block->scratch + staged_vectors(n),
               .query_pitch = whole_vectors(n->head_size) / spread + 1,
               .result_pitch = whole_vectors(n->value_size) / spread + 1};
  b.results = b.queries + block->strip_count * b.query_pitch;
  b.scores = b.results + block->strip_count * b.result_pitch;
  return b;
}

/* ---- Elements of any type and stride ---- */

/* These two are for a tensor whose rows are not contiguous float32. */
static vec load_any(const mf_tensor *t, int64_t at, int count) {
  if (t->strides[3] == 1 && count == VEC_LANES) {
    if (mf_has_kernels(t->type))
      return vec_load_as((const char *)t->data + at * mf_float_bytes(t->type), t->type);
    if (t->type == MF_BOOL) return vec_load_bytes((const char *)t->data + at);
  }
  if (t->type == MF_FLOAT32 && count == VEC_LANES) {
    vec x = {0};
    VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) x[i] =
        ((const loose_float *)t->data)[at + i * t->strides[3]];
    return x;
  }
  float values[VEC_LANES] = {0};
  for (int i = 0; i < count; i++) values[i] = (float)mf_tensor_float(t, at + i * t->strides[3]);
  return vec_load(values);
}

static void store_any(const mf_tensor *t, int64_t at, vec x, int count) {
  if (t->strides[3] == 1 && count == VEC_LANES)
    vec_store_as((char *)t->data + at * mf_float_bytes(t->type), x, t->type);
  else
    for (int i = 0; i < count; i++) mf_tensor_set_float(t, at + i * t->strides[3], x[i]);
}

static bool has_float_rows(const mf_tensor *t) { return t->type == MF_FLOAT32 && t->strides[3] == 1; }

/* The elements of a row from `first` on, up to `end` or a vector's worth, and then zeros. */
VEC_INLINE vec load_piece(const mf_tensor *t, int64_t row, int64_t first, int64_t end) {
  int count = (int)mf_min(end - first, VEC_LANES);
  if (!has_float_rows(t)) return load_any(t, row + first * t->strides[3], count);
  return vec_load_some((const char *)t->data + 4 * (row + first), count);
}

VEC_INLINE void store_piece(const mf_tensor *t, int64_t row, int64_t first, vec x) {
  int count = (int)mf_min(t->shape[3] - first, VEC_LANES);
  if (has_float_rows(t))
    vec_store_some((char *)t->data + 4 * (row + first), x, count);
  else
    store_any(t, row + first * t->strides[3], x, count);
}

/* A piece of each row of a strip, transposed. */
VEC_INLINE void load_strip(const mf_tensor *t, const int64_t *rows, int64_t first, int64_t end, vec *x,
                           int spread) {
  if (has_float_rows(t) && end - first >= VEC_LANES) {
    VEC_UNROLL for (int r = 0; r < VEC_LANES / spread; r++) x[r] =
        vec_load((const char *)t->data + 4 * (rows[r] + first));
  } else {
    vec pieces[VEC_LANES];
    for (int r = 0; r < VEC_LANES / spread; r++) pieces[r] = load_piece(t, rows[r], first, end);
    VEC_UNROLL for (int r = 0; r < VEC_LANES / spread; r++) x[r] = pieces[r];
  }
  vec_transpose(x, spread);
}

static void stage_rows(mf_sdpa_span span, float *staged) {
  const mf_tensor *t = span.tensor;
  int64_t size = t->shape[3], padded = whole_vectors(size);
  int64_t whole = t->strides[3] == 1 ? size / VEC_LANES * VEC_LANES : 0;
  bool bfloat = t->type == MF_BFLOAT16;
  for (int64_t j = 0; j < span.count; j++) {
    int64_t row = span.at + j * t->strides[2];
    vec *to = (vec *)(staged + j * padded);
    if (whole) { /* contiguous float32 is never staged, so this has 16 bits */
      const char *from = (const char *)t->data + 2 * row;
      for (int64_t d = 0; d < whole; d += VEC_LANES)
        *to++ = bfloat ? vec_load_bfloat16(from + 2 * d) : vec_load_float16(from + 2 * d);
    }
    for (int64_t d = whole; d < size; d += VEC_LANES) *to++ = load_piece(t, row, d, size);
  }
}

/* For a tensor that was saved transposed, so that neighbouring keys lie together. */
static void stage_columns(mf_sdpa_span span, float *staged) {
  mf_tensor columns = *span.tensor;
  const int64_t size = columns.shape[3], apart = columns.strides[3], padded = whole_vectors(size);
  columns.strides[3] = 1;
  for (int64_t d = 0; d < size; d += VEC_LANES) {
    int64_t starts[VEC_LANES];
    for (int i = 0; i < VEC_LANES; i++) starts[i] = span.at + mf_min(d + i, size - 1) * apart;
    for (int64_t j = 0; j < span.count; j += VEC_LANES) {
      vec x[VEC_LANES];
      load_strip(&columns, starts, j, span.count, x, 1);
      VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) {
        vec_store(staged + (j + i) * padded + d, x[i]);
        __builtin_prefetch((const char *)mf_sdpa_address(&columns, starts[i] + j + span.count));
      }
    }
  }
}

/* Returns a span's rows as float32, and the bytes from one to the next. */
VEC_INLINE const char *float_rows(mf_sdpa_span span, float *staged, int64_t *pitch) {
  const mf_tensor *t = span.tensor;
  if (t->shape[3] > 0 && has_float_rows(t)) {
    *pitch = 4 * t->strides[2];
    return (const char *)t->data + 4 * span.at;
  }
  if (t->strides[2] == 1 && t->strides[3] != 1)
    stage_columns(span, staged);
  else
    stage_rows(span, staged);
  *pitch = 4 * whole_vectors(t->shape[3]);
  return (const char *)staged;
}

/* Of `count` floats, lane by lane. */
VEC_INLINE vec squares(const char *from, int64_t count) {
  vec sums[VEC_BATCH] = {0};
  for (; count >= VEC_BATCH * VEC_LANES; count -= VEC_BATCH * VEC_LANES)
    VEC_UNROLL for (int i = 0; i < VEC_BATCH; i++, from += sizeof(vec)) sums[i] +=
        vec_load(from) * vec_load(from);
  for (; count > 0; count -= VEC_LANES, from += sizeof(vec))
    sums[0] += vec_load_some(from, count) * vec_load_some(from, count);
  VEC_UNROLL for (int i = 1; i < VEC_BATCH; i++) sums[0] += sums[i];
  return sums[0];
}

/* The sum of each lane's largest share, which needs no sum across a vector for each row. */
static float longest_square(const mf_sdpa_block *block, mf_sdpa_span all) {
  vec largest = {0}, total = {0};
  for (int64_t first = 0, pitch; first < all.count; first += MF_SDPA_STEP_KEYS) {
    mf_sdpa_span span = {all.tensor, all.at + first * all.tensor->strides[2],
                         mf_min(all.count - first, MF_SDPA_STEP_KEYS)};
    const char *rows = float_rows(span, buffers_of(block, 1).staged, &pitch);
    for (int64_t j = 0; j < span.count; j++) {
      const vec shares = squares(rows + j * pitch, all.tensor->shape[3]);
      largest = vec_max(largest, shares);
      total += shares;
    }
  }
  return vec_sum(largest + 0 * total);
}

/* ---- A block's first and last work ---- */

static bool has_bfloat_rows(const mf_tensor *t) {
  return !t->type || (t->type == MF_BFLOAT16 && t->strides[3] == 1);
}

/* Weights are then rounded to bfloat16, as plain ops round them. Those of a softmax lose no more by that than
 * the result does anyway. */
static bool can_pair(const mf_sdpa_block *block) {
  const mf_sdpa_call *call = block->call;
  const mf_sdpa_args *args = call->args;
  return has_bfloat_rows(&args->k) && has_bfloat_rows(&args->past_key) && has_bfloat_rows(&args->v) &&
         has_bfloat_rows(&args->past_value) && block->spread == 1 && call->n.head_size % 2 == 0 &&
         call->n.value_size % VEC_LANES == 0 && !call->variant.is_pointwise && vec_has_fast_pairs();
}

VEC_INLINE void pack_queries(mf_sdpa_block *block, int spread) {
  const mf_tensor *q = &block->call->args->q;
  const buffers b = buffers_of(block, spread);
  const int height = VEC_LANES / spread;
  const float scale = (float)block->call->args->scale;
  for (int s = 0; s < block->strip_count; s++) {
    vec square = {0}, *to = b.queries + s * b.query_pitch;
    for (int64_t d = 0; d < q->shape[3]; d += VEC_LANES, to += height) {
      vec x[VEC_LANES], piece = {0};
      load_strip(q, block->in_q + (int64_t)s * height, d, q->shape[3], x, spread);
      VEC_UNROLL for (int i = 0; i < height; i++) {
        to[i] = x[i] * scale;
        piece += x[i] * x[i];
      }
      square += piece;
      if (spread > 1 || !block->is_paired) continue;
      VEC_UNROLL for (int i = 0; i < height / 2; i++) to[i - d / 2] = vec_pair(x[2 * i], x[2 * i + 1]);
    }
    ((vec *)block->query_square)[s] = vec_group_sum(square, spread) * scale * scale;
    ((vec *)block->top)[s] = vec_splat(-FLT_MAX); /* finite, so that a score of -inf weighs 0 and not NaN */
    ((vec *)block->sum)[s] = (vec){0};
  }
  block->has_results = false;
}

/* Seldom needed: a block's first step overwrites the results, if it covers every strip. */
static void zero_unset_results(mf_sdpa_block *block) {
  if (block->has_results) return;
  const buffers b = buffers_of(block, block->spread);
  memset(b.results, 0, (size_t)(block->strip_count * b.result_pitch) * sizeof(vec));
  block->has_results = true;
}

VEC_INLINE void write_results(mf_sdpa_block *block, int spread) {
  const mf_tensor *out = block->out;
  const buffers b = buffers_of(block, spread);
  const int height = VEC_LANES / spread;
  for (int s = 0; s < block->strip_count; s++) {
    vec *from = b.results + s * b.result_pitch;
    for (int64_t i = out->shape[3] / spread; i < b.result_pitch - 1; i++) from[i] = (vec){0}; /* padding */
    vec sum = vec_group_sum(((vec *)block->sum)[s], spread), poison = {0};
    vec inverse = vec_select(sum == 0, (vec){0}, 1 / sum);
    const int64_t *rows = block->in_out + (int64_t)s * height;
    for (int64_t d = 0; d < out->shape[3]; d += VEC_LANES, from += height) {
      vec x[VEC_LANES], piece = {0};
      VEC_UNROLL for (int i = 0; i < height; i++) piece += x[i] = from[i] * inverse;
      poison += piece * 0;
      vec_transpose(x, spread);
      /* The rows that fill the last strip are copies, and write the same again. */
      if (has_float_rows(out) && out->shape[3] - d >= VEC_LANES) {
        char *to = (char *)out->data + 4 * d;
        VEC_UNROLL for (int r = 0; r < height; r++) vec_store(to + 4 * rows[r], x[r]);
      } else {
        vec pieces[VEC_LANES];
        VEC_UNROLL for (int r = 0; r < height; r++) pieces[r] = x[r];
        for (int r = 0; r < height && s * height + r < block->row_count; r++)
          store_piece(out, rows[r], d, pieces[r]);
      }
    }
    ((vec *)block->sum)[s] = sum;
    ((vec *)block->poison)[s] = vec_group_sum(poison, spread);
  }
}

/* ---- One strip's scores in one step ---- */

/* From a vector for each key, as the product leaves them, to `spread` keys in each vector. */
VEC_INLINE void gather_scores(vec *scores, int count, int spread) {
  for (int j = count; j % spread; j++) scores[j] = (vec){0};
  for (int g = 0; spread > 1 && g * spread < count; g++) {
    vec x[VEC_LANES];
    VEC_UNROLL for (int i = 0; i < spread; i++) x[i] = scores[g * spread + i];
    scores[g] = gather(x, spread);
  }
}

/* Back to a vector for each key, with a weight in all the lanes of its row. A row that has a vector to itself
 * needs none of that, since loading a weight can copy it to every lane. */
VEC_INLINE void scatter_weights(vec weights, vec *scores, int64_t index, int spread) {
  if (spread == 1 || spread == VEC_LANES)
    scores[index] = weights;
  else
    VEC_UNROLL for (int i = 0; i < spread; i++) scores[index * spread + i] =
        vec_permute(weights, (vec_lane_numbers() & -spread) + i);
}

static void cap_scores(vec *scores, int vectors, float cap) {
  float inverse = fminf(1 / cap, FLT_MAX);
  for (int g = 0; g < vectors; g++) scores[g] = cap * vec_tanh(scores[g] * inverse);
}

static bool covers(mf_range outer, int64_t begin, int64_t end) {
  return outer.begin <= begin && end <= outer.end;
}

VEC_INLINE void mask_scores(const mf_sdpa_block *block, int strip, mf_range keys, vec *scores, int spread) {
  const mf_tensor *mask = &block->call->mask;
  const int height = VEC_LANES / spread;
  const int64_t *rows = block->in_mask + (int64_t)strip * height;
  const vec fill = vec_splat((float)block->call->args->mask_fill);
  for (int64_t j = keys.begin; j < keys.end; j += VEC_LANES, scores += height) {
    if (covers(block->strips[strip].clear, j, mf_min(j + VEC_LANES, keys.end))) continue;
    vec x[VEC_LANES];
    load_strip(mask, rows, j, mask->shape[3], x, spread);
    /* Too many rows for the processor to follow by itself. */
    for (int r = 0; r < height && has_float_rows(mask); r++)
      __builtin_prefetch((const char *)mf_sdpa_address(mask, rows[r] + j + MF_SDPA_STEP_KEYS));
    if (mask->type == MF_BOOL) {
      VEC_UNROLL for (int i = 0; i < height; i++) scores[i] = vec_select(x[i] == 0, fill, scores[i]);
    } else {
      VEC_UNROLL for (int i = 0; i < height; i++) scores[i] += x[i];
    }
  }
}

/* Hides the keys that a row does not see, and the lanes past the step's last key. */
VEC_INLINE void hide_scores(const mf_sdpa_block *block, int strip, mf_range keys, vec *scores, int vectors,
                            int spread) {
  int32_t begins[VEC_LANES], ends[VEC_LANES];
  for (int lane = 0; lane < VEC_LANES; lane++) {
    mf_range visible = mf_sdpa_visible(block->call->args, block->call->n.keys,
                                       block->rows[(strip * VEC_LANES + lane) / spread].query);
    begins[lane] = (int32_t)(mf_min(mf_max(visible.begin, keys.begin), keys.end) - keys.begin);
    ends[lane] = (int32_t)(mf_min(mf_max(visible.end, keys.begin), keys.end) - keys.begin);
  }
  ivec begin = (ivec)vec_load(begins), end = (ivec)vec_load(ends), key = vec_lane_numbers() & (spread - 1);
  const vec hidden = vec_splat(block->call->variant.is_pointwise ? 0 : -INFINITY);
  for (int g = 0; g < vectors; g++, key += spread)
    scores[g] = vec_select((key >= begin) & (key < end), scores[g], hidden);
}

VEC_INLINE vec highest(const vec *scores, int vectors, vec top) {
  int g = 0;
  for (; g + 4 <= vectors; g += 4)
    top = vec_max(vec_max(vec_max(scores[g], scores[g + 1]), vec_max(scores[g + 2], scores[g + 3])), top);
  for (; g < vectors; g++) top = vec_max(scores[g], top);
  return top;
}

/* Returns the sum of the weights. */
VEC_INLINE vec weigh_batch(vec *scores, int first, int count, vec top, int spread) {
  vec x[VEC_BATCH];
  VEC_UNROLL for (int i = 0; i < count; i++) x[i] = scores[first + i] - top;
  vec_exp_batch(x, count);
  VEC_UNROLL for (int i = 0; i < count; i++) scatter_weights(x[i], scores, first + i, spread);
  VEC_UNROLL for (int i = 1; i < count; i++) x[0] += x[i];
  return x[0];
}

/* Turns scores into weights, and returns the factor that brings earlier results to the new top. A NaN among
 * the scores may be missed by the top, but reaches the sum. */
VEC_INLINE vec weigh_scores(vec *scores, int vectors, vec *top, vec *sum, int spread) {
  vec now = vec_group_max(highest(scores, vectors, *top), spread), added = {0};
  vec keep = vec_exp_bounded(*top - now);
  *top = now;
  int g = vectors; /* backwards, since scattering overwrites later vectors */
  for (; g >= VEC_BATCH; g -= VEC_BATCH) added += weigh_batch(scores, g - VEC_BATCH, VEC_BATCH, now, spread);
  for (; g >= 1; g--) added += weigh_batch(scores, g - 1, 1, now, spread);
  *sum = *sum * keep + added;
  return keep;
}

/* Out of line, where no call nearby drives the constants of exp out of their registers. */
NOT_INLINE vec weigh(vec *scores, int vectors, vec *top, vec *sum, int spread) {
  return WITH_SPREAD(spread, weigh_scores, scores, vectors, top, sum);
}

VEC_INLINE vec weigh_strip(mf_sdpa_block *block, const mf_sdpa_step *step, int strip, vec *scores,
                           int spread) {
  const mf_range keys = {step->first_key, step->first_key + step->keys.count};
  const mf_sdpa_call *call = block->call;
  const int count = (int)(keys.end - keys.begin), vectors = (count + spread - 1) / spread;
  if (call->args->softcap > 0) cap_scores(scores, vectors, (float)call->args->softcap);
  if (call->variant.modifier) call->modifier_kernel->modify(block, step, strip, scores);
  if (call->mask.type) mask_scores(block, strip, keys, scores, spread);
  if (count % spread || !covers(block->strips[strip].open, keys.begin, keys.end))
    hide_scores(block, strip, keys, scores, vectors, spread);

  if (!call->variant.is_pointwise)
    return weigh(scores, vectors, (vec *)block->top + strip, (vec *)block->sum + strip, spread);
  for (int g = vectors - 1; spread > 1 && g >= 0; g--) scatter_weights(scores[g], scores, g, spread);
  return vec_splat(1);
}

/* ---- A step ---- */

static uintptr_t row_address(mf_sdpa_span span, int64_t row) {
  return mf_sdpa_address(span.tensor, span.at + row * span.tensor->strides[2]);
}

VEC_INLINE void score_keys(mf_sdpa_block *block, const mf_sdpa_step *step, bool is_paired, int spread) {
  const buffers b = buffers_of(block, spread);
  int64_t pitch = 2 * step->keys.tensor->strides[2];
  const char *keys =
      is_paired ? (const char *)row_address(step->keys, 0) : float_rows(step->keys, b.staged, &pitch);
  const product p = {.a = keys,
                     .a_pitch = pitch,
                     .a_step = spread * (int64_t)sizeof(float),
                     .b = b.queries + step->first_strip * b.query_pitch,
                     .b_pitch = b.query_pitch,
                     .c = b.scores,
                     .c_pitch = SCORE_PITCH,
                     .count = step->keys.count,
                     .depth = block->call->n.head_size / (is_paired ? 2 : spread),
                     .c_is_scores = true,
                     .is_paired = is_paired,
                     .factor = (float)block->call->args->scale,
                     .ahead = row_address(step->values, 0),
                     .upcoming = &block->upcoming};
  multiply(&p, step->strip_count, spread);
}

VEC_INLINE void weigh_keys(mf_sdpa_block *block, const mf_sdpa_step *step, vec *keep, int spread) {
  vec *scores = buffers_of(block, spread).scores;
  for (int s = 0; s < step->strip_count; s++, scores += SCORE_PITCH) {
    if (!is_lone_row(spread, step->strip_count)) gather_scores(scores, (int)step->keys.count, spread);
    keep[s] = weigh_strip(block, step, step->first_strip + s, scores, spread);
  }
}

/* Rows this many bytes apart fall into so few sets of the first cache that they evict each other between
 * one tile and the next. Heads that are views of [B,S,H*D] often do. A copy pays, but not with 16 lanes,
 * whose tiles do enough work to hide the misses. */
enum { CLASHING_PITCH = 2048 };

VEC_INLINE const char *draw_together(const char *rows, mf_sdpa_span span, float *staged, int64_t *pitch) {
  const int64_t size = span.tensor->shape[3];
  vec *to = (vec *)staged;
  for (int64_t j = 0; j < span.count; j++, rows += *pitch)
    for (int64_t d = 0; d < size; d += VEC_LANES) *to++ = vec_load_some(rows + 4 * d, size - d);
  *pitch = 4 * whole_vectors(size);
  return (const char *)staged;
}

/* Makes each two keys one, in the weights and in the values. A last key by itself is paired with zeros. */
static const char *pair_keys(const buffers *b, const mf_sdpa_step *step, int64_t *pitch) {
  const int64_t count = step->keys.count, size = step->values.tensor->shape[3];
  for (vec *weights = b->scores; weights < b->scores + (int64_t)step->strip_count * SCORE_PITCH;
       weights += SCORE_PITCH) {
    weights[count] = (vec){0};
    for (int64_t j = 0; j < count; j += 2) /* a NaN that rounds to a number has reached the sum already */
      weights[j / 2] = vec_pair((vec)((uvec)weights[j] + 0x8000), (vec)((uvec)weights[j + 1] + 0x8000));
  }
  vec *to = (vec *)b->staged;
  for (int64_t j = 0; j < count; j += 2) {
    const char *first = (const char *)row_address(step->values, j),
               *second = (const char *)row_address(step->values, j + 1);
    for (int64_t d = 0; d < size; d += VEC_LANES)
      *to++ = vec_pair(vec_load_bfloat16(first + 2 * d),
                       j + 1 < count ? vec_load_bfloat16(second + 2 * d) : (vec){0});
  }
  *pitch = 4 * size;
  return (const char *)b->staged;
}

VEC_INLINE void sum_values(mf_sdpa_block *block, const mf_sdpa_step *step, const vec *keep, bool is_paired,
                           int spread) {
  const buffers b = buffers_of(block, spread);
  int64_t pitch;
  const char *values = is_paired ? pair_keys(&b, step, &pitch) : float_rows(step->values, b.staged, &pitch);
  if (VEC_LANES < 16 && spread == 1 && pitch % CLASHING_PITCH == 0 && values != (const char *)b.staged)
    values = draw_together(values, step->values, b.staged, &pitch);
  const product p = {.a = values,
                     .a_pitch = spread * (int64_t)sizeof(float),
                     .a_step = pitch,
                     .b = b.scores,
                     .b_pitch = SCORE_PITCH,
                     .c = b.results + step->first_strip * b.result_pitch,
                     .c_pitch = b.result_pitch,
                     .count = block->call->n.value_size / spread,
                     .depth = is_paired ? (step->keys.count + 1) / 2 : step->keys.count,
                     .is_paired = is_paired,
                     .factor = 1,
                     .keep = keep,
                     .b_is_floats = spread == VEC_LANES,
                     .ahead = row_address(step->keys, step->keys.count),
                     .upcoming = &block->upcoming};
  multiply(&p, step->strip_count, spread);
}

/* The products are functions of their own, to have all the registers. */
NOT_INLINE void score(mf_sdpa_block *block, const mf_sdpa_step *step) {
  WITH_SPREAD(block->spread, score_keys, block, step, false);
}
NOT_INLINE void accumulate(mf_sdpa_block *block, const mf_sdpa_step *step, const vec *keep) {
  WITH_SPREAD(block->spread, sum_values, block, step, keep, false);
}
NOT_INLINE void score_pairs(mf_sdpa_block *block, const mf_sdpa_step *step) {
  score_keys(block, step, true, 1);
}
NOT_INLINE void accumulate_pairs(mf_sdpa_block *block, const mf_sdpa_step *step, const vec *keep) {
  sum_values(block, step, keep, true, 1);
}

static void run_step(mf_sdpa_block *block, const mf_sdpa_step *step) {
  vec keep[MAX_STRIPS];
  const bool is_paired = VEC_LANES == 16 && block->is_paired;
  (is_paired ? score_pairs : score)(block, step);
  WITH_SPREAD(block->spread, weigh_keys, block, step, keep);
  if (step->strip_count < block->strip_count) zero_unset_results(block);
  (is_paired ? accumulate_pairs : accumulate)(block, step, block->has_results ? keep : NULL);
  block->has_results = true;
}

static void begin(mf_sdpa_block *block) {
  block->is_paired = can_pair(block);
  WITH_SPREAD(block->spread, pack_queries, block);
}
static void end(mf_sdpa_block *block) {
  zero_unset_results(block);
  WITH_SPREAD(block->spread, write_results, block);
}

const mf_sdpa_kernel MF_SIMD_NAME(mf_sdpa_kernel) = {.lanes = VEC_LANES,
                                                     .max_strips = MAX_STRIPS,
                                                     .scratch_bytes = scratch_bytes,
                                                     .begin = begin,
                                                     .step = run_step,
                                                     .end = end,
                                                     .longest_square = longest_square};
