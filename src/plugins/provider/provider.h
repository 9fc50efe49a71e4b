/* The execution provider of one session. docs/provider.md describes it for users.
 *
 * onnxruntime first asks which nodes of each graph the provider claims (claim.c). It then hands over each
 * connected set of them as a *part*, which is rewritten and planned on its own, and later run (part.c). */
#pragma once

#include "graph.h"
#include "rule_files.h"

#include <pthread.h>

#define PROVIDER_NAME "MoonfuseExecutionProvider"
/* onnxruntime 1.24 brought TensorTypeAndShape_HasShape, the newest call that is used here. */
enum { API_VERSION = 24 };

typedef struct part part;

/* What the whole graph says of a value that enters a part. */
typedef struct edge {
  struct edge *next;
  const char *name;
  value_type type;
} edge;

typedef struct {
  OrtEp base; /* first, so that onnxruntime's pointer is one to the whole */
  const OrtApi *api;
  const OrtLogger *logger;
  memory memory;
  int threads;
  bool watches, explains;
  const char *target; /* for this release of onnxruntime */

  pthread_mutex_t reloading; /* guards the next three, once the session runs */
  rule_files files;
  mf_engine *engine;
  part *parts;

  bool is_trying_rules; /* the rewrite under way only decides what to claim */
  edge *edges;          /* from the claim of a graph to the compilation of its parts; latest first */
} provider;

OrtStatus *provider_new(const OrtApi *api, const char *release, const OrtSessionOptions *options,
                        const OrtLogger *logger, OrtEp **out);
void provider_free(OrtEp *ep);

/* Writes to onnxruntime's log. With the option `explain`, information is logged as a warning, so that it
 * shows. */
__attribute__((format(printf, 3, 4))) void provider_log(const provider *self, OrtLoggingLevel level,
                                                        const char *format, ...);
/* Applies the rules of `engine` for the executor. `out` may be NULL. */
mf_status rewrite_for_executor(const provider *self, mf_model *model, mf_engine *engine, mf_result **out,
                               mf_error *err);

OrtStatus *claim_nodes(provider *self, const OrtGraph *handle, OrtEpGraphSupportInfo *claims);
