/* The float64 reference of attention: the meaning of fused.SDPA, and what the kernel is tested against. */
#pragma once

#include "moonfuse/attention.h"

/* Numbered as the qk_matmul_output_mode of ONNX's Attention. */
typedef enum { MF_SCORES_SCALED, MF_SCORES_CAPPED, MF_SCORES_MASKED, MF_SCORES_WEIGHTS } mf_scores_stage;

/* As mf_sdpa, but each tensor may have any type with a wide form, and a mask that is not of floats is
 * boolean. If `scores` is not NULL, it is [B,H,S,T] and receives the scores after `stage`. */
mf_status mf_sdpa_reference(const mf_sdpa_args *args, const mf_tensor *scores, mf_scores_stage stage,
                            mf_error *err);

/* As mf_mha, for any floating-point type. */
mf_status mf_mha_reference(const mf_mha_args *args, mf_error *err);

/* What a variant's functions have computed. Each is optional, and [B,H,S,T] but for the sinks, [B,H,S,1]. */
typedef struct {
  mf_tensor scores; /* replace the capped ones */
  mf_tensor keep, sinks;
  mf_tensor weights; /* replace the softmax */
} mf_sdpa_given;

mf_status mf_sdpa_reference_given(const mf_sdpa_args *args, const mf_sdpa_given *given,
                                  const mf_tensor *scores, mf_scores_stage stage, mf_error *err);
