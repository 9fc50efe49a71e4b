/* Element types: their names and ranges, and how one element is read, rounded and stored. */
#include "tensor/tensor.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef enum { OPAQUE, BOOLEAN, SIGNED, UNSIGNED, FLOATING } type_kind;

/* Which codes of a small float are not numbers. */
typedef enum {
  IEEE,            /* the top exponent holds infinity and NaN */
  NAN_AT_TOP,      /* no infinity; all ones is NaN */
  NAN_AT_NEG_ZERO, /* no infinity and no -0, whose code is NaN */
  ALL_FINITE,
  POWERS_OF_TWO /* no sign, no zero and no infinity; all ones is NaN */
} special_codes;

typedef struct {
  const char *name;
  type_kind kind;
  int bits;
  int mantissa, bias; /* of floats: stored fraction bits, and the exponent's bias */
  unsigned largest;   /* of floats under 32 bits: the code of the largest finite value */
  special_codes specials;
} type_info;

static const type_info types[] = {
    [MF_UNDEFINED] = {"undefined", OPAQUE, .bits = 0},
    [MF_STRING] = {"string", OPAQUE, .bits = 0},
    [MF_COMPLEX64] = {"complex64", OPAQUE, .bits = 64},
    [MF_COMPLEX128] = {"complex128", OPAQUE, .bits = 128},
    [MF_BOOL] = {"bool", BOOLEAN, .bits = 8},
    [MF_INT2] = {"int2", SIGNED, .bits = 2},
    [MF_INT4] = {"int4", SIGNED, .bits = 4},
    [MF_INT8] = {"int8", SIGNED, .bits = 8},
    [MF_INT16] = {"int16", SIGNED, .bits = 16},
    [MF_INT32] = {"int32", SIGNED, .bits = 32},
    [MF_INT64] = {"int64", SIGNED, .bits = 64},
    [MF_UINT2] = {"uint2", UNSIGNED, .bits = 2},
    [MF_UINT4] = {"uint4", UNSIGNED, .bits = 4},
    [MF_UINT8] = {"uint8", UNSIGNED, .bits = 8},
    [MF_UINT16] = {"uint16", UNSIGNED, .bits = 16},
    [MF_UINT32] = {"uint32", UNSIGNED, .bits = 32},
    [MF_UINT64] = {"uint64", UNSIGNED, .bits = 64},
    [MF_FLOAT64] = {"float64", FLOATING, 64, .mantissa = 52},
    [MF_FLOAT32] = {"float32", FLOATING, 32, .mantissa = 23},
    [MF_FLOAT16] = {"float16", FLOATING, 16, 10, 15, 0x7bff, IEEE},
    [MF_BFLOAT16] = {"bfloat16", FLOATING, 16, 7, 127, 0x7f7f, IEEE},
    [MF_FLOAT8E4M3FN] = {"float8e4m3fn", FLOATING, 8, 3, 7, 0x7e, NAN_AT_TOP},
    [MF_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", FLOATING, 8, 3, 8, 0x7f, NAN_AT_NEG_ZERO},
    [MF_FLOAT8E5M2] = {"float8e5m2", FLOATING, 8, 2, 15, 0x7b, IEEE},
    [MF_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", FLOATING, 8, 2, 16, 0x7f, NAN_AT_NEG_ZERO},
    [MF_FLOAT8E8M0] = {"float8e8m0", FLOATING, 8, 0, 127, 0xfe, POWERS_OF_TWO},
    [MF_FLOAT4E2M1] = {"float4e2m1", FLOATING, 4, 1, 1, 0x7, ALL_FINITE},
};

static const type_info *info_of(mf_type type) {
  return &types[(unsigned)type < (unsigned)MF_COUNT(types) ? type : MF_UNDEFINED];
}

const char *mf_type_name(mf_type type) { return info_of(type)->name; }
int mf_type_bits(mf_type type) { return info_of(type)->bits; }
bool mf_type_is_float(mf_type type) { return info_of(type)->kind == FLOATING; }
bool mf_type_is_integer(mf_type type) {
  return info_of(type)->kind == SIGNED || info_of(type)->kind == UNSIGNED;
}

mf_type mf_type_named(const char *name) {
  for (int type = 0; type < MF_COUNT(types); type++)
    if (strcmp(types[type].name, name) == 0) return (mf_type)type;
  return MF_UNDEFINED;
}

mf_type mf_type_wide(mf_type type) {
  if (info_of(type)->kind == OPAQUE) return MF_UNDEFINED;
  return mf_type_is_float(type) ? MF_FLOAT64 : MF_INT64;
}

/* ---- Floats under 32 bits ---- */

/* ldexp(1, exponent) for normal results, without the call: whole float16 tensors pass through here. */
static double power_of_two(int exponent) {
  uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static int exponent_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (int)(bits >> 52 & 0x7ff) - 1023;
}

static double decode(const type_info *info, unsigned code) {
  if (info->specials == POWERS_OF_TWO)
    return code > info->largest ? NAN : power_of_two((int)code - info->bias);
  unsigned sign = 1U << (info->bits - 1), magnitude = code & (sign - 1), one = 1U << info->mantissa;
  if (info->specials == NAN_AT_NEG_ZERO && code == sign) return NAN;
  int exponent = (int)(magnitude >> info->mantissa);
  double value;
  if (magnitude > info->largest)
    value = info->specials == IEEE && magnitude == info->largest + 1 ? INFINITY : NAN;
  else if (exponent == 0)
    value = magnitude * power_of_two(1 - info->bias - info->mantissa);
  else
    value = (one | (magnitude & (one - 1))) * power_of_two(exponent - info->bias - info->mantissa);
  return code & sign ? -value : value;
}

static unsigned encode_power_of_two(const type_info *info, double value) {
  if (isnan(value)) return info->largest + 1;
  value = fmin(fmax(fabs(value), decode(info, 0)), decode(info, info->largest));
  int exponent = exponent_of(value);
  return (unsigned)(exponent + info->bias) + (value >= 1.5 * power_of_two(exponent));
}

static unsigned encode(const type_info *info, double value) {
  if (info->specials == POWERS_OF_TWO) return encode_power_of_two(info, value);
  unsigned sign = 1U << (info->bits - 1);
  if (isnan(value)) return info->specials == NAN_AT_NEG_ZERO ? sign : sign - 1;
  int least = 1 - info->bias, exponent = exponent_of(value);
  unsigned code = info->largest + 1;
  if (exponent <= FLT_MAX_EXP) {
    if (exponent < least) exponent = least;
    /* Codes count steps from zero, so a fraction that rounds up carries into the exponent by itself. */
    double steps = rint(fabs(value) * power_of_two(info->mantissa - exponent));
    code = ((unsigned)(exponent - least) << info->mantissa) + (unsigned)steps;
  }
  if (code > info->largest) code = info->largest + (info->specials == IEEE);
  if (code == 0 && info->specials == NAN_AT_NEG_ZERO) return 0;
  return signbit(value) ? code | sign : code;
}

/* ---- Values ---- */

double mf_round_to(mf_type type, double value) {
  const type_info *info = info_of(type);
  if (type == MF_FLOAT32) return (float)value;
  return info->largest ? decode(info, encode(info, value)) : value;
}

int64_t mf_wrap_to(mf_type type, int64_t value) {
  const type_info *info = info_of(type);
  if (type == MF_BOOL) return value != 0;
  if (!mf_type_is_integer(type)) return value;
  int unused = 64 - info->bits;
  uint64_t raised = (uint64_t)value << unused;
  return info->kind == SIGNED ? (int64_t)raised >> unused : (int64_t)(raised >> unused);
}

double mf_type_max(mf_type type) {
  const type_info *info = info_of(type);
  if (type == MF_FLOAT32) return FLT_MAX;
  return info->largest ? decode(info, info->largest) : DBL_MAX;
}

double mf_type_epsilon(mf_type type) { return power_of_two(-info_of(type)->mantissa); }

/* C leaves the cast undefined out of range. This gives what x86 does, and reaches all of uint64. */
static int64_t truncate_to_int(double value) {
  if (value >= 0x1p63 && value < 0x1p64) return (int64_t)(uint64_t)value;
  return value >= -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* ---- Elements in memory, which need not be aligned ---- */

#define LOAD(type, data, offset)                                                                             \
  ({                                                                                                         \
    type loaded;                                                                                             \
    memcpy(&loaded, (const char *)(data) + (offset) * (int64_t)sizeof loaded, sizeof loaded);                \
    loaded;                                                                                                  \
  })
#define STORE(type, data, offset, value)                                                                     \
  memcpy((char *)(data) + (offset) * (int64_t)sizeof(type), &(type){(type)(value)}, sizeof(type))

static uint64_t load_code(const void *data, int bits, int64_t offset) {
  switch (bits) {
  case 64: return LOAD(uint64_t, data, offset);
  case 32: return LOAD(uint32_t, data, offset);
  case 16: return LOAD(uint16_t, data, offset);
  case 8: return LOAD(uint8_t, data, offset);
  default: return LOAD(uint8_t, data, offset * bits >> 3) >> (offset * bits & 7) & ((1U << bits) - 1);
  }
}

static void store_code(void *data, int bits, int64_t offset, uint64_t code) {
  switch (bits) {
  case 64: STORE(uint64_t, data, offset, code); break;
  case 32: STORE(uint32_t, data, offset, code); break;
  case 16: STORE(uint16_t, data, offset, code); break;
  case 8: STORE(uint8_t, data, offset, code); break;
  default: {
    uint8_t *byte = (uint8_t *)data + (offset * bits >> 3);
    unsigned shift = (unsigned)(offset * bits & 7), field = ((1U << bits) - 1) << shift;
    *byte = (uint8_t)((*byte & ~field) | (code << shift & field));
  }
  }
}

double mf_tensor_float(const mf_tensor *tensor, int64_t offset) {
  if (tensor->type == MF_FLOAT64) return LOAD(double, tensor->data, offset);
  if (tensor->type == MF_FLOAT32) return LOAD(float, tensor->data, offset);
  const type_info *info = info_of(tensor->type);
  if (info->kind == OPAQUE) return 0;
  uint64_t code = load_code(tensor->data, info->bits, offset);
  if (info->kind == FLOATING) return decode(info, (unsigned)code);
  return info->kind == UNSIGNED ? (double)code : (double)mf_wrap_to(tensor->type, (int64_t)code);
}

int64_t mf_tensor_int(const mf_tensor *tensor, int64_t offset) {
  const type_info *info = info_of(tensor->type);
  if (info->kind == FLOATING || info->kind == OPAQUE) return truncate_to_int(mf_tensor_float(tensor, offset));
  return mf_wrap_to(tensor->type, (int64_t)load_code(tensor->data, info->bits, offset));
}

void mf_tensor_set_float(const mf_tensor *tensor, int64_t offset, double value) {
  const type_info *info = info_of(tensor->type);
  if (tensor->type == MF_FLOAT64)
    STORE(double, tensor->data, offset, value);
  else if (tensor->type == MF_FLOAT32)
    STORE(float, tensor->data, offset, value);
  else if (info->kind == FLOATING)
    store_code(tensor->data, info->bits, offset, encode(info, value));
  else if (info->kind == BOOLEAN)
    store_code(tensor->data, info->bits, offset, value != 0);
  else if (info->kind != OPAQUE)
    store_code(tensor->data, info->bits, offset, (uint64_t)truncate_to_int(value));
}

void mf_tensor_set_int(const mf_tensor *tensor, int64_t offset, int64_t value) {
  /* Straight to float32, since going through float64 would round twice. */
  if (tensor->type == MF_FLOAT32)
    STORE(float, tensor->data, offset, value);
  else if (!mf_type_is_integer(tensor->type))
    mf_tensor_set_float(tensor, offset, (double)value);
  else
    store_code(tensor->data, mf_type_bits(tensor->type), offset, (uint64_t)value);
}
