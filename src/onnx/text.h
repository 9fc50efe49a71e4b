/* ONNX's textual syntax, to print graphs and to write them by hand. */
#pragma once

#include "ir/graph.h"

typedef struct {
  bool shapes;          /* annotate each node's outputs with their inferred types */
  int64_t max_elements; /* larger constants are elided, and the text no longer parses; 0: print all */
} mf_print_options;

mf_status mf_text_print(const mf_model *model, const mf_print_options *options, FILE *out, mf_error *err);
/* One line, with no newline: `y = Softmax <axis = -1> (x)`. */
void mf_text_print_node(const mf_node *node, FILE *out);
/* Errors begin "SOURCE:LINE:". The caller frees *out with mf_model_free. */
mf_status mf_text_parse(const char *text, size_t size, const char *source, mf_model **out, mf_error *err);
