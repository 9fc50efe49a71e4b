/* Runs a loop on one tile: cuts the tile into strips, and has each instruction compute a whole strip, so that
 * choosing the instruction costs little beside its work. */
#include "kernels/program/strip.h"

#define NOT_INLINE static __attribute__((noinline))

/* ---- Arithmetic ---- */

/* Sets the result to an expression of the vectors a, b and c. */
#define EACH_VECTOR(unroll, expression)                                                                      \
  for (int64_t row = 0; row < size.rows; row++) {                                                            \
    const float *from_a = x.at + row * x.pitch, *from_b = y.at + row * y.pitch,                              \
                *from_c = z.at + row * z.pitch;                                                              \
    float *to = result + row * pitch;                                                                        \
    unroll for (int64_t left = size.width / VEC_LANES; left > 0; left--) {                                   \
      __attribute__((unused)) vec a = vec_load(from_a), b = vec_load(from_b), c = vec_load(from_c);          \
      vec_store(to, expression);                                                                             \
      to += VEC_LANES, from_a += x.step, from_b += y.step, from_c += z.step;                                 \
    }                                                                                                        \
  }                                                                                                          \
  return
#define LIGHT(expression) EACH_VECTOR(VEC_UNROLL_4, expression)
#define HEAVY(expression) EACH_VECTOR(, expression)

NOT_INLINE void compute(const mf_instruction *instruction, const strip *strips, extent size, float *result,
                        int64_t pitch) {
  const strip x = strips[instruction->operands[0]], y = strips[instruction->operands[1]],
              z = strips[instruction->operands[2]];
  switch (instruction->opcode) {
  case MF_DO_NEG: LIGHT(-a);
  case MF_DO_ABS: LIGHT(vec_abs(a));
  case MF_DO_SQRT: HEAVY(vec_sqrt(a));
  case MF_DO_FLOOR: HEAVY(floor_of(a));
  case MF_DO_CEIL: HEAVY(-floor_of(-a));
  case MF_DO_ROUND: HEAVY(vec_round(a));
  case MF_DO_TRUNCATE: HEAVY(truncated(a));
  case MF_DO_EXP: HEAVY(vec_exp(a));
  case MF_DO_EXPM1: HEAVY(expm1_of(a));
  case MF_DO_LOG: HEAVY(log_of(a));
  case MF_DO_LOG1P: HEAVY(log1p_of(a));
  case MF_DO_SIN: HEAVY(sine(a));
  case MF_DO_COS: HEAVY(cosine(a));
  case MF_DO_TANH: HEAVY(vec_tanh(a));
  case MF_DO_ERF: HEAVY(erf_of(a));
  case MF_DO_SIGMOID: HEAVY(sigmoid(a));
  case MF_DO_GELU: HEAVY(gelu(a));
  case MF_DO_TANH_GELU: HEAVY(tanh_gelu(a));
  case MF_DO_TO_FLOAT16: HEAVY(round_to_float16(a));
  case MF_DO_TO_BFLOAT16: HEAVY(round_to_bfloat16(a));
  case MF_DO_CALL: HEAVY(each_lane(instruction->function, a));
  case MF_DO_ADD: LIGHT(a + b);
  case MF_DO_SUB: LIGHT(a - b);
  case MF_DO_MUL: LIGHT((a * b));
  case MF_DO_DIV: HEAVY(a / b);
  case MF_DO_POW: HEAVY(power(a, b));
  case MF_DO_FMOD: HEAVY(each_pair(fmodf, a, b));
  case MF_DO_MAX: LIGHT(larger(a, b));
  case MF_DO_MIN: LIGHT(smaller(a, b));
  case MF_DO_EQUAL: LIGHT(truth(a == b));
  case MF_DO_UNEQUAL: LIGHT(truth(a != b));
  case MF_DO_LESS: LIGHT(truth(a < b));
  case MF_DO_AT_MOST: LIGHT(truth(a <= b));
  case MF_DO_GREATER: LIGHT(truth(a > b));
  case MF_DO_AT_LEAST: LIGHT(truth(a >= b));
  case MF_DO_SELECT: LIGHT(vec_select(a != 0, b, c));
  case MF_DO_MUL_ADD: LIGHT(product(a, b) + c);
  case MF_DO_MUL_SUB: LIGHT(product(a, b) - c);
  case MF_DO_MUL_MUL: LIGHT((a * b * c));
  default: HEAVY(a);
  }
}

static bool is_within(strip x, extent size, mf_interval bounds) {
  ivec inside = ~(ivec){0};
  for (int64_t row = 0; row < size.rows; row++)
    for (int64_t c = 0; c < size.columns; c += VEC_LANES) {
      vec a = strip_vector(x, row, c);
      inside &= ((a >= bounds.low) & (a <= bounds.high)) | ~is_column(size.columns - c);
    }
  return vec_all(inside);
}

static strip positions(int64_t first, int64_t row_stride, int64_t stride, extent size, float *room) {
  const int64_t rows = row_stride ? size.rows : 1, width = stride ? size.width : VEC_LANES;
  const vec across = __builtin_convertvector(vec_lane_numbers(), vec) * (float)stride;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t c = 0; c < width; c += VEC_LANES)
      vec_store(room + row * width + c, across + (float)(first + row * row_stride + c * stride));
  return (strip){room, row_stride ? width : 0, stride ? VEC_LANES : 0};
}

/* ---- Reductions ---- */

VEC_INLINE vec fold_in(vec total, vec x, vec factor, mf_opcode fold) {
  if (fold == MF_DO_MAX) return larger(total, x);
  if (fold == MF_DO_MIN) return smaller(total, x);
  if (fold == MF_DO_MUL) return total * x;
  return fold == MF_DO_MUL_ADD ? total + x * factor : total + x;
}

VEC_INLINE vec neutral(mf_opcode fold) {
  return vec_splat(fold == MF_DO_MUL ? 1 : fold == MF_DO_MAX ? -INFINITY : fold == MF_DO_MIN ? INFINITY : 0);
}

/* Folds a row to one number, which every lane then holds. Several totals hide the latency of each. */
VEC_INLINE vec fold_across(strip x, strip factor, int64_t row, int64_t columns, mf_opcode fold) {
  const vec one = vec_splat(1);
  const float *a = x.at + row * x.pitch, *b = factor.at + row * factor.pitch;
  vec totals[VEC_BATCH];
  VEC_UNROLL for (int i = 0; i < VEC_BATCH; i++) totals[i] = neutral(fold);
  for (; columns >= VEC_BATCH * VEC_LANES; columns -= VEC_BATCH * VEC_LANES)
    VEC_UNROLL for (int i = 0; i < VEC_BATCH; i++, a += x.step, b += factor.step) totals[i] =
        fold_in(totals[i], vec_load(a), vec_load(b), fold);
  for (; columns > 0; columns -= VEC_LANES, a += x.step, b += factor.step)
    totals[0] = vec_select(is_column(columns), fold_in(totals[0], vec_load(a), vec_load(b), fold), totals[0]);
  vec total =
      fold_in(fold_in(totals[0], totals[1], one, fold), fold_in(totals[2], totals[3], one, fold), one, fold);
  VEC_UNROLL for (int half = 1; half < VEC_LANES; half *= 2) {
    vec other = total;
    vec_exchange(&total, &other, half);
    total = fold_in(total, other, one, fold);
  }
  return total;
}

/* The totals are float32. With `fresh` they hold nothing yet, as far as the strip's first row is concerned.
 */
VEC_INLINE void fold_as(patch totals, strip x, strip factor, extent size, bool fresh, mf_opcode fold) {
  for (int64_t row = 0; row < size.rows;
       row++, totals.at += totals.row_bytes, fresh &= totals.row_bytes != 0) {
    float *to = (float *)totals.at;
    if (totals.stride == 0) {
      vec total = fold_across(x, factor, row, size.columns, fold);
      *to = (fresh ? total : fold_in(total, vec_splat(*to), vec_splat(1), fold))[0];
      continue;
    }
    int64_t c = 0;
    for (; totals.stride == 1 && c + VEC_LANES <= size.columns; c += VEC_LANES)
      vec_store(to + c, fold_in(fresh ? neutral(fold) : vec_load(to + c), strip_vector(x, row, c),
                                strip_vector(factor, row, c), fold));
    for (; c < size.columns; c += VEC_LANES) {
      const int count = (int)mf_min(size.columns - c, VEC_LANES);
      vec total = neutral(fold);
      for (int i = 0; !fresh && i < count; i++) total[i] = to[(c + i) * totals.stride];
      total = fold_in(total, strip_vector(x, row, c), strip_vector(factor, row, c), fold);
      for (int i = 0; i < count; i++) to[(c + i) * totals.stride] = total[i];
    }
  }
}

NOT_INLINE void fold_strip(mf_opcode fold, patch totals, strip x, strip factor, extent size, bool fresh) {
  switch (fold) {
  case MF_DO_MUL_ADD: fold_as(totals, x, factor, size, fresh, MF_DO_MUL_ADD); break;
  case MF_DO_ADD: fold_as(totals, x, factor, size, fresh, MF_DO_ADD); break;
  case MF_DO_MUL: fold_as(totals, x, factor, size, fresh, MF_DO_MUL); break;
  case MF_DO_MAX: fold_as(totals, x, factor, size, fresh, MF_DO_MAX); break;
  default: fold_as(totals, x, factor, size, fresh, MF_DO_MIN);
  }
}

/* ---- Strips and tiles ---- */

NOT_INLINE bool look_up(float *to, patch table, const mf_access *access, strip index, extent size) {
  return WITH_TYPE(table.type, look_up_as, to, table, access, index, size);
}

NOT_INLINE void store(patch to, strip x, extent size) { WITH_TYPE(to.type, store_as, to, x, size); }

/* A strip's first row and column, and whether no earlier one has touched its results. */
typedef struct {
  int64_t row, column;
  bool fresh;
} corner;

VEC_INLINE int64_t offset_at(const mf_tile *tile, int access, corner at) {
  const int64_t *strides = tile->loop->accesses.items[access].layout.strides;
  return tile->cursors[access].offset + at.row * strides[tile->loop->row_axis] +
         at.column * strides[tile->loop->column_axis];
}

VEC_INLINE patch patch_at(const mf_tile *tile, int number, corner at) {
  const mf_access *access = &tile->loop->accesses.items[number];
  const int64_t bytes = bytes_of(access->type);
  return (patch){tile->cursors[number].data + offset_at(tile, number, at) * bytes, access->type,
                 access->layout.strides[tile->loop->row_axis] * bytes,
                 access->layout.strides[tile->loop->column_axis]};
}

static size_t scratch_bytes(const mf_loop *loop) {
  return (size_t)loop->room_count * MF_STRIP_FLOATS * sizeof(float) +
         (size_t)loop->code.count * sizeof(strip);
}

static bool run_strip(const mf_tile *tile, corner at, extent size) {
  const mf_loop *loop = tile->loop;
  float *rooms = tile->scratch;
  strip *strips = (strip *)(rooms + (int64_t)loop->room_count * MF_STRIP_FLOATS);
  const patch result = patch_at(tile, 0, at);
  for (int i = 0; i < loop->code.count; i++) {
    const mf_instruction *instruction = &loop->code.items[i];
    const mf_access *access = &loop->accesses.items[instruction->access];
    float *room = rooms + (int64_t)instruction->room * MF_STRIP_FLOATS;
    strips[i] = (strip){room, size.width, VEC_LANES};
    if (instruction->opcode == MF_DO_LOAD) {
      if (!load(&strips[i], patch_at(tile, instruction->access, at), size, room)) return false;
    } else if (instruction->opcode == MF_DO_NUMBER) {
      strips[i] = (strip){instruction->number, 0, 0};
    } else if (instruction->opcode == MF_DO_POSITION) {
      strips[i] = positions(offset_at(tile, instruction->access, at), access->layout.strides[loop->row_axis],
                            access->layout.strides[loop->column_axis], size, room);
    } else if (instruction->opcode == MF_DO_LOOK_UP) {
      if (!look_up(room, patch_at(tile, instruction->access, at), access, strips[instruction->operands[0]],
                   size))
        return false;
    } else if (instruction->opcode == MF_DO_WITHIN &&
               !is_within(strips[instruction->operands[0]], size, instruction->bounds)) {
      return false;
    } else if (i == loop->result && !loop->fold && lies_as_strip(result, size)) {
      compute(instruction, strips, size, (float *)result.at, result.row_bytes / 4);
      return true;
    } else {
      compute(instruction, strips, size, room, size.width);
    }
  }
  if (loop->fold)
    fold_strip(loop->fold, result, strips[loop->result], strips[loop->factor], size, at.fresh);
  else
    store(result, strips[loop->result], size);
  return true;
}

/* The columns past the last whole vector get strips of their own, so that all others are read in place. */
static bool run_rows(const mf_tile *tile, int64_t rows, int64_t columns, bool fresh) {
  const mf_loop *loop = tile->loop;
  const int64_t *result_strides = mf_loop_shape(loop)->strides, whole = columns - columns % VEC_LANES;
  const int64_t widest = mf_min(mf_max(whole, VEC_LANES), loop->strip_width),
                height = MF_STRIP_FLOATS / (int)widest;
  for (int64_t row = 0; row < rows; row += height)
    for (int64_t column = 0, count; column < columns; column += count) {
      count = column < whole ? mf_min(widest, whole - column) : columns - whole;
      corner at = {row, column,
                   fresh && (row == 0 || result_strides[loop->row_axis]) &&
                       (column == 0 || result_strides[loop->column_axis])};
      if (!run_strip(tile, at, (extent){mf_min(height, rows - row), count, mf_max(count, VEC_LANES)}))
        return false;
    }
  return true;
}

static int64_t size_in_tile(const mf_tile *tile, int axis) {
  return axis == tile->axis ? tile->count : mf_loop_shape(tile->loop)->shape[axis];
}

static void move_cursors(const mf_tile *tile, int axis, int64_t steps) {
  for (int i = 0; i < tile->loop->accesses.count; i++)
    tile->cursors[i].offset += steps * tile->loop->accesses.items[i].layout.strides[axis];
}

/* Goes through the axes from `axis` on that are neither rows nor columns. */
static bool run_axes(const mf_tile *tile, int axis, bool fresh) {
  const mf_loop *loop = tile->loop;
  while (axis == loop->row_axis || axis == loop->column_axis) axis++;
  if (axis == mf_loop_shape(loop)->rank)
    return run_rows(tile, size_in_tile(tile, loop->row_axis), size_in_tile(tile, loop->column_axis), fresh);
  const int64_t size = size_in_tile(tile, axis);
  for (int64_t i = 0; i < size; i++, move_cursors(tile, axis, 1))
    if (!run_axes(tile, axis + 1, fresh && (i == 0 || mf_loop_shape(loop)->strides[axis]))) return false;
  move_cursors(tile, axis, -size);
  return true;
}

static bool run(const mf_tile *tile) { return run_axes(tile, tile->axis, true); }

const mf_loop_kernel MF_SIMD_NAME(mf_loop_kernel) = {VEC_LANES, scratch_bytes, run};
