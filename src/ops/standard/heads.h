/* What the attention ops share. Sizes are named as in moonfuse.h. */
#pragma once

#include "kernels/attention/sdpa_args.h"
#include "kernels/attention/sdpa_reference.h"
#include "ops/core/arithmetic.h"

/* ---- Shapes ---- */

/* Each is unknown until an input tells it. */
typedef struct {
  mf_dim batch, heads, kv_heads, queries, new_keys, keys, head_size, value_size;
} mf_head_sizes;

/* Unknown if the input is absent or has no such axis. */
mf_dim mf_input_size(const mf_shape_call *call, int input, int axis);
/* Reads and requires the sizes of inputs 0, 1 and 2: query, key and value. One of rank 3 is split into the
 * number of heads that `n` starts with, and one of rank 4 must have that number, if it is known. */
mf_status mf_require_heads(const mf_shape_call *call, mf_head_sizes *n);
/* Requires the sizes of the past key and value, inputs `past` and `past + 1`, and sets n->keys. */
mf_status mf_require_past(const mf_shape_call *call, int past, mf_head_sizes *n);
/* Output 0, as [B,H,S,Dv] or [B,S,H*Dv]. */
void mf_shape_result(const mf_shape_call *call, const mf_head_sizes *n, int rank);
/* The present key and value, outputs `present` and `present + 1`. */
void mf_shape_present(const mf_shape_call *call, int present, const mf_head_sizes *n);

/* ---- Axis maps. The first four labels are those of the scores. ---- */

enum { MF_HEADS_B, MF_HEADS_H, MF_HEADS_S, MF_HEADS_T, MF_HEADS_D, MF_HEADS_DV, MF_HEADS_LABELS };

/* Maps query, key, value, result, past and present. Heads and their sizes get labels only in a query of rank
 * 4, since otherwise attributes fix them. */
bool mf_axes_heads(const mf_shape_call *call, mf_axis_map *map, int past, int present);
/* Maps an input that broadcasts to the scores. */
bool mf_axes_scores(const mf_shape_call *call, mf_axis_map *map, int input);

/* ---- Evaluation ---- */

/* The default arguments, with query, key, value and result split into heads, and the usual scale. */
mf_sdpa_args mf_heads_args(const mf_ports *ports, int64_t heads, int64_t kv_heads);
/* Replaces the mask, or none, with a row-major float64 one of [B, H or 1, S, T] that may be changed. If
 * `pad`, its last axis does not broadcast, and the keys past its end are masked. */
mf_status mf_heads_expand_mask(const mf_eval_call *call, mf_sdpa_args *args, bool boolean, bool pad);

/* Runs the reference, or what the evaluator has in its place. `scores` may be NULL or absent. */
mf_status mf_heads_attend(const mf_eval_call *call, const mf_sdpa_args *args, const mf_tensor *scores,
                          mf_scores_stage stage);
