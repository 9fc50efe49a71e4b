/* An OrtGraph, read into arrays. Its names and handles are onnxruntime's, and die when the call that showed
 * the graph returns. */
#pragma once

#include "memory.h"

#include <search.h>

/* The type and shape of a value. */
typedef struct {
  mf_type type;               /* MF_UNDEFINED: no tensor of numbers, or one with too many axes */
  int rank;                   /* -1: not known */
  int64_t shape[MF_MAX_RANK]; /* -1 where a size is not fixed */
  const char *names[MF_MAX_RANK];
  /* Of an int64 scalar or vector that holds sizes: each as a number, or as the name of a size. */
  const char *elements[MF_MAX_RANK];
  int element_count;
} value_type;

/* With copies of the names. */
OrtStatus *copy_type(memory *from, const value_type *type, value_type *out);

typedef struct graph_node graph_node;

typedef struct {
  const OrtValueInfo *info;
  const char *name;
  value_type type;
  bool is_constant, is_output;
  graph_node *producer; /* NULL if it comes from outside */
  graph_node *reader;   /* the last */
  int reader_count;
  mf_value *imported; /* in the model that was last made of the graph */
} graph_value;

struct graph_node {
  const OrtNode *handle;
  const char *name, *domain, *op;
  graph_value **inputs, **outputs; /* NULL where one is absent. The inputs include what subgraphs read */
  int input_count, output_count;
  bool has_subgraphs;
  mf_node *imported;
  unsigned traits; /* MF_TRAIT_ bits, from the import */

  /* What select.c and claim.c decide. */
  const char *left_because; /* why it stays with onnxruntime, or NULL */
  const char *slow_because; /* why it stays unless the rules fuse it away, or NULL */
  bool makes_data, cannot_run, meets_hosts_rule;
  int height;
  graph_node *leader; /* of its part */
};

typedef struct {
  const OrtApi *api;
  const OrtGraph *handle;
  memory memory;
  graph_node *nodes; /* in running order */
  graph_value *values;
  int node_count, value_count;
  struct hsearch_data value_named;
} graph;

/* The caller frees *out, after a failure too. */
OrtStatus *graph_read(const OrtApi *api, const OrtGraph *handle, graph *out);
void graph_free(graph *g);

typedef struct {
  const OrtValueInfo **items; /* NULL where one is absent */
  size_t count;
} value_infos;

OrtStatus *read_node_ports(memory *from, const OrtNode *node, value_infos *inputs, value_infos *outputs);

#define EACH_NODE(node, g) for (graph_node *node = (g)->nodes; node < (g)->nodes + (g)->node_count; node++)
#define EACH_VALUE(value, g)                                                                                 \
  for (graph_value *value = (g)->values; value < (g)->values + (g)->value_count; value++)
