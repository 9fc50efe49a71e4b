/* Marks a block's tiles, by running the modifier on intervals. A tile is one strip's rows by MF_TILE_KEYS
 * keys, and each lane here stands for one tile.
 *
 * A tile is left out if its weights are sure to be 0, or if its scores are sure to be so low that they will
 * very likely get none. The block checks that afterwards, against the highest score that was left out. */
#include "kernels/attention/sdpa.h"
#include "kernels/program/interval.h"

enum { WHOLE_BLOCK = MF_SDPA_MAX_STRIPS, PARTS }; /* the rows that are bounded together: a strip, or all */

/* ---- Bounds of plain floats. The high end is NaN if one of them is. ---- */

static mf_interval bound_floats(const float *data, int64_t count) {
  mf_interval x = {INFINITY, -INFINITY};
  bool has_nan = false;
  for (int64_t i = 0; i < count; i++) {
    x.low = data[i] < x.low ? data[i] : x.low;
    x.high = data[i] > x.high ? data[i] : x.high;
    has_nan |= isnan(data[i]);
  }
  return has_nan ? (mf_interval){NAN, NAN} : x;
}

static void bound_tiles(const float *data, int64_t count, float *low, float *high) {
  for (int64_t at = 0; at < count; at += MF_TILE_KEYS) {
    const mf_interval x = count - at < MF_TILE_KEYS ? bound_floats(data + at, count - at)
                                                    : bound_floats(data + at, MF_TILE_KEYS);
    *low++ = x.low;
    *high++ = x.high;
  }
}

/* ---- Bounds of a source over some rows ---- */

typedef struct {
  mf_interval all; /* if it does not vary by key */
  /* Otherwise, which of the source's bounds those rows' first tile touches. */
  int count;
  int64_t touched[2 * MF_SDPA_MAX_LANES];
} reach;

static void touch(reach *r, int64_t bound) {
  for (int i = r->count - 1; i >= 0 && i >= r->count - 2; i--)
    if (r->touched[i] == bound) return;
  r->touched[r->count++] = bound;
}

static void find_reach(reach *r, const mf_source *source, const mf_sdpa_block *block, int first_row,
                       int rows) {
  float values[MF_SDPA_MAX_LANES];
  r->count = 0;
  if (mf_source_has_one_row(source, block)) rows = 1;
  for (int i = 0; i < rows; i++) {
    const int64_t offset = mf_source_row(source, block, first_row + i);
    values[i] = source->data[offset];
    if (!source->low) continue;
    touch(r, (offset + MF_TILE_KEYS - 1) / MF_TILE_KEYS);
    touch(r, offset / MF_TILE_KEYS);
  }
  r->all = source->strides[MF_KEY_AXIS] ? (mf_interval){NAN, NAN} : bound_floats(values, rows);
}

VEC_INLINE bounds bound_source(const mf_source *source, const reach *r, int64_t tile) {
  if (!source->low) return bounds_of(r->all);
  vec low = vec_splat(INFINITY), high = -low;
  for (int i = 0; i < r->count; i++) {
    low = smaller(low, vec_load(source->low + r->touched[i] + tile));
    high = larger(high, vec_load(source->high + r->touched[i] + tile));
  }
  return between(low, high, (ivec){0});
}

/* ---- Tiles ---- */

typedef struct {
  bounds *results; /* of each instruction */
  vec *highest;    /* for each strip, of each tile's scores */
  int32_t *marks;
  reach (*reaches)[PARTS]; /* for each source */
  int64_t vectors;         /* of tiles */
} memory;

static int64_t tile_vectors(const mf_modifier *modifier) {
  return mf_ceil_div(modifier->shape[MF_KEY_AXIS], (int64_t)MF_TILE_KEYS * VEC_LANES);
}

static size_t scratch_bytes(const mf_modifier *modifier) {
  return (size_t)modifier->whole.code.count * sizeof(bounds) +
         (size_t)tile_vectors(modifier) * (MF_SDPA_MAX_STRIPS + 1) * sizeof(vec) +
         (size_t)modifier->sources.count * sizeof(reach[PARTS]);
}

static memory memory_of(const mf_sdpa_block *block) {
  const mf_modifier *modifier = block->call->variant.modifier;
  memory m = {.results = block->marker_scratch, .vectors = tile_vectors(modifier)};
  m.highest = (vec *)(m.results + modifier->whole.code.count);
  m.marks = (int32_t *)(m.highest + MF_SDPA_MAX_STRIPS * m.vectors);
  m.reaches = (void *)(m.marks + VEC_LANES * m.vectors);
  return m;
}

/* Bounds every instruction on one vector of tiles. Returns the highest modified score of each tile. */
static vec bound_tile_vector(const mf_sdpa_block *block, const memory *m, int part, int64_t vector) {
  const mf_modifier *modifier = block->call->variant.modifier;
  bounds *result = m->results;
  MF_EACH (x, &modifier->whole.code) {
    if (x->opcode == MF_DO_LOAD) {
      *result++ =
          bound_source(&modifier->sources.items[x->access], &m->reaches[x->access][part], vector * VEC_LANES);
    } else if (x->opcode == MF_DO_NUMBER || x->opcode == MF_DO_GATHER) {
      *result++ = bounds_of(x->bounds);
    } else {
      bounds a = m->results[x->operands[0]], b = m->results[x->operands[1]];
      if (x->opcode == MF_DO_MUL && x->operands[0] == x->operands[1]) a = b = bound(MF_DO_ABS, a, a, a);
      *result++ = bound(x->opcode, a, b, m->results[x->operands[2]]);
    }
  }
  const vec infinity = vec_splat(INFINITY);
  if (block->call->variant.is_pointwise) return vec_select(is_exactly(result[-1], 0), -infinity, infinity);
  return vec_select(result[-1].may_be_nan, infinity, result[-1].high);
}

/* The lanes of a vector of tiles that hold some of those keys. */
VEC_INLINE ivec meets(mf_range keys, int64_t vector) {
  const ivec tile = vec_lane_numbers() + (int32_t)(vector * VEC_LANES);
  return (tile >= (int32_t)(keys.begin / MF_TILE_KEYS)) &
         (tile < (int32_t)mf_ceil_div(keys.end, MF_TILE_KEYS));
}

static void find_reaches(const mf_sdpa_block *block, const memory *m, float score) {
  const mf_modifier *modifier = block->call->variant.modifier;
  const int height = VEC_LANES / block->spread;
  MF_EACH (load, &modifier->whole.code) {
    if (!mf_loads_source(load)) continue;
    const mf_source *source = &modifier->sources.items[load->access];
    for (int s = 0; s < block->strip_count; s++)
      find_reach(&m->reaches[load->access][s], source, block, s * height, height);
    find_reach(&m->reaches[load->access][WHOLE_BLOCK], source, block, 0, block->row_count);
  }
  for (int part = 0; part < PARTS; part++)
    m->reaches[MF_SCORES_SOURCE][part].all = (mf_interval){-score, score};
}

/* The tiles, of those last bounded, that the masks leave alone. */
static ivec clear_tiles(const mf_modifier *modifier, const memory *m) {
  ivec is_clear = ~(ivec){0};
  MF_EACH (assumed, &modifier->assumptions)
    is_clear &= is_exactly(m->results[assumed->instruction], assumed->value);
  return is_clear;
}

/* Bounds each strip's scores on one vector of tiles, and marks the tiles that a mask may change. `floors`
 * gets, for each strip, a score that each of its rows reaches. */
static void bound_strips(const mf_sdpa_block *block, const memory *m, int64_t vector, vec *floors) {
  const mf_modifier *modifier = block->call->variant.modifier;
  const bounds *result = &m->results[modifier->whole.code.count - 1];
  vec highest = bound_tile_vector(block, m, WHOLE_BLOCK, vector);
  /* Most often the whole block is far from the edge of any mask. */
  const bool is_settled = vec_all(clear_tiles(modifier, m)) || vec_all(highest <= MF_SDPA_NEGLIGIBLE);
  ivec marks = {0};
  for (int s = 0; s < block->strip_count; s++) {
    if (!is_settled) highest = bound_tile_vector(block, m, s, vector);
    marks |= ~clear_tiles(modifier, m) & MF_MASKED_MARK << s;
    m->highest[s * m->vectors + vector] = highest;
    floors[s] = vec_max(floors[s], vec_select(meets(block->strips[s].open, vector), result->low, floors[s]));
  }
  vec_store(m->marks + vector * VEC_LANES, (vec)marks);
}

static void mark(mf_sdpa_block *block, mf_range keys, float score) {
  const memory m = memory_of(block);
  const int64_t span = (int64_t)MF_TILE_KEYS * VEC_LANES, first = keys.begin / span,
                end = mf_ceil_div(keys.end, span);
  vec floors[MF_SDPA_MAX_STRIPS];
  find_reaches(block, &m, score);
  for (int s = 0; s < block->strip_count; s++) floors[s] = vec_splat(-INFINITY);
  for (int64_t v = first; v < end; v++) bound_strips(block, &m, v, floors);
  for (int s = 0; s < block->strip_count; s++) {
    const float floor = block->call->variant.is_pointwise ? -INFINITY : vec_largest(floors[s]);
    const float threshold = floor > MF_SDPA_NEGLIGIBLE ? floor + MF_SDPA_UNDERFLOW - 1 : MF_SDPA_NEGLIGIBLE;
    vec ceiling = vec_splat(-INFINITY);
    for (int64_t v = first; v < end; v++) {
      const vec highest = m.highest[s * m.vectors + v];
      const ivec is_seen = meets(block->strips[s].live, v), is_live = is_seen & (highest > threshold);
      ceiling = vec_max(ceiling, vec_select(is_seen & ~is_live, highest, ceiling));
      vec_store(m.marks + v * VEC_LANES,
                (vec)((ivec)vec_load(m.marks + v * VEC_LANES) | (is_live & MF_LIVE_MARK << s)));
    }
    block->strips[s].ceiling = vec_largest(ceiling);
  }
  block->marks = m.marks;
}

const mf_tile_marker MF_SIMD_NAME(mf_tile_marker) = {bound_floats, bound_tiles, scratch_bytes, mark};
