/* Strips, and moving them from and to tensors of any type and strides; a part of loop.simd.c. */
#pragma once

#include "kernels/floats.h"
#include "kernels/program/functions.h"
#include "kernels/program/loop.h"

/* The floats of some rows and columns. A row is a whole number of vectors, whose lanes past the last column
 * hold anything; or it is one float, if the strip is uniform. */
typedef struct {
  char *at;
  int64_t pitch;       /* the bytes from one row to the next */
  int64_t column_mask; /* all ones; 0 in a slot, which holds only the columns in hand */
  bool is_uniform;
} strip;

/* Structs are set and passed field by field here. Copying a fresh one whole reads several stores at once, and
 * the processor then waits until all earlier stores, such as the last strip's results, reach the cache. */
VEC_INLINE void set_strip(strip *x, const void *at, int64_t pitch, bool is_uniform) {
  x->at = (char *)at;
  x->pitch = pitch;
  x->column_mask = -1;
  x->is_uniform = is_uniform;
}

typedef struct {
  int64_t rows, columns;
  int64_t width; /* the columns, rounded up to whole vectors */
} extent;

VEC_INLINE extent extent_of(int64_t rows, int64_t columns) {
  return (extent){rows, columns, mf_max(columns, VEC_LANES)};
}

/* The elements of a tensor that belong to a strip. */
typedef struct {
  char *at;
  mf_type type;
  int64_t row_bytes, stride; /* the stride is between columns, and in elements */
} patch;
/* A copy for a function that is not inlined, so that the original can stay in registers. */
#define COPY_OF(p) (&(patch){(p).at, (p).type, (p).row_bytes, (p).stride})

typedef int64_t longs __attribute__((vector_size(8 * VEC_LANES), aligned(1), may_alias));

VEC_INLINE int64_t bytes_of(mf_type type) {
  return type == MF_FLOAT32 || type == MF_INT32      ? 4
         : type == MF_INT64                          ? 8
         : type == MF_FLOAT16 || type == MF_BFLOAT16 ? 2
                                                     : 1;
}

VEC_INLINE vec strip_vector(strip x, int64_t row, int64_t column) {
  return x.is_uniform ? vec_load_repeated(x.at + row * x.pitch, 1)
                      : vec_load(x.at + row * x.pitch + 4 * column);
}

/* Whether each lane holds one of the `left` columns that remain. */
VEC_INLINE ivec is_column(int64_t left) { return vec_lane_numbers() < (int)mf_min(left, VEC_LANES); }

/* Calls function(arguments..., type) with the type as a constant, so that each gets code of its own. */
#define WITH_TYPE(type, function, ...)                                                                       \
  ((type) == MF_FLOAT32    ? function(__VA_ARGS__, MF_FLOAT32)                                               \
   : (type) == MF_FLOAT16  ? function(__VA_ARGS__, MF_FLOAT16)                                               \
   : (type) == MF_BFLOAT16 ? function(__VA_ARGS__, MF_BFLOAT16)                                              \
   : (type) == MF_INT64    ? function(__VA_ARGS__, MF_INT64)                                                 \
   : (type) == MF_INT32    ? function(__VA_ARGS__, MF_INT32)                                                 \
   : (type) == MF_INT8     ? function(__VA_ARGS__, MF_INT8)                                                  \
   : (type) == MF_UINT8    ? function(__VA_ARGS__, MF_UINT8)                                                 \
                           : function(__VA_ARGS__, MF_BOOL))

/* ---- Reading ---- */

/* A vector's worth of neighbouring elements. An integer that is too large to be exact clears *exact. */
VEC_INLINE vec widen(const char *from, ivec *exact, mf_type type) {
  if (mf_has_kernels(type)) return vec_load_as(from, type);
  if (bytes_of(type) == 1) {
    vec x = vec_load_bytes(from);
    if (type == MF_INT8) x -= 256 * truth(x > INT8_MAX);
    return type == MF_BOOL ? truth(x != 0) : x;
  }
  ivec low = type == MF_INT32 ? (ivec)vec_load(from) : __builtin_convertvector(*(const longs *)from, ivec);
  if (type == MF_INT64) *exact &= __builtin_convertvector(*(const longs *)from >> 32, ivec) == low >> 31;
  vec x = __builtin_convertvector(low, vec);
  *exact &= vec_abs(x) <= MF_LARGEST_EXACT;
  return x;
}

/* `count` elements that lie anywhere, and then zeros: lane i is `from[offsets[i] + i * stride]`. */
VEC_INLINE vec collect(const char *from, const int64_t *offsets, int64_t stride, int count, ivec *exact,
                       mf_type type) {
  const int64_t size = bytes_of(type);
  if (type == MF_FLOAT32 && count == VEC_LANES) {
    vec x = {0};
    VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) x[i] =
        ((const loose_float *)from)[(offsets ? offsets[i] : 0) + i * stride];
    return x;
  }
  char near[VEC_LANES * sizeof(int64_t)] = {0};
  for (int i = 0; i < count; i++)
    memcpy(near + i * size, from + ((offsets ? offsets[i] : 0) + i * stride) * size, (size_t)size);
  return widen(near, exact, type);
}

/* `count` floats, a few apart, picked from the vectors that span them. Nothing past the last is touched. */
VEC_INLINE vec pick_floats(const char *from, int stride, int count) {
  const ivec places = vec_lane_numbers() * stride;
  const int span = (count - 1) * stride + 1;
  vec x = {0};
  VEC_UNROLL for (int first = 0; first < stride * VEC_LANES; first += VEC_LANES) {
    if (first >= span) break;
    const vec part = span - first >= VEC_LANES ? vec_load(from + 4 * first)
                                               : vec_load_first(from + 4 * first, span - first);
    x = vec_select(places >= first, vec_permute(part, places & (VEC_LANES - 1)), x);
  }
  return x;
}

VEC_INLINE void pick_row(float *to, const char *from, int stride, int64_t count) {
  int64_t i = 0;
  for (; i + VEC_LANES <= count; i += VEC_LANES)
    vec_store(to + i, pick_floats(from + 4 * i * stride, stride, VEC_LANES));
  if (i < count) vec_store(to + i, pick_floats(from + 4 * i * stride, stride, (int)(count - i)));
}

VEC_INLINE bool read_row_as(float *to, const char *from, int64_t stride, int64_t count, mf_type type) {
  const int64_t size = bytes_of(type);
  ivec exact = ~(ivec){0};
  int64_t i = 0;
  for (; stride == 1 && i + VEC_LANES <= count; i += VEC_LANES)
    vec_store(to + i, widen(from + i * size, &exact, type));
  /* The second half is read one element early, so that nothing past the last one is touched. */
  for (; stride == 2 && i + VEC_LANES <= count; i += VEC_LANES) {
    const ivec lane = vec_lane_numbers();
    vec first = widen(from + 2 * i * size, &exact, type),
        second = widen(from + (2 * i + VEC_LANES - 1) * size, &exact, type);
    vec mixed = vec_select((lane & 1) == 0, first, second);
    vec_store(to + i, vec_permute(mixed, (2 * lane & (VEC_LANES - 1)) - (lane >= VEC_LANES / 2)));
  }
  if (type == MF_FLOAT32 && stride >= 1 && stride <= 4) {
    to += i, from += 4 * i * stride, count -= i;
    switch (stride) { /* each gets code of its own */
    case 1: pick_row(to, from, 1, count); break;
    case 2: pick_row(to, from, 2, count); break;
    case 3: pick_row(to, from, 3, count); break;
    default: pick_row(to, from, 4, count);
    }
    return true;
  }
  for (; i < count; i += VEC_LANES)
    vec_store(to + i, collect(from + i * stride * size, NULL, stride, (int)mf_min(count - i, VEC_LANES),
                              &exact, type));
  return vec_all(exact);
}

/* Fills whole vectors. False if an integer is not exact. */
static bool read_row(float *to, const char *from, mf_type type, int64_t stride, int64_t count) {
  return WITH_TYPE(type, read_row_as, to, from, stride, count);
}

/* For float32 whose rows are neighbours in memory, in whole squares of vectors. */
VEC_INLINE void read_transposed(float *to, patch from, int64_t rows, int64_t columns) {
  for (int64_t c = 0; c < columns; c += VEC_LANES)
    for (int64_t r = 0; r < rows; r += VEC_LANES) {
      vec x[VEC_LANES];
      VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) x[i] =
          vec_load(from.at + 4 * (r + (c + i) * from.stride));
      vec_transpose(x, 1);
      VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) vec_store(to + (r + i) * columns + c, x[i]);
    }
}

VEC_INLINE bool lies_as_strip(patch p, extent size) {
  return p.type == MF_FLOAT32 && p.stride == 1 && size.columns == size.width;
}

/* Whether the patch's rows go on where those before them end, and so make one long row. */
VEC_INLINE bool is_one_row(patch p, extent size) {
  return size.columns == size.width && p.row_bytes &&
         p.row_bytes == size.columns * p.stride * bytes_of(p.type);
}

static __attribute__((noinline)) bool stage(strip *out, const patch *source, int64_t height, int64_t columns,
                                            float *room) {
  const patch from = *source;
  const extent size = extent_of(height, columns);
  const int64_t rows = from.row_bytes ? size.rows : 1, width = from.stride ? size.width : VEC_LANES;
  set_strip(out, room, from.row_bytes ? 4 * width : 0, !from.stride);
  if (is_one_row(from, size)) return read_row(room, from.at, from.type, from.stride, rows * width);
  int64_t row = 0;
  if (from.type == MF_FLOAT32 && from.row_bytes == 4 && size.columns == size.width)
    read_transposed(room, from, row = rows - rows % VEC_LANES, width);
  for (; from.type == MF_FLOAT32 && from.stride == 1 && row < rows;
       row++) /* only rows shorter than a vector */
    vec_store(room + row * width, vec_load_first(from.at + row * from.row_bytes, (int)size.columns));
  for (; from.type == MF_FLOAT32 && from.stride == 2 && row < rows; row++)
    pick_row(room + row * width, from.at + row * from.row_bytes, 2, size.columns);
  bool exact = true;
  for (; row < rows; row++)
    exact &= read_row(room + row * width, from.at + row * from.row_bytes, from.type, from.stride,
                      from.stride ? size.columns : 1);
  return exact;
}

/* The patch where it lies, or else copied to `room`. False if an integer is not exact. */
VEC_INLINE bool load(strip *out, patch from, extent size, float *room) {
  if (!lies_as_strip(from, size) && (from.type != MF_FLOAT32 || from.stride))
    return stage(out, COPY_OF(from), size.rows, size.columns, room);
  set_strip(out, from.at, from.row_bytes, !from.stride);
  return true;
}

VEC_INLINE bool look_up_as(float *to, patch table, const mf_access *access, strip index, extent size,
                           mf_type type) {
  const float length = (float)mf_min(access->table_size, (int64_t)MF_LARGEST_EXACT);
  const bool can_wrap = access->table_size <= (int64_t)MF_LARGEST_EXACT;
  ivec exact = ~(ivec){0};
  for (int64_t row = 0; row < size.rows; row++, table.at += table.row_bytes, to += size.width)
    for (int64_t c = 0; c < size.columns; c += VEC_LANES) {
      vec place = vec_select(is_column(size.columns - c), strip_vector(index, row, c), vec_splat(0));
      if (can_wrap) place += length * truth(place < 0);
      if (!vec_all((place >= 0) & (place < length))) return false;
      if (index.is_uniform) { /* a whole row of the table */
        const char *from = table.at + (int64_t)place[0] * access->table_stride * bytes_of(type);
        if (!read_row(to, from, type, table.stride, size.columns)) return false;
        break;
      }
      const ivec whole = __builtin_convertvector(place, ivec);
      int64_t offsets[VEC_LANES];
      VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) offsets[i] = whole[i] * access->table_stride;
      vec_store(to + c, collect(table.at + c * table.stride * bytes_of(type), offsets, table.stride,
                                (int)mf_min(size.columns - c, VEC_LANES), &exact, type));
    }
  return vec_all(exact);
}

static __attribute__((noinline)) bool look_up(float *to, const patch *table, const mf_access *access,
                                              const strip *index, int64_t rows, int64_t columns) {
  return WITH_TYPE(table->type, look_up_as, to, *table, access, *index, extent_of(rows, columns));
}

/* ---- Writing ---- */

VEC_INLINE void narrow(char *to, vec x, mf_type type) {
  typedef int8_t bytes __attribute__((vector_size(VEC_LANES), aligned(1), may_alias));
  if (mf_has_kernels(type))
    vec_store_as(to, x, type);
  else if (type == MF_INT64)
    *(longs *)to = __builtin_convertvector(__builtin_convertvector(x, ivec), longs);
  else if (type == MF_INT32)
    vec_store(to, (vec) __builtin_convertvector(x, ivec));
  else
    *(bytes *)to = __builtin_convertvector(__builtin_convertvector(x, ivec), bytes);
}

/* The columns of a row from `c` on, at any stride. */
VEC_INLINE void store_floats(char *to, int64_t stride, strip x, int64_t row, int64_t c, int64_t columns) {
  for (; c + VEC_LANES <= columns; c += VEC_LANES) {
    const vec floats = strip_vector(x, row, c);
    loose_float *at = (loose_float *)to + c * stride;
    if (stride == 2) {
      vec_store_every_other(at, floats);
    } else {
      VEC_UNROLL for (int i = 0; i < VEC_LANES; i++) at[i * stride] = floats[i];
    }
  }
  if (c == columns) return;
  const vec floats = strip_vector(x, row, c);
  if (stride == 1) return vec_store_first(to + 4 * c, floats, (int)(columns - c));
  for (int64_t i = 0; c + i < columns; i++) ((loose_float *)to)[(c + i) * stride] = floats[i];
}

VEC_INLINE void store_as(patch to, strip x, extent size, mf_type type) {
  const int64_t bytes = bytes_of(type);
  for (int64_t row = 0; row < size.rows; row++, to.at += to.row_bytes) {
    int64_t c = 0;
    for (; to.stride == 1 && c + VEC_LANES <= size.columns; c += VEC_LANES)
      narrow(to.at + c * bytes, strip_vector(x, row, c), type);
    if (type == MF_FLOAT32) {
      store_floats(to.at, to.stride, x, row, c, size.columns);
      continue;
    }
    for (; c < size.columns; c += VEC_LANES) {
      char near[VEC_LANES * sizeof(int64_t)];
      narrow(near, strip_vector(x, row, c), type);
      for (int64_t i = 0, count = mf_min(size.columns - c, VEC_LANES); i < count; i++)
        memcpy(to.at + (c + i) * to.stride * bytes, near + i * bytes, (size_t)bytes);
    }
  }
}

static __attribute__((noinline)) void store(const patch *to, const strip *x, int64_t rows, int64_t columns) {
  extent size = extent_of(rows, columns);
  if (is_one_row(*to, size) && !x->is_uniform && x->pitch == 4 * size.width)
    size = extent_of(1, rows * columns);
  WITH_TYPE(to->type, store_as, *to, *x, size);
}
