/* Choosing an instruction set at run time.
 *
 * A file NAME.simd.c includes kernels/simd.h, is compiled once for each set, and names what it exports
 * MF_SIMD_NAME(mf_thing). Its header says `MF_SIMD_DECLARE(type, mf_thing);` for a function or an object of
 * that type, and a caller gets a pointer to one build with MF_SIMD_PICK(mf_thing, mf_isa_best()). */
#pragma once

/* A processor that has one set has all before it. */
typedef enum { MF_ISA_PORTABLE, MF_ISA_AVX2, MF_ISA_AVX512 } mf_isa;

static inline const char *mf_isa_name(mf_isa isa) {
  return isa == MF_ISA_AVX512 ? "avx512" : isa == MF_ISA_AVX2 ? "avx2" : "portable";
}

#define MF_SIMD_DECLARE(type, name) extern type name##_portable, name##_avx2, name##_avx512

#ifdef __x86_64__
#define MF_SIMD_PICK(name, isa)                                                                              \
  ((isa) == MF_ISA_AVX512 ? &name##_avx512 : (isa) == MF_ISA_AVX2 ? &name##_avx2 : &name##_portable)

static inline mf_isa mf_isa_best(void) {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return MF_ISA_PORTABLE;
  if (!__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512vl"))
    return MF_ISA_AVX2;
  return MF_ISA_AVX512;
}
#else
#define MF_SIMD_PICK(name, isa) ((void)(isa), &name##_portable)

static inline mf_isa mf_isa_best(void) { return MF_ISA_PORTABLE; }
#endif
