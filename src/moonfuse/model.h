/* Part of moonfuse.h: loading, making, walking, editing and saving models.
 *
 * Graphs, nodes, values and the strings that they give live as long as their model, removed ones too. One
 * thread at a time may use a model. */
#ifndef MOONFUSE_MODEL_H
#define MOONFUSE_MODEL_H

#include "basics.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mf_model mf_model;
typedef struct mf_graph mf_graph;
typedef struct mf_node mf_node;
typedef struct mf_value mf_value;

/* ---- Loading and saving ---- */

/* Either a file or bytes. */
typedef struct {
  const char *path; /* an ONNX file, or a graph in ONNX's text syntax if the name ends in .onnxtxt */
  const void *bytes;
  size_t size;
  const char *folder; /* with `bytes`, where their external data is; NULL refuses any */
} mf_model_source;

/* Loads a model and infers its shapes. It keeps no pointer into `source`; external weights stay on disk. */
MF_API mf_status mf_model_load(const mf_model_source *source, mf_model **out, mf_error *err);
/* The same from ONNX's text syntax. Messages call the text `name`. */
MF_API mf_status mf_model_parse(const char *text, size_t size, const char *name, mf_model **out,
                                mf_error *err);
/* An empty model at this opset of the standard domain, to be filled by the functions under "Editing". Until
 * it is first inferred it takes what it is given as a file's loader does: names stay as they are, and a node
 * that is not valid is kept, though nothing will match or run it. */
MF_API mf_status mf_model_create(int opset, mf_model **out, mf_error *err);
/* A model that can be changed apart from this one. The two share their weights, and either may be freed
 * first. */
MF_API mf_status mf_model_copy(mf_model *model, mf_model **out, mf_error *err);
MF_API void mf_model_free(mf_model *model); /* accepts NULL */

/* Brings all types and shapes up to date with the edits, as saving, rewriting and running also do. */
MF_API mf_status mf_model_infer(mf_model *model, mf_error *err);
/* Calls `look` while the model's sizes are those that rules see: inputs' sizes that have one name and meet in
 * an op are taken to be equal, though no runtime enforces that. `look` may only read the model. */
MF_API mf_status mf_model_with_hints(mf_model *model, void (*look)(void *context), void *context,
                                     mf_error *err);
/* Replaces the file atomically; "-" is standard output. `monitor` may be NULL. */
MF_API mf_status mf_model_save(mf_model *model, const char *path, const mf_monitor *monitor, mf_error *err);
/* The file of weights that the last save wrote beside the model, or NULL. */
MF_API const char *mf_model_data_file(const mf_model *model);
/* The model with all its weights, which holds at most 2 GiB. The caller frees *bytes with free(). */
MF_API mf_status mf_model_encode(mf_model *model, void **bytes, size_t *size, mf_error *err);
/* ONNX's text syntax, without the constants of more than `most_elements`, unless that is 0. The caller frees
 * *text with free(). */
MF_API mf_status mf_model_text(mf_model *model, int64_t most_elements, char **text, mf_error *err);

/* ---- Walking. A function that takes an index gives NULL past the last. ---- */

MF_API mf_graph *mf_model_graph(const mf_model *model);
/* The nodes of all graphs and functions. A call of an op that a rule file defines counts as one. */
MF_API int mf_model_node_count(const mf_model *model);
/* The value of this name, or else the first output of the node of this name. The main graph's come first. */
MF_API mf_status mf_model_find(const mf_model *model, const char *name, mf_value **out, mf_error *err);

/* The version of a domain in force in this graph; 0 if it is not imported. The standard domain is "". */
MF_API int mf_graph_opset(const mf_graph *graph, const char *domain);
MF_API mf_value *mf_graph_input(const mf_graph *graph, int index);
MF_API mf_value *mf_graph_output(const mf_graph *graph, int index);
/* The node that runs after `node`; the first for NULL, and NULL after the last. */
MF_API mf_node *mf_graph_next_node(const mf_graph *graph, const mf_node *node);

typedef struct {
  const char *name, *domain, *op;
  const char *made_by; /* the rule that made it since the model was loaded, or NULL */
  mf_graph *graph;
  int input_count, output_count, attribute_count;
  bool is_known; /* it is a valid use of an op that moonfuse knows, or calls one of the model's functions */
  bool is_removed;
  bool can_run;         /* on moonfuse's executor, though perhaps slowly */
  const char *taken_by; /* the rule that removed it, or NULL */
} mf_node_info;

MF_API mf_node_info mf_node_describe(const mf_node *node);
MF_API mf_value *mf_node_input_at(const mf_node *node, int index);  /* NULL where it is absent too */
MF_API mf_value *mf_node_output_at(const mf_node *node, int index); /* likewise */
MF_API mf_graph *mf_node_subgraph(const mf_node *node, int index);

/* What a node does, for a host that decides by that and keeps no lists of op names. */
enum {
  MF_TRAIT_RANDOM = 1 << 0,      /* may give another result on each run */
  MF_TRAIT_READS_SHAPE = 1 << 1, /* reads the shape of its input, and not the elements */
  MF_TRAIT_RESHAPES = 1 << 2,    /* gives the same elements in the same order, as Squeeze does */
  MF_TRAIT_CASTS = 1 << 3,
  MF_TRAIT_QUANTIZES = 1 << 4, /* with a given scale and zero point */
  MF_TRAIT_DEQUANTIZES = 1 << 5,
  MF_TRAIT_ADDS = 1 << 6,
  MF_TRAIT_MULTIPLIES = 1 << 7,       /* element by element */
  MF_TRAIT_CONV_ACTIVATION = 1 << 8,  /* one that onnxruntime's convolutions can apply themselves */
  MF_TRAIT_CONVOLUTION = 1 << 9,      /* a plain one, neither transposed nor quantized */
  MF_TRAIT_PRODUCT = 1 << 10,         /* of matrices: MatMul, Gemm, Einsum */
  MF_TRAIT_INTEGER_PRODUCT = 1 << 11, /* of 8-bit matrices, which gives unscaled sums */
  MF_TRAIT_LOW_BIT_PRODUCT = 1 << 12, /* of floats with weights that are quantized in blocks */
  MF_TRAIT_SOFTMAX = 1 << 13,
  MF_TRAIT_ATTENTION = 1 << 14
};

/* A set of MF_TRAIT_ bits. It is empty for a node that is not known, and for a call of a function. */
MF_API unsigned mf_node_traits(const mf_node *node);

/* Numbered as in ONNX. */
typedef enum {
  MF_ATTR_FLOAT = 1,
  MF_ATTR_INT,
  MF_ATTR_STRING,
  MF_ATTR_TENSOR,
  MF_ATTR_GRAPH,
  MF_ATTR_FLOATS,
  MF_ATTR_INTS,
  MF_ATTR_STRINGS,
  MF_ATTR_TENSORS,
  MF_ATTR_GRAPHS
} mf_attr_kind;

typedef struct {
  const char *name;
  mf_attr_kind kind;
  int count;          /* of a list; otherwise 1 */
  const void *values; /* `count` of float, int64_t, const char * or mf_graph *, as the kind says */
  mf_tensor tensor;   /* in place of `values`, for MF_ATTR_TENSOR */
} mf_attribute;

/* An attribute as the node has it written. *out lasts until the node is edited. Its `values` are NULL for a
 * list of tensors, and for a reference to a function's attribute. */
MF_API mf_status mf_node_attribute(const mf_node *node, int index, mf_attribute *out, mf_error *err);

typedef struct {
  const char *name;
  mf_graph *graph;
  mf_node *producer;          /* NULL for inputs and initializers */
  mf_type type;               /* MF_UNDEFINED: not known, or no tensor */
  int rank;                   /* -1: not known */
  int64_t shape[MF_MAX_RANK]; /* -1 where a size is not fixed */
  bool is_input, is_output, is_constant, is_removed;
  bool has_default; /* an input that a run may leave out */
} mf_value_info;

MF_API mf_value_info mf_value_describe(const mf_value *value);
/* Writes one size as "batch" or "past + seq", cut to fit `size` bytes. */
MF_API mf_status mf_value_size_text(const mf_value *value, int axis, char *text, size_t size, mf_error *err);
/* The same for an element of a small integer tensor, such as a shape, if inference has worked it out. */
MF_API mf_status mf_value_element_text(const mf_value *value, int index, char *text, size_t size,
                                       mf_error *err);
/* The nodes that read it, once for each use. */
MF_API mf_node *mf_value_reader(const mf_value *value, int index);
/* The elements of a constant or of an input's default: read-only, and read from their file if need be. */
MF_API mf_status mf_value_tensor(const mf_value *value, mf_tensor *out, mf_error *err);

/* ---- Editing ----
 *
 * An edit copies its arguments, and one that fails changes nothing. A name that is taken gets a suffix, and a
 * NULL name is made up. What a replacement or a removal leaves unread is removed too. Edits are not checked
 * numerically. */

/* Imports a domain, or changes its version. Converting the nodes is up to the caller. */
MF_API mf_status mf_model_set_opset(mf_model *model, const char *domain, int version, mf_error *err);

typedef struct {
  mf_type type;
  int rank;                 /* -1: not known */
  const int64_t *shape;     /* -1 where a size is not fixed */
  const char *const *names; /* of the sizes that are not fixed; it and each of them may be NULL */
} mf_tensor_type;

/* Only the main graph can gain inputs and outputs once the model has been inferred. `type` may be NULL. */
MF_API mf_status mf_graph_new_input(mf_graph *graph, const char *name, const mf_tensor_type *type,
                                    mf_value **out, mf_error *err);
MF_API mf_status mf_graph_new_output(mf_graph *graph, mf_value *value, mf_error *err);
/* Annotates a value, as a file does its inputs, outputs and value_info. */
MF_API mf_status mf_value_declare(mf_value *value, const mf_tensor_type *type, mf_error *err);

/* A borrowed tensor is not copied: it must be row-major, and stay as it is while the model, a copy of it or a
 * session reads it. */
MF_API mf_status mf_graph_new_constant(mf_graph *graph, const char *name, const mf_tensor *tensor,
                                       bool borrow, mf_value **out, mf_error *err);
/* Gives the model the memory of a borrowed constant, before the model is copied or run. It calls `release`
 * once, on any thread and with a lock held: as soon as a run has packed the elements, or else when it is
 * freed. Its copies share the packed form, so there is then one copy of the weights in memory. */
MF_API mf_status mf_value_hand_over(mf_value *value, void (*release)(void *context), void *context,
                                    mf_error *err);

typedef struct {
  const char *op;
  const char *domain, *name; /* each may be NULL */
  mf_value *const *inputs;   /* NULL where one is absent */
  int input_count;
  const char *const *outputs; /* their names, "" where one is absent; or NULL */
  int output_count;           /* 0: as many as the op needs */
  /* One of kind MF_ATTR_GRAPH needs no value: it makes an empty subgraph, which mf_node_subgraph then gives
   * to be filled in. Such a node is not validated before the model is next inferred. */
  const mf_attribute *attributes;
  int attribute_count;
} mf_node_spec;

/* Adds a node as the model's opset spells it, and imports its domain if need be. */
MF_API mf_status mf_graph_new_node(mf_graph *graph, const mf_node_spec *spec, mf_node **out, mf_error *err);
/* A NULL value makes the input absent. */
MF_API mf_status mf_node_set_input(mf_node *node, int index, mf_value *value, mf_error *err);
/* Kind 0 takes the attribute away. */
MF_API mf_status mf_node_set_attribute(mf_node *node, const mf_attribute *attribute, mf_error *err);
/* Removes a node whose outputs nothing reads. */
MF_API mf_status mf_node_remove(mf_node *node, mf_error *err);
/* Makes all that reads `value` read `with`. A graph's output keeps its name. */
MF_API mf_status mf_value_replace(mf_value *value, mf_value *with, mf_error *err);

#ifdef __cplusplus
}
#endif
#endif
