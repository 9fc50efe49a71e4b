/* Interprets a pointwise program on blocks that stay in the first cache. */
#include "kernels/program/pointwise.h"

#include "kernels/floats.h"

enum { BLOCK = 256 };

typedef uint16_t halves __attribute__((vector_size(2 * VEC_LANES)));
typedef uint8_t bytes __attribute__((vector_size(VEC_LANES)));

/* ---- Functions of a vector ---- */

VEC_INLINE vec truth(ivec where) { return (vec)(where & (ivec)vec_splat(1)); }
VEC_INLINE ivec is_nan(vec x) { return ((ivec)x & INT32_MAX) > (ivec)vec_splat(INFINITY); }
VEC_INLINE vec with_sign(vec size, vec of) { return (vec)((ivec)size | ((ivec)of & INT32_MIN)); }
VEC_INLINE vec sigmoid(vec x) { return 1 / (1 + vec_exp(-x)); }

/* Coefficients come highest first. */
#define POLYNOMIAL(x, ...)                                                                                   \
  polynomial(x, (const float[]){__VA_ARGS__}, MF_COUNT(((const float[]){__VA_ARGS__})))
VEC_INLINE vec polynomial(vec x, const float *coefficients, int count) {
  vec sum = vec_splat(coefficients[0]);
  VEC_UNROLL for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
  return sum;
}

/* For x >= 0. The polynomial is a least-squares fit of erfc(x) e^(x^2) / t. */
VEC_INLINE vec erfc_of_size(vec x) {
  vec t = 1 / (1 + 0.5F * x);
  return t * vec_exp_bounded(-x * x) *
         POLYNOMIAL(t, -0.0620217466F, 0.297776529F, -0.512066372F, 0.303742144F, -0.0424554046F,
                    0.208630374F, 0.241781612F, 0.282534141F, 0.282078543F);
}

/* 1 - erfc cancels near 0, where a fit of erf(x) / x takes over. */
VEC_INLINE vec erf_of(vec x) {
  vec size = vec_abs(x), near_zero = size * POLYNOMIAL(x * x, 0.0042146833F, -0.0264176484F, 0.112755541F,
                                                       -0.376121108F, 1.12837911F);
  return with_sign(vec_select(size < 0.75F, near_zero, 1 - erfc_of_size(size)), x);
}

VEC_INLINE vec gelu(vec x) {
  vec tail = 0.5F * erfc_of_size(vec_abs(x) * (float)M_SQRT1_2);
  return x * vec_select(x < 0, tail, 1 - tail);
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. */
VEC_INLINE vec tanh_gelu(vec x) {
  return x * sigmoid((float)(2 * M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715F * x * x * x));
}

/* Adding 2^13 times the leading power of two drops the 13 bits that float16 lacks. */
VEC_INLINE vec round_to_float16(vec x) {
  vec size = vec_abs(x), power = (vec)((ivec)size & (ivec)vec_splat(INFINITY));
  vec rounder = vec_min(vec_max(power, vec_splat(0x1p-14F)), vec_splat(0x1p16F)) * 0x1p13F;
  vec rounded = (size + rounder) - rounder;
  return with_sign(vec_select(rounded > 65504, vec_splat(INFINITY), rounded), x);
}

VEC_INLINE vec round_to_bfloat16(vec x) {
  uvec bits = (uvec)x;
  return vec_select(is_nan(x), vec_splat(NAN), (vec)((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U));
}

/* ---- Blocks ---- */

/* Sets y to an expression of the vectors a, b and c. */
#define VECTORS(expression)                                                                                  \
  for (int64_t i = 0; i < count; i += VEC_LANES) {                                                           \
    __attribute__((unused)) vec a = vec_load(x[0] + i), b = vec_load(x[1] + i), c = vec_load(x[2] + i);      \
    vec_store(y + i, expression);                                                                            \
  }                                                                                                          \
  return
#define SCALARS(expression)                                                                                  \
  for (int64_t i = 0; i < count; i++) {                                                                      \
    __attribute__((unused)) float a = x[0][i], b = x[1][i];                                                  \
    y[i] = expression;                                                                                       \
  }                                                                                                          \
  return

static void raise_to_power(float *y, const float *const x[3], int64_t count) {
  bool alike = memcmp(x[1], x[1] + 1, (size_t)(count - 1) * sizeof(float)) == 0;
  if (alike && x[1][0] == 2) {
    VECTORS(a * a);
  }
  if (alike && x[1][0] == 3) {
    VECTORS(a * a * a);
  }
  SCALARS(powf(a, b));
}

/* `count` is a whole number of vectors. */
static void execute(mf_opcode opcode, float alpha, float *y, const float *const from[3], int64_t count) {
  const float *const x[] = {from[0], from[1], from[2]}; /* which no store can change */
  switch (opcode) {
  case MF_DO_COPY: VECTORS(a);
  case MF_DO_ADD: VECTORS(a + b);
  case MF_DO_SUB: VECTORS(a - b);
  case MF_DO_MUL: VECTORS((a * b));
  case MF_DO_DIV: VECTORS(a / b);
  case MF_DO_POW: raise_to_power(y, from, count); return;
  case MF_DO_MAX: VECTORS(vec_select(is_nan(a), a, vec_max(a, b)));
  case MF_DO_MIN: VECTORS(vec_select(is_nan(a), a, vec_min(a, b)));
  case MF_DO_NEG: VECTORS(-a);
  case MF_DO_ABS: VECTORS(vec_abs(a));
  case MF_DO_RECIPROCAL: VECTORS(1 / a);
  case MF_DO_SQRT: SCALARS(sqrtf(a));
  case MF_DO_EXP: VECTORS(vec_exp(a));
  case MF_DO_LOG: SCALARS(logf(a));
  case MF_DO_SIN: SCALARS(sinf(a));
  case MF_DO_COS: SCALARS(cosf(a));
  case MF_DO_TANH: VECTORS(vec_tanh(a));
  case MF_DO_ERF: VECTORS(erf_of(a));
  case MF_DO_SIGMOID: VECTORS(sigmoid(a));
  case MF_DO_RELU: VECTORS(vec_max(vec_splat(0), a));
  case MF_DO_LEAKY_RELU: VECTORS(vec_select(a < 0, (alpha * a), a));
  case MF_DO_THRESHOLD: VECTORS(vec_select(a > alpha, a, vec_splat(0)));
  case MF_DO_SWISH: VECTORS((a * sigmoid(alpha * a)));
  case MF_DO_GELU: VECTORS(gelu(a));
  case MF_DO_TANH_GELU: VECTORS(tanh_gelu(a));
  case MF_DO_EQUAL: VECTORS(truth(a == b));
  case MF_DO_UNEQUAL: VECTORS(truth(a != b));
  case MF_DO_LESS: VECTORS(truth(a < b));
  case MF_DO_AT_MOST: VECTORS(truth(a <= b));
  case MF_DO_GREATER: VECTORS(truth(a > b));
  case MF_DO_AT_LEAST: VECTORS(truth(a >= b));
  case MF_DO_NOT: VECTORS(1 - a);
  case MF_DO_IS_NAN: VECTORS(truth(is_nan(a)));
  case MF_DO_SELECT: VECTORS(vec_select(a != 0, b, c));
  }
}

static void round_block(const mf_instruction *instruction, float *y, int64_t count) {
  const float *const x[] = {y, y, y};
  if (instruction->type == MF_FLOAT16) {
    VECTORS(round_to_float16(a));
  }
  if (instruction->type == MF_BFLOAT16) {
    VECTORS(round_to_bfloat16(a));
  }
  if (instruction->type == MF_BOOL && instruction->opcode == MF_DO_COPY) {
    VECTORS(truth(a != 0));
  }
}

/* `count` elements from `start` on, in row-major order and padded to whole vectors: where they lie, or else
 * copied to `room`. */
static const float *load_block(const mf_tensor *tensor, int64_t start, int64_t count, float *room) {
  int last = tensor->rank - 1;
  int64_t index[MF_MAX_RANK], offset = 0, stride = tensor->strides[last];
  for (int axis = last; axis > 0; start /= tensor->shape[axis--])
    offset += (index[axis] = start % tensor->shape[axis]) * tensor->strides[axis];
  offset += (index[0] = start) * tensor->strides[0];
  if (tensor->type == MF_FLOAT32 && stride == 1 && count % VEC_LANES == 0 &&
      index[last] + count <= tensor->shape[last] && (uintptr_t)tensor->data % sizeof(float) == 0)
    return (const float *)tensor->data + offset;

  vec_store(room + (count - 1) / VEC_LANES * VEC_LANES, vec_splat(0));
  for (int64_t done = 0, run; done < count; done += run) {
    run = mf_min(count - done, tensor->shape[last] - index[last]);
    read_floats(room + done, tensor, offset, stride, run);
    index[last] += run;
    offset += run * stride;
    for (int axis = last; axis > 0 && index[axis] == tensor->shape[axis]; index[axis--] = 0) {
      offset += tensor->strides[axis - 1] - index[axis] * tensor->strides[axis];
      index[axis - 1]++;
    }
  }
  return room;
}

/* The values are rounded already, so narrowing only drops bits. */
static void store_block(const mf_tensor *tensor, int64_t start, int64_t count, const float *values) {
  union {
    halves wide[BLOCK / VEC_LANES];
    bytes narrow[BLOCK / VEC_LANES];
  } packed;
  for (int64_t i = 0; tensor->type != MF_FLOAT32 && i * VEC_LANES < count; i++) {
    vec x = vec_load(values + i * VEC_LANES);
    uvec upper = (uvec)x >> 16;
    if (tensor->type == MF_BOOL)
      packed.narrow[i] = __builtin_convertvector((x != 0) & 1, bytes);
    else if (tensor->type == MF_BFLOAT16)
      packed.wide[i] = __builtin_convertvector(upper, halves);
    else
      packed.wide[i] =
          __builtin_convertvector(((uvec)(x * 0x1p-112F) >> 13 & 0x7fff) | (upper & 0x8000), halves);
  }
  int64_t size = mf_type_bits(tensor->type) / 8;
  memcpy((char *)tensor->data + start * size, tensor->type == MF_FLOAT32 ? (const void *)values : &packed,
         (size_t)(count * size));
}

void MF_SIMD_NAME(mf_pointwise_range)(const mf_pointwise_args *args, int64_t begin, int64_t end) {
  _Alignas(vec) float rooms[MF_MOST_REGISTERS][BLOCK];
  const float *registers[MF_MOST_REGISTERS];
  int last = args->input_count + args->instruction_count - 1;
  for (int64_t start = begin; start < end; start += BLOCK) {
    int64_t count = mf_min(BLOCK, end - start), padded = mf_ceil_div(count, VEC_LANES) * VEC_LANES;
    for (int i = 0; i < args->input_count; i++) {
      const mf_tensor *input = &args->inputs[i];
      bool repeats = input->rank == 1 && input->strides[0] == 0;
      if (start == begin || !repeats) registers[i] = load_block(input, start, count, rooms[i]);
    }
    bool in_place = args->output.type == MF_FLOAT32 && count == padded;
    for (int i = args->input_count; i <= last; i++) {
      const mf_instruction *instruction = &args->instructions[i - args->input_count];
      const int *from = instruction->operands;
      float *result = i == last && in_place ? (float *)args->output.data + start : rooms[i];
      execute(instruction->opcode, instruction->alpha, result,
              (const float *[]){registers[from[0]], registers[from[1]], registers[from[2]]}, padded);
      round_block(instruction, result, padded);
      registers[i] = result;
    }
    if (!in_place) store_block(&args->output, start, count, rooms[last]);
  }
}
