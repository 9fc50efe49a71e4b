/* Part of moonfuse.h: the attention kernels. */
#ifndef MOONFUSE_ATTENTION_H
#define MOONFUSE_ATTENTION_H

#include "basics.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sizes: B batch, H query heads, Hkv key and value heads, S queries, L new keys, P past keys, T = P + L,
 * D head size, Dv value size. docs/attention.md is the specification. */

/* Which rows get zero weights where softmax gives NaN. */
typedef enum {
  MF_DEAD_ROW_NAN,    /* none, as plain Softmax */
  MF_DEAD_ROW_ZERO,   /* all, as Where(IsNaN(p), 0, p) */
  MF_DEAD_ROW_RUNTIME /* those whose keys are all masked with -inf or hidden, as ONNX's Attention */
} mf_dead_row;

/* y = softmax(mask(cap(scale * q k^T))) v. Start from mf_sdpa_defaults(). Tensors may have any strides.
 * q, k, v, y, past and present share one type: float32, float16 or bfloat16. */
typedef struct {
  mf_tensor q;                    /* [B,H,S,D] */
  mf_tensor k, v;                 /* [B,Hkv,L,D] and [B,Hkv,L,Dv]; query head h reads head h / (H/Hkv) */
  mf_tensor mask;                 /* optional; broadcasts to [B,H,S,T]; floats are added, true keeps */
  mf_tensor past_key, past_value; /* optional, both or neither; [B,Hkv,P,D] and [B,Hkv,P,Dv] */

  /* The caller provides the outputs, and they overlap nothing, with one exception: a present with the data
   * and strides of its past is a cache, to which only the L new rows are written. */
  mf_tensor y;                          /* [B,H,S,Dv] */
  mf_tensor logsumexp;                  /* optional; [B,H,S], float32 */
  mf_tensor present_key, present_value; /* each optional; [B,Hkv,T,D] and [B,Hkv,T,Dv] */

  double scale;     /* 0 means 0 */
  double softcap;   /* c in c * tanh(score / c); 0 for none */
  double mask_fill; /* replaces a score where a boolean mask is false */
  bool causal;      /* query i sits at p = i + offset, and sees the keys j <= p */
  int64_t offset;
  int64_t window; /* with `causal`, only the keys j > p - window; 0 for none */
  mf_dead_row dead_row;
} mf_sdpa_args;

enum { MF_SDPA_Y, MF_SDPA_LOGSUMEXP, MF_SDPA_PRESENT_KEY, MF_SDPA_PRESENT_VALUE, MF_SDPA_OUTPUTS };

/* No tensors, a scale of 1 and a mask_fill of -inf. */
MF_API mf_sdpa_args mf_sdpa_defaults(void);
/* 1 / sqrt(D), and the offset T - S that aligns the last query with the last key. They may be called before
 * the inputs are validated. */
MF_API double mf_sdpa_usual_scale(const mf_sdpa_args *args);
MF_API int64_t mf_sdpa_end_offset(const mf_sdpa_args *args);
/* Validates the inputs, and describes each output as a row-major tensor whose `data` is still NULL. */
MF_API mf_status mf_sdpa_outputs(const mf_sdpa_args *args, mf_tensor outputs[MF_SDPA_OUTPUTS], mf_error *err);
/* With a NULL `parallel`, runs on this thread. */
MF_API mf_status mf_sdpa(const mf_sdpa_args *args, const mf_parallel *parallel, mf_error *err);

/* ---- Variants ---- */

/* A variant's functions are not called for each score. Each is called once, at the start of mf_sdpa_with, and
 * describes its result as an expression, which is then compiled. Expressions last until that call ends.
 *
 * All their numbers are float32: true is 1, and integers are exact up to 2^24. A function that makes an
 * expression gives NULL if it fails or is given NULL, and mf_sdpa_with then says why. */
typedef struct mf_expr mf_expr;

typedef struct {
  mf_expr *score;                      /* so far */
  mf_expr *batch, *head, *query, *key; /* a query's position counts from `offset` */
} mf_sdpa_place;
typedef mf_expr *mf_sdpa_function(void *context, const mf_sdpa_place *at);

/* Each part is optional. */
typedef struct {
  mf_sdpa_function *score;   /* gives the new score, after the cap and before the mask */
  mf_sdpa_function *keep;    /* where it gives 0, mask_fill replaces the score, or 0 what `weights` gives */
  mf_sdpa_function *weights; /* gives the masked score's weight, in place of the softmax */
  void *context;
  mf_tensor sinks; /* broadcasts to [B,H,S,1]; one more score in each row's softmax, which has no value */
} mf_sdpa_variant;

MF_API mf_status mf_sdpa_with(const mf_sdpa_args *args, const mf_sdpa_variant *variant,
                              const mf_parallel *parallel, mf_error *err);

/* Of one operand: neg abs sqrt floor ceil exp log log1p sin cos tanh erf sigmoid.
 * Of two: + - * / pow max min == != < <= > >= and or, and // and %, which round down. Of three: where. */
MF_API mf_expr *mf_expr_of(const char *operation, int count, mf_expr *const *operands);
/* `beside` is any expression of the same call. */
MF_API mf_expr *mf_expr_constant(const mf_expr *beside, double number);
/* The table's element, with an index for each axis. A negative index counts from the end. The table is
 * copied. */
MF_API mf_expr *mf_expr_element(const mf_tensor *table, int count, mf_expr *const *indices);

/* For a language that traces its functions before the call, each can be a list of steps instead. The last
 * step gives the result. `operation` is one of mf_expr_of's, "number", "element", or the name of a member of
 * mf_sdpa_place. */
typedef struct {
  const char *operation;
  int count, operands[MF_MAX_RANK]; /* earlier steps */
  double number;
  mf_tensor table;
} mf_expr_step;

typedef struct {
  const mf_expr_step *items;
  int count; /* 0: there is no such function */
} mf_expr_steps;

typedef struct {
  mf_expr_steps score, keep, weights;
} mf_sdpa_steps;

/* The variant that has these functions and no sinks. It borrows `steps`. */
MF_API mf_sdpa_variant mf_sdpa_variant_of(const mf_sdpa_steps *steps);

/* ---- Multihead attention ---- */

/* How an int32 mask of mf_mha says which keys count; numbered as in DirectML. */
typedef enum {
  MF_MHA_MASK_NONE,
  MF_MHA_MASK_KEY_LENGTH,          /* [B] or [1,B]: the keys before that length */
  MF_MHA_MASK_KEY_END_START,       /* [2,B] or [2B]: ends (exclusive), then starts */
  MF_MHA_MASK_KEY_QUERY_START_END, /* [3B+2]: B key lengths, B+1 query starts, B+1 key starts */
  MF_MHA_MASK_BOOLEAN              /* [B,T], or rank 4 and broadcast to [B,H,S,T]: not 0; may be bool */
} mf_mha_mask;

/* Multihead attention with the inputs of DirectML's operator. Start from mf_mha_defaults(). Query, key and
 * value are each given exactly once, alone or stacked; all else but `output` is optional. */
typedef struct {
  mf_tensor query, key, value;       /* [B,S,H*D], [B,L,H*D], [B,L,H*Dv]; leading 1s up to rank 5 */
  mf_tensor stacked_query_key;       /* [B,S,H,2,D] */
  mf_tensor stacked_key_value;       /* [B,L,H,2,D] */
  mf_tensor stacked_query_key_value; /* [B,S,H,3,D] */
  mf_tensor bias;                    /* [H*D + H*D + H*Dv], added to query, key and value */
  mf_tensor mask;                    /* as mask_type says */
  mf_tensor relative_position_bias;  /* broadcasts to [B,H,S,T]; added to the scaled scores */
  mf_tensor past_key, past_value;    /* [B,H,P,D] and [B,H,P,Dv] */

  mf_tensor output;                     /* [B,S,H*Dv] */
  mf_tensor present_key, present_value; /* [B,H,T,D] and [B,H,T,Dv]; may be caches, as in mf_sdpa */

  int64_t head_count;       /* 0: that of a stacked input or of the past */
  double scale;             /* NaN: 1 / sqrt(D) */
  double mask_filter_value; /* added to the score of a masked key */
  mf_mha_mask mask_type;
} mf_mha_args;

enum { MF_MHA_OUTPUT, MF_MHA_PRESENT_KEY, MF_MHA_PRESENT_VALUE, MF_MHA_OUTPUTS };

/* No tensors, a scale of NaN and a mask_filter_value of -10000. */
MF_API mf_mha_args mf_mha_defaults(void);
/* As mf_sdpa_outputs and mf_sdpa. */
MF_API mf_status mf_mha_outputs(const mf_mha_args *args, mf_tensor outputs[MF_MHA_OUTPUTS], mf_error *err);
MF_API mf_status mf_mha(const mf_mha_args *args, const mf_parallel *parallel, mf_error *err);

#ifdef __cplusplus
}
#endif
#endif
