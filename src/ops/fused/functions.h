/* The subgraphs that make an attention op a variant: their shapes, their reference and their way to the
 * kernel.
 *
 * A function works on whole tensors. Its parameters are the first of (s, b, h, i, j): the scores [B,H,S,T],
 * and positions that broadcast against them. `keep` and `sinks` have no s, and `sinks` no j. */
#pragma once

#include "ops/fast/task.h"
#include "ops/standard/heads.h"

typedef enum {
  MF_SCORE_FUNCTION,
  MF_KEEP_FUNCTION,
  MF_WEIGHTS_FUNCTION,
  MF_SINKS_FUNCTION,
  MF_SOFTMAX_FUNCTION, /* changes the weights after the softmax */
  MF_FUNCTIONS
} mf_function_role;

typedef struct {
  mf_graph *graphs[MF_FUNCTIONS]; /* NULL where absent */
  mf_type type;                   /* of the scores */
} mf_attention_functions;

/* `names` has an attribute's name, or NULL, for each role. The scores are float32, or float64 if `type` is.
 */
mf_attention_functions mf_functions_of(const mf_node *node, const char *const names[MF_FUNCTIONS],
                                       mf_type type);
static inline bool mf_has_functions(const mf_node *node) { return mf_node_subgraph(node, 0); }

/* Infers them, and requires what each must take and give. */
mf_status mf_functions_shape(const mf_shape_call *call, const mf_attention_functions *functions,
                             const mf_head_sizes *n);
/* Attention in float64, with all scores in memory. */
mf_status mf_functions_eval(const mf_eval_call *call, const mf_attention_functions *functions,
                            const mf_sdpa_args *args);

/* Why the kernel cannot run the node's functions, or NULL. */
const char *mf_functions_decline(const mf_node *node);
/* Runs the kernel on a task whose outputs are in `args`, or else the node's evaluator. */
mf_status mf_functions_run(mf_task *task, const mf_attention_functions *functions, const mf_sdpa_args *args);

/* ---- For the files that carry these out ---- */

enum { MF_PARAMETERS = 5 };
/* Which of (s, b, h, i, j) a function's first parameter is. */
static inline int mf_first_parameter(mf_function_role role) {
  return role == MF_KEEP_FUNCTION || role == MF_SINKS_FUNCTION;
}
/* Calls a function on whole tensors; `scores` may be NULL if it takes none. The result is broadcast to
 * [B,H,S,T], or for sinks to [B,H,S,1]. */
mf_status mf_function_call(const mf_evaluator *evaluator, struct mf_frame *frame,
                           const mf_attention_functions *functions, mf_function_role role,
                           const mf_sdpa_args *args, const mf_tensor *scores, mf_tensor *out, mf_error *err);
