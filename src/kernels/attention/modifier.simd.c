/* Runs a modifier on one strip's scores. Its sources are first laid out as the scores are (see sdpa.simd.c),
 * so that its chain sees only lines of floats. */
#include "kernels/attention/sdpa.h"
#include "kernels/simd.h"

enum {
  ROOM = MF_SDPA_STEP_KEYS, /* vectors for each source */
  RUN = 4                   /* a chain runs on a multiple of this many vectors */
};
_Static_assert(MF_SDPA_MAX_STRIPS *MF_LINE_REPEATS <= ROOM, "a source that has no keys keeps all its strips");

/* The block's modifier scratch: a room for each source, and then the rest. */
typedef struct {
  vec *rooms;
  int64_t (*offsets)[MF_SDPA_MAX_LANES]; /* of each row in each source */
  mf_line *lines;
  void *chain;
} memory;

static size_t chain_bytes(const mf_modifier *modifier) {
  return modifier->kernel->scratch_bytes(&modifier->whole);
}

static size_t scratch_bytes(const mf_modifier *modifier) {
  return (size_t)modifier->sources.count *
             (ROOM * sizeof(vec) + sizeof(int64_t[MF_SDPA_MAX_LANES]) + sizeof(mf_line)) +
         chain_bytes(modifier);
}

static memory memory_of(const mf_sdpa_block *block) {
  const mf_modifier *modifier = block->call->variant.modifier;
  memory m = {.rooms = block->modifier_scratch};
  m.offsets = (void *)(m.rooms + (int64_t)modifier->sources.count * ROOM);
  m.chain = m.offsets + modifier->sources.count;
  m.lines = (mf_line *)((char *)m.chain + chain_bytes(modifier));
  return m;
}

static void begin(const mf_sdpa_block *block) {
  const mf_modifier *modifier = block->call->variant.modifier;
  const memory m = memory_of(block);
  const int shift = __builtin_ctz((unsigned)block->spread), rows = block->strip_count * VEC_LANES >> shift;
  MF_EACH (load, &modifier->whole.code) {
    if (!mf_loads_source(load)) continue;
    const mf_source *source = &modifier->sources.items[load->access];
    int64_t *offsets = m.offsets[load->access];
    for (int r = 0; r < rows; r++) offsets[r] = mf_source_row(source, block, r);
    vec *room = m.rooms + (int64_t)load->access * ROOM;
    for (int s = 0; !source->strides[MF_KEY_AXIS] && s < block->strip_count; s++) {
      vec x = {0};
      VEC_UNROLL for (int lane = 0; lane < VEC_LANES; lane++) x[lane] =
          source->data[offsets[(s * VEC_LANES + lane) >> shift]];
      for (int i = 0; i < MF_LINE_REPEATS; i++) *room++ = x;
    }
  }
}

/* ---- Sources that vary by key. Past the last key they repeat it, so that no check fails there. ---- */

static void stage_shared(vec *room, const float *row, int64_t stride, mf_range keys, int64_t last) {
  for (int64_t j = keys.begin; j < keys.end; j++) *room++ = vec_splat(row[mf_min(j, last) * stride]);
}

VEC_INLINE void stage_rows(vec *room, const mf_source *source, const int64_t *offsets, mf_range keys,
                           int64_t last, int spread) {
  const int64_t stride = source->strides[MF_KEY_AXIS];
  for (int64_t j = keys.begin; j < keys.end; j += VEC_LANES) {
    vec x[VEC_LANES];
    if (stride == 1 && j + VEC_LANES - 1 <= last) {
      VEC_UNROLL for (int r = 0; r < VEC_LANES / spread; r++) x[r] = vec_load(source->data + offsets[r] + j);
    } else {
      float pieces[VEC_LANES][VEC_LANES];
      for (int r = 0; r < VEC_LANES / spread; r++)
        for (int i = 0; i < VEC_LANES; i++)
          pieces[r][i] = source->data[offsets[r] + mf_min(j + i, last) * stride];
      VEC_UNROLL for (int r = 0; r < VEC_LANES / spread; r++) x[r] = vec_load(pieces[r]);
    }
    vec_transpose(x, spread);
    VEC_UNROLL for (int r = 0; r < VEC_LANES / spread; r++) *room++ = x[r];
  }
}

/* Whether a vector for each key serves all strips. */
static bool is_shared(const mf_sdpa_block *block, const mf_source *source) {
  return block->spread == 1 && source->strides[MF_KEY_AXIS] && mf_source_has_one_row(source, block);
}

/* ---- A strip ---- */

/* Runs one of the modifier's loops on some vectors of a step's scores. */
static void run(mf_sdpa_block *block, const memory *m, const mf_loop *loop, int strip, int64_t first_key,
                vec *scores, mf_range vectors) {
  if (vectors.begin >= vectors.end) return;
  if (mf_loads_scores(&loop->code.items[loop->code.count - 1]))
    return; /* its result is the scores as they are */
  const mf_modifier *modifier = block->call->variant.modifier;
  const mf_range keys = {first_key + vectors.begin * block->spread, first_key + vectors.end * block->spread};
  m->lines[MF_SCORES_SOURCE] = (mf_line){scores + vectors.begin, false};
  MF_EACH (load, &loop->code) {
    if (!mf_loads_source(load)) continue;
    const mf_source *source = &modifier->sources.items[load->access];
    vec *room = m->rooms + (int64_t)load->access * ROOM;
    if (!source->strides[MF_KEY_AXIS])
      room += (int64_t)strip * MF_LINE_REPEATS;
    else if (is_shared(block, source))
      room += vectors.begin;
    else
      WITH_SPREAD(block->spread, stage_rows, room, source,
                  m->offsets[load->access] + strip * (VEC_LANES / block->spread), keys,
                  block->call->n.keys - 1);
    m->lines[load->access] = (mf_line){room, !source->strides[MF_KEY_AXIS]};
  }
  block->failed |= !modifier->kernel->run_line(loop, m->lines, scores + vectors.begin,
                                               (vectors.end - vectors.begin) * VEC_LANES, m->chain);
}

/* The vectors, of `count`, that hold the tiles which a mask may change. */
static mf_range masked_vectors(const mf_sdpa_block *block, int strip, mf_range keys, int64_t count) {
  if (!block->marks || block->spread > 1) return (mf_range){0, count};
  int64_t first = keys.begin / MF_TILE_KEYS, end = mf_ceil_div(keys.end, MF_TILE_KEYS);
  while (first < end && !(block->marks[first] & MF_MASKED_MARK << strip)) first++;
  while (first < end && !(block->marks[end - 1] & MF_MASKED_MARK << strip)) end--;
  if (first == end) return (mf_range){0, 0};
  return (mf_range){mf_max(first * MF_TILE_KEYS - keys.begin, 0) / RUN * RUN,
                    mf_min(mf_round_up(end * MF_TILE_KEYS - keys.begin, RUN), count)};
}

static void modify(mf_sdpa_block *block, const mf_sdpa_step *step, int strip, void *strip_scores) {
  const mf_modifier *modifier = block->call->variant.modifier;
  const memory m = memory_of(block);
  const mf_range keys = {step->first_key, step->first_key + step->keys.count};
  const int64_t filled = (step->keys.count + block->spread - 1) >> __builtin_ctz((unsigned)block->spread),
                count = mf_round_up(filled, RUN);
  vec *scores = strip_scores;
  for (int64_t i = filled; i < count; i++) scores[i] = scores[0];
  MF_EACH (load, &modifier->whole.code) {
    const mf_source *source = &modifier->sources.items[load->access];
    if (strip == step->first_strip && load->opcode == MF_DO_LOAD && is_shared(block, source))
      stage_shared(m.rooms + (int64_t)load->access * ROOM, source->data + m.offsets[load->access][0],
                   source->strides[MF_KEY_AXIS], (mf_range){keys.begin, keys.begin + count},
                   block->call->n.keys - 1);
  }
  const mf_range masked = masked_vectors(block, strip, keys, count);
  run(block, &m, &modifier->clear, strip, keys.begin, scores, (mf_range){0, masked.begin});
  run(block, &m, &modifier->whole, strip, keys.begin, scores, masked);
  run(block, &m, &modifier->clear, strip, keys.begin, scores, (mf_range){masked.end, count});
}

const mf_modifier_kernel MF_SIMD_NAME(mf_modifier_kernel) = {scratch_bytes, begin, modify};
