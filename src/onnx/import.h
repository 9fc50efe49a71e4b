/* From messages to the IR, and what the `origin` fields then point to:
 *
 *   model     mf_source         graph  mf_graph_origin     value      Mf__ValueInfo, if it is annotated
 *   function  Mf__Function      node   Mf__Node            attribute  Mf__Attribute
 *   constant  Mf__Tensor or Mf__SparseTensor */
#pragma once

#include "ir/graph.h"
#include "onnx/external.h"

typedef struct {
  Mf__Model *message;
  mf_externals externals;
  struct stat file;   /* the model's own, if externals.model_path is set */
  mf_model *original; /* of a copy, which shares its messages and its open files; or NULL */
  bool is_text;
  int node_count, value_count; /* ids from these on were made after loading */
  const void *culprit;         /* after a failure: the message at fault, or NULL */
} mf_source;

typedef struct mf_graph_origin {
  const Mf__Graph *message; /* NULL for a function's body */
  mf_graph *graph;
  mf_map values; /* by the names that they had in the file */
  const struct mf_graph_origin *outer;
} mf_graph_origin;

/* An empty model whose origin is an empty source. NULL without memory. */
mf_model *mf_source_model_new(void);
/* Checks the source's message, and builds the model from it. */
mf_status mf_import(mf_model *model, mf_error *err);
/* The value that a name meant in this graph of the file, or NULL. */
mf_value *mf_origin_lookup(const mf_graph_origin *origin, const char *name);

/* Parts of mf_import. */
mf_status mf_import_tensors(mf_model *model, mf_error *err);
mf_constant *mf_import_constant(mf_model *model, const Mf__Tensor *tensor);
mf_constant *mf_import_sparse_constant(mf_model *model, const Mf__SparseTensor *sparse);
bool mf_import_annotation(mf_value *value, const Mf__ValueInfo *info);
/* Refuses functions that are defined twice, call themselves, or expand past the limits. */
mf_status mf_check_calls(const mf_model *model, mf_error *err);
