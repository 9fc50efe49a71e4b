/* Variants of attention on the kernel: their functions are traced, joined into one expression of the scores,
 * and compiled to a modifier (kernels/attention/modifier.h). */
#pragma once

#include "kernels/isa.h"
#include "ops/fast/trace.h"

/* As mf_sdpa_with, on a given instruction set. The terms that the functions get and return belong to `trace`.
 */
mf_status mf_attend_variant(mf_trace *trace, mf_isa isa, const mf_sdpa_args *args,
                            const mf_sdpa_variant *variant, const mf_parallel *parallel);

/* A term is an expression, and its owner the first member of a trace. */
static inline mf_trace *mf_trace_of(const mf_expr *term) { return (mf_trace *)term->owner; }
