/* Part of moonfuse.h: running models on moonfuse's executor. */
#ifndef MOONFUSE_SESSION_H
#define MOONFUSE_SESSION_H

#include "engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model, planned for the executor. It serves one run at a time. */
typedef struct mf_session mf_session;

typedef struct {
  const mf_engine *engine; /* gives its host ops, and the default for `threads`; or NULL */
  int threads;             /* 0: one for each processor. They start at the first run that is lent none */
  bool reference;          /* no kernels: each op is computed in float64 */
  void *reserved[4];       /* NULL; room for later releases */
} mf_session_options;

/* The session borrows the model and its weights, so the model must outlive it. After the model has been
 * edited or rewritten, the next run plans it again. `options` may be NULL. */
MF_API mf_status mf_session_open(mf_model *model, const mf_session_options *options, mf_session **out,
                                 mf_error *err);
/* Loads a model that belongs to the session. */
MF_API mf_status mf_session_new(const mf_engine *engine, const mf_model_source *source, mf_session **out,
                                mf_error *err);
MF_API void mf_session_free(mf_session *session); /* accepts NULL */

/* The inputs and outputs in the graph's order, for mf_value_describe; NULL past the last. */
MF_API const mf_value *mf_session_input(const mf_session *session, int index);
MF_API const mf_value *mf_session_output(const mf_session *session, int index);
/* The text that `moonfuse run --plan` prints: each segment, its scheduler, and why the others declined. */
MF_API mf_status mf_session_plan(mf_session *session, mf_result **out, mf_error *err);
/* Whether a node of an inferred model would run at full speed, and not on a reference evaluator or not at
 * all. If not, *why says so; `why` may be NULL. */
MF_API bool mf_node_has_kernel(const mf_node *node, const char **why);

typedef struct {
  const mf_parallel *parallel; /* threads lent for this run, or NULL */
  const mf_cancel *cancel;     /* or NULL */
  /* If set, is called once for each output as soon as its type and shape are known, on the calling thread. It
   * sets tensor->data to row-major memory, aligned for the type, in which the output then is computed or to
   * which it is copied. Left NULL, the session keeps that output itself. */
  mf_status (*place_output)(void *context, int index, mf_tensor *tensor, mf_error *err);
  void *context;
  void *reserved[4]; /* NULL; room for later releases */
} mf_run_settings;

/* Inputs may come in any order and have any strides. The outputs are in the graph's order and row-major.
 * Those that the session keeps are read-only, and last until the next run ends, so they can be its inputs.
 * `settings` may be NULL. */
MF_API mf_status mf_session_run_with(mf_session *session, mf_named_tensors inputs,
                                     const mf_run_settings *settings, mf_named_tensors *outputs,
                                     mf_error *err);
/* The same with no setting but `cancel`, which may be NULL. */
MF_API mf_status mf_session_run(mf_session *session, mf_named_tensors inputs, const mf_cancel *cancel,
                                mf_named_tensors *outputs, mf_error *err);

#ifdef __cplusplus
}
#endif
#endif
