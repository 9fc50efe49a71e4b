/* onnxruntime, loaded at run time: for verify, bench and suggest, and for checks of ops that we cannot
 * evaluate. */
#pragma once

#include "ir/graph.h"
#include "moonfuse/workbench.h"
#include "runtime/ort_api.h"

struct mf_runtime {
  mf_ort_api api;
  const char *version;
  void *env, *memory;
};

/* Turns onnxruntime's status into ours, and releases it. A failure is MF_EINVAL. */
mf_status mf_ort_check(const mf_runtime *runtime, void *status, mf_error *err);

/* ---- Finding libraries. Each path has room for PATH_MAX bytes. ---- */

/* The installed onnxruntime, as a name for dlopen. */
void mf_find_onnxruntime(char *path);
/* One of moonfuse's own libraries, which are installed near the running one. */
bool mf_find_own_library(const char *name, char *path);

/* ---- Sessions ---- */

typedef struct mf_ort_session mf_ort_session;

typedef struct {
  int threads;
  bool provider;    /* with moonfuse's execution provider */
  mf_strings rules; /* for that provider */
  bool profiles;    /* records the time of each node */
} mf_ort_options;

/* The model is inferred, and outlives *out. */
mf_status mf_ort_session_new(mf_runtime *runtime, mf_model *model, const mf_ort_options *options,
                             mf_ort_session **out, mf_error *err);
void mf_ort_session_free(mf_ort_session *session); /* accepts NULL */
/* As mf_plan_run, but the outputs last only until the next run begins. `outputs` may be NULL. */
mf_status mf_ort_session_run(mf_ort_session *session, mf_named_tensors inputs, mf_named_tensors *outputs,
                             mf_error *err);

/* A node of the graph as onnxruntime has optimized it. */
typedef struct {
  const char *name, *op;
  double seconds; /* in the run that took it least */
} mf_profiled_node;
typedef MF_VEC(mf_profiled_node) mf_profile;

/* Ends the profiling of a session. All of *out is in the arena, in running order. */
mf_status mf_ort_session_profile(mf_ort_session *session, mf_arena *arena, mf_profile *out, mf_error *err);
/* The same from the file that onnxruntime has written. */
mf_status mf_read_profile(const char *path, mf_arena *arena, mf_profile *out, mf_error *err);

/* As mf_eval_node, for a node without subgraphs. The outputs are in their own types, in the arena. MF_EINVAL
 * says why onnxruntime refuses the node or these inputs. It makes a session for each call. */
mf_status mf_runtime_eval_node(mf_runtime *runtime, mf_arena *arena, const mf_node *node,
                               const mf_tensor *inputs, mf_tensor *outputs, mf_error *err);
