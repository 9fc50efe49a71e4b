/* Making a moonfuse model of one of onnxruntime's graphs. */
#pragma once

#include "graph.h"

typedef enum {
  /* To look at. It borrows the weights, so it must not outlive the graph. */
  IMPORT_TO_INSPECT,
  /* To run. It takes over the weights, and declares no shapes, so its inputs may have any. */
  IMPORT_TO_KEEP
} import_purpose;

/* Every value from outside that is no constant becomes an input, and every value with `is_output` an output,
 * both in the order of the graph's values. Sets each `imported`, and infers the model. The caller frees *out,
 * after a failure too. */
OrtStatus *import_graph(graph *g, import_purpose purpose, mf_model **out);
