/* Variants of attention on the kernel: their functions are traced, joined into one expression of the scores,
 * and compiled to a modifier (kernels/attention/modifier.h). */
#pragma once

#include "kernels/isa.h"
#include "ops/fast/trace.h"

/* As mf_sdpa_with, on a given instruction set. The variant's functions make their expressions in `trace`. */
mf_status mf_attend_variant(mf_trace *trace, mf_isa isa, const mf_sdpa_args *args,
                            const mf_sdpa_variant *variant, const mf_parallel *parallel);

/* The trace in which an expression was made. Its `exprs` are its first member. */
static inline mf_trace *mf_trace_of(const mf_expr *x) { return (mf_trace *)x->owner; }
